"""Forests and networks against plain loops, in every batch size, with and without kernels."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.space.interactions import forest, network
from nearkin.space.interactions.forest import LEAF_UNIT, Forest, Trees
from nearkin.space.interactions.network import WEIGHT_UNIT, Layer, Network
from nearkin.space.interactions.scorer import STEPS_A_DEVIATION, Shape
from nearkin.state import StateReader

MEMBERS, INPUTS = 3, 5


def random_forest(rng, outputs, splits, rounds=4):
    n_trees = MEMBERS * rounds * outputs
    left, right = rng.integers(np.arange(splits) + 1, 2 * splits + 1, (2, n_trees, splits)).astype(np.int16)
    trees = Trees(
        rng.integers(INPUTS, size=left.shape).astype(np.int16),
        rng.integers(-3, 3, left.shape).astype(np.int16),
        left,
        right,
        rng.integers(-(2**31), 2**31, (n_trees, splits + 1)).astype(np.int32),
    )
    return Forest(trees, Shape(MEMBERS, INPUTS, outputs))


def walk(trees, tree, row):
    node, splits = 0, trees.inputs.shape[1]
    while node < splits:
        below = row[trees.inputs[tree, node]] <= trees.thresholds[tree, node]
        node = (trees.left if below else trees.right)[tree, node]
    return int(trees.leaves[tree, node - splits])


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(("rows", "outputs", "splits"), [(1, 1, 1), (11, 3, 7), (12, 1, 30), (261, 2, 47)])
def test_a_forest_adds_up_the_leaves_that_a_row_reaches(rows, outputs, splits, kernels, monkeypatch):
    monkeypatch.setattr(forest, "kernels_would_pay", lambda _: kernels)
    rng = np.random.default_rng(rows)
    model = random_forest(rng, outputs, splits)
    levels = rng.choice([-32767, -3, -2, -1, 0, 1, 2, 32767], (rows, INPUTS)).astype(np.int16)
    leaves = np.array(
        [[walk(model.trees, tree, row) for tree in range(len(model.trees.left))] for row in levels]
    )
    by_member = leaves.reshape(rows, MEMBERS, -1, outputs).sum(axis=2) * LEAF_UNIT
    for members in (slice(0, 3), slice(1, 2), slice(2, 3)):
        assert_array_equal(model.totals(levels, members), by_member[:, members].sum(axis=1))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("left", 0),
        ("right", 0),
        ("left", -1),
        ("right", 15),
        ("inputs", INPUTS),
        ("inputs", -1),
        ("left", 2**16 + 1),
    ],
)
def test_a_tree_that_loops_or_points_outside_is_refused(name, value):
    model = random_forest(np.random.default_rng(0), 1, 7)
    state = model.to_state()
    assert_array_equal(Forest.from_state(StateReader(state), model.shape).trees.left, model.trees.left)
    state[name] = np.r_[value, state[name][1:].astype(np.int64)]
    with pytest.raises(ValueError, match=f"wrong with {name}"):
        Forest.from_state(StateReader(state), model.shape)


def random_network(rng, sizes, largest):
    def weights(*shape):
        return rng.integers(-largest, largest, (MEMBERS, *shape)).astype(np.int16)

    return Network([Layer(weights(a, b), weights(1, b)) for a, b in pairwise(sizes)])


@pytest.mark.parametrize("kernels", [False, True])
def test_a_network_follows_its_formula_and_gives_the_same_bits_in_any_batch(kernels, monkeypatch):
    monkeypatch.setattr(network, "kernels_would_pay", lambda _: kernels)
    rng = np.random.default_rng(0)
    model = random_network(rng, [INPUTS, 16, 16, 2], 1000)
    levels = rng.integers(-12_000, 12_000, (300, INPUTS)).astype(np.int16)
    values = (levels / STEPS_A_DEVIATION).clip(-4, 4)
    for layer in model.layers:
        sums = (values @ layer.weights + layer.biases) * WEIGHT_UNIT
        values = np.select([sums < 0, sums < 1], [0, sums**2 / 2], sums - 0.5)
    everyone = slice(0, MEMBERS)
    totals = model.totals(levels, everyone)
    assert_allclose(totals, sums.sum(axis=0), atol=0.005)
    assert_array_equal(np.vstack([model.totals(row[None], everyone) for row in levels]), totals)


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (13, 64, 64, 3), (300, 7, 256, 33), (5, 255, 2, 256)])
@pytest.mark.parametrize("rows", [4, 16, 133])
def test_a_network_of_any_shape_gives_the_same_bits_by_kernel_as_by_numpy(sizes, rows, monkeypatch):
    rng = np.random.default_rng(rows)
    model = random_network(rng, sizes, 8000)
    levels = rng.integers(-32767, 32767, (rows, sizes[0])).astype(np.int16)
    for members in (slice(0, 3), slice(1, 2)):
        monkeypatch.setattr(network, "kernels_would_pay", lambda _: False)
        expected = model.totals(levels, members)
        monkeypatch.setattr(network, "kernels_would_pay", lambda _: True)
        assert expected.shape == (rows, sizes[-1])
        assert_array_equal(model.totals(levels, members), expected)
