"""The two ways to find neighbours, the k nearest or all within a radius, as mixins for `NeighborsBase`."""

from collections.abc import Callable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from nearkin.arrays import Floats, Ints
from nearkin.errors import InputError
from nearkin.estimators.base import Fitted


class KNeighborsMixin:
    """`kneighbors` and its graph. In a classifier or regressor, the k nearest rows vote."""

    n_neighbors: Any
    n_jobs: int | None
    _check_queries: Callable[[Any], tuple[Fitted, Any]]

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest training rows, in order of (distance, row).

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, columns), or None
            With None, each training row is a query and is left out of its own neighbours.
        n_neighbors : int or None
            None means the estimator's own.
        return_distance : bool

        Returns
        -------
        distances : array of shape (queries, n_neighbors)
            Only if `return_distance`.
        rows : array of shape (queries, n_neighbors)
            Training row numbers, from 0.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [3], [7]]).kneighbors([[6]], 2)
        (array([[1., 3.]]), array([[2, 1]]))
        """
        fitted, Q = self._check_queries(X)
        k = self._own_k(fitted) if n_neighbors is None else n_neighbors
        distances, rows = fitted.index.query(
            Q, check_n_neighbors(k, Q, len(fitted.index)), n_jobs=self.n_jobs
        )
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give the answer of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : "connectivity" or "distance"
            Whether an edge holds 1 or its distance.

        Returns
        -------
        CSR matrix of shape (queries, training rows)

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [3], [7]]).kneighbors_graph([[6]], 2).toarray()
        array([[0., 1., 1.]])
        """
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        # Counted after the search, so that it covers any rows that another thread has added.
        n_rows = len(self._check_queries(None)[0].index)
        return _graph(starts, distances.ravel(), rows.ravel(), mode, n_rows)

    def _k_and_radius(self, fitted: Fitted, Q: Any) -> tuple[int | None, Any]:
        return check_n_neighbors(self._own_k(fitted), Q, fitted.predictor.weights.n_observations), None

    def _own_k(self, fitted: Fitted) -> Any:
        """`n_neighbors` as it is set, or for "auto" the k that was chosen."""
        if not isinstance(self.n_neighbors, str):
            return self.n_neighbors
        if "k_scores_" not in fitted.attributes:
            raise InputError(f"n_neighbors was set to {self.n_neighbors!r} after fit. Fit again to choose k.")
        return fitted.attributes["n_neighbors_"]


class RadiusNeighborsMixin:
    """`radius_neighbors` and its graph. In a classifier or regressor, all rows within the radius vote."""

    radius: Any
    n_jobs: int | None
    _check_queries: Callable[[Any], tuple[Fitted, Any]]

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the training rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : array or sparse matrix of shape (queries, columns), or None
            With None, each training row is a query and is left out of its own neighbours.
        radius : number, one for each query, or None
            None means the estimator's own.
        return_distance : bool
        sort_results : bool
            Order each query's rows by (distance, row), and not by row alone.

        Returns
        -------
        distances : object array that holds an array for each query
            Only if `return_distance`.
        rows : object array that holds an array for each query
            Training row numbers, from 0.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> distances, rows = NearestNeighbors().fit([[0], [3], [7]]).radius_neighbors([[6]], 3)
        >>> distances[0].tolist(), rows[0].tolist()
        ([3.0, 1.0], [1, 2])
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        starts, distances, rows = self._within(*self._check_queries(X), radius, sort_results)
        by_query = split_by_query(rows, starts)
        return (split_by_query(distances, starts), by_query) if return_distance else by_query

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Give the answer of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : "connectivity" or "distance"
            Whether an edge holds 1 or its distance.

        Returns
        -------
        CSR matrix of shape (queries, training rows)

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [3], [7]]).radius_neighbors_graph([[6]], 3, "distance").toarray()
        array([[0., 3., 1.]])
        """
        fitted, Q = self._check_queries(X)
        return _graph(*self._within(fitted, Q, radius, sort_results), mode, len(fitted.index))

    def _within(self, fitted: Fitted, Q: Any, radius: Any, by_distance: bool) -> tuple[Ints, Floats, Ints]:
        radius = self.radius if radius is None else radius
        return fitted.index._query_radius(Q, radius, None, self.n_jobs, by_row=not by_distance)

    def _k_and_radius(self, fitted: Fitted, Q: Any) -> tuple[int | None, Any]:
        return None, self.radius


def check_n_neighbors(k: Any, Q: Any, n_rows: int) -> int:
    """`check_k`, in the words that scikit-learn's users and tests expect."""
    if type(k) is not int and not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    count = int(k)
    if count <= 0:
        raise InputError(f"Expected n_neighbors > 0. Got {k}")
    if count > n_rows - (Q is None):
        raise InputError(
            f"Expected n_neighbors {'<' if Q is None else '<='} n_samples_fit, but n_neighbors = {k}, "
            f"n_samples_fit = {n_rows}, n_samples = {n_rows if Q is None else Q.shape[0]}. "
            "Lower n_neighbors, or fit on more rows."
        )
    return count


def _graph(starts: Ints, distances: Floats, rows: Ints, mode: str, n_rows: int) -> Any:
    if mode not in ("connectivity", "distance"):
        raise InputError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )
    matrix = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    values = distances if mode == "distance" else np.ones(len(rows))
    return matrix((values, rows, starts), shape=(len(starts) - 1, n_rows))


def split_by_query(values: NDArray[Any], starts: Ints) -> NDArray[np.object_]:
    """An object array of each query's part of `values`."""
    parts = (values[first:last] for first, last in pairwise(starts.tolist()))
    return np.fromiter(parts, dtype=object, count=len(starts) - 1)
