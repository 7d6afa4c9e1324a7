"""The client's side of a fit: from a Dask collection and its targets to shards on the workers."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import Client
from numpy.typing import NDArray

from nearkin.arrays import as_numbers
from nearkin.distributed.cuts import draw_sample, plan_cuts, sample_sizes
from nearkin.distributed.metrics import with_shared_estimates
from nearkin.distributed.partitions import gather, holders, recut, split, submit_to
from nearkin.distributed.routing import Router
from nearkin.distributed.shard import RowBlock, Shard
from nearkin.errors import InputError
from nearkin.search import Index, Metric
from nearkin.vote import ClassTargets, Targets

EncodedTargets: TypeAlias = tuple[Targets, NDArray[Any] | None]
"""A partition's targets and, for classes, the label of each code."""
TargetEncoder: TypeAlias = Callable[[NDArray[Any]], EncodedTargets]


class BuiltShards(NamedTuple):
    """All that the client keeps of a fit.

    Attributes
    ----------
    futures, router
        The future of each `Shard`, and that of their `Router`.
    prunes
        Whether a query may skip shards.
    classes
        The label of each class code, if the targets are classes.
    """

    futures: list[Any]
    router: Any
    prunes: bool
    n_rows: int
    classes: NDArray[Any] | None


class _RowPartition(NamedTuple):
    """A partition of `X` that has rows: its number among all of them, and the future of its array."""

    number: int
    length: int
    rows: Any
    worker: str | None


def build_shards(
    client: Client, X: Any, width: int, options: dict[str, Any], y: Any, encode: TargetEncoder | None
) -> BuiltShards:
    """A shard for each partition of `X` that has rows, indexed with `options`. It waits until all are built.

    The shards are regions of space if that lets queries skip many of them, and otherwise the partitions.
    """
    # Optimised apart, X and y would each run the steps that they share, and a shuffle might run two ways.
    remote_y = is_dask_collection(y)
    parts = split(X, optimise=not remote_y)
    options = with_shared_estimates(options, parts, client)
    metric = Index(np.ones((1, width)), **options).metric
    partitions, y_futures = _load(client, parts, split(y, optimise=False) if remote_y else [], width, metric)
    lengths = [partition.length for partition in partitions]

    targets, classes = [None] * len(partitions), None
    if encode is not None:
        targets, classes = _encode(client, partitions, y_futures if remote_y else np.asarray(y), encode)
    blocks = _blocks(client, partitions, targets, classes)
    workers = [partition.worker for partition in partitions]
    del partitions, y_futures, targets  # a worker frees what no future or waiting task holds

    cuts = _cuts_if_they_pay(client, blocks, workers, lengths, width, options) if metric.has_boxes else None
    if cuts is None:
        futures = [
            submit_to(client, at, Shard, block, options) for at, block in zip(workers, blocks, strict=True)
        ]
    else:
        from nearkin.distributed.shuffling import shuffled_shards  # loads pandas, which is slow

        futures = shuffled_shards(client, blocks, lengths, cuts, metric, width, options)
    del blocks

    boxes = [submit_to(client, None, attrgetter("box"), shard) for shard in futures]
    router = submit_to(client, None, Router, metric, boxes)
    prunes = submit_to(client, None, attrgetter("prunes"), router).result()
    return BuiltShards(futures, router, prunes, sum(lengths), classes)


def _load(
    client: Client, parts: Sequence[Any], y_parts: Sequence[Any], width: int, metric: Metric
) -> tuple[list[_RowPartition], list[Any]]:
    """Compute and check the partitions of `X`. Returns those with rows, and the futures of the `y_parts`."""
    check = delayed(partial(_checked_rows, metric, width), name="rows")
    futures = client.compute([*map(check, parts), *y_parts])
    arrays, y_futures = futures[: len(parts)], futures[len(parts) :]
    lengths = gather([submit_to(client, None, len, rows) for rows in arrays], "X", client)
    if not any(lengths):
        raise InputError("X has no rows. Give at least one row to search among.")
    partitions = map(_RowPartition, range(len(arrays)), lengths, arrays, holders(client, arrays))
    return [partition for partition in partitions if partition.length], y_futures


