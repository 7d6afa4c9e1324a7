"""A drop-in for scikit-learn's `KernelDensity`."""

from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.errors import InputError
from nearkin.estimators.inputs import with_visible_names
from nearkin.estimators.trees import BallTree, KDTree

_QUERIES_TO_WARM = 64


class KernelDensity(sklearn.neighbors.KernelDensity):  # type: ignore[misc]
    """An exact kernel density estimate. Its methods are scikit-learn's own, on nearkin's trees.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman"
        The two rules assume columns of unit spread, as in scikit-learn, so standardise the columns first.
    kernel : "gaussian", "tophat", "epanechnikov", "exponential", "linear" or "cosine"
    metric, metric_params
        The density integrates to 1 only under the Euclidean metric.
    algorithm, atol, rtol, breadth_first, leaf_size
        Checked, but they change nothing.

    Examples
    --------
    >>> density = KernelDensity(kernel="tophat", bandwidth=1.0).fit([[0], [1], [5], [9]])
    >>> np.exp(density.score_samples([[0.5]])).round(9).tolist()
    [0.25]
    """

    bandwidth: float | str

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows, each with its `sample_weight`. `y` is ignored."""
        self._validate_params()
        X = validate_data(self, with_visible_names(X), dtype=np.float64)
        if sample_weight is not None and np.any(np.asarray(sample_weight) < 0):
            raise InputError("Negative values in data passed to `sample_weight`. Give weights of 0 or more.")
        self.bandwidth_ = self._bandwidth_for(*X.shape)
        kind = KDTree if self.algorithm == "kd_tree" else BallTree
        self.tree_ = kind(X, self.leaf_size, self.metric, sample_weight, **(self.metric_params or {}))
        return self

    def score_samples(self, X: Any) -> Any:
        """The logarithm of the density at each row of `X`."""
        return super().score_samples(with_visible_names(X))

    def _warm_up(self) -> None:
        check_is_fitted(self)
        self.tree_._warm_up()
        self.tree_.kernel_density(self.tree_.data[:_QUERIES_TO_WARM], self.bandwidth_, self.kernel)

    def _bandwidth_for(self, n_rows: int, n_columns: int) -> float:
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        effective_rows = n_rows if self.bandwidth == "scott" else n_rows * (n_columns + 2) / 4
        return float(effective_rows ** (-1 / (n_columns + 4)))
