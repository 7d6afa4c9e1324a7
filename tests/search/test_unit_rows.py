"""Cosine on narrow cells keeps them narrow, and gives the very bits that it gives on float64 cells."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearkin import Index, load
from tests.search.checks import assert_every_search_agrees, assert_pairs, assert_same
from tests.search.samples import tree_of


def narrow_table(dtype, rows=700, columns=21, seed=0):
    rng = np.random.default_rng(seed)
    if dtype == "u1":
        return rng.integers(256, size=(rows, columns)).astype(dtype)
    reach = 3 if dtype == "f2" else 30
    return (rng.normal(size=(rows, columns)) * 10.0 ** rng.integers(-reach, reach, (rows, 1))).astype(dtype)


def wide_distances(X, Q):
    """From each query to each row, by a scan of float64 unit vectors."""
    distances, rows = Index(X.astype("f8"), "cosine", method="scan").query(Q.astype("f8"), len(X))
    return np.take_along_axis(distances, rows.argsort(axis=1), axis=1)


def stored_type(index):
    return index.unique_rows.vectors.cells.dtype


@pytest.mark.parametrize(
    ("dtype", "method"), [("f2", "bytes"), ("f4", "bytes"), ("u1", "bytes"), ("f4", "tree"), ("f2", "scan")]
)
def test_every_search_has_the_bits_of_float64_cells(dtype, method):
    X, Q = narrow_table(dtype), narrow_table(dtype, 30, seed=1)
    X[5] = Q[3] = 0
    index, distances = Index(X, "cosine", method=method), wide_distances(X, Q)
    assert_allclose(distances[4:, 6:], cdist(Q[4:].astype("f8"), X[6:].astype("f8"), "cosine"), atol=1e-14)
    X[:] = 1  # the index has its own copy
    for where in (None, np.arange(len(X)) % 9 == 5):
        assert_same(index.query(Q, 20, where=where), nearest(distances, 20, where))
    assert stored_type(index) == X.dtype
    assert (tree_of(index) is None) == (method == "scan")


def nearest(distances, k, where=None):
    visible = distances if where is None else np.where(where, distances, np.inf)
    rows = visible.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(visible, rows, axis=1), rows


@pytest.mark.parametrize("zero_rows", [0, 2])
def test_own_rows_as_queries_with_multiples_among_them(zero_rows):
    X = narrow_table("f4", 150)
    X = np.r_[X, X * 2, X * 8, np.zeros((zero_rows, 21), "f4")]
    index, distances = Index(X, "cosine", method="scan"), wide_distances(X, X)
    assert_every_search_agrees(index, None, distances, 4)
    assert_pairs(index.pairs(0.5), distances, 0.5)
    assert (stored_type(index), len(index.unique_rows)) == (X.dtype, 150 + bool(zero_rows))


def test_a_table_too_large_to_be_divided_once_is_scanned_in_tiles():
    X = narrow_table("f2", 7000)
    assert_same(Index(X, "cosine", method="scan").query(X[:3], 9), nearest(wide_distances(X, X[:3]), 9))


def test_rotated_boxes():
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(900, 4)) @ rng.normal(size=(4, 40))).astype("f4")
    index = Index(X, "cosine", method="rotated")
    assert_same(index.query(X[:40], 5), nearest(wide_distances(X, X[:40]), 5))
    assert tree_of(index).plan.rotation is not None


def test_adding_removing_saving_and_pickling(tmp_path):
    X, Q = narrow_table("f2"), narrow_table("f2", 30, seed=1)
    index = Index(X[:300], "cosine", method="bytes")
    index.add(X[300:])
    assert stored_type(index) == X.dtype
    index.remove(np.arange(250))
    expected = nearest(wide_distances(X, Q), 5, np.arange(len(X)) >= 250)
    assert_same(index.query(Q, 5), expected)
    assert index._segments.parts[0].vectors().cells.dtype == X.dtype
    index.save(tmp_path / "rows.nearkin")
    for same in load(tmp_path / "rows.nearkin"), pickle.loads(pickle.dumps(index)):
        assert_same(same.query(Q, 5), expected)


def test_wider_rows_may_be_added():
    X, more = narrow_table("u1", 200), np.random.default_rng(3).normal(size=(200, 21))
    index = Index(X, "cosine", method="scan")
    index.add(more[:100].astype("f2"))
    index.add(more[100:])
    everything = np.r_[X, more[:100].astype("f2"), more[100:]]
    assert_array_equal(index.query(more, 400)[0], np.sort(wide_distances(everything, more)))


def test_the_rows_read_as_the_float64_matrix_that_they_stand_for():
    X = narrow_table("f2", 7000)
    narrow, wide = (Index(rows, "cosine").unique_rows.vectors for rows in (X, X.astype("f8")))
    some = np.arange(0, 7000, 3)
    for read in (
        np.asarray,
        lambda rows: rows[5],
        lambda rows: rows[some],
        lambda rows: rows[:, 3],
        lambda rows: rows.take(some, axis=0, out=np.empty((len(some), 23))),
        lambda rows: rows.min(axis=0),
        lambda rows: rows.max(axis=0),
    ):
        assert_array_equal(read(narrow), read(wide), strict=True)
