"""Short text as a kind of column."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import TableClassifier, TableRegressor, container
from nearkin.errors import InputError
from nearkin.model.persistence import MODEL_FILE
from nearkin.space.projections import Vocabulary
from nearkin.space.terms import letter_groups, words
from tests.commands import IN_CHILD, invoke_nearkin, run_python
from tests.platforms import needs_posix

TOPICS = {
    "bill": ["invoice", "refund", "charged", "payment"],
    "fault": ["broken", "crash", "error", "frozen"],
    "post": ["parcel", "courier", "late", "address"],
}
FILLERS = ["my", "the", "please", "again", "today", "help", "still", "order", "why", "very"]


def secret(number):
    """A word that no other row has."""
    return "".join("qxzjkvwyfb"[int(digit)] for digit in f"{number * 7919 % 10**6:06d}") + "q"


def tickets(n=150, seed=0):
    """`remark` names the `topic`. `sender` is free text that says nothing, and `ref` is an identifier."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(TOPICS), n)
    remarks = [
        " ".join(
            rng.permutation([rng.choice(TOPICS[topic]), *rng.choice(FILLERS, 3), secret(seed * n + row)])
        )
        for row, topic in enumerate(topics)
    ]
    senders = [" ".join(rng.choice(FILLERS, 4)) for _ in topics]
    references = [f"{topic}{row}" for row, topic in enumerate(topics)]
    columns = {"remark": remarks, "sender": senders, "ref": references, "size": rng.normal(size=n)}
    return pl.DataFrame(columns | {"topic": topics})


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(tickets(), "topic")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("words") / "tickets.nearkin"
    model.save(path)
    return path


def test_terms_are_the_words_pairs_and_letter_groups_of_each_text():
    rng = np.random.default_rng(0)
    pieces = ["ab", "Ba", "a", "é", "E", " ", " ", ", ", "\0", "\n", "_", "7"]
    texts = ["".join(rng.choice(np.array(pieces, object), rng.integers(8))) for _ in range(200)]
    folded = [unicodedata.normalize("NFD", text.lower()).replace("\u0301", "") for text in texts]
    split = ["".join(c if c.isalnum() else " " for c in text).split() for text in folded]
    spaced = [" ".join(["", *parts, ""]) for parts in split]
    singles = [(row, word) for row, parts in enumerate(split) for word in parts]
    pairs = [
        (row, tuple(parts[at : at + 2])) for row, parts in enumerate(split) for at in range(len(parts) - 1)
    ]
    groups = [(row, text[at : at + 3]) for row, text in enumerate(spaced) for at in range(len(text) - 2)]
    for found, expected in [(words(texts), singles + pairs), (letter_groups(texts, 3), groups)]:
        rows, terms = zip(*expected, strict=True)
        assert found.rows.tolist() == list(rows)
        hashes = found.hashes.tolist()
        assert len(set(hashes)) == len(set(terms)) == len(set(zip(hashes, terms, strict=True)))


def test_text_is_used_where_it_helps_and_identifiers_never(model):
    kinds = {name: column.kind for name, column in model.columns_.items()}
    assert kinds == {"remark": "words", "sender": "text", "ref": "id", "size": "number"}
    new = tickets(seed=1)
    assert model.score(new.select("remark", "size"), new["topic"]) > 0.95


def test_text_that_does_not_help_changes_nothing():
    table, new = tickets().with_columns(y=pl.col("size") ** 2), tickets(20, seed=1)
    with_text = TableRegressor().fit(table.select("sender", "size", "y"), "y")
    without = TableRegressor().fit(table.select("size", "y"), "y")
    assert np.array_equal(with_text.predict(new), without.predict(new))


def test_text_that_only_repeats_another_column_is_left_out():
    table = tickets().with_columns(y=(pl.col("topic") == "bill") + pl.col("size") / 4).drop("size")
    assert TableRegressor().fit(table, "y").columns_["remark"].kind == "text"


