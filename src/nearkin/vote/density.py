"""Exact kernel density estimates: sums of kernel values, and the constants that make them densities."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from nearkin.arrays import Bools, Floats, Ints
from nearkin.hashing import scattered
from nearkin.lazy import lazy_property
from nearkin.search import TIE_TOLERANCE, Index
from nearkin.search.compiler import KernelsUnavailable, kernels_would_pay
from nearkin.search.kernels.pairwise import LANES, as_blocks, measure_blocks
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.threads import FORK_GUARD, run_all, spans
from nearkin.vote.kernels import SMOOTH
from nearkin.vote.predictor import Predictor
from nearkin.vote.targets import ClassTargets
from nearkin.vote.votes import Vote
from nearkin.vote.weighting import Weighting

# Functions of distance / bandwidth, up to 1. "uniform" takes in the boundary, as SAS does; "tophat" does not.
_BOUNDED: dict[str, Callable[[Floats], Floats]] = {
    **SMOOTH,
    "uniform": np.ones_like,
    "tophat": lambda u: (u < 1).astype(np.float64),
    "linear": SMOOTH["triangular"],
    "cosine": lambda u: np.sin(np.pi / 2 * (1 - u)),  # unlike the cosine itself, exactly 0 at 1
}
# Kernels that never reach 0 are exp(-u ** power / power).
_POWERS = {"gaussian": 2, "exponential": 1}

# The rows that an unbounded kernel's search leaves out weigh, together, less than this share of the nearest.
_NEGLIGIBLE = 1e-13
_SMALLEST_EXPONENT = -700.0  # exp is many times slower where it underflows

# A row that the search lists costs about this many times one that is simply measured.
_COST_OF_LISTING = 20
_QUERIES_SAMPLED = 32
_QUICKLY_MEASURED = 4096  # rows, which take no longer than finding out how many are in range
_PAIRS_AT_ONCE = 1 << 16
_SECONDS_PER_CELL = 3e-10  # in SciPy


class KernelSum:
    """The weighted sum over an index's rows of `kernel(distance / bandwidth)`, where a kernel is 1 at 0.

    It is given as a logarithm, because a Gaussian sum underflows long before it stops mattering.

    >>> sums = KernelSum(Index([[0], [1], [5]]), "triangular", bandwidth=2.0)
    >>> np.exp(sums.logarithms([[0], [9]])).round(9).tolist()
    [1.5, 0.0]
    """

    def __init__(
        self, index: Index, kernel: str, bandwidth: float, weights: Floats | Ints | None = None
    ) -> None:
        self._index, self._kernel, self._bandwidth = index, kernel, float(bandwidth)
        self._power = _POWERS.get(kernel)
        self._weights = np.ones(len(index)) if weights is None else weights.astype(np.float64)
        self._is_unweighted = bool((self._weights == 1).all())
        # The sum is the vote for a class to which every row belongs.
        self._predictor = Predictor(
            index,
            ClassTargets(np.zeros(len(index), np.intp), 1),
            Weighting(radius=self._bandwidth),
            vote_weight=None if weights is None else self._weights,
        )

    def logarithms(self, Q: Any, on_queries: Callable[[int], object] | None = None) -> Floats:
        """The logarithm of the sum at each query or, with no `Q`, at each row without that row.

        `on_queries` is told the size of each block of queries that is done, from any thread.
        """
        if Q is None and len(self._index) == 1:
            return np.array([-np.inf])
        report = on_queries or (lambda _: None)
        if self._kernel == "tophat" and Q is not None and self._is_unweighted:
            counts = self._index.count(Q, self._bandwidth * (1 - TIE_TOLERANCE))
            report(len(counts))
            return logarithm(counts.astype(np.float64))
        if Q is not None and self._most_rows_matter(Q := np.asarray(Q)):
            return self._sums_over_all_rows(Q, report)

        def add_up(vote: Vote) -> Floats:
            sums = self._sums_over_neighbours(vote)
            report(len(sums))
            return sums

        return self._predictor.reduce(add_up, Q, radius=self._radii(Q))

    def _radii(self, Q: Any) -> Floats | float:
        """How far from each query a row can add to its sum."""
        power = self._power
        if power is None:
            return self._bandwidth * (1 + TIE_TOLERANCE)
        nearest = self._index.query(Q, k=1, where=self._has_weight)[0][:, 0]
        tail = self._bandwidth * (power * self._fall) ** (1 / power)
        join = np.hypot if power == 2 else np.add
        radii: Floats = join(nearest * (1 + TIE_TOLERANCE), tail)
        return radii

    @lazy_property
    def _has_weight(self) -> Bools | None:
        """Which rows weigh anything, or None if all do. It is read-only, so that the index reads it once."""
        mask = self._weights > 0
        mask.flags.writeable = False
        return None if mask.all() else mask

    @lazy_property
    def _fall(self) -> float:
        """By how much the kernel's logarithm must fall from the nearest row for the rest to be negligible."""
        lightest = self._weights[self._weights > 0].min()
        return math.log(self._weights.sum()) - math.log(lightest) - math.log(_NEGLIGIBLE)

    def _most_rows_matter(self, Q: Floats) -> bool:
        """Whether measuring every row is possible, and quicker than searching for those in range."""
        metric = self._index.metric
        if not (isinstance(metric, Minkowski) and metric.compilable and metric.w is None and len(Q)):
            return False
        if len(Q) <= _QUERIES_SAMPLED:
            n_rows = len(self._index)
            if self._power is None and _QUICKLY_MEASURED < n_rows <= _PAIRS_AT_ONCE:
                return bool(self._index.count(Q, self._bandwidth).mean() * _COST_OF_LISTING > n_rows)
            return n_rows <= _PAIRS_AT_ONCE
        sample = Q[scattered(len(Q), _QUERIES_SAMPLED)]
        in_range = self._index.reduce(lambda found: found.lengths, sample, radius=self._radii(sample))
        return bool(in_range.mean() * _COST_OF_LISTING > len(self._index.unique_rows))

    def _sums_over_neighbours(self, vote: Vote) -> Floats:
        found = vote.neighbours
        nearest = vote.nearest_distances() if self._power else np.zeros(found.n_queries)
        values = self._kernel_values(found.distances, found.spread(nearest))
        totals = vote.tallies.outputs[0].totals(vote.weights._replace(shares=values))[:, 0]
        return logarithm(totals) + self._log_factored_out(nearest)

    def _sums_over_all_rows(self, Q: Floats, report: Callable[[int], object]) -> Floats:
        index, unique = self._index, self._index.unique_rows
        metric: Any = index.metric
        weights = np.bincount(unique.of_row, self._weights)
        rows, weights = unique.vectors[weights > 0], weights[weights > 0]
        queries = metric.prepare_queries(Q, index.n_jobs).astype(np.float64)
        sums, measure = np.empty(len(queries)), _measuring(rows, metric.p, len(queries))

        def add_up(some: slice) -> None:
            distances = metric.to_reported(measure(queries[some]))
            nearest = distances.min(axis=1)
            totals = np.einsum("qr,r->q", self._kernel_values(distances, nearest[:, None]), weights)
            sums[some] = logarithm(totals) + self._log_factored_out(nearest)
            report(len(totals))

        run_all(add_up, spans(len(queries), _PAIRS_AT_ONCE // len(rows)), index.n_jobs)
        return sums

    @np.errstate(over="ignore", invalid="ignore")
    def _kernel_values(self, distances: Floats, nearest: Floats) -> Floats:
        """The kernel at each distance. An unbounded one is divided by its value at `nearest`."""
        if self._power is None:
            # A row that is on the boundary but for rounding is on it.
            u = distances / self._bandwidth
            in_range = u <= 1 + TIE_TOLERANCE
            u[u >= 1 - TIE_TOLERANCE] = 1
            return _BOUNDED[self._kernel](u) * in_range
        exponents = nearest - distances
        exponents *= 1 / self._bandwidth
        if self._power == 2:
            exponents *= (nearest + distances) * (0.5 / self._bandwidth)
        np.fmax(exponents, _SMALLEST_EXPONENT, out=exponents)
        return np.exp(exponents, out=exponents)

    @np.errstate(over="ignore")
    def _log_factored_out(self, nearest: Floats) -> Floats | float:
        """The logarithm of what `_kernel_values` divides by."""
        return 0.0 if self._power is None else -((nearest / self._bandwidth) ** self._power) / self._power


def _measuring(rows: Floats, p: float, n_queries: int) -> Callable[[Floats], Floats]:
    """A function that gives the Minkowski distances from a few queries to all these rows."""
    with FORK_GUARD:
        from scipy.spatial.distance import cdist

    rows = rows.astype(np.float64, copy=False)
    compiled = p == 2 and kernels_would_pay(_SECONDS_PER_CELL * rows.size * n_queries)
    blocks = as_blocks(rows) if compiled else None

    def measure(queries: Floats) -> Floats:
        if blocks is not None:
            with suppress(KernelsUnavailable):
                distances = np.empty((len(queries), len(blocks) * LANES))
                measure_blocks(queries, blocks, distances)
                return distances[:, : len(rows)]
        return np.asarray(cdist(queries, rows, "minkowski", p=p))

    return measure


@lru_cache(maxsize=16)  # the quadrature takes longer than a query
def log_integral(kernel: str, bandwidth: float, n_columns: int) -> float:
    """The logarithm of a kernel's integral over Euclidean space. A sum divided by that is a density.

    >>> round(math.exp(log_integral("tophat", 2.0, 2)) / math.pi, 9)
    4.0
    """
    log_ball = n_columns / 2 * math.log(math.pi) - math.lgamma(n_columns / 2 + 1)
    log_ball += n_columns * math.log(bandwidth)
    if power := _POWERS.get(kernel):
        return log_ball + n_columns / power * math.log(power) + math.lgamma(n_columns / power + 1)
    with FORK_GUARD:
        from scipy.special import roots_sh_jacobi

    # The kernel's mean over the ball, where radius u has weight u ** (n_columns - 1), by Gaussian quadrature.
    radii, weights = roots_sh_jacobi(12, n_columns, n_columns)
    return log_ball + math.log(np.average(_BOUNDED[kernel](radii), weights=weights))


def logarithm(values: Floats) -> Floats:
    """The natural logarithm, which is minus infinity at 0 without a warning."""
    with np.errstate(divide="ignore"):
        logarithms: Floats = np.log(values)
    return logarithms
