import pickle
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.model.table_predictor import TablePredictor
from nearkin.space.interactions.axes import row_keys
from tests.model.tables import customers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = customers(150).drop("spend")
OLD, NEW = TABLE[:120], TABLE[120:]
QUERIES = customers(30, seed=1)


def reloaded(model, folder):
    model.save(folder / "m")
    return nearkin.load(folder / "m")


def leaves(state):
    """Every array, number and text in a saved state."""
    if isinstance(state, dict | list):
        return [
            leaf for child in (state.values() if isinstance(state, dict) else state) for leaf in leaves(child)
        ]
    return [state]


def holds(model, number):
    arrays = (np.asarray(leaf) for leaf in leaves(model.model_.to_state()))
    return any(
        np.isclose(array, number, rtol=1e-9, atol=0).any() for array in arrays if array.dtype.kind == "f"
    )


@pytest.fixture(scope="module")
def trained():
    model = TableClassifier(id_column="customer_id").fit(OLD, "bought")
    model.validate()
    return pickle.dumps(model)


def test_added_rows_vote_under_the_same_tuning(trained, tmp_path):
    model = pickle.loads(trained)
    before, score = model.model_, model.validate().score
    model = reloaded(model.add(NEW), tmp_path)
    all_rows = TableClassifier(plain=True, id_column="customer_id").fit(TABLE, "bought").model_.rows
    expected = TablePredictor(all_rows, before.tuning, before.predictor.decisions)
    np.testing.assert_allclose(
        model.predict_proba(QUERIES), expected.answer(before.predict(QUERIES).queries).estimates
    )
    assert model.explain(NEW[0])[0].neighbours.row(0)[0] == NEW[0, "customer_id"]
    with pytest.warns(UserWarning, match="30 rows joined.*stale.*train it again"):
        assert model.validate().score == score
    assert model.with_decisions(priors="proportional").validate().score == score
    model.report(tmp_path / "r.html")
    assert "are stale" in (tmp_path / "r.html").read_text("utf-8")


def test_removing_what_was_added_gives_the_model_back(trained):
    model = pickle.loads(trained)
    expected, score = model.predict_table(QUERIES, coverage=0.8), model.validate().score
    model.add(NEW.with_columns(region=pl.lit("west"), bought=pl.lit("maybe"))).remove(NEW["customer_id"])
    found = model.predict_table(QUERIES, coverage=0.8)
    assert found.drop(pl.selectors.float()).equals(expected.drop(pl.selectors.float()))
    np.testing.assert_allclose(found["probability_no"], expected["probability_no"])
    assert model.validate().score == score


def test_new_classes_and_categories_join(trained, tmp_path):
    new = NEW[:12].with_columns(region=pl.lit("West"), bought=pl.lit("maybe"), age=150.5)
    model = reloaded(pickle.loads(trained).with_decisions(costs={("yes", "no"): 3}).add(new), tmp_path)
    assert model.classes_.tolist() == ["maybe", "no", "yes"]
    assert model.costs[2] == [1, 3, 0]
    assert set(model.predict(new)) == {"maybe"}
    assert model.model_.values()[120:].equals(new.select("age", "region", "noise"))
    assert model.model_.values()[:120].rows() == OLD.select("age", "region", "noise").rows()


@pytest.mark.parametrize("options", [{}, {"scale": "range"}, {"scale": "rank"}, {"weight_column": "weight"}])
def test_no_cell_of_a_removed_row_is_left_in_the_file(options, tmp_path):
    table = (
        customers(80)
        .drop("bought")
        .with_columns(
            weight=1.0, day=pl.Series([date(2020, 1, 1) + timedelta(days) for days in range(80)]).shuffle(0)
        )
    )
    secret = {
        "customer_id": "SECRET-ID",
        "region": "Atlantis",
        "noise": 77.12345,
        "spend": 912.3456,
        "weight": 3.21987,
    }
    for name, cell in (secret | {"day": date(2031, 5, 6)}).items():
        table[17, name] = cell
    numbers = [77.12345, 912.3456, 3.21987, (date(2031, 5, 6) - date(1970, 1, 1)).days * 86_400]
    model = reloaded(TableRegressor(1, id_column="customer_id", **options).fit(table, "spend"), tmp_path)
    assert all(holds(model, number) for number in numbers)
    assert b"Atlantis" in (tmp_path / "m").read_bytes()
    others = table.filter(pl.col("region") != "Atlantis")
    points = model.model_.coordinates(others)

    model = reloaded(model.remove("SECRET-ID"), tmp_path)
    outer_knot = 77.12345 + (77.12345 - others["noise"].min()) / 2
    assert not any(holds(model, number) for number in [*numbers, outer_knot])
    saved = (tmp_path / "m").read_bytes()
    assert not any(text in saved for text in (b"Atlantis", b"SECRET"))
    np.testing.assert_allclose(model.model_.coordinates(others), points, atol=1e-9)
    assert len(model.validate()) <= 79


