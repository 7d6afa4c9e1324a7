"""`Neighbours`, the one form of a list of neighbours, and `Request`, which asks an engine for one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, ranges, starts_of
from nearkin.errors import InputError
from nearkin.search.compiler import KernelsUnavailable, kernels_would_pay
from nearkin.search.goal import RecallGoal
from nearkin.search.kernels.duplicates import first_rows
from nearkin.search.kernels.sorting import order_by_row
from nearkin.search.unique_rows import UniqueRows

TIE_TOLERANCE = 1e-9
"""Distances this close, relative to their size, are tied: 0.1 + 0.2 is not 0.3."""

NO_ROW = -1
"""The row number that an answer holds, beside an infinite distance, where it has no neighbour."""

_SECONDS_TO_LIST_A_ROW = 3e-8  # in NumPy
_SHORT_LIST = 256  # rows for which a call takes longer than the work, whichever way that is done


def tie_limit(distances: Floats, side: int = 1) -> Floats:
    """The farthest or, on side -1, the nearest distance that is tied with each of these."""
    if side == 1:
        return np.asarray(distances + np.abs(distances) * TIE_TOLERANCE)  # rounds as the kernels do
    # A product, because a difference would be NaN at infinity.
    return np.asarray(distances * (1 - np.copysign(TIE_TOLERANCE, distances)))


def check_k(k: Any, n_rows: int | None = None, *, leave_one_out: bool = False, name: str = "k") -> int:
    """A number of neighbours as a Python integer, once it is known to be one that `n_rows` rows can supply.

    `name` is what the caller's user knows it by. NumPy's integers are converted, since `k + 1` would wrap
    around in the narrow ones.
    """
    if (type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral))) or k < 1:
        raise InputError(f"{name} is {k!r}. Give a whole number of neighbours, 1 or more.")
    count = int(k)
    if n_rows is not None and count > n_rows - leave_one_out:
        rows = f"{n_rows - 1} other rows" if leave_one_out else f"{n_rows} rows"
        raise InputError(
            f"{name} is {k}, but there are only {rows} to choose from. Lower {name}, or add rows."
        )
    return count


class Tally(NamedTuple):
    """Where an engine may count the rows within a radius, to save listing them.

    Attributes
    ----------
    counted
        For each query, 0 at first. The rows counted here are not listed, and are inside the radius by more
        than the tie tolerance.
    counts
        How many rows each unique row stands for, or None for one each. The array never changes.
    """

    counted: Ints
    counts: Ints | None


class Request(NamedTuple):
    """What an engine is asked for: each query's `k` nearest unique rows, within its radius.

    Attributes
    ----------
    k
        0 asks for everything in range. It is never more than the number of unique rows allowed.
    ties
        Whether those tied with the k-th come too. If not, the lower number wins among equal distances.
    radii
        One for each query, or None for any distance. The boundary is included.
    allowed
        Which unique rows may be found, or None for all. At least one may. The array never changes, and a
        repeated mask comes as the same object.
    tally
        Given if only the number of rows in range is wanted. An engine may ignore it.
    later_rows_only
        Whether the queries are the rows, and query `i` wants only those in range that are numbered above `i`.
        An engine may ignore it, or else list just those, in the order of their numbers.
    goal
        If given, k is not 0, and an engine may miss as many of the nearest as this permits.
    """

    k: int
    ties: bool
    radii: Floats | None
    allowed: Bools | None = None
    tally: Tally | None = None
    later_rows_only: bool = False
    goal: RecallGoal | None = None


Consumer: TypeAlias = Callable[[Ints | slice, Ints, Ints, Floats], object]
"""Takes a block of an engine's results: which queries, then their starts, unique rows and distances.

