"""Adding labelled rows to a table model. Each lies where it would as a query, and votes like any other."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Floats, Ints
from nearkin.columns.cells import Spellings, as_text
from nearkin.columns.column import UNSEEN, Column, Values, gaps
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.model.group_buckets import buckets_of, buckets_to_keep
from nearkin.model.relations import group_codes, own_groups
from nearkin.model.rows import LabelledRows
from nearkin.model.settings import Settings
from nearkin.model.table_model import TableModel
from nearkin.model.target import MOST_CLASSES, Target
from nearkin.model.training import later_labels, named_ids, read_weights
from nearkin.model.updating.rebuilding import rebuilt, regrouped, validation_to_keep, with_folds, with_levels
from nearkin.model.validation import Fold, Validation
from nearkin.names import match, quoted, tidy
from nearkin.space.encoders import Feature


def with_rows_added(model: TableModel, X: Any, y: Any = None, sample_weight: Any = None) -> TableModel:
    """A model with the labelled rows of `X` as well. The target and any weights are looked for by name.

    A new level lies where unseen ones do, and a new class joins the others. The stored validation never
    learns from the added rows, since they may be copies or relatives of those that it scores.
    """
    require_polars("add")
    table, training, rows = InputTable.of(X), model.training, model.rows
    labels = later_labels(table, y, model.target)
    outcomes, class_names = model.target.encode(labels, table, model.schema)
    weights = read_weights(
        table, model.settings.weight_column if sample_weight is None else sample_weight, model.schema
    )
    kept = np.flatnonzero(~gaps(outcomes) & (weights is None or weights > 0))
    n_unlabelled = int(gaps(outcomes).sum())
    if not len(kept):
        raise InputError(f"No row has a value for {labels.name!r}, so there is nothing to add. Add labels.")

    features, columns, old_codes = [], {}, {}
    found = zip(
        model.used, rows.features, model.schema.sources(table), model.schema.encode(table), strict=True
    )
    for place, (column, feature, source, values) in enumerate(found):
        values = values[kept]
        if column.levels and (values == UNSEEN).any():
            column, values = _with_new_levels(
                column, values, table[source].gather(kept), table.row_numbers[kept]
            )
            old_codes[place] = np.arange(len(column.levels))
            old_codes[place][feature.n_levels :] = UNSEEN
        features.append(_extended(feature, values, len(column.levels)))
        columns[column.name] = column

    target, outcomes = _with_new_classes(model.target, np.append(rows.target, outcomes[kept]), class_names)
    validation = validation_to_keep(model)
    group_cells = _group_cells(table, model.settings, validation).gather(kept)
    groups = own_groups(group_codes(group_cells), np.arange(len(kept)))
    buckets = buckets_to_keep(training, validation)
    all_weights = _joined_weights(rows, None if weights is None else weights[kept], len(kept))
    first_number = max(training.changes.last_number, int(training.row_numbers.max()))
    training = replace(
        training,
        target=replace(target, dropped=target.dropped + n_unlabelled),
        schema=replace(model.schema, columns=tuple(columns.get(old.name, old) for old in model.columns)),
        rows=LabelledRows(
            features, outcomes, len(target.names), all_weights, regrouped(rows.splitter, groups)
        ),
        row_numbers=np.append(training.row_numbers, first_number + 1 + np.arange(len(kept))),
        ids=None if training.ids is None else _joined_ids(training.ids, table, kept),
        changes=training.changes._replace(added=training.changes.added + len(kept)),
        group_buckets=None if buckets is None else np.append(buckets, buckets_of(group_cells)),
    )

    def widened(fold: Fold) -> Fold:
        padding = ((0, len(kept)), (0, 0))
        return fold._replace(
            tuning=with_levels(fold.tuning, old_codes),
            splitter=regrouped(fold.splitter, groups),
            projected={
                at: np.pad(own, padding, constant_values=np.nan) for at, own in fold.projected.items()
            },
            n_added=fold.n_added + len(kept),
        )

    validation = validation and with_folds(validation, widened)
    return rebuilt(model, training, with_levels(model.tuning, old_codes), validation, rescore=False)


def _group_cells(table: InputTable, settings: Settings, validation: Validation | None) -> pl.Series:
    """Each new row's group, by the column that was named or found. Without that, each row is in none."""
    splits = () if validation is None else (validation, *validation.others)
    found = [split.found.column for split in splits if split.found and split.found.role == "groups"]
    for name in filter(None, [settings.group_column, *found]):
        if (column := match(str(name), table.names)) is not None:
            return table[column]
    return pl.repeat("", len(table), eager=True)


