"""Parquet files and folders as pandas, Spark and Arrow write them."""

import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError, read_table
from nearkin.files import parquet
from nearkin.files.write import write_table
from tests.commands import run_python


def save(folder, **parts):
    for name, columns in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(folder / name)
    return folder


def test_a_folder_gives_its_parts_in_order_and_nothing_else(tmp_path):
    parts = {
        "part-10": {"b": [None], "a": [2.5]},
        "part-2": {"a": [1], "b": ["x"]},
        "part-3": {"a": [], "b": []},
    }
    own = {name: {"a": [9]} for name in ["_temporary/0/part-0", ".part-2.crc", "_delta_log/1", "_SUCCESS"]}
    assert read_table(save(tmp_path, **parts, **own)).rows() == [(1, "x"), (2.5, None)]


def test_partition_folders_are_columns(tmp_path):
    parts = {
        "year=2023/zip=007/city=S%C3%A3o Paulo/day=2023-01-31/0.parquet": {"x": [1.5, 2.5]},
        "year=2024/zip=12/city=__HIVE_DEFAULT_PARTITION__/day=2024-02-01/0.parquet": {"x": [3.5]},
    }
    first = (2023, "007", "São Paulo", date(2023, 1, 31))
    table = read_table(save(tmp_path, **parts))
    assert table.columns == ["x", "year", "zip", "city", "day"]
    assert table.rows() == [(1.5, *first), (2.5, *first), (3.5, 2024, "12", None, date(2024, 2, 1))]
    one = tmp_path / next(iter(parts))
    assert read_table(one).columns == ["x"]
    assert read_table(one, like=table["x", "year"]).rows() == [(1.5, 2023), (2.5, 2023)]


@pytest.mark.parametrize("other", [{"a": [1], "c": [2]}, {"a": ["one"]}])
def test_a_folder_of_different_tables_is_refused(tmp_path, other):
    with pytest.raises(InputError, match="p and q are not parts of one table"):
        read_table(save(tmp_path, p={"a": [1]}, q=other))


def test_a_delta_table_with_replaced_parts_is_refused(tmp_path):
    (log := save(tmp_path, p={"a": [1]}) / "_delta_log").mkdir()
    (log / "0.json").write_text('{"add":{"path":"p"}}')
    assert read_table(tmp_path).rows() == [(1,)]
    (log / "1.json").write_text('{"remove":{"path":"p"}}')
    with pytest.raises(InputError, match="Delta table"):
        read_table(tmp_path)


def test_a_folder_with_other_files_is_refused(tmp_path):
    (save(tmp_path, p={"a": [1]}) / "more.csv").write_text("a\n2\n")
    with pytest.raises(InputError, match=r"more\.csv in it is not Parquet"):
        read_table(tmp_path)


@pytest.mark.parametrize("years", [(1, 2020), (1500, 2020), (2020, 9999), (1999, 2020)])
def test_int96_moments_of_any_year(tmp_path, years):
    # Before 1970, older pyarrow writes any time but midnight as a negative one, which Spark never does.
    moments = [datetime(year, 3, 4, 5, 6, 7, 8) if year > 1970 else datetime(year, 3, 4) for year in years]
    pq.write_table(
        pa.table({"at": moments}), tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_table(tmp_path / "t")["at"].to_list() == moments


@pytest.mark.parametrize(("zone", "clock"), [("+05:30", "17:30"), ("-03:30", "12:00"), ("+02:00", "14:00")])
def test_fixed_offset_zones(tmp_path, zone, clock):
    moment = datetime(2024, 1, 31, 12, tzinfo=UTC)
    pq.write_table(pa.table({"at": pa.array([moment], pa.timestamp("us", zone)), "n": [1]}), tmp_path / "t")
    read = read_table(tmp_path / "t")["at"][0]
    assert (read, f"{read:%H:%M}") == (moment, clock)


def test_wide_decimals(tmp_path, monkeypatch):
    ids = [10**30 + 1, 10**30 + 2]
    columns = {
        "sum": pa.array([Decimal("1.25"), None], pa.decimal256(50, 20)),
        "id": pa.array(map(Decimal, ids), pa.decimal256(50, 0)),
    }
    pq.write_table(pa.table(columns), tmp_path / "t")
    assert read_table(tmp_path / "t").rows() == [(1.25, ids[0]), (None, ids[1])]
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="install pyarrow"):
        read_table(tmp_path / "t")


