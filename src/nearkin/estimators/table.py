"""`TableClassifier` and `TableRegressor`: table models as scikit-learn estimators."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from nearkin.arrays import Floats, Ints
from nearkin.distributed.frames import by_partition
from nearkin.estimators.table_base import TableEstimator
from nearkin.model.conformal import check_coverage, check_quantiles
from nearkin.model.decisions import ABSTAINED
from nearkin.model.persistence import load_model
from nearkin.model.settings import DecisionOptions


@dataclass(eq=False, repr=False)
class TableClassifier(ClassifierMixin, DecisionOptions, TableEstimator):  # type: ignore[misc]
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


class TableRegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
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
        >>> import numpy as np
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