def _extended(feature: Feature, values: Values, n_levels: int) -> Feature:
    projected = feature.projected
    if projected is not None:
        assert feature.projection is not None
        projected = np.vstack([projected, feature.projection(values)])
    values = np.concatenate([feature.values, values])
    return feature._replace(values=values, n_levels=n_levels, projected=projected, is_own=False)


def _with_new_levels(
    column: Column, codes: Values, cells: pl.Series, row_numbers: Ints
) -> tuple[Column, Values]:
    """The column with the unseen values among `cells` as further levels, and the cells' codes."""
    unseen = np.flatnonzero(codes == UNSEEN)
    if column.kind == "ordered":
        raise InputError(
            f"Row {row_numbers[unseen[0]]}: column {column.name!r} has {cells[int(unseen[0])]!r}, which is "
            f"not among its levels {quoted(column.levels)}. Correct the cell, or train again with that level."
        )
    spellings = Spellings.of(cells.gather(unseen))
    column = replace(column, levels=(*column.levels, *map(tidy, spellings.commonest(column.key).values())))
    codes = codes.copy()
    codes[unseen] = column.codes(spellings)
    return column, codes


def _with_new_classes(target: Target, codes: Values, names: list[str]) -> tuple[Target, Values]:
    """The target with any further classes that `codes` has, in order, and the codes in that order."""
    new = [code for code in np.unique(codes).tolist() if code >= len(target.names)] if target.classify else []
    if not new:
        return target, codes
    texts = pl.Series([names[code] for code in new])
    labels = None if target.labels.dtype == pl.Boolean else texts.cast(target.labels.dtype, strict=False)
    if labels is None or labels.has_nulls() or len(target.names) + len(new) > MOST_CLASSES:
        raise InputError(
            f"The target {target.name!r} has {quoted(texts, 3)}, which cannot join the classes "
            f"{quoted(target.names, 3)}. Correct the labels, or train again."
        )
    labels = pl.concat([target.labels, labels.alias(target.labels.name)])
    new_codes = np.zeros(len(names), np.int32)
    new_codes[[*range(len(target.names)), *new]] = labels.arg_sort().arg_sort().to_numpy()
    return replace(target, labels=labels.sort()), new_codes[codes]


def _joined_weights(rows: LabelledRows, added: Floats | None, n_added: int) -> Floats | None:
    if rows.weights is None and added is None:
        return None
    before = np.ones(len(rows)) if rows.weights is None else rows.weights
    return np.append(before, np.ones(n_added) if added is None else added)


def _joined_ids(ids: pl.Series, table: InputTable, kept: Ints) -> pl.Series:
    """The model's IDs, then the new rows'. Where each has named one row, none may be used again."""
    given = named_ids(table, ids.name)
    if given is None:
        raise InputError(
            f"The model names its rows by {ids.name!r}, which the new rows lack. Add that column."
        )
    texts = pl.Series(ids.name, [tidy(as_text(cell)) or None for cell in given.gather(kept)], pl.String)
    numbers = texts.cast(pl.Int64, strict=False)
    if ids.dtype != pl.String and numbers.cast(pl.String).equals(texts):
        joined = pl.concat([ids, numbers])
    else:
        joined = pl.concat([ids.cast(pl.String), texts])
    repeats = (~joined.is_first_distinct() & joined.is_not_null()).arg_true()
    if len(repeats) and repeats[0] >= len(ids):
        raise InputError(
            f"Row {table.row_numbers[kept[repeats[0] - len(ids)]]}: another row has {joined[repeats[0]]!r} "
            f"for {ids.name!r} already. Remove that one first, or give this one its own ID."
        )
    return joined
