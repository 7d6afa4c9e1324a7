"""An open file of a table: the one way in for every command, whole or batch by batch.

Reading a file needs no NumPy, which is slow to load, so whatever does is imported only when it is called for.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from nearkin.columns.column_parser import AS_STORED, ColumnParser
from nearkin.columns.notation import Notation
from nearkin.columns.origin import Findings, Origin
from nearkin.columns.table_parser import CellBlock, TableParser
from nearkin.errors import InputError, within
from nearkin.files.expected import ExpectedColumns
from nearkin.files.formats import open_source
from nearkin.files.options import ReadOptions
from nearkin.files.source import Batch, Source, pick, unique_names
from nearkin.files.where import Condition
from nearkin.forks import require_polars
from nearkin.names import find, match, match_each, safe_name, tidy

if TYPE_CHECKING:
    from nearkin.columns.column import Column
    from nearkin.columns.dataframes import InputTable
    from nearkin.columns.schema import Schema

Fact = TypeVar("Fact")

_INDEX = re.compile(r"|Unnamed: 0(?:\.\d+)?|__index_level_\d+__")  # what pandas and R call their row numbers


@dataclass(frozen=True)
class FileRows:
    """Some rows of a file, twice over: as values to compute with, and as the cells to pass on unchanged."""

    values: pl.DataFrame
    cells: pl.DataFrame
    lines: pl.Series  # where each row is in the file
    rows: pl.Series  # and among the rows of data, from 1, before any were filtered out
    untyped: list[str]  # see `write_table`
    origin: Origin
    findings: Findings

    def numbered(self, part: slice = slice(None)) -> InputTable:
        """The values as a model takes them, with the file's row numbers and what its cells showed."""
        from nearkin.columns.dataframes import InputTable

        origin = replace(self.origin, name="", typed=True)  # the caller names the file
        return InputTable(self.values[part], self.rows[part].to_numpy(), origin, self.findings)

    def guide(self, names: Collection[str], target: str | None = None) -> Schema:
        """A schema of the columns called `names`, with which to read another file alike."""
        from nearkin.columns.infer import schema_as_typed

        return schema_as_typed(self.numbered(), list(map(safe_name, names)), target)

    def write(self, table: pl.DataFrame, path: str | os.PathLike[str]) -> int:
        """`write_table`, for a table that passes on these `cells`."""
        from nearkin.files.write import write_table

        return write_table(table, path, self.untyped, lambda: self.findings.notation)

    def filter(self, kept: pl.Series) -> FileRows:
        values, cells = self.values.filter(kept), self.cells.filter(kept)
        return replace(
            self, values=values, cells=cells, lines=self.lines.filter(kept), rows=self.rows.filter(kept)
        )


@contextmanager
def open_table(
    path: str | os.PathLike[str], reading: ReadOptions, like: Schema | None = None
) -> Iterator[TableFile]:
    """Open a file, to be read `like` an earlier table if one is given."""
    require_polars("Reading a file")
    words = [*reading.missing, *(like.notation.missing if like else ())]
    missing = tuple(dict.fromkeys(word.strip() for word in words if word))
    reading = replace(reading, missing=missing, notify=cache(reading.notify))  # each thing is said once
    expected = None
    if like:
        target = like.target.name if like.target else ""
        expected = ExpectedColumns(list(like.expected), like.headings, target, list(like.expected.values()))
    with open_source(path, reading, expected) as source:
        yield TableFile(source, reading, like)


