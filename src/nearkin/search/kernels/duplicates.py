"""Identical rows: finding them with a hash table, and listing them again in an answer."""

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints, Matrix, as_words
from nearkin.hashing import noise
from nearkin.search.compiler import kernel
from nearkin.search.compiler.simd import (
    convert,
    load,
    load_first,
    on_stack,
    pointers,
    prefetch,
    splat,
    summed,
)
from nearkin.threads import spans

_ALL_LANES = 255
_BATCH = 32  # rows hashed before any is looked up, so that their cache misses overlap
_WORDS_PER_CALL = 1 << 24


def number_duplicates(vectors: Matrix) -> tuple[Ints, Ints]:
    """The first row of each group of identical rows, ascending, and the group of each row."""
    words = as_words(vectors).view(np.int32)
    table = np.zeros(1 << (len(words) * 3 // 2).bit_length(), np.uint32)
    first_of_group, of_row, groups = np.empty(len(words), np.intp), np.empty(len(words), np.intp), 0
    factors = noise(words.shape[1] + 8)  # a row's hash is the sum of its words times these
    for some in spans(len(words), _WORDS_PER_CALL // words.shape[1]):
        groups = _look_up(words, factors, some.start, some.stop, table, first_of_group, of_row, groups)
    return first_of_group[:groups], of_row


@kernel
def _look_up(
    all_words: Matrix,
    factors: Ints,
    first: int,
    last: int,
    table: NDArray[np.uint32],
    first_of_group: Ints,
    of_row: Ints,
    groups: int,
) -> int:
    """Give the rows `first:last` their groups, adding new ones. Returns the number of groups so far.

    The table is probed linearly, and holds 1 more than a group's number, or 0.
    """
    words, width, slots = pointers(all_words), all_words.shape[1], on_stack(np.int64, _BATCH)
    for start in range(first, last, _BATCH):
        stop = min(start + _BATCH, last)
        for row in range(start, stop):
            sums = splat(np.int64(0), 8)
            for column in range(0, width, 8):
                cells = convert(load_first(words, row * width + column, width - column, 8), np.int64)
                sums = sums + cells * load(pointers(factors), column, 8)
            slots[row - start] = (summed(sums) >> 32) & (len(table) - 1)
            prefetch(pointers(table), slots[row - start])
        for row in range(start, stop):
            slot = slots[row - start]
            while table[slot]:
                earlier, same = first_of_group[table[slot] - 1], _ALL_LANES
                for column in range(0, width, 8):
                    cells = load_first(words, row * width + column, width - column, 8)
                    same &= cells == load_first(words, earlier * width + column, width - column, 8)
                if same == _ALL_LANES:
                    break
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                first_of_group[groups] = row
                groups += 1
                table[slot] = groups
            of_row[row] = table[slot] - 1
    return groups


def first_rows(
    starts: Ints, unique_rows: Ints, distances: Floats, member_starts: Ints, members: Ints, k: int
) -> tuple[Ints, Floats, Ints]:
    """Each query's first `k` rows by (distance, row), as flat starts, distances and rows.

    Query `i` owns `starts[i] : starts[i + 1]` of the unique rows and their distances. Unique row `u` stands
    for the rows `members[member_starts[u] : member_starts[u + 1]]`, which ascend.
    """
    room = (len(starts) - 1) * int(k)
    row_starts, row_distances, rows = np.empty(len(starts), np.intp), np.empty(room), np.empty(room, np.intp)
    firsts, ends = member_starts.take(unique_rows), member_starts[1:].take(unique_rows)
    starts, distances = np.ascontiguousarray(starts), np.ascontiguousarray(distances)
    filled = _merge_members(starts, distances, firsts, ends, members, k, row_starts, row_distances, rows)
    return row_starts, row_distances[:filled], rows[:filled]


@kernel
def _merge_members(
    entry_starts: Ints,
    entry_distances: Floats,
    firsts: Ints,
    ends: Ints,
    members: Ints,
    k: int,
    starts: Ints,
    distances: Floats,
    rows: Ints,
) -> int:
    """Fill in `starts`, `distances` and `rows`, and return the number of rows.

    Entry `i` has the rows `members[firsts[i]:ends[i]]`. They are merged from the back into the rows that are
    equally far, which begin at `tied`. Few of those have to move, since entries ascend by their first rows.
    """
    filled = starts[0] = 0
    for query in range(len(entry_starts) - 1):
        full, tied = filled + k, filled
        for entry in range(entry_starts[query], entry_starts[query + 1]):
            distance, first = entry_distances[entry], firsts[entry]
            if tied < filled and distance != distances[tied]:
                tied = filled
            to_place = min(ends[entry] - first, full - tied)
            unmoved, filled = filled, min(filled + to_place, full)
            while to_place:
                at, row = unmoved + to_place - 1, members[first + to_place - 1]
                if unmoved > tied and rows[unmoved - 1] > row:
                    unmoved -= 1
                    row = rows[unmoved]
                else:
                    to_place -= 1
                if at < full:
                    distances[at], rows[at] = distance, row
        starts[query + 1] = filled
    return filled
