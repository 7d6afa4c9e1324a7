"""Checking the caller's arrays, and bringing them to the one layout that the search works on."""

import math
import mmap
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.threads import run_all, spans

Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Matrix: TypeAlias = NDArray[Any]
"""Rows in C order, as float64 or, where that loses nothing, float32. Stored rows may be uint8 or float16."""

BLOCK_CELLS = 1 << 17
"""Cells handled at a time: few enough to stay in cache between passes, and enough to repay a NumPy call."""

_SHARED_FROM_CELLS = 1 << 19  # below this, waking a thread costs about what it saves
_NARROW_TYPES = {"?": np.uint8, "B": np.uint8, "e": np.float16}


class SharedMap(mmap.mmap):
    """A saved file, mapped read-only. Saving never edits a file in place, so arrays on it need no copy."""


def is_shared(array: NDArray[Any]) -> bool:
    """Whether the array lies in a `SharedMap`."""
    owner: Any = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return type(owner) is SharedMap


def row_blocks(matrix: Matrix) -> list[slice]:
    """Slices of rows that each hold about `BLOCK_CELLS` cells."""
    return spans(len(matrix), BLOCK_CELLS // max(matrix.shape[1], 1))


def jobs_for(matrix: Matrix, n_jobs: int | None) -> int | None:
    """The threads worth using for one pass over `matrix`."""
    return n_jobs if matrix.size >= _SHARED_FROM_CELLS else 1


def is_sparse(values: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices or arrays, found out without importing SciPy."""
    return type(values) is not np.ndarray and hasattr(type(values), "tocsr")


def check_convertible(values: Any) -> None:
    """Refuse a polars table or column where turning it into an array would hang."""
    if type(values).__module__.startswith("polars."):
        require_polars("polars input")


def as_numbers(values: Any, name: str) -> NDArray[Any]:
    """`values` as a two-dimensional array of real numbers, not copied if it is one already."""
    if type(values) is not np.ndarray:
        check_convertible(values)
        if is_sparse(values):
            raise InputError(f"{name} is a sparse matrix, where a dense array is needed. Call its toarray().")
        # Naming `np.ma` imports it, which is slow, so only a subclass of arrays is asked.
        if isinstance(values, np.ndarray) and isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a table of numbers ({error}). Give rows of equal length, "
            "or use TableClassifier or TableRegressor for text and missing values."
        ) from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} holds {array.dtype} values. Convert them to real numbers first.")
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(
            f"{name} has shape {array.shape}, but it must be rows by one or more columns. "
            "Use reshape(1, -1) for a single row or reshape(-1, 1) for a single column."
        )
    return array


def finite_matrix(
    values: Any, name: str, *, copy: bool, n_jobs: int | None = 1, narrow: bool = False
) -> tuple[Matrix, float]:
    """`values` as a checked `Matrix`, and the largest magnitude in it.

    With `narrow`, float16 and uint8 keep their types, and booleans become uint8.
    """
    array = as_numbers(values, name)
    dtype: Any = np.float32 if array.itemsize <= (4 if array.dtype.kind == "f" else 2) else np.float64
    if narrow and array.itemsize <= 2:
        dtype = _NARROW_TYPES.get(array.dtype.char, dtype)
    if array.size <= 64:  # One-row shortcut: two NumPy reductions would take most of the query's time.
        matrix = np.array(array, dtype, order="C")
        cells = matrix.ravel().tolist()
        if math.isfinite(sum(cells)):
            return matrix, max(map(abs, cells), default=0.0)
    usable = (
        (not copy or is_shared(array))
        and array.dtype == dtype
        and array.flags.c_contiguous
        and array.flags.aligned
    )
    matrix = array if usable else np.empty(array.shape, dtype)
    magnitudes = [0.0]

    def take(rows: slice) -> None:
        if not usable:
            matrix[rows] = array[rows]
        if dtype is np.float16:  # whose arithmetic is slow; without the sign, its bits sort as it does
            magnitudes.append(float((matrix[rows].view(np.uint16) & 0x7FFF).max().view(np.float16)))
        else:
            cells = matrix[rows].reshape(-1)
            magnitudes.extend((abs(float(np.minimum.reduce(cells))), abs(float(np.maximum.reduce(cells)))))

    run_all(take, row_blocks(matrix), jobs_for(matrix, n_jobs))
    if not all(map(math.isfinite, magnitudes)):
        _refuse_non_finite(matrix, name)
    return matrix, max(magnitudes)


def widened(cells: NDArray[Any]) -> Matrix:
    """Cells that are kept as uint8 or float16, in float32. Others are returned as they are."""
    return cells.astype(np.float32) if cells.itemsize < 4 else cells


def as_words(rows: Matrix) -> NDArray[np.uint32]:
    """Rows as 32-bit words, which are the same only for rows that are."""
    whole_words = rows if rows.shape[1] * rows.itemsize % 4 == 0 else widened(rows)
    return np.ascontiguousarray(whole_words).view(np.uint32)


def _refuse_non_finite(matrix: Matrix, name: str) -> NoReturn:
    row, column = divmod(int(np.isfinite(matrix).argmin()), matrix.shape[1])
    found = "NaN" if np.isnan(matrix[row, column]) else "infinity"
    raise InputError(
        f"Input {name} contains {found} at row {row}, column {column} (counting from 0). Fill in or drop "
        "that row, or use TableClassifier, TableRegressor or KNNImputer, which handle missing values."
    )


def is_number(marker: Any) -> bool:
    """Whether missing values are marked by a number, rather than by NaN or something that is read as NaN."""
    return isinstance(marker, int | float | np.number) and not np.isnan(marker)


def with_missing(values: Any, marker: Any = np.nan) -> Floats:
    """A float64 copy of `values` with NaN for the `marker`. Every other cell must be finite."""
    given = as_numbers(values, "X")
    missing = given == marker if is_number(marker) else np.isnan(given)
    matrix = np.array(given, np.float64, order="C")
    if not (np.isfinite(matrix) | missing).all():
        _refuse_non_finite(np.where(missing, 0, matrix), "X")
    matrix[missing] = np.nan
    return matrix


def finite_sparse(values: Any) -> Any:
    """A checked float64 copy of a sparse matrix in CSR form, with sorted columns and none repeated."""
    from scipy.sparse import csr_array

    matrix = csr_array(values, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    check_sparse_cells(matrix)
    return matrix


def check_sparse_cells(matrix: Any) -> None:
    """Refuse a CSR matrix that stores NaN or infinity."""
    if not np.isfinite(matrix.data).all():
        cell = int(np.isfinite(matrix.data).argmin())
        raise InputError(
            f"Input X contains {'NaN' if np.isnan(matrix.data[cell]) else 'infinity'} at row "
            f"{cell_rows(matrix)[cell]}, column {matrix.indices[cell]} (counting from 0). "
            "Fill in or drop that row."
        )


def cell_rows(matrix: Any) -> Ints:
    """The row of each stored cell of a CSR matrix."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def stack_rows(parts: Sequence[Any]) -> Any:
    """The rows of dense, or of sparse, matrices one after another. A lone matrix is not copied."""
    if len(parts) == 1:
        return parts[0]
    if not is_sparse(parts[0]):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(parts, format="csr")


def dot_products(left: Matrix, right: Matrix) -> Matrix:
    """Dot products along the last axis: NumPy 2's `vecdot`, to the bit. Each is a small BLAS call."""
    products: Matrix = left[..., None, :] @ right[..., None]
    return products[..., 0, 0]


def powers_near(magnitudes: Floats) -> Floats:
    """A power of two near each magnitude. Dividing by it is exact, and keeps squares in range."""
    return np.asarray(np.ldexp(0.5, np.frexp(magnitudes)[1]))


def unit_of(values: Floats) -> float:
    """A power of two near the largest magnitude, ignoring NaN."""
    return float(powers_near(np.fmax.reduce(np.abs(values), axis=None, initial=0)))


def starts_of(lengths: NDArray[Any]) -> Ints:
    """Where each of consecutive runs begins, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=starts[1:])
    return starts


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """The ranges `firsts[i] : firsts[i] + lengths[i]`, one after another."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)


def put_rows(target: NDArray[Any], rows: Ints | slice, cells: NDArray[Any]) -> None:
    """`target[rows] = cells`, for a `target` in C order and `cells` of any shape with as many cells."""
    if isinstance(rows, slice) or len(rows) < 64 or target.dtype.hasobject or not target.size:
        target[rows] = cells.reshape(target[rows].shape)
        return
    row = np.dtype((np.void, target.strides[0]))  # moving a row as one item is several times faster
    target.reshape(-1).view(row)[rows] = np.ascontiguousarray(cells, target.dtype).reshape(-1).view(row)
