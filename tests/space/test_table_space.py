"""A space with no target, against distances worked out the plain way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearkin.columns.column import GAP, UNSEEN
from nearkin.space.encoders import Feature
from nearkin.space.ordering import duplicate_codes
from nearkin.space.table_space import TableSpace
from tests.space.features import PairEncoder, category, mixed, number, take, values


@pytest.mark.parametrize("seed", range(3))
def test_distances_and_spacing_are_those_of_standardised_numbers_and_mismatches(seed):
    rng = np.random.default_rng(seed)
    x, colour = rng.integers(60, size=150) * 3.0, rng.integers(4, size=150)
    space = TableSpace.fit([number(x), category(colour, 4)], scale="standard")
    expected = np.abs(x[:, None] - x) / x.std() + 1.5 * (colour[:, None] != colour)
    assert_allclose(space.index.query(space.points(), k=5)[0], np.sort(expected)[:, :5], atol=1e-12)
    apart = np.where(expected > 0, expected, np.inf).min(axis=1)
    assert space.measure_spacing() == pytest.approx(np.quantile(apart, [0.5, 0.99]))


def test_the_order_of_rows_and_columns_changes_no_distance():
    features = mixed(700)[0]
    rows = np.random.default_rng(0).permutation(700)
    first, second = TableSpace.fit(features), TableSpace.fit(take(features[::-1], rows))
    these, those = first.points(rows[:50]), second.points(slice(50))
    assert_allclose(cdist(these, these, "cityblock"), cdist(those, those, "cityblock"))
    assert first.measure_spacing() == pytest.approx(second.measure_spacing())


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "mahalanobis"])
@pytest.mark.parametrize("whole_is_indexed", [False, True])
def test_part_of_a_space_is_searched_as_a_space_of_those_rows_would_be(metric, whole_is_indexed):
    rng = np.random.default_rng(0)
    features = [number(rng.integers(6, size=300) * 1.5) for _ in range(3)]  # with many copies
    whole, rows = TableSpace.fit(features, metric=metric), np.flatnonzero(rng.random(300) < 0.4)
    queries = whole.points(slice(20)) + 0.01
    if whole_is_indexed:
        whole.index.query(queries)
    expected = TableSpace(take(features, rows), whole.coordinates).index.query(queries)
    assert_array_equal(whole.part(rows, take(features, rows)).index.query(queries), expected)


def test_a_query_with_no_value_is_incomparable_unless_a_row_is_like_it():
    queries = [np.array([np.nan, np.nan, 1.0]), np.array([GAP, UNSEEN, GAP])]
    numbers = number(np.array([1.0, 2.0, np.nan]))
    assert TableSpace.fit([numbers, category(np.array([GAP, 0, 1]), 2)]).incomparable(queries).tolist() == [
        True,
        False,
        False,
    ]
    assert not TableSpace.fit([numbers, category(np.array([0, 1, GAP]), 2)]).incomparable(queries).any()


def test_a_kind_may_have_a_vector_in_each_cell():
    space = TableSpace.fit([Feature(np.random.default_rng(0).random((50, 2)), PairEncoder)])
    queries = [np.array([[0.5, 0.5], [0.5, 9.0], [np.nan, np.nan]])]
    assert space.unusual(queries, np.zeros(3), space.measure_spacing()).tolist() == [False, True, False]
    assert space.incomparable(queries).tolist() == [False, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_are_the_rows_equal_in_every_column(seed):
    """Both columns hold the same values, so (a, b) must not be taken for (b, a)."""
    rng = np.random.default_rng(seed)
    cells = rng.choice([0.0, -0.0, 1.0, 2.0, np.nan], 60)
    features = [number(cells), number(rng.permutation(cells))]
    table, codes = np.nan_to_num(np.transpose(values(features)), nan=9), duplicate_codes(features)
    assert_array_equal(codes[:, None] == codes, (table[:, None] == table).all(axis=2))
