"""The one-row shortcut of an index: a single plain query goes straight to a tree that is already built.

Each function returns None for a query that must be run as a `Job`.
"""

from typing import Any

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.search.arguments import checked_mask
from nearkin.search.neighbours import Neighbours
from nearkin.search.segments import Segments


def nearest_rows(
    segments: Segments, Q: Any, n_columns: int, k: int, where: Any, radius: float = np.inf
) -> tuple[Ints, Floats] | None:
    """The numbers and distances of the `k` nearest rows or, if k is 0, of all within `radius`."""
    parts, numbering = segments.parts, segments.numbering
    # `_is_one_row`, written out: a call would add a fiftieth to the query's time.
    if len(parts) > 1 or type(Q) is not np.ndarray or Q.shape != (1, n_columns) or Q.dtype.kind not in "fiu":
        return None
    if numbering.is_plain:
        return parts[0].nearest_to_one(Q, k, where, radius)
    found = parts[0].nearest_to_one(Q, k, checked_mask(where, numbering), radius)
    return None if found is None else (numbering.numbers(found[0]), found[1])


def neighbours(segments: Segments, Q: Any, n_columns: int, k: int, where: Any) -> Neighbours | None:
    """The `k` nearest rows, and those tied with the k-th."""
    parts = segments.parts
    if len(parts) > 1 or not segments.numbering.is_plain or not _is_one_row(Q, n_columns):
        return None
    return parts[0].neighbours_of_one(Q, k, where)


def _is_one_row(Q: Any, n_columns: int) -> bool:
    return type(Q) is np.ndarray and Q.shape == (1, n_columns) and Q.dtype.kind in "fiu"
