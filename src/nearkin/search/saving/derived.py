"""The optional part of an index file: the tree, and any form of the rows that only it needs.

Its form changes with the code. It is marked with a hash of the code that wrote it, and any other code passes
over it and builds a tree of its own. Code that does use it checks every position first.
"""

import hashlib
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import cast

import numpy as np

from nearkin import __version__
from nearkin.arrays import Matrix, finite_matrix
from nearkin.search.engines.choice import Engines
from nearkin.search.engines.lifted import Lifting
from nearkin.search.metrics.inner_product import InnerProduct
from nearkin.search.metrics.minkowski import Minkowski
from nearkin.search.segments import Segment
from nearkin.search.unique_rows import UniqueRows
from nearkin.state import State, StateReader
from nearkin.threads import FORK_GUARD


@cache
def code_hash() -> str:
    """Names the code that decides what a tree's arrays mean."""
    search = Path(__file__).parents[1]
    digest = hashlib.sha256(__version__.encode())
    for folder in ("engines", "metrics", "saving"):
        for source in sorted((search / folder).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def to_state(segment: Segment, n_jobs: int | None) -> State | None:
    """The segment's tree, which is built now if that is slow; or None if it has none worth saving."""
    metric = segment.metric
    # Rows that are transformed on loading may come out differently on another machine.
    if not isinstance(metric, Minkowski | InnerProduct) or not (metric.keeps_values or metric.stateless):
        return None
    unique, engines = segment.searchable()
    engines.build_for_saving(n_jobs)
    state: State = {"code": code_hash()}
    if unique.has_duplicates:
        state["unique"] = {"vectors": np.asarray(unique.vectors), "of_row": unique.of_row}
    if engines.lifted is not None:
        state["lifting"] = engines.lifted.lifting._asdict()
        engines = cast(Engines, engines.lifted.euclidean)
    if engines.tree is None:
        return None
    state["tree"] = _saved_trees().to_state(engines.tree)
    return state if state["tree"] is not None else None


def restore(state: StateReader, segment: Segment, n_jobs: int | None) -> None:
    """Give a segment that has just been loaded its saved tree, if this code wrote that."""
    if state.value("code", str) != code_hash():
        return
    vectors, metric = segment.vectors(), segment.metric
    unique = (
        _unique_rows(state.child("unique"), vectors, n_jobs) if state.has("unique") else UniqueRows(vectors)
    )
    engines = segment.group_as(unique)
    if isinstance(metric, InnerProduct):
        engines = engines.search_by_lifting(metric, _lifting(state.child("lifting"), unique.vectors, n_jobs))
    state.require(isinstance(engines.metric, Minkowski), "tree")
    engines.tree = _saved_trees().from_state(state.child("tree"), engines.metric, engines.vectors)


def _unique_rows(state: StateReader, rows: Matrix, n_jobs: int | None) -> UniqueRows:
    vectors = _finite_rows(state, "vectors", rows, n_jobs)
    state.require(vectors.shape[1] == rows.shape[1], "vectors")
    of_row = state.integers("of_row", len(rows), 0, len(vectors) - 1)
    # Unique rows are numbered in the order of their first rows, and each has one.
    highest_so_far = np.maximum.accumulate(of_row)
    in_order = np.diff(highest_so_far, prepend=-1).max() == 1 and highest_so_far[-1] == len(vectors) - 1
    state.require(in_order, "of_row")
    return UniqueRows(vectors, of_row)


def _lifting(state: StateReader, rows: Matrix, n_jobs: int | None) -> Lifting:
    points = _finite_rows(state, "points", rows, n_jobs)
    lifting = Lifting(points, state.value("length", float))
    state.require(len(points) == len(rows) and points.shape[1] > rows.shape[1], "points")
    state.require(1 <= lifting.length <= 2 * points.shape[1], "length")
    return lifting


def _finite_rows(state: StateReader, name: str, like: Matrix, n_jobs: int | None) -> Matrix:
    rows = state.array(name, like.dtype, dimensions=(2,))
    finite_matrix(rows, name, copy=False, n_jobs=n_jobs)
    return rows


def _saved_trees() -> ModuleType:
    with FORK_GUARD:
        from nearkin.search.engines.tree import saved

    return saved
