"""Means and covariances, in a form that can be pooled over classes or partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import BLOCK_CELLS, Floats, Ints, Matrix, jobs_for
from nearkin.threads import run_all, spans

_PARTS = 16  # of the rows, each with a scatter of its own, for threads to share out


class Moments(NamedTuple):
    """The number of rows, their mean, and their `scatter`: the sums of squares and products about it."""

    size: int
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Matrix, counts: Ints | None = None) -> "Moments":
        """Of one or more rows, each repeated `counts` times if that is given."""
        # Measured from its first value, a constant column has a variance of exactly 0, not rounding noise.
        origin = rows[0].astype(np.float64)
        found = cls._of_offsets(rows - origin, counts)
        return found._replace(mean=origin + found.mean)

    @classmethod
    def in_blocks(cls, rows: Matrix, n_jobs: int | None) -> "Moments":
        """`of(rows)`, without a copy of them all. The order of the sums does not depend on `n_jobs`."""
        # A block has several rows to a column, so that joining it costs little beside its own product.
        blocks = spans(len(rows), max(BLOCK_CELLS // rows.shape[1], 4 * rows.shape[1]))
        # Means are joined as offsets from one row, so that a far origin costs them no digits.
        origin = rows[0].astype(np.float64)
        parts = dict[int, Moments]()

        def add_up(part: int) -> None:
            for block in blocks[part::_PARTS]:
                found = cls._of_offsets(rows[block] - origin, None)
                parts[part] = cls.joined([parts[part], found]) if part in parts else found

        run_all(add_up, range(min(len(blocks), _PARTS)), jobs_for(rows, n_jobs))
        total = cls.joined([parts[part] for part in sorted(parts)]) if len(parts) > 1 else parts[0]
        return total._replace(mean=origin + total.mean)

    @classmethod
    def _of_offsets(cls, offsets: Floats, counts: Ints | None) -> "Moments":
        """Of rows that lie about 0, and may be overwritten."""
        size = len(offsets) if counts is None else int(counts.sum())
        mean = (offsets.sum(axis=0) if counts is None else counts @ offsets) / size
        offsets -= mean
        return cls(size, mean, (offsets.T if counts is None else offsets.T * counts) @ offsets)

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        """Of the rows of all the parts together."""
        sizes, means, scatters = map(np.array, zip(*parts, strict=True))
        between = cls.of(means, sizes)
        return between._replace(scatter=between.scatter + scatters.sum(axis=0))

    @property
    def covariance(self) -> Floats:
        return self.scatter / max(self.size - 1, 1)
