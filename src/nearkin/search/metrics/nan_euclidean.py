"""Euclidean distance between rows with missing values."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import (
    BLOCK_CELLS,
    Bools,
    Floats,
    Ints,
    Matrix,
    is_number,
    powers_near,
    unit_of,
    with_missing,
)
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.products import serial_product
from nearkin.search.metrics.units import UNDERFLOW, in_units
from nearkin.search.neighbours import Neighbours, Request
from nearkin.search.selection import MARGIN, at_most, kth_at_most, radii_or_infinity, select
from nearkin.threads import spans


class _ScanRows(NamedTuple):
    """The rows, and the right-hand sides of the two products that estimate their distances."""

    values: Floats
    terms: Floats
    present: Matrix


class NanEuclidean(Metric):
    """The root mean square difference over the columns that both rows have, scaled up to all columns.

    Rows with no column in common are infinitely far apart. One matrix product estimates every sum of
    squares as q^2 + r^2 - 2qr, and the pairs that it cannot rule out are measured directly.
    """

    allows_missing = True

    def __init__(self, missing_values: Any = np.nan, squared: bool = False) -> None:
        """`missing_values` marks a missing cell. With `squared`, the squares of distances are reported."""
        self.marker, self.converts = missing_values, bool(squared)
        self.keeps_values = not is_number(missing_values)

    def to_reported(self, distances: Floats) -> Floats:
        return distances**2 if self.converts else distances

    def from_reported(self, distances: Floats) -> Floats:
        return np.sqrt(distances) if self.converts else distances

    def prepare_rows(self, X: Any, n_jobs: int | None) -> Floats:
        rows = with_missing(X, self.marker)
        self._unit = unit_of(rows)
        self._centre = np.nansum(rows / self._unit, axis=0) / np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        return rows

    def prepare_queries(self, Q: Any, n_jobs: int | None) -> Floats:
        return with_missing(Q, self.marker)

    def prepare_scan(self, rows: Floats) -> _ScanRows:
        values, present = self._centred(rows)
        terms = np.vstack([present.T, values.T, values.T**2, np.ones(len(rows))])
        return _ScanRows(rows, np.ascontiguousarray(terms), present.T.astype(np.float32, order="C"))

    def queries_at_once(self, queries: Floats, rows: _ScanRows) -> int:
        # With fewer than 16, the product is dominated by reading the rows.
        return min(max((1 << 19) // len(rows.values), 16), 256)

    def nearest(self, queries: Floats, rows: _ScanRows, request: Request) -> Neighbours:
        n_queries, width = queries.shape
        values, present = self._centred(queries)
        squares = values**2
        no_shared_column = np.full((n_queries, 1), UNDERFLOW)  # turns 0 / 0 into infinity
        estimates = serial_product(np.hstack([squares, -2 * values, present, no_shared_column]), rows.terms)
        with np.errstate(divide="ignore"):
            estimates /= serial_product(present.astype(np.float32), rows.present)

        bounds = (radii_or_infinity(request, n_queries) / self._unit) ** 2 / width
        if request.k:
            bounds = np.minimum(bounds, kth_at_most(estimates, request.k))
        # An estimate is out by at most about 6 width eps (q^2 + r^2), and r^2 <= 2 q^2 + 2 (q - r)^2.
        slack = 64 * width * np.finfo(np.float64).eps * squares.sum(axis=1) + 10 * UNDERFLOW
        owners, candidates = at_most(estimates, bounds * MARGIN + slack)
        return select(
            n_queries, owners, candidates, _measure(queries, rows.values, owners, candidates), request
        )

    def _centred(self, matrix: Floats) -> tuple[Floats, Bools]:
        """The values in units and about the centre, with 0 for the missing; and which are present."""
        present = ~np.isnan(matrix)
        return np.where(present, in_units(matrix, self._unit) - self._centre, 0), present


def _measure(queries: Floats, rows: Floats, owners: Ints, candidates: Ints) -> Floats:
    """The exact distance from query `owners[i]` to row `candidates[i]`."""
    width = rows.shape[1]
    scaled_sums, units = np.full(len(owners), np.inf), np.empty(len(owners))
    for some in spans(len(owners), BLOCK_CELLS // width):
        differences = np.abs(queries[owners[some]] - rows[candidates[some]])
        shared = width - np.isnan(differences).sum(axis=1)
        np.fmax(differences, 0, out=differences)  # NaN becomes 0
        units[some] = powers_near(differences.max(axis=1))
        sums = ((differences / units[some, None]) ** 2).sum(axis=1)
        np.divide(sums * width, shared, out=scaled_sums[some], where=shared > 0)
    return np.asarray(np.sqrt(scaled_sums) * units)
