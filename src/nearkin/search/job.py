"""`Job`: one call to an index, from its checked arguments to the engines and back.

Everything that engines do not know about is dealt with here: duplicate rows and duplicate queries, reported
distances, leave-one-out, and segments. Rows are known by their places (see `numbering`).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import BLOCK_CELLS, Bools, Floats, Ints, jobs_for, put_rows, ranges, starts_of
from nearkin.search.deduplication import deduplicate
from nearkin.search.engines.base import query_numbers
from nearkin.search.goal import RecallGoal
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import NO_ROW, Neighbours, Request, Tally, sort_by_row
from nearkin.search.segments import Segment, Segments
from nearkin.search.unique_rows import UniqueRows
from nearkin.threads import run_all, spans

Visitor: TypeAlias = Callable[[Ints, Neighbours], object]
"""Takes a block of answers: the slots that they belong in, and their neighbours."""

# What searching the segments apart costs beyond searching one, counted in rows indexed.
_COST_OF_CALL, _COST_OF_QUERY = 512, 32


class _Lists(NamedTuple):
    """A list of entries for each of some slots: list `i` is `starts[i] : starts[i + 1]` of every field."""

    starts: Ints
    fields: Sequence[NDArray[Any]]


class Job(NamedTuple):
    """The checked arguments of one search.

    Attributes
    ----------
    Q
        The queries, with the right number of columns; or None for the index's own rows.
    k
        The number of rows wanted, or 0 for all within the radius.
    radius
        Of shape () or one for each query; or None for any distance.
    where
        Which rows may be found, or None for all.
    own_rows
        The row that each query leaves out, or None.
    goal
        The recall to reach, or None for exact search.
    """

    Q: Any
    n_queries: int
    k: int
    radius: Floats | None
    where: Bools | None
    own_rows: Ints | None
    n_jobs: int | None
    goal: RecallGoal | None = None

    @property
    def depth(self) -> int:
        """How many rows to search for, since one of them may be the query's own."""
        return self.k + 1 if self.k and self.own_rows is not None else self.k


def nearest_rows(segments: Segments, job: Job) -> tuple[Floats, Ints]:
    """Distances and rows as arrays of queries by k."""
    if (found := _search_apart(segments, job)) is not None:
        return found.to_matrices(job.k)
    return _Search(segments.whole(job.n_jobs), job, exactly_k=True).matrices()


def neighbours(segments: Segments, job: Job) -> Neighbours:
    """The neighbours of all queries, ties included."""
    if (found := _search_apart(segments, job)) is not None:
        return found
    return _Search(segments.whole(job.n_jobs), job).neighbours()


def rows_within(segments: Segments, job: Job, by_row: bool) -> tuple[Ints, Floats, Ints]:
    """Flat starts, distances and rows. Each query's ascend by (distance, row) or, with `by_row`, by row."""
    if (found := _search_apart(segments, job)) is not None:
        starts, (distances, rows) = _listed(found, by_row)
        return starts, distances, rows
    return _Search(segments.whole(job.n_jobs), job).rows_within(by_row)


def reduce(segments: Segments, job: Job, function: Callable[[Neighbours], Any]) -> Any:
    """`function(neighbours(...))`, a block at a time."""
    if (found := _search_apart(segments, job)) is not None:
        return function(found)
    return _Search(segments.whole(job.n_jobs), job).reduce(function)


def counts(segments: Segments, job: Job) -> Ints:
    """How many rows are within each query's radius."""
    if not _may_search_apart(segments, job, _COST_OF_QUERY):
        return _Search(segments.whole(job.n_jobs), job).counts()
    return np.asarray(sum(_Search(part, its_job).counts() for part, its_job, _ in _jobs_apart(segments, job)))


def _may_search_apart(segments: Segments, job: Job, cost_of_query: int) -> bool:
    parts = segments.parts
    if len(parts) == 1 or job.Q is None or parts[0].metric.learned:
        return False
    return segments.can_afford(_COST_OF_CALL + job.n_queries * cost_of_query)


def _jobs_apart(segments: Segments, job: Job) -> Iterator[tuple[Segment, Job, int]]:
    """Each segment, its part of the job, and the place of its first row."""
    first_row = 0
    for part in segments.parts:
        where = None if job.where is None else job.where[first_row : first_row + part.n_rows]
        yield part, job._replace(k=job.depth, where=where, own_rows=None), first_row
        first_row += part.n_rows


