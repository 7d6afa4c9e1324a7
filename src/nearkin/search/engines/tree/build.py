"""Building the tree for a plan: split the rows, pack the leaves, and box them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints, Matrix, jobs_for, starts_of
from nearkin.search.compiler import kernel
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import choose, load_first, pointers, prefetch, store
from nearkin.search.engines.tree.bit_leaves import empty_bit_leaves
from nearkin.search.engines.tree.boxes import enclose_leaves, enclose_nodes, lay_out_boxes
from nearkin.search.engines.tree.byte_codes import SEGMENT, empty_pair_codes, empty_quad_codes
from nearkin.search.engines.tree.byte_leaves import ByteLeaves, empty_byte_leaves
from nearkin.search.engines.tree.float_leaves import empty_float_leaves
from nearkin.search.engines.tree.manhattan_leaves import ManhattanLeaves, empty_manhattan_leaves
from nearkin.search.engines.tree.masks import unrestricted
from nearkin.search.engines.tree.partition import BLOCK, leaves_of, partition
from nearkin.search.engines.tree.plan import Plan
from nearkin.search.engines.tree.scaling import Scaling, stored_with
from nearkin.search.engines.tree.traversal import Leaves, PackedTree
from nearkin.threads import run_all, spans

_CELLS_PER_TASK = 1 << 17  # few enough that boxing finds the rows still in cache


class BuiltTree(NamedTuple):
    """The tree that queries walk, and what finds the leaf for each to start in."""

    packed: PackedTree
    splits: NDArray[Any]  # in which a leaf's `first` and `last` are positions


class Placement(NamedTuple):
    """Where the rows are in the leaves."""

    rows: NDArray[np.int32]  # the row at each position
    filled_lanes: NDArray[np.uint32]  # for each block, the lanes that are not padding
    first_blocks: Ints  # of each leaf, and then the number of blocks


class _PackingScratch(NamedTuple):
    """One row on its way into byte leaves, the most that rounding has moved any, and one scaled block."""

    pairs: NDArray[np.int16]
    quads: NDArray[np.int32]
    rounding: Floats
    scaled: NDArray[np.float32]


def build(vectors: Matrix, plan: Plan, n_jobs: int | None) -> BuiltTree:
    """Build the tree over `vectors` in the form that `plan` gives.

    The leaves are most of the tree, so they are made last, when the large temporary arrays have gone.
    """
    # Splits and boxes are made in the projected coordinates, if there are any. Leaves never are.
    (box_rows, box_scaling), axes = stored_with(vectors, plan.scaling), vectors.shape[1]
    if plan.projection is not None:
        box_rows = plan.projection.project(vectors, n_jobs)
        box_scaling, axes = plan.projection.projected_scaling, plan.projection.axes
    splits, leaf_nodes, placement = _split_and_place(box_rows, box_scaling, plan.leaf_size, n_jobs)
    boxes, entries = lay_out_boxes(splits, leaf_nodes, placement.first_blocks, axes)

    def enclose(rows: Matrix, some: slice) -> None:
        enclose_leaves(rows, box_scaling, placement.rows, splits, leaf_nodes[some], entries[some], boxes)

    if plan.projection is None:
        leaves = pack_leaves(vectors, plan, placement, n_jobs, then=partial(enclose, box_rows))
    else:
        _for_runs_of_leaves(partial(enclose, box_rows), placement, box_rows, n_jobs)
        del box_rows
        leaves = pack_leaves(vectors, plan, placement, n_jobs)
    enclose_nodes(boxes)
    packed = PackedTree(
        norm=plan.norm,
        scaling=plan.scaling,
        error_bounds=plan.error_bounds,
        boxes=boxes,
        leaves=leaves,
        rows=placement.rows,
        masks=unrestricted(placement.filled_lanes, boxes),
    )
    return BuiltTree(packed, splits)


def _split_and_place(
    rows: Matrix, scaling: Scaling, leaf_size: int, n_jobs: int | None
) -> tuple[NDArray[Any], Ints, Placement]:
    """The splits as `BuiltTree` has them, those that are leaves, and where the rows go."""
    splits, order = partition(rows, scaling, leaf_size, n_jobs)
    leaf_nodes = leaves_of(splits)
    sizes = (splits["last"] - splits["first"])[leaf_nodes]
    placement = place_rows(order, starts_of(sizes))
    firsts = placement.first_blocks[:-1] * BLOCK
    splits["first"][leaf_nodes], splits["last"][leaf_nodes] = firsts, firsts + sizes
    return splits, leaf_nodes, placement


def place_rows(order: NDArray[np.int32], starts: Ints) -> Placement:
    """Places in leaves of which number `i` holds the rows `order[starts[i] : starts[i + 1]]`."""
    first_blocks = starts_of((starts[1:] - starts[:-1] + BLOCK - 1) // BLOCK)
    blocks = int(first_blocks[-1])
    placement = Placement(np.empty(blocks * BLOCK, np.int32), np.empty(blocks, np.uint32), first_blocks)
    _place(order, starts, placement)
    return placement


def pack_leaves(
    vectors: Matrix,
    plan: Plan,
    placement: Placement,
    n_jobs: int | None,
    then: Callable[[slice], None] | None = None,
) -> Leaves:
    """Leaves that hold the rows in these places.

    `then` is called on each run of leaves just after it is packed, while its rows are still in cache.
    """
    width, first_blocks, roundings = vectors.shape[1], placement.first_blocks, [0.0]
    leaves = empty_leaves(plan, len(placement.filled_lanes), vectors)
    cells, scaling = stored_with(vectors, plan.scaling)

    def fill(some: slice) -> None:
        words = np.empty(width + SEGMENT, np.int32)
        scratch = _PackingScratch(
            words.view(np.int16), words, np.zeros(1), aligned(width * BLOCK, np.float32)
        )
        first, last = int(first_blocks[some.start]), int(first_blocks[some.stop])
        _pack(leaves, cells, scaling, placement.rows, first, last, scratch)
        roundings.append(float(scratch.rounding[0]))
        if then is not None:
            then(some)

    _for_runs_of_leaves(fill, placement, vectors, n_jobs)
    if isinstance(leaves, ByteLeaves | ManhattanLeaves):
        return leaves._replace(rounding=max(roundings))
    return leaves


def _for_runs_of_leaves(
    work: Callable[[slice], None], placement: Placement, rows: Matrix, n_jobs: int | None
) -> None:
    n_leaves = len(placement.first_blocks) - 1
    run_all(work, spans(n_leaves, _CELLS_PER_TASK * n_leaves // rows.size), jobs_for(rows, n_jobs))


def empty_leaves(plan: Plan, blocks: int, vectors: Matrix) -> Leaves:
    """Leaves of the planned kind with room for `blocks` blocks of `vectors`, yet to be packed."""
    width = vectors.shape[1]
    if plan.leaf_kind == "floats":
        return empty_float_leaves(blocks, vectors, plan.norm, plan.error_bounds.growth)
    if plan.leaf_kind == "bits":
        return empty_bit_leaves(blocks, width)
    if plan.leaf_kind == "manhattan":
        return empty_manhattan_leaves(blocks, width)
    rows = blocks * BLOCK
    if plan.leaf_kind == "quads":
        return empty_byte_leaves(empty_quad_codes(rows, width), rows, width, plan.balance)
    return empty_byte_leaves(empty_pair_codes(rows, width, plan.balance > 0), rows, width, plan.balance)


@kernel
def _place(all_order: NDArray[np.int32], starts: Ints, arrays: Placement) -> None:
    """Fill in the rows and lanes of each leaf's blocks, padding the last block with the leaf's last row."""
    order, placement = pointers(all_order), pointers(arrays)
    for leaf in range(len(starts) - 1):
        block, last = placement.first_blocks[leaf], starts[leaf + 1]
        for start in range(starts[leaf], last, BLOCK):
            filled = (1 << min(last - start, BLOCK)) - 1
            rows = choose(load_first(order, start, last - start, BLOCK), order[last - 1], filled)
            store(placement.rows, block * BLOCK, rows)
            placement.filled_lanes[block] = filled
            block += 1


@kernel
def _pack(
    leaves: Leaves,
    vectors: Matrix,
    scaling_arrays: Scaling,
    all_rows: NDArray[np.int32],
    first: int,
    last: int,
    scratch: _PackingScratch,
) -> None:
    """Fill the blocks `first:last`, given the row at each position."""
    cells, scaling, rows = pointers(vectors), pointers(scaling_arrays), pointers(all_rows)
    for block in range(first, last):
        for position in range((block + 1) * BLOCK, min((block + 2) * BLOCK, len(all_rows))):
            prefetch(cells, rows[position] * scaling.width)
            scaling.divisors.fetch(rows[position])
        pointers(leaves).pack(scaling, cells, rows, block, pointers(scratch))
