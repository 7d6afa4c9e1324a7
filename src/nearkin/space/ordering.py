"""Orders of rows and columns that look random but depend on their contents alone.

Whatever is sampled, summed or dealt in these orders comes out the same however the table was arranged.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.hashing import splitmix64
from nearkin.space.encoders.base import ColumnEncoder, Feature, Hashes
from nearkin.threads import spans

_ROWS_AT_ONCE = 1 << 14


class TableOrder(NamedTuple):
    """A permutation of a table's rows, and one of its columns."""

    rows: Ints
    columns: Ints


def shuffle(features: Sequence[Feature], *labels: NDArray[Any]) -> TableOrder:
    """Sort the rows and the columns by hashes of their contents.

    `labels` are any other facts about each row, such as its target. Classes and groups, given as integers,
    are known by the rows that they hold and not by their codes. Only a table that is exactly symmetric in
    two of them, or in two columns, falls back on their given order.
    """
    # A row's hash must know which column each value is in, and a column can be known only by its values.
    # So columns are hashed roughly, then rows, then both again with the help of the rows and their labels.
    nothing = np.zeros(len(features[0].values), np.uint64)
    rough_rows = _row_hashes(features, _column_hashes(features, nothing), nothing)
    label_hashes = _label_hashes(labels, rough_rows)
    columns = _made_distinct(_column_hashes(features, splitmix64(rough_rows + label_hashes)))
    rows = _made_distinct(_row_hashes(features, columns, label_hashes))
    return TableOrder(rows.argsort(), columns.argsort())


def duplicate_codes(features: Sequence[Feature]) -> Ints:
    """A code from 0 for each row, shared by the rows that have the same value in every feature."""
    return np.unique(row_hashes(features), return_inverse=True)[1]


def row_hashes(features: Sequence[Feature]) -> Hashes:
    """64 bits for each row, equal for rows that have the same value in every feature, in any table."""
    positions = splitmix64(np.arange(len(features), dtype=np.uint64))
    return _row_hashes(features, positions, np.zeros(len(features[0].values), np.uint64))


def _column_hashes(features: Sequence[Feature], row_hashes: Hashes) -> Hashes:
    """For each column, the sum of its cells' hashes, each mixed with that of its row."""
    sums = np.zeros(len(features), np.uint64)
    for rows in spans(len(row_hashes), _ROWS_AT_ONCE):
        block_sums = [
            splitmix64(_cell_hashes(feature, rows) ^ row_hashes[rows]).sum() for feature in features
        ]
        sums += np.array(block_sums, np.uint64)
    return sums


def _row_hashes(features: Sequence[Feature], column_hashes: Hashes, start: Hashes) -> Hashes:
    """For each row, `start` plus the sum of its cells' hashes, each mixed with that of its column."""
    sums = start.copy()
    for rows in spans(len(sums), _ROWS_AT_ONCE):
        for feature, column_hash in zip(features, column_hashes, strict=True):
            sums[rows] += splitmix64(_cell_hashes(feature, rows) ^ column_hash)
    return sums


def _cell_hashes(feature: Feature, rows: slice) -> Hashes:
    return feature.encoder.hash(feature.values[rows])


def _label_hashes(labels: Sequence[NDArray[Any]], row_hashes: Hashes) -> Hashes:
    """One hash for each row, of all its labels. An integer label is hashed by the rows that share it."""
    hashes = np.zeros_like(row_hashes)
    for values in labels:
        if values.dtype.kind == "f":
            hashes = splitmix64(hashes ^ ColumnEncoder.hash(values))
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            members = np.zeros(len(distinct), np.uint64)
            np.add.at(members, codes, splitmix64(row_hashes + hashes))
            hashes = splitmix64(hashes ^ _made_distinct(members)[codes])
    return hashes


def _made_distinct(hashes: Hashes) -> Hashes:
    """Equal hashes scattered apart, each by its number among its equals."""
    ascending, earlier_copies = np.sort(hashes), np.zeros_like(hashes)
    if (ascending[1:] == ascending[:-1]).any():  # a stable sort takes ten times as long
        earlier_copies[hashes.argsort(kind="stable")] = np.arange(len(hashes)) - ascending.searchsorted(
            ascending
        )
    return splitmix64(hashes + earlier_copies)
