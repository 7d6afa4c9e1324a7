"""`count`, `pairs` and `max_distance` equal the oracle on every path, and cut at the same boundary."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import Index, InputError, KNeighborsClassifier, TableClassifier
from nearkin.search.engines.base import query_numbers
from nearkin.search.metrics import inner_product
from nearkin.search.neighbours import Request, Tally
from tests.search import oracle
from tests.search.checks import assert_pairs, assert_same
from tests.search.samples import tree_of

EVERY_METHOD = pytest.mark.parametrize("method", ["scan", "tree"])


def rows_of(kind, width):
    rng = np.random.default_rng(0)
    if kind == "grid":  # many rows lie exactly on any boundary, and many are duplicates
        return rng.integers(5, size=(1200, width)).astype(float)
    X = rng.normal(size=(1200, width)) @ rng.normal(size=(width, width))
    return X + 1e6 if kind == "far" else X


@pytest.mark.parametrize("kind", ["normal", "grid", "far"])
@pytest.mark.parametrize(
    ("method", "p", "width"),
    [
        ("scan", 2, 3),
        ("tree", 2, 3),
        ("tree", 1, 2),
        ("tree", np.inf, 3),
        ("rotated", 2, 12),
        ("bytes", 2, 12),
    ],
)
def test_counts_pairs_and_limits(kind, method, p, width):
    X = rows_of(kind, width)
    index, distances = Index(X, "minkowski", p=p, method=method), oracle.distance_matrix(X, X, p)
    Q, rng = X[:200], np.random.default_rng(1)
    own_radii = distances[np.arange(200), rng.integers(len(X), size=200)]
    for where in None, rng.random(len(X)) < 0.5:
        visible = oracle.hidden(distances, where)
        assert_array_equal(index.count(Q, own_radii, where=where), (own_radii >= visible[:200].T).sum(axis=0))
        for radius in 0, *np.quantile(distances[0], [0.01, 0.3], method="lower"), np.inf:
            others = oracle.without_self(visible) <= radius
            assert_array_equal(index.count(None, radius, where=where), others.sum(axis=1))
            assert_array_equal(index.count(Q[:1], radius, where=where), [(visible[0] <= radius).sum()])
            in_reach = np.where(visible[:200] <= radius, visible[:200], np.nan)
            assert_same(
                index.query(Q, 20, where=where, max_distance=radius), oracle.nearest_or_empty(in_reach, 20)
            )
            if radius < np.inf:
                assert_pairs(index.pairs(radius, where=where), distances, radius, where)


def test_the_tree_counts_most_rows_without_listing_them():
    X = rows_of("normal", 3)
    index, listed = Index(X, method="tree"), np.zeros(len(X), int)
    index.query(X[:1])

    def note(block, starts, *_):
        listed[query_numbers(block)] = np.diff(starts)

    tally = Tally(np.zeros(len(X), np.intp), None)
    tree_of(index).search(X, Request(0, True, np.full(len(X), 3.0), tally=tally), note, 1)
    assert_array_equal(listed + tally.counted, (oracle.distance_matrix(X, X) <= 3).sum(axis=1))
    assert listed.sum() < tally.counted.sum() / 1000


def test_queries_that_the_tree_gives_up_are_counted_once():
    angles = np.linspace(0, 6, 12_000)  # all on the boundary, so too many for the usual buffers
    X = np.r_[np.c_[np.cos(angles), np.sin(angles)], np.random.default_rng(0).random((500, 2)) / 2]
    Q, radii = np.array([[0, 0], [1e200, 0], [0.1, 0]]), np.array([1, np.inf, 0.3])
    inside = (radii[::2] >= oracle.distance_matrix(X, Q[::2]).T).sum(axis=0)
    assert Index(X, method="tree").count(Q, radii).tolist() == [inside[0], len(X), inside[1]]


@EVERY_METHOD
def test_counting_needs_no_memory_for_the_rows_in_range(method):
    X = np.random.default_rng(0).random((3000, 3))
    index = Index(X, method=method, n_jobs=1)
    index.count(X[:20], 1)
    tracemalloc.start()
    try:
        assert (index.count(X, 2) == len(X)).all()
        assert tracemalloc.get_traced_memory()[1] < len(X) ** 2 * 8 / 3
    finally:
        tracemalloc.stop()


@EVERY_METHOD
def test_a_filter_that_leaves_only_far_rows_still_fills_every_slot(method):
    X = np.random.default_rng(0).normal(size=(4000, 3))
    where = np.arange(4000) % 100 == 0
    X[where] += 50
    expected = oracle.nearest(oracle.hidden(oracle.distance_matrix(X, X[1:3]), where), 10)
    assert_same(Index(X, method=method).query(X[1:3], 10, where=where), expected)


@EVERY_METHOD
@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize(("limit", "rows"), [(5, [1, 0]), (np.nextafter(5, 0), [1]), (0, [1])])
def test_every_search_includes_the_boundary(method, form, limit, rows):
    index, origin = Index(form([[3.0, 4], [0, 0], [9, 9]]), method=method), np.zeros((1, 2))
    for _ in range(2):  # the second time by the one-row shortcut
        assert index.query(origin, 3, max_distance=limit)[1].tolist() == [rows + [-1] * (3 - len(rows))]
    assert index.query_radius(origin, limit)[2].tolist() == rows
    assert index.count(origin, limit).tolist() == [len(rows)]
    assert len(index.pairs(limit)[0]) == len(rows) - 1


@EVERY_METHOD
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "haversine", "cosine", "hamming"])
def test_an_empty_slot_has_one_marker(method, metric):
    index = Index([[0.5, 0.1], [-1, 2], [1, -3]], metric, method=method)
    for options in {"max_distance": 0.01}, {"where": [True, False, False]}:
        distances, rows = index.query([[0.5, 0.1]], 3, **options)
        assert (distances.tolist(), rows.tolist()) == ([[0, np.inf, np.inf]], [[0, -1, -1]])


@EVERY_METHOD
def test_equal_rows_make_each_pair_once_and_no_pairs_keep_their_types(method):
    index = Index([[1.0], [1.0], [1.0], [9.0]], method=method)
    assert [part.tolist() for part in index.pairs(0)] == [[0, 0, 1], [1, 2, 2], [0, 0, 0]]
    for where in [False, False, True, True], [False] * 4:
        found = index.pairs(1, where=where)
        assert [(part.shape, part.dtype) for part in found] == [((0,), np.intp)] * 2 + [((0,), np.float64)]


def test_precomputed_distances_give_counts_and_pairs():
    X = rows_of("normal", 2)[:80]
    distances, where = oracle.distance_matrix(X, X), np.arange(80) % 3 > 0
    index = Index(distances, "precomputed")
    assert_pairs(index.pairs(0.5, where=where), distances, 0.5, where)
    assert_array_equal(index.count(None, 0.5), (distances <= 0.5).sum(axis=1) - 1)


@pytest.mark.parametrize("limit", [-1, np.nan, "near", None, [1, 2, 3]])
def test_a_bad_limit_is_refused_by_name(limit):
    index = Index([[0.0], [1.0]])
    with pytest.raises(InputError, match="radius is"):
        index.count([[0.0]], limit)
    with pytest.raises(InputError, match="radius is"):
        index.pairs(limit)
    if limit is not None:
        with pytest.raises(InputError, match="max_distance is"):
            index.query([[0.0]], 1, max_distance=limit)


@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_larger_inner_product_is_nearer_than_the_row_itself(method, form):
    index = Index(form([[1.0, 0], [3, 1], [-2, 0], [0, 5]]), "inner_product", method=method)
    assert_same(index.query([[1, 0]], 4), ([[-3, -1, 0, 2]], [[1, 0, 3, 2]]))
    assert index.query(k=1)[1].tolist() == [[1], [3], [3], [1]]
    assert index.query([[1, 0]], 3, max_distance=-1)[1].tolist() == [[1, 0, -1]]
    assert index.query_radius([[1, 0]], -1)[2].tolist() == [1, 0]
    assert index.count([[1, 0]], -1).tolist() == [2]
    assert index.count(None, -1).tolist() == [1, 2, 0, 1]
    assert [part.tolist() for part in index.pairs(-3)] == [[0, 1], [1, 3], [-3, -5]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["uneven", "giant", "grid", "close", "tiny", "zeros"])
@pytest.mark.parametrize("width", [5, 12])
def test_inner_products_are_exact_by_the_tree_and_by_the_scan(dtype, kind, width, monkeypatch):
    monkeypatch.setattr(inner_product, "_ROWS_AT_ONCE", 64)
    rng = np.random.default_rng(0)
    X, Q = (
        rng.normal(size=(900, width)),
        rng.normal(size=(60, width)) * 10.0 ** rng.integers(-8, 8, size=(60, 1)),
    )
    X = {
        "uneven": X * rng.lognormal(0, 3, size=(900, 1)),
        "giant": np.r_[X, [[1e12] * width]],
        "grid": X.round(),
        "close": 1 + X * 1e-7,
        "tiny": X * np.finfo(dtype).tiny,
        "zeros": X * 0,
    }[kind].astype(dtype)
    Q[0], Q[1], Q[2:9] = 0, Q[1] * 1e-300, Q[2:9].round()
    tree, scan = Index(X, "inner_product", method="tree"), Index(X, "inner_product", method="scan")
    distances, rows = oracle.nearest(-(Q[:, None] * X).sum(axis=2), 7)
    assert_same(scan.query(Q, 7), (distances, rows))
    for options in {}, {"where": rng.random(len(X)) < 0.3}, {"max_distance": distances[:, 3]}:
        assert_same(tree.query(Q, 7, **options), scan.query(Q, 7, **options))
    assert_array_equal(tree.neighbours(Q, k=7).starts, scan.neighbours(Q, k=7).starts)
    assert_array_equal(tree.count(Q, distances[:, 3]), scan.count(Q, distances[:, 3]))


def test_inner_products_that_could_overflow_or_would_vote_are_refused():
    with pytest.raises(InputError, match="overflow"):
        Index([[1.0]], "inner_product").query([[1e200]], 1)
    for estimator in KNeighborsClassifier, TableClassifier:
        with pytest.raises(InputError, match="negative distances"):
            estimator(1, metric="inner_product").fit([[1.0], [2.0]], [0, 1])


@pytest.mark.parametrize("method", ["auto", "scan", "tree"])
def test_hamming_compares_cells_and_never_guesses_that_bytes_are_packed(method):
    packed, origin = np.array([[1, 2], [15, 0]], np.uint8), np.zeros((1, 2), np.uint8)
    assert_same(Index(packed, "hamming", method=method).query(origin, 2), ([[0.5, 1]], [[1, 0]]))
    bits = Index(np.unpackbits(packed, axis=1), "hamming", method=method)
    assert_same(bits.query(np.unpackbits(origin, axis=1), 2), ([[2 / 16, 4 / 16]], [[0, 1]]))


@pytest.mark.parametrize("width", [1, 63, 65, 100])
def test_hamming_at_any_width(width):
    X = np.random.default_rng(0).random((600, width)) < 0.5
    index, distances = Index(X, "hamming", method="tree"), (X[:, None] != X).sum(axis=2) / width
    assert_same(index.query(X[:40], 5), oracle.nearest(distances[:40], 5))
    radius = np.sort(distances[0])[20]
    assert_array_equal(index.count(X, radius), (distances <= radius).sum(axis=1))
    assert_pairs(index.pairs(radius), distances, radius)


def test_haversine_takes_radians_with_latitude_first():
    tokyo, seoul = np.array([[35.7, 139.7]]), np.array([[37.6, 127.0]])
    angle = Index(np.radians(tokyo), "haversine").query(np.radians(seoul), 1)[0].item()
    assert round(angle * 6371) == 1152
    for mistake in tokyo, np.radians(tokyo[:, ::-1]):
        with pytest.raises(InputError, match="radians, with latitude in the first column"):
            Index(mistake, "haversine")


@EVERY_METHOD
def test_opposite_points_are_half_a_turn_apart(method):
    index = Index(np.radians([[8, 0], [-8, 180]]), "haversine", method=method)
    assert_allclose(index.query(k=1)[0], np.pi, rtol=1e-7)
    assert index.count(None, np.pi).tolist() == [1, 1]
    assert index.pairs(np.pi)[1].tolist() == [1]


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.uint8])
def test_a_radius_may_be_a_narrow_numpy_number(kind):
    index = Index([[0.0], [2.0], [2.0 + 1e-9]], method="tree")
    for queries in np.zeros((1, 1)), np.zeros((2, 1)):
        assert index.query_radius(queries, kind(2))[2].tolist() == [0, 1] * len(queries)
