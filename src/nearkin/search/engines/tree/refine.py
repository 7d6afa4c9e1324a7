"""From candidates to the answer: distances by the plain formula in float64, in order."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import (
    Vector,
    convert,
    load_columns,
    load_first,
    on_stack,
    pointers,
    prefetch,
    splat,
    store,
)
from nearkin.search.engines.tree.cpu import HAS_WIDE_VECTORS
from nearkin.search.engines.tree.divisors import Divisors, as_stored
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.whole_numbers import WholeRange
from nearkin.search.kernels.sorting import Entries, sort_entries
from nearkin.search.metrics.minkowski import Minkowski

_SIDE = 8 if HAS_WIDE_VECTORS else 4  # entries measured at once, and columns of each
_SQUARE = _SIDE * _SIDE
_AHEAD = 16  # rows fetched from memory before they are needed


class ExactRows(NamedTuple):
    """The rows as they were given, and the weight of each column."""

    width: int
    cells: Matrix
    divisors: Divisors
    weights: Floats
    weighted: bool
    whole: WholeRange  # queries in this range are screened with no error; it may be empty


def exact_rows_of(metric: Minkowski, vectors: Matrix, whole: WholeRange) -> ExactRows:
    """Prepared rows as the kernels take them. `whole` is the plan's."""
    width, (cells, divisors) = vectors.shape[1], as_stored(vectors)
    return ExactRows(
        width=width,
        cells=cells,
        divisors=divisors,
        weights=np.ones(width) if metric.w is None else np.ascontiguousarray(metric.w),
        weighted=metric.w is not None,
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
    measured: bool,
) -> int:
    """Measure and order each query's candidates; keep its first `k` (0: all) within its radius.

    Entries within `tolerance` of the k-th distance are kept too, unless it is 0. Returns the number kept.
    If they are `measured`, the entries come with their exact totals.
    """
    exact_rows, cells = pointers(arrays), pointers(queries)
    found, scratch = pointers(entries), pointers(spare)
    bounds, count = pointers(starts), len(starts) - 1
    if not measured:
        for query in range(count):
            for at in range(bounds[query], bounds[query + 1]):
                scratch.rows[at] = query
        measure(norm, exact_rows, cells, scratch.rows, found, 0, bounds[count])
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
    measure(norm, pointers(arrays), pointers(queries), scratch.rows, found, 0, bounds[count])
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
def measure(
    norm: Norm, exact_rows: ExactRows, queries: Any, owners: Any, found: Entries, first: int, last: int
) -> None:
    """Fill in the exact total of the entries `first:last`, each from the query that `owners` names.

    Each sum must run column by column, as the scan's does. So a square of terms is worked out row by row, and
    added up column by column, with an entry in each lane.
    """
    width, square = exact_rows.width, on_stack(np.float64, _SQUARE)
    # Where each lane's query and row begin, and a row to come. Kept here, these stay out of the inner loop.
    query_at, row_at, next_at = on_stack(np.intp, _SIDE), on_stack(np.intp, _SIDE), on_stack(np.intp, _SIDE)
    for start in range(first, last, _SIDE):
        for lane in range(_SIDE):
            at, ahead = min(start + lane, last - 1), min(start + lane + _AHEAD, last - 1)
            query_at[lane], row_at[lane] = owners[at] * width, found.rows[at] * width
            next_at[lane] = found.rows[ahead] * width
            exact_rows.divisors.fetch(found.rows[ahead])
        totals = splat(0.0, _SIDE)
        for column in range(0, width, _SIDE):
            for lane in range(_SIDE):
                prefetch(exact_rows.cells, next_at[lane] + column)
                row = found.rows[min(start + lane, last - 1)]
                terms = _terms(norm, exact_rows, queries, query_at[lane], row, row_at[lane], column)
                store(square, lane * _SIDE, terms)
            for terms in load_columns(square, _SIDE):
                totals = norm.merge(totals, terms)
        store(found.distances, start, totals)


@step
def _terms(
    norm: Norm, exact_rows: ExactRows, queries: Any, query_at: int, row: int, row_at: int, column: int
) -> Vector:
    """What `_SIDE` columns add to a total; 0 beyond the last column."""
    count = exact_rows.width - column
    stored = load_first(exact_rows.cells, row_at + column, count, _SIDE)
    cells = convert(exact_rows.divisors.of_row(stored, row), np.float64)
    differences = load_first(queries, query_at + column, count, _SIDE) - cells
    if exact_rows.weighted:
        return norm.terms(differences) * load_first(exact_rows.weights, column, count, _SIDE)
    return norm.terms(differences)
