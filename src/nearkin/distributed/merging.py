"""What shards send back for a batch of queries, and how their answers merge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, starts_of
from nearkin.search import Neighbours, tie_limit


class ShardAnswer(NamedTuple):
    """The neighbours of some queries of a batch, as they travel between workers.

    Attributes
    ----------
    queries, lengths
        Each query's number in the batch, and how many entries it has: one or more.
    distances
        For each entry. A query's entries follow one another, nearest first.
    values, counts
        In a search for rows, global row numbers and None. In a vote, an entry stands for `counts` identical
        rows, and `values` holds their class code or mean target.
    """

    queries: Ints
    lengths: Ints
    distances: Floats
    values: NDArray[Any]
    counts: Ints | None

    @staticmethod
    def join(answers: Sequence["ShardAnswer"]) -> "ShardAnswer":
        """The queries of one answer after those of another."""
        fields: list[Any] = [
            None if parts[0] is None else np.concatenate(parts) for parts in zip(*answers, strict=True)
        ]
        return ShardAnswer(*fields)

    def keep(self, queries: Bools) -> "ShardAnswer":
        """Only the queries that the mask marks."""
        if queries.all():
            return self
        entries = queries.repeat(self.lengths)
        counts = None if self.counts is None else self.counts[entries]
        return ShardAnswer(
            self.queries[queries],
            self.lengths[queries],
            self.distances[entries],
            self.values[entries],
            counts,
        )

    def radii(self, k: int) -> Floats:
        """How far from each query a row can be and still matter: to its farthest so far, once it has `k`."""
        starts = starts_of(self.lengths)
        n_found = self.lengths if self.counts is None else np.diff(starts_of(self.counts)[starts])
        radii = tie_limit(self.distances[starts[1:] - 1])
        radii[n_found < k] = np.inf
        return radii

    def neighbours(self) -> Neighbours:
        """The entries of a vote, each numbered by its position."""
        assert self.counts is not None
        return Neighbours(starts_of(self.lengths), np.arange(len(self.counts)), self.counts, self.distances)


def merge(k: int, *answers: ShardAnswer | None) -> ShardAnswer | None:
    """Each query's first `k` rows by (distance, row) or, in a vote, its `k` nearest with all their ties.

    None is the answer of a shard that was asked nothing. What this drops from some answers it would also drop
    from all of them, so any tree of merges agrees.
    """
    given = [answer for answer in answers if answer is not None]
    if len(given) < 2:
        return given[0] if given else None
    joined = ShardAnswer.join(given)
    is_repeated = np.bincount(joined.queries)[joined.queries] > 1
    return ShardAnswer.join([joined.keep(~is_repeated), _nearest(k, joined.keep(is_repeated))])


def _nearest(k: int, answer: ShardAnswer) -> ShardAnswer:
    """One list for each query of an answer that has several."""
    queries, positions = np.unique(answer.queries, return_inverse=True)
    owners = positions.repeat(answer.lengths)
    if answer.counts is None:
        found = Neighbours.from_entries(len(queries), owners, answer.values, answer.distances).first(k)
        return ShardAnswer(queries, found.lengths, found.distances, found.unique_rows, None)
    entries = np.arange(len(owners))
    found = Neighbours.from_entries(len(queries), owners, entries, answer.distances, answer.counts).nearest(k)
    return ShardAnswer(
        queries, found.lengths, found.distances, answer.values[found.unique_rows], found.counts
    )
