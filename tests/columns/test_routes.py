"""The same cells give the same answers by every route, in training and in prediction."""

import csv
import io
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import InputError, TableRegressor, read_table
from tests.commands import invoke_nearkin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PARIS, TOKYO = ZoneInfo("Europe/Paris"), ZoneInfo("Asia/Tokyo")
START = datetime(2023, 1, 1)


def some_moment(rng):
    return START + timedelta(minutes=rng.randrange(10**6))


def as_hours(length):
    minutes = length // timedelta(minutes=1)
    return f"{minutes // 60}:{minutes % 60:02}:00"


def formatted(form):
    return lambda value: format(value, form)


# How to draw each column's values, and the ways to write one as text.
COLUMNS = {
    "amount": (
        lambda rng: round(rng.uniform(-900, 90_000), 2),
        [repr, formatted(",.2f"), lambda value: f"{value:.2f}".replace(".", ",")],
    ),
    "rooms": (lambda rng: rng.randrange(6), [str, formatted(".1f")]),
    "share": (lambda rng: rng.randrange(1000) / 1000, [lambda value: f"{value * 100:.1f}%"]),
    "member": (lambda rng: rng.random() < 0.5, [str, lambda value: str(value).upper()]),
    "town": (lambda rng: rng.choice(["Leeds", "Zürich", "São Paulo"]), [str, " {} ".format]),
    "shop": (lambda rng: rng.choice(["007", "012", "450"]), [str]),
    "day": (
        lambda rng: some_moment(rng).date(),
        [str, *map(formatted, ["%d/%m/%Y", "%m/%d/%y", "%d %b %Y"])],
    ),
    "at": (some_moment, [str, datetime.isoformat, formatted("%d.%m.%Y %H:%M")]),
    "local": (lambda rng: some_moment(rng).replace(tzinfo=UTC).astimezone(PARIS), [str, datetime.isoformat]),
    "opens": (lambda rng: time(rng.randrange(24), rng.randrange(60)), [str, formatted("%I:%M %p")]),
    "ran": (lambda rng: timedelta(minutes=rng.randrange(4000)), [str, as_hours]),
}


def random_table(rng, names, rows):
    """The columns as Python values, and as text."""
    values, text = {}, {}
    for name in names:
        draw, spellings = COLUMNS[name]
        spell, gap = rng.choice(spellings), rng.choice(["", "?", "#DIV/0!"])
        values[name] = [None if rng.random() < 0.1 else draw(rng) for _ in range(rows)]
        text[name] = [gap if value is None else spell(value) for value in values[name]]
    return values, text


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def routes(folder, values, text, like=None):
    """One table in every form, by the form's name."""
    typed, strings = pl.DataFrame(values), pl.DataFrame(text)
    typed.write_parquet(folder / "typed.parquet")
    strings.write_parquet(folder / "text.parquet")
    return {
        "dict": values,
        "dict of text": text,
        "rows": typed.to_dicts(),
        "polars": typed,
        "polars text": strings,
        "pandas": typed.to_pandas(),
        "pandas text": pd.DataFrame(text),
        "pandas objects": pd.DataFrame(values, dtype=object),
        "csv": read_table(write_csv(folder / "t.csv", text), like=like).clone(),
        "parquet": read_table(folder / "typed.parquet", like=like),
        "parquet text": read_table(folder / "text.parquet", like=like),
    }


@pytest.mark.parametrize("seed", range(8))
def test_every_route_gives_the_same_predictions(tmp_path, seed):
    rng = random.Random(seed)
    names = ["amount", *rng.sample(sorted(set(COLUMNS) - {"amount"}), 5)]
    training, new = random_table(rng, names, 60), random_table(rng, names, rng.choice([50, 250]))
    y = [rng.gauss(0, 1) for _ in range(60)]

    reference = TableRegressor(3, plain=True).fit(training[0], y)
    assert set(reference.importance_) == set(names)
    expected = reference.predict(new[0])
    for trained_by, table in routes(tmp_path, *training).items():
        model = TableRegressor(3, plain=True).fit(table, y)
        assert_array_equal(model.predict(new[0]), expected, trained_by)
        if trained_by in ("pandas", "csv", "dict of text"):
            for route, rows in routes(tmp_path, *new, like=model).items():
                assert_array_equal(model.predict(rows), expected, f"{trained_by}, then {route}")


