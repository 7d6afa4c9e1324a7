"""What each column is taken to be, and how new tables are matched to it."""

import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.model.settings import Settings
from nearkin.model.table_model import TableModel
from tests.model.tables import customers, split

N = 40
RNG = np.random.default_rng(0)
X0, Y = RNG.normal(size=N), ["a", "b"] * (N // 2)


def quick(X, y=Y, **options):
    return TableClassifier(3, plain=True, **options).fit(X, y)


def cycle(*cells, n=N):
    return [cells[place % len(cells)] for place in range(n)]


@pytest.mark.filterwarnings("ignore:The target is given away")
@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("c", cycle(1.5, None, 2), "number"),
        ("c", cycle("1.5", " ?", "2 "), "number"),
        ("c", cycle(Decimal("1.5"), Decimal(2), None), "number"),
        ("c", cycle("007", "012", "100"), "category"),
        ("c", cycle("0", "1", "2", "3+", "1"), "category"),
        ("c", cycle(True, False, None), "category"),
        ("c", cycle(1, "x", 2.5), "category"),
        ("c", cycle("x", None, None), "category"),
        ("c", cycle("AA", "Aa", "aa"), "code"),
        ("c", cycle(*"abcdefghijABCDEFGHIJ"), "code"),
        ("c", cycle("S", "s", "C", "c", "Q"), "category"),
        ("c", pd.cut(X0, 3), "ordered"),
        ("c", cycle(date(2020, 1, 1), date(2021, 1, 1), None), "date"),
        ("c", cycle("2020-01-01", "2021-05-06T10:00", ""), "date"),
        ("c", cycle(time(1), time(2), None), "time"),
        ("c", cycle(timedelta(1), timedelta(2), None), "duration"),
        ("c", pd.Categorical(cycle("S", "L", None), ["S", "M", "L"], ordered=True), "ordered"),
        ("c", pd.Categorical(cycle(3, 1, 2)), "category"),
        ("c", pd.Categorical(cycle("3", "1", "2")), "category"),
        ("c", cycle("1,200.5", "#DIV/0!", "$3"), "number"),
        ("c", cycle("7:05:00", "31:40:00"), "duration"),
        ("c", pd.array(cycle(3, None, 2), "Int64"), "number"),
        ("c", pd.array(cycle(True, None, False), "boolean"), "category"),
        ("c", pd.array(cycle("x", None, "y"), "string[python]"), "category"),
        ("c", pd.date_range("2020-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("c", pd.period_range("2020-01", periods=N, freq="M"), "date"),
        ("c", cycle(0.1), "constant"),
        ("c", cycle("x", "X "), "constant"),
        ("c", cycle(None), "empty"),
        ("c", cycle(" ", ""), "empty"),
        ("c", cycle(float("nan")), "empty"),
        ("c", [f"said {n} things" for n in range(N)], "text"),
        ("c", [f"k{n}" for n in range(N)], "id"),
        ("c", RNG.permutation(N) + 1000, "id"),
        ("Unnamed: 0", RNG.permutation(10**6)[:N], "id"),
        ("OrderID", RNG.permutation(10**6)[:N] * 1.0, "id"),
        ("card_no", 10**18 + np.arange(N) * 3, "id"),
        ("hash", RNG.integers(2**63, 2**64, N, "u8"), "id"),
        ("", -X0, "number"),
        ("store_id", cycle(5, 9, 70), "category"),
        ("year", np.arange(N) + 1980, "number"),
        ("paid", RNG.permutation(10**6)[:N], "number"),
        ("c", np.arange(N) * 1.0, "number"),
    ],
)
def test_kinds(name, cells, kind):
    X = pd.DataFrame({"x": X0, name: cells})
    model = quick(X)
    column = model.columns_[name]
    assert column.kind == kind
    assert column.used or column.reason
    assert "predicted" in repr(model.explain(X[:1]))
    assert [one.neighbours["distance"][0] for one in model.explain(X[:3])] == [0, 0, 0]


@pytest.mark.parametrize("n", [N, 1000])
def test_every_library_gives_the_same_model(n):
    table = customers(n).with_columns(
        size=pl.Series(cycle("S", "L", "M", None, n=n), dtype=pl.Enum(["S", "M", "L"])),
        member=pl.Series(cycle(True, None, False, n=n)),
        when=pl.Series(cycle(datetime(2020, 1, 1, 5), None, datetime(2022, 3, 1), n=n)),
    )
    X, y = split(table, "bought")
    # Older releases of polars hand an Enum over as unordered.
    sizes = pa.DictionaryArray.from_arrays(X["size"].to_physical().to_list(), ["S", "M", "L"], ordered=True)
    arrow = X.to_arrow().set_column(X.get_column_index("size"), "size", sizes)
    forms = [X, X.lazy(), arrow.to_pandas(), arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)]
    expected = quick(X, y)
    assert expected.model_.values().equals(X.drop("customer_id").cast({"size": str, "member": str}))
    for form in forms:
        assert quick(form, y.to_list()).columns_ == expected.columns_
    for form in [*forms, X.to_dicts(), X.to_dict(as_series=False), X.to_pandas().astype(object)]:
        assert_array_equal(expected.predict_proba(form), expected.predict_proba(X))


