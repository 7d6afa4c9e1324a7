"""`GapFiller`: estimates for a table's gaps, and the error of such estimates on cells that were hidden."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints, unit_of
from nearkin.blas import one_blas_thread
from nearkin.columns.cells import DAY
from nearkin.columns.column import CATEGORIES, GAP, Column, Values, gaps
from nearkin.columns.dataframes import InputTable
from nearkin.columns.notation import Notation
from nearkin.hashing import splitmix64
from nearkin.lazy import lazy_property
from nearkin.progress import Progress
from nearkin.space.encoders import Feature
from nearkin.unsupervised.column_filler import ColumnFiller
from nearkin.unsupervised.relations import CompletedRows, Relations
from nearkin.unsupervised.table import DistinctRows, UnlabelledTable, like_constant

_HIDDEN_SHARE, _MOST_HIDDEN = 0.1, 1000  # of each column's cells
_GAPS_TO_WARM = 8  # in each column
_MOST_DECIMALS = 8
_MOST_STEPS, _ROWS_A_STEP = 12, 5  # numbers with few values that each recur are the steps of a scale


class Fill(NamedTuple):
    """The estimates for one column's gaps.

    Attributes
    ----------
    column : Column
    rows : array of int
        The rows that have a gap.
    values : array
        Their numbers, seconds or level codes.
    known : array
        The column's values in the table that was learned from.
    are_known : bool
        Whether each of `values` is among those, as levels and dates always are.
    n_without_neighbours : int
        How many rows had no other cell to find neighbours by, and so got the mean or the commonest level.
    """

    column: Column
    rows: Ints
    values: Values
    known: Values
    are_known: bool
    n_without_neighbours: int


class _KnownValues:
    """The values that a column holds, which say what a fill may be."""

    def __init__(self, column: Column, values: Values) -> None:
        self._column, self._values = column, np.sort(values[~gaps(values)])
        self._distinct, self._counts = np.unique(self._values, return_counts=True)
        is_scale = len(self._distinct) <= min(_MOST_STEPS, len(self._values) / _ROWS_A_STEP)
        self.varies = len(self._distinct) > 1
        self.only_these = column.kind != "number" or is_scale

    @lazy_property
    def usual(self) -> float:
        """The commonest level, or the mean."""
        if self._column.kind in CATEGORIES:
            return int(self._distinct[self._counts.argmax()])
        unit = unit_of(self._values)
        return float((self._values / unit).mean() * unit)

    def nearest(self, estimates: Floats) -> Floats:
        """The closest that the column could hold: within its range, and with no more decimals than it has."""
        distinct = self._distinct
        if self.only_these:
            return np.asarray(distinct[(distinct[1:] / 2 + distinct[:-1] / 2).searchsorted(estimates)])
        estimates = estimates.clip(distinct[0], distinct[-1])
        with np.errstate(over="ignore"):
            for decimals in range(_MOST_DECIMALS + 1):
                if (distinct.round(decimals) == distinct).all():
                    return estimates.round(decimals) + 0.0  # which turns -0.0 into 0.0
        return estimates


class GapFiller:
    """Fills the gaps of a table, or of others like it, from that table's rows.

    Some cells of each column that has gaps are hidden while all is learned, and then estimated, which gives
    `errors`. They serve as donors afterwards. The order of the rows and columns changes nothing.

    Attributes
    ----------
    table : UnlabelledTable
    errors : polars DataFrame
        A row for each column with gaps: `column`, `gaps`, `hidden`, `measure`, `error` and `baseline_error`.
    """

    def __init__(
        self, table: UnlabelledTable, n_jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        self.table, self._n_jobs = table.with_single_values(), n_jobs
        self._fillers: dict[int, ColumnFiller] = {}
        columns, features = self.table.columns, self.table.features
        self._known = [
            _KnownValues(*pair) for pair in zip(columns, (f.values for f in features), strict=True)
        ]
        found = {}
        if features:
            order = DistinctRows.of(features).of_row.argsort()
            order = order[_random_order(len(order), 0)]  # which parts the copies of a row
            with one_blas_thread():
                found = self._learn([feature.take(order) for feature in features], progress)
        in_order = [found[column.name] for column in self.table.schema.used if column.name in found]
        self.errors = pl.DataFrame(in_order, _ERRORS, orient="row")

    def fills(self, features: Sequence[Feature], progress: Progress | None = None) -> list[Fill]:
        """The estimates for each column that has gaps among these rows."""
        gappy = [place for place, feature in enumerate(features) if gaps(feature.values).any()]
        if not gappy:
            return []
        rows = np.flatnonzero(np.logical_or.reduce([gaps(features[place].values) for place in gappy]))
        distinct = DistinctRows.of([feature.take(rows) for feature in features])
        fills = []
        with one_blas_thread():
            asked = self._relations.complete([feature.take(rows[distinct.rows]) for feature in features])
            for done, place in enumerate(gappy, 1):
                lacking = gaps(asked.features[place].values)
                values, alone = self._estimate(place, self._donors, asked, np.flatnonzero(lacking))
                has_gap = lacking[distinct.of_row]
                of_gap = (lacking.cumsum() - 1)[distinct.of_row[has_gap]]
                known = self.table.features[place].values, self._known[place].only_these
                n_alone = int(alone[of_gap].sum())
                fills.append(Fill(self.table.columns[place], rows[has_gap], values[of_gap], *known, n_alone))
                if progress:
                    progress(done / len(gappy))
        return fills

    def warm_up(self) -> None:
        """See `nearkin.warm_up`. It also learns each column that had no gaps, as its first gap would."""
        features = self.table.features
        turns = np.arange(_GAPS_TO_WARM * len(features))
        self.fills(
            [
                _without(feature.take(turns % len(feature.values)), turns[place :: len(features)])
                for place, feature in enumerate(features)
            ]
        )
        for filler in list(self._fillers.values()):
            filler.warm_up(self._donors, self._n_jobs)

    def _learn(self, shuffled: list[Feature], progress: Progress | None) -> dict[str, tuple[object, ...]]:
        """Learn without the hidden cells. Returns each column's row of `errors`."""
        hidden = {place: _cells_to_hide(feature, place) for place, feature in enumerate(shuffled)}
        masked = [_without(feature, hidden[place]) for place, feature in enumerate(shuffled)]
        self._relations = Relations.fit(masked)
        self._donors = table = self._relations.complete(masked)
        gappy = [place for place, column in enumerate(self.table.columns) if column.missing]
        errors: dict[str, tuple[object, ...]] = {}
        for done, place in enumerate(gappy, 1):
            column, rows = self.table.columns[place], hidden[place]
            error = baseline = None
            if len(rows):
                truth = shuffled[place].values[rows]
                error = _error(column, self._estimate(place, table, table, rows)[0], truth)
                baseline = _error(column, _KnownValues(column, masked[place].values).usual, truth)
            errors[column.name] = column.name, column.missing, len(rows), _measure(column), error, baseline
            if progress:
                progress(done / len(gappy))
        if gappy:
            del table, self._donors  # so that two sets of donors are never held at once
            self._donors = self._relations.complete(shuffled)
        return errors

    def _estimate(
        self, place: int, donors: CompletedRows, asked: CompletedRows, rows: Ints
    ) -> tuple[Values, Values]:
        """The values for some rows that lack a column, and a mark on those that have no neighbours."""
        known, classify = self._known[place], self.table.columns[place].kind in CATEGORIES
        alone = np.ones(len(rows), np.bool_)
        for feature in asked.features:
            alone &= gaps(feature.values[rows])
        values = np.full(len(rows), known.usual)
        if known.varies and not alone.all():
            if place not in self._fillers:
                self._fillers[place] = ColumnFiller.fit(
                    self._relations, donors, place, classify, self._n_jobs
                )
            found = self._fillers[place].estimate(donors, asked, rows[~alone], self._n_jobs)
            values[~alone] = found if classify else self._relations.design.quantities(place, found)
        return values if classify else known.nearest(values), alone


