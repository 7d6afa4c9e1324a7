"""Deciding where the rows lie: each column by itself, then as the target teaches, then with interactions."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats
from nearkin.lazy import lazy_property
from nearkin.model.learn.interactions import Interactions, learn_interactions
from nearkin.model.learn.learned_axes import learn_coordinates
from nearkin.model.learn.sample import TuningSample
from nearkin.model.learn.vote_choice import VoteChoice, choose_vote
from nearkin.model.settings import Settings
from nearkin.progress import Progress
from nearkin.space.coordinates import Coordinates
from nearkin.space.scales import BLENDED
from nearkin.vote import Predictor, Weighting

LEARNED = "learned"

_FEWEST_TO_LEARN = 10  # neighbours of a held-out row
_ADDITIVE_DONE, _INTERACTIONS_DONE = 0.2, 0.85  # of the time that placing takes

# The spread of the rows along the interaction axes, as a multiple of that along all the others.
_PULLS = (0.1, 0.4, 1.6, 6.4)
# The other axes' weights were fitted to the rows that judge them, which flatters a vote by those axes alone.
# Its squared error is raised by this many rows' worth. A stronger pull must gain half as much.
_FLATTERY = 10
_SLACK = 0.003  # a stronger pull may err this much more, since it makes the search quicker


@dataclass(frozen=True, eq=False)
class PlacedSample:
    """Coordinates, and the sampled rows in them.

    `points` is where those rows lie as neighbours. `queries` is where each would lie if it were new, which
    differs once its own label has helped to make the coordinates.
    """

    sample: TuningSample
    settings: Settings
    coordinates: Coordinates
    scale: str
    points: Floats
    queries: Floats

    @lazy_property
    def predictor(self) -> Predictor:
        return self.sample.predictor(self.points, self.coordinates.metric, Weighting(1))

    @lazy_property
    def vote(self) -> VoteChoice:
        """The k and kernel with the least squared error."""
        return choose_vote(self.predictor, self.queries, self.sample, self.settings)

    @property
    def squared_error(self) -> float:
        """That of the held-out vote, in the sample's unit."""
        vote = self.vote
        loss = min(vote.k_scores.values()) if self.settings.k is None else vote.k_scores[vote.scored_k]
        return loss if self.sample.rows.classify else (loss / self.sample.unit) ** 2


def place_rows(sample: TuningSample, settings: Settings, progress: Progress) -> PlacedSample:
    """Encode each column by itself and then, unless the user has fixed the scale, learn from the target."""
    scale = settings.fixed_scale or BLENDED
    metric = settings.metric or ("euclidean" if settings.plain else "manhattan")
    coordinates = Coordinates.fit(sample.all_rows.features, scale, metric)
    if settings.fixed_scale or not _can_learn(sample, coordinates):
        points = coordinates.transform(sample.rows.values())
        return PlacedSample(sample, settings, coordinates, scale, points, points)
    learned = learn_coordinates(coordinates, sample, lambda done: progress(_ADDITIVE_DONE * done))
    points = learned.coordinates.transform(sample.rows.values())
    additive = PlacedSample(sample, settings, learned.coordinates, LEARNED, points, learned.queries)
    span = _INTERACTIONS_DONE - _ADDITIVE_DONE
    interactions = learn_interactions(learned, sample, lambda done: progress(_ADDITIVE_DONE + span * done))
    progress(_INTERACTIONS_DONE)
    return additive if interactions is None else _with_best_pull(additive, interactions)


def _can_learn(sample: TuningSample, coordinates: Coordinates) -> bool:
    some_column_varies = any(lookup.width for lookup in coordinates.lookups)
    target_varies = bool(np.ptp(sample.rows.target))
    return some_column_varies and target_varies and sample.most_neighbours >= _FEWEST_TO_LEARN


def _with_best_pull(additive: PlacedSample, interactions: Interactions) -> PlacedSample:
    """With the interaction axes at the weight that gives the best held-out vote, or without if none helps."""
    along = interactions.axes(additive.points)
    unit = float(additive.points.std(axis=0).sum() / (along.std(axis=0).sum() or 1))

    def placed(pull: float) -> PlacedSample:
        weight = pull * unit
        return replace(
            additive,
            coordinates=replace(additive.coordinates, interactions=replace(interactions.axes, weight=weight)),
            points=np.hstack([additive.points, along * weight]),
            queries=np.hstack([additive.queries, interactions.queries * weight]),
        )

    margin = _FLATTERY / additive.sample.n_scored
    best = placed(_PULLS[0])
    least_error = best.squared_error
    for stronger in map(placed, _PULLS[1:]):
        if stronger.squared_error > least_error * (1 + _SLACK):
            break
        if stronger.squared_error * (1 + margin / 2) < best.squared_error * (1 + _SLACK):
            best = stronger
        least_error = min(least_error, stronger.squared_error)
    return best if best.squared_error < additive.squared_error * (1 + margin) else additive
