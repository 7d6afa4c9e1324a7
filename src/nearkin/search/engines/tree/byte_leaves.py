"""Leaves that hold the scaled rows as bytes: Euclidean only, and coarse, but a quarter of the work.

A point is coded a segment of up to 32 columns at a time: it is confined to what `byte_codes` can hold, and
rounded. Confining moves no two points apart. So with `r` the length that rounding alone moved a point by,
and `e` the length that both steps did, the distance `D` between two points obeys

    |q - x| - r(q) - r(x)  <=  D  <=  |q - x| + e(q) + e(x).

Where even neighbours are farther apart than points are from the centre, as in wide data with no structure,
another bound is tighter. A point before rounding is its code `c` plus a remainder of length `r`, and for any
`balance` t, `2 r(q) |x| <= r(q)**2 / t + t |x|**2`. Let `uncertainty = t |c|**2 + (1 + 1 / t) r**2`, and let
`gain` be the excess of a point's squared length over its code's. The squared distance before rounding is then
within `uncertainty(q) + uncertainty(x)` of `|q - x|**2 + gain(q) + gain(x)`, and `e` is what confining
alone did.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.search.compiler import step, with_steps
from nearkin.search.compiler.simd import (
    Vector,
    as_int,
    convert,
    load,
    load_first,
    multiply_add,
    rounded,
    splat,
    square_root,
    summed,
)
from nearkin.search.engines.tree.bfloat16 import leading_bits, load_block
from nearkin.search.engines.tree.byte_codes import SEGMENT, PairCodes, QuadCodes, Scores
from nearkin.search.engines.tree.collector import Collector
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.scaling import Scaling
from nearkin.search.engines.tree.tiles import screen_in_tiles

WIDEST = 16384  # columns; totals then fit 32 bits
UPWARDS = 1.001  # covers the float32 rounding in a sum of squares over `WIDEST` columns

Sums: TypeAlias = tuple[Vector, Vector, Vector, Vector, Vector]
"""Running sums, lane by lane, of a point's codes, their squares, `r**2`, `e**2` and `gain`."""


