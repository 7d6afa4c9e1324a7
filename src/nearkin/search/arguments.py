"""Checking the arguments of an index's methods."""

from typing import Any

import numpy as np

from nearkin.arrays import Bools, Floats, Ints, as_numbers, check_convertible, is_sparse
from nearkin.errors import InputError
from nearkin.names import quoted
from nearkin.search.metrics.base import Metric
from nearkin.search.neighbours import check_k
from nearkin.search.numbering import Numbering
from nearkin.wording import counted


def as_table(values: Any, name: str) -> Any:
    """`values` as rows by columns of real numbers, dense or sparse. A column of vectors gives the rows."""
    if not is_sparse(values):
        try:
            return as_numbers(values, name)
        except InputError:
            if (vectors := _vectors_in(values)) is None:
                raise
        return as_numbers(_of_one_length(vectors, name), name)
    if len(values.shape) != 2 or values.dtype.kind not in "fiub":
        raise InputError(
            f"{name} is a sparse array of {values.dtype} values in the shape {values.shape}. "
            "Give real numbers, as rows by columns."
        )
    return values


def like_rows(values: Any, name: str, subject: str, n_columns: int, sparse: bool | None) -> Any:
    """`values` with an index's columns, and as `sparse` as its rows. None leaves them as they are."""
    table = as_table(values, name)
    if table.shape[1] != n_columns:
        raise InputError(
            f"{subject} have {table.shape[1]} columns, but the index was built on {n_columns}. "
            "Give the same columns, in the same order."
        )
    if sparse is None or is_sparse(table) == sparse:
        return table
    if not sparse:
        return table.toarray()
    from scipy.sparse import csr_array

    return csr_array(table, dtype=np.float64)


def checked_queries(
    Q: Any, leave_out: Any, n_columns: int, sparse: bool | None, numbering: Numbering
) -> tuple[Any, int, Ints | None]:
    """A caller's `Q` and `leave_out` as `Job.Q`, `Job.n_queries` and `Job.own_rows`."""
    if Q is None:
        if leave_out is not None:
            raise InputError("leave_out was given without Q, where each row leaves out itself. Give Q too.")
        if numbering.n_rows:
            return None, numbering.n_rows, np.arange(numbering.n_rows)
        Q = np.empty((0, n_columns))  # every row has been removed, and those still stored are no queries
    Q = like_rows(Q, "Q", "The queries", n_columns, sparse)
    n_queries = int(Q.shape[0])
    return Q, n_queries, None if leave_out is None else _checked_own_rows(leave_out, n_queries, numbering)


def column_names(values: Any) -> tuple[str, ...]:
    """Those of a pyarrow, pandas or polars table. Anything else has none."""
    names = values.column_names if hasattr(values, "column_names") else getattr(values, "columns", ())
    return tuple(map(str, names))


def check_column_order(values: Any, own_names: tuple[str, ...], subject: str) -> None:
    """Refuse a table that has one of the index's columns in another place. Columns are matched by place."""
    names = column_names(values)
    if len(names) != len(own_names) or names == own_names:
        return
    known = set(own_names)
    for name, own_name in zip(names, own_names, strict=True):
        if name != own_name and name in known:
            raise InputError(
                f"{subject} have the column {name!r} where the index has {own_name!r}. "
                f"Give the columns in the index's order: {quoted(own_names)}."
            )


def k_or_zero(k: int | None, radius: Any, n_rows: int, leave_one_out: bool) -> int:
    """A caller's optional `k` as `Job.k`."""
    if k is not None:
        return check_k(k, n_rows, leave_one_out=leave_one_out)
    if radius is None:
        raise InputError("Neither k nor radius was given. Give one of them, or both.")
    return 0


