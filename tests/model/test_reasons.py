"""Explanations: the reasons, the calibration step, comparable rows, and the table of all neighbours."""

import json

import numpy as np
import polars as pl
import pytest

from nearkin import TableClassifier, TableRegressor
from nearkin.errors import InputError
from tests.commands import invoke_nearkin
from tests.model.tables import customers, split


def columns(n, width, seed=0):
    return pl.DataFrame(
        np.random.default_rng(seed).normal(size=(n, width)), [f"c{at}" for at in range(width)]
    )


def test_the_reasons_lead_from_the_baseline_to_the_answer(classifier, regressor, new):
    for why, estimate in zip(regressor.explain(new[:5]), regressor.predict(new[:5]), strict=True):
        assert why.reasons.baseline + sum(effect for *_, effect in why.reasons.columns) == pytest.approx(
            estimate
        )
    for why, chances in zip(classifier.explain(new[:5]), classifier.predict_proba(new[:5]), strict=True):
        class_name, baseline, _, reasons = why.reasons
        assert class_name == why.prediction
        assert baseline + sum(reason.effect for reason in reasons) == pytest.approx(chances.max())
        assert {column: value for column, value, _ in reasons} == why.values


def test_the_effects_of_a_sum_are_its_terms():
    table = columns(600, 4)
    model = TableRegressor().fit(table, 3 * table["c0"] - 2 * table["c2"])
    first, second, *others = model.explain({"c0": 1.2, "c1": 2.0, "c2": 1.0, "c3": -1.0})[0].reasons.columns
    assert first == ("c0", 1.2, pytest.approx(3.6, abs=0.6))
    assert second == ("c2", 1.0, pytest.approx(-2, abs=0.6))
    assert max(abs(reason.effect) for reason in others) < 0.2


@pytest.mark.parametrize("width", [12, 40])
def test_the_deciding_column_comes_first_though_the_neighbours_agree_on_it(width):
    table = columns(300, width).with_columns(flag=pl.Series(["on", "off", "off"] * 100))
    with pytest.warns(UserWarning, match="given away by 'flag'"):
        model = TableClassifier().fit(table, table["flag"] == "on")
    why = model.explain(columns(1, width, seed=1).with_columns(flag=pl.lit("on")))[0]
    assert why.column_shares["flag"] < 0.01
    assert why.reasons.columns[0] == ("flag", "on", pytest.approx(2 / 3, abs=0.1))
    assert why.excerpt(5, 3).columns[0] == "flag"
    assert repr(why).index("flag") < repr(why).index("Vote") < repr(why).index("neighbour")


def test_columns_that_act_only_together_are_both_reasons():
    table = columns(800, 5)
    model = TableRegressor().fit(table, table["c1"] * table["c3"])
    reasons = model.explain(dict.fromkeys(table.columns, 1.3))[0].reasons
    assert {reason.column for reason in reasons.columns[:2] if reason.effect > 0.4} == {"c1", "c3"}


def test_the_order_of_rows_and_columns_changes_no_reason(regressor, new):
    X, y = split(customers().reverse(), "spend")
    other = TableRegressor().fit(X.select(X.columns[::-1]), y)
    found, expected = (model.explain(new)[0].reasons.columns for model in (other, regressor))
    assert found == [(column, value, pytest.approx(effect)) for column, value, effect in expected]


def test_the_shares_add_up_to_the_vote_and_calibration_is_a_step_of_its_own():
    table, new = columns(600, 3), columns(20, 3, seed=1)
    labels = table["c0"] + np.random.default_rng(2).normal(size=600) / 4 > 0
    model = TableClassifier(200).fit(table, labels)  # so many neighbours are under-confident
    why = model.explain(new)[int(new["c0"].abs().arg_min())]
    assert why.vote["true"] == pytest.approx(why.neighbours.filter("label")["share"].sum())
    assert why.vote["true"] != pytest.approx(why.probabilities["true"])
    assert dict(why.calibrated) == why.probabilities
    assert "Calibrated:" in repr(why)
    assert "Calibrated:" in why._repr_html_()
    assert "Calibrated" not in repr(TableClassifier(plain=True).fit(table, labels).explain(new))


