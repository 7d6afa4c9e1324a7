"""The few calls of LightGBM's C interface that training needs.

Its Python package imports scikit-learn and pandas, which takes longer than training on a small table. So
its shared library is loaded alone.
"""

import ctypes
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.threads import FORK_GUARD

_TYPE_CODES = {np.dtype(np.float32): 0, np.dtype(np.float64): 1}
_FIRST_VALIDATION_SET = 1

# On one thread, LightGBM rounds alike on every run, and starts no OpenMP pool that a forked child would miss.
_ALWAYS = {"num_threads": 1, "deterministic": True, "force_row_wise": True, "verbosity": -1}


@cache
def library() -> ctypes.CDLL:
    """Raises `OSError` if LightGBM, or the OpenMP runtime that it needs, is not installed."""
    with FORK_GUARD:
        package = find_spec("lightgbm")
        folders = (package and package.submodule_search_locations) or []
        found = [path for folder in folders for path in Path(folder).glob("*/lib_lightgbm.*")]
        found = [path for path in found if path.suffix in (".so", ".dylib", ".dll")]
        loaded = ctypes.CDLL(str(found[0]) if found else "lib_lightgbm.so")
    loaded.LGBM_GetLastError.restype = ctypes.c_char_p
    return loaded


class Session(ExitStack):
    """Makes datasets and boosters with the same parameters, and frees them all on leaving."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        super().__init__()
        self._parameters = " ".join(
            f"{name}={value}" for name, value in (parameters | _ALWAYS).items()
        ).encode()

    def dataset(self, rows: NDArray[Any], labels: NDArray[Any], constant: Floats) -> ctypes.c_void_p:
        """`constant` holds the score to boost from, for each output."""
        cells = np.ascontiguousarray(rows, np.float32)
        by_rows, no_reference = 1, None
        matrix = cells.ctypes, _TYPE_CODES[cells.dtype], *cells.shape, by_rows
        dataset = self._create("Dataset", "CreateFromMat", *matrix, self._parameters, no_reference)
        for name, values in (
            (b"label", labels.astype(np.float32)),
            (b"init_score", constant.repeat(len(cells))),
        ):
            _call("DatasetSetField", dataset, name, values.ctypes, len(values), _TYPE_CODES[values.dtype])
        return dataset

    def booster(self, dataset: ctypes.c_void_p, training: Ints, scored: Ints) -> "Booster":
        """A booster of no trees yet, for some of a dataset's rows. Both lists ascend."""
        booster = self._create("Booster", "Create", self._subset(dataset, training), self._parameters)
        _call("BoosterAddValidData", booster, self._subset(dataset, scored))
        return Booster(booster)

    def _subset(self, dataset: ctypes.c_void_p, rows: Ints) -> ctypes.c_void_p:
        numbers = rows.astype(np.int32)
        return self._create("Dataset", "GetSubset", dataset, numbers.ctypes, len(numbers), self._parameters)

    def _create(self, kind: str, action: str, *arguments: Any) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        _call(kind + action, *arguments, ctypes.byref(handle))
        self.callback(_call, f"{kind}Free", handle)
        return handle


class Booster:
    """One model in training. Only one thread may use it at a time."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = handle

    def grow(self, rounds: int) -> float:
        """Add a tree for each output, `rounds` times, and return the mean loss on the scored rows."""
        finished, n_metrics, loss = ctypes.c_int(), ctypes.c_int(), ctypes.c_double()
        _silence_this_thread()
        for _ in range(rounds):
            _call("BoosterUpdateOneIter", self._handle, ctypes.byref(finished))
        _call(
            "BoosterGetEval", self._handle, _FIRST_VALIDATION_SET, ctypes.byref(n_metrics), ctypes.byref(loss)
        )
        return loss.value

    def trees(self, rounds: int) -> list[dict[str, str]]:
        """The fields of each tree in LightGBM's text format, for at most the first `rounds` rounds."""
        size = ctypes.c_int64(rounds << 13)
        while True:
            text = ctypes.create_string_buffer(size.value)
            _call("BoosterSaveModelToString", self._handle, 0, rounds, 0, size, ctypes.byref(size), text)
            if size.value <= len(text):
                break
        blocks = text.value.decode().partition("end of trees")[0].split("\nTree=")[1:]
        return [dict(line.split("=") for line in block.splitlines() if "=" in line) for block in blocks]


def _silence_this_thread() -> None:
    """LightGBM keeps a verbosity for each thread, and sets it in any call that takes parameters."""
    _call("GetSampleCount", 1, b"verbosity=-1", ctypes.byref(ctypes.c_int()))


def _call(name: str, *arguments: Any) -> None:
    if getattr(library(), f"LGBM_{name}")(*arguments):
        raise RuntimeError(f"LightGBM failed: {library().LGBM_GetLastError().decode()}")
