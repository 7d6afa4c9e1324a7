import os
import signal
import time
from functools import partial
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from nearkin import Index, InputError, KNeighborsClassifier, KNeighborsRegressor
from nearkin.distributed import ShardedClassifier, ShardedIndex, ShardedRegressor
from tests.commands import run_python
from tests.distributed.samples import cut
from tests.platforms import needs_posix

pytestmark = pytest.mark.usefixtures("client")


def awkward(seed):
    """Rows, perhaps tied or sorted; queries; and partition lengths, of which some are 0 or below k."""
    rng = np.random.default_rng(seed)
    lengths = rng.permutation([0, 1, 2, 200, *rng.integers(0, 40, rng.integers(0, 5))]).tolist()
    X, Q = (
        rng.integers(0, 4, (n, 3)) / 10 if seed % 3 else rng.normal(size=(n, 3)) for n in (sum(lengths), 40)
    )
    return rng, X[np.argsort(X[:, 0])] if seed % 2 else X, Q, lengths


@pytest.mark.parametrize("seed", range(6))
def test_rows_equal_a_plain_sort_for_any_partitioning(seed):
    _, X, Q, lengths = awkward(seed)
    index = ShardedIndex(cut(X, lengths), "manhattan")
    plain = np.abs(Q[:, None] - X).cumsum(axis=2)[:, :, -1]
    for k in (1, 7, len(X)):
        distances, rows = index.query(Q, k)
        assert_array_equal(rows, plain.argsort(axis=1, kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(plain, axis=1)[:, :k])


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "euclidean"},
        {"metric": "sqeuclidean"},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "canberra"},
        {"metric": "minkowski", "p": 3, "w": [1, 0, 2]},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis"},
        {"metric": "SEuclidean"},
    ],
    ids=lambda options: options["metric"],
)
def test_every_metric_measures_as_on_one_machine(options):
    _, X, Q, lengths = awkward(3)
    X[-20:] = X[:20]
    found, expected = ShardedIndex(cut(X, lengths), **options).query(Q, 6), Index(X, **options).query(Q, 6)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_votes_equal_those_on_one_machine(seed):
    rng, X, Q, lengths = awkward(seed)
    labels = rng.choice(["b", "c", "d"], len(X))
    labels[-3:] = "a"  # absent from most partitions, and first in order
    values = rng.normal(size=(len(X), 2) if seed % 2 else len(X))
    weights = ["uniform", "uniform", "distance", "triangular", lambda d: 1 / (1 + d), "uniform"][seed]
    options = {"n_neighbors": 4 + seed, "weights": weights, "p": 1 + seed % 2}
    tie_break = "nearest" if seed == 5 else "first"

    sharded = ShardedClassifier(**options, tie_break=tie_break).fit(cut(X, lengths), cut(labels, lengths))
    single = KNeighborsClassifier(**options, tie_break=tie_break).fit(X, labels)
    assert_array_equal(sharded.classes_, single.classes_)
    assert_array_equal(sharded.predict(Q), single.predict(Q))
    assert_allclose(sharded.predict_proba(Q), single.predict_proba(Q), atol=1e-12)
    assert_array_equal(sharded.kneighbors(Q)[1], single.kneighbors(Q)[1])

    found = ShardedRegressor(**options).fit(cut(X, lengths), values).predict(Q)
    expected = KNeighborsRegressor(**options).fit(X, values).predict(Q)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("order", [1, -1])
def test_rows_in_two_shards_that_tie_but_for_rounding_share_the_vote(order):
    X, y = np.array([[-1.0], [-9.0], [9.0], [1 + 1e-10]])[::order], np.array(list("aabb"))[::order]
    assert_allclose(ShardedClassifier(1).fit(cut(X, [2, 2]), y).predict_proba([[0.0]]), [[0.5, 0.5]])


@pytest.mark.parametrize("metric", ["haversine", "nan_euclidean"])
def test_the_estimators_have_the_drop_ins_own_metrics(metric):
    rng, X, Q, lengths = awkward(3)
    X, Q, y = X[:, :2] / 4, Q[:, :2] / 4, rng.normal(size=len(X))
    if metric == "nan_euclidean":
        X[::3, 0] = Q[::2, 1] = np.nan
    found = ShardedRegressor(metric=metric).fit(cut(X, lengths), y).predict(Q)
    assert_allclose(found, KNeighborsRegressor(metric=metric).fit(X, y).predict(Q), atol=1e-12)


def test_enough_shards_for_several_waves_and_levels_of_merging():
    rng = np.random.default_rng(0)
    X, Q = rng.integers(0, 9, (400, 2)), rng.integers(0, 9, (200, 2))
    found = ShardedIndex(da.from_array(X, (20, 1)), "hamming").query(Q, 25)
    assert_array_equal(found, Index(X, "hamming").query(Q, 25))


