"""`Engine`: what the index asks of a way to find neighbours."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.search.neighbours import Consumer, Request, Tally

Search: TypeAlias = Callable[[Any, Request, Consumer, int | None], object]
"""The `search` of an engine that leaves no query unanswered."""

BYTES_FROM_WIDTH = 10
"""The fewest columns at which a plan tries bytes. Below, plain boxes over floats won on every set."""


class Uses(NamedTuple):
    """What an engine will be asked for, besides exact lists of neighbours."""

    recall: float | None = None
    counts: bool = False
    pairs: bool = False


class Engine(Protocol):
    """Finds neighbours among one fixed set of prepared rows.

    An engine knows nothing of duplicates, leave-one-out, segments or reported distances. It may be called
    from several threads at once, and gives the same bits as every other engine. One that cannot apply
    `request.allowed` is built by `Engines` on the allowed rows instead.
    """

    def search(
        self, queries: Any, request: Request, consume: Consumer, n_jobs: int | None
    ) -> list[int] | None:
        """Pass each query's answer to `consume` once. There is at least one query.

        Returns the numbers of any queries that it left unanswered, which the caller then scans for.
        """

    def warm(self, uses: Uses, n_jobs: int | None) -> None:
        """Build what it searches with and get its kernels, and warm any engine that it hands queries to."""


def query_numbers(block: Ints | slice) -> Ints:
    """The queries of a block that was handed to a `Consumer`, as an array."""
    return np.arange(block.start, block.stop) if isinstance(block, slice) else block


def search_some(
    search: Search,
    chosen: list[int] | Ints,
    queries: Any,
    request: Request,
    consume: Consumer,
    n_jobs: int | None,
) -> None:
    """Call `search` for the `chosen` queries, under their own numbers."""
    if not len(chosen):
        return
    numbers, tally = np.asarray(chosen), request.tally
    own_tally = None if tally is None else Tally(np.zeros(len(numbers), np.intp), tally.counts)
    radii = None if request.radii is None else request.radii[numbers]

    def renumber(block: Ints | slice, starts: Ints, found: Ints, distances: Floats) -> None:
        consume(numbers[block], starts, found, distances)

    search(
        queries[numbers],
        request._replace(radii=radii, tally=own_tally, later_rows_only=False),
        renumber,
        n_jobs,
    )
    if tally is not None and own_tally is not None:
        tally.counted[numbers] = own_tally.counted
