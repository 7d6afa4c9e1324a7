"""Cutting space into regions of equally many rows, and judging from a sample whether that would pay."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.distributed.boxes import ShardBox
from nearkin.distributed.routing import Router, Visits
from nearkin.distributed.shard import RowBlock
from nearkin.search import Index, Metric
from nearkin.search.metrics.minkowski import Minkowski

# A region with n rows of the sample gets its share of all rows to within about 1 / sqrt(n).
_SAMPLED_FOR_A_SHARD, _FEWEST_FOR_A_SHARD = 512, 64
_MOST_CELLS_SAMPLED = 1 << 24
_N_PROBES = 64
_USUAL_K = 5
_NEAR_RANK, _FAR_RANK = 4, 16
# The share of a query's visits that may remain, for a shuffle to pay. Regions also shorten the visits that
# remain: on 16 normal columns in 8 shards they saved a tenth of the visits, and a third of the search.
_MOST_VISITS_LEFT = 0.95


class Cut(NamedTuple):
    """Parts rows at a `value` of one prepared column. A side that is not cut again is a shard's number.

    Rows at the value itself go to the lower side if their number is below `row`. Identical rows can
    therefore be parted too, and no data makes a region too large.
    """

    column: int
    value: float
    row: int
    lower: "Cut | int"
    upper: "Cut | int"

    def regions(self, prepared: Matrix, numbers: NDArray[Any]) -> Iterator[tuple[int, Ints]]:
        """Each shard that gets any of these rows, with their positions in ascending order."""

        def descend(node: Cut | int, rows: Ints) -> Iterator[tuple[int, Ints]]:
            if not len(rows):
                return
            if isinstance(node, int):
                yield node, rows
                return
            values = prepared[rows, node.column].astype(np.float64)
            is_lower = (values < node.value) | ((values == node.value) & (numbers[rows] < node.row))
            yield from descend(node.lower, rows.compress(is_lower))
            yield from descend(node.upper, rows.compress(~is_lower))

        return descend(self, np.arange(len(prepared)))


def prepared_rows(metric: Metric, rows: NDArray[Any]) -> Matrix:
    """Rows in the space that the metric's boxes are in. Tasks share the metric, so it is not changed."""
    return np.asarray(copy(metric).prepare_rows(rows, 1))


def sample_sizes(lengths: Sequence[int], width: int) -> list[int] | None:
    """How many rows to draw from each partition; or None if no sample of a safe size could guide the cuts."""
    n_shards, n_rows = len(lengths), sum(lengths)
    size = min(_SAMPLED_FOR_A_SHARD * n_shards, _MOST_CELLS_SAMPLED // width)
    if n_shards == 1 or n_rows <= _FAR_RANK or size < _FEWEST_FOR_A_SHARD * n_shards:
        return None
    edges = (edge * min(size, n_rows) // n_rows for edge in accumulate(lengths, initial=0))
    return [stop - start for start, stop in pairwise(edges)]


def draw_sample(block: RowBlock, size: int) -> RowBlock:
    """Random rows of a block, without their targets. They are the same each time."""
    positions = np.random.default_rng(int(block.numbers[0])).choice(len(block.rows), size, replace=False)
    return block._replace(targets=None).take(np.sort(positions))


def plan_cuts(options: dict[str, Any], n_rows: int, *samples: RowBlock) -> Cut | None:
    """Cuts into a region for each partition, given a sample of each; or None if they would save little."""
    drawn = [sample for sample in samples if len(sample.rows)]
    rows, numbers, _ = RowBlock.join(drawn)
    index = Index(rows, **options, method="scan")
    metric = index.metric
    assert isinstance(metric, Minkowski)
    prepared = prepared_rows(metric, rows).astype(np.float64)
    cuts = _cut(prepared, numbers, metric.column_scales(prepared.shape[1]), range(len(samples)))
    assert isinstance(cuts, Cut)

    probes = rows[:: max(len(rows) // _N_PROBES, 1)]
    radii = _likely_radii(index, probes, n_rows)
    partitions = np.split(prepared, np.cumsum([len(sample.rows) for sample in drawn[:-1]], dtype=np.intp))
    regions = [prepared[positions] for _, positions in cuts.regions(prepared, numbers)]
    as_given, if_cut = (_mean_visits(metric, shards, probes, radii) for shards in (partitions, regions))
    return cuts if if_cut <= _MOST_VISITS_LEFT * as_given else None


def _cut(prepared: Floats, numbers: NDArray[Any], scales: Floats, shards: range) -> Cut | int:
    """Share these rows equally among the `shards`, by cutting the widest column and then each side."""
    if len(shards) == 1:
        return shards[0]
    # The middle half of the rows decides, so that outliers and fill values do not. Halves cannot overflow.
    least, low, high, most = np.quantile(prepared / 2, [0, 0.25, 0.75, 1], axis=0, method="lower")
    with np.errstate(over="ignore", invalid="ignore"):
        column = int(np.lexsort([(most - least) * scales, (high - low) * scales])[-1])
    order, n_lower = np.lexsort([numbers, prepared[:, column]]), len(shards) // 2
    lower, upper = np.split(order, [len(order) * n_lower // len(shards)])
    return Cut(
        column,
        float(prepared[upper[0], column]),
        int(numbers[upper[0]]),
        _cut(prepared[lower], numbers[lower], scales, shards[:n_lower]),
        _cut(prepared[upper], numbers[upper], scales, shards[n_lower:]),
    )


def _likely_radii(sample: Index, probes: NDArray[Any], n_rows: int) -> Floats:
    """How far rows of the sample would be from their k-th neighbour among all `n_rows`.

    Where rows fill d dimensions, that distance goes as (k / rows) ** (1 / d). The sample shows the power.
    """
    distances = sample.query(probes, _FAR_RANK + 1)[0]  # each probe finds itself first
    near, far = distances[:, _NEAR_RANK], distances[:, _FAR_RANK]
    if not near.any():
        return near
    growth = np.median(np.log(far[near > 0]) - np.log(near[near > 0]))
    power = growth / np.log(_FAR_RANK / _NEAR_RANK)
    rank_in_sample = min(_USUAL_K * len(sample) / n_rows, _NEAR_RANK)
    return np.asarray(near * (rank_in_sample / _NEAR_RANK) ** power)


def _mean_visits(metric: Metric, shards: Sequence[Floats], probes: NDArray[Any], radii: Floats) -> float:
    """How many shards a query would visit, if these were their prepared rows."""
    router = Router(metric, [ShardBox.around(rows) for rows in shards])
    batch = router.to_homes(probes, "The sample")
    visits = router.to_others(batch, np.arange(len(probes)), radii, range(len(shards)))
    if not isinstance(visits, Visits):
        return len(shards)
    return 1 + sum(map(len, visits.positions.values())) / len(probes)
