"""Drop-ins for scikit-learn's `KDTree` and `BallTree`. Both are an `Index` under those classes' methods."""

from typing import Any

import numpy as np
import sklearn.neighbors
from numpy.typing import NDArray
from sklearn.metrics import DistanceMetric
from sklearn.utils import check_array

from nearkin.arrays import Floats, Ints
from nearkin.errors import InputError
from nearkin.estimators.inputs import DENSITY_KERNELS, check_weights
from nearkin.estimators.metrics import index_options
from nearkin.estimators.queries import split_by_query
from nearkin.lazy import lazy_property
from nearkin.search import Index
from nearkin.vote.density import KernelSum, log_integral


class _IndexAsTree:
    """The methods that the two classes share. scikit-learn's own tree, which they extend, is never built."""

    valid_metrics: list[str]

    def __init__(
        self, X: Any, leaf_size: int = 40, metric: Any = "minkowski", sample_weight: Any = None, **kwargs: Any
    ) -> None:
        if leaf_size < 1:
            raise InputError("leaf_size must be greater than or equal to 1.")
        if isinstance(metric, str) and metric not in self.valid_metrics:
            raise InputError(
                f"{metric!r} is an invalid metric for {type(self).__name__}. Choose from "
                f"{', '.join(self.valid_metrics)}, or use nearkin.Index."
            )
        X = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False)
        self._options = {"leaf_size": leaf_size, "metric": metric, **kwargs}
        self._weights = check_weights(sample_weight, len(X), "sample_weight")
        if self._weights is not None and not self._weights.any():
            raise InputError("Every sample_weight is zero. Give some row a weight above zero.")
        self._index = Index(X, **index_options(metric, None, kwargs))
        self._last_sum: dict[tuple[str, float], KernelSum] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self._index.rows(), self._weights, self._options)

    @lazy_property
    def data(self) -> Floats:
        """The rows, read-only."""
        rows: Floats = self._index.rows().astype(np.float64)
        rows.flags.writeable = False
        return rows

    @property
    def sample_weight(self) -> Floats | None:
        return self._weights

    @property
    def sum_weight(self) -> float:
        return float(len(self._index) if self._weights is None else self._weights.sum())

    @property
    def distance_metric(self) -> Any:
        """The metric, as scikit-learn's `DistanceMetric`."""
        parameters = {name: value for name, value in self._options.items() if name != "leaf_size"}
        return DistanceMetric.get_metric(**parameters)

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances to each query's `k` nearest rows, and then those rows, always nearest first."""
        distances, rows = self._index.query(X, k)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The rows within `r` of each query, and then their distances, always nearest first; or how many."""
        if count_only and return_distance:
            raise InputError("count_only and return_distance cannot both be true.")
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        radius = np.squeeze(r)[()]
        if count_only:
            return self._index.count(X, radius)
        starts, distances, rows = self._index.query_radius(X, radius)
        by_query = split_by_query(rows, starts)
        return (by_query, split_by_query(distances, starts)) if return_distance else by_query

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Floats:
        """At each query, the weighted sum over the rows of a kernel that integrates to 1. It is exact."""
        if kernel not in DENSITY_KERNELS:
            raise InputError(f"kernel = {kernel!r} not recognized. Choose from {', '.join(DENSITY_KERNELS)}.")
        if not 0 < h < np.inf:
            raise InputError(f"The bandwidth is {h!r}. Give a number above 0.")
        h, Q = float(h), check_array(X, dtype=(np.float64, np.float32), ensure_min_samples=0)
        n_columns = self._index.n_columns
        if Q.shape[1] != n_columns:
            raise InputError(f"The queries have {Q.shape[1]} columns, but the rows have {n_columns}.")
        # One-row shortcut: setting up a sum goes through every row, so the last one is kept.
        sums = self._last_sum.get((kernel, h)) or KernelSum(self._index, kernel, h, self._weights)
        self._last_sum = {(kernel, h): sums}
        logarithms = sums.logarithms(Q)
        logarithms -= log_integral(kernel, h, n_columns)
        return logarithms if return_log else np.exp(logarithms)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> Ints:
        """For each radius in `r`, how many pairs of a query and a row are within it."""
        radii = np.atleast_1d(r)
        if radii.ndim != 1:
            raise InputError("r must be a single value or a 1-D array.")
        return np.array(
            [self._index.count(X, radius).sum() if radius >= 0 else 0 for radius in radii], np.intp
        )

    def _warm_up(self) -> None:
        self._index._warm_up(counts=True)
        KernelSum(Index([[1.0]]), "gaussian", 1.0).logarithms([[0.0]])  # for sums over all rows

    def get_arrays(self) -> tuple[NDArray[Any], ...]:
        """The arrays of scikit-learn's own tree on these rows, which is built for the purpose."""
        return self._their_arrays

    @property
    def idx_array(self) -> NDArray[Any]:
        return self._their_arrays[1]

    @property
    def node_data(self) -> NDArray[Any]:
        return self._their_arrays[2]

    @property
    def node_bounds(self) -> NDArray[Any]:
        return self._their_arrays[3]

    @lazy_property
    def _their_arrays(self) -> tuple[NDArray[Any], ...]:
        theirs = next(base for base in type(self).__mro__ if base.__module__.startswith("sklearn."))
        return tuple(theirs(self.data, **self._options).get_arrays())


def _rebuilt(kind: type[_IndexAsTree], rows: Floats, weights: Floats | None, options: dict[str, Any]) -> Any:
    return kind(rows, sample_weight=weights, **options)


class KDTree(_IndexAsTree, sklearn.neighbors.KDTree):  # type: ignore[misc]
    """Exact neighbour search, by the Minkowski metrics.

    Parameters
    ----------
    X : array of shape (rows, columns)
    leaf_size : int
        Checked, but the search chooses its own. Nor do the methods' `dualtree`, `breadth_first`, `atol`
        and `rtol` change anything.
    metric : str
        One of `valid_metrics`. Its parameters, such as `p`, are further keywords.
    sample_weight : array of shape (rows,) or None
        For `kernel_density`.

    Examples
    --------
    >>> KDTree([[0], [3], [7]]).query([[6]], k=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """


class BallTree(_IndexAsTree, sklearn.neighbors.BallTree):  # type: ignore[misc]
    """As `KDTree`, with more metrics, haversine among them, or a function of two rows.

    Examples
    --------
    >>> BallTree([[0], [3], [7]], metric="canberra").query_radius([[6]], 0.5)[0].tolist()
    [2, 1]
    """
