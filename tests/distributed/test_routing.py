"""Cuts and routing, without a cluster, so that many shards and many samples are cheap."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index
from nearkin.distributed.boxes import ShardBox
from nearkin.distributed.cuts import draw_sample, plan_cuts, prepared_rows, sample_sizes
from nearkin.distributed.routing import Router
from nearkin.distributed.shard import RowBlock
from tests.distributed.samples import BOXED_METRICS, SHAPES


def planned(X, n_shards, **options):
    """The rows of each region that a fit would make of equal partitions, or None if it would keep those."""
    blocks = [RowBlock(X[rows], rows, None) for rows in np.array_split(np.arange(len(X)), n_shards)]
    sizes = sample_sizes([len(block.rows) for block in blocks], X.shape[1])
    cuts = plan_cuts(options, len(X), *map(draw_sample, blocks, sizes))
    prepared = prepared_rows(Index(X[:1], **options).metric, X)
    return cuts and [rows for _, rows in cuts.regions(prepared, np.arange(len(X)))]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_shards", [5, 37])
def test_regions_hold_every_row_once_and_about_equally_many(shape, n_shards):
    X = SHAPES[shape](np.random.default_rng(n_shards), 60_000)
    regions = planned(X, n_shards)
    assert len(regions) == n_shards
    assert_array_equal(np.sort(np.concatenate(regions)), np.arange(len(X)))
    assert max(map(len, regions)) < 1.2 * len(X) / n_shards


def test_rows_are_moved_only_if_queries_would_then_skip_more_shards():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(size=(20_000, 3)), rng.normal(size=(20_000, 40))
    assert planned(wide, 8) is None
    assert planned(np.ones_like(narrow), 8) is None
    assert planned(np.sort(narrow[:, :1], axis=0), 8) is None  # partitions that are regions already
    assert planned(narrow @ wide[:3], 8) is not None  # wide rows that fill only three dimensions
    assert planned(wide, 8, w=np.arange(40) > 37) is not None


def test_the_sample_has_a_bounded_size():
    assert sum(sample_sizes([10**6] * 1000, 8)) == 512_000
    assert sum(sample_sizes([10**6] * 1000, 128)) * 128 <= 2**24
    assert sample_sizes([10**6] * 1000, 1536) is None


@pytest.mark.parametrize("options", BOXED_METRICS.values(), ids=BOXED_METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_a_query_is_sent_to_every_shard_that_has_a_row_within_its_radius(options, seed):
    """The radius is exactly some row's distance, and on a grid many rows lie on the faces of their boxes."""
    rng = np.random.default_rng(seed)
    scale = [1 / 7, 1 / 7, 1e-161, 1e-12][seed]
    X, Q = (rng.integers(-9, 10, (n, 2)) * scale for n in (120, 200))
    Q = Q.astype(np.float32) if seed == 1 else Q
    if options["metric"] in ("seuclidean", "mahalanobis"):
        options = options | {"V": [2, 3] if options["metric"] == "seuclidean" else [[2, 1], [1, 3]]}
    index = Index(X, **options, method="scan")
    prepared = prepared_rows(index.metric, X)
    shard_of_row = prepared[:, 1].argsort(kind="stable").argsort() // 10
    metric = Index(np.ones((1, 2)), **options).metric
    metric = index.metric if options["metric"] == "mahalanobis" else metric  # which has its own centre
    router = Router(metric, [ShardBox.around(prepared[shard_of_row == shard]) for shard in range(12)])
    assert router.prunes

    distances, rows = index.query(Q, len(X))
    radii = distances[np.arange(len(Q)), rng.integers(0, 6, len(Q))]
    needed = {
        (query, shard_of_row[rows[query, rank]]) for query, rank in np.argwhere(distances <= radii[:, None])
    }
    batch = router.to_homes(Q, "Q")
    assert_array_equal(np.sort(np.concatenate(list(batch.positions.values()))), np.arange(len(Q)))
    leaving = np.concatenate(
        [asked[router.may_leave(home, Q[asked], radii[asked])] for home, asked in batch.positions.items()]
    )
    visits = router.to_others(batch, leaving, radii[leaving], range(12))
    made = [
        (query, shard)
        for stage in (batch, visits)
        for shard in stage.shards()
        for query in stage.only_to([shard, 0]).to_shard(shard).numbers
    ]
    assert len(made) == len(set(made))
    assert needed <= set(made)
