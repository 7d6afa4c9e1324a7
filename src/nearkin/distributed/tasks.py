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

    def submit(self, queries: Any, name: str, question: steps.Question) -> Any:
        """Search each query's home, and then other shards in waves, each bounded by all that came before.

        Returns the future of the results. An error calls the queries `name`.
        """
        router, prunes, k = self.shards.router, self.shards.prunes, question.k
        batch = self._on_hub(Router.to_homes, router, queries, name)
        homes = self._search(steps.search_home, self._sent(batch, range(len(self.workers))), question, router)
        so_far = self._on_hub(steps.unfinished, *homes)
        for wave in _waves(len(self.workers), _FIRST_WAVE_IF_PRUNED if prunes else _FIRST_WAVE):
            visits = self._on_hub(steps.send_on, router, batch, so_far, k, wave)
            sent = self._sent(visits, wave) if prunes else dict.fromkeys(wave, visits)
            so_far = self._merged(k, so_far, self._search(steps.search_other, sent, question))
        return self._on_hub(steps.assemble, question, so_far, *homes)

    def _on_hub(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return submit_to(self.client, self.hub, step, *arguments, priority=self.priority)

    def _sent(self, visits: Any, shards: range) -> dict[int, Any]:
        """For each shard, the future of the part of the `visits` that goes to its worker."""
        visited = self._on_hub(Visits.shards, visits).result() if self.waits else shards
        by_worker = defaultdict(list)
        for shard in visited:
            by_worker[self.workers[shard]].append(shard)
        sent: dict[int, Any] = {}
        for together in by_worker.values():
            sent |= dict.fromkeys(together, self._on_hub(Visits.only_to, visits, together))
        return sent

    def _search(self, step: Callable[..., Any], sent: dict[int, Any], *arguments: Any) -> list[Any]:
        """Run a step on each shard that is sent something, where the shard is."""
        client, futures, priority = self.client, self.shards.futures, self.priority
        return [
            submit_to(
                client,
                self.workers[shard],
                step,
                futures[shard],
                shard,
                visits,
                *arguments,
                priority=priority,
            )
            for shard, visits in sent.items()
        ]

    def _merged(self, k: int, so_far: Any, answers: list[Any]) -> Any:
        """Merge many answers in a tree, on any workers, and what is left of them with `so_far` on the hub."""
        while len(answers) > _FAN_IN:
            answers = [
                submit_to(self.client, None, merge, k, *answers[some], priority=self.priority)
                for some in spans(len(answers), _FAN_IN)
            ]
        return self._on_hub(merge, k, so_far, *answers) if answers else so_far


def _waves(n_shards: int, first: int) -> Iterator[range]:
    """The shards of each wave. If rows were dealt at random, any wave returns a few times k rows a query."""
    if n_shards == 1:
        return
    start, stop = 0, first
    while start < n_shards:
        yield range(start, min(stop, n_shards))
        start, stop = stop, stop * _WAVE_GROWTH
