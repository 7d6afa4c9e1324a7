"""Exact neighbour search.

A call passes down these modules, and each imports only from those after it:

- `index` holds the current snapshot of the rows, and has its `arguments` checked. `one_row` is its
  shortcut for a single query.
- `saving` writes a snapshot to a file, and maps it back.
- `job` runs one call: duplicate queries, leave-one-out, reported distances, and merging segments' answers.
  `pairs` lists the pairs of rows within a radius.
- `segments` holds runs of rows, each with its duplicates grouped (`deduplication`) and its engines.
- `numbering` gives rows their lasting numbers, and hides those that were removed.
- `engines` find the nearest of a fixed set of rows: a NumPy scan, or the compiled tree once it would pay.
- `metrics` say what a distance is, and how to scan by it.
- `selection`, `neighbours` and `unique_rows` are the forms that answers take. `goal` is a recall to reach.
- `unit_rows` keeps the cosine's float64 rows in the room of the cells that were given.
- `kernels` and `compiler` are compiled loops, and the means to compile them.

All engines return the same bits, because all take the final distance from the same sum in the same order.
"""

from nearkin.search.index import Index
from nearkin.search.metrics.base import Metric
from nearkin.search.neighbours import TIE_TOLERANCE, Neighbours, check_k, tie_limit
from nearkin.search.unique_rows import UniqueRows

__all__ = ["TIE_TOLERANCE", "Index", "Metric", "Neighbours", "UniqueRows", "check_k", "tie_limit"]
