"""The tree that queries walk: nodes of up to 16 boxes, all measured against a query at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints, Matrix
from nearkin.search.compiler import kernel, with_steps
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    Vector,
    choose,
    higher,
    largest,
    load,
    lower,
    on_stack,
    pointers,
    smallest,
    splat,
    store,
)
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.scaling import Scaling

FANOUT = 16


@with_steps
class Boxes(NamedTuple):
    """The bounding boxes of the leaves and of groups of them, as a tree of nodes with one box in each lane.

    Entry `node * FANOUT + lane` is a leaf of `sizes` blocks from block `targets` or, if `sizes` is 0, the
    node `targets`. Node 0 is the root. For each node and column, `sides` holds the lanes' low sides and then
    their high sides. An unused lane is infinitely far from everything.
    """

    width: int
    depth: int
    sides: NDArray[np.float32]
    targets: NDArray[np.int32]
    sizes: NDArray[np.int32]

    def totals(self, norm: Norm, node: int, coordinates: NDArray[np.float32], start: int) -> Vector:
        """The total from a query to the nearest point of each of a node's boxes."""
        totals = splat(np.float32(0), FANOUT)
        at = node * self.width * 2 * FANOUT
        for column in range(self.width):
            query = splat(coordinates[start + column], FANOUT)
            lows, highs = load(self.sides, at, FANOUT), load(self.sides, at + FANOUT, FANOUT)
            nearest = lower(higher(query, lows), highs)
            totals = norm.add(totals, query - nearest)
            at += 2 * FANOUT
        return totals

    def set_sides(self, entry: int, column: int, low: np.float32, high: np.float32) -> None:
        """Write one box's sides in one column."""
        at = (entry // FANOUT * self.width + column) * 2 * FANOUT + entry % FANOUT
        self.sides[at], self.sides[at + FANOUT] = low, high


def unmeasured_boxes(nodes: int, width: int, depth: int) -> Boxes:
    """Nodes in which every lane is unused."""
    sides = aligned(nodes * width * 2 * FANOUT, np.float32)
    sides.fill(np.inf)
    targets, sizes = np.zeros((2, nodes * FANOUT), np.int32)
    return Boxes(width=width, depth=depth, sides=sides, targets=targets, sizes=sizes)


def lay_out_boxes(splits: NDArray[Any], leaves: Ints, first_blocks: Ints, width: int) -> tuple[Boxes, Ints]:
    """Gather a tree of splits into nodes of many boxes, yet to be measured. Also gives each leaf's entry."""
    lanes, entries, depths, parents = np.zeros((4, len(splits)), np.int32)
    nodes = _assign_entries(splits, lanes, entries, depths, parents)
    boxes, of_leaves = unmeasured_boxes(nodes, width, int(depths.max()) + 1), entries[leaves].astype(np.intp)
    boxes.targets[parents[1:nodes]] = np.arange(1, nodes)
    boxes.targets[of_leaves], boxes.sizes[of_leaves] = first_blocks[:-1], first_blocks[1:] - first_blocks[:-1]
    return boxes, of_leaves


@kernel
def _assign_entries(
    splits: NDArray[Any],
    lanes: NDArray[np.int32],
    entries: NDArray[np.int32],
    depths: NDArray[np.int32],
    parents: NDArray[np.int32],
) -> int:
    """Give each split its first entry, and each node the entry that leads to it. Returns the number of nodes.

    A split takes one lane of the node that holds it if it is a leaf, or becomes a node of its own.
    """
    for split in range(len(splits) - 1, -1, -1):  # from the leaves up
        left, right = splits[split].child, splits[split].child + 1
        if left == split:  # a leaf
            lanes[split] = 1
            continue
        if lanes[left] + lanes[right] > FANOUT:  # too many for one node, so each side gets its own
            lanes[left] = lanes[right] = 1
        lanes[split] = lanes[left] + lanes[right]
    nodes = 1
    for split in range(len(splits)):  # from the root down
        child, entry, depth = splits[split].child, entries[split], depths[split]
        if child == split:
            continue
        if lanes[split] == 1:
            parents[nodes] = entry
            entry, depth, nodes = nodes * FANOUT, depth + 1, nodes + 1
        entries[child], entries[child + 1] = entry, entry + lanes[child]
        depths[child] = depths[child + 1] = depth
    return nodes


@kernel
def enclose_leaves(
    rows: Matrix,
    scaling_arrays: Scaling,
    order: NDArray[np.int32],
    splits: NDArray[Any],
    leaves: Ints,
    entries: Ints,
    box_arrays: Boxes,
) -> None:
    """Measure the boxes of some leaves into their entries. Scaling keeps order, so it can come last."""
    cells, scaling, boxes = pointers(rows), pointers(scaling_arrays), pointers(box_arrays)
    members, corners = pointers(order), on_stack(np.float32, 16)
    for leaf in range(len(leaves)):
        first, last = splits[leaves[leaf]].first, splits[leaves[leaf]].last
        for column in range(0, boxes.width, 8):
            lows = highs = scaling.read_row(cells, members[first], column)
            for at in range(first + 1, last):
                values = scaling.read_row(cells, members[at], column)
                lows, highs = lower(lows, values), higher(highs, values)
            store(corners, 0, scaling.transform_lanes(lows, column))
            store(corners, 8, scaling.transform_lanes(highs, column))
            for lane in range(min(boxes.width - column, 8)):
                boxes.set_sides(entries[leaf], column + lane, corners[lane], corners[8 + lane])


@kernel
def enclose_nodes(arrays: Boxes) -> None:
    """Measure the box around each node, once the leaves have theirs. A node comes after its parent."""
    boxes = pointers(arrays)
    for entry in range(len(arrays.sizes) - 1, -1, -1):
        node = boxes.targets[entry]
        if node and not boxes.sizes[entry]:
            for column in range(boxes.width):
                at = (node * boxes.width + column) * 2 * FANOUT
                lows, highs = load(boxes.sides, at, FANOUT), load(boxes.sides, at + FANOUT, FANOUT)
                highest = largest(choose(highs, -np.inf, lows < np.inf))  # among the lanes in use
                boxes.set_sides(entry, column, smallest(lows), highest)


def corners_of_leaves(
    rows: Matrix, scaling: Scaling, order: NDArray[np.int32], splits: NDArray[Any], leaves: Ints, width: int
) -> NDArray[np.float32]:
    """The leaves' low corners and then their high ones, in the first `width` columns."""
    boxes = unmeasured_boxes(math.ceil(len(leaves) / FANOUT), width, 1)
    enclose_leaves(rows, scaling, order, splits, leaves, np.arange(len(leaves)), boxes)
    by_side = boxes.sides.reshape(-1, width, 2, FANOUT).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(by_side).reshape(2, -1, width)[:, : len(leaves)]
