"""Rows with fill values are searched as islands, and give the oracle's answers."""

import numpy as np
import pytest

from nearkin import Index
from nearkin.search.engines import choice, islands, scan
from nearkin.search.engines.slabs import Slabs
from tests.search import oracle
from tests.search.checks import assert_every_search_agrees, assert_same, pairs_of


@pytest.fixture(autouse=True)
def small_jobs_count(monkeypatch):
    Index([[2.0]], method="tree").query([[1.0]], 1)  # with kernels loaded, even a small job builds a tree
    monkeypatch.setattr(choice, "_FILL_VALUES_FROM_ROWS", 100)
    monkeypatch.setattr(choice, "_ISLANDS_FROM_SECONDS", 0)


def filled(kind, rows, columns, dtype):
    rng = np.random.default_rng(0)
    table, chance = rng.normal(size=(rows, columns)), rng.random((rows, 2))
    if kind == "few":
        table[rng.integers(rows, size=8), rng.integers(columns, size=8)] = 1e36
        table[-1, 0] = 1e36
    elif kind == "fifth":
        table[chance[:, 0] < 0.2, 0] = -1e9
    elif kind == "most":
        table[chance[:, 0] < 0.7, 0] = 1e20
        table[::400, 1] = -1e30
    elif kind == "several":
        table[chance[:, 0] < 0.2, 0] = -1e9
        table[chance[:, 0] > 0.9, 0] = -99999
        table[chance[:, 1] < 0.1, 1] = 3e38
    elif kind == "whole rows":
        table[chance[:, 0] < 0.05] = 9.97e36
    elif kind == "whole column":
        table[:, 1] = 1e36
    elif kind == "shifted":
        table[chance[:, 0] < 0.3, 0] += 1e6
    return table.astype(dtype)


KINDS = ["few", "fifth", "most", "several", "whole rows", "whole column", "shifted"]


def engines_of(index):
    return index._segments.parts[0].searchable()[1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("columns", "dtype", "p"), [(3, "f8", 2), (12, "f4", 2), (4, "f4", 1)])
def test_every_search_agrees_with_the_oracle(kind, columns, dtype, p):
    table = filled(kind, 1540, columns, dtype)
    X, Q = table[:1500], table[1500:]
    Q[:3, 0] = Q[:3, 0] * 0.9 + [0, 1e4, -3e7]  # between islands, or on none
    index, distances = Index(X, "minkowski", p=p), oracle.distance_matrix(X, Q, p)
    assert_every_search_agrees(index, Q, distances, 4)
    assert engines_of(index).islands is not None
    assert_every_search_agrees(index, Q, distances, 4, where=np.arange(len(X)) % 3 > 0)
    for radius in (1.5, 2e9):
        assert index.count(Q, radius).tolist() == (distances <= radius).sum(axis=1).tolist()
    for query in (0, 1, 5, 39):
        assert_same(index.query(Q[query, None], 4), oracle.nearest(distances[query, None], 4))


def test_pairs_and_weights_across_islands():
    X, w = filled("fifth", 700, 3, "f8"), np.array([0.5, 0, 3])
    X[::5, 1] = 1e30  # in a column that counts for nothing
    index, distances = Index(X, w=w), oracle.distance_matrix(X, X, 2, w)
    first, second, _ = index.pairs(0.05)
    assert [first.tolist(), second.tolist()] == np.argwhere(np.triu(distances <= 0.05, 1)).T.tolist()
    assert engines_of(index).islands is not None
    assert_same(index.query(k=3), oracle.nearest(oracle.without_self(distances), 3))


@pytest.mark.parametrize("fill", [-1e9, 1e36, 1e150])
def test_a_common_fill_value_sends_no_query_to_the_scan(fill, monkeypatch):
    X = np.random.default_rng(1).normal(size=(4000, 3))
    X[::5, 0] = fill
    monkeypatch.setattr(scan.Scan, "search", None)
    assert_same(Index(X).query(X[:600], 3), oracle.nearest(oracle.distance_matrix(X, X[:600]), 3))


def test_a_neighbour_across_the_end_of_a_slab_is_found(monkeypatch):
    """The cuts fall among the rows, so only the reach keeps a query from trusting its own island."""
    X = np.random.default_rng(2).normal(size=(3000, 2)) * 3
    monkeypatch.setattr(islands, "slabs_for", lambda *_: Slabs(np.zeros(2), np.ones(2), 1.0))
    index, distances = Index(X), oracle.distance_matrix(X, X[:300])
    assert_every_search_agrees(index, X[:300], distances, 5)
    assert engines_of(index).islands is not None
    central = X[np.abs(X).max(axis=1) < 1]
    index.query(central, 5)  # so that the middle island has a tree
    for query in central[:, None]:
        assert_same(index.query(query, 5), oracle.nearest(oracle.distance_matrix(X, query), 5))


def cut_at(monkeypatch, centre, middle):
    slabs = Slabs(np.array([centre]), np.ones(1), middle)
    monkeypatch.setattr(islands, "slabs_for", lambda *_: slabs)


