"""After warming, nothing is left for a request to compile."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from tests.commands import run_python

WIDE = "(X := rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 40)))"
PREDICT, QUERY = "model.predict(Q)", "model.query(Q), model.count(Q, 0.1), model.pairs(0.1)"
NEIGHBOURS = "model.kneighbors(Q)"
MODELS = {
    "index": ("nearkin.Index(X)", QUERY),
    "wide index": (f"nearkin.Index({WIDE})", QUERY),
    "whole numbers": ("nearkin.NearestNeighbors().fit(X := rng.poisson(3, (3000, 64)) * 1.0)", NEIGHBOURS),
    "approximate": (
        "nearkin.NearestNeighbors(recall=0.8).fit(X := clusters(20_000, 96))",
        "model.kneighbors(Q[:1500]); assert len(Q) != len(X) or model.recall_ < 1",
    ),
    "tree": ("nearkin.KDTree(X)", "model.query_radius(Q, 0.1, count_only=True), model.kernel_density(Q, 9)"),
    "pipeline": (
        "make_pipeline(StandardScaler(), nearkin.KNeighborsClassifier()).fit(X, X[:, 0] > 0)",
        PREDICT,
    ),
    "grid": (
        "GridSearchCV(make_pipeline(nearkin.KNeighborsRegressor()), {}, cv=2).fit(X, X[:, 0])",
        PREDICT,
    ),
    "radius": ("nearkin.NearestNeighbors().fit(X)", "model.radius_neighbors(Q)"),
    "inner product": (f"nearkin.Index({WIDE}, 'inner_product')", "model.query(Q), model.count(Q, -50)"),
    "canberra": ("nearkin.Index(X, 'canberra')", "model.query(Q[:300]), model.count(Q[:300], 0.1)"),
    "hamming": (
        "nearkin.Index((X := rng.normal(size=(3000, 40))) > 0, 'hamming')",
        "model.query(Q > 0), model.count(Q > 0, 0.2)",
    ),
    "imputer": ("nearkin.TableImputer().fit(X)", "model.transform(np.where(abs(Q) < 0.1, np.nan, Q))"),
    "table": ("nearkin.TableRegressor().fit(X, X[:, 0] * X[:, 1])", PREDICT),
    "unlabelled": ("nearkin.TableNeighbors().fit(X)", "model.similar(Q, within=0.1), model.outliers(Q)"),
}


@pytest.mark.parametrize("name", MODELS)
def test_requests_load_no_kernel_after_warming(name):
    model, requests = MODELS[name]
    script = f"""
import numpy as np, psutil, nearkin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from nearkin.search.compiler import loading
rng = np.random.default_rng(0)
def clusters(n, width):
    return (rng.normal(size=(n // 50, width)).repeat(50, axis=0) + rng.normal(size=(n, width))).astype("f4")
X = rng.normal(size=(3000, 4))
model = {model}
nearkin.warm_up(model)
loaded = set(loading._addresses)
for Q in X[:1] + 1, X[:9].astype("f4"), X * 1.1, X[:50].repeat(20, axis=0):
    {requests}
print(len(loaded) > 5, set(loading._addresses) - loaded, psutil.Process().children())
"""
    done = run_python("-c", script)
    assert done.stdout.strip() == "True set() []", done.stderr


@pytest.mark.parametrize("fill", [1e50, -1e300])
def test_rows_beyond_float32_can_be_warmed(fill):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    X[::7, 1] = fill
    index = nearkin.Index(X)
    nearkin.warm_up(index)
    assert index.query(X[:8], 1)[1].ravel().tolist() == list(range(8))


def test_what_cannot_be_warmed_is_refused():
    with pytest.raises(NotFittedError):
        nearkin.warm_up(nearkin.KNeighborsClassifier())
    with pytest.raises(nearkin.InputError, match="Pipeline cannot be warmed"):
        nearkin.warm_up(make_pipeline(StandardScaler()).fit(np.eye(2)))
    with pytest.raises(NotFittedError):
        nearkin.warm_up(nearkin.KNNImputer())
    with pytest.raises(NotFittedError):
        nearkin.warm_up(nearkin.TableImputer())
    with pytest.raises(NotFittedError, match="GridSearchCV holds no fitted"):
        nearkin.warm_up(GridSearchCV(nearkin.KNeighborsClassifier(), {}))


def test_every_fitted_model_inside_another_is_warmed(monkeypatch):
    X = np.random.default_rng(0).normal(size=(60, 2))
    knn, warmed = nearkin.KNeighborsClassifier(), []
    monkeypatch.setattr(nearkin.Index, "_warm_up", lambda index, **_: warmed.append(index))
    filling = make_column_transformer((nearkin.KNeighborsTransformer(), [0]))
    for holder, n_models in [
        (GridSearchCV(make_pipeline(filling, knn), {}, cv=2), 2),
        (BaggingClassifier(knn, n_estimators=3), 3),
        (CalibratedClassifierCV(knn, cv=2), 2),
        (VotingClassifier([("a", knn), ("b", knn)]), 2),
    ]:
        warmed.clear()
        nearkin.warm_up(holder.fit(X, X[:, 0] > 0))
        assert len(warmed) == len(set(warmed)) == n_models
