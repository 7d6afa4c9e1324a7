"""Principal axes for the boxes: correlated columns prune far better along them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix, dot_products
from nearkin.search.compiler import kernel
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import load, multiply_add, pointers, splat, store, summed
from nearkin.search.engines.tree.scaling import ROUNDING, Scaling, identity_scaling, stored_with
from nearkin.search.unit_rows import some_rows
from nearkin.threads import run_all, spans

AXES = 32
_CELLS_PER_TASK = 1 << 17


class Rotation(NamedTuple):
    """Projects scaled rows on `axes` directions, which moves no two of them apart.

    Each float32 coordinate of a scaled row `z` is off by at most `(width + 2) * ROUNDING * |z|`, and so the
    projected row by `error * |z|`. As in `ErrorBounds`, for two rows that is `error * (2 |q| + D)`.
    """

    scaling: Scaling
    axes: int
    basis: NDArray[np.float32]  # columns by AXES

    @property
    def projected_scaling(self) -> Scaling:
        """The scaling of what `project` returns: the slack is a column that counts for nothing."""
        return Scaling(self.axes + 1, np.zeros(self.axes + 1), np.r_[np.ones(self.axes), 0.0])

    @property
    def error(self) -> float:
        """How far rounding may move a projected row, relative to the row's length."""
        return (self.scaling.width + 2) * ROUNDING * math.sqrt(max(self.axes, 1)) * 1.01

    def project(self, rows: Matrix, n_jobs: int | None) -> NDArray[np.float32]:
        """Each row's coordinates along the axes, and then the slack `2 * error * |z|`."""
        projected = np.empty((len(rows), self.axes + 1), np.float32)

        def work(some: slice) -> None:
            scratch = np.empty(2 * (self.scaling.width + 8 + AXES), np.float32)
            cells, scaling = stored_with(some_rows(rows, some), self.scaling)
            _project(cells, scaling, self.basis, 2 * self.error, scratch, projected[some])

        run_all(work, spans(len(rows), _CELLS_PER_TASK // self.scaling.width), n_jobs)
        return projected

    def products(self, rows: Matrix) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The scaled rows times the basis, which may be any matrix; and their lengths."""
        projected = self.project(rows, 1)
        return projected[:, :-1], projected[:, -1] / np.float32(2 * self.error)


class Flattening(NamedTuple):
    """Projects every row on one point. Where no box would prune, that spares splitting and measuring."""

    axes: int = 1

    @property
    def projected_scaling(self) -> Scaling:
        """The scaling of what `project` returns."""
        return identity_scaling(self.axes + 1)

    def project(self, rows: Matrix, n_jobs: int | None) -> NDArray[np.float32]:
        """Each row's coordinate, and then its slack: all 0."""
        return np.zeros((len(rows), self.axes + 1), np.float32)


def scaled_sample(rows: Matrix, scaling: Scaling) -> NDArray[np.float32]:
    """Rows on the grid of byte leaves, for estimates: outliers are pulled in so that no sum overflows."""
    with np.errstate(over="ignore"):
        return np.clip((rows - scaling.centre) * scaling.scale, -1e3, 1e3).astype(np.float32)


def principal_axes(rows: Matrix, scaling: Scaling) -> NDArray[np.float32]:
    """Up to `AXES` leading axes of a few rows, by subspace iteration. They stretch no vector.

    Nothing here is a large BLAS call or `eigh`: those wake threads that ignore `n_jobs` and go on spinning.
    """
    width, sample = scaling.width, scaled_sample(rows, scaling) / np.float32(1e3)
    columns = np.ascontiguousarray(sample.T)
    basis = np.eye(width, dtype=np.float32) if width <= AXES else sample[:AXES].T
    for _ in range(1 if width <= AXES else 2):
        spanned = _product(columns, _product(sample, basis)).astype(np.float64)
        turns, squares, _ = np.linalg.svd(_gram(spanned))
        kept = squares > squares.max(initial=0) * 1e-13
        basis = (spanned[:, None] @ (turns[:, kept] / np.sqrt(squares[kept])))[:, 0].astype(np.float32)
    # No eigenvalue of a matrix exceeds its largest absolute row sum.
    stretch = np.abs(_gram(basis)).sum(axis=1).max(initial=1)
    return basis / np.float32(math.sqrt(stretch) * (1 + 1e-6))


def rotation_onto(scaling: Scaling, basis: NDArray[np.float32]) -> Rotation:
    """The projection of scaled rows on the columns of `basis`, of which there are at most `AXES`."""
    padded = aligned(scaling.width * AXES, np.float32)
    padded.fill(0)
    padded.reshape(scaling.width, AXES)[:, : basis.shape[1]] = basis
    return Rotation(scaling, basis.shape[1], padded)


def _gram(matrix: Matrix) -> Matrix:
    """`matrix.T @ matrix` in float64."""
    columns = matrix.T.astype(np.float64, order="C")
    return dot_products(columns[:, None], columns)


def _product(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """`left @ right`, on this thread alone."""
    return rotation_onto(identity_scaling(left.shape[1]), right).products(left)[0]


@kernel
def _project(
    rows: Matrix,
    arrays: Scaling,
    axes: NDArray[np.float32],
    slack: float,
    scratch: NDArray[np.float32],
    out: Matrix,
) -> None:
    """Fill `out` with each scaled row's products with the axes, and then its length times `slack`."""
    cells, scaling, basis, scaled = pointers(rows), pointers(arrays), pointers(axes), pointers(scratch)
    width, stride, projected = scaling.width, out.shape[1], pointers(out)
    other, results = width + 8, 2 * (width + 8)  # where the second row and the products go in the scratch
    for first in range(0, len(rows), 2):  # two rows share each load of the basis
        pair = min(2, len(rows) - first)
        for member in range(2):
            row, squares = first + min(member, pair - 1), splat(np.float32(0), 8)
            for column in range(0, width, 8):
                values = scaling.transform_row(cells, row, column)
                store(scaled, member * other + column, values)
                squares = multiply_add(values, values, squares)
            projected[(row + 1) * stride - 1] = math.sqrt(summed(squares)) * slack
        a = b = splat(np.float32(0), AXES)
        for column in range(width):
            weights = load(basis, column * AXES, AXES)
            a = multiply_add(weights, scaled[column], a)
            b = multiply_add(weights, scaled[other + column], b)
        store(scaled, results, a)
        store(scaled, results + AXES, b)
        for member in range(pair):
            for axis in range(stride - 1):
                projected[(first + member) * stride + axis] = scaled[results + member * AXES + axis]
