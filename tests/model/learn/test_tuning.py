from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin.columns.column import GAP, UNSEEN
from nearkin.errors import InputError
from nearkin.model.decisions import Decisions
from nearkin.model.learn import sample, tuning
from nearkin.model.learn.tuning import Tuning
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.model.splits import GroupSplitter, ShuffledSplitter
from nearkin.model.table_predictor import TablePredictor
from nearkin.space.encoders import CategoryEncoder, DateEncoder, Feature, OrderedEncoder
from nearkin.space.encoders.dates import phase
from nearkin.state import StateReader
from tests.commands import run_python
from tests.space.features import EXTREME_COLUMNS, PairEncoder, category, mixed, number, take, values


def tune(features, target, n_classes, row_weights=None, groups=None, progress=None, **options):
    splitter = ShuffledSplitter() if groups is None else GroupSplitter(groups)
    rows = LabelledRows(features, target, n_classes, row_weights, splitter)
    return tuning.tune(rows, Settings(**options), progress)


def predict(chosen, features, target, n_classes, new):
    with np.errstate(over="ignore", invalid="ignore"):  # only the deviations of vast targets overflow
        return (
            TablePredictor(LabelledRows(features, target, n_classes), chosen, Decisions())
            .answer(new)
            .estimates
        )


def saved_and_read(chosen, features, target):
    return Tuning.from_state(StateReader(chosen.to_state()), LabelledRows(features, target, 0))


def held_out_error(features, target, n_classes, train, **options):
    known = take(features, slice(train)), target[:train], n_classes
    predicted = predict(tune(*known, **options), *known, values(features, slice(train, None)))
    truth = target[train:]
    return np.mean(predicted.argmax(1) != truth) if n_classes else np.std(predicted - truth) / np.std(truth)


@pytest.mark.parametrize(("n_classes", "grouped", "most"), [(0, False, 999), (3, True, 999), (2, False, 80)])
def test_the_order_of_rows_and_columns_changes_nothing(n_classes, grouped, most, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", most)
    rng = np.random.default_rng(1)
    features, target = mixed(150)
    copies = rng.integers(150, size=200)
    features, target = take(features, copies), target[copies]
    target = np.digitize(target, [0, 2][: n_classes - 1]) if n_classes else target
    weights, groups = rng.integers(3, size=200) / 2, rng.integers(40, size=200)
    rows, columns = rng.permutation(200), rng.permutation(len(features))

    first = tune(features, target, n_classes, row_weights=weights, groups=groups if grouped else None)
    second = tune(
        [features[column].take(rows) for column in columns],
        target[rows],
        n_classes,
        row_weights=weights[rows],
        groups=groups[rows] if grouped else None,
    )

    assert (first.k, first.weights, first.k_scores) == (second.k, second.weights, second.k_scores)
    assert_array_equal(first.importance[columns], second.importance)
    for ours, theirs in zip(
        first.coordinates.reordered(columns).lookups, second.coordinates.lookups, strict=True
    ):
        assert_array_equal(ours.table, theirs.table)


def test_the_order_of_rows_changes_nothing_in_a_table_whose_columns_are_interchangeable():
    X = np.indices((4, 4, 4)).reshape(3, -1).astype(float)
    target, rows = (X.sum(axis=0) > 4).astype(int), np.random.default_rng(0).permutation(64)
    features = [number(x) for x in X]
    assert tune(features, target, 2).k_scores == tune(take(features, rows), target[rows], 2).k_scores


def test_the_names_of_classes_change_nothing():
    features, target = mixed(90)
    codes = target.argsort().argsort() // 30
    first, second = (tune(features, names[codes], 3) for names in (np.arange(3), np.array([2, 0, 1])))
    assert_array_equal(*(each.coordinates.transform(values(features)) for each in (first, second)))
    assert first.k_scores == pytest.approx(second.k_scores)


def test_useless_columns_are_quietened_and_ranked_last():
    features, target = mixed(700)
    assert held_out_error(features, target, 0, 400) < 0.25
    assert held_out_error(features, target, 0, 400, plain=True) > 0.5
    importance = tune(features, target, 0).importance
    assert importance[:3].min() > 0.1
    assert importance[3:].max() < 0.02
    assert importance.sum() == pytest.approx(1)


def test_an_interaction_with_no_additive_part_is_found_among_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (12, 900))
    assert held_out_error([number(x) for x in X], (X[0] * X[1] > 0).astype(int), 2, 600) < 0.1


