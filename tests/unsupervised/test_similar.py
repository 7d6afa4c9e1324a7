import pickle
from itertools import combinations

import numpy as np
import polars as pl
import pytest

from nearkin import InputError, TableClassifier, TableNeighbors
from tests.commands import invoke_nearkin
from tests.unsupervised.people import bodies, contacts, rearranged, with_gaps, with_slips


def distances_by_hand(table):
    """Standard deviations apart in each number, and 1.5 for another size."""
    numbers = table.select("height", "weight", "noise").to_numpy()
    numbers, sizes = numbers / numbers.std(axis=0), table["size"].to_numpy()
    return np.abs(numbers[:, None] - numbers).sum(axis=2) + 1.5 * (sizes[:, None] != sizes)


def test_each_row_has_exactly_its_k_nearest_other_rows():
    table = bodies(60).drop("born")
    found, expected = TableNeighbors().fit(table).similar(k=3), distances_by_hand(table)
    assert found.columns == ["row", "rank", "neighbour", "distance"]
    assert found["row", "rank"].rows() == [(row, rank) for row in range(1, 61) for rank in (1, 2, 3)]
    np.fill_diagonal(expected, np.inf)
    np.testing.assert_allclose(found["distance"], np.sort(expected)[:, :3].ravel())
    np.testing.assert_allclose(found["distance"], expected[found["row"] - 1, found["neighbour"] - 1])


def test_within_lists_every_pair_and_groups_chains_with_their_widest_distance():
    table = bodies(80).drop("born")
    space, expected = TableNeighbors().fit(table), distances_by_hand(table)
    found = space.similar(within=0.45)
    linked = (expected <= 0.45) & ~np.eye(80, dtype=bool)
    assert sorted(found["row", "neighbour"].rows()) == list(map(tuple, np.argwhere(linked) + 1))
    reachable = np.linalg.matrix_power(linked | linked.T | np.eye(80, dtype=bool), 80)
    groups = space.groups(within=0.45)
    assert groups["widest"].max() > 0.45
    for group, n_rows, widest in groups.rows():
        members = found.filter(group=group)["row"].unique().sort().to_numpy() - 1
        assert members.tolist() == np.flatnonzero(reachable[members[0]]).tolist()
        assert n_rows == len(members)
        assert widest == pytest.approx(max(expected[pair] for pair in combinations(members, 2)))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]])
def test_a_chain_is_one_group_in_any_order(order):
    places = np.array([0, 0.9, 1.8, 2.7])[order]
    groups = TableNeighbors().fit({"place": places}).groups(within=1 / places.std())
    assert groups.rows() == [(1, 4, pytest.approx(2.7 / places.std()))]


def test_copies_with_slips_find_their_originals():
    table = contacts(1000)
    copies = with_slips(table[:200])
    in_one = TableNeighbors().fit(pl.concat([table, copies])).similar(k=1)[1000:]
    across = TableNeighbors(id_column="customer").fit(table).similar(copies, k=1)
    for found in (in_one, across):
        assert np.mean(found["neighbour"].to_numpy() == np.arange(1, 201)) >= 0.98
    assert across["id", "neighbour_id"].row(0) == ("D00000", "C00000")


def test_the_scale_is_as_the_manual_says():
    table = contacts(300).select("name")
    space = TableNeighbors().fit(table)
    assert space.similar(table.select(pl.col("name").str.to_uppercase()), k=1)["distance"].max() == 0
    assert 0.2 < space.similar(with_slips(contacts(300)), k=1)["distance"].median() < 0.45
    assert 1.3 < space.similar(k=299)["distance"].median() < 1.7


def test_copies_and_near_copies_are_found_where_most_rows_have_a_copy():
    table = bodies(70).drop("born")
    near = table[60:61].with_columns(pl.col("weight") + 0.1)
    found = TableNeighbors().fit(pl.concat([table, table[:30], near])).similar(within=0.02)
    expected = [(row, row + 70) for row in range(1, 31)] + [(61, 101)]
    assert found.filter(pl.col("row") < pl.col("neighbour"))["row", "neighbour"].rows() == expected


