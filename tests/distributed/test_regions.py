"""Shards that are regions of space, on a real cluster."""

import os
import signal
from collections import Counter
from contextlib import suppress

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor
from nearkin.distributed import ShardedClassifier, ShardedIndex, ShardedRegressor, shuffling, tasks
from nearkin.distributed.shard import Shard
from tests.distributed.samples import BOXED_METRICS, SHAPES, cut
from tests.platforms import needs_posix

pytestmark = pytest.mark.usefixtures("client")

LENGTHS = [500, 0, 2, 300, 98, 300]


def rows_of_shards(fitted):
    return [future.result()._row_numbers for future in fitted._shards._built.futures]


def was_shuffled(fitted):
    return (np.diff(np.concatenate(rows_of_shards(fitted))) != 1).any()


def assert_is_a_plain_sort(found, X, Q):
    plain = np.abs(Q[:, None].astype(np.float64) - X).cumsum(axis=2)[:, :, -1]
    distances, rows = map(np.asarray, found)
    assert_array_equal(rows, plain.argsort(axis=1, kind="stable")[:, : rows.shape[1]], strict=True)
    assert_array_equal(distances, np.sort(plain, axis=1)[:, : rows.shape[1]])


@pytest.mark.parametrize("shape", SHAPES)
def test_shuffled_rows_keep_their_numbers_and_the_order_of_their_ties(shape):
    X, Q = np.split(SHAPES[shape](np.random.default_rng(0), 1280), [1200])
    Q = np.vstack([Q, Q[:20] * 3.5 - 1])
    index = ShardedIndex(cut(X, LENGTHS), "manhattan")
    assert was_shuffled(index)
    assert [len(rows) for rows in rows_of_shards(index)] == [240] * 5
    for k in (4, 300):  # the second is more than any shard holds
        assert_is_a_plain_sort(index.query(Q, k), X, Q)


@pytest.mark.parametrize("options", BOXED_METRICS.values(), ids=BOXED_METRICS)
def test_every_metric_with_boxes_is_cut_in_its_own_space(options):
    rng = np.random.default_rng(1)
    X, Q = rng.uniform(-1.5, 1.5, (600, 2)), rng.uniform(-1.5, 1.5, (80, 2))
    X[-100:], X[::50], Q[0] = X[:100], 0, 0
    index = ShardedIndex(cut(X, [200] * 3), **options)
    assert was_shuffled(index)
    found, expected = index.query(Q, 6), Index(X, **options).query(Q, 6)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e-12)


@pytest.mark.parametrize(("columns", "metric"), [(40, "euclidean"), (2, "canberra"), (2, "inner_product")])
def test_rows_stay_in_their_partitions_where_space_cannot_prune(columns, metric):
    X, Q = np.split(np.random.default_rng(0).normal(size=(1240, columns)), [1200])
    index = ShardedIndex(cut(X, [300] * 4), metric)
    assert not was_shuffled(index)
    assert_array_equal(index.query(Q, 5), Index(X, metric).query(Q, 5))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_targets_travel_with_their_rows(weights):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 14, (900, 2)), columns=["a", "b"])
    labels, values = rng.choice(["b", "c", "d"], 900).astype(object), rng.normal(size=(900, 2))
    labels[-9:] = "a"
    frame, Q = dd.from_pandas(table, npartitions=4), rng.integers(0, 28, (150, 2)) / 2

    sharded = ShardedClassifier(6, weights=weights, tie_break="nearest").fit(frame, labels)
    single = KNeighborsClassifier(6, weights=weights, tie_break="nearest").fit(table.to_numpy(), labels)
    assert was_shuffled(sharded)
    assert_array_equal(sharded.predict(Q), single.predict(Q))
    assert_allclose(sharded.predict_proba(cut(Q, [149, 0, 1])).compute(), single.predict_proba(Q), atol=1e-12)

    found = ShardedRegressor(6, weights=weights).fit(frame, cut(values, [100, 800])).predict(Q)
    expected = KNeighborsRegressor(6, weights=weights).fit(table.to_numpy(), values).predict(Q)
    assert_allclose(found, expected, atol=1e-12)