def test_pandas_categoricals(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 3)
    sizes = ["small", "medium", "large"]
    columns = {
        "size": pd.Categorical(["large", "small", None], sizes, ordered=True),
        "line": pd.Categorical([12, 7, 12]),
        "stars": pd.Categorical([10, 2, 3], ordered=True),
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert table.dtypes == [pl.Enum(sizes), pl.Categorical, pl.Enum(["2", "3", "10"])]
    assert table.rows() == [("large", "12", "10"), ("small", "7", "2"), (None, "12", "3")]


def test_pandas_periods_are_their_first_moments(tmp_path):
    frequencies = ["M", "2M", "Q", "Q-MAR", "Y", "W", "W-WED", "D", "h", "15min", "s"]
    days = pd.to_datetime(["1965-02-11 03:30", None, "2024-11-30 00:00"])
    periods = {each: days.to_period(each) for each in frequencies}
    periods["year to June"] = days.to_period(pd.offsets.YearEnd(month=6))
    pd.DataFrame(periods).to_parquet(tmp_path / "t")
    for column in read_table(tmp_path / "t"):
        first, _, last = periods[column.name].start_time
        assert column.cast(pl.Datetime).to_list() == [first, None, last], column.name


def test_parquet_is_read_in_batches_and_trusted_for_its_types(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 6)
    table = pd.DataFrame(
        {"zip": ["12345", "54321"] * 3, "x": [1.0, float("nan")] * 3}, index=[5, 3, 9, 1, 0, 7]
    )
    table.to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").rows() == [("12345", 1.0), ("54321", None)] * 3


def test_periods_need_neither_pandas_nor_its_metadata(tmp_path):
    months = pa.Table.from_pandas(pd.DataFrame({"month": pd.period_range("2020-01", periods=1, freq="M")}))
    pq.write_table(months.replace_schema_metadata(), tmp_path / "t")
    script = "import sys, nearkin; print(nearkin.read_table(sys.argv[1])['month'][0])"
    done = run_python("-c", script, tmp_path / "t")
    assert (done.stdout.strip(), done.stderr) == ("2020-01-01", "")


@pytest.mark.parametrize(
    ("stored", "values"),
    [
        (pa.array([time(0, 0, 30), time(13, 5)], pa.time32("s")), [time(0, 0, 30), time(13, 5)]),
        (pa.array([Decimal("1.25")], pa.decimal256(20, 2)), [Decimal("1.25")]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), [[1, 0], [0, 1]]),
        pytest.param(
            pa.array([np.array([1.5, 0.25], np.float16)]),
            [[1.5, 0.25]],
            marks=pytest.mark.skipif(pa.cpp_version_info.major < 15, reason="cannot write 16-bit floats"),
        ),
    ],
    ids=["seconds", "decimal", "tensor", "halves"],
)
def test_types_that_some_releases_of_polars_misread(tmp_path, stored, values):
    pq.write_table(pa.table({"a": stored}), tmp_path / "t")
    assert read_table(tmp_path / "t")["a"].to_list() == values


def test_the_enum_of_a_later_polars_keeps_its_order(tmp_path):
    sizes = pa.DictionaryArray.from_arrays(pa.array([2, 0], pa.uint8()), ["S", "M", "L"], ordered=True)
    towns = pa.array(["York", "Leeds"]).dictionary_encode()
    fields = [pa.field("size", sizes.type, metadata={"_PL_ENUM_VALUES2": "1;S1;M1;L"}), ("town", towns.type)]
    pq.write_table(pa.table([sizes, towns], schema=pa.schema(fields)), tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert table.dtypes == [pl.Enum(["S", "M", "L"]), pl.Categorical]
    assert table.rows() == [("L", "York"), ("S", "Leeds")]


def test_usual_files_need_no_pyarrow(tmp_path, monkeypatch):
    at = pd.Timestamp("2024-01-31 12:00:00.000000001")
    columns = {"line": pd.Categorical([7]), "animal": ["pandas"], "at": [at], "clock": [time(9)]}
    pd.DataFrame(columns).to_parquet(tmp_path / "pandas")
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"at": [datetime(1950, 1, 1, 0, 0, 0, 1)]}), tmp_path / "spark", **spark)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert read_table(tmp_path / "pandas").rows() == [("7", "pandas", datetime(2024, 1, 31, 12), time(9))]
    assert read_table(tmp_path / "spark").rows() == [(datetime(1950, 1, 1, 0, 0, 0, 1),)]


def test_categories_are_joined_across_batches(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 2)
    (folder := tmp_path / "run [1]").mkdir()
    batches = [pl.DataFrame({"a": list(cells)}, {"a": pl.Categorical}) for cells in ("zyx", "wxv")]
    write_table(batches, folder / "t.parquet")
    column = read_table(folder / "t.parquet")["a"]
    assert (column.dtype, "".join(column), capfd.readouterr().err) == (pl.Categorical, "zyxwxv", "")


def test_numbers_taken_as_text_have_one_spelling(tmp_path):
    save(tmp_path, t={"code": [1e16, 2.5e-7, 1.5]})
    assert read_table(tmp_path / "t", text=["code"])["code"].to_list() == ["1e+16", "2.5e-7", "1.5"]
