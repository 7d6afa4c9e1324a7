"""From candidates to the answer: distances by the plain formula in float64, in order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import (
    Vector,
    convert,
    load_first,
    pointers,
    prefetch,
    splat,
    store,
    transpose,
)
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.whole_numbers import WholeRange
from nearkin.search.kernels.sorting import Entries, sort_entries
from nearkin.search.metrics.minkowski import Minkowski

NOT_MEASURED = np.empty(0, np.float32)
_AHEAD = 16  # rows fetched from memory before they are needed


class ExactRows(NamedTuple):
    """The rows as they were given, and the weight of each column."""

    width: int
    cells: Matrix
    weights: Floats
    weighted: bool
    scales: Floats  # the roots of the weights
    whole: WholeRange  # queries in this range are screened with no error; it may be empty


def exact_rows_of(metric: Minkowski, vectors: Matrix, whole: WholeRange) -> ExactRows:
    """Prepared rows as the kernels take them. `whole` is the plan's."""
    width = vectors.shape[1]
    return ExactRows(
        width=width,
        cells=vectors,
        weights=np.ones(width) if metric.w is None else np.ascontiguousarray(metric.w),
        weighted=metric.w is not None,
        scales=metric.column_scales(width),
        whole=whole,
    )


@kernel
def refine(
    norm: Norm,
    arrays: ExactRows,
    queries: Floats,
    radii: Floats,
    starts: Ints,
    entries: Entries,
    spare: Entries,
    k: int,
    tolerance: float,
    totals: NDArray[np.float32],
) -> int:
    """Measure and order each query's candidates; keep its first `k` (0: all) within its radius.

    Entries within `tolerance` of the k-th distance are kept too, unless it is 0. Returns the number kept.
    `totals` is empty, or holds every entry's exact total, which spares measuring it.
    """
    exact_rows, cells = pointers(arrays), pointers(queries)
    found, scratch = pointers(entries), pointers(spare)
    bounds, count = pointers(starts), len(starts) - 1
    if len(totals):
        for at in range(bounds[count]):
            found.distances[at] = totals[at]
    else:
        for query in range(count):
            for at in range(bounds[query], bounds[query + 1]):
                scratch.rows[at] = query
        _measure(norm, exact_rows, cells, scratch.rows, found, bounds[count])
    for at in range(bounds[count]):
        found.distances[at] = norm.root(found.distances[at])
    kept = first = 0
    for query in range(count):
        last = bounds[query + 1]
        sort_entries(found, scratch, first, last)
        end = min(first + k, last) if k else last
        if first < end:
            tied = scratch.distances[end - 1] + scratch.distances[end - 1] * tolerance
            while tolerance and end < last and scratch.distances[end] <= tied:
                end += 1
        while len(radii) and end > first and scratch.distances[end - 1] > pointers(radii)[query]:
            end -= 1
        for at in range(first, end):
            found.distances[kept], found.rows[kept] = scratch.distances[at], scratch.rows[at]
            kept += 1
        bounds[query + 1], first = kept, last
    return kept


@kernel
def refine_by_row(
    norm: Norm,
    arrays: ExactRows,
    queries: Floats,
    radii: Floats,
    starts: Ints,
    entries: Entries,
    spare: Entries,
) -> int:
    """Measure each query's candidates, and keep those within its radius, in the order of their rows."""
    found, scratch = pointers(entries), pointers(spare)
    bounds, count = pointers(starts), len(starts) - 1
    for at in range(bounds[count]):
        found.distances[at] = found.rows[at]  # so that the rows decide the order
    for query in range(count):
        sort_entries(found, scratch, bounds[query], bounds[query + 1])
        for at in range(bounds[query], bounds[query + 1]):
            found.rows[at] = scratch.rows[at]
            scratch.rows[at] = query
    _measure(norm, pointers(arrays), pointers(queries), scratch.rows, found, bounds[count])
    kept = first = 0
    for query in range(count):
        last, radius = bounds[query + 1], pointers(radii)[query]
        for at in range(first, last):
            distance = norm.root(found.distances[at])
            found.distances[kept], found.rows[kept] = distance, found.rows[at]
            kept += distance <= radius
        bounds[query + 1], first = kept, last
    return kept


@step
def _measure(
    norm: Norm, exact_rows: ExactRows, queries: Any, owners: Any, found: Entries, count: int
) -> None:
    """Fill in the exact total of each entry from the query that `owners` names.

    Each sum must run column by column, as the scan's does, so a vector holds the sums of four entries.
    """
    width, rows, last = exact_rows.width, found.rows, count - 1
    for a in range(0, count, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for ahead in range(4):
            prefetch(exact_rows.cells, rows[min(a + _AHEAD + ahead, last)] * width)
        totals = splat(0.0, 4)
        for column in range(0, width, 4):
            columns = transpose(
                _terms(norm, exact_rows, queries, owners[a], rows[a], column),
                _terms(norm, exact_rows, queries, owners[b], rows[b], column),
                _terms(norm, exact_rows, queries, owners[c], rows[c], column),
                _terms(norm, exact_rows, queries, owners[d], rows[d], column),
            )
            totals = norm.merge(norm.merge(totals, columns[0]), columns[1])
            totals = norm.merge(norm.merge(totals, columns[2]), columns[3])
        store(found.distances, a, totals)


@step
def _terms(norm: Norm, exact_rows: ExactRows, queries: Any, query: int, row: int, column: int) -> Vector:
    """What four columns add to a total; 0 beyond the last column."""
    count = exact_rows.width - column
    cells = convert(load_first(exact_rows.cells, row * exact_rows.width + column, count, 4), np.float64)
    differences = load_first(queries, query * exact_rows.width + column, count, 4) - cells
    return norm.terms(differences) * load_first(exact_rows.weights, column, count, 4)
