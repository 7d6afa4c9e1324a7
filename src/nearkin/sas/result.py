"""What `discrim` returns: frames, output tables and the listing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.sas.analysis import Analysis, AnalysisDesign
from nearkin.sas.classification import FROM, INTO, OTHER, TOTAL, Classification
from nearkin.sas.listing import ListingOptions, listing
from nearkin.sas.variables import MISSING, sas_names


@dataclass(eq=False, repr=False)
class DiscrimResult:
    """The result of `discrim`. It prints as SAS's listing.

    Attributes
    ----------
    out, outcross, testout : polars.DataFrame
        The output tables.
    levels : polars.DataFrame
        The class level information.
    resubstitution, crossvalidation, test : Classification
    groups : list of Analysis
        With BY groups, the last four attributes are on each of these.
    notes : list of str
        Which groups or test rows were passed over, and which classes look like one misspelled.

    Examples
    --------
    >>> from nearkin.sas import discrim
    >>> result = discrim({"kind": list("aaabb"), "size": [1, 2, 3, 8, 9]}, "kind", k=1, crossvalidate=True)
    >>> result.crossvalidation.error_rate
    0.0
    """

    _design: AnalysisDesign
    groups: list[Analysis]
    notes: list[str]
    _shown: ListingOptions
    _data: InputTable
    _test: InputTable | None
    _class_values: pl.Series
    _grouped_test_rows: Ints | None  # those in a training BY group, if the test table has the BY variables

    @property
    def levels(self) -> pl.DataFrame:
        """The class level information."""
        return self._only().levels

    @property
    def resubstitution(self) -> Classification:
        return self._only().resubstitution

    @property
    def crossvalidation(self) -> Classification:
        return _stage(self._only(), "crossvalidation")

    @property
    def test(self) -> Classification:
        return _stage(self._only(), "test")

    @property
    def out(self) -> pl.DataFrame:
        """OUT=: the input's columns, a posterior for each class, and `_INTO_`, which is null for `Other`."""
        return self.output("resubstitution")

    @property
    def outcross(self) -> pl.DataFrame:
        """OUTCROSS=: as `out`, by cross-validation."""
        return self.output("crossvalidation")

    @property
    def testout(self) -> pl.DataFrame:
        """TESTOUT=: as `out`, for the test table."""
        return self.output("test")

    def output(self, stage: str, cells: pl.DataFrame | None = None) -> pl.DataFrame:
        """A stage's output table. `cells`, with the input's rows, takes the place of the input's columns."""
        require_polars("discrim")
        found = [_stage(group, stage) for group in self.groups]
        if cells is None:
            table = self._test if stage == "test" and self._test is not None else self._data
            cells = pl.DataFrame([table[name] for name in table.names])
        if stage != "test" or not self.groups[0].by:
            return self._scored(cells, found)
        if self._grouped_test_rows is not None:
            return self._scored(cells, found)[self._grouped_test_rows]
        return pl.concat(
            self._scored(cells.select(*(pl.lit(v).alias(n) for n, v in group.by.items()), pl.all()), [part])
            for group, part in zip(self.groups, found, strict=True)
        )

    def lines(self) -> Iterator[str]:
        """The listing."""
        require_polars("discrim")
        return listing(self._design, self.groups, self._shown)

    def to_dict(self) -> dict[str, Any]:
        """The listing's figures as plain values. With BY groups, each one's are under `groups`."""
        require_polars("discrim")
        options = self._design.options
        about: dict[str, Any] = {
            "class": self._design.class_,
            "variables": list(self._design.variables),
            "k": options.k,
            "r": options.r,
            "kernel": None if options.r is None else options.kernel,
            "metric": options.metric,
            "pool": options.pooled,
            "threshold": options.threshold,
            "notes": self.notes,
        }
        groups = [self._group_figures(group) for group in self.groups]
        if not self.groups[0].by:
            return about | groups[0]
        if self._test is not None:
            tests = [_stage(group, "test") for group in self.groups]
            known = sum(test.labelled for test in tests)
            accuracy = sum(test.correct for test in tests) / known if known else None
            about["test"] = {"rows": sum(test.used for test in tests), "accuracy": accuracy}
        return about | {"groups": groups}

    def __repr__(self) -> str:
        return "\n".join([*self.lines(), *(f"\nNote: {note}" for note in self.notes)])

    def _only(self) -> Analysis:
        if len(self.groups) > 1:
            raise InputError(f"There are {len(self.groups)} BY groups. Take each one's results from .groups.")
        return self.groups[0]

    def _scored(self, cells: pl.DataFrame, found: Sequence[Classification]) -> pl.DataFrame:
        names = self._design.names
        posteriors, into = np.full((len(names), len(cells)), np.nan), np.full(len(cells), MISSING)
        for part in found:
            part.fill(posteriors, into)
        [into_name] = sas_names([INTO], cells.columns)
        assigned = self._class_values.extend_constant(None, 1).gather(into).alias(into_name)
        added = [
            pl.Series(name, column, nan_to_null=True) for name, column in zip(names, posteriors, strict=True)
        ]
        return cells.hstack([*added, assigned])

    def _group_figures(self, group: Analysis) -> dict[str, Any]:
        figures = {"k": group.k, "read": group.read, "used": group.used, "levels": group.levels.to_dicts()}
        stages = {stage: self._figures(group, stage, found) for stage, found in group.stages.items()}
        return ({"by": group.by} if group.by else {}) | figures | stages

    def _figures(self, group: Analysis, stage: str, found: Classification) -> dict[str, Any]:
        labels, names = group.levels["level"].to_list(), group.levels["name"].to_list()

        def by_class(row: dict[str, Any]) -> dict[str, Any]:
            return {label: row[name] for label, name in zip(labels, names, strict=True)}

        figures = {
            "rows": found.used,
            "accuracy": found.accuracy,
            "error_rate": found.error_rate,
            "error_rates": None if found.errors is None else by_class(found.errors.row(0, named=True)),
            "counts": [
                {"from": row[FROM], "into": by_class(row), "other": row[OTHER], "total": row[TOTAL]}
                for row in found.counts.to_dicts()
            ],
        }
        if self._shown.posterr:
            for kind, row in zip(
                ["stratified", "unstratified"], found.posterior_errors.to_dicts(), strict=True
            ):
                figures[kind] = {"error_rate": row[TOTAL], "error_rates": by_class(row)}
        if (listed := self._shown.rows(stage, found)) is not None:
            figures["posteriors"] = [
                {
                    "obs": obs,
                    "from": origin,
                    "into": into,
                    "flag": flag,
                    "posteriors": dict(zip(labels, rest, strict=True)),
                }
                for obs, origin, into, flag, *rest in listed.iter_rows()
            ]
        return figures


def _stage(group: Analysis, stage: str) -> Classification:
    if stage not in group.stages:
        needed = "test=" if stage == "test" else "crossvalidate=True"
        raise InputError(f"There are no {stage} results. Call discrim with {needed}.")
    return group.stages[stage]
