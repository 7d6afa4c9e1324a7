"""The weighted Minkowski distances: the metrics that the compiled search runs."""

from typing import Any

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Floats, Matrix, finite_matrix, widened
from nearkin.errors import InputError
from nearkin.search.metrics.base import Metric
from nearkin.threads import spans

_ORDINARY = 1e15  # magnitudes within this factor of 1 stay in range at every power that the kernels take
_HIGHEST_COMPILED_POWER = 12


class Minkowski(Metric):
    """`sum(w * abs(x - y) ** p) ** (1 / p)`, summed in float64 from the first column to the last.

    That order defines the distance, and the kernels follow it. With `p = inf` it is the largest
    difference among the columns whose weight is not 0.
    """

    has_boxes = True
    keeps_values = True

    def __init__(self, p: float, w: Any = None) -> None:
        if not p > 0:
            raise InputError(f"p is {p!r}, but it must be above 0. Use 1 for Manhattan or 2 for Euclidean.")
        self.p = float(p)
        self.w: Floats | None = None if w is None else np.array(w, np.float64)
        self.largest = 1.0

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Matrix:
        rows, self.largest = finite_matrix(X, "X", copy=True, n_jobs=n_jobs, narrow=True)
        if self.w is not None:
            if self.w.shape != rows.shape[1:] or not (np.isfinite(self.w) & (self.w >= 0)).all():
                raise InputError(
                    f"w must hold one finite, non-negative weight for each of the {rows.shape[1]} columns, "
                    f"but it is {np.array2string(self.w, threshold=8)}. Correct it, or leave it out."
                )
            if self.p == np.inf:
                self.w = np.sign(self.w)
        return rows

    def as_queries(self, rows: Matrix) -> Matrix:
        return widened(rows)

    def finds_each_row_at_zero(self, rows: Matrix) -> bool:
        """Whether each of these prepared rows, as a query, is at distance 0 from itself."""
        return True

    def prepare_scan(self, rows: Any) -> Any:
        # A small table is scanned often, and is better divided once.
        return np.asarray(rows) if rows.size <= BLOCK_CELLS else rows

    def column_scales(self, width: int) -> Floats:
        """What each column is multiplied by to turn the weighted distance into an unweighted one."""
        return np.ones(width) if self.w is None else self.w ** (1 if self.p == np.inf else 1 / self.p)

    @property
    def compilable(self) -> bool:
        """Whether the kernels can run this metric on these rows. They have no rescue from overflow."""
        if self.p in (1, 2, np.inf):
            ordinary = _ORDINARY**6
        elif 1 < self.p <= _HIGHEST_COMPILED_POWER:
            ordinary = _ORDINARY
        else:
            return False
        heaviest = 1.0 if self.w is None else self.w.max()
        return bool(1 / ordinary < self.largest < ordinary and _ORDINARY**-3 < heaviest < _ORDINARY**3)

    def pairwise(self, queries: Matrix, rows: Matrix) -> Floats:
        width = rows.shape[1]
        distances = np.empty((len(queries), len(rows)))
        columns = queries.T.astype(np.float64)[:, :, None]
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            for some_rows in spans(len(rows), BLOCK_CELLS // 2 // width):
                tile = rows[some_rows].T.astype(np.float64, order="C")[:, None, :]
                for some in spans(len(queries), BLOCK_CELLS // 2 // tile.size):
                    differences = np.subtract(columns[:, some], tile, order="C")
                    distances[some, some_rows] = self._lengths(differences)
            self._rescue(queries, rows, distances)
        return distances

    def distances_to_box(self, queries: Matrix, low: Floats, high: Floats) -> Floats:
        outside = queries - np.clip(queries, low, high)
        lengths = self.pairwise(outside, np.zeros((1, len(low))))[:, 0]
        return self.to_reported(lengths * (1 - 1e-12))  # allows for rounding

    def _lengths(self, differences: Floats) -> Floats:
        """The length of each vector along the first axis of `differences`, which is overwritten."""
        if self.p == 2:
            np.square(differences, out=differences)
        else:
            np.abs(differences, out=differences)
            if self.p not in (1, np.inf):
                # Unlike np.power, this is always the C library's pow, as in the kernels.
                np.float_power(differences, self.p, out=differences)
        if self.w is not None:
            differences *= self.w[:, None, None]
        if self.p == np.inf:
            return np.asarray(differences.max(axis=0))
        # `sum` adds whole arrays in column order, but adds a lone vector pairwise, which rounds otherwise.
        several = differences[0].size > 1
        totals: Floats = differences.sum(axis=0) if several else differences.cumsum(axis=0)[-1]
        if self.p == 1:
            return totals
        return np.sqrt(totals) if self.p == 2 else np.float_power(totals, 1 / self.p)

    def _rescue(self, queries: Matrix, rows: Matrix, distances: Floats) -> None:
        """Measure again, at a safe scale, the pairs whose powers left the range of float64."""
        floor = 0.0 if self.compilable or self.p == np.inf else 1e-280 ** (1 / max(self.p, 1))
        if distances.max(initial=0) < np.inf and not floor:
            return
        lost = np.argwhere(~(distances < np.inf) | (distances < floor))
        for some in spans(len(lost), BLOCK_CELLS // rows.shape[1]):
            query, row = lost[some].T
            differences = queries[query].astype(np.float64) - rows[row]
            if self.w is not None:
                differences[:, self.w == 0] = 0
            scales = np.maximum(np.abs(differences).max(axis=1), np.finfo(np.float64).smallest_subnormal)
            scaled = np.ascontiguousarray(differences.T / scales)
            distances[query, row] = self._lengths(scaled[:, None])[0] * scales
        if not distances.max(initial=0) < np.inf:
            row = rows[np.argwhere(~(distances < np.inf))[0, 1]]
            raise InputError(
                f"The distance to the row {np.array2string(row, threshold=6)} is too large for float64. "
                "Divide the columns by a constant first."
            )
