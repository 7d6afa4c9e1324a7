"""A generalised additive model of the target, whose scores and per-column effects become axes.

A nearest-neighbour vote is poor at adding up many small effects, which is what an additive model does best.
With its score as an axis, a row's neighbours are alike in that sum as well as column by column.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.model.learn.ridge import Ridge, logistic, ridge
from nearkin.model.learn.sample import class_ranks
from nearkin.model.splits import Splitter
from nearkin.space.lookups import LevelTable, Lookup, PiecewiseLinear

_TERMS = 1000  # shared among the inputs: a wide table gets fewer for each
_MOST_SEGMENTS = 12
_MOST_LEVELS = 32
_MOST_CLASSES = 32
_MOST_SCORES = 12
_FORWARD_FOLDS = 4
_PRIOR_ROWS = 10  # a level's mean target counts as if it had this many more rows, all average

# Kinds of term, and the prior scale of each in the models tried: straight in the given units, gently bent,
# and wavy.
_INDICATOR, _RAW, _SCALED, _RAMP = range(4)
_PRIOR_SCALES = ((1, 1, 0.1, 0.1), (1, 0, 1, 1), (1, 0, 1, 5))


class AdditiveModel(NamedTuple):
    """A fitted additive model, with one score or a few.

    Attributes
    ----------
    effects : list of Lookup
        Each input's part of the scores.
    sample_effects : list of arrays of shape (sampled rows, scores)
        The same for the sampled rows, with each one's label left out of its level's target encoding.
    held_out_scores : array of shape (sampled rows, scores)
        The scores that those rows would get if they were new.
    beats_the_mean : bool
        Whether it predicts held-out rows better than a constant does.
    """

    effects: list[Lookup]
    sample_effects: list[Floats]
    held_out_scores: Floats
    beats_the_mean: bool


class _Basis(NamedTuple):
    """The terms of one input: as a function, as their values on the sampled rows, and by kind."""

    lookup: Lookup
    design: Floats
    kinds: list[int]

    def centred(self) -> "_Basis":
        means = self.design.mean(axis=0)
        return _Basis(self.lookup.with_table(self.lookup.table - means), self.design - means, self.kinds)


def fit_additive(
    lookups: Sequence[Lookup],
    inputs: Sequence[NDArray[Any]],
    labels: NDArray[Any],
    splitter: Splitter,
    size: int,
) -> AdditiveModel:
    """Fit to the first `size` rows. `labels` are class codes, or standardised numbers.

    `lookups` are the unlearned encodings of `inputs`. Target encodings draw on all the rows.
    """
    classify = labels.dtype.kind != "f"
    all_targets: NDArray[Any] = _one_hot(labels) if classify else labels[:, None]
    most_terms = max(_TERMS // len(lookups), 2)
    bases = [
        _number_basis(lookup, values[:size], most_terms).centred()
        if isinstance(lookup, PiecewiseLinear)
        else _category_basis(lookup, values, most_terms, all_targets, splitter, size).centred()
        for lookup, values in zip(lookups, inputs, strict=True)
    ]
    design = np.hstack([basis.design for basis in bases])
    target, splitter = all_targets[:size], splitter.take(slice(size))

    fit, coefficients, held_out = _fit_terms(bases, design, target, splitter.timeless)
    if splitter.times is not None:
        _score_forward(held_out, design @ coefficients, bases, design, target, splitter)

    projection = _discriminants(design @ coefficients, target)
    blocks = list(zip(bases, _by_input(coefficients @ projection, bases), strict=True))
    return AdditiveModel(
        effects=[basis.lookup.with_table(basis.lookup.table @ block) for basis, block in blocks],
        sample_effects=[basis.design @ block for basis, block in blocks],
        held_out_scores=held_out @ projection,
        beats_the_mean=bool(fit.error < size * target.var(axis=0).sum()),
    )


def _fit_terms(
    bases: Sequence[_Basis], design: Floats, target: NDArray[Any], splitter: Splitter
) -> tuple[Ridge, Floats, Floats]:
    """The best ridge regression; and the coefficients and held-out scores, which for classes are logistic."""
    fit = _best_ridge(bases, design, target, splitter)
    if target.dtype.kind == "f":
        return fit, fit.coefficients, fit.held_out
    return fit, *logistic(design, fit, target, splitter)


def _score_forward(
    held_out: Floats,
    fitted: Floats,
    bases: Sequence[_Basis],
    design: Floats,
    target: NDArray[Any],
    splitter: Splitter,
) -> None:
    """Replace each period's `held_out` scores by those of a model of the periods before it.

    Leverage cannot show how a curve fares beyond the last date, so each is refitted. Its scores are moved to
    the level of the whole model's `fitted` ones on the same training rows.
    """
    for training, scored in splitter.folds(np.arange(len(design)), _FORWARD_FOLDS):
        centre, earlier = design[training].mean(axis=0), splitter.take(training).timeless
        held_out[scored] = fitted[training].mean(axis=0)
        if np.ptp(design[training], axis=0).any():
            rule = earlier.for_sample(len(training))
            _, coefficients, _ = _fit_terms(bases, design[training] - centre, target[training], rule)
            held_out[scored] += (design[scored] - centre) @ coefficients


def _best_ridge(bases: Sequence[_Basis], design: Floats, target: Floats, splitter: Splitter) -> Ridge:
    """Try each set of prior scales, and then refit the best as an adaptive ridge.

    The second fit shrinks each input by how little the first made of it, which quiets useless columns. With
    far more terms than rows, that would favour lucky columns, and the held-out scores would not show it.
    """
    kinds = [kind for basis in bases for kind in basis.kinds]
    candidates = np.unique(np.array(_PRIOR_SCALES)[:, kinds], axis=0)
    fit = min((ridge(design, scales, target, splitter) for scales in candidates), key=lambda fit: fit.error)
    if design.shape[1] >= 2 * len(design):
        return fit
    blocks = zip(bases, _by_input(fit.coefficients, bases), strict=True)
    effect_sizes = np.array([np.linalg.norm(basis.design @ block) for basis, block in blocks])
    favour = (effect_sizes / (effect_sizes.mean() or 1) + 0.02) ** 0.25
    widths = [len(basis.kinds) for basis in bases]
    return ridge(design, fit.prior_scales * favour.repeat(widths), target, splitter)


def _by_input(coefficients: Floats, bases: Sequence[_Basis]) -> list[Floats]:
    """The rows of `coefficients` that belong to each basis."""
    ends = np.cumsum([len(basis.kinds) for basis in bases])
    return np.split(coefficients, ends[:-1])


def _one_hot(codes: Ints) -> NDArray[np.bool_]:
    """Rows x the commonest classes. Of two, one is enough."""
    ranks = class_ranks(codes)
    n_classes = ranks.max() + 1
    return np.asarray(ranks[:, None] == np.arange(1 if n_classes == 2 else min(n_classes, _MOST_CLASSES)))


def _number_basis(scaled: PiecewiseLinear, values: Floats, most_terms: int) -> _Basis:
    """A linear spline: the number as given, some ramps, the number as scaled, and any missing indicator."""
    mass = scaled.mass[:-1] / scaled.mass[:-1].sum()
    lookup, kinds = scaled, []
    if np.count_nonzero(mass) >= 3:  # fewer values than that leave no room for a curve
        heights = scaled.table[:, 0]
        ramps = _ramps(heights, mass, min(most_terms - 1, _MOST_SEGMENTS))
        lookup = scaled.with_table(np.column_stack([_raw_term(scaled, mass), ramps, scaled.table]))
        kinds = [_RAW, *[_RAMP] * ramps.shape[1], _SCALED]
    return _Basis(lookup, lookup(values), kinds + [_INDICATOR] * (lookup.width - len(kinds)))


def _raw_term(scaled: PiecewiseLinear, mass: Floats) -> Floats:
    """The number in its own units with variance 1: at each knot, and then where a missing one is put."""
    knots, heights = scaled.knots, scaled.table[:, 0]
    with np.errstate(over="ignore"):  # NumPy 1 divides the padding of its vectors too, and may overflow there
        raw = (knots - knots[0]) / (knots[-1] - knots[0])
    deviation = np.sqrt(mass @ (raw - mass @ raw) ** 2)
    return np.asarray(np.interp(heights, heights[:-1], raw / deviation))


def _ramps(heights: Floats, mass: Floats, n_segments: int) -> Floats:
    """Terms that each rise across one range of the number. The ranges hold about equally many rows."""
    ranks = mass.cumsum()
    edges = np.unique(ranks.searchsorted(np.linspace(1e-9, 1 - 1e-9, n_segments + 1)))
    ramps: Floats = ((heights[:, None] - heights[edges[:-1]]) / np.diff(heights[edges])).clip(0, 1)
    # Scaled so that the prior on the curve is a random walk over the ranks, however many ramps it has.
    ramps *= np.sqrt(np.diff((ranks - mass / 2)[edges]))
    return ramps


def _category_basis(
    category: Lookup, codes: Ints, most_terms: int, target: Floats, splitter: Splitter, size: int
) -> _Basis:
    """An indicator for each common level and, if some levels are left without one, a target encoding."""
    table = _level_indicators(category.mass, min(_MOST_LEVELS, 2 * most_terms))
    design = table.take(codes[:size], axis=0)
    if np.count_nonzero(category.mass) > table.shape[1] > 1:
        means, held_out = _target_encoding(
            codes.astype(np.intp) % len(table), len(table), target, splitter, size
        )
        table, design = np.hstack([table, means]), np.hstack([design, held_out])
    return _Basis(LevelTable(table), design, [_INDICATOR] * table.shape[1])


def _level_indicators(mass: Floats, most: int) -> Floats:
    """Levels x the `most` commonest levels. A level that no row has is a blend of them all."""
    n_seen = np.count_nonzero(mass)
    commonest = np.argsort(-mass, kind="stable")[: min(n_seen, most)]
    indicators = np.arange(len(mass))[:, None] == commonest
    table: Floats = np.where(mass[:, None] > 0, indicators, mass[commonest])
    return table[:, :1] * np.sqrt(2) if n_seen == 2 else table  # one term stands for both of two levels


def _target_encoding(
    levels: Ints, n_levels: int, target: Floats, splitter: Splitter, size: int
) -> tuple[Floats, Floats]:
    """Each level's shrunken mean target over all rows, and the held-out means of the first `size` rows."""
    outputs = target.T[:_MOST_SCORES]
    # The first term, all ones, counts the rows.
    terms = np.ones((1 + len(outputs), len(levels)))
    for term, output in zip(terms[1:], outputs, strict=True):
        term[:] = (output - output.mean()) / (output.std() or 1)
    sums = np.column_stack([np.bincount(levels, term, n_levels) for term in terms])
    sums[:, 0] += _PRIOR_ROWS
    others = sums[levels[:size]] - splitter.left_out_sums(terms.T, levels)[:size]
    return sums[:, 1:] / sums[:, :1], others[:, 1:] / others[:, :1]


def _discriminants(scores: Floats, members: Floats) -> Floats:
    """A map from one score for each class to Fisher's linear discriminants, the most telling first.

    They are uncorrelated, and equally spread, within classes.
    """
    n_scores = scores.shape[1]
    if n_scores == 1 or not scores.any():
        return np.eye(n_scores, 1)
    class_means = members.T @ scores / members.sum(axis=0).clip(1)[:, None]
    explained = members @ class_means
    within = (scores - explained).T @ (scores - explained)
    steadying = 1e-3 * (scores**2).sum(axis=0).mean() * np.eye(n_scores)
    variances, axes = np.linalg.eigh(within + steadying)
    whitening = axes / np.sqrt(variances)
    directions = np.linalg.eigh(whitening.T @ explained.T @ explained @ whitening)[1][:, ::-1]
    projection: Floats = whitening @ directions[:, : min(_MOST_SCORES, n_scores - 1)]
    return projection
