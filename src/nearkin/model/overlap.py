"""Noticing a table that is largely the training rows, and scoring those by models that never saw them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values
from nearkin.hashing import splitmix64
from nearkin.lazy import lazy_property
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.model.splits import GroupSplitter, Splitter, TimeSplitter
from nearkin.model.table_predictor import TablePredictor
from nearkin.model.validation import FEWEST_ROWS, Fold, Validation, fit_folds, score_folds, stratified_order
from nearkin.space.encoders.base import ColumnEncoder, Hashes
from nearkin.space.ordering import row_hashes
from nearkin.wording import counted

_LARGELY = 0.2  # of the rows that chance would not have matched
_SURE = 3.0  # standard errors
_FOLDS = 5
_ROUNDING = 1e-6  # of a distance: by cosine, a row is not always exactly 0 from itself


class Matches(NamedTuple):
    """How many of some rows equal a training row. `total` sums their hashes."""

    n_rows: int = 0
    n_matched: int = 0
    total: int = 0

    def joined(self, other: "Matches") -> "Matches":
        return Matches(*(own + more for own, more in zip(self, other, strict=True)))


class _Catalogue(NamedTuple):
    """The training rows' different hashes, ascending, and a row that has each; and the sum of all of theirs.

    `chance` is how often a new row would match one.
    """

    hashes: Hashes
    rows: Ints
    total: int
    chance: float


class TrainingMatcher:
    """Finds the training row that equals a new row in every feature and, if asked, in its label too."""

    def __init__(self, rows: LabelledRows, by_label: bool = False) -> None:
        self._rows, self._by_label = rows, by_label
        self._has_lost_text = [feature.has_lost_text for feature in rows.features]

    def match(self, queries: Sequence[Values], labels: NDArray[Any] | None = None) -> tuple[Ints, Matches]:
        """Each query's training row, or -1, and the figures that `are_training_rows` judges."""
        hashes, known = self._hashes(queries, labels), self._catalogue
        places = known.hashes.searchsorted(hashes).clip(max=len(known.hashes) - 1)
        matched = known.hashes[places] == hashes
        matches = Matches(len(hashes), int(matched.sum()), int(hashes.sum()))
        return np.where(matched, known.rows[places], -1), matches

    def count(self, queries: Sequence[Values], nearest: Floats) -> Matches:
        """The figures alone. The distances to the `nearest` training rows spare most tables any hashing."""
        # A training row's text or vector is not placed where a new copy of it is.
        copies_coincide = all(feature.projected is None for feature in self._rows.features)
        if copies_coincide and not (nearest <= _ROUNDING).any():
            return Matches(len(nearest))
        return self.match(queries)[1]

    def are_training_rows(self, matches: Matches) -> bool:
        """Whether the table is the training table, or far more of it matches than coarse columns explain."""
        if min(matches.n_matched, len(self._rows)) < FEWEST_ROWS:
            return False
        if matches.n_matched == len(self._rows) and matches.total % 2**64 == self._catalogue.total:
            return True
        chance, n_rows = self._catalogue.chance, matches.n_rows
        excess = matches.n_matched / n_rows - chance
        error = np.sqrt(chance * (1 - chance) * (1 / n_rows + 2 / len(self._rows)))
        return bool(excess > max(_LARGELY * (1 - chance), _SURE * error))

    @lazy_property
    def _catalogue(self) -> _Catalogue:
        rows = self._rows
        hashes = self._hashes(rows.values(), rows.target if self._by_label else None)
        distinct, first_rows, counts = np.unique(hashes, return_index=True, return_counts=True)
        # A new row matches by chance as often as a training row matches another (Good and Turing).
        n_repeated = len(rows) - int(np.count_nonzero(counts == 1))
        return _Catalogue(distinct, first_rows, int(hashes.sum()), (n_repeated + 1) / (len(rows) + 2))

    def _hashes(self, queries: Sequence[Values], labels: NDArray[Any] | None) -> Hashes:
        columns = zip(self._rows.features, queries, self._has_lost_text, strict=True)
        hashes = row_hashes(
            [
                feature._replace(values=feature.stand_ins(values) if is_lost else values)
                for feature, values, is_lost in columns
            ]
        )
        return hashes if labels is None else splitmix64(hashes ^ ColumnEncoder.hash(labels))


def validate_rows(
    wanted: Ints, headline: Validation, whole: TablePredictor, settings: Settings, buckets: Ints | None = None
) -> tuple[Validation, Ints]:
    """A validation that scores the `wanted` training rows, and the position of each in its `scored`.

    The `headline` validation's models serve where they can. Further ones are made on the same kind of split.
    If rows have been added to grouped ones, `buckets` has a code that each shares with all of its group.
    """
    rows = whole.rows
    waiting = np.zeros(len(rows), np.bool_)
    waiting[wanted] = True

    def needed(parts: Iterable[Ints]) -> list[Ints]:
        return [part for part in parts if waiting[part].any()]

    def fitted() -> Iterator[tuple[Fold, TablePredictor]]:
        yield from ((fold, fold.predictor(whole)) for fold in headline.folds)
        waiting[headline.scored] = False
        for splitter, all_parts in _further_splits(rows, headline, buckets):
            parts = needed(all_parts)
            yield from fit_folds(rows, settings, whole.decisions, splitter, parts)
            for part in parts:
                waiting[part] = False

    validation = score_folds(rows, fitted()) if not np.isin(wanted, headline.scored).all() else headline
    distinct, first_places = np.unique(validation.scored, return_index=True)
    return replace(validation, others=()), first_places[distinct.searchsorted(wanted)]


def flattery_notice(matches: Matches) -> str:
    """For answers about a table that is largely the training rows."""
    return (
        f"The model was trained on {matches.n_matched:,} of these {counted(matches.n_rows, 'row')}. "
        "Each is its own nearest neighbour, so these answers flatter the model: new rows will fare worse."
    )


def _further_splits(
    rows: LabelledRows, headline: Validation, buckets: Ints | None
) -> Iterator[tuple[Splitter, list[Ints]]]:
    """Rules and the rows that their folds score, to be tried in turn. The last leaves no row unscored."""
    own, order = headline.splitter, stratified_order(rows)
    splitters = [own, _for_the_earliest(own)]
    if buckets is not None and isinstance(own, TimeSplitter):
        # Added rows are the latest, so a forward fold of the others never learns from them.
        forward, added = own.with_groups(buckets), np.arange(len(rows) - headline.folds[0].n_added, len(rows))
        parts = [added[buckets[added] == bucket] for bucket in np.unique(buckets[added])]
        yield forward, [part for part in parts if len(forward.training_rows(part, len(rows)))]
        splitters.insert(1, GroupSplitter(buckets))
    elif buckets is not None:
        splitters.insert(0, GroupSplitter(buckets))
    for splitter in splitters:
        yield splitter, [fold.scored for fold in splitter.folds(order, _FOLDS)]


def _for_the_earliest(splitter: Splitter) -> Splitter:
    """A rule for the rows that no forward fold scores: whole groups, or else whole spells of time."""
    if splitter.times is None or splitter.groups is not None:
        return splitter.timeless
    spells = splitter.clusters(np.arange(len(splitter.times)))
    assert spells is not None
    return GroupSplitter(spells + 1)  # undated rows are a spell too
