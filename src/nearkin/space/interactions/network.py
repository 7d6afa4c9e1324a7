"""Small neural networks in fixed-point arithmetic."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats
from nearkin.lazy import lazy_property
from nearkin.search.compiler import KernelsUnavailable, kernel, kernels_would_pay, step
from nearkin.search.compiler.memory import aligned
from nearkin.search.compiler.simd import (
    convert,
    higher,
    load,
    lower,
    multiply_add,
    pointers,
    rounded,
    splat,
    store,
)
from nearkin.space.interactions.scorer import STEPS_A_DEVIATION, Levels, Scorer, Shape, as_columns, read_array
from nearkin.state import State, StateReader
from nearkin.threads import spans

WEIGHT_UNIT = 2.0**-11
"""Weights and biases are whole numbers of this."""

_WIDEST = 256
_FARTHEST = np.int16(4 * STEPS_A_DEVIATION)
_ROWS_AT_ONCE = 128  # few enough to stay in cache, and for BLAS to start no threads
# A unit's sum of products is a whole number of steps x `WEIGHT_UNIT`. This many of those make 1.
_ONE = STEPS_A_DEVIATION / WEIGHT_UNIT
_STEPS_A_HEIGHT = STEPS_A_DEVIATION / _ONE**2  # of `smooth_ramp`
_NUMPY_SECONDS_A_MEMBER = 1e-6  # for each row
_FEWEST_FOR_LANES = 4
_LANES, _UNITS_TOGETHER = 16, 4  # the kernel keeps the sums of this many rows and units in registers


class Layer(NamedTuple):
    """`weights` is members x inputs x units, and `biases` is members x 1 x units."""

    weights: NDArray[Any]
    biases: NDArray[Any]


def tamed(levels: Levels) -> Levels:
    """Held near the training rows, beyond which a network's answers run wild."""
    return np.maximum(np.minimum(levels, _FARTHEST), -_FARTHEST)


def smooth_ramp(sums: NDArray[Any], one: float = 1.0) -> tuple[NDArray[Any], NDArray[Any]]:
    """The activation and its slope, both times `one`: flat below 0, a parabola up to `one`, then straight.

    It needs no exponential, whose last bit differs between processors.
    """
    slopes = sums.clip(0, one)
    heights = slopes * -0.5
    heights += sums
    heights *= slopes
    return heights, slopes


@dataclass(frozen=True, eq=False)
class Network(Scorer):
    """A perceptron for each member, with 16-bit weights.

    Every value that enters a matrix product is a whole number, and their sums stay far below 2**53. So the
    products are exact, in whatever order BLAS or the kernel adds them.
    """

    name = "network"

    layers: Sequence[Layer]

    def totals(self, levels: Levels, members: slice) -> Floats:
        seconds = len(levels) * (members.stop - members.start) * _NUMPY_SECONDS_A_MEMBER
        if len(levels) >= _FEWEST_FOR_LANES and kernels_would_pay(seconds):
            with suppress(KernelsUnavailable):
                return self._sums_by_kernel(levels, members) / _ONE
        return self._sums_by_numpy(levels, members) / _ONE

    def _sums_by_kernel(self, levels: Levels, members: slice) -> Floats:
        first, second, last = self._as_floats
        columns = as_columns(tamed(levels), _LANES)
        sums = np.zeros((self._n_outputs, columns.shape[1]))
        scratch = aligned(2 * max(len(columns), _WIDEST) * _LANES, np.float64).reshape(2, -1)
        _add_outputs(first, second, last, members.start, members.stop, columns, scratch, sums)
        return sums[:, : len(levels)].T

    def _sums_by_numpy(self, levels: Levels, members: slice) -> Floats:
        *hidden, last = (Layer(weights[members], biases[members]) for weights, biases in self._as_floats)
        totals = np.empty((len(levels), last.biases.shape[2]))
        for rows in spans(len(levels), _ROWS_AT_ONCE):
            values = tamed(levels[rows]).astype(np.float64)
            for weights, biases in hidden:
                sums = values @ weights
                sums += biases
                values = smooth_ramp(sums, _ONE)[0]
                values *= _STEPS_A_HEIGHT
                np.rint(values, out=values)
            totals[rows] = (values @ last.weights + last.biases).sum(axis=0)
        return totals[:, : self._n_outputs]

    def to_state(self) -> State:
        layers = [{"weights": weights.ravel(), "biases": biases.ravel()} for weights, biases in self.layers]
        return {"hidden": [layer.weights.shape[1] for layer in self.layers[1:]], "layers": layers}

    @classmethod
    def from_state(cls, state: StateReader, shape: Shape) -> Self:
        hidden, saved = state.values("hidden", int), state.children("layers")
        state.require(len(hidden) == 2 and all(1 <= units <= _WIDEST for units in hidden), "hidden")
        state.require(len(saved) == len(hidden) + 1, "layers")
        sizes = pairwise([shape.inputs, *hidden, shape.outputs])
        layers = [
            Layer(
                read_array(entry, "weights", (shape.members, n_inputs, n_units), np.int16),
                read_array(entry, "biases", (shape.members, 1, n_units), np.int16),
            )
            for entry, (n_inputs, n_units) in zip(saved, sizes, strict=True)
        ]
        return cls(layers)

    @property
    def _n_outputs(self) -> int:
        return int(self.layers[-1].biases.shape[2])

    @lazy_property
    def _as_floats(self) -> list[Layer]:
        """The layers, with biases in the unit of the sums, and idle units to fill the kernel's groups."""
        layers, n_inputs = [], self.layers[0].weights.shape[1]
        for weights, biases in self.layers:
            n_members, n_used_inputs, n_used = weights.shape
            n_units = n_used + -n_used % _UNITS_TOGETHER
            layer = Layer(np.zeros((n_members, n_inputs, n_units)), np.zeros((n_members, 1, n_units)))
            layer.weights[:, :n_used_inputs, :n_used] = weights
            layer.biases[:, :, :n_used] = biases * float(STEPS_A_DEVIATION)
            layers.append(layer)
            n_inputs = n_units
        return layers


