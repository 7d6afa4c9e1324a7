"""Rows that one worker holds: as a block while the shards are built, and then as a shard that is searched."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.distributed.boxes import ShardBox
from nearkin.distributed.merging import ShardAnswer
from nearkin.distributed.routing import Visitors
from nearkin.search import Index
from nearkin.vote import Predictor, Targets, Weighting


class RowBlock(NamedTuple):
    """Some rows as they were given, with their global row numbers, which ascend, and their targets if any."""

    rows: NDArray[Any]
    numbers: NDArray[Any]
    targets: Targets | None

    @staticmethod
    def join(blocks: Sequence["RowBlock"]) -> "RowBlock":
        """The rows of blocks whose ranges of row numbers do not overlap, in the order of those numbers."""
        rows, numbers, targets = zip(*sorted(blocks, key=lambda block: int(block.numbers[0])), strict=True)
        joined = targets[0]
        if joined is not None:
            joined = joined._replace(values=np.concatenate([some.values for some in targets]))
        return RowBlock(np.concatenate(rows), np.concatenate(numbers), joined)

    def take(self, positions: Ints) -> "RowBlock":
        targets = self.targets
        if targets is not None:
            targets = targets._replace(values=targets.values[positions])
        return RowBlock(self.rows.take(positions, axis=0), self.numbers[positions], targets)


class Shard:
    """An `Index` of a block of rows and, if they have targets, a `Predictor` on it.

    Its rows are in the order of their global numbers, so its own rule for ties is that of the whole.
    """

    def __init__(self, block: RowBlock, options: dict[str, Any]) -> None:
        self._index = index = Index(block.rows, **options)
        self._row_numbers = block.numbers
        self._predictor = None if block.targets is None else Predictor(index, block.targets, Weighting(k=1))
        self.box = ShardBox.around(index.unique_rows.vectors) if index.metric.has_boxes else None

    def __len__(self) -> int:
        return len(self._index)

    def __sizeof__(self) -> int:
        """What Dask weighs in spilling or moving a shard: rows, a tree as large, numbers and any tallies."""
        tallies = 0 if self._predictor is None else 32 * len(self)
        return 2 * int(self._index.unique_rows.vectors.nbytes) + self._row_numbers.nbytes + tallies

    def search(self, visitors: Visitors, k: int, votes: bool) -> ShardAnswer:
        """Each query's `k` nearest rows within its radius or, for `votes`, their targets with all ties."""
        answer = (self._votes if votes else self._rows)(visitors, min(k, len(self)))
        if visitors.radii is None:
            return answer
        has_entries = answer.lengths > 0
        return answer._replace(queries=answer.queries[has_entries], lengths=answer.lengths[has_entries])

    def _rows(self, visitors: Visitors, k: int) -> ShardAnswer:
        if visitors.radii is None:
            distances, rows = self._index.query(visitors.queries, k)
            distances, rows, lengths = distances.ravel(), rows.ravel(), np.full(len(rows), k)
        else:
            found = self._index.neighbours(visitors.queries, k=k, radius=visitors.radii).single_rows(k)
            distances, rows, lengths = found.distances, found.rows, found.lengths
        return ShardAnswer(visitors.numbers, lengths, distances, self._row_numbers.take(rows), None)

    def _votes(self, visitors: Visitors, k: int) -> ShardAnswer:
        assert self._predictor is not None
        vote = self._predictor.with_weighting(Weighting(k)).vote(visitors.queries, radius=visitors.radii)
        found, (entries, values, counts) = vote.neighbours, vote.targets_by_entry()
        if isinstance(entries, slice):
            return ShardAnswer(visitors.numbers, found.lengths, found.distances, values, counts)
        order = entries.argsort(kind="stable")  # an entry's further classes come last
        lengths = np.bincount(found.queries[entries], minlength=found.n_queries)
        return ShardAnswer(
            visitors.numbers, lengths, found.distances[entries[order]], values[order], counts[order]
        )
