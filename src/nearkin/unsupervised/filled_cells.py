"""Writing fills into a user's table, in its own library, types and notation. No other cell is touched."""

import re
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.casts import categories_as_text
from nearkin.columns.cells import is_text
from nearkin.columns.column import gaps
from nearkin.columns.dataframes import InputTable
from nearkin.columns.notation import Notation
from nearkin.columns.numbers import CURRENCY
from nearkin.columns.series import as_series, is_from
from nearkin.unsupervised.impute import Fill

_ORNAMENTS = re.compile(rf"\s*-?({CURRENCY} ?)?.*?( ?(?:{CURRENCY}|%))?\s*", re.S)


def filled_series(cells: pl.Series, fill: Fill, known_cells: pl.Series, notation: Notation) -> pl.Series:
    """A column with its gaps filled. `known_cells` are those of the table that was learned from."""
    new = _new_cells(cells, fill, known_cells, notation)
    if cells.dtype != new.dtype:
        cells = cells.cast(new.dtype, strict=False)
    places = np.arange(len(cells))
    places[fill.rows] = len(cells) + np.arange(len(new))
    joined = pl.concat([categories_as_text(cells), categories_as_text(new).alias(cells.name)])
    return joined.gather(places).cast(cells.dtype)


def filled_table(
    X: Any, table: InputTable, fills: Mapping[str, Fill], known_cells: Mapping[str, Any], notation: Notation
) -> Any:
    """A copy of `X` with its gaps filled. `table` is its view, and both mappings are by its names."""
    filled = {}
    for name, fill in fills.items():
        cells, known = table.cells(name), known_cells[name]
        if (
            fill.are_known
            and is_from("pandas", cells)
            and str(cells.dtype) == str(getattr(known, "dtype", ""))
        ):
            donors = _donors(fill, as_series(known, name))
            column = _pandas_with(cells, fill.rows, getattr(known, "array", known)[donors])
        else:
            series = filled_series(table[name], fill, as_series(known, name), notation)
            column = _as_before(cells, series, fill.rows)
        filled[table.names.index(name)] = column
    return _with_columns(X, table, filled)


def _new_cells(cells: pl.Series, fill: Fill, known_cells: pl.Series, notation: Notation) -> pl.Series:
    """The fills in the column's type, or in their own if it is blank or cannot hold them."""
    is_blank = len(fill.rows) == len(cells)
    if fill.are_known and (cells.dtype == known_cells.dtype or is_blank):
        return known_cells.gather(_donors(fill, known_cells))
    new = fill.column.decode(fill.values)
    if fill.column.kind == "number" and is_text(cells):
        new = _as_written(fill, known_cells, notation)
    elif fill.column.zone and fill.column.kind == "date":
        new = new.cast(pl.Datetime("us")).dt.replace_time_zone(fill.column.zone, ambiguous="earliest")
    if is_blank and not cells.dtype.is_float():
        return new
    converted = new.cast(cells.dtype, strict=False)
    loses_fractions = new.dtype.is_float() and cells.dtype.is_integer()
    return new if converted.has_nulls() or loses_fractions else converted


def _donors(fill: Fill, known_cells: pl.Series) -> Ints:
    """For each fill, a known row that has its value, in the commonest spelling."""
    rows = np.flatnonzero(np.isin(fill.known, fill.values))
    spellings = known_cells.gather(rows).cast(pl.String) if is_text(known_cells) else ""
    found = pl.DataFrame({"row": rows, "value": fill.known[rows], "spelling": spellings})
    found = found.group_by("value", "spelling").agg(pl.col("row").min(), pl.len())
    found = found.sort("value", "len", "spelling", descending=[False, True, False])
    return found["row"].to_numpy()[found["value"].to_numpy().searchsorted(fill.values)].astype(np.intp)


