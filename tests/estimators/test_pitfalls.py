"""Inputs on which other KNN libraries are silently wrong."""

import multiprocessing
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array, csr_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    InputError,
    KernelDensity,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from tests.commands import run_python
from tests.platforms import needs_posix

LAYOUTS = [np.asarray, csr_array]
# Each of these takes a different route through the search, and all measure Euclidean distance.
ROUTES = [(np.asarray, "euclidean"), (csr_array, "euclidean"), (np.asarray, "nan_euclidean")]


def search(X, Q, k, layout=np.asarray, metric="euclidean"):
    model = NearestNeighbors(n_neighbors=k, metric=metric).fit(layout(np.asarray(X)))
    return model.kneighbors(None if Q is None else layout(np.asarray(Q)))


@pytest.mark.parametrize(("layout", "metric"), ROUTES)
@pytest.mark.parametrize("step", [1, -1])
def test_row_order_does_not_decide(step, layout, metric):
    model = KNeighborsClassifier(3, metric=metric).fit(
        layout(np.zeros((10, 1))), (["no"] * 3 + ["yes"] * 7)[::step]
    )
    assert model.predict([[0]]) == ["yes"]
    assert_allclose(model.predict_proba([[0]]), [[0.3, 0.7]])


@pytest.mark.parametrize("near", ["pear", "apple"])
def test_spelling_decides_a_split_vote_only_by_default(near):
    X, y = [[1.0], [4.0]], [near, "fig"]
    assert KNeighborsClassifier(2).fit(X, y).predict([[0]]) == [min(y)]
    assert KNeighborsClassifier(2, tie_break="nearest").fit(X, y).predict([[0]]) == [near]
    assert RadiusNeighborsClassifier(5, tie_break="nearest").fit(X, y).predict([[0]]) == [near]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_the_algorithm_does_not_decide(algorithm):
    X = np.arange(64.0)[:, None]
    model = KNeighborsClassifier(1, algorithm=algorithm).fit(X, np.arange(64) % 2)
    assert_array_equal(model.predict_proba(X[:-1] + 0.5), 0.5)
    assert_array_equal(model.kneighbors(X[:-1] + 0.5)[1].ravel(), np.arange(63))


@pytest.mark.parametrize(("layout", "metric"), ROUTES)
class TestArithmetic:
    def test_a_large_offset(self, layout, metric):
        distances, rows = search(1.7e9 + np.array([[0], [3], [7]]), [[1.7e9 + 6]], 3, layout, metric)
        assert (distances.tolist(), rows.tolist()) == ([[1, 3, 6]], [[2, 1, 0]])
        X = np.c_[1.7e9 + np.arange(40), np.zeros((40, 15))]
        assert_array_equal(search(X, X, 1, layout, metric)[1].ravel(), np.arange(40))

    @pytest.mark.parametrize("n_queries", [1, 1001])
    def test_batch_size(self, layout, metric, n_queries):
        X = np.full((3, 128), 3000, "f4")
        X[:, 0] += [0, 2, 5]
        distances, rows = search(X, X[2:].repeat(n_queries, 0), 3, layout, metric)
        assert (distances == [0, 3, 5]).all()
        assert (rows == [2, 1, 0]).all()

    def test_a_row_is_at_zero_from_itself(self, layout, metric):
        X = np.random.default_rng(0).normal(100, 1, (20, 20))
        assert_array_equal(search(X, X, 1, layout, metric)[0], 0)

    @pytest.mark.parametrize("scale", [1e200, 1e-200])
    def test_squares_out_of_range(self, layout, metric, scale):
        distances, rows = search([[3 * scale], [scale]], [[0.0]], 2, layout, metric)
        assert_allclose(distances, [[scale, 3 * scale]])
        assert rows.tolist() == [[1, 0]]

    @pytest.mark.parametrize("outlier", [1e170, np.finfo(np.float64).max])
    def test_one_huge_value_does_not_flatten_the_rest(self, layout, metric, outlier):
        distances, rows = search([[outlier], [7], [0], [2]], [[3.0]], 3, layout, metric)
        assert (distances.tolist(), rows.tolist()) == ([[1, 3, 4]], [[3, 2, 1]])

    def test_small_integers(self, layout, metric):
        distances, _ = search(np.array([[0], [200]], "u1"), np.array([[16]], "u1"), 2, layout, metric)
        assert distances.tolist() == [[16, 184]]

    def test_a_row_is_left_out_by_identity(self, layout, metric):
        distances, rows = search([[5.0], [5], [5], [9]], None, 1, layout, metric)
        assert (distances.ravel().tolist(), rows.ravel().tolist()) == ([0, 0, 0, 4], [1, 0, 0, 0])


