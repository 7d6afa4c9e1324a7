"""The client's side of a sharded search: putting queries to the shards, in batches."""

from collections import deque
from functools import partial
from math import ceil
from operator import getitem
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from distributed import Client
from numpy.typing import NDArray

from nearkin.arrays import as_numbers
from nearkin.distributed.building import TargetEncoder, build_shards
from nearkin.distributed.merging import ShardAnswer
from nearkin.distributed.partitions import current_client, holders, split, stack
from nearkin.distributed.steps import Arrays, Question, assemble, fill
from nearkin.distributed.tasks import BatchTasks
from nearkin.errors import InputError
from nearkin.search import check_k
from nearkin.threads import spans

_BATCH_BYTES = 8_000_000  # of queries held in memory; Dask warns of a task above 10 MB
_MOST_AT_ONCE = 8  # a batch makes two tasks a shard, so a few keep any number of workers busy
_SMALLEST_BATCH = 2_000  # a task costs about as much as searching this many easy queries


class Shards:
    """The rows of `X` in shards, each an `Index` that is made with `options` and kept on a worker."""

    def __init__(
        self,
        X: Any,
        options: dict[str, Any],
        client: Client | None,
        y: Any = None,
        encode: TargetEncoder | None = None,
    ) -> None:
        if not is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
            raise InputError(
                f"X is a {type(X).__name__}, not a Dask DataFrame or two-dimensional Dask array. Convert it, "
                "or use nearkin's own Index and estimators for rows that fit in memory."
            )
        self._client = current_client(client)
        self.columns = list(X.columns) if hasattr(X, "columns") else None
        self.n_columns = len(self.columns or ()) or int(X.shape[1])
        self._built = build_shards(self._client, X, self.n_columns, options, y, encode)
        self.n_rows, self.classes = self._built.n_rows, self._built.classes

    def rows(self, Q: Any, k: int) -> tuple[Any, ...]:
        """The distances and global row numbers of each query's `k` nearest rows."""
        k = check_k(k, self.n_rows)
        results = [((k,), np.float64), ((k,), np.intp)]
        return self.ask(Q, Question(k, False, partial(_as_matrices, k), results))

    def ask(self, Q: Any, question: Question) -> tuple[Any, ...]:
        """NumPy arrays for queries in memory. For Dask queries, Dask arrays whose work has started."""
        current_client(self._client)
        Q = self._conform(Q)
        return self._ask_dask(Q, question) if is_dask_collection(Q) else self._ask_in_memory(Q, question)

    def _ask_in_memory(self, Q: NDArray[Any], question: Question) -> Arrays:
        batches = spans(len(Q), self._batch_size(Q, question.k))
        all_tasks = self._tasks(len(batches), waits=len(batches) == 1 and self._built.prunes)
        pending = deque(
            tasks.submit(Q[batch], f"The queries from row {batch.start}", question)
            for batch, tasks in zip(batches, all_tasks, strict=True)
        )
        results = question.empty_results(len(Q))
        for batch in batches:  # its futures are dropped once read, so that the workers can free them
            fill([result[batch] for result in results], self._client.gather(pending.popleft()))
        return results

    def _ask_dask(self, Q: Any, question: Question) -> tuple[Any, ...]:
        batches = self._client.compute(split(Q))
        by_result: list[list[Any]] = [[] for _ in question.results]
        for number, tasks in enumerate(self._tasks(len(batches), waits=False)):
            finished = tasks.submit(batches[number], f"Partition {number} of the queries", question)
            results = tasks.on_hub(assemble, question, *finished)
            for position, futures in enumerate(by_result):
                futures.append(tasks.on_hub(getitem, results, position))
        return tuple(
            stack(futures, Q, *result) for futures, result in zip(by_result, question.results, strict=True)
        )

    def _tasks(self, n_batches: int, waits: bool) -> list[BatchTasks]:
        """What submits each batch. The workers take turns as the hub.

        Earlier batches go first, and all before the loading of more queries, so that few are in memory.
        """
        workers = holders(self._client, self._built.futures)
        hubs = list(dict.fromkeys(workers))
        return [
            BatchTasks(self._client, self._built, workers, hubs[turn % len(hubs)], n_batches - turn, waits)
            for turn in range(n_batches)
        ]

    def _conform(self, Q: Any) -> Any:
        """The queries with the training columns, in their order."""
        if self.columns is not None and hasattr(Q, "columns"):
            if absent := [name for name in self.columns if name not in list(Q.columns)]:
                raise InputError(f"The queries lack the training columns {absent}. Add or rename them.")
            Q = Q[self.columns]
        if not is_dask_collection(Q):
            Q = as_numbers(Q, "Q")
        if hasattr(Q, "columns"):
            width: int | str = len(Q.columns)
        else:
            width = Q.shape[1] if Q.ndim == 2 else "no"
        if width != self.n_columns:
            raise InputError(
                f"The queries have {width} columns, but the training rows have {self.n_columns}. "
                "Give the same columns, in the same order."
            )
        return Q

    def _batch_size(self, Q: NDArray[Any], k: int) -> int:
        """Equal batches, as many for each thread, so that one's merges overlap another's searches."""
        threads = min(max(sum(self._client.nthreads().values()), 1), _MOST_AT_ONCE)
        total_bytes = len(Q) * max(self.n_columns * Q.itemsize, 2 * k)
        rounds = max(ceil(total_bytes / _BATCH_BYTES / threads), 1)
        n_batches = max(min(rounds * threads, len(Q) // _SMALLEST_BATCH), rounds)
        return ceil(len(Q) / n_batches)


def _as_matrices(k: int, found: ShardAnswer) -> Arrays:
    return found.distances.reshape(-1, k), found.values.reshape(-1, k)
