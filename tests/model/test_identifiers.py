"""No identifier is saved or reported unless it is named as the ID."""

from datetime import timedelta

import polars as pl
import pytest

from nearkin import InputError, TableClassifier, load
from tests.model.tables import customers


def people(seed, as_index):
    table = customers(seed=seed).drop("spend").to_pandas()
    table["customer_id"] = "ZQ" + table["customer_id"]
    return table.set_index("customer_id") if as_index else table


@pytest.mark.parametrize("id_column", [None, "customer_id"])
@pytest.mark.parametrize("as_index", [False, True])
def test_the_file_and_both_reports_hold_ids_only_if_asked(as_index, id_column, tmp_path):
    model = TableClassifier(3, plain=True, id_column=id_column).fit(people(0, as_index), "bought")
    new = people(1, as_index)
    model.save(tmp_path / "m")
    model.report(tmp_path / "validation.html")
    load(tmp_path / "m").report(tmp_path / "test.html", new)
    assert [b"ZQC" in path.read_bytes() for path in tmp_path.iterdir()] == [id_column is not None] * 3

    why = load(tmp_path / "m").explain(new)[0]
    assert why.id.startswith("ZQC")
    assert (why.neighbours["id"].to_list() == (why.neighbours["row"] + 1).to_list()) == (id_column is None)


def test_an_id_that_is_neither_a_column_nor_the_index_is_refused():
    with pytest.raises(InputError, match="'name'"):
        TableClassifier(id_column="name").fit(people(0, as_index=True), "bought")


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (pl.Series([timedelta(hours=1), timedelta(days=2)]), ["1:00:00", "2 days, 0:00:00"]),
        (pl.Series([b"a", b"\xff"]), ["a", "\\xff"]),
        (pl.Series([10**30, 10**31], dtype=pl.Int128), [str(10**30), str(10**31)]),
    ],
    ids=["duration", "bytes", "128 bits"],
)
def test_any_type_can_name_rows_and_classes(values, texts, tmp_path):
    table = pl.DataFrame({"size": [1.0, 9.0], "id": values, "label": values})
    TableClassifier(1, plain=True, id_column="id").fit(table, "label").save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(table).tolist() == texts
    assert model.explain({"size": [2.0, 8.0]}).frame()["id"].to_list() == texts
    assert model.score(table, table["label"]) == 1
