"""How a table's columns go together, as one multivariate normal distribution that allows for gaps.

It is a linear regression of every column on all the others, for the price of one. That tells which rows are
near for the purpose of one column, and which combinations of cells are not to be expected.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Bools, Floats, Ints, starts_of
from nearkin.columns.column import UNSEEN, Values
from nearkin.space.encoders import EncodingOptions, Feature, NumberEncoder
from nearkin.space.lookups import LevelTable, PiecewiseLinear
from nearkin.space.scales import BLENDED, fit_scale
from nearkin.threads import spans

MOST_ROWS = 10_000
"""How many rows a `Gaussian` is estimated from."""

_MOST_LEVELS, _MOST_LEVELS_IN_ALL = 24, 1000  # that get a term of their own: in a column, and in a table
_FARTHEST = 1e6  # standard deviations: a new row's terms can be squared and summed
_EM_STEPS = 6
_RIDGE = 0.5  # times terms / rows, is added to each variance: it holds back a table that is wide or short
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 1 << 20, 8192


class Design:
    """The design matrix of a table: its columns as the terms of a regression. A gap is NaN.

    A quantity gives its blended scale, the cycles of a date, and last its standard score. A category gives
    an indicator for each of its commonest levels.

    Attributes
    ----------
    spans : list of slice
        Each column's terms.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        n_categories = sum(not issubclass(feature.encoder, NumberEncoder) for feature in features)
        most_levels = min(max(_MOST_LEVELS_IN_ALL // max(n_categories, 1), 2), _MOST_LEVELS)
        self._columns = [_terms_of(feature, most_levels) for feature in features]
        starts = starts_of(np.array([column.width for column in self._columns])).tolist()
        self.spans = list(map(slice, starts[:-1], starts[1:]))

    def of(self, columns: Sequence[Values]) -> Floats:
        """Rows x terms."""
        terms = np.empty((len(columns[0]), self.spans[-1].stop))
        for rows in spans(len(terms), _ROWS_AT_ONCE):
            for column, values, span in zip(self._columns, columns, self.spans, strict=True):
                terms[rows, span] = column.of(values[rows])
        return terms

    def quantities(self, column: int, standard_scores: Floats) -> Floats:
        """The values of a quantity at which its last term has these values."""
        terms = self._columns[column]
        assert isinstance(terms, _QuantityTerms)
        (low, high), heights = terms.standard.knots, terms.standard.table
        if not heights.size:  # it had one value, once some cells were hidden
            return np.zeros_like(standard_scores)
        with np.errstate(over="ignore"):
            return np.asarray(low + standard_scores / heights[1, 0] * (high - low))

    def levels(self, column: int, estimates: Floats) -> Ints:
        """The likeliest level of a category, for each row of estimates of its terms."""
        terms = self._columns[column]
        assert isinstance(terms, _LevelTerms)
        indicators = terms.indicators.table[:UNSEEN]
        has_term = indicators.any(axis=1)
        levels, others = np.flatnonzero(has_term), np.flatnonzero(~has_term)
        chances = estimates @ indicators[levels].T / indicators.max() ** 2
        if len(others):  # they share what is left, and the first stands for them
            chances = np.column_stack([chances, (1 - chances.sum(axis=1)) / len(others)])
            levels = np.append(levels, others[0])
        likeliest: Ints = levels[chances.argmax(axis=1)]
        return likeliest


class _LevelTerms(NamedTuple):
    indicators: LevelTable

    @property
    def width(self) -> int:
        return self.indicators.width

    def of(self, values: Values) -> Floats:
        return self.indicators(values)


class _QuantityTerms(NamedTuple):
    encoder: NumberEncoder
    standard: PiecewiseLinear

    @property
    def width(self) -> int:
        return len(self.encoder.lookups) + 1

    def of(self, values: Values) -> Floats:
        numbers = self.encoder.as_numbers(values)
        terms = np.zeros((len(values), self.width))
        for place, vectors in enumerate([*self.encoder.transform(values), self.standard(numbers)]):
            if vectors.shape[1]:
                terms[:, place] = vectors[:, 0].clip(-_FARTHEST, _FARTHEST)
        terms[np.isnan(numbers)] = np.nan
        return terms


def _terms_of(feature: Feature, most_levels: int) -> _LevelTerms | _QuantityTerms:
    if issubclass(feature.encoder, NumberEncoder):
        known = feature.take(np.flatnonzero(~np.isnan(feature.encoder.as_numbers(feature.values))))
        encoder = feature.encoder.fit(known, EncodingOptions(BLENDED, power=1, most_axes=0))
        return _QuantityTerms(encoder, fit_scale(encoder.as_numbers(known.values), "standard"))
    counts = np.bincount(feature.values[feature.values >= 0], minlength=feature.n_levels)
    commonest = np.argsort(-counts, kind="stable")[: 1 if feature.n_levels == 2 else most_levels]
    table = np.zeros((feature.n_levels + 2, len(commonest)))
    table[commonest, np.arange(len(commonest))] = 1.5 if feature.n_levels == 2 else 1
    table[-1] = np.nan
    return _LevelTerms(LevelTable(table))


class Gaussian(NamedTuple):
    """A multivariate normal distribution, estimated from `n_rows`. `precision` inverts its covariance."""

    mean: Floats
    precision: Floats
    n_rows: int

    @classmethod
    def fit(cls, shuffled: Floats) -> Self:
        """Estimate from the first of some rows with gaps, by expectation-maximisation."""
        rows = shuffled[:MOST_ROWS]
        (n_rows, n_terms), missing = rows.shape, np.isnan(rows)
        penalty = _RIDGE * n_terms / n_rows * np.eye(n_terms)
        mean = np.nansum(rows, axis=0) / np.maximum(n_rows - missing.sum(axis=0), 1)
        filled = np.where(missing, mean, rows)
        doubt = np.diag(filled.var(axis=0) * missing.sum(axis=0))
        for steps_left in range(_EM_STEPS if missing.any() else 0, -1, -1):
            mean = filled.mean(axis=0)
            centred = filled - mean
            fitted = cls(mean, np.linalg.inv((centred.T @ centred + doubt) / n_rows + penalty), n_rows)
            if steps_left:
                doubt = np.zeros_like(doubt)
                filled = fitted.completed(rows, doubt)
        return fitted

    def completed(self, rows: Floats, doubt: Floats | None = None) -> Floats:
        """The rows, with each gap at its mean given the rest of its row. Rows with no gap are not copied.

        The covariance that remains about the gaps is added to `doubt` (terms x terms), if that is given.
        """
        missing = np.isnan(rows)
        filled = np.where(missing, self.mean, rows) if missing.any() else rows
        for some, gaps in _by_number_of_gaps(missing):
            pull = np.take_along_axis((filled[some] - self.mean) @ self.precision, gaps, axis=1)[..., None]
            pairs = gaps[:, :, None] * len(self.mean) + gaps[:, None, :]
            among_gaps = self.precision.take(pairs)
            if doubt is None:
                shifts: NDArray[Any] = np.linalg.solve(among_gaps, pull)
            else:
                covariances = np.linalg.inv(among_gaps)
                shifts = covariances @ pull
                np.add.at(doubt.reshape(-1), pairs.ravel(), covariances.ravel())
            filled[some[:, None], gaps] -= shifts[..., 0]
        return filled

    def slopes(self, span: slice) -> Floats:
        """The coefficients of the regression of some terms on the rest, as terms x those terms."""
        slopes: NDArray[Any] = -np.linalg.solve(self.precision[span, span], self.precision[span]).T
        slopes[span] = 0
        return slopes

    def residuals(self, filled: Floats, columns: Sequence[slice]) -> Floats:
        """Rows x columns: by how many standard deviations each column's terms miss what the rest predict."""
        whitenings = [np.linalg.inv(np.linalg.cholesky(self.precision[span, span])) for span in columns]
        residuals = np.empty((len(filled), len(columns)))
        for rows in spans(len(filled), _ROWS_AT_ONCE):
            pulls = (filled[rows] - self.mean) @ self.precision
            for place, (span, whitening) in enumerate(zip(columns, whitenings, strict=True)):
                residuals[rows, place] = np.linalg.norm(pulls[:, span] @ whitening.T, axis=1)
        return residuals

    def leverages(self, filled: Floats) -> Floats:
        """How much say each of these rows had, or would have had, in its own regression."""
        centred = filled - self.mean
        return np.asarray((1 + np.einsum("ij,ij->i", centred @ self.precision, centred)) / self.n_rows)


def _by_number_of_gaps(missing: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Batches of rows that have equally many gaps: the rows, and their gaps' places as rows x gaps."""
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        rows = np.flatnonzero(counts == count)
        for batch in spans(len(rows), max(_CELLS_AT_ONCE // max(count * count, missing.shape[1]), 1)):
            yield rows[batch], missing[rows[batch]].nonzero()[1].reshape(-1, count)
