"""A table that is largely the training rows is noticed, and scored by models that never saw them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nearkin import TableClassifier, TableRegressor
from tests.commands import run_nearkin
from tests.model import shapes


def noise(n, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({**shapes.measurements(rng.normal(size=(n, 3))), "y": rng.choice(["p", "q"], n)})


@pytest.fixture(scope="module")
def memoriser():
    return TableClassifier(weights="distance").fit(noise(300), "y")


def test_the_training_table_gets_the_validations_score(memoriser):
    scores = memoriser.evaluate(noise(300).reverse())
    assert (scores.score, scores["training_rows"]) == (memoriser.validate().score, 300)
    assert scores.score < 0.6
    assert memoriser.score(noise(300), "y") == 1


def test_new_rows_among_them_keep_the_models_own_answers(memoriser):
    new = noise(100, seed=1)
    scores = memoriser.evaluate(pl.concat([new, noise(300)[50:150]]))
    assert scores.n_trained_on == 100
    assert_array_equal(scores.probabilities[:100], memoriser.predict_proba(new))
    why = scores.explain(100)
    assert why.id == 101
    assert 50 not in why.neighbours["row"]
    assert list(why.probabilities.values()) == pytest.approx(scores.probabilities[100])


def test_rows_that_validation_did_not_score_are_held_out_too():
    table = noise(6000)
    model = TableClassifier(1, plain=True).fit(table, "y")
    assert len(model.validate()) < len(table)
    scores = model.evaluate(table)
    assert (scores.n_trained_on, scores.n_duplicated) == (6000, 0)
    assert scores.score == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"time_column": "day"}, {"time_column": "day", "group_column": "city"}]
)
def test_the_earliest_and_undated_rows_are_held_out_too(options):
    table = shapes.cities(np.random.default_rng(0)).with_columns(day=pl.when(pl.col("x") < 2).then("day"))
    scores = TableRegressor(1, plain=True, **options).fit(table, "y").evaluate(table)
    assert scores.n_trained_on == len(table)
    assert (scores.errors != 0).all()


def test_visits_are_held_out_with_their_patient():
    table = shapes.visits(np.random.default_rng(0))
    with pytest.warns(UserWarning, match="given away by 'patient_id'"):
        model = TableClassifier(plain=True).fit(table, "y")
    assert model.evaluate(table).score < 0.7


@pytest.mark.parametrize("levels", [3, 8, 14])
def test_rows_that_match_by_chance_are_not_training_rows(levels):
    def coarse(n, seed):
        return pl.DataFrame(np.random.default_rng(seed).integers(0, [levels] * 3 + [2], (n, 4)), list("abcy"))

    model = TableClassifier(5, plain=True).fit(coarse(600, 0), "y")
    for seed, n in enumerate([6, 40, 600, 3000], 1):
        assert model.evaluate(coarse(n, seed)).n_trained_on == 0
        model.predict_table(coarse(n, seed))  # which would warn of training rows
    assert model.evaluate(coarse(600, 0)).n_trained_on == 600


def test_predicting_them_is_said_to_flatter(memoriser, tmp_path):
    memoriser.save(tmp_path / "m")
    for seed, said in ((0, True), (1, False)):
        noise(300, seed).drop("y").write_csv(tmp_path / "t.csv")
        assert ("flatter" in run_nearkin("predict", tmp_path / "m", tmp_path / "t.csv").stderr) == said
    with pytest.warns(UserWarning, match="trained on 80 of these 80 rows"):
        memoriser.predict_table(noise(300)[:80])
