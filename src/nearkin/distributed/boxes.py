"""The shards' bounding boxes, in a tree that finds a query's home and the other shards within its reach."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Bools, Floats, Ints, Matrix
from nearkin.search.metrics.minkowski import Minkowski

_MOST_OVERLAP = 0.5  # of the two halves of the shards; with rows dealt at random it is nearly 1
# A gap in one column rounds otherwise than a distance does, and the power of a tiny gap may round to 0.
_RELATIVE_SLACK, _ABSOLUTE_SLACK = 1e-9, 1e-20


class ShardBox(NamedTuple):
    """The range of each column of a shard's prepared rows."""

    low: Floats
    high: Floats

    @classmethod
    def around(cls, prepared: Matrix) -> "ShardBox":
        return cls(prepared.min(axis=0).astype(np.float64), prepared.max(axis=0).astype(np.float64))


class _Wall(NamedTuple):
    """A value in one column. All the rows of some shards are at or above it (`side` 1), or below (-1)."""

    column: int
    value: float
    side: int


class _Fork(NamedTuple):
    """Some shards in two halves, with the wall that each lies beyond. A half of one shard is its number."""

    lower: "_Fork | int"
    upper: "_Fork | int"
    lower_wall: _Wall
    upper_wall: _Wall


class BoxTree:
    """A binary tree over the boxes of two or more shards. Its methods take prepared queries.

    Only the boxes decide what can be skipped, so it is right however the rows came to be in their shards.
    """

    def __init__(self, metric: Minkowski, boxes: Sequence[ShardBox]) -> None:
        self._metric, self._boxes = metric, boxes
        self._lows, self._highs = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
        self._scales = metric.column_scales(self._lows.shape[1])
        self._walls_around: dict[int, list[_Wall]] = {}
        self._root = self._grow(np.arange(len(boxes)), [])

    @property
    def separates(self) -> bool:
        """Whether the boxes differ enough that it pays to look at them."""
        return self._halves(np.arange(len(self._boxes)))[-1] < _MOST_OVERLAP

    def homes(self, queries: Matrix) -> dict[int, Ints]:
        """For each shard, the queries that lie on its side of every fork."""

        def descend(node: _Fork | int, asked: Ints) -> Iterator[tuple[int, Ints]]:
            if isinstance(node, int):
                yield node, asked
            elif len(asked):
                middle = node.lower_wall.value / 2 + node.upper_wall.value / 2
                is_lower = queries[:, node.lower_wall.column][asked].astype(np.float64) <= middle
                yield from descend(node.lower, asked.compress(is_lower))
                yield from descend(node.upper, asked.compress(~is_lower))

        return dict(descend(self._root, np.arange(len(queries))))

    def may_leave(self, home: int, queries: Matrix, radii: Floats) -> Bools:
        """Mark the queries that may have a row of another shard than `home` within their radius."""
        reach, leaving = self._reach(radii), np.zeros(len(queries), np.bool_)
        for wall in self._walls_around[home]:
            leaving |= self._reaches(wall, queries[:, wall.column], reach)
        return leaving

    def reached(self, queries: Matrix, radii: Floats, homes: Ints, shards: range) -> dict[int, Ints]:
        """For each of these `shards`, the queries from other homes that have its box within their radius."""
        reach = self._reach(radii)

        def descend(node: _Fork | int, asked: Ints) -> Iterator[tuple[int, Ints]]:
            if not len(asked):
                return
            if isinstance(node, _Fork):
                values, its_reach = queries[:, node.lower_wall.column][asked], reach[asked]
                for half, wall in (node.lower, node.lower_wall), (node.upper, node.upper_wall):
                    yield from descend(half, asked.compress(self._reaches(wall, values, its_reach)))
            elif node in shards:
                asked = asked.compress(homes[asked] != node)
                distances = self._metric.distances_to_box(queries.take(asked, axis=0), *self._boxes[node])
                yield node, asked.compress(distances <= self._metric.to_reported(reach[asked]))

        return dict(descend(self._root, np.arange(len(queries))))

    def _reach(self, radii: Floats) -> Floats:
        """At least the widest scaled gap in one column that a row within each radius can have."""
        return self._metric.from_reported(radii) * (1 + _RELATIVE_SLACK) + _ABSOLUTE_SLACK

    def _reaches(self, wall: _Wall, values: Matrix, reach: Floats) -> Bools:
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = np.subtract(wall.value, values, dtype=np.float64)
            gaps *= wall.side * self._scales[wall.column]
        return ~(gaps > reach)  # a NaN rules nothing out

    def _grow(self, shards: Ints, walls: list[_Wall]) -> _Fork | int:
        """The tree of these shards. All the other shards lie beyond the `walls`."""
        if len(shards) == 1:
            self._walls_around[int(shards[0])] = walls
            return int(shards[0])
        lower, upper, column, _ = self._halves(shards)
        lower_wall = _Wall(column, float(self._highs[lower, column].max()), -1)
        upper_wall = _Wall(column, float(self._lows[upper, column].min()), 1)
        halves = self._grow(lower, [*walls, upper_wall]), self._grow(upper, [*walls, lower_wall])
        return _Fork(*halves, lower_wall, upper_wall)

    def _halves(self, shards: Ints) -> tuple[Ints, Ints, int, float]:
        """The lower and upper half of the shards in the column where those overlap least, and that column.

        Last comes the overlap, as a share of the narrower half's range.
        """
        lows, highs = self._lows[shards] / 2, self._highs[shards] / 2  # halved, so that no sum overflows
        order, middle = (lows + highs).argsort(axis=0, kind="stable"), len(shards) // 2
        lows, highs = np.take_along_axis(lows, order, 0), np.take_along_axis(highs, order, 0)
        lower = ShardBox(lows[:middle].min(axis=0), highs[:middle].max(axis=0))
        upper = ShardBox(lows[middle:].min(axis=0), highs[middle:].max(axis=0))
        overlaps = np.maximum(lower.high - upper.low, 0)
        narrower = np.minimum(lower.high - lower.low, upper.high - upper.low)
        shares = np.divide(overlaps, np.maximum(narrower, overlaps), out=overlaps, where=overlaps > 0)
        is_constant = lows.min(axis=0) == highs.max(axis=0)
        shares[is_constant | (self._scales == 0)] = 1
        column = int(shares.argmin())
        return shards[order[:middle, column]], shards[order[middle:, column]], column, float(shares[column])
