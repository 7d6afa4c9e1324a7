"""`UnlabelledTable`: a table's columns, typed with no target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.column import CATEGORIES, QUANTITIES, Column, Values
from nearkin.columns.dataframes import InputTable
from nearkin.columns.encoding import encode_columns
from nearkin.columns.infer import column_as_typed, infer_schema
from nearkin.columns.notation import Notation
from nearkin.columns.origin import Findings
from nearkin.columns.schema import Schema
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.model.settings import Settings
from nearkin.model.training import left_out_columns, named_ids
from nearkin.names import find, match
from nearkin.space.encoders import Feature, feature_of
from nearkin.space.ordering import duplicate_codes
from nearkin.threads import spans

_MOST_RELATED = 2000  # columns: relating each to all the others takes time as the cube of their number
_QUERIES_A_STEP, _ROWS_A_QUERY = 20_000, 16


class DistinctRows(NamedTuple):
    """A table without its copies, in an order that looks random and depends on the cells alone.

    `rows` holds one row of each set of copies, and `of_row` the place of each row's set among them.
    """

    rows: Ints
    of_row: Ints

    @classmethod
    def of(cls, features: Sequence[Feature]) -> Self:
        codes = duplicate_codes(features)
        rows = np.empty(codes.max(initial=-1) + 1, np.intp)
        rows[codes] = np.arange(len(codes))
        return cls(rows, codes)


@dataclass(frozen=True, eq=False)
class UnlabelledTable:
    """The values of the columns that are compared, and how to read another table alike.

    Attributes
    ----------
    schema : Schema
    columns : list of Column
        The used columns, in order of name, so that their order in the table changes nothing.
    features : list of Feature
        One for each of `columns`.
    """

    schema: Schema
    columns: list[Column]
    features: list[Feature]

    @classmethod
    def read(cls, table: InputTable, settings: Settings) -> Self:
        """Type a table as `settings` say. There may be no column to compare."""
        require_polars("Typing a table")
        if not len(table):
            raise InputError("The table has no rows. Give a table with some.")
        if not table.names:
            raise InputError(
                f"The table has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required. "
                "Add a column."
            )
        declared = {find(str(name), table.names): kind for name, kind in (settings.kinds or {}).items()}
        schema, values = infer_schema(
            table,
            table.names,
            kinds=declared,
            left_out=left_out_columns(table, settings, {}),
            all_wanted=settings.features is not None or not table.named,
        )
        return cls.of(replace(schema, headings=tuple(table.findings.headings)), values)

    @classmethod
    def of(cls, schema: Schema, values: Sequence[Values]) -> Self:
        """From the values of each column that the schema uses, in its order."""
        return cls(schema, sorted(schema.used, key=lambda column: column.name), _features(schema, values))

    def like(self, table: InputTable) -> list[Feature]:
        """The same features of another table."""
        return _features(self.schema, self.schema.encode(table))

    def with_single_values(self) -> Self:
        """Only the quantities and categories, which a regression can relate to each other."""
        kept = [place for place, column in enumerate(self.columns) if column.kind in QUANTITIES + CATEGORIES]
        if len(kept) > _MOST_RELATED:
            raise InputError(
                f"The table has {len(kept):,} columns to relate to each other, and the limit is "
                f"{_MOST_RELATED:,}. Name the features to use."
            )
        columns = tuple(
            replace(column, kind="unsupported", reason=f"holds {column.kind}")
            if column.used and column.kind not in QUANTITIES + CATEGORIES
            else column
            for column in self.schema.columns
        )
        schema = replace(self.schema, columns=columns)
        return type(self)(schema, [self.columns[at] for at in kept], [self.features[at] for at in kept])

    def require_columns(self) -> None:
        """Refuse a table that has nothing to tell its rows apart by."""
        if not self.columns:
            reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in self.schema.columns[:5])
            raise InputError(
                f"No column is left to compare rows by ({reasons or 'it has none'}). Add one, or name the "
                "features to use."
            )


def search_steps(n_queries: int, n_rows: int) -> list[slice]:
    """The queries in steps of a progress bar. Among more rows, it takes more queries to share the cache."""
    return spans(n_queries, max(_QUERIES_A_STEP, n_rows // _ROWS_A_QUERY))


def values_of(features: Sequence[Feature]) -> list[Values]:
    return [feature.values for feature in features]


def columns_in(schema: Schema, table: InputTable) -> list[tuple[Column, str]]:
    """Those of a schema's columns that a later table has, used or not, each with its name there."""
    if not (table.named and schema.named):
        return list(zip(schema.columns, table.names, strict=False))
    sources = ((column, match(column.name, table.names)) for column in schema.columns)
    return [(column, source) for column, source in sources if source is not None]


def like_constant(
    known_cells: pl.Series, source: str, table: InputTable, notation: Notation
) -> tuple[Column, Values, Values]:
    """For a column that had one value throughout: what it is, that value, and those of a later table."""
    column = column_as_typed(known_cells[:1], Findings())
    known, values = (
        encode_columns([column], [cells], table, notation)[0]
        for cells in (known_cells[:1], table.cells(source))
    )
    return column, known, values


def ids_of(table: InputTable, name: str | None) -> pl.Series | None:
    """The column that names the rows, if one is given."""
    if name is None:
        return None
    ids = named_ids(table, str(name))
    return table[find(str(name), table.names)] if ids is None else ids


def _features(schema: Schema, values: Sequence[Values]) -> list[Feature]:
    by_name = sorted(zip(schema.used, values, strict=True), key=lambda pair: pair[0].name)
    return [feature_of(column, found) for column, found in by_name]
