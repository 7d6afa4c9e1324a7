"""The bounds that the tree's screens give, set against the true distance of every pair.

A bound can be wrong for many pairs before any answer is, so these notice a missing margin sooner.
"""

import numpy as np
import pytest

from nearkin import Index
from nearkin.search.engines.tree import rotation
from nearkin.search.engines.tree.build import build
from nearkin.search.engines.tree.norms import relative_error
from nearkin.search.engines.tree.plan import make_plan
from nearkin.search.engines.tree.refine import exact_rows_of
from nearkin.search.engines.tree.scaling import error_bounds_for, identity_scaling
from nearkin.search.engines.tree.traversal import (
    NO_RADII,
    NO_START_LEAVES,
    NOT_PROJECTED,
    QueryBatch,
    find_candidates,
)
from nearkin.search.engines.tree.whole_numbers import NO_NUMBERS
from nearkin.search.engines.tree.worker import BufferSizes, Worker
from nearkin.search.metrics.minkowski import Minkowski
from tests.search import oracle
from tests.search.checks import assert_same
from tests.search.samples import tree_of

BYTES = [
    ("quads", 0.0),
    ("quads", 0.01),
    ("quads", 0.03),
    ("pairs", 0.0),
    ("pairs", 0.03),
    ("manhattan", 0.0),
]


def on_the_grid(X, kind, balance):
    """A tree whose codes are the cells themselves, confined and rounded; and a worker for it."""
    metric, width = Minkowski(1 if kind == "manhattan" else 2), X.shape[1]
    plan = make_plan(metric, metric.prepare_rows(X, 1), X, 1, "tree", 1)
    bounds = error_bounds_for(metric, width, 1.0, relative_error(plan.norm, width))
    plan = plan._replace(
        scaling=identity_scaling(width), error_bounds=bounds, leaf_kind=kind, balance=balance
    )
    return built(metric, X, plan, len(X))


def built(metric, X, plan, n_queries):
    tree = build(X, plan, 1).packed
    sizes = BufferSizes(k=0, group_size=n_queries, capacity=2 * len(X) + 600)
    return tree, Worker(tree, exact_rows_of(metric, X, NO_NUMBERS), False, sizes)


def screen(tree, worker, Q, radii=NO_RADII):
    """Each query's state, and the totals and upper bounds of the rows that it keeps; NaN for the others."""
    collector = worker.collector
    batch = QueryBatch(Q, radii, NOT_PROJECTED, NO_START_LEAVES)
    assert find_candidates(tree, worker.group, collector, batch, worker.candidates) == (len(Q), 0)
    totals, upper_bounds = np.full((2, len(Q), tree.rows.max() + 1), np.nan)
    for slot, count in enumerate(collector.states["count"][: len(Q)]):
        own = slice(slot * collector.capacity, slot * collector.capacity + count)
        rows = tree.rows[collector.positions[own]]
        totals[slot, rows], upper_bounds[slot, rows] = collector.totals[own], collector.upper_bounds[own]
    return collector.states[: len(Q), None], totals, upper_bounds


