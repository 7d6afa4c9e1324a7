"""`discrim`: gives each column its role, and runs an analysis for each BY group."""

import os
from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError, within
from nearkin.forks import require_polars
from nearkin.names import find, match, quoted
from nearkin.progress import Progress, progress_bar
from nearkin.sas.analysis import Analysis, AnalysisDesign, TooFewRowsError
from nearkin.sas.classification import RESERVED
from nearkin.sas.listing import ListingOptions, by_line
from nearkin.sas.options import KERNELS, METRICS, DiscrimOptions, Priors, keyword, prior_weights
from nearkin.sas.posteriors import RowsDone
from nearkin.sas.result import DiscrimResult
from nearkin.sas.variables import MISSING, Levels, Names, Observations, Roles, observations, sas_names
from nearkin.wording import counted

_GroupKey = tuple[int, ...]
_NO_ROWS = np.empty(0, np.intp)

_MOST_CLASSES = 2_000
# A posterior takes about 21 bytes at the peak, so this many take 2 GB. A table with few classes is never
# refused, since its posteriors then take about as much room as a wide table does.
_MOST_POSTERIORS = 100_000_000
_ALWAYS_ALLOWED = 100


def discrim(
    data: Any,
    class_: str,
    var: Names | None = None,
    *,
    k: int | None = None,
    kprop: float | None = None,
    r: float | None = None,
    kernel: str = "uniform",
    metric: str = "full",
    pool: bool | str = True,
    priors: Priors = "equal",
    threshold: float = 0.0,
    singular: float = 1e-8,
    id: str | None = None,
    by: Names = (),
    freq: str | None = None,
    test: Any = None,
    testclass: str | None = None,
    testfreq: str | None = None,
    testid: str | None = None,
    crossvalidate: bool = False,
    posterr: bool = False,
    list: bool = False,
    listerr: bool = False,
    crosslist: bool = False,
    crosslisterr: bool = False,
    testlist: bool = False,
    testlisterr: bool = False,
) -> DiscrimResult:
    """Classify as `PROC DISCRIM METHOD=NPAR` does. The arguments are SAS's options and statements.

    Parameters
    ----------
    data, test : table or path
        A pandas, polars or pyarrow table, or a file that `read_table` reads, such as a `.sas7bdat`.
    class_, id, freq, testclass, testfreq, testid : str
        Columns, in any letter case. The test table's class and ID default to those of the same name.
    var, by : str or list of str
        Columns, or a SAS list such as `"x1-x4 height"`. `var` defaults to all other numeric columns.
    k, kprop, r
        Give one: a number of neighbours, a share of the observations, or the radius of `kernel`.
    kernel : "uniform", "normal", "epanechnikov", "biweight" or "triweight"
    metric : "full", "diagonal" or "identity"
    pool : bool, "yes" or "no"
        Whether a kernel uses the pooled covariance or each class's own. Neighbours always use the pooled one.
    priors : "equal", "proportional", "A=0.3,B=0.7" or dict
    threshold : float
        A row whose largest posterior is below this goes to `Other`.
    singular : float
        A covariance is singular if a variable's R-square on the earlier ones is above 1 - `singular`.
    crossvalidate : bool
        Also classify each training row without itself. `crosslist` and `crosslisterr` imply it.
    posterr, list, listerr, crosslist, crosslisterr, testlist, testlisterr : bool
        What the printed listing includes. The result's frames are there either way.

    Returns
    -------
    DiscrimResult
        It prints as SAS's listing, and holds the output tables and every table of the listing as frames.

    Examples
    --------
    >>> fish = {"kind": ["a", "a", "a", "b", "b"], "size": [1, 2, 3, 8, 9]}
    >>> discrim(fish, "kind", k=3, test={"size": [2.5, 7]}).testout.rows()
    [(2.5, 1.0, 0.0, 'a'), (7.0, 0.25, 0.75, 'b')]
    """
    require_polars("discrim")
    options = DiscrimOptions(
        k=k,
        kprop=kprop,
        r=r,
        kernel=keyword("KERNEL", kernel, KERNELS),
        metric=keyword("METRIC", metric, METRICS),
        pool=keyword("POOL", pool, ["yes", "no"]) == "yes" if isinstance(pool, str) else pool,
        threshold=threshold,
        singular=singular,
        crossvalidate=crossvalidate or crosslist or crosslisterr,
    )
    shown = ListingOptions(
        posterr,
        all_rows={"resubstitution": list, "crossvalidation": crosslist, "test": testlist},
        errors={"resubstitution": listerr, "crossvalidation": crosslisterr, "test": testlisterr},
    )
    if test is None and (testlist or testlisterr or testclass or testfreq or testid):
        raise InputError("An option for test data was given, but no test data. Give it, or drop the option.")

    table = _table(data)
    roles = Roles.among(table.names, class_, var, by, id, freq).with_default_var(table)
    levels = Levels(table[roles.class_])
    by_levels = {name: Levels(table[name]) for name in roles.by}
    training = _training_data(table, roles, levels, by_levels)
    test_table = None if test is None else _table(test)
    _check_size(roles.class_, len(levels.labels), len(table) + (0 if test_table is None else len(test_table)))
    # These come before the test table adds its own labels to the levels.
    weights = prior_weights(priors, levels.labels)
    names = sas_names(levels.labels, [*RESERVED, *table.names, *(test_table.names if test_table else ())])

    tested = None
    if test_table is not None:
        with within("In the test data"):
            tested = _test_data(test_table, roles, levels, by_levels, testclass, testfreq, testid)
    test_ids = pl.Series() if tested is None else tested.ids
    design = AnalysisDesign(
        roles.class_, roles.var, levels.labels, names, weights, options, training.ids, test_ids
    )

    analyses, notes = _analyse_groups(design, by_levels, training, tested)
    for labels in levels.lookalikes():
        notes.append(f"{quoted(labels)} are different classes, as in SAS. If they are one, spell them alike.")
    kept = None if tested is None else tested.rows_in_groups_of(training)
    if kept is not None and (strays := len(test_ids) - len(kept)):
        notes.append(f"Left out: {counted(strays, 'test row')} in BY groups that have no training rows.")
    return DiscrimResult(design, analyses, notes, shown, table, test_table, levels.values, kept)


