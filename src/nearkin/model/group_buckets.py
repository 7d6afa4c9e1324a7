"""Keeping added rows apart from the earlier rows of their groups, in a model that holds no group's name.

A hash of its name puts each group in one of five buckets, and a fold that leaves out a bucket leaves out
all the rows of its groups, whenever they joined. A bucket tells which fifth of all names a group's is among.
"""

from zlib import crc32

import numpy as np
import polars as pl

from nearkin.arrays import Ints
from nearkin.columns.cells import Spellings
from nearkin.columns.column import numeric_value
from nearkin.forks import polars_works
from nearkin.model.relations import group_key
from nearkin.model.settings import Settings
from nearkin.model.training_table import N_BUCKETS, NO_BUCKET, TrainingTable
from nearkin.model.validation import Found, Validation
from nearkin.space.encoders import Feature
from nearkin.space.ordering import row_hashes


def buckets_of(cells: pl.Series) -> Ints:
    """The bucket of each row's group, the same in any table."""
    spellings = Spellings.of(cells)
    return np.array([_bucket(group_key(text)) for text in spellings.texts], np.intp)[spellings.of_row]


def buckets_to_keep(training: TrainingTable, headline: Validation | None) -> Ints | None:
    """Those of the groups that were named or else, while its cells are at hand, found in an unused column."""
    if training.group_buckets is not None or training.unused is None:
        return training.group_buckets
    found = _found_groups(headline)
    if found is None or found.column is None or found.is_ignored or not polars_works():
        return None
    cells = training.unused.cells(found.column)
    return None if cells is None else buckets_of(cells)


def linking_buckets(training: TrainingTable, settings: Settings, headline: Validation) -> Ints | None:
    """A bucket for every row, shared by related rows, if added rows may belong to the headline's groups."""
    groups = headline.splitter.groups
    if groups is None or not training.changes.added:
        return None
    if (buckets := training.group_buckets) is not None:
        return np.where(buckets == NO_BUCKET, groups % N_BUCKETS, buckets)
    features = _grouping_features(training, settings, _found_groups(headline))
    return (row_hashes(features) % np.uint64(N_BUCKETS)).astype(np.intp) if features else None


def count_unlinked(headline: Validation, training: TrainingTable, buckets: Ints | None) -> int:
    """How many added rows the `linking_buckets` cannot keep apart from the earlier rows of their groups."""
    n_added = headline.folds[0].n_added
    if headline.splitter.groups is None or not n_added:
        return 0
    if buckets is None or buckets.min() == buckets.max():  # no fold can leave out the only bucket
        return n_added
    known = training.group_buckets
    return 0 if known is None else int(np.count_nonzero(known[-n_added:] == NO_BUCKET))


def _bucket(key: str) -> int:
    if not key:
        return NO_BUCKET
    number = numeric_value(key)  # another file may write 007 as 7 or 7.0
    return crc32((key if number is None else repr(float(number))).encode(errors="replace")) % N_BUCKETS


def _found_groups(headline: Validation | None) -> Found | None:
    found = None if headline is None else headline.found
    return found if found is not None and found.role == "groups" else None


def _grouping_features(training: TrainingTable, settings: Settings, found: Found | None) -> list[Feature]:
    """The features whose values make the groups, if any do."""
    features = training.rows.features
    if found is None:
        return features if settings.group_duplicates else []
    used = zip(training.schema.used, features, strict=True)
    return [feature for column, feature in used if column.name == found.column]
