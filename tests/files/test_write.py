"""Outputs are whole or absent, and users' text never runs in a spreadsheet."""

import csv
import errno
import gzip
import os
from datetime import UTC, date, datetime, timedelta

import openpyxl
import polars as pl
import pytest

from nearkin import InputError
from nearkin.files.excel import write as xlsx
from nearkin.files.write import beside, write_table
from nearkin.output import whole_file
from tests.commands import run_python
from tests.platforms import needs_posix

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-1+cmd|' /C calc'!A0", "-A1"]
HARMLESS = ["-5", "-1.5e-3", "+7", "-1,5", "-1 234,5", "-5%", "-$3", "-", "a=b", "{=A1}", "http://a.example"]
SUFFIXES = ["csv", "csv.gz", "parquet", "xlsx"]


def test_csv_escapes_formulas_and_nothing_else(tmp_path):
    table = pl.DataFrame({"=name": FORMULAS + HARMLESS}).with_columns(
        pl.col("=name").cast(pl.Categorical).alias("^kind$"), number=-1.5
    )
    assert write_table(table, tmp_path / "t.csv") == 2 * len(FORMULAS) + 1
    with (tmp_path / "t.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["'=name", "^kind$", "number"]
    assert rows == [[text, text, "-1.5"] for text in [f"'{text}" for text in FORMULAS] + HARMLESS]


def test_xlsx_has_no_formula_and_alters_no_value(tmp_path):
    texts = [*FORMULAS, "{=A1}", "http://a.example", "007", "1234567890123456789", "1E5"]
    table = pl.DataFrame(
        {"=text": [*texts, "-5", "1.50"], "kept": "12", "long": 2**60 + 1, "day": date(2024, 1, 31)}
    )
    table = table.with_columns(
        old=date(1850, 1, 1), zoned=datetime(2024, 1, 1, tzinfo=UTC), huge=float("inf")
    )
    assert write_table(table, tmp_path / "t.xlsx", untyped=["=text"]) == 0

    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["=text", *texts, "-5", "1.50"]
    assert not any(cell.data_type == "f" or cell.hyperlink for row in sheet for cell in row)
    assert [cell.value for cell in sheet[2]][1:] == [
        "12", str(2**60 + 1), datetime(2024, 1, 31), "1850-01-01", "2024-01-01 00:00:00+00:00", "inf"
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("cells", "numbers", "shown_as"),
    [
        (["7", "-12", "0"], [7, -12, 0], "General"),
        (["2.5", "3", "1e-05"], [2.5, 3, 1e-5], "General"),
        (["242.0", "5.25"], [242, 5.25], "General"),
        (["1.50", "2.25"], [1.5, 2.25], "0.00"),
        (["250.1", "250.10"], None, "General"),
        (["401.9", "250.10"], None, "General"),
        (["3", "3.0"], None, "General"),
        (["250.1", "V45"], None, "General"),
        (["0.5", "0.12345678901234567891"], None, "General"),
    ],
)
def test_a_text_column_becomes_numbers_only_if_no_cell_changes(tmp_path, cells, numbers, shown_as):
    for suffix in ("xlsx", "parquet"):
        write_table([pl.DataFrame({"a": [cell]}) for cell in cells], tmp_path / f"t.{suffix}", untyped=["a"])
    _, *written = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.number_format) for cell in written] == [
        (value, shown_as) for value in numbers or cells
    ]
    assert pl.read_parquet(tmp_path / "t.parquet")["a"].to_list() == (numbers or cells)


def test_xlsx_keeps_gap_words_durations_and_markup(tmp_path):
    table = pl.DataFrame({"n": ["1.5", "NA"], "ran": timedelta(hours=31), "text": "<r><f>1+1</f></r>"})
    write_table(table, tmp_path / "t.xlsx", untyped=["n"])
    _, *rows = openpyxl.load_workbook(tmp_path / "t.xlsx").active.values
    assert rows == [(value, timedelta(hours=31), "<r><f>1+1</f></r>") for value in (1.5, "NA")]


def test_xlsx_refuses_what_it_would_cut(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="characters in a cell"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "t.xlsx")
    monkeypatch.setattr(xlsx, "_ROWS", 3)
    with pytest.raises(InputError, match="at most 2 rows"):
        write_table(pl.DataFrame({"a": [1, 2, 3]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_parquet_makes_numbers_only_of_columns_that_lose_nothing(tmp_path):
    names = ["whole", "real", "id", "word", "typed"]
    batches = [
        pl.DataFrame([row], names, orient="row") for row in (["1"] * 5, ["-2", "2.5", "007", "NA", "2"])
    ]
    write_table(batches, tmp_path / "t.parquet", untyped=names[:4])
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [
        (1, 1.0, "1", "1", "1"),
        (-2, 2.5, "007", "NA", "2"),
    ]


def test_tsv_gzip_and_values_that_no_cell_holds(tmp_path):
    table = pl.DataFrame({"list": [[1, 2]], "bytes": [b"\x01"], "span": [timedelta(hours=1)]})
    write_table(table, tmp_path / "T.TSV.GZ")
    assert gzip.decompress((tmp_path / "T.TSV.GZ").read_bytes()) == b"list\tbytes\tspan\n[1, 2]\t01\tPT1H\n"


def test_a_file_keeps_its_own_column_names():
    joined = beside(pl.DataFrame({"a": [1], "a_2": [2]}), pl.DataFrame({"a": [3], "b": [4]}))
    assert joined.row(0, named=True) == {"a": 1, "a_2": 2, "a_3": 3, "b": 4}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "failure", [InputError("bad row"), KeyboardInterrupt(), OSError(errno.ENOSPC, "full")]
)
def test_a_failure_leaves_the_earlier_file(tmp_path, suffix, failure):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise failure

    path = tmp_path / f"t.{suffix}"
    path.write_text("earlier")
    with pytest.raises(type(failure)):
        write_table(batches(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


@needs_posix
def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    paths = [tmp_path / f"t.{suffix}" for suffix in SUFFIXES]
    for path in paths:
        path.write_text("earlier")
    script = """
import random, resource, sys, polars
from nearkin.files.write import write_table
table = polars.DataFrame({"a": [random.random() for _ in range(5000)]})
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for path in sys.argv[1:]:
    try:
        write_table(table, path)
    except OSError as problem:
        print(problem.filename)
"""
    done = run_python("-B", "-c", script, *paths)
    assert (done.stdout.splitlines(), done.stderr) == (list(map(str, paths)), "")
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "earlier")


@needs_posix
def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    private, link = tmp_path / "private.csv", tmp_path / "link.csv"
    private.touch(0o600)
    link.symlink_to(private)
    with whole_file(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, "new", 0o600)


@needs_posix
def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_table(pl.DataFrame({"a": [1]}), pipe)
        assert (reader.read(), pipe.is_fifo()) == ("a\n1\n", True)
