"""Predicting from encoded rows: place them in the space, let their neighbours vote, and decide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values
from nearkin.lazy import lazy_property
from nearkin.model.decisions import ABSTAINED, Decisions
from nearkin.model.learn.tuning import Tuning, tune
from nearkin.model.projecting.projected_rows import as_compared, projected_afresh, with_encoders_projecting
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.progress import Progress
from nearkin.space.table_space import Spacing, TableSpace
from nearkin.state import State, StateReader, narrowed
from nearkin.threads import spans
from nearkin.vote import Predictor, Vote, Voters, Weighting, is_max

_QUERIES_A_STEP = 50_000  # of a progress bar


@dataclass(frozen=True, eq=False)
class ClassAnswers:
    """A classifier's answers for some queries.

    Attributes
    ----------
    estimates : array of shape (queries, classes)
        The probabilities. It has no columns if they were not asked for.
    predicted : array of shape (queries,)
        The code of the class decided on, or `ABSTAINED`.
    nearest : array of shape (queries,)
        The distance to the nearest training row. It is infinite if the query has no value to compare.
    """

    estimates: Floats
    predicted: Ints
    nearest: Floats

    def to_state(self) -> State:
        return vars(self) | {"predicted": narrowed(self.predicted)}

    @classmethod
    def from_state(cls, state: StateReader, n_queries: int, n_classes: int) -> Self:
        return cls(
            state.floats("estimates", n_queries, n_classes),
            state.integers("predicted", n_queries, ABSTAINED, n_classes - 1),
            state.floats("nearest", n_queries, allow=math.inf),
        )


@dataclass(frozen=True, eq=False)
class NumberAnswers:
    """A regressor's answers for some queries.

    Attributes
    ----------
    estimates, deviations : arrays of shape (queries,)
        The weighted mean and standard deviation of the neighbours' targets.
    nearest : array of shape (queries,)
        As for `ClassAnswers`.
    """

    estimates: Floats
    deviations: Floats
    nearest: Floats

    @property
    def predicted(self) -> Floats:
        return self.estimates

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: StateReader, n_queries: int) -> Self:
        return cls(
            state.floats("estimates", n_queries),
            state.floats("deviations", n_queries),
            state.floats("nearest", n_queries, allow=math.inf),
        )


Answers = ClassAnswers | NumberAnswers


def concatenate_answers(parts: Sequence[Answers]) -> Answers:
    """The answers for several batches of queries, one batch after another."""
    fields = {name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])}
    return type(parts[0])(**fields)


class TablePredictor:
    """Predicts from training rows: encodes queries, finds their k nearest rows and combines the labels.

    It never changes, and what is costly is built on first use. So other rows or other decisions need only a
    new predictor with the same tuning. Predicting calls no polars, and so works after `fork`.

    Parameters
    ----------
    rows : LabelledRows
        The rows that vote. They need not be the ones that `tuning` was made on.
    tuning : Tuning
    decisions : Decisions
    n_jobs : int or None
    spacing : Spacing or None
        That of these rows, if it has been measured.
    """

    def __init__(
        self,
        rows: LabelledRows,
        tuning: Tuning,
        decisions: Decisions,
        n_jobs: int | None = None,
        spacing: Spacing | None = None,
    ) -> None:
        self.rows, self.tuning, self.decisions = rows, tuning, decisions
        self.space = TableSpace(rows.features, tuning.coordinates, n_jobs)
        self._known_spacing = spacing

    @classmethod
    def fit(
        cls, rows: LabelledRows, settings: Settings, decisions: Decisions, progress: Progress | None = None
    ) -> Self:
        """Tune on `rows`, with each row counting as it will in the vote."""
        rows = projected_afresh(rows, settings.n_jobs)
        weighted = replace(as_compared(rows), weights=decisions.vote_weights(rows))
        tuning = tune(weighted, settings, progress, decisions.costs)
        tuning = with_encoders_projecting(tuning, [feature.projection for feature in rows.features])
        return cls(rows, tuning, decisions, settings.n_jobs)

    def among(self, rows: Ints) -> "TablePredictor":
        """A predictor with the same tuning and decisions, in which only these rows vote."""
        other = TablePredictor(self.rows.take(rows), self.tuning, self.decisions, self.space.n_jobs)
        other.space = self.space.part(rows, other.rows.features)
        return other

    def with_decisions(self, decisions: Decisions) -> "TablePredictor":
        """A predictor with the same rows and tuning. It shares this one's index."""
        other = TablePredictor(self.rows, self.tuning, decisions, self.space.n_jobs, self._known_spacing)
        other.space = self.space
        return other

    @lazy_property
    def spacing(self) -> Spacing:
        return self._known_spacing or self.space.measure_spacing(self.rows.shuffled)

    @lazy_property
    def overall(self) -> Floats:
        """The vote of all rows: each class's share, or the target's mean and standard deviation."""
        return self._predictor.overall()

    @lazy_property
    def target_range(self) -> tuple[float, float]:
        """The lowest and highest of a numeric target."""
        return float(self.rows.target.min()), float(self.rows.target.max())

    def answer(
        self, queries: Sequence[Values], probabilities: bool = True, progress: Progress | None = None
    ) -> Answers:
        """Predict queries, given as an array for each feature.

        Without `probabilities`, many classes take no more memory than few. A query with no value to compare
        gets the vote of all rows.
        """
        n_queries = len(queries[0])
        if progress is not None and n_queries:
            parts = []
            for step in spans(n_queries, _QUERIES_A_STEP):
                parts.append(self.answer([values[step] for values in queries], probabilities))
                progress(min(step.stop / n_queries, 1))
            return concatenate_answers(parts)
        points, blank = self.space.transform(queries), self.space.incomparable(queries)
        if self.rows.classify:
            return self._classify(points, blank, probabilities)
        return self._regress(points, blank)

    def voters(self, queries: Sequence[Values]) -> Voters:
        """The rows that vote on each query. None is listed for one that has no value to compare."""
        voters, blank = (
            self._predictor.voters(self.space.transform(queries)),
            self.space.incomparable(queries),
        )
        if not blank.any():
            return voters
        kept = ~blank[voters.queries]
        return Voters(voters.rows[kept], voters.distances[kept], voters.shares[kept], voters.queries[kept])

    def unusual(self, queries: Sequence[Values], answers: Answers) -> NDArray[np.bool_]:
        """Mark the queries that are unlike any training row."""
        return self.space.unusual(queries, answers.nearest, self.spacing)

    @lazy_property
    def _predictor(self) -> Predictor:
        return Predictor(
            self.space.index,
            self.rows.vote_targets,
            Weighting(self.tuning.k, kernel=self.tuning.weights),
            vote_weight=self.decisions.vote_weights(self.rows),
        )

    def _classify(self, points: Floats, blank: NDArray[np.bool_], keep_probabilities: bool) -> ClassAnswers:
        decisions, calibration = self.decisions, self.tuning.calibration
        kept = slice(None) if keep_probabilities else slice(0)

        def decide(vote: Vote) -> tuple[NDArray[Any], ...]:
            probabilities = vote.probabilities()
            if calibration is not None:
                probabilities = calibration(probabilities)
            winners = vote.winners("nearest", decisions.utility(probabilities))
            codes = decisions.unless_unsure(winners, probabilities)
            return probabilities[:, kept], codes, vote.nearest_distances()

        answers = ClassAnswers(*self._predictor.reduce(decide, points))
        if blank.any():
            overall = self.overall[None]
            winner = is_max(decisions.utility(overall)).argmax(axis=1)
            answers.estimates[blank] = overall[:, kept]
            answers.predicted[blank] = decisions.unless_unsure(winner, overall)
            answers.nearest[blank] = np.inf
        return answers

    def _regress(self, points: Floats, blank: NDArray[np.bool_]) -> NumberAnswers:
        def average(vote: Vote) -> tuple[NDArray[Any], ...]:
            return *vote.means_and_deviations(), vote.nearest_distances()

        answers = NumberAnswers(*self._predictor.reduce(average, points))
        if blank.any():
            answers.estimates[blank], answers.deviations[blank] = self.overall
            answers.nearest[blank] = np.inf
        return answers
