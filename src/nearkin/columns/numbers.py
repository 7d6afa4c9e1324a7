"""Numbers as people write them: 1,234.5 and 1.234,5, 1 234,5, $12, 15%, (3) and 3-."""

import math
import re
from collections.abc import Sequence

import polars as pl

from nearkin.columns.missing import GAPS

CURRENCY = "[$€£¥₹]"

EXACT_INTEGERS = 2**53
"""The size below which a float holds every integer."""

PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?|e-[0-9]{1,2})?$"
"""Text that a number can stand for with no loss: not 007, and no more whole digits than a float holds."""

GROUPED_BY_POINT = re.compile(r"^[-+]?(?:[1-9][0-9]{0,2}\.[0-9]{3}|[0-9]+(?:[eE][-+]?[0-9]+)?)$")
"""A number as a program writes it, which can also be read with a decimal comma: 1.234 or 56."""

_ORNAMENT = r"[^-+0-9.,eE]|-$"
_LOOKALIKES = {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\uff0e": ".", "\uff0c": ",", "\uff0d": "-"} | {
    chr(0xFF10 + digit): str(digit) for digit in range(10)
}


def first_cells(cells: pl.Series) -> list[str]:
    """The top of a column, without its gaps. A look at it in Python spares most columns a full pass."""
    return [cell for cell in cells.head(16).to_list() if cell and cell not in GAPS]


def read_plain(cells: pl.Series) -> pl.Series | None:
    """The quick way, for a column in which every cell is a gap or a number as a program would write it.

    None if the column has any other cell.
    """
    first = first_cells(cells)
    if first and not any(map(str.isdigit, first[0])):
        return None
    if not any("." in cell for cell in first) and (whole := _cast(cells, pl.Int64)) is not None:
        return whole
    values = _cast(cells, pl.Float64)
    if values is None or math.isfinite(values.sum()):
        return values
    return None if values.is_infinite().any() else values.fill_nan(None)


def plain_readings(cells: pl.Series, values: pl.Series, marks: Sequence[str]) -> dict[str, pl.Series]:
    """The readings of cells from which `read_plain` gave `values`, by each decimal mark that fits."""
    if values.dtype.is_integer():
        return dict.fromkeys(marks, values)
    if "." not in marks:
        return {}
    if "," in marks and _points_may_group(cells, values):
        whole = read_plain(cells.str.replace(".", "", literal=True))
        return {".": values, ",": values if whole is None else whole}
    return {".": values}


def _points_may_group(cells: pl.Series, values: pl.Series) -> bool:
    """Whether every point could separate thousands."""
    if not all(map(GROUPED_BY_POINT.match, first_cells(cells))):
        return False
    return bool(cells.filter(values.is_not_null()).str.contains(GROUPED_BY_POINT.pattern).all())


def _cast(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The cells as `dtype`, or None if one that is not a gap will not convert."""
    values = cells.cast(dtype, strict=False)
    if values.null_count() > cells.null_count():
        failed = cells.filter(values.is_null()).drop_nulls()
        if failed[0] not in GAPS or not GAPS.issuperset(failed.unique().head(len(GAPS) + 1).to_list()):
            return None
    return values


def read_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Read trimmed cells with the given decimal mark. What is not a finite number so written becomes null."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    # Groups of three after the first; in India, of two before the last.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    number = rf"^[-+]?(?:(?:[0-9]+|{grouped})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?$"
    text, percent = cells, None
    has_ornament = text.str.contains(_ORNAMENT).any()
    if has_ornament:  # words are no numbers, and what is left without them may be plain
        text = text.set(text.str.contains("[a-df-zA-DF-Z]").fill_null(False), None)
        has_ornament = text.str.contains(_ORNAMENT).any()
    if has_ornament:
        text = _without_ornament(text)
        percent = text.str.ends_with("%")
        text = text.str.replace(" ?%$", "")
    text = text.set(~text.str.contains(number).fill_null(False), None)
    text = text.str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
    if percent is not None and percent.any():
        text = (text + "e-2").zip_with(percent, text)  # dividing would round a second time
    if (whole := _cast(text, pl.Int64)) is not None:
        return whole
    values = text.cast(pl.Float64, strict=False)
    return values.set(values.is_infinite().fill_null(False), None)


def _without_ornament(cells: pl.Series) -> pl.Series:
    """ASCII signs and digits, no currency, and a leading minus in place of brackets or a trailing one."""
    text = cells.str.replace_many(_LOOKALIKES).str.replace_all(r"\p{Zs}", " ")
    text = text.str.replace(rf"^([-+(]?) ?{CURRENCY} ?| ?{CURRENCY}$", "$1").str.strip_chars()
    return text.str.replace(r"^\(([^-]*)\)$|^([^-]*)-$", "-$1$2")


def currencies(cells: pl.Series) -> list[str]:
    """The different currency signs in a column."""
    return sorted(cells.str.extract(f"({CURRENCY})").drop_nulls().unique())
