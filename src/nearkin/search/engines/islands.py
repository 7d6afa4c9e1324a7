"""The engine for rows with fill values, which searches each island of `slabs` on its own.

No one set of float32 or byte coordinates can tell near rows apart beside a cell of 1e36. Within an island
all rows are near each other, so each gets coordinates that suit it.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from nearkin.arrays import Bools, Floats, Ints, Matrix, finite_matrix, jobs_for, row_blocks
from nearkin.search.engines.base import query_numbers, search_some
from nearkin.search.engines.far_queries import FarQueries
from nearkin.search.engines.slabs import Keys, Slabs, slabs_for
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Neighbours, Request
from nearkin.search.selection import select_from_matrix
from nearkin.threads import run_all, spans, thread_count

EnginesFor: TypeAlias = Callable[[Minkowski, Matrix], Any]
"""Makes the `Engines` of some rows."""

_MARGIN = 1 + 1e-6  # far more than the tie tolerance and the relative rounding of a distance or a reach

# An island is *small* if measuring all its pairs with the queries costs less than making engines for it.
_MOST_ROWS_WHEN_SMALL, _MOST_CELLS_WHEN_SMALL = 256, 1 << 19
_CELLS_TO_SORT_A_PAIR = 5
_SMALL_AT_ONCE = 32


class _Island:
    """The rows of one island, with engines of their own.

    A column that holds one fill value throughout is moved to 0, in rows and queries. No difference changes.
    """

    def __init__(
        self,
        metric: Minkowski,
        rows: Matrix,
        numbers: Ints,
        slabs: Slabs,
        engines_for: EnginesFor,
        n_jobs: int | None,
    ):
        far = np.flatnonzero(np.abs(rows[0]) * slabs.scales > slabs.middle)
        self.filled = far[(rows[:, far] == rows[0, far]).all(axis=0)]
        self.fills = rows[0, self.filled].astype(np.float64)
        rows[:, self.filled] = 0
        own_metric = Minkowski(metric.p, metric.w)
        own_metric.largest = finite_matrix(rows, "X", copy=False, narrow=True, n_jobs=n_jobs)[1] or 1.0
        self.numbers, self.engines = numbers, engines_for(own_metric, rows)
        self._masked: tuple[Bools | None, Bools | None, int] = None, None, len(numbers)

    def under_mask(self, allowed: Bools | None) -> tuple[Bools | None, int]:
        """This island's part of a mask, as the same object each time, and how many rows that allows."""
        if allowed is None:
            return None, len(self.numbers)
        masked = self._masked
        if masked[0] is not allowed:
            own = allowed[self.numbers]
            self._masked = masked = allowed, own, int(np.count_nonzero(own))
        return masked[1:]

    def moved(self, queries: Matrix) -> Matrix:
        """A caller's own copy of some queries, with the fill values taken off."""
        differences = queries[:, self.filled] - self.fills
        moved = queries.astype(np.float64, copy=False) if differences.any() else queries
        moved[:, self.filled] = differences
        return moved


class _Answers:
    """Passes on what islands find for a batch, where nothing off the island could have mattered."""

    def __init__(self, request: Request, reaches: Floats, consume: Consumer) -> None:
        self.request, self.reaches, self._consume = request, reaches, consume
        self.given = np.zeros(len(reaches), np.bool_)

    def offer(self, queries: Ints, starts: Ints, rows: Ints, distances: Floats) -> None:
        """Take an island's block, in the numbers of the whole batch and of all the rows."""
        k, radii = self.request.k, self.request.radii
        # How far the search had to look: to its last row if it found k, or else to its radius.
        if radii is None:
            needed = distances[starts[1:] - 1]
        else:
            needed = radii[queries]
            if k:
                full = np.diff(starts) >= k
                needed[full] = distances[starts[1:][full] - 1]
        sure = needed < self.reaches[queries]
        if not sure.all():
            found = Neighbours(starts, rows, rows, distances).take(np.flatnonzero(sure))
            queries, starts, rows, distances = queries[sure], found.starts, found.unique_rows, found.distances
        if len(queries):
            self.given[queries] = True
            self._consume(queries, starts, rows, distances)


