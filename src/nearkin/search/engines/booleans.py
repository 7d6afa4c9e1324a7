"""The engine for Hamming distance among rows of 0s and 1s."""

import numpy as np

from nearkin.arrays import Matrix, widened
from nearkin.search.engines.base import Engine, Uses
from nearkin.search.engines.scan import Scan
from nearkin.search.metrics.hamming import Hamming
from nearkin.search.neighbours import Consumer, Request


class BooleanSearch:
    """Hands queries of 0s and 1s to `manhattan`, whose tree counts bits. Other queries are scanned."""

    def __init__(self, metric: Hamming, vectors: Matrix, manhattan: Engine) -> None:
        self._metric, self._vectors, self._manhattan = metric, vectors, manhattan
        self._scan: Scan | None = None

    def search(self, queries: Matrix, request: Request, consume: Consumer, n_jobs: int | None) -> None:
        if queries.dtype == np.uint8:
            self._manhattan.search(widened(queries), request._replace(goal=None), consume, n_jobs)
        else:
            self._scan = self._scan or Scan(self._metric, self._vectors)
            self._scan.search(queries, request, consume, n_jobs)

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        self._manhattan.warm(uses._replace(recall=None), n_jobs)