def test_the_last_row_of_a_class_takes_its_name_with_it(tmp_path):
    table = OLD.with_columns(OLD["bought"].clone().scatter(4, "Zebra"))
    model = TableClassifier(priors="equal", plain=True).fit(table, "bought")
    model = reloaded(reloaded(model, tmp_path).remove(5), tmp_path)
    assert model.classes_.tolist() == ["no", "yes"]
    assert b"Zebra" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize(
    ("given", "gone"), [(7, 7), ("007", 7), (" 7.0", 7), (7.0, 7), ("-3", -3), (2**60 + 1, 2**60 + 1)]
)
def test_a_whole_number_id_is_found_however_it_is_written(given, gone):
    ids = [-3, 3, 7, 70, 2**60, 2**60 + 1]
    table = {"id": ids, "size": [1.5, 2, 3, 4, 5, 6.5]}
    model = TableClassifier(1, id_column="id").fit(table, list("ababab"))
    with pytest.warns(UserWarning, match="train it again"):
        model.remove(given)
    assert model.model_.training.ids.to_list() == [kept for kept in ids if kept != gone]


def test_row_numbers_are_never_used_twice(tmp_path):
    model = reloaded(TableClassifier(plain=True).fit(OLD, "bought").remove([3, "120"]), tmp_path)
    assert model.add(NEW[:2]).model_.training.row_numbers[[1, 2, -3, -2, -1]].tolist() == [
        2,
        4,
        119,
        121,
        122,
    ]


@pytest.mark.parametrize(
    "options", [{"group_column": "shop"}, {"time_column": "week", "group_column": "shop"}]
)
def test_groups_and_times_follow_the_rows(options, tmp_path):
    table = TABLE.with_columns(shop=pl.int_range(150) % 70, week=pl.int_range(150) // 10)
    model = TableClassifier(plain=True, **options).fit(table[:120], "bought")
    model = reloaded(model.add(table[120:]).remove([*range(1, 70), 125]), tmp_path)
    assert len(model.model_) == 80
    assert all(fold.training_rows(80).max() < 51 for fold in model.model_.validated.folds)


def test_texts_and_vectors_are_added_and_removed(tmp_path):
    rng = np.random.default_rng(0)
    good = rng.random(130) < 0.5
    vectors = (rng.normal(size=(130, 8)) + good[:, None]).astype(np.float32)
    praised = good ^ (rng.random(130) < 0.2)
    remarks = [
        f"{'fine' if praise else 'poor'} item, lot w{number}x" for number, praise in enumerate(praised)
    ]
    table = pl.DataFrame({"remark": remarks, "picture": vectors, "good": good})
    model = TableClassifier(kinds={"remark": "words", "picture": "vector"}).fit(table[:120], "good")
    model = reloaded(reloaded(model, tmp_path).add(table[120:]), tmp_path)
    assert model.explain(table[125])[0].neighbours["id", "distance"].row(0) == (126, 0)
    points = model.model_.coordinates(table[8:])
    model = reloaded(model.remove(8), tmp_path)
    np.testing.assert_allclose(model.model_.coordinates(table[8:]), points, atol=0.1 * points.std())
    saved, basis = (tmp_path / "m").read_bytes(), model.model_.rows.features[1].projection.basis
    assert b"w7x" not in saved
    assert vectors[7].tobytes() not in saved
    assert np.abs(basis.landmarks - basis.centred(vectors[7:8])).max(axis=1).min() > 0.01


def test_the_interaction_axes_forget_a_removed_row():
    X = np.random.default_rng(0).normal(size=(500, 3))
    model = TableRegressor().fit(X, X[:, 0] * X[:, 1])

    def knows(row):
        coordinates = model.model_.tuning.coordinates
        levels = coordinates.interactions.quantiser(
            replace(coordinates, interactions=None).transform(X[[row]].T)
        )
        return row_keys(levels)[0] in coordinates.interactions.membership.keys

    points = model.model_.coordinates(X[1:])
    assert knows(0)
    model.remove(1)
    assert (knows(0), knows(1)) == (False, True)
    np.testing.assert_allclose(model.model_.coordinates(X[1:]), points, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.remove([OLD[0, "customer_id"], "C9"]), "no row 'C9'"),
        (lambda model: model.remove(OLD["customer_id"]), "would leave 0 rows"),
        (lambda model: model.remove(OLD.filter(bought="yes")["customer_id"]), "only the class 'no'"),
        (lambda model: model.add(OLD[5:]), "Row 1: another row has"),
        (lambda model: model.add(NEW.drop("customer_id")), "which the new rows lack"),
        (lambda model: model.add(NEW.drop("bought")), "no column 'bought'"),
        (lambda model: model.add(NEW.with_columns(bought=None)), "nothing to add"),
        (lambda model: model.add(NEW.with_columns(age=pl.lit("old"))), "'age'"),
        (lambda model: model.with_decisions(cutoff=0.2).add(NEW, ["maybe"] * 30), "Train it again"),
    ],
)
def test_a_refusal_changes_nothing(trained, change, message):
    model = pickle.loads(trained)
    before = model.model_
    with pytest.raises(InputError, match=message):
        change(model)
    assert model.model_ is before
