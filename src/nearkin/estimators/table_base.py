"""What `TableClassifier` and `TableRegressor` share: fitting, scoring, explaining and saving."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from nearkin.arrays import Floats
from nearkin.columns.column import Column
from nearkin.distributed.frames import by_partition
from nearkin.estimators.updates import UpdateMixin
from nearkin.forks import require_polars
from nearkin.model.cautions import input_cautions, stale_score, training_cautions
from nearkin.model.drift import FEWEST_TO_COMPARE, RowSample
from nearkin.model.evaluation import Evaluation
from nearkin.model.explanation import Explanations
from nearkin.model.overlap import flattery_notice
from nearkin.model.persistence import save_model
from nearkin.model.predictions import Predictions, drift_notices, limit_notices, notices
from nearkin.model.settings import Settings, TableOptions
from nearkin.model.summary import ModelSummary
from nearkin.model.table_model import TableModel
from nearkin.model.validation import FEWEST_ROWS
from nearkin.progress import progress_bar


# The estimators are dataclasses so that their parameters are the fields of the options that they inherit.
@dataclass(eq=False, repr=False)
class TableEstimator(UpdateMixin, TableOptions, BaseEstimator):  # type: ignore[misc]
    """Fits a `TableModel`, and turns its cautions into warnings. A subclass adds what its task predicts."""

    _task: ClassVar[str]

    n_neighbors: int | str = "auto"

    _sees_whole_tables = True  # and not partitions, which differ from the whole if the rows are sorted

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table.

        Parameters
        ----------
        X : pandas, polars or pyarrow table, dict of columns, list of dicts, or 2-D array
        y : array of shape (rows,), or the name of a column of X
            Rows with no value are dropped, and counted in `n_dropped_`.
        sample_weight : array of shape (rows,), or the name of a column
            Multiplies each row's vote. A row still counts as one of the k.
        groups : array of shape (rows,), or the name of a column
            Related rows are kept apart from each other in tuning and validation.

        Returns
        -------
        self
        """
        require_polars("fit")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        options = self.get_params()
        k = options.pop("n_neighbors")
        settings = Settings(task=self._task, k=None if k == "auto" else k, **options)
        with progress_bar("Tuning") as progress:
            model = TableModel.fit(
                X, y, settings, sample_weight=sample_weight, groups=groups, progress=progress
            )
        for caution in training_cautions(ModelSummary(model)):
            warnings.warn(caution, stacklevel=2)
        return self._adopt(model)

    def _adopt(self, model: TableModel) -> Self:
        self.model_ = model
        self.n_features_in_ = len(model.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array([column.name for column in model.columns], dtype=object)
        return self

    @property
    def _model(self) -> TableModel:
        check_is_fitted(self)
        return self.model_

    @property
    def columns_(self) -> dict[str, Column]:
        """What was done with each column, and why."""
        return {column.name: column for column in self._model.columns if column.name or not column.ignored}

    @property
    def n_neighbors_(self) -> int:
        """The k that was chosen, or given."""
        return self._model.tuning.k

    @property
    def weights_(self) -> str:
        """The vote kernel."""
        return self._model.tuning.weights

    @property
    def importance_(self) -> dict[str, float]:
        """How much each used column matters, most first. The shares sum to 1."""
        return dict(sorted(self._model.importance.items(), key=lambda item: -item[1]))

    @property
    def feature_importances_(self) -> Floats:
        """The same for every column of the training table, in its order."""
        shares = self._model.importance
        return np.array([shares[column.name] if column.used else 0.0 for column in self._model.columns])

    @property
    def n_dropped_(self) -> int:
        """The training rows that had no label."""
        return self._model.target.dropped

    @property
    def n_duplicates_(self) -> int:
        """The training rows that repeat another in every used column."""
        return self._model.duplicates

    @property
    def leaks_(self) -> list[str]:
        """The columns that give the target away."""
        return self._model.leaks

    def validate(self) -> Evaluation | None:
        """Score the training table, by models tuned without the scored rows.

        Where later rows or new groups fare clearly worse than shuffled ones, the score is theirs, and the
        rest are its `others`. The first call costs up to five fits for each split that is scored.

        Returns
        -------
        Evaluation, or None if there are fewer than five rows

        Examples
        --------
        >>> from nearkin import TableClassifier
        >>> model = TableClassifier().fit({"size": [1.5, 2, 3, 2.5, 11, 12, 13, 12.5]}, list("aaaabbbb"))
        >>> model.validate().score
        1.0
        """
        model = self._validated()
        _warn(list(stale_score(ModelSummary(model))), stacklevel=3)
        return model.validation

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Evaluation:
        """Score labelled rows. If they are largely the training rows, each of those is held out.

        Parameters
        ----------
        X : table
        y, sample_weight : array of shape (rows,), or the name of a column of X
            By default they are looked for in `X`, under the names that they had in training.

        Returns
        -------
        Evaluation
        """
        evaluation = self._model.evaluate(X, y, sample_weight)
        flattery = [evaluation.held_out_note] if evaluation.n_unlinked else []
        _warn([*flattery, *drift_notices(evaluation.drift), *input_cautions(evaluation)], stacklevel=3)
        return evaluation

    def explain(self, X: Any, among: str | None = None) -> Explanations:
        """List the columns that moved each row's prediction, and the neighbours that voted on it.

        Parameters
        ----------
        X : table
        among : str, optional
            An SQL condition on the used columns, the target or the ID, such as "city = 'Leeds'". Only the
            training rows that meet it vote.

        Returns
        -------
        Explanations
            A sequence with an `Explanation` for each row.

        Examples
        --------
        >>> from nearkin import TableClassifier
        >>> model = TableClassifier(1).fit({"size": [1.0, 1.5, 9.0]}, ["small", "small", "large"])
        >>> model.explain({"size": 8.0})[0].neighbours.select("row", "share", "label").rows()
        [(2, 1.0, 'large')]
        """
        return self._model.explain(X, None if among is None else self._model.comparable(among))

    @by_partition
    def unusual(self, X: Any) -> NDArray[np.bool_]:
        """Mark the rows that are unlike any seen in training.

        Parameters
        ----------
        X : table

        Returns
        -------
        array of bool, of shape (rows,)
        """
        return self._model.predict(X, probabilities=False).unusual

    @by_partition
    def predict_table(
        self, X: Any, coverage: float | None = None, quantiles: Sequence[float] | None = None
    ) -> Any:
        """Give every answer from one search, as the columns that `nearkin predict` adds.

        Parameters
        ----------
        X : table
        coverage : float or None
            Adds a set or an interval that holds the truth with this probability.
        quantiles : list of float or None
            For a regressor, adds a column such as `prediction_q0.1` for each.

        Returns
        -------
        polars DataFrame
            `prediction`, each class's probability, any set, interval or quantiles, and `unusual`.

        Examples
        --------
        >>> from nearkin import TableClassifier
        >>> model = TableClassifier(1).fit({"size": [1.0, 1.5, 9.0]}, ["a", "a", "b"])
        >>> model.predict_table({"size": 8.0}).to_dicts()
        [{'prediction': 'b', 'probability_a': 0.0, 'probability_b': 1.0, 'unusual': False}]
        """
        require_polars("predict_table")
        if coverage is not None or quantiles is not None:
            self._calibrate(coverage, quantiles)
        predictions = self._predict(X, coverage, quantiles=quantiles)
        if len(predictions) >= FEWEST_ROWS:
            _, matches = self._model.matcher.match(predictions.queries)
            if self._model.matcher.are_training_rows(matches):
                warnings.warn(flattery_notice(matches), stacklevel=3)
        return predictions.frame()

    def save(self, path: str | Path) -> None:
        """Write a data-only file, which `nearkin.load` reads. It holds the training rows' used columns.

        Parameters
        ----------
        path : str or Path
        """
        require_polars("save")
        save_model(self._validated(), path)

    def report(self, path: str | Path, X: Any = None, y: Any = None) -> None:
        """Write an HTML report on the model and its score.

        Parameters
        ----------
        path : str or Path
        X, y
            Test rows, as for `evaluate`. Without them, the score is that of `validate`.
        """
        require_polars("report")
        from nearkin.report.page import write_report

        evaluation = self._validated().validation if X is None else self._model.evaluate(X, y)
        write_report(self._model, path, evaluation=evaluation)

    def _validated(self) -> TableModel:
        """The model, validated under a progress bar if it had not been."""
        if self._model.validated is None:
            with progress_bar("Validating") as progress:
                self._model.ensure_validated(progress)
        return self._model

    def _calibrate(self, coverage: float | None, quantiles: Any = None) -> None:
        levels = self._model.check_uncertainty(coverage, quantiles)  # before the wait
        model = self._validated()
        _warn(limit_notices(model.conformal, model.target.names, coverage, levels), stacklevel=5)

    def _predict(
        self, X: Any, coverage: float | None = None, probabilities: bool = True, quantiles: Any = None
    ) -> Predictions:
        model = self._model
        predictions = model.predict(X, coverage, probabilities, quantiles)
        if self._sees_whole_tables and len(predictions) >= FEWEST_TO_COMPARE:
            _warn(drift_notices(model.drift(RowSample.of(predictions.queries))), stacklevel=5)
        _warn(notices(predictions.input_counts), stacklevel=5)
        return predictions

    def _warm_up(self) -> None:
        self._model._warm_up()

    def _repr_html_inner(self) -> str:
        if not hasattr(self, "model_"):
            return str(super()._repr_html_inner())
        from nearkin.report.notebook import model_html

        return model_html(self.model_)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _warn(sentences: list[str], stacklevel: int) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=stacklevel)
