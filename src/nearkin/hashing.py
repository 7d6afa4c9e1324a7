"""Pseudo-random numbers and samples that are the same on every run, without the import of numpy.random."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def splitmix64(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output of the SplitMix64 generator from each state: a hash in which every bit affects every bit."""
    bits = states + _INCREMENT
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    hashes: NDArray[np.uint64] = bits ^ bits >> np.uint64(31)
    return hashes


def noise(size: int) -> Ints:
    """The first `size` of one fixed sequence of pseudo-random numbers below 2**63, not to be changed."""
    return _noise(1 << size.bit_length())[:size]


def scattered(count: int, size: int) -> Ints:
    """A stratified sample: at most `size` different numbers below `count`, ascending.

    No period in the data lines up with it, as one could with an even stride.
    """
    if size >= count:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + noise(size) % (edges[1:] - edges[:-1])


@cache
def _noise(size: int) -> Ints:
    states = np.arange(size, dtype=np.uint64) * _INCREMENT
    return (splitmix64(states) >> np.uint64(1)).astype(np.intp)
