"""How well a model did on labelled rows that had no part in making it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.model.decisions import ABSTAINED, Decisions
from nearkin.model.detection import Detection
from nearkin.model.drift import Drift
from nearkin.model.explanation import Explanation
from nearkin.model.figures import (
    CalibrationCurve,
    ClassFigures,
    ConfusionTable,
    RocCurve,
    calibration,
    class_figures,
    confusion_counts,
    confusion_table,
    largest_classes,
    log_loss,
    r_squared,
    roc_curve,
    weighted_mean,
)
from nearkin.model.predictions import Counts
from nearkin.model.score import ACCURACY, MEAN_COST, RMSE, Measure, Score
from nearkin.model.uses import ScoreForUse, Spelling, Use
from nearkin.text import wrap
from nearkin.wording import counted

MANY_DUPLICATES = 0.05
"""The share of rows from which duplicates are worth a mention."""


class Mistake(NamedTuple):
    """A wrong answer, with the vote behind it. `probability` is that of the answer; None for numbers."""

    actual: str | float
    predicted: str | float
    probability: float | None
    explanation: Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's predictions for some labelled rows, and every figure that follows from them.

    `score`, `interval` and `baseline` are those of the accuracy or the RMSE, `headline` is the figure that
    is printed first, and `evaluation[key]` is any of the `figures`.
    Abstaining counts against accuracy and recall.

    Attributes
    ----------
    method : "cross-validation", "held-out" or "test"
    description : str
        The rows and the method as a phrase, such as "40 test rows".
    names : list of str
        The model's classes, then any that it never saw. Empty for regression.
    actual, predicted, guesses : arrays of shape (rows,)
        Numbers, or positions in `names`. The guesses are the baseline's predictions.
    probabilities : array of shape (rows, the model's classes), or None for regression
    duplicated : array of shape (rows,)
        Marks the rows at distance 0 from a training row.
    explain : callable
        Gives the `Explanation` of the row at a position.
    weights, groups : arrays of shape (rows,), or None
    decisions : Decisions
        Those of the model.
    counts : Counter
        How many rows had an unseen category or the like.
    drift : list of Drift
        How the columns of test rows differ from those in training.
    dropped : int
        The test rows that had no label, and so are not scored.
    use : Use or None
        For a validation, the rows that its score stands for. `use.split` is "shuffled", "groups" or "time".
    others : tuple of Evaluation
        The validations on other splits, if there are any that differ.
    n_trained_on : int
        The test rows that are training rows, and so are scored by models that never saw them.
    n_unlinked : int
        The added rows whose groups those models could not tell, and so could not hold out whole.

    Examples
    --------
    >>> from nearkin import TableClassifier
    >>> model = TableClassifier(1).fit({"size": [1.0, 1.5, 9.0]}, ["small", "small", "large"])
    >>> scores = model.evaluate({"size": [2.0, 4.0, 8.0, 9.5]}, ["small", "large", "large", "large"])
    >>> scores.score, scores.baseline, scores["confusion"]
    (0.75, 0.25, [[2, 1], [0, 1]])
    """

    method: str
    description: str
    names: list[str]
    actual: NDArray[Any]
    predicted: NDArray[Any]
    probabilities: Floats | None
    guesses: NDArray[Any]
    duplicated: NDArray[np.bool_]
    explain: Callable[[int], Explanation]
    weights: Floats | None = None
    groups: Ints | None = None
    decisions: Decisions = field(default_factory=Decisions)
    counts: Counts = field(default_factory=Counts)
    drift: list[Drift] = field(default_factory=list)
    dropped: int = 0
    use: Use | None = None
    others: tuple["Evaluation", ...] = ()
    n_trained_on: int = 0
    n_unlinked: int = 0

    def __len__(self) -> int:
        return len(self.actual)

    def __getitem__(self, figure: str) -> Any:
        return self.figures[figure]

    def __repr__(self) -> str:
        text = f"{self.headline}, from {self.description}."
        if self.rare_class is not None:
            text += f" Found {self.rare_class}."
        if self.has_many_duplicates:
            text += f" Rows with a duplicate in training: {self.n_duplicated:,}."
            text += " If they are copies of one record, the score is too good."
        if self.n_trained_on:
            text += f" {self.held_out_note}"
        lines = wrap(text)
        for shown in self.by_use(Spelling()):
            lines += wrap(f"{shown.label}: {shown.score}. {shown.applies} {shown.tuning}")
        if self.season_caution:
            lines += wrap(self.season_caution)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from nearkin.markup import render

        return render("evaluation.html", evaluation=self)

    # The headline

    @property
    def measure(self) -> Measure:
        return ACCURACY if self.names else RMSE

    @cached_property
    def score(self) -> float:
        """The accuracy, or the root mean squared error."""
        return self._score(self.predicted)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the score, widened for uneven weights and for groups."""
        return self.measure.interval(self._outcomes(self.predicted), self._weights, self.groups)

    @cached_property
    def baseline(self) -> float:
        """The score of always predicting the training rows' commonest class, or their mean."""
        return self._score(self.guesses)

    @property
    def baseline_prediction(self) -> str | float:
        if self.names:
            return self.names[np.bincount(self.guesses).argmax()]
        return float(self.guesses.mean())

    @property
    def plain_score(self) -> Score:
        """`score`, with its interval and baseline."""
        return Score(self.measure, self.score, self.interval, self.baseline, self.baseline_prediction)

    @cached_property
    def headline(self) -> Score:
        """The mean cost if there are costs, the average precision if a class is rare, or else `score`."""
        if self._mean_cost is not None:
            return self._mean_cost
        return self.plain_score if self.rare_class is None else self.rare_class.average_precision

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Every figure, as plain values. One that too few rows leave undefined is NaN."""
        figures: dict[str, Any] = {
            "method": self.method,
            "rows": len(self),
            self.measure.key: self.score,
            "interval": list(self.interval),
            "baseline": self.baseline,
            "baseline_prediction": self.baseline_prediction,
            "headline": self.headline.to_dict(),
        }
        if self.names:
            figures |= self._class_figures() | self._decision_figures()
        else:
            figures["mae"] = weighted_mean(np.abs(self.errors), self._weights)
            figures["r2"] = r_squared(self.actual, self.predicted, self._weights)
        if self.use is not None:
            figures |= self.use.to_dict()
        if self.method == "test":
            figures["training_rows"] = self.n_trained_on
            figures["drift"] = [found._asdict() for found in self.drift]
        if self.has_many_duplicates and self.n_duplicated < len(self):
            figures["without_twins"] = {
                "rows": len(self) - self.n_duplicated,
                self.measure.key: self._score(self.predicted, ~self.duplicated),
            }
        return figures

    def by_use(self, spelling: Spelling) -> list[ScoreForUse]:
        """This score and then the `others`, each with its use. Empty if there are no others."""
        shown = [(each, each.use) for each in (self, *self.others) if each.use and self.others]
        uses = [use for _, use in shown]
        return [
            ScoreForUse(use.label, each.headline, use.applies(uses, spelling), use.tuning(spelling))
            for each, use in shown
        ]

    @property
    def season_caution(self) -> str | None:
        """A sentence, if a score is on later rows, but their dates span too little."""
        cautions = (each.use.season_caution() for each in (self, *self.others) if each.use)
        return next(filter(None, cautions), None)

    @property
    def held_out_note(self) -> str:
        note = (
            f"Of the {counted(len(self), 'test row')}, {self.n_trained_on:,} are training rows. Each is "
            "scored by a model that was tuned and trained without it"
        )
        if not self.n_unlinked:
            return f"{note}, so as not to flatter."
        return (
            f"{note}. But the model cannot tell the groups of {counted(self.n_unlinked, 'added row')}, so "
            "rows of a scored row's own group may have voted, and the score may be far too good. Train again "
            "on all the rows, with their groups."
        )

    # Rows of note

    @property
    def n_duplicated(self) -> int:
        return int(self.duplicated.sum())

    @property
    def has_many_duplicates(self) -> bool:
        return self.n_duplicated >= MANY_DUPLICATES * len(self)

    @property
    def n_abstained(self) -> int:
        return int((self.predicted == ABSTAINED).sum()) if self.names else 0

    def worst_rows(self, most: int) -> Ints:
        """The positions of the wrong answers given with most probability, or of the largest errors."""
        wrong = np.flatnonzero(self.predicted != self.actual)
        if self.probabilities is None:
            gravity = np.abs(self.errors[wrong])
        else:
            wrong = wrong[self.predicted[wrong] != ABSTAINED]
            gravity = self.probabilities[wrong, self.predicted[wrong]]
        return wrong[np.argsort(-gravity, kind="stable")[:most]]

    def worst_mistakes(self, most: int) -> list[Mistake]:
        """The `worst_rows`, each explained."""
        mistakes = []
        for row in self.worst_rows(most).tolist():
            actual, predicted, probability = self.actual[row], self.predicted[row], None
            if self.probabilities is not None:
                probability = float(self.probabilities[row, predicted])
                actual, predicted = self.names[actual], self.names[predicted]
            mistakes.append(Mistake(actual, predicted, probability, self.explain(row)))
        return mistakes

    # Regression

    @property
    def errors(self) -> Floats:
        """Actual minus predicted."""
        errors: Floats = self.actual - self.predicted
        return errors

    @property
    def median_error(self) -> float:
        """The size of error that half of the rows are within."""
        return float(np.median(np.abs(self.errors)))

    # Classification

    @property
    def n_known_classes(self) -> int:
        """How many of `names` the model was trained on."""
        return int(self._probabilities.shape[1])

    @cached_property
    def by_class(self) -> ClassFigures:
        return class_figures(self.actual, self.predicted, self._weights, len(self.names))

    def largest_classes(self, most: int) -> Ints:
        """The positions in `names` of the classes with most rows, in the order of `names`."""
        return largest_classes(self.by_class.support, most)

    @cached_property
    def confusion(self) -> Ints:
        """Rows by actual class (down) and predicted class (across), less those with no answer."""
        return confusion_counts(self.actual, self.predicted, len(self.names))

    @cached_property
    def confusion_table(self) -> ConfusionTable:
        """The `confusion` of the classes that occur, cut to fit a page."""
        return confusion_table(self.actual, self.predicted, self.names)

    @property
    def roc_classes(self) -> Ints:
        """The classes that have a ROC curve, which needs rows both in the class and outside it."""
        support = self.by_class.support
        return np.flatnonzero((support > 0) & (support < len(self)))

    def roc(self, code: int) -> RocCurve:
        """One class against the rest."""
        return roc_curve(self._probability_of(code), self.actual == code, self._weights)

    def calibration(self, code: int | None = None) -> CalibrationCurve:
        """How often the probability of one class came true, or by default that of the likeliest."""
        if code is None:
            return calibration(*self._likeliest(), self._weights)
        return calibration(self._probability_of(code), self.actual == code, self._weights)

    @property
    def confidence(self) -> tuple[float, float]:
        """The mean probability of the likeliest class, and how often that class was right."""
        stated, right = self._likeliest()
        return weighted_mean(stated, self._weights), weighted_mean(right, self._weights)

    @cached_property
    def detection(self) -> Detection | None:
        """How well the positive class is found. None unless there are two classes, with rows of both."""
        decisions, code = self.decisions, self.decisions.positive
        if code is None or code not in self.roc_classes:
            return None
        return Detection(
            name=self.names[code],
            probabilities=self._probability_of(code),
            is_positive=self.actual == code,
            is_flagged=self.predicted == code,
            weights=self._weights,
            groups=self.groups,
            costs=decisions.binary_costs,
            cutoff=decisions.effective_cutoff,
        )

    @property
    def rare_class(self) -> Detection | None:
        """The `detection`, if that class is so rare in training that accuracy says little."""
        return self.detection if self.decisions.positive_is_rare else None

    def _class_figures(self) -> dict[str, Any]:
        precision, recall, f1, support = (figure.tolist() for figure in self.by_class)
        areas = [self.roc(code).area for code in self.roc_classes]
        return {
            "balanced_accuracy": float(self.by_class.recall[self.by_class.support > 0].mean()),
            "log_loss": log_loss(self.actual, self._probabilities, self._weights),
            "roc_auc": float(np.mean(areas)) if areas else math.nan,
            "classes": self.names,
            "per_class": {
                name: {
                    "precision": precision[code],
                    "recall": recall[code],
                    "f1": f1[code],
                    "support": support[code],
                }
                for code, name in enumerate(self.names)
            },
            "confusion": self.confusion.tolist(),
        }

    def _decision_figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        answered = self.predicted != ABSTAINED
        if self.n_abstained:
            figures["abstained"] = self.n_abstained
            figures["accuracy_when_answered"] = self._score(self.predicted, answered)
        if self.decisions.costs is not None:
            figures["mean_cost"] = math.nan if self._mean_cost is None else self._mean_cost.value
        return figures if self.detection is None else figures | self.detection.figures

    @cached_property
    def _mean_cost(self) -> Score | None:
        """On the rows that have a cost: those with an answer, and of a class that the model knows."""
        costs = self.decisions.costs
        if costs is None:
            return None
        priced = np.flatnonzero((self.predicted != ABSTAINED) & (self.actual < len(costs)))
        if not len(priced):
            return None
        actual, weights, cheapest = self.actual[priced], self._weights[priced], self.decisions.cheapest_class
        paid = costs[actual, self.predicted[priced]]
        interval = MEAN_COST.interval(paid, weights, None if self.groups is None else self.groups[priced])
        baseline = weighted_mean(costs[actual, cheapest], weights)
        return Score(MEAN_COST, weighted_mean(paid, weights), interval, baseline, self.names[cheapest])

    def _probability_of(self, code: int) -> Floats:
        return self._probabilities[:, code] if code < self.n_known_classes else np.zeros(len(self))

    def _likeliest(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Each row's highest probability, and whether it went to the true class."""
        return self._probabilities.max(axis=1), self._probabilities.argmax(axis=1) == self.actual

    @property
    def _probabilities(self) -> Floats:
        assert self.probabilities is not None, "only classes have probabilities"
        return self.probabilities

    # Shared by both tasks

    @cached_property
    def _weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def _outcomes(self, predicted: NDArray[Any]) -> Floats:
        """What the measure averages: 1 for a right class and 0 for a wrong one, or the squared error."""
        outcomes: Floats = (predicted == self.actual) * 1.0 if self.names else (predicted - self.actual) ** 2
        return outcomes

    def _score(self, predicted: NDArray[Any], among: NDArray[np.bool_] | slice = slice(None)) -> float:
        return self.measure.from_mean(weighted_mean(self._outcomes(predicted)[among], self._weights[among]))