def test_a_date_counts_by_weekday_hour_and_season_too():
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(1.5e9, 1.7e9, 900)).astype(float)
    moments = [datetime.fromtimestamp(each, UTC) for each in seconds]
    assert_array_equal(phase(seconds, "week"), [moment.weekday() for moment in moments])
    target = np.array(
        [(at.weekday() > 4) + (8 <= at.hour < 18) + (at.month in (6, 7, 8)) for at in moments], float
    )
    seconds[::50] = np.nan
    features = [number(rng.normal(size=900)), Feature(seconds, DateEncoder), number(rng.normal(size=900))]
    assert held_out_error(features, target, 0, 700) < 0.5

    chosen = saved_and_read(tune(features, target, 0), features, target)
    assert chosen.coordinates.encoders[1].cycles == ["day", "week", "year"]
    assert chosen.importance[1] > 0.9
    later = [features[0].values[1:2], seconds[1:2] + 90_000, features[2].values[1:2]]
    assert_allclose(chosen.coordinates.contributions(values(features, slice(1, 2)), later), [[0, 1, 0]])


def test_many_small_effects_are_added_up():
    X = np.random.default_rng(0).normal(size=(30, 700))
    assert held_out_error([number(x) for x in X], X.sum(axis=0), 0, 400) < 0.25


def test_rare_levels_are_learned_from_rows_beyond_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 400)
    rng = np.random.default_rng(0)
    codes, x = rng.integers(500, size=8200), rng.normal(size=8200)
    target = rng.normal(size=500)[codes] + x
    assert held_out_error([category(codes, 500), number(x)], target, 0, 8000) < 0.3


def test_a_column_of_rare_levels_cannot_learn_noise_by_heart():
    rng = np.random.default_rng(0)
    features = [category(rng.integers(200, size=400), 200), number(rng.normal(size=400))]
    chosen = tune(features, rng.normal(size=400), 0)
    assert min(chosen.k_scores.values()) > 0.9
    assert chosen.k >= 16


@pytest.mark.parametrize("columns", [40, 200])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_wide_table_of_noise_is_not_taken_for_signal(columns, n_classes):
    rng = np.random.default_rng(0)
    features = [number(x) for x in rng.normal(size=(columns, 100))]
    target = rng.integers(2, size=100) if n_classes else rng.normal(size=100)
    trivial = 0.5 if n_classes else target.std()
    assert min(tune(features, target, n_classes).k_scores.values()) > 0.8 * trivial


def test_a_row_is_not_scored_by_its_own_group():
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(4)
    features = [number(rng.normal(size=100)[groups]) for _ in range(4)]
    target = rng.integers(2, size=100)[groups]
    assert min(tune(features, target, 2).k_scores.values()) < 0.01
    assert min(tune(features, target, 2, groups=groups).k_scores.values()) > 0.35


def test_plain_scores_are_those_of_textbook_leave_one_out():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(60, 3)) * [1, 10, 100], rng.normal(size=60)
    target += X[:, 0]
    order = cdist(X / X.std(axis=0), X / X.std(axis=0)).argsort(axis=1)[:, 1:]
    chosen = tune([number(x) for x in X.T], target, 0, plain=True)
    expected = {k: np.sqrt(np.mean((target[order[:, :k]].mean(1) - target) ** 2)) for k in chosen.k_scores}
    assert chosen.k_scores == pytest.approx(expected)
    assert (chosen.k, chosen.metric, chosen.weights) == (
        min(expected, key=expected.get),
        "euclidean",
        "uniform",
    )


def test_each_pin_fixes_its_own_choice():
    features, target = mixed(60)
    assert tune(features, target, 0, k=7).k == 7
    assert tune(features, target, 0, k=500).k == 60
    assert tune(features, target, 0, weights="distance").weights == "distance"
    assert tune(features, target, 0, metric="chebyshev").metric == "chebyshev"


@pytest.mark.parametrize(
    "pin",
    [
        {"k": 0},
        {"k": 2.5},
        {"scale": "log"},
        {"weights": "heavy"},
        {"metric": "precomputed"},
        {"metric": "haversine"},
    ],
)
def test_a_bad_setting_is_named(pin):
    with pytest.raises(InputError, match=str(*pin.values())):
        Settings(**pin)


@pytest.mark.parametrize("seed", range(60))
def test_any_small_awkward_table_gives_a_usable_tuning(seed):
    rng = np.random.default_rng(seed)
    n, n_classes = rng.choice([1, 2, 3, 11, 12, 40]), rng.choice([0, 1, 2, 5, 40])
    makers = [
        lambda: number(rng.choice([np.nan, 1.0, 2.0][: rng.integers(1, 4)], n)),
        lambda: number(np.where(rng.random(n) < 0.3, np.nan, rng.standard_cauchy(n))),
        lambda: Feature(
            rng.integers(-2, rng.integers(-1, 50), n),
            OrderedEncoder if rng.random() < 0.5 else CategoryEncoder,
            50,
        ),
        lambda: category(np.arange(n) % 2, 2),
    ]
    features = [makers[kind]() for kind in rng.integers(4, size=rng.integers(1, 5))]
    target = rng.integers(n_classes, size=n) if n_classes else rng.normal(size=n) * rng.choice([0, 1, 1e200])
    groups = rng.integers(rng.integers(1, 20), size=n) if seed % 2 else None
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        chosen = tune(features, target, n_classes, groups=groups)
    assert 1 <= chosen.k <= n
    assert np.isfinite([*chosen.k_scores.values(), *chosen.importance]).all()
    assert np.isfinite(predict(chosen, features, target, n_classes, values(features))).all()