def test_frames_match_columns_by_name_and_dask_queries_give_dask_arrays(client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"]).assign(y=rng.choice(["u", "v"], 90))
    frame = dd.from_pandas(table, npartitions=3)
    single = KNeighborsClassifier().fit(table[["a", "b"]], table.y)
    expected = single.predict(table[["a", "b"]])

    model = clone(ShardedClassifier(client=client)).fit(frame, "y")
    assert_array_equal(model.predict(frame[["y", "b", "a"]]).compute(), expected)
    assert_array_equal(model.predict(table[["b", "a"]]), expected)
    assert model.score(frame, frame.y) == single.score(table[["a", "b"]], table.y)
    assert model.predict(table[:0]).shape == (0,)

    model.fit(frame[["a", "b"]], frame.y.repartition(npartitions=2))
    shares = model.predict_proba(cut(table[["a", "b"]].to_numpy(), [50, 0, 40]))
    assert shares.chunks == ((50, 0, 40), (2,))
    assert_allclose(shares.compute(), single.predict_proba(table[["a", "b"]]))


def slow_manhattan(a, b):
    time.sleep(0.002)
    return np.abs(a - b).sum()


def test_shards_stay_where_they_are_even_if_another_worker_is_idle(client):
    busy, idle = client.nthreads()
    parts = client.scatter(np.split(np.arange(80.0)[:, None], 8), workers=[busy], hash=False)
    with dask.annotate(workers=[busy]):
        X = da.concatenate([da.from_delayed(part, (10, 1), float) for part in parts])
        index = ShardedIndex(X, slow_manhattan)
    shards = {future.key for future in index._shards._built.futures}
    assert index.query(np.arange(12.0)[:, None], 11)[1].shape == (12, 11)
    log = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))[idle]
    assert not any(shards & set(transfer["keys"]) for transfer in log)


def manhattan_that_kills_its_worker_once(marker, a, b):
    if a[0] == 0.125 and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return np.abs(a - b).sum()


@needs_posix
def test_a_worker_killed_in_mid_query_changes_nothing(client, tmp_path):
    _, X, Q, lengths = awkward(1)
    Q[-1, 0], marker, before = 0.125, tmp_path / "killed", set(client.run(os.getpid).values())
    index = ShardedIndex(cut(X, lengths), partial(manhattan_that_kills_its_worker_once, marker))
    assert not marker.exists()

    assert_array_equal(index.query(Q, 9), Index(X, "manhattan").query(Q, 9))
    assert int(marker.read_text()) in before
    assert_array_equal(index.query(Q, 3), Index(X, "manhattan").query(Q, 3))
    client.wait_for_workers(2, timeout=120)


def unreadable():
    raise OSError("truncated file")


def test_a_bad_partition_is_named():
    X, y, lengths = np.arange(24.0).reshape(12, 2), np.arange(12.0), [4, 0, 4, 4]
    gappy_X, gappy_y = np.where(X == 19, np.nan, X), np.where(y == 5, np.nan, y)
    with pytest.raises(InputError, match=r"Partition 3 of X: .*NaN at row 1, column 1"):
        ShardedIndex(cut(gappy_X, lengths))
    with pytest.raises(InputError, match=r"Partition 2 of y: Input y .* at row 1"):
        ShardedClassifier().fit(cut(X, lengths), gappy_y)
    with pytest.raises(InputError, match=r"Partition 3 of the queries: .*NaN at row 1"):
        ShardedIndex(cut(X, lengths)).query(cut(gappy_X, lengths))[0].compute()
    broken = da.concatenate([cut(X, [12]), da.from_delayed(dask.delayed(unreadable)(), (3, 2), float)])
    with pytest.raises(InputError, match="Partition 1 of X: OSError: truncated file"):
        ShardedIndex(broken)


def test_targets_cut_in_other_places_are_lined_up_or_refused():
    table = pd.DataFrame({"x": np.arange(10.0), "y": np.arange(10.0)})
    X = dd.from_pandas(table[["x"]], npartitions=2)
    y = dd.from_delayed([dask.delayed(table.y[a:b]) for a, b in pairwise([0, 3, 10])], table.y[:0])
    assert_array_equal(ShardedRegressor(1).fit(X, y).predict(table), table.y)
    with pytest.raises(InputError, match="X has 10 rows, but y has 9"):
        ShardedRegressor(1).fit(X, table.y[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ShardedIndex(X.compute()), "not a Dask DataFrame"),
        (lambda X: ShardedIndex(X[:0]), "no rows"),
        (lambda X: ShardedIndex(X, "nearest"), "no metric 'nearest'"),
        (lambda X: ShardedIndex(X).query([[0, 0]], 7), "only 6 rows"),
        (lambda X: ShardedIndex(X).query([[0]]), "have 1 columns"),
        (lambda X: ShardedRegressor(7).fit(X, X[:, 0]).predict([[0, 0]]), "only 6 rows"),
        (lambda X: ShardedRegressor().fit(X, "y"), "no column 'y'"),
        (lambda X: ShardedRegressor().fit(X, None), "requires y"),
        (
            lambda X: ShardedRegressor(weights=np.zeros_like).fit(X, X[:, 0]).predict([[0, 0]]),
            "weights function",
        ),
        (lambda X: ShardedClassifier().fit(X, X), "several columns"),
        (lambda X: ShardedClassifier(metric="precomputed").fit(X, X[:, 0]), "cannot be sharded"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(cut(np.arange(12.0).reshape(6, 2), [3, 3]))


def test_a_client_that_is_not_the_default_one(client):
    program = """
import sys, dask.array as da, numpy as np
from distributed import Client
from nearkin.distributed import ShardedIndex, ShardedRegressor
X = np.arange(40.0).reshape(20, 2) ** 2
with Client(sys.argv[1], set_as_default=False) as client:
    rows = da.from_array(X, (7, 2))
    index = ShardedIndex(rows, "seuclidean", client=client)
    print(index.query(X[3:5], 1)[1].tolist(), index.query(rows, 1)[1].compute().sum())
    print(ShardedRegressor(1, client=client).fit(rows, rows[:, 0]).score(rows, rows[:, 0]))
"""
    done = run_python("-c", program, client.scheduler.address)
    assert done.stdout.split("\n")[:2] == ["[[3], [4]] 190", "1.0"], done.stderr
