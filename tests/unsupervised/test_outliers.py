import numpy as np
import polars as pl
import pytest

from nearkin import InputError, TableNeighbors
from tests.commands import invoke_nearkin
from tests.unsupervised.people import bodies, rearranged, with_gaps


def outliers(table, **asked):
    return TableNeighbors().fit(table).outliers(**asked)


def scores(table):
    return outliers(table)["outlier_score"].to_numpy()


def test_unusual_combinations_and_wild_values_lead_and_name_their_columns():
    table = bodies()
    short, tall = table["height"].arg_min(), table["height"].arg_max()
    table[short, "weight"], table[tall, "size"] = 70.0, "small"
    table[5, "noise"], table[6, "noise"] = 10**9, 400
    found = outliers(table).with_row_index().top_k(4, by="outlier_score")
    named = {row: columns.split(", ")[0] for row, _, columns in found.rows()}
    assert named == {short: "weight", tall: "size", 5: "noise", 6: "noise"}
    assert np.median(scores(table)) == pytest.approx(1)
    assert outliers(table)["outlier_columns"].null_count() > 340


def test_a_missing_number_is_not_odd():
    table = bodies()
    table[table["height"].arg_max(), "weight"] = None
    assert scores(table)[table["height"].arg_max()] < 1.5


@pytest.mark.parametrize("n_towns", [2, 4])
def test_a_missing_category_is_not_odd_but_a_wrong_one_is(n_towns):
    towns = np.random.default_rng(0).integers(n_towns, size=400)
    table = bodies().with_columns(
        town=pl.Series([f"town {town}" for town in towns]),
        county=pl.Series([f"county {town}" for town in towns]),
    )
    wrong, lacking = int(np.flatnonzero(towns == 0)[-1]), list(range(12))
    table[wrong, "county"] = "county 1"
    before = scores(table)
    table[lacking, "town"] = None
    after = scores(table)
    assert after[wrong] > 1.5 * after[lacking].max()
    np.testing.assert_allclose(after[lacking], before[lacking], rtol=0.05)
    np.testing.assert_allclose(TableNeighbors().fit(table).outliers(table)["outlier_score"], after)


def test_rows_beside_many_copies_are_not_odd():
    found = scores({"x": [2.0] * 8 + [2 + step / 100 for step in range(1, 21)] + [40.0]})
    assert found[:-1].max() < 2 < 5 < found[-1]


def test_copies_change_no_other_score_and_do_not_hide_an_outlier():
    table = bodies()
    table[0, "weight"] = 300.0
    alone, copied = scores(table), scores(pl.concat([table, table[[0] * 15 + [1] * 500]]))
    np.testing.assert_allclose(copied[2:400], alone[2:], rtol=0.01)
    assert copied[0] == pytest.approx(alone[0] / 2, rel=0.01)
    assert copied.argmax() == 0


def test_a_rare_combination_of_common_categories_leads():
    rows = [("a", "x", "p"), ("a", "y", "q"), ("b", "x", "q"), ("b", "y", "p")] * 50 + [("a", "x", "q")]
    assert scores(pl.DataFrame(rows, orient="row")).argmax() == 200


@pytest.mark.parametrize("unit", [1e-12, 1e150])
def test_the_unit_changes_nothing(unit):
    table = bodies(100).select("height", "weight")
    np.testing.assert_allclose(scores(table * unit), scores(table), rtol=1e-6)


def test_equal_rows_score_alike_and_the_command_counts_those_that_it_names(tmp_path):
    found = scores({"x": [0] * 30 + [9] * 6})
    assert len(set(found[:30])) == len(set(found[30:])) == 1
    assert found[-1] > found[0]
    pl.DataFrame({"x": [*np.linspace(0, 1, 30), *[90.0] * 6]}).write_csv(tmp_path / "a.csv")
    done = invoke_nearkin("outliers", tmp_path / "a.csv")
    named = pl.read_csv(done.stdout.encode())["outlier_columns"]
    assert named[30:].to_list() == ["x"] * 6
    assert f"named: {named.count()} rows" in " ".join(done.stderr.split())


@pytest.mark.parametrize("table", [pl.DataFrame({"x": [0, 1, 2, 3, 10]}), with_gaps(bodies(100))])
def test_a_row_is_never_scored_against_itself(table):
    space = TableNeighbors().fit(table)
    own = space.outliers()["outlier_score"]
    np.testing.assert_allclose(space.outliers(table[-2:])["outlier_score"], own[-2:])
    assert table.width > 1 or own.arg_max() == 4


def test_new_rows_are_scored_by_the_fitted_ones():
    new = bodies(3, seed=1).with_columns(size=pl.Series([None, "vast", None]))
    new[2, "weight"] = 1e308
    space = TableNeighbors().fit(bodies())
    found = space.outliers(new)
    assert found["outlier_score"].is_finite().all()
    assert [names.split(", ")[0] for names in found["outlier_columns"][1:]] == ["size", "weight"]
    assert space.outliers(new[:0]).schema == found.schema


@pytest.mark.parametrize("asked", [{}, {"target": "size"}])
def test_the_order_of_rows_and_columns_changes_nothing(asked):
    table = with_gaps(bodies(90))
    table = pl.concat([table, table[:10]])
    other, order = rearranged(table)
    first, second = outliers(table, **asked)[order], outliers(other, **asked)
    np.testing.assert_allclose(first[:, 0], second[:, 0], atol=1e-9)
    assert first[:, 1].equals(second[:, 1])


def test_wrong_labels_lead_and_are_given_the_right_ones():
    table = bodies(200).sort("height")
    table[3, "size"], table[195, "size"], table[7, "size"] = "large", "small", None
    found = outliers(table, target="size")
    assert found["outlier_score"][[3, 195]].min() > 0.9 > found["outlier_score"].quantile(0.97)
    assert found["suggested_label"][[3, 195, 7, 20]].to_list() == ["small", "large", None, None]
    assert found["outlier_score"].is_null().arg_true().to_list() == [7]


def test_a_wrong_number_leads():
    table = bodies(150)
    right, table[9, "weight"] = table[9, "weight"], 400.0
    found = outliers(table, target="weight")
    assert found["outlier_score"].arg_max() == 9
    assert found[9, "suggested_label"] == pytest.approx(right, abs=5)


def test_a_table_with_nothing_to_compare_is_refused():
    with pytest.raises(InputError, match="No column is left"):
        outliers({"a": [1, 1, 1]})
