"""A CSV file's numbers keep their meaning in typed output, whichever decimal mark the file has."""

import numpy as np
import polars as pl
import pytest

from nearkin import TableClassifier
from nearkin.columns.notation import Notation
from nearkin.files.write import write_table
from tests.commands import invoke_nearkin


def read_back(path):
    return pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_excel(path)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
@pytest.mark.parametrize(
    ("cells", "decimal", "separator", "numbers"),
    [
        (["80.400", "34.300"], ",", ";", None),
        (["950", "-34.301"], ",", "\t", None),
        (["80.400", "34.300"], None, ";", None),
        (["80.400", "34.300"], ".", ";", [80.4, 34.3]),
        (["80.400", "34.300"], None, ",", [80.4, 34.3]),
        (["0.125", "34.301"], ",", ";", [0.125, 34.301]),
        (["34.301", "1.5"], None, ";", [34.301, 1.5]),
        (["8", "-1,25"], ",", ";", [8, -1.25]),
        (["1,234", "5,678"], ".", ",", None),
        (["1,234", "5,678"], None, ";", None),
        (["1,10", "1,1"], ",", ";", None),
        (["1,5", "2.5"], ",", ";", None),
        (["1,2,3", "1,2"], ",", ";", None),
    ],
)
def test_a_mark_must_be_the_decimal_one(cells, decimal, separator, numbers, suffix, tmp_path):
    path, batches = tmp_path / f"t.{suffix}", [pl.DataFrame({"a": [cell]}) for cell in cells]
    write_table(batches, path, ["a"], lambda: Notation(decimal=decimal, separator=separator))
    assert read_back(path)["a"].to_list() == (numbers or cells)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
@pytest.mark.parametrize("command", ["predict", "outliers", "impute", "discrim"])
def test_every_command_passes_on_a_european_export(command, suffix, tmp_path):
    rng = np.random.default_rng(0)
    incomes, rates = rng.integers(200, 900, 30) * 100, rng.integers(11, 99, 30) / 10
    kinds = rng.choice(["low", "high"], 30).tolist()
    income_cells = [f"{income:,}".replace(",", ".") for income in incomes]
    rate_cells = [str(rate).replace(".", ",") for rate in rates]
    data, model, output = tmp_path / "export.csv", tmp_path / "m.nearkin", tmp_path / f"out.{suffix}"
    pl.DataFrame({"income": income_cells, "rate": rate_cells, "kind": kinds}).write_csv(data, separator=";")
    TableClassifier(3, plain=True).fit({"income": incomes, "rate": rates}, kinds).save(model)
    words = {
        "predict": [model, data, "-o"],
        "discrim": [data, "--class", "kind", "-k", "3", "--out"],
    }.get(command, [data, "-o"])
    invoke_nearkin(command, *words, output)
    written = read_back(output)
    assert written["income"].to_list() == income_cells
    assert written["rate"].to_list() == rates.tolist()


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
@pytest.mark.parametrize(
    ("rate", "options", "income"),
    [
        ("8,4", [], "80.400"),
        ("0,125", [], "80.400"),
        ("1.234,50 €", [], "80.400"),
        ("8", ["--decimal", ","], "80.400"),
        ("1,234", [], 80.4),
        ("Flat 2,4", [], 80.4),
    ],
)
def test_the_decimal_mark_may_show_only_outside_the_models_columns(rate, options, income, suffix, tmp_path):
    data, model, output = tmp_path / "export.tsv", tmp_path / "m.nearkin", tmp_path / f"out.{suffix}"
    TableClassifier(1, plain=True).fit({"shop": list("aabb")}, list("xxyy")).save(model)
    table = pl.DataFrame({"shop": ["a", "b"], "income": ["80.400", "12.301"], "rate": [rate, rate]})
    table.write_csv(data, separator="\t")
    invoke_nearkin("predict", model, data, "-o", output, *options)
    assert read_back(output)["income"][0] == income


@pytest.mark.parametrize(("mark", "separator"), [(".", ","), (",", ";")])
@pytest.mark.parametrize("written", ["{:.2f}".format, str])
def test_filled_cells_leave_a_column_numbers(mark, separator, written, tmp_path):
    prices = np.random.default_rng(0).integers(100, 900, 200) / 10
    cells = [
        None if row % 4 == 0 else written(price).replace(".", mark)
        for row, price in enumerate(prices.tolist())
    ]
    table = pl.DataFrame({"cents": (prices * 100).round().astype(int), "price": cells})
    table.write_csv(tmp_path / "gaps.csv", separator=separator)
    invoke_nearkin("impute", tmp_path / "gaps.csv", "-o", tmp_path / "filled.parquet")
    filled = read_back(tmp_path / "filled.parquet")["price"]
    assert filled.dtype == pl.Float64
    assert (filled[::4] % 1 == 0).any()
    np.testing.assert_allclose(filled, prices, atol=1)
