"""`nearkin discrim`: PROC DISCRIM METHOD=NPAR, in SAS's own words."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, terminal
from nearkin.errors import InputError
from nearkin.names import match

if TYPE_CHECKING:
    from nearkin.files.options import ReadOptions
    from nearkin.files.table_file import FileRows

_EXAMPLE = """\b
Example:
  nearkin discrim examples/fish.csv --class Species --var Weight,Height -k 3 \\
      --where "Species IN ('Bream', 'Perch')" --crosslisterr --out scored.csv
"""


@click.command("discrim", epilog=_EXAMPLE)
@click.argument("data", type=options.INPUT)
@click.option("--class", "class_", metavar="COL", required=True, help="The column that holds the classes.")
@click.option("--var", metavar="A,B", multiple=True, help="Or x1-x4, a--d or x:. Default: all other numbers.")
@click.option("--id", metavar="COL", help="Names the rows in lists.")
@click.option("--by", metavar="A,B", multiple=True, help="Analyse each group apart. Rows need no sorting.")
@click.option("--freq", metavar="COL", help="How many times each row counts.")
@click.option(
    "-k", "--k", type=int, metavar="N", help="Use the N nearest neighbours, and all tied with the last."
)
@click.option("--kprop", type=float, metavar="P", help="Use this share of the observations as neighbours.")
@click.option("-r", "--r", type=float, metavar="R", help="Use a kernel of this radius.")
@click.option(
    "--kernel",
    metavar="NAME",
    default="uniform",
    help="uniform (default), normal, epanechnikov, biweight or triweight.",
)
@click.option(
    "--metric", metavar="NAME", default="full", help="full (default; Mahalanobis), diagonal or identity."
)
@click.option(
    "--pool", metavar="yes|no", default="yes", help="With no, a kernel uses each class's covariance."
)
@click.option(
    "--priors", metavar="PRIORS", default="equal", help="equal (default), proportional or A=0.3,B=0.7."
)
@click.option(
    "--threshold", type=float, metavar="P", default=0.0, help="Below this posterior, a row is Other."
)
@click.option(
    "--singular", type=float, metavar="P", default=1e-8, help="The singularity criterion; default 1e-8."
)
@click.option("--crossvalidate", is_flag=True, help="Also classify each row without itself.")
@click.option("--posterr", is_flag=True, help="Add the posterior probability error-rate estimates.")
@click.option("--list", is_flag=True, help="List each row's posteriors.")
@click.option("--listerr", is_flag=True, help="List the misclassified rows only.")
@click.option("--crosslist", is_flag=True, help="As --list, by cross-validation.")
@click.option("--crosslisterr", is_flag=True, help="As --listerr, by cross-validation.")
@click.option("--test", "--testdata", type=options.INPUT, metavar="FILE", help="A table to classify.")
@click.option("--testlist", is_flag=True, help="As --list, for the test table.")
@click.option("--testlisterr", is_flag=True, help="As --listerr, for the test table.")
@click.option("--testclass", metavar="COL", help="The test table's class, if it has another name.")
@click.option("--testid", metavar="COL", help="The test table's ID, if it has another name.")
@click.option("--testfreq", metavar="COL", help="How many times each test row counts.")
@click.option("--out", type=options.OUTPUT, metavar="FILE", help="Write DATA with its posteriors and _INTO_.")
@click.option("--outcross", type=options.OUTPUT, metavar="FILE", help="As --out, by cross-validation.")
@click.option("--testout", type=options.OUTPUT, metavar="FILE", help="As --out, for the test table.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the listing.")
@options.reading_options
def command(
    data: str,
    test: str | None,
    out: str | None,
    outcross: str | None,
    testout: str | None,
    as_json: bool,
    reading: ReadOptions,
    **given: Any,
) -> None:
    """Classify the rows of DATA as SAS's PROC DISCRIM METHOD=NPAR does.

    Give one of -k, --kprop and -r. The defaults are SAS's: pooled Mahalanobis distance, equal priors, all
    tied neighbours counted, and Other for a tied posterior. --where applies to the test table too.
    """
    from nearkin.files.write import check_format
    from nearkin.sas import discrim

    outputs = {"resubstitution": out, "crossvalidation": outcross, "test": testout}
    paths = list(filter(None, outputs.values()))
    options.check_outputs(outputs=paths, inputs=[data, test])
    for named in paths:
        check_format(named)
    if testout and not test:
        raise InputError("--testout needs a table to classify. Name one with --test.")
    if paths.count("-") + as_json > 1:
        raise InputError("Only one result can go to standard output. Name a file for the others.")
    given |= {"var": given["var"] or None, "crossvalidate": given["crossvalidate"] or outcross is not None}

    training, used = _read(data, reading, given)
    tested = None
    if test is not None:
        like = training.guide(used, match(given["class_"], used))
        tested = options.read(test, replace(reading, lines=None), like=like)
    result = discrim(training.numbered(), test=tested and tested.numbered(), **given)

    for stage, path in outputs.items():
        if path is not None:
            source = tested if tested and stage == "test" else training
            options.report_escaped(source.write(result.output(stage, source.cells), path))
    if as_json:
        terminal.print_json(result.to_dict())
    elif "-" not in paths:
        terminal.show(result.lines())
    for note in result.notes:
        terminal.notice(note)


def _read(data: str, reading: ReadOptions, given: dict[str, Any]) -> tuple[FileRows, list[str]]:
    """The table, and the columns in use: only those can be a reason to refuse it, or the test table."""
    from nearkin.files.table_file import open_table
    from nearkin.sas.variables import Roles

    with open_table(data, reading) as file:
        roles = Roles.among(
            file.names, given["class_"], given["var"], given["by"], given["id"], given["freq"]
        )
        table = file.read(roles.columns if roles.var else None)
    return table, roles.with_default_var(table.numbered()).columns
