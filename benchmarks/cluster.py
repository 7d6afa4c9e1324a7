"""Two one-thread Dask workers against one two-thread process, and a search beyond a worker's memory.

python -m benchmarks.cluster                                everything
python -m benchmarks.cluster search --columns 3 --shards 8  one width, in under a minute
"""

import argparse
import logging
import os
import resource
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from scipy.special import chndtrix

from benchmarks.timing import best_time, print_table
from nearkin import Index, TableClassifier
from nearkin.distributed import ShardedIndex
from nearkin.distributed.boxes import ShardBox
from nearkin.distributed.cuts import plan_cuts
from nearkin.distributed.routing import Router
from nearkin.distributed.shard import RowBlock

K = 5
ROWS_BY_COLUMNS = {3: 2_000_000, 8: 2_000_000, 16: 500_000, 32: 400_000, 128: 200_000}
JOB_SECONDS = 5.0
"""The least that the queries take in one process."""
FIRST_QUERIES = 4_000
"""Enough to have every tree built, which counts as part of the fit."""
QUERY_PARTITIONS = 4
MEMORY_LIMIT = 1_400_000_000


@contextmanager
def cluster(workers: int, **options: Any) -> Iterator[Client]:
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        patch.dict(os.environ),
        LocalCluster(
            n_workers=workers, threads_per_worker=1, silence_logs=logging.ERROR, **loopback, **options
        ) as local,
        Client(local) as client,
    ):
        # Starting workers sets this here too, which would hold the one-process side to one thread.
        os.environ["OMP_NUM_THREADS"] = "2"
        yield client


def mixed_table(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 8)), columns=list("abcdefgh"))
    table["region"] = rng.choice(["north", "south", "east", "west"], rows)
    return table.assign(
        y=np.sin(table.iloc[:, :8]).sum(axis=1) + (table.region == "east") > rng.normal(size=rows)
    )


def scoring() -> Iterator[list[Any]]:
    """From Parquet files to predictions in the client, with the sending of the model included."""
    model = TableClassifier(15, plain=True).fit(mixed_table(100_000, 0), "y")
    with tempfile.TemporaryDirectory() as folder:
        for part in range(8):
            mixed_table(150_000, part + 1).to_parquet(Path(folder, f"{part}.parquet"))
        runs = [
            lambda: model.predict(pd.read_parquet(folder)),
            lambda: model.predict(dd.read_parquet(folder)).compute(),
        ]
        alone, shared = np.min([[best_time(run, 1) for run in runs] for _ in range(3)], axis=0)
    yield ["1,200,000 rows, against 100,000 x 9", alone, shared, f"{alone / shared:.0%}"]


def scattered(client: Client, rows: np.ndarray, n_partitions: int) -> da.Array:
    """The rows as a Dask array that is already in the workers' memory, in equal shares."""
    workers, pieces = list(client.nthreads()), np.array_split(rows, n_partitions)
    futures = [
        client.scatter(piece, workers=[workers[number % len(workers)]], hash=False)
        for number, piece in enumerate(pieces)
    ]
    shapes = [piece.shape for piece in pieces]
    return da.concatenate(list(map(partial(da.from_delayed, dtype=rows.dtype), futures, shapes)))


def fitted(kind: Any, X: Any, first_queries: np.ndarray) -> tuple[Any, float]:
    """An index with its trees built, and the seconds that took."""
    start = time.perf_counter()
    index = kind(X)
    index.query(first_queries, K)
    return index, time.perf_counter() - start


