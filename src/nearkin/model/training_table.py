"""`TrainingTable`: what a model keeps of the table that it was trained on."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.schema import Schema
from nearkin.model.relations import UnusedColumns
from nearkin.model.rows import LabelledRows
from nearkin.model.target import Target
from nearkin.state import State, StateReader, narrowed, texts_to_state

N_BUCKETS = 5
NO_BUCKET = -1
"""That of a row in no group."""


class RowChanges(NamedTuple):
    """How many rows were added and removed since tuning. No row number up to `last_number` is used again."""

    added: int = 0
    removed: int = 0
    last_number: int = 0

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        return cls(*map(state.integer, cls._fields))


_UNCHANGED = RowChanges()


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The training rows, and all that is needed to show them as the user knows them.

    Attributes
    ----------
    target : Target
    schema : Schema
        What each column is, and how to read it from a new table.
    rows : LabelledRows
        The rows that have a label and a weight above 0.
    row_numbers : array of shape (rows,)
        Each one's number in the user's table, from 1.
    ids : polars Series or None
        The user's own names for those rows, as 64-bit integers or text.
    unused : UnusedColumns or None
        Any IDs and ignored columns, for validation to look at. They are not saved.
    changes : RowChanges
    group_buckets : array of shape (rows,), or None
        What links a row to later rows of its group: see `group_buckets`.
    """

    target: Target
    schema: Schema
    rows: LabelledRows
    row_numbers: Ints
    ids: pl.Series | None
    unused: UnusedColumns | None = None
    changes: RowChanges = _UNCHANGED
    group_buckets: Ints | None = None

    def values(self, rows: Ints | None = None) -> pl.DataFrame:
        """The used columns of some or all rows."""
        return self.schema.decode(self.rows.values(slice(None) if rows is None else rows))

    def identify(self, rows: Ints) -> pl.Series:
        """The user's own IDs for some rows, or else their row numbers."""
        return pl.Series("row", self.row_numbers[rows]) if self.ids is None else self.ids.gather(rows)

    def to_state(self) -> State:
        return {
            "target": self.target.to_state(),
            "schema": self.schema.to_state(),
            "rows": self.rows.to_state(),
            "row_numbers": narrowed(self.row_numbers),
            "ids": None if self.ids is None else _ids_to_state(self.ids),
            "changes": self.changes._asdict() if any(self.changes) else None,
            "group_buckets": None if self.group_buckets is None else narrowed(self.group_buckets),
        }

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        target = Target.from_state(state.child("target"))
        schema = Schema.from_state(state.child("schema"))
        rows = LabelledRows.from_state(state.child("rows"), schema.used, len(target.names))
        row_numbers = state.integers("row_numbers", len(rows), low=1)
        ids = _ids_from_state(state.child("ids"), len(rows)) if state.has("ids") else None
        changes = RowChanges.from_state(state.child("changes")) if state.has("changes") else _UNCHANGED
        buckets = None
        if state.has("group_buckets"):
            buckets = state.integers("group_buckets", len(rows), NO_BUCKET, N_BUCKETS - 1)
        return cls(target, schema, rows, row_numbers, ids, changes=changes, group_buckets=buckets)


def _ids_to_state(ids: pl.Series) -> State:
    state: State = {"name": ids.name, "missing": narrowed(ids.is_null().arg_true().to_numpy())}
    if ids.dtype != pl.String:
        return state | {"numbers": narrowed(ids.fill_null(0).to_numpy())}
    return state | texts_to_state(ids.fill_null("").to_list())


def _ids_from_state(state: StateReader, n_rows: int) -> pl.Series:
    name = state.value("name", str)
    if state.has("numbers"):
        ids = pl.Series(name, state.integers("numbers", n_rows))
    else:
        ids = pl.Series(name, state.texts(n_rows), pl.String)
    return ids.scatter(state.integers("missing", None, 0, n_rows - 1), None)
