"""One view of pandas, polars and pyarrow tables, dictionaries and arrays, a column at a time."""

from collections import Counter
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.origin import Findings, Origin
from nearkin.columns.series import as_series, is_from
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.names import safe_name
from nearkin.wording import counted

_IN_MEMORY = Origin()
_SHORTEST_VECTOR = 4  # beside single values; a shorter list is more likely a slip


class _Columns(NamedTuple):
    """What any library's table comes down to: its labels, its number of rows and a way to get a column."""

    labels: list[Any]
    length: int
    at: Callable[[int], Any]
    """Gives the column at a place, as its library holds it."""

    named: bool = True


class InputTable:
    """A table as a model takes it, from any library.

    Columns are converted only when asked for, so one that the model does not use can hold anything.
    `row_numbers` gives each row's number in its source, from 1, for messages and explanations. A file's
    reader also gives its `origin` and its `findings`.
    """

    def __init__(
        self,
        X: Any,
        row_numbers: Ints | None = None,
        origin: Origin = _IN_MEMORY,
        findings: Findings | None = None,
    ) -> None:
        self._index = X.index if is_from("pandas", X) and X.ndim == 2 else None
        labels, length, self._column, self.named = _open(X)
        self.names = list(map(safe_name, labels))
        self.row_numbers = np.arange(1, length + 1) if row_numbers is None else row_numbers
        self.origin = origin
        self.findings = findings or Findings.of(X)
        self._places = {name: place for place, name in enumerate(self.names)}
        self._repeated: set[str] = set()
        if len(self._places) < len(self.names):
            self._repeated = {name for name, count in Counter(self.names).items() if count > 1}

    @classmethod
    def of(cls, X: Any) -> "InputTable":
        return X if isinstance(X, cls) else cls(X)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, name: str) -> pl.Series:
        return as_series(self.cells(name), name)

    def cells(self, name: str) -> Any:
        """A column as its own library holds it."""
        if name in self._repeated:
            raise InputError(f"Several columns are called {name!r}. Give each its own name.")
        return self._column(self._places[name])

    def declared(self, name: str) -> str | list[object] | None:
        """What the column's type says and its values do not: its levels in order, or "category"."""
        cells = self._column(self._places[name])
        if hasattr(getattr(cells, "dtype", None), "pyarrow_dtype"):
            cells = cells.array.__arrow_array__()
        dtype: Any = cells.type if is_from("pyarrow", cells) else getattr(cells, "dtype", None)
        if isinstance(dtype, pl.Enum):
            return list(dtype.categories)
        if not hasattr(dtype, "ordered"):
            return None
        levels = getattr(dtype, "categories", None)
        if levels is None:
            levels = (cells.combine_chunks() if hasattr(cells, "combine_chunks") else cells).dictionary
        levels = as_series(levels, name)
        if dtype.ordered:
            return list(levels)
        return "category" if levels.dtype.is_numeric() else None

    def is_settled_text(self, name: str) -> bool:
        """Whether a column's reader, or its categorical type in pandas, says that its text is only text."""
        if name in self.findings.text:
            return True
        cells = self.cells(name) if name in self._places else None
        return str(getattr(cells, "dtype", "")) == "category"

    def row_labels(self) -> pl.Series | None:
        """The index of a pandas table."""
        if self._index is None:
            return None
        return as_series(self._index.to_flat_index(), safe_name(self._index.name or "index"))

    def is_reordered(self, values: Any) -> bool:
        """Whether pandas values carry this table's row labels, but in another order."""
        if self._index is None or not is_from("pandas", values) or not hasattr(values, "index"):
            return False
        index = values.index
        return bool(not index.equals(self._index) and index.is_unique and set(index) == set(self._index))


def _open(X: Any) -> _Columns:
    if hasattr(type(X), "nnz"):  # first, since one sparse format is a dict
        raise InputError("X is sparse. Use KNeighborsClassifier or KNeighborsRegressor, or X.toarray().")
    if isinstance(X, Mapping):
        return _open_mapping(X)
    if isinstance(X, pl.DataFrame | pl.LazyFrame):
        require_polars("A polars table")
        frame = X.collect() if isinstance(X, pl.LazyFrame) else X
        return _Columns(frame.columns, frame.height, frame.to_series)
    if is_from("pandas", X) and X.ndim == 2:
        labels = X.columns.tolist()
        return _Columns(labels, len(X), lambda place: X[labels[place]])
    if is_from("pandas", X) and len(X) and isinstance(X.index[0], str):  # one row of a DataFrame
        return _open_mapping({name: [cell] for name, cell in X.items()})
    if is_from("pyarrow", X) and hasattr(X, "column_names"):
        return _Columns(X.column_names, X.num_rows, X.column)
    if isinstance(X, str | PathLike):
        raise InputError(f"X is the name {str(X)!r}, not a table. Read the file with nearkin.read_table.")
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        return _Columns(names, len(X), lambda place: [row.get(names[place]) for row in X])
    return _open_array(X)


def _open_mapping(X: Mapping[Any, Any]) -> _Columns:
    """Columns by name; single values make one row."""
    if X and all(isinstance(cells, dict) for cells in X.values()):  # by row label, from pandas' to_dict()
        rows = dict.fromkeys(label for cells in X.values() for label in cells)
        X = {name: [cells.get(label) for label in rows] for name, cells in X.items()}
    columns = []
    for cells in X.values():
        is_column = hasattr(cells, "__len__") and not isinstance(cells, str | bytes | dict)
        columns.append(cells if is_column else [cells])
    lengths = {len(cells) for cells in columns}
    if len(lengths) <= 1:
        return _Columns(list(X), max(lengths, default=0), columns.__getitem__)
    other_lengths = {}
    for place, (name, cells) in enumerate(zip(X, columns, strict=True)):
        if 1 in lengths and _is_one_vector(cells):  # one row, with embeddings
            columns[place] = [cells]
        else:
            other_lengths[str(name)] = len(cells)
    if set(other_lengths.values()) != {1}:
        raise _uneven(other_lengths)
    return _Columns(list(X), 1, columns.__getitem__)


def _is_one_vector(cells: Any) -> bool:
    """Whether these are numbers, and not all integers. Some may be, since JSON writes 0.0 as 0."""
    if len(cells) < _SHORTEST_VECTOR:
        return False
    types = set(map(type, cells))
    fractional = {found for found in types if issubclass(found, float | np.floating)}
    return bool(fractional) and types - fractional <= {int}


def _uneven(lengths: dict[str, int]) -> InputError:
    """The refusal of a dict whose columns, by name, have these lengths."""
    usual = 1 if 1 in lengths.values() else Counter(lengths.values()).most_common(1)[0][0]
    like = next(name for name, length in lengths.items() if length == usual)
    odd = next(name for name, length in lengths.items() if length != usual)
    as_one_row = " If this is one row with a list in a cell, put the dict in a list." if usual == 1 else ""
    return InputError(
        f"Column {odd!r} has {counted(lengths[odd], 'value')}, but {like!r} has {usual:,}. "
        f"Give each column one value for every row.{as_one_row}"
    )


def _open_array(X: Any) -> _Columns:
    if isinstance(X, np.ndarray) and X.dtype.names:  # a structured array
        return _open_mapping({name: X[name] for name in X.dtype.names})
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}, but a table has rows and columns. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    array = np.asarray(array) if isinstance(array, np.matrix) else array
    labels = [f"x{place}" for place in range(array.shape[1])]
    return _Columns(labels, len(array), lambda place: array[:, place], named=False)
