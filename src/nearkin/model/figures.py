"""The arithmetic of scoring, on bare arrays: confusion counts, ROC, calibration, R² and 95% intervals.

Every function takes one weight for each row; rows that count alike have weights of 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.wording import counted

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
_ROWS_FOR_TEN_BANDS = 500
# A vote of k rows often gives the true class nothing, and one such row would otherwise swamp the log loss.
_LEAST_PROBABILITY = 1e-3
_MOST_CONFUSED = 26  # classes in a confusion table


class ClassFigures(NamedTuple):
    """One entry a class. A figure with nothing to divide by is NaN. `support` is an unweighted count."""

    precision: Floats
    recall: Floats
    f1: Floats
    support: Ints


class ConfusionTable(NamedTuple):
    """A confusion matrix cut to fit a page. The two lists begin alike, so the diagonal is right."""

    actual: list[str]
    predicted: list[str]
    counts: Ints
    shares: Floats  # of each actual class


class RocCurve(NamedTuple):
    """The false and true positive rates as the threshold falls, from (0, 0) to (1, 1)."""

    false_positives: Floats
    true_positives: Floats

    @property
    def area(self) -> float:
        heights = (self.true_positives[1:] + self.true_positives[:-1]) / 2
        return float((np.diff(self.false_positives) * heights).sum())


class CalibrationCurve(NamedTuple):
    """For each band of probability that has rows: its mean, the share that came true, and the count."""

    stated: Floats
    observed: Floats
    rows: Ints


def weighted_mean(values: Floats | NDArray[np.bool_], weights: Floats) -> float:
    """NaN if there are no values."""
    return float(np.average(values, weights=weights)) if len(values) else math.nan


def class_figures(actual: Ints, predicted: Ints, weights: Floats, n_classes: int) -> ClassFigures:
    """Precision, recall and F1. A prediction below 0 names no class, so it lowers recall alone."""
    right, answered = actual == predicted, predicted >= 0
    found = np.bincount(actual[right], weights[right], n_classes)
    present = np.bincount(actual, weights, n_classes)
    named = np.bincount(predicted[answered], weights[answered], n_classes)
    with np.errstate(invalid="ignore"):
        return ClassFigures(
            precision=found / named,
            recall=found / present,
            f1=2 * found / (named + present),
            support=np.bincount(actual, minlength=n_classes),
        )


def confusion_counts(actual: Ints, predicted: Ints, n_classes: int) -> Ints:
    """Rows by actual class (down) and predicted class (across). A prediction below 0 is not counted."""
    answered = predicted >= 0
    cells = actual[answered].astype(np.intp) * n_classes + predicted[answered]
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def largest_classes(support: Ints, most: int) -> Ints:
    """The codes of the `most` classes with most rows, ascending."""
    return np.sort(np.argsort(-support, kind="stable")[:most])


def confusion_table(actual: Ints, predicted: Ints, names: list[str]) -> ConfusionTable:
    """The classes that occur. Past what a page can hold, the smallest share a last row and column."""
    support, unanswered = np.bincount(actual, minlength=len(names)), predicted < 0
    shown = occurring = np.flatnonzero(support + np.bincount(predicted[~unanswered], minlength=len(names)))
    if len(occurring) > _MOST_CONFUSED:
        shown = largest_classes(support, _MOST_CONFUSED - 1)
        shown = shown[support[shown] > 0]
    down = [names[code] for code in shown]
    if len(shown) < len(occurring):
        down.append(counted(len(occurring) - len(shown), "other"))
    across = [*down, "no answer"] if unanswered.any() else down

    line_of_class = np.full(len(names), len(shown))
    line_of_class[shown] = np.arange(len(shown))
    columns = np.where(unanswered, len(down), line_of_class[predicted])
    counts = confusion_counts(line_of_class[actual], columns, len(across))[: len(down)]
    return ConfusionTable(down, across, counts, counts / counts.sum(axis=1, keepdims=True).clip(1))


def log_loss(actual: Ints, probabilities: Floats, weights: Floats) -> float:
    """A class past the columns of `probabilities` was given none."""
    known = np.flatnonzero(actual < probabilities.shape[1])
    given_to_truth = np.zeros(len(actual))
    given_to_truth[known] = probabilities[known, actual[known]]
    return weighted_mean(np.log(1 / given_to_truth.clip(_LEAST_PROBABILITY, 1)), weights)


def roc_curve(scores: Floats, positive: NDArray[np.bool_], weights: Floats) -> RocCurve:
    """Rows with equal scores cross the threshold together. There must be rows on both sides."""
    _, step_of_row = np.unique(-scores, return_inverse=True)

    def rate(side: NDArray[np.bool_]) -> Floats:
        flagged = np.bincount(step_of_row, side * weights).cumsum()
        return np.append(0, flagged / flagged[-1])

    return RocCurve(rate(~positive), rate(positive))


def calibration(stated: Floats, happened: NDArray[np.bool_], weights: Floats) -> CalibrationCurve:
    """How often the `stated` probabilities came true, in five or ten bands of equal width."""
    n_bands = 10 if len(stated) >= _ROWS_FOR_TEN_BANDS else 5
    band = np.minimum(stated * n_bands, n_bands - 1).astype(np.intp)
    rows = np.bincount(band)
    filled = rows > 0
    totals = np.bincount(band, weights)[filled]
    return CalibrationCurve(
        stated=np.bincount(band, weights * stated)[filled] / totals,
        observed=np.bincount(band, weights * happened)[filled] / totals,
        rows=rows[filled],
    )


def r_squared(actual: Floats, predicted: Floats, weights: Floats) -> float:
    """As in scikit-learn, one row gives NaN, and a constant target 1 if it is matched or else 0."""
    if len(actual) < 2:
        return math.nan
    unexplained = weighted_mean((actual - predicted) ** 2, weights)
    variance = weighted_mean((actual - weighted_mean(actual, weights)) ** 2, weights)
    if not variance:
        return 0.0 if unexplained else 1.0
    return 1 - unexplained / variance


def proportion_interval(hits: Floats, weights: Floats, groups: Ints | None) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of zeros and ones.

    The sample size in it is the effective one, which uneven weights and groups make smaller.
    """
    shares, clusters = weights / weights.sum(), _clusters(groups, len(hits))
    mean = weighted_mean(hits, weights)
    variance = _variance_of_mean(hits, shares, clusters)
    if groups is not None:
        variance *= _student_factor(clusters)
    if 0 < hits.sum() < len(hits) and variance:
        size = min(mean * (1 - mean) / variance, _effective_size(shares))
    else:  # no spread to measure, so each group counts as one row
        size = _effective_size(np.bincount(clusters, shares).astype(np.float64))
    return _wilson(mean, size)


