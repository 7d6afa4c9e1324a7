"""One discriminant analysis: that of a whole table, or of one BY group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin.sas.classification import Classification, TrainedClasses
from nearkin.sas.options import DiscrimOptions
from nearkin.sas.posteriors import Criterion, KernelCriterion, NearestCriterion, RowsDone
from nearkin.sas.variables import MISSING, Observations
from nearkin.wording import counted

STAGES = ("resubstitution", "crossvalidation", "test")


class TooFewRowsError(InputError):
    """The rows cannot be analysed. Among several BY groups, that is a reason to skip this one."""


class AnalysisDesign(NamedTuple):
    """What all BY groups share. `names` and `priors` are by training level; no priors means proportional."""

    class_: str
    variables: Sequence[str]
    levels: Sequence[str]
    names: Sequence[str]
    priors: Sequence[float] | None
    options: DiscrimOptions
    ids: pl.Series
    test_ids: pl.Series


class Analysis:
    """The results for one BY group.

    Attributes
    ----------
    by : dict
        The group's value of each BY variable, as text.
    levels : polars.DataFrame
        The class level information: `level`, its column `name`, `frequency`, `proportion` and `prior`.
    k : int or None
        The number of neighbours, unless a kernel was used.
    read, used : int
        The number of rows, and how many of them were trained on.
    nullity : int
        The most variables that were constant, or determined by earlier ones, in any covariance matrix.
    resubstitution, crossvalidation, test : Classification
        The last two are None unless they were asked for.
    """

    def __init__(
        self,
        design: AnalysisDesign,
        by: Mapping[str, str],
        rows: Observations,
        test: Observations | None,
        rows_done: RowsDone,
    ) -> None:
        options = design.options
        complete = rows.complete()
        labelled = complete.codes != MISSING
        training = complete.take(labelled)
        self.by, self.read, self.used = dict(by), len(rows.rows), len(training.rows)
        self.k = options.neighbours(int(training.counts.sum()))
        classes, self.levels = self._classes_among(training, design)

        training = training._replace(codes=classes.codes.searchsorted(training.codes))
        criterion: Criterion
        if self.k is not None:
            criterion = NearestCriterion(training, classes.priors, options, rows_done, self.k)
        else:
            criterion = KernelCriterion(training, classes.priors, options, rows_done)
        self.nullity = max(matrix.nullity for matrix in criterion.geometry.matrices)
        of_unlabelled = criterion.posteriors(complete.values[~labelled])

        def classify(of_labelled: Floats) -> Classification:
            posteriors = of_labelled
            if len(of_unlabelled):
                posteriors = np.empty((len(labelled), len(classes.codes)))
                posteriors[labelled], posteriors[~labelled] = of_labelled, of_unlabelled
            return Classification(classes, complete, posteriors, options.threshold, design.ids, self.read)

        resubstituted, crossvalidated = criterion.training_posteriors()
        self.resubstitution = classify(resubstituted)
        self.crossvalidation = None if crossvalidated is None else classify(crossvalidated)
        self.test = None
        if test is not None:
            usable = test.complete()
            posteriors = criterion.posteriors(usable.values)
            self.test = Classification(
                classes, usable, posteriors, options.threshold, design.test_ids, len(test.rows)
            )

    @property
    def stages(self) -> dict[str, Classification]:
        """The classifications that were made, by attribute name."""
        return {stage: found for stage in STAGES if (found := getattr(self, stage)) is not None}

    def _classes_among(
        self, training: Observations, design: AnalysisDesign
    ) -> tuple[TrainedClasses, pl.DataFrame]:
        """The classes that have training rows, and the class level information."""
        sizes = np.bincount(training.codes, training.counts).astype(np.int64)
        codes = np.flatnonzero(sizes)
        sizes = sizes[codes]
        priors = sizes if design.priors is None else np.array(design.priors)[codes]
        self._check(design.class_, len(codes), int(sizes.sum()), bool(priors.any()))
        names = [design.names[code] for code in codes.tolist()]
        classes = TrainedClasses(codes, names, priors / priors.sum(), design.levels)
        information = {
            "level": [design.levels[code] for code in codes.tolist()],
            "name": names,
            "frequency": sizes,
            "proportion": sizes / sizes.sum(),
            "prior": classes.priors,
        }
        return classes, pl.DataFrame(information)

    def _check(self, class_: str, n_classes: int, observations: int, any_prior: bool) -> None:
        if n_classes < 2:
            raise TooFewRowsError(
                f"{class_!r} has {counted(n_classes, 'class', 'classes')} among the complete rows, which are "
                f"{self.used:,} of {self.read:,}. Give rows with no missing value from at least two classes."
            )
        if self.k is not None and self.k > observations:
            raise TooFewRowsError(
                f"K is {self.k}, but only {observations:,} observations are complete. Lower K."
            )
        if not any_prior:
            raise TooFewRowsError("Every class that has a complete row has a prior of 0. Change PRIORS.")