@pytest.mark.parametrize("other", ["noise", "two levels", "weak", "wide"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_telling_text_is_kept_whatever_stands_beside_it(other, n_classes):
    rng, table = np.random.default_rng(0), tickets(90)
    codes = table["topic"].rank("dense").to_numpy().astype(int) % (n_classes or 3)
    others = {
        "noise": {"x": rng.normal(size=90)},
        "two levels": {"x": np.where(codes + rng.normal(size=90) > 0.5, "a", "b")},
        "weak": {"x": codes + 3 * rng.normal(size=90)},
        "wide": {f"x{place}": rng.normal(size=90) for place in range(40)},
    }
    model = (TableClassifier if n_classes else TableRegressor)()
    assert model.fit({"remark": table["remark"]} | others[other], codes).columns_["remark"].kind == "words"


def test_a_small_effect_of_text_is_found_beside_a_large_one_of_a_number():
    table, new = (
        tickets(300, seed).with_columns(y=8 * pl.col("size") + (pl.col("topic") == "bill")) for seed in (0, 1)
    )
    with pytest.warns(UserWarning, match="given away by 'size'"):
        model = TableRegressor().fit(table.drop("topic"), "y")
    assert np.median(np.abs(model.predict(new) - new["y"].to_numpy())) < 0.2


@pytest.mark.parametrize("options", [{"plain": True}, {"scale": "rank"}])
def test_nothing_is_learned_from_text_under_a_fixed_scale(options):
    assert TableClassifier(**options).fit(tickets(), "topic").columns_["remark"].kind == "text"
    asked = TableClassifier(1, kinds={"remark": "words"}, features=["remark"], **options)
    slipped = {"remark": [remark.upper()[1:] for remark in tickets()["remark"]]}
    assert asked.fit(tickets(), "topic").explain(slipped).frame()["row"].to_list() == list(range(150))


@pytest.mark.parametrize("grouped", [False, True])
def test_on_random_labels_the_score_stays_at_the_baseline(grouped):
    rng = np.random.default_rng(0)
    people = np.arange(300) // (5 if grouped else 1)
    remarks = [
        f"{secret(person)} {remark}" for person, remark in zip(people, tickets(300)["sender"], strict=True)
    ]
    labels = rng.integers(2, size=300)[people]
    model = TableClassifier(kinds={"remark": "words"})
    model.fit({"remark": remarks}, labels, groups=people if grouped else None)
    assert model.validate().score < 0.62


def test_words_that_only_name_a_group_do_not_help_on_new_groups():
    rng = np.random.default_rng(0)
    people = np.arange(300) // 5
    remarks = [f"{secret(person)} {secret(1000 + row)}" for row, person in enumerate(people)]
    table, y = {"remark": remarks, "x": rng.normal(size=300)}, rng.normal(size=60)[people]
    assert TableRegressor().fit(table, y).columns_["remark"].kind == "words"
    assert TableRegressor().fit(table, y, groups=people).columns_["remark"].kind == "text"


def test_text_is_learned_under_forward_folds():
    table = tickets(200).with_columns(day=pl.int_range(pl.len()) // 4)
    model = TableClassifier(time_column="day").fit(table, "topic")
    assert model.validate().score > 0.85


def test_the_order_of_rows_and_columns_and_the_batch_change_nothing(model):
    table, new = tickets(), tickets(30, seed=1)
    other = TableClassifier(n_jobs=1).fit(table.reverse().select(table.columns[::-1]), "topic")
    expected = model.predict_proba(new)
    assert np.allclose(other.predict_proba(new), expected, atol=1e-9)
    assert np.array_equal([model.predict_proba(row)[0] for row in new.to_dicts()], expected)


@pytest.mark.filterwarnings("ignore:Column 'remark' (had no gaps|has drifted)")  # these remarks are odd ones
def test_every_route_gives_the_same_answers(model, saved, tmp_path):
    new = tickets(12, seed=1).with_columns(
        pl.Series("remark", ["NA", None, "", "  LATE\tparcel ", "東京", "?", *["refund, now"] * 6])
    )
    expected = model.predict_proba(new)
    assert np.array_equal(expected[[0, 2, 5]], model.predict_proba(new[[0, 2, 5]].with_columns(remark=None)))
    for other in (nearkin.load(saved), pickle.loads(pickle.dumps(model))):
        for table in (pd.DataFrame(new.to_dict(as_series=False)), new.to_dicts()):
            assert np.array_equal(other.predict_proba(table), expected)
    new.write_csv(tmp_path / "new.csv")
    script = (
        "import sys; from nearkin.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "assert not {'sklearn', 'scipy.sparse'} & set(sys.modules)"
    )
    done = run_python("-c", script, "predict", saved, tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(pl.read_csv(tmp_path / "out.csv").select("^probability_.*$").to_numpy(), expected)


@needs_posix
def test_text_is_predicted_after_a_fork(saved):
    script = f"""{IN_CHILD}
import nearkin
model = nearkin.load(sys.argv[1])
def work():
    assert model.predict({{"remark": ["my refund"] * 300, "size": [0.0] * 300}})[0] == "bill"
in_child(work)
"""
    done = run_python("-c", script, saved)
    assert done.returncode == 0, done.stderr


def test_the_file_and_the_report_hold_no_cell_or_rare_word(model, saved, tmp_path):
    wrong = tickets(seed=1).with_columns(pl.col("topic").reverse())
    model.report(tmp_path / "own.html")
    wrong.write_csv(tmp_path / "wrong.csv")
    invoke_nearkin("evaluate", saved, tmp_path / "wrong.csv", "--report", tmp_path / "test.html")
    for path in (saved, tmp_path / "own.html", tmp_path / "test.html"):
        content = path.read_bytes()
        assert not [number for number in range(300) if secret(number).encode() in content]
        assert b"invoice" not in content
    kept = np.concatenate(
        [array for name, array in container.read(saved, MODEL_FILE)[2].items() if "hashes" in name]
    )
    word_hashes = Vocabulary.terms_of(np.array(["invoice", *map(secret, range(150))], object)).hashes[:151]
    assert np.isin(word_hashes.view(np.int64), kept).tolist() == [True] + [False] * 150


@pytest.mark.parametrize("options", [{"kinds": {"remark": "words"}}, {"features": ["remark", "size"]}])
def test_text_that_the_user_names_is_kept(options, tmp_path):
    table = tickets(60)
    TableClassifier(**options).fit(table, "topic").save(tmp_path / "named.nearkin")
    why = nearkin.load(tmp_path / "named.nearkin").explain(tickets(1, seed=1))[0]
    assert why.neighbour_values["remark"].equals(table["remark"].gather(why.neighbours["row"]))


def test_a_loaded_model_validates_explains_evaluates_and_saves_as_before(model, saved, tmp_path):
    loaded, new = nearkin.load(saved), tickets(20, seed=1)
    assert repr(loaded.validate()) == repr(model.validate())
    assert repr(loaded.validate().explain(3)) == repr(model.validate().explain(3))
    assert repr(loaded.explain(new)) == repr(model.explain(new))
    assert loaded.explain(new)[0].reasons.columns[0][:2] == ("remark", new["remark"][0])
    assert loaded.evaluate(new).score == model.evaluate(new).score
    assert loaded.evaluate(tickets()).n_trained_on == 150
    decided = [one.with_decisions(priors="equal").validate() for one in (loaded, model)]
    assert np.array_equal(decided[0].probabilities, decided[1].probabilities)
    loaded.save(tmp_path / "again.nearkin")
    assert (tmp_path / "again.nearkin").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("copies", [1, 20])
def test_text_with_no_words_fits_and_a_gap_is_not_the_word_nan(copies):
    table = pd.DataFrame({"note": ["A 1", "B 2", "", None, np.nan, "nan bread", "!!"] * copies})
    labels = ["a", "b", "gap", "gap", "gap", "bread", "marks"] * copies
    model = TableClassifier(1, kinds={"note": "words"}).fit(table, labels)
    assert model.columns_["note"].missing == 3 * copies
    assert model.predict(table)[:6].tolist() == labels[:6]


def test_the_kind_text_cannot_be_asked_for():
    with pytest.raises(InputError, match=r"cannot be of kind 'text'.*words, vector"):
        TableClassifier(kinds={"remark": "text"}).fit(tickets(), "topic")
