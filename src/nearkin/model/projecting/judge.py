"""Deciding which text and vector columns tell something that the other columns do not."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats
from nearkin.blas import one_blas_thread
from nearkin.model.learn.ridge import Ridge, ridge
from nearkin.model.projecting.cross_fitting import InnerFolds
from nearkin.model.projecting.scoring import Outputs, Projected, centred_scores, project_column, with_likeness
from nearkin.model.rows import LabelledRows
from nearkin.space.coordinates import Coordinates
from nearkin.space.encoders import Feature
from nearkin.space.lookups import PiecewiseLinear
from nearkin.space.ordering import shuffle
from nearkin.space.projections import MOST_AXES, NoProjection
from nearkin.threads import spans

FEWEST_ROWS = 30
"""With fewer, nothing can be learned about a text or a vector."""

_FEWEST_JUDGING, _MOST_JUDGING = 1000, 10_000  # rows
_MOST_CELLS = 2_000_000  # rows x terms
_MOST_OUTPUTS, _MOST_TARGET_CELLS = 512, 2**22  # the second is rows x outputs
_MOST_BENT = 50  # numbers
_FARTHEST = 10.0  # standard deviations
_BENDS = (0.2, 0.5, 0.8)  # the quantiles of a number at which its effect may bend
_STANDARD_ERRORS = 2.0  # by which a column must lower the held-out error


def with_projections(rows: LabelledRows, columns: Collection[int], n_jobs: int | None) -> LabelledRows:
    """The same rows, with a projection learned for each of the features at the positions `columns`.

    One that does not help gets `NoProjection`, unless nothing else is left to compare. The order of the rows
    and of the features changes nothing.
    """
    if not columns:
        return rows
    order, column_order = shuffle(rows.features, rows.target, *rows.splitter.row_facts())
    compound = [column for column in column_order.tolist() if column in columns]
    others = [column for column in column_order.tolist() if column not in columns]
    with one_blas_thread():
        helpful = _helpful_projections(rows.take(order), compound, others, n_jobs)
    features, places = list(rows.features), order.argsort()
    for column in columns:
        idle = NoProjection()
        projection, values = helpful.get(column) or Projected(idle, idle(places))
        features[column] = features[column]._replace(
            projected=values[places], projection=projection, is_own=True
        )
    return replace(rows, features=features)


def _helpful_projections(
    rows: LabelledRows, compound: Sequence[int], others: Sequence[int], n_jobs: int | None
) -> dict[int, Projected]:
    """The rows have been shuffled. Columns are admitted one by one, the most telling first."""
    folds = InnerFolds.of(rows.splitter, len(rows))
    if not folds.splits or not np.ptp(rows.target):
        return {}
    judge = _Judge(rows, [rows.features[column] for column in others], Outputs.of(rows, MOST_AXES), folds)
    outputs = Outputs.of(rows, min(max(_MOST_TARGET_CELLS // len(rows), MOST_AXES), _MOST_OUTPUTS))
    if outputs.classes is None and others:
        # Where other columns explain most of the target, a text's small part shows only in what is left.
        outputs = Outputs(np.hstack([outputs.targets, judge.residuals()]))
    found = {}
    for column in compound:
        if projected := project_column(rows.features[column].values, outputs, folds, n_jobs):
            found[column] = projected
    best_first = sorted(found, key=lambda column: judge.error_with(found[column].values))
    admitted = [column for column in best_first if judge.admit(found[column].values)]
    helpful = {column: found[column] for column in admitted or best_first[: int(not others)]}
    for column, projected in helpful.items():
        values = rows.features[column].values
        if values.ndim == 2:
            helpful[column] = with_likeness(projected, values, rows, n_jobs)
    return helpful


class _Judge:
    """A ridge regression on splines of the other columns, to which a column's scores can be offered.

    It fits the columns themselves. Another model's leave-one-out scores would not do as terms: each is moved
    away from its own row's label, which a second fit can read back.
    """

    def __init__(
        self, rows: LabelledRows, features: Sequence[Feature], outputs: Outputs, folds: InnerFolds
    ) -> None:
        self._splines = _Splines(features, min(len(rows), _MOST_JUDGING)) if features else None
        width = 1 if self._splines is None else self._splines(slice(1)).shape[1]
        size = min(len(rows), _MOST_JUDGING, max(_MOST_CELLS // width, _FEWEST_JUDGING))
        self._targets, self._sample, self._judged = outputs.targets, slice(size), folds.judged[:size]
        self._splitter = rows.splitter.for_sample(size).take(self._sample).timeless
        terms = np.zeros((size, 1)) if self._splines is None else self._splines(self._sample)
        self._centre = terms.mean(axis=0)
        self._design = terms - self._centre
        self._without_scores = self._fit(self._design)
        self._errors = self._errors_of(self._without_scores)

    def residuals(self) -> Floats:
        """What the other columns leave of every row's target."""
        assert self._splines is not None
        fit, n_rows = self._without_scores, len(self._targets)
        blocks = spans(n_rows, len(self._design))[1:]
        beyond = [(self._splines(rows) - self._centre) @ fit.coefficients for rows in blocks]
        return self._targets - np.vstack([fit.held_out, *beyond])

    def error_with(self, scores: Floats) -> float:
        return float(self._errors_of(self._fit(self._design_with(scores))).sum())

    def admit(self, scores: Floats) -> bool:
        """Take in a column's scores if they lower the held-out error by more than luck would."""
        design = self._design_with(scores)
        errors = self._errors_of(self._fit(design))
        gains = self._errors - errors
        standard_error = np.linalg.norm(gains - gains.sum() / max(len(gains), 1))
        helps = bool(gains.sum() > _STANDARD_ERRORS * standard_error)
        if helps:
            self._design, self._errors = design, errors
        return helps

    def _design_with(self, scores: Floats) -> Floats:
        centred = centred_scores(scores[self._sample])
        return np.hstack([self._design, centred / (centred.std() or 1)])

    def _fit(self, design: Floats) -> Ridge:
        return ridge(design, np.ones(design.shape[1]), self._targets[self._sample], self._splitter)

    def _errors_of(self, fit: Ridge) -> Floats:
        targets = self._targets[self._sample]
        misses = targets - targets.mean(axis=0) - fit.held_out
        return np.asarray(np.square(misses).sum(axis=1)[self._judged])


class _Splines:
    """Terms for some columns: their standardised axes and, for the numbers, a few hinges."""

    def __init__(self, features: Sequence[Feature], n_rows: int) -> None:
        self._features = features
        self._coordinates = Coordinates.fit([feature.take(slice(n_rows)) for feature in features], "standard")
        lookups = self._coordinates.lookups
        is_number = [isinstance(lookup, PiecewiseLinear) for lookup in lookups]
        self._bent = np.flatnonzero(np.repeat(is_number, [lookup.width for lookup in lookups]))[:_MOST_BENT]
        self._bends = np.quantile(self._axes(slice(_FEWEST_JUDGING)), _BENDS, axis=0)[:, self._bent]

    def __call__(self, rows: slice) -> Floats:
        axes = self._axes(rows)
        return np.hstack([axes, *(np.maximum(axes[:, self._bent], bend) for bend in self._bends)])

    def _axes(self, rows: slice) -> Floats:
        axes = self._coordinates.transform([feature.values[rows] for feature in self._features])
        return axes.clip(-_FARTHEST, _FARTHEST)