def root_mean_interval(squares: Floats, weights: Floats, groups: Ints | None) -> tuple[float, float]:
    """The 95% interval for the root of a mean of squares, which is skewed, and so is taken in logarithms."""
    mean = weighted_mean(squares, weights)
    if not mean:
        return 0.0, 0.0
    clusters = _clusters(groups, len(squares))
    variance = _variance_of_mean(squares, weights / weights.sum(), clusters) * _student_factor(clusters)
    factor = math.exp(_Z * math.sqrt(variance) / (2 * mean))
    return math.sqrt(mean) / factor, math.sqrt(mean) * factor


def mean_interval(amounts: Floats, weights: Floats, groups: Ints | None) -> tuple[float, float]:
    """The 95% interval for a mean of amounts that are never negative, such as costs."""
    low, high = root_mean_interval(amounts, weights, groups)
    return low * low, high * high


def _clusters(groups: Ints | None, n_rows: int) -> Ints:
    """The independent units, numbered from 0: the groups if there are several, or else the rows."""
    if groups is None or not np.ptp(groups):
        return np.arange(n_rows)
    return np.unique(groups, return_inverse=True)[1]


def _variance_of_mean(values: Floats, shares: Floats, clusters: Ints) -> float:
    """The cluster-robust (sandwich) estimate."""
    deviations = shares * (values - shares @ values)
    return float((np.bincount(clusters, deviations) ** 2).sum())


def _effective_size(shares: Floats) -> float:
    """Kish's effective sample size, for shares that sum to 1."""
    return 1 / float(shares @ shares)


def _student_factor(clusters: Ints) -> float:
    """How much wider, in variance, Student's interval is than one that takes the spread as known."""
    count = int(clusters.max()) + 1
    if count == 1:
        return 1.0
    from scipy.special import stdtrit

    return float(count / (count - 1) * (stdtrit(count - 1, 0.975) / _Z) ** 2)


def _wilson(share: float, size: float) -> tuple[float, float]:
    pull = _Z * _Z / size
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    # Rounding must not push an end past 0 or 1, or past the share itself.
    return min(max(centre - half, 0), share), max(min(centre + half, 1), share)