def assert_exact_in_a_batch_and_alone(X, query):
    """With enough rows around the centre for the middle island to have a tree, and answer single queries."""
    index, Q = Index(X[:, None]), np.array([[query]])
    index.query(X[:, None], 1)
    assert engines_of(index).islands._islands[0].engines.tree is not None
    distances = oracle.distance_matrix(X[:, None], Q)
    assert_same(index.query(Q, 1), oracle.nearest(distances, 1))
    assert pairs_of(index.neighbours(Q, k=1)) == oracle.with_ties(distances, 1)
    assert engines_of(index).nearest_to_one(Q, 1, ties=True) is None


def test_a_tie_across_the_end_of_a_slab_is_found(monkeypatch):
    cut_at(monkeypatch, centre=0.0, middle=1.0)
    assert_exact_in_a_batch_and_alone(np.r_[0.5 + 1e-10, 1, np.linspace(-0.5, 0, 2000)], query=0.75)


def test_a_row_that_rounding_puts_across_the_end_of_a_slab_is_found(monkeypatch):
    cut_at(monkeypatch, centre=-1.0, middle=1.0)  # so that cells near the end are finer than their offsets
    assert_exact_in_a_batch_and_alone(np.r_[-2e-16, -5e-17, np.linspace(-1.5, -1, 2000)], query=-1.2e-16)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_reach_holds_where_cells_are_nearly_as_coarse_as_slabs(side):
    centre = 1.5 * 2.0**52  # whole numbers are all there is
    cells = centre + side * np.arange(8.0)[:, None]
    for middle in np.arange(0.5, 8, 0.25):
        reaches = np.empty(len(cells))
        keys = Slabs(np.array([centre]), np.ones(1), middle).locate(cells, 1, reaches)
        assert (np.abs(cells - cells.T) >= reaches[:, None])[keys[:, None] != keys].all()


def test_many_small_islands_are_searched_together():
    rng = np.random.default_rng(4)
    table = rng.normal(size=(3200, 40))
    table[rng.random(table.shape) < 0.006] = 1e36
    X, Q = table[:3000], table[3000:]
    index, distances = Index(X), oracle.distance_matrix(X, Q)
    assert_every_search_agrees(index, Q, distances, 4)
    assert_every_search_agrees(index, Q, distances, 4, where=rng.random(len(X)) < 0.3)
    assert list(engines_of(index).islands._islands) == [0]


def far_queries(fill, dtype, rows_filled):
    """Rows with ties in every column, and queries with fill values in one or two columns, or none."""
    rng = np.random.default_rng(5)
    X, Q = rng.normal(size=(3000, 4)).round(1), rng.normal(size=(40, 4))
    Q[::2, 0], Q[::5, 2], Q[7, 3] = fill, -fill, fill
    if rows_filled:
        X[[2500, 2900], 0], X[2900, 1], X[1700, 2] = fill, fill, -fill
    return X.astype(dtype), Q.astype(dtype)


@pytest.mark.parametrize("rows_filled", [False, True])
@pytest.mark.parametrize("fill", [-999, 1e9, -1e17, 1e36])
@pytest.mark.parametrize(("dtype", "p", "w"), [("f8", 2, None), ("f4", 1, None), ("f8", 2, [3, 1, 0, 0.5])])
def test_fill_values_that_few_rows_or_none_share(fill, dtype, p, w, rows_filled):
    X, Q = far_queries(fill, dtype, rows_filled)
    index, distances = Index(X, "minkowski", p=p, w=w), oracle.distance_matrix(X, Q, p, w)
    assert_same(index.query(Q, 4), oracle.nearest(distances, 4))
    assert_every_search_agrees(index, Q[:16], distances[:16], 4, where=np.arange(len(X)) % 3 > 0)


@pytest.mark.parametrize("rows_filled", [False, True])
@pytest.mark.parametrize(("fill", "p"), [(-1e9, 2), (1e36, 2), (1e36, 1), (1e36, np.inf)])
def test_far_queries_are_measured_against_few_rows(fill, p, rows_filled, monkeypatch):
    X, Q = far_queries(fill, "f8", rows_filled)
    Q, scanned, search = Q[::2], [], scan.Scan.search
    monkeypatch.setattr(
        scan.Scan, "search", lambda self, *rest: scanned.append(len(self.rows)) or search(self, *rest)
    )
    assert_same(Index(X, "minkowski", p=p).query(Q, 4), oracle.nearest(oracle.distance_matrix(X, Q, p), 4))
    assert 0 < max(scanned) < 100


@pytest.mark.parametrize("fill", [-999, 1e9, 1e13])
def test_manhattan_queries_are_clamped_and_lose_no_row_to_rounding(fill, monkeypatch):
    X, Q = far_queries(fill, "f8", rows_filled=False)
    w = np.array([1, 0.3, 2, 1])
    index, distances = Index(X, "manhattan", w=w), oracle.distance_matrix(X, Q.round(1), 1, w)
    monkeypatch.setattr(scan.Scan, "search", None)
    monkeypatch.setattr(choice, "_FAR_FOR_FLOATS", choice._FAR_FOR_BYTES)
    assert_every_search_agrees(index, Q.round(1), distances, 4)


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "categories"])
def test_ordinary_tables_are_not_split(shape):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 12))
    if shape == "heavy tails":
        X = np.exp(2 * X)
    elif shape == "categories":
        X = np.c_[X[:, :1] * 1e-3, X[:, 1:] > 0]
    index = Index(X)
    index.query(X[:50], 3)
    assert engines_of(index).islands is None
