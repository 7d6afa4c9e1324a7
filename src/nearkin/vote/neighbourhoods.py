"""`Neighbourhoods`: each query's k nearest rows, kept so that any quantity can be averaged over them.

A local outlier score is some quantity of a row over the mean of the same quantity among its neighbours.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.search import Neighbours
from nearkin.vote.weighting import Weighting


class Neighbourhoods(NamedTuple):
    """Rows tied at the k-th distance share the places that are left, as in a vote.

    Attributes
    ----------
    shares : sparse array of shape (queries, rows)
        Each query's shares sum to 1.
    mean_distances : array of shape (queries,)

    Examples
    --------
    >>> from nearkin.search import Index
    >>> found = Index([[0.0], [2.0], [7.0]]).neighbours([[1.0]], k=1).single_rows()
    >>> Neighbourhoods.of(found, 1, 3).mean(np.array([10.0, 20.0, 90.0])).tolist()
    [15.0]
    """

    shares: Any
    mean_distances: Floats

    @classmethod
    def of(cls, found: Neighbours, k: int, n_rows: int) -> Self:
        """From neighbours that are single rows. Every query must have one."""
        from scipy.sparse import csr_array

        weights = Weighting(k).weigh(found)
        totals = weights.total(np.ones(len(found.distances)))
        shares = weights.shares / found.spread(totals)
        matrix = csr_array((shares, found.rows, found.starts), shape=(found.n_queries, n_rows))
        return cls(matrix, weights.total(found.distances) / totals)

    @classmethod
    def join(cls, blocks: Sequence["Neighbourhoods"]) -> Self:
        """Those of several blocks of queries, one block after another."""
        from scipy.sparse import vstack

        shares, mean_distances = zip(*blocks, strict=True)
        return cls(vstack(shares, format="csr"), np.concatenate(mean_distances))

    def mean(self, values: Floats) -> Floats:
        """Each query's mean of `values`, which has a number or a vector for every row."""
        return np.asarray(self.shares @ values)
