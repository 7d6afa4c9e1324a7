"""Choosing the engine for each request, by what each would cost."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from nearkin.arrays import Bools, Floats, Ints, Matrix
from nearkin.search.compiler import (
    background,
    compile_in_background,
    kernels_available,
    kernels_would_pay,
    waiting_for_kernels,
    waits_for_kernels,
)
from nearkin.search.engines.base import Uses, search_some
from nearkin.search.engines.booleans import BooleanSearch
from nearkin.search.engines.lifted import LiftedEuclidean, LiftedSearch, Lifting
from nearkin.search.engines.manhattan_filter import ManhattanFilter
from nearkin.search.engines.scan import Scan
from nearkin.search.engines.warming import Rehearsal
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.canberra import BoundedByManhattan
from nearkin.search.metrics.hamming import Hamming
from nearkin.search.metrics.inner_product import InnerProduct
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Request, Tally
from nearkin.search.unit_rows import some_rows
from nearkin.threads import FORK_GUARD

if TYPE_CHECKING:
    from nearkin.search.engines.cells.approximate import Approximate
    from nearkin.search.engines.islands import Islands
    from nearkin.search.engines.tree.engine import Tree

METHOD_NAMES = ("auto", "scan", "tree", "rotated", "bytes")

_SECONDS_TO_COMPILE = 8  # a tree's kernels; a batch that would take longer to scan waits for them
_SAVED_WITH_TREE_FROM_CELLS = 1 << 21  # a smaller tree is built in a few hundredths of a second
_FILL_VALUES_FROM_ROWS = 2048  # among fewer, fill values cost less than setting them apart
_ISLANDS_FROM_SECONDS = 0.005  # of scanning
_WIDEST_RANGE_OF_A_TREE = 1e15  # of the largest cell over the middle slab; beyond it, scanning is quicker
_FAR_FROM_QUERIES = 16  # looking for far cells would slow fewer down
# A query's cell over the rows' largest, from which a tree lets most rows through:
_FAR_FOR_BYTES, _FAR_FOR_FLOATS = 30, 1e4
_MOST_ROWS = 1 << 30  # positions in the leaves are 32-bit
_K_FOR_A_RADIUS = 16  # the number of neighbours that a tree is planned for if it is given only a radius

# Under a mask the tree answers about as fast as without, while a tree of the allowed rows alone is faster.
# On normal rows of 3 to 32 columns, with half or more hidden, building one was repaid by 0.02 to 0.14
# queries for each allowed row; with a tenth hidden, by 0.3 or never. The queries are therefore weighed by
# the share of rows hidden.
_QUERIES_PER_ROW_FOR_SUBSET = 1 / 32


class _Subset(NamedTuple):
    """The rows that a mask allows, with engines of their own."""

    numbers: Ints
    engines: "Engines"


class _MaskInUse:
    """The latest mask, how many queries it has served, and its subset once that has been made."""

    def __init__(self, allowed: Bools) -> None:
        self.allowed, self.n_allowed = allowed, int(np.count_nonzero(allowed))
        self.n_queries = 0
        self.subset: _Subset | None = None

    @property
    def subset_would_pay(self) -> bool:
        share_hidden = 1 - self.n_allowed / len(self.allowed)
        return self.n_queries * share_hidden >= _QUERIES_PER_ROW_FOR_SUBSET * self.n_allowed


class Engines:
    """The engines of one set of prepared rows. It is itself an `Engine`, which answers every query.

    Each is built when it is first chosen, and then kept. The tree is put off until scanning has cost as much
    as building it would. Threads that race may each build one; any of them gives the same answers.
    """

    def __init__(self, metric: Metric, vectors: Any, method: str, splits_left: int = 2) -> None:
        """`splits_left` limits how often rows with fill values are split into islands, and those again."""
        self.metric, self.vectors, self.method = metric, vectors, method
        self.tree: Tree | None = None
        self.lifted: LiftedSearch | None = None
        self._may_lift = isinstance(metric, InnerProduct) and method != "scan"
        self._approximate: Approximate | None = None
        self.islands: Islands | None = None
        may_split = method == "auto" and isinstance(metric, Minkowski) and metric.p >= 1
        self._splits_left = splits_left if may_split and len(vectors) >= _FILL_VALUES_FROM_ROWS else 0
        self._scan: Scan | BooleanSearch | None = None
        self._mask: _MaskInUse | None = None
        self._seconds_scanning = 0.0
        may_have_tree = method != "scan" and isinstance(metric, Minkowski) and metric.compilable
        self._tree_metric = cast(Minkowski, metric) if may_have_tree else None

    def __reduce__(self) -> tuple[Any, ...]:
        # The tree is quick to build again, and its form may not suit the machine that loads this.
        return Engines, (self.metric, self.vectors, self.method)

    def search(self, queries: Any, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        if self._may_lift and (lifted := self._lifted_search(n_jobs)):
            lifted.search(queries, request, consume, n_jobs)
        elif request.goal is not None and self._tree_metric is not None and self.method == "auto":
            self._approximate_search(self._tree_metric).search(queries, request, self, consume, n_jobs)
        elif (islands := self._islands_if_due(queries.shape[0], request.k, n_jobs)) is not None:
            islands.search(queries, request, consume, n_jobs)
        elif (limit := self._limit_exceeded_by(queries)) is not None:
            with FORK_GUARD:
                from nearkin.search.engines.far_queries import FarQueries
            engine = FarQueries(cast(Minkowski, self.metric), self.vectors, self._search_or_wait)
            engine.search_beyond(limit, queries, request, consume, n_jobs)
        else:
            self._search_or_wait(queries, request, consume, n_jobs)

    def _limit_exceeded_by(self, queries: Any) -> float | None:
        """The magnitude from which a cell is too far beyond the rows for a tree, if the batch has one."""
        metric = self._tree_metric
        if metric is None or self.method != "auto" or len(self.vectors) < _FILL_VALUES_FROM_ROWS:
            return None
        if len(queries) < _FAR_FROM_QUERIES or queries is self.vectors:
            return None
        has_floats = self.tree is not None and not self.tree.plan.in_bytes
        limit = metric.largest * (_FAR_FOR_FLOATS if has_floats else _FAR_FOR_BYTES)
        return limit if max(float(queries.max()), -float(queries.min())) > limit else None

    def _search_or_wait(self, queries: Any, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        if self._should_wait_for_kernels(queries.shape[0], request.k):
            with waiting_for_kernels():
                self._search(queries, request, consume, n_jobs)
        else:
            self._search(queries, request, consume, n_jobs)

    def _search(self, queries: Any, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        if request.goal is not None:
            request.goal.report(1.0)
        mask = None if request.allowed is None else self._note_mask(request.allowed, queries.shape[0])
        if mask is None:
            tree = self._tree_if_due(queries, request, self.vectors.shape[0], n_jobs)
        elif mask.subset is not None or (self.method == "auto" and mask.subset_would_pay):
            tree = None
        else:
            tree = self._tree_if_due(queries, request, mask.n_allowed, n_jobs)

        if tree is not None:
            if unanswered := tree.search(queries, request, consume, n_jobs):
                self._rehearse_if_compiling(queries, request)
                scan = Engines(self.metric, self.vectors, "scan")
                search_some(scan.search, unanswered, queries, request, consume, n_jobs)
        elif mask is not None:
            self._search_subset(mask, queries, request, consume, n_jobs)
        else:
            self._scan = self._scan or self._new_scan()
            self._scan.search(queries, request, consume, n_jobs)

    def nearest_to_one(
        self, query: Matrix, k: int, ties: bool, allowed: Bools | None = None, radius: float = np.inf
    ) -> tuple[Ints, Floats] | None:
        """One-row shortcut: the rows and distances for one unchecked query, or None to use `search`."""
        mask = self._mask
        if mask is not None and mask.allowed is allowed and mask.subset is not None:
            numbers, engines = mask.subset
            found = engines.nearest_to_one(query, k, ties, None, radius)
            return None if found is None else (numbers[found[0]], found[1])
        if type(self.metric) is not Minkowski:  # its subclasses transform the query
            return None
        if self.tree is not None:  # it gives up on NaN and infinity
            return self.tree.nearest_to_one(query, k, ties, allowed, radius)
        if self.islands is not None and allowed is None:
            return self.islands.nearest_to_one(query, k, ties, radius)
        return None

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        rehearsal = Rehearsal(self.metric, self.vectors, uses, n_jobs)
        rehearsal.search_nearest(self)
        if self.tree is not None or self.islands is not None:
            metric = cast(Minkowski, self.metric)
            rehearsal.search_trees(self, metric, self.method, partial(Engines, metric))
        elif (engine := self.lifted or self._scan) is not None:
            engine.warm(uses, n_jobs)

    def build_for_saving(self, n_jobs: int | None) -> None:
        """Build the tree now if it is slow to build, so that processes which load it need not."""
        metric, vectors = self._tree_metric, self.vectors
        if (
            self.method == "scan"
            or vectors.size < _SAVED_WITH_TREE_FROM_CELLS
            or vectors.shape[0] > _MOST_ROWS
        ):
            return
        if lifted := self._lifted_search(n_jobs):
            cast(Engines, lifted.euclidean).build_for_saving(n_jobs)
        elif (
            metric is not None and self.tree is None and self._islands_if_due(len(vectors), 1, n_jobs) is None
        ):
            # The plan measures how near queries come to the rows, so rows stand in for them.
            queries = metric.as_queries(vectors[:: max(len(vectors) // 64, 1)].copy())
            with waiting_for_kernels():
                self.tree = self._build_tree(metric, queries, _K_FOR_A_RADIUS, n_jobs)

    def search_by_lifting(self, metric: InnerProduct, lifting: Lifting) -> "Engines":
        """Search inner products through these lifted rows. Returns the engines that search those."""
        engines = Engines(
            LiftedEuclidean(metric, lifting, self.vectors.shape[1]), lifting.points, self.method
        )
        self.lifted = LiftedSearch(metric, self.vectors, lifting, engines)
        return engines

    def _lifted_search(self, n_jobs: int | None) -> LiftedSearch | None:
        """The engine for inner products, unless they are better scanned."""
        if self._may_lift and self.lifted is None:
            metric = cast(InnerProduct, self.metric)
            if lifting := Lifting.of(metric, self.vectors, self.method != "auto", n_jobs):
                self.search_by_lifting(metric, lifting)
            else:
                self._may_lift = False
        return self.lifted

    def _approximate_search(self, metric: Minkowski) -> "Approximate":
        if self._approximate is None:
            with FORK_GUARD:
                from nearkin.search.engines.cells.approximate import Approximate
            self._approximate = Approximate(metric, self.vectors)
        return self._approximate

    def _islands_if_due(self, n_queries: int, k: int, n_jobs: int | None) -> "Islands | None":
        """The engine for rows with fill values. They are looked for once, when enough has been asked."""
        splits_left = self._splits_left - 1  # read once, as another thread may set it to 0
        if splits_left < 0:
            return self.islands
        metric, vectors = cast(Minkowski, self.metric), self.vectors
        scanning = self._seconds_scanning + self._seconds_to_scan(metric, n_queries, k, len(vectors))
        if scanning < _ISLANDS_FROM_SECONDS and self.tree is None and self._tree_metric is not None:
            return None
        with FORK_GUARD:
            from nearkin.search.engines.islands import Islands, find_islands
        if (found := find_islands(metric, vectors, n_jobs)) is not None:
            slabs, keys = found
            method = "auto" if metric.largest < slabs.middle * _WIDEST_RANGE_OF_A_TREE else "scan"
            engines_for = partial(Engines, method="auto", splits_left=splits_left)
            self.islands = Islands(
                metric, vectors, slabs, keys, engines_for, Engines(metric, vectors, method, 0)
            )
        self._splits_left = 0
        return self.islands

    def _note_mask(self, allowed: Bools, n_queries: int) -> _MaskInUse:
        mask = self._mask
        if mask is None or mask.allowed is not allowed:
            self._mask = mask = _MaskInUse(allowed)
        mask.n_queries += n_queries
        return mask

    def _search_subset(
        self, mask: _MaskInUse, queries: Any, request: Request, consume: Consumer, n_jobs: int | None
    ) -> None:
        """Search the allowed rows with engines of their own, which then need no mask."""
        if mask.subset is None:
            numbers = np.flatnonzero(mask.allowed)
            mask.subset = _Subset(
                numbers, Engines(self.metric, some_rows(self.vectors, numbers), self.method)
            )
        numbers, engines = mask.subset

        def renumber(block: Ints | slice, starts: Ints, found: Ints, distances: Floats) -> None:
            consume(block, starts, numbers[found], distances)

        if request.tally is not None and request.tally.counts is not None:
            request = request._replace(tally=Tally(request.tally.counted, request.tally.counts[numbers]))
        queries = self.metric.queries_among(queries, numbers)
        engines.search(queries, request._replace(allowed=None), renumber, n_jobs)

    def _new_scan(self) -> Scan | BooleanSearch:
        if isinstance(self.metric, Hamming) and self.vectors.dtype == np.uint8 and self.method != "scan":
            return BooleanSearch(
                self.metric, self.vectors, Engines(Minkowski(1), self.vectors, self.method, 0)
            )
        if not isinstance(self.metric, BoundedByManhattan):
            return Scan(self.metric, self.vectors)
        manhattan = Minkowski(1)
        coordinates = manhattan.prepare_rows(self.metric.manhattan_coordinates(self.vectors), 1)
        return ManhattanFilter(self.metric, self.vectors, Engines(manhattan, coordinates, self.method))

    def _tree_if_due(
        self, queries: Any, request: Request, n_allowed: int, n_jobs: int | None
    ) -> "Tree | None":
        """The tree, built now if it is forced or would pay; or None to scan the `n_allowed` rows."""
        if self.tree is not None:
            return self.tree
        metric = self._tree_metric
        if metric is None:
            return None
        if self.method == "auto" and not self._tree_would_pay(metric, len(queries), request.k, n_allowed):
            return None
        if background.is_pending(self) and not waits_for_kernels():
            return None
        tree = self._build_tree(metric, queries, request.k or _K_FOR_A_RADIUS, n_jobs)
        if tree is None:
            self._rehearse_if_compiling(queries, request)
        else:
            self.tree = tree
        return tree

    def _should_wait_for_kernels(self, n_queries: int, k: int) -> bool:
        """Whether the user has asked to wait, or scanning for the queries would be slower than compiling."""
        metric = self._tree_metric
        if metric is None:
            return False
        if self.method != "auto" or (self.tree is None and waits_for_kernels()):
            return True
        return self._seconds_to_scan(metric, n_queries, k, len(self.vectors)) > _SECONDS_TO_COMPILE

    def _rehearse_if_compiling(self, queries: Matrix, request: Request) -> None:
        """Repeat in the background a search that lacked a kernel. Only running it shows all it needs."""
        metric = self._tree_metric
        if metric is None or not background.any_pending() or background.is_pending(self):
            return
        # The caller's arrays may change once it has its answer.
        queries = queries.copy()
        request = request._replace(radii=None if request.radii is None else request.radii.copy())
        if request.tally is not None:
            request = request._replace(tally=Tally(request.tally.counted.copy(), request.tally.counts))

        def rehearse() -> None:
            tree = self.tree or self._build_tree(metric, queries, request.k or _K_FOR_A_RADIUS, 1)
            if tree is not None:
                tree.search(queries, request, lambda *_: None, 1)
                self.tree = tree

        compile_in_background(self, rehearse)

    def _tree_would_pay(self, metric: Minkowski, n_queries: int, k: int, n_allowed: int) -> bool:
        """Whether to build the tree rather than scan for these queries. If not, the scan's cost is noted."""
        n_rows, width = self.vectors.shape
        if n_rows > _MOST_ROWS:
            return False
        scanning = self._seconds_to_scan(metric, n_queries, k, n_allowed)
        building = 1e-9 * (300_000 + n_rows * (2 * width + 30))
        self._seconds_scanning += scanning
        return kernels_would_pay(scanning) and bool(self._seconds_scanning >= building)

    def _seconds_to_scan(self, metric: Minkowski, n_queries: int, k: int, n_allowed: int) -> float:
        """The constants here and for building are nanoseconds, as measured on the benchmark machine."""
        n_rows, width = self.vectors.shape
        per_cell = 1.0 if metric.p in (1, 2, np.inf) else 15
        per_query = n_allowed * (width * per_cell + 5) + 100 * k
        return float(1e-9 * (60_000 + n_rows * width + n_queries * per_query))

    def _build_tree(self, metric: Minkowski, queries: Matrix, k: int, n_jobs: int | None) -> "Tree | None":
        if not kernels_available():
            return None
        with FORK_GUARD:
            from nearkin.search.engines.tree.engine import build_tree

        return build_tree(metric, self.vectors, queries, k, self.method, n_jobs)
