"""Cutting space at the huge gaps that fill values, such as -9999 or 1e36, leave in a table."""

from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, Matrix, jobs_for, row_blocks, widened
from nearkin.hashing import scattered, splitmix64
from nearkin.search.engines.base import BYTES_FROM_WIDTH
from nearkin.threads import run_all

Keys: TypeAlias = NDArray[np.int32]

_SAMPLED_ROWS = 128
_GAPS_IN_A_COLUMN = 4  # so many of its longest steps are left out of its spread
_COLUMNS_TRIED_FIRST = 2
_MOST_ISLANDS_SAMPLED = 48  # with more, each is too small to repay engines of its own
_FARTHEST = 1e300
_OFFSET_ROUNDING = 1e-12  # relative; more than that of a query's offset and a row's together

# In units of the spread of the ordinary cells:
_COARSE_FOR_BYTES = 100  # a gap that takes up nearly all the codes of a byte
_COARSE_FOR_FLOATS = 1e5  # a gap that float32 rounds by as much as the distance between neighbours
_WIDEST_MIDDLE = 1e5
_OUTLYING = 1e6  # a cell that is worth setting apart even if too rare to be sampled


class Slabs(NamedTuple):
    """Cuts each column into slabs. Points that share a slab in every column are on one *island*.

    A cell's *offset* is `(cell - centre) * scale`, where `scale` makes it a distance. The middle slab has the
    offsets within `middle` of 0, and on each side the next slabs end at 2, 4, 8... times that.

    A point on another island is beyond an end of one of a query's slabs, and no distance is less than one
    column's part in it. So that point is at least the query's *reach* away: the least gap to such an end.
    """

    centre: Floats
    scales: Floats
    middle: float

    def locate(self, points: Matrix, n_jobs: int | None, reaches: Floats | None = None) -> Keys:
        """A key to each point's island, which is 0 for the middle one. Any `reaches` are filled in.

        Two islands may by chance have one key. They are then searched as one, which loses nothing.
        """
        width, keys = points.shape[1], np.zeros(len(points), np.int32)
        with np.errstate(divide="ignore", over="ignore"):
            # A cell between these is within half of the middle, however they were rounded.
            low = np.nextafter(self.centre - self.middle / 2 / self.scales, self.centre)
            high = np.nextafter(self.centre + self.middle / 2 / self.scales, self.centre)
        blocks = row_blocks(points)
        lows, highs = (np.tile(ends, blocks[0].stop) for ends in (low, high))  # quicker than broadcasting

        def locate_block(block: slice) -> None:
            cells = points[block].reshape(-1)
            outer = np.flatnonzero((cells < lows[: len(cells)]) | (cells > highs[: len(cells)]))
            rows = outer // width
            columns = outer - rows * width
            offsets = self._offsets(cells.take(outer), columns)
            numbers = np.maximum(np.frexp(offsets)[1], 0)  # of the slabs, outwards from the middle
            slabs = (2 * numbers + (offsets < 0)) * width + columns
            hashes = splitmix64(slabs.astype(np.uint64)).astype(np.int32)
            np.add.at(keys[block], rows, hashes * (numbers > 0))
            if reaches is not None:
                reaches[block] = self.middle / 2
                np.minimum.at(reaches[block], rows, self._gaps(np.abs(offsets), numbers))

        run_all(locate_block, blocks, jobs_for(points, n_jobs))
        return keys

    def reach_in_middle(self, point: Matrix) -> float:
        """One-row shortcut: the reach of a point on the middle island. For any other it is not above 0."""
        with np.errstate(all="ignore"):
            farthest: float = max((np.abs(point - self.centre) * self.scales).tolist())
        return self.middle * (1 - _OFFSET_ROUNDING) - farthest

    def beyond_middle(self, points: Matrix) -> Bools:
        """Which cells are outside the middle slab, give or take rounding."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.abs(points - self.centre) * self.scales > self.middle)

    def _offsets(self, cells: Matrix, columns: Ints) -> Floats:
        """The cells' offsets, in units of `middle`."""
        with np.errstate(over="ignore"):
            offsets = (cells - self.centre.take(columns)) * self.scales.take(columns) / self.middle
        return np.asarray(np.clip(offsets, -_FARTHEST, _FARTHEST))

    def _gaps(self, sizes: Floats, numbers: Ints) -> Floats:
        """From offsets of these sizes to the nearer end of their slabs, but no more than `middle`."""
        ends = np.ldexp(1.0, numbers)
        gaps = np.where(numbers > 0, np.minimum(ends - sizes, sizes - ends / 2), ends - sizes)
        gaps -= ends * _OFFSET_ROUNDING
        return np.asarray(np.minimum(gaps, 1) * self.middle)


def _too_spread_for_gaps(sample: Matrix, scales: Floats, largest: float) -> bool:
    """Whether one of the first columns shows, at little cost, that `slabs_for` would find nothing.

    No gap is longer than twice the largest magnitude, and the spread is at least that of any column.
    """
    gap = _COARSE_FOR_BYTES if len(scales) >= BYTES_FROM_WIDTH else _COARSE_FOR_FLOATS
    all_scales = scales.tolist()
    for column, scale in enumerate(all_scales[:_COLUMNS_TRIED_FIRST]):
        # Leaving out the longest runs of steps takes off at least as much as leaving out the longest steps.
        ends = np.sort(sample[:, column])[:: len(sample) // 16 or 1].tolist()
        runs = sorted(high - low for low, high in pairwise(ends))
        if 2 * largest * max(all_scales) < gap * sum(runs[:-_GAPS_IN_A_COLUMN]) * scale:
            return True
    return False


def slabs_for(vectors: Matrix, scales: Floats, largest: float) -> Slabs | None:
    """Slabs that set fill values apart, or None if a sample and the `largest` magnitude show none."""
    sample = widened(vectors.take(scattered(len(vectors), _SAMPLED_ROWS), axis=0))
    if _too_spread_for_gaps(sample, scales, largest):
        return None
    columns = np.ascontiguousarray(sample.T)
    columns.sort()
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.diff(columns)
        steps.sort()
        spreads = steps[:, :-_GAPS_IN_A_COLUMN].sum(axis=1) * scales
        longest = steps[:, -_GAPS_IN_A_COLUMN:] * scales[:, None]
    spread = float(spreads.max())
    if not spread:  # every column has just a few values
        spread = float(longest.min(initial=np.inf, where=longest > 0))
    are_gaps = longest > _COARSE_FOR_BYTES * spread
    gaps = longest[are_gaps]
    # If most columns have gaps and little else, they are categories beside a faint number, and not filled.
    look_filled = 0 < len(gaps) <= len(columns) / 2 or are_gaps[spreads > 0].any()
    hurt_bytes = len(columns) >= BYTES_FROM_WIDTH and look_filled
    hurt_floats = gaps.max(initial=0) > _COARSE_FOR_FLOATS * spread
    if not (hurt_bytes or hurt_floats or largest * float(scales.max()) > _OUTLYING * spread):
        return None
    # A third of the least gap puts the cells beyond it midway between two ends.
    middle = min(float(gaps.min(initial=np.inf)) / 3, _WIDEST_MIDDLE * spread)
    slabs = Slabs(columns[:, len(sample) // 2].astype(np.float64), scales, middle)
    return slabs if len(set(slabs.locate(sample, 1).tolist())) <= _MOST_ISLANDS_SAMPLED else None