@kernel
def _add_outputs(
    first: Layer,
    second: Layer,
    last: Layer,
    start: int,
    stop: int,
    columns: Levels,
    scratch: Floats,
    sums: Floats,
) -> None:
    """Add the outputs of the members `start:stop` to `sums` (outputs x rows). `columns` is inputs x rows.

    Each layer reads one row of `scratch` and writes the other. A row has `_LANES` cells for each unit.
    """
    n_inputs, n_rows = columns.shape
    levels, totals, even, odd = pointers(columns), pointers(sums), pointers(scratch[0]), pointers(scratch[1])
    for member in range(start, stop):
        for row in range(0, n_rows, _LANES):
            for column in range(n_inputs):
                store(even, column * _LANES, convert(load(levels, column * n_rows + row, _LANES), even))
            _sum_layer(first, member, even, odd)
            _activate(odd, first.biases.shape[2])
            _sum_layer(second, member, odd, even)
            _activate(even, second.biases.shape[2])
            _sum_layer(last, member, even, odd)
            for output in range(len(sums)):
                at = output * n_rows + row
                store(totals, at, load(totals, at, _LANES) + load(odd, output * _LANES, _LANES))


@step
def _sum_layer(layer: Layer, member: int, values: Floats, sums: Floats) -> None:
    """Put each unit's weighted sum of `values` (inputs x `_LANES`) in `sums` (units x `_LANES`)."""
    _, n_inputs, n_units = layer.weights.shape
    weights, biases = pointers(layer.weights[member]), pointers(layer.biases[member])
    for unit in range(0, n_units, _UNITS_TOGETHER):
        a, b = splat(biases[unit], _LANES), splat(biases[unit + 1], _LANES)
        c, d = splat(biases[unit + 2], _LANES), splat(biases[unit + 3], _LANES)
        for source in range(n_inputs):
            given, at = load(values, source * _LANES, _LANES), source * n_units + unit
            a, b = multiply_add(given, weights[at], a), multiply_add(given, weights[at + 1], b)
            c, d = multiply_add(given, weights[at + 2], c), multiply_add(given, weights[at + 3], d)
        store(sums, unit * _LANES, a)
        store(sums, (unit + 1) * _LANES, b)
        store(sums, (unit + 2) * _LANES, c)
        store(sums, (unit + 3) * _LANES, d)


@step
def _activate(values: Floats, n_units: int) -> None:
    """Replace each sum by its `smooth_ramp`, in whole steps."""
    for at in range(0, n_units * _LANES, _LANES):
        sums = load(values, at, _LANES)
        slopes = lower(higher(sums, 0.0), _ONE)
        store(values, at, rounded((slopes * -0.5 + sums) * slopes * _STEPS_A_HEIGHT))