class _DataSet(NamedTuple):
    """The training or test table as numbers. `groups` holds each BY group's rows, by its levels' codes.

    With no BY variables in the table `groups` is None, and every group takes all of its rows.
    """

    observations: Observations
    ids: pl.Series
    groups: dict[_GroupKey, Ints] | None

    def group(self, key: _GroupKey) -> Observations:
        return (
            self.observations
            if self.groups is None
            else self.observations.take(self.groups.get(key, _NO_ROWS))
        )

    def rows_in_groups_of(self, training: "_DataSet") -> Ints | None:
        """The rows whose BY group has training rows, or None if this table has no groups."""
        if self.groups is None or training.groups is None:
            return None
        return np.sort(np.concatenate([self.groups.get(key, _NO_ROWS) for key in training.groups]))


def _analyse_groups(
    design: AnalysisDesign, by_levels: dict[str, Levels], training: _DataSet, test: _DataSet | None
) -> tuple[list[Analysis], list[str]]:
    """An analysis of each BY group that has rows enough, and a note on each that has not."""
    keys = [()] if training.groups is None else list(training.groups)
    total = len(training.ids)
    if test is not None:
        total += len(test.ids) * (len(keys) if test.groups is None else 1)
    analyses, notes = [], []
    with progress_bar("Classifying") as progress:
        rows_done = _row_counter(progress, total)
        for key in keys:
            by = {
                name: levels.label(code) for (name, levels), code in zip(by_levels.items(), key, strict=True)
            }
            test_rows = None if test is None else test.group(key)
            try:
                analyses.append(Analysis(design, by, training.group(key), test_rows, rows_done))
            except TooFewRowsError as problem:
                notes.append(f"{by_line(by)} was skipped. {problem}" if by else str(problem))
    if not analyses:
        raise InputError(notes[0] if notes else "The table has no rows. Give rows from at least two classes.")
    return analyses, notes


def _row_counter(progress: Progress | None, total: int) -> RowsDone:
    """Adds up the rows that threads report, and passes on their share of `total`."""
    lock, done = Lock(), 0.0

    def rows_done(n_rows: float) -> None:
        nonlocal done
        if progress is not None:
            with lock:
                done += n_rows
                progress(done / max(total, 1))

    return rows_done


def _check_size(class_: str, n_classes: int, n_rows: int) -> None:
    """Every row gets a posterior for every class, and the listing has a table of classes by classes."""
    most = min(max(_MOST_POSTERIORS // max(n_rows, 1), _ALWAYS_ALLOWED), _MOST_CLASSES)
    if n_classes > most:
        raise InputError(
            f"{class_!r} has {n_classes:,} classes, and the limit for {n_rows:,} rows is {most:,}, since "
            "each row gets a posterior for every class. Check that it is the right column, or merge "
            "rare classes."
        )


def _table(source: Any) -> InputTable:
    if isinstance(source, str | os.PathLike):
        from nearkin.files.read import read_table

        source = read_table(source)
    return InputTable.of(source)


def _training_data(table: InputTable, roles: Roles, levels: Levels, by_levels: dict[str, Levels]) -> _DataSet:
    rows = observations(table, roles.var, levels.codes, roles.freq)
    empty = np.isnan(rows.values).all(axis=0)
    if len(table) and empty.any():
        raise InputError(
            f"{roles.var[empty.argmax()]!r} has no values, so no row is complete. Leave it out of VAR."
        )
    groups = _groups([column.codes for column in by_levels.values()]) if by_levels else None
    return _DataSet(rows, _ids(table, roles.id), groups)


def _test_data(
    table: InputTable,
    roles: Roles,
    levels: Levels,
    by_levels: dict[str, Levels],
    testclass: str | None,
    testfreq: str | None,
    testid: str | None,
) -> _DataSet:
    """The class and the ID default to columns named as in training, if the table has them."""
    class_ = find(testclass, table.names) if testclass else match(roles.class_, table.names)
    codes = levels.encode(table[class_]) if class_ else np.full(len(table), MISSING)
    variables = [find(name, table.names) for name in roles.var]
    rows = observations(table, variables, codes, testfreq and find(testfreq, table.names))
    groups = None
    if any(match(name, table.names) for name in by_levels):
        groups = _groups(
            [column.encode(table[find(name, table.names)]) for name, column in by_levels.items()]
        )
    id_ = find(testid, table.names) if testid else roles.id and match(roles.id, table.names)
    return _DataSet(rows, _ids(table, id_), groups)


def _ids(table: InputTable, name: str | None) -> pl.Series:
    return table[name] if name else pl.Series("Obs", table.row_numbers)


def _groups(codes: Sequence[Ints]) -> dict[_GroupKey, Ints]:
    """The rows of each combination of the BY variables' codes, in the order of PROC SORT."""
    order = np.lexsort(codes[::-1])
    keys = np.column_stack(codes)[order]
    starts = np.flatnonzero(np.diff(keys, axis=0, prepend=MISSING - 1).any(axis=1))
    return dict(zip(map(tuple, keys[starts].tolist()), np.split(order, starts)[1:], strict=True))
