"""The column to predict: the task that it implies, its classes, and its values as numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.columns.cells import Spellings, as_labels, as_text, is_text
from nearkin.columns.column import AS_ASKED, GAP, UNSEEN, Column, Values
from nearkin.columns.dataframes import InputTable
from nearkin.columns.encoding import encode_columns, quantities
from nearkin.columns.infer import category_spellings
from nearkin.columns.notation import Notation
from nearkin.columns.schema import Schema
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.names import match_key, tidy
from nearkin.state import State, StateReader

TASKS = ("classification", "regression")
MOST_CLASSES = 2_000
_MOST_NUMBERED_CLASSES = 20
_LARGEST_TARGET = 1e75  # the interval of an RMSE takes fourth powers
_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_LABEL_TYPES = {str(dtype): dtype for dtype in (pl.String, pl.Boolean, pl.Float32, pl.Float64, *_INTEGERS)}


@dataclass(frozen=True, eq=False)
class Target:
    """The column to predict. `labels` holds the classes, sorted and in their own type; none for regression.

    `reason` says why the task was chosen. `dropped` counts the training rows that had no label, and `merged`
    the other spellings of the classes.
    """

    name: str
    labels: pl.Series
    reason: str
    dropped: int
    merged: int = 0

    # These are worked out at once, since a forked child may not be able to use polars.
    classes: NDArray[Any] = field(init=False, repr=False)
    names: list[str] = field(init=False, repr=False)
    """The classes as text."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", self.labels.to_numpy(writable=True))
        object.__setattr__(self, "names", [tidy(as_text(label)) for label in self.labels.to_list()])

    @property
    def classify(self) -> bool:
        return bool(self.names)

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"

    def encode(self, series: pl.Series, table: InputTable, schema: Schema) -> tuple[Values, list[str]]:
        """The labels of a new table as class codes or numbers, with gaps.

        Also returns the names of the classes, followed by any that are new to the model.
        """
        trained = schema.target or Column(self.name, "number")
        if not self.classify:
            (values,) = encode_columns([trained], [series], table, schema.notation)
            _refuse_vast(values, self.name, table.row_numbers)
            return values, []
        spellings = Spellings.of(series)
        classes = replace(trained, kind="category", levels=tuple(self.names))
        codes = classes.codes(spellings, missing=schema.notation.missing)
        new = np.flatnonzero(codes == UNSEEN)
        texts = [spellings.texts[position] for position in np.unique(spellings.of_row[new])]
        others = sorted({classes.key(text): tidy(text) for text in sorted(texts)}.values())
        if others:
            extra = Column(self.name, "category", levels=tuple(others)).codes(spellings)
            codes[new] = len(self.names) + extra[new]
        return codes, self.names + others

    def decode(self, values: Values) -> pl.Series:
        """Labels in their own type, with null for a code below 0; or the numbers."""
        require_polars("A table of results")
        if not self.classify:
            return pl.Series(self.name, values)
        positions = np.where(values < 0, len(self.labels), values)
        return self.labels.extend_constant(None, 1).gather(positions).alias(self.name)

    def to_state(self) -> State:
        return {
            "name": self.name,
            "type": str(self.labels.dtype) if self.classify else None,
            "labels": self.labels.to_list(),
            "reason": self.reason,
            "dropped": self.dropped,
            "merged": self.merged,
        }

    @classmethod
    def from_state(cls, state: StateReader) -> "Target":
        labels = pl.Series()
        if state.has("type"):
            labels = pl.Series(
                state.value("labels", list), dtype=_LABEL_TYPES[state.choice("type", _LABEL_TYPES)]
            )
            state.require(2 <= len(labels) <= MOST_CLASSES and not labels.has_nulls(), "labels")
        name, reason = state.value("name", str), state.value("reason", str)
        target = cls(name, labels, reason, state.integer("dropped"), state.integer("merged"))
        state.require(len(set(target.names)) == len(labels), "labels")
        return target


