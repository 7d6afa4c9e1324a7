"""Tables out as Excel workbooks."""

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from nearkin.columns.missing import GAPS
from nearkin.errors import InputError

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits
_WHOLE = 10**15  # from which it rounds whole numbers
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_NARROWEST, _MOMENT_WIDTH, _WIDEST = 11, 20, 40  # of a column, in characters


def within_limits(batches: Iterable[pl.DataFrame], path: Path) -> Iterator[pl.DataFrame]:
    """Pass the batches on, and refuse the table as soon as it outgrows a sheet."""
    rows = 1
    for batch in batches:
        rows += len(batch)
        _check(path, batch.width <= _COLUMNS, f"{_COLUMNS:,} columns")
        _check(path, rows <= _ROWS, f"{_ROWS - 1:,} rows")
        yield batch


def write_xlsx(
    names: Sequence[str], batches: Iterator[pl.DataFrame], path: Path, numbers: Mapping[str, int]
) -> None:
    """Write a sheet in which text is text, never a formula or a link, as is whatever Excel would alter.

    `numbers` are the text columns to write as numbers, each with the decimals to show, or 0 for any. Their
    only mark is the decimal one, a point or a comma.
    """
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    styles = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _FORMATS.items()}
    number_styles = {
        names.index(name): book.add_format({"num_format": "0." + "0" * decimals}) if decimals else None
        for name, decimals in numbers.items()
    }
    sheet = book.add_worksheet()
    try:
        first = next(batches)
        _write_header(sheet, names, first.dtypes, book.add_format({"bold": True}))
        rows = (row for batch in chain([first], batches) for row in batch.iter_rows())
        for line, row in enumerate(rows, 1):
            for place, value in enumerate(row):
                if value is None:
                    continue
                if place in number_styles and value not in GAPS:
                    sheet.write_number(line, place, float(value.replace(",", ".")), number_styles[place])
                elif _write_cell(sheet, line, place, value, styles):
                    _check(path, False, f"{_CHARACTERS:,} characters in a cell")
        book.close()
    except FileCreateError as problem:
        raise problem.args[0] from None
    finally:
        sheet.row_data_fh.close()


def _write_header(sheet: Any, names: Sequence[str], kinds: Sequence[pl.DataType], style: Any) -> None:
    sheet.freeze_panes(1, 0)
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        width = max(len(name) + 2, _MOMENT_WIDTH if kind == pl.Datetime else _NARROWEST)
        sheet.set_column(place, place, min(width, _WIDEST))
        sheet.write_string(0, place, name, style)


def _write_cell(sheet: Any, line: int, place: int, value: Any, styles: dict[type, Any]) -> Any:
    """Write a value as its own type if Excel can hold it, or else as text. Return true if it did not fit."""
    kind = type(value)
    if kind is bool:
        return sheet.write_boolean(line, place, value)
    if _is_exact_number(value):
        return sheet.write_number(line, place, value)
    if kind in styles and _is_exact_moment(value):
        return sheet.write_datetime(line, place, value, styles[kind])
    return sheet.write_string(line, place, str(value))


def _is_exact_number(value: object) -> bool:
    if isinstance(value, Decimal):
        return abs(value) < _WHOLE and Decimal(repr(float(value))) == value
    return (
        math.isfinite(value) if isinstance(value, float) else isinstance(value, int) and abs(value) < _WHOLE
    )


def _is_exact_moment(value: Any) -> bool:
    """Excel has no time zones, no negative durations, and no reliable calendar before March 1900."""
    if isinstance(value, datetime.timedelta):
        return value >= datetime.timedelta(0)
    return getattr(value, "year", 2000) > 1900 and not getattr(value, "tzinfo", None)


def _check(path: Path, fits: bool, limit: str) -> None:
    if not fits:
        raise InputError(f"{path.name}: Excel holds at most {limit}. Write .csv or .parquet instead.")
