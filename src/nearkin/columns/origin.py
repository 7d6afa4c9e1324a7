"""Where a table's cells came from: what to tell its user about one, and what parsing them showed."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from nearkin.columns.notation import Notation

_ATTRIBUTE = "_nearkin_findings"


def _estimator_option(name: str, value: object) -> str:
    kind = {"text": "category", "numbers": "number"}.get(name)
    return f"kinds={ {value: kind}!r}" if kind else ""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A file, or by default a table in memory, as the parser needs to know it."""

    name: str = ""
    unit: str = "row"
    """What the numbers given to `at` count."""

    typed: bool = True
    """Whether the source has types and nulls of its own, as a DataFrame does and a CSV file does not."""

    given: Notation = field(default_factory=Notation)
    """What the user has said of the notation."""

    option: Callable[[str, object], str] = _estimator_option
    """Spells an option of `read_table` as this user would type it; empty if they have no such option."""

    notify: Callable[[str], object] = logging.getLogger("nearkin").warning

    def at(self, line: int) -> str:
        """The start of a message about a row."""
        return f"{self.name}, {self.unit} {line}" if self.name else f"Row {line}"

    def about(self, column: str) -> str:
        """The start of a message about a column."""
        return f"{self.name}: column {column!r}" if self.name else f"Column {column!r}"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a table's cells showed, and its typed values cannot. Training records it in the `Schema`."""

    notation: Notation = field(default_factory=Notation)

    headings: Sequence[str] = ()
    """Every column of the file, in order."""

    text: Collection[str] = ()
    """The columns that are settled as text, and so are not parsed again."""

    percent: Collection[str] = ()
    """The columns that were written with percent signs."""

    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column, the label of each code, from SPSS or Stata."""

    missing_codes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column, the codes that the file declares to be gaps."""

    def attach(self, frame: pl.DataFrame) -> None:
        """Have a DataFrame carry these findings to `fit`. One that is derived from it has none."""
        setattr(frame, _ATTRIBUTE, self)

    @staticmethod
    def of(table: object) -> "Findings":
        """The findings that are attached to a table, if any."""
        return vars(table).get(_ATTRIBUTE, _NONE) if isinstance(table, pl.DataFrame) else _NONE


_NONE = Findings()
