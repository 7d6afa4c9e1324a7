"""Minus the inner product, so that the best match is the nearest."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import (
    BLOCK_CELLS,
    Floats,
    Ints,
    Matrix,
    finite_matrix,
    finite_sparse,
    jobs_for,
    powers_near,
    row_blocks,
)
from nearkin.errors import InputError
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.products import serial_product
from nearkin.search.neighbours import Neighbours, Request
from nearkin.search.selection import at_most, radii_or_infinity, select
from nearkin.threads import run_all, spans

_LARGEST = 1e140  # products of such values can be summed without overflow
_TINY = float(np.finfo(np.float64).smallest_subnormal)
_ROWS_AT_ONCE = 4096


class _ByLength(NamedTuple):
    """The rows, and the same in units from the longest to the shortest, column by column."""

    given: Matrix
    order: Ints
    lengths: Floats
    columns: Matrix


class InnerProduct(Metric):
    """`-sum(q * x)` in float64, between dense rows."""

    keeps_values = True
    least_distance = -np.inf

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Matrix:
        rows, largest = finite_matrix(X, "X", copy=True, n_jobs=n_jobs)
        _check_magnitude(largest, "X")
        self._unit = float(powers_near(np.array(largest)))
        return rows

    def prepare_queries(self, Q: Any, n_jobs: int | None) -> Matrix:
        queries, largest = finite_matrix(Q, "X", copy=False, n_jobs=n_jobs)
        _check_magnitude(largest, "A query")
        return queries

    def prepare_scan(self, rows: Matrix) -> _ByLength:
        lengths = np.sqrt(self.squared_lengths(rows, 1))
        order = np.argsort(-lengths)
        columns = np.empty(rows.shape[::-1], np.float32)
        for some in row_blocks(rows):
            columns[:, some] = self.in_units(rows[order[some]]).T
        return _ByLength(rows, order, lengths[order], columns)

    def queries_at_once(self, queries: Matrix, rows: _ByLength) -> int:
        # As many as one thread's product takes, but few enough that every row may be a candidate.
        return min(max((1 << 13) // len(rows.columns), 8), max((1 << 23) // len(rows.order), 1))

    def nearest(self, queries: Matrix, rows: _ByLength, request: Request) -> Neighbours:
        """Estimate products in float32, from the longest rows on, until the rest are too short to matter.

        With a query of length 1, an estimate is out by under `(width + 3) eps / 2` times the row's length, or
        by what underflows. The margins are twice that, and cover ties.
        """
        width, n_rows = rows.columns.shape
        directions, scales = self.directions(queries)
        directions = directions.astype(np.float32)
        error, floor = (width + 3) * float(np.finfo(np.float32).eps), width * 1e-37
        bounds = in_units_of(scales, radii_or_infinity(request, len(queries)), width)
        owners, candidates = [], []
        for tile in spans(n_rows, max(_ROWS_AT_ONCE, 4 * request.k)):
            reach = rows.lengths[tile.start] * (1 + error) + floor
            if tile.start and (bounds < -reach).all():
                break
            estimates = serial_product(-directions, rows.columns[:, tile])
            margins = (rows.lengths[tile] * error + floor).astype(np.float32)
            if request.k and not tile.start:
                kth = np.partition(estimates + margins, request.k - 1, axis=1)[:, request.k - 1]
                bounds = np.minimum(bounds, in_units_of(scales, kth * scales, width))
            estimates -= margins
            some_owners, places = at_most(estimates, np.clip(bounds, -1e30, 1e30).astype(np.float32))
            owners.append(some_owners)
            candidates.append(rows.order[tile][places])
        return self.select(queries, rows.given, np.concatenate(owners), np.concatenate(candidates), request)

    def select(
        self, queries: Matrix, rows: Matrix, owners: Ints, candidates: Ints, request: Request
    ) -> Neighbours:
        """What is requested, from the candidates of each query in any order. This defines the distance."""
        owners, candidates = np.divmod(np.sort(owners * len(rows) + candidates), len(rows))
        distances = np.empty(len(owners))
        for some in spans(len(owners), BLOCK_CELLS // rows.shape[1]):
            # Not a matrix product, which may round a pair differently by its position in the batch.
            products = np.multiply(queries[owners[some]], rows[candidates[some]], dtype=np.float64)
            distances[some] = 0.0 - products.sum(axis=1)  # a bare minus would give -0.0
        return select(len(queries), owners, candidates, distances, request)

    def in_units(self, rows: Matrix) -> Floats:
        """Rows over a power of two that brings their largest cell near 1."""
        return np.asarray(np.divide(rows, self._unit, dtype=np.float64))

    def squared_lengths(self, rows: Matrix, n_jobs: int | None) -> Floats:
        """Of the rows `in_units`."""
        squares = np.empty(len(rows))

        def measure(some: slice) -> None:
            scaled = self.in_units(rows[some])
            squares[some] = np.einsum("ij,ij->i", scaled, scaled)

        run_all(measure, row_blocks(rows), jobs_for(rows, n_jobs))
        return squares

    def directions(self, queries: Matrix) -> tuple[Floats, Floats]:
        """Queries at length 1, and what the product of each with a row `in_units` must be multiplied by."""
        largest = np.abs(queries).max(axis=1).astype(np.float64)
        scaled = queries / np.where(largest > 0, largest, 1)[:, None]
        lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", scaled, scaled)), 1)
        # In this order, a subnormal query loses no digits unless its scale is as small.
        return scaled / lengths[:, None], largest * self._unit * lengths


class SparseInnerProduct(Metric):
    """`-sum(q * x)` in float64, over the columns that two sparse rows share, from the first to the last."""

    keeps_values = True
    least_distance = -np.inf

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Any:
        return self._checked(X, "X")

    def prepare_queries(self, Q: Any, n_jobs: int | None) -> Any:
        return self._checked(Q, "A query")

    def prepare_scan(self, rows: Any) -> Any:
        return rows.tocsc()  # whose transpose is the CSR form that a product needs

    def pairwise(self, queries: Any, rows: Any) -> Floats:
        return np.asarray(0.0 - (queries @ rows.T).toarray())

    def _checked(self, values: Any, name: str) -> Any:
        matrix = finite_sparse(values)
        _check_magnitude(np.abs(matrix.data).max(initial=0), name)
        return matrix


def in_units_of(scales: Floats, bounds: Floats, width: int) -> Floats:
    """Bounds on distance as bounds on minus the product of `directions` and rows `in_units`."""
    with np.errstate(all="ignore"):
        scaled = (bounds + 2 * width * _TINY) / scales
    # Where exact products underflow, as those of a zero query do, no estimate says anything about them.
    return np.where(scales > 1e-290, scaled, np.inf)


def _check_magnitude(largest: float, name: str) -> None:
    if largest > _LARGEST:
        raise InputError(
            f"{name} holds a value of {largest:g}, so its inner products could overflow. "
            f"Divide the values by a constant, to bring them under {_LARGEST:g}."
        )
