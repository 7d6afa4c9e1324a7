"""Columns whose cells are lists of numbers, such as embeddings: from lists, arrays or their text.

Every route ends in 32-bit floats, so a vector means the same whether or not it was widened or written out.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.columns.missing import GAPS, is_gap
from nearkin.errors import InputError
from nearkin.wording import clipped, counted

Vectors = NDArray[np.float32]

_SAMPLE = 50
_FEWEST_IN_TEXT = 4  # shorter lists of whole numbers, such as "[10, 20]", are names of ranges
_BRACKETED = re.compile(r"\s*(?:\[.*\]|\(.*\)|\{.*\})\s*", re.DOTALL)  # but "(0.5, 1.5]" is a range
_NUMPY_SCALAR = re.compile(r"np\.[a-z]+[0-9]+")  # as in "[np.float32(0.1), np.float32(0.2)]"
_SEPARATORS = str.maketrans("[](){},;", " " * 8)
_NO_NUMBER = re.compile("None|null")
_GAP = np.empty(0)


def holds_vectors(cells: Any) -> bool:
    """Whether most of a column's first cells are equally long lists of numbers.

    Lists of whole numbers must all be of one length, or they are more likely tags than measurements.
    """
    first = list(islice((cell for cell in _each(cells) if not _is_blank(cell)), _SAMPLE))
    in_text = all(isinstance(cell, str) for cell in first)
    if in_text:
        first = [cell.replace("...", "") if _BRACKETED.fullmatch(cell) else "no list" for cell in first]
    lists = [numbers for numbers in map(_numbers, first) if numbers is not None]
    if not lists:
        return False
    length, count = Counter(map(len, lists)).most_common(1)[0]
    if any((numbers % 1 > 0).any() for numbers in map(np.nan_to_num, lists)):
        return length > 1 and 2 * count >= len(first)
    return length >= (_FEWEST_IN_TEXT if in_text else 2) and count == len(first)


def read_vectors(
    cells: Any, name: str, row_numbers: Ints, length: int | None = None, missing: Sequence[str] = ()
) -> Vectors:
    """Rows x `length`, which is by default the commonest. A gap, or an empty list, is a row of NaN.

    Lists, NumPy and pandas need no polars.
    """
    rows = []
    for row_number, cell in zip(row_numbers.tolist(), _each(cells), strict=True):
        numbers = _GAP if _is_blank(cell, missing) else _numbers(cell)
        if numbers is None:
            raise _not_a_list(cell, name, row_number)
        rows.append(numbers)
    usual = "in most rows. Give every row as many, or leave the column out."
    if length:
        usual = "in training. Give whole vectors, made as the training vectors were."
    if length is None:
        lengths = Counter(len(numbers) for numbers in rows if len(numbers))
        length = lengths.most_common(1)[0][0] if lengths else 1
    vectors = np.full((len(rows), length), np.nan, np.float32)
    with np.errstate(over="ignore"):
        for row, numbers in enumerate(rows):
            if len(numbers) == length:
                vectors[row] = numbers
            elif len(numbers):
                raise InputError(
                    f"Row {row_numbers[row]}: column {name!r} has {counted(len(numbers), 'number')}, "
                    f"but {length:,} {usual}"
                )
    if (infinite := np.isinf(vectors).any(axis=1)).any():
        raise InputError(
            f"Row {row_numbers[infinite.argmax()]}: column {name!r} has a number that is infinite, or too "
            "large for 32 bits. Replace it, or leave the cell empty."
        )
    return vectors


def _each(cells: Any) -> Iterable[Any]:
    if hasattr(cells, "to_pylist"):  # pyarrow's cells are scalars of its own
        return pl.Series(cells)
    return cells  # type: ignore[no-any-return]


def _is_blank(cell: object, missing: Sequence[str] = ()) -> bool:
    if isinstance(cell, str):
        return cell.strip() in GAPS or cell.strip() in missing or cell == "[]"
    return len(cell) == 0 if hasattr(cell, "__len__") else is_gap(cell)


def _numbers(cell: Any) -> NDArray[Any] | None:
    """A cell's numbers, or None if it is no flat list of them."""
    try:
        if isinstance(cell, str):
            bare = _NO_NUMBER.sub("nan", _NUMPY_SCALAR.sub("", cell))
            return np.array(bare.translate(_SEPARATORS).split(), np.float64)
        numbers = np.asarray(cell)
        if numbers.dtype == object and not any(isinstance(item, str) for item in numbers.flat):
            numbers = numbers.astype(np.float64)  # None becomes NaN
    except (ValueError, TypeError, OverflowError):
        return None
    return numbers if numbers.ndim == 1 and numbers.dtype.kind in "biuf" else None


def _not_a_list(cell: object, name: str, row_number: int) -> InputError:
    if isinstance(cell, str) and "..." in cell:
        return InputError(
            f"Row {row_number}: column {name!r} has '...' in place of most of its numbers, as NumPy prints "
            "a long array. Save the table as Parquet, or turn each array into a list with .tolist() first."
        )
    as_one_row = " To give one row as a dict, put the dict in a list." if isinstance(cell, Real) else ""
    return InputError(
        f"Row {row_number}: column {name!r} should hold lists of numbers, but here it has "
        f"{clipped(repr(cell), 40)}. Give each row a list such as [0.1, 0.2], or leave the cell empty."
        f"{as_one_row}"
    )
