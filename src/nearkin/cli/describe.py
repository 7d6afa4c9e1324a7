"""`nearkin describe`: a table's columns, summarised and plotted by class."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, terminal
from nearkin.errors import InputError
from nearkin.wording import MISSING, clipped, counted, listed, number, percent, written

if TYPE_CHECKING:
    import polars as pl

    from nearkin.columns.describe import Summary
    from nearkin.files.options import ReadOptions

_PICTURES = ("png", "svg", "pdf", "jpg", "jpeg")
_MOST_CLASSES = 2_000
_MOST_PLOTTED = 6

_EXAMPLE = """\b
Example:
  nearkin describe examples/fish.csv --by Species --columns Weight,Height \\
      --where "Species IN ('Bream', 'Perch')" --plot fish.png
"""


@click.command("describe", epilog=_EXAMPLE)
@click.argument("data", type=options.INPUT)
@click.option("--by", metavar="COL", help="Summarise each class of this column separately.")
@click.option(
    "--columns", "--features", "chosen", metavar="A,B", multiple=True, help="Describe only these columns."
)
@click.option("--ignore", metavar="A,B", multiple=True, help="Leave these columns out.")
@click.option(
    "--plot",
    metavar="FILE",
    type=options.OUTPUT,
    help="Draw the numbers by class in a .png, .svg or .pdf file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@options.reading_options
def command(
    data: str,
    by: str | None,
    chosen: tuple[str, ...],
    ignore: tuple[str, ...],
    plot: str | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Summarise the columns of DATA, overall or by class.

    Numbers get their count, gaps, mean, standard deviation (n - 1), minimum and maximum, and categories
    their commonest levels.
    """
    from nearkin.columns.describe import summarise, with_merged_spellings

    options.check_outputs(outputs=[plot], inputs=[data])
    if plot and _picture_format(plot) not in _PICTURES:
        raise InputError(f"--plot cannot write {plot}. End the name with .png, .svg or .pdf.")
    only = (*chosen, by or "") if chosen else None
    table = options.read(data, reading, only=only, ignore=ignore).values
    by = None if by is None else options.column(by, table.columns, "--by")
    left_out = [by, *options.columns(ignore, table.columns, "--ignore")]
    names = options.columns(chosen, table.columns, "--columns") or table.columns
    names = [name for name in names if name not in left_out]
    kept = names if by is None else [*names, by]
    table = with_merged_spellings([table[name] for name in kept])
    if by is not None and table[by].dtype.is_nested():
        raise InputError(f"--by {by!r} holds several values a row. Choose a column that holds classes.")
    if by is not None and (classes := table[by].n_unique()) > _MOST_CLASSES:
        raise InputError(f"--by {by!r} has {classes:,} different values. Choose a column that holds classes.")
    if plot:
        _plot(table, names, by, plot, everything=bool(chosen))
    summary = summarise(table, by)
    if as_json:
        terminal.print_json(asdict(summary))
    else:
        _show(summary, len(kept))


def _show(summary: Summary, columns: int) -> None:
    by = [] if summary.by is None else [summary.by]

    def label(record: dict[str, Any]) -> list[str]:
        """The cell for the class, if there are classes."""
        if not by:
            return []
        return [MISSING if record["class"] is None else written(record["class"], 15)]

    def section(title: str, records: list[dict[str, Any]], header: list[str], cells: Any) -> None:
        if not records:
            return
        rows = [
            [record["column"], *label(record), record["n"], record["missing"], *cells(record)]
            for record in records
        ]
        for line, row in enumerate(rows):
            if line % len(summary.classes):  # a column is named beside its first class only
                row[0] = ""
        terminal.heading(title)
        terminal.table(["column", *by, "n", "missing", *header], rows, keep=1 + len(by))

    terminal.paragraph(f"{counted(summary.rows, 'row')}, {counted(columns, 'column')}")
    if by and summary.rows:
        terminal.heading("Classes")
        shares = [
            [*label(group), group["rows"], percent(group["rows"] / summary.rows)] for group in summary.classes
        ]
        terminal.table([*by, "rows", "share"], shares)
    section("Numbers", summary.numbers, ["mean", "sd", "min", "max"], _figures)
    section("Dates and times", summary.dates, ["min", "max"], lambda record: [record["min"], record["max"]])
    section("Categories", summary.categories, ["levels", "commonest"], _commonest)


def _figures(record: dict[str, Any]) -> list[str]:
    """Four significant figures, or more where values are so close that four would hide the spread."""
    mean, sd = record["mean"], record["sd"]
    closeness = abs(mean) / sd if mean and sd and math.isfinite(sd) else 1
    digits = min(max(4, math.ceil(math.log10(closeness)) + 2), 15)
    return [number(mean, digits), number(sd), *(written(record[end], digits + 3) for end in ("min", "max"))]


def _commonest(record: dict[str, Any]) -> list[object]:
    if record["levels"] == record["n"] > 3:
        return [record["levels"], "all different"]
    tallies = [f"{clipped(top['level'], 30)} ({top['count']:,})" for top in record["commonest"]]
    return [record["levels"], ", ".join(tallies)]


def _plot(table: pl.DataFrame, names: list[str], by: str | None, path: str, *, everything: bool) -> None:
    """Draw the numbers and dates among `names` or, with `everything`, the categories too."""
    from nearkin.columns.describe import most_telling
    from nearkin.output import whole_file
    from nearkin.report.plots.canvas import rendered
    from nearkin.report.plots.scatter import MOST_ROWS, overview

    drawable = [
        name
        for name in names
        if table[name].count()
        and (everything or table[name].dtype.is_numeric() or table[name].dtype.is_temporal())
    ]
    if not drawable:
        raise InputError("--plot has nothing to draw. Name the columns to plot with --columns A,B.")
    if len(drawable) > _MOST_PLOTTED:
        total = len(drawable)
        if by is None:
            which, drawable = "first", drawable[:_MOST_PLOTTED]
        else:
            which, drawable = "most telling", most_telling(table, drawable, by, _MOST_PLOTTED)
        terminal.notice(
            f"The plot shows the {which} {_MOST_PLOTTED} of {total:,} columns: "
            f"{listed(drawable, _MOST_PLOTTED)}. Choose others with --columns."
        )
    if table.height > MOST_ROWS and len(drawable) > 1:
        terminal.notice(f"The plot shows a sample of about {MOST_ROWS:,} rows.")
    picture = rendered(overview(table, drawable, by), _picture_format(path))
    with whole_file(path) as scratch:
        scratch.write_bytes(picture)
    terminal.notice(f"Wrote the plot to {path}")


def _picture_format(path: str) -> str:
    return Path(path).suffix[1:].lower()
