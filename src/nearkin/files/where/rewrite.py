"""Rewriting an SQL condition so that polars does what it says.

polars would take `1 < x < 5` as `(1 < x) < 5`, let whole numbers wrap round, compare a date with a number,
and mind case in LIKE. Each such step is rewritten or refused here, by the types of its operands.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise, zip_longest
from typing import NamedTuple

import polars as pl

from nearkin.files.where.arithmetic import FUNCTIONS, calculate, comparable, is_exact, is_number, widened
from nearkin.files.where.syntax import (
    Bracket,
    ConditionError,
    Node,
    as_sql,
    decimal_literal,
    keyword,
    split,
    text_literal,
)
from nearkin.names import match_key

# Operators, from those that bind most loosely.
_CLAUSES = {"OR", "XOR", "AND", ",", "WHEN", "THEN", "ELSE", "AS", "FROM", "FOR", "BY", "WHERE"}
_ASCENDING, _DESCENDING = {"<", "<="}, {">", ">="}
_COMPARISONS = _ASCENDING | _DESCENDING | {"=", "==", "<>", "!=", "<=>"}
_PREDICATES = {"BETWEEN", "IN", "LIKE", "ILIKE"}
_OTHER_OPERATORS = {"IS", "||", "&", "|"}
_SUMS, _PRODUCTS = {"+", "-"}, {"*", "/", "%"}


class _Operand(NamedTuple):
    sql: str
    literal: str | None = None  # its text, if it is a quoted literal
    number: Decimal | None = None  # its exact value, if it is a number that SQL holds as a float


class Rewriter:
    """Rewrites conditions on one table, to which it adds a column for each step that it works out itself."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table.with_columns(map(widened, table))

    def evaluate(self, nodes: list[Node]) -> pl.Series:
        """The condition's value for each row."""
        return self._values(self._clauses(nodes))

    def _clauses(self, nodes: list[Node]) -> str:
        runs, separators = split(nodes, _CLAUSES)
        return _interleaved([self._test(run) for run in runs], separators)

    def _test(self, nodes: list[Node]) -> str:
        if nodes and keyword(nodes[0]) == "NOT":
            return f"NOT {self._test(nodes[1:])}"
        runs, operators = split(nodes, _COMPARISONS | _PREDICATES)
        if not operators:
            return self._operand(nodes).sql
        if {"&", "|"}.intersection(map(keyword, nodes)):
            raise ConditionError("& and | join bits, not comparisons. Write AND or OR, or use brackets")
        if operators[0] in _PREDICATES and len(operators) == 1:
            return self._predicate(runs[0], operators[0], runs[1])
        is_range = _ASCENDING.issuperset(operators) or _DESCENDING.issuperset(operators)
        if (len(operators) > 1 and not is_range) or "IS" in map(keyword, nodes):
            raise ConditionError("comparisons can be chained only in one direction. Join the others with AND")
        pairs = pairwise(map(self._operand, runs))
        tests = [
            self._compare(left, sign, right) for sign, (left, right) in zip(operators, pairs, strict=True)
        ]
        return f"({' AND '.join(tests)})"

    def _predicate(self, before: list[Node], word: str, after: list[Node]) -> str:
        negated = bool(before) and keyword(before[-1]) == "NOT"
        subject = self._operand(before[:-1] if negated else before)
        if word == "BETWEEN":
            low, high = map(self._operand, split(after, {"AND"})[0])
            test = f"{self._compare(subject, '>=', low)} AND {self._compare(subject, '<=', high)}"
        elif word != "IN":
            is_text = self._values(subject.sql).dtype == pl.Enum
            text = f"CAST({subject.sql} AS TEXT)" if is_text else subject.sql
            test = f"{text} ILIKE {self._operand(after).sql}"
        elif len(after) == 1 and isinstance(after[0], Bracket):
            test = self._membership(subject, [self._operand(run) for run in split(after[0].inside, {","})[0]])
        else:  # as in POSITION('a' IN name)
            return f"{subject.sql} {'NOT ' * negated}IN {self._operand(after).sql}"
        return f"(NOT ({test}))" if negated else f"({test})"

    def _membership(self, subject: _Operand, items: list[_Operand]) -> str:
        kind = self._values(subject.sql).dtype
        if (kind == pl.String and all(item.literal is not None for item in items)) or (
            kind == pl.Int64 and all(item.sql.isdecimal() for item in items)
        ):
            return f"{subject.sql} IN ({', '.join(item.sql for item in items)})"
        tests = [pl.sql_expr(self._compare(subject, "=", item)) for item in items]
        return self._column(pl.any_horizontal(tests))

    def _compare(self, left: _Operand, sign: str, right: _Operand) -> str:
        if sign != "<=>" and "NULL" in (left.sql.upper(), right.sql.upper()):
            raise ConditionError("a comparison with NULL is never true. Write IS NULL or IS NOT NULL")
        sides = [self._alike(left, right), self._alike(right, left)]
        values = [self._values(side) for side in sides]
        _check_not_mixed(*values)
        if sign in _ASCENDING | _DESCENDING and all(each.dtype == pl.String for each in values):
            sides = [f"LOWER({side})" for side in sides]
        if all(map(is_number, values)) and any(each.dtype.is_decimal() for each in values):
            values = comparable(*values)
            sides = [self._column(each) for each in values]
        for position, each in enumerate(values):
            if each.dtype.is_float() and each.is_nan().any():  # which polars ranks above every number
                sides[position] = self._column(each.fill_nan(None))
        return f"({sides[0]} {sign} {sides[1]})"

    def _alike(self, operand: _Operand, other: _Operand) -> str:
        """The operand's SQL. A literal is read as the other operand's kind of value."""
        if operand.number is not None and (other.number is not None or is_exact(self._values(other.sql))):
            return self._column(pl.lit(operand.number))
        if operand.literal is None or other.literal is not None:
            return operand.sql
        kind = self._values(other.sql).dtype
        if kind.is_temporal():
            return self._column(_temporal_literal(operand.literal, kind))
        if isinstance(kind, pl.Enum) and operand.literal not in kind.categories:
            level = next(
                (level for level in kind.categories if match_key(level) == match_key(operand.literal)), None
            )
            if level is None:
                raise ConditionError(f"{operand.sql} is not among the column's ordered categories")
            return self._column(pl.lit(level, kind))
        return operand.sql

    def _operand(self, nodes: list[Node]) -> _Operand:
        for negation in ([], ["NOT"]):
            ending = list(map(keyword, nodes[-2 - len(negation) :]))
            if ending in (["IS", *negation, "TRUE"], ["IS", *negation, "FALSE"]):  # never a gap
                subject = self._operand(nodes[: -len(ending)]).sql
                return _Operand(f"({' '.join(negation)} COALESCE(({subject}) = {ending[-1]}, FALSE))")
        runs, operators = split(nodes, _OTHER_OPERATORS)
        parts = [self._sum(run) for run in runs]
        return parts[0] if not operators else _Operand(_interleaved([part.sql for part in parts], operators))

    def _sum(self, nodes: list[Node]) -> _Operand:
        return self._chain(nodes, _SUMS, lambda term: self._chain(term, _PRODUCTS, self._factor))

    def _chain(self, nodes: list[Node], signs: set[str], read: Callable[[list[Node]], _Operand]) -> _Operand:
        """Work out `a + b - c` or `a * b / c` from the left. A sign that follows no operand is not one."""
        for position in range(len(nodes) - 2, 0, -1):
            sign = keyword(nodes[position])
            if sign in signs and keyword(nodes[position - 1]) not in _SUMS | _PRODUCTS:
                left, right = self._chain(nodes[:position], signs, read), read(nodes[position + 1 :])
                return _Operand(self._arithmetic(left, sign, right))
        return read(nodes)

    def _factor(self, nodes: list[Node]) -> _Operand:
        if len(nodes) > 1 and nodes[0] == "-":
            inner = self._factor(nodes[1:])
            if inner.number is not None:
                return _Operand(f"- {inner.sql}", number=inner.number.copy_negate())
            if is_exact(self._values(inner.sql)) and not inner.sql.isdecimal():
                return _Operand(self._arithmetic(_Operand("0"), "-", inner))
            return _Operand(f"- {inner.sql}")
        words: list[str] = []
        for previous, node in pairwise(["", *self._with_tally_worked_out(nodes)]):
            if isinstance(node, str):
                words.append(as_sql(node))
            elif function := FUNCTIONS.get((keyword(previous), len(runs := split(node.inside, {","})[0]))):
                words[-1] = self._column(function(*map(self._argument, runs)))
            else:
                words.append(f"{node.opener} {self._clauses(node.inside)} {node.closer}")
        return _Operand(" ".join(words), text_literal(nodes), decimal_literal(nodes))

    def _argument(self, nodes: list[Node]) -> pl.Series:
        values = self._values(self._clauses(nodes))
        if not is_number(values):
            raise ConditionError("it does arithmetic on what is not a number")
        return values

    def _with_tally_worked_out(self, nodes: list[Node]) -> list[Node]:
        """Replace a COUNT or a SUM, of all rows or OVER (PARTITION BY ...), by a column.

        Older releases of polars count all rows whatever the partition, and sum nothing but gaps to 0.
        """
        window: list[Node]
        match nodes:
            case [name, Bracket() as call]:
                window = []
            case [name, Bracket() as call, over, Bracket(inside=window)] if keyword(over) == "OVER":
                pass
            case _:
                return nodes
        if keyword(name) not in ("COUNT", "SUM") or {"ORDER", "ROWS", "RANGE"} & set(map(keyword, window)):
            return nodes
        counted = self._clauses(call.inside)
        tally = pl.sql_expr(f"COUNT({counted})")
        if keyword(name) == "SUM":
            tally = pl.when(tally > 0).then(pl.sql_expr(f"SUM({counted})"))
        keys = [pl.sql_expr(self._clauses(run)) for run in split(window, {"BY", ","})[0][1:]]
        return [self._column(tally.over(keys) if keys else tally)]

    def _arithmetic(self, left: _Operand, sign: str, right: _Operand) -> str:
        first, second = self._alike(left, right), self._alike(right, left)
        a, b = self._values(first), self._values(second)
        if sign in _SUMS:
            _check_not_mixed(a, b)
        if is_number(a) and is_number(b):
            return self._column(calculate(a, sign, b))
        return f"({first} {sign} {second})"

    def _values(self, sql: str) -> pl.Series:
        return self._table.with_columns(pl.sql_expr(sql).alias("\0"))["\0"]

    def _column(self, values: pl.Series | pl.Expr) -> str:
        """Add a column to the table, and return its name in SQL."""
        name = f"step {self._table.width}"
        self._table = self._table.with_columns(values.alias(name))
        return f'"{name}"'


