"""Choosing rows with an SQL condition, which means what it says or is refused."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl

from nearkin.columns.casts import categories_as_text
from nearkin.errors import InputError
from nearkin.files.options import ReadOptions
from nearkin.files.where.rewrite import Rewriter
from nearkin.files.where.syntax import ConditionError, nested, outline, text_literal, tokens_of
from nearkin.names import find, match, match_key


class Condition:
    """A condition on a table with the given column `names`.

    `columns` gives the table's name for each one that the condition uses, and `shown` is the option as typed.
    `untestable` has, for any further names that the user knows, the reason to give for refusing them.
    """

    def __init__(
        self,
        text: str,
        names: Sequence[str],
        reading: ReadOptions,
        option: str = "where",
        untestable: Mapping[str, str] | None = None,
    ) -> None:
        as_typed = '"' not in text and reading.from_shell
        self.shown = f'--{option} "{text}"' if as_typed else reading.option(option, text)
        with self._refusing():
            tokens, quoted_names = _with_plain_names(tokens_of(text))
            self._nodes = nested(tokens)  # before polars sees the text, since it opens files as it parses
            used = pl.sql_expr(outline(tokens)).meta.root_names()
        self._literals = [literal for token in tokens if (literal := text_literal([token]))]
        self.columns = {
            name: self._column(quoted_names.get(name, name), names, untestable or {}) for name in used
        }

    def holds(self, values: pl.DataFrame, rows: int) -> pl.Series:
        """Which rows of the whole table meet the condition. As in SQL, a comparison with a gap does not."""
        columns = [self._respelled(values[real].alias(used)) for used, real in self.columns.items()]
        with self._refusing():
            table = pl.DataFrame(columns or [pl.int_range(rows, eager=True)])
            kept = Rewriter(table).evaluate(self._nodes)
            if kept.dtype != pl.Boolean:
                raise ConditionError("it is not true or false for each row")
        return kept.fill_null(False)

    def _column(self, name: str, names: Sequence[str], untestable: Mapping[str, str]) -> str:
        try:
            return find(name, names)
        except InputError as problem:
            reason = f"{problem} Text goes in single quotes, and a name with spaces in double."
        if known := match(name, list(untestable)):
            reason = untestable[known]
        raise InputError(f"{self.shown}: {reason}")

    def _respelled(self, column: pl.Series) -> pl.Series:
        """Spell a category as the condition does, so that 'Bream' also finds BREAM, as a model would."""
        column = categories_as_text(column)
        if column.dtype != pl.String or not self._literals:
            return column
        literals = {match_key(literal): literal for literal in self._literals}
        written = column.unique().drop_nulls()
        changes = {
            cell: literals[key]
            for cell in written
            if (key := match_key(cell)) in literals and cell not in self._literals
        }
        if not changes:
            return column
        from nearkin.columns.cells import Spellings

        return column if Spellings.of(column).case_matters() else column.replace(changes)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ConditionError, pl.exceptions.PolarsError, RecursionError) as problem:
            reason = str(problem).partition("\n")[0].rstrip(".")
            raise InputError(
                f"{self.shown} cannot be applied: {reason}. Write an SQL condition, such as "
                "Weight > 100 AND Species IN ('Bream', 'Perch')."
            ) from None


def _with_plain_names(tokens: list[str]) -> tuple[list[str], dict[str, str]]:
    """Replace the quoted names, which polars might take for patterns. Also return what each stands for."""
    replaced, names = [], dict[str, str]()
    for token in tokens:
        if token[0] in '"`':
            plain = f"name {len(names)}"
            names[plain] = token[1:-1].replace('""', '"')
            token = f'"{plain}"'
        replaced.append(token)
    return replaced, names