class TableFile:
    """An open table. `names` are its columns' names, tidied, or as the earlier table spells them."""

    def __init__(self, source: Source, reading: ReadOptions, like: Schema | None) -> None:
        if not source.names:
            raise InputError(f"{source.name} has no columns. Check that it was saved or exported completely.")
        self.source, self.reading, self._like = source, reading, like
        self._trained = like.expected if like else {}
        tidied = [tidy(heading.replace("\ufeff", "")) or "column_1" for heading in source.names]
        self.names = unique_names(self._as_trained(tidied))
        self._headings = dict(zip(self.names, source.names, strict=True))
        self.untyped = [] if source.typed else source.names  # see `write_table`
        self._origin = Origin(
            name=source.name,
            unit=source.unit,
            typed=source.typed,
            given=Notation(reading.missing, reading.decimal, reading.dates, source.separator),
            option=reading.option,
            notify=reading.notify,
        )
        self._declared = self._named("text", "text") | self._named("numbers", "number")
        self._condition = Condition(reading.where, self.names, reading) if reading.where else None

    def read(self, needed: Collection[str] | None = None) -> FileRows:
        """Read the whole table. A column that is not among `needed` stays text if it would be refused."""
        batch = self.source.whole()
        if needed is not None and self._condition:
            needed = {*needed, *self._condition.columns.values()}
        table = self._rows(batch, self._parser(self._known() if self._like else self.names, needed))
        if self._condition:
            tested = self._tested() if self._like else table.values
            table = table.filter(self._condition.holds(tested, len(batch.lines)))
            if len(batch.lines) and not len(table.lines):
                raise InputError(
                    f"No row of {self.source.name} meets {self._condition.shown}. Check the values it names."
                )
        return table if self._like else self._without_index(table)

    def stream(self) -> Iterator[tuple[FileRows, float]]:
        """Yield the rows of `read` in at least one batch, each with the share of the file done."""
        assert self._like is not None, "a column's kind cannot be told from a part of it"
        parser, kept, done = self._parser(self._known(), streamed=True), None, 0
        if self._condition:  # it may compare a row with the rest, as in x > AVG(x)
            tested = self._tested()
            kept = self._condition.holds(tested, len(tested))
        for batch in self.source.batches():
            table = self._rows(batch, parser, done)
            yield table if kept is None else table.filter(kept.slice(done, len(batch.lines))), batch.progress
            done += len(batch.lines)

    def _as_trained(self, names: list[str]) -> list[str]:
        """Spell as the earlier table did the names that it had."""
        with within(self.source.name):
            found = match_each(list(self._trained), list(dict.fromkeys(names)), self._trained)
        respelled = {name: trained for trained, name in zip(self._trained, found, strict=True) if name}
        return [respelled.get(name, name) for name in names]

    def _named(self, option: str, kind: str) -> dict[str, str]:
        """The columns that an option declares to be of a kind. A later file need not have them all."""
        declared = {}
        for typed in getattr(self.reading, option):
            with within(self.reading.option(option, typed)):
                if name := (match if self._like else find)(typed, self.names):
                    declared[name] = kind
        return declared

    def _known(self) -> list[str]:
        """The columns whose kind is known before any cell is read."""
        return [name for name in self.names if name in self._trained or name in self._declared]

    def _parser(
        self, names: list[str], needed: Collection[str] | None = None, streamed: bool = False
    ) -> TableParser:
        columns = []
        for name in names:
            trained, declared = self._trained.get(name), self._declared.get(name)
            if self.source.typed and not trained:
                declared = declared or AS_STORED
            is_needed = needed is None or name in needed
            columns.append(
                ColumnParser(self._origin, name, trained=trained, declared=declared, needed=is_needed)
            )

        def blocks() -> Iterator[CellBlock]:
            return (self._block(batch, names) for batch in self.source.batches())

        earlier = self._like.notation if self._like else Notation()
        return TableParser(self._origin, columns, earlier, blocks if streamed else None)

    def _block(self, batch: Batch, names: list[str]) -> CellBlock:
        columns = {}
        for name in names:
            heading = self._headings[name]
            columns[name] = batch.cells.get_column(heading)
            if heading in self.source.value_labels and name in self._trained:
                columns[name] = _labelled_alike(
                    columns[name], self.source.value_labels[heading], self._trained[name]
                )
        return CellBlock(columns, batch.lines)

    def _tested(self) -> pl.DataFrame:
        """The whole of the columns that the condition tests."""
        assert self._condition is not None
        names = list(dict.fromkeys(self._condition.columns.values())) or self.names[:1]
        batch = self.source.whole([self._headings[name] for name in names])
        return pl.DataFrame(self._parser(names).parse(self._block(batch, names)))

    def _rows(self, batch: Batch, parser: TableParser, done: int = 0) -> FileRows:
        parsed = parser.parse(self._block(batch, [column.name for column in parser.columns]))
        values = [
            parsed[name] if name in parsed else cells.alias(name)
            for name, cells in zip(self.names, batch.cells, strict=True)
        ]
        text = [name for name, kind in self._declared.items() if kind == "text"]
        findings = Findings(
            notation=parser.notation(),
            headings=list(map(safe_name, self.names)),
            text=frozenset(map(safe_name, text if self.source.typed else parsed)),
            percent=frozenset(map(safe_name, parser.percent_columns())),
            labels=self._by_name(self.source.value_labels),
            missing_codes=self._by_name(self.source.missing_codes),
        )
        rows = pl.int_range(done + 1, done + 1 + len(batch.lines), eager=True)
        return FileRows(
            pl.DataFrame(values), batch.cells, batch.lines, rows, self.untyped, self._origin, findings
        )

    def _by_name(self, facts: Mapping[str, Fact]) -> dict[str, Fact]:
        """What the source says of some columns, under their names rather than their headings."""
        return {
            safe_name(name): facts[heading] for name, heading in self._headings.items() if heading in facts
        }

    def _without_index(self, table: FileRows) -> FileRows:
        """Leave out the row numbers that pandas or R saved with the table."""
        kept = [
            name
            for name, heading in self._headings.items()
            if not (_INDEX.fullmatch(heading.strip()) and table.values[name].dtype.is_integer())
        ]
        if len(kept) in (0, len(self.names)):
            return table
        self.reading.notify(f"{self.source.name}: the unnamed column of row numbers is left out.")
        return replace(table, values=pick(table.values, kept))


def _labelled_alike(cells: pl.Series, labels: Mapping[str, str], trained: Column) -> pl.Series:
    """A labelled column as labels or as codes, whichever training had."""
    from nearkin.columns.cells import as_text
    from nearkin.columns.column import numeric_value

    known = set(map(trained.key, trained.levels))
    had_labels = any(trained.key(label) in known for label in labels.values())
    if (
        not trained.levels and not trained.labels
    ):  # pandas saves the categories 10 and 20 as labels of 0 and 1
        had_labels = trained.kind != "number" or None not in map(numeric_value, labels.values())
    if not had_labels:
        labels = {label: code for code, label in labels.items()}
    cells = cells.alias("")
    distinct = cells.unique().drop_nulls()
    texts = [as_text(cell) for cell in distinct.to_list()]
    if labels.keys().isdisjoint(texts):
        return cells
    changed = [labels.get(text, text) for text in texts]
    return cells.replace_strict(distinct, changed, default=None, return_dtype=pl.String)
