"""Choosing the validation that says what the user will get: on shuffled rows, later rows or new groups.

A split that `structure` suggests is scored in full, by models tuned as the real one was. It is reported only
if it is clearly worse than the model's own, so a wrong suggestion costs time and nothing else.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.lazy import lazy_property
from nearkin.model import structure
from nearkin.model.relations import ColumnValues
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.model.splits import GroupSplitter, Splitter, TimeSplitter
from nearkin.model.table_predictor import Answers, ClassAnswers, TablePredictor, concatenate_answers
from nearkin.model.training_table import TrainingTable
from nearkin.model.validation import Fold, Found, Validation, fit_folds, parts_to_score, score_folds, validate
from nearkin.progress import Progress, stage

_FEWEST_ROWS = 20
_MOST_TRIED = 2  # columns of dates, and of groups
_MOST_SIGNALS = 5  # columns whose effect is watched over time
_CLEARLY = 3.0  # standard errors
_WORSE = 1.15  # times the squared error or Brier score, which is 7% more RMSE
_WORTH_GOING_ON = 1.1
_WORTH_A_WORD = 0.02  # of the baseline's loss, for new groups


class Losses(NamedTuple):
    """The squared error or Brier score of some training rows, and how much each counts."""

    rows: Ints
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: LabelledRows, scored: Ints, answers: Answers) -> "Losses":
        weights = np.ones(len(scored)) if rows.weights is None else rows.weights[scored]
        return cls(scored, (_residuals(rows, scored, answers) ** 2).sum(axis=1), weights / weights.sum())

    @property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    def clearly_exceed(self, other: "Losses") -> bool:
        """Whether the mean is higher by enough to matter, and by more than chance.

        A row's part in the difference is its part in one mean less that in the other. So rows that both have
        scored make a paired test, and the rest an unpaired one.
        """
        parts = [losses.weights * (losses.values - losses.mean) for losses in (self, other)]
        by_row = np.bincount(np.concatenate([self.rows, other.rows]), np.concatenate([parts[0], -parts[1]]))
        chance = _CLEARLY * float(np.linalg.norm(by_row))
        return self.mean > max(_WORSE * other.mean, other.mean + chance)


def validate_for_use(
    training: TrainingTable,
    settings: Settings,
    predictor: TablePredictor,
    progress: Progress | None = None,
    share: float | None = None,
) -> Validation:
    """The headline validation, with any others that bear on the model's use."""
    rows = training.rows
    own = validate(rows, settings, predictor.decisions, stage(progress, 0, 2), share)
    if len(rows) < _FEWEST_ROWS:
        return own
    first, *others = _SplitSearch(training, settings, predictor, own, stage(progress, 1, 2), share).in_order()
    return replace(first, others=tuple(others))


