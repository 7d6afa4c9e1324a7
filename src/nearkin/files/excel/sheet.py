"""Reading one sheet of an Excel workbook."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from nearkin.columns.casts import written_out
from nearkin.columns.missing import GAPS
from nearkin.errors import InputError
from nearkin.files.choice import announce_choice, named_table
from nearkin.files.damage import damaged
from nearkin.files.excel import moments
from nearkin.files.excel.package import Package, SheetMarkup
from nearkin.files.expected import ExpectedColumns
from nearkin.files.grid import Grid
from nearkin.files.options import ReadOptions
from nearkin.files.rows import FIELDS, LINE, SAMPLE, Row
from nearkin.files.source import Batch, whole_numbers
from nearkin.names import match_key
from nearkin.wording import counted

_TABLE_ROWS = 5  # with several cells each, from which a sheet is surely a table rather than notes
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ParseError, NotImplementedError)


class Sheet(Grid):
    """A sheet, held whole.

    The table is found in the cells as text. A column with cells of one type then takes that type.
    """

    def __init__(self, path: Path, name: str, reading: ReadOptions, expected: ExpectedColumns | None) -> None:
        self.name, self._reading = name, reading
        with self._refusing_damage():
            data = path.read_bytes()
            package = Package(data, name) if data.startswith(b"PK") else None
            # Given a path, fastexcel would go by its extension.
            self._book = fastexcel.read_excel(package.readable() if package else data)
        titles = self._book.sheet_names
        if reading.sheet is None:
            self._title, (text, self._first_column) = self._likely_sheet(expected)
            announce_choice(name, titles, self._title, "sheet", reading)
        else:
            self._title = named_table(titles, reading.sheet, "sheet")
            text, self._first_column = self._load_text(self._title)
        if len(titles) > 1:
            self.name = f"{name}, sheet {self._title!r}"
        self._markup = package.markup(self._title) if package else SheetMarkup()
        self._origins = self._merged_origins(text)
        self._text = text.with_columns(
            text[:, place].gather(rows - 1) for place, rows in self._origins.items()
        )
        head = _head(self._text)
        if not head:
            self._check_formulas(1)
        super().__init__(self.name, head, reading, expected)
        self._check_formulas(self._layout.header.line if self._layout.header else self._layout.first_line)

    def batches(self) -> Iterator[Batch]:
        yield self._batch

    def _blocks(self, first_line: int, width: int) -> Iterator[tuple[pl.DataFrame, float]]:
        fields = pl.lit(width) if width > 1 else pl.first().is_not_null().cast(pl.Int32)
        numbered = self._text.with_columns(pl.int_range(1, pl.len() + 1).alias(LINE), fields.alias(FIELDS))
        yield numbered[first_line - 1 :], 1.0

    @cached_property
    def _batch(self) -> Batch:
        parts = list(super().batches())
        cells, lines = pl.concat(part.cells for part in parts), pl.concat(part.lines for part in parts)
        if not len(cells):
            return Batch(cells, lines)
        self._check_merged_header(lines[0])
        self._check_merges_across(lines)
        self._mention_hidden_rows(lines)
        first, last = lines[0], lines[-1]
        # fastexcel fails to infer a type for an empty column, and for durations among other cells.
        as_text = [
            place
            for place, text in enumerate(self._text[first - 1 : last])
            if not text.count() or moments.moments_among(text).any()
        ]
        native = self._load(
            skip_rows=first - 1,
            n_rows=last - first + 1,
            schema_sample_rows=None,
            dtypes={self._first_column + place: "string" for place in as_text},
        )
        columns = []
        for text, place in zip(cells, self._places, strict=True):
            rows = self._origins[place].gather(lines - 1) if place in self._origins else lines
            own = native[:, place].gather((rows - first).clip(0))
            columns.append(self._typed(text.alias(""), own, place, rows))
        return Batch(pl.DataFrame(dict(zip(self.names, columns, strict=True))), lines)

    def _typed(self, text: pl.Series, native: pl.Series, place: int, rows: pl.Series) -> pl.Series:
        """A column's values, from its cells in `rows` as text and as the type that fastexcel gives them."""
        if (is_moment := moments.moments_among(text)).any():
            if not moments.may_be_clock_readings(text):
                return moments.as_dates(text)
            first = rows.filter(is_moment)[0]
            sample = self._load(skip_rows=first - 1, n_rows=1, use_columns=[self._first_column + place])
            counts = self._durations[:, place].gather(rows - 1)
            return moments.as_clock_readings(text, counts, elapsed=sample.dtypes == [pl.Duration])
        # fastexcel blanks words such as NA when the rest is numbers, and counts true among numbers as 1.
        nothing_lost = native.count() == text.count() and (native.dtype == pl.Boolean or "true" not in text)
        if native.dtype != pl.String and nothing_lost:
            return whole_numbers(native)
        # Numbers among words come as text with nine decimals at most; give them back the rest.
        shown = text.cast(pl.Float64, strict=False)
        if not shown.count():
            return text
        exact = self._floats[:, place].gather(rows - 1)
        return written_out(exact).zip_with((exact != shown).fill_null(False) & shown.is_not_nan(), text)

    @cached_property
    def _floats(self) -> pl.DataFrame:
        return self._load(dtypes="float")

    @cached_property
    def _durations(self) -> pl.DataFrame:
        return self._load(dtypes="duration")

    def _merged_origins(self, text: pl.DataFrame) -> dict[int, pl.Series]:
        """For each column with cells merged downwards, the row in which each row's value is stored.

        A row with nothing of its own only makes the row above taller, and stays blank.
        """
        if not self._markup.merges or text.is_empty():
            return {}
        has_own = text.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_list()
        origins: dict[int, list[int]] = {}
        for top, bottom in self._markup.merges:
            place = top.column - self._first_column
            if bottom.row > top.row and 0 <= place < text.width:
                if place not in origins:
                    origins[place] = list(range(1, len(text) + 1))
                for row in range(top.row + 1, min(bottom.row, len(text)) + 1):
                    if has_own[row - 1]:
                        origins[place][row - 1] = top.row
        return {place: pl.Series(rows) for place, rows in origins.items()}

    def _check_merged_header(self, first_line: int) -> None:
        """Refuse a first row of data that merges show to be a lower tier of the header, such as years."""
        header, given_line = self._layout.header, (self._reading.lines or (None, None))[0]
        if not header or given_line or not self._markup.merges:
            return
        merges = [(top, end) for top, end in self._markup.merges if top.row <= header.line <= end.row]
        grouped = {
            column - self._first_column
            for top, end in merges
            if end.column > top.column
            for column in range(top.column, end.column + 1)
        }
        filled = {place for place in self._places if self._text[first_line - 1, place]}
        is_only_under_groups = filled <= grouped and not grouped.issuperset(self._places)
        if is_only_under_groups or any(end.row >= first_line for _, end in merges):
            option = self._reading.option
            raise InputError(
                f"{self.at(first_line)} seems to be part of a header with merged cells, not data. Pass "
                f"{option('header', first_line)} to take the names from it, "
                f"{option('lines', (first_line + 1, None))} to leave it out, or "
                f"{option('lines', (first_line, None))} to keep it."
            )

    def _check_merges_across(self, lines: pl.Series) -> None:
        """Refuse a value that is merged across columns of data. It could belong to one, to all or to none."""
        wide = [(top, bottom) for top, bottom in self._markup.merges if bottom.column > top.column]
        data_rows = set(lines) if wide else set()
        for top, bottom in wide:
            left, right = top.column - self._first_column, bottom.column - self._first_column
            spanned = [place for place in self._places if left <= place <= right]
            if top.row in data_rows and len(spanned) > 1 and left >= 0:
                value = (self._text[top.row - 1, left] or "").strip()
                if value not in GAPS and value not in self._reading.missing:
                    raise InputError(
                        f"{self.at(top.row)}: {value!r} is in cells that are merged across columns "
                        f"({top}:{bottom}). Unmerge them and fill in each, or delete a row that is not data."
                    )

    def _check_formulas(self, first_line: int) -> None:
        last_line = (self._reading.lines or (None, None))[1]
        for cell in self._markup.uncalculated:
            if cell.row >= first_line and (last_line is None or cell.row <= last_line):
                raise InputError(
                    f"{self.name}: the formula in cell {cell} was saved with no result, as by a script. "
                    "Open the file in a spreadsheet, recalculate it and save it, or write values instead."
                )
        if zeros := self._markup.doubtful_zeros:
            self._reading.notify(
                f"{self.name}: the formula in cell {zeros[0]} is read as 0, which scripts also save for a "
                "formula that they did not calculate. To be sure, recalculate the file in a spreadsheet."
            )

    def _mention_hidden_rows(self, lines: pl.Series) -> None:
        if self._markup.hidden_rows and (hidden := int(lines.is_in(self._markup.hidden_rows).sum())):
            self._reading.notify(
                f"{self.name} has {counted(hidden, 'row')} hidden or filtered out, and hidden rows are read "
                "like the others. To leave them out, copy the visible rows to a new sheet."
            )

    def _likely_sheet(self, expected: ExpectedColumns | None) -> tuple[str, tuple[pl.DataFrame, int]]:
        """The first sheet that has the expected columns, is visible and looks like a table, or the nearest.

        Return its title and what `_load_text` gives for it.
        """
        wanted = set(map(match_key, expected.names)) if expected else set()
        best = None
        for title in self._book.sheet_names:
            loaded = self._load_text(title)
            head = _head(loaded[0])
            has_names = any(wanted <= set(map(match_key, row.filled)) for row in head)
            table_rows = min(sum(len(row.filled) > 1 for row in head), _TABLE_ROWS)
            score = (has_names, self._is_visible(title), table_rows, bool(head))
            if best is None or score > best[0]:
                best = score, title, loaded
            if score == (True, True, _TABLE_ROWS, True):
                break
        if best is None:
            raise InputError(f"{self.name} has no sheets. Save it again.")
        return best[1:]

    def _is_visible(self, title: str) -> bool:
        if len(self._book.sheet_names) == 1:
            return True
        with self._refusing_damage():
            return self._book.load_sheet(title, n_rows=0).visible == "visible"

    def _load_text(self, title: str) -> tuple[pl.DataFrame, int]:
        """A sheet's cells as text, from its first row, and how many empty columns come before them."""
        with self._refusing_damage():
            sheet = self._book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            columns = sheet.selected_columns
            return _numbered(sheet.to_polars()), columns[0].absolute_index if columns else 0

    def _load(self, skip_rows: int = 0, **options: Any) -> pl.DataFrame:
        with self._refusing_damage():
            sheet = self._book.load_sheet(self._title, header_row=None, skip_rows=skip_rows, **options)
            return _numbered(sheet.to_polars())

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as problem:
            raise damaged(self.name, "an Excel workbook without a password", problem) from None


def _numbered(table: pl.DataFrame) -> pl.DataFrame:
    table.columns = list(map(str, range(table.width)))
    return table


def _head(text: pl.DataFrame) -> list[Row]:
    rows = (Row(line, [cell or "" for cell in cells]) for line, cells in enumerate(text.iter_rows(), 1))
    return list(islice((row for row in rows if row.filled), SAMPLE))
