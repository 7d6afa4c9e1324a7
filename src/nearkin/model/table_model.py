"""`TableModel`: a raw table in; predictions, explanations and an honest score out."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Column, Values, gaps
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError
from nearkin.files.options import ReadOptions
from nearkin.forks import require_polars
from nearkin.lazy import lazy_property
from nearkin.model.among import Comparable, rows_that_meet
from nearkin.model.compound_columns import with_compounds_judged
from nearkin.model.conformal import Conformal, check_coverage, check_quantiles, uncalibrated
from nearkin.model.decisions import Decisions
from nearkin.model.drift import FEWEST_TO_COMPARE, Drift, RowSample
from nearkin.model.drift_watch import DriftWatch
from nearkin.model.evaluation import Evaluation
from nearkin.model.explainer import NewRowExplainer
from nearkin.model.explanation import Explanations
from nearkin.model.group_buckets import buckets_to_keep, count_unlinked, linking_buckets
from nearkin.model.headline import validate_for_use
from nearkin.model.held_out import evaluate_validation, with_held_out
from nearkin.model.leaks import leaking_features
from nearkin.model.learn.tuning import Tuning
from nearkin.model.overlap import TrainingMatcher, validate_rows
from nearkin.model.predictions import Predictions
from nearkin.model.projecting.projected_rows import check_placeable, with_projections_of
from nearkin.model.relations import own_groups
from nearkin.model.saved_settings import read_settings, settings_to_save
from nearkin.model.settings import Settings
from nearkin.model.table_predictor import TablePredictor
from nearkin.model.training import (
    later_labels,
    named_ids,
    read_groups,
    read_training,
    read_weights,
)
from nearkin.model.training_table import TrainingTable
from nearkin.model.validation import FEWEST_ROWS, Validation, baseline_guess, rescored
from nearkin.names import is_named_as_id, match
from nearkin.progress import Progress
from nearkin.space.table_space import Spacing
from nearkin.state import State, StateReader
from nearkin.wording import counted

_ROWS_TO_WARM = 256


class TableModel:
    """A fitted table model, without scikit-learn. `TableClassifier` and the command line both wrap it.

    Threads may share one. Only `validate` changes it, and that waits until something needs a score.

    Attributes
    ----------
    training : TrainingTable
        Its `target`, `schema` and `rows` are attributes of the model too.
    settings : Settings
    predictor : TablePredictor
        Its `tuning` is an attribute of the model too.
    validated : Validation or None
        The held-out answers, once they have been worked out.

    Examples
    --------
    >>> model = TableModel.fit({"size": [1.0, 1.5, 9.0], "price": [2.5, 3.0, 20.0]}, "price", Settings(k=1))
    >>> model.predict({"size": [8.0]}).predicted.tolist()
    [20.0]
    """

    def __init__(
        self,
        training: TrainingTable,
        settings: Settings,
        predictor: TablePredictor,
        validated: Validation | None = None,
    ) -> None:
        self.training, self.settings, self.predictor = training, settings, predictor
        self.target, self.schema, self.rows = training.target, training.schema, training.rows
        self.tuning = predictor.tuning
        self.validated = validated
        self._evaluation: Evaluation | None = None
        self._as_tuned: TableModel | None = None  # the model that this one differs from only in its decisions

    @classmethod
    def fit(
        cls,
        X: Any,
        y: Any,
        settings: Settings | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """`y`, `sample_weight` and `groups` each hold a value for every row, or name a column of `X`."""
        settings = settings or Settings()
        if isinstance(sample_weight, str):
            settings = replace(settings, weight_column=sample_weight)
        if isinstance(groups, str):
            settings = replace(settings, group_column=groups)
        table = InputTable.of(X)
        read = partial(read_training, table, y, settings, sample_weight, groups)
        training = with_compounds_judged(read, table.names, settings)
        decisions = Decisions.of(settings, training.target, training.rows)
        if training.target.classify:
            decisions.check_abstaining(training.rows.n_classes)
        return cls(training, settings, TablePredictor.fit(training.rows, settings, decisions, progress))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[Column, ...]:
        """What was decided about each column but the target."""
        return self.schema.columns

    @property
    def used(self) -> list[Column]:
        """The columns that are features."""
        return self.schema.used

    @property
    def id_name(self) -> str | None:
        return None if self.training.ids is None else self.training.ids.name

    @property
    def importance(self) -> dict[str, float]:
        """Each used column's share of the effect on predictions."""
        return dict(zip((column.name for column in self.used), self.tuning.importance.tolist(), strict=True))

    @lazy_property
    def duplicates(self) -> int:
        """How many rows repeat an earlier one in every used column."""
        n_distinct = int(self.rows.duplicate_codes.max()) + 1
        return len(self) - n_distinct

    @lazy_property
    def leaks(self) -> list[str]:
        """The columns that give the target away."""
        return [self.used[position].name for position in leaking_features(self.rows)]

    def values(self, rows: Ints | None = None) -> pl.DataFrame:
        """The used columns of some or all training rows."""
        return self.training.values(rows)

    def coordinates(self, X: Any) -> Floats:
        """Where the rows lie in the space that is searched, as rows x axes."""
        return self.predictor.space.transform(self.schema.encode(InputTable.of(X)))

    def with_decisions(self, **changes: Any) -> "TableModel":
        """A model with the same rows and tuning, in which these fields of `DecisionOptions` are changed.

        New costs drop a cut-off that is not given again, since it would keep them from deciding.
        """
        if changes.get("costs") is not None:
            changes.setdefault("cutoff", None)
        settings = replace(self.settings, **changes)
        decisions = Decisions.of(settings, self.target, self.rows)
        if changes.get("abstain_below") is not None:
            decisions.check_abstaining(self.rows.n_classes)
        other = TableModel(self.training, settings, self.predictor.with_decisions(decisions))
        other._as_tuned = self if self._as_tuned is None else self._as_tuned
        return other

    @property
    def is_redecided(self) -> bool:
        """Whether it comes from `with_decisions`, and so takes its validation's folds from another model."""
        return self._as_tuned is not None

    def predict(
        self, X: Any, coverage: float | None = None, probabilities: bool = True, quantiles: Any = None
    ) -> Predictions:
        """With a `coverage` or `quantiles`, the model is validated first if need be, to calibrate them."""
        levels = self.check_uncertainty(coverage, quantiles)
        conformal = self.conformal if coverage is not None or levels else None
        queries = self.schema.encode(InputTable.of(X))
        answers = self.predictor.answer(queries, probabilities)
        return Predictions(
            self.target, self.used, queries, answers, self.predictor, coverage, levels, conformal
        )

    def check_uncertainty(self, coverage: float | None, quantiles: Any) -> tuple[float, ...]:
        """Refuse a coverage or quantiles that cannot be given. Returns the quantiles' levels."""
        if coverage is not None:
            check_coverage(coverage)
        if quantiles is None:
            return ()
        if self.target.classify:
            raise InputError(
                f"Quantiles are for numbers, but {self.target.name!r} is taken as classes. Ask for a "
                "coverage, or train with the task set to regression."
            )
        return check_quantiles(quantiles)

    @property
    def conformal(self) -> Conformal:
        """What sets, intervals and quantiles are calibrated on."""
        validated = self.ensure_validated()
        return uncalibrated(self.rows.n_classes) if validated is None else validated.conformal

    def drift(self, sample: RowSample) -> list[Drift]:
        """How the columns of some new rows differ from those in training, the most important first."""
        if sample.n_rows < FEWEST_TO_COMPARE:
            return []
        as_tuned = self if self._as_tuned is None else self._as_tuned
        return as_tuned._drift_watch.drift(sample, as_tuned.validated)

    @lazy_property
    def _drift_watch(self) -> DriftWatch:
        return DriftWatch(self.training, self.importance, self.settings.time_column or None)

    @lazy_property
    def matcher(self) -> TrainingMatcher:
        """Finds the training rows among rows to predict."""
        return TrainingMatcher(self.rows)

    def comparable(self, condition: str, reading: ReadOptions | None = None) -> Comparable:
        """The training rows that meet an SQL condition, for `explain`."""
        require_polars("explain")
        return rows_that_meet(condition, self.training, reading or ReadOptions())

    def explain(self, X: Any, among: Comparable | None = None) -> Explanations:
        require_polars("explain")
        table = InputTable.of(X)
        queries = self.schema.encode(table)
        cells = self.schema.cells(table, queries, private=True)
        explainer = NewRowExplainer(
            self.training, self.predictor, queries, self._names_of_queries(table), cells, among
        )
        return Explanations(explainer, range(len(table)))

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        progress: Progress | None = None,
        *,
        as_predicted: bool = False,
    ) -> Evaluation:
        """Score new rows. The target and any columns of weights and groups are looked for in `X` by name.

        If the rows are largely the training rows, those are held out, unless they are wanted `as_predicted`.
        """
        require_polars("evaluate")
        table = InputTable.of(X)
        labels = later_labels(table, y, self.target)
        actual, names = self.target.encode(labels, table, self.schema)
        weights, groups = self._weights_and_groups(table, sample_weight)
        kept = np.flatnonzero(~gaps(actual) & (weights is None or weights > 0))
        if not len(kept):
            raise InputError(
                f"No row has a value for {labels.name!r}, so there is nothing to score. Add labels."
            )
        encoded = self.schema.encode(table)
        queries: list[Values] = [values[kept] for values in encoded]
        answers = self.predictor.answer(queries, progress=progress)
        ids, cells = self._ids(table).gather(kept), self.schema.cells(table, encoded)[kept]
        tested = Evaluation(
            method="test",
            description=counted(len(kept), "test row"),
            names=names,
            actual=actual[kept],
            predicted=answers.predicted,
            probabilities=answers.estimates if self.target.classify else None,
            guesses=np.full(len(kept), baseline_guess(self.rows)),
            duplicated=answers.nearest == 0,
            explain=NewRowExplainer(self.training, self.predictor, queries, ids, cells),
            weights=None if weights is None else weights[kept],
            groups=None if groups is None else own_groups(groups[kept], np.arange(len(kept))),
            decisions=self.predictor.decisions,
            counts=Predictions(self.target, self.used, queries, answers, self.predictor).input_counts,
            drift=self.drift(RowSample.of(encoded)),
            dropped=int(gaps(actual).sum()),
        )
        return tested if as_predicted else self._without_training_rows(tested, queries, ids)

    def validate(self, progress: Progress | None = None, share: float | None = None) -> None:
        """Predict training rows from models that never saw them: in folds, or one `share` of them."""
        if len(self) >= FEWEST_ROWS or share is not None:
            self.validated = validate_for_use(self.training, self.settings, self.predictor, progress, share)
            self._evaluation = None

    def ensure_validated(self, progress: Progress | None = None) -> Validation | None:
        """Validate unless that has been done. None if there are too few rows to hold any out."""
        if self.validated is None and self._as_tuned is None:
            self.validate(progress)
        elif self.validated is None and self._as_tuned is not None:
            as_tuned = self._as_tuned.ensure_validated(progress)
            self.validated = None if as_tuned is None else rescored(as_tuned, self.predictor)
        return self.validated

    @property
    def validation(self) -> Evaluation | None:
        """The honest score on the training table. None if there are too few rows to hold any out."""
        if self._evaluation is None and (validated := self.ensure_validated()) is not None:
            self._evaluation = evaluate_validation(self.training, self.predictor, validated)
        return self._evaluation

    def to_state(self) -> State:
        training = replace(self.training, group_buckets=buckets_to_keep(self.training, self.validated))
        return {
            "training": training.to_state(),
            "settings": settings_to_save(self.settings, self.training, self.predictor.decisions).to_state(),
            "tuning": self.tuning.to_state(),
            "spacing": self.predictor.spacing.to_state(),
            "validation": None if self.validated is None else self.validated.to_state(),
        }

    @classmethod
    def from_state(cls, state: StateReader, n_jobs: int | None = None) -> Self:
        training = TrainingTable.from_state(state.child("training"))
        settings = read_settings(state.child("settings"), training, n_jobs)
        tuning = Tuning.from_state(state.child("tuning"), training.rows)
        check_placeable(training.rows.features, tuning)
        training = replace(training, rows=with_projections_of(tuning, training.rows))
        predictor = TablePredictor(
            training.rows,
            tuning,
            Decisions.of(settings, training.target, training.rows),
            n_jobs,
            Spacing.from_state(state.child("spacing")),
        )
        validated = None
        if state.has("validation"):
            validated = Validation.from_state(state.child("validation"), training.rows)
        return cls(training, settings, predictor, validated)

    def _without_training_rows(self, tested: Evaluation, queries: list[Values], ids: pl.Series) -> Evaluation:
        """The same evaluation, unless its rows are largely the training rows: those are then held out."""
        matcher = TrainingMatcher(self.rows, by_label=True)
        own_rows, matches = matcher.match(queries, tested.actual)
        if not matcher.are_training_rows(matches) or (headline := self.ensure_validated()) is None:
            return tested
        matched, places = own_rows >= 0, np.full(len(own_rows), -1)
        buckets = linking_buckets(self.training, self.settings, headline)
        validated, places[matched] = validate_rows(
            own_rows[matched], headline, self.predictor, self.settings, buckets
        )
        if len(validated.folds) > len(headline.folds):  # only the further folds learn from added rows
            tested = replace(tested, n_unlinked=count_unlinked(headline, self.training, buckets))
        return with_held_out(
            tested, ids, evaluate_validation(self.training, self.predictor, validated), places
        )

    def _warm_up(self) -> None:
        """See `nearkin.warm_up`. Answering some rows reaches whatever places them, and builds the tallies."""
        self.predictor.space.index._warm_up()
        self.predictor.answer(self.rows.values(slice(_ROWS_TO_WARM)))

    def _weights_and_groups(self, table: InputTable, sample_weight: Any) -> tuple[Floats | None, Ints | None]:
        """Those of test rows, from the columns that held them in training, where the table has those."""
        if sample_weight is None:
            sample_weight = _if_present(self.settings.weight_column, table)
        weights = read_weights(table, sample_weight, self.schema)
        return weights, read_groups(table, _if_present(self.settings.group_column or None, table))

    def _ids(self, table: InputTable) -> pl.Series:
        """What a report may call new rows: by the model's own IDs, or else by their numbers."""
        ids = None if self.id_name is None else named_ids(table, self.id_name)
        return pl.Series("row", table.row_numbers) if ids is None else ids

    def _names_of_queries(self, table: InputTable) -> pl.Series:
        """What to call the rows that are explained to their owner, which any ID of theirs may do."""
        name = self.id_column_in(table)
        ids = table.row_labels() if name is None else table[name]
        return self._ids(table) if ids is None else ids

    def id_column_in(self, table: InputTable) -> str | None:
        """The column that names a new table's rows: the model's ID, or else one left out as an ID."""
        left_out = [
            column.name for column in self.columns if column.kind == "id" and is_named_as_id(column.name)
        ]
        return next(filter(None, (_if_present(name, table) for name in [self.id_name, *left_out])), None)


def _if_present(name: str | None, table: InputTable) -> str | None:
    """What the table calls a column, or None if it lacks it."""
    return None if name is None else match(name, table.names)
