"""Finding the rows that add up those above them: subtotals, and totals.

A row is compared with the sums of its group, which is the rows since the last total. Straight after a
subtotal it is also compared with the sums of several groups together. Arithmetic decides in any language;
a label such as "Total" only lowers the evidence that is needed.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from nearkin.columns.missing import GAPS
from nearkin.columns.numbers import read_numbers
from nearkin.files.rows import SAMPLE, Row, rows_of

LEAST_ROWS = 5  # in a group, and
LEAST_COLUMNS = 2  # that add up, for arithmetic alone to decide. Less happens by chance.
_MOST_COLUMNS = 24  # that are added up, since a few are enough and a table may have thousands
# How far a total may be from the sum, as a share of it, because the parts are shown rounded.
_SLIGHT_ROUNDING = 1e-3
_MOST_ROUNDING = 1e-2  # if the total has a label, or so few decimals that they explain it
EXACT = 1e-9  # the share by which floats alone may be out
PRECISE_DIGITS = 3  # significant ones, from which an exact match is no accident
_MOST_GROUPS = 200  # that a subtotal of subtotals may span, to bound the work
_LAST_FEW = 5  # rows of a long table that may be its totals,
_OUTSIZE = 2  # if they are this many times as large as any just above them
_NEAR_MEAN = 0.05  # a row of totals may have averages in other columns, shown roughly

_TOTAL_WORDS = (
    r"(?:grand ?|sub-?|sous-|sub)?tota(?:l[eist]?|al|ux|is|les)|sum|summ?a|somm?[ae]|\w*summe|\w*gesamt\w*"
    r"|\w*ergebnis|razem|ogółem|celkem|összesen|yhteensä|i ?alt|toplam|jumlah|σύνολο|итого?|всего|разом"
)
_TOTAL_SIGNS = "合計|合计|小計|小计|総計|總計|总计|集計|汇总|합계|소계|총계|المجموع"  # written without spaces
TOTAL_LABEL = re.compile(rf"\b(?:{_TOTAL_WORDS})\b|{_TOTAL_SIGNS}", re.IGNORECASE)

Amounts = Sequence[float | None]
"""The figures of one row or one column, with None for any other cell."""
_RowsAhead = tuple[pl.DataFrame, list[Amounts]]


class Total(NamedTuple):
    """A row that seems to hold totals. It `is_sure` if it both adds up and has a label of its own."""

    row: Row
    is_sure: bool


@dataclass(frozen=True)
class _Sums:
    """What is known of some rows, column by column."""

    rows: int
    totals: list[float]
    largest: list[float]  # by size, whatever the sign

    @classmethod
    def of(cls, rows: Sequence[Amounts]) -> "_Sums":
        """One or more rows, of which only those that have an amount are counted."""
        columns = [list(filter(None, column)) for column in zip(*rows, strict=True)]
        counted = sum(row.count(None) < len(row) for row in rows)
        return cls(counted, list(map(sum, columns)), [max(map(abs, column), default=0) for column in columns])

    def __add__(self, other: "_Sums") -> "_Sums":
        totals = [mine + theirs for mine, theirs in zip(self.totals, other.totals, strict=True)]
        return _Sums(self.rows + other.rows, totals, list(map(max, self.largest, other.largest)))


class SumFinder:
    """Takes a table's blocks in order, and finds the same totals wherever the blocks end.

    `places` are the columns of figures. `decimal_marks` are the ways in which to read them: each gives a
    column of amounts of its own, and a column of the table adds up if any of those does.
    """

    def __init__(self, places: Collection[int], decimal_marks: Sequence[str]) -> None:
        self._places, self._marks = sorted(places)[:_MOST_COLUMNS], decimal_marks
        self.sources = self._places * len(decimal_marks)  # the place of each column of amounts
        self._nothing = _Sums.of([[None] * len(self.sources)])
        self._group = self._nothing
        self._closed: list[_Sums] = []  # the groups that have had their subtotals
        self._all_closed = self._nothing
        self._label_words: frozenset[str] = frozenset()  # that those subtotals have had
        self._above: Row | None = None
        self._rows_seen = 0
        self.first_amounts: list[Amounts] = []  # of the first block

    @property
    def has_found(self) -> bool:
        return bool(self._closed)

    def find(self, block: pl.DataFrame) -> list[Total]:
        """The totals among the next rows. The first block must have `SAMPLE` rows, if the table has."""
        if not self._places or not len(block):
            return []
        amounts, totals, done = self._amounts(block), [], 0
        self.first_amounts = self.first_amounts or amounts
        for position in [] if self.has_found else self._candidates(amounts):
            self._skip(block[done:position], amounts[done:position])
            done = position + 1
            ahead = slice(done, max(SAMPLE - self._rows_seen + position, done))
            if total := self._take(
                rows_of(block[position])[0], amounts[position], (block[ahead], amounts[ahead])
            ):
                totals.append(total)
                break
        if self.has_found:  # any row may now be a subtotal
            totals += self._take_each(block[done:], amounts[done:])
        else:
            self._skip(block[done:], amounts[done:])
        return totals

    def has_outsize_end(self, tail: pl.DataFrame) -> bool:
        """Whether one of a long table's last few rows is so far above the others that it may be a total."""
        if not self._places:
            return False
        amounts = self._amounts(tail)
        usual = _Sums.of(amounts[:-_LAST_FEW]).largest
        for row, its_amounts in zip(rows_of(tail[-_LAST_FEW:]), amounts[-_LAST_FEW:], strict=True):
            columns = zip(self.sources, its_amounts, usual, strict=True)
            outsize = {place for place, amount, largest in columns if abs(amount or 0) > _OUTSIZE * largest}
            if len(outsize) >= LEAST_COLUMNS or (outsize and _has_label(row)):
                return True
        return False

    def _amounts(self, block: pl.DataFrame) -> list[Amounts]:
        """The block's figures, row by row."""
        cells = pl.concat([block.to_series(place) for place in self._places]).str.strip_chars()
        columns = []
        for mark in self._marks:
            values = cells.cast(pl.Float64, strict=False)
            if mark != "." or values.count() < cells.count() or not values.is_finite().all():
                values = read_numbers(cells, mark).cast(pl.Float64)
            columns += [
                values.slice(start, len(block)).to_list() for start in range(0, len(cells), len(block))
            ]
        return list(zip(*columns, strict=True))

    def _candidates(self, amounts: list[Amounts]) -> list[int]:
        """The positions of the rows that come near the sum of all above them in some column."""
        near: set[int] = set()
        for column, start in zip(zip(*amounts, strict=True), self._group.totals, strict=True):
            filled = [amount or 0 for amount in column]
            reach = 2 * max(max(filled), -min(filled))  # which the sum soon outgrows, as a rule
            near.update(
                position
                for position, above in enumerate(accumulate(filled[:-1], initial=start))
                if abs(above) < reach and _is_near(column[position], above)
            )
        return sorted(near)

    def _skip(self, block: pl.DataFrame, amounts: list[Amounts]) -> None:
        """Add rows of data to the group, all at once."""
        if amounts:
            self._group += _Sums.of(amounts)
            self._above = rows_of(block[-1])[0]
            self._rows_seen += len(amounts)

    def _take_each(self, block: pl.DataFrame, amounts: list[Amounts]) -> Iterator[Total]:
        for row, its_amounts in zip(rows_of(block), amounts, strict=True):
            if total := self._take(row, its_amounts):
                yield total

    def _take(self, row: Row, amounts: Amounts, ahead: _RowsAhead | None = None) -> Total | None:
        """Take the next row, as a total or as data. `ahead` are later rows that may confirm a subtotal."""
        above, self._above = self._above, row
        self._rows_seen += 1
        adds_up = self._is_total(row, amounts, above, ahead)
        # A row that is labelled as the other subtotals are may have been left behind by an edit.
        if adds_up or (
            self.has_found and self._is_labelled_alike(row, above) and _has_label(row) and any(amounts)
        ):
            self._close_group(row, above)
            return Total(row, adds_up and _is_set_apart(row, above))
        self._group += _Sums.of([amounts])
        return None

    def _close_group(self, total: Row, above: Row | None) -> None:
        self._label_words |= _new_words(total, above)
        if self._group.rows:
            self._closed.append(self._group)
            self._all_closed += self._group
            self._group = self._nothing

    def _is_total(self, row: Row, amounts: Amounts, above: Row | None, ahead: _RowsAhead | None) -> bool:
        """Whether the row adds up a run of rows above it, on enough evidence."""
        for sums in self._runs_above(amounts):
            if not any(map(_is_near, amounts, sums.totals)):
                continue
            if _is_set_apart(row, above) and _has_label(row) and _bears_out_label(amounts, sums):
                return True
            if not self._adds_up(amounts, sums):
                continue
            if sums.rows >= LEAST_ROWS or self._is_labelled_alike(row, above):
                return True
            if ahead:
                return self._next_subtotal_confirms(row, above, ahead)
        return False

    def _is_labelled_alike(self, row: Row, above: Row | None) -> bool:
        """Whether the row has a word that marked an earlier subtotal."""
        return not self._label_words.isdisjoint(_new_words(row, above))

    def _runs_above(self, amounts: Amounts) -> Iterator[_Sums]:
        """The sums of each run of rows that a row with these amounts could add up, shortest first."""
        run = self._group
        if run.rows:
            yield run
        # A total of several groups follows the last one's subtotal, or a last group too short to have one.
        if run.rows > 1 or not self._closed:
            return
        everything = run + self._all_closed
        for group in reversed(self._closed[-_MOST_GROUPS:]):
            run += group
            yield run
            if all(abs(amount or 0) < abs(total) for amount, total in zip(amounts, run.totals, strict=True)):
                break
        yield everything
        yield everything + everything  # as when a spreadsheet's sum takes in the subtotals too

    def _next_subtotal_confirms(self, row: Row, above: Row | None, ahead: _RowsAhead) -> bool:
        """Whether, if `row` is a subtotal, the next group has one labelled alike, with enough rows in all."""
        trial = copy(self)
        trial._closed = []
        trial._close_group(row, above)
        following = next(trial._take_each(*ahead), None)
        is_alike = following is not None and bool(_new_words(row, above) & _new_words(following.row, None))
        return is_alike and trial._all_closed.rows >= LEAST_ROWS

    def _adds_up(self, amounts: Amounts, sums: _Sums) -> bool:
        """Whether enough columns add up, in a way that chance would not bring about.

        Two that match to many digits are enough. Small counts often match by chance, so otherwise the
        columns that add up must be no fewer than those that hold neither a sum nor an average.
        """
        adding, precise, averaging, doubling, filled = set(), set(), set(), set(), set()
        for place, amount, total, largest in zip(
            self.sources, amounts, sums.totals, sums.largest, strict=True
        ):
            if amount is None:
                continue
            filled.add(place)
            error = abs(amount - total)
            # A repeat of the one part that is not zero passes for a sum only in a table that has subtotals.
            is_exact = error <= EXACT * largest and (abs(total) != largest or self.has_found)
            if is_exact and digits(amount) >= PRECISE_DIGITS:
                precise.add(place)
            is_telling = is_exact and digits(amount) > (0 if self.has_found else 1)
            if is_telling or error < _rounding_allowance(amount, abs(total) - largest, sums.rows):
                adding.add(place)
            if abs(amount - total / sums.rows) <= _NEAR_MEAN * abs(amount):
                averaging.add(place)
            if abs(abs(amount) - 2 * largest) <= _SLIGHT_ROUNDING * largest:
                doubling.add(place)
        adding |= precise
        if adding <= doubling and sums.rows >= LEAST_ROWS:  # each of 1, 2, 4, 8... is about the sum so far
            return False
        contradicting = filled - adding - averaging
        return len(precise) >= LEAST_COLUMNS or len(adding) >= max(LEAST_COLUMNS, len(contradicting))