def _encode(
    client: Client, partitions: Sequence[_RowPartition], y: Any, encode: TargetEncoder
) -> tuple[list[Any], NDArray[Any] | None]:
    """The future of each partition's `EncodedTargets`, and the labels of all if they are classes.

    `y` is an array, or the futures of partitions that may be cut elsewhere.
    """
    lengths = [partition.length for partition in partitions]
    if isinstance(y, np.ndarray):
        parts = np.split(y, np.cumsum(lengths[:-1], dtype=np.intp))
        sizes = [len(part) for part in parts]
    else:
        parts, sizes = y, gather(client.map(len, y), "y", client)
    if sum(sizes) != sum(lengths):
        raise InputError(
            f"X has {sum(lengths):,} rows, but y has {sum(sizes):,}. Give one target for each row."
        )
    targets = [
        submit_to(client, partition.worker, _encoded, encode, pieces)
        for partition, pieces in zip(partitions, recut(parts, sizes, lengths), strict=True)
    ]
    futures = [submit_to(client, None, itemgetter(1), encoded) for encoded in targets]
    labels = gather(futures, "y", client, [partition.number for partition in partitions])
    if labels[0] is None:
        return targets, None
    if len({isinstance(some[0], str) for some in labels}) > 1:
        raise InputError("y has text in some partitions and numbers in others. Give labels of one kind.")
    return targets, np.unique(np.concatenate(labels))


def _blocks(
    client: Client, partitions: Sequence[_RowPartition], targets: Sequence[Any], classes: NDArray[Any] | None
) -> list[Any]:
    """The future of each partition as a `RowBlock`."""
    *first_rows, n_rows = accumulate((partition.length for partition in partitions), initial=0)
    return [
        submit_to(client, partition.worker, _block, partition.rows, first_row, n_rows, encoded, classes)
        for partition, first_row, encoded in zip(partitions, first_rows, targets, strict=True)
    ]


def _cuts_if_they_pay(
    client: Client,
    blocks: Sequence[Any],
    workers: Sequence[str | None],
    lengths: Sequence[int],
    width: int,
    options: dict[str, Any],
) -> Any:
    """The future of the cuts to shuffle by, or None. The sample goes to one worker, and not to the client."""
    sizes = sample_sizes(lengths, width)
    if sizes is None:
        return None
    samples = [
        submit_to(client, worker, draw_sample, block, size)
        for worker, block, size in zip(workers, blocks, sizes, strict=True)
    ]
    cuts = submit_to(client, None, plan_cuts, options, sum(lengths), *samples)
    return cuts if submit_to(client, None, bool, cuts).result() else None


def _checked_rows(metric: Metric, width: int, part: Any) -> NDArray[Any]:
    """A partition as an array. It is refused here, where an error can still name its rows as they came."""
    if not len(part):
        return np.empty((0, width))
    if np.shape(part)[1:] != (width,):
        raise InputError(f"It has shape {np.shape(part)}, but should have {width} columns. Correct it.")
    rows = as_numbers(part, "X")
    copy(metric).prepare_rows(rows, 1)
    return rows


def _encoded(encode: TargetEncoder, pieces: Sequence[tuple[Any, slice]]) -> EncodedTargets:
    return encode(np.concatenate([np.asarray(part)[rows] for part, rows in pieces]))


def _block(
    rows: NDArray[Any],
    first_row: int,
    n_rows: int,
    encoded: EncodedTargets | None,
    classes: NDArray[Any] | None,
) -> RowBlock:
    """A partition's rows with their numbers among all `n_rows`, and with their codes among all `classes`."""
    numbers = np.arange(first_row, first_row + len(rows), dtype=np.int32 if n_rows < 2**31 else np.int64)
    targets, labels = encoded or (None, None)
    if targets is not None and labels is not None and classes is not None:
        targets = ClassTargets(classes.searchsorted(labels)[targets.values], len(classes))
    return RowBlock(rows, numbers, targets)
