"""Choosing the grid that byte leaves round rows to. Any is correct; a finer one lets fewer rows through."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import (
    Vector,
    as_int,
    higher,
    largest,
    load_first,
    lower,
    magnitude,
    pointers,
    rounded,
    splat,
    store,
    summed,
)
from nearkin.search.engines.tree.byte_codes import (
    LARGEST_CODE,
    LARGEST_PAIR_CODE,
    LONGEST_SEGMENT,
    SEGMENT,
    columns_per_segment,
)
from nearkin.search.engines.tree.scaling import Scaling

_ALL_LANES = (1 << SEGMENT) - 1


class ByteGrid(NamedTuple):
    """The scaling after which codes are whole numbers, and what it multiplies distances by."""

    scaling: Scaling
    unit: float


def byte_grid(sample: Matrix, median: Floats, scales: Floats, most: float, kind: str) -> ByteGrid:
    """The finest grid, with a unit up to `most`, on which `kind` of codes hold 97 rows in 100 as they are."""
    count, width = sample.shape
    rows, from_median = np.ascontiguousarray(sample, np.float64), Scaling(width, median, scales)
    mean, peaks, lengths = np.empty(width + SEGMENT), np.empty(count), np.empty(count)
    are_whole = _survey(rows, from_median, columns_per_segment(width), mean, peaks, lengths)
    # The finest grid that would hold each row.
    if kind == "pairs":
        steps = np.maximum(peaks / LARGEST_PAIR_CODE, lengths / LONGEST_SEGMENT)
    else:
        steps = peaks / LARGEST_CODE
    steps.sort()
    unit = 1 / max(float(steps[count * 97 // 100]), 1 / most)
    if are_whole and unit >= 1:
        unit = float(math.floor(unit))  # whole numbers then need no rounding
    # The median stays on the grid: in sparse data most cells equal it, and then round to themselves.
    centre = median + np.rint(mean[:width] * unit) / unit / np.where(scales > 0, scales, 1)
    return ByteGrid(Scaling(width, centre, scales * unit), unit)


@kernel
def _survey(
    sample: Floats, arrays: Scaling, segment_width: int, all_means: Floats, peaks: Floats, lengths: Floats
) -> int:
    """Measure a sample's offsets from its median. Returns whether they are all whole numbers.

    Fills in each column's mean, without its lowest and highest cell. Then, from those means, it fills in each
    row's largest cell and the length of its longest segment.
    """
    cells, scaling, means = pointers(sample), pointers(arrays), pointers(all_means)
    whole_lanes = _ALL_LANES
    for column in range(0, scaling.width, SEGMENT):
        sums = lows = highs = splat(0.0, SEGMENT)
        for row in range(len(sample)):
            offsets = _offsets(cells, scaling, row, column, scaling.width - column)
            whole_lanes &= rounded(offsets) == offsets
            # A new extreme is held back, and the one that it displaces is added.
            sums = sums + lower(higher(offsets, lows), highs)
            lows, highs = lower(lows, offsets), higher(highs, offsets)
        store(means, column, sums * (1 / max(len(sample) - 2, 1)))
    for row in range(len(sample)):
        sizes, longest = splat(0.0, SEGMENT), 0.0
        for segment in range(math.ceil(scaling.width / SEGMENT)):
            column = segment * segment_width
            count = min(segment_width, scaling.width - column)
            centred = _offsets(cells, scaling, row, column, count) - load_first(means, column, count, SEGMENT)
            sizes, longest = higher(sizes, magnitude(centred)), max(longest, summed(centred * centred))
        peaks[row], lengths[row] = largest(sizes), math.sqrt(longest)
    return as_int(whole_lanes == _ALL_LANES)


@step
def _offsets(cells: Floats, scaling: Scaling, row: int, column: int, count: int) -> Vector:
    """A row's `count` cells from `column` on, scaled in float64; 0 beyond those."""
    values = load_first(cells, row * scaling.width + column, count, SEGMENT)
    centred = values - load_first(scaling.centre, column, count, SEGMENT)
    return centred * load_first(scaling.scale, column, count, SEGMENT)
