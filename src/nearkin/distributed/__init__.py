"""Work that is too large for one machine, on Dask.

Too many rows to score: `frames` predicts a Dask DataFrame, and `folders` a folder of files.
Too many rows to train on: `index` and the sharded estimators hold `shards`, and:

- `building` fits, from the client. It has shared `metrics` estimated and `cuts` planned from a sample, and
  `shuffling` moves each row to its region if that pays. The result is a `shard` for each partition.
- `tasks` submits the `steps` that answer a batch of queries. On the workers, `routing` picks the shards by
  their `boxes`, and `merging` joins their answers.
- `partitions` holds what both need of Dask.

The public classes are imported on first use, so that Dask is needed only by those who use it, and a worker
need not load scikit-learn to search.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.distributed.index import ShardedIndex
    from nearkin.estimators.sharded import ShardedClassifier, ShardedRegressor

__all__ = ["ShardedClassifier", "ShardedIndex", "ShardedRegressor"]


def require_dask() -> None:
    """Say how to install Dask, if it is absent."""
    if not all(map(find_spec, ["dask", "distributed"])):
        raise ModuleNotFoundError(
            'Working on a cluster needs Dask. Install it: pip install "dask[array,dataframe,distributed]"'
        )


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_dask()
    module = "nearkin.distributed.index" if name == "ShardedIndex" else "nearkin.estimators.sharded"
    return getattr(import_module(module), name)