def test_exact_matches_vote_alone_and_only_on_their_own_query():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [0], [0.001]], list("abbc"))
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3, 0]])
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [2], [3]], list("baa"))
    assert model.predict([[0.1], [0], [0.2]]).tolist() == list("bbb")


def test_inverse_distance_does_not_overflow():
    model = KNeighborsRegressor(2, weights="distance", p=1).fit([[1e-320], [3e-320]], [0, 4])
    assert_allclose(model.predict([[0]]), [1], rtol=1e-3)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_the_scale_of_the_target_does_not_choose_k(scale):
    X, y = np.random.default_rng(0).random((2, 60, 2))
    expected = KNeighborsRegressor("auto").fit(X, y).k_scores_
    assert KNeighborsRegressor("auto").fit(X, y * [scale, 1]).k_scores_ == pytest.approx(expected)


def test_twins_are_pointed_out_when_choosing_k():
    X, y = np.random.default_rng(0).random((30, 2)), np.random.default_rng(1).integers(0, 2, 30)
    with pytest.warns(UserWarning, match="90 of the 90 training rows have an identical twin"):
        KNeighborsClassifier("auto").fit(X.repeat(3, 0), y.repeat(3))
    with pytest.warns(UserWarning, match="30 of the 30 training rows have an identical twin"):
        assert KNeighborsClassifier("auto").fit(X, y, counts=3).k_scores_[1] == 1
    assert KNeighborsClassifier("auto").fit(X, y, vote_weight=3).k_scores_[1] == pytest.approx(0.6)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("constant", [7, 0.1])
def test_estimated_scales_leave_out_a_constant_column(metric, constant):
    model = KNeighborsClassifier(1, metric=metric).fit(np.c_[[0, 1, 2], [constant] * 3], list("abc"))
    assert model.predict([[2, 1e9]]) == ["c"]


def test_scales_come_from_training_rows_only():
    piped = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    for model in (piped, KNeighborsClassifier(1, metric="seuclidean")):
        assert model.fit([[0, 0], [1, 1]], ["a", "b"]).predict([[0.3, 0.8], [0, 50]])[0] == "b"


def test_mahalanobis_with_dependent_columns():
    model = KNeighborsClassifier(1, metric="mahalanobis").fit([[0, 0], [1, 2], [2, 4], [3, 6]], [0, 0, 1, 1])
    assert model.predict([[3, 6], [0.9, 1.8]]).tolist() == [1, 0]


@pytest.mark.parametrize("layout", [*LAYOUTS, pd.DataFrame, np.ma.masked_invalid, np.ndarray.tolist])
@pytest.mark.parametrize("gap", [nan, np.inf])
def test_a_gap_is_refused_by_row_and_column(layout, gap):
    good, bad = layout(np.ones((3, 2))), layout(np.array([[1, 1], [1, 1], [1, gap]]))
    with pytest.raises(InputError, match="row 2, column 1"):
        KNeighborsClassifier(1).fit(good, [0, 1, 0]).predict(bad)
    with pytest.raises(InputError, match="row 2, column 1"):
        NearestNeighbors().fit(bad)


@pytest.mark.parametrize("weights", ["uniform", "distance", "triangular"])
def test_nothing_to_compare_falls_back_to_the_class_shares(weights):
    model = KNeighborsClassifier(1, metric="nan_euclidean", weights=weights)
    model.fit([[nan, 1], [5, nan], [6, nan]], list("abb"))
    with pytest.warns(UserWarning, match=r"Rows \[1\] .* share no column"):
        assert_allclose(model.predict_proba([[nan, 0], [nan, nan]]), [[1, 0], [1 / 3, 2 / 3]])