class Islands:
    """Answers a query from its own island, if all that it needs there is nearer than its reach.

    Of the other queries, `FarQueries` answers those that it can. The rest go to `everywhere`, which searches
    all the rows.
    """

    def __init__(
        self,
        metric: Minkowski,
        vectors: Matrix,
        slabs: Slabs,
        keys: Keys,
        engines_for: EnginesFor,
        everywhere: Any,
    ) -> None:
        self._metric, self._vectors, self._slabs = metric, vectors, slabs
        self._members, self._islands = _grouped(keys), dict[int, _Island]()
        self._engines_for, self._everywhere = engines_for, everywhere

    def search(self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        if request.goal is not None:
            request.goal.report(1.0)
        request = request._replace(later_rows_only=False, goal=None)  # islands number their rows afresh
        reaches = np.empty(len(queries))
        keys = self._slabs.locate(queries, n_jobs, reaches)
        answers = _Answers(request, reaches / _MARGIN, consume)
        large, small, strays = self._sorted_by_island(keys, queries.shape[1], answers)

        def search_large(key: int) -> None:
            self._search_island(self._island(key, n_jobs), queries, large[key], answers, n_jobs)

        def search_others() -> None:
            for some in spans(len(small), _SMALL_AT_ONCE):
                self._search_small(small[some], queries, answers)
            search_some(self._search_all_rows, np.flatnonzero(strays), queries, request, consume, n_jobs)

        # Much of each task is on one thread, so side by side they keep more cores busy. Each may ask for
        # `n_jobs` threads, so only the size of the pool holds them to that.
        side_by_side = len(large) + bool(small) > 1 and thread_count(n_jobs) == thread_count(-1)
        tasks: list[Callable[[], None]] = [*(partial(search_large, key) for key in large), search_others]
        run_all(operator.call, tasks, n_jobs if side_by_side else 1)
        unsure = np.flatnonzero(~(answers.given | strays))
        search_some(self._search_all_rows, unsure, queries, request, consume, n_jobs)

    def _sorted_by_island(
        self, keys: Keys, width: int, answers: _Answers
    ) -> tuple[dict[int, Ints], list[tuple[Ints, Ints]], Bools]:
        """The queries of each large island, the queries and rows of each small one, and which have none."""
        request, large, small, strays = answers.request, {}, [], np.ones(len(keys), np.bool_)
        for key, numbers in _grouped(keys).items():
            if not request.k and request.radii is not None:
                numbers = numbers[request.radii[numbers] < answers.reaches[numbers]]
            members = self._members.get(key, numbers[:0])
            if not len(numbers) or len(members) < max(request.k, 1):
                continue
            strays[numbers] = False
            cells = len(numbers) * len(members) * (width + _CELLS_TO_SORT_A_PAIR)
            if len(members) <= _MOST_ROWS_WHEN_SMALL and cells <= _MOST_CELLS_WHEN_SMALL:
                small.append((numbers, members))
            else:
                large[key] = numbers
        return large, small, strays

    def nearest_to_one(self, query: Matrix, k: int, ties: bool, radius: float) -> tuple[Ints, Floats] | None:
        """One-row shortcut, for a query well inside the middle island: see `Engines.nearest_to_one`."""
        island = self._islands.get(0)
        if island is None or len(island.filled) or len(island.numbers) < k:
            return None
        found = island.engines.nearest_to_one(query, k, ties, None, radius)
        if found is None or not (found[1][-1] if k else radius) * _MARGIN < self._slabs.reach_in_middle(
            query[0]
        ):
            return None
        return island.numbers[found[0]], found[1]

    def _island(self, key: int, n_jobs: int | None) -> _Island:
        if key not in self._islands:
            numbers = self._members[key]
            rows = _rows_at(self._vectors, numbers, n_jobs)
            self._islands[key] = _Island(self._metric, rows, numbers, self._slabs, self._engines_for, n_jobs)
        return self._islands[key]

    @staticmethod
    def _search_island(
        island: _Island, queries: Matrix, numbers: Ints, answers: _Answers, n_jobs: int | None
    ) -> None:
        """Search an island for the queries with these `numbers`."""

        def search(own_queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
            tally = request.tally
            if tally is not None and tally.counts is not None:
                tally = tally._replace(counts=tally.counts[island.numbers])
            request = request._replace(allowed=allowed, tally=tally)
            island.engines.search(island.moved(own_queries), request, consume, n_jobs)

        def offer(block: Ints | slice, starts: Ints, rows: Ints, distances: Floats) -> None:
            answers.offer(query_numbers(block), starts, island.numbers.take(rows), distances)

        allowed, n_allowed = island.under_mask(answers.request.allowed)
        if n_allowed >= max(answers.request.k, 1):
            search_some(search, numbers, queries, answers.request, offer, n_jobs)

    def _search_small(self, islands: list[tuple[Ints, Ints]], queries: Matrix, answers: _Answers) -> None:
        """Measure the queries of several islands against all their rows, given the numbers of both."""
        request = answers.request
        if request.allowed is not None:
            islands = [(numbers, members[request.allowed[members]]) for numbers, members in islands]
            islands = [
                (numbers, members) for numbers, members in islands if len(members) >= max(request.k, 1)
            ]
        if not islands:
            return
        # One matrix for all, in which the shorter lines end in rows that are infinitely far.
        shape = sum(len(numbers) for numbers, _ in islands), max(len(members) for _, members in islands)
        matrix, rows, first = np.full(shape, np.inf), np.zeros(shape, np.intp), 0
        for numbers, members in islands:
            lines = slice(first, first + len(numbers)), slice(len(members))
            matrix[lines] = self._metric.pairwise(queries[numbers], self._vectors[members])
            rows[lines] = members
            first += len(numbers)
        numbers = np.concatenate([numbers for numbers, _ in islands])
        radii = None if request.radii is None else request.radii[numbers]
        found = select_from_matrix(matrix, Request(request.k, request.ties, radii))
        answers.offer(numbers, found.starts, rows[found.queries, found.unique_rows], found.distances)

    def _search_all_rows(
        self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None
    ) -> None:
        has_tree = self._everywhere.method != "scan"
        engine = FarQueries(self._metric, self._vectors, self._everywhere.search, a_tree_would_do=has_tree)
        engine.search(queries, self._slabs.beyond_middle(queries), request, consume, n_jobs)


def find_islands(metric: Minkowski, vectors: Matrix, n_jobs: int | None) -> tuple[Slabs, Keys] | None:
    """The slabs and each row's key, if the rows have fill values."""
    slabs = slabs_for(vectors, metric.column_scales(vectors.shape[1]), metric.largest)
    if slabs is None:
        return None
    keys = slabs.locate(vectors, n_jobs)
    if keys.any():
        return slabs, keys
    # One island is worth having if a column holds a fill value throughout.
    far = np.flatnonzero(np.abs(slabs.centre) * slabs.scales > slabs.middle)
    return (
        (slabs, keys) if any((vectors[:, column] == slabs.centre[column]).all() for column in far) else None
    )


def _rows_at(vectors: Matrix, numbers: Ints, n_jobs: int | None) -> Matrix:
    """`vectors[numbers]`, on several threads."""
    rows = np.empty((len(numbers), vectors.shape[1]), vectors.dtype)

    def take(some: slice) -> None:
        vectors.take(numbers[some], axis=0, out=rows[some], mode="clip")  # "raise" would copy twice

    run_all(take, row_blocks(rows), jobs_for(rows, n_jobs))
    return rows


def _grouped(keys: Keys) -> dict[int, Ints]:
    """The places of each key, ascending. Most are expected to be 0, so those are not sorted."""
    in_middle = keys == 0
    middle, outer = np.flatnonzero(in_middle), np.flatnonzero(~in_middle)
    # Sorting (key, place) as one integer is several times quicker than a stable argsort.
    pairs = np.sort(keys.take(outer).astype(np.intp) << 32 | outer)
    sorted_keys, places = pairs >> 32, pairs & 0xFFFFFFFF
    starts = [0, *(np.flatnonzero(sorted_keys[1:] != sorted_keys[:-1]) + 1).tolist(), len(places)]
    groups = [middle, *(places[first:last] for first, last in pairwise(starts))]
    return {int(keys[group[0]]): group for group in groups if len(group)}
