"""The bounds that let leaves hold whole steps in place of floats, each against float64 arithmetic."""

import numpy as np
import pytest

from nearkin import Index
from nearkin.search.compiler import kernel, waiting_for_kernels
from nearkin.search.compiler.simd import load, pointers, store
from nearkin.search.engines.tree.bfloat16 import leading_bits, load_block, rounded_up
from nearkin.search.engines.tree.norms import norm_for
from tests.search.samples import sample, tree_of


@kernel
def bound_totals(norm, totals, errors, least, most, widened) -> None:
    for block in range(len(errors)):
        lower_bounds, upper_bounds = norm.bounds(load(pointers(totals), 32 * block, 32), errors[block])
        store(pointers(least), 32 * block, lower_bounds)
        store(pointers(most), 32 * block, upper_bounds)
        for lane in range(32):
            widened[block, lane] = norm.widened(totals[block, lane], errors[block])


@pytest.mark.parametrize("p", [1, 2, np.inf, 1.01, 1.5, 3, 12])
def test_each_norm_bounds_the_total_to_a_point_that_has_moved(p):
    rng, power = np.random.default_rng(0), 1 if p == np.inf else p
    totals = np.exp2(rng.uniform(-100, 90, (4000, 1)) + rng.random((4000, 32))).astype("f4")
    errors = np.clip(totals[:, 0] * np.exp2(rng.uniform(-11, 2, 4000) * power), 2.0**-125, 2.0**60).astype(
        "f4"
    )
    least, most, widened = np.empty((3, 4000, 32), "f4")
    with waiting_for_kernels():
        bound_totals(norm_for(p), totals, errors, least, most, widened)
    distances, moved = totals.astype("f8") ** (1 / power), errors.astype("f8")[:, None] ** (1 / power)
    rounding = 1e-6 * totals
    assert (least <= np.maximum(distances - moved, 0) ** power + rounding).all()
    assert (np.minimum(most, widened) >= (distances + moved) ** power * (1 - 1e-6)).all()
    slight = moved < distances / 1000
    assert (most - least <= 0.0025 * power * totals)[slight].all()


@kernel
def round_block(values, bits, one_by_one, together) -> None:
    for lane in range(32):
        bits[lane], one_by_one[lane] = leading_bits(values[lane]), rounded_up(values[lane])
    store(pointers(together), 0, load_block(pointers(bits), 0))


def test_a_bound_is_rounded_up_to_bfloat16():
    values = np.r_[0, 1, 1 + 2.0**-23, np.inf, np.exp(np.random.default_rng(1).normal(size=28) * 20)].astype(
        "f4"
    )
    one_by_one, together = np.empty((2, 32), "f4")
    with waiting_for_kernels():
        round_block(values, np.empty(32, "i2"), one_by_one, together)
    assert together[:4].tolist() == [0, 1, 1 + 2.0**-7, np.inf]
    assert ((values <= together) & (together <= values * 1.008) & (together == one_by_one)).all()


@pytest.mark.parametrize("columns", [3, 16])
@pytest.mark.parametrize("shape", ["float32", "tenths32", "scaled32"])
def test_a_blocks_error_covers_every_row_in_it_on_any_cpu(shape, columns):
    X, Q = sample(shape, 0, 3000, 3, columns)
    index = Index(X, method="tree")
    index.query(Q)
    tree = tree_of(index).built.packed
    frames, scaling = tree.leaves.frames.reshape(-1, columns + 2), tree.scaling
    codes = tree.leaves.codes.reshape(len(frames), columns, 32)
    offsets = codes * frames[:, :1, None].astype("f8")
    assert (offsets == offsets.astype("f4")).all()  # so a fused multiply and add gives what separate ones do
    points = offsets.astype("f4") + frames[:, 2:, None]
    scaled = ((index.unique_rows.vectors[tree.rows] - scaling.centre) * scaling.scale).astype("f4")
    moved = ((scaled.reshape(-1, 32, columns).transpose(0, 2, 1).astype("f8") - points) ** 2).sum(axis=1)
    assert (frames[:, 1] >= moved.max(axis=1) * tree.error_bounds.growth**2).all()
