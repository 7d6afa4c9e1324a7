"""Training a `Network`: a perceptron for each fold, all at once, by Adam with weight decay.

Trees approach a smooth or slanting surface in steps, and need a tree for each class. A network has neither
fault, and errs in other places than trees do, so a blend of the two beats either.
"""

from itertools import pairwise
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.model.learn.objective import Objective, Task
from nearkin.space.interactions.network import WEIGHT_UNIT, Layer, Network, smooth_ramp, tamed
from nearkin.space.interactions.scorer import LARGEST_LEVEL, STEPS_A_DEVIATION

_LEARNING_RATE, _WEIGHT_DECAY = 0.02, 0.1
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's two decay rates
_EPOCHS, _FEWEST_STEPS, _STEPS = 30, 200, 1800  # the last is the most at unit effort
_WARM_UP = 30  # steps
_CHECKS, _PATIENCE, _ROWS_CHECKED = 10, 3, 1000
_SMALL_TABLE = 4000  # rows


class _Parameters:
    """All members' layers as views of one `flat` array, so that a step of Adam is a few calls.

    `gates` multiply the inputs. Under weight decay, a useless input's gate and weights shrink each other.
    """

    def __init__(self, n_members: int, sizes: list[int]) -> None:
        shapes = [(1, sizes[0])]
        for n_inputs, n_units in pairwise(sizes):
            shapes += [(n_inputs, n_units), (1, n_units)]
        ends = np.cumsum([n_members * rows * columns for rows, columns in shapes])
        self.flat = np.zeros(ends[-1], np.float32)
        parts = np.split(self.flat, ends[:-1])
        self.gates, *views = (
            part.reshape(n_members, *shape) for part, shape in zip(parts, shapes, strict=True)
        )
        self.layers = [Layer(*pair) for pair in zip(views[::2], views[1::2], strict=True)]


class _Adam:
    """Moves `parameters` against their `slopes`, at a rate that warms up and then falls to 0."""

    def __init__(self, parameters: _Parameters, slopes: _Parameters, n_steps: int) -> None:
        self._parameters, self._slopes, self._n_steps = parameters.flat, slopes.flat, n_steps
        self._mean_slope, self._mean_square = np.zeros_like(slopes.flat), np.zeros_like(slopes.flat)

    def step(self, number: int) -> None:
        """Steps count from 1."""
        self._mean_slope += (1 - _MOMENTUM) * (self._slopes - self._mean_slope)
        # The small term keeps an idle unit's moments from sinking into subnormal numbers, which are slow.
        self._mean_square += (1 - _MEMORY) * (self._slopes * self._slopes + 1e-12 - self._mean_square)
        self._mean_slope += 1e-20
        rate = _LEARNING_RATE * min(number / _WARM_UP, 1) * (1 - (number - 1) / self._n_steps)
        self._parameters *= 1 - rate * _WEIGHT_DECAY
        self._parameters -= (
            rate * (1 - _MEMORY**number) ** 0.5 * self._mean_slope / np.sqrt(self._mean_square)
        )


def train_network(task: Task, emphasis: Floats, abandoned: Event) -> Network | None:
    """The network at the point in training that suits held-out rows best. None if that is the start.

    `emphasis` says how much each input is expected to matter. Another thread can end the training by setting
    `abandoned`.
    """
    n_rows, random = len(task.levels), np.random.default_rng(0)
    width, batch_size = (32, 64) if n_rows < _SMALL_TABLE else (64, 128)
    n_steps = int(np.clip(_EPOCHS * n_rows / batch_size, _FEWEST_STEPS, _STEPS * task.effort))
    batches = np.stack([_batches(fold.training, n_steps, batch_size, random) for fold in task.folds], axis=1)
    emphasis = emphasis / np.sqrt((emphasis**4).sum() / (emphasis**2).sum())  # about 1 for those that lead
    inputs = (tamed(task.levels) * (emphasis / STEPS_A_DEVIATION)).astype(np.float32)
    constant = task.constant.astype(np.float32)
    objective = task.objective._replace(truth=task.objective.truth.astype(np.float32))

    sizes = [task.shape.inputs, width, width, task.shape.outputs]
    parameters, slopes = _Parameters(task.shape.members, sizes), _Parameters(task.shape.members, sizes)
    _initialise(parameters, emphasis, random)
    optimiser = _Adam(parameters, slopes, n_steps)
    networks: list[Network | None] = [None]
    losses = [_held_out_loss(task, _rounded(parameters, emphasis))]
    for steps in np.array_split(np.arange(n_steps), _CHECKS):
        for step in steps.tolist():
            if abandoned.is_set():
                return None
            rows = batches[step]
            _backpropagate(parameters, slopes, inputs.take(rows, axis=0), constant, objective.take(rows))
            optimiser.step(step + 1)
        networks.append(network := _rounded(parameters, emphasis))
        losses.append(_held_out_loss(task, network))
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    return networks[np.argmin(losses)]


