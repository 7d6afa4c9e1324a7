"""Removed rows are never found, the others keep their numbers, and any run of changes equals the oracle."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import Index, InputError, load
from nearkin.search import segments
from tests.commands import IN_CHILD, run_python
from tests.platforms import needs_posix
from tests.search import oracle
from tests.search.checks import assert_pairs, assert_same, flat_pairs, pairs_of


def test_numbers_stay_and_are_never_given_out_again():
    index = Index(np.arange(10.0)[:, None])
    index.remove(2)
    assert index.add([[50.0]]).tolist() == [10]
    assert index.query([[7.0], [50.0], [2.1]], 1)[1].tolist() == [[7], [10], [3]]
    index.remove([10, 0, 1, 3, 3])
    assert index.add([[60.0]]).tolist() == [11]
    assert index.row_numbers.tolist() == [4, 5, 6, 7, 8, 9, 11]
    assert index.rows().ravel().tolist() == [4, 5, 6, 7, 8, 9, 60]
    assert (len(index), index.next_number) == (7, 12)


@pytest.mark.parametrize("method", ["scan", "tree"])
def test_removed_rows_take_no_slot(method):
    X = np.random.default_rng(0).normal(size=(1000, 3)).repeat(3, axis=0)
    index, distances = Index(X, method=method), oracle.distance_matrix(X, X[:1])
    index.remove(0)
    assert index.query(X[:1], 2)[1].tolist() == [[1, 2]]
    nearest = oracle.nearest(distances, 110)[1]
    index.remove(nearest[0, 1:100])
    assert_array_equal(index.query(X[:1], 10)[1], nearest[:, 100:])


@pytest.mark.parametrize("numbers", [[3, 1], [3, 9], [-1], [0.0], [True, False], [[0]], "0", None])
def test_a_bad_removal_changes_nothing(numbers):
    index = Index(np.arange(9.0)[:, None])
    index.remove({1})
    with pytest.raises(InputError, match=r"numbers (is|holds)"):
        index.remove(numbers)
    index.remove([])
    assert index.row_numbers.tolist() == [0, *range(2, 9)]


def test_arguments_are_checked_against_the_rows_that_are_left():
    index = Index(np.arange(4.0)[:, None])
    index.remove([1, 3])
    with pytest.raises(InputError, match="only 2 rows"):
        index.query([[0.0]], 3)
    with pytest.raises(InputError, match="4 rows that have ever been added"):
        index.query([[0.0]], 1, where=[True, True])
    with pytest.raises(InputError, match="leave_out holds 3"):
        index.query([[0.0]], 1, leave_out=[3])
    with pytest.raises(InputError, match="where="):
        Index(np.zeros((2, 2)), "precomputed").remove(0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
def test_an_index_can_be_emptied_saved_and_filled_again(metric, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    emptied = Index(X[:3], metric)
    emptied.remove(range(3))
    emptied.save(tmp_path / "index")
    for index in emptied, load(tmp_path / "index"):
        assert len(index) == len(index.count(None, 1)) == len(index.pairs(9)[0]) == 0
        assert index.count(X[:1], 99).tolist() == [0]
        assert index.add(X).tolist() == list(range(3, 33))
        distances, rows = Index(X, metric).query(X + 1, 30)
        assert_same(index.query(X + 1, 30), (distances, rows + 3))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_an_estimated_metric_forgets_removed_rows(metric):
    X = np.random.default_rng(0).normal(size=(50, 3))
    index = Index(np.r_[X, [[1e3, 0, 0]]], metric)
    index.remove(50)
    assert_same(index.query(X + 0.1), Index(X, metric).query(X + 0.1))


def test_a_sliding_window_stays_small_and_is_seldom_indexed_again(monkeypatch):
    index, compacted, merge = Index(np.zeros((400, 1))), [], segments.Segment.merge

    def counting(parts, n_jobs, where=None):
        compacted.append(where is not None)
        return merge(parts, n_jobs, where)

    monkeypatch.setattr(segments.Segment, "merge", counting)
    for oldest in range(0, 4000, 10):
        index.add(np.ones((10, 1)))
        index.remove(range(oldest, oldest + 10))
        assert index._segments.n_rows <= 400 * 4 / 3 + 10
    assert sum(compacted) <= 4000 / 100


def test_searches_beside_changes_see_each_change_whole():
    """Rows come and go in twos, on either side of 0, so every snapshot is symmetric."""
    index = Index([[0.0], [0.0]], method="tree")

    def churn(_):
        for _ in range(150):
            numbers = index.add([[1.0], [-1.0]])
            index.remove(index.add([[2.0], [-2.0]]))
        return numbers

    def search():
        while not all(writer.done() for writer in writers):
            starts, _, rows = index.query_radius([[2.0], [-2.0]], 1)
            assert_array_equal(rows[: starts[1]] + 1, rows[starts[1] :])
            assert len(index.count(None, 0)) % 2 == 0

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(churn, number) for number in range(2)]
        for task in [pool.submit(search), pool.submit(search), *writers]:
            task.result()
    assert (len(index), index.next_number) == (602, 1202)
    assert np.abs(index.rows()).max() == 1


@needs_posix
def test_a_child_forked_during_a_change_can_make_its_own():
    script = """
from nearkin import Index
index = Index([[0.0], [1.0]])
with index._change_lock():
    in_child(lambda: (index.add([[2.0]]), index.remove(0)))
