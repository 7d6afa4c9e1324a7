"""Latency and first use: `python -m benchmarks.search_costs`."""

import os
import subprocess
import sys
import tempfile
import timeit

import numpy as np

from benchmarks.timing import best_time, print_table
from benchmarks.workloads import generated
from nearkin import Index

FIRST_USE = """
import sys, time, numpy as np, nearkin
X = np.random.default_rng(0).random((int(sys.argv[1]), int(sys.argv[2])))
start = time.perf_counter()
nearkin.Index(X).query(X[: len(X) // 10])
print(time.perf_counter() - start, "llvmlite" in sys.modules)
"""


def run(script: str, *arguments: object, **variables: str) -> list[str]:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | variables, check=True, capture_output=True, text=True
    ).stdout.split()


def plain_scan(X, query):
    distances = np.sqrt(((X - query.astype(np.float64)) ** 2).sum(axis=1))
    nearest = np.argpartition(distances, 5)[:5]
    return nearest[np.argsort(distances[nearest])]


def one_query():
    for rows, columns in ((500, 4), (20_000, 16), (1_000_000, 3), (100_000, 128)):
        X, Q = generated("normal", columns, rows, 1)
        plain = best_time(lambda X=X, Q=Q: plain_scan(X, Q), repeats=20, budget=0.5)
        cold = best_time(lambda X=X, Q=Q: Index(X).query(Q), repeats=20, budget=0.5)
        index = Index(X)
        index.query(X[:2000])
        warm = min(timeit.repeat(lambda index=index, Q=Q: index.query(Q), number=100, repeat=5)) / 100
        yield f"{rows:,} x {columns}", cold / plain, warm * 1e6


def first_use():
    for rows, columns in ((1000, 8), (200_000, 3), (20_000, 64)):
        with tempfile.TemporaryDirectory() as cache:
            (first, loaded), (second, _) = (
                run(FIRST_USE, rows, columns, NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
        yield f"{rows:,} x {columns}", "yes" if loaded == "True" else "no", float(first), float(second)


def main() -> None:
    Index(np.eye(3, dtype=np.float32), method="tree").query(k=1)
    print_table(
        ["Rows x columns", "Fit and one query, over a plain scan", "One query, once built (us)"], one_query()
    )
    print()
    print_table(["Rows x columns", "Uses kernels", "Empty cache (s)", "Next process (s)"], first_use())


if __name__ == "__main__":
    main()
