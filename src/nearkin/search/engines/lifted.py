"""The engine for inner products that shortlists rows by a Euclidean search in more dimensions.

Each row `x`, in units, gains coordinates that bring its length to `M`, that of the longest. A query `q` is
scaled to the same length, and gains zeros. Their squared Euclidean distance is then

    2 M**2 - 2 M q.x / |q|,

so both put the rows in the same order. Rounding the lifted row and query moves that square by under
`4 eps M**2`, with the `eps` of their type, and each of three sums in float64 by under `4 width eps M**2`. The
slack is twice that. Only `InnerProduct.select` decides among the rows that it leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, jobs_for, row_blocks
from nearkin.search.engines.base import BYTES_FROM_WIDTH, Engine, Uses, query_numbers
from nearkin.search.metrics.inner_product import InnerProduct, in_units_of
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Neighbours, Request, tie_limit
from nearkin.search.selection import radii_or_infinity
from nearkin.threads import run_all

_SPARE_ROWS = 2  # found beyond the k-th, to show that no other row can come before it
# The added length is shared among columns, so that it fits a grid of bytes that suits the others. In one
# column, it made a search of embeddings whose lengths vary by 30% twelve times slower.
_COLUMNS_PER_ADDED = 8
# The longest row over a typical one. On wide rows, lifting beat the scan at 3 and lost to it at 8.
_MOST_UNEVEN = 4


class Lifting(NamedTuple):
    """Rows on a sphere of radius `length`."""

    points: Matrix
    length: float

    @classmethod
    def of(cls, metric: InnerProduct, rows: Matrix, forced: bool, n_jobs: int | None) -> "Lifting | None":
        """The lifted rows; or, unless `forced`, None if their lengths are so uneven that a scan is faster."""
        width, squares = rows.shape[1], metric.squared_lengths(rows, n_jobs)
        longest = max(float(squares.max()), 1.0)
        share = float(squares.mean()) / longest
        if width >= BYTES_FROM_WIDTH and share < _MOST_UNEVEN**-2 and not forced:
            return None
        n_added = max(math.floor((1 - share) * width / _COLUMNS_PER_ADDED), 1)
        points = np.empty((len(rows), width + n_added), rows.dtype)

        def lift(some: slice) -> None:
            points[some, :width] = metric.in_units(rows[some])
            points[some, width:] = np.sqrt((longest - squares[some, None]) / n_added)

        run_all(lift, row_blocks(rows), jobs_for(rows, n_jobs))
        return cls(points, math.sqrt(longest))

    def of_queries(self, metric: InnerProduct, queries: Matrix) -> tuple[Matrix, Floats]:
        """The lifted queries, and the scales of their `directions`."""
        lifted, scales = (
            np.zeros((len(queries), self.points.shape[1]), self.points.dtype),
            np.empty(len(queries)),
        )
        for some in row_blocks(queries):
            directions, scales[some] = metric.directions(queries[some])
            lifted[some, : queries.shape[1]] = directions * self.length
        return lifted, scales

    def radii(self, bounds: Floats, scales: Floats) -> Floats:
        """The lifted distance that takes in every row within each query's bound."""
        width = self.points.shape[1]
        rounding = 8 * float(np.finfo(self.points.dtype).eps) + 24 * width * float(np.finfo(np.float64).eps)
        products = np.clip(in_units_of(scales, bounds, width), -1e30, 1e30)
        return np.asarray(
            np.sqrt(np.maximum(self.length**2 * (2 + rounding) + 2 * self.length * products, 0))
        )


class LiftedEuclidean(Minkowski):
    """The distance between lifted points, of which the first `width` columns are the given ones."""

    def __init__(self, metric: InnerProduct, lifting: Lifting, width: int) -> None:
        super().__init__(2)
        self.largest, self._metric, self._lifting, self._width = lifting.length, metric, lifting, width

    def as_queries(self, rows: Matrix) -> Matrix:
        return self._lifting.of_queries(self._metric, rows[:, : self._width])[0]


class LiftedSearch:
    """Measures only the rows that are near enough, once lifted, to be neighbours. It applies masks.

    `euclidean` searches the lifted rows, and answers every query.
    """

    def __init__(self, metric: InnerProduct, rows: Matrix, lifting: Lifting, euclidean: Engine) -> None:
        self.metric, self.rows, self.lifting, self.euclidean = metric, rows, lifting, euclidean

    def search(self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        lifted, scales = self.lifting.of_queries(self.metric, queries)
        radii = self.lifting.radii(radii_or_infinity(request, len(queries)), scales)
        unsettled = np.ones(len(queries), np.bool_)
        n_allowed = len(self.rows) if request.allowed is None else int(np.count_nonzero(request.allowed))
        depth = min(request.k + _SPARE_ROWS, n_allowed)

        def settle(block: Ints | slice, starts: Ints, rows: Ints, lifted_distances: Floats) -> None:
            """Answer the queries whose last lifted neighbour is too far to matter, and narrow the others."""
            numbers = query_numbers(block)
            found = self._select(queries, numbers, starts, rows, request)
            cut_short = np.flatnonzero((np.diff(starts) == depth) & (depth < n_allowed))
            has_k = cut_short[found.lengths[cut_short] >= request.k]
            bounds = tie_limit(found.distances[found.starts[has_k + 1] - 1])
            radii[numbers[has_k]] = self.lifting.radii(bounds, scales[numbers[has_k]])
            unsettled[numbers] = False
            last_distances = lifted_distances[starts[cut_short + 1] - 1]
            unsettled[numbers[cut_short]] = last_distances <= radii[numbers[cut_short]]
            settled = np.flatnonzero(~unsettled[numbers])
            if len(settled):
                found = found.take(settled)
                consume(numbers[settled], found.starts, found.unique_rows, found.distances)

        if request.k:
            nearest = request._replace(
                k=depth, ties=False, radii=None if request.radii is None else radii.copy()
            )
            self.euclidean.search(lifted, nearest, settle, n_jobs)
        rest = np.flatnonzero(unsettled)

        def finish(block: Ints | slice, starts: Ints, rows: Ints, _: Floats) -> None:
            found = self._select(queries, rest[block], starts, rows, request)
            consume(rest[block], found.starts, found.unique_rows, found.distances)

        if len(rest):
            self.euclidean.search(
                lifted[rest], Request(0, True, radii[rest], request.allowed), finish, n_jobs
            )

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        self.euclidean.warm(Uses(uses.recall), n_jobs)  # counts and pairs are made from its lists

    def _select(
        self, queries: Matrix, numbers: Ints, starts: Ints, rows: Ints, request: Request
    ) -> Neighbours:
        """What is requested for the queries of these `numbers`, from their shortlists."""
        owners = np.arange(len(numbers)).repeat(np.diff(starts))
        if request.radii is not None:
            request = request._replace(radii=request.radii[numbers])
        return self.metric.select(queries[numbers], self.rows, owners, rows, request)
