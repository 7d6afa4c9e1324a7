"""Columns that act only together are learned, with no leak, and the probabilities are calibrated."""

import copy
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor, container, load
from nearkin.model import persistence
from nearkin.model.learn import boosting, perceptron
from nearkin.model.learn import interactions as learning
from nearkin.model.learn.calibration import Calibration
from nearkin.model.learn.objective import Objective, Task
from nearkin.model.splits import ShuffledSplitter
from tests.commands import IN_CHILD, run_python
from tests.model.test_model_file import spoil
from tests.platforms import needs_posix


def table(n, columns=6, seed=0):
    """Columns of noise, and the product of the first two."""
    numbers = np.random.default_rng(seed).normal(size=(columns, n))
    return {f"x{place}": values for place, values in enumerate(numbers)}, numbers[0] * numbers[1]


def interactions(model):
    return model.model_.tuning.coordinates.interactions


@pytest.fixture(scope="module")
def signs():
    X, product = table(600)
    model = TableClassifier().fit(X, product > 0)
    assert {scorer.name for scorer in interactions(model).scorers} == {"forest", "network"}
    return model


def test_the_product_of_two_of_thirty_columns_is_learned_and_credited():
    (X, y), (new, truth) = table(1500, 30), table(500, 30, seed=1)
    model = TableRegressor().fit(X, y)
    assert model.score(new, truth) > 0.85
    assert model.importance_["x0"] + model.importance_["x1"] > 0.9
    assert TableClassifier().fit(X, y > 0).score(new, truth > 0) > 0.88


def test_many_classes_that_depend_on_columns_together():
    (X, y), (new, truth) = table(1200), table(300, seed=1)
    edges = np.quantile(y, np.linspace(0, 1, 41)[1:-1])
    model = TableClassifier().fit(X, edges.searchsorted(y).astype(str))
    assert interactions(model).width == 32
    assert np.median(np.abs(model.predict(new).astype(int) - edges.searchsorted(truth))) <= 3


def test_rows_columns_class_names_and_threads_change_nothing(signs):
    (X, y), (new, _) = table(600), table(50, seed=1)
    rows = np.random.default_rng(0).permutation(600)
    moved = {name: X[name][rows] for name in ["x4", "x1", "x5", "x0", "x2", "x3"]}
    other = TableClassifier(n_jobs=1).fit(moved, y[rows] <= 0)
    assert_allclose(other.predict_proba(new)[:, ::-1], signs.predict_proba(new), atol=1e-9)


def test_a_row_lies_in_one_place_in_any_batch_and_a_copy_lies_on_its_original(signs):
    both = {name: np.r_[values[:20], values[:20] + 0.1] for name, values in table(600)[0].items()}
    points = signs.model_.coordinates(both)
    alone = [signs.model_.coordinates({name: both[name][[row]] for name in both}) for row in range(40)]
    assert_array_equal(np.vstack(alone), points)
    assert_array_equal(signs.model_.predictor.space.points(slice(20)), points[:20])


def test_only_the_columns_that_differ_have_a_part_in_a_distance(signs):
    X, coordinates = table(600)[0], signs.model_.tuning.coordinates
    these = [values[:50] for values in X.values()]
    those = [-these[0], *these[1:5], -these[5]]
    parts = coordinates.contributions(these, those)
    assert not parts[:, 1:5].any()
    assert_allclose(parts.sum(axis=1), 1)
    assert parts[:, 0].mean() > 0.8


@pytest.mark.parametrize("grouped", [False, True])
def test_random_labels_score_at_the_baseline(grouped):
    rng, people = np.random.default_rng(0), np.arange(400) // (5 if grouped else 1)
    X = rng.normal(size=(400, 5))[people] + rng.normal(0, 0.05, (400, 5))
    y = rng.permutation(people.max() + 1)[people] % 2
    model = TableClassifier().fit(X, y, groups=people if grouped else None)
    assert min(model.model_.tuning.k_scores.values()) > 0.42
    assert 0.35 < model.validate().score < 0.62


def test_later_rows_have_no_say_in_the_members_that_place_earlier_ones():
    X, y = table(900)
    model = TableRegressor(time_column="day").fit(X | {"day": np.arange(900.0)}, y)
    axes = interactions(model)
    members = axes.membership.of(axes.quantiser(model.model_.predictor.space.points()))
    assert (np.diff(members) >= 0).all()
    assert 0 == members[0] < axes.membership.first_for_new <= members[-1]


@pytest.mark.parametrize("options", [{"plain": True}, {"scale": "standard"}])
def test_a_pinned_scale_has_no_interactions_and_no_calibration(options):
    X, y = table(300)
    model = TableClassifier(**options).fit(X, y > 0)
    assert (interactions(model), model.model_.tuning.calibration) == (None, None)


