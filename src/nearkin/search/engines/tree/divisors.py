"""What a kernel divides stored cells by to get prepared rows: the divisors of `UnitRows`, or nothing."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Matrix
from nearkin.search.compiler import with_steps
from nearkin.search.compiler.simd import Vector, convert, load_column, prefetch
from nearkin.search.unit_rows import UnitRows


@with_steps
class NoDivisors(NamedTuple):
    """For cells that are the prepared rows. It compiles to nothing."""

    unused: bool = False  # a kernel takes no empty tuple

    def of_row(self, cells: Vector, row: int) -> Vector:
        """Some of one row's stored cells, as prepared."""
        return cells

    def of_column(self, cells: Vector, rows: NDArray[np.int32], at: int) -> Vector:
        """One stored cell of each of the 8 rows `rows[at : at + 8]`, as prepared."""
        return cells

    def fetch(self, row: int) -> None:
        """Begin to fetch what a row will need."""


@with_steps
class UnitDivisors(NamedTuple):
    """For `UnitRows`: two for each row."""

    pairs: Floats

    def of_row(self, cells: Vector, row: int) -> Vector:
        return convert(cells, np.float64) / self.pairs[2 * row] / self.pairs[2 * row + 1]

    def of_column(self, cells: Vector, rows: NDArray[np.int32], at: int) -> Vector:
        first, second = load_column(self.pairs, 0, 2, rows, at), load_column(self.pairs, 1, 2, rows, at)
        return convert(cells, np.float64) / first / second

    def fetch(self, row: int) -> None:
        prefetch(self.pairs, 2 * row)


Divisors: TypeAlias = NoDivisors | UnitDivisors

NO_DIVISORS = NoDivisors()


def as_stored(vectors: Any) -> tuple[Matrix, Divisors]:
    """Prepared rows as the kernels take them."""
    if isinstance(vectors, UnitRows):
        return vectors.cells, UnitDivisors(vectors.divisors)
    return vectors, NO_DIVISORS
