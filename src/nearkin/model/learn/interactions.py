"""Learning `InteractionAxes`: a forest, a network and the additive model, blended by held-out loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.blas import one_blas_thread
from nearkin.model.learn.boosting import train_forest
from nearkin.model.learn.learned_axes import LearnedAxes
from nearkin.model.learn.objective import Objective, Task
from nearkin.model.learn.perceptron import train_network
from nearkin.model.learn.sample import TuningSample, class_ranks
from nearkin.model.rows import LabelledRows
from nearkin.model.splits import GroupSplitter, ShuffledSplitter, Split
from nearkin.progress import Progress
from nearkin.space.interactions.axes import (
    InteractionAxes,
    Membership,
    Quantiser,
    linear_scores,
    positions,
    row_keys,
)
from nearkin.space.interactions.scorer import STEPS_A_DEVIATION, Levels, Scorer
from nearkin.threads import Background, thread_count

_FOLDS = 5
_FEWEST_ROWS = 100  # that differ
_MOST_ROWS, _MOST_CELLS = 100_000, 3_000_000
_MOST_INPUTS, _MOST_OUTPUTS = 128, 32
_NEARLY_AS_MANY = 0.7
_LEAST_GAIN = 2  # in held-out log likelihood: 1 for each weight that is fitted, as in AIC
_TRIFLING = 0.1  # a part with less weight than this is not worth the time that it takes to predict
_SWAPS, _FEWEST_SWAPS_EACH = 2048, 32
_FOREST_DONE = 0.6  # of the time that learning takes


class Interactions(NamedTuple):
    """Learned axes, and where the sampled rows would lie along them if they were new."""

    axes: InteractionAxes
    queries: Floats


@one_blas_thread()
def learn_interactions(learned: LearnedAxes, sample: TuningSample, progress: Progress) -> Interactions | None:
    """None if neither a forest nor a network adds to what the additive model says of held-out rows.

    Both learn from scratch. Boosting from the additive model's scores did worse on small tables: that model
    saw every fold, so its errors on the training rows run against its errors on the scored ones.
    """
    n_rows = max(min(_MOST_ROWS, _MOST_CELLS // learned.queries.shape[1]), sample.size)
    rows = sample.all_rows.take(slice(n_rows))
    points = learned.coordinates.transform(rows.values())
    if (quantiser := _quantiser(points, learned.value_axes)) is None:
        return None
    levels = quantiser(points)
    keys, first_copies, copies = np.unique(row_keys(levels), return_index=True, return_inverse=True)
    if len(keys) < _FEWEST_ROWS or not (folds := _folds(rows, copies)):
        return None

    objective = _objective(rows)
    task = Task(levels, objective.best_constant(), objective, folds)
    scorers = _train_scorers(task, quantiser.scales**-0.5, sample.n_jobs, progress)

    # A row that no fold scores, such as one of the first period, goes to the first member.
    member_of, scored = np.zeros(len(rows), np.intp), np.zeros(len(rows), np.bool_)
    for member, fold in enumerate(folds):
        member_of[fold.scored], scored[fold.scored] = member, True
    judged = np.flatnonzero(scored[: sample.n_scored])
    linear = _fit_linear(points[: sample.size, -learned.coordinates.n_shared :], task)
    by_scorer = [_out_of_fold(scorer, task, member_of[: sample.size]) for scorer in scorers]
    parts = np.stack([linear_scores(learned.queries, linear), *by_scorer], axis=2)
    blend, loss = _blend(task.constant, parts[judged], objective.take(judged))
    _, additive_loss = _blend(task.constant, parts[judged, :, :1], objective.take(judged))
    # For numbers, log likelihoods are in units of the errors' variance.
    unit = 1.0 if rows.classify else 2 * loss / len(judged)
    if not blend[1:].any() or additive_loss - loss <= _LEAST_GAIN * unit:
        return None

    linear *= blend[0]
    linear[-1] += task.constant
    kept = np.flatnonzero(blend[1:])
    axes = InteractionAxes(
        quantiser=quantiser,
        membership=Membership(len(folds), _first_for_new(folds), keys, member_of[first_copies]),
        linear=linear,
        scorers=[scorers[number] for number in kept],
        blend=blend[1:][kept],
        slopes=np.zeros(task.shape.inputs),
        classify=rows.classify,
    )
    queries = positions(task.constant + parts @ blend, rows.classify)
    return Interactions(replace(axes, slopes=_slopes(axes, levels)), queries)


def _train_scorers(task: Task, emphasis: Floats, n_jobs: int | None, progress: Progress) -> list[Scorer]:
    """A forest and a network, less any that learns nothing.

    The network needs one thread, and so trains beside the forest if all cores may be used. It takes a thread
    of the shared pool, which goes on to help with the trees.
    """
    abandoned = Event()
    with Background(partial(train_network, task, emphasis, abandoned)) as network:
        try:
            if thread_count(n_jobs) == thread_count(-1) > 1:
                network.start_in_pool()
            forest = train_forest(task, n_jobs)
            progress(_FOREST_DONE)
            return [scorer for scorer in (forest, network.result()) if scorer is not None]
        finally:
            abandoned.set()


def _quantiser(points: Floats, value_axes: Ints) -> Quantiser | None:
    """For the axes along which the points spread most. None if fewer than two could act together."""
    spreads = points[:, value_axes].std(axis=0)
    widest = np.argsort(-spreads, kind="stable")[:_MOST_INPUTS]
    widest = np.sort(widest[spreads[widest] > 1e-9 * spreads.max(initial=0)])
    if len(widest) < 2:
        return None
    axes = value_axes[widest]
    return Quantiser(axes, points[:, axes].mean(axis=0), STEPS_A_DEVIATION / spreads[widest])


def _folds(rows: LabelledRows, copies: Ints) -> list[Split]:
    """The splitter's folds. Where it would deal single rows, copies stay together, as they must in space."""
    order = np.arange(len(rows))
    if rows.classify:
        order = class_ranks(rows.target).argsort(kind="stable")
    splitter = GroupSplitter(copies) if isinstance(rows.splitter, ShuffledSplitter) else rows.splitter
    return splitter.folds(order, _FOLDS)


