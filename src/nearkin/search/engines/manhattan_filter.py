"""The engine for Canberra and Bray-Curtis distance, which shortlists rows by a Manhattan search."""

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Floats, Ints, Matrix
from nearkin.search.engines.base import Engine, Uses, query_numbers
from nearkin.search.engines.scan import Scan
from nearkin.search.metrics.canberra import BoundedByManhattan
from nearkin.search.neighbours import Neighbours, Request
from nearkin.search.selection import MARGIN, radii_or_infinity, select
from nearkin.threads import spans


class ManhattanFilter(Scan):
    """Measures only the rows that are near enough in Manhattan distance to be neighbours.

    `manhattan` searches the rows' `manhattan_coordinates`, and answers every query. A query's k nearest
    there bound its k-th distance. If that bound is too wide to rule much out, the query is scanned.
    """

    metric: BoundedByManhattan

    def __init__(self, metric: BoundedByManhattan, vectors: Floats, manhattan: Engine) -> None:
        super().__init__(metric, vectors)
        self._manhattan = manhattan

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        self._manhattan.warm(Uses(), n_jobs)  # which is only ever asked for lists

    def _nearest(self, queries: Matrix, request: Request) -> Neighbours:
        metric = self.metric
        coordinates = metric.manhattan_coordinates(queries)
        bounds = radii_or_infinity(request, len(queries))
        if request.k:
            guesses = self._measure(
                queries, self._manhattan_pairs(coordinates, Request(request.k, False, None))
            )
            bounds = np.minimum(bounds, guesses.reshape(-1, request.k).max(axis=1))
        bounds = bounds * MARGIN

        near = np.flatnonzero(bounds <= metric.widest_bound)
        far = np.flatnonzero(bounds > metric.widest_bound)
        candidates = [
            self._scanned_pairs(queries, far[some], request.k, bounds) for some in self._blocks(far)
        ]
        if len(near):
            radii = metric.manhattan_radii(queries[near], bounds[near])
            among_near, rows = self._unpack(self._manhattan_pairs(coordinates[near], Request(0, True, radii)))
            candidates.append(self._pack(near[among_near], rows))
        pairs = np.sort(np.concatenate(candidates))
        return select(len(queries), *self._unpack(pairs), self._measure(queries, pairs), request)

    def _manhattan_pairs(self, coordinates: Floats, request: Request) -> Ints:
        """The pairs that the Manhattan search finds, ascending."""
        blocks = []

        def consume(block: Ints | slice, starts: Ints, rows: Ints, _: Floats) -> None:
            blocks.append(self._pack(query_numbers(block).repeat(np.diff(starts)), rows))

        self._manhattan.search(coordinates, request, consume, 1)
        return np.sort(np.concatenate(blocks))

    def _scanned_pairs(self, queries: Matrix, numbers: Ints, k: int, bounds: Floats) -> Ints:
        found = super()._nearest(queries[numbers], Request(k, True, bounds[numbers]))
        return self._pack(found.spread(numbers), found.unique_rows)

    def _blocks(self, numbers: Ints) -> list[slice]:
        return spans(len(numbers), BLOCK_CELLS // len(self.rows))

    def _pack(self, queries: Ints, rows: Ints) -> Ints:
        """One number for each pair of a query and a row, which sorts by both."""
        return queries * len(self.rows) + rows

    def _unpack(self, pairs: Ints) -> tuple[Ints, Ints]:
        return np.divmod(pairs, len(self.rows))

    def _measure(self, queries: Matrix, pairs: Ints) -> Floats:
        distances = np.empty(len(pairs))
        for some in spans(len(pairs), BLOCK_CELLS // self.rows.shape[1]):
            ours, theirs = self._unpack(pairs[some])
            distances[some] = self.metric.paired(queries[ours], self.rows[theirs])
        return np.fmin(distances, np.inf, out=distances)
