"""Searching for queries that are too few to measure on, by a calibration on the rows.

That holds only for queries like the rows. A query that stands out from them, by where it lies or by how far
its neighbours turn out to be, is searched in every cell.
"""

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.engines.base import query_numbers
from nearkin.search.engines.cells.calibration import RecallCalibration
from nearkin.search.engines.cells.engine import Cells
from nearkin.search.neighbours import Consumer, Neighbours, Request
from nearkin.search.selection import radii_or_infinity


def search_unmeasured(
    cells: Cells,
    calibration: RecallCalibration,
    queries: Matrix,
    request: Request,
    consume: Consumer,
    n_jobs: int | None,
) -> list[int]:
    """As `Cells.search`, with the effort of a calibration on the rows."""
    radii, doubted = radii_or_infinity(request, len(queries)), []

    def pass_familiar(block: Ints | slice, starts: Ints, rows: Ints, distances: Floats) -> None:
        numbers, has_k = query_numbers(block), np.diff(starts) >= request.k
        reaches = radii[numbers]  # of a query with under k rows in range, its radius is all that is known
        reaches[has_k] = distances[starts[1:][has_k] - 1]
        familiar = reaches <= calibration.familiar_distance
        if familiar.all():
            consume(numbers, starts, rows, distances)
            return
        doubted.extend(numbers[~familiar].tolist())
        if familiar.any():
            found = Neighbours(starts, rows, np.ones_like(rows), distances).take(np.flatnonzero(familiar))
            consume(numbers[familiar], found.starts, found.unique_rows, found.distances)

    rule = calibration.rule._replace(k=request.k, familiar=calibration.familiar)
    unanswered = cells.search(queries, request, rule, pass_familiar, n_jobs)
    if not doubted:
        return unanswered
    exhaustive = cells.exhaustive_rule(request)
    return unanswered + cells.search(queries, request, exhaustive, consume, n_jobs, np.array(doubted))
