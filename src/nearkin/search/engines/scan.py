"""The plain engine, which needs only NumPy and serves every metric."""

from typing import Any

from nearkin.search.engines.base import Uses
from nearkin.search.metrics.base import Metric
from nearkin.search.neighbours import Consumer, Neighbours, Request
from nearkin.threads import run_all, spans

_SHARED_FROM_BLOCKS = 4  # fewer blocks than this do not repay waking a thread


class Scan:
    """Measures a block of queries against every row, and keeps the nearest. It takes no mask."""

    def __init__(self, metric: Metric, vectors: Any) -> None:
        self.metric, self.rows = metric, metric.prepare_scan(vectors)

    def search(self, queries: Any, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        def search_block(block: slice) -> None:
            part = request if request.radii is None else request._replace(radii=request.radii[block])
            found = self._nearest(queries[block], part)
            consume(block, found.starts, found.unique_rows, found.distances)

        blocks = spans(queries.shape[0], self.metric.queries_at_once(queries, self.rows))
        run_all(search_block, blocks, n_jobs if len(blocks) >= _SHARED_FROM_BLOCKS else 1)

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        """Do nothing: any one search gets all the kernels that a metric scans with."""

    def _nearest(self, queries: Any, request: Request) -> Neighbours:
        return self.metric.nearest(queries, self.rows, request)
