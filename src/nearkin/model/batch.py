"""Scoring a file: its rows go through a model batch by batch, and out with the answers beside them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import polars as pl

from nearkin.columns.notation import Notation
from nearkin.errors import within
from nearkin.files.options import ReadOptions
from nearkin.files.table_file import FileRows, TableFile, open_table
from nearkin.files.write import beside, write_table
from nearkin.model.drift import NO_ROWS, RowSample
from nearkin.model.overlap import Matches
from nearkin.model.predictions import Counts
from nearkin.model.table_model import TableModel
from nearkin.names import quoted
from nearkin.progress import Progress
from nearkin.threads import one_ahead

_CELLS = 2**22  # of coordinates and probabilities at once


class Scored(NamedTuple):
    """What scoring a file came to."""

    rows: int
    escaped: int  # cells kept from running as formulas
    counts: Counts
    sample: RowSample  # to check for drift
    matches: Matches  # with the training rows


def score_file(
    model: TableModel,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    reading: ReadOptions,
    *,
    coverage: float | None = None,
    quantiles: Sequence[float] | None = None,
    unusual: bool = False,
    progress: Progress | None = None,
) -> Scored:
    """Write each row of `data` to `output`, unchanged, followed by its prediction."""
    step = max(_CELLS // (len(model.used) + len(model.target.names) + len(quantiles or ()) + 8), 1)
    rows, counts, sample = 0, Counter[tuple[str, str]](), NO_ROWS
    matches, notation = Matches(), Notation()

    def scored(file: TableFile, batches: Iterator[tuple[FileRows, float]]) -> Iterator[pl.DataFrame]:
        nonlocal rows, sample, matches, notation
        done = 0.0
        for table, reached in batches:
            notation = table.findings.notation
            length = max(len(table.lines), 1)  # even no rows need a header
            for start in range(0, length, step):
                part = slice(start, start + step)
                cells = table.cells[part]
                with within(file.source.name):
                    found = model.predict(table.numbered(part), coverage, quantiles=quantiles)
                added = found.frame(unusual=unusual)
                joined = beside(cells, added)
                if joined.columns[cells.width :] != added.columns:
                    file.reading.notify(
                        f"{file.source.name} has some of the new columns' names already. Its own are kept, "
                        f"and the new ones are {quoted(joined.columns[cells.width :], 3)}."
                    )
                yield joined
                rows += len(cells)
                counts.update(found.counts)
                sample = sample.joined(RowSample.of(found.queries))
                matches = matches.joined(model.matcher.count(found.queries, found.answers.nearest))
                if progress:
                    progress(done + (reached - done) * min((start + step) / length, 1))
            done = reached

    with (
        open_table(data, reading, model.schema.unlabelled()) as file,
        closing(one_ahead(file.stream())) as batches,
    ):
        escaped = write_table(scored(file, batches), output, file.untyped, lambda: notation)
    return Scored(rows, escaped, counts, sample, matches)
