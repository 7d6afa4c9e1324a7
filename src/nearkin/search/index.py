"""`Index`, the one search that everything else in nearkin calls."""

import os
import threading
from collections.abc import Callable
from copy import copy
from pathlib import Path
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints, is_sparse, stack_rows, widened
from nearkin.errors import InputError
from nearkin.search import job as jobs
from nearkin.search import one_row
from nearkin.search.arguments import (
    as_table,
    check_column_order,
    checked_mask,
    checked_queries,
    checked_radius,
    checked_removals,
    column_names,
    k_or_zero,
    like_rows,
)
from nearkin.search.compiler import using_kernels
from nearkin.search.engines.base import Uses
from nearkin.search.engines.choice import METHOD_NAMES
from nearkin.search.goal import SMALLEST_BATCH, RecallGoal, check_recall
from nearkin.search.job import Job
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.registry import make_metric
from nearkin.search.neighbours import NO_ROW, Neighbours, check_k, sort_by_row
from nearkin.search.numbering import Numbering
from nearkin.search.pairs import close_pairs
from nearkin.search.segments import Segment, Segments
from nearkin.search.unique_rows import UniqueRows
from nearkin.threads import FORK_GUARD, check_jobs

Reduced = TypeVar("Reduced", NDArray[Any], tuple[NDArray[Any], ...])
Threads: TypeAlias = int | EllipsisType | None
"""`n_jobs` for one search. Left out, it is the index's own."""

_LONG_LIST = 4096  # entries, which a kernel sorts

# Changes to one index take turns, and searches wait for none. The locks are kept here so that an index can be
# copied and pickled, and so that a forked child does not inherit one that another thread holds.
_change_locks: "WeakKeyDictionary[Index, threading.Lock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_change_locks.clear)