@pytest.mark.parametrize("blank", [None, ""])
def test_gaps_are_not_agreement(blank):
    rows = [(1, None, blank), (1, 5, "x"), (1, 70, "y"), (1, None, blank), (2, 5, "x"), (2, 9, "y")]
    table = pl.DataFrame(rows, ["a", "b", "c"], orient="row")
    assert TableNeighbors().fit(table).similar(within=0.9).is_empty()
    complete = TableNeighbors().fit(table[[1, 2, 4, 5]])
    assert complete.similar({"a": [1, 2], "b": [None, None], "c": [blank, "y"]}, k=1)["distance"].min() >= 1


def test_a_wild_value_does_not_flatten_its_column():
    table = bodies(200).select("weight", "size")
    table[0, "weight"] = 1e12
    found = TableNeighbors().fit(table).similar(k=150)
    assert found.filter(pl.col("row") > 1, pl.col("distance") < 1.5)["distance"].max() > 0.3


@pytest.mark.parametrize("asked", [{"k": 4}, {"within": 0.0}])
def test_the_order_of_rows_and_columns_changes_nothing_even_among_ties(asked):
    rng = np.random.default_rng(0)
    table = with_gaps(pl.DataFrame({name: rng.integers(0, 3, 90) for name in "abc"})).with_row_index("id")
    first, second = (
        TableNeighbors(id_column="id")
        .fit(rows)
        .similar(**asked)
        .select("id", "rank", "neighbour_id", "distance")
        for rows in (table, rearranged(table)[0])
    )
    assert first.equals(second.sort("id", "rank"))


def test_a_model_lends_its_distance():
    table = bodies(60)
    with pytest.warns(UserWarning, match="given away by 'height'"):
        model = TableClassifier().fit(table, "size")
    points = model.model_.coordinates(table)
    found = TableNeighbors().fit(table).similar(table[:5], k=2, model=model)
    np.testing.assert_allclose(
        found["distance"], np.sort(np.abs(points[:5, None] - points).sum(axis=2))[:, :2].ravel()
    )


def test_a_fitted_space_keeps_its_own_copy_and_pickles():
    frame = contacts(60).to_pandas()
    space = TableNeighbors().fit(frame)
    expected = TableNeighbors().fit(frame.copy()).similar()
    frame["name"] = "nobody"
    assert space.similar().equals(expected)
    assert pickle.loads(pickle.dumps(space)).similar().equals(expected)


def test_no_queries_give_no_lines():
    space = TableNeighbors().fit(bodies(20))
    assert space.similar(bodies(20)[:0]).schema == space.similar().schema
    assert space.groups(bodies(20)[:0], within=1).is_empty()


def test_rows_that_are_all_the_same_are_copies():
    space = TableNeighbors().fit({"a": [1, 1, 1], "b": ["x", "x", "x"]})
    assert space.groups(within=0).rows() == [(1, 3, 0)]
    assert space.similar({"a": [1, 2, 2], "b": ["X", "x", "y"]}, k=1)["distance"].to_list() == [0, 1.5, 3]


@pytest.mark.parametrize(
    ("n_rows", "asked", "message"),
    [
        (5, {"k": 5}, "only 4 other rows"),
        (5, {"k": 2, "within": 1}, "Give one of them"),
        (5, {"within": -1}, "0 or more"),
        (5, {"within": float("nan")}, "0 or more"),
        (5, {"X": {"height": 1}}, "lacks"),
        (5, {"model": "m"}, "not a fitted"),
        (1, {}, "one row"),
        (0, {}, "no rows"),
    ],
)
def test_refusals(n_rows, asked, message):
    with pytest.raises(InputError, match=message):
        TableNeighbors().fit(bodies()[:n_rows]).similar(**asked)


def test_too_many_pairs_are_refused_before_they_are_listed():
    with pytest.raises(InputError, match="100 million pairs"):
        TableNeighbors().fit({"a": np.arange(20_000) % 4}).similar(within=0)


def test_rows_keep_their_numbers_in_the_file_under_a_condition(tmp_path):
    (tmp_path / "a.csv").write_text("ref,size\n007,1\n008,50\n009,1.5\n010,9\n")
    done = invoke_nearkin("similar", tmp_path / "a.csv", "-k", 1, "--id", "REF", "--where", "size < 10")
    found = pl.read_csv(done.stdout.encode(), infer_schema=False).drop("distance").rows()
    assert found == [
        ("1", "1", "3", "007", "009"),
        ("3", "1", "1", "009", "007"),
        ("4", "1", "3", "010", "009"),
    ]