def test_ordered_levels_keep_their_order():
    sizes = pa.DictionaryArray.from_arrays([0, 1, 2, 3], ["XS", "S", "M", "L"], ordered=True)
    for X, kinds in (
        (pa.table({"size": sizes}), None),
        ({"size": sizes.to_pylist()}, {"size": ["XS", "S", "M", "L"]}),
    ):
        model = TableRegressor(4, plain=True, kinds=kinds).fit(X, [0.5, 1, 2, 3])
        assert model.explain({"size": "l"})[0].neighbour_values["size"].to_list() == ["L", "M", "S", "XS"]


def test_decisions_can_be_overridden():
    X = {"x": X0, "zip": cycle(10, 20, 30), "serial": np.arange(N), "gene": cycle("AA", "Aa", "aa"), "z": -X0}
    model = quick(X, kinds={"ZIP": "category", "serial": "number", "gene": "category"}, ignore=["z"])
    assert [column.kind for column in model.columns_.values()] == [
        "number",
        "category",
        "number",
        "constant",
        "ignored",
    ]
    assert list(quick(X, features=["serial"]).importance_) == ["serial"]


def test_whole_numbers_that_never_repeat_are_used_if_nothing_else_is_left():
    assert list(quick({"x": range(N), "row_id": range(N)}).importance_) == ["x"]


def test_one_row_of_a_data_frame(classifier, new):
    assert_array_equal(classifier.predict_proba(new.to_pandas().iloc[4]), classifier.predict_proba(new[4]))


def test_names_are_never_patterns(tmp_path):
    X = pl.DataFrame({"^x.*$": cycle("u", "v", "w"), "*": X0, "^id$": range(N), "^y$": Y})
    model = quick(X, "^y$", id_column="^id$")
    model.save(tmp_path / "m")
    assert model.explain(X)[5].neighbours["id"][0] == model.evaluate(X).explain(5).id == 5
    assert len(model.importance_) == 2


def test_a_column_never_stands_in_for_its_namesake():
    model = quick({"t": X0, "T": -X0})
    with pytest.raises(InputError, match="lacks 1 column that the model uses: 'T'"):
        model.predict({"t": X0})


def test_the_target_left_in_the_table_is_not_a_feature():
    table = pd.DataFrame({"x": X0, "label": Y})
    assert list(quick(table, table["label"]).importance_) == ["x"]


def test_spelling_does_not_change_a_prediction(classifier, new):
    sloppy = new.with_columns(pl.col("region").str.to_uppercase() + " ").rename({"age": " Age"})
    assert_array_equal(classifier.predict_proba(sloppy), classifier.predict_proba(new))


def test_spellings_merge_in_training():
    X = {"c": cycle("café", "cafe\u0301 ", "CAFÉ.", "O'Neil", "O\u2019Neil", "café", "O'Neil")}
    model = quick(X, cycle("yes", "no", "Yes ", "yes", "no"))
    assert model.columns_["c"].levels == ("café", "O'Neil")
    assert model.classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["007", "012"], [7, 12]),
        ([1, 2], [1.0, 2.0]),
        ([1.0, 2.0], ["1", "2"]),
        ([False, True], [0, 1]),
        ([False, True], ["FALSE", "True"]),
    ],
)
def test_categories_match_across_types(trained, given):
    model = TableClassifier(1, kinds={"c": "category"}).fit({"c": trained}, ["a", "b"])
    assert_array_equal(model.predict_proba({"c": given}), np.eye(2))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7], "u1"),
        np.array([False, True]),
        np.array([0.0, 2.0]),
        np.array([" a", "b"], object),
        np.array([2**60, 2**60 + 1]),
    ],
)
def test_labels_come_back_in_their_own_type(labels):
    predicted = TableClassifier(1).fit([[0.0], [1.0]], labels).predict([[0.9], [0.1]])
    assert predicted.dtype == labels.dtype
    assert_array_equal(predicted, labels[::-1])


@pytest.mark.parametrize("ordered", [False, True])
def test_categorical_labels_come_back_as_their_values(ordered):
    y = pd.Series(pd.Categorical([7, 3], [7, 3, 5], ordered=ordered))
    assert TableClassifier(1).fit([[0.0], [1.0]], y).predict([[0.9], [0.1]]).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (Y, "classification"),
        (cycle(1, 2, 3), "classification"),
        (cycle(0.0, 1.0, None), "classification"),
        (X0, "regression"),
        (np.arange(N), "regression"),
    ],
)
def test_the_task_is_inferred(y, task):
    target = TableModel.fit({"x": X0}, y, Settings(plain=True)).target
    assert target.task == task
    assert target.reason


