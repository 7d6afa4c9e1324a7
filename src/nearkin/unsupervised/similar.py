"""`SimilarRows`: each row's nearest rows as a table, and the groups that near rows form."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints, starts_of
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError
from nearkin.hashing import scattered, splitmix64
from nearkin.model.table_model import TableModel
from nearkin.progress import Progress
from nearkin.search import Index, Neighbours, check_k, tie_limit
from nearkin.space.encoders import VectorEncoder
from nearkin.threads import spans
from nearkin.unsupervised.look_alikes import LookAlikeSpace
from nearkin.unsupervised.table import ids_of, search_steps

_USUAL_K = 5
_ROWS_HASHED_AT_ONCE = 20_000
_MOST_LINES, _ROWS_COUNTED = 50_000_000, 500
_MOST_PAIRS = 4_000_000  # to measure in one group


class RowNames(NamedTuple):
    """What the user calls some rows: their numbers, from 1, and their IDs if there are any."""

    numbers: Ints
    ids: pl.Series | None

    @classmethod
    def of(cls, table: InputTable, id_column: str | None) -> Self:
        return cls(table.row_numbers, ids_of(table, id_column))


class SimilarPairs(NamedTuple):
    """What a search found.

    Attributes
    ----------
    lines : polars DataFrame
        `row`, `rank`, `neighbour` and `distance`; then any `id` and `neighbour_id`; then any `group`.
    groups : polars DataFrame or None
        For a search within a distance: `group`, its number of `rows`, and its `widest` distance.
    """

    lines: pl.DataFrame
    groups: pl.DataFrame | None


class SimilarRows:
    """Searches a table's rows, for each of themselves or for the rows of another table.

    The rows are indexed in an order that depends on their cells alone, and then on their IDs. So which of
    several equally near rows is listed does not depend on how the table was sorted.

    Parameters
    ----------
    points : array of shape (rows, axes)
    names : RowNames
    metric : str
    place : function
        Gives the queries for a table.
    as_queries : function
        Gives the queries for some of `points`.
    n_jobs : int or None
    """

    def __init__(
        self,
        points: Floats,
        names: RowNames,
        metric: str,
        place: Callable[[InputTable], Floats],
        as_queries: Callable[[Floats], Floats],
        n_jobs: int | None,
    ) -> None:
        hashes = np.concatenate(
            [VectorEncoder.hash(points[step]) for step in spans(len(points), _ROWS_HASHED_AT_ONCE)]
        )
        by_id = (
            np.arange(len(points)) if names.ids is None else names.ids.arg_sort().to_numpy().astype(np.intp)
        )
        self._row_of = by_id[splitmix64(hashes[by_id]).argsort(kind="stable")]
        self._place_of = self._row_of.argsort()
        self._index = Index(points[self._row_of], metric, n_jobs=n_jobs, keep_rows=True)
        self._names, self._place, self._as_queries = names, place, as_queries

    @classmethod
    def of_look_alikes(cls, space: LookAlikeSpace, names: RowNames, n_jobs: int | None) -> Self:
        return cls(space.points(), names, space.metric, space.queries, space.as_queries, n_jobs)

    @classmethod
    def of_model(cls, model: TableModel, table: InputTable, names: RowNames, n_jobs: int | None) -> Self:
        """The rows of `table`, under the distance that a model has learned."""
        if not len(table):
            raise InputError("The table has no rows. Give a table with some.")
        return cls(
            model.coordinates(table), names, model.tuning.metric, model.coordinates, np.asarray, n_jobs
        )

    def find(
        self,
        table: InputTable | None = None,
        id_column: str | None = None,
        *,
        k: int | None = None,
        within: float | None = None,
        progress: Progress | None = None,
    ) -> SimilarPairs:
        """The `k` nearest rows, or all those `within` a distance, of each row of `table` or each other."""
        is_own = table is None
        if table is None:
            names, queries = self._names, self._as_queries(self._index.rows()[self._place_of])
        else:
            names, queries = RowNames.of(table, id_column), self._place(table)
        if within is None:
            found = self._search(queries, is_own, self._checked_k(k, is_own), None, progress)
        else:
            found = self._search(queries, is_own, None, self._checked_radius(within, k, queries), progress)

        askers, rows = found.queries, self._row_of[found.rows]
        lines = {
            "row": pl.Series(names.numbers[askers]),
            "rank": pl.Series(np.arange(1, len(rows) + 1) - found.starts[askers]),
            "neighbour": pl.Series(self._names.numbers[rows]),
            "distance": pl.Series(found.distances),
        }
        if names.ids is not None and self._names.ids is not None:
            lines |= {"id": names.ids.gather(askers), "neighbour_id": self._names.ids.gather(rows)}
        if within is None:
            return SimilarPairs(pl.DataFrame(lines), None)
        # In a search of its own rows, a query and a row are one and the same member of a group.
        group_of_line = _linked_groups(askers, rows if is_own else rows + len(queries))
        groups = self._measured(group_of_line, found, queries, is_own)
        return SimilarPairs(pl.DataFrame(lines | {"group": pl.Series(group_of_line + 1)}), groups)

    def warm_up(self) -> None:
        """See `nearkin.warm_up`."""
        self._index._warm_up(counts=True)

    def _search(
        self, queries: Floats, is_own: bool, k: int | None, radius: float | None, progress: Progress | None
    ) -> Neighbours:
        blocks = [Neighbours.from_matrices(np.empty((0, 1)), np.empty((0, 1), np.intp))]
        for step in search_steps(len(queries), len(self._index)):
            own_rows = self._place_of[step] if is_own else None
            if k is None:
                found = self._index.neighbours(queries[step], radius=radius, leave_out=own_rows).single_rows()
            else:
                found = Neighbours.from_matrices(*self._index.query(queries[step], k, leave_out=own_rows))
            blocks.append(found._replace(left_out=None))
            if progress:
                progress(min(step.stop / len(queries), 1))
        return Neighbours.join(blocks)

    def _checked_k(self, k: int | None, is_own: bool) -> int:
        n_rows = len(self._index)
        if n_rows - is_own < 1:
            raise InputError("The table has one row, and so no other to be like it. Give two or more.")
        return min(_USUAL_K, n_rows - is_own) if k is None else check_k(k, n_rows, leave_one_out=is_own)

    def _checked_radius(self, within: object, k: int | None, queries: Floats) -> float:
        """The distance to search to, which takes in any that rounding alone puts beyond `within`."""
        if k is not None:
            raise InputError("Both k and within say how many rows to list. Give one of them.")
        if isinstance(within, bool) or not isinstance(within, Real) or not 0 <= float(within) < np.inf:
            raise InputError(f"within is {within!r}. Give a distance of 0 or more, such as 0.5.")
        radius = float(tie_limit(np.array(float(within))))
        if len(queries) * len(self._index) > _MOST_LINES:
            sample = queries[scattered(len(queries), _ROWS_COUNTED)]
            n_lines = self._index.count(sample, radius).mean() * len(queries)
            if n_lines > _MOST_LINES:
                raise InputError(
                    f"About {n_lines / 1e6:,.0f} million pairs of rows are within {within}, which is too "
                    "many to list. Give a shorter distance, or ask for each row's nearest few."
                )
        return radius

    def _measured(
        self, group_of_line: Ints, found: Neighbours, queries: Floats, is_own: bool
    ) -> pl.DataFrame:
        """Each group's size and widest distance. Only a group with some pair not linked needs measuring."""
        lines = {
            "group": group_of_line + 1,
            "asker": found.queries,
            "row": found.rows,
            "widest": found.distances,
        }
        pairs, sides = pl.DataFrame(lines), ("asker", "row")
        groups = pairs.group_by("group").agg(pl.n_unique(*sides), pl.max("widest"), pl.len()).sort("group")
        n_askers, n_rows = (groups[side].to_numpy().astype(np.intp) for side in sides)
        widest = groups["widest"].to_numpy().copy()
        members = (pairs.select("group", side).unique().sort("group", side)[side] for side in sides)
        askers, rows = (each.to_numpy() for each in members)
        asker_starts, row_starts = starts_of(n_askers), starts_of(n_rows)
        for group in np.flatnonzero(groups["len"].to_numpy() < n_askers * (n_rows - is_own)):
            its_askers = askers[asker_starts[group] : asker_starts[group + 1]]
            its_rows = rows[row_starts[group] : row_starts[group + 1]]
            own_rows = self._place_of[its_askers] if is_own else np.full(len(its_askers), -1)
            widest[group] = max(widest[group], self._widest(queries[its_askers], own_rows, its_rows))
        sizes = n_askers if is_own else n_askers + n_rows
        return pl.DataFrame({"group": groups["group"], "rows": sizes, "widest": widest})

    def _widest(self, queries: Floats, own_rows: Ints, rows: Ints) -> float:
        """The greatest distance from any query to any row. Of very many queries, only the outermost count."""
        metric, unique_rows = self._index.metric, self._index.unique_rows
        prepared, vectors = metric.prepare_queries(queries, 1), unique_rows.vectors[unique_rows.of_row[rows]]
        outermost = (-metric.pairwise(prepared, vectors[:1])[:, 0]).argsort()[
            : max(_MOST_PAIRS // len(rows), 1)
        ]
        distances = metric.pairwise(prepared[outermost], vectors)
        return float(metric.to_reported(distances[own_rows[outermost, None] != rows]).max())


def _linked_groups(these: Ints, those: Ints) -> Ints:
    """The group of each link between two members. Groups are numbered from 0 by their first members."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    size = int(max(these.max(initial=0), those.max(initial=0))) + 1
    # An array would keep 64-bit indices, for which SciPy 1.11 returns wrong groups.
    links = coo_matrix((np.ones(len(these), np.bool_), (these, those)), shape=(size, size))
    return np.unique(connected_components(links, directed=False)[1][these], return_inverse=True)[1]
