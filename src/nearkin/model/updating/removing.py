"""Removing rows from a table model, so that none of their cells is left in it or in its file."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Bools, Ints
from nearkin.columns.cells import Spellings, as_text
from nearkin.columns.column import UNSEEN, Column, numeric_value
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.model.group_buckets import buckets_to_keep
from nearkin.model.projecting.projected_rows import with_projected, with_projections_of
from nearkin.model.rows import LabelledRows
from nearkin.model.table_model import TableModel
from nearkin.model.target import Target
from nearkin.model.training_table import TrainingTable
from nearkin.model.updating.forgetting import without_cells_of
from nearkin.model.updating.rebuilding import rebuilt, regrouped, validation_to_keep, with_folds, with_levels
from nearkin.model.validation import Fold
from nearkin.names import quoted, tidy
from nearkin.progress import Progress
from nearkin.wording import counted

_NO_LEVEL = "(none left)"  # a category must have a level, even if all its rows are gaps


def with_rows_removed(model: TableModel, ids: Any, progress: Progress | None = None) -> TableModel:
    """A model without the rows that have these IDs or, if it has no IDs, these training row numbers."""
    require_polars("remove")
    training = model.training
    stays = ~_rows_named(training, ids)
    if stays.all():
        return model
    kept = np.flatnonzero(stays)
    if len(kept) < (fewest := max(model.tuning.k, 2)):
        raise InputError(
            f"That would leave {counted(len(kept), 'row')}, and the model needs {fewest}. Train it again."
        )
    target, rows = _without_lost_classes(model.target, model.rows.take(kept))
    columns, rows, old_codes = _without_lost_levels(model.used, rows)
    tuning = with_levels(without_cells_of(model.tuning, model.rows, stays), old_codes)
    last_number = max(training.changes.last_number, int(training.row_numbers.max()))
    training = replace(
        training,
        target=target,
        schema=replace(model.schema, columns=tuple(columns.get(old.name, old) for old in model.columns)),
        rows=with_projections_of(tuning, replace(rows, splitter=regrouped(rows.splitter))),
        row_numbers=training.row_numbers[kept],
        ids=None if training.ids is None else training.ids.gather(kept),
        changes=training.changes._replace(
            removed=training.changes.removed + len(stays) - len(kept), last_number=last_number
        ),
    )

    def narrowed(fold: Fold) -> Fold | None:
        """None if the fold is left with too few rows on either side."""
        scored = kept.searchsorted(fold.scored[stays[fold.scored]])
        if not len(scored) or stays[fold.training_rows(len(stays))].sum() < fold.tuning.k:
            return None
        forgetful = without_cells_of(fold.tuning, with_projected(model.rows, fold.projected), stays)
        return Fold(
            scored,
            with_levels(forgetful, old_codes),
            regrouped(fold.splitter.take(kept)),
            {column: projected[kept] for column, projected in fold.projected.items()},
            int(stays[len(stays) - fold.n_added :].sum()),
        )

    validation = validation_to_keep(model)
    if (buckets := buckets_to_keep(model.training, validation)) is not None:
        training = replace(training, group_buckets=buckets[kept])
    validation = validation and with_folds(validation, narrowed)
    if progress:
        progress(0.5)
    # A stored answer may be little else than a removed neighbour's label, so all are worked out again.
    return rebuilt(model, training, tuning, validation, rescore=True)


def _rows_named(training: TrainingTable, ids: Any) -> Bools:
    """Mark the rows that have any of some IDs. If none has an ID as it is spelled, 7 may be 007 or 7.0."""
    given = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
    wanted = list(dict.fromkeys(tidy(as_text(one)) for one in given))
    names = training.identify(np.arange(len(training.rows)))
    candidates = _candidates(names, wanted)
    own = Spellings.of(names.gather(candidates))
    named = np.zeros(len(training.rows), np.bool_)
    for kind, by_value in (("code", False), ("category", True)):
        if levels := tuple(filter(None, wanted)):
            codes = Column("", kind, levels=levels).codes(own, by_value)
            named[candidates] |= codes >= 0
            found = {levels[code] for code in np.unique(codes[codes >= 0]).tolist()}
            wanted = [text for text in wanted if text not in found]
    if wanted:
        by = f"the IDs in {training.ids.name!r}" if training.ids is not None else "their training row numbers"
        raise InputError(
            f"The model has no row {quoted(wanted)}, and so nothing was removed. Its rows go by {by}."
        )
    return named


def _candidates(names: pl.Series, wanted: list[str]) -> Ints:
    """The rows whose names are worth comparing as text. A whole number can match only an ID of its value."""
    if not names.dtype.is_integer():
        return np.arange(len(names))
    values = [float(value) for value in map(numeric_value, wanted) if value is not None]
    return np.flatnonzero(np.isin(names.cast(pl.Float64).to_numpy(), values))


def _without_lost_classes(target: Target, rows: LabelledRows) -> tuple[Target, LabelledRows]:
    if not target.classify:
        return target, rows
    left, codes = np.unique(rows.target, return_inverse=True)
    if len(left) < 2:
        raise InputError(f"That would leave only the class {target.names[left[0]]!r}. A model needs two.")
    labels = target.labels.gather(pl.Series(left))
    return replace(target, labels=labels), replace(rows, target=codes, n_classes=len(left))


def _without_lost_levels(
    used: list[Column], rows: LabelledRows
) -> tuple[dict[str, Column], LabelledRows, dict[int, Ints]]:
    """The columns that lose levels, by name; the rows in the new codes; and by column, the former codes.

    An ordered column keeps its levels, which were declared and not taken from the rows.
    """
    columns, features, old_codes = {}, list(rows.features), {}
    for place, (column, feature) in enumerate(zip(used, rows.features, strict=True)):
        if column.kind not in ("category", "code"):
            continue
        codes = feature.values
        left = np.unique(codes[codes >= 0])
        if len(left) < len(column.levels):
            levels = tuple(column.levels[code] for code in left.tolist()) or (_NO_LEVEL,)
            columns[column.name] = replace(column, levels=levels)
            codes = np.where(codes < 0, codes, left.searchsorted(codes)).astype(codes.dtype)
            features[place] = feature._replace(values=codes, n_levels=len(levels))
            old_codes[place] = left if len(left) else np.array([UNSEEN])
    return columns, replace(rows, features=features), old_codes
