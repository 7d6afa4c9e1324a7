"""The candidates of a group of queries, and the limits beyond which nothing more can matter."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.search.compiler import step, with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    Vector,
    choose,
    count_bits,
    halves,
    higher,
    lane_numbers,
    largest,
    load,
    lower,
    lower_of_halves,
    lowest_bit,
    merge_lowest,
    reinterpret,
    smallest,
    splat,
    store,
    store_chosen,
)
from nearkin.search.engines.tree.cpu import HAS_WIDE_VECTORS
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.sieves import NO_SIEVE, Sieve

SORTED = 16
"""Up to this k, the best k are kept sorted in a vector. Beyond it they are found by bisection."""

NO_LIMIT = np.float32(3e38)  # finite, so that the infinite boxes of unused lanes stay out of reach
GAVE_UP = -1
_PRUNED = 16 if HAS_WIDE_VECTORS else 8  # candidates at a time
_FINE_ENOUGH = np.float32(64)  # bisection ends within this fraction of the spread of the best k
MOST_BLOCKS = 8  # in a leaf
SPARE = (MOST_BLOCKS + 1) * BLOCK  # a slot always has room for one more leaf, written in whole vectors

STATE = np.dtype(
    [
        ("leaf_limit", "f4"),  # a row whose screened total is above this is ruled out
        ("box_limit", "f4"),  # and so is a box
        ("kth", "f4"),  # at least k candidates have an upper bound no higher
        ("count", "i4"),  # candidates held, or GAVE_UP
        ("prune_at", "i4"),  # the count at which to prune next
        ("start_leaf", "i4"),  # the first block of the leaf that was screened first
        ("radius", "f8"),
        ("upper_slack", "f8"),
        ("leaf_slack", "f8"),
        ("box_slack", "f8"),
        ("padding", "f8"),  # to 64 bytes, so that indexing is a shift
    ],
    align=True,
)


@with_steps
class Collector(NamedTuple):
    """Keeps the rows that may be among each query's k nearest.

    Each query of the group has a slot: a `STATE`, and room for `capacity` candidates. A candidate has a
    screened total, which bounds its distance from below, and a total that is an upper bound; each up to
    `growth` and the slot's slack, as in `ErrorBounds`. If k upper bounds are at most `kth`, the k-th distance
    is at most `radius = (root(kth) + upper_slack) * growth`, and every row that near has a total of at most
    `power((radius + leaf_slack) * growth)`. `growth` exceeds its bound by far more than the tie tolerance, so
    the rows tied with the k-th are kept too.
    """

    k: int
    capacity: int
    growth: float
    states: NDArray[Any]
    best: NDArray[np.float32]  # each slot's lowest `SORTED` upper bounds, ascending
    block: NDArray[np.float32]  # scratch: the totals and upper bounds on offer
    totals: NDArray[np.float32]
    upper_bounds: NDArray[np.float32]
    positions: NDArray[np.int32]
    sieve: Sieve = NO_SIEVE

    def begin(self, norm: Norm, slot: int) -> None:
        """Empty a slot whose radius and slacks have been set."""
        state = self.states[slot]
        state.count = 0
        state.prune_at = min(self.k if self.k > SORTED else 256, self.capacity - SPARE)
        store(self.best, slot * SORTED, splat(np.float32(np.inf), SORTED))
        self.tighten(norm, slot, np.float32(np.inf))

    def give_up(self, slot: int) -> None:
        """Stop collecting for a slot: with these limits it reaches nothing."""
        state = self.states[slot]
        state.count, state.leaf_limit, state.box_limit = GAVE_UP, -NO_LIMIT, -NO_LIMIT

    def tighten(self, norm: Norm, slot: int, kth: Any) -> None:
        """Set a slot's limits, given that k of its upper bounds are at most `kth`."""
        state = self.states[slot]
        radius = min((norm.root(kth) + state.upper_slack) * self.growth, state.radius)
        state.kth = kth
        state.leaf_limit = min(norm.power((radius + state.leaf_slack) * self.growth), NO_LIMIT)
        state.box_limit = min(norm.power((radius + state.box_slack) * self.growth), NO_LIMIT)

    def offer(
        self, norm: Norm, slot: int, totals: Vector, upper_bounds: Vector, hits: int, position: int
    ) -> None:
        """Take the lanes in `hits` of the block that starts at `position`. No other lane has any effect."""
        state = self.states[slot]
        if 0 < self.k <= SORTED and (upper_bounds < state.kth) & hits:
            # Dropping the higher of each two lanes halves the sorting, and seldom loosens the bound.
            self.merge_best(slot, lower_of_halves(choose(upper_bounds, np.inf, hits)))
            self.tighten(norm, slot, self.best[slot * SORTED + self.k - 1])
            hits &= totals <= state.leaf_limit
        self.keep(slot, totals, upper_bounds, hits, position)
        self.prune_if_due(norm, slot)

    def note_bounds(self, norm: Norm, slot: int, upper_bounds: Vector) -> None:
        """Tighten a slot's limits by the upper bounds of 32 rows that it has not met before."""
        better = upper_bounds < self.states[slot].kth
        if 0 < self.k <= SORTED and better:
            first, second = halves(upper_bounds)
            if better & (better >> SORTED):  # two good rows share a lane of the halves
                self.merge_best(slot, higher(first, second))
            self.merge_best(slot, lower(first, second))
            self.tighten(norm, slot, self.best[slot * SORTED + self.k - 1])

    def merge_best(self, slot: int, upper_bounds: Vector) -> None:
        """Sort `SORTED` more upper bounds into a slot's best. None is negative, so their bits sort alike."""
        if self.k == 1:
            self.best[slot * SORTED] = min(self.best[slot * SORTED], smallest(upper_bounds))
            return
        best = reinterpret(load(self.best, slot * SORTED, SORTED), np.int32)
        best = merge_lowest(best, reinterpret(upper_bounds, np.int32))
        store(self.best, slot * SORTED, reinterpret(best, np.float32))

    def keep(self, slot: int, totals: Vector, upper_bounds: Vector, hits: int, position: int) -> None:
        """Make candidates of the lanes in `hits`. `prune_if_due` must follow, at least once a leaf."""
        state = self.states[slot]
        hits = self.sieve.sift_rows(slot, upper_bounds, hits, position)
        at = slot * self.capacity + state.count
        state.count += count_bits(hits)
        several_hits = hits & (hits - 1)
        if HAS_WIDE_VECTORS or several_hits:  # wide vectors do this in less time than a branch takes
            self.put(at, totals, upper_bounds, lane_numbers(BLOCK) + position, hits)
        elif hits:
            store(self.block, 0, totals)
            store(self.block, BLOCK, upper_bounds)
            lane = lowest_bit(hits)
            self.totals[at], self.upper_bounds[at] = self.block[lane], self.block[BLOCK + lane]
            self.positions[at] = position + lane

    def put(self, at: int, totals: Vector, upper_bounds: Vector, positions: Vector, wanted: int) -> None:
        """Write the wanted candidates from `at` on."""
        store_chosen(self.totals, at, totals, wanted)
        store_chosen(self.upper_bounds, at, upper_bounds, wanted)
        store_chosen(self.positions, at, positions, wanted)

    def prune_if_due(self, norm: Norm, slot: int) -> None:
        """Prune a slot that has grown enough since it last was, and give it up if it stays nearly full."""
        state = self.states[slot]
        if state.count >= state.prune_at:
            self.prune(norm, slot)
            state.prune_at = min(state.count + max(state.count // 2, 8), self.capacity - SPARE)
            if state.count + state.count // 8 >= self.capacity - SPARE:
                self.give_up(slot)

    def prune(self, norm: Norm, slot: int) -> None:
        """Bring the limits up to date, and drop the candidates beyond them."""
        state, first = self.states[slot], slot * self.capacity
        kept, last = first, first + state.count
        if SORTED < self.k <= state.count:
            self.tighten(norm, slot, bound_on_kth(self.upper_bounds, first, last, self.k, state.kth))
        for at in range(first, last, _PRUNED):
            totals, upper_bounds = load(self.totals, at, _PRUNED), load(self.upper_bounds, at, _PRUNED)
            wanted = (totals <= state.leaf_limit) & ((1 << min(last - at, _PRUNED)) - 1)
            self.put(kept, totals, upper_bounds, load(self.positions, at, _PRUNED), wanted)
            kept += count_bits(wanted)
        state.count = kept - first


@step
def bound_on_kth(values: Any, first: int, last: int, k: int, high: Any) -> Any:
    """A value with at least `k` of `values[first:last]` at or below it, and few more. `high` has that many.

    Reads up to a block past `last`.
    """
    tail = last - (last - first) % BLOCK
    in_tail = (1 << (last - tail)) - 1
    lows = highs = choose(load(values, tail, BLOCK), values[first], in_tail)
    for at in range(first, tail, BLOCK):
        lows, highs = lower(lows, load(values, at, BLOCK)), higher(highs, load(values, at, BLOCK))
    least = low = smallest(lows)
    high = min(high, largest(highs))
    for _ in range(6):
        for _ in range(4):  # with no branch on the data
            middle = (low + high) * np.float32(0.5)
            below = count_bits((load(values, tail, BLOCK) <= middle) & in_tail)
            for at in range(first, tail, BLOCK):
                below += count_bits(load(values, at, BLOCK) <= middle)
            low, high = (middle if below < k else low), (high if below < k else middle)
        if (high - low) * _FINE_ENOUGH <= high - least:
            break
    return high


def new_collector(k: int, slots: int, capacity: int, growth: float) -> Collector:
    """A collector for `slots` queries. Each slot is to be begun before it is used."""
    room = slots * capacity + BLOCK
    return Collector(
        k=k,
        capacity=capacity,
        growth=growth,
        states=np.empty(slots, STATE),
        best=aligned(slots * SORTED, np.float32),
        block=aligned(2 * BLOCK, np.float32),
        totals=np.empty(room, np.float32),
        upper_bounds=np.empty(room, np.float32),
        positions=np.empty(room, np.int32),
    )
