"""The lasting part of an index file: the rows, their numbers, the metric and the settings."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin import __version__, container
from nearkin.arrays import Floats, Matrix, finite_matrix, is_sparse
from nearkin.container import FileKind
from nearkin.errors import InputError
from nearkin.search.engines.choice import METHOD_NAMES
from nearkin.search.goal import check_recall
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.registry import make_metric, standard_name
from nearkin.search.metrics.transformed import Mahalanobis
from nearkin.search.numbering import Numbering
from nearkin.search.saving import derived
from nearkin.search.segments import Segment, Segments
from nearkin.state import State, StateReader
from nearkin.threads import FORK_GUARD, check_jobs

INDEX_FILE = FileKind(
    key="nearkin-index",
    version=1,
    mapped=True,
    noun="index",
    made_by="`index.save`",
    remedy="build it afresh",
)

_BULK_FROM_BYTES = 1 << 20  # a smaller array is checked in under a millisecond
_PARAMETER_DIMENSIONS = {"p": (1,), "w": (1,), "V": (1, 2), "VI": (2,)}
_SAVED_AS_POINTS = ("cosine", "correlation", "haversine")  # whose given rows an index does not as a rule keep
_MOST_NUMBERS = 1 << 62


class IndexSettings(NamedTuple):
    """What an index is besides its rows. `metric` is a name, or None for a function or an object."""

    metric: str | None
    parameters: dict[str, Floats]
    n_columns: int
    column_names: tuple[str, ...]
    sparse: bool
    method: str
    n_jobs: int | None
    recall: float | None


def write_index(path: str | Path, settings: IndexSettings, segments: Segments) -> None:
    """Save a snapshot that has been compacted."""
    if settings.metric is None:
        raise InputError(
            "This index measures by a function or an object, and an index file holds no code. "
            "Give the metric by name, or pickle the index."
        )
    name, numbering = standard_name(settings.metric), segments.numbering
    segment = segments.whole(settings.n_jobs)
    state = {
        "written_by": __version__,
        "metric": _metric_state(name, settings.parameters, segment.metric),
        "settings": {"method": settings.method, "n_jobs": settings.n_jobs, "recall": settings.recall},
        "columns": settings.n_columns,
        "next_number": numbering.next_number,
    }
    if settings.column_names:
        state["column_names"] = list(settings.column_names)
    if not numbering.is_plain:
        state["numbers"] = numbering.live_numbers()
    if segment.has_given_rows:
        rows = segment.given_rows()
        rows = rows if numbering.n_rows else rows[:0]
        state |= {"sparse_rows": _sparse_state(rows)} if is_sparse(rows) else {"rows": rows}
    if _has_points(name, segment.metric):
        points = segment.vectors()[: numbering.n_rows]
        segment.metric.as_queries(points[:1])  # refuses rows that could never be searched
        state["points"] = points
    if numbering.n_rows:
        state["derived"] = derived.to_state(segment, settings.n_jobs)
    description, arrays = container.taken_apart(state)
    bulk = [key for key, array in arrays.items() if array.nbytes >= _BULK_FROM_BYTES and key != "numbers"]
    container.write(path, INDEX_FILE, description, arrays, bulk)


def read_index(path: str | Path, verify: bool) -> tuple[IndexSettings, Segments]:
    """Map a file of this format or an earlier one, and check all that it holds."""
    _, description, arrays = container.read(path, INDEX_FILE, verify_bulk=verify)
    with container.refusing_malformed(path, INDEX_FILE):
        state = StateReader(container.put_together(description, arrays))
        settings = _settings(state)
        segment, n_rows = _segment(state, settings)
        if n_rows and state.has("derived"):
            derived.restore(state.child("derived"), segment, settings.n_jobs)
        return settings, Segments([segment], _numbering(state, n_rows))


def _has_points(name: str, metric: Metric) -> bool:
    """Whether the prepared rows are saved. Preparing them again would need the given rows, and a copy."""
    return name in _SAVED_AS_POINTS and not metric.keeps_values


def _metric_state(name: str, parameters: dict[str, Floats], metric: Metric) -> State:
    state: State = {"name": name, **parameters}
    if isinstance(metric, Mahalanobis) and not metric.learned:
        state["centre"] = metric.centre
    return state


def _sparse_state(rows: Any) -> State:
    return {"starts": rows.indptr, "columns": rows.indices, "values": rows.data}


def _settings(state: StateReader) -> IndexSettings:
    metric, saved = state.child("metric"), state.child("settings")
    parameters = {
        name: np.array(metric.array(name, np.float64, dimensions=dimensions))
        for name, dimensions in _PARAMETER_DIMENSIONS.items()
        if metric.has(name)
    }
    method = saved.value("method", str)
    return IndexSettings(
        metric=metric.value("name", str),
        parameters=parameters,
        n_columns=state.integer("columns", low=1),
        column_names=tuple(state.values("column_names", str)) if state.has("column_names") else (),
        sparse=state.has("sparse_rows"),
        method=method if method in METHOD_NAMES else "auto",  # every method gives the same answers
        n_jobs=check_jobs(saved.value("n_jobs", int)) if saved.has("n_jobs") else None,
        recall=check_recall(saved.value("recall", float)) if saved.has("recall") else None,
    )


def _unprepared_metric(state: StateReader, settings: IndexSettings) -> Metric:
    parameters: State = dict(settings.parameters)
    if "p" in parameters:
        parameters["p"] = parameters["p"].item()
    metric = make_metric(state.value("name", str), sparse=settings.sparse, **parameters)
    if isinstance(metric, Mahalanobis) and not metric.learned:
        metric.centre = state.floats("centre", settings.n_columns)
    return metric


def _segment(state: StateReader, settings: IndexSettings) -> tuple[Segment, int]:
    """The rows as a segment, and how many were saved. If none were, it has a row of zeros to be hidden."""
    metric = _unprepared_metric(state.child("metric"), settings)
    method, n_jobs, width = settings.method, settings.n_jobs, settings.n_columns
    if not _has_points(state.child("metric").value("name", str), metric):
        rows = (
            _sparse_rows(state.child("sparse_rows"), width) if settings.sparse else _dense_rows(state, width)
        )
        n_rows = int(rows.shape[0])
        if not n_rows:
            rows = type(rows)((1, width)) if settings.sparse else np.zeros((1, width), rows.dtype)
        return Segment.of(rows, metric, method, True, n_jobs), n_rows

    points = state.array("points", np.float64, dimensions=(2,))
    state.require(width <= points.shape[1], "columns")
    zeros = Segment.of(np.zeros((1, width)), metric, method, state.has("rows"), n_jobs)
    state.require(points.shape[1] == zeros.vectors().shape[1], "points")
    if not len(points):
        return zeros, 0
    state.require(finite_matrix(points, "points", copy=False, n_jobs=n_jobs)[1] < 1.001, "points")
    rows = _dense_rows(state, width) if state.has("rows") else None
    state.require(rows is None or len(rows) == len(points), "rows")
    return Segment(metric, points, rows, method), len(points)


def _dense_rows(state: StateReader, width: int) -> Matrix:
    rows = state.array("rows", dimensions=(2,))
    state.require(rows.shape[1] == width, "rows")
    return rows


def _sparse_rows(state: StateReader, width: int) -> Any:
    with FORK_GUARD:
        from scipy.sparse import csr_array

    values = state.floats("values", None)
    columns = state.integers("columns", len(values), 0, width - 1)
    starts = state.integers("starts", None, 0, len(values))
    ascend = len(starts) and starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all()
    state.require(ascend, "starts")
    return csr_array((values, columns, starts), shape=(len(starts) - 1, width))


def _numbering(state: StateReader, n_rows: int) -> Numbering:
    next_number = state.integer("next_number", max(n_rows, 1), _MOST_NUMBERS)
    if not state.has("numbers"):
        state.require(next_number == n_rows, "next_number")
        return Numbering(n_rows)
    numbers = state.integers("numbers", n_rows, 0, next_number - 1)
    state.require((numbers[1:] > numbers[:-1]).all(), "numbers")
    if not n_rows:
        return Numbering.of(np.array([next_number - 1]), next_number).without(np.array([0]))
    return Numbering.of(numbers, next_number)
