"""The steps that answer one batch of queries, each of which runs as a task on a worker.

No step changes its inputs, so any can be run again, which is how Dask makes up for a lost worker.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin.arrays import Ints, put_rows
from nearkin.distributed.merging import ShardAnswer
from nearkin.distributed.routing import Broadcast, Router, Visits
from nearkin.distributed.shard import Shard

Arrays: TypeAlias = tuple[NDArray[Any], ...]


class Question(NamedTuple):
    """What to ask the shards about each query, and what to make of their merged answer.

    Attributes
    ----------
    k
        How many rows to find.
    votes
        Whether to find targets, with all ties, and not row numbers.
    finish
        From a complete answer to arrays with one row for each of its queries.
    results
        Each of those arrays' shape beyond the rows, and its type.
    """

    k: int
    votes: bool
    finish: Callable[[ShardAnswer], Arrays]
    results: Sequence[tuple[tuple[int, ...], DTypeLike]]

    def empty_results(self, n_queries: int) -> Arrays:
        return tuple(np.empty((n_queries, *shape), dtype) for shape, dtype in self.results)


class Finished(NamedTuple):
    """The results of some queries of a batch, and their numbers in it."""

    queries: Ints
    results: Arrays


class HomeAnswer(NamedTuple):
    """The queries that their home could finish alone, if any, and what it found for any others."""

    finished: Finished | None
    unfinished: ShardAnswer | None


def search_home(shard: Shard, number: int, visits: Visits, question: Question, router: Router) -> HomeAnswer:
    """Search the queries whose home is this shard, and finish those that no other shard can matter to."""
    visitors = visits.to_shard(number)
    if visitors is None:
        return HomeAnswer(None, None)
    found = shard.search(visitors, question.k, question.votes)
    leaving = router.may_leave(number, visitors.queries, found.radii(question.k))
    finished = None if leaving.all() else _finish(question, found.keep(~leaving))
    return HomeAnswer(finished, found.keep(leaving) if leaving.any() else None)


def finished_at_home(*homes: HomeAnswer) -> list[Finished]:
    """The results of the queries that need go no further."""
    return [home.finished for home in homes if home.finished is not None]


def unfinished_at_home(*homes: HomeAnswer) -> ShardAnswer | None:
    """What the homes found for the queries that must go further, if any must."""
    return joined(*(home.unfinished for home in homes))


def joined(*answers: ShardAnswer | None) -> ShardAnswer | None:
    """Answers that share no query, as one."""
    given = [answer for answer in answers if answer is not None]
    return ShardAnswer.join(given) if given else None


def send_on(
    router: Router, batch: Visits, so_far: ShardAnswer | None, k: int, shards: range
) -> Visits | Broadcast:
    """The visits to these `shards` that could improve on the answer so far."""
    if so_far is None:
        return batch.only_to([])
    return router.to_others(batch, so_far.queries, so_far.radii(k), shards)


def search_other(
    shard: Shard, number: int, visits: Visits | Broadcast, question: Question
) -> ShardAnswer | None:
    """Search the queries that visit this shard from other homes."""
    visitors = visits.to_shard(number)
    return None if visitors is None else shard.search(visitors, question.k, question.votes)


def finished_elsewhere(question: Question, merged: ShardAnswer | None) -> list[Finished]:
    """The results of the queries that went beyond their homes."""
    return [] if merged is None else [_finish(question, merged)]


def assemble(question: Question, *finished: list[Finished]) -> Arrays:
    """The results of a whole batch, in the order of its queries."""
    results = question.empty_results(sum(len(part.queries) for part in chain(*finished)))
    fill(results, finished)
    return results


def fill(results: Sequence[NDArray[Any]], finished: Sequence[list[Finished]]) -> None:
    """Write each finished query's rows into the `results` of its batch."""
    for part in chain(*finished):
        for result, rows in zip(results, part.results, strict=True):
            put_rows(result, part.queries, rows)


def _finish(question: Question, answer: ShardAnswer) -> Finished:
    return Finished(answer.queries, question.finish(answer))
