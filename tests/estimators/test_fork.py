"""In a forked child where polars would hang, the drop-ins and `discrim`'s results work or refuse at once."""

from tests.commands import IN_CHILD, run_python
from tests.platforms import needs_posix

SCRIPT = """
import numpy as np, polars as pl, pytest, nearkin
from nearkin.sas import discrim
table = pl.DataFrame({"a": np.arange(200_000) / 7, "b": np.arange(200_000) % 3})
X, y = table.to_numpy(), table["b"].to_numpy()
model = nearkin.KNeighborsClassifier(1).fit(X[:50], y[:50])
result = discrim(table[:300], "b", k=3)
stage = result.resubstitution
error_rate = stage.error_rate

def check():
    assert model.partial_fit(X[50:90], y[50:90]).predict(X[:90]).tolist() == y[:90].tolist()
    assert stage.error_rate == error_rate
    for call in [
        lambda: nearkin.Index(table),
        lambda: model.predict(table),
        lambda: nearkin.KNNImputer().fit(table),
        lambda: nearkin.KNeighborsRegressor().fit(X, table),
        lambda: repr(result),
        lambda: result.out,
        result.to_dict,
        lambda: stage.percents,
        lambda: stage.posteriors,
    ]:
        with pytest.raises(nearkin.InputError, match="forked"):
            call()

in_child(check)
"""


@needs_posix
def test_calls_that_need_polars_are_refused_and_the_others_work():
    done = run_python("-c", IN_CHILD + SCRIPT)
    assert done.returncode == 0, done.stderr
