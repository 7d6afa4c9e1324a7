"""Votes, decisions and explanations, against arithmetic done the plain way."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor, load
from tests.commands import run_python
from tests.model.tables import customers, split


def plain_shares(X, query, k):
    """Each row's part in k equal votes on standardised columns; rows tied at the k-th share the rest."""
    distances = np.linalg.norm((X - query) / X.std(axis=0), axis=1)
    kth = np.sort(distances)[k - 1]
    tied = np.isclose(distances, kth, rtol=1e-9, atol=0)
    nearer = (distances < kth) & ~tied
    return nearer + tied * (k - nearer.sum()) / tied.sum()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore:Column 'x.' has drifted")  # the queries lie between the rows on purpose
def test_plain_votes_with_weights_priors_and_costs(seed):
    rng = np.random.default_rng(seed)
    n, k = rng.choice([30, 400]), int(rng.integers(1, 20))
    X, queries = rng.integers(0, 4, (n, 3)) * [1, 10, 0.1], rng.integers(0, 8, (25, 3)) * [0.5, 5, 0.05]
    y, weights = rng.integers(0, 3, n), rng.uniform(0.1, 3, n)
    priors, costs = rng.uniform(0.1, 1, 3), rng.uniform(0, 5, (3, 3))
    shares = np.array([plain_shares(X, query, k) for query in queries]) * weights

    votes = shares @ np.eye(3)[y] * priors / np.bincount(y, weights)
    expected = votes / votes.sum(axis=1, keepdims=True)
    model = TableClassifier(k, plain=True, priors=priors, costs=costs).fit(X, y, weights)
    assert_allclose(model.predict_proba(queries), expected, atol=1e-12)
    assert_array_equal(model.predict(queries), (expected @ costs).argmin(axis=1))

    means = TableRegressor(k, plain=True).fit(X, y + 0.5, weights).predict(queries)
    assert_allclose(means, shares @ (y + 0.5) / shares.sum(axis=1))


def test_abstaining(new):
    model = TableClassifier(5, plain=True, abstain_below=0.8).fit(*split(customers(), "bought"))
    unsure = model.predict_proba(new).max(axis=1) < 0.7
    assert 0 < unsure.sum() < len(new)
    assert [label is None for label in model.predict(new)] == unsure.tolist()
    assert_array_equal(model.predict_table(new)["prediction"].is_null(), unsure)
    right = model.predict(new) == new["bought"].to_numpy()
    figures = model.evaluate(new).figures
    assert (figures["abstained"], figures["accuracy"]) == (unsure.sum(), right.mean())
    assert figures["accuracy_when_answered"] == right[~unsure].mean()


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"priors": "flat"}, None, "no priors 'flat'"),
        ({"priors": {"a": 1}}, None, "leave out 'b'"),
        ({"priors": {"a": 1, "c": 1}}, None, "no class 'c'"),
        ({"priors": [1, -1]}, None, "0 or more"),
        ({"costs": [[0, 1]]}, None, "2 by 2"),
        ({"costs": {"a": 2}}, None, "actual, predicted"),
        ({"abstain_below": 80}, None, "from 0 to 1"),
        ({}, [1, -1, 1], "Row 2"),
        ({}, [1, None, 1], "Row 2"),
        ({}, [0, 1, 1], "one class"),
    ],
)
def test_bad_decisions_are_refused(options, weights, message):
    with pytest.raises(InputError, match=message):
        TableClassifier(**options).fit([[0.0], [1.0], [2.0]], list("abb"), weights)


