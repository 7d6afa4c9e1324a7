"""Leaves that are screened in float32: any norm, and precise at any density.

The rows of a block are near each other, so a cell is kept in 8 or 16 bits, as a number of steps from the
block's centre. Decoding gives a point `y` in place of the scaled row `x`, and the block notes an `error` of
at least the total from each `y` to its `x`. By the triangle inequality, which is `Norm.bounds`, a query's
total to `y` then bounds its total to `x` on both sides.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.search.compiler import with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    Vector,
    as_int,
    convert,
    higher,
    largest,
    load,
    magnitude,
    multiply_add,
    rounded,
    smallest,
    splat,
    store,
)
from nearkin.search.engines.tree.bfloat16 import rounded_up
from nearkin.search.engines.tree.collector import GAVE_UP, Collector
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.scaling import Scaling

_COLUMNS_BETWEEN_CHECKS = 32  # at 8 and 16, mispredicted branches cost more than stopping early saved
_STEP, _ERROR, _CENTRE = 0, 1, 2  # the places in a frame
_COARSE_FROM_WIDTH = 16
_SMALLEST_STEP = 2.0**-120  # so that its inverse is finite
_UNDERFLOW = 2.0**-125  # the most that a column's part of a float32 total can lose by being too small


@with_steps
class FloatLeaves(NamedTuple):
    """Leaves in 8 or 16 bits a cell. Each block holds its codes column by column, and has a *frame*."""

    width: int
    norm: Norm
    largest_code: int
    error_growth: float  # covers the rounding of an error, and of the totals that it is set against
    codes: NDArray[np.signedinteger[Any]]
    frames: NDArray[np.float32]  # for each block: its step, its error, and its centre in each column

    def pack(
        self, scaling: Scaling, cells: Matrix, rows: NDArray[np.int32], block: int, scratch: Any
    ) -> None:
        """Fill a block from `cells`, given the row at each position."""
        for lane in range(0, BLOCK, 8):
            for column in range(self.width):
                scaled = scaling.transform_column(cells, column, rows, block * BLOCK + lane)
                store(scratch.scaled, column * BLOCK + lane, scaled)
        self.fit_frame(block, scratch.scaled)
        frame, errors = self.frame_of(block), splat(np.float32(0), BLOCK)
        steps_per_unit = np.float32(1) / self.frames[frame + _STEP]
        for column in range(self.width):
            values = load(scratch.scaled, column * BLOCK, BLOCK)
            codes = rounded((values - self.frames[frame + _CENTRE + column]) * steps_per_unit)
            store(
                self.codes,
                (block * self.width + column) * BLOCK,
                convert(convert(codes, np.int32), self.codes),
            )
            errors = self.norm.add(errors, values - self.decoded(block, column))
        self.frames[frame + _ERROR] = (largest(errors) + self.width * _UNDERFLOW) * self.error_growth

    def frame_of(self, block: int) -> int:
        """Where a block's frame begins."""
        return block * (_CENTRE + self.width)

    def fit_frame(self, block: int, scaled: NDArray[np.float32]) -> None:
        """Set a block's centre, and the finest step at which its scaled cells all have codes."""
        frame, offsets = self.frame_of(block), splat(np.float32(0), BLOCK)
        for column in range(self.width):
            cells = load(scaled, column * BLOCK, BLOCK)
            centre = (smallest(cells) + largest(cells)) * np.float32(0.5)
            self.frames[frame + _CENTRE + column] = centre
            offsets = higher(offsets, magnitude(cells - centre))
        step = max(largest(offsets) / self.largest_code, _SMALLEST_STEP)
        # A step of so few bits has an exact product with any code, so every CPU decodes the same points.
        self.frames[frame + _STEP] = rounded_up(step)

    def decoded(self, block: int, column: int) -> Vector:
        """One column of a block's points."""
        frame = self.frame_of(block)
        codes = convert(load(self.codes, (block * self.width + column) * BLOCK, BLOCK), np.float32)
        return multiply_add(codes, self.frames[frame + _STEP], self.frames[frame + _CENTRE + column])

    def encode_query(self, group: Any, slot: int, state: Any) -> None:
        """Do nothing: a scaled query is already in the form that these leaves screen."""

    def screen(
        self,
        norm: Norm,
        collector: Collector,
        group: Any,
        active: int,
        lanes: NDArray[np.uint32],
        first: int,
        blocks: int,
    ) -> None:
        """Offer a leaf's rows, those in `lanes` of each block, to the group's first `active` chosen slots."""
        shared = active > 1  # one query decodes as it goes, which is quicker than storing the points
        for block in range(first, first + blocks):
            allowed, error = lanes[block], self.frames[self.frame_of(block) + _ERROR]
            for column in range(self.width if shared else 0):
                store(group.points, column * BLOCK, self.decoded(block, column))
            for turn in range(active):
                slot = as_int(group.chosen[turn])
                limit = norm.widened(collector.states[slot].leaf_limit, error)
                if shared:
                    totals, hits = self.within(norm, block, group, slot, limit, True)
                else:
                    totals, hits = self.within(norm, block, group, slot, limit, False)
                # In several tests, so that a miss does not wait for the others.
                if hits and hits & allowed and collector.states[slot].count != GAVE_UP:
                    lower_bounds, upper_bounds = norm.bounds(totals, error)
                    collector.offer(norm, slot, lower_bounds, upper_bounds, hits & allowed, block * BLOCK)

    def within(
        self, norm: Norm, block: int, group: Any, slot: int, limit: np.float32, stored: bool
    ) -> tuple[Vector, int]:
        """A block's totals and which are within `limit`, giving up as soon as none can be."""
        even = odd = splat(np.float32(0), BLOCK)  # two, since one would wait on its own additions
        column = self.width & 1
        if column:
            even = norm.add(even, self.differences(block, 0, group, slot, stored))
        while True:
            stop = min(column + _COLUMNS_BETWEEN_CHECKS, self.width)
            while column < stop:
                odd = norm.add(odd, self.differences(block, column, group, slot, stored))
                even = norm.add(even, self.differences(block, column + 1, group, slot, stored))
                column += 2
            totals = norm.merge(even, odd)
            hits = totals <= limit
            if not hits or column == self.width:
                return totals, hits

    def differences(self, block: int, column: int, group: Any, slot: int, stored: bool) -> Vector:
        """In one column, from a slot's query to a block's points, which may be `stored` in the group."""
        points = load(group.points, column * BLOCK, BLOCK) if stored else self.decoded(block, column)
        return points - group.scaled[slot * self.width + column]


def empty_float_leaves(blocks: int, vectors: Matrix, norm: Norm, growth: float) -> FloatLeaves:
    """Leaves with room for `blocks` blocks of `vectors`, yet to be packed. `growth` is `ErrorBounds`'s."""
    width = vectors.shape[1]
    # In few columns a block is so quick to screen that measuring the rows near a boundary would slow a count.
    code_type = np.int8 if width >= _COARSE_FROM_WIDTH or vectors.itemsize == 1 else np.int16
    return FloatLeaves(
        width=width,
        norm=norm,
        largest_code=int(np.iinfo(code_type).max),
        error_growth=norm.power(growth * growth * 1.001),
        codes=aligned(blocks * BLOCK * width, code_type),
        frames=np.empty(blocks * (_CENTRE + width), np.float32),
    )
