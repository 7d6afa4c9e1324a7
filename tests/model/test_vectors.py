"""Embeddings as a kind of column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import nearkin
from nearkin import TableClassifier
from nearkin.errors import InputError
from nearkin.space.projections import Rounded, steady_product
from tests.commands import invoke_nearkin


def clouds(n=90, length=24, seed=0):
    """Vectors, and which of three clouds each is from."""
    labels = np.arange(n) % 3
    centres = np.random.default_rng(9).normal(size=(3, length))
    return (centres[labels] + np.random.default_rng(seed).normal(size=(n, length))).astype(np.float32), labels


def with_gaps(vectors):
    return [None if row % 10 == 3 else vector for row, vector in enumerate(vectors)]


@pytest.fixture(scope="module")
def model():
    vectors, labels = clouds()
    return TableClassifier().fit(
        {"picture": with_gaps(vectors), "x": np.random.default_rng(5).normal(size=90)}, labels
    )


def test_a_vector_is_one_column(model):
    assert list(model.importance_) == ["picture", "x"]
    assert (model.columns_["picture"].kind, model.columns_["picture"].missing) == ("vector", 9)
    vectors, labels = clouds(seed=1)
    assert model.score({"picture": vectors, "x": np.zeros(90)}, labels) > 0.95
    why = model.explain({"picture": vectors[0].tolist(), "x": 0.0})[0]
    assert why.reasons.columns[0][:2] == ("picture", "[24 numbers]")


def written(cells, write):
    return [None if cell is None else write(cell) for cell in cells]


@pytest.mark.parametrize(
    "write",
    [np.ndarray.tolist, tuple, lambda cell: str(cell.tolist()), lambda cell: str(list(cell))],
    ids=["list", "tuple", "text", "text of NumPy scalars"],
)
def test_every_form_gives_the_same_answers(model, write):
    cells, x = with_gaps(clouds(20, seed=1)[0]), np.linspace(-1.5, 1.5, 20)
    expected = model.predict_proba({"picture": cells, "x": x})
    table = pd.DataFrame({"picture": written(cells, write), "x": x})
    assert np.array_equal(model.predict_proba(table), expected)
    assert np.array_equal([model.predict_proba([row])[0] for row in table.to_dict("records")], expected)


@pytest.mark.parametrize("suffix", ["lists.csv", "arrays.csv", "lists.parquet", "arrays.parquet"])
def test_files_train_and_predict_as_a_table_in_memory_does(suffix, tmp_path):
    vectors, labels = clouds(40)
    cells, path = with_gaps(vectors.astype(float).round(3)), tmp_path / suffix
    lists = written(cells, np.ndarray.tolist)
    if suffix.endswith("csv"):  # pandas writes an array with spaces and line breaks
        pd.DataFrame({"picture": lists if "lists" in suffix else cells, "y": labels}).to_csv(
            path, index=False
        )
    else:
        dtype = pl.List(pl.Float64) if "lists" in suffix else pl.Array(pl.Float32, 24)
        pl.DataFrame({"picture": pl.Series(lists).cast(dtype), "y": labels}).write_parquet(path)
    invoke_nearkin("train", path, "--target", "y", "--model", tmp_path / "m.nearkin")
    invoke_nearkin("predict", tmp_path / "m.nearkin", path, "-o", tmp_path / "out.csv")
    expected = TableClassifier().fit({"picture": cells}, labels).predict_proba({"picture": cells})
    assert np.array_equal(pl.read_csv(tmp_path / "out.csv").select("^probability_.*$").to_numpy(), expected)


def test_an_array_that_pandas_has_cut_short_is_refused(tmp_path):
    vectors, labels = clouds(9, 1536)
    pd.DataFrame({"picture": list(vectors), "y": labels}).to_csv(tmp_path / "cut.csv", index=False)
    said = invoke_nearkin("train", tmp_path / "cut.csv", "--target", "y", status=2).stderr
    assert "Row 1: column 'picture' has '...'" in " ".join(said.split())


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [([0.5] * 23, "has 23 numbers, but 24"), ([1e300] * 24, "infinite"), (["a"] * 24, "lists of")],
)
def test_a_bad_cell_is_refused_with_its_row(model, cell, cause, as_text):
    vectors, labels = clouds(9)
    cells = [*vectors[:6].tolist(), cell, *vectors[7:].tolist()]
    table = {"picture": list(map(str, cells)) if as_text else cells, "x": np.arange(9.0)}
    with pytest.raises(InputError, match=f"Row 7: column 'picture' .*{cause}"):
        TableClassifier().fit(table, labels)
    with pytest.raises(InputError, match=f"Row 7: column 'picture' .*{cause}"):
        model.predict(table)


@pytest.mark.parametrize(
    "levels", [["[10, 20]", "[20, 30]"], ["(0.5, 1.5]", "(1.5, 2.5]"], ["[a]", "(none)"]]
)
def test_names_of_ranges_stay_categories(levels):
    assert TableClassifier(1).fit({"band": levels * 5}, [0, 1] * 5).columns_["band"].kind == "category"


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"scale": "rank"}])
def test_a_wide_vector_of_noise_does_not_drown_a_deciding_number(options):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=400), rng.normal(size=(400, 384))
    with pytest.warns(UserWarning, match="given away by 'x'"):
        model = TableClassifier(**options).fit({"x": x[:300], "noise": noise[:300]}, x[:300] > 0)
    assert model.score({"x": x[300:], "noise": noise[300:]}, x[300:] > 0) > 0.92


def test_a_plain_model_of_a_vector_is_plain_knn(tmp_path):
    (vectors, _), (new, _), labels = clouds(), clouds(seed=1), np.random.default_rng(0).integers(3, size=90)
    TableClassifier(5, plain=True).fit({"picture": vectors}, labels).save(tmp_path / "plain.nearkin")
    found = nearkin.load(tmp_path / "plain.nearkin").predict_proba({"picture": new})
    assert np.allclose(found, KNeighborsClassifier(5).fit(vectors, labels).predict_proba(new))


def test_digits_are_read_as_well_as_by_logistic_regression_or_plain_knn():
    X, y = load_digits(return_X_y=True)
    known, new = slice(0, 1200, 3), slice(1200, None)
    peers = [KNeighborsClassifier(), LogisticRegression(max_iter=500)]
    best = max(peer.fit(X[known] / 16, y[known]).score(X[new] / 16, y[new]) for peer in peers)
    assert TableClassifier().fit({"image": X[known]}, y[known]).score({"image": X[new]}, y[new]) >= best


def test_more_classes_than_outputs_are_told_apart():
    rng = np.random.default_rng(0)
    labels = np.arange(480) % 80
    vectors = rng.normal(size=(80, 16))[labels] + rng.normal(size=(480, 16)) / 3
    model = TableClassifier().fit({"face": vectors[:400]}, labels[:400])
    assert model.score({"face": vectors[400:]}, labels[400:]) > 0.95


def test_a_saved_model_answers_and_reports_alike(model, tmp_path):
    model.save(tmp_path / "m.nearkin")
    loaded, new = nearkin.load(tmp_path / "m.nearkin"), {"picture": clouds(seed=1)[0], "x": np.zeros(90)}
    with pytest.warns(UserWarning, match="has drifted"):
        assert np.array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert repr(loaded.validate().explain(0)) == repr(model.validate().explain(0))
    loaded.report(tmp_path / "report.html")
    assert "Vector" in (tmp_path / "report.html").read_text("utf-8")


def test_a_steady_product_is_close_and_the_same_for_any_batch():
    rng = np.random.default_rng(0)
    rows, matrix = (
        rng.normal(size=(70, 900)) * 10.0 ** rng.integers(-9, 9, (70, 1)),
        rng.normal(size=(900, 9)),
    )
    together = steady_product(rows, Rounded.of(matrix))
    assert np.array_equal(together, [steady_product(row[None], Rounded.of(matrix))[0] for row in rows])
    assert (np.abs(together - rows @ matrix) < 1e-5 * np.linalg.norm(rows, axis=1, keepdims=True)).all()