def constant_fill(known_cells: pl.Series, source: str, table: InputTable, notation: Notation) -> Fill:
    """For the gaps of a later table, in a column that had one value throughout: that value."""
    column, known, values = like_constant(known_cells, source, table, notation)
    rows = np.flatnonzero(gaps(values))
    return Fill(column, rows, known.repeat(len(rows)), known.repeat(len(known_cells)), True, 0)


_ERRORS = pl.Schema(
    {
        "column": pl.String(),
        "gaps": pl.Int64(),
        "hidden": pl.Int64(),
        "measure": pl.String(),
        "error": pl.Float64(),
        "baseline_error": pl.Float64(),
    }
)


def _random_order(count: int, seed: int) -> Ints:
    return splitmix64(np.arange(count, dtype=np.uint64) + np.uint64(seed << 40)).argsort()


def _cells_to_hide(feature: Feature, place: int) -> Ints:
    """Some rows that have a value, if the column has gaps. Each column draws its own."""
    known = np.flatnonzero(~gaps(feature.values))
    if len(known) == len(feature.values):
        return known[:0]
    return known[_random_order(len(known), place + 1)[: min(int(_HIDDEN_SHARE * len(known)), _MOST_HIDDEN)]]


def _without(feature: Feature, rows: Ints) -> Feature:
    values = feature.values.copy()
    values[rows] = np.nan if values.dtype.kind == "f" else GAP
    return feature._replace(values=values)


def _measure(column: Column) -> str:
    if column.kind in CATEGORIES:
        return "share wrong"
    return {"number": "RMSE", "date": "RMSE in days"}.get(column.kind, "RMSE in seconds")


def _error(column: Column, estimates: Values | float, truth: Values) -> float:
    if column.kind in CATEGORIES:
        return float(np.mean(estimates != truth))
    unit = unit_of(np.append(truth, estimates))
    error = float(np.sqrt(np.mean((estimates / unit - truth / unit) ** 2)) * unit)
    return error / DAY if column.kind == "date" else error
