"""Choosing the form of the tree: whether boxes are rotated, and whether leaves hold floats, bytes or bits."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Matrix, widened
from nearkin.hashing import scattered
from nearkin.search.compiler import KernelsUnavailable
from nearkin.search.engines.base import BYTES_FROM_WIDTH
from nearkin.search.engines.tree import byte_leaves, cpu
from nearkin.search.engines.tree.byte_codes import LARGEST_CODE, LOWEST_CODE
from nearkin.search.engines.tree.byte_grid import byte_grid
from nearkin.search.engines.tree.collector import MOST_BLOCKS
from nearkin.search.engines.tree.cost import CostEstimate, block_nanoseconds
from nearkin.search.engines.tree.footprint import frugal_leaf_size, rotating_raises_peak
from nearkin.search.engines.tree.norms import Norm, norm_for, relative_error
from nearkin.search.engines.tree.partition import BLOCK
from nearkin.search.engines.tree.rotation import AXES, Flattening, Rotation, principal_axes, rotation_onto
from nearkin.search.engines.tree.scaling import (
    ErrorBounds,
    Scaling,
    error_bounds_for,
    extent,
    identity_scaling,
    largest_unit,
)
from nearkin.search.engines.tree.whole_numbers import BITS, NO_NUMBERS, WholeRange
from nearkin.search.metrics.minkowski import Minkowski

ROWS_IN_CACHE = 1 << 14
"""A tree of this many rows of a few columns fits the cache of one core."""

_HOPELESS_CONTRAST = 0.6  # no box prunes when the k-th neighbour is this share of the typical distance away
_FIRST_SAMPLE = 128
_LARGEST_LEAF = MOST_BLOCKS * BLOCK
_SMALL_JOB = 3e6  # nanoseconds
_WORTH_ESTIMATING = 40_000  # nanoseconds a column: a job must cost this much to repay an estimate


class Plan(NamedTuple):
    """The form of a tree, and the coordinates that it screens in."""

    norm: Norm
    scaling: Scaling
    error_bounds: ErrorBounds
    lossless: bool  # whether scaling a float32 value rounds nothing
    rotation: Rotation | None
    flat: bool  # whether there are no boxes to speak of, so that every query meets every leaf
    leaf_kind: str  # "floats", "bits", or one of the kinds of bytes: "pairs", "quads" and "manhattan"
    leaf_size: int
    balance: float  # see `byte_leaves`
    whole: WholeRange  # a range that holds the rows, and in which screening has no error; or `NO_NUMBERS`
    nanoseconds: float  # what a query is expected to cost, or 0 if that was not estimated

    @property
    def in_bytes(self) -> bool:
        return self.leaf_kind not in ("floats", "bits")

    @property
    def projection(self) -> Rotation | Flattening | None:
        """What gives the coordinates of the boxes, unless those are the scaled columns."""
        return Flattening() if self.flat else self.rotation


class _Form(NamedTuple):
    """One way to build the tree, and its estimated cost."""

    nanoseconds: float  # a query
    leaf_kind: str
    leaf_size: int
    basis: Matrix | None = None  # the axes to rotate the boxes to
    flat: bool = False


_PLAIN = _Form(0, "floats", BLOCK)


def make_plan(
    metric: Minkowski, vectors: Matrix, queries: Matrix, k: int, method: str, n_jobs: int | None
) -> Plan:
    """A plan that suits these rows, and queries like these. Any plan gives the same answers."""
    width, norm = vectors.shape[1], norm_for(metric.p)
    scales = metric.column_scales(width)
    unit = largest_unit(metric, width, extent(metric, vectors, n_jobs))
    lossless = vectors.itemsize <= 4 and metric.w is None
    too_few_to_estimate = method == "auto" and len(vectors) <= 16 * BLOCK
    has_a_choice = _has_a_choice(metric.p, width, method) and not too_few_to_estimate
    centre = np.zeros(width)
    if has_a_choice or not lossless:
        sample = widened(vectors.take(scattered(len(vectors), _FIRST_SAMPLE), axis=0))
        centre = np.sort(sample[::4], axis=0)[len(sample) // 8].astype(np.float64)  # a rough median

    form, balance, whole = _PLAIN, 0.0, NO_NUMBERS
    if has_a_choice:
        kind = byte_kind(metric.p)
        whole = _exact_range(metric, vectors, sample, queries, kind, method, n_jobs)
        asked = max(len(queries), len(vectors) // 16)  # an index that is asked little will be asked again
        if method == "auto" and (evident := _evident_form(vectors, whole, kind, asked)):
            form = evident
        else:
            likely = metric.as_queries(sample)  # which the grid has to hold too
            points = sample if likely is sample else np.vstack([sample, likely[::8]])
            grid = byte_grid(points, centre, scales, unit, kind)
            if method == "auto":
                estimate = CostEstimate(vectors, queries, grid.scaling, k, exact=whole != NO_NUMBERS)
                form = _cheapest_form(estimate, "bits" if whole == BITS else kind, metric.p, asked)
                balance = estimate.balance
            elif method == "bytes":
                form = _Form(0, kind, 2 * BLOCK)
            elif metric.p == 2:
                form = _PLAIN._replace(basis=principal_axes(sample, grid.scaling))
        if form.leaf_kind == "floats":
            whole = NO_NUMBERS
        elif whole == NO_NUMBERS:
            centre, unit, lossless = grid.scaling.centre, grid.unit, False
        else:
            centre, unit, lossless = _whole_centre(centre, whole), 1.0, False
    elif method == "auto" and _is_small_batch(vectors, queries):
        form = _PLAIN._replace(leaf_size=2 * BLOCK)  # which is quicker to build, and as quick to search

    rotation, error = None, relative_error(norm, width)
    if form.basis is not None and form.basis.size:
        rotation = rotation_onto(Scaling(width, centre, scales * unit), form.basis)
        error += 2 * rotation.error
    axes = 1 if form.flat else width if rotation is None else rotation.axes
    return Plan(
        norm=norm,
        scaling=Scaling(width, np.zeros(width) if lossless else centre, scales * unit),
        error_bounds=error_bounds_for(metric, width, unit, error),
        lossless=lossless,
        rotation=rotation,
        flat=form.flat,
        leaf_kind=form.leaf_kind,
        leaf_size=frugal_leaf_size(len(vectors), width, axes, form.leaf_kind, form.leaf_size),
        balance=balance,
        whole=whole,
        nanoseconds=form.nanoseconds,
    )


def _evident_form(vectors: Matrix, whole: WholeRange, kind: str, asked: int) -> _Form | None:
    """Leaves that screen with no error, if there are such, and the job is too small to repay an estimate."""
    if whole == NO_NUMBERS:
        return None
    count, width = vectors.shape
    kind, small_job = ("bits", _WORTH_ESTIMATING * (width + 300)) if whole == BITS else (kind, _SMALL_JOB)
    screening = count / BLOCK * block_nanoseconds(kind, width)
    return (
        _Form(screening, kind, _LARGEST_LEAF, flat=whole == BITS) if screening * asked <= small_job else None
    )


def _is_small_batch(vectors: Matrix, queries: Matrix) -> bool:
    """Whether rows of a few columns will stay in cache, and building is much of the work of their search."""
    count, width = vectors.shape
    return bool(3 < width < BYTES_FROM_WIDTH and BLOCK <= len(queries) < count <= ROWS_IN_CACHE)


def _has_a_choice(p: float, width: int, method: str) -> bool:
    """Whether any form but the plain one is possible, and either asked for or wide enough to gain."""
    if p not in (1, 2) or width > byte_leaves.WIDEST:
        return False
    return width >= BYTES_FROM_WIDTH if method == "auto" else method != "tree"


def methods_for_each_form(metric: Minkowski, vectors: Matrix, method: str) -> list[str]:
    """The methods that force each form which a plan for such rows, however many, could take by `method`."""
    if method != "auto":
        return [method]
    return ["bytes", "rotated", "tree"] if _has_a_choice(metric.p, vectors.shape[1], method) else []


def warm_planner(metric: Minkowski, vectors: Matrix, method: str) -> None:
    """Get the kernels that estimate costs, which a forced method and a small job may go without."""
    width = vectors.shape[1]
    if method == "auto" and _has_a_choice(metric.p, width, method):
        rows = np.zeros((BLOCK, width), vectors[:1].dtype)
        with suppress(KernelsUnavailable):
            CostEstimate(rows, rows, identity_scaling(width), 1, exact=False)


def byte_kind(p: float) -> str:
    """The kind of byte leaves that suits a norm on this CPU."""
    if p == 1:
        return "manhattan"
    return "quads" if cpu.HAS_QUAD_PRODUCTS else "pairs"


def _exact_range(
    metric: Minkowski,
    vectors: Matrix,
    sample: Matrix,
    queries: Matrix,
    kind: str,
    method: str,
    n_jobs: int | None,
) -> WholeRange:
    """A range of whole numbers that holds the rows and fits bits or `kind` of bytes; or `NO_NUMBERS`."""
    if metric.w is not None or metric.largest > 255 or metric.largest % 1:
        return NO_NUMBERS
    could_be_bits = method == "auto" and metric.largest <= 1 and BITS.holds_sample(sample)
    if could_be_bits and BITS.holds(queries, n_jobs) and BITS.holds(vectors, n_jobs):
        return BITS
    signed = WholeRange(float(LOWEST_CODE), float(LARGEST_CODE))
    whole = WholeRange(0.0, max(metric.largest, signed.high)) if sample.min() >= 0 else signed
    fits = kind != "pairs" and whole.holds_sample(sample) and whole.holds(vectors, n_jobs)
    return whole if fits else NO_NUMBERS


def _whole_centre(median: Floats, whole: WholeRange) -> Floats:
    """The point nearest to `median` from which every number of the range is a code."""
    if whole == BITS:
        return np.zeros(len(median))
    return np.clip(median, whole.high - LARGEST_CODE, whole.low - LOWEST_CODE)


def _cheapest_form(estimate: CostEstimate, kind: str, p: float, asked: int) -> _Form:
    """The form with the least estimated cost for `asked` queries, with leaves of floats or of `kind`."""
    hopeless = estimate.contrast > _HOPELESS_CONTRAST
    flat = _form(estimate, None, 0, kind, MOST_BLOCKS, p)
    bytes_suffice = estimate.byte_candidates < 4 * estimate.k + 50
    screening = estimate.rows / BLOCK * block_nanoseconds(kind, estimate.width)
    if bytes_suffice and screening * asked < _SMALL_JOB:
        return flat._replace(flat=hopeless)  # no other form could save what comparing them costs
    share = 1.0 if hopeless else estimate.share_reached(None)
    if p == 1:  # the estimate is Euclidean; a Manhattan ball of the same count reaches more boxes
        share **= 0.7
    best = _cheapest_leaves(estimate, share, estimate.width, kind, p)
    # Boxes that prune nothing still bring the nearest leaves first, which spares candidates.
    if hopeless and flat.nanoseconds * 1.1 < best.nanoseconds:
        best = flat
    rotating = ((estimate.width + 30) * (estimate.rows + asked) * 0.6 + 3e6) / asked
    if hopeless or p == 1 or best.nanoseconds < 2.5 * rotating:
        return best
    basis = principal_axes(estimate.sample[:: max(len(estimate.sample) // 256, 1)], estimate.scaling)
    if not basis.size:
        return best
    share = estimate.share_reached(rotation_onto(estimate.scaling, basis))
    rotated = _cheapest_leaves(estimate, share, min(estimate.width, AXES), kind, p)
    # The axes fit the sample better than the rest, so the estimate is a little too hopeful.
    # In a deep tree that error compounds: normal rows, which gain nothing, were estimated to gain up to 1.6.
    doubt = 1.8 if rotating_raises_peak(estimate.rows, estimate.width) else 1.15
    worth_rotating = rotated.nanoseconds * doubt + rotating < best.nanoseconds
    return rotated._replace(basis=basis) if worth_rotating else best


def _cheapest_leaves(estimate: CostEstimate, share: float, axes: int, kind: str, p: float) -> _Form:
    """The cheapest kind and size of leaf, if queries reach `share` of the sample in boxes of `axes` sides."""
    choices = ("floats", 1), ("floats", 2), (kind, 2), (kind, MOST_BLOCKS)
    return min(_form(estimate, share, axes, leaf_kind, blocks, p) for leaf_kind, blocks in choices)


def _form(estimate: CostEstimate, share: float | None, axes: int, kind: str, blocks: int, p: float) -> _Form:
    """A form with its cost. A `share` of None stands for no boxes."""
    size, block = blocks * BLOCK, block_nanoseconds(kind, estimate.width)
    leaves = estimate.rows / size if share is None else estimate.rows_reached(share, size) / (size * 0.9)
    if kind == "floats" and p == 1:
        block *= 1.35
    cost = leaves * (blocks * block + 0.35 * axes + 12)
    if kind != "floats":
        spurious = max(estimate.byte_candidates - estimate.k, 0)
        cost += estimate.byte_candidates * (0.12 * estimate.width + 15) + 60 * spurious + 300
    return _Form(cost, kind, size, flat=share is None)
