"""Models saved by a release open with the answers they gave. Never write these files again."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nearkin import container, load, read_table
from nearkin.model import persistence
from tests.commands import run_nearkin

FORMAT_1 = Path(__file__).parent / "format-1"
FORMAT_2 = Path(__file__).parent / "format-2"


def assert_same_answers(found, expected, tolerance=1e-12):
    assert found.schema == expected.select(found.columns).schema
    for column in found:
        if column.dtype.is_float():
            assert_allclose(column.to_numpy(), expected[column.name].to_numpy(), tolerance, tolerance)
        else:
            assert column.to_list() == expected[column.name].to_list()


@pytest.mark.parametrize("name", ["dated-classifier", "dated-regressor"])
def test_local_dates_codes_and_missing_words_from_the_command_line(name, tmp_path):
    words = ["predict", FORMAT_1 / f"{name}.nearkin", FORMAT_1 / "dated-rows.csv", "-o", tmp_path / "out.csv"]
    run_nearkin(*words)
    assert_same_answers(pl.read_csv(tmp_path / "out.csv"), pl.read_csv(FORMAT_1 / f"{name}.csv"))


@pytest.mark.parametrize("name", ["dated-classifier", "dated-regressor"])
def test_stored_ids_and_answers_in_python(name):
    model = load(FORMAT_1 / f"{name}.nearkin")
    rows = read_table(FORMAT_1 / "dated-rows.csv", like=model)
    assert_same_answers(model.predict_table(rows).drop("unusual"), pl.read_csv(FORMAT_1 / f"{name}.csv"))
    assert set(model.explain(rows)[0].neighbours["id"]) <= {f"A{7 * row + 1000}" for row in range(120)}


def test_zoned_times_and_a_pandas_index():
    model, path = load(FORMAT_1 / "zoned-classifier.nearkin"), FORMAT_1 / "zoned-classifier.csv"
    rows = pd.read_csv(path, index_col="ref", parse_dates=["at"])[["at", "depth"]]
    assert_same_answers(model.predict_table(rows), pl.read_csv(path))
    assert set(model.explain(rows)[0].neighbours["id"]) <= {f"R{row}" for row in range(120)}


@pytest.mark.filterwarnings("ignore:Column 'region'")
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_sets_intervals_and_nearest_ids(name, saved_again, tmp_path):
    model, rows = load(FORMAT_1 / f"{name}.nearkin"), pl.read_csv(FORMAT_1 / "rows.csv")
    if saved_again:
        model.save(tmp_path / "again")
        assert container.read(tmp_path / "again", persistence.MODEL_FILE)[0] == persistence.MODEL_FILE.version
        model = load(tmp_path / "again")
    nearest = pl.Series([why.neighbours["id"][0] for why in model.explain(rows)])
    answers = model.predict_table(rows, 0.8).with_columns(nearest=nearest)
    saved = pl.read_csv(FORMAT_1 / f"{name}.csv")
    assert answers.columns == saved.columns
    assert_same_answers(answers.select(pl.exclude("^prediction_.*$")), saved)
    # Sets and intervals are worked out afresh from the stored folds.
    if name == "classifier":
        assert answers["prediction_set"].str.len_chars().min() > 0
    else:
        widths = [table["prediction_high"] - table["prediction_low"] for table in (answers, saved)]
        assert (widths[0] / widths[1]).is_between(0.75, 1.25).all()
    assert len(model.validate()) == 60


@pytest.mark.parametrize("name", ["classifier", "regressor", "dated-classifier", "dated-regressor"])
def test_the_stored_folds_explain_the_stored_answers(name):
    model = load(FORMAT_1 / f"{name}.nearkin")
    scores = model.validate()
    for position in (0, len(scores) // 2, len(scores) - 1):
        why = scores.explain(position)
        if scores.names:
            assert list(why.probabilities.values()) == pytest.approx(scores.probabilities[position].tolist())
        else:
            assert why.prediction == pytest.approx(scores.predicted[position])
    assert model.model_.tuning.scale == "learned"


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_format_2_with_text_vectors_and_interactions(name):
    answers = load(FORMAT_2 / f"{name}.nearkin").predict_table(pl.read_csv(FORMAT_2 / "rows.csv"), 0.8)
    expected = pl.read_csv(FORMAT_2 / f"{name}.csv")
    assert answers.columns == expected.columns
    assert_same_answers(answers, expected, tolerance=1e-9)


@pytest.mark.filterwarnings("ignore:Since the model was tuned")
def test_format_2_with_group_buckets():
    """The training rows are four visits of each patient in turn, and the new rows are a fifth."""
    model, rows = load(FORMAT_2 / "grouped-classifier.nearkin"), pl.read_csv(FORMAT_2 / "grouped-rows.csv")
    answers, expected = model.predict_table(rows, 0.8), pl.read_csv(FORMAT_2 / "grouped-classifier.csv")
    assert answers.columns == expected.columns
    assert_same_answers(answers, expected, tolerance=1e-9)

    *earlier, added = model.add(rows).model_.training.group_buckets.reshape(5, len(rows)).tolist()
    assert set(added) == set(range(5))
    assert earlier[0] == [*added[:5], -1, *added[6:]]  # one visit names no patient
    assert earlier[1:] == [added] * 3