def long_job(index: Index, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Queries that take the index at least `JOB_SECONDS`, and the seconds that they take."""
    n_queries = FIRST_QUERIES
    while True:
        Q = rng.standard_normal((n_queries, index.n_columns), np.float32)
        seconds = best_time(partial(index.query, Q, K), 1)
        if seconds >= JOB_SECONDS:
            return Q, seconds
        n_queries = int(n_queries * min(1.15 * JOB_SECONDS / seconds, 30))


def searching(client: Client, widths: Sequence[int], n_shards: int) -> Iterator[list[Any]]:
    """Fit on normal rows in random order, and query. Each side starts with the rows in its own memory.

    Queries in memory go from the client, and their answers come back to it. Dask queries start on the
    workers, and their answers stay there.
    """
    for columns in widths:
        rng = np.random.default_rng(columns)
        X = rng.standard_normal((ROWS_BY_COLUMNS[columns], columns), np.float32)
        first = rng.standard_normal((FIRST_QUERIES, columns), np.float32)
        spread = scattered(client, X, n_shards)
        for _ in range(2):  # the first fit loads libraries and kernels
            single, fit_alone = fitted(Index, X, first)
            sharded, fit_shared = fitted(ShardedIndex, spread, first)
        assert (sharded.query(first, K)[1] == single.query(first, K)[1]).all()

        Q, alone = long_job(single, rng)
        in_memory = best_time(partial(sharded.query, Q, K), 1)
        remote = scattered(client, Q, QUERY_PARTITIONS)
        on_workers = best_time(lambda index=sharded, Q=remote: wait(list(index.query(Q, K))), 1)
        speeds = [f"{alone / seconds:.0%}" for seconds in (in_memory, on_workers)]
        yield [f"{len(X):,} x {columns}", f"{len(Q):,}", alone, *speeds, fit_alone, fit_shared]


def beyond_memory() -> Iterator[list[Any]]:
    """Six workers, and then more rows than any of them may hold. Each query is a row, so must find itself."""
    with cluster(6, memory_limit=MEMORY_LIMIT):
        for shards in (6, 24):
            X = da.random.default_rng(0).standard_normal((shards * 1_000_000, 8), chunks=(1_000_000, 8))
            step = len(X) // 20_000
            Q = X[::step].compute()
            index, fit = fitted(ShardedIndex, X, Q)
            assert (index.query(Q, K)[1][:, 0] == np.arange(0, len(X), step)).all()
            seconds = best_time(partial(index.query, Q, K), 1)
            workers = max(child.memory_info().rss for child in psutil.Process().children())
            client = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # kilobytes, on Linux
            yield [
                f"{len(X):,} x 8",
                *(round(size / 1e6) for size in (X.nbytes, workers, client)),
                fit,
                seconds,
            ]
            del index


def visits() -> Iterator[list[Any]]:
    """How many of 1,000 shards a query would visit among a billion normal rows, without making those rows.

    The cuts and the routing are the real ones, and the boxes those of two million rows. A query's radius is
    that of the ball in which the normal density expects k rows.
    """
    n_rows, n_shards, n_drawn, n_queries = 10**9, 1000, 2_000_000, 2000
    for columns in (3, 8, 16):
        X, Q = np.split(np.random.default_rng(0).normal(size=(n_drawn + n_queries, columns)), [n_drawn])
        numbers = np.arange(n_drawn)
        samples = [RowBlock(X[rows], rows, None) for rows in np.split(numbers[: 512 * n_shards], n_shards)]
        regions = plan_cuts({}, n_rows, *samples).regions(X, numbers)
        router = Router(Index(X[:1]).metric, [ShardBox.around(X[rows]) for _, rows in regions])
        radii = np.sqrt(chndtrix(K / n_rows, columns, (Q**2).sum(axis=1)))
        others = router.to_others(router.to_homes(Q, "Q"), np.arange(n_queries), radii, range(n_shards))
        yield [columns, 1 + sum(map(len, others.positions.values())) / n_queries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", nargs="?", choices=["memory", "scoring", "search", "visits"])
    parser.add_argument("--columns", type=int, nargs="+", choices=ROWS_BY_COLUMNS, default=ROWS_BY_COLUMNS)
    parser.add_argument("--shards", type=int, default=8)
    options = parser.parse_args()

    if options.table in (None, "memory"):  # first, while the client's peak memory is still its own
        print(f"Each worker is limited to {MEMORY_LIMIT / 1e6:,.0f} MB.\n")
        sizes = ["Data (MB)", "Largest worker (MB)", "Client's peak (MB)"]
        print_table(["Rows", *sizes, "Fit (s)", "20,000 queries (s)"], beyond_memory())
    if options.table in (None, "scoring"):
        with cluster(2):
            print()
            print_table(["Scoring", "One process (s)", "Two workers (s)", "Speed"], scoring())
    if options.table in (None, "search"):
        with cluster(2) as client:
            print(f"\nIn {options.shards} shards.\n")
            speeds = ["One process (s)", "Queries in memory", "Dask queries"]
            header = ["Rows x columns", "Queries", *speeds, "Fit, one process (s)", "Fit, sharded (s)"]
            print_table(header, searching(client, options.columns, options.shards))
    if options.table in (None, "visits"):
        print()
        print_table(["Columns", "Shards visited, of 1,000"], visits())


if __name__ == "__main__":
    main()
