"""Metrics that an `Index` would estimate from its own rows, estimated once from all the partitions."""

from collections.abc import Sequence
from typing import Any

from dask.delayed import delayed
from distributed import Client

from nearkin.arrays import finite_matrix
from nearkin.distributed.partitions import gather
from nearkin.search.metrics.moments import Moments
from nearkin.search.metrics.registry import standard_name
from nearkin.search.metrics.transformed import Mahalanobis


def with_shared_estimates(options: dict[str, Any], parts: Sequence[Any], client: Client) -> dict[str, Any]:
    """The options of `Index`, completed so that every partition's index measures alike."""
    metric, V, VI = options["metric"], options.get("V"), options.get("VI")
    metric = standard_name(metric) if isinstance(metric, str) else None
    needs_moments = metric == "mahalanobis" or (metric == "seuclidean" and V is None)
    if not needs_moments:
        return options
    found = gather(client.compute([delayed(_moments)(part) for part in parts]), "X", client)
    if not any(found):
        return options
    total = Moments.joined(list(filter(None, found)))
    if metric == "seuclidean":
        return options | {"V": total.covariance.diagonal()}
    # With one centre, identical rows in different shards keep identical bits.
    whitened = Mahalanobis(total.covariance if V is None else V, VI, centre=total.mean)
    return options | {"metric": whitened, "V": None, "VI": None}


def _moments(part: Any) -> Moments | None:
    if not len(part):
        return None
    return Moments.of(finite_matrix(part, "X", copy=False)[0])
