"""Moving rows to the shards of their regions, by Dask's peer-to-peer shuffle.

Dask shuffles data frames. Here a frame's row holds one pickled block: the rows that a span of one partition
has for one shard. Rows and targets therefore keep their types, and pandas does no work for each of them.
Arrow's freed memory is released as the work goes on, since Dask would count it against the worker.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import delayed
from distributed import Client

from nearkin.distributed.cuts import Cut, prepared_rows
from nearkin.distributed.partitions import unstolen_key
from nearkin.distributed.shard import RowBlock, Shard
from nearkin.search import Metric
from nearkin.threads import spans

# Sending a frame takes about six copies of it, which Dask can neither count nor spill.
_CELLS_IN_A_FRAME = 1 << 20


def shuffled_shards(
    client: Client,
    blocks: Sequence[Any],
    lengths: Sequence[int],
    cuts: Any,
    metric: Metric,
    width: int,
    options: dict[str, Any],
) -> list[Any]:
    """The future of a shard for each region, from the futures of as many blocks and of the cuts."""
    frames = [
        delayed(_by_region)(block, span, cuts, metric, dask_key_name=unstolen_key())
        for block, length in zip(blocks, lengths, strict=True)
        for span in spans(length, _CELLS_IN_A_FRAME // width)
    ]
    frame = dd.from_delayed(frames, _as_frame({}), verify_meta=False)
    divisions = list(range(len(blocks) + 1))
    regions = frame.set_index("shard", divisions=divisions, shuffle_method="p2p").to_delayed()
    shards = [delayed(_shard_of)(region, options, dask_key_name=unstolen_key()) for region in regions]
    return list(client.compute(shards))


def _by_region(block: RowBlock, span: slice, cuts: Cut, metric: Metric) -> pd.DataFrame:
    pa.default_memory_pool().release_unused()
    block = block.take(np.arange(span.start, span.stop))
    regions = cuts.regions(prepared_rows(metric, block.rows), block.numbers)
    return _as_frame({shard: pickle.dumps(block.take(positions), 5) for shard, positions in regions})


def _as_frame(pickled: dict[int, bytes]) -> pd.DataFrame:
    cells = pa.array(list(pickled.values()), pa.large_binary(), memory_pool=pa.system_memory_pool())
    blocks = pd.arrays.ArrowExtensionArray(cells)
    return pd.DataFrame({"shard": np.array(list(pickled), np.int64), "block": blocks})


def _shard_of(region: pd.DataFrame, options: dict[str, Any]) -> Shard:
    pa.default_memory_pool().release_unused()
    return Shard(RowBlock.join([pickle.loads(block) for block in region["block"]]), options)