def test_an_empty_column_is_named_or_kept():
    X = pd.DataFrame([[1, nan, 3], [2, nan, nan], [9, nan, 5]], columns=list("abc"))
    with pytest.warns(UserWarning, match=r"Columns \['b'\]"):
        assert KNNImputer(n_neighbors=1).fit_transform(X).tolist() == [[1, 3], [2, 3], [9, 5]]
    assert KNNImputer(keep_empty_features=True).fit_transform(X).shape == (3, 3)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, RadiusNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    "y",
    [
        ["a", nan, "b"],
        ("a", None, "b"),
        [["a", "b"], ["a", nan], ["b", "b"]],
        [1.0, nan, 2.0],
        pd.Series(["a", pd.NA, "b"], dtype="string"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Categorical(["a", None, "b"]),
        pl.Series(["a", None, "b"]),
        np.array(["2020-01-01", "NaT", "2020-01-02"], "M8[D]"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    ],
)
def test_a_missing_label_is_refused_by_row(estimator, y):
    with pytest.raises(InputError, match="at row 1"):
        estimator(1).fit([[0], [1], [2]], y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order_are_refused(frame):
    X = frame({"a": [0.0, 9], "b": [9.0, 0]})
    model = KNeighborsClassifier(1).fit(X, ["x", "y"])
    assert model.predict(X).tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["b", "a"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X.to_numpy())
    assert not hasattr(model.fit(X.to_numpy(), ["x", "y"]), "feature_names_in_")
    with pytest.raises(ValueError, match="same order"):
        KernelDensity().fit(X).score_samples(X[["b", "a"]])


def test_text_is_refused():
    with pytest.raises(ValueError, match="strings"):
        KNeighborsClassifier(1).fit([["red"], ["blue"]], [0, 1])


def test_more_neighbours_than_rows():
    X, y = [[0], [1], [2]], [0, 1, 1]
    with pytest.raises(InputError, match=r"n_neighbors = 5, n_samples_fit = 3.*Lower n_neighbors"):
        KNeighborsClassifier(5).fit(X, y).predict([[2]])
    assert KNeighborsClassifier("auto").fit(X, y).predict([[2]]) == [1]
    assert KNeighborsClassifier("auto").fit(X[:1], y[:1]).predict([[2]]) == [0]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_editing_the_input_after_fit_changes_nothing(layout, metric):
    X, y, weights = layout(np.eye(2)), np.array([1.0, 2.0]), np.ones(2)
    model = KNeighborsRegressor(1, metric=metric).fit(X, y, vote_weight=weights)
    X[0, 0], y[0], weights[0] = -99, 5, 0
    assert model.predict([[1, 0.1]]) == [1]
    assert model.partial_fit([[5, -5]], [3]).predict([[1, 0.1]]) == [1]


@pytest.mark.parametrize("dtype", ["<f8", ">f8", ">i2", "f2"])
def test_any_memory_layout(dtype, tmp_path):
    X = np.asfortranarray(np.arange(12).reshape(6, 2), dtype)
    X.flags.writeable = False
    np.save(tmp_path / "rows.npy", X)
    for rows in (X, np.load(tmp_path / "rows.npy", mmap_mode="r")):
        assert KNeighborsClassifier(1).fit(rows, np.arange(6) % 2).predict(rows[::-2]).tolist() == [1, 1, 1]


def test_sparse_cells_out_of_order_or_repeated():
    picked = csr_matrix([[1.0, 9], [9, 2]])[:, [1, 0]]
    repeated = csr_array(([4.0, 1, 5, 2, 9], [0, 1, 0, 0, 1], [0, 3, 5]))
    for X in (picked, repeated, coo_array(repeated)):
        assert NearestNeighbors(n_neighbors=2, p=1).fit(X).kneighbors(csr_matrix([[9, 1]]))[0].tolist() == [
            [0, 15]
        ]
    assert picked.indices.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_zero_vector_is_at_cosine_distance_one(layout):
    distances, rows = search([[1.0, 0], [0, 0]], [[0.0, 0]], 2, layout, "cosine")
    assert_allclose(distances, 1)
    assert rows.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "y",
    [np.array(labels) for labels in (["a", "b"], [False, True], [2.0, 7.0], [2**62, 2**62 + 1])]
    + [np.array(["a", "b"], object), np.array([3, 250], "u1"), np.array(["2020", "2021"], "M8[Y]")],
)
def test_labels_come_back_in_their_own_type(y):
    predicted = KNeighborsClassifier(1, p=1, algorithm="brute").fit([[0], [1]], y).predict([[0.9]])
    assert (predicted.dtype, predicted[0]) == (y.dtype, y[1])


def test_a_rare_class_can_win():
    X, y = np.r_[np.arange(50.0), [24.4, 24.5]][:, None], [0] * 50 + [1] * 2
    assert KNeighborsClassifier().fit(X, y).predict([[24.45]]) == [0]
    for class_weight in ("balanced", {1: 2}):
        assert KNeighborsClassifier(class_weight=class_weight).fit(X, y).predict([[24.45]]) == [1]
    for weight in (2, 2.5):
        assert KNeighborsClassifier().fit(X, y, vote_weight=[1] * 50 + [weight] * 2).predict([[24.45]]) == [1]


@pytest.mark.parametrize(("layout", "metric"), [*ROUTES, (pd.DataFrame, "cosine"), (np.asarray, "hamming")])
def test_no_rows_to_score(layout, metric):
    X, empty = layout(np.array([[0.0], [1]])), layout(np.empty((0, 1)))
    for estimator in (KNeighborsClassifier, RadiusNeighborsClassifier):
        model = estimator(1, metric=metric).fit(X, ["a", "b"])
        assert (model.predict(empty).dtype, model.predict_proba(empty).shape) == ("U1", (0, 2))
    for estimator in (KNeighborsRegressor, RadiusNeighborsRegressor):
        assert estimator(1, metric=metric).fit(X, [0, 1]).predict(empty).shape == (0,)
    model = NearestNeighbors(n_neighbors=2, metric=metric).fit(X)
    assert (model.kneighbors(empty)[1].shape, model.radius_neighbors(empty)[1].shape) == ((0, 2), (0,))
    assert KNeighborsTransformer(n_neighbors=1, metric=metric).fit(X).transform(empty).shape == (0, 2)
    assert KNNImputer().fit([[0.0], [1]]).transform(np.empty((0, 1))).shape == (0, 1)


def peak_megabytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("layout", "metric"), [*ROUTES[1:], (np.asarray, "cosine"), (np.asarray, "canberra")]
)
def test_memory_is_not_rows_times_queries(layout, metric):
    X = layout(np.random.default_rng(0).random((4000, 4)))  # all distances would take 128 MB
    model = KNeighborsClassifier(metric=metric, n_jobs=1).fit(X, np.arange(4000) % 3)
    model.predict(X)  # whatever is imported or compiled on first use is not working memory
    assert peak_megabytes(lambda: model.predict(X)) < 25


