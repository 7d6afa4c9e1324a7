"""Holding BLAS to one thread.

Its threads ignore `n_jobs`, change the rounding, and spin for a tenth of a second after each call, which
halves the speed of ours. NumPy and SciPy each have a pool of them, and over many small products the two spin
against each other: on two cores, tuning 166 rows by 60 columns took three times as long.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from nearkin.threads import FORK_GUARD

_limits, _limited, _holders = ExitStack(), set[str](), 0


@cache
def _pools(library: str) -> Any:
    import_module(f"{library}.linalg")  # only libraries that are loaded are found
    return import_module("threadpoolctl").ThreadpoolController()


@contextmanager
def one_blas_thread(library: str = "scipy") -> Iterator[None]:
    """Limit the BLAS of SciPy and NumPy; or of "numpy" alone, which spares importing SciPy.

    The limit is the whole process's, so the first caller in sets it and the last one out lifts it.
    """
    global _holders
    with FORK_GUARD:
        if library not in _limited:
            _limits.enter_context(_pools(library).limit(limits=1, user_api="blas"))
            _limited.add(library)
        _holders += 1
    try:
        yield
    finally:
        with FORK_GUARD:
            _holders -= 1
            if not _holders:
                _limits.close()
                _limited.clear()
