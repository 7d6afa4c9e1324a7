"""The outlier factor, density, trees and graphs, against plain formulas; and uses of `isinstance`."""

import pickle

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.special import gamma, logsumexp
from sklearn.manifold import locally_linear_embedding
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import BallTree, KDTree, KernelDensity, LocalOutlierFactor
from nearkin.vote import density

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(500, 3)), rng.normal(size=(60, 3)) * 1.5
SHAPES = {
    "tophat": lambda u: 1.0 * (u < 1),
    "epanechnikov": lambda u: (1 - u * u) * (u < 1),
    "linear": lambda u: (1 - u) * (u < 1),
    "cosine": lambda u: np.cos(np.pi / 2 * u) * (u < 1),
    "gaussian": lambda u: np.exp(-u * u / 2),
    "exponential": lambda u: np.exp(-u),
}


def column(*values):
    return np.array(values, float)[:, None]


def test_every_name_is_there_and_passes_for_the_original():
    for name in sklearn.neighbors.__all__:
        ours, theirs = getattr(nearkin, name), getattr(sklearn.neighbors, name)
        assert not isinstance(theirs, type) or issubclass(ours, theirs)


@parametrize_with_checks([KernelDensity(), LocalOutlierFactor(novelty=True)])
@pytest.mark.filterwarnings("ignore:n_neighbors", "ignore:contamination")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_code_that_checks_isinstance():
    ours, theirs = (module.NearestNeighbors().fit(X) for module in (nearkin, sklearn.neighbors))
    for use in (
        lambda fitted: sklearn.neighbors.kneighbors_graph(fitted, 4, mode="distance").toarray(),
        lambda fitted: sklearn.neighbors.radius_neighbors_graph(fitted, 0.5).toarray(),
        lambda fitted: sklearn.neighbors.LocalOutlierFactor().fit(fitted).negative_outlier_factor_,
        lambda fitted: np.abs(
            locally_linear_embedding(fitted, n_neighbors=9, n_components=2, eigen_solver="dense")[1]
        ),
    ):
        assert_allclose(use(ours), use(theirs), atol=1e-9)
    on_tree = sklearn.neighbors.NearestNeighbors().fit(KDTree(X))
    assert_array_equal(on_tree.kneighbors(Q)[1], theirs.kneighbors(Q)[1])


def test_imbalanced_learn_takes_the_estimators():
    # It uses private parts of scikit-learn, and so cannot be imported for a while after each release.
    samplers = pytest.importorskip("imblearn.under_sampling", exc_type=ImportError)
    y = (X[:120, 0] + rng.normal(size=120) > 1).astype(int)
    for sampler, name, options in (
        (samplers.CondensedNearestNeighbour, "KNeighborsClassifier", {"random_state": 0}),
        (samplers.OneSidedSelection, "KNeighborsClassifier", {"random_state": 0}),
        (samplers.NeighbourhoodCleaningRule, "NearestNeighbors", {}),
    ):
        ours, theirs = (
            sampler(n_neighbors=getattr(module, name)(n_neighbors=3), **options).fit_resample(X[:120], y)[0]
            for module in (nearkin, sklearn.neighbors)
        )
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_outlier_factors_equal_the_plain_formula(metric):
    def sparsity(distances):
        nearest = distances.argsort(axis=1)[:, :7]
        return np.maximum(np.take_along_axis(distances, nearest, 1), k_distance[nearest]).mean(1), nearest

    within = cdist(X, X, metric.replace("manhattan", "cityblock")) + np.diag([np.inf] * len(X))
    k_distance = np.sort(within)[:, 6]
    own, _ = sparsity(within)
    model = LocalOutlierFactor(7, metric=metric, novelty=True).fit(X)
    for scores, distances in (
        (model.negative_outlier_factor_, within),
        (model.score_samples(Q), cdist(Q, X, metric.replace("manhattan", "cityblock"))),
    ):
        mean, nearest = sparsity(distances)
        assert_allclose(scores, -(mean[:, None] / own[nearest]).mean(1), rtol=1e-7)


@pytest.mark.parametrize("n_rows", [60, 900])
def test_outlier_factors_depend_on_neither_the_order_of_rows_nor_their_unit(n_rows):
    rows, order = rng.poisson(1.5, (n_rows, 2)).astype(float), rng.permutation(n_rows)
    scores = LocalOutlierFactor(4).fit(rows).negative_outlier_factor_
    assert_allclose(LocalOutlierFactor(4).fit(rows[order] * 1e-12).negative_outlier_factor_, scores[order])
    assert scores.min() > -20


def test_copies_make_no_outliers_of_the_rows_beside_them():
    rows = column(*[2.0] * 8, *np.arange(2.01, 2.205, 0.01), 40)
    for novelty in (False, True):
        scores = LocalOutlierFactor(5, novelty=novelty).fit(rows).negative_outlier_factor_
        assert scores[-1] < -100
        assert scores[:-1].min() > -3
    assert_allclose(LocalOutlierFactor(2).fit(np.ones((5, 2))).negative_outlier_factor_, -1)


@pytest.mark.parametrize("library", [nearkin, sklearn.neighbors])
def test_copies_in_a_precomputed_graph_that_lists_nothing_else_for_them(library):
    rows = column(*[2.0] * 8, *np.arange(2.01, 2.205, 0.01), 40)
    graph = library.KNeighborsTransformer(n_neighbors=5).fit_transform(rows)
    scores = LocalOutlierFactor(5, metric="precomputed").fit(graph).negative_outlier_factor_
    assert_allclose(scores[:8], -1)
    assert scores[8:-1].min() > -3
    assert scores[-1] < -100


