"""Explicit vectors for kernels, which LLVM lowers to each CPU's own registers.

These are declarations: only compiled code can call them, and `codegen.instructions` emits what they do.

`+ - * / & | ^ >>` work lane by lane, and the right operand may be a scalar. A comparison gives a *mask*: an
integer whose bit `i` is the result for lane `i`. Widths and types must be compile-time constants.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

from nearkin.search.compiler.steps import instruction

Vector: TypeAlias = Any
"""A fixed number of lanes, each a number of one type."""

as_int = cast(Callable[[Any], int], np.intp)
"""Widen an integer, so that a step is compiled for one type of it."""


@instruction
def pointers(value: Any) -> Any:
    """An array of numbers as a bare pointer; or a named tuple with each such array so replaced."""


@instruction
def on_stack(dtype: Any, count: int) -> Any:
    """A pointer to uninitialised scratch that lasts until the function that asked for it returns."""


@instruction
def load(pointer: Any, offset: Any, width: int) -> Vector:
    """The `width` numbers from `pointer[offset]` on."""


@instruction
def load_first(pointer: Any, offset: Any, count: Any, width: int) -> Vector:
    """Load the first `count` lanes and zero the rest, touching no memory beyond them.

    Here and in `load_column`, uint8 and float16 cells come as float32.
    """


@instruction
def load_column(cells: Any, column: Any, width: Any, rows: Any, at: Any) -> Vector:
    """A column's cells in the 8 rows `rows[at : at + 8]`, of a matrix that is `width` wide."""


@instruction
def store(pointer: Any, offset: Any, vector: Vector) -> None:
    """Write every lane, from `pointer[offset]` on."""


@instruction
def store_chosen(pointer: Any, offset: Any, vector: Vector, mask: int) -> None:
    """Write the lanes whose bits are set in `mask` one after another. A whole vector may be overwritten."""


@instruction
def prefetch(pointer: Any, offset: Any) -> None:
    """Begin to fetch `pointer[offset]` into the CPU's cache. The address need not be valid."""


@instruction
def splat(scalar: Any, width: int) -> Vector:
    """One number in every lane."""


@instruction
def lane_numbers(width: int) -> Vector:
    """0, 1, 2 and so on, as int32."""


@instruction
def convert(vector: Vector, to: Any) -> Vector:
    """Each lane's value in another type, or in a pointer's. It must be within that type's range."""


@instruction
def reinterpret(vector: Vector, to: Any) -> Vector:
    """The same bits as lanes of another type."""


@instruction
def lower(first: Vector, second: Any) -> Vector:
    """The minimum, lane by lane."""


@instruction
def higher(first: Vector, second: Any) -> Vector:
    """The maximum, lane by lane."""


@instruction
def choose(chosen: Vector, otherwise: Any, mask: int) -> Vector:
    """`chosen` in the lanes whose bit is set in `mask`, and `otherwise` in the rest."""


@instruction
def magnitude(vector: Vector) -> Vector:
    """The absolute value of each float."""


@instruction
def rounded(vector: Vector) -> Vector:
    """Each float rounded to the nearest whole number."""


@instruction
def multiply_add(first: Vector, second: Any, addend: Any) -> Vector:
    """`first * second + addend`, with one rounding if the CPU can."""


@instruction
def halves(vector: Vector) -> Any:
    """A vector's first half and its second."""


@instruction
def lower_of_halves(vector: Vector) -> Vector:
    """`lower` of a vector's first half and its second."""


@instruction
def higher_of_halves(vector: Vector) -> Vector:
    """`higher` of a vector's first half and its second."""


@instruction
def merge_lowest(ascending: Vector, others: Vector) -> Vector:
    """The lower half, in order, of the lanes of a sorted vector and any other: Batcher's bitonic network."""


@instruction
def load_columns(square: Any, side: int) -> Any:
    """The columns, as a tuple of vectors, of a square matrix whose `side` is a power of two."""


@instruction
def raised(vector: Vector, power: float) -> Vector:
    """Each float to a power."""


@instruction
def square_root(vector: Vector) -> Vector:
    """The square root of each float."""


@instruction
def smallest(vector: Vector) -> Any:
    """The least of the lanes."""


@instruction
def largest(vector: Vector) -> Any:
    """The greatest of the lanes."""


@instruction
def summed(vector: Vector) -> Any:
    """The sum of the lanes."""


@instruction
def pair_products(unsigned: Vector, signed: Vector) -> Vector:
    """For 64 bytes each, `u[0] * s[0] + u[1] * s[1]` and so on. Every such sum must fit 16 bits."""


@instruction
def add_quad_products(sums: Vector, word: Any, quads: Vector) -> Vector:
    """To each 32-bit lane, add the four products of its signed bytes in `quads` with the bytes of `word`.

    Those are unsigned, except on a CPU with Arm's dot product.
    """


@instruction
def bit_counts(words: Vector) -> Vector:
    """The number of set bits in each lane."""


@instruction
def byte_differences(words: Vector, other: Any) -> Vector:
    """For each 64-bit lane, the sum of absolute differences between its 8 unsigned bytes and `other`'s."""


@instruction
def lowest_bit(mask: int) -> Any:
    """The position of the lowest set bit. There must be one."""


@instruction
def count_bits(mask: int) -> Any:
    """The number of set bits."""
