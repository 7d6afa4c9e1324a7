"""Tables out: CSV, TSV, Parquet or xlsx, batch by batch, with text that no spreadsheet will run."""

import glob
import gzip
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from nearkin.columns.missing import GAPS
from nearkin.columns.notation import Notation
from nearkin.errors import InputError
from nearkin.files.number_columns import NumberColumn, number_types
from nearkin.files.old_polars import shared_categories
from nearkin.files.source import unique_names
from nearkin.forks import require_polars
from nearkin.output import ByteSink, standard_output, whole_file
from nearkin.threads import in_background

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")

_FORMULA = r"^(?:[\t\r]|\s*(?:[=@]|[+\-][0-9.]*[^0-9.]))"
# A sign before figures alone cannot call a function or name a cell; nor can a dash that stands for a gap.
_HARMLESS = r"^ *[+\-](?:[$€£¥]? ?[0-9.,][0-9.,'\p{Zs}]*(?:[eE][+\-]?[0-9]+)?[%$€£¥]?|-*) *$"


def check_format(path: str | os.PathLike[str]) -> str:
    """Return the suffix that decides the format. Standard output ("-"), pipes and devices take CSV."""
    if str(path) == "-" or (Path(path).exists() and not Path(path).is_file()):
        return ".csv"
    for suffix in SUFFIXES:
        if str(path).lower().endswith(suffix):
            return suffix
    raise InputError(
        f"Cannot tell which format to write {path} in. End its name with .csv, .parquet or .xlsx."
    )


def beside(cells: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """Put new columns after a file's own. The file's keep their names; a new one that clashes is numbered."""
    names = unique_names([*cells.columns, *added.columns])[cells.width :]
    return cells.hstack([column.alias(name) for column, name in zip(added, names, strict=True)])


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame],
    path: str | os.PathLike[str],
    untyped: Collection[str] = (),
    notation: Callable[[], Notation] = Notation,
) -> int:
    """Write a table, or one or more batches of it, whole or not at all, in the format that `path` ends in.

    The `untyped` columns are text only because their file had no types; formats that have them get a
    column as numbers if that changes none of its cells. `notation` gives that file's, and is called after
    the last batch, which may be the one to show it.

    Return the number of CSV cells that were given a leading apostrophe to keep them from running as formulas.
    """
    require_polars("Writing a table")
    batches = iter([table] if isinstance(table, pl.DataFrame) else table)
    suffix = check_format(path)
    if str(path) == "-":
        with standard_output() as sink:
            return _write_delimited(batches, sink, ",")
    with whole_file(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(batches, scratch, untyped, notation)
            return 0
        if suffix == ".xlsx":
            _write_workbook(batches, scratch, untyped, notation)
            return 0
        with gzip.GzipFile(scratch, "wb", 6, mtime=0) if ".gz" in suffix else scratch.open("wb") as stream:
            return _write_delimited(batches, stream, "\t" if ".tsv" in suffix else ",")


def _write_delimited(batches: Iterator[pl.DataFrame], stream: ByteSink, separator: str) -> int:
    def write(batch: pl.DataFrame) -> int:
        batch, escaped = _escaped(_flat(batch))
        # Written through Python, whose errors say which of a closed pipe and a full disk it was.
        stream.write(batch.write_csv(include_header=False, separator=separator).encode())
        return escaped

    first = next(batches)
    escaped = write(pl.DataFrame([[name or None for name in first.columns]], orient="row"))
    batch: pl.DataFrame | None = first
    while batch is not None:
        with in_background(write, batch) as writing:  # while the next batch is made
            batch = next(batches, None)
            escaped += writing.result()
    return escaped


def _escaped(batch: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before each cell that a spreadsheet would run. Also return how many there were."""
    count = 0
    for suspects in batch.select(pl.col(pl.String).str.contains(_FORMULA)):
        if suspects.any():
            cells = batch[suspects.name]
            risky = suspects & ~cells.str.contains(_HARMLESS)
            batch = batch.with_columns(("'" + cells).zip_with(risky, cells).alias(cells.name))
            count += int(risky.sum())
    return batch, count


def _flat(batch: pl.DataFrame, keep: Collection[type[pl.DataType]] = ()) -> pl.DataFrame:
    """Number the columns, since polars takes a name such as ^a$ for a pattern, and make each fit in cells."""
    columns = [column.alias(str(place)) for place, column in enumerate(batch)]
    return pl.DataFrame([column if type(column.dtype) in keep else _as_cells(column) for column in columns])


def _as_cells(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_nested():
        return pl.Series(
            column.name, [None if item is None else str(item) for item in column.to_list()], pl.String
        )
    return column


def _write_parquet(
    batches: Iterator[pl.DataFrame], scratch: Path, untyped: Collection[str], notation: Callable[[], Notation]
) -> None:
    # polars cannot append to a Parquet file, but it can stream many files into one.
    watched = {name: NumberColumn() for name in untyped}
    parts, names = _spool(batches, scratch, watched)
    numbers = [
        watched[name].as_numbers(pl.nth(names.index(name)), dtype)
        for name, dtype in number_types(watched, notation()).items()
    ]
    try:
        with shared_categories():
            spooled = pl.scan_ipc([glob.escape(str(part)) for part in parts])
            spooled.with_columns(numbers).sink_parquet(scratch)
    except pl.exceptions.ComputeError as problem:  # how polars reports a full disk
        raise OSError(str(problem)) from problem


def _write_workbook(
    batches: Iterator[pl.DataFrame], scratch: Path, untyped: Collection[str], notation: Callable[[], Notation]
) -> None:
    from nearkin.files.excel.write import within_limits, write_xlsx

    watched = {name: NumberColumn(GAPS) for name in untyped}  # a sheet can hold NA among numbers
    parts, names = _spool(within_limits(batches, scratch), scratch, watched)
    decimals = {name: watched[name].fixed_decimals for name in number_types(watched, notation())}
    spooled = (_flat(pl.read_ipc(part.read_bytes()), keep=[pl.Duration]) for part in parts)
    write_xlsx(names, spooled, scratch, decimals)


def _spool(
    batches: Iterator[pl.DataFrame], scratch: Path, watched: Mapping[str, NumberColumn]
) -> tuple[list[Path], list[str]]:
    """Save the batches beside `scratch`, since a column's type is known only after the last.

    Return their files and the columns' names.
    """
    parts = []
    for number, batch in enumerate(batches):
        for name, column in watched.items():
            column.watch(batch[name].alias(""))
        parts.append(scratch.with_name(f"{number}.arrow"))
        with parts[-1].open("wb") as stream:
            batch.write_ipc(stream, compression="lz4")
    return parts, batch.columns