def assert_bounds_hold(X, kind, balance):
    tree, worker = on_the_grid(X, kind, balance)
    p, growth = tree.norm.p, tree.error_bounds.growth
    distances = oracle.distance_matrix(X, X, p)
    states, totals, upper_bounds = screen(tree, worker, X)
    assert (totals <= ((distances + states["leaf_slack"]) * growth) ** p).all()
    assert (distances <= (upper_bounds ** (1 / p) + states["upper_slack"]) * growth).all()
    for place in (0, 1, len(X) // 2):  # a limit, unlike none, also rules rows out by their scores
        radii = np.sort(distances, axis=1)[:, place].copy()
        assert not np.isnan(screen(tree, worker, X, radii)[1][distances <= radii[:, None]]).any()


@pytest.mark.parametrize(("kind", "balance"), BYTES)
@pytest.mark.parametrize("width", [1, 3, 64])
def test_bytes_bound_rows_on_a_line(kind, balance, width):
    """Every column rounds the same way, by up to half a step or by just the share that the balance suits."""
    codes = np.r_[-16, -9, -2:3, 9, 15:18, 40][:, None]
    along = np.r_[
        np.add(codes, [-0.49, 0, 0.49]).ravel(), (codes * [1 - balance, 1 + balance]).ravel(), -300, 131, 200
    ]
    assert_bounds_hold(along[:, None] * np.ones(width), kind, balance)


@pytest.mark.parametrize(("kind", "balance"), BYTES)
@pytest.mark.parametrize("width", [2, 70])
def test_bytes_bound_rows_that_need_hardly_any_rounding(kind, balance, width):
    """What is left is the rounding of the scores themselves."""
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(150, width)) * (rng.random((150, width)) < 2 / width)
    assert_bounds_hold(X * (1 + rng.choice([-balance, 0, balance], size=(150, 1))), kind, balance)


def test_the_second_bound_holds_where_it_is_tight_over_the_most_columns():
    codes = np.arange(30.0, 50)[:, None] * np.ones(16384)
    tree, worker = on_the_grid(codes * 1.01, "quads", 0.01)
    states, totals, _ = screen(tree, worker, codes * 1.01)
    assert (totals.diagonal() <= states["leaf_slack"][:, 0] ** 2).all()


@pytest.mark.parametrize("kind", ["quads", "manhattan"])
def test_no_point_was_rounded_by_more_than_is_noted(kind):
    for remainder in np.linspace(0.3, 0.49, 12, dtype=np.float32):
        X = np.full((2, 3000), remainder, np.float64)
        tree, worker = on_the_grid(X, kind, 0.0)
        moved = np.linalg.norm(X[0], tree.norm.p)
        states = screen(tree._replace(error_bounds=tree.error_bounds._replace(rounding=0.0)), worker, X)[0]
        assert tree.leaves.rounding >= moved
        assert states["upper_slack"].min() >= moved
        assert states["leaf_slack"].min() >= tree.leaves.rounding + moved


def test_shrinking_a_segment_in_float32_is_allowed_for():
    """Rows that shrink to whole numbers on paper have no other rounding to hide it."""
    X = np.random.default_rng(1).uniform(89.01, 89.99, size=(40, 1)).astype(np.float32).astype(float)
    tree, _ = on_the_grid(X * np.ones(4), "pairs", 0.03)
    assert tree.leaves.rounding >= 2 * 89 * 2.0**-24


def test_the_scores_of_pair_codes_fit_16_bits_at_their_highest():
    segment = np.r_[np.full(4, 89.0), np.zeros(28)]
    X = np.tile(segment, 4) * np.array([[1], [0.99], [0], [-1]])
    assert_bounds_hold(X, "pairs", 0.05)


@pytest.mark.parametrize("width", [3, 24, 200])
def test_principal_axes_stretch_no_vector(width):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(64, width)) * np.logspace(0, -3, width) @ rng.normal(size=(width, width))
        axes = rotation.principal_axes(X, identity_scaling(width))
        assert np.linalg.norm(axes.astype(float), 2) <= 1


def test_rotation_moves_no_row_by_more_than_its_slack():
    rng = np.random.default_rng(2)
    X, scaling = rng.normal(size=(200, 40)), identity_scaling(40)
    axes = rotation.principal_axes(X, scaling)
    projected = rotation.rotation_onto(scaling, axes).project(X, 1)
    assert (2 * np.linalg.norm(projected[:, :-1] - X @ axes.astype(float), axis=1) <= projected[:, -1]).all()


