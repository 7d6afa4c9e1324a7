"""Parsing one column of text: its type, and its values under each notation that fits its cells."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from nearkin.columns import lookalikes
from nearkin.columns.casts import written_out
from nearkin.columns.cell_types import (
    DATES,
    NUMBERS,
    TRUTHS,
    TYPE_OF_KIND,
    CellType,
    Readings,
    are_strays,
    likely_type,
    read_truths,
)
from nearkin.columns.dates import ISO_MONTH, USUAL_CENTURY, century_around, read_dates, read_iso
from nearkin.columns.missing import figures_only, missing_numbers, read_text, without
from nearkin.columns.numbers import currencies, plain_readings, read_plain
from nearkin.columns.origin import Origin
from nearkin.columns.zones import clock_time
from nearkin.errors import InputError
from nearkin.names import is_named_as_id
from nearkin.wording import clipped

if TYPE_CHECKING:
    from nearkin.arrays import Ints
    from nearkin.columns.column import Column

Lines: TypeAlias = "pl.Series | Ints"
"""Where each row is in its source, for messages."""

AS_STORED = "as stored"
"""Declares that a column keeps the type that its file gives it."""


class ColumnParser:
    """Reads a column batch by batch, and keeps the `notations` that have fitted every cell so far.

    Its kind is `declared` (one of `QUANTITIES`, "text" or `AS_STORED`), or that of the column it was
    `trained` as, or else is inferred. To infer it, the one batch must be the whole table. A column that is
    not `needed` is left as text rather than refused.
    """

    def __init__(
        self,
        origin: Origin,
        name: str,
        *,
        trained: Column | None = None,
        declared: str | None = None,
        needed: bool = True,
    ) -> None:
        self._origin, self._declared = origin, declared
        self._missing = (*origin.given.missing, *(trained.missing_codes if trained else ()))
        self.name, self.trained, self.needed = name, trained, needed
        self.inferred = trained is None and not declared
        self.has_percent = False
        self.ticked: list[list[int]] = []
        """What its cells list, if the likes of 1,2 could be two codes rather than a number."""

        self.notations: list[str] = []
        self._become(TYPE_OF_KIND.get(declared or (trained.kind if trained else "")))

    @property
    def shown_notation(self) -> str | None:
        """The notation, if the cells have ruled out every other."""
        return self.notations[0] if self._narrowed and len(self.notations) == 1 else None

    def keep(self, notations: Sequence[str]) -> None:
        """Rule out the other notations, on the evidence of the cells."""
        self._narrowed |= len(notations) < len(self.notations)
        self.notations = list(notations)

    def read(self, cells: pl.Series, lines: Lines) -> Readings:
        """Read a batch under each notation that still fits."""
        if isinstance(cells.dtype, pl.Categorical | pl.Enum) and self.cell_type:
            cells = cells.cast(pl.String)
        if not isinstance(cells.dtype, pl.String):
            return {"": self._typed(cells, lines)}
        marked = without(cells, self._missing)
        plain = self._infer_type(marked) if self.inferred else None
        try:
            if self.cell_type and (readings := self._figures(self.cell_type, marked, plain, lines)):
                return readings
        except InputError:
            if self.needed:
                raise
        return {"": self.as_text(cells)}

    def as_text(self, cells: pl.Series) -> pl.Series:
        """Take the column for text from now on, and read a batch so."""
        self._become(None)
        if not self._origin.name:  # a DataFrame's text only becomes levels, which are tidied as they are made
            return cells
        levels = self.trained.levels if self.trained else ()
        return read_text(cells, self._missing, levels, self._origin.typed)

    def _become(self, cell_type: CellType | None) -> None:
        self.cell_type, self._narrowed = cell_type, False
        self.notations = []
        if cell_type:
            given = getattr(self._origin.given, cell_type.option, None)
            self.notations = [given] if given else list(cell_type.notations)

    def _infer_type(self, cells: pl.Series) -> pl.Series | None:
        """Choose the type. Returns the values, if they are numbers as a program writes them."""
        plain = read_plain(cells)
        if plain is not None and plain.count():
            self._become(NUMBERS)
            return plain
        self._become(likely_type(cells, self._missing))
        if self.cell_type is NUMBERS and (ticked := lookalikes.ticked_choices(figures_only(cells))):
            self.ticked = ticked
            if self._origin.given.decimal == "." or cells.str.contains(r", \d|,.*,").any():
                self._become(None)
        return None

    def _typed(self, values: pl.Series, lines: Lines) -> pl.Series:
        """A column that its source has typed."""
        values = self._without_missing_numbers(values)
        if self._declared == "text" and (values.dtype.is_numeric() or values.dtype == pl.Date):
            return written_out(values)
        if isinstance(values.dtype, pl.Categorical | pl.Enum):
            return (
                without(values.cast(pl.String), self._missing).cast(values.dtype) if self._missing else values
            )
        if values.dtype.is_float() and not math.isfinite(values.sum()):
            values = values.fill_nan(None)
            if self.needed and values.is_infinite().any():
                raise self._stray(NUMBERS, values, values.is_infinite(), lines)
        return values

    def _figures(
        self, cell_type: CellType, cells: pl.Series, plain: pl.Series | None, lines: Lines
    ) -> Readings | None:
        """Read numbers, dates or the like; None if the column turns out to be text after all."""
        readings = self._as_a_program_writes(cells, plain)
        if not readings:
            cells = self._as_codes(without(figures_only(cells), self._missing))
            readings = self._as_a_program_writes(cells, None)
        by_hand = not readings
        if by_hand:
            readings = self._as_people_write(cell_type, cells)
        best = max(readings.values(), key=pl.Series.count)
        if self.inferred and cell_type is NUMBERS and self._holds_codes(cells, best):
            return None
        if by_hand and best.count() < cells.count():
            odd = best.is_null() & cells.is_not_null()
            if self.inferred and self._show_text(cell_type, cells.filter(odd), best):
                return None
            raise self._stray(cell_type, cells, odd, lines)
        if by_hand and cell_type is NUMBERS:
            self._check_units(cells, best, lines)
        self.keep([notation for notation, values in readings.items() if values.count() == best.count()])
        return {notation: self._without_missing_numbers(readings[notation]) for notation in self.notations}

    def _as_a_program_writes(self, cells: pl.Series, plain: pl.Series | None) -> Readings:
        """The readings of plain numbers or ISO dates, or else none. `plain` is `read_plain`'s, if known."""
        if self.cell_type is DATES and (moments := read_iso(cells)) is not None:
            return dict.fromkeys(self.notations, moments)
        if self.cell_type is NUMBERS and (plain is not None or (plain := read_plain(cells)) is not None):
            return plain_readings(cells, plain, self.notations)
        return {}

    def _as_people_write(self, cell_type: CellType, cells: pl.Series) -> Readings:
        if cell_type is not DATES or self.trained is None:
            return cell_type.read(cells, self.notations)
        century = USUAL_CENTURY
        if self.trained.extent:
            century = century_around(*(clock_time(seconds).year for seconds in self.trained.extent))
        cells = cells.str.replace(f"^({ISO_MONTH})$", "${1}-01")
        return read_dates(cells, self.notations, self.trained.zone, century, self.trained.seasonal_zones)

    def _as_codes(self, cells: pl.Series) -> pl.Series:
        """Put numbers in place of their labels, and 1 and 0 for true and false if training had only those."""
        if self.trained is None or self.cell_type is not NUMBERS:
            return cells
        if self.trained.labels:
            cells = cells.replace({label: code for code, label in self.trained.labels})
            cells = without(cells, self._missing)
        if self.trained.whole and self.trained.extent == (1, 1):
            cells = read_truths(cells).cast(pl.Int8).cast(pl.String).fill_null(cells)
        return cells

    def _without_missing_numbers(self, values: pl.Series) -> pl.Series:
        if not self._missing or not values.dtype.is_numeric():
            return values
        is_code = values.cast(pl.Float64).is_in(missing_numbers(self._missing)).fill_null(False)
        return values.clear(len(values)).zip_with(is_code, values)

    def _show_text(self, cell_type: CellType, odd: pl.Series, values: pl.Series) -> bool:
        """Whether the cells that are not of the column's likely type show that it is text."""
        if is_named_as_id(self.name):
            return True
        in_another_notation = cell_type.accepts_all(odd)
        return not in_another_notation and (cell_type is TRUTHS or not are_strays(odd, values))

    def _holds_codes(self, cells: pl.Series, values: pl.Series) -> bool:
        """Whether cells that read as numbers are codes. Refuses a column that could be either."""
        about, option = self._origin.about(self.name), self._origin.option

        def notify_kept(code: str) -> None:
            if self.needed:
                self._origin.notify(
                    f"{about} is read as text, to keep the zero in {code!r}. If it holds quantities, pass "
                    f"{option('numbers', self.name)}."
                )

        if code := lookalikes.code_among(cells, values):
            # Whole codes of one width need no remark, but among ages 05 may be a slip.
            if code.startswith("0") and cells.str.len_bytes().drop_nulls().n_unique() > 1:
                notify_kept(code)
            return True
        if version := lookalikes.version_among(cells, values):
            notify_kept(version)
            return True
        if pair := lookalikes.codes_told_apart_by_zeros(cells, values):
            raise InputError(
                f"{about} has both {pair[0]!r} and {pair[1]!r}, many times. They could be two codes "
                f"({option('text', self.name)}) or one number ({option('numbers', self.name)}). Pass the "
                "right option."
            )
        return False

    def _check_units(self, cells: pl.Series, values: pl.Series, lines: Lines) -> None:
        """Refuse numbers that are not all in one unit, or not in the unit of training."""
        if self.inferred and len(signs := currencies(cells)) > 1:
            raise InputError(
                f"{self._origin.about(self.name)} has amounts in {' and '.join(signs)}. Convert them to one "
                f"currency, or pass {self._origin.option('text', self.name)}."
            )
        percent = cells.str.contains("%", literal=True)
        if not percent.any():
            return
        self.has_percent = True
        if (bare := ~percent & (values != 0)).any():
            raise InputError(
                f"{self._found('has percent signs', cells, bare, lines)}. Add its percent sign, or take "
                "them all off."
            )
        if self.trained and self.trained.percent is False and self.trained.extent:
            # Training's 0.2 is 20%, but its 20 may be 20% too, if no cell here is far too large for that.
            largest = self.trained.extent[1]
            if largest > 1 and 0 < 100 * max(map(abs, lookalikes.extremes(values))) <= 10 * largest:
                raise InputError(
                    f"{self._found('had no percent signs in training', cells, percent, lines)}. Write the "
                    f"numbers as they were then, when they went up to about {largest:g}."
                )

    def _found(self, expected: str, cells: pl.Series, odd: pl.Series, lines: Lines) -> str:
        """The start of a message about the first of some odd cells."""
        row = odd.arg_true()[0]
        cell = clipped(str(cells[row]).strip(), 60)
        return f"{self._origin.at(lines[row])}: column {self.name!r} {expected}, but here it has {cell!r}"

    def _stray(self, cell_type: CellType, cells: pl.Series, odd: pl.Series, lines: Lines) -> InputError:
        """The refusal of the first cell that is not of the column's type."""
        option, cell = self._origin.option, str(cells[odd.arg_true()[0]]).strip()
        holds = f"{'should hold' if self._declared else 'holds'} {cell_type.noun}"
        if self.trained:
            holds = f"held {cell_type.noun} in training"
        found = self._found(holds, cells, odd, lines)
        if cell_type.accepts_all(pl.Series([cell])):
            what = {"decimal": "decimal mark", "dates": "order of day and month"}.get(
                cell_type.option, "form"
            )
            given = getattr(self._origin.given, cell_type.option, None)
            other = (given and option(cell_type.option, given)) or "its other cells"
            return InputError(f"{found}, with another {what} than {other}. Write them all one way.")
        if cell_type is DATES and re.fullmatch(r"[0-9]{1,5}([.,][0-9]+)?", cell):
            return InputError(f"{found}, perhaps a spreadsheet's count of days. Format it as a date.")
        as_gap = option("missing", cell[:60])
        advice = (
            f"Correct the cell, or {f'pass {as_gap}' if as_gap else 'empty it'} if it means there is no value"
        )
        if self.inferred:
            advice += f", or {'' if as_gap else 'pass '}{option('text', self.name)} if the column is text"
        return InputError(f"{found}. {advice}.")
