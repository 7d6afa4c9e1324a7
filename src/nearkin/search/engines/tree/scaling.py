"""The float32 coordinates that screening works in, and the bound on what they get wrong."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Matrix, jobs_for, row_blocks
from nearkin.search.compiler import with_steps
from nearkin.search.compiler.simd import Vector, convert, load_column, load_first
from nearkin.search.engines.tree.divisors import NO_DIVISORS, Divisors, as_stored
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.threads import run_all

ROUNDING = 2.0**-24 * 1.001
"""The relative error of scaling a value: two float64 operations, then rounding to float32."""


@with_steps
class Scaling(NamedTuple):
    """Maps a cell to `float32((cell - centre) * scale)`, after which all columns weigh the same.

    `divisors` apply first, to cells that a method is given with their row: see `stored_with`.
    """

    width: int
    centre: Floats
    scale: Floats
    divisors: Divisors = NO_DIVISORS

    def transform(self, cell: float, column: int) -> np.float32:
        """One cell, scaled."""
        return np.float32((cell - self.centre[column]) * self.scale[column])

    def transform_column(self, cells: Matrix, column: int, rows: NDArray[np.int32], at: int) -> Vector:
        """A column's cells in the 8 rows `rows[at : at + 8]`, scaled."""
        values = self.divisors.of_column(load_column(cells, column, self.width, rows, at), rows, at)
        return convert((convert(values, np.float64) - self.centre[column]) * self.scale[column], np.float32)

    def read_row(self, cells: Matrix, row: int, column: int) -> Vector:
        """A row's 8 cells from `column` on, not yet scaled; 0 beyond the last."""
        return self.divisors.of_row(load_first(cells, row * self.width + column, self.width - column, 8), row)

    def transform_row(self, cells: Matrix, row: int, column: int) -> Vector:
        """The same, scaled."""
        return self.transform_lanes(self.read_row(cells, row, column), column)

    def transform_span(self, cells: Matrix, row: int, column: int, count: int) -> Vector:
        """A row's `count` cells from `column` on, scaled, in 32 lanes; 0 beyond those."""
        values = self.divisors.of_row(load_first(cells, row * self.width + column, count, 32), row)
        centred = convert(values, np.float64) - load_first(self.centre, column, count, 32)
        return convert(centred * load_first(self.scale, column, count, 32), np.float32)

    def transform_lanes(self, cells: Vector, column: int) -> Vector:
        """One cell each of the 8 columns from `column` on, scaled."""
        count = self.width - column
        centred = convert(cells, np.float64) - load_first(self.centre, column, count, 8)
        return convert(centred * load_first(self.scale, column, count, 8), np.float32)


class ErrorBounds(NamedTuple):
    """How far a distance between scaled points, worked out in float32, may be from the true one.

    Let `q` and `x` be exactly scaled, at distance `D = unit * true distance`. Scaling moves each point by at
    most `ROUNDING` times its norm, and `|x| <= |q| + D`, so together by `ROUNDING * (2 |q| + D)`. An outlier
    among the rows therefore costs other rows nothing. Accumulating adds a relative error, and underflow an
    absolute one. With `slack = floor + rounding * max(abs(q))`, the screened distance `S` obeys

        S <= (D + slack) * growth    and    D <= (S + slack) * growth.

    This holds while no total overflows: for queries with cells below `ordinary`, scaled below `far`.
    """

    unit: float
    growth: float
    floor: float
    rounding: float
    far: float
    ordinary: float


def identity_scaling(width: int) -> Scaling:
    """The scaling that only rounds to float32."""
    return Scaling(width, np.zeros(width), np.ones(width))


def stored_with(vectors: Any, scaling: Scaling) -> tuple[Matrix, Scaling]:
    """The cells that prepared rows are stored as, and the scaling that reads those."""
    cells, divisors = as_stored(vectors)
    return cells, scaling if divisors is NO_DIVISORS else scaling._replace(divisors=divisors)


def extent(metric: Minkowski, vectors: Matrix, n_jobs: int | None) -> float:
    """A bound on the weighted cells of the rows, measured from any centre among them."""
    if metric.w is None:
        return 2 * metric.largest
    scales, peaks = metric.column_scales(vectors.shape[1]), [1e-120]

    def note_peak(rows: slice) -> None:
        peaks.append(np.abs(vectors[rows] * scales).max())

    run_all(note_peak, row_blocks(vectors), jobs_for(vectors, n_jobs))
    return 2 * float(max(peaks))


def largest_unit(metric: Minkowski, width: int, extent: float) -> float:
    """The power of two that scales rows as high as float32 allows, with room for queries beyond them."""
    p = max(_finite_power(metric.p), 2)  # splitting squares the scaled cells, whatever the norm
    return 2.0 ** math.floor(math.log2(_far(p, width) / 2 ** (32 / p) / extent))


def error_bounds_for(metric: Minkowski, width: int, unit: float, error: float) -> ErrorBounds:
    """The bounds for rows scaled by `unit`. `error` is at least the norm's `relative_error`."""
    p = _finite_power(metric.p)
    # Each column may lose (or, in `AnyPower`, gain) the smallest float32; and float64 itself underflows.
    floor = (width * 2.0**-125) ** (1 / p) + unit * 1e-240 ** (1 / p)
    return ErrorBounds(
        unit=unit,
        growth=1 + error,
        floor=floor,
        rounding=2 * ROUNDING * width ** (1 / metric.p),
        far=_far(p, width),
        ordinary=1e240 ** (1 / p),
    )


def _finite_power(p: float) -> float:
    """The power that a norm raises differences to: Chebyshev's takes them as they are."""
    return 1.0 if p == math.inf else p


def _far(p: float, width: int) -> float:
    """The size of scaled cell below which no float32 total can overflow."""
    return float((2.0**126 / width) ** (1 / _finite_power(p)) / 2)
