"""How much memory a tree takes, and the leaf size that keeps it under half of what wide rows take."""

import math

from nearkin.search.engines.tree.collector import MOST_BLOCKS
from nearkin.search.engines.tree.partition import BLOCK, SPLIT
from nearkin.search.engines.tree.rotation import AXES

_LIMITED_FROM_WIDTH = 16  # narrower rows cannot be held to the share, and gain most from small leaves
_LIMITED_FROM_CELLS = 1 << 20
_SHARE = 0.48  # of the rows in float32; the rest of a half is left for searching
_KEPT_FOR_ONE_QUERY = 450_000  # bytes, for the many candidates of integer leaves
_USED_LANES = 0.65  # of a node, as measured


def frugal_leaf_size(count: int, width: int, axes: int, leaf_kind: str, leaf_size: int) -> int:
    """The least size from `leaf_size` up at which the tree keeps to its share, or else the largest."""
    if width >= _LIMITED_FROM_WIDTH and count * width >= _LIMITED_FROM_CELLS:
        allowed = _SHARE * 4 * width - (0 if leaf_kind == "floats" else _KEPT_FOR_ONE_QUERY / count)
        while leaf_size < MOST_BLOCKS * BLOCK and _bytes_per_row(width, axes, leaf_kind, leaf_size) > allowed:
            leaf_size *= 2
    return leaf_size


def rotating_raises_peak(count: int, width: int) -> bool:
    """Whether a large table's rotated rows, which are held while they are split, would pass the share."""
    rotated, splitting = 4 * (min(width, AXES) + 1), 12
    is_limited = width >= _LIMITED_FROM_WIDTH and count * width >= 4 * _LIMITED_FROM_CELLS
    return is_limited and rotated + splitting > _SHARE * 4 * width


def _bytes_per_row(width: int, axes: int, leaf_kind: str, leaf_size: int) -> float:
    """For a tree whose boxes have `axes` sides."""
    in_leaves = {
        "floats": width + 4 * (width + 2) / BLOCK,
        "bits": 4 * math.ceil(width / 32),
        "manhattan": 8 * math.ceil(width / 8) + 2,
    }.get(leaf_kind, 4 * math.ceil(width / 4) + 6)
    row_number, box, splits = 4, 8 * (axes + 1) / _USED_LANES, 2 * SPLIT.itemsize
    rows_in_leaf = 0.88 * leaf_size  # as measured
    padding = 1 + min(BLOCK / 2 / rows_in_leaf, 0.14)
    return (in_leaves + row_number) * padding + (box + splits) / rows_in_leaf
