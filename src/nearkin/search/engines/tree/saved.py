"""A tree as saved state, and the checks that make one read from a file safe for the kernels.

Kernels trust every position and size, and that a walk meets each row once. So sizes are not read at all: each
named tuple is filled in from a blank one, which this code sized. Positions are read, and checked. Any other
number can only make an answer wrong, which is for the file's checksums to catch.
"""

from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.search.engines.tree.boxes import FANOUT, Boxes
from nearkin.search.engines.tree.build import BuiltTree, empty_leaves
from nearkin.search.engines.tree.byte_leaves import ByteLeaves
from nearkin.search.engines.tree.collector import MOST_BLOCKS
from nearkin.search.engines.tree.engine import Tree
from nearkin.search.engines.tree.masks import LaneMasks
from nearkin.search.engines.tree.norms import norm_for
from nearkin.search.engines.tree.partition import BLOCK, SPLIT
from nearkin.search.engines.tree.plan import Plan
from nearkin.search.engines.tree.rotation import AXES, rotation_onto
from nearkin.search.engines.tree.scaling import identity_scaling
from nearkin.search.engines.tree.traversal import Leaves, PackedTree
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.state import State, StateReader

Fields = TypeVar("Fields", bound=tuple[Any, ...])

_PLAIN_TYPES = (bool, int, float, str)


def to_state(tree: object) -> State | None:
    """The state of a tree, or None for an engine that only stands in for one."""
    if type(tree) is not Tree:
        return None
    packed, splits = tree.built
    plan = _fields(tree.plan)
    del plan["norm"]  # it follows from the metric
    return {
        "plan": plan,
        "leaves": _fields(packed.leaves),
        "rows": packed.rows,
        "filled_lanes": packed.masks.blocks,
        "boxes": _fields(packed.boxes),
        "splits": splits.view(np.int32),
    }


def from_state(state: StateReader, metric: Minkowski, vectors: Matrix) -> Tree:
    """The tree over `vectors` that `to_state` described. Its large arrays are not copied."""
    n_rows, width = vectors.shape
    plan = _plan(state.child("plan"), metric, width)
    rows, filled_lanes = _positions(state, n_rows)
    n_blocks, projection = len(filled_lanes), plan.projection
    boxes = _boxes(state.child("boxes"), width if projection is None else projection.axes, n_blocks)
    in_use = (boxes.sizes > 0) | (boxes.targets > 0)
    packed = PackedTree(
        norm=plan.norm,
        scaling=plan.scaling,
        error_bounds=plan.error_bounds,
        boxes=boxes,
        leaves=_leaves(state.child("leaves"), plan, n_blocks, vectors),
        rows=rows,
        # An unused lane is kept out by its infinite box too, but that comes from the file.
        masks=LaneMasks(filled_lanes, np.packbits(in_use, bitorder="little").view("<u2")),
    )
    return Tree(metric, vectors, plan, BuiltTree(packed, _splits(state, boxes, n_blocks)))


def _fields(value: Any) -> State:
    """A named tuple of numbers, arrays and such tuples, as a state."""
    state: State = {}
    for name, kind in get_type_hints(type(value)).items():
        member = getattr(value, name)
        if kind in _PLAIN_TYPES:
            state[name] = kind(member)
        else:
            state[name] = _fields(member) if isinstance(member, tuple) else member
    return state


def _filled(blank: Fields, state: StateReader) -> Fields:
    """`blank` with the saved floats and arrays in it. Its integers, types and shapes stay."""
    members: list[Any] = []
    for name, member in blank._asdict().items():  # type: ignore[attr-defined]
        if isinstance(member, np.ndarray):
            members.append(state.array(name, member.dtype, dimensions=(member.ndim,)))
            state.require(members[-1].shape == member.shape, name)
        elif isinstance(member, tuple):
            members.append(_filled(member, state.child(name)))
        else:
            members.append(state.value(name, float) if isinstance(member, float) else member)
    return type(blank)(*members)


def _plain(cls: Any, state: StateReader, **given: Any) -> Any:
    """A named tuple whose members, but for those `given`, are plain values or such tuples. None is a size."""
    for name, kind in get_type_hints(cls).items():
        if name not in given:
            given[name] = state.value(name, kind) if kind in _PLAIN_TYPES else _plain(kind, state.child(name))
    return cls(**given)


