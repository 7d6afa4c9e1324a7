"""The tree as an engine: it orders the queries, shares them among threads, and retries those given up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, Matrix
from nearkin.search.compiler import KernelsUnavailable
from nearkin.search.engines.base import BYTES_FROM_WIDTH
from nearkin.search.engines.tree.build import BuiltTree, build
from nearkin.search.engines.tree.collector import SPARE
from nearkin.search.engines.tree.masks import LaneMasks, restricted
from nearkin.search.engines.tree.norms import AnyPower
from nearkin.search.engines.tree.partition import find_leaves
from nearkin.search.engines.tree.plan import ROWS_IN_CACHE, Plan, make_plan
from nearkin.search.engines.tree.refine import exact_rows_of
from nearkin.search.engines.tree.sieves import NO_SIEVE, CountingSieve, LaterRowsSieve, Sieve, counting_sieve
from nearkin.search.engines.tree.traversal import (
    NO_RADII,
    NO_START_LEAVES,
    NOT_PROJECTED,
    PackedTree,
    QueryBatch,
)
from nearkin.search.engines.tree.whole_numbers import BITS
from nearkin.search.engines.tree.worker import (
    CANDIDATES_PER_CALL,
    MOST_QUERIES,
    BufferSizes,
    SingleQueryWorker,
    Worker,
)
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Request
from nearkin.threads import run_all, shrinking_spans, spans, thread_count

_ORDERED_FROM = 16  # fewer queries than this are answered as they come, one by one, on the caller's thread
_ORDERED_AT_ONCE = 1 << 20  # bounds the memory for start leaves and projected queries
_CELLS_PER_WALK = 1 << 34
_CELLS_PER_TASK = 1 << 29  # queries times cells; in smaller tasks, threads mostly wait for the GIL
_SHARED_FROM_NANOSECONDS = 350_000  # waking a thread and bringing the tree into its cache take half of this
_SHORT_TASKS_FROM_CELLS = 1 << 21  # a short task then still takes milliseconds
_HEAD_START_NANOSECONDS = 70_000
_WIDEST_WITHOUT_RESCREEN = 64
_HIGH_HALF = int(np.little_endian)  # of a 64-bit integer, as two of 32
_NO_WORKER = None, None
_FEW = np.arange(_ORDERED_FROM)


class _TreeSearch(NamedTuple):
    """One call of `Tree.search`. `packed` has the masks and error bounds that suit it."""

    packed: PackedTree
    queries: Matrix
    request: Request
    sieve: Sieve
    consume: Consumer
    unanswered: list[int]  # added to by every thread


def build_tree(
    metric: Minkowski, vectors: Matrix, queries: Matrix, k: int, method: str, n_jobs: int | None
) -> "Tree | None":
    """The tree that suits `vectors` and queries like these, or None if its kernels cannot be had."""
    try:
        plan = make_plan(metric, vectors, queries, k, method, n_jobs)
        return Tree(metric, vectors, plan, build(vectors, plan, n_jobs))
    except KernelsUnavailable:
        return None


class Tree:
    """Exact search in a tree of bounding boxes. Any number of threads may search it at once."""

    def __init__(self, metric: Minkowski, vectors: Matrix, plan: Plan, built: BuiltTree) -> None:
        self.plan, self.built, self._metric, self._vectors = plan, built, metric, vectors
        self._for_any_query: Tree | None = None
        width = vectors.shape[1]
        self._exact_rows = exact_rows_of(metric, vectors, plan.whole)
        self._packed, self._splits = built
        self._packed_for_float32 = self._packed
        if plan.lossless:
            unrounded = plan.error_bounds._replace(rounding=0.0)
            self._packed_for_float32 = self._packed._replace(error_bounds=unrounded)
        # Sharing a walk pays more the more a leaf costs, but one walk must not hold up Ctrl-C.
        narrow = width < (4 if len(vectors) <= ROWS_IN_CACHE else 6)
        worth_sharing = 16 if narrow else 32 if width < 12 else 64
        self._group_size = min(worth_sharing, _CELLS_PER_WALK // vectors.size + 4)
        self._capacity_for_all = len(vectors) * 5 // 4 + 2 * SPARE
        # A single query goes without `rescreen`, which wide byte leaves need.
        narrow_bytes = plan.in_bytes and width <= _WIDEST_WITHOUT_RESCREEN
        self._takes_single_queries = plan.projection is None and (plan.leaf_kind == "floats" or narrow_bytes)
        self._idle_workers: list[Worker] = []
        self._single_query_worker: dict[int, tuple[SingleQueryWorker, Bools | None]] = {}
        self._last_mask: tuple[Bools | None, LaneMasks] = None, self._packed.masks
        self._last_counting: tuple[LaneMasks, Ints | None, CountingSieve] | None = None

    def nearest_to_one(
        self, query: Matrix, k: int, ties: bool, allowed: Bools | None = None, radius: float = np.inf
    ) -> tuple[Ints, Floats] | None:
        """One-row shortcut: the rows and distances for a query. None means that `search` must do it.

        `radius` counts only if k is 0.
        """
        if not self._takes_single_queries:
            return None
        # The last worker is kept with its mask, and taken out while in use so that no two threads share it.
        worker, its_mask = self._single_query_worker.pop(k, _NO_WORKER)
        try:
            if worker is None or its_mask is not allowed:
                worker = self._new_single_query_worker(self._usual_sizes(k, 1, 1), allowed)
            found = worker.nearest(query, ties, radius)
            if found is None and not k and worker.sizes.capacity < self._capacity_for_all:
                worker = self._new_single_query_worker(BufferSizes(k, 1, self._capacity_for_all, 1), allowed)
                found = worker.nearest(query, ties, radius)
        except KernelsUnavailable:
            return None
        self._single_query_worker = {k: (worker, allowed)}
        return found

    def _new_single_query_worker(self, sizes: BufferSizes, allowed: Bools | None) -> SingleQueryWorker:
        packed = self._packed if allowed is None else self._restricted(self._packed, allowed)
        return SingleQueryWorker(packed, self._exact_rows, sizes)

    def search(self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> list[int]:
        """Give `consume` the queries' neighbours, a block of queries at a time.

        Returns the queries left unanswered: those too far out for float32, or all if a kernel cannot be had.
        """
        if self.plan.leaf_kind == "bits" and not BITS.holds(queries, n_jobs):
            return self._search_another_tree(queries, request, consume, n_jobs)
        packed = self._packed_for_float32 if queries.itemsize == 4 else self._packed
        if request.allowed is not None:
            packed = self._restricted(packed, request.allowed)
        search = _TreeSearch(packed, queries, request, self._sieve(packed, request), consume, unanswered=[])
        if len(queries) < _ORDERED_FROM:
            self._search_few(search)
        else:
            for some in spans(len(queries), _ORDERED_AT_ONCE):
                self._search_in_order(search, some, thread_count(n_jobs))
            self._idle_workers.clear()
        if request.tally is not None:
            request.tally.counted[search.unanswered] = 0
        return search.unanswered

    def _search_another_tree(
        self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None
    ) -> list[int]:
        """For queries that bit leaves cannot take. A plan that is made for such queries has no bit leaves."""
        rows, k = self._vectors, max(request.k, 1)
        tree = self._for_any_query or build_tree(self._metric, rows, queries, k, "auto", n_jobs)
        self._for_any_query = tree
        return list(range(len(queries))) if tree is None else tree.search(queries, request, consume, n_jobs)

    def _sieve(self, packed: PackedTree, request: Request) -> Sieve:
        tally, last = request.tally, self._last_counting
        if tally is None:
            return LaterRowsSieve(packed.rows) if request.later_rows_only else NO_SIEVE
        if last is None or last[0] is not packed.masks or last[1] is not tally.counts:
            rotated = self.plan.projection is not None
            sieve = counting_sieve(packed.boxes, packed.masks, packed.rows, tally.counts, rotated)
            self._last_counting = last = packed.masks, tally.counts, sieve
        return last[2]._replace(counted=tally.counted)

    def _restricted(self, packed: PackedTree, allowed: Bools) -> PackedTree:
        last_allowed, masks = self._last_mask
        if allowed is not last_allowed:
            masks = restricted(self._packed.masks, self._packed.boxes, allowed.take(self._packed.rows))
            self._last_mask = allowed, masks
        return packed._replace(masks=masks)

    def _search_few(self, search: _TreeSearch) -> None:
        queries, radii = search.queries.copy(), search.request.radii
        numbers = _FEW[: len(queries)]
        try:
            projected = self._project(queries, 1)
        except KernelsUnavailable:
            search.unanswered.extend(range(len(queries)))
            return
        batch = QueryBatch(queries, NO_RADII if radii is None else radii.copy(), projected, NO_START_LEAVES)
        self._answer(search, batch, numbers, self._usual_sizes(search.request.k, 1, _ORDERED_FROM))

    def _search_in_order(self, search: _TreeSearch, some: slice, threads: int) -> None:
        """Take queries in the order of their start leaves, so that those in a group are near each other."""
        queries, radii = np.ascontiguousarray(search.queries[some]), search.request.radii
        try:
            projected = self._project(queries, threads)
            start_leaves = self._start_leaves(queries, projected, threads)
        except KernelsUnavailable:
            search.unanswered.extend(range(some.start, some.stop))
            return
        # Sorting (first block, query) as one integer is several times quicker than a stable argsort.
        order = np.arange(len(queries))
        order.view(np.int32)[_HIGH_HALF::2] = start_leaves[:, 0]
        order.sort()
        order &= 0xFFFFFFFF
        group_size, tasks = self._share_out(len(queries), search.request.k, threads)
        sizes = self._usual_sizes(search.request.k, group_size, MOST_QUERIES)

        def work(task: slice) -> None:
            chosen = order[task]
            numbers = chosen + some.start
            batch = QueryBatch(
                queries=queries.take(chosen, axis=0),
                radii=NO_RADII if radii is None else radii[numbers],
                projected=projected.take(chosen, axis=0) if len(projected) else projected,
                start_leaves=start_leaves.take(chosen, axis=0),
            )
            self._answer(search, batch, numbers, sizes)

        run_all(work, tasks, threads)

    def _share_out(self, count: int, k: int, threads: int) -> tuple[int, list[slice]]:
        """How many of `count` queries walk together, and the queries of each task."""
        most = min(MOST_QUERIES, CANDIDATES_PER_CALL // max(k, self._exact_rows.width // 8, 1))
        cells = self._exact_rows.cells.size
        if self.plan.in_bytes and cells >= _SHORT_TASKS_FROM_CELLS:
            most = min(most, MOST_QUERIES // 8)  # their many candidates would fill the whole of each buffer
        each = self._rough_nanoseconds(k)
        if count * each < _SHARED_FROM_NANOSECONDS:
            threads = 1
        group_size = min(self._group_size, max(most, 1), math.ceil(count / threads))
        # What a radius finds may be many rows or few, which one task a thread could not even out.
        if k and count <= threads * min(most, _CELLS_PER_TASK // cells):
            return group_size, _one_task_each(count, threads, _HEAD_START_NANOSECONDS / each)
        least = min(count // (4 * threads), _CELLS_PER_TASK // cells, most)
        multiple = max(least // group_size, 1) * group_size
        return group_size, shrinking_spans(count, threads, multiple, most)

    def _rough_nanoseconds(self, k: int) -> float:
        """What a query might cost. It is enough to tell jobs of a millisecond from those of a tenth."""
        cells = self._exact_rows.cells
        found = k or len(cells)  # a radius may take in every row
        wide_floats = self.plan.leaf_kind == "floats" and self._exact_rows.width >= BYTES_FROM_WIDTH
        nanoseconds = 100 + 30 * found + cells.size * (0.02 if wide_floats else 0.005)
        return nanoseconds * (10 if isinstance(self.plan.norm, AnyPower) else 1)

    def _project(self, queries: Matrix, n_jobs: int) -> Matrix:
        projection = self.plan.projection
        return NOT_PROJECTED if projection is None else projection.project(queries, n_jobs)

    def _start_leaves(self, queries: Matrix, projected: Matrix, n_jobs: int) -> NDArray[np.int32]:
        """The first block and the size of the leaf that each query falls in."""
        cells, scaling = queries, self.plan.scaling
        if self.plan.projection is not None:
            cells, scaling = projected, self.plan.projection.projected_scaling
        start_leaves = np.empty((len(cells), 2), np.int32)

        def work(some: slice) -> None:
            find_leaves(self._splits, cells[some], scaling, start_leaves[some])

        run_all(work, spans(len(cells), MOST_QUERIES), n_jobs)
        return start_leaves

    def _answer(self, search: _TreeSearch, batch: QueryBatch, numbers: Ints, sizes: BufferSizes) -> None:
        """Answer with the usual buffers or, failing that, with room for every row."""
        worker = self._idle_worker(sizes) or self._new_worker(sizes)
        given_up = self._attempt(search, worker, batch, numbers)
        self._idle_workers.append(worker)
        if given_up:
            batch, numbers = batch.only(given_up), numbers[given_up]
            roomy = self._new_worker(BufferSizes(sizes.k, group_size=1, capacity=self._capacity_for_all))
            given_up = self._attempt(search, roomy, batch, numbers)
        if given_up:
            search.unanswered.extend(numbers[given_up].tolist())

    def _attempt(self, search: _TreeSearch, worker: Worker, batch: QueryBatch, numbers: Ints) -> list[int]:
        """Answer what a worker can of a batch. Returns the indexes in it of the queries given up."""
        return worker.answer(search.packed, batch, numbers, search.request.ties, search.sieve, search.consume)

    def _usual_sizes(self, k: int, group_size: int, batch_size: int) -> BufferSizes:
        spare = 8192 if self.plan.in_bytes or not k else 2048
        # + 16 keeps the slots off the same cache sets.
        return BufferSizes(k, group_size, min(4 * k + spare + 16, self._capacity_for_all), batch_size)

    def _idle_worker(self, sizes: BufferSizes) -> Worker | None:
        try:
            worker = self._idle_workers.pop()  # atomic, so no two threads get the same one
        except IndexError:
            return None
        return worker if worker.sizes == sizes else None

    def _new_worker(self, sizes: BufferSizes) -> Worker:
        return Worker(self._packed, self._exact_rows, self.plan.projection is not None, sizes)


def _one_task_each(count: int, threads: int, head_start: float) -> list[slice]:
    """The queries of each thread, if the caller answers `head_start` of them while the others wake.

    Its own task is the first and the longest, so that it need not fall asleep waiting for the others.
    """
    share = max(math.ceil((count - head_start) / threads), 1)
    own = min(max(count - share * (threads - 1), share), MOST_QUERIES)
    return [slice(0, own), *(slice(first, min(first + share, count)) for first in range(own, count, share))]
