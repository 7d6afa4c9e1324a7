"""Deciding, for each call that has a recall goal, whether to search cells and with what effort."""

from contextlib import suppress
from typing import cast

import numpy as np

from nearkin.arrays import Bools, Matrix, widened
from nearkin.hashing import scattered
from nearkin.search.compiler import KernelsUnavailable, waiting_for_kernels
from nearkin.search.engines.base import Engine, search_some
from nearkin.search.engines.cells.calibration import RecallCalibration, assured_recall, calibrate, sample_size
from nearkin.search.engines.cells.engine import Cells, cell_count
from nearkin.search.engines.cells.unmeasured import search_unmeasured
from nearkin.search.engines.tree.cost import block_nanoseconds
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.plan import Plan, byte_kind, make_plan
from nearkin.search.goal import SMALLEST_BATCH, RecallGoal
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Consumer, Request

_PLANNED_K = 10  # the cells serve every k, and must not depend on which came first
_PLANNED_QUERIES = 64
_QUERIES_PER_SAMPLED = 4  # at least, or measuring would cost about what an exact search does
_QUERIES_PER_SAMPLED_IN_BULK = 128  # a larger sample needs a smaller margin, which repays it in a large batch
_LARGEST_SAMPLE = 4096
_ROWS_PER_NEIGHBOUR = 64  # with fewer, finding the neighbours is not what takes the time
# Rows in tight clusters find their neighbours with next to no effort, which queries between them do not. So
# an effort that is measured on rows screens at least this many rows for each centre, which costs little more.
_LEAST_ROWS_PER_CENTRE = 4

# Costs are nanoseconds for a query, on the scale of `Plan.nanoseconds`.
_FIXED_COST_PER_COLUMN = 20
_WORTH_MISSING_ROWS = 0.7  # the share of the exact search's cost that cells must stay under
_LEAST_SHARE_PROBED = 0.05  # what cells are expected to screen at best, before they have been built


