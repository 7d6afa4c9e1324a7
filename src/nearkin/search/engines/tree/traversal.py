"""The one traversal: a group of nearby queries walks the tree together, nearest box first."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.search.compiler import kernel, step, with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    as_int,
    choose,
    higher,
    lane_numbers,
    largest,
    load,
    load_first,
    lower,
    magnitude,
    pointers,
    reinterpret,
    smallest,
    splat,
    store,
)
from nearkin.search.engines.tree.bit_leaves import BitLeaves
from nearkin.search.engines.tree.boxes import FANOUT, Boxes
from nearkin.search.engines.tree.byte_codes import SEGMENT
from nearkin.search.engines.tree.byte_leaves import ByteLeaves
from nearkin.search.engines.tree.collector import GAVE_UP, MOST_BLOCKS, Collector
from nearkin.search.engines.tree.float_leaves import FloatLeaves
from nearkin.search.engines.tree.manhattan_leaves import ManhattanLeaves
from nearkin.search.engines.tree.masks import LaneMasks
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.scaling import ErrorBounds, Scaling
from nearkin.search.engines.tree.tiles import TILE

_VISITED = 0x7FFFFFFF  # a key above every other
_ALL_LANES = 255
_NO_START_LEAF = -1
_NOT_A_LEAF = -2
_LEVEL_DONE = -1
_CELLS_BEFORE_RETURNING = 1 << 31  # about a tenth of a second, after which Python may handle Ctrl-C

Leaves: TypeAlias = FloatLeaves | ByteLeaves | ManhattanLeaves | BitLeaves
"""Each kind has the steps `pack`, `encode_query` and `screen`."""


@with_steps
class PackedTree(NamedTuple):
    """The built tree: boxes, leaves and the error bounds used for pruning."""

    norm: Norm
    scaling: Scaling
    error_bounds: ErrorBounds
    boxes: Boxes
    leaves: Leaves
    rows: NDArray[np.int32]  # the row at each position in the leaves
    masks: LaneMasks

    def walk(self, group: Any, collector: Collector, batch: Any, first: int, size: int) -> int:
        """Screen the leaves for `size` queries of a batch, from `first`. Returns the blocks screened."""
        unstarted = size if len(batch.start_leaves) else 0
        return _walk(self, group, collector, pointers(batch.start_leaves), first, size, unstarted)


class QueryBatch(NamedTuple):
    """Queries, in float64 for the kernels. Each other array has a row for each query, or else no rows."""

    queries: Floats
    radii: Floats
    projected: NDArray[np.float32]  # if the boxes are rotated: the rotated query, and then its slack
    start_leaves: NDArray[np.int32]  # the first block and the size of a leaf to screen first

    def only(self, chosen: slice | list[int]) -> "QueryBatch":
        """Some of the queries."""
        parts: list[Any] = [part[chosen] if len(part) else part for part in self]
        return QueryBatch(*parts)


NO_RADII = np.empty(0)
NOT_PROJECTED = np.empty((0, 0), np.float32)
NO_START_LEAVES = np.empty((0, 2), np.int32)


class CandidateBuffer(NamedTuple):
    """What the traversal found: query `i` owns `starts[i] : starts[i + 1]` of `rows` and `totals`."""

    starts: Ints
    rows: Ints
    totals: NDArray[np.float32]  # as screened
    slacks: Floats  # each query's `leaf_slack`
    gave_up: Ints  # the queries that were given up, and own nothing


class QueryGroup(NamedTuple):
    """Working memory for `size` queries that walk together. Each has a *slot*, its number in the group."""

    size: int
    scaled: NDArray[np.float32]
    box_coordinates: NDArray[np.float32]  # `scaled` itself, unless the boxes are rotated
    chosen: NDArray[np.uint32]  # the slots that reach the box in hand
    # For each level of the walk:
    nodes: NDArray[np.uint32]
    counts: NDArray[np.uint32]  # of the slots that entered the node
    slots: NDArray[np.uint32]  # which those are
    box_totals: NDArray[np.float32]  # from each of them to each box
    keys: NDArray[np.int32]  # for each box yet to be visited, the least of those totals above its lane
    # For `FloatLeaves`:
    points: NDArray[np.float32]  # the block in hand, decoded
    # For leaves that are screened in tiles:
    words: NDArray[np.int32]  # the queries' codes
    bases: NDArray[np.int32]
    bound_widths: NDArray[np.float32]
    min_scores: NDArray[Any]  # a row that scores less is ruled out
    scores: NDArray[Any]  # of a tile of queries against one leaf
    bounds: NDArray[np.float32]  # the totals and upper bounds of one query against one leaf
    # For `ManhattanLeaves`:
    long_words: NDArray[np.int64]  # the queries' codes


def new_group(tree: PackedTree, size: int, rotated: bool) -> QueryGroup:
    """Uninitialised memory for `size` queries to walk `tree`."""
    width, depth = tree.scaling.width, tree.boxes.depth
    scaled = np.empty(size * width + 8, np.float32)  # written in whole vectors
    score_type = tree.leaves.codes.starts.dtype if isinstance(tree.leaves, ByteLeaves) else np.int32
    return QueryGroup(
        size=size,
        scaled=scaled,
        box_coordinates=np.empty(size * tree.boxes.width, np.float32) if rotated else scaled,
        chosen=np.empty(size + TILE, np.uint32),
        nodes=np.empty(depth, np.uint32),
        counts=np.empty(depth, np.uint32),
        slots=np.empty(depth * size, np.uint32),
        box_totals=aligned(depth * size * FANOUT, np.float32),
        keys=aligned(depth * FANOUT, np.int32),
        points=aligned(width * BLOCK, np.float32),
        words=np.empty(size * width + SEGMENT, np.int32),
        bases=np.empty(size, np.int32),
        bound_widths=np.empty(size, np.float32),
        min_scores=np.empty(size, score_type),
        scores=aligned(TILE * MOST_BLOCKS * BLOCK, score_type),
        bounds=aligned(2 * MOST_BLOCKS * BLOCK, np.float32),
        long_words=np.empty(size * width, np.int64),
    )


@kernel
def find_candidates(
    tree_arrays: PackedTree,
    group_arrays: QueryGroup,
    collector_arrays: Collector,
    batch: QueryBatch,
    found_arrays: CandidateBuffer,
) -> tuple[int, int]:
    """Find candidates for the first queries of a batch, stopping when the buffer is full or time is up.

    Returns how many queries were taken, and how many of them were given up.
    """
    tree, group, collector = pointers(tree_arrays), pointers(group_arrays), pointers(collector_arrays)
    found, room, count = pointers(found_arrays), len(found_arrays.rows), len(batch.queries)
    first = filled = given_up = blocks = 0
    found.starts[0] = 0
    while first < count:
        size, filled_before = min(group.size, count - first), filled
        for slot in range(size):
            _begin(tree, group, collector, batch, first + slot, slot)
        blocks += tree.walk(group, collector, batch, first, size)
        for slot in range(size):
            state, query = collector.states[slot], first + slot
            if state.count == GAVE_UP:
                found.gave_up[given_up] = query
                given_up += 1
            else:
                collector.prune(tree.norm, slot)
                if filled + state.count > room:
                    return query, given_up
                for at in range(slot * collector.capacity, slot * collector.capacity + state.count):
                    found.rows[filled] = tree.rows[collector.positions[at]]
                    found.totals[filled] = collector.totals[at]
                    filled += 1
            found.starts[query + 1], found.slacks[query] = filled, state.leaf_slack
        first += size
        nearly_full = filled + (filled - filled_before) * 5 // 4 > room  # the next walk would be wasted
        if nearly_full or blocks * BLOCK * tree.scaling.width > _CELLS_BEFORE_RETURNING:
            break
    return first, given_up


@step
def _begin(
    tree: PackedTree, group: QueryGroup, collector: Collector, batch: QueryBatch, query: int, slot: int
) -> None:
    """Scale a query into its slot and work out its slacks, or give it up if it is NaN or too far out."""
    error_bounds, width = tree.error_bounds, tree.scaling.width
    cells, state = pointers(batch.queries), collector.states[slot]
    ordinary_lanes, peaks = _ALL_LANES, splat(np.float32(0), 8)
    for column in range(0, width, 8):
        values = load_first(cells, query * width + column, width - column, 8)
        scaled = tree.scaling.transform_lanes(values, column)
        store(group.scaled, slot * width + column, scaled)
        ordinary_lanes &= magnitude(values) < error_bounds.ordinary
        peaks = higher(peaks, magnitude(scaled))
    ordinary, largest_scaled = ordinary_lanes == _ALL_LANES, largest(peaks)
    state.start_leaf = _NO_START_LEAF
    state.radius = pointers(batch.radii)[query] * error_bounds.unit if len(batch.radii) else np.inf
    slack = error_bounds.floor + error_bounds.rounding * largest_scaled
    state.upper_slack = state.leaf_slack = state.box_slack = slack
    if len(batch.projected):
        projected, axes = pointers(batch.projected), tree.boxes.width
        for axis in range(axes):
            group.box_coordinates[slot * axes + axis] = projected[query * (axes + 1) + axis]
        state.box_slack = error_bounds.floor + projected[query * (axes + 1) + axes]
    if ordinary and largest_scaled < error_bounds.far:
        tree.leaves.encode_query(group, slot, state)
        collector.begin(tree.norm, slot)
    else:
        collector.give_up(slot)
    collector.sieve.begin(tree.norm, collector.growth, slot, query, state)


@step
def _walk(
    tree: PackedTree,
    group: QueryGroup,
    collector: Collector,
    start_leaves: Any,
    first: int,
    size: int,
    unstarted: int,
) -> int:
    """Offer each query every leaf that it reaches, its start leaf first. Returns the blocks screened.

    Each turn of the loop picks a target and the `active` slots that go there. The target is a leaf of
    `blocks` blocks or, if that is 0, a node. Having one loop keeps the screening from being inlined twice.
    """
    level, screened, entered_root = -1, 0, False
    while True:
        if unstarted:
            last = first + unstarted - 1
            target, blocks, active = start_leaves[2 * last], start_leaves[2 * last + 1], 0
            while unstarted and start_leaves[2 * (first + unstarted - 1)] == target:  # all that start here
                unstarted -= 1
                group.chosen[active], collector.states[unstarted].start_leaf = unstarted, target
                active += collector.states[unstarted].count != GAVE_UP
        elif not entered_root:
            for slot in range(size):
                group.chosen[slot] = slot
            target, blocks, active = 0, 0, size
            entered_root = True
        elif level < 0:
            return screened
        else:
            target, blocks, active = _next_box(tree.boxes, group, collector, level)
            if active == _LEVEL_DONE:
                level -= 1
                continue
        if blocks:
            lanes = tree.masks.blocks
            tree.leaves.screen(tree.norm, collector, group, active, lanes, as_int(target), as_int(blocks))
            screened += active * blocks
        elif active:
            level += 1
            _enter(tree, group, collector, level, target, active)


@step
def _enter(
    tree: PackedTree, group: QueryGroup, collector: Collector, level: int, node: int, active: int
) -> None:
    """Measure the chosen queries against a node's boxes, and make a key for each box to be visited."""
    group.nodes[level], group.counts[level] = node, active
    nearest = splat(np.float32(np.inf), FANOUT)
    for turn in range(active):
        slot = group.chosen[turn]
        group.slots[level * group.size + turn] = slot
        totals = tree.boxes.totals(tree.norm, node, group.box_coordinates, slot * tree.boxes.width)
        totals = collector.sieve.sift_boxes(tree.norm, tree.boxes, node, group, slot, totals)
        store(group.box_totals, (level * group.size + turn) * FANOUT, totals)
        nearest = lower(nearest, choose(totals, np.inf, totals <= collector.states[slot].box_limit))
    # Totals are not negative, so their bits are in the same order as their values.
    keys = (reinterpret(nearest, np.int32) & -FANOUT) | lane_numbers(FANOUT)
    to_visit = (nearest < np.inf) & tree.masks.nodes[node]
    store(group.keys, level * FANOUT, choose(keys, _VISITED, to_visit))


