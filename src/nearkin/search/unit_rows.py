"""`UnitRows`: unit vectors in float64 that take the room of the narrower cells that they came from."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, row_blocks, stack_rows


class UnitRows:
    """Stands in for a float64 `Matrix` whose row `i` is `cells[i] / divisors[i, 0] / divisors[i, 1]`.

    Both divisions are made in float64 whenever a row is read, here and in the kernels, so it always has the
    same bits. Indexing gives a plain array; `some_rows` and `stacked` keep the narrow form.
    """

    dtype, itemsize = np.dtype(np.float64), 8

    def __init__(self, cells: Matrix, divisors: Floats) -> None:
        self.cells, self.divisors = cells, divisors
        self.shape, self.size, self.nbytes = cells.shape, cells.size, cells.nbytes + divisors.nbytes

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> Floats:
        """Some rows or, given a pair, one column of some rows."""
        divisors = self.divisors[key[0]] if isinstance(key, tuple) else self.divisors[key][..., None, :]
        units: Floats = self.cells[key].astype(np.float64)
        units /= divisors[..., 0]
        units /= divisors[..., 1]
        return units

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        units = np.empty(self.shape, dtype or self.dtype)
        for block in row_blocks(self.cells):
            units[block] = self[block]
        return units

    def take(self, rows: Ints, axis: Literal[0], out: Floats | None = None, mode: str = "raise") -> Floats:
        """As an array's `take`, for rows that exist."""
        if out is None:
            return self[rows]
        out[:] = self[rows]
        return out

    def min(self, axis: Literal[0]) -> Floats:
        """The least value in each column."""
        return np.asarray(np.min([self[block].min(axis) for block in row_blocks(self.cells)], axis))

    def max(self, axis: Literal[0]) -> Floats:
        """The greatest value in each column."""
        return np.asarray(np.max([self[block].max(axis) for block in row_blocks(self.cells)], axis))


def some_rows(vectors: Any, chosen: Ints | slice) -> Any:
    """The chosen prepared rows, in the form that they have. Dense ones are in C order."""
    if isinstance(vectors, UnitRows):
        return UnitRows(some_rows(vectors.cells, chosen), some_rows(vectors.divisors, chosen))
    if not isinstance(vectors, np.ndarray):
        return vectors[chosen]
    return (
        np.ascontiguousarray(vectors[chosen]) if isinstance(chosen, slice) else vectors.take(chosen, axis=0)
    )


def stacked(parts: Sequence[Any]) -> Any:
    """Prepared rows one after another, as `UnitRows` if all of them are."""
    if all(isinstance(part, UnitRows) for part in parts):
        return UnitRows(
            stack_rows([part.cells for part in parts]), stack_rows([part.divisors for part in parts])
        )
    return stack_rows(parts)
