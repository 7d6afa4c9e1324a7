"""`TableSpace`: a table's rows as points that can be searched."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values, gaps
from nearkin.lazy import lazy_property
from nearkin.search import Index, Neighbours
from nearkin.space.coordinates import Coordinates
from nearkin.space.encoders import Feature
from nearkin.space.ordering import shuffle
from nearkin.space.scales import BLENDED
from nearkin.state import State, StateReader

Flags = NDArray[np.bool_]

_ROWS_MEASURED = 500
_MOST_DUPLICATES = 10  # a row with more copies than this counts as having no distance to its nearest
_FAR_QUANTILE = 0.99
_UNUSUALLY_FAR = 1.25  # times `Spacing.far`


class Spacing(NamedTuple):
    """The scale of a space's distances: how far a row is from the nearest row that differs from it.

    `typical` is the median of that distance, and `far` its 99th percentile.
    """

    typical: float
    far: float

    def to_state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        spacing = cls(state.value("typical", float), state.value("far", float))
        state.require(spacing.typical > 0, "typical")
        return spacing


class TableSpace:
    """The rows of a table, placed at coordinates and indexed. It knows no target.

    The index is built on first use. A space never changes, so threads and models can share one.

    Parameters
    ----------
    features : list of Feature
        The used columns of the rows.
    coordinates : Coordinates
        Fitted to these rows or to others like them, with or without a target.
    n_jobs : int or None
        Threads. None means all cores.

    Examples
    --------
    >>> from nearkin.space.encoders import CategoryEncoder, NumberEncoder
    >>> size = Feature(np.array([1.0, 1.1, 5.0]), NumberEncoder)
    >>> colour = Feature(np.array([0, 1, 1]), CategoryEncoder, n_levels=2)
    >>> space = TableSpace.fit([size, colour])
    >>> distances, rows = space.index.query(space.transform([np.array([1.2]), np.array([1])]), k=1)
    >>> rows.tolist()
    [[1]]
    """

    def __init__(
        self, features: Sequence[Feature], coordinates: Coordinates, n_jobs: int | None = None
    ) -> None:
        self.features = features
        self.coordinates = coordinates
        self.n_jobs = n_jobs
        self._part_of: tuple[TableSpace, Ints] | None = None

    @classmethod
    def fit(
        cls,
        features: Sequence[Feature],
        scale: str = BLENDED,
        metric: str = "manhattan",
        n_jobs: int | None = None,
    ) -> Self:
        """The space in which every column counts about equally."""
        return cls(features, Coordinates.fit(features, scale, metric), n_jobs)

    def __len__(self) -> int:
        return len(self.features[0].values)

    def part(self, rows: Ints, features: Sequence[Feature]) -> "TableSpace":
        """The space of some `rows`, which have these `features`."""
        part = TableSpace(features, self.coordinates, self.n_jobs)
        part._part_of = self, rows
        return part

    def transform(self, queries: Sequence[Values]) -> Floats:
        """The points of new rows, given as an array of values for each column."""
        return self.coordinates.transform(queries, self.n_jobs)

    def points(self, rows: Ints | slice = slice(None)) -> Floats:
        """The points of the space's own rows."""
        return self.transform([feature.compared[rows] for feature in self.features])

    @lazy_property
    def index(self) -> Index:
        points = self.points() if self._part_of is None else self._part_of[0]._recalled(self._part_of[1])
        return Index(points, self.coordinates.metric, n_jobs=self.n_jobs)

    def _recalled(self, rows: Ints) -> Floats:
        """`points`, taken from the index if that has them, which is much quicker than placing rows again."""
        if "index" in vars(self) and self.index.metric.keeps_values:
            return np.asarray(self.index.rows()[rows])
        return self.points(rows)

    def measure_spacing(self, shuffled: Ints | None = None) -> Spacing:
        """Measured on a sample of the rows. Pass a `shuffle` of them if there is one already."""
        if shuffled is None:
            shuffled = shuffle(self.features).rows
        sample = self.points(shuffled[:_ROWS_MEASURED])
        distances = self.index.reduce(_least_above_zero, sample, k=min(_MOST_DUPLICATES + 1, len(self)))
        typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        return Spacing(typical, float(np.quantile(distances, _FAR_QUANTILE)))

    def incomparable(self, queries: Sequence[Values]) -> Flags:
        """Mark the queries whose values are all missing.

        None is marked if the space has such rows too, since those are valid neighbours.
        """
        blank = _all_missing(queries)
        if blank.any() and self._has_blank_rows:
            blank[:] = False
        return blank

    def unusual(self, queries: Sequence[Values], nearest: Floats, spacing: Spacing) -> Flags:
        """Mark the queries that are unlike the space's rows, given each one's distance to its `nearest`.

        A learned distance can flatten a wild value, so each value is checked as well as the distance.
        """
        unusual = nearest > _UNUSUALLY_FAR * spacing.far
        for values, usual in zip(queries, self._usual_ranges, strict=True):
            if usual is not None:
                outside = (values < usual[0]) | (values > usual[1])
                unusual |= outside if outside.ndim == 1 else outside.any(axis=1)
        return unusual

    @lazy_property
    def _has_blank_rows(self) -> bool:
        return bool(_all_missing([feature.values for feature in self.features]).any())

    @lazy_property
    def _usual_ranges(self) -> list[tuple[float, float] | None]:
        return [feature.encoder.usual_range(feature.values) for feature in self.features]


def _least_above_zero(found: Neighbours) -> Floats:
    """Each query's least distance that is not 0, or 0 if it has no other."""
    above_zero = np.where(found.distances > 0, found.distances, np.inf)
    return np.nan_to_num(np.minimum.reduceat(above_zero, found.starts[:-1]), posinf=0)


def _all_missing(columns: Sequence[Values]) -> Flags:
    blank = np.ones(len(columns[0]), np.bool_)
    for values in columns:
        blank &= gaps(values)
        if not blank.any():
            break
    return blank
