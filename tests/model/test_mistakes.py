"""Likely mistakes with a fitted model are refused with their cause, and the advice works."""

import json

import numpy as np
import pytest

from nearkin import InputError, TableClassifier, load
from tests.commands import invoke_nearkin

ROW = {"remark": "a puddle in flat 3", "age": 40}


@pytest.fixture(scope="module")
def calls():
    rng = np.random.default_rng(0)
    faults = rng.choice(["leak", "noise"], 120)
    words = {"leak": ["drips", "puddle", "wet floor"], "noise": ["rattles", "loud hum", "squeaks"]}
    table = {
        "call id": [f"C{number:04}" for number in range(120)],
        "remark": [f"{rng.choice(words[fault])} in flat {flat}" for flat, fault in enumerate(faults)],
        "age": rng.integers(20, 60, 120),
        "photo": rng.normal(size=(120, 6)),
    }
    return table, faults


@pytest.fixture(scope="module")
def model(calls):
    return TableClassifier().fit(*calls)


@pytest.mark.parametrize(
    ("among", "cause"),
    [
        ("Remark LIKE '%hum%'", r"does not keep the text of 'remark'.*kinds=\{'remark': 'words'\}"),
        ("photo IS NULL", "'photo' holds vectors"),
        ("\"call id\" = 'C0001'", "does not use 'call id'"),
        ("ages > 3", "There is no column 'ages'. Did you mean 'age'"),
    ],
)
def test_among_says_why_a_column_cannot_be_tested(model, among, cause, tmp_path):
    model.save(tmp_path / "m.nearkin")
    for asked in model, load(tmp_path / "m.nearkin"):
        with pytest.raises(InputError, match=cause):
            asked.explain([ROW | {"photo": None}], among=among)


def test_the_command_spells_the_advice_as_an_option(model, tmp_path):
    model.save(tmp_path / "m.nearkin")
    (tmp_path / "new.csv").write_text('remark,age,photo\nloud hum,40,"[1,2,3,4,5,6]"\n')
    words = [tmp_path / "m.nearkin", tmp_path / "new.csv", "--row", 1, "--among", "remark = 'x'"]
    assert "--kind remark=words" in " ".join(invoke_nearkin("explain", *words, status=2).stderr.split())


def test_text_that_is_declared_can_be_tested(calls):
    declared = TableClassifier(kinds={"remark": "words"}).fit(*calls)
    (explained,) = declared.explain(ROW | {"photo": np.ones(6)}, among="remark LIKE '%hum%'")
    assert {calls[0]["remark"][row - 1][:8] for row in explained.neighbours["id"]} == {"loud hum"}


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        ([0.5] * 5, "has 5 numbers, but 6 in training. Give whole vectors"),
        ([0.5] * 3, "'photo' has 3 values, but 'remark' has 1.*put the dict in a list"),
        ([1] * 6, "'photo' has 6 values, but 'remark' has 1.*put the dict in a list"),
        ([], "'photo' has 0 values, but 'remark' has 1.*put the dict in a list"),
        ([0.5], "should hold lists of numbers.*put the dict in a list"),
    ],
)
def test_one_row_with_an_odd_vector(model, photo, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(ROW | {"photo": photo})


def test_a_row_from_json_may_have_whole_numbers_and_other_lists(model):
    photo = json.loads("[0, 0.5, 1, -0.25, 0, 2]")
    expected = model.predict_proba(ROW | {"photo": np.array(photo)})
    assert np.array_equal(model.predict_proba(ROW | {"photo": photo}), expected)
    with pytest.raises(InputError, match="'tags' has 2 values, but 'remark' has 1"):
        model.predict(ROW | {"photo": photo, "tags": ["a", "b"]})
    assert np.array_equal(model.predict_proba([ROW | {"photo": photo, "tags": ["a", "b"]}]), expected)


def test_a_short_column_is_named():
    with pytest.raises(InputError, match=r"'a' has 2 values, but 'b' has 3\. Give .* every row\.$"):
        TableClassifier().fit({"a": [1, 2], "b": [1, 2, 3], "c": [4, 5, 6]}, [0, 1, 0])


@pytest.mark.parametrize("method", ["add", "evaluate"])
def test_rows_with_no_answers_are_told_to_bring_them(calls, method):
    model = TableClassifier(3, plain=True).fit({"age": calls[0]["age"], "fault": calls[1]}, "fault")
    with pytest.raises(InputError, match=r"no column 'fault', which the model predicts.*add it"):
        getattr(model, method)({"age": [40]})
