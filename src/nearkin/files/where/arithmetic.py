"""Arithmetic on the columns of a condition: exact for whole numbers and decimals, and otherwise in floats.

polars lets whole numbers wrap round, and its releases differ on decimals, remainders and halves.
"""

import operator
from collections.abc import Callable
from decimal import Decimal

import polars as pl

from nearkin.files.where.syntax import MOST_DIGITS, ConditionError

_LARGEST_WHOLE = 10.0**MOST_DIGITS  # just within 128 bits
_SAFE_IN_64_BITS = 2**31  # no sum of such numbers overflows


def is_exact(values: pl.Series) -> bool:
    return values.dtype.is_integer() or values.dtype.is_decimal() or values.dtype == pl.Boolean


def is_number(values: pl.Series) -> bool:
    return is_exact(values) or values.dtype.is_float()


def widened(values: pl.Series) -> pl.Series:
    """Whole numbers in a type in which they can be negated and summed; short floats as they are written."""
    if values.dtype.is_integer():
        is_small = (values.cast(pl.Float64).abs() < _SAFE_IN_64_BITS).all()
        return values.cast(pl.Int64 if is_small else pl.Int128)
    is_short = values.dtype.is_float() and values.dtype != pl.Float64
    return values.cast(pl.Float32).cast(pl.String).cast(pl.Float64) if is_short else values


def calculate(a: pl.Series, sign: str, b: pl.Series) -> pl.Series:
    """Apply `+`, `-`, `*`, `/` or `%`. Division by zero gives a gap."""
    apply = _OPERATORS[sign]
    if sign == "/" or not (is_exact(a) and is_exact(b)):
        return apply(_floats(a), _floats(b))
    roughly = apply(a.cast(pl.Float64), b.cast(pl.Float64))
    scale = _scale(a) + _scale(b) if sign == "*" else max(_scale(a), _scale(b))
    if not all(_fits(values, scale) for values in (a, b, roughly)):
        if not scale:
            raise ConditionError(f"its arithmetic reaches whole numbers of over {MOST_DIGITS} digits")
        return apply(_floats(a), _floats(b))
    units = apply(_units(a), _units(b)) if sign == "*" else apply(_units(a, scale), _units(b, scale))
    if not scale:
        return widened(units)
    return units.cast(pl.Decimal(MOST_DIGITS, 0)) * pl.Series([Decimal(1).scaleb(-scale)])


def comparable(a: pl.Series, b: pl.Series) -> list[pl.Series]:
    """Two columns of numbers as whole numbers, or else as floats, that compare as they do."""
    scale = max(_scale(a), _scale(b))
    if all(is_exact(values) and _fits(values, scale) for values in (a, b)):
        return [_units(a, scale), _units(b, scale)]
    return [_floats(a), _floats(b)]


def _remainder(a: pl.Series, b: pl.Series) -> pl.Series:
    """With the sign of `a`, as in SQL and SAS."""
    size = a.abs() % _without_zeros(b).abs()
    return size.zip_with(a >= 0, size - size - size)


def _rounded(values: pl.Series, places: pl.Series | None = None) -> pl.Series:
    """Halves go to the even neighbour."""
    if places is not None and not (places.dtype.is_integer() and places.is_between(0, 22).all()):
        raise ConditionError("ROUND takes from 0 to 22 decimal places")
    if values.dtype.is_integer():
        return values
    decimals = 0 if places is None else places.max() or 0
    factor = pl.Series([10**decimals], dtype=pl.Int128).new_from_index(0, len(values))  # type: ignore[operator]
    scaled = _floats(calculate(values, "*", factor))
    whole = ((scaled / 2).round() * 2).zip_with(scaled - scaled.floor() == 0.5, scaled.round())
    return whole / _floats(factor)


def _power(base: pl.Series, exponent: pl.Series) -> pl.Series:
    return _floats(base) ** _floats(exponent)


_OPERATORS: dict[str, Callable[[pl.Series, pl.Series], pl.Series]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / _without_zeros(b),
    "%": _remainder,
}

FUNCTIONS: dict[tuple[str, int], Callable[..., pl.Series]] = {
    ("MOD", 2): lambda a, b: calculate(a, "%", b),
    ("POW", 2): _power,
    ("POWER", 2): _power,
    ("ROUND", 1): _rounded,
    ("ROUND", 2): _rounded,
}
"""The functions of SQL that are worked out here, by name and number of arguments."""


def _scale(values: pl.Series) -> int:
    """The number of digits after the point of a decimal column; 0 for any other."""
    return getattr(values.dtype, "scale", 0)


def _fits(values: pl.Series, scale: int) -> bool:
    """Whether 128 bits hold the values with so many digits after the point."""
    return scale < MOST_DIGITS and not (values.cast(pl.Float64).abs() > _LARGEST_WHOLE / 10**scale).any()


def _units(values: pl.Series, scale: int = 0) -> pl.Series:
    """Exact numbers as counts of their last digit, after padding them to `scale` digits after the point."""
    units, padding = values.to_physical().cast(pl.Int128), scale - _scale(values)
    return units * pl.Series([10**padding], dtype=pl.Int128) if padding > 0 else units


def _floats(values: pl.Series) -> pl.Series:
    """The nearest floats, which a decimal reaches only by way of its text."""
    return (values.cast(pl.String) if values.dtype.is_decimal() else values).cast(pl.Float64)


def _without_zeros(values: pl.Series) -> pl.Series:
    return values.zip_with(values != 0, values.clear(len(values)))