def predict_into(queue, model, X):
    queue.put(model.predict(X))


@needs_posix
def test_a_forked_child_answers():
    X = np.random.default_rng(0).random((1500, 20))
    model = KNeighborsClassifier().fit(X, np.arange(1500) % 2)
    expected, context = model.predict(X), multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=predict_into, args=(queue, model, X), daemon=True).start()
    assert_array_equal(queue.get(timeout=300), expected)


def test_no_thread_starts_for_one_row_or_one_job():
    code = """
import threading, numpy as np, nearkin
X, y = np.random.default_rng(0).random((1500, 20)), np.arange(1500) % 2
nearkin.KNeighborsClassifier().fit(X, y).predict(X[:1])
nearkin.KNeighborsClassifier("auto", n_jobs=1).fit(X, y).predict(X)
print(threading.active_count())
"""
    assert run_python("-c", code).stdout.strip() == "1"


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_leaving_out_a_huge_target_or_weight_keeps_the_votes_of_its_duplicates(n_rows):
    X, huge_first = np.zeros((n_rows, 1)), np.r_[1e18, np.ones(n_rows - 1)]
    assert KNeighborsRegressor().fit(X, huge_first).predict(None)[0] == pytest.approx(1)
    y = np.arange(n_rows) % 2
    share = y[1:].mean()
    assert KNeighborsRegressor().fit(X, y, vote_weight=huge_first).predict(None)[0] == pytest.approx(share)
    probabilities = KNeighborsClassifier().fit(X, y, vote_weight=huge_first).predict_proba(None)
    assert probabilities[0] == pytest.approx([1 - share, share])
