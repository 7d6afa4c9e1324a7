"""Checking an estimator's parameters and data. The search itself checks that numbers are finite."""

import sys
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import validate_data

from nearkin.arrays import Bools, Floats, Ints, check_convertible
from nearkin.errors import InputError
from nearkin.vote import KERNELS
from nearkin.vote.counts import MOST_OBSERVATIONS

DENSITY_KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")

_Check = tuple[Callable[[Any], bool], str]

# The built-in types come first because testing for an abstract class takes ten times as long.
_WHOLE = (int, Integral)
_REAL = (int, float, Real)


def _one_of(*names: str) -> _Check:
    return lambda value: isinstance(value, str) and value in names, " or ".join(map(repr, names))


def _weighs_classes(value: Any) -> bool:
    return value is None or isinstance(value, dict) or (isinstance(value, str) and value == "balanced")


_COUNT: _Check = (lambda value: isinstance(value, _WHOLE) and int(value) >= 1, "a whole number from 1")
_FLAG: _Check = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_CHECKS: dict[str, _Check] = {
    "add_indicator": _FLAG,
    "algorithm": _one_of("auto", "ball_tree", "kd_tree", "brute"),
    "class_weight": (
        lambda value: all(map(_weighs_classes, value if isinstance(value, list) else [value])),
        "'balanced', a dict of weights by class, a list of dicts for several outputs, or None",
    ),
    "contamination": (
        lambda value: _one_of("auto")[0](value) or (isinstance(value, _REAL) and 0 < float(value) <= 0.5),
        "'auto' or a share above 0 and up to 0.5",
    ),
    "copy": _FLAG,
    "keep_empty_features": _FLAG,
    "leaf_size": _COUNT,
    "max_neighbors": _COUNT,
    "metric": (
        lambda value: isinstance(value, (str, DistanceMetric)) or callable(value),
        "a name or a function",
    ),
    "metric_params": (lambda value: value is None or isinstance(value, dict), "a dict or None"),
    "mode": _one_of("distance", "connectivity"),
    "n_neighbors": (lambda value: value is None or _COUNT[0](value), _COUNT[1]),
    "novelty": _FLAG,
    "p": (lambda value: value is None or (isinstance(value, _REAL) and float(value) > 0), "a number above 0"),
    "radius": (
        lambda value: value is None or (isinstance(value, _REAL) and float(value) >= 0),
        "a number from 0",
    ),
    "recall": (
        lambda value: value is None or (isinstance(value, _REAL) and 0 < float(value) <= 1),
        "a number above 0 and at most 1, or None",
    ),
    "tie_break": _one_of("first", "nearest"),
    "weights": (
        lambda value: value is None or callable(value) or _one_of(*KERNELS)[0](value),
        f"a function or one of {', '.join(KERNELS)}",
    ),
}


class ParameterError(InputError, TypeError):
    """Like scikit-learn's own, it can be caught as a ValueError or a TypeError."""


def check_parameters(estimator: Any) -> None:
    """Refuse a constructor argument of the wrong kind, in scikit-learn's words."""
    parameters = vars(estimator).copy()  # another thread may set attributes meanwhile
    for name, value in parameters.items():
        if name in _CHECKS and not _CHECKS[name][0](value):
            expected = _CHECKS[name][1]
            if name == "n_neighbors" and "max_neighbors" in parameters:
                if isinstance(value, str) and value == "auto":
                    continue
                expected += " or 'auto'"
            raise ParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {expected}. "
                f"Got {value!r} instead."
            )


def check_features(estimator: Any, X: Any, *, reset: bool, sparse: bool = True) -> Any:
    """`X` as an array of numbers or a CSR matrix. Its columns are recorded if `reset`, or must match.

    Input that is plainly valid skips `validate_data`, which takes longer than a one-row search.
    """
    names = vars(estimator).get("feature_names_in_")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if type(X) is np.ndarray or type(X) is list:
        names_agree = names is None
    else:
        check_convertible(X)
        names_agree = not reset and names is not None and list(getattr(X, "columns", ())) == names.tolist()
    if names_agree:  # One-row shortcut.
        array = X.to_numpy() if hasattr(X, "to_numpy") else np.asarray(X)
        if array.ndim == 2 and array.dtype.kind in "fiub":
            if reset and array.size:
                estimator.n_features_in_ = array.shape[1]
                return array
            if not reset and array.shape[1] == estimator.n_features_in_:
                return array
    if issparse(X) and estimator.metric == "precomputed" and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of explicit zeros. "
            "Build the graph in CSR format."
        )
    return validate_data(
        estimator,
        with_visible_names(X),
        reset=reset,
        accept_sparse=sparse and "csr",
        ensure_all_finite=False,
        ensure_min_samples=int(reset),
    )


