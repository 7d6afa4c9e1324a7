"""Learned maps from a text or a vector to a few numbers. They are plain data; `model.projecting` fits them.

A row's numbers do not depend on the rows beside it, to the last bit.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.columns.column import Values, gaps
from nearkin.hashing import noise
from nearkin.lazy import lazy_property
from nearkin.space.terms import Terms, letter_groups, words
from nearkin.state import State, StateReader
from nearkin.threads import spans

Singles = NDArray[np.float32]

MOST_AXES = 64
_MOST_CLASSES = 1_000_000
_ROWS_AT_ONCE = 512
_ROWS_IN_CACHE = 128  # with a number for each landmark
_LETTERS_A_GROUP = 4


@dataclass(frozen=True, eq=False)
class Readout:
    """Turns a linear model's outputs into axes.

    With two classes, or a number to predict, each output is an axis. With more classes, the outputs' likeness
    to each class's code gives its probability, by a softmax of this `sharpness`. Each class has a place along
    the axes, and a row lies at the mean of those places under its probabilities.
    """

    means: Floats
    n_classes: int = 0
    sharpness: float = 1.0

    @property
    def width(self) -> int:
        return min(self.n_classes, MOST_AXES) or len(self.means)

    def __call__(self, outputs: Floats) -> Floats:
        if not self.n_classes:
            return outputs + self.means
        probabilities = self.probabilities(outputs)
        return probabilities if self.n_classes == self.width else steady_product(probabilities, self._places)

    def probabilities(self, outputs: Floats) -> Floats:
        likeness = outputs + self.means
        if self.n_classes > len(self.means):
            likeness = steady_product(likeness, self._codes)
        odds = np.exp(self.sharpness * (likeness - likeness.max(axis=1, keepdims=True)))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @lazy_property
    def _codes(self) -> "Rounded":
        return Rounded.of(class_codes(self.n_classes, len(self.means)).T)

    @lazy_property
    def _places(self) -> "Rounded":
        return Rounded.of(class_codes(self.n_classes, self.width))

    def to_state(self) -> State:
        return {"means": self.means, "n_classes": self.n_classes, "sharpness": self.sharpness}

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        means, n_classes = state.floats("means", None), state.integer("n_classes", 0, _MOST_CLASSES)
        state.require(0 < len(means) <= (n_classes or 2), "means")
        return cls(means, n_classes, state.value("sharpness", float))


def class_codes(n_classes: int, most: int) -> Floats:
    """Classes x at most `most` numbers: one-hot if there is room, or else random signs, which differ too."""
    if n_classes <= most:
        return np.eye(n_classes)
    signs = noise(n_classes * most).reshape(n_classes, most) % 2 * 2 - 1
    return np.asarray(signs / np.sqrt(most))


class Projection(ABC):
    """Gives each text or vector `width` numbers, which are NaN for a gap."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def _project(self, values: Values) -> Floats: ...

    def __call__(self, values: Values) -> Floats:
        projected = np.empty((len(values), self.width))
        for rows in spans(len(values), _ROWS_AT_ONCE):
            projected[rows] = self._project(values[rows])
        return finished(projected, values)

    @abstractmethod
    def to_state(self) -> State: ...


def finished(projected: Floats, values: Values) -> Floats:
    """Rounded to the 32 bits in which a model file holds them, with NaN where `values` has a gap."""
    rounded = projected.clip(-1e30, 1e30).astype(np.float32).astype(np.float64)
    rounded[gaps(values)] = np.nan
    return rounded


class WeightedTerms(NamedTuple):
    """Texts as a sparse matrix: text i has the `terms` and `weights` from `starts[i]` to the next start."""

    weights: Singles
    terms: Ints
    starts: Ints


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The hashes of the terms that count, ascending, and each one's inverse document frequency."""

    hashes: NDArray[np.uint64]
    rarities: Singles

    @staticmethod
    def terms_of(texts: Values) -> Terms:
        """Words and pairs of them, whose hashes are even, and groups of letters, whose hashes are odd."""
        whole, groups = words(texts), letter_groups(texts, _LETTERS_A_GROUP, punctuation=True)
        one = np.uint64(1)
        hashes = np.concatenate([whole.hashes & ~one, groups.hashes | one])
        return Terms(np.concatenate([whole.rows, groups.rows]), hashes)

    def weigh(self, found: Terms, n_texts: int) -> WeightedTerms:
        """Each text's known terms, once each. Its words have length 1 together, as do its letter groups."""
        size = len(self.hashes)
        distinct, of_term = np.unique(found.hashes, return_inverse=True)
        places = self.hashes.searchsorted(distinct).clip(max=size - 1)
        known = (self.hashes[places] == distinct)[of_term]
        cells = np.sort(found.rows[known] * size + places[of_term[known]])
        rows, terms = np.divmod(cells[np.diff(cells, prepend=-1) > 0], size)
        weights = self.rarities[terms]
        families = 2 * rows + (self.hashes[terms] & np.uint64(1)).astype(np.intp)
        weights /= np.sqrt(np.bincount(families, weights**2))[families]
        return WeightedTerms(weights, terms, rows.searchsorted(np.arange(n_texts + 1)))


