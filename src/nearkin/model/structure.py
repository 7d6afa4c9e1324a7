"""Looking for structure that the user has not named: dates, and columns whose repeats mark one thing.

These tests fit no model, so that a table of independent rows pays next to nothing. They only say which
splits are worth scoring; `headline` scores them, and decides.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import QUANTITIES, Values, gaps
from nearkin.model.relations import ColumnValues, dates_of, own_groups
from nearkin.model.rows import LabelledRows
from nearkin.model.splits import UNDATED, TimeSplitter
from nearkin.names import is_named_as_id, name_words
from nearkin.state import narrowed

_SURE = 3.3  # standard errors: chance goes this far about once in 2,000 tests
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}  # who is younger did not come later
_PERSON_WORDS = {"patient", "subject", "participant", "person", "respondent", "user", "customer", "client"}

_FEWEST_NAMED, _FEWEST_UNNAMED = 5, 10  # groups
_NAMED_REPEATS, _UNNAMED_REPEATS = 0.05, 1 / 3  # the least share of rows that repeat an earlier one's value
_MOST_PAIRS = 2000
_MOST_COMPARED = 60  # columns, the most important first
_MOST_NUMBERS = 64  # of a vector
_MOST_CLASSES = 20
_ALIKE = 0.7  # of the difference between rows of neighbouring groups
_ALL_BUT_EQUAL = 0.1
_SMALL_GROUP = 10  # rows
_SHARED_TARGET = 0.1  # the correlation within groups below which new groups cannot be much harder
_SPELLS = 10


class Dates(NamedTuple):
    """A column of dates, and the forward folds that it gives."""

    source: ColumnValues
    splitter: TimeSplitter


class Groups(NamedTuple):
    """A column that marks things, and each row's group. `agreement` is the target's correlation in groups."""

    source: ColumnValues
    codes: Ints
    agreement: float


class _Pairs(NamedTuple):
    """Some rows, each with another of its own group and one of the group that has the next value."""

    rows: Ints
    siblings: Ints
    strangers: Ints


def find_dates(columns: Sequence[ColumnValues], rows: LabelledRows) -> list[Dates]:
    """The columns that date most rows, those with most different dates first."""
    found = []
    for source in columns:
        moments = dates_of(source.column, source.values)
        if moments is None or _BIRTH_WORDS.intersection(name_words(source.column.name)):
            continue
        if np.isnan(moments).mean() < 1 / 2:
            found.append(Dates(source, TimeSplitter.of(moments, True, rows.groups)))
    found.sort(key=lambda dates: (-dates.splitter.times.max(), dates.source.column.name))
    return [dates for dates in found if dates.splitter.times.max() > 0]


def find_groups(columns: Sequence[ColumnValues], rows: LabelledRows, times: Ints | None) -> list[Groups]:
    """The columns whose repeats mark one person or thing that a model could recognise, the likeliest first.

    The features among `columns` come most important first. `times` is that of any column of dates.
    """
    compared = [found for found in columns if found.is_feature][:_MOST_COMPARED]
    outcomes = outcome_columns(rows)
    variance = float(outcomes.var(axis=0).sum())
    found = []
    for source in columns if variance else ():
        codes = _repeating_codes(source, rows)
        if codes is None:
            continue
        pairs = _pairs(codes, rows.shuffled)
        agreement = 1 - _mean_square(outcomes, pairs.rows, pairs.siblings) / (2 * variance)
        others = [other.values for other in compared if other is not source]
        if agreement >= max(_SHARED_TARGET, 2 / np.sqrt(len(pairs.rows))):
            is_worth_trying = _marks_things(source, codes, pairs, others, outcomes, times)
        else:
            is_worth_trying = _has_habits(source, codes, pairs, others)
        if is_worth_trying:
            found.append(Groups(source, codes, agreement))

    def likelihood(groups: Groups) -> tuple[Any, ...]:
        source = groups.source
        return not _is_named_as_thing(source), source.is_feature, -groups.agreement, source.column.name

    return sorted(found, key=likelihood)


def outcome_columns(rows: LabelledRows) -> Floats:
    """The target as rows x outputs: the number, or an indicator for each of the commonest classes."""
    if not rows.classify:
        return np.asarray(rows.target[:, None] / (np.abs(rows.target).max() or 1))
    commonest = np.argsort(-np.bincount(rows.target), kind="stable")[:_MOST_CLASSES]
    return np.asarray(rows.target[:, None] == commonest, np.float32)


def moves_with_time(signals: Floats, times: Ints) -> bool:
    """Whether any column of `signals` differs between spells of time, or is alike in successive rows.

    Rows of one time must come in a shuffled order.
    """
    order = np.argsort(times, kind="stable")
    signals = signals[order[times[order] != UNDATED]]
    if len(signals) < 2 * _SPELLS:
        return False
    signals = signals[:, np.ptp(signals, axis=0) > 0]
    standard = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    successive = (standard[1:] * standard[:-1]).sum(axis=0) / np.sqrt(len(standard))
    spells = np.array_split(standard, _SPELLS)
    chi_squared = np.sum([len(spell) * spell.mean(axis=0) ** 2 for spell in spells], axis=0)
    spread = 2 / (9 * (_SPELLS - 1))  # Wilson and Hilferty's normal approximation
    between = (np.cbrt(chi_squared / (_SPELLS - 1)) - 1 + spread) / np.sqrt(spread)
    return bool((np.maximum(successive, between) > _SURE).any())


def is_panel(codes: Ints, times: Ints) -> bool:
    """Whether the same things are followed over the same dates: most have a row at most of ten or more."""
    n_times = int(times.max()) + 1
    dated = times != UNDATED
    visits = np.unique(codes[dated] * n_times + times[dated])
    return n_times >= _SPELLS and 2 * len(visits) >= n_times * (int(codes.max()) + 1)


def barely_varies(rows: LabelledRows, codes: Ints, times: Ints) -> bool:
    """Whether the target all but keeps one value in each group, so that to know the group is to know it.

    Series that lie far apart, and yet each wander, do vary: successive numbers are then the most alike.
    """
    outcomes = outcome_columns(rows)
    by_time = rows.shuffled[np.argsort(times[rows.shuffled], kind="stable")]
    any_two, successive = _pairs(codes, rows.shuffled), _pairs(codes, by_time)
    within = _mean_square(outcomes, any_two.rows, any_two.siblings)
    step = _mean_square(outcomes, successive.rows, successive.siblings)
    if not rows.classify and step < _ALIKE * within and is_panel(codes, times):
        return False
    return bool(within <= _ALL_BUT_EQUAL * 2 * outcomes.var(axis=0).sum())


def _repeating_codes(source: ColumnValues, rows: LabelledRows) -> Ints | None:
    """A code for each row's value, in the values' order, if there are several values and they repeat."""
    if source.values.ndim > 1:
        return None
    present = ~gaps(source.values)
    distinct, counts = np.unique(source.values[present], return_counts=True)
    n_repeats = int(counts.sum()) - len(distinct)
    is_named = _is_named_as_thing(source)
    fewest_repeats = len(rows) * (_NAMED_REPEATS if is_named else _UNNAMED_REPEATS)
    if len(distinct) < _FEWEST_NAMED or n_repeats < max(fewest_repeats, _FEWEST_NAMED):
        return None
    # A value that many times its share of the rows have, such as 0, is a measurement or a kind.
    if counts.max() > len(rows) * (1 / 2 if is_named else max(0.1, 2 / len(distinct))):
        return None
    codes = np.full(len(rows), -1, np.intp)
    codes[np.flatnonzero(present)[source.values[present].argsort()]] = np.arange(len(distinct)).repeat(counts)
    return own_groups(codes, rows.shuffled)


def _marks_things(
    source: ColumnValues,
    codes: Ints,
    pairs: _Pairs,
    others: list[Values],
    outcomes: Floats,
    times: Ints | None,
) -> bool:
    """Whether a value stands for one thing that was recorded again and again.

    A postcode or a product also repeats, and also bears on the target. But its rows are drawn one by one, and
    are alike in little else, so that new rows will have the same values, and shuffled folds are right.
    """
    if _is_named_as_thing(source):
        return True
    sizes, is_quantity = np.bincount(codes), source.column.kind in QUANTITIES
    is_even = _are_even(sizes)
    if times is not None and is_even and not is_quantity and is_panel(codes, times):
        return True
    if len(sizes) < _FEWEST_UNNAMED:
        return False
    n_alike = sum(_difference(values, pairs) < _ALIKE for values in others)
    if n_alike >= (max(min(len(others), 2), 1) if source.is_feature else 1):
        return True
    within = _mean_square(outcomes, pairs.rows, pairs.siblings)
    between = _mean_square(outcomes, pairs.rows, pairs.strangers)
    # A number that tells the target, while the number next to it does not, is more likely a name than a kind.
    only_recognises = (
        sizes.mean() <= _SMALL_GROUP and within < (0.5 if is_quantity else _ALL_BUT_EQUAL) * between
    )
    is_designed = is_even and len(sizes) >= 2 * _FEWEST_UNNAMED and within < _ALIKE * between
    has_text = any(values.dtype == object for values in others)  # which can be alike without being equal
    return (source.is_feature or has_text) and bool(only_recognises or is_designed)


def _has_habits(source: ColumnValues, codes: Ints, pairs: _Pairs, others: list[Values]) -> bool:
    """Whether the values mark things whose other columns are their own, as each wearer's sensor readings are.

    A model can then learn each thing's own ways, although every thing has all the values of the target.
    """
    sizes = np.bincount(codes)
    if not (_is_named_as_thing(source) or (len(sizes) >= _FEWEST_UNNAMED and _are_even(sizes))):
        return False
    return sum(_difference(values, pairs) < 1 for values in others) >= min(len(others), 2) > 0


def _are_even(sizes: Ints) -> bool:
    """Whether groups were gathered whole. Rows drawn one by one give sizes whose variance is their mean."""
    return bool(sizes.mean() >= 2 and sizes.var() < sizes.mean() / 2)


def _is_named_as_thing(source: ColumnValues) -> bool:
    name = source.column.name
    return source.column.kind == "id" or is_named_as_id(name) or name_words(name)[-1] in _PERSON_WORDS


def _pairs(codes: Ints, order: Ints) -> _Pairs:
    """A row's sibling is the next of its group in `order`.

    The strangers have the next value, so that a measurement, whose near values are alike too, marks nothing.
    """
    by_group = order[narrowed(codes)[order].argsort(kind="stable")]  # short integers sort much faster
    sizes = np.bincount(codes)
    starts = sizes.cumsum() - sizes
    places = np.flatnonzero(np.diff(codes[by_group]) == 0)
    places = places[:: max(len(places) // _MOST_PAIRS, 1)]
    groups = codes[by_group[places]]
    beside = np.where(groups + 1 < len(sizes), groups + 1, groups - 1)
    strangers = starts[beside] + (places - starts[groups]) % sizes[beside]
    return _Pairs(by_group[places], by_group[places + 1], by_group[strangers])


def _difference(values: Values, pairs: _Pairs) -> float:
    """How much siblings differ in a column, over how much strangers do; 1 unless it is surely less."""
    if values.ndim > 1:
        values = values[:, :: max(values.shape[1] // _MOST_NUMBERS, 1)]
    own, siblings, strangers = (values[rows] for rows in pairs)
    within: NDArray[Any]
    if values.ndim > 1:
        distances = np.linalg.norm(np.stack([siblings, strangers]).astype(np.float64) - own, axis=2)
        within, between = np.where(np.isnan(distances).any(axis=0), 0, distances)
    elif values.dtype.kind == "f":
        ranks = np.unique(np.stack([own, siblings, strangers]), return_inverse=True)[1].reshape(3, -1)
        within, between = np.abs(ranks[0] - ranks[1]), np.abs(ranks[0] - ranks[2])
    else:
        within, between = (own != siblings) * 1, (own != strangers) * 1
    gains = between - within
    is_sure = gains.mean() > _SURE * gains.std() / np.sqrt(len(gains))
    return float(within.mean() / between.mean()) if is_sure else 1.0


def _mean_square(outcomes: Floats, rows: Ints, others: Ints) -> float:
    return float(((outcomes[rows] - outcomes[others]) ** 2).sum(axis=1).mean())
