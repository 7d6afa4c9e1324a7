"""Runs of rows that are indexed apart, so that adding rows costs a logarithmic number of re-indexings."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Bools, Floats, Ints, Matrix
from nearkin.search.deduplication import deduplicate
from nearkin.search.engines.choice import Engines
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.neighbours import Neighbours
from nearkin.search.numbering import Numbering
from nearkin.search.unique_rows import UniqueRows
from nearkin.search.unit_rows import some_rows, stacked

_RATIO = 8  # each segment has at least this many times the rows of the next
_SMALLEST = 512  # fewer rows than this are indexed again faster than a second segment is searched
_MOST_HIDDEN = 1 / 4  # of the stored rows; beyond this share, those that were removed are dropped


class _Masked(NamedTuple):
    """The unique rows under a mask, and the caller's own array if that was read-only."""

    rows: UniqueRows
    read_only_mask: Bools | None

    def is_known_by(self, where: Any) -> bool:
        """Whether `where` is this mask for sure, without reading it."""
        mask = self.read_only_mask
        return mask is not None and where is mask and not mask.flags.writeable


class Segment:
    """Consecutive rows of an index, with the metric as prepared on them and the engines that search them.

    Its rows never change. Duplicates are grouped when that is first needed, and engines are made for the
    unique rows only, so none is ever discarded. Threads that race arrive at the same numbering.
    """

    def __init__(self, metric: Metric, vectors: Any, given: Any, method: str) -> None:
        """`given` is a copy of the rows before they were prepared, or None."""
        self.metric, self.method, self.n_rows = metric, method, int(vectors.shape[0])
        self._given = given
        # One attribute holds either form, so that no thread can see half of the change.
        self._stored: Any | tuple[UniqueRows, Engines] = vectors
        self._searched = False
        self._last_masked: _Masked | None = None

    @classmethod
    def of(cls, X: Any, metric: Metric, method: str, keep_rows: bool, n_jobs: int | None) -> "Segment":
        """Check and prepare the rows `X`. The segment takes the metric for its own."""
        vectors = metric.prepare_rows(X, n_jobs)
        # Merging prepares rows again from their given values, unless prepared rows can simply be stacked.
        needs_copy = not metric.keeps_values and (keep_rows or not metric.stateless)
        return cls(metric, vectors, X.copy() if needs_copy else None, method)

    def followed_by(self, X: Any, n_jobs: int | None) -> "Segment":
        """A segment of other rows that measures as this one does."""
        return Segment.of(X, copy(self.metric), self.method, self._given is not None, n_jobs)

    @staticmethod
    def merge(parts: Sequence["Segment"], n_jobs: int | None, where: Bools | None = None) -> "Segment":
        """One segment of all their rows, or of those that `where` marks."""
        first = parts[0]
        rows = stacked([part.given_rows() if first.has_given_rows else part.vectors() for part in parts])
        if where is not None:
            rows = some_rows(rows, np.flatnonzero(where))
        return (
            first.followed_by(rows, n_jobs)
            if first.has_given_rows
            else Segment(first.metric, rows, None, first.method)
        )

    @property
    def has_given_rows(self) -> bool:
        return self._given is not None or self.metric.keeps_values

    def given_rows(self) -> Any:
        """The rows as they were given, if `has_given_rows`. They may be the segment's own."""
        return self.vectors() if self._given is None else self._given

    def searchable(self, where: Bools | None = None) -> tuple[UniqueRows, Engines]:
        """The unique rows, counting only those that `where` marks, and the engines that search them."""
        stored = self._stored
        if not isinstance(stored, tuple):
            unique = deduplicate(stored) if self.metric.rows_are_vectors else UniqueRows(stored)
            self._stored = stored = unique, Engines(self.metric, unique.vectors, self.method)
        unique, engines = stored
        return unique if where is None else self._under_mask(unique, where), engines

    def group_as(self, unique: UniqueRows) -> Engines:
        """Take `unique` as the grouping of the rows, before any search. Returns the engines for it."""
        engines = Engines(self.metric, unique.vectors, self.method)
        self._stored = unique, engines
        return engines

    def _under_mask(self, unique: UniqueRows, where: Bools) -> UniqueRows:
        """`unique.only(where)`. A repeated mask gives the same object, by which the engines know it."""
        last = self._last_masked
        if last is not None and last.is_known_by(where):
            return last.rows
        masked = last.rows if last is not None and last.rows.has_mask(where) else unique.only(where)
        read_only = not where.flags.writeable and where.base is None  # a view can change through its base
        self._last_masked = _Masked(masked, where if read_only else None)
        return masked

    def searchable_for_one(self) -> tuple[UniqueRows, Engines]:
        """One-row shortcut: a segment's very first query is scanned as it stands.

        Grouping duplicates would cost as much as several scans, and there may be no second query.
        """
        stored = self._stored
        scans_cheaply = self.method == "auto" and isinstance(self.metric, Minkowski)
        if self._searched or isinstance(stored, tuple) or not scans_cheaply:
            return self.searchable()
        self._searched = True
        return UniqueRows(stored), Engines(self.metric, stored, "scan")

    def nearest_to_one(self, query: Matrix, k: int, where: Any, radius: float) -> tuple[Ints, Floats] | None:
        """One-row shortcut: the `k` nearest rows or, if k is 0, all within `radius`; and their distances."""
        stored = self._stored
        if not isinstance(stored, tuple):
            return None
        unique: UniqueRows = stored[0]
        engines: Engines = stored[1]
        if where is None and not unique.has_duplicates:
            return engines.nearest_to_one(query, k, False, None, radius)
        found = self._unique_rows_nearest(query, k, False, where, radius)
        if found is None or not unique.has_duplicates:
            return found
        listed = Neighbours.of_one(*found, unique).single_rows(k or None)
        return listed.rows, listed.distances

    def neighbours_of_one(self, query: Matrix, k: int, where: Any) -> Neighbours | None:
        """One-row shortcut: the `k` nearest rows, and those tied with the k-th."""
        found = self._unique_rows_nearest(query, k, True, where, np.inf)
        if found is None:
            return None
        unique: UniqueRows = self._stored[0]
        neighbours = Neighbours.of_one(*found, unique)
        return neighbours.nearest(k) if unique.has_duplicates else neighbours

    def _unique_rows_nearest(
        self, query: Matrix, k: int, ties: bool, where: Any, radius: float
    ) -> tuple[Ints, Floats] | None:
        """See `Engines.nearest_to_one`.

        The only mask that it serves is the read-only one of the last masked search, and not among duplicates.
        """
        stored = self._stored
        if not isinstance(stored, tuple):
            return None
        unique: UniqueRows = stored[0]
        engines: Engines = stored[1]
        if where is None:
            return engines.nearest_to_one(
                query, min(k, len(unique)) if unique.has_duplicates else k, ties, None, radius
            )
        last = self._last_masked
        if unique.has_duplicates or last is None or not last.is_known_by(where) or last.rows.n_allowed < k:
            return None
        return engines.nearest_to_one(query, k, ties, last.rows.allowed, radius)

    def vectors(self) -> Any:
        """The prepared rows."""
        stored = self._stored
        return stored[0].vector_of_each_row() if isinstance(stored, tuple) else stored


