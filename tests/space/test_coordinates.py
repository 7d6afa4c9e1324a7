import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from nearkin.columns.column import CATEGORIES, COMPOUNDS, GAP, QUANTITIES, UNSEEN
from nearkin.space import lookups
from nearkin.space.coordinates import Coordinates
from nearkin.space.encoders import ENCODERS, CategoryEncoder, DateEncoder, Feature, OrderedEncoder
from nearkin.space.lookups import LevelTable, PiecewiseLinear
from nearkin.space.scales import BLENDED, SCALES
from tests.space.features import EXTREME_COLUMNS, category, number


def test_every_kind_of_column_in_use_has_an_encoder():
    assert set(ENCODERS) == {*QUANTITIES, *CATEGORIES, *COMPOUNDS}


@pytest.mark.parametrize(("n_knots", "width"), [(2, 0), (2, 1), (3, 4), (8, 2), (33, 3)])
def test_a_lookup_gives_the_same_bits_by_kernel_as_by_numpy(n_knots, width, monkeypatch):
    rng = np.random.default_rng(n_knots)
    knots = np.sort(rng.normal(0, 1e-3, n_knots))
    lookup = PiecewiseLinear(rng.normal(size=(width, n_knots + 1)).T, knots)
    beside_knots = [np.nextafter(knots, side) for side in (-1, 1)]
    values = np.concatenate([knots, *beside_knots, rng.normal(0, 2e-3, 200), [np.nan, 1e308, -1e308]])[::-1]
    monkeypatch.setattr(lookups, "kernels_would_pay", lambda _: False)
    expected = lookup(values)
    monkeypatch.setattr(lookups, "kernels_would_pay", lambda _: True)
    assert_array_equal(lookup(values), expected)


@pytest.mark.parametrize("kernels", [False, True])
def test_a_lookup_interpolates_extrapolates_and_has_a_row_for_missing_values(kernels, monkeypatch):
    monkeypatch.setattr(lookups, "kernels_would_pay", lambda _: kernels)
    lookup = PiecewiseLinear(np.array([[0.0], [10], [14], [-5]]), knots=np.array([0.0, 1, 3]))
    assert_array_equal(lookup(np.array([-1, 0, 0.5, 2, 3, 5, np.nan]))[:, 0], [-10, 0, 5, 12, 14, 18, -5])
    assert_array_equal(OrderedEncoder([lookup]).transform(np.array([1, GAP, UNSEEN]))[0][:, 0], [10, -5, -5])


def test_contributions_split_a_shared_axis_by_how_far_each_column_moves_it():
    tables = np.array([[0.0, 0], [1, 6]]), np.array([[0.0, 0], [3, -2]])
    space = Coordinates([CategoryEncoder([LevelTable(table)]) for table in tables], "manhattan", n_shared=1)
    these, those = [np.array([0, 0, 1]), np.array([0, 0, 1])], [np.array([1, 1, 1]), np.array([1, 0, 1])]
    assert_array_equal(space.transform(those), [[1, 3, 4], [1, 0, 6], [1, 3, 4]])
    assert_allclose(space.contributions(these, those), [[(1 + 3) / 8, (3 + 1) / 8], [1, 0], [0, 0]])


@pytest.mark.parametrize(
    ("days", "scale", "cycles"),
    [(1, BLENDED, []), (13, BLENDED, ["day"]), (14, BLENDED, ["day", "week"]), (900, "standard", [])],
)
def test_a_date_has_the_cycles_that_it_goes_round_twice(days, scale, cycles):
    dates = Feature(np.linspace(0, days * 86_400, 50), DateEncoder)
    space = Coordinates.fit([dates], scale)
    assert list(space.encoders[0].cycles) == cycles
    assert space.transform([dates.values]).shape == (50, 1 + len(cycles))


@pytest.mark.parametrize(
    ("scale", "formula"),
    [
        ("none", lambda x: x),
        ("standard", lambda x: (x - x.mean()) / x.std()),
        ("range", lambda x: (x - x.min()) / np.ptp(x)),
        ("robust", lambda x: (x - np.median(x)) / np.ptp(np.quantile(x, [0.25, 0.75]))),
        ("rank", lambda x: (rankdata(x) - rankdata(x).mean()) / rankdata(x).std()),
    ],
)
def test_a_named_scale_is_the_textbook_formula(scale, formula):
    x = np.random.default_rng(0).lognormal(size=30).round(1) + 1e3
    space = Coordinates.fit([number(x)], scale)
    assert_allclose(space.transform([x])[:, 0], formula(x), atol=1e-9)
    assert_allclose(space.transform([np.array([np.nan])]), space.transform([np.array([np.median(x)])]))


@pytest.mark.parametrize("scale", [BLENDED, *SCALES])
@pytest.mark.parametrize("column", EXTREME_COLUMNS)
def test_extreme_numbers_keep_their_order_and_stay_finite(column, scale):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        space = Coordinates.fit([number(column)], scale)
        points = space.transform([np.r_[column, -1.7e308, 1.7e308]])
    assert np.isfinite(points).all()
    assert (np.diff(space.lookups[0].knots) > 0).all()
    assert (np.diff(points[:20, 0]) >= 0).all()
    assert points[0, 0] < points[19, 0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("levels", [2, 3, 16, 40])
def test_without_learning_all_levels_are_equally_far_apart(levels, metric):
    space = Coordinates.fit([category(np.arange(200) % levels, levels)], "standard", metric)
    assert_allclose(pdist(space.transform([np.arange(levels)]), "minkowski", p=space.power), 1.5)
