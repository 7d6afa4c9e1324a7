"""In a forked child, plain cells are scored without polars, and nothing else hangs."""

import pytest

from tests.commands import run_python
from tests.model.test_fork import PRELUDE
from tests.platforms import needs_linux

pytestmark = needs_linux

PARENT_USES_POLARS = """
import numpy as np, pandas as pd, polars as pl, nearkin, nearkin.sas

folder, n, rng = sys.argv[1], 1500, np.random.default_rng(0)
moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**6, n), "min")
table = pd.DataFrame({
    "amount": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
    "rooms": pd.array(rng.choice([1, 2, 3, None], n), "Int64"),
    "town": rng.choice(["Leeds", "York", None], n),
    "size": pd.Categorical(rng.choice(["S", "L"], n), ["S", "L"], ordered=True),
    "member": rng.random(n) < 0.5,
    "day": moments.strftime("%Y-%m-%d"),
    "at": moments,
    "local": moments.tz_localize("Asia/Tokyo"),
})
table.to_csv(folder + "/t.csv", index=False)
y = rng.choice(["a", "b"], n)
fitted = nearkin.TableClassifier(5, plain=True).fit(table[:100], y[:100])
fitted.save(folder + "/m")
expected = fitted.predict_proba(pl.from_pandas(table))
text = pd.read_csv(folder + "/t.csv", dtype=str, keep_default_na=False)
forms = [table, table.to_dict("list"), table.to_dict("records"), table.to_numpy()]
forms += [text, text.to_dict("records")]
frame, unused = pl.from_pandas(table), nearkin.load(folder + "/m")

def score():
    for form in forms:
        assert np.array_equal(unused.predict_proba(form), expected)
        assert np.array_equal(unused.predict(form), fitted.classes_[expected.argmax(axis=1)])

def try_the_rest():
    for call in (
        lambda: nearkin.TableClassifier().fit(table, y),
        lambda: nearkin.read_table(folder + "/t.csv"),
        lambda: nearkin.sas.discrim(table[["amount", "town"]], "town", k=3),
        lambda: nearkin.load(folder + "/m"),
        lambda: unused.predict(frame),
        lambda: unused.predict(table.assign(day="31/01/2024")),
        lambda: unused.predict_table(table),
        lambda: unused.predict_set(table),
        lambda: unused.unusual(table),
        lambda: unused.explain(table)[0],
        lambda: unused.evaluate(table, y),
        lambda: unused.validate(),
        lambda: unused.n_duplicates_,
        lambda: unused.leaks_,
        lambda: unused.save(folder + "/again"),
        lambda: unused.report(folder + "/r.html"),
    ):
        try:
            call()
        except nearkin.InputError as refusal:
            assert "forked" in str(refusal), refusal

in_child(score)
in_child(try_the_rest)
"""

PARENT_ONLY_IMPORTS = """
import polars, nearkin, nearkin.model.table_model

def train():
    with open(sys.argv[1] + "/t.csv", "w") as file:
        file.write("x,y\\n" + "".join(f"{row}.5,{'ab'[row > 150]}\\n" for row in range(300)))
    table = nearkin.read_table(sys.argv[1] + "/t.csv")
    model = nearkin.model.table_model.TableModel.fit(table, "y")
    assert model.evaluate(table).score > 0.9

in_child(train)
"""


@pytest.mark.parametrize("script", [PARENT_USES_POLARS, PARENT_ONLY_IMPORTS], ids=["used", "unused"])
def test_a_forked_child_answers_or_refuses(tmp_path, script):
    done = run_python("-c", PRELUDE + script, tmp_path)
    assert done.returncode == 0, done.stderr
