"""The headline is the score of the model's likely use: on later rows, new groups or shuffled rows."""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor, load
from nearkin.model import validation
from nearkin.model.headline import Losses
from tests.commands import run_nearkin
from tests.model import shapes

# In some shapes a group has one label, which is what makes it matter.
may_leak = pytest.mark.filterwarnings("ignore:The target is given away")


def made(shape, seed=0):
    return shape(np.random.default_rng(seed))


def fitted(table, **options):
    estimator = TableClassifier if table["y"].dtype == pl.String else TableRegressor
    return estimator(**options).fit(table, "y")


def splits(model):
    scores = model.validate()
    return [(each["split"], each["found_column"]) for each in (scores, *scores.others)]


SHUFFLED = ("shuffled", None)
NUMBERED = partial(shapes.visits, name="v7", as_number=True, uneven=True, blur=0.3)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        (shapes.visits, {}, [("groups", "patient_id")]),
        (shapes.visits, {"id_column": "patient_id"}, [("groups", "patient_id")]),
        (NUMBERED, {}, [("groups", "v7")]),
        (NUMBERED, {"ignore": ["v7"]}, [("groups", "v7")]),
        (shapes.repeated_measures, {}, [("groups", "code")]),
        (shapes.wearers, {}, [("groups", "v")]),
        (shapes.numbered_levels, {}, [("groups", "v")]),
        (shapes.dated_visits, {}, [("groups", "patient_id"), ("time", "seen")]),
        (shapes.wandering, {}, [("time", "day")]),
        (shapes.trend, {"ignore": ["day"]}, [("time", "day")]),
        (shapes.turning, {}, [("time", "day")]),
        (partial(shapes.cities, apart=100), {}, [("time", "day"), ("groups", "city")]),
        (partial(shapes.cities, step=0), {}, [("time", "day"), ("groups", "city")]),
        (shapes.cities, {"group_column": False}, [("time", "day")]),
        (shapes.cities, {"time_column": False}, []),
        (shapes.visits, {"group_column": False}, []),
        (shapes.rounded, {}, []),
        (shapes.birthdays, {}, []),
    ],
)
@may_leak
def test_the_splits_that_are_found_and_their_order(shape, options, expected):
    assert splits(fitted(made(shape), scale="standard", **options)) == [*expected, SHUFFLED]


@pytest.mark.parametrize("shape", [shapes.idle_dates, shapes.idle_customers, shapes.postcodes])
def test_independent_rows_cost_no_further_fit(shape, monkeypatch):
    model, fits, fit = fitted(made(shape), plain=True), [], validation.TablePredictor.fit
    monkeypatch.setattr(validation.TablePredictor, "fit", lambda *given: fits.append(1) or fit(*given))
    assert splits(model) == [SHUFFLED]
    assert len(fits) == 5


def test_the_test_of_worse_pairs_rows_and_keeps_its_level():
    rng, rows, weights = np.random.default_rng(0), np.arange(60), np.full(60, 1 / 60)

    def losses(values, rows=rows):
        return Losses(rows, values, weights)

    by_chance = [
        losses(rng.exponential(size=60)).clearly_exceed(losses(rng.exponential(size=60))) for _ in range(500)
    ]
    assert sum(by_chance) <= 3
    usual = rng.exponential(size=60)
    assert losses(1.3 * usual).clearly_exceed(losses(usual))
    assert not losses(1.3 * usual).clearly_exceed(losses(usual, rows + 60))
    assert not losses(1.1 * usual).clearly_exceed(losses(usual))


def test_a_guess_changes_no_prediction_but_calibrates_for_new_groups():
    table, strangers = made(shapes.repeated_measures), made(shapes.repeated_measures, seed=1)
    looking, blind = fitted(table), fitted(table, group_column=False)
    found, flattered = (model.predict_table(strangers, 0.9) for model in (looking, blind))
    assert_array_equal(found["prediction"], flattered["prediction"])

    def coverage(answers):
        return strangers["y"].is_between(answers["prediction_low"], answers["prediction_high"]).mean()

    assert coverage(flattered) < 0.75 < coverage(found)
    assert looking.validate().score == pytest.approx(looking.evaluate(strangers).score, rel=0.3)


@may_leak
def test_the_order_of_rows_and_columns_changes_no_score():
    table = made(shapes.dated_visits)
    mixed = table.sample(fraction=1, shuffle=True, seed=1).select(table.columns[::-1])
    for options in ({"plain": True}, {"time_column": "seen", "group_column": "patient_id"}):
        one, other = (fitted(each, **options).validate() for each in (table, mixed))
        assert (one.use, one.score) == (other.use, other.score)