def _interleaved(parts: list[str], separators: list[str]) -> str:
    return " ".join(f"{part} {word}" for part, word in zip_longest(parts, separators, fillvalue="")).strip()


def _check_not_mixed(a: pl.Series, b: pl.Series) -> None:
    """polars would use the count of days or microseconds that it stores."""
    if any(one.dtype.is_temporal() and other.dtype.is_numeric() for one, other in ((a, b), (b, a))):
        raise ConditionError(
            "it sets a date, time or duration against a number. Write a date in quotes, as '2024-01-31', and "
            "a duration as INTERVAL '30 days'"
        )


def _temporal_literal(text: str, kind: pl.DataType) -> pl.Expr:
    """A date, time or duration to set against a column of type `kind`, whose zone it takes if it has none."""
    try:
        if kind == pl.Duration:
            hours, minutes, seconds = map(float, f"{text}:0".split(":")[:3])
            span = timedelta(hours=abs(hours), minutes=minutes, seconds=seconds)
            return pl.lit(-span if text.startswith("-") else span)
        if kind == pl.Time:
            return pl.lit(time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text)))
        moment = datetime.fromisoformat(text)
    except ValueError:
        example = "'2024-01-31' or '2024-01-31 14:05'" if kind in (pl.Date, pl.Datetime) else "'14:05:00'"
        raise ConditionError(f"{text!r} must be written like {example}") from None
    zone = kind.time_zone if isinstance(kind, pl.Datetime) else None
    if moment.tzinfo is None:
        return pl.lit(moment).dt.replace_time_zone(zone)
    if zone is None:
        raise ConditionError(f"{text!r} has a time zone, and the column has none")
    return pl.lit(moment.astimezone(UTC)).dt.convert_time_zone(zone)