@pytest.mark.parametrize("p", [2, 3.5])
@pytest.mark.parametrize("size", [1, 1e-12, 1e-36])
def test_float32_sums_bound_rows_that_leaves_hold_exactly(p, size):
    """Each leaf has copies of one row, so only the sums round or, beside a far larger row, underflow."""
    points = np.r_[np.random.default_rng(7).normal(size=(30, 6)) * size, np.ones((1, 6))].astype(np.float32)
    X, Q, metric = points.repeat(32, axis=0), points.astype(float), Minkowski(p)
    tree, worker = built(metric, X, make_plan(metric, metric.prepare_rows(X, 1), Q, 1, "tree", 1), len(Q))
    tree = tree._replace(error_bounds=tree.error_bounds._replace(rounding=0.0))  # as scaling rounds nothing
    distances = oracle.distance_matrix(X, Q, p)
    for radii in np.sort(distances, axis=1).T[::64].copy():
        assert not np.isnan(screen(tree, worker, Q, radii)[1][distances <= radii[:, None]]).any()


def test_float64_queries_are_rounded_even_if_the_rows_are_not():
    rng = np.random.default_rng(8)
    X = (2.0**23 + np.arange(600))[:, None].astype(np.float32)
    Q = X[:100] + rng.uniform(0.3, 0.49, size=(100, 1))
    assert np.diff(Index(X, method="tree").query_radius(Q, X[1:101, 0] - Q[:, 0])[0]).tolist() == [2] * 100


def shell(centre, rows, radius):
    """Rows that are all tied as seen from the centre, though no two are equally far."""
    rng = np.random.default_rng(3)
    steps = rng.normal(size=(rows, len(centre)))
    steps *= (1 + rng.uniform(0, 5e-10, size=(rows, 1))) / np.linalg.norm(steps, axis=1, keepdims=True)
    return centre + radius * steps


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("apart", [0, 1e9])
def test_counting_takes_no_row_or_box_that_only_rounding_puts_inside(apart, dtype):
    rng = np.random.default_rng(4)
    Q = np.array([[0.0] * 5, [apart] * 5], dtype)
    clumps = shell(Q[0], 12, 1).repeat(100, axis=0) * (1 + rng.integers(-2, 3, size=(1200, 5)) * 1e-7)
    X = np.r_[clumps, shell(Q[1], 400, 1)].astype(dtype)
    index, distances = Index(X, method="tree"), oracle.distance_matrix(X, Q)
    for radii in np.sort(distances, axis=1).T[:400:20]:
        assert index.count(Q, radii).tolist() == (distances <= radii[:, None]).sum(axis=1).tolist()


def test_the_second_round_of_measuring_keeps_ties():
    Q = np.zeros((2, 40))
    X = shell(Q[0], 600, 1)
    assert Index(X, method="bytes").neighbours(Q, k=3).lengths.tolist() == [600, 600]


def test_weighted_differences_that_underflow_in_float64_but_not_once_scaled():
    X = np.c_[np.ones(300), np.random.default_rng(5).random(300) * 1e-163]
    index = Index(X, w=[0, 1e44], method="tree")
    assert index.query(X[200:220], 2)[1].tolist() == [[0, 1]] * 20


def test_a_query_that_overflows_in_a_column_with_no_weight():
    X = np.random.default_rng(6).random((300, 2))
    distances, rows = Index(X, w=[0, 1], method="tree").query(np.add(X[:20], [1e200, 0]), 1)
    assert (distances.max(), rows[:, 0].tolist()) == (0, list(range(20)))


def test_queries_whose_totals_would_overflow_float32():
    X = np.random.default_rng(9).random((300, 2))
    Q = X[:30] * 10.0 ** np.arange(30)[:, None]
    assert_same(Index(X, method="tree").query(Q, 2), oracle.nearest(oracle.distance_matrix(X, Q), 2))


def test_counts_of_bits_do_not_overflow_when_every_bit_differs():
    Index([[2.0]], method="tree").query([[1.0]], 1)  # with kernels loaded, even a small job builds a tree
    X = np.tri(600, 2100, dtype=np.float32)
    index = Index(X)
    distances = index.query(1 - X[:20], 600)[0]
    assert tree_of(index).plan.leaf_kind == "bits"
    assert (distances[:, -1] == np.sqrt(2100)).all()