def _bears_out_label(amounts: Amounts, sums: _Sums) -> bool:
    """Whether a row that is labelled as a total adds up: in one column, or in half if its group is short."""
    near = sum(map(_is_near, amounts, sums.totals))
    if sums.rows == 1:
        return all(amount in (None, total) for amount, total in zip(amounts, sums.totals, strict=True))
    return near >= (1 if sums.rows >= LEAST_ROWS else sum(map(bool, amounts)) / 2)


def _rounding_allowance(amount: float, rest: float, rows: int) -> float:
    """How far an unlabelled total may be from the sum of `rows` parts that are shown rounded.

    It is a share of the `rest` of the sum beside its largest part, or a repeat of that part would pass.
    """
    decimals = len(f"{amount:.15g}".partition(".")[2])
    by_last_digit = 10.0**-decimals * math.sqrt(rows) if decimals else 0.0
    return min(max(_SLIGHT_ROUNDING * rest, by_last_digit), _MOST_ROUNDING * rest)


def _is_near(amount: float | None, total: float) -> bool:
    return amount is not None and abs(amount - total) < _MOST_ROUNDING * abs(amount)


def digits(amount: float) -> int:
    """How many significant digits the amount is written with."""
    return len(f"{abs(amount):.15g}".replace(".", "").lstrip("0"))


def _has_label(row: Row) -> bool:
    return any(TOTAL_LABEL.search(row.cells[place]) for place in row.words)


def _new_words(row: Row, above: Row | None) -> frozenset[str]:
    """The words in a row that the row above lacks: of "East Total" below "East", only "Total"."""
    own, others = (
        frozenset(re.findall(r"[^\W\d]{2,}", " ".join(each.cells) if each else "")) for each in (row, above)
    )
    return own - others - GAPS


def _is_set_apart(row: Row, above: Row | None) -> bool:
    """Whether the row has a cell of text that differs from the one above."""
    return any(above is None or row.cell(place) != above.cell(place) for place in row.words)
