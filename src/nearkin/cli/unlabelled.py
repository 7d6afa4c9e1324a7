"""What `similar`, `outliers` and `impute` share: choosing columns, reading and writing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import choices, options, terminal
from nearkin.wording import counted

if TYPE_CHECKING:
    import polars as pl

    from nearkin.files.options import ReadOptions
    from nearkin.files.table_file import FileRows
    from nearkin.model.settings import Settings

output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="-",
    type=options.OUTPUT,
    help="A .csv, .parquet or .xlsx file to write. Without it, CSV goes to standard output.",
)
_COLUMN_OPTIONS = (
    click.option("--features", metavar="A,B", multiple=True, help="Use these columns and no others."),
    click.option("--ignore", metavar="A,B", multiple=True, help="Leave these columns out."),
    click.option(
        "--kind",
        "kinds",
        metavar="COL=KIND",
        multiple=True,
        callback=choices.kinds,
        help="Say what a column is, as in train. Repeatable.",
    ),
)


def column_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say which columns count, and as what."""
    for option in reversed(_COLUMN_OPTIONS):
        command = option(command)
    return command


def check_output(output: str, inputs: list[str | None]) -> None:
    from nearkin.files.write import check_format

    options.check_outputs([output], inputs)
    check_format(output)


def read(
    path: str, reading: ReadOptions, chosen: dict[str, Any], target: str | None = None
) -> tuple[FileRows, Settings]:
    """Read a table. `chosen` holds the `column_options` and any `id_column`, which become the settings."""
    from nearkin.model.settings import Settings

    id_column = chosen.get("id_column")
    needed = [*chosen["features"], *filter(None, [target, id_column])] if chosen["features"] else None
    reading = options.following_kinds(reading, chosen["kinds"])
    file = options.read(path, reading, only=needed, ignore=chosen["ignore"])
    names = file.values.columns
    return file, Settings(
        features=options.columns(chosen["features"], names, "--features") or None,
        ignore=options.columns(chosen["ignore"], names, "--ignore") or None,
        kinds=chosen["kinds"],
        id_column=id_column and options.column(id_column, names, "--id"),
    )


def write(table: pl.DataFrame, output: str, noun: str, source: FileRows | None = None) -> None:
    """Write the result, and say so. `noun` names one of its rows. It may pass on the cells of a `source`."""
    from nearkin.files.write import write_table

    options.report_escaped(write_table(table, output) if source is None else source.write(table, output))
    if output != "-":
        terminal.notice(f"Wrote {counted(len(table), noun)} to {output}")