def test_concurrent_fits_agree_to_rounding_and_give_the_blas_threads_back():
    features, target = mixed(300)
    with threadpool_limits(1, "blas"):
        alone = tune(features, target, 0)  # first, so that every library with a pool is loaded
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            tunings = list(pool.map(lambda _: tune(features, target, 0), range(3)))
        assert threadpool_info() == before
    assert [each.k_scores for each in tunings] == [pytest.approx(alone.k_scores, rel=1e-9)] * 3


def test_progress_rises_to_one():
    told = []
    tune(*mixed(60), 0, progress=told.append)
    assert told == sorted(told)
    assert len(told) > 3
    assert told[-1] == 1


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"scale": "rank"}])
@pytest.mark.parametrize("levels", [2, 3, 150])
def test_an_unseen_level_is_equally_far_from_all_rows(levels, options):
    codes = np.random.default_rng(0).integers(levels**2, size=400) ** 0.5 // 1
    codes = codes.astype(np.int32)
    tuning = tune([category(codes, levels + 1)], codes % 3, 3, **options)
    space = tuning.coordinates
    strangers = space.transform([np.array([UNSEEN, GAP, levels])])
    distances = cdist(strangers, space.transform([codes]), "minkowski", p=space.power)
    assert_allclose(distances, distances[0, 0], rtol=1e-10)


def test_thousands_of_levels_take_few_axes_and_stay_distinct():
    codes = np.arange(6000) % 3000
    space = tune([category(codes, 3000)], codes % 2, 2).coordinates
    points = space.transform([np.arange(3000)])
    assert points.shape[1] <= 12
    assert len(np.unique(points, axis=0)) == 3000


def test_a_column_that_never_varied_has_no_say():
    features, target = mixed(100)
    space = tune(features, target, 0).coordinates
    changed = [*values(features)[:-1], np.full(100, 1e9)]
    assert_array_equal(space.transform(changed), space.transform(values(features)))


def test_the_stored_form_gives_the_same_tuning():
    features, target = mixed(100)
    tuning = tune(features, np.digitize(target, [0, 2]), 3)
    loaded = saved_and_read(tuning, features, target)
    assert_equal(loaded.to_state(), tuning.to_state())
    assert_array_equal(*(each.coordinates.transform(values(features)) for each in (loaded, tuning)))


def test_applying_a_tuning_loads_no_fitting_library():
    code = "import sys, nearkin.model.learn.tuning; "
    code += "sys.exit(bool({'sklearn', 'scipy.optimize'} & {*sys.modules}))"
    assert run_python("-c", code).returncode == 0


@pytest.mark.parametrize("column", EXTREME_COLUMNS)
def test_learning_keeps_extreme_numbers_finite_and_in_order(column):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        space = tune([number(column)], np.arange(20) // 10, 2).coordinates
        points = space.transform([np.r_[column, -1.7e308, 1.7e308]])
    assert np.isfinite(points).all()
    assert (np.diff(points[:20, 0]) >= 0).all()
    assert points[0, 0] < points[19, 0]


@pytest.mark.parametrize(
    ("rows", "options", "scale"),
    [
        (10, {}, "blended"),
        (11, {}, "learned"),
        (11, {"groups": np.arange(11) // 2}, "blended"),
        (11, {"plain": True}, "standard"),
        (11, {"plain": True, "scale": "rank"}, "rank"),
    ],
)
def test_the_scale_in_force_is_recorded(rows, options, scale):
    features, target = mixed(rows)
    assert tune(features, target, 0, **options).scale == scale


def test_nothing_is_learned_from_a_constant_target():
    assert tune(mixed(50)[0], np.ones(50), 0).scale == "blended"


def test_tuning_shares_ties_as_predicting_does():
    """Each row ties with the 199 others at its value, far more than the deepest k."""
    x = np.arange(400) % 2.0
    target = x + np.random.default_rng(0).normal(size=400)
    others_mean = (np.bincount(x.astype(int), target)[x.astype(int)] - target) / 199
    scores = tune([number(x)], target, 0, plain=True).k_scores
    assert_allclose(list(scores.values()), np.sqrt(np.mean((others_mean - target) ** 2)))


def test_a_new_kind_with_vectors_for_values_needs_only_its_encoder():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(300, 2))
    features = [number(rng.normal(size=300)), Feature(pairs, PairEncoder)]
    assert held_out_error(features, pairs.sum(axis=1), 0, 200) < 0.2
    assert tune(features, pairs.sum(axis=1), 0).importance[1] > 0.95
