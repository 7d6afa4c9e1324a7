"""Arrays in the form that kernels want them."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned(count: int, dtype: Any) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(count + _CACHE_LINE, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # several times quicker than `raw.ctypes`
    return np.ndarray(count, dtype, raw, -address % _CACHE_LINE)
