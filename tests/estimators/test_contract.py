"""scikit-learn's estimator checks, and life inside its meta-estimators."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.impute
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import RANSACRegressor
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import nearkin
from tests.estimators.upstream import CLASSES

DROP_INS = [getattr(nearkin, name) for name in [*CLASSES, "KNNImputer"]]
X, y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)


@parametrize_with_checks([drop_in() for drop_in in DROP_INS])
@pytest.mark.filterwarnings("ignore:n_neighbors .* is greater")  # as scikit-learn's own outlier factor says
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("drop_in", DROP_INS)
def test_column_names_are_checked(drop_in):
    check_dataframe_column_names_consistency(drop_in.__name__, drop_in())


@pytest.mark.parametrize("drop_in", DROP_INS)
def test_every_parameter_method_and_attribute_is_there(drop_in):
    original = getattr(sklearn.neighbors, drop_in.__name__, sklearn.impute.KNNImputer)
    ours, theirs = drop_in().fit(X, y), original().fit(X, y)
    unused = {"radius", "n_neighbors"} - theirs.get_params().keys()  # left as None by a shared base class
    assert {name for name in dir(theirs) if name[0] != "_"} - set(dir(ours)) - unused == set()
    for name in ("__init__", "kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"):
        if hasattr(original, name):
            expected, given = (
                [
                    (p.name, p.kind, repr(p.default))
                    for p in inspect.signature(getattr(c, name)).parameters.values()
                ]
                for c in (original, drop_in)
            )
            assert given[: len(expected)] == expected


@pytest.mark.parametrize(
    "wrap",
    [
        lambda knn: make_pipeline(StandardScaler(), knn),
        lambda knn: GridSearchCV(
            knn, {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}, n_jobs=2
        ),
        lambda knn: BaggingClassifier(knn, max_samples=0.7, max_features=4, random_state=0),
        lambda knn: CalibratedClassifierCV(knn),
    ],
)
def test_meta_estimators_give_scikit_learns_answers(wrap):
    ours, theirs = (
        wrap(m.KNeighborsClassifier()).fit(X[:200], y[:200]) for m in (nearkin, sklearn.neighbors)
    )
    assert_allclose(ours.predict_proba(X[200:]), theirs.predict_proba(X[200:]), atol=1e-9)


def outcome(model, weights):
    """A fitted model's answers, or the kind of error that refused it."""
    given = {} if weights is None else {"sample_weight": weights}
    try:
        model.fit(X[:200], y[:200], **given)
    except (TypeError, ValueError) as refusal:
        return type(refusal)
    return getattr(model, "predict_proba", model.predict)(X[200:])


@pytest.mark.filterwarnings("ignore:.*sample_weight", "ignore:invalid value encountered in cast")
@pytest.mark.parametrize("weights", [None, np.arange(200) % 7 + 1, np.linspace(0.1, 3, 200)])
@pytest.mark.parametrize(
    "build",
    [
        lambda m: m.KNeighborsClassifier(),
        lambda m: make_pipeline(StandardScaler(), m.KNeighborsClassifier()),
        lambda m: CalibratedClassifierCV(m.KNeighborsClassifier(), cv=2),
        lambda m: CalibratedClassifierCV(m.RadiusNeighborsClassifier(9, weights="distance"), cv=2),
        lambda m: BaggingClassifier(m.KNeighborsClassifier(weights="distance"), 3, random_state=0),
        lambda m: BaggingRegressor(m.KNeighborsRegressor(), 3, random_state=0),
        lambda m: AdaBoostClassifier(m.KNeighborsClassifier(), n_estimators=3, random_state=0),
        lambda m: AdaBoostRegressor(m.KNeighborsRegressor(), n_estimators=3, random_state=0),
        lambda m: VotingClassifier([("knn", m.KNeighborsClassifier())], voting="soft"),
        lambda m: VotingRegressor([("knn", m.RadiusNeighborsRegressor(9))]),
        lambda m: StackingClassifier([("knn", m.KNeighborsClassifier())], cv=2),
        lambda m: OneVsRestClassifier(m.KNeighborsClassifier()),
        lambda m: RANSACRegressor(m.KNeighborsRegressor(), min_samples=50, max_trials=2, random_state=0),
    ],
)
def test_sample_weights_are_used_passed_over_or_refused_as_for_scikit_learn(build, weights):
    ours, theirs = (outcome(build(module), weights) for module in (nearkin, sklearn.neighbors))
    if isinstance(theirs, type):
        assert ours is theirs
    else:
        assert_allclose(ours, theirs, atol=1e-6)


def test_weights_reach_a_model_in_a_pipeline_by_name_or_by_routing():
    expected = nearkin.KNeighborsClassifier().fit(X, y, counts=y + 1).predict_proba(X)
    piped = make_pipeline(nearkin.KNeighborsClassifier()).fit(X, y, kneighborsclassifier__counts=y + 1)
    assert_array_equal(piped.predict_proba(X), expected)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(nearkin.KNeighborsClassifier().set_fit_request(counts=True))
        assert_array_equal(routed.fit(X, y, counts=y + 1).predict_proba(X), expected)


def test_the_transformer_feeds_dbscan_and_tsne():
    labels = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=99), DBSCAN(1.3, metric="precomputed")
    ).fit_predict(X)
    assert labels.max() > 0
    assert_array_equal(labels, DBSCAN(1.3).fit_predict(X))
    options = {"perplexity": 5, "init": "random", "max_iter": 250, "random_state": 0}
    chain = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=16), TSNE(metric="precomputed", **options)
    )
    assert_allclose(chain.fit_transform(X[:30]), TSNE(**options).fit_transform(X[:30]), atol=1e-4)


@pytest.mark.parametrize(("output", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_the_imputer_keeps_names_in_its_output(output, frame):
    table = frame({"a": [1.0, np.nan, 3.0], "b": [1.0, 2.0, 9.0]})
    with config_context(transform_output=output):
        filled = nearkin.KNNImputer(n_neighbors=1, add_indicator=True).fit_transform(table)
    assert isinstance(filled, frame)
    assert list(filled.columns) == ["a", "b", "missingindicator_a"]
    assert_array_equal(filled.to_numpy(), [[1, 1, 0], [1, 2, 1], [3, 9, 0]])


@pytest.mark.parametrize(
    "metric", ["minkowski", "cosine", "mahalanobis", "nan_euclidean", "jaccard", "sparse"]
)
def test_a_used_model_pickles(metric):
    rows, metric = (csr_array(X), "cosine") if metric == "sparse" else (X, metric)
    model = nearkin.KNeighborsClassifier(metric=metric).fit(rows, y, counts=y)
    expected = model.predict_proba(rows)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(rows), expected)
