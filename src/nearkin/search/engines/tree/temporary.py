"""Large temporary arrays that leave no hole in the heap, which would count as memory in use."""

import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAPPED_FROM_BYTES = 1 << 22


def temporary(count: int, dtype: Any) -> NDArray[Any]:
    """An uninitialised array whose memory, if it is large, goes back to the system when it is freed."""
    size = count * np.dtype(dtype).itemsize
    if size < _MAPPED_FROM_BYTES:
        return np.empty(count, dtype)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # as NumPy does for its own, which makes the first touch much quicker
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype)
