"""The savings on jobs of about a millisecond change no decision and lose no query."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.search.engines import slabs
from nearkin.search.engines.tree.byte_grid import byte_grid
from nearkin.search.engines.tree.engine import _one_task_each
from nearkin.search.engines.tree.worker import MOST_QUERIES
from nearkin.search.kernels.duplicates import first_rows


def test_the_quick_look_for_fill_values_passes_over_none(monkeypatch):
    quick_look, outcomes = slabs._too_spread_for_gaps, set()
    monkeypatch.setattr(slabs, "_too_spread_for_gaps", lambda *_: False)
    for seed in range(400):
        rng = np.random.default_rng(seed)
        width = rng.choice([3, 12])
        X, scales = rng.random((128, width)), rng.choice([1.0, 3.0], width)
        far = rng.uniform(10, 200) * (1 if width == 12 else 1000)
        X[: rng.integers(1, 64), rng.integers(width)] = far * rng.choice([-1, 1])
        X[:, -1] = np.where(rng.random(128) < 0.5, far, -far) if seed % 2 else X[:, -1]
        outcomes.add((quick_look(X, scales, far), slabs.slabs_for(X, scales, far) is None))
    assert outcomes == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize("threads", [1, 2, 3, 64])
def test_one_task_each_covers_every_query_once(threads):
    for count in 16, 17, 999, MOST_QUERIES * threads:
        for head_start in 0.1, 30, 700:
            tasks = _one_task_each(count, threads, head_start)
            assert_array_equal(np.concatenate([np.arange(count)[task] for task in tasks]), np.arange(count))
            assert all(0 < task.stop - task.start <= MOST_QUERIES for task in tasks)
            assert len(tasks) <= threads or count == MOST_QUERIES * threads


@pytest.mark.parametrize("width", [1, 33, 70])
def test_the_byte_grid_holds_97_rows_in_100_whatever_one_cell_is(width):
    rng = np.random.default_rng(width)
    sample, scales = rng.exponential(size=(128, width)), rng.uniform(1, 2, width)
    sample[0, 0] = 1e30
    mean = np.sort(sample, axis=0)[1:-1].mean(axis=0)
    grid = byte_grid(sample, np.sort(sample, axis=0)[64], scales, 1e9, "quads")
    assert_allclose(grid.unit * np.sort(np.abs((sample - mean) * scales).max(axis=1))[124], 127)
    assert (np.abs(grid.scaling.centre - mean) * grid.scaling.scale <= 0.5).all()


@pytest.mark.parametrize("k", [1, 7, 60, 500])
def test_equally_far_duplicates_interleave_by_row(k):
    rng = np.random.default_rng(k)
    of_row = rng.integers(40, size=300)
    members, member_starts = np.argsort(of_row, kind="stable"), np.r_[0, np.bincount(of_row).cumsum()]
    levels = rng.integers(4, size=(9, 40)) * 0.5
    unique_rows = np.argsort(levels, axis=1, kind="stable")
    entries = np.arange(10) * 40, unique_rows.ravel(), np.sort(levels, axis=1).ravel()
    starts, distances, rows = first_rows(*entries, member_starts, members, k)
    assert_array_equal(starts, np.arange(10) * min(k, 300))
    assert_array_equal(rows, np.argsort(levels[:, of_row], axis=1, kind="stable")[:, :k].ravel())
    assert_array_equal(distances, np.sort(levels[:, of_row], axis=1)[:, :k].ravel())