@pytest.mark.parametrize("among", [None, "region <> 'north'"])
def test_the_frame_has_each_rows_neighbours(new, among):
    X, y = split(customers().with_columns(pl.col("age") // 20), "bought")
    weights = np.arange(len(X)) % 3 + 1
    model = TableClassifier(priors="equal", features=["age", "region"]).fit(X, y, sample_weight=weights)
    blank = pl.DataFrame({"age": [None], "region": [None]})
    rows = pl.concat([new[:3], blank, new[3:8]], how="diagonal_relaxed").with_columns(pl.col("age") // 20)
    explanations = model.explain(rows, among=among)[::-1]
    expected = pl.concat(
        [why.neighbours.select(pl.lit(why.id, pl.Int64).alias("query"), pl.all()) for why in explanations]
    )
    assert explanations.frame().equals(expected)
    with_reasons = explanations.frame(reasons=True).row(0, named=True)
    column, value, effect = explanations[0].reasons.columns[0]
    assert (with_reasons["reason_1"], with_reasons["effect_1"]) == (f"{column} = {value}", effect)


def test_among_lets_the_nearest_of_the_comparable_rows_vote(new):
    table = customers().drop_nulls()
    model = TableRegressor(3, plain=True, features=["noise", "age", "region"]).fit(table, "spend")
    row = new.drop_nulls()[:1]
    why = model.explain(row, among="REGION = 'East' AND spend > 50")[0]
    comparable = np.flatnonzero((table["region"] == "east") & (table["spend"] > 50))
    distances = np.linalg.norm(
        model.model_.coordinates(table[comparable]) - model.model_.coordinates(row), axis=1
    )
    nearest = comparable[distances.argsort()[:3]]
    assert why.neighbours["row"].to_list() == nearest.tolist()
    assert why.prediction == pytest.approx(table["spend"].gather(nearest).mean())
    assert why.among[1:] == (len(comparable), model.predict(row)[0])


def test_fewer_comparable_rows_than_k_all_vote(regressor, new):
    highest = customers()["spend"].max()
    why = regressor.explain(new, among=f"spend > {highest - 1e-6}")[0]
    assert (why.prediction, why.neighbours["share"].to_list()) == (pytest.approx(highest), [1])
    assert "Among the 1 training row where" in repr(why)


@pytest.mark.parametrize(
    ("among", "cause"),
    [
        ("age > 200", "No training row meets"),
        ("town = 'x'", "no column 'town'"),
        ("age >", "cannot be applied"),
        (3, "as text"),
    ],
)
def test_a_bad_condition_is_refused(classifier, new, among, cause):
    with pytest.raises(InputError, match=cause):
        classifier.explain(new, among=among)


def test_the_command_writes_every_row_and_prints_the_reasons(classifier, new, tmp_path):
    model, data, output = tmp_path / "m.nearkin", tmp_path / "new.csv", tmp_path / "why.csv"
    classifier.save(model)
    new.write_csv(data)
    invoke_nearkin("explain", model, data, "-o", output)
    written, expected = pl.read_csv(output), classifier.explain(new).frame()
    assert written["query"].equals(expected["query"])
    assert written["row"].equals(expected["row"] + 1)
    (first,) = json.loads(invoke_nearkin("explain", model, data, "--row", 1, "--json").stdout)["rows"]
    assert first["reasons"]["columns"][0]["effect"] == written["effect_1"][0]
    assert "Choose one" in invoke_nearkin("explain", model, data, "-o", output, "--json", status=2).stderr
    invoke_nearkin("explain", model, data, "-o", data, status=2)
