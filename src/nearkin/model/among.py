"""Choosing, by an SQL condition, the training rows that an explanation may draw on."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.column import Column
from nearkin.errors import InputError
from nearkin.files.options import ReadOptions
from nearkin.files.where import Condition
from nearkin.model.training_table import TrainingTable


class Comparable(NamedTuple):
    """A condition, and the training rows that meet it."""

    condition: str
    rows: Ints


def rows_that_meet(condition: str, training: TrainingTable, reading: ReadOptions) -> Comparable:
    """The condition may name what the model keeps: used columns, the target and the ID.

    `reading` says only how the user spells an option.
    """
    if not isinstance(condition, str):
        raise InputError(
            f"among is {condition!r}. Give an SQL condition as text, such as \"city = 'Leeds'\"."
        )
    features = {
        column.name: (column, feature.values)
        for column, feature in zip(training.schema.used, training.rows.features, strict=True)
        if not column.private and not column.length
    }
    others = {training.target.name: training.target.decode(training.rows.target)}
    if training.ids is not None:
        others[training.ids.name] = training.ids
    names = list(others | features)
    untestable = {
        column.name: _why_untestable(column, reading)
        for column in training.schema.columns
        if column.name not in names
    }
    parsed = Condition(condition, names, reading, "among", untestable)

    def cells(name: str) -> pl.Series:
        if name not in features:
            return others[name]
        column, values = features[name]
        return column.decode(values)

    tested = pl.DataFrame({name: cells(name) for name in parsed.columns.values()})
    rows = np.flatnonzero(parsed.holds(tested, len(training.rows)).to_numpy())
    if not len(rows):
        raise InputError(f"No training row meets {parsed.shown}. Check the values it names.")
    return Comparable(condition, rows)


def _why_untestable(column: Column, reading: ReadOptions) -> str:
    """Why a condition cannot name this column of the training table, and what to do."""
    if column.kind == "vector":
        return f"Column {column.name!r} holds vectors, which a condition cannot test. Name another column."
    if column.used:
        option = f"kinds={{{column.name!r}: 'words'}}"
        if reading.from_shell:
            option = reading.option("kind", f"{column.name}=words")
        return f"The model does not keep the text of {column.name!r}. To test it, train with {option}."
    return (
        f"The model does not use {column.name!r}, and so keeps none of its cells. To test it, train with it "
        "as a feature or as the ID."
    )