def with_visible_names(X: Any) -> Any:
    """`X`, in a form whose column names scikit-learn finds, so that it refuses columns in another order."""
    polars = sys.modules.get("polars")
    return _polars_with_names()(X) if polars and isinstance(X, polars.DataFrame) else X


@cache
def _polars_with_names() -> type:
    import polars as pl

    class PolarsWithNames(pl.DataFrame):
        """Older scikit-learn asks for names by the interchange protocol, which polars 2 lacks."""

        def __dataframe__(self, *_: Any, **__: Any) -> Any:
            return SimpleNamespace(column_names=lambda: self.columns)

    return PolarsWithNames


def check_targets(estimator: Any, y: Any, n_rows: int) -> NDArray[Any]:
    """`y` as an array of one or two dimensions, with a value in every cell."""
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    check_convertible(y)
    if issparse(y):
        y = y.toarray()
    targets = np.asarray(y)
    if targets.ndim not in (1, 2) or not targets.size or targets.dtype.kind == "c":
        raise InputError(
            f"y is {targets.dtype} of shape {targets.shape}. Give a label or a real number for each row, "
            "or a column of them for each output."
        )
    if len(targets) != n_rows:
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(targets)}]. "
            "Give one row of y for each row of X."
        )
    if targets.dtype.kind in "iub" and type(y) is np.ndarray:  # no value can be missing
        return targets
    # NumPy spells a NaN in a list of strings as "nan", so such a list is checked as it was given.
    spelled = targets.dtype.kind in "US" and not isinstance(y, np.ndarray)
    missing = _missing(np.array(y, dtype=object) if spelled else targets)
    if np.ma.is_masked(y):
        missing |= y.mask
    if missing.any():
        cell = tuple(np.argwhere(missing)[0])
        raise InputError(
            f"Input y contains NaN, infinity or a missing value at row {cell[0]} (counting from 0). "
            "Fill in or drop that row."
        )
    if targets.dtype.kind == "O" and all(isinstance(cell, Real | np.bool_) for cell in targets.flat):
        return np.array(targets.tolist())  # as from a data frame with both integer and Boolean columns
    return targets


def _missing(targets: NDArray[Any]) -> Bools:
    """Which targets are missing or infinite."""
    if targets.dtype.kind in "fmM":
        return np.asarray(~np.isfinite(targets))
    if targets.dtype.kind in "OT" and any(map(_is_missing_or_infinite, set(targets.ravel().tolist()))):
        return np.asarray(np.vectorize(_is_missing_or_infinite, otypes=[bool])(targets.astype(object)))
    return np.zeros(targets.shape, dtype=bool)


def _is_missing_or_infinite(value: Any) -> bool:
    # A comparison with pandas.NA gives NA again, which is neither True nor False.
    return value is None or (value == value) not in {True} or value in (np.inf, -np.inf)


def check_weights(given: Any, n_rows: int, name: str) -> Floats | None:
    """A finite number from 0 for each row, in a new array. One number stands for all rows."""
    if given is None:
        return None
    check_convertible(given)
    try:
        weights = np.ma.filled(np.ma.array(given, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not numeric ({error}). Give finite numbers from 0.") from error
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"{name} has shape {weights.shape}. Give one number for each of the {n_rows} rows.")
    weights = np.full(n_rows, weights)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"{name} is {weights[row]} at row {row} (counting from 0). Give finite numbers from 0."
        )
    return weights


def check_counts(given: Any, n_rows: int, counted_before: int) -> Ints | None:
    """A whole number from 0 for each row, in a new array. `counted_before` is the earlier rows' total."""
    counts = check_weights(given, n_rows, "counts")
    if counts is None:
        return None
    fractional = counts % 1 != 0
    if fractional.any():
        row = int(fractional.argmax())
        raise InputError(
            f"counts is {counts[row]} at row {row} (counting from 0). Give whole numbers, or use vote_weight."
        )
    if counts.max() > MOST_OBSERVATIONS or counted_before + counts.sum() > MOST_OBSERVATIONS:
        raise InputError(
            f"The counts add up to over {MOST_OBSERVATIONS:,}. Scale them down, or use vote_weight."
        )
    return counts.astype(np.intp)