@with_steps
class ByteLeaves(NamedTuple):
    """Leaves quantised to bytes.

    A row's total against a query is `base(q) - score * total_per_score`. Under the second bound, both the
    score and the base take off a *lowering*, which is `uncertainty - gain`.
    """

    width: int
    balance: float  # 0 for the first bound
    codes: PairCodes | QuadCodes
    bound_widths: NDArray[np.float32]  # how far x parts the two sides of the second bound; or empty
    errors: NDArray[np.int16]  # e(x), in bfloat16
    rounding: float  # the largest r(x)

    def pack(
        self, scaling: Scaling, cells: Matrix, rows: NDArray[np.int32], block: int, scratch: Any
    ) -> None:
        """Fill a block from `cells`, given the row at each position."""
        for position in range(block * BLOCK, (block + 1) * BLOCK):
            sums = _no_sums()
            for segment in range(self.codes.segments):
                column, count = self.columns_of(segment)
                code, sums = self.encode(scaling.transform_span(cells, rows[position], column, count), sums)
                self.codes.put_row(position, segment, code, scratch)
            squares, rounding, error, lowering, uncertainty = self.allowances(sums)
            excess = self.codes.finish_row(position, squares, as_int(summed(sums[0])), lowering, scratch)
            self.errors[position] = leading_bits(error)
            if self.balance:  # or else nothing is lowered, and there is no excess
                self.bound_widths[position] = 2 * uncertainty + excess
            scratch.rounding[0] = max(scratch.rounding[0], rounding)

    def encode_query(self, group: Any, slot: int, state: Any) -> None:
        """Code a slot's query, and widen its slacks by how far that moved it."""
        sums = _no_sums()
        for segment in range(self.codes.segments):
            column, count = self.columns_of(segment)
            code, sums = self.encode(
                load_first(group.scaled, slot * self.width + column, count, SEGMENT), sums
            )
            self.codes.put_query(group.words, slot, segment, code)
        squares, rounding, error, lowering, uncertainty = self.allowances(sums)
        lowered = math.ceil(lowering)
        group.bases[slot] = squares + self.codes.bias - lowered
        group.min_scores[slot] = self.codes.lowest_score
        group.bound_widths[slot] = 2 * uncertainty + lowered - lowering + self.codes.coarseness
        state.upper_slack += error
        state.leaf_slack += rounding + self.rounding

    def columns_of(self, segment: int) -> tuple[int, int]:
        """A segment's first column, and how many it has."""
        column = segment * self.codes.segment_width
        return column, min(self.codes.segment_width, self.width - column)

    def encode(self, scaled: Vector, sums: Sums) -> tuple[Vector, Sums]:
        """The code for a segment of a scaled point, and `sums` with its part added."""
        inside = self.codes.confine(scaled)
        code = rounded(inside)
        remainder, error = inside - code, scaled - (inside if self.balance else code)
        codes, squares, roundings, errors, gains = sums
        return code, (
            codes + code,
            multiply_add(code, code, squares),  # exact, since no lane passes 2**24
            multiply_add(remainder, remainder, roundings),
            multiply_add(error, error, errors),
            multiply_add(remainder, inside + code, gains),
        )

    def allowances(self, sums: Sums) -> tuple[int, float, float, float, float]:
        """A code's squared length, and what the bound in use takes for `r`, `e`, lowering and uncertainty."""
        _, code_squares, roundings, errors, gains = sums
        squares = as_int(summed(convert(code_squares, np.int32)))
        shrinking, rounding = self.codes.shrinking, summed(roundings) * UPWARDS
        error = math.sqrt(summed(errors)) * UPWARDS + shrinking
        if not self.balance:
            return squares, math.sqrt(rounding) + shrinking, error, 0.0, 0.0
        uncertainty = (self.balance * squares + (1 + 1 / self.balance) * rounding) * UPWARDS
        return squares, shrinking, error, uncertainty - summed(gains), uncertainty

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
        return self.codes.lanes()

    def scores(self, words: Any, slots: Any, position: int) -> Scores:
        """The scores of the rows from `position` on."""
        return self.codes.scores(words, slots, position)

    def bounds(self, group: Any, slot: int, block: int, scores: Vector) -> tuple[Vector, Vector]:
        """The totals and the upper bounds that a block's scores give."""
        totals = convert(
            convert(scores, np.int32) * -self.codes.total_per_score + group.bases[slot], np.float32
        )
        highest = totals + group.bound_widths[slot]
        if self.balance:
            highest = highest + load(self.bound_widths, block * BLOCK, BLOCK)
        farthest = square_root(highest) + load_block(self.errors, block)
        return totals, farthest * farthest

    def least_score(self, group: Any, slot: int, limit: float) -> float:
        """A score below which a row's total is above `limit`."""
        # Storing it rounds towards 0, which passes over no whole number.
        score = (group.bases[slot] - limit) * (1 / self.codes.total_per_score)
        return float(min(max(score, self.codes.lowest_score), -self.codes.lowest_score - 1))


@step
def _no_sums() -> Sums:
    """The sums before the first segment."""
    zeros = splat(np.float32(0), SEGMENT)
    return zeros, zeros, zeros, zeros, zeros


def empty_byte_leaves(codes: PairCodes | QuadCodes, rows: int, width: int, balance: float) -> ByteLeaves:
    """Leaves with room for `rows` rows, yet to be packed. `balance` is 0, or from 0.01 to 0.05."""
    return ByteLeaves(
        width=width,
        balance=balance,
        codes=codes,
        bound_widths=np.empty(rows if balance else 0, np.float32),
        errors=np.empty(rows, np.int16),
        rounding=0.0,
    )
