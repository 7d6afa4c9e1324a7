"""Taking in a training table: which column plays which part, and which rows can be learned from."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.cells import as_labels
from nearkin.columns.column import AS_ASKED, Column, Values, gaps
from nearkin.columns.dataframes import InputTable
from nearkin.columns.encoding import encode_columns
from nearkin.columns.infer import column_as_typed, infer_schema, parse_text
from nearkin.columns.schema import Schema
from nearkin.columns.series import as_series
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.model.group_buckets import buckets_of
from nearkin.model.relations import UnusedColumns, group_codes, own_groups, read_moments, typed_column
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.model.splits import GroupSplitter, TimeSplitter
from nearkin.model.target import Target, read_target
from nearkin.model.training_table import TrainingTable
from nearkin.names import find, match, safe_name
from nearkin.space.encoders import feature_of

MOST_COLUMNS = 20_000


def read_training(
    table: InputTable,
    y: Any,
    settings: Settings,
    sample_weight: Any,
    groups: Any,
    words: Collection[str] = (),
) -> TrainingTable:
    """Type a table for training. `y`, `sample_weight` and `groups` each hold values or name a column.

    `words` is as for `infer_schema`.
    """
    require_polars("Training")
    _check_size(table)
    sample_weight = settings.weight_column if sample_weight is None else sample_weight
    if groups is None and settings.group_column is not False:
        groups = settings.group_column
    kinds = {str(name): kind for name, kind in (settings.kinds or {}).items()}
    labels = resolve_column(table, y, "target")
    label_kind = kinds.pop(match(labels.name, list(kinds)) or "", None) if labels.name else None
    target, target_column, outcomes = _read_labels(table, labels, settings.task, label_kind)
    weights = read_weights(table, sample_weight)
    kept = np.flatnonzero(~gaps(outcomes) & (weights is None or weights > 0))
    _check_rows(target, outcomes[kept], settings)

    given = {"target": y, "row weights": sample_weight, "groups": groups}
    roles = {find(name, table.names): role for role, name in given.items() if isinstance(name, str)}
    if labels.name in table.names and table[labels.name].equals(labels):
        roles[labels.name] = "target"
    left_out, time = left_out_columns(table, settings, roles), _time_name(table, settings, roles)
    kinds = {find(name, table.names): kind for name, kind in kinds.items()}
    if time is not None and time not in left_out and table[time].dtype.is_integer():
        kinds.setdefault(time, "number")  # or days counted one by one would be left out as row numbers
    schema, values = infer_schema(
        table,
        [name for name in table.names if not (isinstance(y, str) and name == target.name)],
        rows=None if len(kept) == len(table) else kept,
        kinds=kinds,
        left_out=left_out,
        all_wanted=settings.named_features is not None or not table.named,
        words=words,
    )
    _check_columns(schema)
    ids = None if settings.id_column is None else named_ids(table, str(settings.id_column))
    id_name = None if ids is None else ids.name
    schema = _with_roles(replace(schema, target=target_column), table, roles, id_name, weights)

    features = [feature_of(column, found) for column, found in zip(schema.used, values, strict=True)]
    rows = LabelledRows(
        features, outcomes[kept], len(target.names), None if weights is None else weights[kept]
    )
    related = read_groups(table, groups)
    rows = _grouped(rows, None if related is None else related[kept], settings.group_duplicates)
    if time is not None:
        rows = _timed(rows, *typed_column(table, time, kept, kinds.get(time)))
    ids = None if ids is None else _plain(ids.gather(kept))
    spare = [
        column
        for column in schema.columns
        if column.kind in ("id", "text", "ignored") and column.name not in roles
    ]
    is_wanted = spare and not (settings.time_column is False and settings.group_column is False)
    unused = UnusedColumns(table, spare, kept) if is_wanted else None
    buckets = buckets_of(resolve_column(table, groups, "groups"))[kept] if isinstance(groups, str) else None
    return TrainingTable(target, schema, rows, table.row_numbers[kept], ids, unused, group_buckets=buckets)


def _read_labels(
    table: InputTable, labels: pl.Series, task: str | None, kind: object
) -> tuple[Target, Column, Values]:
    """The target, how to read it in a later table, and each row's class code or number."""
    findings, name = table.findings, labels.name
    if task == "regression" or (task is None and kind is None):  # a classifier returns text as it was given
        parsed, findings = parse_text({name: labels}, {name: "number" if task else None}, table)
        labels = parsed[name]
    target, outcomes = read_target(labels, table.row_numbers, findings.notation, task, kind)
    typed = target.labels if target.classify else pl.Series(outcomes)
    return target, column_as_typed(typed.alias(name), findings), outcomes