class Segments:
    """A snapshot of an index's rows, as segments that are as a rule each much shorter than the one before.

    Its rows, their places and their numbers never change: adding or removing rows makes another snapshot,
    which shares the segments. Only their division does, when `whole` puts one segment in place of all.

    Attributes
    ----------
    n_rows
        How many rows are stored, removed ones included.
    """

    def __init__(self, parts: Sequence[Segment], numbering: Numbering, cost_so_far: int = 0) -> None:
        self.parts, self.numbering, self.n_rows = tuple(parts), numbering, numbering.n_places
        self._cost_so_far = cost_so_far

    def with_segment(self, new: Segment, n_jobs: int | None) -> "Segments":
        """A snapshot with the rows of `new` after these, in which short segments have been merged."""
        parts = [*self.parts, new]
        while len(parts) > 1 and parts[-2].n_rows < max(_RATIO * parts[-1].n_rows, _SMALLEST):
            parts[-2:] = [Segment.merge(parts[-2:], n_jobs)]
        numbering = self.numbering.with_places(new.n_rows)
        grown = Segments(parts, numbering, self._cost_so_far if len(parts) > 1 else 0)
        return grown._compacted_if_due(n_jobs)

    def without(self, places: Ints, n_jobs: int | None) -> "Segments":
        """A snapshot in which the rows in these places have been removed."""
        thinned = Segments(self.parts, self.numbering.without(places), self._cost_so_far)
        return thinned._compacted_if_due(n_jobs)

    def compacted(self, n_jobs: int | None) -> "Segments":
        """A snapshot that stores no removed row. If all have gone they stay, since no segment is empty."""
        numbering = self.numbering
        if not numbering.n_hidden or not numbering.n_rows:
            return self
        kept = Segment.merge(self.parts, n_jobs, numbering.live)
        return Segments([kept], Numbering.of(numbering.live_numbers(), numbering.next_number))

    def _compacted_if_due(self, n_jobs: int | None) -> "Segments":
        # A metric that is estimated from the rows must not count those that were removed.
        most_hidden = 0 if self.parts[0].metric.learned else _MOST_HIDDEN * self.n_rows
        return self.compacted(n_jobs) if self.numbering.n_hidden > most_hidden else self

    def whole(self, n_jobs: int | None) -> Segment:
        """One segment of all the rows."""
        parts = self.parts
        if len(parts) > 1:
            self.parts = parts = (Segment.merge(parts, n_jobs),)
            self._cost_so_far = 0
        return parts[0]

    def can_afford(self, cost: int) -> bool:
        """Note a cost of searching the segments apart, in rows indexed. False once merging is cheaper."""
        self._cost_so_far += cost
        return self._cost_so_far <= self.n_rows
