"""`UniqueRows`: the distinct rows that an index searches, and the rows that each stands for."""

from typing import Any

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Bools, Ints, ranges, starts_of
from nearkin.lazy import lazy_property
from nearkin.search.unit_rows import some_rows
from nearkin.threads import spans


class UniqueRows:
    """Rows with their duplicates grouped, so that each group is searched once.

    Grouping is done only where it pays, so two unique rows may still be identical. They are numbered in the
    order of their first rows. The k nearest of them by (distance, number) therefore hold the k nearest rows
    by (distance, row), unless `where` hides some of those first rows.

    Attributes
    ----------
    vectors
        One prepared row for each unique row.
    has_duplicates : bool
        If false, unique row i is row i.
    where : boolean array or None
        The rows that count. `counts`, `members` and `rows` leave out the others; the numbering does not.
    """

    def __init__(self, vectors: Any, of_row: Ints | None = None, where: Bools | None = None) -> None:
        self.vectors, self.where = vectors, where
        self.has_duplicates = of_row is not None
        self.n_rows = int(vectors.shape[0]) if of_row is None else len(of_row)
        self._of_row = of_row

    def __len__(self) -> int:
        return int(self.vectors.shape[0])

    def only(self, where: Bools) -> "UniqueRows":
        """The same unique rows, counting only the rows that `where` marks. The mask is copied."""
        return UniqueRows(self.vectors, self._of_row, where.copy())

    def has_mask(self, where: Bools) -> bool:
        """Whether `only(where)` would give the same again."""
        return self.where is not None and np.array_equal(self.where, where)

    @lazy_property
    def of_row(self) -> Ints:
        """The unique row of each row."""
        return np.arange(self.n_rows) if self._of_row is None else self._of_row

    @lazy_property
    def counts(self) -> Ints:
        """How many rows each unique row stands for."""
        if self.where is not None:
            return np.bincount(self.of_row[self.where], minlength=len(self))
        return np.bincount(self.of_row) if self.has_duplicates else np.ones(self.n_rows, np.intp)

    @lazy_property
    def allowed(self) -> Bools | None:
        """Which unique rows have a row that counts, or None if all do."""
        if self.where is None:
            return None
        allowed = self.counts > 0 if self.has_duplicates else self.where
        return None if allowed.all() else allowed

    @lazy_property
    def n_allowed(self) -> int:
        """How many unique rows have a row that counts."""
        return len(self) if self.allowed is None else int(np.count_nonzero(self.allowed))

    @lazy_property
    def n_rows_allowed(self) -> int:
        """How many rows count."""
        return self.n_rows if self.where is None else int(np.count_nonzero(self.where))

    @lazy_property
    def members(self) -> tuple[Ints, Ints]:
        """`starts` and `rows`: unique row i stands for `rows[starts[i] : starts[i + 1]]`, which ascend."""
        bits = self.n_rows.bit_length()  # sorting packed pairs is several times faster than a stable argsort
        pairs = self.of_row << bits
        for some in spans(self.n_rows, BLOCK_CELLS):  # in place, since there may be many
            pairs[some] |= np.arange(some.start, some.stop)
        if self.where is not None:
            pairs = pairs[self.where]
        pairs.sort()
        pairs &= (1 << bits) - 1
        return starts_of(self.counts), pairs

    def rows(self, unique_rows: Ints, most: Ints | None = None) -> Ints:
        """The rows of each of these in turn, ascending within each; only the first `most[i]` if given."""
        if not self.has_duplicates and self.where is None:
            return unique_rows if most is None else unique_rows[most > 0]
        starts, rows = self.members
        return rows[ranges(starts[unique_rows], self.counts[unique_rows] if most is None else most)]

    def vector_of_each_row(self) -> Any:
        """The prepared rows, with the duplicates put back."""
        return some_rows(self.vectors, self.of_row) if self.has_duplicates else self.vectors
