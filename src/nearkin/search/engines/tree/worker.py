"""One thread's pass through the kernels, with the working memory that it needs."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.compiler import KernelsUnavailable, bind
from nearkin.search.engines.tree.collector import Collector, new_collector
from nearkin.search.engines.tree.float_leaves import FloatLeaves
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.refine import ExactRows, refine, refine_by_row
from nearkin.search.engines.tree.rescreen import Rounds, rescreen
from nearkin.search.engines.tree.sieves import LaterRowsSieve, NoSieve, Sieve, for_batch
from nearkin.search.engines.tree.traversal import (
    NO_RADII,
    NO_START_LEAVES,
    NOT_PROJECTED,
    CandidateBuffer,
    PackedTree,
    QueryBatch,
    find_candidates,
    new_group,
)
from nearkin.search.engines.tree.whole_numbers import NO_NUMBERS
from nearkin.search.kernels.sorting import entries_in
from nearkin.search.neighbours import TIE_TOLERANCE, Consumer
from nearkin.threads import stop_if_failed

CANDIDATES_PER_CALL = 1 << 16
"""What a task should aim for. There is room for nearly twice as many; a call that runs out stops early."""

MOST_QUERIES = CANDIDATES_PER_CALL // 8
"""In one batch."""

# This keeps a worker's arrays under 4 MiB, from which NumPy asks for huge pages that are resident whole.
_ROOM_PER_QUERY = 15
_USUAL_CANDIDATES = 1024  # a group that has more for each query walks again for those that did not fit

# glibc keeps up to twice the largest piece that has been freed. After this one, which is never touched,
# it keeps a worker's buffers between batches, and they are not faulted in again.
np.empty(12 << 20, np.uint8)


class BufferSizes(NamedTuple):
    """What a worker is sized for: `capacity` candidates for each query of a group, in batches of a size."""

    k: int
    group_size: int
    capacity: int
    batch_size: int = MOST_QUERIES

    @property
    def room(self) -> int:
        """For the candidates of one call. Those of any one query fit, so that a call gets somewhere."""
        each = min(8 * self.k + _USUAL_CANDIDATES, self.capacity) if self.k else self.capacity
        return max(self.batch_size * _ROOM_PER_QUERY, self.group_size * each, self.capacity)


class Worker:
    """The buffers that one thread searches with, and the calls of the kernels that fill them."""

    def __init__(self, tree: PackedTree, exact_rows: ExactRows, rotated: bool, sizes: BufferSizes) -> None:
        self.exact_rows, self.sizes = exact_rows, sizes
        self.group = new_group(tree, sizes.group_size, rotated)
        self.collector = new_collector(sizes.k, sizes.group_size, sizes.capacity, tree.error_bounds.growth)
        size = sizes.room
        padded = size + BLOCK  # vectors are read and written whole
        memory = np.empty((4, padded))
        self.entries, self.spare = entries_in(memory[:2]), entries_in(memory[2:])
        self.rounds = Rounds(
            self.spare, owners=np.empty(padded, np.int32), farthest=np.empty(sizes.batch_size)
        )
        self.candidates = CandidateBuffer(
            starts=np.empty(sizes.batch_size + 1, np.intp),
            rows=self.entries.rows[:size],  # shared, since candidates are refined where they lie
            totals=np.empty(padded, np.float32),
            slacks=np.empty(sizes.batch_size),
            gave_up=np.empty(sizes.batch_size, np.intp),
        )

    def answer(
        self, tree: PackedTree, batch: QueryBatch, numbers: Ints, ties: bool, sieve: Sieve, consume: Consumer
    ) -> list[int]:
        """Answer a batch, in as many passes as the buffers need. Returns the indexes of those given up."""
        done, given_up = self._advance(tree, batch, numbers, ties, sieve, consume)
        while done < len(numbers):
            stop_if_failed()
            rest = batch.only(slice(done, None))
            taken, more = self._advance(tree, rest, numbers[done:], ties, sieve, consume)
            given_up += [done + query for query in more]
            done += taken
        return given_up

    def _advance(
        self, tree: PackedTree, batch: QueryBatch, numbers: Ints, ties: bool, sieve: Sieve, consume: Consumer
    ) -> tuple[int, list[int]]:
        """Answer the first queries of a batch, whose `numbers` go to `consume`.

        Returns how many were taken, and which of those were given up.
        """
        collector = self.collector
        if not isinstance(sieve, NoSieve):
            collector = collector._replace(sieve=for_batch(sieve, numbers, self.sizes.group_size))
            batch = batch._replace(start_leaves=NO_START_LEAVES)
        try:
            taken, n_given_up, kept = self._run_kernels(tree, collector, batch, ties)
        except KernelsUnavailable:
            return len(numbers), list(range(len(numbers)))
        numbers, starts, given_up = numbers[:taken], self.candidates.starts[: taken + 1], []
        if n_given_up:
            given_up = self.candidates.gave_up[:n_given_up].tolist()
            numbers, starts = np.delete(numbers, given_up), np.delete(starts, given_up)
        if n_given_up < taken:
            consume(numbers, starts, self.entries.rows[:kept], self.entries.distances[:kept])
        return taken, given_up

    def _run_kernels(
        self, tree: PackedTree, collector: Collector, batch: QueryBatch, ties: bool
    ) -> tuple[int, int, int]:
        """Fill `entries`. Returns the numbers of queries taken, of those given up, and of entries."""
        exact_rows, candidates, k = self.exact_rows, self.candidates, self.sizes.k
        given, radii = batch.queries, batch.radii
        queries = given.astype(np.float64, copy=False)
        if queries is not given:
            batch = QueryBatch(queries, radii, batch.projected, batch.start_leaves)
        taken, n_given_up = find_candidates(tree, self.group, collector, batch, candidates)
        measured = exact_rows.whole != NO_NUMBERS and self._take_exact_totals(given[:taken])
        if k and not measured and type(tree.leaves) is not FloatLeaves:
            rescreen(
                tree.norm,
                exact_rows,
                tree.error_bounds,
                queries,
                candidates,
                taken,
                k,
                self.rounds,
                self.entries,
            )
            measured = True
        starts, tolerance = candidates.starts[: taken + 1], TIE_TOLERANCE if ties else 0.0
        arguments = tree.norm, exact_rows, queries, radii, starts, self.entries, self.spare
        by_row = isinstance(collector.sieve, LaterRowsSieve)
        kept = refine_by_row(*arguments) if by_row else refine(*arguments, k, tolerance, measured)
        return taken, n_given_up, kept

    def _take_exact_totals(self, queries: Matrix) -> bool:
        """Give the entries their screened totals, if those are exact. Returns whether they are.

        Rows and queries that are whole numbers in the range of the codes are coded with no error. Their sums
        are then the same in any order and any type that holds them, as float32 does below 2**24.
        """
        totals = self.candidates.totals[: self.candidates.starts[len(queries)]]
        if totals.max(initial=0) >= 2**24 or not self.exact_rows.whole.holds(queries, 1):
            return False
        self.entries.distances[: len(totals)] = totals
        return True


class SingleQueryWorker(Worker):
    """Answers one query at a time, for callers to whom microseconds matter.

    Its kernels' arguments never change, so they are bound once and the query is copied into them.
    """

    def __init__(self, tree: PackedTree, exact_rows: ExactRows, sizes: BufferSizes) -> None:
        super().__init__(tree, exact_rows, False, sizes)
        self.query = np.empty((1, exact_rows.width))
        self.radii = NO_RADII if sizes.k else np.empty(1)
        batch = QueryBatch(self.query, self.radii, NOT_PROJECTED, NO_START_LEAVES)
        self._find = bind(find_candidates, tree, self.group, self.collector, batch, self.candidates)
        starts = self.candidates.starts[:2]
        arguments = tree.norm, exact_rows, self.query, self.radii, starts, self.entries, self.spare, sizes.k
        self._refine = bind(refine, *arguments, 0.0, False)
        self._refine_with_ties = bind(refine, *arguments, TIE_TOLERANCE, False)

    def nearest(self, query: Matrix, ties: bool, radius: float) -> tuple[Ints, Floats] | None:
        """The rows and distances, or None if the query was given up."""
        self.query[:] = query
        if self.radii is not NO_RADII:
            self.radii[0] = radius
        _, given_up = self._find()
        if given_up:
            return None
        kept = self._refine_with_ties() if ties else self._refine()
        return self.entries.rows[:kept].copy(), self.entries.distances[:kept].copy()