def _objective(rows: LabelledRows) -> Objective:
    """Of very many classes, the rarer ones count as one."""
    if not rows.classify:
        return Objective(((rows.target - rows.target.mean()) / (rows.target.std() or 1))[:, None], False)
    ranks = class_ranks(rows.target).clip(max=_MOST_OUTPUTS - 1)
    n_outputs = 1 if ranks.max() <= 1 else ranks.max() + 1
    return Objective((ranks[:, None] == np.arange(n_outputs)).astype(np.float64), True)


def _fit_linear(shared: Floats, task: Task) -> Floats:
    """A linear map from the first rows' shared axes to what they add to the task's constant scores.

    It is not fitted to held-out scores. Where the additive model knows nothing, those run against the labels
    that were left out of them, and a free fit would read the labels from that.
    """
    centres, spreads = shared.mean(axis=0), shared.std(axis=0)
    spreads[spreads == 0] = 1
    design = np.column_stack([(shared - centres) / spreads, np.ones(len(shared))])
    objective, shape = task.objective.take(slice(len(shared))), (design.shape[1], task.shape.outputs)

    def penalised(flat: Floats) -> tuple[float, Floats]:
        scores = task.constant + design @ flat.reshape(shape)
        gradient = (design.T @ objective.errors(scores)).ravel() + flat
        return objective.loss(scores) + float(flat @ flat) / 2, gradient

    coefficients = _minimise(penalised, np.zeros(shape).ravel()).reshape(shape)
    slopes = coefficients[:-1] / spreads[:, None]
    return np.vstack([slopes, coefficients[-1] - centres @ slopes])


def _first_for_new(folds: list[Split]) -> int:
    """The first member that is fit to score new rows. Of forward folds, the early ones have too few rows."""
    sizes = np.array([len(fold.training) for fold in folds])
    return int(np.argmax(sizes >= _NEARLY_AS_MANY * sizes.max()))


def _out_of_fold(scorer: Scorer, task: Task, member_of: Ints) -> Floats:
    """The scores of the first rows, each by its own member."""
    scores = np.empty((len(member_of), task.shape.outputs))
    for member in range(task.shape.members):
        rows = np.flatnonzero(member_of == member)
        scores[rows] = scorer.totals(task.levels[rows], slice(member, member + 1))
    return scores


def _blend(constant: Floats, parts: Floats, objective: Objective) -> tuple[Floats, float]:
    """The best multiple, 0 or more, of each part (rows x outputs x parts) to add; and the loss with those."""

    def loss(blend: Floats) -> tuple[float, Floats]:
        scores = constant + parts @ blend
        return objective.loss(scores), objective.errors(scores).ravel() @ parts.reshape(-1, len(blend))

    n_parts = parts.shape[2]
    blend = _minimise(loss, np.full(n_parts, 1 / n_parts), bounds=[(0, 2)] * n_parts)
    worthwhile = blend >= _TRIFLING
    if worthwhile.any() and blend[~worthwhile].any():
        bounds = [(0, 2 * int(kept)) for kept in worthwhile]
        blend = _minimise(loss, blend * worthwhile, bounds)
    blend *= worthwhile
    return blend, loss(blend)[0]


def _minimise(loss: Callable[[Floats], tuple[float, Floats]], first: Floats, bounds: Any = None) -> Floats:
    from scipy.optimize import minimize

    options = {"maxiter": 40, "ftol": 1e-5}
    return np.asarray(minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


def _slopes(axes: InteractionAxes, levels: Levels) -> Floats:
    """How far the last member's scores move for each step of an input, when rows swap their values of it."""
    n_inputs = levels.shape[1]
    levels = levels[: max(_SWAPS // n_inputs, _FEWEST_SWAPS_EACH)]
    n_rows = len(levels)
    others, each = np.roll(levels, 1, axis=0), np.arange(n_inputs)
    swapped = np.tile(levels, (n_inputs + 1, 1, 1))
    swapped[each, :, each] = others.T
    scores = axes.scorers_part(swapped.reshape(-1, n_inputs), axes.membership.n_members - 1)
    scores = scores.reshape(n_inputs + 1, n_rows, -1)
    steps = np.abs(others.astype(np.float64) - levels).sum(axis=0)
    return np.asarray(np.abs(scores[:-1] - scores[-1]).sum(axis=(1, 2)) / steps.clip(1))