@dataclass(frozen=True, eq=False)
class WordsProjection(Projection):
    """A linear model of a text's weighted terms. `coefficients` is terms x outputs."""

    name = "words"
    vocabulary: Vocabulary
    coefficients: Singles
    readout: Readout

    @property
    def width(self) -> int:
        return self.readout.width

    def _project(self, values: Values) -> Floats:
        weights, terms, starts = self.vocabulary.weigh(Vocabulary.terms_of(values), len(values))
        outputs, has_terms = np.zeros((len(values), len(self.readout.means))), starts[1:] > starts[:-1]
        parts = self.coefficients.take(terms, axis=0)
        parts *= weights[:, None]
        outputs[has_terms] = np.add.reduceat(parts, starts[:-1][has_terms])
        return self.readout(outputs)

    def to_state(self) -> State:
        return {
            "name": self.name,
            "hashes": self.vocabulary.hashes.view(np.int64),
            "rarities": self.vocabulary.rarities,
            "coefficients": self.coefficients,
            "readout": self.readout.to_state(),
        }

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        hashes = state.integers("hashes", None).view(np.uint64)
        state.require(len(hashes) and (hashes[1:] > hashes[:-1]).all(), "hashes")
        rarities, readout = state.singles("rarities", len(hashes)), Readout.from_state(state.child("readout"))
        state.require(rarities.min() >= 1, "rarities")
        coefficients = state.singles("coefficients", len(hashes), len(readout.means))
        return cls(Vocabulary(hashes, rarities), coefficients, readout)


@dataclass(frozen=True, eq=False)
class VectorBasis:
    """Describes a vector by its own numbers, and by its nearness to each of some `landmarks`.

    Vectors are first moved by `centre` and divided by `radius`, as the landmarks have been. A missing number
    is taken to be at the centre.
    """

    centre: Floats
    radius: float
    landmarks: Singles

    def centred(self, vectors: Values) -> Floats:
        return np.asarray(np.nan_to_num((vectors - self.centre) / self.radius))

    def __call__(self, centred: Floats) -> Floats:
        """Rows x (numbers + landmarks). The nearness is a Gaussian kernel."""
        length = len(self.centre)
        terms = np.empty((len(centred), length + len(self.landmarks)))
        terms[:, :length] = centred
        own_squares = np.square(centred).sum(axis=1, keepdims=True)
        for rows in spans(len(centred), _ROWS_IN_CACHE):
            exponents = steady_product(centred[rows], self._rounded)
            exponents *= 2
            exponents -= own_squares[rows] + self._squares
            terms[rows, length:] = np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)
        return terms

    @lazy_property
    def _rounded(self) -> "Rounded":
        return Rounded.of(self.landmarks.T)

    @lazy_property
    def _squares(self) -> Floats:
        return np.asarray(np.square(self.landmarks, dtype=np.float64).sum(axis=1))


@dataclass(frozen=True, eq=False)
class VectorProjection(Projection):
    """A linear model of a vector's `basis`, followed by the vector's place along some `directions`.

    `coefficients` is basis x outputs, and `directions` is numbers x axes.
    """

    name = "vector"
    basis: VectorBasis
    coefficients: Floats
    readout: Readout
    directions: Floats

    @property
    def width(self) -> int:
        return self.readout.width + int(self.directions.shape[1])

    def _project(self, values: Values) -> Floats:
        centred = self.basis.centred(values)
        coefficients, directions = self._rounded
        outputs = steady_product(self.basis(centred), coefficients)
        return np.hstack([self.readout(outputs), steady_product(centred, directions)])

    @lazy_property
    def _rounded(self) -> tuple["Rounded", "Rounded"]:
        return Rounded.of(self.coefficients), Rounded.of(self.directions)

    def to_state(self) -> State:
        return {
            "name": self.name,
            "centre": self.basis.centre,
            "radius": self.basis.radius,
            "landmarks": self.basis.landmarks,
            "coefficients": self.coefficients,
            "readout": self.readout.to_state(),
            "directions": self.directions,
        }

    @classmethod
    def from_state(cls, state: StateReader) -> Self:
        centre, readout = state.floats("centre", None), Readout.from_state(state.child("readout"))
        basis = VectorBasis(
            centre, state.value("radius", float), state.singles("landmarks", None, len(centre))
        )
        state.require(basis.radius > 0, "radius")
        coefficients = state.floats("coefficients", len(centre) + len(basis.landmarks), len(readout.means))
        return cls(basis, coefficients, readout, state.floats("directions", len(centre), None))


class NoProjection(Projection):
    """Puts every row at 0, for a column that does not help."""

    name = "none"
    width = 1

    def __call__(self, values: Values) -> Floats:
        return self._project(values)

    def _project(self, values: Values) -> Floats:
        return np.zeros((len(values), 1))

    def to_state(self) -> State:
        return {"name": self.name}


def read_projection(state: StateReader) -> Projection:
    """The projection that `to_state` saved."""
    name = state.choice("name", ("words", "vector", "none"))
    if name == "none":
        return NoProjection()
    return (WordsProjection if name == "words" else VectorProjection).from_state(state)


class Rounded(NamedTuple):
    """A matrix as whole numbers, and a power of two for each column to multiply them by.

    The numbers are so small that no sum of products of two such columns is ever rounded.
    """

    whole: Floats
    units: Floats

    @classmethod
    def of(cls, matrix: NDArray[Any]) -> Self:
        bits = (53 - math.ceil(math.log2(len(matrix)))) // 2
        exponents = np.frexp(np.abs(matrix).max(axis=0))[1].clip(-900)
        units = np.ldexp(1.0, exponents - bits)
        return cls(np.rint(matrix / units), units)


def steady_product(rows: Floats, matrix: Rounded) -> Floats:
    """`rows @ matrix` to about six digits, and the same in whatever order BLAS adds it up.

    That order changes with the number of rows and of threads, so a plain product would depend on the batch.
    """
    rounded = Rounded.of(rows.T)
    product: Floats = rounded.whole.T @ matrix.whole
    product *= rounded.units[:, None]
    product *= matrix.units
    return product
