"""Predicting a Dask DataFrame lazily, partition by partition. Dask is imported only by those who pass one."""

import pickle
import sys
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from nearkin.errors import InputError
from nearkin.model.conformal import check_quantiles
from nearkin.model.predictions import quantile_names

Method = TypeVar("Method", bound=Callable[..., Any])

_NAMES = {"predict": "prediction", "predict_set": "prediction_set"}


def by_partition(method: Method) -> Method:
    """Let an estimator's method take a Dask DataFrame, and answer with a Dask Series or DataFrame."""

    @wraps(method)
    def run(estimator: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        frames = sys.modules.get("dask.dataframe")
        if frames is None or not isinstance(X, frames.DataFrame):
            return method(estimator, X, *args, **kwargs)
        from dask.delayed import delayed

        predict = partial(_predict_as_pandas, method.__name__, args, kwargs)
        # A run on no rows finds absent columns now, and does any calibration before the model is copied.
        meta = predict(frames.utils.make_meta(X), estimator)
        for_partitions = copy(estimator)
        for_partitions._sees_whole_tables = False
        shared = delayed(Parcel.open, pure=False)(Parcel(for_partitions))
        return X.map_partitions(_predict_partition, shared, predict, meta=meta)

    return cast(Method, run)


class Parcel:
    """A model on its way to the tasks that use it. One task opens it, and the others depend on that task.

    The model is part of the graph, so any scheduler can run the graph, and can restore it after losing a
    worker. Threads get the model itself. Between processes it travels as bytes, which a cluster's scheduler
    passes on without loading.
    """

    def __init__(self, model: object = None, pickled: bytes | None = None) -> None:
        self._model, self._pickled = model, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        if self._pickled is None:
            self._pickled = cloudpickle.dumps(self._model)
        return Parcel, (None, self._pickled)

    def open(self) -> Any:
        if self._model is None and self._pickled is not None:
            return pickle.loads(self._pickled)
        return self._model


def _predict_partition(
    part: Any, estimator: Any, predict: Callable[..., Any], partition_info: Any = None
) -> Any:
    try:
        return predict(part, estimator)
    except InputError as problem:
        raise InputError(f"Partition {partition_info['number']}: {problem}") from None


def _predict_as_pandas(
    method: str, args: tuple[Any, ...], kwargs: dict[str, Any], part: Any, estimator: Any
) -> Any:
    """The answer of the estimator's `method` for one partition, with the partition's index."""
    import pandas as pd

    answer = getattr(estimator, method)(part, *args, **kwargs)
    if isinstance(answer, pl.DataFrame):
        return answer.to_pandas().set_axis(part.index)
    if isinstance(answer, np.ndarray) and answer.ndim == 2:
        names = _column_names(method, estimator, [*args, *kwargs.values()])
        return pd.DataFrame(answer, index=part.index, columns=names)
    numeric = isinstance(answer, np.ndarray) and answer.dtype.kind not in "OU"
    dtype = None if numeric else object
    return pd.Series(answer, index=part.index, dtype=dtype, name=_NAMES.get(method, method))


def _column_names(method: str, estimator: Any, arguments: list[Any]) -> Any:
    """The names for a method's 2-D answer. `arguments` are those that follow the table."""
    if method == "predict_quantiles":
        return quantile_names(check_quantiles(*arguments))
    return ["prediction_low", "prediction_high"] if method == "predict_interval" else estimator.classes_
