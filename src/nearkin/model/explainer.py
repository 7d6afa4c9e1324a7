"""Working out an `Explanation`: which columns moved a prediction, and which rows voted on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values
from nearkin.forks import require_polars
from nearkin.model.among import Comparable
from nearkin.model.attribution import Attributor
from nearkin.model.explanation import Among, Explanation
from nearkin.model.reasons import Reason, Reasons
from nearkin.model.table_predictor import TablePredictor
from nearkin.model.training_table import TrainingTable
from nearkin.model.validation import Validation
from nearkin.space.encoders import ProjectedEncoder
from nearkin.threads import spans
from nearkin.vote import Voters

_QUERIES_AT_ONCE = 8192


class NewRowExplainer:
    """Explains rows that the model was not trained on, by their position.

    `queries` holds their encoded columns, `ids` their names and `cells` their values as the user gave them.
    With `among`, only those training rows vote.
    """

    def __init__(
        self,
        training: TrainingTable,
        predictor: TablePredictor,
        queries: Sequence[Values],
        ids: pl.Series,
        cells: pl.DataFrame,
        among: Comparable | None = None,
    ) -> None:
        self._training, self._predictor, self._among = training, predictor, among
        self._queries, self._ids, self._cells = queries, ids, cells
        if among is None:
            self._voting = _VotingRows(training, predictor)
        else:
            self._voting = _VotingRows(training, predictor.among(among.rows), among.rows)

    def __call__(self, position: int) -> Explanation:
        require_polars("explain")
        row, predictor = int(position), self._predictor
        query = [values[[row]] for values in self._queries]
        answers = predictor.answer(query)
        explanation = self._voting.explain(query, self._ids.slice(row, 1), self._cells.row(row, named=True))
        explanation = replace(explanation, unusual=bool(predictor.unusual(query, answers)[0]))
        if self._among is None:
            return explanation
        condition, rows = self._among
        by_all_rows = self._training.target.decode(answers.predicted)[0]
        return replace(explanation, among=Among(condition, len(rows), by_all_rows))

    def neighbours(self, positions: Ints) -> tuple[Ints, pl.DataFrame]:
        """The neighbours of many rows in one table, and which of the `positions` each line is for."""
        owners, parts = [], []
        for block in spans(len(positions), _QUERIES_AT_ONCE):
            voters = self._voting.predictor.voters([values[positions[block]] for values in self._queries])
            owners.append(block.start + voters.queries)
            parts.append(self._voting.listed(voters))
        owner = np.concatenate(owners)
        return owner, pl.concat(parts).insert_column(0, self._ids.gather(positions[owner]).alias("query"))


class HeldOutExplainer:
    """Explains the rows that a validation scored, by their position, as their own fold's model saw them."""

    def __init__(self, training: TrainingTable, predictor: TablePredictor, validation: Validation) -> None:
        self._training, self._predictor, self._validation = training, predictor, validation
        self._by_fold: dict[int, _VotingRows] = {}

    def __call__(self, position: int) -> Explanation:
        require_polars("explain")
        training, row = self._training, self._validation.scored[[position]]
        number = self._validation.fold_of(position)
        fold = self._validation.folds[number]
        if number not in self._by_fold:
            its_rows = fold.training_rows(len(training.rows))
            self._by_fold[number] = _VotingRows(training, fold.predictor(self._predictor), its_rows)
        voting, query = self._by_fold[number], fold.queries(training.rows, row)
        explanation = voting.explain(query, training.identify(row), training.values(row).row(0, named=True))
        unusual = voting.predictor.unusual(query, voting.predictor.answer(query))[0]
        return replace(explanation, unusual=bool(unusual))


class _VotingRows:
    """A predictor, and which `rows` of the training table it has, if it lacks some."""

    def __init__(self, training: TrainingTable, predictor: TablePredictor, rows: Ints | None = None) -> None:
        self._training, self.predictor, self._rows = training, predictor, rows
        self._names = [column.name for column in training.schema.used]
        self._attribute = Attributor(predictor, self._names)

    def listed(self, voters: Voters) -> pl.DataFrame:
        """As `Explanation.neighbours`."""
        training, rows = self._training, self._in_training(voters.rows)
        neighbours = {
            "id": training.identify(rows),
            "row": training.row_numbers[rows] - 1,
            "distance": voters.distances,
            "share": voters.shares,
            "label": training.target.decode(training.rows.target[rows]),
        }
        return pl.DataFrame(neighbours)

    def explain(self, query: Sequence[Values], identity: pl.Series, values: dict[str, Any]) -> Explanation:
        """All but whether the row is unusual, which depends on the rows that it is judged against."""
        predictor, target, names = self.predictor, self._training.target, self._names
        query = self._projected(query)
        answers, voters = predictor.answer(query), predictor.voters(query)
        rows = self._in_training(voters.rows)

        contributions = self._contributions(query, voters)
        column_shares = voters.shares @ contributions
        column_shares /= column_shares.sum() or 1
        largest_first = np.lexsort((-predictor.tuning.importance, -column_shares))

        probabilities = vote = class_code = None
        if target.classify:
            estimates = answers.estimates[0]
            shares = np.bincount(predictor.rows.target[voters.rows], voters.shares, len(estimates))
            probabilities = dict(zip(target.names, estimates.tolist(), strict=True))
            vote = dict(zip(target.names, (shares if len(rows) else estimates).tolist(), strict=True))
            class_code = int(answers.predicted[0] if answers.predicted[0] >= 0 else estimates.argmax())
        estimate = float(answers.estimates[0] if class_code is None else answers.estimates[0, class_code])
        return Explanation(
            id=identity[0],
            id_name=identity.name,
            prediction=target.decode(answers.predicted)[0],
            probabilities=probabilities,
            vote=vote,
            unusual=False,
            values=values,
            neighbours=self.listed(voters),
            neighbour_values=self._training.values(rows),
            contributions=pl.DataFrame(dict(zip(names, contributions.T, strict=True))),
            column_shares={names[column]: float(column_shares[column]) for column in largest_first},
            rows=rows,
            find_reasons=partial(self._reasons, query if len(rows) else None, values, class_code, estimate),
        )

    def _reasons(
        self, query: Sequence[Values] | None, values: dict[str, Any], class_code: int | None, estimate: float
    ) -> Reasons:
        class_name = None if class_code is None else self._training.target.names[class_code]
        if query is None:  # it has no value to compare
            return Reasons(class_name, estimate, estimate, [])
        baseline, columns, effects = self._attribute(query, class_code)
        names = [self._names[column] for column in columns]
        listed = [
            Reason(name, values[name], effect) for name, effect in zip(names, effects.tolist(), strict=True)
        ]
        return Reasons(class_name, baseline, estimate, listed)

    def _contributions(self, query: Sequence[Values], voters: Voters) -> Floats:
        """Neighbours x columns: each distance, split among the columns."""
        copies = [values.repeat(len(voters.rows), axis=0) for values in query]
        neighbours = [feature.compared[voters.rows] for feature in self.predictor.rows.features]
        return self.predictor.space.coordinates.contributions(copies, neighbours) * voters.distances[:, None]

    def _projected(self, query: Sequence[Values]) -> list[Values]:
        return [
            encoder.project(values) if isinstance(encoder, ProjectedEncoder) else values
            for encoder, values in zip(self.predictor.space.coordinates.encoders, query, strict=True)
        ]

    def _in_training(self, rows: Ints) -> Ints:
        return rows if self._rows is None else self._rows[rows]
