"""What forests and networks have in common: the rows that they read, and the scores that they give."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.state import State, StateReader

Levels: TypeAlias = NDArray[np.int16]
"""Rows x inputs: coordinates, standardised and rounded to whole steps."""

STEPS_A_DEVIATION = 2048
LARGEST_LEVEL = 2**15 - 1


class Shape(NamedTuple):
    """The numbers of a scorer's members, of the inputs that each reads, and of the scores that each gives."""

    members: int
    inputs: int
    outputs: int


class Scorer(ABC):
    """Several models of one kind, its members, each of which was trained without one fold of the rows."""

    name: ClassVar[str]

    @abstractmethod
    def totals(self, levels: Levels, members: slice) -> Floats:
        """Rows x outputs: the sum of these members' scores. No sum is rounded, so its order has no say."""

    @abstractmethod
    def to_state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: StateReader, shape: Shape) -> Self: ...


def as_columns(levels: Levels, multiple: int) -> Levels:
    """Inputs x rows, with rows of zeros added to make a `multiple`. Kernels give each row a vector's lane."""
    n_rows, n_inputs = levels.shape
    columns = np.zeros((n_inputs, n_rows + -n_rows % multiple), np.int16)
    columns[:, :n_rows] = levels.T
    return columns


def read_array(state: StateReader, name: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An array of integers that was saved flat, and whose values must fit `dtype`."""
    limits = np.iinfo(dtype)
    flat: Ints = state.integers(name, int(np.prod(shape, dtype=object)), limits.min, limits.max)
    return flat.astype(dtype).reshape(shape)
