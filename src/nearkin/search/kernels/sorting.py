"""Putting a query's neighbours in order: by (distance, row), or by row alone."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import (
    as_int,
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

PADDING = 16
"""Entries beyond the last that a sort may read."""

_RUN = 128  # entries ranked by counting
_RUN_AND_RANKS = _RUN + 16
_LEADING_BITS = -1 << 31
_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
_MOST_FOR_TWO_DIGITS = 2048  # among more entries, too many would share a key of two digits
_PLACE_BITS = 32


class Entries(NamedTuple):
    """Rows with their distances from some query, in two parallel arrays."""

    distances: Floats
    rows: Ints
    words: Ints  # the memory of `distances`, as integers


def entries_in(memory: Floats) -> Entries:
    """Entries that lie in the two rows of an array."""
    words = memory.view(np.intp)
    return Entries(distances=memory[0], rows=words[1], words=words[0])


def order_by_row(starts: Ints, distances: Floats, rows: Ints) -> None:
    """`neighbours.sort_by_row`, by a kernel."""
    memory = np.empty((4, int((starts[1:] - starts[:-1]).max()) + PADDING))
    _order_by_row(starts, distances, rows, entries_in(memory[:2]), entries_in(memory[2:]))


@kernel
def _order_by_row(
    starts: Ints, all_distances: Floats, all_rows: Ints, scratch: Entries, spare: Entries
) -> None:
    """Sort entries whose "distances" are the rows, and whose "rows" are the places that those came from."""
    distances, rows = pointers(all_distances), pointers(all_rows)
    unordered, ordered = pointers(scratch), pointers(spare)
    for query in range(len(starts) - 1):
        first, count = starts[query], starts[query + 1] - starts[query]
        for place in range(count):
            unordered.distances[place], unordered.rows[place] = rows[first + place], place
        sort_entries(unordered, ordered, as_int(0), count)
        for place in range(count):
            unordered.distances[place] = distances[first + ordered.rows[place]]
        for place in range(count):
            distances[first + place] = unordered.distances[place]
            rows[first + place] = ordered.distances[place]


@step
def sort_entries(source: Entries, target: Entries, first: int, last: int) -> None:
    """Put `first:last` of `source` into `target`, ordered by (distance, row). The source is spoiled.

    Distances are finite and not negative, and rows are below 2**31.
    """
    if last - first <= _RUN:
        _sort_run(source, target, first, last, 0, 1)
        return
    digits = 2 if last - first <= _MOST_FOR_TWO_DIGITS else 3
    low, high = _extremes(source.distances, first, last)
    scale = ((1 << digits * _DIGIT_BITS) - 1) / max(high - low, 1e-290)
    _radix_sort(source, target, first, last, low, scale, digits)
    # A key never falls as the distance grows, so only entries that share one can be out of order.
    distances, at = target.distances, first + 1
    while at < last:
        if distances[at] <= distances[at - 1]:
            start, key = at - 1, _key(distances[at], low, scale)
            while start > first and _key(distances[start - 1], low, scale) == key:
                start -= 1
            while at < last and _key(distances[at], low, scale) == key:
                at += 1
            _merge_sort(target, source, start, at)
        at += 1


@step
def _extremes(values: Any, first: int, last: int) -> tuple[float, float]:
    """The least and the greatest of 16 or more values."""
    lows = highs = load(values, last - 16, 16)
    for at in range(first, last - 16, 16):
        lows, highs = lower(lows, load(values, at, 16)), higher(highs, load(values, at, 16))
    return smallest(lows), largest(highs)


@step
def _key(distance: float, low: float, scale: float) -> int:
    """Which of equal steps from `low` a distance is in."""
    return as_int((distance - low) * scale)


@step
def _radix_sort(
    source: Entries, target: Entries, first: int, last: int, low: float, scale: float, digits: int
) -> None:
    """Copy entries in the order of their keys. What is sorted is words that hold a key above a place."""
    words, spare = (target.words, target.rows) if digits & 1 else (target.rows, target.words)
    ends = on_stack(np.int32, _DIGITS)
    for at in range(first, last):
        words[at] = _key(source.distances[at], low, scale) << _PLACE_BITS | at - first
    for digit in range(digits):
        shift = _PLACE_BITS + digit * _DIGIT_BITS
        for value in range(_DIGITS):
            ends[value] = 0
        for at in range(first, last):
            ends[words[at] >> shift & _DIGITS - 1] += 1
        filled = 0
        for value in range(_DIGITS):
            ends[value], filled = filled, filled + ends[value]
        for at in range(first, last):
            word = words[at]
            value = word >> shift & _DIGITS - 1
            end = ends[value]
            spare[first + end], ends[value] = word, end + 1
        words, spare = spare, words
    for at in range(first, last):  # the words have ended in `target.rows`
        place = first + (words[at] & (1 << _PLACE_BITS) - 1)
        target.distances[at], target.rows[at] = source.distances[place], source.rows[place]


@step
def _merge_sort(entries: Entries, spare: Entries, first: int, last: int) -> None:
    """Order `first:last` by (distance, row), however near their distances are."""
    source, target = entries, spare
    # Distances that differ only in their last bits, as those among decimals do, are ranked by those bits.
    low = high = entries.words[first]
    for at in range(first + 1, last):
        low, high = min(low, entries.words[at]), max(high, entries.words[at])
    factor = -_LEADING_BITS if high - low < 1 << 32 else 1
    for start in range(first, last, _RUN):
        _sort_run(source, target, start, min(start + _RUN, last), low, factor)
    length = _RUN
    while length < last - first:
        source, target = target, source
        start = first
        while start < last:  # a range with this step could raise, which no kernel may
            _merge(source, target, start, min(start + length, last), min(start + 2 * length, last))
            start += 2 * length
        length *= 2
    for at in range(first, last):
        entries.distances[at], entries.rows[at] = target.distances[at], target.rows[at]


@step
def _sort_run(source: Entries, target: Entries, first: int, last: int, origin: int, factor: int) -> None:
    """Rank entries by counting, which has no branch to mispredict, and then mend the few that are off.

    An entry's key is the leading bits of `(distance - origin) * factor`, above its row. There the distance
    is read as an integer, and the product must fit 63 bits.
    """
    keys = on_stack(np.int64, _RUN_AND_RANKS)
    for at in range(first, last, 16):
        leading_bits = (load(source.words, at, 16) - origin) * factor & _LEADING_BITS
        own = leading_bits | load(source.rows, at, 16)
        store(keys, at - first, own)
    for at in range(first, last, 16):
        own, ranks = load(keys, at - first, 16), splat(np.int64(first), 16)
        for other in range(last - first):
            ranks = choose(ranks + 1, ranks, own > keys[other])
        store(keys, _RUN, ranks)
        for lane in range(min(16, last - at)):
            rank = keys[_RUN + lane]
            target.distances[rank], target.rows[rank] = source.distances[at + lane], source.rows[at + lane]
    for at in range(first + 1, last):
        distance, row, hole = target.distances[at], target.rows[at], at
        # An insertion sort. Equal distances are in the order of their rows already.
        while hole > first and distance < target.distances[hole - 1]:
            target.distances[hole], target.rows[hole] = target.distances[hole - 1], target.rows[hole - 1]
            hole -= 1
            target.distances[hole], target.rows[hole] = distance, row


@step
def _merge(source: Entries, target: Entries, left: int, middle: int, last: int) -> None:
    """Merge the sorted runs `left:middle` and `middle:last`, with no branch on the data."""
    right = middle
    for at in range(left, last):
        a, b = source.distances[left], source.distances[right]
        earlier = (a < b) | ((a == b) & (source.rows[left] < source.rows[right]))
        takes_left = (right == last) | ((left < middle) & earlier)
        taken = right + (left - right) * takes_left
        target.distances[at], target.rows[at] = source.distances[taken], source.rows[taken]
        left, right = left + takes_left, right + 1 - takes_left
