"""`TableClassifier` and `TableRegressor`: table models as scikit-learn estimators."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Column
from nearkin.distributed.frames import by_partition
from nearkin.estimators.updates import UpdateMixin
from nearkin.forks import require_polars
from nearkin.model.cautions import input_cautions, stale_score, training_cautions
from nearkin.model.conformal import check_coverage, check_quantiles
from nearkin.model.decisions import ABSTAINED
from nearkin.model.drift import FEWEST_TO_COMPARE, RowSample
from nearkin.model.evaluation import Evaluation
from nearkin.model.explanation import Explanations
from nearkin.model.overlap import flattery_notice
from nearkin.model.persistence import load_model, save_model
from nearkin.model.predictions import Predictions, drift_notices, limit_notices, notices
from nearkin.model.settings import DecisionOptions, Settings, TableOptions
from nearkin.model.summary import ModelSummary
from nearkin.model.table_model import TableModel
from nearkin.model.validation import FEWEST_ROWS
from nearkin.progress import progress_bar


# The estimators are dataclasses so that their parameters are the fields of the options that they inherit.
@dataclass(eq=False, repr=False)
class _TableEstimator(UpdateMixin, TableOptions, BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[str]

    n_neighbors: int | str = "auto"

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
        _warn([*drift_notices(evaluation.drift), *input_cautions(evaluation)], stacklevel=3)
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
        if len(predictions) >= FEWEST_TO_COMPARE:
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


@dataclass(eq=False, repr=False)
class TableClassifier(ClassifierMixin, DecisionOptions, _TableEstimator):  # type: ignore[misc]
    """Predict a class from a raw table, choosing the scaling, column weights, k and vote kernel.

    Parameters
    ----------
    n_neighbors : int or "auto"
    scale : "none", "standard", "range", "robust" or "rank"
    metric : str
        A name that `Index` knows.
    weights : str
        The vote kernel: "uniform", "distance", "triangular" and so on.
    plain : bool
        The textbook method: standardised columns, Euclidean distance, equal votes, no learned weights.
    features, ignore : list of str
        The only columns to use, or columns to leave out. A feature is used even if it looks like an ID.
    kinds : dict
        Overrides what a column is: "number", "date", "time", "duration", "category", "code" (a category in
        which case matters), "words" (short text), "vector" (a list of numbers in each cell), or a list of
        levels from lowest to highest. Text that is named here or in `features` is saved with the model.
    id_column : str
        A column, or the pandas index, that names the rows in explanations and reports, and is saved with the
        model. Without it, rows go by number.
    weight_column, group_column : str
        Columns that hold `fit`'s `sample_weight` and `groups`.
    time_column : str
        A column of dates or numbers: the model is tuned and scored for later rows. It stays a feature.
        With None, `validate` looks for dates, and with False it does not. So too for `group_column`.
    group_duplicates : bool
        Make each set of identical rows a group.
    priors : "proportional", "equal", dict or list
        Each class's share of the vote before any column is seen. This changes the probabilities.
    costs : dict or array of shape (classes, classes)
        The cost of each `(actual, predicted)`; pairs left out cost 1 if wrong. The least expected cost wins.
    abstain_below : float
        Predict None when no class has this probability.
    positive : a class
        Which of two classes is the one to find.
    cutoff : float
        Predict the positive class when it has at least this probability, whatever the costs.
    n_jobs : int
        Threads. None means all cores.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    columns_ : dict
        What was done with each column, and why.
    n_neighbors_, weights_
        The k and the vote kernel in use.
    importance_ : dict
        Each used column's share of the effect on predictions.

    Examples
    --------
    >>> table = {"colour": ["red", "red", "blue", "blue"], "size": [1.0, 1.2, 3.0, None]}
    >>> TableClassifier().fit(table, ["a", "a", "b", "b"]).predict({"size": 2.9, "colour": "Blue "}).tolist()
    ['b']
    """

    _task = "classification"

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, sorted."""
        return self._model.target.classes

    def with_decisions(
        self,
        *,
        costs: Any = ...,
        priors: Any = ...,
        cutoff: Any = ...,
        positive: Any = ...,
        abstain_below: Any = ...,
    ) -> Self:
        """Copy the fitted model with other decisions, and no new training.

        Parameters
        ----------
        costs, priors, cutoff, positive, abstain_below
            As for the class. One that is left out stays as it is, and None removes it. New costs remove a
            cut-off, unless that is given too.

        Returns
        -------
        TableClassifier
            Its scores and sets are those of the new decisions.

        Examples
        --------
        >>> model = TableClassifier(3, plain=True).fit({"size": [1.0, 2.0, 3.0, 9.0]}, list("aabb"))
        >>> wary = model.with_decisions(positive="b", cutoff=0.3)
        >>> model.predict({"size": 1.5}).tolist(), wary.predict({"size": 1.5}).tolist()
        (['a'], ['b'])
        """
        given = {
            "costs": costs,
            "priors": priors,
            "cutoff": cutoff,
            "positive": positive,
            "abstain_below": abstain_below,
        }
        changes = {name: choice for name, choice in given.items() if choice is not ...}
        model, other = self._model.with_decisions(**changes), copy(self)
        other.set_params(**changes | {"cutoff": model.settings.cutoff})
        return other._adopt(model)

    @by_partition
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class.

        Parameters
        ----------
        X : table
            Its columns are matched by name, or by position if it is an array. One row can be a dict.

        Returns
        -------
        array of shape (rows,)
            With `abstain_below`, an object array that has None where the model abstains.
        """
        codes: Ints = self._predict(X, probabilities=False).predicted
        if not self.model_.predictor.decisions.abstain_below:
            return self.classes_[codes]
        labels = self.classes_.astype(object)[codes]
        labels[codes == ABSTAINED] = None
        return labels

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Give each class's probability: its share of the vote, calibrated if the scale was learned.

        Parameters
        ----------
        X : table

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`.
        """
        return self._predict(X).estimates

    @by_partition
    def predict_set(self, X: Any, coverage: float = 0.9) -> list[set[Any]]:
        """Give each row a conformal set of classes.

        Parameters
        ----------
        X : table
        coverage : float
            The probability that a set holds the true class, whichever class that is.

        Returns
        -------
        list of sets
            None is empty.
        """
        check_coverage(coverage)
        self._calibrate(coverage)
        classes = self.classes_.tolist()
        return [set(compress(classes, members)) for members in self._predict(X, coverage).sets().tolist()]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. The parameters are those of `evaluate`."""
        return self._model.evaluate(X, y, sample_weight, as_predicted=True).score


class TableRegressor(RegressorMixin, _TableEstimator):  # type: ignore[misc]
    """Predict a number from a raw table, choosing the scaling, column weights, k and vote kernel.

    The parameters and attributes are those of `TableClassifier`, less `priors`, `costs`, `abstain_below`,
    `positive`, `cutoff` and `classes_`.

    Examples
    --------
    >>> table = {"area": [50.0, 60.0, 120.0, 130.0], "price": [100, 110, 300, 320]}
    >>> TableRegressor(2, weights="uniform").fit(table, "price").predict({"area": 124}).tolist()
    [310.0]
    """

    _task = "regression"

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Predict each row's number, as the weighted mean of its neighbours'.

        Parameters
        ----------
        X : table
            Its columns are matched by name, or by position if it is an array. One row can be a dict.

        Returns
        -------
        array of shape (rows,)
        """
        return self._predict(X).estimates

    @by_partition
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Give each row a conformal interval.

        Parameters
        ----------
        X : table
        coverage : float
            The probability that an interval holds the true value.

        Returns
        -------
        array of shape (rows, 2)
            The low and high ends.
        """
        check_coverage(coverage)
        self._calibrate(coverage)
        return self._predict(X, coverage).intervals()

    @by_partition
    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> Floats:
        """Give each row the values that its number falls below with the given probabilities.

        Parameters
        ----------
        X : table
        quantiles : list of float
            Each between 0 and 1. A higher one never gives a lower value.

        Returns
        -------
        array of shape (rows, quantiles)

        Examples
        --------
        >>> area = np.arange(50.0, 150)
        >>> model = TableRegressor().fit({"area": area}, 2 * area + np.tile([0, 1, 0, 2, 30], 20))
        >>> low, middle, high = model.predict_quantiles({"area": 100}, [0.1, 0.5, 0.9])[0]
        >>> bool(high - middle > middle - low)
        True
        """
        levels = check_quantiles(quantiles)
        self._calibrate(None, levels)
        return self._predict(X, quantiles=levels).quantiles()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a value. The parameters are those of `evaluate`."""
        return float(self._model.evaluate(X, y, sample_weight, as_predicted=True)["r2"])


def load_estimator(path: str | Path) -> TableClassifier | TableRegressor:
    """A saved model as a fitted estimator, with the parameters that would train it again."""
    model = load_model(path)
    estimator = TableClassifier() if model.target.classify else TableRegressor()
    options: dict[str, Any] = vars(model.settings) | {"n_neighbors": model.settings.k or "auto"}
    estimator.set_params(**{name: options[name] for name in estimator.get_params()})
    return estimator._adopt(model)


def _warn(sentences: list[str], stacklevel: int) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=stacklevel)