class Approximate:
    """Approximate search of one set of prepared rows, where that is the faster way to reach a goal.

    A batch of queries is measured on a sample of its own, each time. A few queries rely on a sample of the
    rows, each left out of its own neighbours. Threads that race may each build the cells, and arrive at the
    same.
    """

    def __init__(self, metric: Minkowski, vectors: Matrix) -> None:
        self._metric, self._vectors = metric, vectors
        self._plan: Plan | None = None
        self._cells: Cells | None = None
        self._on_rows: dict[tuple[float, int], tuple[Bools | None, RecallCalibration]] = {}

    def search(
        self, queries: Matrix, request: Request, exact: Engine, consume: Consumer, n_jobs: int | None
    ) -> None:
        """Answer every query, and report the recall. `exact` answers whatever cells do not."""
        goal, request = cast(RecallGoal, request.goal), request._replace(goal=None)
        unanswered = None
        with waiting_for_kernels(), suppress(KernelsUnavailable):
            unanswered = self._search_cells(queries, request, goal, exact, consume, n_jobs)
        if unanswered is None:
            exact.search(queries, request, consume, n_jobs)
            goal.report(1.0)
        elif unanswered:
            search_some(exact.search, unanswered, queries, request, consume, n_jobs)

    def _search_cells(
        self,
        queries: Matrix,
        request: Request,
        goal: RecallGoal,
        exact: Engine,
        consume: Consumer,
        n_jobs: int | None,
    ) -> list[int] | None:
        """Returns the queries left unanswered; or None, having answered none, if cells would not pay."""
        n_asked = len(queries if goal.asked is None else goal.asked)
        n_sampled = _number_to_sample(n_asked, goal)
        affordable = self._affordable_cost(request, n_jobs) if n_sampled else 0.0
        if not affordable:
            return None
        cells = self._cells = self._cells or Cells(self._metric, self._vectors, self._planned(n_jobs), n_jobs)
        are_few = n_asked < SMALLEST_BATCH
        if are_few:
            calibration = self._calibrated_on_rows(cells, request, goal, exact, n_jobs)
        else:
            numbers = scattered(n_asked, n_sampled)
            sample = queries[numbers if goal.asked is None else goal.asked[numbers]]
            calibration = calibrate(cells, exact, sample, request, goal, n_jobs)
        if self._cost(calibration.blocks) > affordable:
            return None
        if are_few:
            unanswered = search_unmeasured(cells, calibration, queries, request, consume, n_jobs)
        else:
            unanswered = cells.search(queries, request, calibration.rule, consume, n_jobs)
        goal.report(calibration.recall)
        return unanswered

    def _affordable_cost(self, request: Request, n_jobs: int | None) -> float:
        """The most that a query may cost in cells; or 0 if they cannot hope to be that cheap."""
        n_rows = len(self._vectors)
        n_allowed = n_rows if request.allowed is None else int(np.count_nonzero(request.allowed))
        hoped, flat = self._cost(_LEAST_SHARE_PROBED * n_rows / BLOCK), self._cost(n_allowed / BLOCK)
        # This comes before the plan, so that a small table never waits for a kernel.
        if n_allowed < _ROWS_PER_NEIGHBOUR * request.k or hoped > _WORTH_MISSING_ROWS * flat:
            return 0.0
        plan = self._planned(n_jobs)
        affordable = _WORTH_MISSING_ROWS * plan.nanoseconds * n_allowed / n_rows
        return affordable if plan.in_bytes and hoped <= affordable else 0.0

    def _planned(self, n_jobs: int | None) -> Plan:
        """The plan of the exact search, for queries like the rows."""
        if self._plan is None:
            likely = self._rows_as_queries(_PLANNED_QUERIES)
            self._plan = make_plan(self._metric, self._vectors, likely, _PLANNED_K, "auto", n_jobs)
        return self._plan

    def _calibrated_on_rows(
        self, cells: Cells, request: Request, goal: RecallGoal, exact: Engine, n_jobs: int | None
    ) -> RecallCalibration:
        """A calibration for queries like the rows. It is kept for as long as the mask is."""
        key, depth = (goal.recall, goal.ranks.stop), request.k + 1  # the first neighbour is the row itself
        mask, calibration = self._on_rows.get(key, (None, None))
        if calibration is None or mask is not request.allowed:
            sample = self._rows_as_queries(sample_size(goal))
            others = goal._replace(ranks=range(1, goal.ranks.stop + 1), row_counts=None)
            least = _LEAST_ROWS_PER_CENTRE * len(cells.blocks) / BLOCK
            calibration = calibrate(cells, exact, sample, request._replace(k=depth), others, n_jobs, least)
            self._on_rows[key] = request.allowed, calibration
        return calibration

    def _rows_as_queries(self, count: int) -> Matrix:
        return widened(self._metric.as_queries(self._vectors[scattered(len(self._vectors), count)]))

    def _cost(self, blocks: float) -> float:
        """Of a query that screens the centres and this many blocks of rows."""
        n_rows, width = self._vectors.shape
        per_block = block_nanoseconds(byte_kind(self._metric.p), width)
        return float((blocks + cell_count(n_rows) / BLOCK) * per_block + _FIXED_COST_PER_COLUMN * width)


def _number_to_sample(n_asked: int, goal: RecallGoal) -> int:
    """How many queries, or rows, to measure on; or 0 if measuring would be slower than exact search."""
    if goal.recall == 1 or sample_size(goal) > _LARGEST_SAMPLE:
        return 0
    if n_asked < SMALLEST_BATCH:
        return 0 if goal.filtered else sample_size(goal)  # each new mask would need measuring again
    in_bulk = min(n_asked // _QUERIES_PER_SAMPLED_IN_BULK, _LARGEST_SAMPLE)
    count = min(max(sample_size(goal), in_bulk), n_asked // _QUERIES_PER_SAMPLED)
    return count if assured_recall(np.ones(count), goal) >= goal.recall else 0