def checked_radius(radius: Any, n_queries: int | None, metric: Metric, name: str = "radius") -> Floats:
    """A caller's limit on distance as `Job.radius`. If `n_queries` is None, it must be a single number."""
    try:
        radii = np.asarray(radius, np.float64)
    except (TypeError, ValueError):
        radii = np.array(np.nan)
    if radii.shape not in ((), (n_queries,)) or not (radii >= metric.least_distance).all():
        shown = np.array2string(radii, threshold=6) if radii.ndim else repr(radius)
        number = "a number that is 0 or more" if metric.least_distance == 0 else "a number"
        several = "" if n_queries is None else f", or one for each of the {n_queries} queries"
        raise InputError(f"{name} is {shown}. Give {number}{several}.")
    return radii


def checked_mask(where: Any, numbering: Numbering) -> Bools | None:
    """A caller's `where`, or None, as `Job.where`, which also hides the rows that have been removed."""
    if where is None:
        return numbering.live
    mask = np.asarray(where)
    if mask.dtype != np.bool_ or mask.shape != (numbering.next_number,):
        raise _bad_mask(mask, numbering)
    return numbering.allowed(mask)


def _checked_own_rows(leave_out: Any, n_queries: int, numbering: Numbering) -> Ints:
    """A caller's `leave_out` as `Job.own_rows`."""
    numbers = np.asarray(leave_out)
    if numbers.shape != (n_queries,) or not _are_row_numbers(numbers, numbering):
        raise InputError(
            f"leave_out is {np.array2string(numbers, threshold=6)}. Give a row number from 0 to "
            f"{numbering.next_number - 1} for each of the {n_queries} queries."
        )
    return numbering.places(numbers.astype(np.intp), "leave_out")


def checked_removals(removed: Any, numbering: Numbering) -> Ints:
    """The places of the rows that a caller wants removed, each once."""
    numbers = np.atleast_1d(list(removed) if isinstance(removed, set | frozenset) else removed)
    if numbers.ndim != 1 or not _are_row_numbers(numbers, numbering):
        raise InputError(
            f"numbers is {np.array2string(numbers, threshold=6)}. Give row numbers from 0 to "
            f"{numbering.next_number - 1}; for a mask, give numpy.flatnonzero(mask). Nothing was removed."
        )
    return numbering.places(np.unique(numbers).astype(np.intp), "numbers")


def _vectors_in(values: Any) -> list[Any] | None:
    """The cells of a list, a column or a table of one column, if any of them is a vector."""
    if not isinstance(values, list | tuple):
        check_convertible(values)
        column = np.asarray(values)
        if column.dtype != object or column.shape[1:] not in ((), (1,)):
            return None
        values = column.ravel()
    return list(values) if any(map(_is_vector, values)) else None


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1


def _of_one_length(vectors: list[Any], name: str) -> list[Any]:
    """The vectors, if all are as long as the first."""
    first = next(filter(_is_vector, vectors))
    for row, vector in enumerate(vectors):
        length = len(vector) if _is_vector(vector) else 0
        if length != len(first):
            found = counted(length, "number") if length else "no vector"
            raise InputError(
                f"Row {row} of {name} (counting from 0) has {found}, where another has {len(first):,}. "
                "Give rows of equal length, or drop that one."
            )
    return vectors


def _bad_mask(mask: Any, numbering: Numbering) -> InputError:
    removed = "" if numbering.is_plain else " that have ever been added, removed ones included"
    wanted = f"True or False for each of the {numbering.next_number} rows{removed}"
    if mask.ndim == 0:
        advice = f"Give an array of {wanted}, such as tags == 'red'."
    elif mask.ndim > 1:
        advice = f"Give {wanted}. One mask serves all the queries, so search once for each mask."
    elif mask.dtype == np.bool_:
        advice = f"Give {wanted}. A mask must grow with every add, to the length next_number."
    elif mask.dtype.kind in "iu":
        advice = f"Give {wanted}, not row numbers."
    else:
        advice = f"Give {wanted}, with False for any gap."
    return InputError(f"where holds {mask.dtype} values in the shape {mask.shape}. {advice}")


def _are_row_numbers(values: Any, numbering: Numbering) -> bool:
    if not values.size:
        return True
    return bool(values.dtype.kind in "iu" and values.min() >= 0 and values.max() < numbering.next_number)
