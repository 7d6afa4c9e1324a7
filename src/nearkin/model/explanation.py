"""Why a row got its prediction: which columns moved it, who voted, and how strongly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, overload

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.texts import NOT_KEPT
from nearkin.forks import require_polars
from nearkin.lazy import lazy_property
from nearkin.model.reasons import Reasons
from nearkin.text import Heading, table_lines, wrap
from nearkin.wording import MISSING, clipped, counted, listed, number, percent, written

_ROWS_SHOWN = 3
_NEIGHBOURS_SHOWN = 10
_COLUMNS_SHOWN = 10
_CLASSES_SHOWN = 5  # of the probabilities, which calibration spreads over all
_REASONS_IN_A_TABLE = 3
_ROUNDING = 1e-9
_DIGITS = 7  # of a cell's value
_LONGEST_CELL = 48


class ListedNeighbour(NamedTuple):
    """A line of `Explanation.neighbours`, with that neighbour's values and contributions by column."""

    id: Any
    row: int
    distance: float
    share: float
    label: Any
    values: dict[str, Any]
    contributions: dict[str, float]


class Among(NamedTuple):
    """The `condition` that the voting rows meet, how many do, and the prediction when all rows may vote."""

    condition: str
    n_rows: int
    prediction_by_all: Any


class Excerpt(NamedTuple):
    """As much of an explanation as a display has room for, and what that leaves out."""

    neighbours: list[ListedNeighbour]
    columns: list[str]
    n_other_neighbours: int
    other_share: float  # of the vote
    other_columns: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One prediction, the columns that moved it, and the training rows that voted for it, nearest first.

    The shares of a class add up to its `vote`, and a predicted number is the sum of share x label.

    Attributes
    ----------
    id, id_name
        The explained row's ID and the name of the ID column, or else its number and "row".
    prediction
        None if the model abstained.
    reasons : Reasons
        The columns that moved the prediction. They take some hundreds of searches, made on first use.
    vote, probabilities : dicts by class, or None for regression
        Each class's share of the vote, and what calibration makes of that.
    among : Among or None
        Says which rows could vote, if not all.
    unusual : bool
        Whether the row is unlike any seen in training.
    neighbours : polars.DataFrame
        Each one's `id`, `row` (its position in the training table, from 0), `distance`, `share` of the
        vote and `label`.
    values : dict
    neighbour_values : polars.DataFrame
        The used columns, of this row and of the neighbours.
    contributions : polars.DataFrame
        Each neighbour's distance, split among the columns.
    column_shares : dict
        Each column's part in those distances, averaged by share of the vote; largest first.
    rows : array
        The neighbours' positions among the model's own rows, which lack those that had no label.

    Examples
    --------
    >>> from nearkin import TableRegressor
    >>> model = TableRegressor(2, plain=True).fit({"rooms": [1.0, 2.0, 6.0]}, [100.0, 140.0, 500.0])
    >>> why = model.explain({"rooms": 1.2})[0]
    >>> why.prediction, why.neighbours["id", "share", "label"].rows()
    (120.0, [(1, 0.5, 100.0), (2, 0.5, 140.0)])
    """

    id: Any
    id_name: str
    prediction: Any
    probabilities: dict[str, float] | None
    vote: dict[str, float] | None
    unusual: bool
    values: dict[str, Any]
    neighbours: pl.DataFrame
    neighbour_values: pl.DataFrame
    contributions: pl.DataFrame
    column_shares: dict[str, float]
    rows: Ints
    find_reasons: Callable[[], Reasons]
    among: Among | None = None

    @lazy_property
    def reasons(self) -> Reasons:
        return self.find_reasons()

    @property
    def votes(self) -> list[tuple[str, float]]:
        """The classes that got any of the vote, with their shares of it; likeliest first."""
        voted = [(name, share) for name, share in (self.vote or {}).items() if share]
        return sorted(voted, key=lambda vote: -vote[1])

    @property
    def calibrated(self) -> list[tuple[str, float]]:
        """The first few of the `votes` as probabilities. Empty if calibration has changed nothing."""
        vote, probabilities = self.vote or {}, self.probabilities or {}
        if all(abs(probabilities[name] - share) < _ROUNDING for name, share in vote.items()):
            return []
        return [(name, probabilities[name]) for name, _ in self.votes[:_CLASSES_SHOWN]]

    @property
    def restriction(self) -> str:
        """A sentence on which rows could vote. Empty if all could."""
        if self.among is None:
            return ""
        condition, n_rows, by_all = self.among
        verdict = "no prediction" if by_all is None else written(by_all, 6)
        rows = counted(n_rows, "training row")
        return f"Among the {rows} where {written(condition)}. All the rows give {verdict}."

    @property
    def cautions(self) -> list[str]:
        """Why this prediction deserves less trust than most."""
        if not len(self.rows):
            return ["This row has no value to compare, so all the training rows voted."]
        return ["Take care: this row is unlike any seen in training."] if self.unusual else []

    def excerpt(self, most_neighbours: int | None = None, most_columns: int | None = None) -> Excerpt:
        """The nearest neighbours; the leading reasons' columns, then those that most set the rows apart.

        None means all.
        """
        require_polars("explain")
        shown = slice(most_neighbours)
        records = zip(
            self.neighbours[shown].to_dicts(),
            self.neighbour_values[shown].to_dicts(),
            self.contributions[shown].to_dicts(),
            strict=True,
        )
        neighbours = [
            ListedNeighbour(**neighbour, values=values, contributions=contributions)
            for neighbour, values, contributions in records
        ]
        other_shares = self.neighbours["share"].to_numpy()[len(neighbours) :]
        ranked = list(
            dict.fromkeys([*(reason.column for reason in self.reasons.leading), *self.column_shares])
        )
        columns = ranked[:most_columns]
        return Excerpt(
            neighbours, columns, len(other_shares), float(other_shares.sum()), ranked[len(columns) :]
        )

    def lines(self, full: bool = False) -> list[str]:
        """As text for a terminal. Only with `full` does every neighbour, column and character appear."""
        excerpt = self.excerpt() if full else self.excerpt(_NEIGHBOURS_SHOWN, _COLUMNS_SHOWN)
        return _as_text(self, excerpt, None if full else _LONGEST_CELL)

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        return _as_html([self], total=1)


class RowExplainer(Protocol):
    """Explains rows by their position."""

    def __call__(self, position: int) -> Explanation: ...

    def neighbours(self, positions: Ints) -> tuple[Ints, pl.DataFrame]:
        """The lines of `Explanations.frame`, and which of the `positions` each is for."""


class Explanations(Sequence[Explanation]):
    """An `Explanation` for each row, worked out when it is asked for, since ties can make one large."""

    def __init__(self, explain: RowExplainer, rows: Sequence[int]) -> None:
        self._explain, self._rows = explain, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, position: int) -> Explanation: ...
    @overload
    def __getitem__(self, position: slice) -> "Explanations": ...
    def __getitem__(self, position: int | slice) -> "Explanation | Explanations":
        if isinstance(position, slice):
            return Explanations(self._explain, self._rows[position])
        return self._explain(self._rows[position])

    def __repr__(self) -> str:
        parts = [repr(explanation) for explanation in self[:_ROWS_SHOWN]]
        if len(self) > _ROWS_SHOWN:
            parts.append(f"... and {counted(len(self) - _ROWS_SHOWN, 'more row')}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return _as_html(list(self[:_ROWS_SHOWN]), total=len(self))

    def take(self, positions: Sequence[int]) -> "Explanations":
        """Those of some rows."""
        return Explanations(self._explain, [self._rows[position] for position in positions])

    def frame(self, reasons: bool = False) -> pl.DataFrame:
        """All the rows' neighbours in one table.

        Parameters
        ----------
        reasons : bool
            Add each explained row's `prediction` and its three leading reasons: `reason_1`, such as
            "age = 61", its `effect_1`, and so on. This is hundreds of times slower.

        Returns
        -------
        polars.DataFrame
            A column `query`, which holds the explained row's ID, then those of `Explanation.neighbours`.

        Examples
        --------
        >>> from nearkin import TableClassifier
        >>> model = TableClassifier(1).fit({"size": [1.0, 1.5, 9.0]}, ["small", "small", "large"])
        >>> model.explain({"size": [8.0, 0.5]}).frame()["query", "id", "label"].rows()
        [(1, 3, 'large'), (2, 1, 'small')]
        """
        require_polars("explain")
        if not len(self):
            return pl.DataFrame()
        owners, neighbours = self._explain.neighbours(np.asarray(self._rows))
        if not reasons:
            return neighbours
        schema: dict[str, Any] = {"prediction": neighbours["label"].dtype}
        for place in range(1, _REASONS_IN_A_TABLE + 1):
            schema |= {f"reason_{place}": pl.String, f"effect_{place}": pl.Float64}
        by_query = pl.DataFrame(list(map(_reason_cells, self)), schema, orient="row")
        return neighbours.hstack(by_query[owners])


def _reason_cells(explanation: Explanation) -> list[Any]:
    cells = [explanation.prediction]
    for column, value, effect in explanation.reasons.leading[:_REASONS_IN_A_TABLE]:
        cells += [f"{column} = {MISSING if value is None else value}", effect]
    return cells + [None] * (1 + 2 * _REASONS_IN_A_TABLE - len(cells))


def _as_html(explanations: list[Explanation], total: int) -> str:
    from nearkin.markup import render

    return render("explanations.html", explanations=explanations, total=total)


def _reason_lines(reasons: Reasons, cell: Callable[[object], str], n_columns: int) -> list[str]:
    body = [["typical row", "", reasons.level(reasons.baseline)]]
    body += [[cell(column), cell(value), reasons.change(effect)] for column, value, effect in reasons.leading]
    if n_others := n_columns - len(reasons.leading):
        body.append([counted(n_others, "other column"), "", reasons.change(reasons.rest)])
    body.append(["this row", "", reasons.level(reasons.estimate)])
    measure = "prediction" if reasons.class_name is None else f"chance of {cell(reasons.class_name)}"
    return list(table_lines(["reason", "value", measure], body))


def _as_text(explanation: Explanation, excerpt: Excerpt, longest: int | None) -> list[str]:
    def cell(value: object, digits: int = _DIGITS) -> str:
        text = written(value, digits)
        return text if longest is None else clipped(text, longest)

    prediction = explanation.prediction
    verdict = "no prediction" if prediction is None else f"predicted {cell(prediction, 6)}"
    title = f"{cell(explanation.id_name)} {cell(explanation.id, 15)}: {verdict}"
    lines: list[str] = [*map(Heading, wrap(title))]
    for remark in filter(None, [explanation.restriction, *explanation.cautions]):
        lines += wrap(remark)
    if (reasons := explanation.reasons).leading:
        lines += ["", *_reason_lines(reasons, cell, len(explanation.values))]
    if explanation.votes:
        lines.append("")
    for step, shares in (("Vote", explanation.votes), ("Calibrated", explanation.calibrated)):
        if shares:
            lines += wrap(f"{step}: " + ", ".join(f"{cell(name)} {percent(share)}" for name, share in shares))
    if not excerpt.neighbours:
        return lines

    columns, blanks = excerpt.columns, ["", "", ""]
    body = [["this row", *blanks, *(cell(explanation.values[name]) for name in columns)]]
    for near in excerpt.neighbours:
        vote = [cell(near.label), number(near.distance), percent(near.share)]
        body.append([cell(near.id, 15), *vote, *(cell(near.values[name]) for name in columns)])
    body.append(
        ["part in distance", *blanks, *(percent(explanation.column_shares[name]) for name in columns)]
    )
    lines += ["", *table_lines(["neighbour", "label", "distance", "share", *map(cell, columns)], body)]

    if excerpt.n_other_neighbours:
        farther = counted(excerpt.n_other_neighbours, "farther neighbour")
        lines += ["", *wrap(f"Not shown: {farther}, with {percent(excerpt.other_share)} of the vote.")]
    if any(NOT_KEPT in near.values.values() for near in excerpt.neighbours):
        lines += [
            "",
            *wrap(
                "The model keeps a column's text only if trained with --kind COL=words (kinds= in Python)."
            ),
        ]
    if excerpt.other_columns:
        others = listed([cell(name) for name in excerpt.other_columns])
        lines += ["", *wrap(f"Columns with smaller parts, not shown: {others}.")]
    return lines
