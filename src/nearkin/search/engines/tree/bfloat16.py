"""Rounding a float32 up to its leading 16 bits (bfloat16), which halves the room that a bound takes."""

import numpy as np
from numpy.typing import NDArray

from nearkin.search.compiler import step
from nearkin.search.compiler.simd import Vector, convert, load, reinterpret
from nearkin.search.engines.tree.partition import BLOCK

_DROPPED = 16  # bits


@step
def leading_bits(value: float) -> int:
    """The bfloat16 at or next above a float32 that is not negative, as an integer."""
    return int(np.float32(value).view(np.int32) + (1 << _DROPPED) - 1) >> _DROPPED


@step
def rounded_up(value: float) -> np.float32:
    """The same number as a float32."""
    return np.int32(leading_bits(value) << _DROPPED).view(np.float32)


@step
def load_block(bits: NDArray[np.int16], block: int) -> Vector:
    """A block of `leading_bits`, in float32."""
    return reinterpret(convert(load(bits, block * BLOCK, BLOCK), np.int32) * (1 << _DROPPED), np.float32)
