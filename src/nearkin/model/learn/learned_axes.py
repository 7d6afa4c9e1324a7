"""Coordinates learned from the target: axes from an additive model, and then a weight for every axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.blas import one_blas_thread
from nearkin.columns.column import UNSEEN
from nearkin.model.learn.additive import AdditiveModel, fit_additive
from nearkin.model.learn.metric_learning import SHARED, Axes, AxisKind, learn_weights
from nearkin.model.learn.sample import TuningSample
from nearkin.progress import Progress
from nearkin.space.coordinates import Coordinates
from nearkin.space.lookups import LevelTable, Lookup

_ROWS_A_LEVEL = 150
_ADDITIVE_DONE = 0.25  # of the time that learning takes


class LearnedAxes(NamedTuple):
    """Coordinates, and where the sampled rows would lie in them if they were new.

    `value_axes` lists the axes that give no row's own label away, and so are safe to learn more from.
    """

    coordinates: Coordinates
    queries: Floats
    value_axes: Ints


class _InputAxes(NamedTuple):
    """The axes of one input.

    `lookup` gives its own axes, followed by its part of the shared ones. `kinds` describes the own axes, and
    `queries` places the sampled rows along them as if they were new.
    """

    lookup: Lookup
    kinds: list[AxisKind]
    queries: Floats


@one_blas_thread()
def learn_coordinates(unlearned: Coordinates, sample: TuningSample, progress: Progress) -> LearnedAxes:
    """Learn what each column does by itself, and how much each axis should count.

    Each input keeps its unlearned axes. A category gains one along which its levels lie by their effect on
    the target, and all inputs share the additive model's scores. Then every axis is given a weight.
    """
    all_lookups, all_inputs = unlearned.lookups, unlearned.inputs(sample.all_rows.values())
    varying = [number for number, lookup in enumerate(all_lookups) if lookup.width]
    lookups, inputs = [all_lookups[number] for number in varying], [all_inputs[number] for number in varying]
    labels = sample.all_rows.target
    if not sample.rows.classify:
        labels = (labels - labels.mean()) / labels.std()

    additive = fit_additive(lookups, inputs, labels, sample.all_rows.splitter, sample.size)
    progress(_ADDITIVE_DONE)
    inputs = [values[: sample.size] for values in inputs]
    lookups, axes, queries = _with_additive_axes(lookups, inputs, additive)
    n_shared = additive.held_out_scores.shape[1]

    def coordinates_of(learned: Sequence[Lookup]) -> Coordinates:
        # An input that never varied has no axis of its own, and adds nothing to the shared ones.
        merged = [lookup.with_table(np.zeros((len(lookup.table), n_shared))) for lookup in all_lookups]
        for number, lookup in zip(varying, learned, strict=True):
            merged[number] = lookup
        return unlearned.with_lookups(merged, n_shared)

    effect_sizes = np.array([np.linalg.norm(effect) for effect in additive.sample_effects])
    weights = learn_weights(
        coordinates_of(lookups).transform(sample.rows.values()),
        queries,
        labels[: sample.size],
        axes,
        effect_sizes if additive.beats_the_mean else np.ones(len(effect_sizes)),
        sample,
        lambda done: progress(_ADDITIVE_DONE + (1 - _ADDITIVE_DONE) * done),
    )
    queries *= weights
    for number, lookup in enumerate(lookups):
        its_axes = (axes.inputs == number) | (axes.inputs == SHARED)
        lookups[number] = lookup.with_table(lookup.table * weights[its_axes])

    # A level's effect is all but free of any one label if the levels have many rows each.
    well_known = np.array([len(lookup.table) * _ROWS_A_LEVEL <= sample.size for lookup in lookups])
    effects = (axes.kinds == AxisKind.EFFECT) & well_known[axes.inputs]
    value_axes = np.flatnonzero(np.isin(axes.kinds, (AxisKind.VALUE, AxisKind.MISSING)) | effects)
    chief = int(effect_sizes.argmax())
    if isinstance(lookups[chief], LevelTable) and 2 * effect_sizes[chief] ** 2 >= effect_sizes @ effect_sizes:
        lookups[chief] = _with_impartial_axis(lookups[chief])
        first_axis = np.argmax(axes.inputs == chief)
        queries = np.insert(queries, first_axis, lookups[chief](inputs[chief])[:, 0], axis=1)
        value_axes += value_axes >= first_axis
    return LearnedAxes(coordinates_of(lookups), queries, value_axes)


def _with_additive_axes(
    lookups: Sequence[Lookup], inputs: Sequence[NDArray[Any]], additive: AdditiveModel
) -> tuple[list[Lookup], Axes, Floats]:
    """The lookups with the additive model's axes added, what each axis is, and the sample as queries."""
    unit = float(additive.held_out_scores.std(axis=0).sum()) or 1.0
    parts = [
        _axes_of_input(lookup, values, effect.table, sample_effect, unit)
        for lookup, values, effect, sample_effect in zip(
            lookups, inputs, additive.effects, additive.sample_effects, strict=True
        )
    ]
    n_shared = additive.held_out_scores.shape[1]
    owners = [number for number, part in enumerate(parts) for _ in part.kinds] + [SHARED] * n_shared
    kinds = [kind for part in parts for kind in part.kinds] + [AxisKind.SCORE] * n_shared
    queries = np.hstack([*(part.queries for part in parts), additive.held_out_scores / unit])
    return [part.lookup for part in parts], Axes(np.array(owners), np.array(kinds)), queries


def _axes_of_input(
    lookup: Lookup, values: NDArray[Any], effect: Floats, sample_effect: Floats, unit: float
) -> _InputAxes:
    """`effect` is the input's part of the scores, as a table, and `unit` the spread of those scores."""
    table, queries = lookup.table, lookup(values)
    if isinstance(lookup, LevelTable):
        kinds = [AxisKind.VALUE] * lookup.width
        if np.count_nonzero(lookup.mass) > 2 and sample_effect.std() > 1e-9 * unit:
            # The first principal component of the effects, with variance 1.
            variances, directions = np.linalg.eigh(sample_effect.T @ sample_effect / len(sample_effect))
            leading = directions[:, -1:] / np.sqrt(variances[-1])
            table = np.hstack([table, effect @ leading])
            queries = np.hstack([queries, sample_effect @ leading])
            kinds.append(AxisKind.EFFECT)
    else:
        kinds = [AxisKind.VALUE, AxisKind.MISSING][: lookup.width]
    return _InputAxes(lookup.with_table(np.hstack([table, effect / unit])), kinds, queries)


def _with_impartial_axis(category: Lookup) -> Lookup:
    """With a first axis that makes every level equally far from an unseen one.

    An unseen level has the average effect. In a column that all but decides the target, it would otherwise
    take the side of whichever level is nearest the average, and with full confidence. The axis blurs the
    sum of effects, so lesser columns go without.
    """
    from_unseen = np.abs(category.table - category.table[UNSEEN]).sum(axis=1)
    shortfall = np.where(category.mass > 0, from_unseen.max() - from_unseen, 0)
    return category.with_table(np.column_stack([shortfall, category.table]))
