"""Splitting rows into leaves, one column at a time, and finding the leaf that a query falls in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import BLOCK_CELLS, Ints, Matrix
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import (
    choose,
    count_bits,
    higher,
    lane_numbers,
    largest,
    load,
    load_first,
    lower,
    lowest_bit,
    multiply_add,
    pointers,
    smallest,
    splat,
    store,
    store_chosen,
    summed,
)
from nearkin.search.engines.tree.scaling import Scaling
from nearkin.search.engines.tree.temporary import temporary
from nearkin.threads import run_all, spans, thread_count

BLOCK = 32
"""Rows screened together. A leaf is a whole number of blocks, the last one padded."""

SPLIT = np.dtype([("first", "i4"), ("last", "i4"), ("child", "i4"), ("column", "i4"), ("threshold", "f4")])
"""A node owns `order[first:last]`. Its children are `child` and `child + 1`, which come after it; the second
takes the values above `threshold`. A leaf is its own child, with an infinite threshold."""

_SAMPLED_ROWS = 32
_IN_STEP = 16  # queries that descend together
_FITTED_UP_TO_LEAVES = 6  # nodes this small are cut so as to fill their leaves
_LARGEST_TASK = 1 << 20  # rows that one call may split down to leaves, so that Ctrl-C is seen in time
_SHARED_FROM_ROWS = 16_384  # fewer are split in less time than it takes to share them out
_SHARED_FROM_CELLS = 1 << 20
_SHARES_SCRATCH_FROM_ROWS = 4096


class _Splitting(NamedTuple):
    """The rows being split. The rest is scratch; `front` overwrites the keys already read."""

    cells: Matrix
    scaling: Scaling
    order: NDArray[np.int32]
    keys: NDArray[np.float32]
    spare: NDArray[np.int32]
    front: NDArray[np.int32]


def partition(
    cells: Matrix, scaling: Scaling, leaf_size: int, n_jobs: int | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The tree of splits, and the rows in the order of its leaves."""
    count = len(cells)
    order = temporary(count, np.int32)
    for some in spans(count, BLOCK_CELLS):
        order[some] = np.arange(some.start, some.stop, dtype=np.int32)
    splits = np.array([(0, count, 0, 0, np.inf)], SPLIT)
    threads = thread_count(n_jobs) if count >= _SHARED_FROM_ROWS or cells.size >= _SHARED_FROM_CELLS else 1
    task_size = min(count if threads == 1 else count * 3 // (2 * threads), _LARGEST_TASK)
    subtrees: dict[int, NDArray[Any]] = {}
    # Large tasks share one array, since a helper thread's own heap would keep their scratch once freed.
    scratch = temporary(2 * (count + count * BLOCK // _SHARES_SCRATCH_FROM_ROWS + BLOCK), np.int32)

    def grow(node: int) -> None:
        """Split a leaf all the way or, if it is too large for one task, into a few pieces."""
        first, last = int(splits["first"][node]), int(splits["last"][node])
        size = last - first
        if size >= _SHARES_SCRATCH_FROM_ROWS:  # each part has room for a block beyond its rows
            keys, spare = scratch.reshape(2, -1)[:, first + first // _SHARES_SCRATCH_FROM_ROWS * BLOCK :]
        else:
            keys, spare = np.empty((2, size + BLOCK), np.int32)
        rows = _Splitting(cells, scaling, order, keys=keys.view(np.float32), spare=spare, front=keys)
        stop = max(leaf_size if size <= task_size else size * 2 // 3, leaf_size)
        # Leaves average 8 rows or more, and each cut takes a 64th or more off the one piece above `stop`.
        subtree = temporary(size // 4 + 3 if size <= task_size else 2 * 64, SPLIT)
        nodes = _grow(rows, subtree, first, last, leaf_size, stop)
        subtrees[node] = subtree[:nodes].view(np.int32).copy().view(SPLIT)

    if task_size == count:
        grow(0)
        return subtrees[0], order
    while True:
        sizes = splits["last"] - splits["first"]
        pending = np.flatnonzero((splits["threshold"] == np.inf) & (sizes > leaf_size))
        if not len(pending):
            return splits, order
        run_all(grow, pending[np.argsort(-sizes[pending])].tolist(), threads)
        splits = _graft(splits, {node: subtrees.pop(node) for node in pending.tolist()})


def _graft(splits: NDArray[Any], subtrees: dict[int, NDArray[Any]]) -> NDArray[Any]:
    """Put each subtree's root in the stead of a leaf, and its other nodes at the end."""
    # Joined as plain integers, which NumPy copies far quicker than records.
    pieces, total = [splits.view(np.int32)], len(splits)
    for node, subtree in subtrees.items():
        subtree["child"] += total - 1
        splits[node] = subtree[0]
        pieces.append(subtree[1:].view(np.int32))
        total += len(subtree) - 1
    return np.concatenate(pieces).view(SPLIT)


def leaves_of(splits: NDArray[Any]) -> Ints:
    """The nodes that are leaves, in the order of their rows."""
    nodes = np.flatnonzero(splits["threshold"] == np.inf)
    return nodes[np.argsort(splits["first"][nodes])]


@kernel
def _grow(arrays: _Splitting, splits: NDArray[Any], first: int, last: int, leaf_size: int, stop: int) -> int:
    """Split `order[first:last]` until no piece has more than `stop` rows. Returns the number of nodes."""
    rows = pointers(arrays)
    splits[0].first, splits[0].last, splits[0].child = first, last, -1
    count, waiting = 1, 0  # depth first: until it is split, a node's `child` is the next node waiting
    while waiting >= 0:
        node = splits[waiting]
        own, waiting = waiting, node.child
        if node.last - node.first <= stop:
            node.child, node.column, node.threshold = own, 0, np.inf
            continue
        column, mean = _widest_column(rows, node.first, node.last)
        threshold, cut = _cut(rows, node.first, node.last, column, mean, leaf_size)
        node.child, node.column, node.threshold = count, column, threshold
        left, right = splits[count], splits[count + 1]
        left.first, left.last, left.child = node.first, cut, count + 1
        right.first, right.last, right.child = cut, node.last, waiting
        waiting, count = count, count + 2
    return count


@step
def _widest_column(rows: _Splitting, first: int, last: int) -> tuple[int, np.float32]:
    """The column with the greatest variance in a sample of the rows, and its mean."""
    width, stride = rows.scaling.width, max((last - first) // _SAMPLED_ROWS, 1)
    share = np.float32(1 / _SAMPLED_ROWS)
    best, best_spread, best_mean = 0, np.float32(-1), np.float32(0)
    for column in range(0, width, 8):
        count = width - column
        origin = rows.scaling.transform_row(rows.cells, rows.order[first], column)
        sums = squares = splat(np.float32(0), 8)
        for sampled in range(1, _SAMPLED_ROWS):
            row = rows.order[first + sampled * stride]
            differences = (rows.scaling.transform_row(rows.cells, row, column) - origin) * share
            sums, squares = sums + differences, multiply_add(differences, differences, squares)
        spreads = squares - sums * sums * share
        spread = largest(spreads)
        lane = lowest_bit((spreads == spread) | 128)  # the last lane, should NaN equal none
        if spread > best_spread and lane < count:
            best, best_spread = column + lane, spread
            best_mean = summed(_only(origin + sums, lane))
    return best, best_mean


@step
def _only(values: Any, lane: int) -> Any:
    """One lane of a vector, with 0 in the others."""
    return choose(values, 0, lane_numbers(8) == lane)


@step
def _cut(
    rows: _Splitting, first: int, last: int, column: int, threshold: Any, leaf_size: int
) -> tuple[Any, int]:
    """Move the rows at or below a threshold to the front. Returns the threshold and where they end.

    Cutting at the mean keeps equal values together and sets outliers apart, so boxes stay small.
    """
    size = last - first
    for at in range(0, size, 8):
        store(rows.spare, at, load_first(rows.order, first + at, size - at, 8))
        store(rows.keys, at, rows.scaling.transform_column(rows.cells, column, rows.spare, at))
    if size <= _FITTED_UP_TO_LEAVES * leaf_size:
        threshold = _fitted_threshold(rows.keys, size, threshold, leaf_size)
    below = above = 0
    for at in range(0, size, 16):  # stable, so that rows are read in the order of memory
        members, present = load(rows.spare, at, 16), (1 << min(size - at, 16)) - 1
        stays = (load(rows.keys, at, 16) <= threshold) & present
        store_chosen(rows.front, below, members, stays)
        store_chosen(rows.spare, above, members, ~stays)
        below, above = below + count_bits(stays), above + count_bits(present & ~stays)
    for at in range(below):
        rows.order[first + at] = rows.front[at]
    for at in range(above):
        rows.order[first + below + at] = rows.spare[at]
    # Any cut is correct, since boxes are measured afterwards. A floor on each side bounds the depth.
    least = max(size >> 6, 8)
    left_size = min(max(below, least), size - least) if below and above else _full_half(size, leaf_size)
    return threshold, first + left_size


@step
def _full_half(size: int, leaf_size: int) -> int:
    """Where to cut rows that are all alike, so that the leaves of the first side are full."""
    return leaf_size * ((size + leaf_size - 1) // leaf_size // 2)


@step
def _fitted_threshold(keys: Any, size: int, threshold: Any, leaf_size: int) -> Any:
    """Bisect for a threshold that shares the rows between the fewest leaves that can hold them."""
    leaves = (size + leaf_size - 1) // leaf_size
    left_leaves = leaves // 2
    # The range for the number of rows at or below the threshold.
    least = max(size - (leaves - left_leaves) * leaf_size, size // 4)
    most = min(left_leaves * leaf_size, size - size // 4)
    for at in range(size, size + 8):
        keys[at] = keys[0]
    lows = highs = load(keys, 0, 8)
    for at in range(8, size, 8):
        lows, highs = lower(lows, load(keys, at, 8)), higher(highs, load(keys, at, 8))
    low, high = smallest(lows), largest(highs)
    for at in range(size, size + BLOCK):
        keys[at] = np.inf
    best, best_miss = threshold, size
    for _ in range(8):
        below = 0
        for at in range(0, size, BLOCK):
            below += count_bits(load(keys, at, BLOCK) <= threshold)
        miss = max(least - below, below - most)
        if miss < best_miss:
            best, best_miss = threshold, miss
        if miss <= 0:
            break
        low, high = (threshold, high) if below < least else (low, threshold)
        threshold = (low + high) * np.float32(0.5)
    return best


@kernel
def find_leaves(splits: NDArray[Any], queries: Matrix, arrays: Scaling, leaves: NDArray[np.int32]) -> None:
    """Fill in the first block and the size of each query's leaf, in the splits of a built tree.

    Many queries descend in step, so that their loads overlap.
    """
    # Each query's node is kept in its result. Kept on the stack, LLVM turns the loads into slow gathers.
    cells, scaling, results = pointers(queries), pointers(arrays), pointers(leaves)
    for first in range(0, len(leaves), _IN_STEP):
        last = min(first + _IN_STEP, len(leaves))
        for query in range(first, last):
            results[2 * query] = 0
        moved = 1
        while moved:
            moved = 0
            for query in range(first, last):
                node = splits[np.uintp(results[2 * query])]
                value = scaling.transform(cells[query * scaling.width + node.column], node.column)
                child = node.child + (value > node.threshold)
                moved |= child ^ results[2 * query]
                results[2 * query] = child
        for query in range(first, last):
            leaf = splits[np.uintp(results[2 * query])]
            results[2 * query] = leaf.first // BLOCK
            results[2 * query + 1] = (leaf.last - leaf.first + BLOCK - 1) // BLOCK