def command(*words):
    result = invoke_nearkin(*words, status=None)
    if result.exit_code:
        raise InputError(" ".join(result.stderr.split()))
    return result.stdout


@pytest.fixture
def predict(tmp_path):
    """Train on one column, whose rows have the targets 0.5, 1.5..., and give the row nearest each new cell.

    The answer, or the refusal, must be the same from a file and from a DataFrame.
    """

    def predict(trained, new, *options):
        if isinstance(trained, list):
            trained = write_csv(tmp_path / "t.csv", {"x": trained, "y": np.arange(len(trained)) + 0.5})
        model = tmp_path / "m.nearkin"
        command(
            "train",
            trained,
            "--target",
            "y",
            "--features",
            "x",
            "--plain",
            "-k",
            1,
            "--model",
            model,
            *options,
        )
        file = write_csv(tmp_path / "new.csv", {"x": new, "note": ["a note"] * len(new)})
        try:
            scored = pl.read_csv(io.StringIO(command("predict", model, file)))["prediction"]
        except InputError:
            nearkin.load(model).predict({"x": new})
            pytest.fail("only the file was refused")
        for table in ({"x": new}, pd.DataFrame({"x": new}), pl.DataFrame({"x": list(map(str, new))})):
            assert_allclose(nearkin.load(model).predict(table), scored)
        return (scored - 0.5).to_list()

    return predict


@pytest.mark.parametrize(
    ("trained", "new", "rows"),
    [
        (["false", "true"], [1, 0], [1, 0]),
        (["false", "true"], ["Yes", "no"], [1, 0]),
        (["no", "yes"], [True, False], [1, 0]),
        ([0, 1], [True, False], [1, 0]),
        (["007", "012", "450"], [12, 7], [1, 0]),
        (["007", "012", "450"], [12.0, 7.0], [1, 0]),
        (["008.45", "410.1", "410.10"], ["8.45", "410.10", "410.1"], [0, 2, 1]),
        (["DE", "NA", "US"], ["NA"], [1]),
        (["male", "NA", "female"], ["NA", "#N/A"], [1, 1]),
        (["10%", "50%", "90%"], [0.88, 0.1], [2, 0]),
        ([0.1, 0.5, 1.5], ["140%", "12%"], [2, 0]),
        ([0.1, 0.5, 0.9], ["88%", "12%"], [2, 0]),
        (["13/01/2024", "01/02/2024", "02/01/2024"], ["01/02/2024"], [1]),
        (["1955-03-17", "1999-03-17"], ["17/03/56"], [0]),
        (["1,000.5", "2,000.5", "9,000.5"], ["8,900"], [2]),
        (["1:00:00", "9:00:00", "23:00:00"], ["31:40:00", "0:50:00"], [2, 0]),
    ],
)
def test_another_way_to_write_a_cell_finds_the_same_row(predict, trained, new, rows):
    assert predict(trained, new) == rows


@pytest.mark.parametrize(
    ("trained", "new", "cause"),
    [
        ([10, 50, 90], ["80%"], "no percent signs in training"),
        (["10%", "50%", "90%"], [80], "had percent signs in training"),
        (["owns", "rents"], [1, 2], "labels in training.*only codes"),
        (["01", "02"], ["owns", "rents"], "codes in training.*only labels"),
        (["2024-01-01 09:00", "2024-01-01 17:00"], ["2024-01-01T09:00:00+09:00"], "no time zone in training"),
    ],
)
def test_a_cell_that_cannot_be_matched_is_refused_by_every_route(predict, trained, new, cause):
    with pytest.raises(InputError, match=cause):
        predict(trained, new)


