"""What an index keeps in memory, and its peak while it is built, as multiples of its input."""

import gc
import tracemalloc

import numpy as np
import pytest

from nearkin import Index, NearestNeighbors
from tests.search.checks import assert_same
from tests.search.samples import tree_of


def table(columns, clustered=False, cells=12_000_000):
    """Large enough that the threads' buffers, whose number varies from run to run, count for little."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((cells // columns, columns), np.float32)
    if clustered:
        X += rng.uniform(-5, 5, (40, columns)).astype(np.float32)[rng.integers(40, size=len(X))]
    return X


def kept_and_peak(X, build):
    """Of a second call of `build`, since the first loads kernels and modules."""
    build()
    tracemalloc.start()
    try:
        _built = build()
        gc.collect()
        return [size / X.nbytes for size in tracemalloc.get_traced_memory()]
    finally:
        tracemalloc.stop()


def searched(X, *arguments, **options):
    index = Index(X, *arguments, n_jobs=2, **options)
    for count in (15, 15, 1):  # a larger batch has buffers that are counted here but mostly never touched
        index.query(X[:count])
    assert tree_of(index) is not None
    return index


@pytest.fixture(autouse=True)
def kernels_loaded():
    Index([[2.0]], method="tree").query([[1.0]], 1)  # then even a small job builds a tree


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize(("columns", "most"), [(3, 2.35), (8, 2), (16, 1.5), (21, 1.5), (128, 1.5)])
def test_an_index_of_float32_rows_keeps_little_more_than_them(columns, most, clustered):
    X = table(columns, clustered)
    assert 1 < kept_and_peak(X, lambda: searched(X))[0] <= most


@pytest.mark.parametrize(("columns", "most"), [(3, 2.5), (4, 2.5), (48, 1.5)])
def test_building_takes_little_more_than_is_kept(columns, most):
    X = table(columns)
    assert kept_and_peak(X, lambda: searched(X, method="tree"))[1] <= most


def test_a_drop_in_keeps_no_more_than_its_index():
    X = table(3)

    def fitted():
        model = NearestNeighbors().fit(X)
        model.kneighbors(X[:2000])
        return model

    assert 1.5 < kept_and_peak(X, fitted)[0] <= 2.35


@pytest.mark.parametrize(
    ("dtype", "metric", "method", "most"),
    [
        ("u1", "euclidean", "tree", 3),
        ("f2", "euclidean", "bytes", 1.8),
        ("u1", "cosine", "bytes", 2.8),
        ("f2", "cosine", "bytes", 1.95),
        ("f4", "cosine", "bytes", 1.5),
    ],
)
def test_no_wider_copy_of_the_rows_is_kept(dtype, metric, method, most):
    """Beside the rows, the leaves take a byte a cell. A copy in the next wider type would add 2."""
    X = (table(128) * 20 + 128).clip(0, 255).astype(dtype)
    assert kept_and_peak(X, lambda: searched(X, metric, method=method))[0] <= most


@pytest.mark.parametrize(("columns", "method"), [(3, "tree"), (16, "tree"), (17, "bytes")])
def test_a_table_large_enough_to_be_built_frugally_is_searched_exactly(columns, method):
    X = table(columns, clustered=True, cells=4_000_000)
    Q = X[:: len(X) // 20] + np.float32(0.01)
    assert_same(Index(X, method=method).query(Q, 20), Index(X, method="scan").query(Q, 20))
