"""A table summarised column by column, within each class."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.columns.cells import Spellings, categories_as_text
from nearkin.names import match_key, tidy

_COMMONEST = 3
_MOST_MERGED = 50_000  # more spellings than this are IDs or free text, and would take seconds to compare


@dataclass(frozen=True)
class Summary:
    """Plain records, ready for JSON. A `class` of None holds the rows whose class is missing."""

    rows: int
    by: str | None
    classes: list[dict[str, Any]]  # class, rows
    numbers: list[dict[str, Any]]  # column, class, n, missing, mean, sd, min, max
    dates: list[dict[str, Any]]  # column, class, n, missing, min, max
    categories: list[dict[str, Any]]  # column, class, n, missing, levels, commonest (level, count)


def summarise(table: pl.DataFrame, by: str | None = None) -> Summary:
    """Summarise every column but `by`. The standard deviation divides by n - 1, and NaN is missing."""
    labels = (
        _with_nulls(table[by]) if by is not None else pl.repeat(None, table.height, dtype=pl.Int8, eager=True)
    )
    classes = labels.alias("class").value_counts(name="rows").sort("class", nulls_last=True)
    summary = Summary(table.height, by, classes.to_dicts(), [], [], [])
    value = pl.col("value")
    extremes = [value.min().alias("min"), value.max().alias("max")]
    for column in table.iter_columns():
        if column.name == by:
            continue
        pairs = pl.DataFrame({"class": labels, "value": _with_nulls(column)})
        if column.dtype.is_numeric():
            real = value.cast(pl.Float64)
            moments = [real.mean().alias("mean"), real.std().alias("sd")]
            summary.numbers.extend(_by_class(column.name, pairs, [*moments, *extremes]))
        elif column.dtype.is_temporal():
            summary.dates.extend(_by_class(column.name, pairs, extremes))
        else:
            summary.categories.extend(_levels(column.name, pairs))
    return summary


def with_merged_spellings(columns: list[pl.Series]) -> pl.DataFrame:
    """A table in which `Female ` and `female` are one category, as they are to a model."""
    return pl.DataFrame([_merged(column) if column.dtype == pl.String else column for column in columns])


def most_telling(table: pl.DataFrame, columns: list[str], by: str, most: int) -> list[str]:
    """The `most` numeric columns whose ranks differ most between classes, in the table's order."""

    def between_classes(name: str) -> float:
        ranks = pl.DataFrame({"class": table[by], "rank": table[name].alias("value").rank()}).drop_nulls()
        share = ranks.select(pl.col("rank").mean().over("class").var() / pl.col("rank").var())
        return float(share.fill_nan(0).item() or 0) * ranks.height

    chosen = sorted(columns, key=between_classes, reverse=True)[:most]
    return [name for name in columns if name in chosen]


def _with_nulls(column: pl.Series) -> pl.Series:
    """Decimals as floats, and NaN as null, under a name that polars cannot take for a pattern."""
    column = categories_as_text(column.alias("value"))
    if column.dtype.is_decimal():
        return column.cast(pl.Float64)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _merged(column: pl.Series) -> pl.Series:
    if column.n_unique() > _MOST_MERGED:
        return column
    spellings = Spellings.of(column.alias("value"))
    key = tidy if spellings.case_matters() else match_key
    usual = {name: tidy(text) for name, text in spellings.commonest(key).items()}
    levels = pl.Series(column.name, [usual.get(key(text)) for text in spellings.texts], pl.String)
    return levels.gather(spellings.of_row)


def _by_class(name: str, pairs: pl.DataFrame, figures: list[pl.Expr]) -> list[dict[str, Any]]:
    counts = [pl.col("value").count().alias("n"), pl.col("value").null_count().alias("missing")]
    groups = pairs.group_by("class").agg(*counts, *figures).sort("class", nulls_last=True)
    return [{"column": name, **group} for group in groups.iter_rows(named=True)]


def _levels(name: str, pairs: pl.DataFrame) -> list[dict[str, Any]]:
    tallies = (
        pairs.drop_nulls("value")
        .group_by("class", pl.col("value").alias("level"))
        .len("count")
        .sort("count", "level", descending=[True, False])
        .group_by("class")
        .agg(pl.struct("level", "count").head(_COMMONEST))
    )
    commonest = dict(tallies.iter_rows())
    groups = _by_class(name, pairs, [pl.col("value").drop_nulls().n_unique().alias("levels")])
    return [{**group, "commonest": commonest.get(group["class"], [])} for group in groups]
