"""The tasks that answer one batch of queries: which runs where, and in what order."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from distributed import Client

from nearkin.distributed import steps
from nearkin.distributed.building import BuiltShards
from nearkin.distributed.merging import merge
from nearkin.distributed.partitions import submit_to
from nearkin.distributed.routing import Router, Visits
from nearkin.threads import spans

_FAN_IN = 16
_WAVE_GROWTH = 4
# A home among the query's neighbours gives a tight radius at once. One dealt at random does not.
_FIRST_WAVE, _FIRST_WAVE_IF_PRUNED = 4, 64


class BatchTasks(NamedTuple):
    """Submits the tasks of one batch.

    Attributes
    ----------
    workers
        The worker that holds each shard, or None while it is being made again.
    hub
        The worker that routes this batch and merges its answers.
    waits
        Whether to wait and see which shards are visited, rather than submit a task for each. That saves a
        few queries most of their tasks, but would hold up a following batch.
    """

    client: Client
    shards: BuiltShards
    workers: Sequence[str | None]
    hub: str | None
    priority: int
    waits: bool

    def submit(self, queries: Any, name: str, question: steps.Question) -> list[Any]:
        """Search each query's home, and then other shards in waves, each bounded by all that came before.

        Returns futures, each of a list of `Finished` queries. An error calls the queries `name`.
        """
        router, k = self.shards.router, question.k
        batch = self.on_hub(Router.to_homes, router, queries, name)
        finished, unfinished = [], []
        for worker, shards in self._visited(batch, range(len(self.workers))).items():
            sent = self.on_hub(Visits.only_to, batch, shards)
            homes = [self._on_shard(shard, steps.search_home, sent, question, router) for shard in shards]
            finished.append(self._on(worker, steps.finished_at_home, *homes))
            unfinished.append(self._on(worker, steps.unfinished_at_home, *homes))
        so_far = self.on_hub(steps.joined, *unfinished)
        for wave in _waves(len(self.workers), _FIRST_WAVE_IF_PRUNED if self.shards.prunes else _FIRST_WAVE):
            visits = self.on_hub(steps.send_on, router, batch, so_far, k, wave)
            so_far = self._merged(k, so_far, list(self._search_others(visits, wave, question)))
        return [*finished, self.on_hub(steps.finished_elsewhere, question, so_far)]

    def on_hub(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return self._on(self.hub, step, *arguments)

    def _on(self, worker: str | None, step: Callable[..., Any], *arguments: Any) -> Any:
        return submit_to(self.client, worker, step, *arguments, priority=self.priority)

    def _on_shard(self, shard: int, step: Callable[..., Any], *arguments: Any) -> Any:
        return self._on(self.workers[shard], step, self.shards.futures[shard], shard, *arguments)

    def _visited(self, visits: Any, shards: range) -> dict[str | None, list[int]]:
        """Those of the `shards` that may have visitors, by their workers."""
        by_worker = defaultdict(list)
        for shard in self.on_hub(Visits.shards, visits).result() if self.waits else shards:
            by_worker[self.workers[shard]].append(shard)
        return by_worker

    def _search_others(self, visits: Any, wave: range, question: steps.Question) -> Iterator[Any]:
        """The future of each shard's answer to its visitors. A worker is sent only its own shards'."""
        for shards in self._visited(visits, wave).values():
            sent = self.on_hub(Visits.only_to, visits, shards) if self.shards.prunes else visits
            yield from (self._on_shard(shard, steps.search_other, sent, question) for shard in shards)

    def _merged(self, k: int, so_far: Any, answers: list[Any]) -> Any:
        """Merge many answers in a tree, on any workers, and what is left of them with `so_far` on the hub."""
        while len(answers) > _FAN_IN:
            answers = [self._on(None, merge, k, *answers[some]) for some in spans(len(answers), _FAN_IN)]
        return self.on_hub(merge, k, so_far, *answers) if answers else so_far


def _waves(n_shards: int, first: int) -> Iterator[range]:
    """The shards of each wave. If rows were dealt at random, any wave returns a few times k rows a query."""
    if n_shards == 1:
        return
    start, stop = 0, first
    while start < n_shards:
        yield range(start, min(stop, n_shards))
        start, stop = stop, stop * _WAVE_GROWTH
