"""The k-nearest-neighbour classifier and regressor, trained on a Dask array or DataFrame."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from distributed import Client
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from nearkin.distributed.merging import ShardAnswer
from nearkin.distributed.partitions import current_client
from nearkin.distributed.shards import Shards
from nearkin.distributed.steps import Arrays, Question
from nearkin.errors import InputError
from nearkin.estimators.inputs import check_parameters, check_targets
from nearkin.estimators.metrics import index_options
from nearkin.search import check_k
from nearkin.vote import ClassTargets, Kernel, NumericTargets, Targets, TieBreak, Vote, Weighting
from nearkin.vote.labels import encode_labels


class _Sharded(BaseEstimator):  # type: ignore[misc]
    """Fits shards on a cluster and puts queries to them. Each subclass encodes its own kind of target."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Kernel | None = "uniform",
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        client: Client | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.client = client

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))  # a client cannot be copied

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of `X` on the workers, with their targets, as `ShardedIndex` does.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (rows, columns)
        y : Dask collection partitioned in any way, array in memory, or the name of a column of `X`

        Returns
        -------
        self
        """
        check_parameters(self)
        if self.metric == "precomputed":
            raise InputError("Precomputed distances cannot be sharded. Give the rows and a metric.")
        if isinstance(y, str):
            if y not in getattr(X, "columns", ()):
                raise InputError(f"X has no column {y!r}. Name one of its columns, or pass the targets.")
            X = X.optimize()
            X, y = X.drop(columns=y), X[y]
        if not hasattr(y, "ndim"):
            y = check_targets(self, y, 0 if y is None else len(y))
        options = index_options(self.metric, self.p, self.metric_params)
        options |= {"n_jobs": self.n_jobs, "keep_rows": False}
        self._shards = shards = Shards(X, options, self.client, y, self._encode)
        self._target_shape = () if y.ndim == 1 else (len(y.columns) if hasattr(y, "columns") else y.shape[1],)
        self.n_samples_fit_, self.n_features_in_ = shards.n_rows, shards.n_columns
        return self

    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and global row numbers of each query's nearest rows, by (distance, row)."""
        check_is_fitted(self)
        distances, rows = self._shards.rows(X, self.n_neighbors if n_neighbors is None else n_neighbors)
        return (distances, rows) if return_distance else rows

    @staticmethod
    def _encode(y: NDArray[Any]) -> tuple[Targets, NDArray[Any] | None]:
        raise NotImplementedError

    def _truth_and_predictions(self, X: Any, y: Any) -> list[Any]:
        client = current_client(self.client)
        return [client.compute(part, sync=True) for part in (y, self.predict(X))]

    def _summarise_votes(
        self,
        X: Any,
        summarise: Callable[[Vote], Any],
        n_classes: int | None,
        shape: tuple[int, ...],
        dtype: Any,
    ) -> Any:
        """What `summarise` makes of each query's vote, which is an array of this `shape` and `dtype`."""
        k = check_k(self.n_neighbors, self.n_samples_fit_)
        weighting = Weighting(k, kernel=self.weights or "uniform")
        finish = partial(_count_vote, weighting, n_classes, summarise)
        question = Question(weighting.depth(self.n_samples_fit_) or k, True, finish, [(shape, dtype)])
        return self._shards.ask(X, question)[0]


class ShardedClassifier(ClassifierMixin, _Sharded):  # type: ignore[misc]
    """`KNeighborsClassifier` for rows that stay on a cluster's workers, with the same answers.

    Queries in memory give NumPy arrays, and Dask queries give Dask arrays.

    Parameters
    ----------
    n_neighbors : int
    weights, p, metric, metric_params, tie_break
        As for `KNeighborsClassifier`.
    n_jobs, client
        As for `ShardedIndex`.

    Examples
    --------
    >>> import dask.array as da
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> X = da.arange(10, chunks=5)[:, None]
    >>> with Client(processes=False, worker_dashboard_address="127.0.0.1:0", **local):
    ...     ShardedClassifier(3).fit(X, X[:, 0] > 4).predict([[4.6]]).tolist()
    [True]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Kernel | None = "uniform",
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: TieBreak = "first",
        client: Client | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
            client=client,
        )
        self.tie_break = tie_break

    @property
    def classes_(self) -> NDArray[Any]:
        check_is_fitted(self)
        assert self._shards.classes is not None
        return self._shards.classes

    def predict(self, X: Any) -> Any:
        """The winning class of each row."""
        classes = self.classes_
        winners = partial(_winning_labels, classes, self.tie_break)
        return self._summarise_votes(X, winners, len(classes), (), classes.dtype)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        n_classes = len(self.classes_)
        return self._summarise_votes(X, Vote.probabilities, n_classes, (n_classes,), np.float64)

    def score(self, X: Any, y: Any) -> float:
        """Accuracy. The predictions and `y` are brought to the client."""
        return float(accuracy_score(*self._truth_and_predictions(X, y)))

    @staticmethod
    def _encode(y: NDArray[Any]) -> tuple[Targets, NDArray[Any] | None]:
        if check_targets(None, y, len(y)).size != len(y):
            raise InputError("y has several columns. Fit a classifier for each.")
        codes, classes = encode_labels(y.ravel())
        return ClassTargets(codes, len(classes.labels)), classes.labels


class ShardedRegressor(RegressorMixin, _Sharded):  # type: ignore[misc]
    """`KNeighborsRegressor` for rows that stay on a cluster's workers, with the same answers.

    Its parameters are those of `ShardedClassifier`, without `tie_break`.

    Examples
    --------
    >>> import dask.array as da
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> X = da.arange(10, chunks=5)[:, None]
    >>> with Client(processes=False, worker_dashboard_address="127.0.0.1:0", **local):
    ...     ShardedRegressor(2).fit(X, X[:, 0]).predict([[4.4]]).tolist()
    [4.5]
    """

    def predict(self, X: Any) -> Any:
        """The weighted mean of the neighbours' targets."""
        check_is_fitted(self)
        shape = self._target_shape
        return self._summarise_votes(X, partial(_means, shape), None, shape, np.float64)

    def score(self, X: Any, y: Any) -> float:
        """R². The predictions and `y` are brought to the client."""
        return float(r2_score(*self._truth_and_predictions(X, y)))

    @staticmethod
    def _encode(y: NDArray[Any]) -> tuple[Targets, NDArray[Any] | None]:
        values = check_targets(None, y.astype(np.float64), len(y))
        return NumericTargets(values.reshape(len(y), -1)), None


def _count_vote(
    weighting: Weighting,
    n_classes: int | None,
    summarise: Callable[[Vote], Any],
    merged: ShardAnswer,
) -> Arrays:
    """Count the shards' merged answer, on a worker. `n_classes` is None for numbers."""
    targets = NumericTargets(merged.values) if n_classes is None else ClassTargets(merged.values, n_classes)
    vote = Vote.of_entries(merged.neighbours(), targets, weighting)
    if not vote.weights.total(vote.neighbours.counts.astype(np.float64)).all():
        raise InputError(
            "The weights function gave all the neighbours of a query 0. Give some of them a weight."
        )
    return (summarise(vote),)


def _winning_labels(classes: NDArray[Any], tie_break: TieBreak, vote: Vote) -> NDArray[Any]:
    return classes[vote.winners(tie_break)]


def _means(shape: tuple[int, ...], vote: Vote) -> NDArray[Any]:
    return vote.means().reshape(vote.neighbours.n_queries, *shape)
