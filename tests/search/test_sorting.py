"""Ordering long lists of neighbours, against NumPy's sorts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index
from nearkin.search.kernels.sorting import order_by_row

LINES = {
    "even": lambda rng, n: rng.random(n),
    "a few values": lambda rng, n: rng.integers(4, size=n) * 1.0,
    "one value": lambda rng, n: np.full(n, 3.0),
    "pairs": lambda rng, n: rng.integers(n // 2, size=n) * 0.1,
    "last digits": lambda rng, n: np.r_[0, 1 + rng.integers(n, size=n - 1) * 2.0**-52],
    "every size": lambda rng, n: 10 ** rng.uniform(-80, 80, n),
    "subnormal": lambda rng, n: np.r_[rng.integers(9, size=n - 1) * 5e-324, 1e-80],
}


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("n", [128, 129, 700, 2048, 2049, 9000])
def test_rows_on_a_line_come_by_distance_and_then_by_row(line, n, monkeypatch):
    monkeypatch.setattr("nearkin.search.deduplication._FEWEST_ROWS", np.inf)
    distances = LINES[line](np.random.default_rng(n), n)
    index, order = Index(distances[:, None], "manhattan", method="tree"), np.argsort(distances, kind="stable")
    for count in 1, 1, 2:  # the second takes the one-row shortcut
        _, found_distances, rows = index.query_radius(np.zeros((count, 1)), distances.max())
        assert_array_equal(rows, np.tile(order, count))
        assert_array_equal(found_distances, np.tile(distances[order], count))


def test_entries_are_put_in_the_order_of_their_rows():
    rng = np.random.default_rng(0)
    lists = [rng.choice(2**power, n, replace=False) for n in (0, 1, 17, 129, 3000) for power in (12, 40)]
    lists.append(np.r_[2**40 + rng.permutation(500), 0])
    starts, rows = np.cumsum([0, *map(len, lists)]), np.concatenate(lists)
    distances = np.sqrt(rows)
    order_by_row(starts, distances, rows)
    assert_array_equal(rows, np.concatenate([np.sort(found) for found in lists]))
    assert_array_equal(distances, np.sqrt(rows))
