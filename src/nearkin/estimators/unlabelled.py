"""`TableNeighbors` and `TableImputer`: neighbours in a raw table that has no column to predict."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.columns.column import Column
from nearkin.columns.dataframes import InputTable
from nearkin.columns.infer import DeclaredKind
from nearkin.columns.origin import Findings
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.model.settings import Settings
from nearkin.progress import Progress, progress_bar
from nearkin.space.lookups import warm_interpolation
from nearkin.unsupervised import notices
from nearkin.unsupervised.filled_cells import filled_table
from nearkin.unsupervised.impute import GapFiller, constant_fill
from nearkin.unsupervised.look_alikes import LookAlikeSpace
from nearkin.unsupervised.mislabelled import score_labels
from nearkin.unsupervised.outliers import OutlierScorer
from nearkin.unsupervised.similar import RowNames, SimilarPairs, SimilarRows
from nearkin.unsupervised.table import UnlabelledTable, columns_in


@dataclass(kw_only=True, eq=False, repr=False)
class _UnlabelledEstimator(BaseEstimator):  # type: ignore[misc]
    features: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    kinds: Mapping[str, DeclaredKind] | None = None
    n_jobs: int | None = None

    def _read(self, X: Any) -> UnlabelledTable:
        """Type the table, and keep a copy of it."""
        settings, cells = Settings(**self.get_params()), InputTable(X)
        table = UnlabelledTable.read(cells, settings)
        self._settings, self._X, self._findings = settings, copy(X), Findings.of(X)
        self.n_features_in_ = len(cells.names)
        self.__dict__.pop("feature_names_in_", None)
        if cells.named:
            self.feature_names_in_ = np.array(cells.names, dtype=object)
        return table

    @property
    def _cells(self) -> InputTable:
        check_is_fitted(self)
        require_polars(type(self).__name__)
        return InputTable(self._X, findings=self._findings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class TableNeighbors(_UnlabelledEstimator):
    """Find the rows of a raw table that are alike, and those that are odd.

    Parameters
    ----------
    features, ignore, kinds
        Which columns count, and as what: see `TableClassifier`.
    id_column : str
        Names the rows in `similar`, and is not compared.
    n_jobs : int
        Threads. None means all cores.

    Attributes
    ----------
    columns_ : dict
        What `similar` does with each column, and why.

    Examples
    --------
    >>> table = {"colour": ["red", "blue", "Red "], "size": [1.0, 3.0, 1.1]}
    >>> TableNeighbors().fit(table).similar(k=1).select("row", "neighbour").rows()
    [(1, 3), (2, 3), (3, 1)]
    """

    id_column: str | None = None

    def fit(self, X: Any, y: None = None) -> Self:
        """Take in a table.

        Parameters
        ----------
        X : pandas, polars or pyarrow table, dict of columns, list of dicts, or 2-D array
        y : ignored

        Returns
        -------
        self
        """
        self._table = self._read(X)
        self._built: dict[str, Any] = {}  # what each task needs, once it has been asked for
        return self

    @property
    def columns_(self) -> dict[str, Column]:
        return {column.name: column for column in self._look_alikes().table.schema.columns}

    def similar(
        self, X: Any = None, k: int | None = None, *, within: float | None = None, model: Any = None
    ) -> pl.DataFrame:
        """List the fitted rows that are nearest to each row.

        Parameters
        ----------
        X : table, optional
            Left out, each fitted row is given its nearest other rows.
        k : int, optional
            How many to list for each row. The default is 5.
        within : float, optional
            In place of `k`: list all within this distance. Another category or name adds about 1.5 to a
            distance, a number 1 for each standard deviation, and a slip in a name about 0.3.
        model : TableClassifier or TableRegressor, optional
            Measure by the distance that this model has learned.

        Returns
        -------
        polars DataFrame
            `row`, `rank`, `neighbour` and `distance`, with rows counted from 1. With `id_column`, `id` and
            `neighbour_id` follow. With `within`, the last is the `group` that chains of such pairs form.
        """
        return self._find(X, k, within, model).lines

    def groups(self, X: Any = None, *, within: float, model: Any = None) -> pl.DataFrame:
        """Describe the groups that `similar` gives for the same arguments.

        Returns
        -------
        polars DataFrame
            `group`, how many `rows` it has, and the `widest` distance between two of them.

        Examples
        --------
        >>> space = TableNeighbors().fit({"size": [1.0, 1.0, 1.0, 5.0]})
        >>> space.groups(within=0.1).to_dicts()
        [{'group': 1, 'rows': 3, 'widest': 0.0}]
        """
        groups = self._find(X, None, within, model).groups
        assert groups is not None
        return groups

    def outliers(self, X: Any = None, *, target: Any = None) -> pl.DataFrame:
        """Score how odd each row is among the fitted rows.

        Parameters
        ----------
        X : table, optional
            Left out, the fitted rows are scored, each without itself.
        target : name of a column, or array with a label for each fitted row, optional
            Score how much each fitted row's label disagrees with its neighbours'.

        Returns
        -------
        polars DataFrame
            A line for each row. `outlier_score` is 1 for a typical row, and higher for an odder one. From
            1.5, `outlier_columns` names the columns that make it so. With `target`, the score is the share of
            the vote against the label, or a number's error over the mean error; `suggested_label` follows.

        Examples
        --------
        >>> scores = TableNeighbors().fit({"size": [2.0, 2.1, 2.2, 2.3, 40.0]}).outliers()
        >>> scores["outlier_score"].arg_max(), scores["outlier_columns"][4]
        (4, 'size')
        """
        cells = self._cells
        with progress_bar("Scoring") as progress:
            if target is not None:
                if X is not None:
                    raise InputError("Only the fitted rows' labels are checked. Leave out X, or fit on it.")
                return score_labels(cells, target, self._settings, progress)
            scorer = self._scorer(progress)
            return scorer.score(None if X is None else scorer.table.like(InputTable(X)), progress)

    def _warm_up(self) -> None:
        warm_interpolation()
        self._similar_rows().warm_up()
        with suppress(InputError):  # a table of text alone, say, has no outlier scores
            self._scorer(None).warm_up()

    def _scorer(self, progress: Progress | None) -> OutlierScorer:
        if "outliers" not in self._built:
            self._built["outliers"] = OutlierScorer(self._table, self._settings.n_jobs, progress)
        scorer: OutlierScorer = self._built["outliers"]
        return scorer

    def _similar_rows(self) -> SimilarRows:
        cells, settings = self._cells, self._settings
        if "similar" not in self._built:
            names = RowNames.of(cells, settings.id_column)
            self._built["similar"] = SimilarRows.of_look_alikes(self._look_alikes(), names, settings.n_jobs)
        rows: SimilarRows = self._built["similar"]
        return rows

    def _look_alikes(self) -> LookAlikeSpace:
        cells = self._cells
        if "space" not in self._built:
            self._built["space"] = LookAlikeSpace(self._table, cells)
        space: LookAlikeSpace = self._built["space"]
        return space

    def _find(self, X: Any, k: int | None, within: float | None, model: Any) -> SimilarPairs:
        cells = self._cells
        id_column, n_jobs = self._settings.id_column, self._settings.n_jobs
        if model is not None:
            if not hasattr(model, "model_"):
                raise InputError(
                    "model is not a fitted TableClassifier or TableRegressor. Give one, or None."
                )
            rows = SimilarRows.of_model(model.model_, cells, RowNames.of(cells, id_column), n_jobs)
        else:
            rows = self._similar_rows()
        with progress_bar("Searching") as progress:
            return rows.find(
                None if X is None else InputTable(X), id_column, k=k, within=within, progress=progress
            )


class TableImputer(OneToOneFeatureMixin, TransformerMixin, _UnlabelledEstimator):  # type: ignore[misc]
    """Fill the gaps in a raw table's numbers, categories and dates, from the rows nearest for each column.

    Parameters
    ----------
    features, ignore, kinds
        Which columns count, and as what: see `TableClassifier`. The others are neither used nor filled.
    n_jobs : int
        Threads. None means all cores.

    Attributes
    ----------
    errors_ : polars DataFrame
        For each `column` that had `gaps`, the `error` on some cells that were `hidden`, and `baseline_error`,
        that of the mean or the commonest level. `measure` says what they are.
    columns_ : dict
        What was done with each column, and why.

    Examples
    --------
    >>> table = {"size": [1.0, 1.2, 8.0, 8.4, 8.2], "kind": ["cub", "cub", "bear", "bear", None]}
    >>> TableImputer().fit_transform(table)["kind"]
    ['cub', 'cub', 'bear', 'bear', 'bear']
    """

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from a table, whose rows become the donors.

        Parameters
        ----------
        X : pandas, polars or pyarrow table, dict of columns, list of dicts, or 2-D array
        y : ignored

        Returns
        -------
        self
        """
        table = self._read(X)
        with progress_bar("Learning") as progress:
            self._filler = GapFiller(table, self.n_jobs, progress)
        self.errors_ = self._filler.errors
        self.columns_ = {column.name: column for column in self._filler.table.schema.columns}
        return self

    def transform(self, X: Any) -> Any:
        """Fill a table's gaps from the fitted rows. A warning counts any that no neighbour could fill.

        Parameters
        ----------
        X : table

        Returns
        -------
        A copy of X, of the same kind and with the same types. A cell that had a value is as it was.
        """
        known, cells = self._cells, InputTable(X)
        schema = self._filler.table.schema
        source_of = dict(zip((column.name for column in schema.used), schema.sources(cells), strict=True))
        with progress_bar("Filling") as progress:
            fills = self._filler.fills(self._filler.table.like(cells), progress)
        by_source = {source_of[fill.column.name]: fill for fill in fills}
        for column, source in columns_in(schema, cells):
            if column.kind == "constant":
                by_source[source] = constant_fill(known[column.name], source, cells, schema.notation)
        by_source = {source: fill for source, fill in by_source.items() if len(fill.rows)}
        for sentence in notices.not_from_neighbours(fills) + notices.unfilled(schema, cells):
            warnings.warn(sentence, stacklevel=3)
        known_by_source = {source: known.cells(fill.column.name) for source, fill in by_source.items()}
        return filled_table(X, cells, by_source, known_by_source, schema.notation)

    def _warm_up(self) -> None:
        check_is_fitted(self)
        self._filler.warm_up()
