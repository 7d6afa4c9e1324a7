"""Metrics that are Euclidean distance after a change to each row, or to the result."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Bools, Floats, Matrix, dot_products, finite_matrix, jobs_for, row_blocks, widened
from nearkin.blas import one_blas_thread
from nearkin.errors import InputError
from nearkin.search.kernels.products import ordered_product
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.metrics.moments import Moments
from nearkin.search.unit_rows import UnitRows
from nearkin.threads import run_all

_NULL_VARIANCE = 1e-12  # relative to the largest eigenvalue; rounding alone leaves about 1e-16
_WIDEST_UNTHREADED = 16  # BLAS starts no threads for so few columns, and finding them takes milliseconds
_REDUCED_BY_ROW_FROM_WIDTH = 200  # NumPy is slow to reduce shorter rows, so those are transposed first
_LAST_BITS = 8  # in units of the last place; squaring a root is out by less than half as many
_NARROW_FROM_WIDTH = 8  # in fewer columns, the divisors of `UnitRows` take up most of what it saves


class SquaredEuclidean(Minkowski):
    """Euclidean distance, reported as its square."""

    converts = True

    def __init__(self, w: Any = None) -> None:
        super().__init__(2, w)

    def to_reported(self, distances: Floats) -> Floats:
        # The square of the root of 2 is not 2, so a row on the boundary of a radius would be missed. Of the
        # few numbers that have this root, take the one whose last bits are 0, if there is one.
        squares = distances * distances
        rounded = ((squares.view(np.int64) + _LAST_BITS // 2) & -_LAST_BITS).view(np.float64)
        return np.where(np.sqrt(rounded) == distances, rounded, squares)

    def from_reported(self, distances: Floats) -> Floats:
        return np.sqrt(distances)  # the root of a rounded square is the number itself


class StandardisedEuclidean(Minkowski):
    """Euclidean distance in units of each column's spread. Constant columns drop out.

    `V` holds the variances, which are estimated from the rows if it is None.
    """

    def __init__(self, V: Any = None) -> None:
        super().__init__(2)
        self.V = None if V is None else np.array(V, np.float64)
        self.learned = V is None

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Matrix:
        if self.V is None:
            rows = finite_matrix(X, "X", copy=False)[0]
            V = (rows - rows[0].astype(np.float64)).var(axis=0, ddof=int(len(rows) > 1))
        else:
            V = self.V
        self.w = np.divide(1, V, out=np.zeros_like(V), where=V != 0)
        return super().prepare_rows(X, n_jobs)


class Cosine(Minkowski):
    """Half the squared distance between unit vectors; with `centred`, the correlation distance.

    A zero vector is at distance 1 from everything, as in scikit-learn. Two spare columns give zero rows
    one direction of their own and zero queries another.
    """

    converts = True
    keeps_values = False
    stateless = True

    def __init__(self, centred: bool) -> None:
        super().__init__(2)
        self.centred = centred

    def to_reported(self, distances: Floats) -> Floats:
        return distances * distances * 0.5

    def from_reported(self, distances: Floats) -> Floats:
        return np.sqrt(distances * 2)

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Any:
        matrix = finite_matrix(X, "X", copy=False, n_jobs=n_jobs, narrow=True)[0]
        if matrix.itemsize == 8 or matrix.shape[1] < _NARROW_FROM_WIDTH or self.centred:
            return self._unit_vectors(matrix, -2, n_jobs)
        cells, divisors = (
            np.zeros((len(matrix), matrix.shape[1] + 2), matrix.dtype),
            np.empty((len(matrix), 2)),
        )

        def measure(rows: slice) -> None:
            cells[rows, :-2] = matrix[rows]
            _, divisors[rows, 0], divisors[rows, 1], cells[rows, -2] = self._scaled(matrix[rows])

        run_all(measure, row_blocks(matrix), jobs_for(matrix, n_jobs))
        return UnitRows(cells, divisors)

    def prepare_queries(self, Q: Any, n_jobs: int | None) -> Floats:
        return self._unit_vectors(finite_matrix(Q, "X", copy=False, n_jobs=n_jobs)[0], -1, n_jobs)

    def as_queries(self, rows: Any) -> Floats:
        units: Floats = np.asarray(rows)
        if self.finds_each_row_at_zero(units):
            return units
        return np.column_stack([units[:, :-2], units[:, -1], units[:, -2]])

    def finds_each_row_at_zero(self, rows: Matrix) -> bool:
        return not rows[:, -2].any()

    def _unit_vectors(self, matrix: Matrix, spare: int, n_jobs: int | None) -> Floats:
        units = np.zeros((len(matrix), matrix.shape[1] + 2))

        def normalise(rows: slice) -> None:
            scaled, _, lengths, units[rows, spare] = self._scaled(matrix[rows])
            np.divide(scaled, lengths[:, None], out=units[rows, :-2])

        run_all(normalise, row_blocks(matrix), jobs_for(matrix, n_jobs))
        return units

    def _scaled(self, rows: Matrix) -> tuple[Floats, Matrix, Floats, Bools]:
        """Rows over their largest cells; those cells; the lengths left; and which are 0. No divisor is 0."""
        # Dividing by the largest cell first rules out overflow, and makes exact multiples identical.
        rows = widened(rows)
        is_wide = rows.shape[1] >= _REDUCED_BY_ROW_FROM_WIDTH
        largest = np.abs(rows).max(axis=1) if is_wide else np.abs(rows.T, order="C").max(axis=0)
        largest[largest == 0] = 1
        scaled = np.divide(rows, largest[:, None], dtype=np.float64)
        if self.centred:
            scaled -= scaled.mean(axis=1, keepdims=True)
        lengths = np.sqrt(dot_products(scaled, scaled))
        is_zero = lengths == 0
        lengths[is_zero] = 1
        return scaled, largest, lengths, is_zero


class Mahalanobis(Minkowski):
    """Euclidean distance after whitening by the covariance `V`, its inverse `VI`, or an estimate.

    Directions in which a singular covariance has no variance count for nothing. Rows are measured from
    `centre`, which by default is taken from the first rows prepared. Indexes that share it and the covariance
    give identical rows identical bits.
    """

    keeps_values = False

    def __init__(self, V: Any = None, VI: Any = None, centre: Floats | None = None) -> None:
        super().__init__(2)
        self.V, self.VI, self.centre = V, VI, centre
        self.learned = V is None and VI is None
        self._whitening: Floats | None = None

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Floats:
        rows = finite_matrix(X, "X", copy=False, n_jobs=n_jobs)[0]
        if self.centre is None or self.learned:
            sample = rows[:: max(len(rows) // 256, 1)]
            self.centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        if self._whitening is None or self.learned:
            with one_blas_thread("numpy") if rows.shape[1] > _WIDEST_UNTHREADED else nullcontext():
                self._whitening = self._whitening_for(rows, n_jobs)
        whitened, self.largest = finite_matrix(self._whiten(rows, n_jobs), "X", copy=False, n_jobs=n_jobs)
        return whitened

    def prepare_queries(self, Q: Any, n_jobs: int | None) -> Floats:
        return self._whiten(super().prepare_queries(Q, n_jobs), n_jobs)

    def _whitening_for(self, rows: Matrix, n_jobs: int | None) -> Floats:
        """The matrix that takes centred rows to coordinates in which the distance is Euclidean."""
        if self.VI is not None:
            scales, precisions, axes = _checked_spectrum(self.VI, "VI", rows.shape[1])
            return np.asarray(scales[:, None] * axes * np.sqrt(precisions))
        V = Moments.in_blocks(rows, n_jobs).covariance if self.V is None else self.V
        scales, variances, axes = _checked_spectrum(V, "V", rows.shape[1])
        variances[variances <= variances.max() * _NULL_VARIANCE] = np.inf
        return np.asarray(axes / np.sqrt(variances) / np.where(scales > 0, scales, np.inf)[:, None])

    def _whiten(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        centre, whitening = self.centre, self._whitening
        assert centre is not None
        assert whitening is not None
        whitened = np.empty(matrix.shape)

        def whiten(rows: slice) -> None:
            whitened[rows] = ordered_product(matrix[rows] - centre, whitening)

        run_all(whiten, row_blocks(matrix), jobs_for(matrix, n_jobs))
        return whitened


class _Spectrum(NamedTuple):
    """A symmetric matrix's root diagonal, and its eigenvalues and axes once scaled to a unit diagonal."""

    scales: Floats
    eigenvalues: Floats
    axes: Floats

    @classmethod
    def of(cls, matrix: Matrix) -> "_Spectrum":
        matrix = matrix.astype(np.float64)
        scales = np.sqrt(np.abs(matrix.diagonal()))
        divisors = np.where(scales > 0, scales, 1)
        return cls(scales, *np.linalg.eigh((matrix + matrix.T) / 2 / divisors / divisors[:, None]))

    @property
    def indefinite(self) -> bool:
        """Whether an eigenvalue is further below 0 than rounding explains."""
        return bool(self.eigenvalues[0] < -1e-6 * max(self.eigenvalues[-1], 1))


def is_indefinite(values: Any, name: str) -> bool:
    """Whether this is a square matrix that `Mahalanobis` would refuse as not positive semi-definite."""
    matrix = finite_matrix(values, name, copy=False)[0]
    return matrix.shape[0] == matrix.shape[1] and _Spectrum.of(matrix).indefinite


def _checked_spectrum(values: Any, name: str, width: int) -> _Spectrum:
    """The spectrum of a covariance or its inverse, with no eigenvalue below 0."""
    matrix = finite_matrix(values, name, copy=False)[0]
    if matrix.shape != (width, width):
        raise InputError(
            f"{name} has shape {matrix.shape}. For {width} columns give a {width} x {width} matrix."
        )
    spectrum = _Spectrum.of(matrix)
    if spectrum.indefinite:
        raise InputError(
            f"{name} is not positive semi-definite, so some squared distances would be negative. "
            "Leave it out to have the covariance estimated."
        )
    return spectrum._replace(eigenvalues=np.maximum(spectrum.eigenvalues, 0))
