"""Byte leaves for the Manhattan norm, screened by sums of absolute differences.

A cell is clamped to the range of a signed byte, and rounded. The bounds of `byte_leaves` hold, with `r` and
`e` in this norm.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.search.compiler import step, with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    Vector,
    as_int,
    byte_differences,
    convert,
    higher,
    load,
    load_first,
    lower,
    magnitude,
    reinterpret,
    rounded,
    splat,
    store,
    summed,
)
from nearkin.search.engines.tree.bfloat16 import leading_bits, load_block
from nearkin.search.engines.tree.byte_codes import LARGEST_CODE, LOWEST_CODE
from nearkin.search.engines.tree.byte_leaves import UPWARDS
from nearkin.search.engines.tree.collector import Collector
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.scaling import Scaling


@with_steps
class ManhattanLeaves(NamedTuple):
    """Leaves in bytes. Each block holds, for each 8 columns, a word of 8 bytes a row."""

    width: int
    words: int  # in a row
    codes: NDArray[np.int64]
    errors: NDArray[np.int16]  # e(x), in bfloat16
    rounding: float  # the largest r(x)

    def pack(
        self, scaling: Scaling, cells: Matrix, rows: NDArray[np.int32], block: int, scratch: Any
    ) -> None:
        """Fill a block from `cells`, given the row at each position."""
        for lane in range(BLOCK):
            position = block * BLOCK + lane
            rounding = error = splat(np.float32(0), 8)
            for word in range(self.words):
                scaled = scaling.transform_row(cells, rows[position], 8 * word)
                code, rounding, error = _encode(scaled, rounding, error)
                store(self.codes, (block * self.words + word) * BLOCK + lane, code)
            scratch.rounding[0] = max(scratch.rounding[0], summed(rounding) * UPWARDS)
            self.errors[position] = leading_bits(summed(error) * UPWARDS)

    def encode_query(self, group: Any, slot: int, state: Any) -> None:
        """Code a slot's query, and widen its slacks by how far that moved it."""
        rounding = error = splat(np.float32(0), 8)
        for word in range(self.words):
            scaled = load_first(group.scaled, slot * self.width + 8 * word, self.width - 8 * word, 8)
            code, rounding, error = _encode(scaled, rounding, error)
            store(group.long_words, slot * self.words + word, code)
        state.upper_slack += summed(error) * UPWARDS
        state.leaf_slack += summed(rounding) * UPWARDS + self.rounding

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
        for block in range(first, first + blocks):
            for turn in range(active):
                slot, sums = as_int(group.chosen[turn]), splat(np.int64(0), BLOCK)
                for word in range(self.words):
                    codes = load(self.codes, (block * self.words + word) * BLOCK, BLOCK)
                    sums = sums + byte_differences(codes, group.long_words[slot * self.words + word])
                totals = convert(convert(sums, np.int32), np.float32)
                hits = (totals <= collector.states[slot].leaf_limit) & lanes[block]
                if hits:
                    upper_bounds = totals + load_block(self.errors, block)
                    collector.offer(norm, slot, totals, upper_bounds, hits, block * BLOCK)


@step
def _encode(scaled: Vector, rounding: Vector, error: Vector) -> tuple[Vector, Vector, Vector]:
    """The word for 8 cells, and the running sums of `r` and `e` with theirs added."""
    inside = lower(higher(scaled, LOWEST_CODE), LARGEST_CODE)
    code = rounded(inside)
    word = reinterpret(convert(convert(code, np.int32) + 128, np.int8), np.int64)
    return word, rounding + magnitude(inside - code), error + magnitude(scaled - code)


def empty_manhattan_leaves(blocks: int, width: int) -> ManhattanLeaves:
    """Leaves with room for `blocks` blocks, yet to be packed."""
    words, rows = math.ceil(width / 8), blocks * BLOCK
    return ManhattanLeaves(
        width=width,
        words=words,
        codes=aligned(rows * words, np.int64),
        errors=np.empty(rows, np.int16),
        rounding=0.0,
    )
