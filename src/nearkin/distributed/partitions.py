"""Dask arrays and frames as lists of partitions, tasks that stay with their data, and results as arrays."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, count, pairwise
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from distributed import Client, get_client, wait
from numpy.typing import DTypeLike

from nearkin.errors import InputError


def current_client(client: Client | None) -> Client:
    try:
        client = client or get_client()
    except ValueError:
        raise InputError(
            "There is no Dask client. Connect with dask.distributed.Client first, or pass client=."
        ) from None
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Connect a new one, and fit again.")
    return client


def split(rows: Any, *, optimise: bool = True) -> list[Any]:
    """A delayed value for each partition of whole rows."""
    if isinstance(rows, da.Array):
        whole = rows if rows.numblocks[1:] in ((), (1,)) else rows.rechunk({1: -1})
        return list(whole.to_delayed(optimise).ravel())
    return list(rows.to_delayed(optimise))


def recut(
    parts: Sequence[Any], have: Sequence[int], want: Sequence[int]
) -> Iterator[list[tuple[Any, slice]]]:
    """For each wanted length in turn, the slices of `parts` that hold its rows."""
    edges = list(accumulate(have, initial=0))
    for start, stop in pairwise(accumulate(want, initial=0)):
        overlapping = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        yield [(parts[i], slice(max(start - edges[i], 0), stop - edges[i])) for i in overlapping if have[i]]


def holders(client: Client, futures: Sequence[Any]) -> list[str | None]:
    """A worker that holds each future's result, or None if none does at present."""
    workers = client.who_has(futures)
    return [next(iter(workers.get(future.key, ())), None) for future in futures]


def unstolen_key() -> str:
    """A new name for a task, of a kind that Dask lets no idle worker steal.

    A thief would copy a shard, build its tree again and perhaps run out of memory, none of which Dask counts.
    """
    return f"split-stage-{uuid4().hex}"


def submit_to(
    client: Client, worker: str | None, function: Callable[..., Any], *arguments: Any, priority: int = 0
) -> Any:
    """The future of a task that runs on `worker` or, if that is None or is lost, near its arguments."""
    where = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
    return client.submit(function, *arguments, key=unstolen_key(), priority=priority, **where)


def gather(futures: Sequence[Any], name: str, client: Client, numbers: Iterable[int] = ()) -> list[Any]:
    """The result of one future for each partition. An error, wherever it arose, names its partition."""
    with client.as_current():
        wait(futures)
    for number, future in zip(numbers or count(), futures, strict=False):
        if future.status == "error":
            problem = future.exception()
            kind = "" if isinstance(problem, InputError) else f"{type(problem).__name__}: "
            raise InputError(f"Partition {number} of {name}: {kind}{problem}") from problem
    return list(client.gather(futures))


def stack(futures: Sequence[Any], like: Any, trailing: tuple[int, ...], dtype: DTypeLike) -> da.Array:
    """One Dask array from a result for each partition of `like`."""
    lengths = like.chunks[0] if isinstance(like, da.Array) else (np.nan,) * len(futures)
    name = f"neighbours-{uuid4().hex}"
    graph = {(name, number, *(0 for _ in trailing)): future for number, future in enumerate(futures)}
    array = da.Array(graph, name, (lengths, *((size,) for size in trailing)), dtype)
    # Without a default client, `compute` would turn to threads, which cannot see the futures.
    array.__dask_scheduler__ = futures[0].client.get
    return array
