"""Estimating, from a sample of the rows and a few queries, how much work each form of the tree would do."""

import math

import numpy as np

from nearkin.arrays import Floats, Matrix, dot_products
from nearkin.hashing import scattered
from nearkin.search.compiler import kernel, step
from nearkin.search.compiler.simd import load_first, pointers, rounded, splat, summed
from nearkin.search.engines.tree.boxes import corners_of_leaves
from nearkin.search.engines.tree.cpu import HAS_WIDE_BIT_COUNTS
from nearkin.search.engines.tree.partition import BLOCK, leaves_of, partition
from nearkin.search.engines.tree.rotation import Rotation, rotation_onto, scaled_sample
from nearkin.search.engines.tree.scaling import Scaling

_SAMPLED_QUERIES = 16
_FITTED_NEIGHBOURS = 8  # a query's nearest in the sample, from which the local dimension is estimated

# Nanoseconds a column and a block, on the scale of one core of a Zen 3.
_BLOCK_COSTS = {
    "floats": (1.15, 6),
    "pairs": (0.27, 4),
    "manhattan": (0.27, 4),
    "quads": (0.16, 2.5),
    "bits": (0.04 if HAS_WIDE_BIT_COUNTS else 0.12, 2.5),
}


class CostEstimate:
    """What a few queries, measured against a sample of the rows, say about a search of all the rows.

    Distances are Euclidean, in `scaling`, which is the grid of byte leaves.

    Attributes
    ----------
    radii
        Each sampled query's k-th distance among all rows.
    contrast
        Those radii as a share of the median distance. Near 1, no box can be pruned.
    share_near
        The share of rows that are barely beyond the radius.
    balance
        Which bound suits byte leaves: see `byte_leaves`.
    byte_candidates
        How many rows byte leaves would let through for a query.
    """

    def __init__(self, vectors: Matrix, queries: Matrix, scaling: Scaling, k: int, exact: bool) -> None:
        """With `exact`, byte leaves would hold the rows with no error."""
        self.rows, self.width = vectors.shape
        self.scaling, self.k = scaling, k
        size = min(max(self.rows // 8, 8 * BLOCK), 2048, self.rows)
        self.sample = vectors.take(scattered(self.rows, size), axis=0)
        asked = queries if len(queries) >= _SAMPLED_QUERIES else vectors
        self.queries = scaled_sample(asked.take(scattered(len(asked), _SAMPLED_QUERIES), axis=0), scaling)

        products, lengths = rotation_onto(scaling, self.queries.T).products(self.sample)
        squares = np.multiply(products.T, -2, order="C")
        squares += lengths * lengths
        squares.sort()
        self.radii, figures = np.empty(len(squares)), np.empty(4)
        _estimate(self.queries, squares, lengths, self.rows, k, self.radii, figures)
        self.contrast, self.share_near, balance, candidates = figures.tolist()
        self.balance, self.byte_candidates = (0.0, 0.0) if exact else (balance, candidates)

    def share_reached(self, rotation: Rotation | None) -> float:
        """The share of the sample, split into leaves, whose boxes a query reaches."""
        rows, scaling, queries = self.sample, self.scaling, self.queries
        if rotation is not None:
            rows, scaling = rotation.project(rows, 1), rotation.projected_scaling
            basis = rotation.basis.reshape(self.width, -1)[:, : rotation.axes]
            queries = np.einsum("ij,jk->ik", queries, basis)
        splits, order = partition(rows, scaling, BLOCK, 1)
        leaves = leaves_of(splits)
        lows, highs = corners_of_leaves(rows, scaling, order, splits, leaves, queries.shape[1])
        differences = np.minimum(np.maximum(queries[:, None], lows), highs) - queries[:, None]
        reached = dot_products(differences, differences) <= self.radii[:, None] ** 2
        leaf_sizes = (splits["last"] - splits["first"])[leaves]
        return float((reached * leaf_sizes).sum() / (len(queries) * len(rows)))

    def rows_reached(self, share: float, leaf_size: int) -> float:
        """The rows that a query would reach in the whole tree, if each level prunes as the sample's did."""
        levels = math.log(max(self.rows / leaf_size, 1)) / math.log(len(self.sample) / BLOCK)
        return float(self.rows * max(share**levels, self.share_near) + leaf_size)


def block_nanoseconds(leaf_kind: str, width: int) -> float:
    """What screening a block of Euclidean leaves costs a query. Only the ratios of such costs matter."""
    per_column, fixed = _BLOCK_COSTS[leaf_kind]
    return per_column * width + fixed


@kernel
def _estimate(
    queries: Matrix, squares: Matrix, lengths: Matrix, rows: int, k: int, radii: Floats, figures: Floats
) -> None:
    """Fill in `radii`, and as `figures` the contrast, the share near, the balance and the byte candidates.

    `lengths` are those of the sampled rows. For each query, `squares` holds its squared distances from them,
    ascending, less its own squared length. They are turned into the distances.
    """
    count, size = squares.shape
    rounding = _finish_distances(queries, squares)
    dimension = _local_dimension(squares)
    rank = k * size / rows  # in the sample, of the k-th nearest among all rows
    contrast = near = 0.0
    for query in range(count):
        radii[query] = squares[query, min(math.ceil(rank), size - 1)] * min(rank / 2, 1.0) ** (1 / dimension)
        contrast += radii[query] / squares[query, size // 2]
        near += _count_within(squares, query, 1.1 * radii[query])

    mean_length, mean_radius = _mean(lengths), _mean(radii)
    balance, widening = 0.0, 2 * rounding
    if mean_radius > mean_length and rounding > 0.1:
        balance = min(max(rounding / max(mean_length, 1.0), 0.01), 0.05)
        widening *= mean_length / mean_radius
    candidates = 0.0
    for query in range(count):
        widened = radii[query] + widening
        counted = (_count_within(squares, query, widened) + 1) * rows / size
        candidates += min(counted, k * math.exp(min(dimension * math.log(widened / radii[query]), 30.0)))
    figures[0], figures[1] = contrast / count, near / (count * size)
    figures[2], figures[3] = balance, candidates / count


@step
def _finish_distances(queries: Matrix, squares: Matrix) -> float:
    """Add each query's squared length and take the roots. Returns how far rounding moves a typical query."""
    (count, width), size = queries.shape, squares.shape[1]
    remainders = splat(np.float32(0), 8)
    for query in range(count):
        own = splat(np.float32(0), 8)
        for column in range(0, width, 8):
            cells = load_first(pointers(queries), query * width + column, width - column, 8)
            remainder = cells - rounded(cells)
            own, remainders = own + cells * cells, remainders + remainder * remainder
        squared_length = summed(own)
        for at in range(size):
            squares[query, at] = math.sqrt(max(squares[query, at] + squared_length, np.float32(1e-3)))
    return math.sqrt(summed(remainders) / count)


@step
def _local_dimension(distances: Matrix) -> float:
    """The power of the distance by which the number of rows within it grows (Levina and Bickel, 2004)."""
    logarithms = 0.0
    for query in range(len(distances)):
        for nearer in range(1, _FITTED_NEIGHBOURS + 1):  # the first may be the query itself
            logarithms += math.log(distances[query, _FITTED_NEIGHBOURS + 1] / distances[query, nearer])
    return 1 / max(logarithms / (len(distances) * _FITTED_NEIGHBOURS), 1e-3)


@step
def _count_within(distances: Matrix, query: int, radius: float) -> int:
    """How many of a query's distances are at most `radius`."""
    count = 0
    for at in range(distances.shape[1]):
        count += distances[query, at] <= radius
    return count


@step
def _mean(values: Matrix) -> float:
    """The mean of a vector."""
    total = 0.0
    for value in values:
        total += value
    return total / len(values)