@pytest.mark.parametrize(
    ("trained", "code", "new"),
    [
        ([1, -999, 3, 5], "-999", [-999.0, 5]),
        (["a", "-9", "b", "c"], "-9", ["-9.0", "c"]),
        (
            ["2024-01-01", "9999-12-31", "2024-01-03", "2024-01-05"],
            "9999-12-31",
            [date.max, date(2024, 1, 5)],
        ),
    ],
)
def test_a_missing_code_is_remembered(predict, trained, code, new):
    as_gap = predict(trained, ["", str(new[1])], "--missing", code)
    assert predict(trained, new, "--missing", code) == as_gap
    assert as_gap[1] == 3


def test_a_table_from_read_table_tells_the_model_its_missing_words(tmp_path):
    path = write_csv(tmp_path / "t.csv", {"x": [1, -999, 3, 5], "y": [0.5, 1.5, 2.5, 3.5]})
    model = TableRegressor(1, plain=True).fit(read_table(path, missing=[-999]), "y")
    assert model.predict({"x": -999}) == model.predict({"x": None}) != model.predict({"x": -998})


@pytest.mark.parametrize("options", [[], ["--codes"], ["--codes", "--text", "x"]])
@pytest.mark.parametrize("new", [[3, 1], ["Rents", "Owns"]])
def test_codes_and_labels_stand_for_each_other(predict, tmp_path, options, new):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [0.5, 1.5, 2.5]})
    labels = {"x": {1: "Owns", 2: "Mortgage", 3: "Rents"}}
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels=labels)
    assert predict(tmp_path / "t.sav", new, *options) == [2, 0]


@pytest.mark.parametrize("trained", [[1, 2, 3], ["Owns", "Mortgage", "Rents"]])
@pytest.mark.parametrize("codes", [False, True])
def test_a_labelled_file_is_read_as_training_was(tmp_path, trained, codes):
    model = TableRegressor(1, plain=True).fit({"x": trained}, [0.0, 1.0, 2.0])
    labels = {"x": {1: "Owns", 2: "Mortgage", 3: "Rents"}}
    pyreadstat.write_sav(pd.DataFrame({"x": [3, 1]}), tmp_path / "t.sav", variable_value_labels=labels)
    assert model.predict(read_table(tmp_path / "t.sav", like=model, codes=codes)).tolist() == [2, 0]


@pytest.mark.parametrize("zone", [TOKYO, PARIS, timezone(timedelta(hours=5, minutes=30))])
@pytest.mark.parametrize("as_text", [False, True])
def test_zoned_moments_are_counted_on_the_local_clock(zone, as_text):
    clocks = [datetime(2023, month, 1, 9) for month in range(1, 13)]
    at = pd.DatetimeIndex(clocks).tz_localize(zone)
    rows = np.arange(12.0)
    model = TableRegressor(1, plain=True).fit(pd.DataFrame({"at": at.astype(str) if as_text else at}), rows)
    assert model.model_.values()["at"].to_list() == clocks
    elsewhere = at.tz_convert("America/New_York")
    for same in (at, clocks, elsewhere, elsewhere.astype(str), list(elsewhere), pl.Series(elsewhere)):
        assert [found.neighbours["distance"][0] for found in model.explain({"at": same})] == [0] * 12


def test_a_source_with_real_nulls_keeps_the_text_na(tmp_path):
    table = pl.DataFrame({"x": ["NA", "Europe", "NULL", "?", None], "y": [0.5, 1, 2, 3, 4]})
    table.write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").equals(table)
    for form in (table, table.to_pandas(), read_table(tmp_path / "t.parquet")):
        assert TableRegressor(1).fit(form, "y").columns_["x"].levels == ("Europe", "NA", "NULL")
