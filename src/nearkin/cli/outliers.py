"""`nearkin outliers`: a table's rows, each with a score for how odd it is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, shared, terminal, unlabelled
from nearkin.progress import progress_bar
from nearkin.wording import counted

if TYPE_CHECKING:
    from nearkin.files.options import ReadOptions

_EXAMPLE = """\b
Example:
  nearkin outliers examples/fish.csv -o scored.csv
"""


@click.command("outliers", epilog=_EXAMPLE)
@click.argument("data", type=options.INPUT)
@click.option("--target", metavar="COL", help="Score how much this label disagrees with the neighbours'.")
@unlabelled.column_options
@unlabelled.output_option
@options.reading_options
def command(data: str, target: str | None, output: str, reading: ReadOptions, **chosen: Any) -> None:
    """Score how odd each row of DATA is.

    The output has every row of DATA, in order and unchanged, followed by `outlier_score`, in which higher is
    odder, and `outlier_columns`, which make it so. With --target, `suggested_label` takes their place.
    """
    from nearkin.files.write import beside
    from nearkin.unsupervised import notices
    from nearkin.unsupervised.mislabelled import score_labels
    from nearkin.unsupervised.outliers import ODD, OutlierScorer
    from nearkin.unsupervised.table import UnlabelledTable

    unlabelled.check_output(output, [data])
    file, settings = unlabelled.read(data, reading, chosen, target)
    target = None if target is None else options.column(target, file.values.columns, "--target")
    with progress_bar("Scoring") as progress, shared.naming_file(data):
        if target is None:
            scorer = OutlierScorer(UnlabelledTable.read(file.numbered(), settings), progress=progress)
            scores = scorer.score()
            n_odd = int((scores["outlier_score"] >= ODD).sum())
            summary = (
                f"{notices.compared(scorer.table.schema)} A typical row scores 1. Those with {ODD} or more "
                f"have their odd columns named: {counted(n_odd, 'row')}."
            )
        else:
            scores = score_labels(file.numbered(), target, settings, progress)
            summary = (
                f"Another {target!r} is suggested for {counted(scores['suggested_label'].count(), 'row')}."
            )
    joined = beside(file.cells, scores)
    if (names := joined.columns[file.cells.width :]) != scores.columns:
        summary += f" The table's own columns keep their names, and the new ones are {' and '.join(names)}."
    unlabelled.write(joined, output, "row", file)
    terminal.notice(summary)
