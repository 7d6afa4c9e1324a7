"""Finding the least effort that reaches a recall, from the true neighbours of a sample of queries."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, put_rows
from nearkin.search.engines.base import Engine, search_some
from nearkin.search.engines.cells.engine import Cells
from nearkin.search.engines.cells.probes import ProbeRule, probed_cells
from nearkin.search.goal import RecallGoal
from nearkin.search.neighbours import Request

# By this the sample's recall must exceed the goal. In resampling on sentence embeddings, the true recall then
# fell short by over 0.005 in at most 1 case in 100, and in none of 600 with the usual sample and k = 10.
_STANDARD_ERRORS = 2.5
_FEWEST_SAMPLED = 256
_FEWEST_MISSES = 16  # expected in a sample for k = 1; fewer say too little about their rate
_LOG2_EFFORTS = -20.0, 44.0
_BISECTIONS = 10
_FAMILIAR_SHARE = 0.99


class RecallCalibration(NamedTuple):
    """A rule that reaches a goal, and what it did on the sample."""

    rule: ProbeRule
    recall: float
    blocks: float  # screened for a query, on average
    familiar: Floats  # nearly all of the sample had no more `ProbeRule.strangeness` than this
    familiar_distance: float  # nor a farther k-th neighbour


def sample_size(goal: RecallGoal) -> int:
    """How many queries it takes to measure a goal well. A query's misses go together, hence the root."""
    return max(_FEWEST_SAMPLED, math.ceil(_FEWEST_MISSES / ((1 - goal.recall) * math.sqrt(len(goal.ranks)))))


def calibrate(
    cells: Cells,
    exact: Engine,
    sample: Matrix,
    request: Request,
    goal: RecallGoal,
    n_jobs: int | None,
    least_blocks: float = 0,
) -> RecallCalibration:
    """The least effort at which queries like `sample` reach the goal, allowing for the luck of the sample.

    It also screens `least_blocks` on average. If no less will do, the rule probes every cell. `exact` answers
    what the cells leave unanswered.
    """
    neighbours, distances = _true_neighbours(cells, exact, sample, request, n_jobs)
    homes, weights = cells.homes[neighbours], _weights(neighbours, goal)
    totals, exhaustive = cells.totals(sample, n_jobs), cells.exhaustive_rule(request)

    def attempt(effort: float) -> tuple[Floats, float]:
        """Each query's recall, and the mean number of blocks screened."""
        probed = probed_cells(exhaustive._replace(effort=effort).probes(totals))
        recalls = (np.take_along_axis(probed, homes, axis=1) * weights).sum(axis=1)
        return recalls, float(probed.sum(axis=0) @ cells.blocks / len(sample))

    (low, high), effort = _LOG2_EFFORTS, math.inf
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        recalls, blocks = attempt(2**middle)
        if assured_recall(recalls, goal) >= goal.recall and blocks >= least_blocks:
            high, effort = middle, 2**middle
        else:
            low = middle
    recalls, blocks = attempt(effort)
    return RecallCalibration(
        rule=exhaustive._replace(effort=effort),
        recall=min(float(recalls.mean()), 1.0),
        blocks=blocks,
        familiar=_nearly_highest(exhaustive.strangeness(totals)),
        familiar_distance=float(_nearly_highest(distances[:, -1])),
    )


def _true_neighbours(
    cells: Cells, exact: Engine, sample: Matrix, request: Request, n_jobs: int | None
) -> tuple[Ints, Floats]:
    """Each query's k nearest unique rows, however far, and their distances."""
    request = Request(request.k, False, None, request.allowed)
    neighbours, distances = np.empty((len(sample), request.k), np.intp), np.empty((len(sample), request.k))

    def store(block: Ints | slice, starts: Ints, rows: Ints, found_distances: Floats) -> None:
        put_rows(neighbours, block, rows)
        put_rows(distances, block, found_distances)

    if unanswered := cells.search(sample, request, cells.exhaustive_rule(request), store, n_jobs):
        search_some(exact.search, unanswered, sample, request, store, n_jobs)
    return neighbours, distances


def _nearly_highest(figures: Floats) -> Floats:
    return np.asarray(np.sort(figures, axis=0)[int(len(figures) * _FAMILIAR_SHARE)])


def _weights(neighbours: Ints, goal: RecallGoal) -> Floats:
    """The share of its query's answer that each unique row makes up."""
    counts = np.ones_like(neighbours) if goal.row_counts is None else goal.row_counts[neighbours]
    ends, ranks = counts.cumsum(axis=1), goal.ranks
    places = np.clip(ends, ranks.start, ranks.stop) - np.clip(ends - counts, ranks.start, ranks.stop)
    return np.asarray(places / places.sum(axis=1, keepdims=True))


def assured_recall(recalls: Floats, goal: RecallGoal) -> float:
    """The mean recall that queries very likely reach, if a sample of them had these.

    The spread counts one more query, which found under half, so that a sample with no miss leaves some doubt.
    """
    unlucky = (1 - 1 / len(goal.ranks)) / 2
    spread = np.append(recalls, unlucky).std(ddof=1)
    return float(recalls.mean() - _STANDARD_ERRORS * spread / math.sqrt(len(recalls)))