def test_ties_at_the_cut_are_treated_alike_and_counted():
    with pytest.warns(UserWarning, match="asks for 4 outliers, but 6 rows .* so 0 are flagged"):
        flags = LocalOutlierFactor(10, contamination=0.1).fit_predict(column(*[0] * 30, *[9] * 6))
    assert set(flags) == {1}
    assert_array_equal(LocalOutlierFactor(10).fit_predict(column(*[0] * 30, *[9] * 6)), [1] * 30 + [-1] * 6)


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "haversine", "canberra"])
@pytest.mark.parametrize("cost_of_listing", [0, 10**9])
def test_density_equals_the_plain_sum(kernel, metric, cost_of_listing, monkeypatch):
    monkeypatch.setattr(density, "_COST_OF_LISTING", cost_of_listing)
    rows, queries = np.repeat(X[:150, :2] / 4, 2, axis=0), Q[:, :2] / 4
    weights = rng.integers(0, 3, len(rows)) * 0.7
    distances = sklearn.metrics.pairwise_distances(queries, rows, metric=metric)
    sums = SHAPES[kernel](distances / 0.3) @ weights / weights.sum()
    integral = 2 * np.pi * 0.3**2 * quad(lambda u: SHAPES[kernel](u) * u, 0, 60, points=[1])[0]
    model = KernelDensity(kernel=kernel, bandwidth=0.3, metric=metric).fit(rows, sample_weight=weights)
    assert_allclose(np.exp(model.score_samples(queries)), sums / integral, rtol=1e-7)


@pytest.mark.parametrize(("cost_of_listing", "compiled"), [(0, False), (10**9, False), (10**9, True)])
def test_density_far_out_in_the_tails(cost_of_listing, compiled, monkeypatch):
    monkeypatch.setattr(density, "_COST_OF_LISTING", cost_of_listing)
    monkeypatch.setattr(density, "kernels_would_pay", lambda _: compiled)
    rows, far = X[:, :2], Q[:, :2] * 8
    expected = logsumexp(-cdist(far, rows, "sqeuclidean") / 0.02, axis=1) - np.log(500 * 2 * np.pi * 0.01)
    assert_allclose(KernelDensity(bandwidth=0.1).fit(rows).score_samples(far), expected, rtol=1e-11)


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("n_columns", range(1, 7))
def test_every_kernel_integrates_to_one(kernel, n_columns):
    peak = np.exp(
        KernelDensity(kernel=kernel).fit(origin := np.zeros((1, n_columns))).score_samples(origin)[0]
    )
    sphere = 2 * np.pi ** (n_columns / 2) / gamma(n_columns / 2)
    mass = quad(lambda u: SHAPES[kernel](u) * u ** (n_columns - 1), 0, 80, points=[1])[0]
    assert peak * sphere * mass == pytest.approx(1, rel=1e-9)


def test_a_row_on_the_edge_of_a_tophat_is_outside_and_bandwidth_rules_are_scikit_learns():
    assert KDTree(column(0, 1, 2)).kernel_density([[1]], 1, "tophat") == pytest.approx(0.5)
    for rule in ("scott", "silverman"):
        ours, theirs = (m.KernelDensity(bandwidth=rule).fit(X * 1000) for m in (nearkin, sklearn.neighbors))
        assert ours.bandwidth_ == theirs.bandwidth_


def test_one_tree_answers_for_each_kernel_and_bandwidth_of_any_type():
    tree, distances = KDTree(column(0, 1, 2, 3, 4)), np.array([2, 1, 0, 1, 2])
    for kernel, h in [("tophat", 1), ("tophat", 2), ("linear", 2), ("gaussian", 3), ("tophat", 1)]:
        integral = 2 * h * quad(SHAPES[kernel], 0, 60, points=[1])[0]
        for number in np.float16, np.float32, int:
            density_at_2 = tree.kernel_density([[2]], number(h), kernel)
            assert_allclose(density_at_2, SHAPES[kernel](distances / h).sum() / integral, rtol=1e-10)


@pytest.mark.parametrize("kind", [KDTree, BallTree])
def test_trees(kind):
    tree, expected = (
        pickle.loads(pickle.dumps(kind(X, metric="minkowski", p=3))),
        cdist(Q, X, "minkowski", p=3),
    )
    distances, rows = tree.query(Q, 4)
    assert_array_equal(rows, expected.argsort()[:, :4])
    assert_allclose(distances, np.sort(expected)[:, :4])
    # A distance given back as a radius finds its row; rows come first here.
    within, how_far = tree.query_radius(Q, distances[:, -1], return_distance=True)
    assert_array_equal(np.stack(within), rows)
    assert_array_equal(np.stack(how_far), distances)
    assert_array_equal(tree.query_radius(Q, 0.8, count_only=True), (expected <= 0.8).sum(1))
    assert tree.two_point_correlation(Q, [1, 0.2]).tolist() == [(expected <= r).sum() for r in (1, 0.2)]
    assert_array_equal(tree.get_arrays()[0], tree.data)
    assert_array_equal(nearkin.NearestNeighbors().fit(tree).kneighbors(Q, 4)[1], rows)


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_graphs(include_self, mode):
    for name, size in ("kneighbors_graph", 3), ("radius_neighbors_graph", 0.5):
        ours, theirs = (
            getattr(module, name)(X, size, mode=mode, include_self=include_self, p=1).toarray()
            for module in (nearkin, sklearn.neighbors)
        )
        assert_allclose(ours, theirs)
