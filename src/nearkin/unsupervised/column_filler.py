"""Estimating one column from the rows that are nearest for that column.

Those rows agree in what the other columns predict for it, and in the columns that have most to do with that.
The weight of each of these axes is learned as a table model's is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values, gaps
from nearkin.model.learn.metric_learning import SHARED, Axes, AxisKind, learn_weights
from nearkin.model.learn.sample import TuningSample
from nearkin.model.rows import LabelledRows
from nearkin.search import Index
from nearkin.space.encoders import NumberEncoder
from nearkin.unsupervised.relations import CompletedRows, Relations
from nearkin.vote import ClassTargets, HeldOut, NumericTargets, Predictor, Weighting, choose_k

_MOST_COLUMNS = 20  # that a column's neighbours are sought in
_MOST_SCORES = 8  # of a category: those of its commonest levels
_MOST_SAMPLED, _MOST_QUERIES = 5000, 1000  # rows to tune on, and to score among them
_FEWEST_TO_LEARN = 20
_KS = (6, 16, 40, 100)
_KERNELS = ("quadratic", "shepard")
_TRUST = 0.6  # how far a blend moves from even shares towards those that did best on the sample


class _Placement(NamedTuple):
    """How rows are placed for the sake of one `column`: by some `others`, and then by its predicted terms."""

    relations: Relations
    column: int
    others: list[int]
    scored: slice
    slopes: Floats

    def scores(self, completed: Floats) -> Floats:
        """The `scored` terms, as predicted from the other columns."""
        mean = self.relations.gaussian.mean
        return completed @ self.slopes + (mean[self.scored] - mean @ self.slopes)

    def points(self, table: CompletedRows, rows: Ints, scores: Floats) -> Floats:
        return np.hstack([*(self.relations.axes(table, other, rows) for other in self.others), scores])

    def held_out(self, table: CompletedRows) -> Floats:
        """Where rows would lie if the column were missing, and they had had no say in the slopes."""
        gaussian, terms = self.relations.gaussian, table.terms.copy()
        terms[:, self.relations.design.spans[self.column]] = np.nan
        without = table._replace(completed=gaussian.completed(terms))
        truth = table.terms[:, self.scored]
        misses = truth - without.completed[:, self.scored]
        misses /= 1 - gaussian.leverages(without.completed).clip(max=0.8)[:, None]
        return self.points(without, np.arange(len(terms)), truth - misses)


class _Rule(NamedTuple):
    """One way to estimate: a weight for each axis, who votes, and its `share` of the final estimate.

    The neighbours' mean is moved by `adjustment` times the amount by which the row's linear prediction
    differs from theirs. Without that, neighbours fall short at the edges of a trend.
    """

    weights: Floats
    weighting: Weighting
    adjustment: float = 0.0
    share: float = 1.0


class _Trial(NamedTuple):
    """Rows to tune on: their `points` and `labels`, and where the first of them lie as held-out `queries`."""

    points: Floats
    queries: Floats
    labels: NDArray[Any]
    n_jobs: int | None

    @property
    def ks(self) -> list[int]:
        return [k for k in _KS if k < len(self.points) - 1]

    def rule_for_levels(self, weights: Floats, n_levels: int) -> _Rule:
        index = Index(self.points * weights, "manhattan", n_jobs=self.n_jobs)
        predictor = Predictor(index, ClassTargets(self.labels, n_levels), Weighting(1))
        choice = choose_k(predictor, self.ks, _KERNELS, loss="brier", queries=self.queries * weights)
        return _Rule(weights, Weighting(choice.k, kernel=choice.kernel))

    def rules_for_quantities(self, weights: Floats) -> list[_Rule]:
        """The learned weights beside equal ones, since their errors differ and the mean is steadier."""
        equal = np.append(np.ones(len(weights) - 1), 0)
        (first, first_misses), (second, second_misses) = map(self._rule_for_quantities, (weights, equal))
        best_share = _slopes(second_misses, second_misses - first_misses)
        share = float(0.5 + _TRUST * (best_share - 0.5))
        return [first._replace(share=share), second._replace(share=1 - share)]

    def _rule_for_quantities(self, weights: Floats) -> tuple[_Rule, Floats]:
        """The rule with the least squared error under these weights, and by how much it misses each query."""
        weightings = [Weighting(k, kernel=kernel) for kernel in _KERNELS for k in self.ks]
        index = Index(self.points * weights, "manhattan", n_jobs=self.n_jobs)
        targets = NumericTargets(np.column_stack([self.labels, self.points[:, -1]]))
        means = Predictor(index, targets, weightings[-1]).reduce(
            lambda vote: np.stack([vote.with_weighting(rule).means() for rule in weightings], axis=1),
            self.queries * weights,
            held_out=HeldOut(np.arange(len(self.queries))),
        )
        misses = self.labels[: len(self.queries), None] - means[..., 0]
        leads = self.queries[:, -1:] - means[..., 1]
        adjustments = _slopes(misses, leads)
        misses -= adjustments * leads
        best = int((misses**2).sum(axis=0).argmin())
        return _Rule(weights, weightings[best], float(adjustments[best])), misses[:, best]


@dataclass(frozen=True, eq=False)
class ColumnFiller:
    """What has been learned about one column. It holds no rows, and so serves for any donors.

    With `classify` the column holds levels, and the neighbours vote. Otherwise their mean is taken.
    """

    placement: _Placement
    rules: Sequence[_Rule]
    classify: bool

    @classmethod
    def fit(
        cls, relations: Relations, shuffled: CompletedRows, column: int, classify: bool, n_jobs: int | None
    ) -> Self:
        """Tune on some of the rows that have a value in `column`."""
        sample = shuffled.take(_donors(shuffled, column)[:_MOST_SAMPLED])
        placement, effects = _place(relations, sample, column)
        everyone = np.arange(len(sample.terms))
        points = placement.points(sample, everyone, placement.scores(sample.completed))
        if len(points) < _FEWEST_TO_LEARN:
            weighting = Weighting(math.ceil(math.sqrt(len(points))), kernel=_KERNELS[0])
            return cls(placement, [_Rule(np.ones(points.shape[1]), weighting)], classify)

        queries = placement.held_out(sample.take(everyone[:_MOST_QUERIES]))
        feature = sample.features[column]
        labels = feature.values.astype(np.intp) if classify else sample.terms[:, placement.scored.start]
        rows = LabelledRows([feature], labels, feature.n_levels if classify else 0)
        drawn = TuningSample(rows, len(rows), len(queries), np.zeros(1, np.intp), 1.0, n_jobs)
        weights = learn_weights(
            points, queries, labels, _axes(placement, sample), effects, drawn, lambda _: None
        )
        trial = _Trial(points, queries, labels, n_jobs)
        if classify:
            return cls(placement, [trial.rule_for_levels(weights, feature.n_levels)], classify)
        return cls(placement, trial.rules_for_quantities(weights), classify)

    def estimate(self, table: CompletedRows, asked: CompletedRows, rows: Ints, n_jobs: int | None) -> Values:
        """Level codes, or else standard scores, for some `asked` rows. The donors are the rows of `table`."""
        placement, (donors, points) = self.placement, self._placed_donors(table)
        queries = placement.points(asked, rows, placement.scores(asked.completed[rows]))
        feature = table.features[placement.column]

        def by_rule(rule: _Rule) -> Values:
            index = Index(points * rule.weights, "manhattan", n_jobs=n_jobs)
            if self.classify:
                predictor = Predictor(
                    index, ClassTargets(feature.values[donors], feature.n_levels), rule.weighting
                )
                return predictor.reduce(lambda vote: vote.winners("nearest"), queries * rule.weights)
            residuals = table.terms[donors, placement.scored.start] - rule.adjustment * points[:, -1]
            means = Predictor(index, NumericTargets(residuals), rule.weighting).means(queries * rule.weights)
            return rule.share * (means + rule.adjustment * queries[:, -1])

        return np.asarray(sum(map(by_rule, self.rules)))

    def warm_up(self, table: CompletedRows, n_jobs: int | None) -> None:
        """Get the kernels for any search among the donors of `table`."""
        Index(self._placed_donors(table)[1] * self.rules[0].weights, "manhattan", n_jobs=n_jobs)._warm_up()

    def _placed_donors(self, table: CompletedRows) -> tuple[Ints, Floats]:
        placement = self.placement
        donors = _donors(table, placement.column)
        return donors, placement.points(table, donors, placement.scores(table.completed)[donors])


def _donors(table: CompletedRows, column: int) -> Ints:
    return np.flatnonzero(~gaps(table.features[column].values))


def _place(relations: Relations, sample: CompletedRows, column: int) -> tuple[_Placement, Floats]:
    """Choose the columns that move the linear prediction most. Also returns how far each of them does."""
    spans = relations.design.spans
    span = spans[column]
    if issubclass(sample.features[column].encoder, NumberEncoder):
        scored = slice(span.stop - 1, span.stop)
    else:
        scored = slice(span.start, min(span.stop, span.start + _MOST_SCORES))
    slopes = relations.gaussian.slopes(span)[:, scored.start - span.start : scored.stop - span.start]
    rows = sample.completed[:_MOST_QUERIES]
    rows = rows - rows.mean(axis=0)
    effects = np.array([np.linalg.norm(rows[:, terms] @ slopes[terms]) for terms in spans])
    effects[column] = -1
    others = np.argsort(-effects, kind="stable")[:-1][:_MOST_COLUMNS]
    return _Placement(relations, column, others.tolist(), scored, slopes), effects[others]


def _axes(placement: _Placement, sample: CompletedRows) -> Axes:
    first_row = np.zeros(1, np.intp)
    widths = [placement.relations.axes(sample, other, first_row).shape[1] for other in placement.others]
    owners = np.repeat([*range(len(widths)), SHARED], [*widths, placement.slopes.shape[1]])
    return Axes(owners, np.where(owners == SHARED, AxisKind.SCORE, AxisKind.VALUE))


def _slopes(misses: Floats, leads: Floats) -> Floats:
    """Down each column, the multiple of `leads` from 0 to 1 that is nearest to `misses`."""
    return np.asarray(((misses * leads).sum(axis=0) / ((leads**2).sum(axis=0) + 1e-12)).clip(0, 1))
