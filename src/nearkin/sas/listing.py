"""The listing, with SAS's titles, order and digits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

import polars as pl

from nearkin.columns.cells import as_text
from nearkin.sas.analysis import Analysis, AnalysisDesign
from nearkin.sas.classification import FLAG, FLAGS, FROM, OTHER, TOTAL, Classification
from nearkin.text import Heading, fact_lines, table_lines, wrap
from nearkin.wording import MISSING, counted

_TITLES = {
    "resubstitution": ("Calibration Data", "Resubstitution"),
    "crossvalidation": ("Calibration Data", "Cross-validation"),
    "test": ("Test Data", "Classification"),
}


class ListingOptions(NamedTuple):
    """The optional parts: POSTERR, and by stage, whether to list all rows or the errors."""

    posterr: bool
    all_rows: Mapping[str, bool]
    errors: Mapping[str, bool]

    def rows(self, stage: str, found: Classification) -> pl.DataFrame | None:
        if self.all_rows[stage]:
            return found.posteriors
        return found.posteriors.filter(pl.col(FLAG) != "") if self.errors[stage] else None


def by_line(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def listing(design: AnalysisDesign, groups: Sequence[Analysis], shown: ListingOptions) -> Iterator[str]:
    yield Heading("The DISCRIM Procedure")
    for group in groups:
        if group.by:
            yield from _title(f"---- {by_line(group.by)} ----")
        yield from _levels(design, group)
        method = f"{design.options.kernel.title()} Kernel Density"
        if group.k is not None:
            method = f"{group.k} Nearest Neighbors" if group.k > 1 else "Nearest Neighbor"
        for stage, found in group.stages.items():
            data, how = _TITLES[stage]
            if (rows := shown.rows(stage, found)) is not None:
                yield from _title(f"Classification Results for {data}", f"{how} Results using {method}")
                yield from _posteriors(
                    design, group, rows, (design.test_ids if stage == "test" else design.ids).name
                )
            yield from _title(f"Classification Summary for {data}", f"{how} Summary using {method}")
            if stage == "test":
                yield from ["", *fact_lines(_observations(found.read, found.used))]
            if found.used:
                yield from _summary(design.class_, group, found)
                yield from _error_rates(design.class_, group, found, shown.posterr)


def _levels(design: AnalysisDesign, group: Analysis) -> Iterator[str]:
    options, size, classes = design.options, int(group.levels["frequency"].sum()), len(group.levels)
    matrix = "pooled" if options.pooled else "within-class"
    distance = {
        "full": f"Mahalanobis, by the {matrix} covariance",
        "diagonal": f"Scaled by the {matrix} variances",
    }
    facts = [
        ("Total Sample Size", str(size)),
        ("Variables", f"{len(design.variables)} ({', '.join(design.variables)})"),
        ("Classes", str(classes)),
        ("DF Total", str(size - 1)),
        ("DF Within Classes", str(size - classes)),
        ("DF Between Classes", str(classes - 1)),
        *_observations(group.read, group.used),
        ("Distance", distance.get(options.metric, "Euclidean")),
        ("Radius", options.r and f"{options.r:g}"),
        ("Threshold", options.threshold and f"{options.threshold:g}"),
        ("Singular Covariance", group.nullity and f"Quasi-inverse, for {counted(group.nullity, 'variable')}"),
    ]
    yield from ["", *fact_lines(fact for fact in facts if fact[1])]
    yield from _table(
        "Class Level Information",
        [design.class_, "Variable Name", "Frequency", "Proportion", "Prior Probability"],
        (
            [level, name, str(count), *_fixed(shares, 6)]
            for level, name, count, *shares in group.levels.rows()
        ),
    )


def _observations(read: int, used: int) -> list[tuple[str, str]]:
    return [("Number of Observations Read", str(read)), ("Number of Observations Used", str(used))]


def _posteriors(design: AnalysisDesign, group: Analysis, rows: pl.DataFrame, id_name: str) -> Iterator[str]:
    yield from _table(
        f"Posterior Probability of Membership in {design.class_}",
        [id_name, f"From {design.class_}", f"Classified into {design.class_}", "", *group.levels["level"]],
        (
            [as_text(obs), origin or "", into or "Other", flag, *_fixed(posteriors, 4)]
            for obs, origin, into, flag, *posteriors in rows.iter_rows()
        ),
        keep=4,
    )
    flags = set(rows[FLAG].unique())
    if legend := [f"{flag} {meaning}" for flag, meaning in FLAGS.items() if flag in flags]:
        yield from ["", *legend]


def _summary(class_: str, group: Analysis, found: Classification) -> Iterator[str]:
    counts, header = found.counts, [f"From {class_}", *group.levels["level"], "Other", "Total"]
    if not counts[OTHER].sum():
        counts = counts.drop(OTHER)
        del header[-2]
    origins = counts.with_columns(pl.col(FROM).fill_null(MISSING)).rows() if found.labelled else []
    rows = []
    for origin, *cells in [*origins, ("Total", *counts.drop(FROM).sum().row(0))]:
        rows += [[origin, *map(str, cells)], ["", *_fixed([100 * cell / cells[-1] for cell in cells], 2)]]
    priors = ["Priors", *_fixed(group.levels["prior"], 5), "", ""][: len(header)]
    yield from _table(f"Number of Observations and Percent Classified into {class_}", header, [*rows, priors])


def _error_rates(class_: str, group: Analysis, found: Classification, posterr: bool) -> Iterator[str]:
    labels = group.levels["level"].to_list()
    header, priors = ["", *labels, "Total"], ["Priors", *_fixed(group.levels["prior"], 4), ""]

    def figures(frame: pl.DataFrame) -> list[list[str]]:
        return [[name or MISSING, *_fixed(rates, 4)] for name, *rates in frame.rows()]

    if found.errors is not None:
        yield from _table(f"Error Count Estimates for {class_}", header, [*figures(found.errors), priors])
    if posterr:
        title = f"Average Posterior Probabilities Classified into {class_}"
        yield from _table(title, [f"From {class_}", *labels], figures(found.average_posteriors))
        estimates = figures(found.posterior_errors.drop_nulls(TOTAL))
        yield from _table(
            f"Posterior Probability Error Rate Estimates for {class_}", header, [*estimates, priors]
        )


def _title(*titles: str) -> Iterator[str]:
    yield ""
    for title in titles:
        yield from map(Heading, wrap(title))


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], keep: int = 1) -> Iterator[str]:
    yield from ["", *wrap(title), ""]
    yield from table_lines(header, rows, keep=keep)


def _fixed(values: Iterable[float | None], decimals: int) -> list[str]:
    """SAS rounds a half away from zero, so 1 in 32 is 3.13%; and it prints a missing number as a dot."""
    step = Decimal(10) ** -decimals
    return ["." if v is None else str(Decimal(f"{v:.12f}").quantize(step, ROUND_HALF_UP) + 0) for v in values]