def _initialise(parameters: _Parameters, emphasis: Floats, random: np.random.Generator) -> None:
    """Each hidden unit's sum starts with a variance of about 1, and the outputs at 0."""
    first, second, _ = parameters.layers
    parameters.gates[:] = 1
    first.weights[:] = random.normal(0, 1 / np.linalg.norm(emphasis), first.weights.shape)
    first.biases[:] = random.normal(0, 0.5, first.biases.shape)
    second.weights[:] = random.normal(0, second.weights.shape[1] ** -0.5, second.weights.shape)


def _batches(rows: Ints, n_steps: int, size: int, random: np.random.Generator) -> Ints:
    """Steps x `size` rows, going through `rows` in a fresh order each time."""
    epochs = [random.permutation(rows) for _ in range(n_steps * size // len(rows) + 1)]
    return np.concatenate(epochs)[: n_steps * size].reshape(n_steps, size)


def _backpropagate(
    parameters: _Parameters,
    slopes: _Parameters,
    inputs: NDArray[Any],
    constant: NDArray[Any],
    objective: Objective,
) -> None:
    """Put the loss's gradient in `slopes`. `inputs` and the truth are members x rows x columns."""
    first, second, last = parameters.layers
    first_values, first_slopes = smooth_ramp((inputs * parameters.gates) @ first.weights + first.biases)
    second_values, second_slopes = smooth_ramp(first_values @ second.weights + second.biases)
    errors = objective.errors(second_values @ last.weights + last.biases + constant)

    _slopes_of_layer(second_values, errors, slopes.layers[2])
    errors = _passed_back(errors, last.weights) * second_slopes
    _slopes_of_layer(first_values, errors, slopes.layers[1])
    errors = _passed_back(errors, second.weights) * first_slopes
    _slopes_of_layer(inputs, errors, slopes.layers[0])
    ungated = slopes.layers[0].weights
    slopes.gates[:, 0] = (ungated * first.weights).sum(axis=2)
    ungated *= parameters.gates.swapaxes(1, 2)


def _slopes_of_layer(inputs: NDArray[Any], errors: NDArray[Any], slopes: Layer) -> None:
    np.matmul(inputs.swapaxes(1, 2), errors, out=slopes.weights)
    np.matmul(np.ones((1, errors.shape[1]), np.float32), errors, out=slopes.biases)


def _passed_back(errors: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """NumPy's matrix product is slow where it has only one term."""
    transposed = np.ascontiguousarray(weights.swapaxes(1, 2))
    return np.asarray(errors * transposed if errors.shape[2] == 1 else errors @ transposed)


def _rounded(parameters: _Parameters, emphasis: Floats) -> Network:
    def whole(values: NDArray[Any]) -> NDArray[np.int16]:
        return np.asarray(np.rint(values / WEIGHT_UNIT).clip(-LARGEST_LEVEL, LARGEST_LEVEL), np.int16)

    first, *others = parameters.layers
    first = first._replace(weights=first.weights * (parameters.gates * emphasis).swapaxes(1, 2))
    return Network([Layer(whole(weights), whole(biases)) for weights, biases in (first, *others)])


def _held_out_loss(task: Task, network: Network) -> float:
    loss = 0.0
    for member, fold in enumerate(task.folds):
        rows = fold.scored[:_ROWS_CHECKED]
        scores = task.constant + network.totals(task.levels[rows], slice(member, member + 1))
        loss += task.objective.take(rows).loss(scores)
    return loss
