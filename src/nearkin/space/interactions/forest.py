"""Boosted decision trees as plain arrays, and their evaluation."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import BLOCK_CELLS, Floats
from nearkin.search.compiler import KernelsUnavailable, kernel, kernels_would_pay, step
from nearkin.search.compiler.simd import Vector, choose, load, on_stack, pointers, splat, store
from nearkin.space.interactions.scorer import Levels, Scorer, Shape, as_columns, read_array
from nearkin.state import State, StateReader, narrowed
from nearkin.threads import spans

LEAF_UNIT = 2.0**-16
"""Leaves hold whole numbers of this."""

_MOST_SPLITS = 255
_NUMPY_SECONDS_A_TREE = 6e-8  # for each row
_LANES = 64
_ROWS_TOGETHER = 4 * _LANES  # that go through a tree
_FEWEST_FOR_LANES = 12


class Trees(NamedTuple):
    """Trees of equal size. Each array has a row for each tree.

    A tree's n splits are its nodes 0 to n - 1, and its leaves are nodes n to 2n. A row goes `left` if its
    level of the split's input is at most the threshold. A child's number is above its parent's, so every
    path ends. A smaller tree is filled up with nodes that no row reaches.
    """

    inputs: NDArray[np.int16]
    thresholds: NDArray[np.int16]
    left: NDArray[np.int16]
    right: NDArray[np.int16]
    leaves: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Forest(Scorer):
    """Equally many trees for each member, one member after another. They serve the outputs in turn."""

    name = "forest"

    trees: Trees
    shape: Shape

    def totals(self, levels: Levels, members: slice) -> Floats:
        each = len(self.trees.leaves) // self.shape.members
        first, last = members.start * each, members.stop * each
        if kernels_would_pay(len(levels) * (last - first) * _NUMPY_SECONDS_A_TREE):
            sums = np.zeros((self.shape.outputs, len(levels)), np.int64)
            with suppress(KernelsUnavailable):
                _add_leaves(self.trees, first, last, as_columns(levels, _ROWS_TOGETHER), sums)
                return np.asarray(sums.T * LEAF_UNIT, np.float64)
        trees = Trees._make(array[first:last] for array in self.trees)
        totals = np.empty((len(levels), self.shape.outputs))
        for rows in spans(len(levels), BLOCK_CELLS // (last - first)):
            leaves = _leaves_reached(trees, levels[rows])
            totals[rows] = leaves.reshape(len(leaves), -1, self.shape.outputs).sum(axis=1, dtype=np.int64)
        return totals * LEAF_UNIT

    def to_state(self) -> State:
        n_trees, n_splits = self.trees.inputs.shape
        arrays = {name: narrowed(array.ravel()) for name, array in self.trees._asdict().items()}
        return arrays | {"rounds": n_trees // (self.shape.members * self.shape.outputs), "splits": n_splits}

    @classmethod
    def from_state(cls, state: StateReader, shape: Shape) -> Self:
        n_trees = shape.members * shape.outputs * state.integer("rounds", 1)
        n_splits = state.integer("splits", 1, _MOST_SPLITS)
        by_split = (n_trees, n_splits)
        trees = Trees(
            read_array(state, "inputs", by_split, np.int16),
            read_array(state, "thresholds", by_split, np.int16),
            read_array(state, "left", by_split, np.int16),
            read_array(state, "right", by_split, np.int16),
            read_array(state, "leaves", (n_trees, n_splits + 1), np.int32),
        )
        state.require(((trees.inputs >= 0) & (trees.inputs < shape.inputs)).all(), "inputs")
        for name, children in (("left", trees.left), ("right", trees.right)):
            state.require(((children > np.arange(n_splits)) & (children <= 2 * n_splits)).all(), name)
        return cls(trees, shape)


def _leaves_reached(trees: Trees, levels: Levels) -> NDArray[np.int32]:
    """Rows x trees: the value of the leaf that each row ends in, by NumPy. All paths step together."""
    n_trees, n_splits = trees.inputs.shape
    ends = np.empty(len(levels) * n_trees, np.intp)
    paths = np.arange(len(ends))
    row_starts = np.arange(0, levels.size, levels.shape[1]).repeat(n_trees)
    roots = splits = np.tile(np.arange(0, trees.inputs.size, n_splits), len(levels))
    while len(paths):
        goes_left = levels.take(row_starts + trees.inputs.take(splits)) <= trees.thresholds.take(splits)
        nodes = np.where(goes_left, trees.left.take(splits), trees.right.take(splits))
        ends[paths] = nodes
        going_on = np.flatnonzero(nodes < n_splits)
        paths, row_starts, roots = paths.take(going_on), row_starts.take(going_on), roots.take(going_on)
        splits = roots + nodes.take(going_on)
    return np.asarray(trees.leaves[np.arange(n_trees), ends.reshape(-1, n_trees) - n_splits])


@kernel
def _add_leaves(trees: Trees, first: int, last: int, columns: Levels, sums: NDArray[np.int64]) -> None:
    """Add the leaves of the trees `first:last` to `sums` (outputs x rows). `columns` is inputs x rows."""
    n_outputs, n_rows = sums.shape
    nodes = on_stack(np.int16, _ROWS_TOGETHER)
    for start in range(0, n_rows, _ROWS_TOGETHER):
        count = min(_ROWS_TOGETHER, n_rows - start)
        for tree in range(first, last):
            if count < _FEWEST_FOR_LANES:
                _follow_paths(trees, tree, columns, start, count, nodes)
            else:
                _sweep_splits(trees, tree, columns, start, nodes)
            leaves, totals = pointers(trees.leaves[tree]), pointers(sums[tree % n_outputs, start:])
            for row in range(count):
                totals[row] += leaves[nodes[row] - trees.inputs.shape[1]]


@step
def _follow_paths(trees: Trees, tree: int, columns: Levels, start: int, count: int, nodes: Levels) -> None:
    """Put each row's leaf in `nodes`, by following its own path."""
    for row in range(count):
        node = 0
        while node < trees.inputs.shape[1]:
            goes_left = columns[trees.inputs[tree, node], start + row] <= trees.thresholds[tree, node]
            node = trees.left[tree, node] if goes_left else trees.right[tree, node]
        nodes[row] = node


@step
def _sweep_splits(trees: Trees, tree: int, columns: Levels, start: int, nodes: Levels) -> None:
    """Put each row's leaf in `nodes`, by showing every split to all rows, whose nodes stay in registers."""
    a = b = c = d = splat(np.int16(0), _LANES)
    for split in range(trees.inputs.shape[1]):
        levels = pointers(columns[trees.inputs[tree, split], start:])
        rule = split, trees.thresholds[tree, split], trees.left[tree, split], trees.right[tree, split]
        a = _moved_on(a, load(levels, 0, _LANES), rule)
        b = _moved_on(b, load(levels, _LANES, _LANES), rule)
        c = _moved_on(c, load(levels, 2 * _LANES, _LANES), rule)
        d = _moved_on(d, load(levels, 3 * _LANES, _LANES), rule)
    store(nodes, 0, a)
    store(nodes, _LANES, b)
    store(nodes, 2 * _LANES, c)
    store(nodes, 3 * _LANES, d)


@step
def _moved_on(nodes: Vector, levels: Vector, rule: tuple[int, int, int, int]) -> Vector:
    """The rows' nodes, once those that are at a split have gone on to one of its children."""
    split, threshold, left, right = rule
    children = choose(splat(left, _LANES), right, levels <= threshold)
    return choose(children, nodes, nodes == split)
