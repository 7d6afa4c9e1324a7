"""Cells in the form that the kernels read, and the walk of a group of queries through those they probe."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Ints, Matrix, starts_of
from nearkin.search.compiler import with_steps
from nearkin.search.compiler.simd import as_int, load_first, lowest_bit, on_stack, pointers
from nearkin.search.engines.tree.build import pack_leaves, place_rows
from nearkin.search.engines.tree.collector import MOST_BLOCKS, Collector
from nearkin.search.engines.tree.norms import Norm
from nearkin.search.engines.tree.plan import Plan
from nearkin.search.engines.tree.scaling import ErrorBounds, Scaling
from nearkin.search.engines.tree.traversal import Leaves, PackedTree, QueryBatch, QueryGroup

LARGEST_GROUP = 1024
"""Queries that walk together. Each cell is read from memory once for all of them."""

CELLS_PER_WORD = 32


class _NoBoxes(NamedTuple):
    """What `PackedTree.boxes` would say of a tree with no levels."""

    width: int = 0
    depth: int = 0


@with_steps
class PackedCells(NamedTuple):
    """Stands in for a `PackedTree`: the same leaves, with no boxes, and a walk of its own.

    A query's row of `QueryBatch.start_leaves` is its *probes*: its home, then a bit for each other cell.
    """

    norm: Norm
    scaling: Scaling
    error_bounds: ErrorBounds
    boxes: _NoBoxes
    leaves: Leaves
    rows: NDArray[np.int32]  # the row at each position in the leaves
    lanes: NDArray[np.uint32]  # for each block, a bit for each row that may be found
    first_blocks: Ints  # of each cell, and then the end of the last

    def walk(self, group: QueryGroup, collector: Collector, batch: QueryBatch, first: int, size: int) -> int:
        """Offer each query its home, and then its other cells by number. Returns the blocks screened."""
        probes, stride = pointers(batch.start_leaves), batch.start_leaves.shape[1]
        screened = slot = 0
        while slot < size:
            home, active = probes[(first + slot) * stride], 0
            while slot < size and probes[(first + slot) * stride] == home:
                group.chosen[active] = slot
                active, slot = active + 1, slot + 1
            screened += self.screen_cell(group, collector, as_int(active), as_int(home))
        words = on_stack(np.int32, LARGEST_GROUP)
        for word in range(stride - 1):
            for slot in range(size):
                words[slot] = probes[(first + slot) * stride + 1 + word]
            for bit in range(CELLS_PER_WORD):
                active = 0
                for slot in range(0, size, 64):
                    probing = ((load_first(words, slot, size - slot, 64) >> bit) & 1) == 1
                    while probing:
                        group.chosen[active] = slot + lowest_bit(probing)
                        active, probing = active + 1, probing & (probing - 1)
                if active:
                    screened += self.screen_cell(group, collector, active, word * CELLS_PER_WORD + bit)
        return screened

    def screen_cell(self, group: QueryGroup, collector: Any, active: int, cell: int) -> int:
        """Offer a cell's rows to the group's first `active` chosen slots. Returns the blocks screened."""
        start, end = self.first_blocks[cell], self.first_blocks[cell + 1]
        for block in range(start, end, MOST_BLOCKS):
            blocks = min(end - block, MOST_BLOCKS)
            self.leaves.screen(self.norm, collector, group, active, self.lanes, block, blocks)
        return as_int(active * (end - start))


def pack_cells(vectors: Matrix, plan: Plan, homes: Ints, n_cells: int, n_jobs: int | None) -> PackedCells:
    """Pack each row into its home, in the leaves of `plan`."""
    order = np.argsort(homes.astype(np.min_scalar_type(n_cells)), kind="stable").astype(np.int32)
    starts = starts_of(np.bincount(homes, minlength=n_cells))
    placement = place_rows(order, starts)
    leaves = pack_leaves(vectors, plan, placement, n_jobs)
    return PackedCells(plan.norm, plan.scaling, plan.error_bounds, _NoBoxes(), leaves, *placement)


def as_tree(cells: PackedCells) -> PackedTree:
    """The cells, for code that reads only what they have in common with a tree."""
    return cast(PackedTree, cells)


def only_rows(cells: PackedCells, allowed: Bools) -> PackedCells:
    """The same cells, in which only the `allowed` rows may be found."""
    bits = np.packbits(allowed.take(cells.rows), bitorder="little").view("<u4")
    return cells._replace(lanes=cells.lanes & bits)
