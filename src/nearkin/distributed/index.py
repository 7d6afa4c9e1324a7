"""`Index`, over the partitions of a Dask array or DataFrame."""

from collections.abc import Callable
from typing import Any

from distributed import Client

from nearkin.distributed.shards import Shards


class ShardedIndex:
    """Exact nearest-neighbour search over rows that stay on a cluster's workers.

    Parameters
    ----------
    X : Dask array or DataFrame
        It is indexed at once, in a shard for each partition. The rows are first shuffled into regions of
        space if queries can then skip shards. They are numbered from 0 through the partitions in order.
    metric, p, w, V, VI
        As for `nearkin.Index`. A covariance that is not given is estimated from all the partitions.
    n_jobs : int or None
        Threads for each task. None takes the worker's `OMP_NUM_THREADS`, which Dask sets to 1.
    client : dask.distributed.Client or None
        None means the current one.

    Examples
    --------
    >>> import dask.array as da
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> X = da.arange(10, chunks=5)[:, None]
    >>> with Client(processes=False, worker_dashboard_address="127.0.0.1:0", **local):
    ...     ShardedIndex(X).query([[4.4]], k=2)[1].tolist()
    [[4, 5]]
    """

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "euclidean",
        *,
        p: float | None = None,
        w: Any = None,
        V: Any = None,
        VI: Any = None,
        n_jobs: int | None = None,
        client: Client | None = None,
    ) -> None:
        self._shards = Shards(
            X, {"metric": metric, "p": p, "w": w, "V": V, "VI": VI, "n_jobs": n_jobs}, client
        )

    def __len__(self) -> int:
        return self._shards.n_rows

    def __repr__(self) -> str:
        return f"<ShardedIndex of {len(self):,} rows by {self._shards.n_columns:,} columns>"

    def query(self, Q: Any, k: int = 5) -> tuple[Any, Any]:
        """The distances and global row numbers of each query's `k` nearest rows, by (distance, row).

        Parameters
        ----------
        Q : array, DataFrame, or a Dask collection of either, of shape (queries, columns)
        k : int

        Returns
        -------
        distances, rows : arrays of shape (queries, k)
            NumPy arrays if `Q` is in memory, and Dask arrays, partitioned as `Q` is, if it is not.
        """
        distances, rows = self._shards.rows(Q, k)
        return distances, rows
