"""Which columns of a text file can be written as numbers without changing a cell."""

from collections.abc import Collection, Mapping

import polars as pl

from nearkin.columns.notation import DECIMAL_MARKS, Notation
from nearkin.columns.numbers import PLAIN_NUMBER

_FLOAT_DIGITS = 17  # of a float written in full
_EXPONENT = -1  # stands among the counts of decimals for a cell such as 1e-5
_WHOLE_OR_THOUSANDS = r"^-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
# As in 8,4 or 0,125 or €1.234,50, where the comma cannot separate thousands.
_DECIMAL_COMMA = r"^[^\w,]*(?:0,[0-9]+|[0-9][0-9.]*,(?:[0-9]{1,2}|[0-9]{4,}))[^\w,]*$"


class NumberColumn:
    """Watches a column of text batch by batch, to tell whether numbers could stand for all of its cells.

    They can if every cell is a plain number and none has zeros at its end that mean something, as in the
    codes 250.1 and 250.10. Such zeros mean nothing if every cell has equally many decimals. A mark
    must be the file's decimal mark: where that is a comma, 8,4 is a plain number, and 80.400 is not.
    """

    def __init__(self, gaps: Collection[str] = ()) -> None:
        self._gaps = list(gaps)
        self._is_plain = True
        self._decimals: set[int] = set()  # how many the cells have
        self._has_point_zero = False  # as in 3.0, which is how programs write a whole float
        self._has_padding = False  # as in 2.50
        self._marks: set[str] = set()
        self._may_be_thousands = True  # whether every point could separate them
        self.shows_decimal_comma = False

    def watch(self, cells: pl.Series) -> None:
        if not self._is_plain or cells.dtype != pl.String:
            self._is_plain = False
            return
        cells = cells.filter(~cells.is_in(self._gaps)) if self._gaps else cells
        marks = {mark for mark in DECIMAL_MARKS if cells.str.contains(mark, literal=True).any()}
        self._marks |= marks
        if "." in marks and self._may_be_thousands:
            self._may_be_thousands = bool(cells.str.contains(_WHOLE_OR_THOUSANDS).all())
        if "," in marks:
            self.shows_decimal_comma |= bool(cells.str.contains(_DECIMAL_COMMA).any())
            cells = cells.str.replace(",", ".", literal=True)
        self._is_plain = bool(cells.str.contains(PLAIN_NUMBER).all()) and _fit_floats(cells)
        if self._is_plain:
            decimals = cells.str.extract(r"\.([0-9]+)").str.len_bytes().fill_null(0)
            self._decimals.update(decimals.filter(cells.is_not_null()).unique())
            self._has_point_zero |= bool(cells.str.ends_with(".0").any())
            self._has_padding |= bool(cells.str.contains(r"\.[0-9]+0$").any())
            if cells.str.contains("[eE]").any():
                self._decimals.add(_EXPONENT)

    def dtype(self, decimal: str | None, points_are_decimal: bool) -> type[pl.DataType] | None:
        """The type of number that loses nothing, if any, given the file's `decimal` mark if that is known.

        `points_are_decimal` says how to take a column such as 80.400, which does not show that itself.
        """
        if not self._is_plain or not self._marks_are_decimal(decimal, points_are_decimal):
            return None
        if self._has_padding and len(self._decimals) > 1:
            return None
        if self._has_point_zero and 0 in self._decimals:  # 3 beside 3.0
            return None
        return pl.Int64 if self._decimals <= {0} else pl.Float64

    @property
    def fixed_decimals(self) -> int:
        """How many decimals must be shown for the cells to look as they did; 0 if any number will do."""
        return max(self._decimals) if self._has_padding else 0

    def as_numbers(self, cells: pl.Expr, dtype: type[pl.DataType]) -> pl.Expr:
        """The watched column in its `dtype`."""
        return (cells.str.replace(",", ".", literal=True) if "," in self._marks else cells).cast(dtype)

    def _marks_are_decimal(self, decimal: str | None, points_are_decimal: bool) -> bool:
        if "," in self._marks:
            return decimal == "," and "." not in self._marks
        if "." in self._marks and self._may_be_thousands:
            return points_are_decimal
        return True


def number_types(watched: Mapping[str, NumberColumn], notation: Notation) -> dict[str, type[pl.DataType]]:
    """By name, the type of each column that can be numbers.

    The `notation` comes only from the columns that a command used, so the others may cast doubt on a point.
    """
    hints_at_comma = notation.separator == ";" or any(each.shows_decimal_comma for each in watched.values())
    points_are_decimal = notation.decimal == "." or (notation.decimal is None and not hints_at_comma)
    types = {name: column.dtype(notation.decimal, points_are_decimal) for name, column in watched.items()}
    return {name: dtype for name, dtype in types.items() if dtype is not None}


def _fit_floats(cells: pl.Series) -> bool:
    """Whether no cell has more significant digits than a float that is written in full."""
    long = cells.filter(cells.str.len_bytes() > _FLOAT_DIGITS)
    digits = long.str.replace(r"[eE].*", "").str.replace_all(r"[-.]", "").str.strip_chars("0").str.len_bytes()
    return bool((digits <= _FLOAT_DIGITS).all())