@dataclass(frozen=True, eq=False)
class _SplitSearch:
    """Scores the splits that a table suggests, beside the model's `own`."""

    training: TrainingTable
    settings: Settings
    predictor: TablePredictor
    own: Validation
    progress: Progress | None
    share: float | None

    @property
    def rows(self) -> LabelledRows:
        return self.training.rows

    def in_order(self) -> list[Validation]:
        """Later rows lead, unless the model only recognises each group."""
        later, new_groups = self._later_rows(), self._new_groups()
        if new_groups is None:
            return [self.own] if later is None else [later, self.own]
        codes = new_groups.splitter.groups
        assert codes is not None
        if (times := self.rows.splitter.times) is not None:
            only_recognises = structure.barely_varies(self.rows, codes, times)
            return [new_groups, self.own] if only_recognises else [self.own, new_groups]
        if later is None:
            later = self._forecast_of_panel(codes)
        if later is None:
            return [new_groups, self.own]
        assert later.splitter.times is not None
        if structure.barely_varies(self.rows, codes, later.splitter.times):
            return [new_groups, later, self.own]
        return [later, new_groups, self.own]

    @lazy_property
    def _columns(self) -> list[ColumnValues]:
        """The features, most important first, and then the columns that are not used."""
        used, unused = self.training.schema.used, self.training.unused
        importance = self.predictor.tuning.importance
        places = sorted(range(len(used)), key=lambda place: (-importance[place], used[place].name))
        features = [ColumnValues(used[place], self.rows.features[place].values, True) for place in places]
        return features + ([] if unused is None else unused.typed)

    @lazy_property
    def _dates(self) -> list[structure.Dates]:
        if self.settings.time_column is False or self.rows.splitter.times is not None:
            return []
        return structure.find_dates(self._columns, self.rows)

    @lazy_property
    def _own_losses(self) -> Losses:
        return self._losses(self.own)

    def _losses(self, validation: Validation) -> Losses:
        return Losses.of(self.rows, validation.scored, validation.answers)

    def _validate(self, splitter: Splitter, role: str, source: ColumnValues) -> Validation | None:
        """None if the split leaves nothing to score, or if new groups soon prove to be no harder."""
        rows, decisions = self.rows, self.predictor.decisions
        parts = parts_to_score(rows, splitter, self.share)
        folds = fit_folds(rows, self.settings, decisions, splitter, parts, self.progress)
        if splitter.times is None:  # periods differ, so none of those can speak for the rest
            folds = self._while_harder(folds)
        if (first := next(folds, None)) is None:
            return None
        validation = score_folds(rows, chain([first], folds))
        found = Found(role, source.column.name, source.is_ignored)
        return replace(validation, found=found) if len(validation.folds) == len(parts) else None

    def _while_harder(
        self, folds: Iterator[tuple[Fold, TablePredictor]]
    ) -> Iterator[tuple[Fold, TablePredictor]]:
        """The folds, until those so far show little loss beyond that of the same rows in the model's own."""
        usual = np.full(len(self.rows), self._own_losses.mean)
        usual[self._own_losses.rows] = self._own_losses.values
        so_far, usual_so_far = 0.0, 0.0
        for n_folds, (fold, predictor) in enumerate(folds, 1):
            losses = Losses.of(self.rows, fold.scored, predictor.answer(fold.queries(self.rows, fold.scored)))
            so_far += losses.mean
            usual_so_far += losses.weights @ usual[fold.scored]
            if so_far <= max(_WORTH_GOING_ON * usual_so_far, usual_so_far + n_folds * self._noticeable / 2):
                return
            yield fold, predictor

    # Later rows

    def _later_rows(self) -> Validation | None:
        for dates in [dates for dates in self._dates if self._may_matter(dates)][:_MOST_TRIED]:
            later = self._validate(dates.splitter, "time", dates.source)
            if later is not None and self._is_harder_later(later, dates):
                return later
        return None

    def _may_matter(self, dates: structure.Dates) -> bool:
        """Whether the target or the errors move with the dates, or else the model depends on them."""
        shuffled = self.rows.shuffled.argsort()[self.own.scored].argsort()
        times = dates.splitter.times[self.own.scored]
        if structure.moves_with_time(self._signals[shuffled], times[shuffled]):
            return True
        return dates.source.is_feature and self._with_swapped(dates.source).clearly_exceed(self._own_losses)

    @lazy_property
    def _signals(self) -> Floats:
        """For the scored rows: the target, the errors, and the errors times each of the chief features."""
        scored = self.own.scored
        outcomes = structure.outcome_columns(self.rows)[scored, :_MOST_SIGNALS]
        residuals = _residuals(self.rows, scored, self.own.answers)
        errors = residuals[:, residuals.var(axis=0).argmax()]
        signals = [*outcomes.T, errors, np.abs(errors)]
        for source in self._columns[:_MOST_SIGNALS]:
            if source.is_feature and source.values.ndim == 1:
                ranks = np.unique(source.values[scored], return_inverse=True)[1]
                signals.append(errors * (ranks - ranks.mean()))
        return np.column_stack(signals)

    def _with_swapped(self, source: ColumnValues) -> Losses:
        """The losses of the model's own folds, when each row is given another's value in one column."""
        place = self.training.schema.used.index(source.column)
        place_in_shuffle = self.rows.shuffled.argsort()
        answers = []
        for fold in self.own.folds:
            queries = fold.queries(self.rows, fold.scored)
            shuffled = place_in_shuffle[fold.scored].argsort()
            queries[place][shuffled] = queries[place][np.roll(shuffled, 1)]
            answers.append(fold.predictor(self.predictor).answer(queries))
        return Losses.of(self.rows, self.own.scored, concatenate_answers(answers))

    def _is_harder_later(self, later: Validation, dates: structure.Dates) -> bool:
        """Whether later rows fare clearly worse, and not just because forward folds learn from fewer rows.

        Unless the loss is more than that could cause, it must also exceed that of folds of the same sizes
        on dates dealt out at random.
        """
        losses, n_rows = self._losses(later), len(self.rows)
        if not losses.clearly_exceed(self._own_losses):
            return False
        # With no noise at all, a loss falls about as the number of rows rises.
        handicap = np.mean([n_rows / len(fold.training_rows(n_rows)) for fold in later.folds])
        if losses.mean > handicap * self._own_losses.mean:
            return True
        at_random = np.empty(n_rows, np.intp)
        at_random[self.rows.shuffled] = np.random.default_rng(0).permutation(np.sort(dates.splitter.times))
        control = self._validate(TimeSplitter(at_random, self.rows.groups), "time", dates.source)
        return control is None or losses.clearly_exceed(self._losses(control))

    def _forecast_of_panel(self, codes: Ints) -> Validation | None:
        """Where the same things are followed over time, later rows are the likely use, harder or not."""
        for dates in self._dates:
            times = dates.splitter.times
            if structure.is_panel(codes, times) and not structure.barely_varies(self.rows, codes, times):
                return self._validate(dates.splitter, "time", dates.source)
        return None

    # New groups

    def _new_groups(self) -> Validation | None:
        rule = self.rows.splitter
        if self.settings.group_column is False or not (rule.groups is None or self.settings.group_duplicates):
            return None
        times = self._dates[0].splitter.times if self._dates else rule.times
        clocks = {self.settings.time_column, *(dates.source.column.name for dates in self._dates)}
        columns = [source for source in self._columns if source.column.name not in clocks]
        tried: list[Ints] = []
        for groups in structure.find_groups(columns, self.rows, times):
            if len(tried) == _MOST_TRIED or any(_nearly_same(groups.codes, codes) for codes in tried):
                continue
            tried.append(groups.codes)
            splitter: Splitter = GroupSplitter(groups.codes)
            if isinstance(rule, TimeSplitter):
                splitter = rule.with_groups(groups.codes)
            validation = self._validate(splitter, "groups", groups.source)
            if validation is not None and self._is_harder_when_new(validation):
                return validation
        return None

    def _is_harder_when_new(self, validation: Validation) -> bool:
        losses = self._losses(validation)
        is_noticeable = losses.mean - self._own_losses.mean > self._noticeable
        return is_noticeable and losses.clearly_exceed(self._own_losses)

    @lazy_property
    def _noticeable(self) -> float:
        """The least added loss that counts. With an all but exact target, any new value adds a little."""
        return _WORTH_A_WORD * float(structure.outcome_columns(self.rows).var(axis=0).sum())


def _residuals(rows: LabelledRows, scored: Ints, answers: Answers) -> Floats:
    """Rows x outputs: the truth less the estimate, in the units of `structure.outcome_columns`."""
    if isinstance(answers, ClassAnswers):
        residuals = -answers.estimates
        residuals[np.arange(len(scored)), rows.target[scored]] += 1
        return residuals
    unit = np.abs(rows.target).max() or 1
    return np.asarray(rows.target[scored] / unit - answers.estimates / unit)[:, None]


def _nearly_same(groups: Ints, others: Ints) -> bool:
    """Whether two columns part the rows into much the same groups."""
    n_in_both = len(np.unique(groups * (others.max() + 1) + others))
    return bool(min(groups.max(), others.max()) + 1 > 0.8 * n_in_both)
