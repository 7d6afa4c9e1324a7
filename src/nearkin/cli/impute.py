"""`nearkin impute`: a table with its gaps filled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, shared, terminal, unlabelled
from nearkin.progress import progress_bar, stage
from nearkin.wording import counted, number, percent

if TYPE_CHECKING:
    import polars as pl

    from nearkin.files.options import ReadOptions

_EXAMPLE = """\b
Example:
  nearkin impute examples/fish.csv -o filled.csv
"""


@click.command("impute", epilog=_EXAMPLE)
@click.argument("data", type=options.INPUT)
@unlabelled.column_options
@unlabelled.output_option
@options.reading_options
def command(data: str, output: str, reading: ReadOptions, **chosen: Any) -> None:
    """Fill the gaps in DATA from the rows that are nearest for each column.

    Numbers, categories and dates are filled, and every other cell is written unchanged. Some known cells are
    hidden and estimated too, and the error on those is shown beside that of the mean or the commonest level.
    """
    from nearkin.unsupervised import notices
    from nearkin.unsupervised.filled_cells import filled_series
    from nearkin.unsupervised.impute import GapFiller
    from nearkin.unsupervised.table import UnlabelledTable

    unlabelled.check_output(output, [data])
    file, settings = unlabelled.read(data, reading, chosen)
    table = file.numbered()
    with progress_bar("Filling") as progress, shared.naming_file(data):
        filler = GapFiller(UnlabelledTable.read(table, settings), progress=stage(progress, 0, 2))
        fills = filler.fills(filler.table.features, stage(progress, 1, 2))
    schema, filled = filler.table.schema, file.cells.clone()
    for fill in fills:
        place = file.findings.headings.index(fill.column.name)
        cells = filled.to_series(place)
        filled.replace_column(place, filled_series(cells, fill, cells, schema.notation))
    unlabelled.write(filled, output, "row", file)

    n_filled = sum(len(fill.rows) for fill in fills)
    terminal.notice(f"Filled {counted(n_filled, 'gap')} in {counted(len(fills), 'column')}.")
    for sentence in notices.not_from_neighbours(fills) + notices.unfilled(schema, table):
        terminal.notice(sentence)
    if fills:
        _show_errors(filler.errors, beside_the_table=output == "-")


def _show_errors(errors: pl.DataFrame, beside_the_table: bool) -> None:
    from nearkin.text import table_lines

    rows = []
    for column, n_gaps, n_hidden, measure, *figures in errors.rows():
        shown = map(percent if measure == "share wrong" else number, figures)
        rows.append([column, f"{n_gaps:,}", f"{n_hidden:,}", measure, *shown])
    header = ["Column", "Gaps", "Hidden", "Error on hidden", "Neighbours", "Mean or mode"]
    show = terminal.aside if beside_the_table else terminal.show
    show(table_lines(header, rows))
