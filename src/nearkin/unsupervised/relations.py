"""`Relations`: a first guess for every gap, so that rows with gaps lie among the rows that they are like."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.space.coordinates import Coordinates
from nearkin.space.encoders import Feature, NumberEncoder
from nearkin.unsupervised.gaussian import MOST_ROWS, Design, Gaussian
from nearkin.unsupervised.table import values_of


class CompletedRows(NamedTuple):
    """Some rows' features, their `terms` in the design, and the same with a first guess in each gap."""

    features: Sequence[Feature]
    terms: Floats
    completed: Floats

    def take(self, rows: Ints) -> "CompletedRows":
        features = [feature.take(rows) for feature in self.features]
        return CompletedRows(features, self.terms[rows], self.completed[rows])


class Relations(NamedTuple):
    """How the columns are encoded, and how they go together."""

    coordinates: Coordinates
    design: Design
    gaussian: Gaussian

    @classmethod
    def fit(cls, shuffled: Sequence[Feature]) -> Self:
        design = Design(shuffled)
        gaussian = Gaussian.fit(design.of([values[:MOST_ROWS] for values in values_of(shuffled)]))
        return cls(Coordinates.fit(shuffled), design, gaussian)

    def complete(self, features: Sequence[Feature]) -> CompletedRows:
        terms = self.design.of(values_of(features))
        return CompletedRows(features, terms, self.gaussian.completed(terms))

    def axes(self, table: CompletedRows, column: int, rows: Ints | slice) -> Floats:
        """Where some rows lie by one column. A missing quantity lies at its first guess."""
        feature, span = table.features[column], self.design.spans[column]
        if issubclass(feature.encoder, NumberEncoder):
            return table.completed[rows, span.start : span.stop - 1]
        return np.hstack(self.coordinates.encoders[column].transform(feature.values[rows]))
