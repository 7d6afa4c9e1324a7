import json
import statistics
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin.columns.describe import most_telling, summarise
from tests.commands import invoke_nearkin

BREAM_AND_PERCH = ["--by", "Species", "--where", "Species IN ('Bream', 'Perch')"]


def words(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_bream_and_perch(fish_file):
    lines = words(invoke_nearkin("describe", fish_file, *BREAM_AND_PERCH))
    assert ["Bream", "35", "38.5%"] in lines
    assert ["Weight", "Bream", "34", "1", "626", "206.6", "242", "1000"] in lines
    assert ["Perch", "56", "0", "382.2", "347.6", "5.9", "1100"] in lines


@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_plain_python(seed):
    random = np.random.default_rng(seed)
    classes = random.choice(np.array(["a", "b", None]), 90).tolist()
    values = np.where(random.random(90) < 0.2, np.nan, random.normal(1.7e9, 1, 90)).tolist()
    levels = random.choice(np.array([*"vwxyz", None]), 90).tolist()
    summary = summarise(pl.DataFrame({"value": classes, "class": values, "n": levels}), "value")
    for label, numbers, categories in zip(["a", "b", None], summary.numbers, summary.categories, strict=True):
        rows = [row for row in range(90) if classes[row] == label]
        known = [values[row] for row in rows if not np.isnan(values[row])]
        assert numbers == {
            "column": "class",
            "class": label,
            "n": len(known),
            "missing": len(rows) - len(known),
            "mean": pytest.approx(statistics.mean(known), abs=1e-5),
            "sd": pytest.approx(statistics.stdev(known), abs=1e-5),
            "min": min(known),
            "max": max(known),
        }
        tally = Counter(sorted(filter(None, (levels[row] for row in rows))))
        assert [(top["level"], top["count"]) for top in categories["commonest"]] == tally.most_common(3)
        assert categories["levels"] == len(tally)


def test_gaps_dates_spellings_and_close_values():
    Path("t.csv").write_text(
        "sex,when,depth,none\nFemale,2024-03-01,1000.001,\nFemale,2024-01-01,1000.003,\n"
        "female ,,,\n,2024-02-01,7.5,\n"
    )
    lines = words(invoke_nearkin("describe", "t.csv", "--by", "SEX"))
    assert ["depth", "Female", "2", "1", "1000.002", "0.001414", "1000.001", "1000.003"] in lines
    assert ["(missing)", "1", "0", "7.5", "-", "7.5", "7.5"] in lines
    assert ["when", "Female", "2", "1", "2024-01-01", "2024-03-01"] in lines
    summary = json.loads(invoke_nearkin("describe", "t.csv", "--json", "--ignore", "when,none").stdout)
    assert summary["categories"][0]["commonest"] == [{"level": "Female", "count": 3}]
    assert summary["dates"] == []


@pytest.mark.parametrize(
    ("columns", "panels"), [("Weight", 1), ("Weight,Height", 1), ("Weight,Height,Width", 6)]
)
def test_the_plot_suits_the_number_of_columns(fish_file, columns, panels):
    invoke_nearkin("describe", fish_file, *BREAM_AND_PERCH, "--columns", columns, "--plot", "fish.svg")
    picture = Path("fish.svg").read_text("utf-8")
    assert picture.count('id="axes_') == panels
    assert all(f">{name}</text>" in picture for name in ["Bream", "Perch", *columns.split(",")])


def test_every_type_of_column_is_described():
    columns = {
        "price": [Decimal("1.50"), None, Decimal("2.25")],
        "wait": [timedelta(hours=1), timedelta(hours=5), None],
        "paid": [True, True, False],
        "nothing": [None] * 3,
        "parts": [[1], [1], [2, 3]],
        "vector": pl.Series([[0.5, 1.5], None, [2.5, 1.5]], dtype=pl.Array(pl.Float32, 2)),
        "shop": pl.Series(["z", "a", "m"], dtype=pl.Categorical),
    }
    pl.DataFrame(columns).write_parquet("t.parquet")
    lines = {
        line[0]: line[1:]
        for line in words(invoke_nearkin("describe", "t.parquet", "--plot", "t.png"))
        if line
    }
    assert lines["price"] == ["2", "1", "1.875", "0.5303", "1.5", "2.25"]
    assert lines["wait"] == ["2", "1", "1:00:00", "5:00:00"]
    assert lines["paid"] == ["3", "0", "2", "True", "(2),", "False", "(1)"]
    assert lines["nothing"] == ["0", "3", "0"]
    assert lines["parts"][:3] == ["3", "0", "2"]
    assert lines["vector"][:3] == ["2", "1", "2"]
    assert [group["class"] for group in summarise(pl.DataFrame(columns), "shop").classes] == ["a", "m", "z"]
    assert "several values" in invoke_nearkin("describe", "t.parquet", "--by", "vector", status=2).stderr


def test_of_many_columns_the_plot_takes_those_that_tell_classes_apart():
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), list("abcd"))
    table = noise.with_columns(flat=1, y=pl.col("b") + pl.col("d") > 0)
    assert most_telling(table, ["flat", *"abcd"], "y", 2) == ["b", "d"]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--by", "Speceis"], "Did you mean 'Species'?"),
        (["--plot", "fish.doc"], ".png, .svg or .pdf"),
        (["--plot", "fish.png", "--by", "Species", "--columns", "Species"], "nothing to draw"),
    ],
)
def test_bad_options(fish_file, options, advice):
    assert advice in " ".join(invoke_nearkin("describe", fish_file, *options, status=2).stderr.split())
    assert not list(Path().iterdir())