def read_target(
    series: pl.Series, row_numbers: Ints, notation: Notation, task: str | None, kind: object = None
) -> tuple[Target, Values]:
    """Decide the task, unless it is given, and encode the labels. `kind` settles whether case matters."""
    name = series.name
    if series.dtype.is_nested() or series.dtype == pl.Object:
        raise InputError(f"The target {name!r} holds several values a row. Give one label for each row.")
    if series.dtype.is_decimal():
        series = series.cast(pl.Float64)
    task, reason = (task, AS_ASKED) if task else _infer_task(series, row_numbers)
    if task == "regression":
        values = quantities(series, "number", row_numbers)
        _refuse_vast(values, name, row_numbers)
        return Target(name, pl.Series(), reason, int(np.isnan(values).sum())), values
    if series.dtype.is_float():
        _refuse_measurements(series, row_numbers)
    elif str(series.dtype) not in _LABEL_TYPES:
        series = as_labels(series)
    labels, codes, merged = _read_classes(series, notation, kind)
    return Target(name, labels, reason, int((codes == GAP).sum()), merged), codes


def _read_classes(series: pl.Series, notation: Notation, kind: object) -> tuple[pl.Series, Values, int]:
    """The classes, each row's class, and how many other spellings of them there were."""
    if series.n_unique() > 10 * MOST_CLASSES:  # too many to be worth merging
        raise _too_many(series.name, series.n_unique())
    spellings = category_spellings(series, notation)
    key = tidy if kind == "code" or (kind is None and spellings.case_matters()) else match_key
    if is_text(series):
        labels = pl.Series(sorted(spellings.commonest(key).values()), dtype=pl.String)
    else:
        labels = series.drop_nulls().drop_nans().unique().sort()
    if len(labels) > MOST_CLASSES:
        raise _too_many(series.name, len(labels))
    if len(labels) < 2:
        found = f"only one class, {labels[0]!r}" if len(labels) else "no labels"
        raise InputError(f"The target {series.name!r} has {found}. Give rows of two classes or more.")
    code_of = {key(as_text(label)): code for code, label in enumerate(labels.to_list())}
    codes = np.array([code_of.get(key(text), GAP) for text in spellings.texts], np.int32)
    merged = len(set(map(tidy, spellings.texts)) - {""}) - len(labels)
    return labels, codes[spellings.of_row], merged


def _infer_task(series: pl.Series, row_numbers: Ints) -> tuple[str, str]:
    """The task that a target suggests, and why."""
    if series.dtype.is_temporal():
        raise InputError(
            f"The target {series.name!r} holds dates or times. Convert it to a number, such as days since a "
            "start, or set the task to classification."
        )
    if not series.dtype.is_numeric():
        return "classification", "the target holds labels"
    values = quantities(series, "number", row_numbers)
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if (distinct != np.rint(distinct)).any():
        return "regression", "the target holds fractions"
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(present) / 2))
    reason = f"the target holds {len(distinct):,} different whole numbers"
    return "classification" if few else "regression", reason


def _refuse_vast(values: Values, name: str, row_numbers: Ints) -> None:
    if (vast := np.abs(values) > _LARGEST_TARGET).any():
        raise InputError(
            f"Row {row_numbers[vast.argmax()]}: the target {name!r} is {values[vast][0]:g}, "
            "too large for its errors to be squared. Correct it, or predict its logarithm."
        )


def _refuse_measurements(series: pl.Series, row_numbers: Ints) -> None:
    values = quantities(series, "number", row_numbers)
    present = values[~np.isnan(values)]
    if (present != np.rint(present)).any() and len(np.unique(present)) > len(present) / 2:
        raise InputError(
            f"Unknown label type: the target {series.name!r} is continuous, so it has no classes. "
            "Use regression, or cut it into bands."
        )


def _too_many(name: str, count: int) -> InputError:
    return InputError(
        f"The target {name!r} has {count:,} classes, and the limit is {MOST_CLASSES:,}. Check that it is the "
        "right column, merge the rare classes, or use regression."
    )
