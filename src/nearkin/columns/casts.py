"""Typed columns as text, with one result whatever the release of polars."""

import polars as pl


def written_out(values: pl.Series) -> pl.Series:
    """Any values as text. Older releases leave the sign out of 1e+16."""
    text = values.cast(pl.String)
    return text.str.replace("e([0-9])", "e+$1") if values.dtype.is_float() else text


def categories_as_text(series: pl.Series) -> pl.Series:
    """Unordered categories as text. Older releases sort them as first met, and cannot join two columns."""
    return series.cast(pl.String) if series.dtype == pl.Categorical else series
