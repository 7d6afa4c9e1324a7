"""`OutlierScorer`: how odd each row is, and in which columns.

A score is the geometric mean of two ratios, each of a row to its neighbours. One is of their distances to
their own neighbours, as in the local outlier factor. The other is of their residuals: how far each cell is
from what the neighbours and the rest of the row lead one to expect. That finds a cell that is usual in the
table, but not in this row.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.arrays import Floats
from nearkin.blas import one_blas_thread
from nearkin.columns.column import GAP, gaps
from nearkin.progress import Progress
from nearkin.search import Index
from nearkin.space.encoders import Feature, NumberEncoder
from nearkin.unsupervised.gaussian import Gaussian
from nearkin.unsupervised.relations import CompletedRows, Relations
from nearkin.unsupervised.table import DistinctRows, UnlabelledTable, search_steps
from nearkin.unsupervised.tails import Tails
from nearkin.vote.neighbourhoods import Neighbourhoods

ODD = 1.5
"""The score from which a row is given its odd columns."""

_K = 10
_MOST_TIED = 4 * _K  # in a table of categories, thousands of rows can be equally near
_ROUNDING = 1e-12  # how far a copy may be, since the guess for a gap is worked out afresh
_USUAL_PART = 0.3  # of the whole table's residuals, added to the neighbours', which may well be 0
_RARE_GAPS = 0.1  # of the rows; commoner gaps in a category tend to mean something, and count as a level
_COPIES_POWER = -0.25  # a row with 16 copies is half as odd
_MOST_NAMED, _LEAST_NAMED = 3, 0.5  # columns, and the part of the largest residual that one must have


class OutlierScorer:
    """Scores a table's own rows, or others, by the table's distinct rows.

    A row's copies are never its neighbours, so they can neither hide it nor make the rows beside it odd. They
    only lower its score a little. A row of the table has the same score if it comes back as a new one.
    """

    def __init__(
        self, table: UnlabelledTable, n_jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        self.table = table = table.with_single_values()
        table.require_columns()
        self._distinct = DistinctRows.of(table.features)
        self._copies = np.bincount(self._distinct.of_row).astype(np.float64)
        distinct = [feature.take(self._distinct.rows) for feature in table.features]
        self._tails = Tails(distinct)
        features = self._tails.drawn_in(distinct)
        self._rarely_missing = [
            column
            for column, feature in enumerate(features)
            if not issubclass(feature.encoder, NumberEncoder) and np.mean(feature.values == GAP) < _RARE_GAPS
        ]
        with one_blas_thread():
            self._relations = Relations.fit(features)
            rows = self._completed(features)
        self._terms = rows.completed
        self._index = Index(self._points(rows, slice(None)), "manhattan", n_jobs=n_jobs)
        near, _ = self._neighbourhoods(rows, progress)
        self._mean_distances = near.mean_distances
        with one_blas_thread():
            offsets = self._offsets(rows, near)
            self._local = Gaussian.fit(offsets)
            self._residuals = self._local.residuals(offsets, self._relations.design.spans)
        del offsets
        scores, ratios = self._compared(near, self._residuals, self._copies)
        self._median = float(np.median(scores))
        self._own = self._frame(scores, ratios, features)

    def score(
        self, features: Sequence[Feature] | None = None, progress: Progress | None = None
    ) -> pl.DataFrame:
        """`outlier_score` and `outlier_columns` for the table's own rows, or for those given."""
        if features is None:
            return self._own[self._distinct.of_row]
        if not len(features[0].values):
            return self._own.clear()
        distinct = DistinctRows.of(features)
        features = self._tails.drawn_in([feature.take(distinct.rows) for feature in features])
        rows = self._completed(features)
        near, copies = self._neighbourhoods(rows, progress)
        residuals = self._local.residuals(self._offsets(rows, near), self._relations.design.spans)
        return self._frame(*self._compared(near, residuals, copies), features)[distinct.of_row]

    def warm_up(self) -> None:
        """See `nearkin.warm_up`."""
        self._index._warm_up()

    def _completed(self, features: Sequence[Feature]) -> CompletedRows:
        """The rows, with the likeliest level for a category's rare gaps.

        Left as a level, such a gap would put a row among others that are like it in nothing else.
        """
        rows, design = self._relations.complete(features), self._relations.design
        guessed = {}
        for column in self._rarely_missing:
            codes = features[column].values
            if (missing := codes == GAP).any():
                guessed[column] = codes.copy()
                guessed[column][missing] = design.levels(
                    column, rows.completed[missing, design.spans[column]]
                )
        if not guessed:
            return rows
        return self._relations.complete(
            [
                feature._replace(values=guessed.get(column, feature.values))
                for column, feature in enumerate(features)
            ]
        )

    def _points(self, rows: CompletedRows, some: slice) -> Floats:
        return np.hstack([self._relations.axes(rows, column, some) for column in range(len(rows.features))])

    def _neighbourhoods(
        self, rows: CompletedRows, progress: Progress | None
    ) -> tuple[Neighbourhoods, Floats]:
        """Each row's nearest other rows, and how many copies of it the table has; 1 if it has none."""
        index, n_queries = self._index, len(rows.terms)
        blocks, copies = [], np.ones(n_queries)
        for step in search_steps(n_queries, len(index)):
            found = index.neighbours(self._points(rows, step), k=min(_K + 1, len(index))).single_rows(
                _MOST_TIED
            )
            firsts = found.starts[:-1]
            is_copy = found.distances[firsts] <= _ROUNDING
            copies[step][is_copy] = self._copies[found.rows[firsts[is_copy]]]
            kept = np.ones(len(found.distances), np.bool_)
            kept[firsts[is_copy]] = False
            blocks.append(Neighbourhoods.of(found.keep(kept), _K, len(index)))
            if progress:
                progress(min(step.stop / n_queries, 1))
        return Neighbourhoods.join(blocks), copies

    def _offsets(self, rows: CompletedRows, near: Neighbourhoods) -> Floats:
        """Each row's terms, less the mean of its neighbours'."""
        means = near.mean(self._terms)
        return np.subtract(rows.completed, means, out=means)

    def _compared(self, near: Neighbourhoods, residuals: Floats, copies: Floats) -> tuple[Floats, Floats]:
        """Each row's score before scaling, and the ratio of each of its residuals to its neighbours'."""
        usual = near.mean(self._residuals) + _USUAL_PART * self._residuals.mean(axis=0)
        ratios = residuals / np.maximum(usual, 1e-9)
        # The 1 keeps a row that is far from all others odd, even if its cells go well together.
        by_cells = np.sqrt((1 + (ratios**2).sum(axis=1)) / (1 + ratios.shape[1]))
        floor = 1e-3 * self._mean_distances.mean() or 1.0
        by_distance = (near.mean_distances + floor) / (near.mean(self._mean_distances) + floor)
        return np.sqrt(by_cells * by_distance) * copies**_COPIES_POWER, ratios

    def _frame(self, scores: Floats, ratios: Floats, features: Sequence[Feature]) -> pl.DataFrame:
        scores = scores / self._median
        odd = np.flatnonzero(scores >= ODD)
        ratios = np.where(
            np.column_stack([gaps(feature.values[odd]) for feature in features]), 0, ratios[odd]
        )
        oddest = np.argsort(-ratios, axis=1, kind="stable")[:, :_MOST_NAMED]
        sizes = np.take_along_axis(ratios, oddest, axis=1)
        counts = (sizes > _LEAST_NAMED * sizes[:, :1]).sum(axis=1)
        names = [column.name for column in self.table.columns]
        named: list[str | None] = [None] * len(scores)
        for row, columns, count in zip(odd.tolist(), oddest.tolist(), counts.tolist(), strict=True):
            named[row] = ", ".join(names[column] for column in columns[:count]) or None
        return pl.DataFrame({"outlier_score": scores, "outlier_columns": pl.Series(named, dtype=pl.String)})