def _with_roles(
    schema: Schema, table: InputTable, roles: dict[str, str], id_name: str | None, weights: Floats | None
) -> Schema:
    """Record the columns that have another job than being compared, and the position of each in its file."""
    columns = tuple(
        replace(column, reason="an ID; kept to name the rows")
        if column.name == id_name and not column.used
        else column
        for column in schema.columns
    )
    kept = {*roles, id_name, *(column.name for column in schema.used)}
    headings = tuple(name if name in kept else None for name in table.findings.headings)
    weight_name = next((name for name, role in roles.items() if role == "row weights"), None)
    if weight_name is not None:
        schema = replace(schema, weights=column_as_typed(pl.Series(weight_name, weights), table.findings))
    return replace(schema, columns=columns, headings=headings)


def resolve_column(table: InputTable, values: Any, role: str) -> pl.Series:
    """A column of the table, by name, or values given beside it."""
    if isinstance(values, str):
        return table[find(values, table.names)]
    if values is None:
        raise InputError("A table model requires y to be passed, but the target y is None.")
    if not isinstance(values, list | tuple | range) and not hasattr(values, "to_numpy"):
        values = np.asanyarray(values)
    shape: tuple[int, ...] = getattr(values, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        column = InputTable(values)
        series = column[column.names[0]] if column.named else column["x0"].alias(role)
    elif len(shape) == 1:
        name = getattr(values, "name", None)
        series = as_series(values, safe_name(name) if isinstance(name, str) and name else role)
    else:
        raise InputError(f"The shape of the {role} is {shape}. Give one value for each row.")
    if len(series) != len(table):
        raise InputError(
            f"The table has {len(table):,} rows, but there are {len(series):,} values for the {role}. "
            "Give one value for each row."
        )
    if table.is_reordered(values):
        raise InputError(
            f"The {role} and the table have the same pandas index in different orders. Pair the rows "
            "by label with .loc[X.index], or by position with .to_numpy()."
        )
    return series


def later_labels(table: InputTable, y: Any, target: Target) -> pl.Series:
    """The labels of a table after training: `y`, or else the column that is named as the target was."""
    if y is None and match(target.name, table.names) is None:
        raise InputError(
            f"There is no column {target.name!r}, which the model predicts. The rows need their true values "
            "in a column of that name: add it, or rename the one that has them."
        )
    return resolve_column(table, target.name if y is None else y, "target")


def read_weights(table: InputTable, given: Any, schema: Schema | None = None) -> Floats | None:
    """Each row's weight, if any is `given`. Text is read as the table of `schema` wrote it."""
    if given is None:
        return None
    series = resolve_column(table, given, "row weights")
    notation = schema.notation if schema else table.findings.notation
    (weights,) = encode_columns([Column(series.name, "number")], [series], table, notation)
    if not (weights >= 0).all():
        row = int((weights >= 0).argmin())
        found = "missing" if np.isnan(weights[row]) else series[row]
        raise InputError(
            f"Row {table.row_numbers[row]}: the row weight is {found}. Give each a weight of 0 or more."
        )
    if len(weights) and not weights.any():
        raise InputError("Every row weight is zero. Give some rows a weight above zero.")
    return weights


def read_groups(table: InputTable, given: Any) -> Ints | None:
    """A code for each row's group, whatever the order of the rows; -1 for a row in none."""
    return None if given is None else group_codes(resolve_column(table, given, "groups"))


def _grouped(rows: LabelledRows, groups: Ints | None, duplicates: bool) -> LabelledRows:
    """The rows, set to be split by `groups` or by sets of `duplicates`, if either is given."""
    if duplicates and groups is not None:
        raise InputError("Rows are grouped both by a column and as duplicates. Choose one of the two.")
    if duplicates:
        # Each set is numbered by its first row in the shuffle, which no order of the rows changes.
        codes = rows.duplicate_codes
        first_in_shuffle = np.unique(codes[rows.shuffled], return_index=True)[1]
        groups = first_in_shuffle[codes]
    if groups is None:
        return rows
    if groups.min() < 0:
        groups = own_groups(groups, replace(rows, splitter=GroupSplitter(groups)).shuffled)
    distinct, groups = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise InputError("All the rows are in one group, so none can be held out. Give two groups or more.")
    return replace(rows, splitter=GroupSplitter(groups))


def _time_name(table: InputTable, settings: Settings, roles: dict[str, str]) -> str | None:
    if settings.time_column is None or settings.time_column is False:
        return None
    name = find(str(settings.time_column), table.names)
    if name in roles:
        raise InputError(f"Column {name!r} is given for both the time and the {roles[name]}. Choose one.")
    return name


def _timed(rows: LabelledRows, column: Column, values: Values | None) -> LabelledRows:
    """The rows, set to be split forward in the time that a column holds, as well as by any groups."""
    splitter = TimeSplitter.of(*read_moments(column, values), rows.groups)
    return replace(rows, splitter=splitter)


def left_out_columns(table: InputTable, settings: Settings, roles: dict[str, str]) -> dict[str, Column]:
    """The columns that the user has ruled out, or has given another job."""

    def named(names: Any) -> list[str]:
        return [find(str(name), table.names) for name in ([names] if isinstance(names, str) else names)]

    out = {}
    features = None if settings.features is None else named(settings.features)
    if features is not None:
        out = {
            name: Column(name, "ignored", "not among the features") for name in set(table.names) - {*features}
        }
    ignored = {} if settings.ignore is None else dict.fromkeys(named(settings.ignore), "ignored columns")
    for name, role in (ignored | roles).items():
        if name in (features or ()):
            raise InputError(f"Column {name!r} is given for both the features and the {role}. Choose one.")
        out[name] = Column(name, "ignored", AS_ASKED if name not in roles else f"holds the {role}")
    if settings.id_column is not None and _index_named(table, str(settings.id_column)) is None:
        name = find(str(settings.id_column), table.names)
        if name in ignored or roles.get(name) == "target":
            raise InputError(f"Column {name!r} is both the ID and the target or ignored. Choose one.")
        if name not in (features or ()):
            out[name] = Column(name, "id")
    return out


def named_ids(table: InputTable, name: str) -> pl.Series | None:
    """The column of that name, or else the pandas index, if that is what it is called."""
    column = match(name, table.names)
    return _index_named(table, name) if column is None else table[column]


def _index_named(table: InputTable, name: str) -> pl.Series | None:
    """The pandas index, if it has this name and no column does. One with no name is called "index"."""
    labels = None if match(name, table.names) else table.row_labels()
    return labels if labels is not None and match(name, [labels.name]) else None


def _plain(ids: pl.Series) -> pl.Series:
    """IDs as 64-bit integers or as text, the two forms that the model file holds."""
    if ids.dtype.is_numeric():
        whole = ids.cast(pl.Int64, strict=False)
        if whole.null_count() == ids.null_count() and (whole == ids).all():
            return whole
    return as_labels(ids)


def _check_size(table: InputTable) -> None:
    if not len(table):
        raise InputError("The table has no rows. Give at least two to learn from.")
    if not table.names:
        raise InputError(
            f"The table has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required. "
            "Add a column."
        )
    if len(table.names) > MOST_COLUMNS:
        raise InputError(
            f"The table has {len(table.names):,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Keep the useful ones, or use KNeighborsClassifier or KNeighborsRegressor."
        )


def _check_columns(schema: Schema) -> None:
    if not schema.used:
        reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in schema.columns[:5])
        raise InputError(
            f"No column is left to predict from ({reasons or 'it has no other'}). Add one, or name the "
            "features to use."
        )


def _check_rows(target: Target, values: Any, settings: Settings) -> None:
    if len(values) < 2:
        found = "only one sample" if len(values) else "no row"
        raise InputError(f"There is {found} with a value for {target.name!r}. Give at least two.")
    if target.classify and values.min() == values.max():
        raise InputError("Only one class has rows with a weight above zero. Give weight to two or more.")
    if settings.k is not None and settings.k > len(values):
        raise InputError(
            f"k is {settings.k}, but there are only {len(values):,} rows to learn from. Lower k."
        )
