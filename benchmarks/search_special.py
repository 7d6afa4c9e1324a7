"""Fill values, Hamming distance and one radius query: `python -m benchmarks.search_special`."""

import os
import timeit
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from benchmarks import peers
from benchmarks.timing import best_time, print_table
from nearkin import Index

FILLS = {
    "20 cells at 1e36": lambda table, rng: table.put(rng.integers(table.size, size=20), 1e36),
    "1 cell in 500 at 1e36": lambda table, rng: np.putmask(table, rng.random(table.shape) < 0.002, 1e36),
    "A fifth of a column at -1e9": lambda table, rng: np.putmask(
        table[:, 0], rng.random(len(table)) < 0.2, -1e9
    ),
}


def search(X, Q, metric="euclidean", k=5):
    return Index(X, metric).query(Q, k)


def fill_values():
    """The time with fill values among rows and queries alike, over the time without."""
    for rows, queries, columns in ((200_000, 20_000, 3), (50_000, 5_000, 8), (20_000, 4_000, 64)):
        times = []
        for fill in (None, *FILLS.values()):
            rng = np.random.default_rng(0)
            table = rng.normal(size=(rows + queries, columns))
            if fill:
                fill(table, rng)
            search(table[:rows], table[rows:])
            times.append(best_time(partial(search, table[:rows], table[rows:])))
        yield f"{rows:,} x {columns}, {queries:,}", times[0], *(seconds / times[0] for seconds in times[1:])


def hamming():
    import faiss

    def theirs(X, Q):
        return faiss.knn_hamming(np.packbits(Q, axis=1), np.packbits(X, axis=1), 10)

    rng = np.random.default_rng(0)
    for rows, queries, columns in ((200_000, 2000, 64), (100_000, 1000, 256), (20_000, 2000, 1024)):
        X, Q = (rng.random((count, columns)) < 0.5 for count in (rows, queries))
        np.testing.assert_array_equal(search(X, Q, "hamming", 10)[0] * columns, theirs(X, Q)[0])
        mine = best_time(partial(search, X, Q, "hamming", 10))
        yield f"{rows:,} x {columns:,}, {queries:,}", mine, best_time(partial(theirs, X, Q)) / mine


def one_radius_query():
    X = np.random.default_rng(0).random((200_000, 3))
    index, tree, query = Index(X), cKDTree(X), X[5:6]
    index.query(X[:3000])
    for radius in (0.02, 0.05, 0.1, 0.25, 0.5):
        calls = partial(index.query_radius, query, radius), partial(tree.query_ball_point, query[0], radius)
        yield len(calls[1]()), *(min(timeit.repeat(call, number=100)) * 1e4 for call in calls)


def main() -> None:
    os.environ["NEARKIN_COMPILE"] = "wait"
    Index(np.eye(3), method="tree").query(k=1)
    print_table(["Rows x columns, queries", "Clean (s)", *FILLS], fill_values())
    if "FAISS" in peers.INSTALLED:
        print()
        print_table(["Rows x bits, queries", "nearkin (s)", "FAISS over nearkin"], hamming())
    print()
    print_table(["Rows found", "nearkin (us)", "cKDTree (us)"], one_radius_query())


if __name__ == "__main__":
    main()
