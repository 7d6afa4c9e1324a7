"""The engine for queries that hold a fill value which few rows or none share.

No screen can tell rows apart from so far away. But then the *far* cells nearly decide the order by
themselves, and queries that have the same ones share a short list of rows.

The formula over the far columns alone is a *floor* under a row's distance. That needs no margin: the terms
left out are not negative, and no rounded sum or root falls when its argument rises.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Bools, Floats, Ints, Matrix
from nearkin.search.engines.base import Search, search_some
from nearkin.search.engines.clamped import ClampedSearch
from nearkin.search.engines.scan import Scan
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Request, tie_limit
from nearkin.search.selection import select_from_matrix
from nearkin.threads import run_all, spans

_MOST_FILL_VALUES = 16  # more are no codes for "missing", and each would cost a pass over the rows
_LARGEST_FILL = 1e100  # beyond this a total may overflow, and be measured again at another scale
_LONGEST_SHORTLIST = 1 / 8  # of the rows
_FARTHEST_CLAMPED = 1e14  # over the largest cell of the rows
_FEW_GROUPS = 8  # so many cost less than building a tree
_SMALL_GROUP = 8  # a tree answers so many queries in less time than a pass over the rows takes
_SHARED_FROM_ROWS = 1 << 14  # over fewer, threads would mostly wait for the GIL


class FarQueries(NamedTuple):
    """Answers the queries whose far cells leave few rows in question, and gives the rest to `search_rows`.

    Each group of queries with the same far cells costs a pass over the rows. So where `a_tree_would_do`, many
    small groups are left to it.
    """

    metric: Minkowski
    vectors: Matrix
    search_rows: Search
    a_tree_would_do: bool = False

    def search_beyond(
        self, limit: float, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None
    ) -> None:
        """Search a batch in which the far cells are those above `limit`, a magnitude that no row reaches."""

        def search_unclamped(some: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
            self.search(some, np.abs(some) > limit, request, consume, n_jobs)

        if self.metric.p != 1:
            search_unclamped(queries, request, consume, n_jobs)
            return
        # The other columns keep their full weight, until a far cell is so large that rounding takes it away.
        sizes = np.abs(queries).max(axis=1).astype(np.float64)
        to_clamp = (sizes > limit) & (sizes < _FARTHEST_CLAMPED * self.metric.largest)
        search_clamped = ClampedSearch(self.metric, self.vectors, self.search_rows).search
        search_some(search_unclamped, np.flatnonzero(~to_clamp), queries, request, consume, n_jobs)
        search_some(search_clamped, np.flatnonzero(to_clamp), queries, request, consume, n_jobs)

    def search(
        self, queries: Matrix, far: Bools, request: Request, consume: Consumer, n_jobs: int | None
    ) -> None:
        """Search a batch in which `far` marks the far cells."""
        rest = self._search_groups(queries, far, request, consume, n_jobs)
        search_some(self.search_rows, rest, queries, request, consume, n_jobs)

    def _search_groups(
        self, queries: Matrix, far: Bools, request: Request, consume: Consumer, n_jobs: int | None
    ) -> Ints:
        """Answer what short lists can. Returns the other queries."""
        unanswered = np.ones(len(queries), np.bool_)
        allowed = None if request.allowed is None else np.flatnonzero(request.allowed)
        request = request._replace(allowed=None)

        def search_group(group: Ints) -> None:
            radius = np.inf if request.radii is None else float(request.radii[group].max())
            floors = self._floors(queries[group[0]], np.flatnonzero(far[group[0]]))
            if floors is None:
                return
            if allowed is not None:
                floors = floors[allowed]
            listed = self._shortlist(queries[group], floors, allowed, radius, request)
            if len(listed) > len(self.vectors) * _LONGEST_SHORTLIST:
                return
            listed = listed if allowed is None else allowed[listed]

            def renumber(block: Ints | slice, starts: Ints, rows: Ints, distances: Floats) -> None:
                consume(block, starts, listed[rows], distances)

            search_some(Scan(self.metric, self.vectors[listed]).search, group, queries, request, renumber, 1)
            unanswered[group] = False

        if self.metric.compilable and self.metric.p in (1, 2, np.inf):  # `pow` may not rise with its argument
            groups = _groups(queries, far)
            if self.a_tree_would_do and len(groups) > _FEW_GROUPS:
                groups = [group for group in groups if len(group) > _SMALL_GROUP]
            run_all(search_group, groups, n_jobs if len(self.vectors) >= _SHARED_FROM_ROWS else 1)
        return np.flatnonzero(unanswered)

    def _floors(self, query: Matrix, columns: Ints) -> Floats | None:
        """Each row's distance from the query in these columns; or None if their weights are extreme."""
        w = self.metric.w
        metric = Minkowski(self.metric.p, None if w is None else w[columns])
        if not metric.compilable:
            return None
        cells = np.array([self.vectors[:, column] for column in columns])
        return np.asarray(metric.pairwise(query[None, columns], cells.T)[0])

    def _shortlist(
        self, queries: Matrix, floors: Floats, allowed: Ints | None, radius: float, request: Request
    ) -> Ints:
        """The places, among the allowed rows, of all that the queries want. There are at least k, or one."""
        if not request.k:
            wanted = floors <= radius
            wanted[0] = True
            return np.flatnonzero(wanted)
        tried = _lowest(floors, min(2 * request.k + 16, len(floors)))
        rows = self.vectors[tried if allowed is None else allowed[tried]]
        farthest, last = max(
            self._last_neighbour(queries[some], rows, request.k)
            for some in spans(len(queries), BLOCK_CELLS // len(rows))
        )
        wanted = floors <= min(float(tie_limit(np.array(farthest))) if request.ties else farthest, radius)
        if not request.ties:  # among equals the lower numbers win
            later = slice(tried[last] + 1, None)
            wanted[later] &= floors[later] < farthest
        wanted[tried[: request.k]] = True
        return np.flatnonzero(wanted)

    def _last_neighbour(self, queries: Matrix, rows: Matrix, k: int) -> tuple[float, int]:
        """The greatest (distance, row) that any of the queries has among its k nearest of these rows."""
        found = select_from_matrix(self.metric.pairwise(queries, rows), Request(k, False, None))
        farthest = found.distances.max()
        return float(farthest), int(found.unique_rows[found.distances == farthest].max())


def _groups(queries: Matrix, far: Bools) -> list[Ints]:
    """The queries that have far cells, grouped by those; or none, if the cells do not look like fills."""
    numbers = np.flatnonzero(far.any(axis=1))
    fills = np.unique(queries[far])
    if len(fills) > _MOST_FILL_VALUES or float(np.abs(fills).max(initial=0)) > _LARGEST_FILL:
        return []
    groups = defaultdict(list)
    for number, cells in zip(numbers.tolist(), np.where(far[numbers], queries[numbers], np.nan), strict=True):
        groups[cells.tobytes()].append(number)
    return [np.array(group) for group in groups.values()]


def _lowest(values: Floats, count: int) -> Ints:
    """The places of the `count` lowest values, ascending. Among equals the first are taken."""
    highest = np.partition(values, count - 1)[count - 1]
    below = np.flatnonzero(values < highest)
    return np.sort(np.r_[below, np.flatnonzero(values == highest)[: count - len(below)]])
