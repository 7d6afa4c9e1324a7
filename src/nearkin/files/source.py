"""A file as its format gives it: named columns of cells, not yet turned into values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from nearkin.files.old_polars import shared_categories


class Batch(NamedTuple):
    """Some rows of a file, as its format gives them."""

    cells: pl.DataFrame
    lines: pl.Series  # where each row is in the file, from 1
    progress: float = 1.0  # the share of the file that has been read


class Source(ABC):
    """A table that can be read from the top any number of times."""

    name: str  # for messages
    names: list[str]  # of its columns, distinct, and otherwise as written
    unit = "row"  # what `Batch.lines` counts
    typed = False  # whether the format declares its types, so that text is text whatever it looks like
    separator = ""
    value_labels: Mapping[str, Mapping[str, str]] = {}  # by column, the label of each code; one to one
    missing_codes: Mapping[str, Sequence[str]] = {}  # by column, the codes that were made gaps

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Yield the rows in order, in at least one batch."""

    def whole(self, names: Sequence[str] | None = None) -> Batch:
        """All the rows, in the columns called `names` or else in all."""
        with shared_categories():
            parts = [(pick(batch.cells, names or self.names), batch.lines) for batch in self.batches()]
            return Batch(pl.concat(cells for cells, _ in parts), pl.concat(lines for _, lines in parts))

    def at(self, line: int) -> str:
        """The start of a message about a row."""
        return f"{self.name}, {self.unit} {line}"


def pick(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select columns by their exact names, which polars would take as patterns if they looked like `^a$`."""
    return pl.DataFrame({name: table.get_column(name) for name in names})


def unique_names(names: Sequence[str]) -> list[str]:
    """Number the repeats: a, a, a becomes a, a_2, a_3."""
    taken, counts, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            name = f"{name}_{counts[name]}"
            taken.add(name)
        result.append(name)
    return result


def whole_numbers(column: pl.Series) -> pl.Series:
    """Excel, SAS and SPSS hold every number as a float; whole ones are read as their CSV would be."""
    if column.dtype.is_float() and ((column == column.floor()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column
