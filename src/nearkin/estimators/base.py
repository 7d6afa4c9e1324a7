"""What all the neighbour estimators share: their parameters, their fitted state, and checking their rows."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted

from nearkin.errors import InputError
from nearkin.estimators.inputs import check_features, check_parameters
from nearkin.estimators.metrics import check_algorithm, effective_metric, index_options
from nearkin.search import Index

# Each estimator's lock is kept outside it, so that estimators can be copied and pickled. A forked child has
# none of the threads that might hold one.
_training_locks: "WeakKeyDictionary[NeighborsBase, RLock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_training_locks.clear)


@dataclass(frozen=True)
class Fitted:
    """All that an estimator has learned.

    It never changes. Training replaces it in one step and a query reads it once, so a query sees the model
    either before or after any `partial_fit` on another thread.

    Attributes
    ----------
    index
        The training rows.
    attributes
        scikit-learn's fitted attributes, such as `classes_`, which are also set on the estimator.
    predictor
        A classifier's or regressor's `Predictor`, or a detector's `LocalOutliers`, on the same index.
    encoding
        What turns its answers back into the user's terms: each output's `ClassLabels`, or an empty array of
        the numeric target's type and shape.
    """

    index: Index
    attributes: Mapping[str, Any]
    predictor: Any = None
    encoding: Any = None


def can_add_rows(estimator: Any) -> bool:
    """Whether there is a `partial_fit`. Precomputed distances would need new columns too."""
    return bool(estimator.metric != "precomputed")


class NeighborsBase(BaseEstimator):  # type: ignore[misc]
    """The one base class of the estimators that search for neighbours. It keeps their `Fitted` state.

    An estimator's last base is scikit-learn's class of the same name, so that `isinstance` accepts it.
    """

    _fitted: Fitted
    recall: float | None = None  # a parameter of those that search by k

    # With `_fit_X`, what one of scikit-learn's estimators takes over when it is fitted on one of these.
    _fit_method, _tree = "brute", None

    def __init__(
        self,
        algorithm: str,
        leaf_size: int,
        metric: Any,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @property
    def recall_(self) -> float | None:
        """With `recall`, the share of the true neighbours measured for the last search, as on `Index`."""
        return self._fitted.index.recall_

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the name by which scikit-learn's estimators hand them to each other."""
        return self._fitted.index.rows()

    @contextmanager
    def _training(self, *, adding: bool) -> Iterator[Fitted | None]:
        """Train on one thread at a time. Gives the state to add rows to, or None to start afresh."""
        with _training_locks.setdefault(self, RLock()):
            check_parameters(self)
            if not adding:  # a fit that fails must not leave the last one half in force
                self.__dict__.pop("_fitted", None)
                self.__dict__.pop("k_scores_", None)
            yield vars(self).get("_fitted")

    def _check_rows(self, X: Any, earlier: Fitted | None) -> tuple[Any, Any]:
        """Checked training rows, and the metric to use. `X` may be a fitted estimator or a tree."""
        metric = self.metric
        if hasattr(X, "get_tree_stats"):  # a tree brings its own metric
            parts = [X.distance_metric] if hasattr(X, "distance_metric") else X.__getstate__()
            metric = next(part for part in parts if isinstance(part, DistanceMetric))
            X = np.asarray(X.data)
        elif isinstance(X, BaseEstimator):
            check_is_fitted(X)
            X = X._fit_X
        return check_features(self, X, reset=earlier is None), metric

    def _new_index(self, X: Any, metric: Any) -> Index:
        parameters = self.metric_params and deepcopy(self.metric_params)
        if parameters and "p" in parameters and self.p is not None:
            message = (
                "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
            )
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        self.effective_metric_, self.effective_metric_params_ = effective_metric(metric, self.p, parameters)
        check_algorithm(self.algorithm, self.effective_metric_, self.effective_metric_params_, X)
        options = index_options(metric, self.p, parameters, sparse=issparse(X))
        return Index(X, **options, n_jobs=self.n_jobs, recall=self.recall)

    def _publish(self, fitted: Fitted) -> None:
        """Put a new state in force, with its attributes, in one step."""
        self.__dict__.update({**fitted.attributes, "n_samples_fit_": len(fitted.index), "_fitted": fitted})

    def _warm_up(self) -> None:
        self._check_queries(None)[0].index._warm_up(by_row=hasattr(self, "radius_neighbors"))

    def _check_queries(self, X: Any) -> tuple[Fitted, Any]:
        """The state to answer from, and the checked queries. None stands for the training rows."""
        fitted = vars(self).get("_fitted")
        if fitted is None:
            check_is_fitted(self)
            fitted = self._fitted
        if X is None:
            return fitted, None
        X = check_features(self, X, reset=False)
        if self.algorithm in ("kd_tree", "ball_tree") and issparse(X) and not fitted.index.sparse:
            raise InputError(f"{self.algorithm} does not work with sparse queries. Use algorithm='auto'.")
        return fitted, X
