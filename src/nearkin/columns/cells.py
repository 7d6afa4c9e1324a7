"""A typed column as the model holds it: quantities as floats, and categories as their spellings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.casts import written_out
from nearkin.columns.missing import is_gap
from nearkin.columns.series import as_series, is_from, object_text
from nearkin.names import match_key, tidy

DAY = 86_400  # seconds
FEW_CELLS = 200  # up to here, plain Python is quicker than a call into a library
_ALPHABET = 10  # letters
_KIND_OF_TYPE = {pl.Date: "date", pl.Datetime: "date", pl.Time: "time", pl.Duration: "duration"}


def is_text(series: pl.Series) -> bool:
    return isinstance(series.dtype, pl.String | pl.Categorical | pl.Enum)


def kind_of(dtype: pl.DataType) -> str | None:
    """The kind of quantity that a type holds, if it holds one."""
    return "number" if dtype.is_numeric() else _KIND_OF_TYPE.get(dtype.base_type())


def magnitudes(series: pl.Series) -> Floats:
    """Numbers as they are; dates, times and durations in seconds; NaN for a gap. The result is a copy.

    A zoned moment is counted on its own clock.
    """
    dtype, per_second = series.dtype, 1.0
    if type(dtype) in (pl.Float64, pl.Int64):
        return series.to_numpy().astype(np.float64)
    if isinstance(dtype, pl.Date | pl.Datetime):
        clock = series.dt.replace_time_zone(None) if getattr(dtype, "time_zone", None) else series
        series, per_second = clock.dt.epoch("us"), 1e6
    elif isinstance(dtype, pl.Duration):
        series, per_second = series.dt.total_microseconds(), 1e6
    elif dtype == pl.Time:  # which some releases give as the class, not an instance
        series, per_second = series.to_physical(), 1e9
    else:
        series = series.cast(pl.Float64)
    values: Floats = series.to_numpy() / per_second
    return values


def are_whole(values: Floats, kind: str) -> bool:
    """Whether all numbers are integers, or all dates midnights."""
    units = values[~np.isnan(values)] / (DAY if kind == "date" else 1)
    return bool((units == np.rint(units)).all() and np.abs(units).max(initial=0) < 2.0**63)


def restore(values: Floats, kind: str, whole: bool) -> pl.Series:
    """The inverse of `magnitudes`, but for the zone."""
    series = pl.Series(values, nan_to_null=True)
    if kind == "number":
        return series.cast(pl.Int64, strict=False) if whole else series
    microseconds = (series * 1e6).round().cast(pl.Int64, strict=False)
    if kind == "date":
        moments = microseconds.cast(pl.Datetime("us"))
        return moments.dt.date() if whole else moments
    if kind == "time" and not ((values < 0) | (values >= DAY)).any():
        return (microseconds * 1000).cast(pl.Time)
    return microseconds.cast(pl.Duration("us"))


def as_text(cell: object) -> str:
    """A cell as a category, and empty for a gap. 1.0 is 1, as it was before a gap made its column floats."""
    if type(cell) is str:
        return cell
    if is_gap(cell):
        return ""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell)
    return str(cell).lower() if isinstance(cell, bool) else object_text(cell)


def as_labels(series: pl.Series) -> pl.Series:
    """A column of any type as text, to name classes or rows by."""
    if series.dtype.is_nested() or series.dtype in (pl.Duration, pl.Binary, pl.Object):  # polars cannot
        return pl.Series(series.name, [as_text(cell) or None for cell in series.to_list()], pl.String)
    return written_out(series)


class Spellings(NamedTuple):
    """A column's different cells as text, and which one each row has. The empty text stands for a gap."""

    texts: list[str]
    of_row: Ints

    @classmethod
    def of(cls, cells: Any) -> "Spellings":
        """From a column of any library. Lists, NumPy and pandas need no polars."""
        if isinstance(cells, list | tuple | range):
            return cls._of_objects(cells)
        if isinstance(cells, pl.Series):
            return cls._of_objects(cells.to_list()) if len(cells) <= FEW_CELLS else cls._of_polars(cells)
        if isinstance(cells, np.ndarray):
            return cls._of_array(cells)
        if is_from("pandas", cells):
            return cls._of_pandas(cells)
        return cls.of(as_series(cells, ""))

    @classmethod
    def _of_objects(cls, cells: Sequence[Any]) -> "Spellings":
        try:
            places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:  # a cell that cannot be hashed
            return cls._of_objects([as_text(cell) for cell in cells])
        of_row = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
        return cls([as_text(cell) for cell in places], of_row)

    @classmethod
    def _of_array(cls, cells: np.ndarray[Any, Any]) -> "Spellings":
        if cells.dtype.kind in "Mm":
            cells = cells.astype(f"{cells.dtype.kind}8[us]")  # nanoseconds would be listed as integers
        if len(cells) <= FEW_CELLS or cells.dtype.kind not in "biuf" or hasattr(cells, "mask"):
            return cls._of_objects(cells.tolist())
        distinct, of_row = np.unique(cells, return_inverse=True)
        return cls([as_text(cell) for cell in distinct.tolist()], of_row)

    @classmethod
    def _of_pandas(cls, cells: Any) -> "Spellings":
        if len(cells) <= FEW_CELLS:
            return cls._of_objects(cells.tolist())
        try:
            of_row, distinct = cells.factorize()
        except TypeError:
            return cls._of_objects(cells.tolist())
        return cls(["", *map(as_text, distinct.tolist())], of_row + 1)  # pandas gives a gap the code -1

    @classmethod
    def _of_polars(cls, series: pl.Series) -> "Spellings":
        if is_text(series) or series.dtype == pl.Boolean:
            series = series.cast(pl.String).fill_null("")
            distinct = series.unique()
            of_row = series.cast(pl.Enum(distinct)).to_physical()
        else:
            distinct = series.unique().sort()  # with null first
            of_row = series.rank("dense").fill_null(0) - int(not series.has_nulls())
        return cls([as_text(cell) for cell in distinct.to_list()], of_row.to_numpy().astype(np.intp))

    def without(self, is_gap_text: Callable[[str], bool]) -> "Spellings":
        """The same column, with a gap in place of each text that passes a test."""
        return Spellings(["" if is_gap_text(text) else text for text in self.texts], self.of_row)

    def counts(self) -> list[int]:
        """How many rows have each text."""
        return np.bincount(self.of_row, minlength=len(self.texts)).tolist()  # type: ignore[no-any-return]

    def commonest(self, key: Callable[[str], str]) -> dict[str, str]:
        """The most frequent spelling of each category, by key and in the keys' order."""
        chosen: dict[str, str] = {}
        for _, text in sorted(zip([-count for count in self.counts()], self.texts, strict=True)):
            chosen.setdefault(key(text), text)
        return {name: chosen[name] for name in sorted(chosen) if name}

    def case_matters(self) -> bool:
        """Whether these are genotypes (AA, Aa, aa) or an alphabet in both cases, not careless typing."""
        if any(len(tidy(text)) > 2 for text in self.texts):
            return False
        exact = set(map(tidy, self.texts)) - {""}
        caseless = set(map(match_key, exact))
        if all(len(text) == 1 for text in exact):
            return len(exact) - len(caseless) >= _ALPHABET
        return len(exact) > len(caseless) and all(text[0] * 2 == text for text in caseless)
