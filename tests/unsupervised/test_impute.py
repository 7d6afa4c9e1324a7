import pickle
import warnings
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nearkin import TableImputer, TableNeighbors, read_table
from nearkin.unsupervised.gaussian import Gaussian
from tests.commands import invoke_nearkin
from tests.unsupervised.people import bodies, contacts, rearranged, with_gaps

TRUTH = bodies()
GAPPY = with_gaps(TRUTH)


@pytest.fixture(scope="module")
def imputer():
    return TableImputer().fit(GAPPY)


def test_gaps_are_filled_well_and_nothing_else_changes(imputer):
    filled = imputer.transform(GAPPY)
    assert filled.schema == TRUTH.schema
    assert filled.null_count().sum_horizontal().item() == 0
    for cells in GAPPY:
        assert filled[cells.name].filter(cells.is_not_null()).equals(cells.drop_nulls())
    numbers = GAPPY.select(pl.col("weight", "height", "born", "noise").to_physical()).to_numpy()
    spread = np.nanstd(numbers, axis=0)
    peer = KNNImputer().fit_transform(numbers / spread)[:, 0] * spread[0]
    assert np.linalg.norm(filled["weight"] - TRUTH["weight"]) < 0.85 * np.linalg.norm(
        peer - TRUTH["weight"].to_numpy()
    )
    assert (filled["size"] != TRUTH["size"]).sum() <= 4
    assert (filled["weight"].round(1) == filled["weight"]).all()
    assert set(filled["born"]) == set(GAPPY["born"].drop_nulls())


def test_the_reported_errors_are_those_of_the_real_gaps(imputer):
    filled, errors = imputer.transform(GAPPY), imputer.errors_.rows_by_key("column", named=True, unique=True)
    assert list(errors) == TRUTH.columns
    for name in ("weight", "noise"):
        lacking = GAPPY[name].is_null()
        truth = TRUTH[name].filter(lacking).to_numpy()
        assert (errors[name]["gaps"], errors[name]["hidden"]) == (len(truth), (400 - len(truth)) // 10)
        real = np.sqrt(np.mean((filled[name].filter(lacking).to_numpy() - truth) ** 2))
        assert errors[name]["error"] == pytest.approx(real, rel=0.4)
        assert errors[name]["baseline_error"] == pytest.approx(truth.std(), rel=0.3)
    assert errors["size"]["error"] < 0.15 < 0.5 < errors["size"]["baseline_error"]


def test_a_wide_table_of_noise_claims_no_skill():
    table = np.random.default_rng(0).normal(size=(150, 60))
    table[::15, :8] = np.nan
    errors = TableImputer().fit(table).errors_
    assert errors["error"].mean() > 0.95 * errors["baseline_error"].mean()


def test_the_order_of_rows_and_columns_changes_nothing():
    table = pl.concat([GAPPY[:100], GAPPY[:20]])
    other, order = rearranged(table)
    assert (
        TableImputer()
        .fit_transform(other)
        .select(table.columns)
        .equals(TableImputer().fit_transform(table)[order])
    )


def test_gaps_are_completed_by_their_conditional_mean():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 5)) + 3
    without_gaps = np.cov(rows.T)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    fitted = Gaussian.fit(rows)
    covariance = np.linalg.inv(fitted.precision)
    np.testing.assert_allclose(covariance, without_gaps, atol=0.2)
    for row, completed in zip(rows[:30], fitted.completed(rows[:30]), strict=True):
        known = ~np.isnan(row)
        shift = covariance[:, known] @ np.linalg.solve(
            covariance[known][:, known], (row - fitted.mean)[known]
        )
        np.testing.assert_allclose(completed, fitted.mean + shift)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        ("low", "high", pl.Enum(["low", "medium", "high"])),
        ("low", "high", pl.Categorical),
        (False, True, pl.Boolean),
        (2, 7, pl.UInt8),
        (0.1, 0.7, pl.Float32),
        (Decimal("1.10"), Decimal("2.25"), pl.Decimal(6, 2)),
        (date(2020, 1, 1), date(2024, 6, 1), pl.Date),
        (
            datetime(2020, 1, 1, 9, tzinfo=UTC),
            datetime(2020, 7, 1, tzinfo=UTC),
            pl.Datetime("ns", "Asia/Tokyo"),
        ),
        (time(9), time(17, 30), pl.Time),
        (timedelta(1), timedelta(30), pl.Duration("ms")),
    ],
)
@pytest.mark.parametrize("library", ["polars", "pandas", "pyarrow"])
def test_fills_keep_their_type(low, high, dtype, library):
    def table(cells):
        frame = pl.DataFrame(
            {"x": [0.5, 1, 2, 3, 4, 5, 20, 21, 22, 23, 24, 25], "y": pl.Series(cells, dtype=dtype)}
        )
        return {"polars": frame.clone, "pandas": frame.to_pandas, "pyarrow": frame.to_arrow}[library]()

    gappy, whole = table([None, *[low] * 5, *[high] * 5, None]), table([low] * 6 + [high] * 6)
    filled = TableImputer().fit_transform(gappy)
    if library == "pandas":
        pd.testing.assert_frame_equal(filled, whole.astype(gappy.dtypes))
    else:
        assert filled.schema == gappy.schema
        assert pl.DataFrame(filled).equals(pl.DataFrame(whole))


