"""The words and brackets of an SQL condition, as far as they are needed to check and rewrite it."""

import re
import sys
from collections.abc import Collection
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from nearkin.files.old_polars import release_needed

MOST_DIGITS = 38  # of an exact number

_TOKEN = re.compile(
    r"""\s+ | --[^\n]* | /\*.*?\*/
    | (?P<token> '(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`
        | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w) | \w+
        | <=> | <> | [<>!=]= | \|\| | :: | !?~~?\*? | [-+*/%<>=(),&|\[\]] )""",
    re.VERBOSE | re.DOTALL,
)
_TAKE_FROM = {
    "EXTRACT",
    "SUBSTRING",
    "SUBSTR",
    "TRIM",
    "OVERLAY",
}  # functions with FROM among their arguments
_CLOSERS = {"(": ")", "[": "]", "CASE": "END"}
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_PARTS_OF_DATE = {"YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"}


class ConditionError(Exception):
    """Why a condition cannot be applied."""


class Bracket(NamedTuple):
    """What stands between ( and ), [ and ], or CASE and END."""

    opener: str
    inside: list["Node"]

    @property
    def closer(self) -> str:
        return _CLOSERS[self.opener]


Node = str | Bracket


def tokens_of(text: str) -> list[str]:
    """Split a condition into names, literals and operators. Comments are dropped."""
    tokens, position = [], 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if not found:
            raise ConditionError(f"{text[position : position + 20]!r} is not understood")
        if found["token"]:
            tokens.append(found["token"])
        position = found.end()
    return _for_any_polars(tokens)


def _for_any_polars(tokens: list[str]) -> list[str]:
    """Write YEAR(day) and its like as every release takes them, and refuse what this one would get wrong."""
    written: list[str] = []
    for previous, token in pairwise(["", *tokens]):
        word = previous.upper()
        if token.upper() in ("(", "BY") and (needed := release_needed(word)):
            raise ConditionError(f"{word} needs polars {needed} or later")
        if token == "(" and word in _PARTS_OF_DATE:
            written[-1:] = ["DATE_PART", "(", f"'{word.lower()}'", ","]
        else:
            written.append(token)
    return written


def outline(tokens: list[str]) -> str:
    """SQL in which every release of polars finds the condition's columns, even those in lists and windows."""
    replaced = [["NOT", "IN", "("], ["IN", "("]]
    if "ORDER" not in map(str.upper, tokens):
        replaced.append(["OVER", "(", "PARTITION", "BY"])
    words: list[str] = []
    for token in tokens:
        words.append(as_sql(token))
        for phrase in replaced:
            if list(map(str.upper, words[-len(phrase) :])) == phrase:
                words[-len(phrase) :] = ["= COALESCE ("]
    # Without the brackets, a stray word at the end would pass for an alias.
    return f"({' '.join(words)})"


def as_sql(token: str) -> str:
    """The token as polars is given it. Unless it has an exponent, 0.5 is a float only to some releases."""
    return f"{min(float(token), sys.float_info.max):.17e}" if _is_float_to_polars(token) else token


def _is_float_to_polars(token: str) -> bool:
    is_integer = token.isdecimal() and len(token) < 20 and int(token) < 2**63
    return not is_integer and bool(_NUMBER.fullmatch(token))


def nested(tokens: list[str]) -> list[Node]:
    """Gather what is in brackets. A subquery is refused, since it could read any file."""
    levels, callers = [Bracket("", [])], [""]
    for position, token in enumerate(tokens):
        word, previous = token.upper(), tokens[position - 1].upper() if position else ""
        if word == "SELECT" or (word == "FROM" and previous != "DISTINCT" and callers[-1] not in _TAKE_FROM):
            raise ConditionError(f"it has {word}, and a condition may use only this table's columns")
        if word in ("(", "[") or (word == "CASE" and "WHEN" in map(str.upper, tokens[position:])):
            levels.append(Bracket(word, []))
            callers.append(previous)
        elif len(levels) > 1 and word == levels[-1].closer:
            callers.pop()
            closed = levels.pop()
            levels[-1].inside.append(closed)
        else:
            levels[-1].inside.append(token)
    if len(levels) > 1:
        raise ConditionError(f"{levels[-1].opener} is not closed")
    return levels[0].inside


def keyword(node: Node) -> str:
    """A word or an operator in upper case; empty for a bracket."""
    return node.upper() if isinstance(node, str) else ""


def split(nodes: list[Node], separators: Collection[str]) -> tuple[list[list[Node]], list[str]]:
    """The runs of nodes between separators, and those separators. The AND of a BETWEEN is not one."""
    runs: list[list[Node]] = [[]]
    found, in_between = [], False
    for node in nodes:
        word = keyword(node)
        if word in separators and not (word == "AND" and in_between):
            runs.append([])
            found.append(word)
        else:
            runs[-1].append(node)
            in_between = word == "BETWEEN" or (in_between and word != "AND")
    return runs, found


def decimal_literal(nodes: list[Node]) -> Decimal | None:
    """The exact value of a number that `as_sql` makes a float, such as 0.07 or 1e20, if its digits fit."""
    if len(nodes) != 1 or not isinstance(nodes[0], str) or not _is_float_to_polars(nodes[0]):
        return None
    digits = f"{Decimal(nodes[0]):f}"
    return Decimal(digits) if len(digits) <= MOST_DIGITS else None


def text_literal(nodes: list[Node]) -> str | None:
    """The text of 'abc', or of DATE '2024-01-31' and its like; None for anything else."""
    if len(nodes) == 2 and keyword(nodes[0]) in ("DATE", "TIME", "TIMESTAMP", "DATETIME"):
        nodes = nodes[1:]
    if len(nodes) == 1 and isinstance(nodes[0], str) and nodes[0].startswith("'"):
        return nodes[0][1:-1].replace("''", "'")
    return None
