"""Grouping identical rows, so that a million copies of a row cost no more than one."""

from contextlib import suppress
from math import isqrt
from typing import Any

import numpy as np

from nearkin.arrays import Ints, Matrix, as_words
from nearkin.hashing import noise, scattered
from nearkin.search.compiler import KernelsUnavailable, kernels_would_pay
from nearkin.search.kernels.duplicates import number_duplicates
from nearkin.search.unique_rows import UniqueRows
from nearkin.search.unit_rows import UnitRows, some_rows

_FEWEST_ROWS = 128
_WORTH_GROUPING = 1.0  # a row's expected number of duplicates; with fewer, grouping costs more than it saves


def deduplicate(vectors: Any) -> UniqueRows:
    """Group identical dense rows, if a sample says that there are enough of them to repay it."""
    is_dense = isinstance(vectors, np.ndarray | UnitRows)
    if not is_dense or len(vectors) < _FEWEST_ROWS or not _many_duplicates(vectors):
        return UniqueRows(vectors)
    first_rows, of_row = _number(np.asarray(vectors))
    return UniqueRows(some_rows(vectors, first_rows), of_row)


def _number(vectors: Matrix) -> tuple[Ints, Ints]:
    """The first row of each group of identical rows, ascending, and the group of each row."""
    if kernels_would_pay(1e-9 * len(vectors) * (300 + 5 * vectors.shape[1])):
        with suppress(KernelsUnavailable):
            return number_duplicates(vectors)
    return _number_by_sorting(vectors)


def _number_by_sorting(vectors: Matrix) -> tuple[Ints, Ints]:
    whole_rows = vectors.reshape(-1).view(np.dtype((np.void, vectors[0].nbytes)))
    _, firsts, groups = np.unique(whole_rows, return_index=True, return_inverse=True)
    first_rows = np.sort(firsts)
    return first_rows, np.searchsorted(first_rows, firsts)[groups]


def _many_duplicates(vectors: Matrix) -> bool:
    # Among m of n rows, a row meets each of its duplicates with chance m / n. With m = 6 sqrt(n), rows that
    # have one duplicate each give 18 pairs.
    words = as_words(vectors.take(scattered(len(vectors), 6 * isqrt(len(vectors))), axis=0))
    hashes = np.einsum("ij,j->i", words, noise(words.shape[1]))
    hashes.sort()
    if not np.count_nonzero(hashes[1:] == hashes[:-1]):
        return False
    met_by_a_row = (np.arange(len(words)) - np.searchsorted(hashes, hashes)).sum() * 2 / len(words)
    return bool(met_by_a_row * len(vectors) / len(words) >= _WORTH_GROUPING)
