"""Functions from one number, or one level, to a vector. They are stored as tables, and so are plain data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, starts_of
from nearkin.search.compiler import KernelsUnavailable, kernel, kernels_would_pay
from nearkin.state import State, StateReader, narrowed

# However far a value lies beyond the knots, its coordinates can be squared and summed.
_FARTHEST = 1e140
_TALLEST = 2**31  # codes are 32-bit
_UNKNOWN_MASS = np.empty(0)
_NUMPY_SECONDS_A_CALL, _NUMPY_SECONDS_A_VALUE = 6e-6, 3e-8


@dataclass(frozen=True, eq=False)
class Lookup(ABC):
    """A function given by `table`, which has a column for each output.

    `mass` is the share of the training rows that lies at each row of the table. Only learning reads it, and
    it is not saved.
    """

    table: Floats
    mass: Floats = field(default_factory=lambda: _UNKNOWN_MASS, kw_only=True)

    @abstractmethod
    def __call__(self, values: NDArray[Any]) -> Floats:
        """A new array of shape (values, outputs)."""

    @property
    def width(self) -> int:
        """The number of outputs. It is 0 for a column that never varied."""
        return int(self.table.shape[1])

    def with_table(self, table: Floats) -> Self:
        """A function of the same input, with other outputs."""
        return replace(self, table=table)


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(Lookup):
    """Interpolates a number between ascending `knots`, and extrapolates past the outer ones.

    The table has a row for each knot, and then one for NaN.
    """

    knots: Floats

    def __call__(self, values: Floats) -> Floats:
        knots, table = np.ascontiguousarray(self.knots), np.ascontiguousarray(self.table)
        vectors: Floats
        if kernels_would_pay(_NUMPY_SECONDS_A_CALL + len(values) * _NUMPY_SECONDS_A_VALUE):
            vectors = np.empty((len(values), table.shape[1]))
            with suppress(KernelsUnavailable):
                _interpolate(knots, table, np.ascontiguousarray(values, np.float64), vectors)
                return vectors
        segment = knots[1:-1].searchsorted(values, "right")
        with np.errstate(over="ignore"):
            along = (values - knots[segment]) / (knots[1:] - knots[:-1])[segment]
        vectors = (table[1:] - table[:-1]).take(segment, axis=0)
        vectors *= along.clip(-_FARTHEST, _FARTHEST)[:, None]
        vectors += table.take(segment, axis=0)
        vectors[np.isnan(values)] = table[-1]
        return vectors


@kernel
def _interpolate(knots: Floats, table: Floats, values: Floats, vectors: Floats) -> None:
    """Fill `vectors` (values x outputs) as `PiecewiseLinear` does by NumPy, with the same roundings."""
    for row in range(len(values)):
        value, segment, n_candidates = values[row], 0, len(knots) - 1
        while n_candidates > 1:  # a binary search whose steps do not depend on the value
            half = n_candidates // 2
            segment += half * (knots[segment + half] <= value)
            n_candidates -= half
        along = (value - knots[segment]) / (knots[segment + 1] - knots[segment])
        along = _FARTHEST if along > _FARTHEST else -_FARTHEST if along < -_FARTHEST else along
        for output in range(table.shape[1]):
            start, end = table[segment, output], table[segment + 1, output]
            vectors[row, output] = table[-1, output] if np.isnan(value) else (end - start) * along + start


def warm_interpolation() -> None:
    """See `nearkin.warm_up`."""
    PiecewiseLinear(np.zeros((3, 1)), np.arange(2.0))(np.zeros(1))


@dataclass(frozen=True, eq=False)
class LevelTable(Lookup):
    """An embedding of a category's codes.

    The table has a row for each level, then one for `UNSEEN` (-2) and one for `GAP` (-1). So every code,
    the negative ones too, is a row number.
    """

    def __call__(self, values: NDArray[Any]) -> Floats:
        return self.table.take(values, axis=0)


def lookups_to_state(lookups: Sequence[Lookup]) -> State:
    """All the knots end to end, and likewise the tables. An array each would be slow for a wide table."""
    knots = [lookup.knots if isinstance(lookup, PiecewiseLinear) else np.empty(0) for lookup in lookups]
    heights, widths = np.transpose([lookup.table.shape for lookup in lookups])
    return {
        "n_knots": narrowed(np.array([len(its_knots) for its_knots in knots])),
        "heights": narrowed(heights),
        "widths": narrowed(widths),
        "knots": np.concatenate(knots),
        "tables": np.concatenate([lookup.table.ravel() for lookup in lookups]),
    }


def lookups_from_state(state: StateReader) -> list[Lookup]:
    """What `lookups_to_state` saved. A lookup with no knots is a `LevelTable`."""
    knots, cells = state.floats("knots", None), state.floats("tables", None)
    n_knots = state.integers("n_knots", None, 0, len(knots))
    heights = state.integers("heights", len(n_knots), 0, _TALLEST)
    widths = state.integers("widths", len(n_knots), 0, len(cells))
    knot_starts, cell_starts = starts_of(n_knots).tolist(), starts_of(heights * widths).tolist()
    state.require(knot_starts[-1] == len(knots) and cell_starts[-1] == len(cells), "sizes")
    state.require(((n_knots == 0) | ((n_knots >= 2) & (heights == n_knots + 1))).all(), "heights")
    lookup_of_knot = np.arange(len(n_knots)).repeat(n_knots)
    state.require(((knots[1:] > knots[:-1]) | (lookup_of_knot[1:] > lookup_of_knot[:-1])).all(), "knots")

    lookups: list[Lookup] = []
    for number, shape in enumerate(zip(heights.tolist(), widths.tolist(), strict=True)):
        table = cells[cell_starts[number] : cell_starts[number + 1]].reshape(shape)
        its_knots = knots[knot_starts[number] : knot_starts[number + 1]]
        lookups.append(PiecewiseLinear(table, its_knots) if len(its_knots) else LevelTable(table))
    return lookups
