"""Re-checking the candidates of byte leaves with a quick distance, so that fewer need the exact one."""

import math
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import convert, load_first, pointers, prefetch, splat, summed
from nearkin.search.engines.tree.collector import bound_on_kth
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.refine import ExactRows
from nearkin.search.engines.tree.scaling import ErrorBounds
from nearkin.search.engines.tree.traversal import CandidateBuffer
from nearkin.search.kernels.sorting import Entries


@kernel
def rescreen(
    norm: Norm,
    arrays: ExactRows,
    error_bounds: ErrorBounds,
    queries: Matrix,
    radii: Floats,
    candidates: CandidateBuffer,
    count: int,
    k: int,
    spare: Entries,
) -> None:
    """Keep the candidates that a quick sum, in the type of `queries`, puts among the nearest.

    The k or so with the lowest totals are measured first. The farthest of those bounds the k-th distance, and
    only candidates within that bound by their totals are measured at all. A quick distance and the true one
    are each at most the other plus `underflow`, times `growth`. Float32 queries need unweighted float32 rows.
    """
    exact_rows, cells = pointers(arrays), pointers(queries)
    found, quick, growth = pointers(candidates), pointers(spare), error_bounds.growth
    tiniest = np.float64(np.finfo(queries.dtype).tiny)
    underflow = math.sqrt(exact_rows.width * tiniest) + error_bounds.floor / error_bounds.unit
    kept = first = 0
    for query in range(count):
        last, measured = found.starts[query + 1], 0
        if k and not _worth_rescreening(last - first, k, exact_rows.width):
            for at in range(first, last):
                found.rows[kept + at - first] = found.rows[at]
            kept += last - first
            found.starts[query + 1], first = kept, last
            continue
        bound = pointers(radii)[query] if len(radii) else np.inf
        low = np.float32(-np.inf)
        # Each round measures the candidates with totals in (low, high]. As a loop, that is inlined once.
        rounds = 2 if 0 < k < last - first else 1
        for turn in range(rounds):
            finding_bound = turn < rounds - 1
            if finding_bound:
                high = bound_on_kth(found.totals, first, last, k, np.float32(np.inf))
            else:
                high = np.float32(norm.power((bound * error_bounds.unit + found.slacks[query]) * growth))
            start = measured
            for at in range(first, last):
                quick.rows[measured] = found.rows[at]
                measured += (low < found.totals[at]) & (found.totals[at] <= high)
            farthest = _measure_quickly(norm, exact_rows, cells, query, quick, start, measured)
            if finding_bound:
                low, bound = high, min(bound, (farthest + underflow) * growth)
        limit = (bound + underflow) * growth
        for at in range(measured):
            found.rows[kept] = quick.rows[at]
            kept += (quick.distances[at] <= limit) | (limit > 1e19)  # beyond that, float32 squares overflow
        found.starts[query + 1], first = kept, last


@step
def _worth_rescreening(candidates: int, k: int, width: int) -> bool:
    """Whether quick sums would take fewer nanoseconds than the exact ones that they spare."""
    return (candidates - k) * (0.25 * width + 6) > 150 + (candidates + k) / 2 * (0.08 * width + 5)


@step
def _measure_quickly(
    norm: Norm, exact_rows: ExactRows, queries: Any, query: int, entries: Entries, first: int, last: int
) -> float:
    """Fill in the distances of some entries, and return the largest."""
    width, farthest = exact_rows.width, 0.0
    for at in range(first, last):
        row, ahead = entries.rows[at] * width, entries.rows[min(at + 2, last - 1)] * width
        totals = convert(splat(0.0, 32), queries)
        for column in range(0, width, 32):
            prefetch(exact_rows.cells, ahead + column)
            prefetch(exact_rows.cells, ahead + column + 16)
            count = width - column
            differences = convert(load_first(exact_rows.cells, row + column, count, 32), queries)
            differences = differences - load_first(queries, query * width + column, count, 32)
            if exact_rows.weighted:
                differences = differences * convert(load_first(exact_rows.scales, column, count, 32), queries)
            totals = norm.add(totals, differences)
        entries.distances[at] = norm.root(summed(totals))
        farthest = max(farthest, entries.distances[at])
    return farthest