def test_ignored_columns_are_those_of_the_fit_and_a_pickle_has_no_values():
    table = pd.DataFrame(made(shapes.visits).to_dict(as_series=False)).assign(junk=[{}] * 240)
    model = TableClassifier(plain=True, ignore=["patient_id", "junk"]).fit(table, "y")
    table.loc[:, "patient_id"] = "same"
    pickled = pickle.dumps(model)
    assert b"P007" not in pickled
    assert splits(pickle.loads(pickled)) == splits(model) == [("groups", "patient_id"), SHUFFLED]


@pytest.mark.parametrize("options", [(), ("--time", "secret_day")])
def test_an_ignored_column_is_named_on_the_terminal_alone(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made(shapes.dated_visits).rename({"patient_id": "secret_id", "seen": "secret_day"}).write_csv("t.csv")
    words = "train t.csv --target y --plain --ignore secret_id,secret_day --model m --report r.html --json"
    found = json.loads(run_nearkin(*words.split(), *options).stdout)
    assert found["validation"]["split"] == ("time" if options else "groups")
    assert options or '--group "secret_id"' in found["validation"]["applies"]
    model = load("m")
    model.report("again.html")
    assert model.validate().score == found["validation"]["accuracy"]
    assert len(model.validate().others) == len(found["other_validations"])
    assert options or "Which score applies" in Path("again.html").read_text("utf-8")
    assert not [name for name in ("m", "r.html", "again.html") if b"secret" in Path(name).read_bytes()]


def test_none_on_the_command_line_stops_the_looking(tmp_path):
    made(shapes.cities).write_csv(tmp_path / "t.csv")
    words = "train", tmp_path / "t.csv", "--target", "y", "--plain"
    assert "Later rows" in run_nearkin(*words).stdout
    found = json.loads(run_nearkin(*words, "--time", "none", "--group", "none", "--json").stdout)
    assert (found["validation"]["split"], found["other_validations"]) == ("shuffled", [])


@pytest.mark.parametrize(("shape", "warned"), [(shapes.one_summer, True), (shapes.trend, False)])
def test_short_dates_cannot_vouch_for_another_season(shape, warned):
    assert ("season" in repr(fitted(made(shape), plain=True).validate())) == warned


# A named time


@pytest.mark.parametrize("options", [{}, {"group_column": "city"}])
def test_a_period_is_scored_as_a_model_of_the_rows_before_it_would_score_it(options):
    table = made(shapes.cities).sample(fraction=1, shuffle=True, seed=0)
    model = fitted(table, time_column="day", **options)
    assert "day" in model.importance_
    validated = model.model_.ensure_validated()
    held = table[validated.folds[0].scored]
    earlier = table.filter(pl.col("day") < held["day"].min())
    if options:
        earlier = earlier.filter(~pl.col("city").is_in(held["city"].to_list()))
    assert len(validated.folds[0].training_rows(len(table))) == len(earlier)
    expected = fitted(earlier, time_column="day", **options).predict(held)
    assert_allclose(validated.answers.estimates[: len(held)], expected, atol=1e-9)
    neighbours = model.validate().explain(0).neighbours["row"]
    assert table["day"].gather(neighbours).max() < held["day"].min()


def test_tuning_for_later_rows_sees_their_error():
    table = made(shapes.wandering)
    shuffled, forward = (
        min(fitted(table, time_column=time).model_.tuning.k_scores.values()) for time in (None, "day")
    )
    assert forward > 2 * shuffled


@pytest.mark.parametrize(
    "time",
    [pl.int_range(300), pl.int_range(300) / 7, pl.col("day").dt.strftime("%Y-%m"), pl.col("day").cast(str)],
)
def test_a_time_is_numbers_months_or_dates_and_stays_a_feature(time, tmp_path):
    model = fitted(made(shapes.wandering).with_columns(day=time), time_column="day", plain=True)
    assert model.columns_["day"].used
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").time_column == "day"
    assert load(tmp_path / "m").validate().figures == model.validate().figures
    assert min(model.model_.validated.scored) > 50


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("city", "neither dates nor numbers"),
        ("same", "no row is later"),
        ("y", "both the time and"),
        (True, "is True"),
    ],
)
def test_a_column_that_is_no_time_is_refused(time, message):
    with pytest.raises(InputError, match=message):
        fitted(made(shapes.cities).with_columns(same=1), time_column=time)