@pytest.mark.parametrize(
    "options", [{}, {"priors": "equal", "n_neighbors": 7, "weights": "distance"}, {"plain": True}]
)
def test_shares_reproduce_the_probabilities(options, new):
    X, y = split(customers(300), "bought")
    X = X.drop("noise")  # so that many rows tie
    model = TableClassifier(**options, id_column="customer_id").fit(X, y, np.linspace(1, 2, len(X)))
    for explanation, expected, label in zip(
        model.explain(new), model.predict_proba(new), model.predict(new), strict=True
    ):
        near = explanation.neighbours
        vote = np.array([near.filter(label=name)["share"].sum() for name in model.classes_])
        power, floor = model.model_.tuning.calibration or (1, 0)
        assert_allclose((vote + floor) ** power / ((vote + floor) ** power).sum(), expected)
        assert explanation.prediction == label
        assert near["distance"].is_sorted()
        assert_allclose(explanation.contributions.sum_horizontal(), near["distance"], atol=1e-12)
        assert near["id"].to_list() == X["customer_id"].gather(near["row"]).to_list()
        assert explanation.neighbour_values.equals(X[near["row"]].drop("customer_id"))


def test_shares_reproduce_a_number(regressor, new):
    table = regressor.explain(new).frame().group_by("query", maintain_order=True)
    means = table.agg(pl.col("share").dot("label"))
    assert means["query"].to_list() == new["customer_id"].to_list()
    assert_allclose(means["share"], regressor.predict(new))


@pytest.mark.parametrize(("id_column", "expected"), [("index", 254), (None, 3)])
def test_neighbours_go_by_the_pandas_index_only_if_it_is_named(id_column, expected):
    X = pd.DataFrame({"x": [0.0, 1, 5], "c": ["u", "v", "v"]}, index=[304, 17, 254])
    model = TableClassifier(1, plain=True, id_column=id_column).fit(X, list("aab"))
    explanation = model.explain(X.assign(x=4.5, c="w"))[1]
    assert (explanation.id, explanation.values) == (17, {"x": 4.5, "c": "w"})
    assert explanation.neighbours.select("id", "row").rows() == [(expected, 2)]


def test_importance_finds_the_columns_that_matter(regressor):
    assert list(regressor.importance_) == ["age", "region", "noise"]
    assert regressor.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_order_of_rows_and_columns_changes_nothing(grouped, new):
    table = customers(50)
    table = pl.concat([table, table.head(10)])
    results = []
    for arranged in table, table.sample(fraction=1, shuffle=True, seed=1)[::-1, ::-1]:
        model = TableClassifier(group_duplicates=grouped).fit(*split(arranged, "bought"))
        results.append((model.predict_proba(new), model.validate()["log_loss"], model.predict_set(new)))
    assert_allclose(results[0][0], results[1][0], atol=1e-9)
    assert results[0][1] == pytest.approx(results[1][1])
    assert results[0][2] == results[1][2]


def test_a_validated_model_pickles(classifier, new):
    expected = classifier.predict_table(new, 0.8)
    classifier.validate().explain(0)
    assert pickle.loads(pickle.dumps(classifier)).predict_table(new, 0.8).equals(expected)


def test_predicting_from_a_file_loads_nothing_heavy(classifier, tmp_path):
    classifier.save(tmp_path / "m")
    script = """
import sys
from nearkin.model.persistence import load_model
load_model(sys.argv[1]).predict({"age": 30, "region": "north", "noise": 0}, coverage=0.9).frame()
print([*sys.modules.keys() & {"sklearn", "numba", "pandas", "scipy.stats", "scipy.optimize"}])
"""
    assert run_python("-c", script, tmp_path / "m").stdout.strip() == "[]"


def test_threads_may_share_a_model_that_has_not_been_used(classifier, new, tmp_path):
    classifier.save(tmp_path / "m")
    for _ in range(5):
        model = load(tmp_path / "m")
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(model.predict_proba, [new] * 8))
        assert_array_equal(answers, [classifier.predict_proba(new)] * 8)


def test_scoring_in_steps_reports_progress_and_changes_nothing(classifier, new, monkeypatch):
    monkeypatch.setattr("nearkin.model.table_predictor._QUERIES_A_STEP", 16)
    told = []
    scores = classifier.model_.evaluate(new, progress=told.append)
    assert told == [0.4, 0.8, 1]
    assert_array_equal(scores.probabilities, classifier.predict_proba(new))