def _as_written(fill: Fill, known_cells: pl.Series, notation: Notation) -> pl.Series:
    """Numbers as text, with the column's decimal mark, fewest decimals and any currency or percent sign."""
    known = known_cells.filter(pl.Series(~gaps(fill.known))).cast(pl.String)
    ornaments = _ORNAMENTS.fullmatch(str(known.max()))
    assert ornaments is not None
    before, after = ornaments.groups("")
    scale = 100 if fill.column.percent else 1
    after = after or "%" * (scale == 100)
    mark = notation.decimal or "."
    decimals = known.str.extract(f"[{mark}]([0-9]+)").str.len_bytes().fill_null(0)
    fewest_decimals = int(decimals.to_numpy().min())

    def written(value: float) -> str:
        digits = np.format_float_positional(abs(value) * scale, 15, fractional=False, trim="-")
        whole, _, fraction = digits.partition(".")
        fraction = fraction.ljust(fewest_decimals, "0")
        return f"{'-' * (value < 0)}{before}{whole}{mark if fraction else ''}{fraction}{after}"

    return pl.Series([written(value) for value in fill.values.tolist()], dtype=pl.String)


def _as_before(cells: Any, filled: pl.Series, rows: Ints) -> Any:
    """A filled column as its own library holds it. Only `rows` are taken from `filled`."""
    if isinstance(cells, pl.Series):
        return filled.alias(cells.name)
    if is_from("pyarrow", cells):
        return _arrow_like(cells, filled)
    new = filled.gather(rows).to_list()
    if is_from("pandas", cells):
        return _pandas_with(cells, rows, new)
    if isinstance(cells, np.ndarray):
        fits = cells.dtype.kind == "O" or filled.dtype.is_numeric() or filled.dtype.is_temporal()
        array = cells.copy() if fits else cells.astype(object)
        array[rows] = new
        return array
    items = list(cells)
    for row, cell in zip(rows.tolist(), new, strict=True):
        items[row] = cell
    return items


def _arrow_like(cells: Any, filled: pl.Series) -> Any:
    """A filled column in the pyarrow type of `cells`, if it fits. A dictionary keeps its levels."""
    if filled.dtype != as_series(cells, "").dtype:
        return filled.to_arrow()
    if hasattr(cells.type, "ordered") and is_text(filled):
        whole = cells.combine_chunks() if hasattr(cells, "combine_chunks") else cells
        levels = [*whole.dictionary.to_pylist(), *filled.drop_nulls().unique(maintain_order=True)]
        filled = filled.cast(pl.String).cast(pl.Enum(list(dict.fromkeys(levels))))
    return filled.to_arrow().cast(cells.type)


def _pandas_with(cells: Any, rows: Ints, new: Sequence[Any]) -> Any:
    """A copy of a pandas column with new cells in some rows. Its type widens only if it cannot hold them."""
    cells = cells.copy()
    if str(cells.dtype) == "category":
        new = list(new)
        cells = cells.cat.add_categories(
            [cell for cell in dict.fromkeys(new) if cell not in cells.cat.categories]
        )
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):  # pandas 2 warns where 3 raises
            cells.iloc[rows] = new
    except (TypeError, ValueError, FutureWarning):
        cells = cells.astype(object)
        cells.iloc[rows] = list(new)
        return cells.infer_objects()
    return cells


def _with_columns(X: Any, table: InputTable, filled: Mapping[int, Any]) -> Any:
    """A copy of `X` with other columns in some places."""
    if isinstance(X, pl.DataFrame | pl.LazyFrame):
        frame = X.collect() if isinstance(X, pl.LazyFrame) else X.clone()
        for place, column in filled.items():
            frame.replace_column(place, column)
        return frame
    if is_from("pandas", X) and X.ndim == 2:
        X = X.copy()
        for place, column in filled.items():
            X.isetitem(place, column)
        return X
    if is_from("pyarrow", X):
        for place, column in filled.items():
            X = X.set_column(place, X.field(place).with_type(column.type), column)
        return X
    columns = [filled.get(place, table.cells(name)) for place, name in enumerate(table.names)]
    if not table.named:
        array = np.column_stack(columns)
        is_numeric = array.dtype == object and all(isinstance(cell, Real) for cell in array.flat)
        return array.astype(np.float64) if is_numeric and not isinstance(X, np.ndarray) else array
    if isinstance(X, list | tuple):
        return [dict(zip(table.names, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return dict(zip(table.names, columns, strict=True))
