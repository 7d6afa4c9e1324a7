"""A model made before `fork` predicts after it, where polars would hang."""

from tests.commands import IN_CHILD, run_python
from tests.platforms import needs_posix

pytestmark = needs_posix

_TABLES = """
import os, pickle, sys, threading
import numpy as np, pandas as pd, nearkin
rng = np.random.default_rng(0)

def table(n):
    days = np.datetime64("2020-01-01") + rng.integers(900, size=n)
    return {
        "size": [None, *rng.normal(size=n - 1).tolist()],
        "colour": rng.choice(["red", "Blue", "green"], n).tolist(),
        "day": days.astype(str).tolist(),
    }

X, new = table(60), table(1500)
new["colour"][:2], new["day"][0], new["size"][1] = [None, "teal"], None, 50.0
labels, numbers = rng.choice(["yes", "no"], 60).tolist(), rng.normal(size=60)
"""
PRELUDE = IN_CHILD + _TABLES


def run(script, tmp_path):
    done = run_python("-c", PRELUDE + script, tmp_path / "model")
    assert done.returncode == 0, done.stderr


def test_a_fitted_loaded_or_unpickled_model_answers_whether_or_not_it_was_used(tmp_path):
    script = """
frame = pd.DataFrame(new)
forms = [new, frame, frame.to_dict("records"), frame.to_numpy(), frame.astype({"day": "datetime64[ns]"})]
for make, y, methods in [
    (lambda: nearkin.TableClassifier(priors="equal"), labels, ["predict", "predict_proba", "predict_set"]),
    (lambda: nearkin.TableRegressor(group_duplicates=True), numbers, ["predict", "predict_interval"]),
]:
    methods.append("unusual")
    used, fresh = make().fit(X, y), make().fit(X, y)
    pickled = pickle.loads(pickle.dumps(fresh))
    used.save(sys.argv[1])
    loaded = nearkin.load(sys.argv[1])
    expected = {name: getattr(used, name)(new) for name in methods}
    quantiles = None if y is labels else used.predict_quantiles(new, [0.2, 0.8])

    def check():
        for model in (used, fresh, pickled, loaded):
            for name in methods:
                np.testing.assert_array_equal(getattr(model, name)(new), expected[name])
            if quantiles is None:
                changed = model.with_decisions(cutoff=0, positive="no")
                assert set(changed.predict(new)) == {"no"}
                assert changed.predict_set(new) == expected["predict_set"]
            else:
                np.testing.assert_array_equal(model.predict_quantiles(new, [0.2, 0.8]), quantiles)
            for rows in forms:
                np.testing.assert_array_equal(model.predict(rows), expected["predict"])

    in_child(check)
"""
    run(script, tmp_path)


def test_calls_that_need_polars_refuse_at_once(tmp_path):
    script = """
model = nearkin.TableClassifier().fit(X, labels)
model.save(path := sys.argv[1])
explanations, scores = model.explain(new), model.validate()
calls = [
    lambda: nearkin.TableClassifier().fit(X, labels),
    lambda: nearkin.load(path),
    lambda: model.save(path),
    lambda: model.report(path + ".html"),
    lambda: model.predict_table(new),
    lambda: model.explain(new),
    lambda: model.evaluate(X, labels),
    lambda: model.score(X, labels),
    lambda: explanations[0],
    lambda: scores.explain(0),
]

def check():
    for call in calls:
        with np.testing.assert_raises_regex(Exception, "fork"):
            call()
    assert model.validate().score == scores.score

in_child(check)
"""
    run(script, tmp_path)


def test_a_fork_while_another_thread_builds_the_index(tmp_path):
    script = """
from nearkin.space.table_space import TableSpace
model, parent = nearkin.TableClassifier().fit(X, labels), os.getpid()
building, forked, points = threading.Event(), threading.Event(), TableSpace.points

def slow_points(space, *rows):
    if os.getpid() == parent:
        building.set()
        forked.wait()
    return points(space, *rows)

TableSpace.points = slow_points
threading.Thread(target=model.predict, args=[new], daemon=True).start()
building.wait()
in_child(lambda: model.predict(new))
"""
    run(script, tmp_path)
