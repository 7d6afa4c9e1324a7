"""Running small searches, so that every kernel which larger ones will need is compiled and loaded."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.search.engines.base import Engine, Uses
from nearkin.search.goal import RecallGoal
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Request, Tally
from nearkin.search.unit_rows import some_rows
from nearkin.threads import FORK_GUARD

_QUERIES = 256
_APPROXIMATE_QUERIES = 32  # so few rely on a sample of the rows, which is then measured and kept
_ROWS_FOR_OTHER_FORMS = 1024
_K = 10
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Rehearsal:
    """Small searches among some rows, for which a few of those rows are the queries."""

    def __init__(self, metric: Metric, vectors: Any, uses: Uses, n_jobs: int | None) -> None:
        self._vectors, self._uses, self._n_jobs = vectors, uses, n_jobs
        self._queries = metric.as_queries(_spread(vectors, _QUERIES))
        self._nearest = Request(min(_K, vectors.shape[0]), ties=True, radii=None)

    def search_nearest(self, engine: Engine) -> None:
        """Have the engine build whatever it searches with."""
        _search(engine, self._queries, self._nearest, self._n_jobs)

    def search_trees(
        self, engine: Engine, metric: Minkowski, method: str, engine_for: Callable[[Matrix, str], Engine]
    ) -> None:
        """Get the kernels for every use of an engine that has a tree.

        The form of a tree depends on its first queries, so another process may choose another. The kernels of
        every form are therefore got too, from engines that are made for a few of the rows and a method.
        """
        with FORK_GUARD:
            from nearkin.search.engines.tree.plan import methods_for_each_form, warm_planner

        queries, nearest, n_jobs = self._queries, self._nearest, self._n_jobs
        if self._uses.recall is not None:
            goal = RecallGoal(self._uses.recall, range(nearest.k), filtered=False, report=lambda _: None)
            _search(engine, queries[:_APPROXIMATE_QUERIES], nearest._replace(goal=goal), n_jobs)
        requests = list(_sieved_requests(self._uses, np.zeros(len(queries))))
        for request in requests:
            _search(engine, queries, request, n_jobs)
        few = _spread(self._vectors, _ROWS_FOR_OTHER_FORMS)
        warm_planner(metric, few, method)
        for forced, likely in product(methods_for_each_form(metric, few, method), _whole_and_not(queries)):
            form = engine_for(few, forced)
            for request in nearest, *requests:
                _search(form, likely, request, n_jobs)


def _whole_and_not(queries: Matrix) -> list[Matrix]:
    """The queries and, if they are whole numbers, which skip a kernel, others that are not."""
    are_whole = queries.dtype.kind == "f" and (queries == np.rint(queries)).all()
    return [queries, queries + 0.3] if are_whole else [queries]


def _sieved_requests(uses: Uses, radii: Floats) -> Iterator[Request]:
    if uses.counts:
        yield Request(0, True, radii, tally=Tally(np.zeros(len(radii), np.intp), None))
    if uses.pairs:
        yield Request(0, True, radii, later_rows_only=True)


def _search(engine: Engine, queries: Any, request: Request, n_jobs: int | None) -> None:
    variants = [queries]
    if isinstance(queries, np.ndarray) and queries.dtype.kind == "f":
        wide = queries.astype(np.float64)
        in_range = wide.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32)  # an engine takes no infinity
        variants = [wide, in_range.astype(np.float32)]
    for variant in variants:
        engine.search(variant, request, lambda *_: None, n_jobs)


def _spread(vectors: Any, count: int) -> Any:
    """At least `count` of the rows, or all, at even steps."""
    return some_rows(vectors, slice(None, None, max(vectors.shape[0] // count, 1)))
