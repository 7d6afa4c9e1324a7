"""Moving rows to the shards of their regions, by Dask's peer-to-peer shuffle.

Dask shuffles data frames. Here a frame's row holds one pickled block: all the rows that one partition has for
one shard. Rows and targets therefore keep their types, and pandas does no work for each of them.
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


def shuffled_shards(
    client: Client, blocks: Sequence[Any], cuts: Any, metric: Metric, options: dict[str, Any]
) -> list[Any]:
    """The future of a shard for each region, from the futures of as many blocks and of the cuts."""
    frames = [delayed(_by_region)(block, cuts, metric, dask_key_name=unstolen_key()) for block in blocks]
    frame = dd.from_delayed(frames, _as_frame({}), verify_meta=False)
    divisions = list(range(len(blocks) + 1))
    regions = frame.set_index("shard", divisions=divisions, shuffle_method="p2p").to_delayed()
    shards = [delayed(_shard_of)(region, options, dask_key_name=unstolen_key()) for region in regions]
    return list(client.compute(shards))


def _by_region(block: RowBlock, cuts: Cut, metric: Metric) -> pd.DataFrame:
    regions = cuts.regions(prepared_rows(metric, block.rows), block.numbers)
    return _as_frame({shard: pickle.dumps(block.take(positions), 5) for shard, positions in regions})


def _as_frame(pickled: dict[int, bytes]) -> pd.DataFrame:
    blocks = pd.arrays.ArrowExtensionArray(pa.array(list(pickled.values()), pa.large_binary()))
    return pd.DataFrame({"shard": np.array(list(pickled), np.int64), "block": blocks})


def _shard_of(region: pd.DataFrame, options: dict[str, Any]) -> Shard:
    return Shard(RowBlock.join([pickle.loads(block) for block in region["block"]]), options)