def _search_apart(segments: Segments, job: Job) -> Neighbours | None:
    """Search each segment and merge the answers; or None if one segment of all rows is the cheaper way.

    What this may spend is limited to the cost of merging the segments, which also bounds its memory.
    """
    # A radius may take in any share of the rows.
    cost_of_query = _COST_OF_QUERY + job.k if job.k else segments.n_rows // 64
    if not _may_search_apart(segments, job, cost_of_query):
        return None
    answers = []
    for part, its_job, first_row in _jobs_apart(segments, job):
        found = _Search(part, its_job).neighbours()
        if not segments.can_afford(int(found.counts.sum())):
            return None
        found = found.single_rows()
        answers.append(found._replace(unique_rows=found.rows + first_row))
    found = Neighbours.merge(answers)
    if job.own_rows is not None:
        found = found.leave_out(job.own_rows)
    return found.nearest(job.k) if job.k else found


class _Search:
    """A job on one segment.

    Identical queries are searched for once, as one unique query. Answers are stored in slots: one for each
    unique query or, if each query leaves out a row of its own, one for each query.
    """

    def __init__(self, segment: Segment, job: Job, exactly_k: bool = False) -> None:
        self.job, self.metric = job, segment.metric
        if exactly_k and job.n_queries == 1 and job.where is None and job.Q is not None and job.goal is None:
            self.rows, self.engines = segment.searchable_for_one()
        else:
            self.rows, self.engines = segment.searchable(job.where)
        self.duplicates = self.rows if self.rows.has_duplicates else None
        self.queries = self._unique_queries()
        self.radii = None if job.radius is None else np.full(len(self.queries), job.radius)

    def matrices(self) -> tuple[Floats, Ints]:
        """Exactly k slots for each query. Engines write straight into the result where they can."""
        depth, duplicates = self.job.depth, self.duplicates
        # A mask can hide the first rows by which unique rows are numbered, so it takes all ties to be sure.
        ties = duplicates is not None and self.job.where is not None
        width = depth if self.job.where is None else min(depth, self.rows.n_rows_allowed)
        distances, rows = np.empty((len(self.queries), width)), np.empty((len(self.queries), width), np.intp)

        def store(block: Ints | slice, starts: Ints, found: Ints, found_distances: Floats) -> None:
            if duplicates is not None:  # listing rows takes their counts from `duplicates`, not from here
                grouped = Neighbours(starts, found, found, found_distances, None, duplicates)
                listed = grouped.single_rows(depth)
                starts, found, found_distances = listed.starts, listed.rows, listed.distances
            found_distances = self.metric.to_reported(found_distances)
            if self.radii is not None:
                listed = Neighbours(starts, found, found, found_distances).within(self.radii[block])
                found_distances, found = listed.to_matrices(width)
            put_rows(distances, block, found_distances)
            put_rows(rows, block, found)

        if width and len(self.queries):
            self.engines.search(self.queries.vectors, self._request(ties), store, self.job.n_jobs)
        if width < depth:
            padding = (0, 0), (0, depth - width)
            distances = np.pad(distances, padding, constant_values=np.inf)
            rows = np.pad(rows, padding, constant_values=NO_ROW)
        if self.queries.has_duplicates:
            distances = distances.take(self.queries.of_row, axis=0)
            rows = rows.take(self.queries.of_row, axis=0)
        if self.job.own_rows is None:
            return distances, rows
        return _without_own_rows(distances, rows, self.job.own_rows)

    def neighbours(self) -> Neighbours:
        blocks: list[tuple[Ints, _Lists]] = []

        def keep(slots: Ints, found: Neighbours) -> None:
            blocks.append((slots, _Lists(found.starts, (found.unique_rows, found.counts, found.distances))))

        self._visit(keep)
        starts, (unique_rows, counts, distances) = self._joined(blocks)
        left_out = None if self.job.own_rows is None else self.job.own_rows.copy()
        return Neighbours(starts, unique_rows, counts, distances, left_out, self.duplicates)

    def rows_within(self, by_row: bool) -> tuple[Ints, Floats, Ints]:
        blocks: list[tuple[Ints, _Lists]] = []
        self._visit(lambda slots, found: blocks.append((slots, _listed(found, by_row))))
        starts, (distances, rows) = self._joined(blocks)
        return starts, distances, rows

    def _joined(self, blocks: list[tuple[Ints, _Lists]]) -> _Lists:
        """The lists of all queries in their own order, from blocks that each have those of some slots."""
        if self.job.n_queries == 1:  # One-row shortcut.
            return blocks[0][1]
        lengths = np.empty(sum(len(slots) for slots, _ in blocks), np.intp)
        for slots, block in blocks:
            lengths[slots] = block.starts[1:] - block.starts[:-1]
        starts = starts_of(lengths)
        fields = [np.empty(starts[-1], field.dtype) for field in blocks[0][1].fields]

        def place(_: int) -> None:
            slots, block = blocks.pop()  # so that its memory is freed as the answer fills
            places = ranges(starts[slots], lengths[slots])
            for field, part in zip(fields, block.fields, strict=True):
                field[places] = part

        run_all(place, range(len(blocks)), jobs_for(fields[0], self.job.n_jobs))
        if self.queries.has_duplicates and self.job.own_rows is None:
            lengths = lengths[self.queries.of_row]
            places = ranges(starts[self.queries.of_row], lengths)
            return _Lists(starts_of(lengths), [field[places] for field in fields])
        return _Lists(starts, fields)

    def reduce(self, function: Callable[[Neighbours], Any]) -> Any:
        n_slots = len(self.queries) if self.job.own_rows is None else self.job.n_queries
        outputs: dict[int, NDArray[Any]] = {}
        returns_tuple = False

        def store(slots: Ints, found: Neighbours) -> None:
            nonlocal returns_tuple
            result = function(found)
            returns_tuple = isinstance(result, tuple)
            for number, part in enumerate(result if returns_tuple else (result,)):
                if number not in outputs:  # setdefault is atomic, so racing threads share one array
                    outputs.setdefault(number, np.empty((n_slots, *part.shape[1:]), part.dtype))
                put_rows(outputs[number], slots, part)

        self._visit(store)
        whole = tuple(self._for_each_query(output) for output in outputs.values())
        return whole if returns_tuple else whole[0]

    def counts(self) -> Ints:
        job, rows, queries, metric = self.job, self.rows, self.queries, self.metric
        if job.own_rows is None:
            return self._for_each_query(self._count_unique())
        # Only where a row is known to be at distance 0 from itself can it be taken off afterwards.
        are_the_rows = job.Q is None and len(queries) == len(rows)
        if are_the_rows and isinstance(metric, Minkowski) and metric.finds_each_row_at_zero(rows.vectors):
            return self._count_unique()[queries.of_row] - (1 if job.where is None else job.where)
        return np.asarray(self.reduce(lambda found: _sums(found.counts, found.starts)))

    def _count_unique(self) -> Ints:
        """The count for each unique query. Engines may count rows that are well inside, and list the rest."""
        radii, metric, n_unique = self.radii, self.metric, len(self.queries)
        assert radii is not None
        listed = np.zeros(n_unique, np.intp)
        tally = Tally(
            np.zeros(n_unique, np.intp), None if self.duplicates is None else self.duplicates.counts
        )

        def count(block: Ints | slice, starts: Ints, found: Ints, distances: Floats) -> None:
            counts = np.ones(len(found), np.intp) if tally.counts is None else tally.counts[found]
            if metric.converts:
                counts *= metric.to_reported(distances) <= radii[block].repeat(np.diff(starts))
            listed[block] = _sums(counts, starts)

        if n_unique and self.rows.n_allowed:
            request = self._request(ties=True)._replace(tally=tally)
            self.engines.search(self.queries.vectors, request, count, self.job.n_jobs)
        return listed + tally.counted

    def _unique_queries(self) -> UniqueRows:
        job, rows = self.job, self.rows
        can_share = job.radius is None or job.radius.ndim == 0
        if job.Q is not None:
            vectors = self.metric.prepare_queries(job.Q, job.n_jobs)
            return deduplicate(vectors) if can_share and self.metric.rows_are_vectors else UniqueRows(vectors)
        queries = UniqueRows(
            self.metric.as_queries(rows.vectors), rows.of_row if rows.has_duplicates else None
        )
        return queries if can_share else UniqueRows(queries.vector_of_each_row())

    def _request(self, ties: bool) -> Request:
        radii = None if self.radii is None else self.metric.from_reported(self.radii)
        goal = self.job.goal
        if goal is not None:
            goal = goal._replace(
                row_counts=None if self.duplicates is None else self.duplicates.counts,
                asked=self.queries.of_row if self.queries.has_duplicates else None,
            )
        if self.job.where is None:
            return Request(min(self.job.depth, len(self.rows)), ties, radii, goal=goal)
        return Request(min(self.job.depth, self.rows.n_allowed), ties, radii, self.rows.allowed, goal=goal)

    def _visit(self, visit: Visitor) -> None:
        """Call `visit` on blocks that cover every slot once. With no queries, one block is empty."""

        def consume(block: Ints | slice, starts: Ints, found: Ints, distances: Floats) -> None:
            numbers = query_numbers(block)
            reported = self._as_reported(numbers, starts, found, distances)
            if self.job.own_rows is None:
                visit(numbers, reported)
            else:
                self._visit_leaving_out(visit, numbers, reported, self.job.own_rows)

        n_unique = len(self.queries)
        if n_unique and (self.job.where is None or self.rows.n_allowed):
            self.engines.search(self.queries.vectors, self._request(ties=True), consume, self.job.n_jobs)
        else:
            consume(slice(0, n_unique), np.zeros(n_unique + 1, np.intp), np.empty(0, np.intp), np.empty(0))

    def _as_reported(self, numbers: Ints, starts: Ints, unique_rows: Ints, distances: Floats) -> Neighbours:
        """An engine's block as the caller sees it: a copy, with counts and reported distances."""
        metric, duplicates = self.metric, self.duplicates
        counts = np.ones(len(unique_rows), np.intp) if duplicates is None else duplicates.counts[unique_rows]
        reported = metric.to_reported(distances) if metric.converts else distances.copy()
        found = Neighbours(starts.copy(), unique_rows.copy(), counts, reported, None, duplicates)
        # The engine counted unique rows, and cut at a radius and a tie limit on its own scale.
        if self.radii is not None and metric.converts:
            found = found.within(self.radii[numbers])
        if self.job.k and (duplicates is not None or metric.converts):
            found = found.nearest(self.job.depth)
        return found

    def _visit_leaving_out(self, visit: Visitor, numbers: Ints, found: Neighbours, own_rows: Ints) -> None:
        """Give each query a copy of its unique query's answer, less its own row."""

        def visit_without_own(queries: Ints, block: Neighbours) -> None:
            block = block.leave_out(own_rows[queries])
            visit(queries, block.nearest(self.job.k) if self.job.k else block)

        if not self.queries.has_duplicates:
            visit_without_own(numbers, found)
            return
        queries = self.queries.rows(numbers)
        answer_of_query = np.arange(len(numbers)).repeat(self.queries.counts[numbers])
        queries_at_once = BLOCK_CELLS * len(numbers) // (len(found.distances) + 1)
        for some in spans(len(queries), queries_at_once):
            visit_without_own(queries[some], found.take(answer_of_query[some]))

    def _for_each_query(self, by_slot: NDArray[Any]) -> NDArray[Any]:
        shared = self.queries.has_duplicates and self.job.own_rows is None
        return by_slot.take(self.queries.of_row, axis=0) if shared else by_slot


def _listed(found: Neighbours, by_row: bool) -> _Lists:
    """The distances and numbers of single rows. `found` may be spoiled."""
    found = found.single_rows()
    if by_row:
        sort_by_row(found.starts, found.distances, found.rows)
    return _Lists(found.starts, (found.distances, found.rows))


def _sums(values: Ints, starts: Ints) -> Ints:
    """The sum of each run of values."""
    return np.diff(starts_of(values)[starts])


def _without_own_rows(distances: Floats, rows: Ints, own_rows: Ints) -> tuple[Floats, Ints]:
    """From each query's k + 1 nearest rows, drop its own or, if that is not among them, the last.

    This is `Neighbours.leave_out` for lists of one length, where the own row is nearly always the first.
    """
    kept_distances, kept_rows = distances[:, 1:].copy(), rows[:, 1:].copy()
    later = np.flatnonzero(rows[:, 0] != own_rows)
    before_own = np.logical_and.accumulate(rows[later, :-1] != own_rows[later, None], axis=1)
    kept_distances[later] = np.where(before_own, distances[later, :-1], distances[later, 1:])
    kept_rows[later] = np.where(before_own, rows[later, :-1], rows[later, 1:])
    return kept_distances, kept_rows
