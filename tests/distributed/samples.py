"""Rows and metrics for the tests of sharded search."""

import dask.array as da
import numpy as np


def cut(values, lengths):
    """A Dask array with partitions of these lengths."""
    return da.from_array(values, chunks=(tuple(lengths), *values.shape[1:]))


def clustered(rng, n_rows):
    centres = rng.normal(size=(4, 3)) * 1000
    return centres[rng.choice(4, n_rows, p=[0.85, 0.1, 0.04, 0.01])] + rng.normal(size=(n_rows, 3))


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=(n, 3)).astype(np.float32),
    "skewed": lambda rng, n: rng.lognormal(0, 3, (n, 3)),
    "clustered": clustered,
    "few distinct rows": lambda rng, n: rng.integers(0, 3, (n, 3), np.uint8),
    "mostly one row": lambda rng, n: rng.normal(size=(n, 3)) * (rng.random((n, 1)) < 0.3),
    "constant columns": lambda rng, n: rng.integers(0, 50, (n, 3)) * [0, 1, 0],
    "fill values": lambda rng, n: np.where(rng.random((n, 3)) < 0.02, -9999, rng.normal(size=(n, 3))),
}
"""Each makes `n` rows of three columns, in random order."""

BOXED_METRICS = {
    **{
        name: {"metric": name}
        for name in ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "haversine"]
    },
    "seuclidean": {"metric": "seuclidean"},
    "mahalanobis": {"metric": "mahalanobis"},
    "weighted": {"metric": "minkowski", "p": 3, "w": [40, 0.01]},
    "fractional": {"metric": "minkowski", "p": 0.5, "w": [0, 2]},
}
"""Metrics of two columns that can bound the distance to a box."""
