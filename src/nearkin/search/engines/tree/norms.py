"""The Minkowski norms, as the parameter that kernels are compiled for.

A norm's *total* is what it accumulates over the columns, before the root. Every norm has these steps:

- `add` adds one column's differences to running totals, in float32 for screening.
- `terms` gives what differences contribute, `merge` combines two totals, and `root` turns a total into a
  distance. In float64 they are the formula of `minkowski.Minkowski`.
- `power` is the inverse of `root`.
- `bounds` is the triangle inequality. From the totals to some points, it gives the least and the most that
  they can be once the points have moved by a total of `error`. `widened` is at least that most for one total.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from nearkin.search.compiler import with_steps
from nearkin.search.compiler.simd import (
    Vector,
    choose,
    convert,
    higher,
    lower,
    magnitude,
    multiply_add,
    raised,
    reinterpret,
    square_root,
)

_MANTISSA = 1 << 23
_BOW = 0.3466 / _MANTISSA  # log2(1 + f) is within 0.008 of f + 0.3466 f (1 - f) on [0, 1]
_ROOTS_UPWARDS = 1.07  # the bits of a float are at most 0.087 of an octave below its logarithm
_ERROR_SHARE = 0.02  # the `t` of `AnyPower.widened`, which is tight if a point moves by this share


@with_steps
class Euclidean(NamedTuple):
    """The root of the sum of squared differences."""

    p: float = 2.0

    def add(self, totals: Vector, differences: Vector) -> Vector:
        return multiply_add(differences, differences, totals)

    def merge(self, totals: Vector, others: Vector) -> Vector:
        return totals + others

    def terms(self, differences: Vector) -> Vector:
        return differences * differences

    def root(self, total: float) -> float:
        return math.sqrt(total)

    def power(self, distance: float) -> float:
        return distance * distance

    def bounds(self, totals: Vector, error: np.float32) -> tuple[Vector, Vector]:
        distances, moved = square_root(totals), np.sqrt(error)
        least, most = higher(distances - moved, 0), distances + moved
        return least * least, most * most

    def widened(self, total: np.float32, error: np.float32) -> np.float32:
        most: np.float32 = np.sqrt(total) + np.sqrt(error)
        return most * most


@with_steps
class Manhattan(NamedTuple):
    """The sum of absolute differences."""

    p: float = 1.0

    def add(self, totals: Vector, differences: Vector) -> Vector:
        return totals + magnitude(differences)

    def merge(self, totals: Vector, others: Vector) -> Vector:
        return totals + others

    def terms(self, differences: Vector) -> Vector:
        return magnitude(differences)

    def root(self, total: float) -> float:
        return total

    def power(self, distance: float) -> float:
        return distance

    def bounds(self, totals: Vector, error: np.float32) -> tuple[Vector, Vector]:
        return totals - error, totals + error

    def widened(self, total: np.float32, error: np.float32) -> np.float32:
        return total + error


@with_steps
class Chebyshev(NamedTuple):
    """The largest absolute difference."""

    p: float = math.inf

    def add(self, totals: Vector, differences: Vector) -> Vector:
        return higher(totals, magnitude(differences))

    def merge(self, totals: Vector, others: Vector) -> Vector:
        return higher(totals, others)

    def terms(self, differences: Vector) -> Vector:
        return magnitude(differences)

    def root(self, total: float) -> float:
        return total

    def power(self, distance: float) -> float:
        return distance

    def bounds(self, totals: Vector, error: np.float32) -> tuple[Vector, Vector]:
        return totals - error, totals + error

    def widened(self, total: np.float32, error: np.float32) -> np.float32:
        return total + error


@with_steps
class AnyPower(NamedTuple):
    """The `p`-th root of the sum of absolute differences to the power `p`."""

    p: float
    total_weight: float  # see `widened`
    error_weight: float

    def add(self, totals: Vector, differences: Vector) -> Vector:
        """Raises to the power `p` through the bits of a float, which are nearly its logarithm."""
        bits = reinterpret(magnitude(differences), np.int32)
        fraction = convert(bits & (_MANTISSA - 1), np.float32)
        logarithm = convert(bits - 127 * _MANTISSA, np.float32) - fraction * (fraction - _MANTISSA) * _BOW
        scaled = lower(higher(logarithm * self.p, -126.0 * _MANTISSA), 128.0 * _MANTISSA)
        fraction = convert(convert(scaled, np.int32) & (_MANTISSA - 1), np.float32)
        bits = convert(scaled + fraction * (fraction - _MANTISSA) * _BOW, np.int32) + 127 * _MANTISSA
        return totals + reinterpret(bits, np.float32)

    def merge(self, totals: Vector, others: Vector) -> Vector:
        return totals + others

    def terms(self, differences: Vector) -> Vector:
        return raised(magnitude(differences), self.p)

    def root(self, total: float) -> float:
        return math.pow(total, 1 / self.p)

    def power(self, distance: float) -> float:
        return math.pow(distance, self.p)

    def bounds(self, totals: Vector, error: np.float32) -> tuple[Vector, Vector]:
        """Takes no root, which is slow. Let `x` be at least `p * (error / total) ** (1 / p)`.

        Moving multiplies a total by at least `1 - x` and, if `x <= 1`, by at most `1 + x + x**2`.
        """
        logarithms = convert(reinterpret(totals, np.int32) - np.float32(error).view(np.int32), np.float32)
        of_roots = higher(lower(logarithms * (-1 / self.p), 0), -126.0 * _MANTISSA)
        roots = reinterpret(convert(of_roots, np.int32) + 127 * _MANTISSA, np.float32)
        x = roots * (self.p * _ROOTS_UPWARDS)
        by_convexity = totals * self.total_weight + error * self.error_weight
        return totals - totals * x, choose(totals + totals * (x + x * x), by_convexity, x <= 1)

    def widened(self, total: np.float32, error: np.float32) -> np.float32:
        """By convexity, `(a + b)**p <= a**p / (1 - t)**(p - 1) + b**p / t**(p - 1)` for any share `t`."""
        return np.float32(total * self.total_weight + error * self.error_weight)


Norm: TypeAlias = Euclidean | Manhattan | Chebyshev | AnyPower


def norm_for(p: float) -> Norm:
    """The quickest norm that has this power."""
    common: dict[float, Norm] = {2: Euclidean(), 1: Manhattan(), math.inf: Chebyshev()}
    return common.get(p) or AnyPower(float(p), (1 - _ERROR_SHARE) ** (1 - p), _ERROR_SHARE ** (1 - p))


def relative_error(norm: Norm, width: int) -> float:
    """A bound on the relative error of a distance that `add` accumulates over `width` columns."""
    # Scaling, a difference, a product and each addition round by about 2**-24. The rest is room for storing
    # limits, and for ties.
    rounding = (width + 16) * 2.0**-23
    # The logarithm and its inverse are each within 0.008 of an octave, and 2**0.016 < 1.012.
    return rounding + 0.012 if isinstance(norm, AnyPower) else rounding
