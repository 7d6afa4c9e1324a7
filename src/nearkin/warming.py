"""`warm_up`: compiling and loading kernels ahead of the first request."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.search import Index
from nearkin.search.compiler import using_kernels
from nearkin.threads import FORK_GUARD

_SAMPLE_ROWS = 2048
_NARROW, _WIDE = 3, 32


def warm_up(model: Any = None) -> None:
    """Compile and load now what a model will search with, so that no request is slower for it.

    What is compiled stays in the cache, for later processes on this machine. Call it before a server forks
    its workers, and they share what it has built.

    Parameters
    ----------
    model : Index, fitted model, or None
        Or anything that holds some, such as a `Pipeline`, a fitted `GridSearchCV`, an ensemble or a list.
        None stands for Euclidean and Manhattan searches of float32 and float64 rows.

    Examples
    --------
    >>> warm_up(Index([[0.0], [3.0], [7.0]]))
    """
    with using_kernels():
        _warm_duplicates()
        if model is None:
            _warm_common_searches()
        elif isinstance(model, Index):
            model._warm_up(counts=True, pairs=True)
        elif hasattr(model, "_warm_up"):
            model._warm_up()
        else:
            _warm_held_models(model)


def _warm_held_models(holder: Any) -> None:
    """Warm the fitted models inside a pipeline, a search for parameters, an ensemble or the like."""
    with FORK_GUARD:
        from sklearn.exceptions import NotFittedError

    models, n_warmed = list(_held_models(holder, set())), 0
    for model in models:
        with suppress(NotFittedError):  # one that is only there to be cloned
            warm_up(model)
            n_warmed += 1
    name = type(holder).__name__
    if not models:
        raise InputError(
            f"This {name} cannot be warmed. Give an Index or a nearkin model, or something that holds one."
        )
    if not n_warmed:
        raise NotFittedError(
            f"This {name} holds no fitted nearkin model. Fit it, with refit=True if it is a search."
        )


def _held_models(value: Any, seen: set[int]) -> Iterator[Any]:
    """Our models in a value, at any depth of collections and of objects that fit or predict."""
    if id(value) in seen:
        return
    if hasattr(type(value), "_warm_up"):
        seen.add(id(value))
        yield value
    elif parts := _parts_of(value):
        seen.add(id(value))
        for part in parts:
            yield from _held_models(part, seen)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    is_estimator = any(hasattr(type(value), method) for method in ("fit", "predict", "predict_proba"))
    return list(getattr(value, "__dict__", {}).values()) if is_estimator else []


def _warm_common_searches() -> None:
    rng = np.random.default_rng(0)
    for metric, dtype, width in product(
        ("euclidean", "manhattan"), (np.float32, np.float64), (_NARROW, _WIDE)
    ):
        rows = rng.normal(size=(_SAMPLE_ROWS, width)).astype(dtype)
        Index(rows, metric)._warm_up()


def _warm_duplicates() -> None:
    """Any batch of queries may repeat itself, and duplicates are grouped by kernels of their own."""
    for dtype in np.float32, np.float64:
        copies = np.zeros((_SAMPLE_ROWS, 1), dtype)
        Index(copies, method="scan").query(copies)
