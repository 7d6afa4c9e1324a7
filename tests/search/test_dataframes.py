"""DataFrames and their columns as the rows, queries and masks of an index."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearkin import Index, InputError, load

ROWS = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
COLUMNS = dict(zip("abc", ROWS.T.copy(), strict=True))


def nearest(queries, k=2):
    return np.linalg.norm(queries[:, None] - ROWS, axis=2).argsort(axis=1)[:, :k]


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order_are_refused(frame, saved, tmp_path):
    index = Index(frame(COLUMNS))
    if saved:
        index.save(tmp_path / "i.nearkin")
        index = load(tmp_path / "i.nearkin")
    swapped = frame({name: COLUMNS[name] for name in "acb"})
    searches = index.query, lambda Q: index.query_radius(Q, 1), lambda Q: index.count(Q, 1)
    for call in *searches, index.add, index.with_rows:
        with pytest.raises(InputError, match=r"'c' where the index has 'b'.*'a', 'b', 'c'"):
            call(swapped)
    assert len(index) == len(ROWS)
    for queries in frame(COLUMNS), frame(dict(zip("xyz", COLUMNS.values(), strict=True))), ROWS:
        assert np.array_equal(index.query(queries, 2)[1], nearest(ROWS))


@pytest.mark.parametrize(
    "column",
    [
        lambda cells: pd.Series(cells),
        lambda cells: pd.DataFrame({"embedding": cells}),
        lambda cells: pd.Series([None if cell is None else cell.tolist() for cell in cells]),
        lambda cells: pl.Series([None if cell is None else cell.tolist() for cell in cells]),
        lambda cells: pl.DataFrame({"embedding": pa.array(cells)}),
        lambda cells: pa.chunked_array([pa.array(cells)]),
        lambda cells: cells,
    ],
)
def test_a_column_of_vectors_gives_the_rows(column):
    index = Index(column(list(ROWS[:20])))
    index.add(column(list(ROWS[20:])))
    assert np.array_equal(index.query(column(list(ROWS[:5] + 0.1)), 2)[1], nearest(ROWS[:5] + 0.1))
    for cell, found in (None, "no vector"), (ROWS[0, :2], "2 numbers"):
        with pytest.raises(InputError, match=f"Row 1 of X .* has {found}, where another has 3"):
            Index(column([ROWS[0], cell, ROWS[2]]))


@pytest.mark.parametrize(
    ("where", "advice"),
    [
        (np.ones(29, bool), "must grow with every add"),
        (np.ones((2, 30), bool), "search once for each mask"),
        (pl.Series([None] + [True] * 29), "False for any gap"),
        ("colour = 'red'", "Give an array"),
    ],
)
def test_a_bad_mask_gets_its_own_advice(where, advice):
    with pytest.raises(InputError, match=advice):
        Index(ROWS).query(ROWS[:2], 1, where=where)
