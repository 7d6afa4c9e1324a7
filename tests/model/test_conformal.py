"""Sets cover each class, intervals follow the errors' shape, and quantiles are calibrated."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.model.conformal import ErrorLimits, rows_needed, upper_limit
from tests.commands import invoke_nearkin


def classes(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.8, 0.15, 0.05])
    return rng.normal(size=(n, 2)) + y[:, None] * 0.6, y


def claims(n, seed):
    """Amounts that are never negative, with a long upper tail that grows with the first column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, np.exp(X[:, 0] + rng.normal(0, 0.8, n))


@pytest.fixture(scope="module")
def insurer():
    return TableRegressor(30, plain=True).fit(*claims(4000, 0))


@pytest.mark.parametrize("k", [1, 25])
def test_sets_cover_each_class_and_are_never_empty(k):
    X, y = classes(4000, 0)
    new, truth = classes(8000, 1)
    model = TableClassifier(k, plain=True).fit(X, y)
    sets = model.predict_set(new, 0.9)
    held = np.array([label in members for label, members in zip(truth, sets, strict=True)])
    for label, n_rows in enumerate(np.bincount(y)):
        assert held[truth == label].mean() == pytest.approx(0.9, abs=3 * math.sqrt(1.5 * 0.09 / n_rows))
    assert all(sets)
    assert all(model.predict_set(new, 0.1))


@pytest.mark.parametrize(("n_rare", "is_everywhere"), [(5, True), (8, True), (9, False)])
def test_a_class_with_too_few_rows_is_in_every_set_and_that_is_said(n_rare, is_everywhere, recwarn):
    x = np.append(np.linspace(0, 1, 100), np.linspace(9, 10, n_rare))
    model = TableClassifier(3, plain=True).fit({"x": x}, ["common"] * 100 + ["rare"] * n_rare)
    assert ("rare" in model.predict_set({"x": 0.5}, 0.9)[0]) == is_everywhere
    said = [str(each.message) for each in recwarn if "Every set holds" in str(each.message)]
    assert ['"rare"' in text and "9 held-out rows" in text for text in said] == [True] * is_everywhere


def test_a_class_that_no_fold_scored_keeps_its_column():
    X, y = classes(300, 0)
    X, y = np.vstack([X, [[9.0, 9.0]]]), np.append(y, -1)
    model = TableClassifier(5, plain=True).fit(X, y)
    model.model_.validate(share=0.2)
    assert -1 not in y[model.model_.validated.scored]
    with pytest.warns(UserWarning, match="Every set holds"):
        assert all(-1 in members for members in model.predict_set(X))
    assert model.validate().probabilities.shape[1] == 4


def test_ranks_are_exact():
    for n_rows in (0, 1, 9, 19, 99, 199):
        scores = np.arange(1.0, n_rows + 1)
        errors = ErrorLimits(scores, np.zeros(1), np.ones(1))
        for hundredths in range(1, 100):
            place, share = Fraction(hundredths, 100) * (n_rows + 1), hundredths / 100
            above = math.ceil(place) if place <= n_rows else math.inf
            assert upper_limit(scores, share) == above
            assert (n_rows >= rows_needed(share)) == (place <= n_rows)
            assert errors.score_at(share) == (above if share >= 0.5 else math.floor(place) or -math.inf)


def test_intervals_are_lopsided_and_never_negative(insurer):
    new, truth = claims(6000, 1)
    predicted, (low, high) = insurer.predict(new), insurer.predict_interval(new, 0.9).T
    assert [np.mean(truth < low), np.mean(truth > high)] == pytest.approx([0.05, 0.05], abs=0.015)
    assert (high - predicted > 1.3 * (predicted - low)).all()
    assert insurer.predict_interval(new, 0.999).min() == 0
    for part in (new[:, 0] < -1, new[:, 0] > 1):
        assert np.mean((low <= truth)[part] & (truth <= high)[part]) == pytest.approx(0.9, abs=0.05)


def test_a_target_that_is_never_positive_gets_the_mirror_image(insurer):
    X, y = claims(4000, 0)
    low, high = TableRegressor(30, plain=True).fit(X, -y).predict_interval(X[:500], 0.99).T
    assert high.max() == 0
    assert np.median(-low / insurer.predict_interval(X[:500], 0.99)[:, 1]) == pytest.approx(1, abs=0.2)


def test_an_error_that_later_rows_shared_may_change_its_sign():
    rng = np.random.default_rng(0)
    table = {"day": np.arange(300.0), "y": 100 + np.arange(300) + rng.normal(size=300)}
    with pytest.warns(UserWarning, match="given away by 'day'"):
        model = TableRegressor(5, plain=True, time_column="day").fit(table, "y")
    mean_error = model.validate().errors.mean()
    low, high = model.predict_interval({"day": 301})[0] - model.predict({"day": 301})[0]
    assert low < -mean_error < 0 < mean_error < high


def test_quantiles_rise_are_calibrated_and_keep_the_order_asked(insurer):
    new, truth = claims(6000, 2)
    levels = [0.02, 0.1, 0.25, 0.499, 0.5, 0.75, 0.9, 0.98]
    quantiles = insurer.predict_quantiles(new, levels)
    assert (np.diff(quantiles) >= 0).all()
    assert (truth[:, None] <= quantiles).mean(axis=0) == pytest.approx(levels, abs=0.03)
    assert_array_equal(insurer.predict_quantiles(new, [0.9, 0.1]), quantiles[:, [6, 1]])
    assert_array_equal(insurer.predict_quantiles(new, [0.05, 0.95]), insurer.predict_interval(new, 0.9))
    table = insurer.predict_table(new, quantiles=np.float32([0.1, 0.9, 0.1]))
    assert table.columns == ["prediction", "prediction_q0.1", "prediction_q0.9", "unusual"]


@pytest.mark.parametrize("levels", [[], [0], [0.5, 90], ["0.5"], None, [math.nan]])
def test_bad_quantiles_are_refused(insurer, levels):
    with pytest.raises(InputError, match="between 0 and 1"):
        insurer.predict_quantiles([[0.0, 0.0]], levels)


@pytest.mark.parametrize(("typed", "message"), [("0.5", "for numbers"), ("half", "not a list of shares")])
def test_the_command_refuses_quantiles_that_it_cannot_give(typed, message, classifier, new, tmp_path):
    classifier.save(tmp_path / "m")
    new.write_csv(tmp_path / "new.csv")
    words = ["predict", tmp_path / "m", tmp_path / "new.csv", "--quantiles", typed]
    assert message in invoke_nearkin(*words, status=2).stderr
