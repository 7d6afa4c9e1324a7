"""The engine for Manhattan queries that lie far beyond all the rows.

Clamping such a query to the rows' range takes the same amount, its *excess*, off every distance. So the
clamped query, which a tree can screen for, shortlists the rows. Both distances and the excess are sums in
float64, each out by under `(width + 2) * eps / 2` of itself. The slack covers that, and ties.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Floats, Ints, Matrix
from nearkin.search.engines.base import Search, query_numbers
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import TIE_TOLERANCE, Consumer, Request
from nearkin.search.selection import radii_or_infinity, select
from nearkin.threads import spans


class ClampedSearch(NamedTuple):
    """Answers every query, by one or two calls of `search_rows`, the ordinary search of `vectors`."""

    metric: Minkowski
    vectors: Matrix
    search_rows: Search

    def search(self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        queries = queries.astype(np.float64)
        clamped = queries.clip(-self.metric.largest, self.metric.largest)
        excess = self._distances(queries, clamped)
        bounds = radii_or_infinity(request, len(queries)) - excess

        def note_kth(block: Ints | slice, starts: Ints, _: Ints, distances: Floats) -> None:
            bounds[block] = np.minimum(bounds[block], distances[starts[1:] - 1])

        def measure(block: Ints | slice, starts: Ints, rows: Ints, _: Floats) -> None:
            numbers = query_numbers(block)
            owners = np.arange(len(numbers)).repeat(np.diff(starts))
            rows, distances = rows[np.lexsort((rows, owners))], np.empty(len(rows))
            for some in spans(len(rows), BLOCK_CELLS // queries.shape[1]):
                distances[some] = self._distances(queries[numbers[owners[some]]], self.vectors[rows[some]])
            own = request if request.radii is None else request._replace(radii=request.radii[numbers])
            found = select(len(numbers), owners, rows, distances, own)
            consume(numbers, found.starts, found.unique_rows, found.distances)

        if request.k:
            self.search_rows(clamped, Request(request.k, False, None, request.allowed), note_kth, n_jobs)
        bounds = np.maximum(bounds, 0)
        rounding = 4 * (queries.shape[1] + 2) * float(np.finfo(np.float64).eps)
        slack = (bounds + excess) * (rounding + (TIE_TOLERANCE if request.k and request.ties else 0))
        self.search_rows(clamped, Request(0, True, bounds + slack, request.allowed), measure, n_jobs)

    def _distances(self, points: Floats, others: Matrix) -> Floats:
        """From each point to the one beside it."""
        return np.asarray(self.metric.pairwise(points - others, np.zeros((1, points.shape[1])))[:, 0])