@step
def _next_box(boxes: Boxes, group: QueryGroup, collector: Collector, level: int) -> tuple[int, int, int]:
    """Take a level's nearest box, and choose the queries that still reach it.

    Returns its target, its size and the number chosen, or `_LEVEL_DONE` if no box here is worth a visit.
    """
    keys = load(group.keys, level * FANOUT, FANOUT)
    key = smallest(keys)
    if key == _VISITED:
        return 0, 0, _LEVEL_DONE
    store(group.keys, level * FANOUT, choose(splat(np.int32(_VISITED), FANOUT), keys, keys == key))
    lane = key & (FANOUT - 1)
    entry = group.nodes[level] * FANOUT + lane
    target, blocks = boxes.targets[entry], boxes.sizes[entry]
    leaf = target if blocks else _NOT_A_LEAF
    active, widest_limit = 0, np.float32(-1)
    for turn in range(level * group.size, level * group.size + group.counts[level]):
        slot = group.slots[turn]
        state = collector.states[slot]
        # Every slot is written, and only those that count are kept: there is no branch to mispredict.
        group.chosen[active] = slot
        active += (group.box_totals[turn * FANOUT + lane] <= state.box_limit) & (state.start_leaf != leaf)
        widest_limit = max(widest_limit, state.box_limit)
    beyond_every_limit = np.float32(widest_limit).view(np.int32) < key - lane  # and so are the boxes left
    return target, blocks, _LEVEL_DONE if beyond_every_limit else active