Each query's entries ascend by (distance, unique row). Blocks arrive in any order, from any thread. The
arrays are the engine's own buffers, and last only for the call.
"""


class Neighbours(NamedTuple):
    """The neighbours of a batch of queries, as flat arrays with one entry for each unique row found.

    Attributes
    ----------
    starts
        Query `i` owns entries `starts[i] : starts[i + 1]`, which ascend by (distance, unique row).
    unique_rows
        Each entry's number in `duplicates`. For row numbers, use `single_rows().rows`.
    counts
        How many identical rows each entry stands for.
    distances
        Each entry's distance from its query.
    left_out
        Under leave-one-out, each query's own row. It is not in `counts`, and an entry that stood for
        no other row is absent.
    duplicates
        Which rows each unique row stands for, or None if every entry is a single row.
    """

    starts: Ints
    unique_rows: Ints
    counts: Ints
    distances: Floats
    left_out: Ints | None = None
    duplicates: UniqueRows | None = None

    @staticmethod
    def from_matrices(distances: Floats, rows: Ints) -> "Neighbours":
        """From the two arrays of queries by k that `Index.query` returns, less their empty slots."""
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        found = Neighbours(starts, rows.ravel(), np.ones(rows.size, np.intp), distances.ravel())
        return found.keep(found.unique_rows != NO_ROW)

    @staticmethod
    def of_one(unique_rows: Ints, distances: Floats, among: UniqueRows) -> "Neighbours":
        """From an engine's answer to a single query."""
        starts, duplicates = np.array((0, len(distances))), among if among.has_duplicates else None
        return Neighbours(starts, unique_rows, among.counts[unique_rows], distances, None, duplicates)

    @staticmethod
    def from_entries(
        n_queries: int, queries: Ints, unique_rows: Ints, distances: Floats, counts: Ints | None = None
    ) -> "Neighbours":
        """From entries in any order. `queries` says which query each belongs to."""
        order = _order_by(queries, distances)
        queries, distances = queries[order], distances[order]
        tied = (distances[1:] == distances[:-1]) & (queries[1:] == queries[:-1])
        if tied.any():
            order = order[_order_by(starts_of(~tied), unique_rows[order])]
        starts = queries.searchsorted(np.arange(n_queries + 1))
        counts = np.ones(len(order), np.intp) if counts is None else counts[order]
        return Neighbours(starts, unique_rows[order], counts, distances)

    @staticmethod
    def merge(parts: Sequence["Neighbours"]) -> "Neighbours":
        """One list for each query, from several answers to the same queries that share one numbering."""
        return Neighbours.from_entries(
            parts[0].n_queries,
            np.concatenate([part.queries for part in parts]),
            np.concatenate([part.unique_rows for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @staticmethod
    def join(blocks: Sequence["Neighbours"]) -> "Neighbours":
        """The queries of all blocks of one search, one block after another."""
        left_out = [block.left_out for block in blocks if block.left_out is not None]
        return Neighbours(
            starts_of(np.concatenate([block.lengths for block in blocks])),
            np.concatenate([block.unique_rows for block in blocks]),
            np.concatenate([block.counts for block in blocks]),
            np.concatenate([block.distances for block in blocks]),
            np.concatenate(left_out) if left_out else None,
            blocks[0].duplicates,
        )

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> Ints:
        """The row number of each entry. Only the result of `single_rows` is sure to have them."""
        if self.duplicates is not None:
            raise ValueError("These entries stand for groups of identical rows. Call single_rows() first.")
        return self.unique_rows

    @property
    def lengths(self) -> Ints:
        """How many entries each query has."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def queries(self) -> Ints:
        """The query that each entry belongs to."""
        if len(self.starts) == 2:  # One-row shortcut.
            return np.zeros(len(self.distances), np.intp)
        return np.arange(self.n_queries).repeat(self.lengths)

    def spread(self, per_query: NDArray[Any]) -> NDArray[Any]:
        """One value a query, repeated for each of its entries."""
        return np.repeat(per_query, self.lengths, axis=0)

    def keep(self, entries: Bools) -> "Neighbours":
        """Only the entries that the mask marks."""
        kept = np.flatnonzero(entries)
        if len(kept) == len(entries):
            return self
        return self._entries(starts_of(entries)[self.starts], kept, self.left_out)

    def take(self, queries: Ints) -> "Neighbours":
        """The given queries, in the given order."""
        lengths = self.lengths[queries]
        left_out = None if self.left_out is None else self.left_out[queries]
        return self._entries(starts_of(lengths), ranges(self.starts[queries], lengths), left_out)

    def within(self, radii: Floats) -> "Neighbours":
        """Only the entries up to each query's radius, the boundary included."""
        return self.keep(self.distances <= self.spread(radii))

    def nearest(self, k: int) -> "Neighbours":
        """Only the entries that hold each query's `k` nearest rows, and those tied with the k-th."""
        if self.lengths.max(initial=0) <= k and self.counts.max(initial=0) <= 1:
            return self
        rows_before = starts_of(self.counts)
        kth = np.searchsorted(rows_before, rows_before[self.starts[:-1]] + k) - 1
        return self.within(tie_limit(self.distances[np.minimum(kth, self.starts[1:] - 1)]))

    def first(self, k: int) -> "Neighbours":
        """Only each query's first `k` entries, whatever is tied with the last."""
        lengths = self.lengths
        if lengths.max(initial=0) <= k:
            return self
        lengths = np.minimum(lengths, k)
        return self._entries(starts_of(lengths), ranges(self.starts[:-1], lengths), self.left_out)

    def leave_out(self, rows: Ints) -> "Neighbours":
        """Without one row for each query. Its duplicates stay."""
        own = rows
        if self.duplicates is not None:
            own = self.duplicates.of_row[rows]
            if self.duplicates.where is not None:  # a masked row was never counted
                own = np.where(self.duplicates.where[rows], own, NO_ROW)
        counts = self.counts - (self.unique_rows == self.spread(own))
        return self._replace(counts=counts, left_out=rows).keep(counts > 0)

    def single_rows(self, k: int | None = None) -> "Neighbours":
        """One entry for each row, by (distance, row): each query's first `k` rows, or all of them."""
        found = self
        if self.duplicates is not None and self.left_out is not None:
            found = self._list_rows(self.duplicates, k and k + 1).leave_out(self.left_out)
        elif self.duplicates is not None:
            return self._list_rows(self.duplicates, k)
        return found if k is None else found.first(k)

    def to_matrices(self, k: int) -> tuple[Floats, Ints]:
        """Distances and rows as arrays of queries by `k`. A slot with no neighbour holds (inf, -1)."""
        found = self.single_rows(k)
        if len(found.distances) == found.n_queries * k:
            return found.distances.reshape(-1, k), found.unique_rows.reshape(-1, k)
        filled = np.arange(k) < found.lengths[:, None]
        distances, rows = np.full(filled.shape, np.inf), np.full(filled.shape, NO_ROW, np.intp)
        distances[filled], rows[filled] = found.distances, found.unique_rows
        return distances, rows

    def _list_rows(self, duplicates: UniqueRows, k: int | None) -> "Neighbours":
        """Each query's first `k` rows, a left-out one included. Equally far entries interleave by row."""
        if k is None and len(self.starts) == 2 and len(self.counts) <= _SHORT_LIST:  # One-row shortcut.
            n_rows = sum(duplicates.counts[self.unique_rows].tolist())
            k = n_rows if 0 < n_rows <= _SHORT_LIST else None
        if k is not None and kernels_would_pay(_SECONDS_TO_LIST_A_ROW * len(self.distances) * k):
            with suppress(KernelsUnavailable):
                entries = self.starts, self.unique_rows, self.distances
                starts, distances, rows = first_rows(*entries, *duplicates.members, k)
                return Neighbours(starts, rows, np.ones_like(rows), distances)
        counts = np.minimum(duplicates.counts[self.unique_rows], k or duplicates.n_rows)
        opens_run = np.ones(len(counts) + 1, np.bool_)  # a run is a query's entries at one distance
        np.not_equal(self.distances[1:], self.distances[:-1], out=opens_run[1:-1])
        opens_run[self.starts] = True
        if k is None and opens_run.all():  # no two entries are equally far, so none interleave
            rows = duplicates.rows(self.unique_rows, counts)
            return Neighbours(
                starts_of(counts)[self.starts], rows, np.ones_like(rows), self.distances.repeat(counts)
            )
        first_of_run = np.maximum.accumulate(np.arange(len(counts)) * opens_run[:-1])
        bits = duplicates.n_rows.bit_length()
        pairs = np.sort(np.repeat(first_of_run << bits, counts) | duplicates.rows(self.unique_rows, counts))
        starts = starts_of(counts)[self.starts]
        if k is not None:
            lengths = np.minimum(starts[1:] - starts[:-1], k)
            starts, pairs = starts_of(lengths), pairs[ranges(starts[:-1], lengths)]
        rows = pairs & ((1 << bits) - 1)
        return Neighbours(starts, rows, np.ones_like(rows), self.distances[pairs >> bits])

    def _entries(self, starts: Ints, entries: Ints, left_out: Ints | None) -> "Neighbours":
        unique_rows, counts = self.unique_rows[entries], self.counts[entries]
        return Neighbours(starts, unique_rows, counts, self.distances[entries], left_out, self.duplicates)


def sort_by_row(starts: Ints, distances: Floats, rows: Ints) -> None:
    """Reorder the entries `starts[i] : starts[i + 1]` of each query `i`, so that their rows ascend."""
    if len(rows) > _SHORT_LIST and kernels_would_pay(_SECONDS_TO_LIST_A_ROW * len(rows)):
        with suppress(KernelsUnavailable):
            order_by_row(starts, distances, rows)
            return
    keys = rows if len(starts) == 2 else np.arange(len(starts) - 1).repeat(np.diff(starts)) << 32 | rows
    order = keys.argsort()
    distances[:], rows[:] = distances[order], rows[order]


def _order_by(major: Ints, minor: NDArray[Any]) -> Ints:
    """The order that sorts by `major`, then by `minor`."""
    # Complex numbers sort by both parts, and NumPy's stable sort merges runs that are already in order.
    # On such runs this is several times faster than lexsort.
    keys = np.empty(len(major), np.complex128)
    keys.real, keys.imag = major, minor
    return keys.argsort(kind="stable")
