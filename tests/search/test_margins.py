"""Each screen's error bound, tried where it is tight. Taking a margin away makes one of these fail."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index
from nearkin.search import deduplication
from nearkin.search.engines.tree import cpu, engine, plan
from nearkin.search.engines.tree.whole_numbers import NO_NUMBERS
from tests.search import oracle
from tests.search.samples import SHAPES, sample, tree_of

SCREENS = [
    ("tree", 2),
    ("rotated", 2),
    ("bytes", 2),
    ("tree", 1),
    ("bytes", 1),
    ("tree", np.inf),
    ("tree", 3.5),
]
screens = pytest.mark.parametrize(("method", "p"), SCREENS)


def assert_exact(X, Q, k, method, p):
    distances = oracle.distance_matrix(X, Q, p)
    expected = oracle.nearest(distances, k)
    index = Index(X, "minkowski", p=p, method=method)
    assert_array_equal(index.query(Q, k), expected)
    assert (tree_of(index) is not None) == index.metric.compilable
    assert_array_equal(index.query(Q[:1], k), (expected[0][:1], expected[1][:1]))
    radii = expected[0][:, -1]
    assert_array_equal(np.diff(index.query_radius(Q, radii)[0]), (distances <= radii[:, None]).sum(axis=1))


@pytest.fixture(
    params=[("pairs", 0), ("pairs", 0.01), ("pairs", 0.05), ("quads", 0), ("quads", 0.03)], ids=str
)
def balance(request, monkeypatch):
    """Each bound and each code of Euclidean byte leaves, whatever the data and the CPU would have chosen."""
    kind, chosen = request.param

    def make_plan(*given):
        made = plan.make_plan(*given)
        return made._replace(balance=chosen, whole=NO_NUMBERS) if chosen else made

    monkeypatch.setattr(cpu, "HAS_QUAD_PRODUCTS", kind == "quads")
    monkeypatch.setattr(engine, "make_plan", make_plan)


@pytest.mark.usefixtures("balance")
@pytest.mark.parametrize("shape", SHAPES)
def test_either_bound_on_bytes_holds_on_every_shape(shape):
    for columns in (3, 64):
        assert_exact(*sample(shape, 0, 400, 30, columns), 5, "bytes", 2)


def shells(rng, centres, each, p, radius=1.0):
    """`each` rows around every centre, all at the same distance from it but for rounding."""
    steps = rng.normal(size=(len(centres), each, centres.shape[1]))
    steps *= radius / np.linalg.norm(steps, ord=p, axis=2, keepdims=True)
    return (centres[:, None] + steps).reshape(-1, centres.shape[1])


@screens
@pytest.mark.parametrize("k", [1, 20])
def test_float32_sums_that_round_to_another_order(method, p, k):
    rng = np.random.default_rng(0)
    Q = np.zeros((20, 24), np.float32)
    Q[:, 0] = np.arange(20) * 1e-9
    assert_exact(shells(rng, Q[:1], 600, p).astype(np.float32), Q, k, method, p)


@screens
@pytest.mark.parametrize("spread", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_that_grows_with_distance_from_the_centre(method, p, spread, dtype):
    rng = np.random.default_rng(1)
    Q = rng.normal(size=(30, 1)) * rng.normal(size=5) * spread
    assert_exact(shells(rng, Q, 70, p).astype(dtype), Q.astype(dtype), 3, method, p)


@screens
def test_differences_that_underflow_beside_a_huge_row(method, p):
    rng = np.random.default_rng(2)
    for huge in 10.0 ** np.arange(3, 60, 2):
        X = rng.normal(size=(200, 3)).astype(np.float32) * np.float32(1e-22)
        X[0] = huge * 1e-22
        assert_exact(X, X[1:20] * np.float32(1.5), 4, method, p)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("columns", [1, 2, 40, 330])
@pytest.mark.usefixtures("balance")
def test_codes_that_round_against_each_other(p, columns):
    """Rows along a line, on which every column's rounding adds up instead of cancelling."""
    rng = np.random.default_rng(3)
    line = rng.uniform(-1, 1, size=(1500, 1)) * np.ones(columns)
    assert_exact(line[:1200], line[1200:], 3, "bytes", p)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("columns", [3, 64, 330])
@pytest.mark.usefixtures("balance")
def test_rows_and_queries_beyond_the_byte_grid(p, columns):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(2000, columns))
    X[rng.choice(2000, 24, replace=False)] *= rng.uniform(1, 30, size=(24, 1))
    beyond = X[np.argsort(np.abs(X).sum(axis=1))[-24:]]
    Q = np.r_[beyond * 0.2, beyond * 0.6, beyond * -3, np.sign(X[:24]) * 4]
    assert_exact(X, Q, 2, "bytes", p)


@pytest.mark.parametrize("columns", [70, 1100])
@pytest.mark.usefixtures("balance")
def test_codes_with_no_rounding_but_the_shift_of_their_sums(columns):
    rng = np.random.default_rng(5)
    X = np.where(rng.random((900, columns)) < 4 / columns, rng.integers(-2, 3, (900, columns)), 0)
    X[:, 0] = np.where(np.arange(900) % 10 == 0, 90, 0) * np.where(np.arange(900) % 20, 1, -1)
    assert_exact(X[:800], X[800:], 3, "bytes", 2)


@screens
def test_more_tied_candidates_than_the_usual_room(method, p):
    rng = np.random.default_rng(6)
    X = rng.permuted(np.tile(np.arange(12.0), (12_000, 1)), axis=1)  # all equally far from the diagonal
    Q = np.r_[np.zeros((2, 12)), X[:16], np.full((2, 12), 1e60 if p != 3.5 else 1e30)]
    assert_exact(X, Q, 3, method, p)


@pytest.mark.parametrize("shape", SHAPES)
def test_rotated_boxes_over_byte_leaves(shape, monkeypatch):
    def both(estimate, *_):
        return plan._Form(0, plan.byte_kind(2), 64, plan.principal_axes(estimate.sample, estimate.scaling))

    Index([[2.0]], method="tree").query([[1.0]], 1)  # with kernels loaded, even a small job builds a tree
    monkeypatch.setattr(plan, "_cheapest_form", both)
    monkeypatch.setattr(deduplication, "_FEWEST_ROWS", np.inf)
    X, Q = sample(shape, 1, 900, 40, 45)
    index = Index(X)
    assert_array_equal(index.query(Q, 5), oracle.nearest(oracle.distance_matrix(X, Q), 5))
    assert tree_of(index).plan.in_bytes


@pytest.mark.parametrize("p", [1, 2, np.inf, 3.5, 1.2, 12])
@pytest.mark.parametrize(("columns", "spreads"), [(2, (30, 300, 3000, 30_000)), (16, (0.1, 1, 10, 100))])
def test_blocks_whose_steps_are_coarse_beside_the_distances_within_them(p, columns, spreads):
    """Tight groups share each block, so that rounding moves a row about as far as its neighbours are."""
    rng = np.random.default_rng(7)
    for spread in spreads:
        table = np.zeros((60, 12, columns))
        table[..., :2] = rng.normal(size=(60, 1, 2)) * spread + rng.normal(size=(60, 12, 2)) * 0.05
        assert_exact(table[:, :10].reshape(-1, columns), table[:, 10:].reshape(-1, columns), 3, "tree", p)
