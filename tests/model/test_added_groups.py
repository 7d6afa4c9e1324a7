"""An added row is never scored by a model that has seen its group."""

import json

import numpy as np
import polars as pl
import pytest

from nearkin import TableClassifier, load
from nearkin.model import overlap
from nearkin.model.group_buckets import buckets_of
from tests.commands import invoke_nearkin

pytestmark = pytest.mark.filterwarnings("ignore:Since the model was tuned")

N_PATIENTS, N_VISITS = 60, 5


def visits(noise=0.01):
    """Each patient is easy to recognise, and has a label that nothing foretells."""
    rng = np.random.default_rng(0)
    patient = np.tile(np.arange(N_PATIENTS), N_VISITS)
    traits = rng.normal(size=(N_PATIENTS, 2))[patient] + noise * rng.normal(size=(len(patient), 2))
    return pl.DataFrame(
        {
            "patient id": [f"P{number:03}" for number in patient],
            "visit": np.arange(N_VISITS).repeat(N_PATIENTS),
            "a": traits[:, 0],
            "b": traits[:, 1],
            "ill": rng.choice(["yes", "no"], N_PATIENTS)[patient],
        }
    )


@pytest.fixture
def further_folds(monkeypatch):
    """The scored and the training rows of each fold that `evaluate` makes."""
    made, fit_folds = [], overlap.fit_folds

    def recording(rows, *arguments):
        for fold, predictor in fit_folds(rows, *arguments):
            made.append((fold.scored, fold.training_rows(len(rows))))
            yield fold, predictor

    monkeypatch.setattr(overlap, "fit_folds", recording)
    return made


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ({"group_column": "patient id", "ignore": ["visit"]}, 0.01),
        ({"group_column": "patient id", "time_column": "visit"}, 0.01),
        ({"ignore": ["visit"]}, 0.01),
        ({"features": ["patient id", "a"]}, 0.01),
        ({"group_duplicates": True, "features": ["a", "b"]}, 0),
    ],
    ids=["named", "named, with a time", "found", "found in a feature", "duplicates"],
)
@pytest.mark.filterwarnings("ignore:The target is given away")
def test_added_rows_are_held_out_with_their_groups(options, noise, saved, further_folds, tmp_path):
    def kept(model):
        if not saved:
            return model
        model.save(tmp_path / "m.nearkin")
        return load(tmp_path / "m.nearkin")

    table = visits(noise)
    if not noise:  # an exact copy would be scored as the earlier row, so the added ones get other labels
        others = table[180:].with_columns(pl.col("ill").replace({"yes": "no", "no": "yes"}))
        table = pl.concat([table[:180], others])
    model = kept(TableClassifier(1, plain=True, **options).fit(table[:180], "ill"))
    model = kept(kept(model.add(table[180:240])).remove([1, 2]).add(table[240:]))
    evaluation = model.evaluate(table[2:])

    assert evaluation.n_trained_on == len(table) - 2
    assert not evaluation.n_unlinked
    assert further_folds
    patients = table["patient id"].to_numpy()[2:]
    for scored, training in further_folds:
        assert not set(patients[scored]) & set(patients[training])
        if "time_column" in options and scored.min() >= 178:
            assert training.max() < 178


def grouped_by_an_array(table):
    return TableClassifier(1, plain=True, features=["a", "b"]).fit(table, "ill", groups=table["patient id"])


def grouped_by_an_ignored_column(table):
    return TableClassifier(1, plain=True, ignore=["patient id", "visit"]).fit(table, "ill")


def grouped_by_name(table):
    return TableClassifier(1, plain=True, group_column="patient id", ignore=["visit"]).fit(table, "ill")


@pytest.mark.parametrize(
    ("fit", "dropped"),
    [(grouped_by_an_array, []), (grouped_by_an_ignored_column, []), (grouped_by_name, ["patient id"])],
)
def test_a_score_that_added_rows_may_flatter_says_so(fit, dropped, tmp_path):
    table, caution = visits(), "cannot tell the groups of 120 added rows"
    model = fit(table[:180]).add(table[180:].drop(dropped))
    with pytest.warns(UserWarning, match=caution):
        evaluation = model.evaluate(table)
    assert "not to flatter" not in " ".join(repr(evaluation).split())
    # The stored folds never learn from added rows, so their score holds.
    assert not model.evaluate(table[:180]).n_unlinked

    model.save(tmp_path / "m.nearkin")
    table.write_csv(tmp_path / "all.csv")
    printed = invoke_nearkin("evaluate", tmp_path / "m.nearkin", tmp_path / "all.csv", "--json").stdout
    assert any(caution in warning for warning in json.loads(printed)["warnings"])


def test_groups_that_all_share_a_bucket_cannot_be_linked():
    table = visits()
    table = table.filter(buckets_of(table["patient id"]) == 0)
    n_added = len(table) // N_VISITS
    model = grouped_by_name(table[:-n_added]).add(table[-n_added:])
    with pytest.warns(UserWarning, match=f"cannot tell the groups of {n_added} added rows"):
        model.evaluate(table)


def test_a_bucket_does_not_depend_on_how_a_group_is_written():
    numbers = np.arange(1, 40)
    expected = buckets_of(pl.Series(numbers))
    assert set(expected) == set(range(5))
    for cells in numbers.astype(float), [f"{number:03}" for number in numbers]:
        assert np.array_equal(buckets_of(pl.Series(cells)), expected)
    assert len(set(buckets_of(pl.Series(["Ann Lee", " ANN  LEE"])))) == 1
    assert buckets_of(pl.Series(["", None])).tolist() == [-1, -1]
