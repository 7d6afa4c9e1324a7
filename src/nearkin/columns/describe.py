"""A table summarised column by column, within each class."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.columns.casts import categories_as_text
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
    columns = [(column.name, _with_nulls(column)) for column in table if column.name != by]
    measured = [(name, column) for name, column in columns if _is_measured(column)]
    for (name, column), groups in zip(
        measured, _figures(labels, [each for _, each in measured]), strict=True
    ):
        records = summary.numbers if column.dtype.is_numeric() else summary.dates
        records.extend({"column": name, **group} for group in groups)
    for name, column in columns:
        if not _is_measured(column):
            summary.categories.extend({"column": name, **group} for group in _levels(labels, column))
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
    if isinstance(column.dtype, pl.Array):  # which older releases of polars cannot group
        return column.arr.to_list()
    return column.fill_nan(None) if column.dtype.is_float() else column


def _merged(column: pl.Series) -> pl.Series:
    written = column.alias("value").unique().drop_nulls()
    if len(written) > _MOST_MERGED:
        return column
    keys = {match_key(text) for text in written if text and text == tidy(text)}
    if len(keys) == len(written):
        return column
    from nearkin.columns.cells import Spellings  # which loads NumPy

    spellings = Spellings.of(column.alias("value"))
    key = tidy if spellings.case_matters() else match_key
    usual = {name: tidy(text) for name, text in spellings.commonest(key).items()}
    levels = pl.Series(column.name, [usual.get(key(text)) for text in spellings.texts], pl.String)
    return levels.gather(spellings.of_row)


def _is_measured(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _figures(labels: pl.Series, columns: list[pl.Series]) -> list[list[dict[str, Any]]]:
    """For each column of numbers or dates, a record for each class. The rows are grouped only once."""
    numbered = [column.alias(str(place)) for place, column in enumerate(columns)]
    wanted = [_figures_of(column) for column in numbered]
    figures = (
        figure.alias(f"{place} {name}") for place, own in enumerate(wanted) for name, figure in own.items()
    )
    table = pl.DataFrame([labels.alias("class"), *numbered])
    groups = table.group_by("class").agg(figures).sort("class", nulls_last=True).to_dicts()
    return [
        [{"class": group["class"]} | {name: group[f"{place} {name}"] for name in own} for group in groups]
        for place, own in enumerate(wanted)
    ]


def _figures_of(column: pl.Series) -> dict[str, pl.Expr]:
    value = pl.col(column.name)
    figures = {"n": value.count(), "missing": value.null_count()}
    if column.dtype.is_numeric():
        figures |= {"mean": value.cast(pl.Float64).mean(), "sd": value.cast(pl.Float64).std()}
    return figures | {"min": value.min(), "max": value.max()}


def _levels(labels: pl.Series, column: pl.Series) -> list[dict[str, Any]]:
    """For a column of categories, a record for each class."""
    tallies = pl.DataFrame({"class": labels, "level": column}).group_by("class", "level").len("count")
    count, is_known = pl.col("count"), pl.col("level").is_not_null()
    groups = (
        tallies.sort("count", "level", descending=[True, False])
        .group_by("class")
        .agg(
            n=count.filter(is_known).sum(),
            missing=count.filter(~is_known).sum(),
            levels=is_known.sum(),
            commonest=pl.struct("level", "count").filter(is_known).head(_COMMONEST),
        )
    )
    return groups.sort("class", nulls_last=True).to_dicts()
