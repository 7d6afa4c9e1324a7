"""Measuring the candidates of byte leaves in two rounds, so that most need not be measured at all.

The k or so with the lowest totals are measured first. The farthest of those bounds the k-th distance far more
tightly than bytes can, and the second round takes only the candidates whose totals are within that bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import pointers
from nearkin.search.engines.tree.collector import bound_on_kth
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.refine import ExactRows, measure
from nearkin.search.engines.tree.scaling import ErrorBounds
from nearkin.search.engines.tree.traversal import CandidateBuffer
from nearkin.search.kernels.sorting import Entries

_TAKEN = np.float32(np.nan)  # in place of a candidate's total; it is within no limit


class Rounds(NamedTuple):
    """Working memory. The entries of each round are in the order of their queries."""

    measured: Entries  # with exact totals
    owners: NDArray[np.int32]  # the query of each of those
    farthest: Floats  # for each query, the highest total of the first round


@kernel
def rescreen(
    norm: Norm,
    arrays: ExactRows,
    error_bounds: ErrorBounds,
    queries: Floats,
    candidate_arrays: CandidateBuffer,
    count: int,
    k: int,
    round_arrays: Rounds,
    entries: Entries,
) -> None:
    """Fill `entries` with the candidates that may be among the `k` nearest, and their exact totals."""
    exact_rows, candidates, rounds = pointers(arrays), pointers(candidate_arrays), pointers(round_arrays)
    first = last = 0
    for is_second in (False, True):  # as a loop, so that measuring is inlined once
        first = last
        for query in range(count):
            if is_second:
                bound = norm.root(rounds.farthest[query]) * error_bounds.unit
                limit = np.float32(norm.power((bound + candidates.slacks[query]) * error_bounds.growth))
            else:
                limit = _first_limit(candidates, query, k, exact_rows.width)
                rounds.farthest[query] = 0
            last = _take(candidates, query, limit, rounds, last)
        measure(norm, exact_rows, pointers(queries), rounds.owners, rounds.measured, first, last)
        if not is_second:
            for at in range(last):
                query = rounds.owners[at]
                rounds.farthest[query] = max(rounds.farthest[query], rounds.measured.distances[at])
    _join(rounds, first, last, count, error_bounds.growth, candidates.starts, pointers(entries))


@step
def _first_limit(candidates: CandidateBuffer, query: int, k: int, width: int) -> np.float32:
    """The highest total that the first round takes: any, if measuring all is quicker than choosing."""
    first, last = candidates.starts[query], candidates.starts[query + 1]
    nanoseconds_to_spare = (last - first - k) * (0.1 * width + 6)
    if nanoseconds_to_spare < 150:
        return np.float32(np.inf)
    return np.float32(bound_on_kth(candidates.totals, first, last, k, np.float32(np.inf)))


@step
def _take(candidates: CandidateBuffer, query: int, limit: np.float32, rounds: Rounds, end: int) -> int:
    """List, from `end` on, a query's candidates within `limit` that are not yet taken. Returns the end."""
    for at in range(candidates.starts[query], candidates.starts[query + 1]):
        total = candidates.totals[at]
        rounds.measured.rows[end], rounds.owners[end] = candidates.rows[at], query
        candidates.totals[at] = _TAKEN if total <= limit else total
        end += total <= limit
    return end


@step
def _join(
    rounds: Rounds, middle: int, last: int, count: int, growth: float, starts: Ints, kept: Entries
) -> None:
    """Put together each query's entries of both rounds, which meet at `middle`, less those too far off."""
    measured, early, late, end = rounds.measured, 0, middle, 0
    for query in range(count):
        while early < middle and rounds.owners[early] == query:
            kept.distances[end], kept.rows[end] = measured.distances[early], measured.rows[early]
            early, end = early + 1, end + 1
        tied = rounds.farthest[query] * growth
        while late < last and rounds.owners[late] == query:
            kept.distances[end], kept.rows[end] = measured.distances[late], measured.rows[late]
            late, end = late + 1, end + (measured.distances[late] <= tied)
        starts[query + 1] = end
