"""Leaves for rows of 0s and 1s, a bit a cell. A total is the number of cells that differ, with no error.

That is the total of the Euclidean and the Manhattan norm alike. Queries must be 0s and 1s too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.search.compiler import step, with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import Vector, bit_counts, convert, load, load_first, reinterpret, splat
from nearkin.search.engines.tree.byte_codes import Scores
from nearkin.search.engines.tree.collector import Collector
from nearkin.search.engines.tree.cpu import HAS_WIDE_BIT_COUNTS, LANES
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.scaling import Scaling
from nearkin.search.engines.tree.tiles import screen_in_tiles

_WORD = 32  # bits
_WORDS_IN_BYTES = 31  # the counts of so many bytes add up to less than 256


@with_steps
class BitLeaves(NamedTuple):
    """Leaves in bits. Each block holds, for each 32 columns, a word a row. A score is minus the total."""

    width: int
    words: int  # in a row
    bits: NDArray[np.int32]

    def pack(
        self, scaling: Scaling, cells: Matrix, rows: NDArray[np.int32], block: int, scratch: Any
    ) -> None:
        """Fill a block from `cells`, given the row at each position."""
        for lane in range(BLOCK):
            row = rows[block * BLOCK + lane]
            for word in range(self.words):
                self.bits[(block * self.words + word) * BLOCK + lane] = self.word_of(cells, row, word)

    def encode_query(self, group: Any, slot: int, state: Any) -> None:
        """Code a slot's query."""
        for word in range(self.words):
            group.words[slot * self.words + word] = self.word_of(group.scaled, slot, word)
        group.min_scores[slot] = -self.width

    def word_of(self, cells: Matrix, row: int, word: int) -> Any:
        """The bits for 32 of a row's cells."""
        return load_first(cells, row * self.width + word * _WORD, self.width - word * _WORD, _WORD) > 0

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
        screen_in_tiles(self, norm, collector, group, active, lanes, first, blocks)

    def lanes(self) -> int:
        """The rows that are scored at once."""
        return LANES

    def scores(self, words: Any, slots: Any, position: int) -> Scores:
        """The scores of the rows from `position` on."""
        total_a = total_b = total_c = total_d = zeros = splat(np.int32(0), LANES)
        first, start = position // BLOCK * self.words * BLOCK + position % BLOCK, 0
        while True:
            a = b = c = d = zeros
            stop = self.words if HAS_WIDE_BIT_COUNTS else min(start + _WORDS_IN_BYTES, self.words)
            for word in range(start, stop):
                bits = load(self.bits, first + word * BLOCK, LANES)
                a = a - _counts(bits ^ words[slots[0] * self.words + word])
                b = b - _counts(bits ^ words[slots[1] * self.words + word])
                c = c - _counts(bits ^ words[slots[2] * self.words + word])
                d = d - _counts(bits ^ words[slots[3] * self.words + word])
            total_a, total_b = total_a + _gathered(a), total_b + _gathered(b)
            total_c, total_d = total_c + _gathered(c), total_d + _gathered(d)
            if HAS_WIDE_BIT_COUNTS or stop == self.words:
                return total_a, total_b, total_c, total_d
            start = stop

    def bounds(self, group: Any, slot: int, block: int, scores: Vector) -> tuple[Vector, Vector]:
        """The totals that a block's scores give, which are their own upper bounds."""
        totals = convert(scores * -1, np.float32)
        return totals, totals

    def least_score(self, group: Any, slot: int, limit: float) -> float:
        """A score below which a row's total is above `limit`. Storing it rounds it towards 0, as it may."""
        return -max(min(limit, self.width), -1.0)


@step
def _counts(words: Vector) -> Vector:
    """The set bits of each word or, on a CPU that finds them by looking up a table, of each of its bytes."""
    if HAS_WIDE_BIT_COUNTS:
        return bit_counts(words)
    return reinterpret(bit_counts(reinterpret(words, np.int8)), np.int32)


@step
def _gathered(scores: Vector) -> Vector:
    """Minus a sum of `_counts`, as one number for each word."""
    if HAS_WIDE_BIT_COUNTS:
        return scores
    counts = scores * -1
    halves = (counts & 0x00FF00FF) + (counts >> 8 & 0x00FF00FF)
    return ((halves & 0xFFFF) + (halves >> 16)) * -1


def empty_bit_leaves(blocks: int, width: int) -> BitLeaves:
    """Leaves with room for `blocks` blocks, yet to be packed."""
    words = math.ceil(width / _WORD)
    return BitLeaves(width, words, aligned(blocks * BLOCK * words, np.int32))