def test_several_frames_batches_waves_and_levels_of_merging(monkeypatch):
    monkeypatch.setattr(tasks, "_FIRST_WAVE_IF_PRUNED", 1)
    monkeypatch.setattr(tasks, "_FAN_IN", 2)
    monkeypatch.setattr(shuffling, "_CELLS_IN_A_FRAME", 50)
    rng = np.random.default_rng(0)
    X, Q = rng.integers(0, 20, (420, 2)), rng.integers(0, 20, (4100, 2))
    index = ShardedIndex(cut(X, [60] * 7), "manhattan")
    assert was_shuffled(index)
    assert_is_a_plain_sort(index.query(Q, 9), X, Q)


def start_counting():
    search, counts = Shard.search, Counter()

    def counted(shard, visitors, *arguments):
        counts["visits"] += len(visitors.queries)
        return search(shard, visitors, *arguments)

    counted.search, counted.counts, Shard.search = search, counts, counted


def stop_counting():
    counts, Shard.search = Shard.search.counts, Shard.search.search
    return counts["visits"]


def visits_per_query(client, index, Q):
    client.run(start_counting)
    try:
        np.asarray(index.query(Q, 5)[1])
    finally:
        visits = sum(client.run(stop_counting).values())
    return visits / len(Q)


def test_a_query_visits_only_the_shards_that_can_matter(client):
    rng = np.random.default_rng(0)
    X, Q = rng.random((8000, 2)), rng.random((300, 2))
    index = ShardedIndex(cut(X, [1000] * 8))
    assert 1 < visits_per_query(client, index, Q) < 1.25
    assert 1 < visits_per_query(client, index, cut(Q, [300])) < 1.25
    assert visits_per_query(client, ShardedIndex(cut(X, [1000] * 8), "canberra"), Q) == 8


def test_one_query_makes_tasks_only_for_the_shards_that_it_visits(monkeypatch):
    X = np.random.default_rng(0).random((800, 1))
    index, steps, submit_to = ShardedIndex(cut(X, [100] * 8)), [], tasks.submit_to

    def noting(client, worker, step, *arguments, **options):
        steps.append(step.__name__)
        return submit_to(client, worker, step, *arguments, **options)

    monkeypatch.setattr(tasks, "submit_to", noting)
    assert index.query([[-1]], 1)[1] == X.argmin()
    assert [step for step in steps if step.startswith("search")] == ["search_home"]


def spill_everything(dask_worker):
    while dask_worker.data.fast:
        dask_worker.data.evict()
    return set(dask_worker.data.slow)


def test_spilled_shards_give_the_same_answers(client):
    X, Q = np.split(SHAPES["few distinct rows"](np.random.default_rng(0), 1230), [1200])
    index = ShardedIndex(cut(X, LENGTHS), "manhattan")
    spilled = set().union(*client.run(spill_everything).values())
    assert {future.key for future in index._shards._built.futures} <= spilled
    assert_is_a_plain_sort(index.query(Q, 7), X, Q)


def kill_worker_in(owner, name, marker):
    """On a worker: have the first of the cluster's calls to a function kill its process."""
    function = getattr(owner(), name)

    def deadly(*arguments):
        setattr(owner(), name, function)
        with suppress(FileExistsError):
            marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)

    setattr(owner(), name, deadly)


@needs_posix
@pytest.mark.parametrize(
    ("owner", "name"),
    [(lambda: shuffling, "prepared_rows"), (lambda: Shard, "search")],
    ids=["shuffle", "query"],
)
def test_the_regions_of_a_killed_worker_are_shuffled_again(client, tmp_path, owner, name):
    X, Q = np.split(SHAPES["normal"](np.random.default_rng(0), 1280), [1200])
    client.run(kill_worker_in, owner, name, tmp_path / "killed")
    index = ShardedIndex(cut(X, LENGTHS), "manhattan")
    assert_is_a_plain_sort(index.query(Q, 9), X, Q)
    assert (tmp_path / "killed").exists()
    assert was_shuffled(index)
    assert_is_a_plain_sort(index.query(cut(Q, [80]), 3), X, Q)
    client.wait_for_workers(2, timeout=120)