def _plan(state: StateReader, metric: Minkowski, width: int) -> Plan:
    rotation = None
    if state.has("rotation"):
        basis = np.zeros((width, state.child("rotation").integer("axes", 1, AXES)), np.float32)
        rotation = _filled(rotation_onto(identity_scaling(width), basis), state.child("rotation"))
    scaling = _filled(identity_scaling(width), state.child("scaling"))
    plan: Plan = _plain(Plan, state, norm=norm_for(metric.p), scaling=scaling, rotation=rotation)
    return plan


def _leaves(state: StateReader, plan: Plan, n_blocks: int, vectors: Matrix) -> Leaves:
    """Leaves whose arrays are all that the kernels will read."""
    leaves = _filled(empty_leaves(plan, n_blocks, vectors), state)
    # The plan's balance has sized `bound_widths`, and the leaves' own decides whether those are read.
    state.require(not isinstance(leaves, ByteLeaves) or leaves.balance == plan.balance, "balance")
    return leaves


def _positions(state: StateReader, n_rows: int) -> tuple[NDArray[np.int32], NDArray[np.uint32]]:
    """The row at each position, and the lanes that are not padding, which hold each row once."""
    rows = state.array("rows", np.int32, dimensions=(1,))
    filled_lanes = state.array("filled_lanes", np.uint32, dimensions=(1,))
    state.require(n_rows <= len(rows) == len(filled_lanes) * BLOCK, "rows")
    state.require(0 <= rows.min() <= rows.max() < n_rows, "rows")
    filled = np.unpackbits(filled_lanes.view(np.uint8), bitorder="little").view(np.bool_)
    seen = np.zeros(n_rows, np.bool_)
    seen[rows[filled]] = True
    state.require(np.count_nonzero(filled) == n_rows and seen.all(), "rows")
    return rows, filled_lanes


def _boxes(state: StateReader, axes: int, n_blocks: int) -> Boxes:
    """Boxes that form a tree, whose leaves hold each block once."""
    sides = state.array("sides", np.float32, dimensions=(1,))
    targets = state.array("targets", np.int32, dimensions=(1,))
    sizes = state.array("sizes", np.int32, dimensions=(1,))
    n_nodes = len(targets) // FANOUT
    state.require(n_nodes and len(sizes) == len(targets) == n_nodes * FANOUT, "targets")
    state.require(len(sides) == n_nodes * axes * 2 * FANOUT, "sides")
    state.require(0 <= sizes.min() <= sizes.max() <= MOST_BLOCKS, "sizes")

    leaves = np.flatnonzero(sizes)
    leaves = leaves[np.argsort(targets[leaves])]
    starts = np.r_[0, sizes[leaves].cumsum()]
    state.require(starts[-1] == n_blocks and np.array_equal(targets[leaves], starts[:-1]), "targets")

    # Every node but the root has one parent, which comes before it.
    inner = np.flatnonzero((sizes == 0) & (targets != 0))
    children, parents = targets[inner], inner // FANOUT
    state.require(np.array_equal(np.sort(children), np.arange(1, n_nodes)), "targets")
    state.require((children > parents).all(), "targets")
    parent_of = np.zeros(n_nodes, np.intp)
    parent_of[children] = parents
    depth, ancestors = 1, np.arange(n_nodes)
    while ancestors.any():
        depth, ancestors = depth + 1, parent_of[ancestors]
    return Boxes(width=axes, depth=depth, sides=sides, targets=targets, sizes=sizes)


def _splits(state: StateReader, boxes: Boxes, n_blocks: int) -> NDArray[Any]:
    """Splits by which every query descends to a leaf of `boxes`."""
    splits = state.array("splits", np.int32, dimensions=(1,)).view(SPLIT)
    state.require(len(splits), "splits")
    own, child, column = np.arange(len(splits)), splits["child"], splits["column"]
    is_leaf = (child == own) & (splits["threshold"] == np.inf)
    state.require((is_leaf | ((child > own) & (child < len(splits) - 1))).all(), "splits")
    state.require(0 <= column.min() <= column.max() < boxes.width, "splits")

    size_of_leaf = np.zeros(n_blocks, np.int32)
    size_of_leaf[boxes.targets[boxes.sizes > 0]] = boxes.sizes[boxes.sizes > 0]
    starts, ends = splits["first"][is_leaf].astype(np.intp), splits["last"][is_leaf]
    firsts, sizes = starts // BLOCK, (ends - starts + BLOCK - 1) // BLOCK
    state.require(0 <= firsts.min() <= firsts.max() < n_blocks and sizes.min() > 0, "splits")
    state.require(np.array_equal(size_of_leaf[firsts], sizes), "splits")
    return splits