"""
    done = run_python("-c", IN_CHILD + script)
    assert done.returncode == 0, done.stderr


# On small whole numbers each of these is exact in any order of summing, so ties can be compared too.
EXACT = {
    "euclidean": oracle.distance_matrix,
    "manhattan": lambda X, Q: oracle.distance_matrix(X, Q, 1),
    "inner_product": lambda X, Q: 0.0 - Q @ X.T,
    "hamming": lambda X, Q: (Q[:, None] != X).sum(axis=2) / X.shape[1],
}
ROUNDED = {
    "haversine": lambda X, Q: oracle.haversine(Q.T[:, :, None], X.T),
    "cosine": lambda X, Q: 1 - Q @ X.T / np.linalg.norm(Q, axis=1)[:, None] / np.linalg.norm(X, axis=1),
}


def assert_searches(index, X, live, Q, measure, rng):
    """Every kind of search, under a random filter, equals the oracle on the live rows of `X`."""
    where = None if rng.random() < 0.4 else rng.random(len(X)) < rng.choice([0.02, 0.5, 0.98])
    allowed, numbers = live if where is None else live & where, np.flatnonzero(live)
    visible, k = oracle.hidden(measure(X, Q), allowed), min(int(rng.integers(1, 9)), len(numbers) - 1)
    assert_array_equal(index.row_numbers, numbers)
    radius = np.quantile(measure(X, Q), 0.05, method="lower")
    if measure in ROUNDED.values():
        distances, rows = index.query(Q, k, where=where)
        assert_array_equal(rows, oracle.nearest_or_empty(visible, k)[1])
        assert_allclose(distances, oracle.nearest_or_empty(visible, k)[0], atol=1e-9)
        assert_array_equal(index.count(Q, radius + 1e-9, where=where), (visible <= radius + 1e-9).sum(axis=1))
        return

    nearest = oracle.nearest_or_empty(visible, k)
    assert_same(index.query(Q, k, where=where), nearest)
    if where is not None:
        where.flags.writeable = False
    for _ in range(2):  # the second time by the one-row shortcut
        assert_same(index.query(Q[:1], k, where=where), (nearest[0][:1], nearest[1][:1]))
    in_reach = np.where(visible <= radius, visible, np.nan)
    assert_same(index.query(Q, k, where=where, max_distance=radius), oracle.nearest_or_empty(in_reach, k))
    assert flat_pairs(*index.query_radius(Q, radius, where=where)) == oracle.within(visible, radius)
    assert_array_equal(index.count(Q, radius, where=where), (visible <= radius).sum(axis=1))

    own_rows = rng.choice(numbers, len(Q))
    others, options = oracle.hidden(visible, None, own_rows), {"where": where, "leave_out": own_rows}
    assert pairs_of(index.neighbours(Q, radius=radius, **options)) == oracle.within(others, radius)
    reduced = index.reduce(lambda found: found.to_matrices(k), Q, k=k, **options)
    assert_same(reduced, oracle.nearest_or_empty(others, k))
    if rng.random() < 0.2:  # seldom, since these compact the rows
        among = measure(X, X)
        assert_pairs(index.pairs(radius, where=where), among, radius, allowed)
        expected = oracle.nearest_or_empty(oracle.hidden(among[live], allowed, numbers), k)
        assert_same(index.query(k=k, where=where), expected)


@pytest.mark.parametrize(
    ("metric", "method", "form", "levels"),
    [
        ("euclidean", "tree", np.array, 40),
        ("euclidean", "tree", np.array, 2),
        ("euclidean", "auto", np.array, 3),
        ("manhattan", "scan", np.array, 5),
        ("inner_product", "tree", np.array, 2),
        ("inner_product", "tree", np.array, 40),
        ("hamming", "tree", np.array, 2),
        ("haversine", "tree", np.array, None),
        ("cosine", "tree", np.array, None),
        ("cosine", "auto", csr_array, None),
        ("manhattan", "auto", csr_array, 3),
        ("inner_product", "auto", csr_array, 3),
    ],
)
def test_random_changes_saves_and_loads_equal_the_oracle(metric, method, form, levels, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_SMALLEST", 4)
    monkeypatch.setattr(segments, "_RATIO", 3)
    rng, measure = np.random.default_rng(levels or 0), (EXACT | ROUNDED)[metric]
    monkeypatch.setattr(segments.Segments, "can_afford", lambda *_: rng.random() < 0.95)

    def new_rows(count):
        if levels is None:
            return rng.uniform(-1.5, 1.5, (count, 2))
        return rng.integers(-levels, levels, (count, 3)).astype(float)

    X, live = new_rows(200), np.ones(200, bool)
    index = Index(form(X), metric, method=method)
    for step in rng.choice(["add", "remove", "save", "pickle"], 40, p=[0.35, 0.4, 0.2, 0.05]):
        if step == "add":
            new = new_rows(rng.choice([1, 5, 60]))
            assert index.add(form(new)).tolist() == list(range(len(X), len(X) + len(new)))
            X, live = np.r_[X, new], np.r_[live, np.ones(len(new), bool)]
        elif step == "remove":
            gone = rng.choice(np.flatnonzero(live), rng.choice([1, 5, live.sum() // 5]))
            index.remove(gone)
            live[gone] = False
        elif step == "save":
            index.save(tmp_path / "index")
            index = load(tmp_path / "index", verify=True)
        else:
            index = pickle.loads(pickle.dumps(index))
        assert_searches(index, X, live, new_rows(rng.choice([2, 20])), measure, rng)
