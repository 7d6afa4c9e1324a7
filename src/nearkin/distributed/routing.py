"""Which shards must search which queries."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, as_numbers, starts_of
from nearkin.distributed.boxes import BoxTree, ShardBox
from nearkin.errors import within
from nearkin.search import Metric
from nearkin.search.metrics.minkowski import Minkowski


class Visitors(NamedTuple):
    """Some queries of a batch, their numbers in it, and how far to search from each, if there is a limit."""

    queries: NDArray[Any]
    numbers: Ints
    radii: Floats | None

    def take(self, positions: Ints | slice) -> "Visitors":
        radii = None if self.radii is None else self.radii[positions]
        if isinstance(positions, slice):
            return Visitors(self.queries[positions], self.numbers[positions], radii)
        return Visitors(self.queries.take(positions, axis=0), self.numbers[positions], radii)


class Visits(NamedTuple):
    """Queries on their way to shards. `positions` picks out the `visitors` of each shard that has any."""

    visitors: Visitors
    positions: dict[int, Any]

    def shards(self) -> set[int]:
        return set(self.positions)

    def to_shard(self, shard: int) -> Visitors | None:
        return self.visitors.take(self.positions[shard]) if shard in self.positions else None

    def only_to(self, shards: Iterable[int]) -> "Visits":
        """What a worker with these shards must be sent: their visitors or, if that is less, all just once."""
        positions = {shard: self.positions[shard] for shard in shards if shard in self.positions}
        edges = starts_of(np.array([len(some) for some in positions.values()], np.intp))
        if edges[-1] > len(self.visitors.numbers):
            return Visits(self.visitors, positions)
        taken = self.visitors.take(np.concatenate([np.arange(0), *positions.values()]))
        return Visits(
            taken, {shard: slice(*span) for shard, span in zip(positions, pairwise(edges), strict=True)}
        )


class Broadcast(NamedTuple):
    """Queries that go to every shard but their home. It stands in for `Visits` where no box is of help."""

    visitors: Visitors
    homes: Ints

    def to_shard(self, shard: int) -> Visitors:
        return self.visitors.take(np.flatnonzero(self.homes != shard))


class Router:
    """Sends each query to a home shard, which searches it first, and then to the others that can matter.

    `metric` is prepared as every shard's is. `boxes` has one for each shard, or None if the metric has none.
    """

    def __init__(self, metric: Metric, boxes: Sequence[ShardBox | None]) -> None:
        self._metric, self._n_shards = metric, len(boxes)
        self._tree = None
        if isinstance(metric, Minkowski) and len(boxes) > 1:
            tree = BoxTree(metric, [box for box in boxes if box is not None])
            self._tree = tree if tree.separates else None

    @property
    def prunes(self) -> bool:
        """Whether a query may skip shards."""
        return self._tree is not None

    def to_homes(self, partition: Any, name: str) -> Visits:
        """Check a batch of queries, which an error calls `name`, and give each one home."""
        with within(name):
            queries = as_numbers(partition, "it")
            prepared = self._metric.prepare_queries(queries, 1)
        numbers = np.arange(len(queries))
        if self._tree is None:
            homes = dict(enumerate(np.array_split(numbers, self._n_shards)))
        else:
            homes = self._tree.homes(prepared)
        return _visits(Visitors(queries, numbers, None), homes)

    def may_leave(self, home: int, queries: NDArray[Any], radii: Floats) -> Bools:
        """Mark the queries for which another shard than their `home` may have a row within their radius."""
        if self._tree is None:
            return np.full(len(queries), self._n_shards > 1)
        return self._tree.may_leave(home, self._metric.prepare_queries(queries, 1), radii)

    def to_others(self, batch: Visits, numbers: Ints, radii: Floats, shards: range) -> Visits | Broadcast:
        """Send these queries of a batch, which have been to their homes, on to some of the `shards`."""
        homes = np.empty(len(batch.visitors.numbers), np.intp)
        for shard, positions in batch.positions.items():
            homes[positions] = shard
        visitors, homes = batch.visitors.take(numbers)._replace(radii=radii), homes[numbers]
        if self._tree is None:
            return Broadcast(visitors, homes)
        prepared = self._metric.prepare_queries(visitors.queries, 1)
        return _visits(visitors, self._tree.reached(prepared, radii, homes, shards))


def _visits(visitors: Visitors, positions: dict[int, Ints]) -> Visits:
    return Visits(visitors, {shard: some for shard, some in positions.items() if len(some)})
