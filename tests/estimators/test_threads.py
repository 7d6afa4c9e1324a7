"""Adding rows while other threads predict, or add rows too."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, RadiusNeighborsClassifier
from tests.commands import run_python
from tests.platforms import needs_posix

X = np.random.default_rng(0).normal(size=(1000, 3))


@pytest.fixture(autouse=True)
def _threads_switch_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (KNeighborsClassifier(3, class_weight="balanced"), "predict"),
        (KNeighborsClassifier(3), "predict_proba"),
        (RadiusNeighborsClassifier(0.1, outlier_label="most_frequent"), "predict"),
        (KNeighborsRegressor(3), "predict"),
    ],
)
def test_a_reader_sees_the_model_before_or_after_each_batch(model, method):
    # Each batch brings a class that sorts first, and so moves the code of every other.
    y = np.r_[np.arange(600) % 3, -1 - np.arange(400) // 10]
    queries, ends = X[595::10], range(600, 1001, 10)
    counts = 1 + np.arange(1000) % 2

    def answer(fitted):
        return str(getattr(fitted, method)(queries).round(9).tolist())

    possible = {answer(clone(model).fit(X[:end], y[:end], counts=counts[:end])) for end in ends}
    model, finished = clone(model).fit(X[:600], y[:600], counts=counts[:600]), Event()

    def read():
        seen = {answer(model)}
        while not finished.is_set():
            seen.add(answer(model))
        return seen

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for end in ends[1:]:
                model.partial_fit(X[end - 10 : end], y[end - 10 : end], counts=counts[end - 10 : end])
        finally:
            finished.set()
    assert set.union(*(reader.result() for reader in readers)) <= possible


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), KNeighborsRegressor(1), NearestNeighbors()])
def test_adders_lose_nothing_even_if_they_race_to_be_first(model):
    model, y = clone(model), np.arange(1000) // 10
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: model.partial_fit(X[rows], y[rows]), np.arange(1000).reshape(100, 10)))
    assert model.n_samples_fit_ == 1000
    assert_array_equal(model.kneighbors(X, 1)[0], 0)
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(X), y)


@needs_posix
def test_a_child_forked_while_a_thread_is_adding_rows_can_add_its_own():
    program = """
import os, signal, sys, threading, numpy as np, nearkin
model, started, forked = nearkin.KNeighborsRegressor(1).fit([[0]], [0]), threading.Event(), threading.Event()
class SlowTargets:
    def __array__(self, dtype=None, copy=None):
        started.set()
        forked.wait()
        return np.array([1])
threading.Thread(target=model.partial_fit, args=([[1]], SlowTargets())).start()
started.wait()
if (child := os.fork()) == 0:
    signal.alarm(30)
    os._exit(model.partial_fit([[5]], [7]).predict([[1], [5]]).tolist() != [0, 7])
forked.set()
sys.exit(os.waitpid(child, 0)[1] != 0)
"""
    done = run_python("-c", program)
    assert done.returncode == 0, done.stderr