@pytest.mark.parametrize("outputs", [1, 3])
def test_our_forest_has_the_loss_that_lightgbm_reports(outputs, monkeypatch):
    levels = np.random.default_rng(0).integers(-40, 40, (500, 3)).astype(np.int16)
    classes = np.digitize(levels[:, 0] * levels[:, 1], [0] if outputs == 1 else [-200, 200])
    objective = Objective((classes[:, None] == np.arange(outputs)).astype(float), True)
    (fold, *_), reported, grow = ShuffledSplitter().folds(np.arange(500), 5), [], boosting.Booster.grow
    task = Task(levels, objective.best_constant(), objective, [fold])
    monkeypatch.setattr(
        boosting.Booster, "grow", lambda *given: reported.append(grow(*given)) or reported[-1]
    )
    scores = task.constant + boosting.train_forest(task, 1).totals(levels[fold.scored], slice(0, 1))
    assert objective.take(fold.scored).loss(scores) / len(scores) == pytest.approx(min(reported), abs=1e-4)
    assert min(reported) < reported[0] / 2


def test_a_failure_among_the_trees_ends_the_training_of_the_network(monkeypatch):
    started, networks = threading.Event(), []

    def late_network(task, emphasis, abandoned):
        started.set()
        abandoned.wait(60)
        networks.append(perceptron.train_network(task, emphasis, abandoned))

    def interrupted_forest(*_):
        started.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(learning, "thread_count", lambda _: 2)
    monkeypatch.setattr(learning, "train_network", late_network)
    monkeypatch.setattr(learning, "train_forest", interrupted_forest)
    with pytest.raises(KeyboardInterrupt):
        TableRegressor().fit(*table(300))
    assert networks == [None]


def test_training_side_by_side_learns_what_one_thread_does():
    new = table(50, seed=1)[0]
    assert_array_equal(*(TableRegressor(n_jobs=n_jobs).fit(*table(300)).predict(new) for n_jobs in (1, -1)))


def test_without_lightgbm_the_network_learns_alone(monkeypatch):
    def missing():
        raise OSError("no such library")

    monkeypatch.setattr(boosting, "library", missing)
    with pytest.warns(RuntimeWarning, match="could not load LightGBM"):
        model = TableRegressor().fit(*table(300))
    assert [scorer.name for scorer in interactions(model).scorers] == ["network"]


def test_a_saved_model_answers_alike_and_a_forged_one_is_refused_or_harmless(signs, tmp_path):
    path, new, rng, refused = tmp_path / "model", table(20, seed=1)[0], np.random.default_rng(0), 0
    signs.save(path)
    assert_array_equal(load(path).predict_proba(new), signs.predict_proba(new))
    _, description, arrays = container.read(path, persistence.MODEL_FILE)
    ours = {
        name: array for name, array in arrays.items() if name.startswith("tuning/coordinates/interactions")
    }
    for _ in range(80):
        forged, changed = copy.deepcopy(description), dict(ours)
        spoil({"tuning": forged["tuning"]["coordinates"]["interactions"]}, changed, rng)
        container.write(path, persistence.MODEL_FILE, forged, arrays | changed)
        try:
            with warnings.catch_warnings(action="ignore"):
                load(path).predict_proba(new)
        except InputError:
            refused += 1
    assert 30 < refused < 80


@needs_posix
def test_predicting_loads_no_training_library_and_works_after_fork(signs, tmp_path):
    signs.save(tmp_path / "model")
    script = """
import sys, numpy as np, nearkin
from nearkin.model.learn.lightgbm_library import library
model, new = nearkin.load(sys.argv[1]), {f"x{place}": np.linspace(-1, place, 9000) for place in range(6)}
expected = model.predict_proba(new)
in_child(lambda: np.testing.assert_array_equal(model.predict_proba(new), expected))
assert "lightgbm" not in sys.modules and not library.cache_info().misses
"""
    done = run_python("-c", IN_CHILD + script, tmp_path / "model")
    assert done.returncode == 0, done.stderr


def test_calibration_sharpens_a_timid_vote_and_agrees_with_predict():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1200)
    X = (y + rng.normal(0, 0.3, 1200))[:, None]
    model = TableClassifier(400, weights="uniform").fit(X[:600], y[:600])
    probabilities, truth = model.predict_proba(X[600:]), np.eye(3)[y[600:]]
    votes = TableClassifier(400, plain=True).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert ((probabilities - truth) ** 2).sum() < 0.9 * ((votes - truth) ** 2).sum()
    assert_array_equal(probabilities[np.arange(600), model.predict(X[600:])], probabilities.max(axis=1))


def test_a_class_that_no_vote_reaches_keeps_its_column_and_some_probability():
    X, y = np.r_[np.arange(60.0), 1000][:, None], ["a"] * 30 + ["c"] * 30 + ["b"]
    probabilities = TableClassifier().fit(X, y).predict_proba([[-50.0], [5.0], [55.0]])
    assert probabilities.argmax(axis=1).tolist() == [0, 0, 2]
    assert probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("power", [0.7, 1.0, 2.0])
def test_calibration_keeps_order_and_ties(power):
    shares = np.random.default_rng(0).multinomial(6, [0.25] * 4, 200) / 6
    probabilities = Calibration(power, 0.01)(shares)
    assert_array_equal(
        np.sign(probabilities[:, None] - probabilities[..., None]),
        np.sign(shares[:, None] - shares[..., None]),
    )
