"""Parsing a table's text, and resolving ambiguous decimal marks and orders of day and month over all of it.

A column of numbers or dates has one notation throughout. Each batch rules out the notations that do not fit
it. While those that are left agree on every value, no choice is needed. Once they differ, the whole table is
surveyed before one is chosen, so the choice is the same wherever the batches end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import MAXYEAR
from typing import Any, NamedTuple

import polars as pl

from nearkin.columns import lookalikes
from nearkin.columns.cell_types import DATES, NUMBERS, CellType, Readings
from nearkin.columns.column_parser import ColumnParser, Lines
from nearkin.columns.dates import SURE_YEARS, days_if_whole
from nearkin.columns.notation import Notation
from nearkin.columns.origin import Origin
from nearkin.columns.year_first import YearFirstEvidence
from nearkin.errors import InputError
from nearkin.threads import map_all

_THREADED = 20_000  # rows from which columns are read side by side


class CellBlock(NamedTuple):
    """Some rows of a table, before parsing."""

    columns: Mapping[str, pl.Series]
    lines: Lines

    def cells(self, column: ColumnParser) -> pl.Series:
        return self.columns[column.name].alias("")  # so that polars cannot take the name for a pattern


class TableParser:
    """Parses some columns of a table, a block at a time.

    `earlier` is the notation of the training table. `blocks` gives the whole table again, for a survey; it
    is not needed if the one block is the whole table.
    """

    def __init__(
        self,
        origin: Origin,
        columns: Sequence[ColumnParser],
        earlier: Notation,
        blocks: Callable[[], Iterable[CellBlock]] | None = None,
    ) -> None:
        self._origin, self.columns, self._earlier, self._blocks = origin, columns, earlier, blocks
        self._surveyed = False
        self._inferred: list[pl.Series] = []
        self._year_first = defaultdict[ColumnParser, YearFirstEvidence](YearFirstEvidence)
        if earlier.dates in ("dmy", "mdy"):
            for column in columns:
                if len(column.notations) > 1 and "ymd" in column.notations:
                    column.notations.remove("ymd")

    def parse(self, block: CellBlock) -> dict[str, pl.Series]:
        """The values of each column, by its name."""
        found = self._read(self.columns, block)
        for column in self.columns:
            if column.ticked and column.cell_type and not self._has_decimal_commas(column, block):
                found[column] = {"": column.as_text(block.cells(column))}
        self._inferred = [next(iter(found[column].values())) for column in self.columns if column.inferred]
        parsed = {}
        for column in self.columns:
            values = self._choose(column, block, found[column])
            if column.inferred and column.cell_type is DATES:
                values = days_if_whole(values)
            if column.inferred and column.needed:
                self._notify_doubts(column, block, values)
            parsed[column.name] = values.alias(column.name)
        return parsed

    def notation(self) -> Notation:
        """The notation that the user gave, or that the columns have come to agree on."""

        def agreed(cell_type: CellType) -> str | None:
            settled = [column for column in self._of_type(cell_type) if len(column.notations) == 1]
            return _only({column.notations[0] for column in settled})

        given = self._origin.given
        return given._replace(decimal=given.decimal or agreed(NUMBERS), dates=agreed(DATES))

    def percent_columns(self) -> frozenset[str]:
        """The columns of numbers that have had percent signs."""
        return frozenset(column.name for column in self._of_type(NUMBERS) if column.has_percent)

    def _read(self, columns: Sequence[ColumnParser], block: CellBlock) -> dict[ColumnParser, Readings]:
        def read(column: ColumnParser) -> Readings:
            return column.read(block.cells(column), block.lines)

        threaded = len(block.lines) >= _THREADED
        results = map_all(read, columns, pl.thread_pool_size()) if threaded else map(read, columns)
        found = dict(zip(columns, results, strict=True))
        for column, readings in found.items():
            if "ymd" in readings and _first_difference(readings) is not None:
                self._year_first[column].add(block.cells(column), readings)
        return found

    def _of_type(self, cell_type: CellType) -> list[ColumnParser]:
        return [column for column in self.columns if column.cell_type is cell_type]

    def _shown(self, cell_type: CellType) -> str | None:
        """The notation that some columns' own cells show, if they agree."""
        shown = {column.shown_notation for column in self._of_type(cell_type) if not column.ticked}
        return _only({notation for notation in shown if notation})

    def _has_decimal_commas(self, column: ColumnParser, block: CellBlock) -> bool:
        """Whether a column of the likes of 1,2 holds numbers rather than lists of codes."""
        if self._origin.given.decimal:
            return self._origin.given.decimal == ","
        shown = self._shown(NUMBERS)
        always_rising = len(column.ticked) > 2 and all(codes == sorted(codes) for codes in column.ticked)
        if shown == "," and not always_rising:
            return True
        if shown == "." or self._origin.typed or not column.needed:
            return False
        cells, option = block.cells(column), self._origin.option
        row = cells.str.contains(",", literal=True).arg_true()[0]
        choices = [
            f"a list of codes ({option('text', column.name)})",
            f"a decimal ({option('decimal', ',')})",
        ]
        raise self._ambiguous(column, cells[row].strip(), block.lines[row], choices, "Pass the right option.")

    def _choose(self, column: ColumnParser, block: CellBlock, readings: Readings) -> pl.Series:
        """The column's values under its one notation."""
        row, cell_type = _first_difference(readings), column.cell_type
        if row is None or cell_type is None:
            return next(iter(readings.values()))
        self._survey()
        cell = block.cells(column).cast(pl.String)[row].strip()
        meanings = {notation: readings[notation][row] for notation in column.notations}
        if notation := self._settle(column, cell_type, cell, meanings):
            column.notations = [notation]
            return readings[notation]
        if _first_difference({notation: readings[notation] for notation in meanings}) is None:
            return readings[column.notations[0]]
        if not column.needed:
            return column.as_text(block.cells(column))
        raise self._ambiguous_notation(column, cell_type, cell, block.lines[row], meanings)

    def _survey(self) -> None:
        """Let every cell of the table rule out what it can, once."""
        if self._surveyed:
            return
        self._surveyed = True
        if self._blocks:
            figures = [column for column in self.columns if column.cell_type]
            for block in self._blocks():
                self._read(figures, block)
        if "ymd" not in (self._earlier.dates, self._shown(DATES)):
            for column, evidence in self._year_first.items():
                if not evidence.is_plausible(column.notations):
                    column.keep([order for order in column.notations if order != "ymd"])

    def _settle(
        self, column: ColumnParser, cell_type: CellType, cell: str, meanings: dict[str, Any]
    ) -> str | None:
        """Choose a notation by the rest of the column, by the other columns, or by training."""
        if len(meanings) == 1:
            return column.notations[0]
        if (shown := self._shown(cell_type)) in meanings:
            return shown
        if cell_type is NUMBERS:
            return self._likely_mark(column, cell, meanings)
        # The training dates' range is no guide, since new rows are usually later.
        return self._earlier.dates if self._earlier.dates in meanings else None

    def _likely_mark(self, column: ColumnParser, cell: str, meanings: dict[str, Any]) -> str | None:
        """The decimal mark of a table that has only the likes of 1.234, or of 1,234."""
        separator, has_point = self._origin.given.separator, "," not in cell
        if has_point and separator == ",":
            return "."
        if column.trained and column.trained.extent:  # the two meanings are a thousand times apart
            low, high = column.trained.extent
            near = {mark for mark, value in meanings.items() if low / 10 <= abs(value) <= high * 10}
            if len(near) == 1:
                return near.pop()
        if self._earlier.decimal and self._earlier.separator == separator:
            return self._earlier.decimal
        if not has_point:
            return None
        if separator != ";":
            return "."
        # Semicolons go with decimal commas, so points need evidence. One such column could be a row number.
        if sum(map(_has_long_and_short_integers, self._inferred)) < 2:
            return None
        self._origin.notify(
            f"{self._origin.name}: points are read as decimal points, since its long whole numbers have no "
            f"separators. If they separate thousands, pass {self._origin.option('decimal', ',')}."
        )
        return "."

    def _ambiguous(
        self, column: ColumnParser, cell: str, line: int, choices: list[str], advice: str
    ) -> InputError:
        return InputError(
            f"{self._origin.at(line)}: {cell!r} in column {column.name!r} is ambiguous, and nothing else in "
            f"the table settles it. It could be {' or '.join(choices)}. {advice}"
        )

    def _ambiguous_notation(
        self, column: ColumnParser, cell_type: CellType, cell: str, line: int, meanings: dict[str, Any]
    ) -> InputError:
        choices, advice = [], f"Convert it to {cell_type.noun}."
        for notation, value in meanings.items():
            choice = f"{value:%d %B %Y}" if cell_type is DATES else f"{value:g}"
            if option := self._origin.option(cell_type.option, notation):
                choice, advice = f"{choice} ({option})", "Pass the right option."
            choices.append(choice)
        return self._ambiguous(column, cell, line, choices, advice)

    def _notify_doubts(self, column: ColumnParser, block: CellBlock, values: pl.Series) -> None:
        """Say where the values are a guess that no cell can settle."""
        about, notify = self._origin.about(column.name), self._origin.notify
        if column.cell_type is DATES:
            first, last = values.min().year, values.max().year  # type: ignore[union-attr]
            if last == MAXYEAR and first < last:
                notify(f"{about} has dates in {last}. If those mean no value, empty them.")
            sure = first in SURE_YEARS and last in SURE_YEARS
            if not sure and not block.cells(column).filter(values.is_not_null()).str.contains(r"\d{4}").all():
                notify(
                    f"{about} has two-digit years, which are read as {first} to {last}. If the century is "
                    "wrong, write the years in full."
                )
        elif column.cell_type is NUMBERS:
            if (code := lookalikes.gap_code(values)) is not None:
                option = self._origin.option("missing", code)
                advice = f"pass {option}" if option else "empty those cells"
                notify(f"{about} has {code}, far from its other numbers. If that means no value, {advice}.")
            if lookalikes.are_day_counts(column.name, values):
                notify(
                    f"{about} is read as numbers, which may be a spreadsheet's counts of days. If they are, "
                    "format them as dates."
                )


def _only(notations: set[str]) -> str | None:
    return notations.pop() if len(notations) == 1 else None


def _first_difference(readings: Readings) -> int | None:
    """The first row whose value depends on the notation, if any."""
    first, *others = readings.values()
    for other in others:
        # Two readings of the same offsets may be in different zones, which polars would not compare.
        if other is not first and (differ := first.to_physical() != other.to_physical()).any():
            return int(differ.arg_true()[0])
    return None


def _has_long_and_short_integers(values: pl.Series) -> bool:
    """Postcodes, being of one length, say nothing of how quantities are written."""
    return values.dtype.is_integer() and bool((values >= 10_000).any() and (values < 10_000).any())