def test_a_gap_word_is_a_gap_and_any_other_is_located(classifier, new):
    X = new.head(3).with_columns(age=pl.Series(["30", "?", "41.0"]))
    assert_allclose(
        classifier.predict_proba(X), classifier.predict_proba(X.with_columns(age=pl.Series([30, None, 41])))
    )
    with pytest.raises(InputError, match=r"Row 2: column 'age'.*'old'"):
        classifier.predict(X.with_columns(age=pl.Series(["30", "old", "41"])))


def test_unused_columns_may_be_absent_or_hold_anything(classifier, new):
    X = new.to_pandas().drop(columns="customer_id").assign(extra=1j)
    assert_array_equal(classifier.predict(X), classifier.predict(new))


def test_thousands_of_categories_take_little_memory():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"place": rng.integers(0, 5000, 20_000).astype(str)}).select("p" + pl.col("place"))
    model = quick(X, rng.integers(0, 2, len(X)))
    model.predict(X[:50])
    assert len(model.columns_["literal"].levels) > 4800
    assert len(pickle.dumps(model)) < 40e6  # with its index; a column for each category would take 800 MB


def test_the_model_keeps_its_own_copy():
    X, y = np.array([[0.0], [10.0]]), np.array([1.0, 2.0])
    model = TableRegressor(1).fit(X, y)
    X[0], y[0] = 99, 7
    assert model.predict([[1.0]]).tolist() == [1]


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ({"x": []}, [], {}, "no rows"),
        ({"x": X0}, Y[:5], {}, "40 rows, but there are 5"),
        ({"x": X0}, cycle("a"), {}, "only one class, 'a'"),
        ({"x": X0}, cycle(None), {}, "no labels"),
        ({"x": X0}, X0, {}, "continuous"),
        ({"x": np.arange(2100.0)}, np.arange(2100), {}, "limit is 2,000"),
        ({"x": cycle(1)}, Y, {}, "No column is left.*same in every row"),
        ({"x": cycle(1.0, np.inf)}, Y, {}, "Row 2: column 'x'.*inf"),
        ({"x": [*map(str, X0[1:]), "oops"]}, Y, {}, "Row 40: column 'x'.*'oops'"),
        ({"x": X0}, "label", {}, "no column 'label'"),
        ({"width": X0}, Y, {"ignore": ["widht"]}, "Did you mean 'width'"),
        ({"x": X0}, Y, {"ignore": ["x"], "features": ["x"]}, "both"),
        ({"x": X0}, Y, {"kinds": {"x": "colour"}}, "cannot be of kind"),
        ({"x": cycle("S", "XL")}, Y, {"kinds": {"x": ["S", "M"]}}, "Row 2.*'XL'"),
        ({"x": X0}, Y, {"n_neighbors": 41}, "k is 41.*40 rows"),
        ({"x": X0}, Y, {"n_neighbors": 0}, "k is 0"),
        ({"x": X0}, Y, {"metric": "nonsense"}, "nonsense"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["x", "x"]), Y[:2], {}, "Several columns"),
    ],
)
def test_bad_input_is_refused_clearly(X, y, options, message):
    with pytest.raises(InputError, match=message):
        TableClassifier(**options).fit(X, y)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d-%b-%y"])
def test_dates_in_local_text_are_not_taken_for_labels(form):
    X = {"x": X0, "when": [(datetime(2024, 1, 1) + timedelta(row % 19)).strftime(form) for row in range(N)]}
    assert quick(X).model_.values()["when"].to_list() == [date(2024, 1, 1 + row % 19) for row in range(N)]
    assert quick(X, kinds={"when": "category"}).columns_["when"].kind == "category"


def test_versions_are_not_taken_for_dates():
    assert quick({"version": cycle("1.2.10", "1.3.11", "2.0.10")}).columns_["version"].kind == "category"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cell", [list, np.array])
def test_a_column_of_other_lists_is_left_out_aloud(frame, cell):
    X = frame({"x": X0, "tags": cycle(cell([5, 1]), cell([2, 3, 7]))})
    with pytest.warns(UserWarning, match="'tags' is left out: it holds lists"):
        assert quick(X).columns_["tags"].kind == "unsupported"


def test_labels_in_another_order_than_their_rows_are_refused():
    X, y = pd.DataFrame({"x": X0}), pd.Series(Y)
    with pytest.raises(InputError, match="same pandas index in different orders"):
        quick(X.sort_values("x"), y)
    with pytest.raises(InputError, match="same pandas index in different orders"):
        quick(X, y).score(X, y[::-1])
    assert_array_equal(quick(X, y.set_axis(range(5, N + 5))).predict(X), quick(X, y).predict(X))
