"""Costs, cut-offs and priors: the decisions, their scores, and changing them on a fitted model."""

import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import average_precision_score

from nearkin import InputError, TableClassifier, container, load
from nearkin.model import table_predictor
from nearkin.model.persistence import MODEL_FILE
from nearkin.report import plots
from tests.commands import invoke_nearkin

COSTS = {("bad", "good"): 5}


def loans(n, seed=0, share=0.3):
    rng = np.random.default_rng(seed)
    bad = rng.random(n) < share
    return {
        "debt": rng.normal(size=n) + 1.5 * bad,
        "age": rng.normal(size=n),
        "y": np.where(bad, "bad", "good"),
    }


def fit(table, **options):
    return TableClassifier(10, plain=True, **options).fit(table, "y")


@pytest.fixture(scope="module")
def model():
    return fit(loans(400))


@pytest.fixture(scope="module")
def new():
    return loans(300, seed=1)


@pytest.mark.parametrize("cutoff", [0, 0.1, 0.3, 0.7, 1])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_the_positive_class_is_predicted_from_the_cutoff_up(model, new, positive, cutoff):
    """The probabilities are tenths, so many rows lie exactly at the cut-off."""
    votes = np.round(10 * model.predict_proba(new)[:, int(positive == "good")])
    other = model.with_decisions(positive=positive, cutoff=cutoff, costs=COSTS)
    assert_array_equal(other.predict(new) == positive, votes >= round(10 * cutoff))
    assert_array_equal(other.predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize(
    ("labels", "n_first", "cutoff", "expected"),
    [
        (["bad", "good"], 30, None, "bad"),
        (["bad", "good"], 70, 0.2, "good"),
        (["No", "Yes"], 30, None, "Yes"),
        ([0, 1], 5, None, "0"),
        ([0, 1], 5, 0.2, "1"),
        ([False, True], 30, 0.2, "true"),
    ],
)
@pytest.mark.filterwarnings("ignore:The target is given away by 'x'")
def test_which_class_is_positive_unless_named(labels, n_first, cutoff, expected):
    y = np.repeat(labels, [n_first, 100 - n_first])
    model = TableClassifier(3, plain=True, cutoff=cutoff).fit({"x": np.linspace(0, 1, 100)}, y)
    assert model.validate()["positive"] == expected


def test_the_headline_is_the_mean_cost_beside_the_cheapest_single_answer(model, new):
    priced, weights = model.with_decisions(costs=COSTS), np.linspace(1, 3, 300)
    is_bad, is_flagged = new["y"] == "bad", priced.predict(new) == "bad"
    scores = priced.evaluate(new, sample_weight=weights)
    headline = scores["headline"]
    paid = np.average(5 * (is_bad & ~is_flagged) + (~is_bad & is_flagged), weights=weights)
    assert (headline["measure"], headline["baseline_prediction"]) == ("mean_cost", "bad")
    assert headline["value"] == scores["mean_cost"] == pytest.approx(paid)
    assert headline["baseline"] == pytest.approx(np.average(~is_bad, weights=weights))
    assert headline["interval"][0] < paid < headline["interval"][1]
    assert (
        scores.score == scores["accuracy"] == pytest.approx(np.average(is_bad == is_flagged, weights=weights))
    )
    assert repr(scores).startswith("Mean cost")


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_the_curves_against_plain_counts(model, new, positive):
    weights = np.random.default_rng(0).uniform(1, 4, 300)
    priced = model.with_decisions(positive=positive, costs={("bad", "good"): 5, ("good", "good"): 0.5})
    scores = priced.evaluate(new, sample_weight=weights)
    code = int(positive == "good")
    stated, actual = priced.predict_proba(new)[:, code], (new["y"] == "good").astype(int)
    expected = average_precision_score(actual == code, stated, sample_weight=weights)
    assert scores["average_precision"] == pytest.approx(expected)
    detection, costs = scores.detection, np.array([[0, 5], [1, 0.5]])
    for cutoff in (0, 0.25, 0.55, 0.95, detection.cutoff):
        flagged = stated >= cutoff
        paid = np.average(costs[actual, np.where(flagged, code, 1 - code)], weights=weights)
        assert detection.mean_costs(np.array([cutoff]))[0] == pytest.approx(paid)
        if flagged.any():
            precision = np.average(actual[flagged] == code, weights=weights[flagged])
            lift = precision / np.average(actual == code, weights=weights)
            assert detection.lift(np.average(flagged, weights=weights)) == pytest.approx(lift)
    assert scores["mean_cost"] == pytest.approx(paid)


def test_a_rare_class_leads_with_how_well_it_is_found(tmp_path):
    pl.DataFrame(loans(600, share=0.06)).write_csv(tmp_path / "t.csv")
    words = ["train", tmp_path / "t.csv", "--target", "y", "--plain", "--report", tmp_path / "r.html"]
    first, second = invoke_nearkin(*words).stdout.partition("\nScore")[2].splitlines()[1:3]
    figures = json.loads(invoke_nearkin(*words[:5], "--json").stdout)["validation"]
    found, missed = figures["confusion"][0]
    assert f'{found} of the {found + missed} rows of "bad"' in first
    assert second.startswith(f"Average precision  {figures['average_precision']:.1%}")
    assert figures["headline"]["baseline"] == pytest.approx((found + missed) / 600)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert '"chief"><dt>Average precision' in page
    assert all(title in page for title in ("Precision against recall", "Lift among", "cost of each cut-off"))


def test_k_is_chosen_by_the_mean_cost():
    """A miss costs so much that one bad neighbour decides, so only many neighbours find every bad row."""
    table = loans(200)
    model = TableClassifier(plain=True, costs={("bad", "good"): 1000}).fit(table, "y")
    tuning = model.model_.tuning
    assert tuning.k_scores[128] == pytest.approx(np.mean(table["y"] == "good"))
    assert tuning.k_scores[tuning.k] == min(tuning.k_scores.values()) < 1 < tuning.k_scores[1]
    assert plots.plot_k(model, Figure().add_subplot()).get_ylabel() == "Mean cost"


CHANGES = [{"costs": COSTS}, {"priors": "equal"}, {"positive": "bad", "cutoff": 0.2}, {"abstain_below": 0.8}]


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("changes", CHANGES)
def test_other_decisions_act_as_if_trained_with_but_tune_nothing(
    model, new, changes, saved, tmp_path, monkeypatch
):
    trained, before = fit(loans(400), **changes), model.validate().figures
    trained.validate()
    monkeypatch.setattr(table_predictor, "tune", None)
    other = model.with_decisions(**changes)
    if saved:
        other.save(tmp_path / "m")
        other = load(tmp_path / "m")
    assert other.predict(new).tolist() == trained.predict(new).tolist()
    assert_allclose(other.predict_proba(new), trained.predict_proba(new))
    assert other.predict_set(new) == trained.predict_set(new)
    assert other.validate()["confusion"] == trained.validate()["confusion"] != before["confusion"]
    assert other.validate()["headline"] == trained.validate()["headline"]
    assert model.validate().figures == before
    assert all(getattr(model, name) is None for name in changes)
    assert all(getattr(clone(other), name) is not None for name in changes)


def test_a_decision_stays_until_it_is_removed_or_costs_replace_a_cutoff(model, new):
    wary = model.with_decisions(cutoff=0.05).with_decisions(priors="equal")
    assert (wary.cutoff, wary.priors) == (0.05, "equal")
    assert_array_equal(wary.with_decisions(cutoff=None, priors=None).predict(new), model.predict(new))
    priced = wary.with_decisions(costs=COSTS, priors=None)
    assert priced.cutoff is None
    assert_array_equal(priced.predict(new), model.with_decisions(costs=COSTS).predict(new))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("ab", {"abstain_below": 0.5}, "never apply.*--cutoff"),
        ("abc", {"abstain_below": 1 / 3}, "never apply.*--cutoff"),
        ("abc", {"cutoff": 0.2}, "for two classes"),
        ("abc", {"positive": "a"}, "for two classes"),
        ("ab", {"positive": "z"}, "'z'"),
        ("ab", {"cutoff": 20}, "cut-off is 20"),
    ],
)
def test_decisions_that_cannot_apply_are_refused(labels, options, message):
    X, y = {"x": np.linspace(0, 1, 12)}, list(labels * 6)[:12]
    with pytest.raises(InputError, match=message):
        TableClassifier(3, **options).fit(X, y)
    with pytest.raises(InputError, match=message):
        TableClassifier(3, plain=True).fit(X, y).with_decisions(**options)


def test_a_model_saved_with_an_idle_threshold_opens(model, new, tmp_path):
    model.save(tmp_path / "m")
    _, description, arrays = container.read(tmp_path / "m", MODEL_FILE)
    description["settings"]["abstain_below"] = 0.3
    container.write(tmp_path / "idle", MODEL_FILE, description, arrays)
    opened = load(tmp_path / "idle")
    assert opened.predict(new).tolist() == model.predict(new).tolist()
    assert opened.with_decisions(cutoff=0.2).abstain_below == 0.3


@pytest.mark.parametrize("plot", [plots.plot_precision_recall, plots.plot_lift, plots.plot_cost])
def test_the_plots_of_cutoffs_need_two_classes(plot):
    model = TableClassifier(1, plain=True).fit({"x": np.linspace(0, 1, 9)}, list("aaabbbccc"))
    with pytest.raises(InputError, match="two classes"):
        plot(model)