class Index:
    """Nearest-neighbour search over the rows of `X`: exact, unless a `recall` is given.

    Threads may share an index. A search that runs beside an `add` or a `remove` sees all of it or none.
    Rows are numbered from 0 in the order they are given, and a number is never changed or given out again.

    Parameters
    ----------
    X : array or sparse matrix of shape (rows, columns)
        Copied, so that later edits to it change nothing. A DataFrame of numbers will do, or one column of
        vectors. Columns are matched by place, so a later DataFrame with them in another order is refused.
    metric : str, function of two rows, or Metric
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "seuclidean", "mahalanobis",
        "cosine", "correlation", "inner_product", "haversine", "canberra" and "braycurtis" run on the
        compiled search. "nan_euclidean", "precomputed" and SciPy's other names are scanned. Sparse rows take
        "euclidean", "manhattan", "cosine", "inner_product" or a function. Under "inner_product" the distance
        is minus the product.
    p, w, V, VI
        As in SciPy: Minkowski's power, column weights, the variances or covariance, and its inverse.
        `V` is estimated from the rows if the metric needs it and neither `V` nor `VI` is given.
    n_jobs : int or None
        Threads, unless a search names its own. None means all the cores that the process may use.
    method : str
        "auto" chooses from the data. "scan", "tree", "rotated" and "bytes" force one method, where the
        metric allows it. The answers are the same.
    keep_rows : bool
        Whether `rows` must work for every metric, at the cost of a second copy for some.
    recall : float or None
        The share of the true k nearest rows that searches must find on average, such as 0.95. The index
        measures how little work reaches it, and searches exactly where that is as fast. Distances, and
        searches by radius alone, are always exact.

    Attributes
    ----------
    recall_ : float or None
        With `recall`, the share measured for the last search by k: 1.0 if it was exact, None before any.

    Examples
    --------
    >>> index = Index([[0.0], [3.0], [7.0]])
    >>> distances, rows = index.query([[6.0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 3.0]], [[2, 1]])
    """

    recall: float | None = None
    recall_: float | None = None
    _column_names: tuple[str, ...] = ()

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] | Metric = "euclidean",
        *,
        p: float | None = None,
        w: Any = None,
        V: Any = None,
        VI: Any = None,
        n_jobs: int | None = None,
        method: str = "auto",
        keep_rows: bool = False,
        recall: float | None = None,
    ) -> None:
        if method not in METHOD_NAMES:
            raise InputError(f"There is no search method {method!r}. Use one of {', '.join(METHOD_NAMES)}.")
        self.sparse = is_sparse(X)
        unprepared = make_metric(metric, sparse=self.sparse, p=p, w=w, V=V, VI=VI)
        self.n_jobs, self.method = check_jobs(n_jobs), method
        self.recall = check_recall(recall)
        names, X = column_names(X), as_table(X, "X")
        if len(names) == X.shape[1]:  # and not one column of vectors
            self._column_names = names
        if not X.shape[0]:
            raise InputError("X has no rows. Give at least one row to search among.")
        self.n_columns = int(X.shape[1])
        self._metric_name = metric if isinstance(metric, str) else None
        self._metric_parameters: dict[str, Floats] = {}
        if p is not None or w is not None or V is not None or VI is not None:
            given = {"p": p, "w": w, "V": V, "VI": VI}.items()
            self._metric_parameters = {
                name: np.array(value, np.float64, ndmin=1) for name, value in given if value is not None
            }
        self._segments = Segments(
            [Segment.of(X, unprepared, method, keep_rows, n_jobs)], Numbering(int(X.shape[0]))
        )

    def __len__(self) -> int:
        return self._segments.numbering.n_rows

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows by {self.n_columns:,} columns>"

    @property
    def n_rows(self) -> int:
        """How many rows there are, not counting those that were removed."""
        return self._segments.numbering.n_rows

    @property
    def row_numbers(self) -> Ints:
        """The numbers of the rows that have not been removed, ascending."""
        return self._segments.numbering.live_numbers()

    @property
    def next_number(self) -> int:
        """The number that the next row to be added will get, which is the length of a `where` mask."""
        return self._segments.numbering.next_number

    @property
    def metric(self) -> Metric:
        """The metric, as prepared on the rows."""
        segments = self._segments
        first = segments.parts[0].metric
        return segments.whole(self.n_jobs).metric if first.learned else first

    @property
    def unique_rows(self) -> UniqueRows:
        """The rows, with duplicates grouped if there are many.

        Once this has been read, and until rows are added, every `Neighbours` is numbered as it is.
        """
        segments = self._segments
        if not segments.numbering.is_plain:
            raise ValueError("Rows have been removed from this index, so use its rows() and row_numbers.")
        return segments.whole(self.n_jobs).searchable()[0]

    def rows(self) -> Any:
        """The rows of `row_numbers` as they were given, not to be changed.

        Cosine, correlation and haversine need `keep_rows` for it.
        """
        segments = self._segments
        parts, live = segments.parts, segments.numbering.live
        if not parts[0].has_given_rows:
            raise InputError("This index holds its rows only in another form. Build it with keep_rows=True.")
        rows = stack_rows([part.given_rows() for part in parts])
        rows = rows if live is None else rows[np.flatnonzero(live)]
        return widened(rows) if parts[0].metric.keeps_values and isinstance(rows, np.ndarray) else rows

    def add(self, rows: Any) -> Ints:
        """Add rows, at a cost that on average grows with their number and not with the index's size.

        The index then answers as if it had been built on all its rows. If the rows are refused, it is
        unchanged.

        Parameters
        ----------
        rows : array or sparse matrix of shape (new rows, columns)

        Returns
        -------
        numbers : array of integers
            The new rows' numbers. A row keeps its number for good.

        Examples
        --------
        >>> index = Index([[0.0], [3.0]])
        >>> index.add([[7.0], [8.0]]).tolist()
        [2, 3]
        """
        new = self._new_segment(self._segments, rows)
        if new is None:
            return np.arange(0)
        with self._change_lock():
            first_number = self._segments.numbering.next_number
            self._segments = self._segments.with_segment(new, self.n_jobs)
        return np.arange(first_number, first_number + new.n_rows)

    def remove(self, numbers: Any) -> None:
        """Remove rows. The others keep their numbers, and the index answers as if built on them alone.

        Removed rows are hidden at once, and their memory is freed when they are a quarter of those stored.

        Parameters
        ----------
        numbers : integer, or array of integers
            If any is not the number of a row that is still there, nothing is removed.

        Examples
        --------
        >>> index = Index([[0.0], [3.0], [7.0]])
        >>> index.remove([1])
        >>> index.query([[4.0]], k=2)[1].tolist(), index.add([[5.0]]).tolist()
        ([[2, 0]], [3])
        """
        if not self._segments.parts[0].metric.rows_are_vectors:
            raise InputError(
                "Rows cannot be removed from precomputed distances, since each row is a column too. "
                "Hide them from a search with where=."
            )
        with self._change_lock():
            places = checked_removals(numbers, self._segments.numbering)
            if len(places):
                self._segments = self._segments.without(places, self.n_jobs)

    def with_rows(self, rows: Any) -> "Index":
        """A new index with `rows` added, at the cost of `add`. This one is unchanged."""
        grown = copy(self)
        grown.add(rows)
        return grown

    def save(self, path: str | Path) -> None:
        """Write the index to one file, whole or not at all, for `nearkin.load` to map into memory.

        The file holds data and no code, and later releases will open it. It has the rows that have not been
        removed, their numbers, the metric and the settings. It may replace a file that is in use.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> import nearkin, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Index([[0.0], [3.0], [7.0]]).save(Path(folder, "rows.nearkin"))
        ...     nearkin.load(Path(folder, "rows.nearkin")).query([[6.0]], k=2)[1].tolist()
        [[2, 1]]
        """
        with FORK_GUARD:
            from nearkin.search.saving.file import IndexSettings, write_index

        settings = IndexSettings(
            metric=self._metric_name,
            parameters=self._metric_parameters,
            n_columns=self.n_columns,
            column_names=self._column_names,
            sparse=self.sparse,
            method=self.method,
            n_jobs=self.n_jobs,
            recall=self.recall,
        )
        write_index(path, settings, self._compacted())

    @classmethod
    def _load(cls, path: Path, verify: bool) -> "Index":
        with FORK_GUARD:
            from nearkin.search.saving.file import read_index

        index = cls.__new__(cls)
        settings, index._segments = read_index(path, verify)
        index._metric_name, index._metric_parameters = settings.metric, settings.parameters
        index.n_columns, index.sparse, index.method = settings.n_columns, settings.sparse, settings.method
        index.n_jobs, index.recall = settings.n_jobs, settings.recall
        index._column_names = settings.column_names
        return index

    def query(
        self,
        Q: Any = None,
        k: int = 5,
        *,
        where: Any = None,
        max_distance: Any = None,
        leave_out: Any = None,
        n_jobs: Threads = ...,
    ) -> tuple[Floats, Ints]:
        """Find each query's `k` nearest rows.

        Parameters
        ----------
        Q : array or sparse matrix of shape (queries, columns), optional
            Left out, each row in `row_numbers` is a query, and is left out of its own neighbours.
        k : int
        where : boolean array with one value for each number below `next_number`, optional
            Only rows marked true are found. For many small searches with one mask, make it read-only: it
            is then read only once, so change a copy of it, never the array itself.
        max_distance : number, or array with one for each query, optional
            Only rows this near are found, the boundary included.
        leave_out : integer array with one value for each query, optional
            A row that the query must not find.
        n_jobs : int or None, optional
            Threads for this search.

        Returns
        -------
        distances, rows : arrays of shape (queries, k)
            Ordered by (distance, row). A slot for which no row is allowed and in reach holds (inf, -1).

        Examples
        --------
        >>> distances, rows = Index([[0.0], [3.0], [7.0]]).query([[6.0]], k=2, where=[True, False, False])
        >>> distances.tolist(), rows.tolist()
        ([[6.0, inf]], [[0, -1]])
        """
        segments = self._segments if Q is not None and self.recall is None else self._settled(Q)
        k = check_k(k, segments.numbering.n_rows, leave_one_out=Q is None or leave_out is not None)
        plain = leave_out is None and self.recall is None
        if plain and (lone := one_row.nearest_rows(segments, Q, self.n_columns, k, where)):
            rows, distances = lone
            if max_distance is not None:
                beyond = distances > checked_radius(max_distance, 1, segments.parts[0].metric, "max_distance")
                distances[beyond], rows[beyond] = np.inf, NO_ROW
            return distances[None], rows[None]
        job = self._job(segments, Q, k, max_distance, where, leave_out, n_jobs, "max_distance")
        distances, places = jobs.nearest_rows(segments, job)
        return distances, segments.numbering.numbers(places)

    def query_radius(
        self, Q: Any, radius: Any, *, where: Any = None, n_jobs: Threads = ...
    ) -> tuple[Ints, Floats, Ints]:
        """Find every row within `radius` of each query, the boundary included.

        Parameters
        ----------
        Q, where, n_jobs
            As in `query`. `Q` may be None.
        radius : number, or array with one for each query

        Returns
        -------
        starts, distances, rows : flat arrays
            Query `i` owns entries `starts[i] : starts[i + 1]`, ordered by (distance, row).

        Examples
        --------
        >>> starts, distances, rows = Index([[0.0], [3.0], [7.0]]).query_radius([[1.0], [20.0]], 2)
        >>> starts.tolist(), rows.tolist()
        ([0, 2, 2], [0, 1])
        """
        return self._query_radius(Q, radius, where, n_jobs, False)

    def count(self, Q: Any, radius: Any, *, where: Any = None, n_jobs: Threads = ...) -> Ints:
        """Count the rows within `radius` of each query, the boundary included, without listing them.

        Parameters
        ----------
        Q, radius, where, n_jobs
            As in `query_radius`. If `Q` is None, each row counts the others.

        Returns
        -------
        counts : array of integers, with one for each query

        Examples
        --------
        >>> Index([[0.0], [3.0], [7.0]]).count([[1.0], [20.0]], 2).tolist()
        [2, 0]
        """
        segments = self._segments if Q is not None else self._compacted()
        radius = np.nan if radius is None else radius  # which is refused, where None would mean no limit
        return jobs.counts(segments, self._job(segments, Q, 0, radius, where, None, n_jobs))

    def pairs(self, radius: float, *, where: Any = None, n_jobs: Threads = ...) -> tuple[Ints, Ints, Floats]:
        """List every pair of rows within `radius` of each other, the boundary included.

        Parameters
        ----------
        radius : number
        where, n_jobs
            As in `query`. Both rows of a pair must be allowed.

        Returns
        -------
        i, j, distances : flat arrays
            Each pair once, with `i < j`, ordered by (i, j). The distance is from row `i` to row `j`.

        Examples
        --------
        >>> [part.tolist() for part in Index([[0.0], [7.0], [3.0], [0.0]]).pairs(3)]
        [[0, 0, 2], [2, 3, 3], [3.0, 0.0, 3.0]]
        """
        segments = self._compacted()
        numbering, n_jobs = segments.numbering, self.n_jobs if n_jobs is ... else check_jobs(n_jobs)
        limit = float(checked_radius(radius, None, segments.parts[0].metric))
        allowed = checked_mask(where, numbering)
        firsts, seconds, distances = close_pairs(segments.whole(n_jobs), limit, allowed, n_jobs)
        return numbering.numbers(firsts), numbering.numbers(seconds), distances

    def neighbours(
        self,
        Q: Any = None,
        *,
        k: int | None = None,
        radius: Any = None,
        where: Any = None,
        leave_out: Any = None,
        n_jobs: Threads = ...,
    ) -> Neighbours:
        """Find each query's `k` nearest rows and any tied with the k-th, within `radius`.

        Give `k`, `radius` or both. The arguments are those of `query` and `query_radius`.

        Returns
        -------
        Neighbours
            Identical rows may share an entry. Its `single_rows` lists them by row number.

        Examples
        --------
        >>> Index([[0.0], [2.0], [7.0]]).neighbours([[1.0]], k=1).single_rows().rows.tolist()
        [0, 1]
        """
        segments = self._segments if Q is not None and self.recall is None else self._settled(Q)
        k = k_or_zero(k, radius, segments.numbering.n_rows, Q is None or leave_out is not None)
        job = self._job(segments, Q, k, radius, where, leave_out, n_jobs)
        return segments.numbering.renumbered(jobs.neighbours(segments, job))

    def reduce(
        self,
        function: Callable[[Neighbours], Reduced],
        Q: Any = None,
        *,
        k: int | None = None,
        radius: Any = None,
        where: Any = None,
        leave_out: Any = None,
        n_jobs: Threads = ...,
    ) -> Reduced:
        """`function(self.neighbours(...))`, but a block at a time, on all threads and in bounded memory.

        `function` returns an array, or a tuple of arrays, with one row for each query that it is given.
        A query's rows must depend on its own neighbours alone.

        Examples
        --------
        >>> Index([[0.0], [2.0], [7.0]]).reduce(lambda found: found.lengths, [[1.0], [6.0]], k=1).tolist()
        [2, 1]
        """
        segments = self._segments if Q is not None and self.recall is None else self._settled(Q)
        k = k_or_zero(k, radius, segments.numbering.n_rows, Q is None or leave_out is not None)
        numbering = segments.numbering
        plain = radius is None and leave_out is None and self.recall is None
        if plain and (lone := one_row.neighbours(segments, Q, self.n_columns, k, where)):
            return function(lone)
        job = self._job(segments, Q, k, radius, where, leave_out, n_jobs)
        return cast(Reduced, jobs.reduce(segments, job, lambda found: function(numbering.renumbered(found))))

    def _query_radius(
        self, Q: Any, radius: Any, where: Any, n_jobs: Threads, by_row: bool
    ) -> tuple[Ints, Floats, Ints]:
        """`query_radius`. With `by_row`, each query's rows are ordered by their numbers alone."""
        segments = self._segments if Q is not None else self._settled(Q)
        plain = isinstance(radius, (float, int, np.float32, np.integer)) and 0 <= float(radius) < 1e300
        if plain and (lone := one_row.nearest_rows(segments, Q, self.n_columns, 0, where, radius)):
            starts, (rows, distances) = np.array((0, len(lone[0]))), lone
            if by_row:
                sort_by_row(starts, distances, rows)
            return starts, distances, rows
        k = k_or_zero(None, radius, segments.numbering.n_rows, Q is None)
        job = self._job(segments, Q, k, radius, where, None, n_jobs)
        starts, distances, places = jobs.rows_within(segments, job, by_row)
        return starts, distances, segments.numbering.numbers(places)

    def _warm_up(self, *, counts: bool = False, pairs: bool = False, by_row: bool = False) -> None:
        """See `nearkin.warm_up`. Each option is a call with kernels of its own, which few models make."""
        with using_kernels():
            for segment in self._segments.parts:
                segment.searchable()[1].warm(Uses(self.recall, counts, pairs), self.n_jobs)
            if by_row:
                sort_by_row(np.array([0, _LONG_LIST]), np.zeros(_LONG_LIST), np.arange(_LONG_LIST))

    def _change_lock(self) -> threading.Lock:
        return _change_locks.setdefault(self, threading.Lock())

    def _settled(self, Q: Any) -> Segments:
        """The rows for a search of their own neighbours, or for one with a recall.

        An approximate answer depends on how the rows are stored. A batch therefore finds them as a new or a
        loaded index would hold them. A few queries do not, or each change would cost a whole build.
        """
        if Q is not None and as_table(Q, "Q").shape[0] < SMALLEST_BATCH:
            return self._segments
        segments = self._compacted()
        segments.whole(self.n_jobs)
        return segments

    def _compacted(self) -> Segments:
        """The rows with those that were removed dropped, for a call that goes through them all anyway."""
        before = self._segments
        after = before.compacted(self.n_jobs)
        if after is not before and (lock := self._change_lock()).acquire(blocking=False):
            try:
                if self._segments is before:
                    self._segments = after
            finally:
                lock.release()
        return after

    def _new_segment(self, segments: Segments, rows: Any) -> Segment | None:
        """The rows to be added, checked and prepared; or None if there are none."""
        if not segments.parts[0].metric.rows_are_vectors:
            raise InputError(
                "Rows cannot be added to precomputed distances, since every row would need new columns too. "
                "Build a new index on the whole matrix."
            )
        if self._column_names:
            check_column_order(rows, self._column_names, "The new rows")
        rows = like_rows(rows, "rows", "The new rows", self.n_columns, self.sparse)
        return segments.parts[0].followed_by(rows, self.n_jobs) if rows.shape[0] else None

    def _job(
        self,
        segments: Segments,
        Q: Any,
        k: int,
        radius: Any,
        where: Any,
        leave_out: Any,
        n_jobs: Threads,
        name_of_radius: str = "radius",
    ) -> Job:
        numbering, metric = segments.numbering, segments.parts[0].metric
        if self._column_names:
            check_column_order(Q, self._column_names, "The queries")
        Q, n_queries, own_rows = checked_queries(Q, leave_out, self.n_columns, self._sparse_rows, numbering)
        return Job(
            Q,
            n_queries,
            k,
            None if radius is None else checked_radius(radius, n_queries, metric, name_of_radius),
            checked_mask(where, numbering),
            own_rows,
            self.n_jobs if n_jobs is ... else check_jobs(n_jobs),
            self._goal(self.recall, k, own_rows is not None, where is not None)
            if self.recall and k
            else None,
        )

    def _goal(self, recall: float, k: int, leaves_out: bool, filtered: bool) -> RecallGoal:
        reported = []

        def report(measured: float) -> None:
            reported.append(measured)
            self.recall_ = min(reported)

        return RecallGoal(recall, range(leaves_out, leaves_out + k), filtered, report)

    @property
    def _sparse_rows(self) -> bool | None:
        """Whether queries and new rows are to be sparse; or None for distances, which may be either."""
        return self.sparse if self._segments.parts[0].metric.rows_are_vectors else None
