"""The metrics' own margins: on estimates that shortlist rows, and on radii that are converted.

A search that lists every row rules none out, so its distances are the oracle for those that do.
"""

import numpy as np
import pytest
from scipy.sparse import csr_array

from nearkin import Index
from nearkin.search.metrics import inner_product
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.metrics.nan_euclidean import NanEuclidean
from tests.search import oracle
from tests.search.checks import flat_pairs, pairs_of


def assert_nothing_is_ruled_out(index, Q):
    """Every row is found within its own distance, and among the nearest with all that it is tied with."""
    listed, rows = index.query(Q, len(index))
    distances = np.empty_like(listed)
    np.put_along_axis(distances, rows, listed, axis=1)
    for place in range(0, len(index), 3):
        radii = listed[:, place]
        assert flat_pairs(*index.query_radius(Q, radii)) == oracle.within(distances, radii)
    for k in (1, 2, 5):
        kth = listed[:, k - 1]
        assert pairs_of(index.neighbours(Q, k=k)) == oracle.within(distances, kth + abs(kth) * 1e-9)


def table(shape, width=4):
    """Rows and queries with no cell below 0, which every metric takes."""
    rng = np.random.default_rng(0)
    X, Q = rng.uniform(0.5, 1, size=(40, width)), rng.uniform(0.5, 1, size=(6, width))
    if shape == "nearly tied":
        X = X[:1] * (1 + rng.uniform(-1e-10, 1e-10, size=X.shape))
    elif shape == "close":  # beside a far row, from which estimates take their centre and their unit
        X, Q = np.r_[1 + X * 1e-9, [[1e3] * width]], 1 + Q * 1e-9
    elif shape == "tiny":
        X, Q = np.r_[X * 1e-161, [[1] * width, [-1] * width]], Q * 1e-161
    elif shape == "one column apart":
        X, Q = (
            np.c_[1 + X[:, :1] * 1e-9, np.ones((40, width - 1))],
            np.c_[1 + Q[:, :1] * 1e-9, np.ones((6, width - 1))],
        )
    return X, Q


SHAPES = ["plain", "nearly tied", "close", "tiny", "one column apart"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["nan_euclidean", "canberra", "braycurtis"])
def test_dense_estimates(metric, shape):
    X, Q = table(shape)
    assert_nothing_is_ruled_out(Index(X, metric, method="scan"), Q)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_estimates(metric, shape):
    X, Q = table(shape)
    index = Index(csr_array(X), metric)
    assert_nothing_is_ruled_out(index, csr_array(Q))
    if metric != "cosine":
        scale = 1e161 if shape == "tiny" else 1
        expected = oracle.distance_matrix(X[:40] * scale, Q * scale, 2 if metric == "euclidean" else 1).min(
            axis=1
        )
        np.testing.assert_allclose(index.query(csr_array(Q), 1)[0][:, 0] * scale, expected, rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_precomputed_ties(form):
    D = 1 + np.random.default_rng(1).uniform(0, 5e-10, size=(30, 30))
    D.sort(axis=1)
    assert (Index(form(D), "precomputed").neighbours(form(D[:4]), k=2).lengths == 30).all()


@pytest.mark.parametrize(
    ("metric", "width"),
    [("sqeuclidean", 4), ("cosine", 4), ("haversine", 2), ("hamming", 49), (NanEuclidean(squared=True), 4)],
)
def test_a_converted_radius_takes_in_its_boundary(metric, width):
    rng = np.random.default_rng(2)
    X = np.tri(50, width) if metric == "hamming" else rng.uniform(-1, 1, size=(100, width))
    index = Index(X, metric, method="scan")
    listed = index.query(X[:30], len(X))[0]
    for radii in listed.T:
        assert index.count(X[:30], radii).tolist() == (listed <= radii[:, None]).sum(axis=1).tolist()


@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
        "plain",
        "nearly tied",
        "short rows",
        "parallel",
        "products underflow",
        "some underflow",
        "subnormal query",
        "zero query",
    ],
)
def test_inner_products(shape, dtype, method, monkeypatch):
    monkeypatch.setattr(inner_product, "_ROWS_AT_ONCE", 3)
    X, Q = table(shape)
    if shape == "nearly tied":
        X, Q = (
            X[:1] * (1 + np.linspace(0, 5e-10, 40)[:, None]),
            X[:6],
        )  # the longest rows point the queries' way
    elif shape == "short rows":
        X = np.r_[X * 1e-44, [[-1] * 4]]
    elif shape == "products underflow":
        X, Q = X * 1e-161, Q * 1e-161
    elif shape == "parallel":
        X, Q = X[:1] * X[:, :1], X[:1]
    elif shape == "some underflow":
        X, Q = np.r_[X * 1e-161, [[-1e-128] * 4]], Q * 1e-161
    elif shape == "subnormal query":
        X, Q = X * (1e40 if dtype is np.float64 else 1), Q * 1e-321
    elif shape == "zero query":
        Q[0] = 0
    assert_nothing_is_ruled_out(Index(X.astype(dtype), "inner_product", method=method), Q.astype(dtype))


def test_a_box_is_no_farther_than_a_row_on_its_corner():
    X, Q = table("plain")
    metric = Minkowski(2)
    for row in metric.prepare_rows(X, 1):
        assert (metric.distances_to_box(Q, row, row) < metric.pairwise(Q, row[None])[:, 0]).all()


@pytest.mark.parametrize("method", ["scan", "tree"])
def test_distances_whose_squares_underflow_are_measured_again(method):
    X = np.arange(40.0)[:, None] * [3e-170, 4e-170]
    np.testing.assert_allclose(Index(X, method=method).query(X[:1], 3)[0], [[0, 5e-170, 1e-169]], rtol=1e-12)
