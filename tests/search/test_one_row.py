"""The one-row shortcut gives the oracle's answers without a job, among duplicates and for long lists."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index, KDTree, NearestNeighbors
from nearkin.search.compiler import using_kernels
from tests.search import oracle


def rows_of(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    if kind == "few distinct":
        return X[rng.integers(7, size=len(X))]
    if kind != "distinct":
        X = X[rng.integers(2500, size=len(X))]
    return np.rint(X * 5) / 5 if kind == "tied duplicates" else X


@pytest.mark.parametrize("kind", ["distinct", "duplicates", "tied duplicates", "few distinct"])
def test_single_queries_need_no_job(kind, monkeypatch):
    X = rows_of(kind)
    index, tree, model = Index(X, method="tree"), KDTree(X), NearestNeighbors().fit(X)
    with using_kernels():
        index.query(X, 1), tree.query(X), model.kneighbors(X)
    assert index.unique_rows.has_duplicates == (kind != "distinct")
    monkeypatch.delattr(Index, "_job")
    for Q in X[:1], X[1:2] + 0.1, np.zeros((1, 3)):
        distances = oracle.distance_matrix(X, Q)[0]
        order = np.argsort(distances, kind="stable")
        for k in 1, 10, 300:
            assert_array_equal(index.query(Q, k), [[distances[order[:k]]], [order[:k]]])
            tied = order[distances[order] <= distances[order[k - 1]] * (1 + 1e-9)]
            assert_array_equal(index.reduce(lambda found: found.single_rows().rows[None], Q, k=k), [tied])
        for radius in 0, 0.25, 0.8, 99:
            within = order[distances[order] <= radius]
            starts, found_distances, rows = index.query_radius(Q, radius)
            assert starts.tolist() == [0, len(within)]
            assert_array_equal([found_distances, rows], [distances[within], within])
            if kind != "few distinct":  # which only a forced method gives a tree
                assert_array_equal(tree.query_radius(Q, radius)[0], within)
                found_distances, rows = model.radius_neighbors(Q, radius)
                assert_array_equal(
                    [found_distances[0], rows[0]], [distances[np.sort(within)], np.sort(within)]
                )


@pytest.mark.parametrize("kind", ["distinct", "tied duplicates"])
@pytest.mark.parametrize("radius", [0.05, 0.5])
def test_a_batch_lists_its_rows_by_number_as_single_queries_do(kind, radius):
    X = rows_of(kind)
    Q = X[np.random.default_rng(1).integers(60, size=300)]
    found_distances, found_rows = NearestNeighbors().fit(X).radius_neighbors(Q, radius)
    for distances, found, rows in zip(oracle.distance_matrix(X, Q), found_distances, found_rows, strict=True):
        assert_array_equal(rows, np.flatnonzero(distances <= radius))
        assert_array_equal(found, distances[rows])