def test_every_container_gets_the_same_fills():
    table = GAPPY[:60].drop("born")
    expected = TableImputer().fit_transform(table)
    frame = table.to_pandas().set_index(np.arange(60)[::-1]).astype({"noise": "Int64", "size": "category"})
    before, filled = frame.copy(), TableImputer().fit_transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    assert (filled.index.equals(frame.index), list(filled.dtypes)) == (True, list(frame.dtypes))
    assert pl.from_pandas(filled).rows() == expected.rows()
    assert TableImputer().fit_transform(table.to_dicts()) == expected.to_dicts()
    assert TableImputer().fit_transform(table.to_dict(as_series=False)) == expected.to_dict(as_series=False)


def test_new_rows_are_filled_from_the_fitted_ones_in_any_column():
    fitted = pickle.loads(pickle.dumps(TableImputer().fit(TRUTH.with_columns(site=pl.lit("A")))))
    new = {"height": [110.0, 180.0], "weight": [None, None], "size": [None, None], "born": [None] * 2}
    for X in (pl.DataFrame(new), pd.DataFrame(new, dtype=float)):
        X = (
            X.assign(noise=3, site=None)
            if isinstance(X, pd.DataFrame)
            else X.with_columns(noise=3, site=None)
        )
        filled = pl.DataFrame(fitted.transform(X))
        assert filled["size", "site"].rows() == [("small", "A"), ("large", "A")]
        np.testing.assert_allclose(filled["weight"], [27.4, 73.5], atol=2)
        assert filled["born"].dtype == pl.Date


def test_arrays_go_through_a_pipeline():
    X = GAPPY.select("height", "weight", "noise").to_numpy()[:100]
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(TableImputer(), LinearRegression()).fit(X, TRUTH["height"][:100])
        assert pipeline.score(X, TRUTH["height"][:100]) > 0.9
        assert pipeline[0].transform(X.astype(np.float32)).dtype == np.float32


def test_it_says_when_no_neighbour_was_used():
    with pytest.warns(UserWarning, match="No neighbour was used.* 1 in 'x'"):
        assert TableImputer().fit_transform({"x": [1, None, 5]}) == {"x": [1, 3, 5]}


def test_it_says_which_gaps_are_left():
    table = with_gaps(contacts(50)).with_columns(blank=None)
    with pytest.warns(UserWarning, match="Gaps are left|No neighbour was used") as caught:
        filled = TableImputer(ignore=["plan"]).fit_transform(table)
    assert filled.drop("spend").equals(table.drop("spend"))
    said = str(caught[-1].message)
    assert f"{table['name'].null_count()} in 'name' (free text" in said
    assert "50 in 'blank'" in said
    assert "plan" not in said


def test_a_file_is_filled_in_its_own_notation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small, large = "007;1,50 €;12,5%;31/01/2024;Small ", "012;1.200,25 €;80%;13/06/2024;large"
    lines = [f"{number};{cells}" for number, cells in enumerate([small] * 3 + [large] * 3)]
    Path("a.csv").write_text("\n".join(["n;shop;price;share;day;size", *lines, "1;;-999;NA;;?"]), "utf-8")
    invoke_nearkin("impute", "a.csv", "--missing", "-999", "-o", "b.csv")
    before, after = (
        pl.read_csv(name, separator=mark, infer_schema=False)
        for name, mark in [("a.csv", ";"), ("b.csv", ",")]
    )
    assert after[:6].equals(before[:6])
    _, shop, price, share, day, size = after.row(6)
    assert (shop, day, size, price[-2:], share[-1]) == ("007", "31/01/2024", "Small ", " €", "%")
    assert read_table("b.csv", decimal=",").equals(
        TableImputer().fit_transform(read_table("a.csv", missing="-999"))
    )


def test_the_unnamed_row_numbers_of_pandas_pass_through(tmp_path):
    GAPPY[:30].to_pandas().to_csv(tmp_path / "a.csv")
    lines = invoke_nearkin("impute", tmp_path / "a.csv").stdout.splitlines()
    assert lines[0] == ",height,weight,size,born,noise"
    assert [line.partition(",")[0] for line in lines[1:]] == list(map(str, range(30)))
    assert all(all(line.split(",")) for line in lines[1:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [TableImputer(), TableNeighbors()])
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_an_ordered_pyarrow_column_keeps_its_levels():
    sizes = pa.DictionaryArray.from_arrays([2, None, *[2] * 8, *[0] * 10], ["S", "M", "L"], ordered=True)
    filled = TableImputer().fit_transform(pa.table({"x": np.r_[0.5:10, 50:60], "size": sizes}))
    assert filled["size"].combine_chunks().dictionary.to_pylist() == ["S", "M", "L"]
    assert filled["size"].to_pylist() == ["L"] * 10 + ["S"] * 10
