"""Reading how rows are related: which belong to one group, and when each happened."""

import copy
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.cells import Spellings
from nearkin.columns.column import QUANTITIES, Column, Values
from nearkin.columns.dataframes import InputTable
from nearkin.columns.dates import ISO_MONTH
from nearkin.columns.infer import DeclaredKind, infer_schema
from nearkin.columns.missing import MARKS
from nearkin.errors import InputError
from nearkin.forks import polars_works
from nearkin.lazy import lazy_property
from nearkin.names import match_key

_MOST_UNUSED = 50
_MOSTLY_DISTINCT = 0.95  # text with this many values a row is no column of groups
_MONTH = re.compile(ISO_MONTH)


class ColumnValues(NamedTuple):
    """A column of the training rows, used or not. `is_feature` says whether the model compares it."""

    column: Column
    values: Values
    is_feature: bool
    is_ignored: bool = False


def group_key(text: str) -> str:
    """What the cells of one group have in common. It is empty for a row in none."""
    return "" if text.strip() in MARKS else match_key(text)


def group_codes(cells: pl.Series) -> Ints:
    """A code for each row's group, whatever the order of the rows; -1 for a row in none."""
    spellings = Spellings.of(cells)
    keys = list(map(group_key, spellings.texts))
    code_of = {key: code for code, key in enumerate(sorted({"", *keys}), -1)}
    return np.array([code_of[key] for key in keys], np.intp)[spellings.of_row]


def own_groups(groups: Ints, order: Ints) -> Ints:
    """Give each row that is in no group one to itself, in the given order of the rows."""
    alone = order[groups[order] < 0]
    groups = groups.copy()
    groups[alone] = groups.max() + 1 + np.arange(len(alone))
    return groups


def dates_of(column: Column, values: Values) -> Floats | None:
    """Seconds since 1970 with NaN for a gap, if the column holds dates, or months such as 2021-01."""
    if column.kind == "date":
        return values
    if not column.levels or not all(map(_MONTH.fullmatch, column.levels)):
        return None
    try:
        starts = np.array(column.levels, "datetime64[s]").astype(np.float64)
    except ValueError:  # such as the season 2019-20
        return None
    return np.where(values >= 0, starts[values.clip(0)], np.nan)


def typed_column(
    table: InputTable, name: str, rows: Ints, kind: DeclaredKind | None
) -> tuple[Column, Values | None]:
    """What a column would be if it were a feature, and its values in some rows. A constant has none."""
    schema, values = infer_schema(
        table, [name], rows=rows, kinds=None if kind is None else {name: kind}, all_wanted=True
    )
    return schema.columns[0], values[0] if values else None


def read_moments(column: Column, values: Values | None) -> tuple[Floats, bool]:
    """The values of a column that the user has named as the time, and whether they are dates."""
    if values is not None and (dates := dates_of(column, values)) is not None:
        moments, are_dates = dates, True
    elif values is not None and column.kind == "ordered":
        moments, are_dates = np.where(values >= 0, values, np.nan), False
    elif values is None or column.kind in QUANTITIES:
        moments, are_dates = np.empty(0) if values is None else values, False
    else:
        raise InputError(
            f"Column {column.name!r} is given as the time, but holds neither dates nor numbers. "
            "Name another, or list its levels in order as its kind."
        )
    if len(np.unique(moments[~np.isnan(moments)])) < 2:
        raise InputError(
            f"Column {column.name!r} is given as the time, but no row is later than another. Name a column "
            "with two times or more."
        )
    return moments, are_dates


class UnusedColumns:
    """The training table's IDs and ignored columns, among which validation looks for groups and dates.

    Making one only copies the cells, so that `fit` does not wait. They are typed on first use. They are never
    saved, and a pickle keeps only which rows are alike and which are earlier.
    """

    def __init__(self, table: InputTable, columns: Iterable[Column], rows: Ints) -> None:
        n_named = Counter(table.names)
        once = {column.name: column for column in columns if n_named[column.name] == 1}
        self._columns = [once[name] for name in sorted(once)[:_MOST_UNUSED]]
        cells = {column.name: copy.copy(table.cells(column.name)) for column in self._columns}
        self._table = InputTable(cells, table.row_numbers, table.origin, table.findings)
        self._rows = rows

    @lazy_property
    def typed(self) -> list[ColumnValues]:
        """Those that could be groups or dates."""
        found = []
        for column in self._columns:
            try:
                typed, values = self._type(column.name)
            except InputError:  # a column that is not used may hold anything
                continue
            if values is not None:
                found.append(ColumnValues(typed, values, is_feature=False, is_ignored=column.ignored))
        return found

    def cells(self, name: str) -> pl.Series | None:
        """A column's cells in the training rows, if it is among these and has not been through a pickle."""
        is_held = "_table" in vars(self) and name in self._table.names
        return self._table[name].gather(self._rows) if is_held else None

    def _type(self, name: str) -> tuple[Column, Values | None]:
        schema, values = infer_schema(self._table, [name], rows=self._rows)
        column = schema.columns[0]
        if values:
            return column, values[0]
        cells = self._table[name].gather(self._rows)
        if column.kind not in ("id", "text") or cells.n_unique() > _MOSTLY_DISTINCT * cells.count():
            return column, None
        return Column(name, "id"), group_codes(cells)

    def __getstate__(self) -> dict[str, Any]:
        typed = self.typed if "typed" in vars(self) or polars_works() else []
        return {"typed": [_anonymous(found) for found in typed]}


def _anonymous(found: ColumnValues) -> ColumnValues:
    """The same, with ranks in place of numbers, no names of levels, and dates counted from the first."""
    column, values = Column(found.column.name, found.column.kind), found.values
    if (dates := dates_of(found.column, values)) is not None:
        column, values = replace(column, kind="date"), dates - np.nanmin(dates)
    elif values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nan, np.unique(values, return_inverse=True)[1])
    return found._replace(column=column, values=values)
