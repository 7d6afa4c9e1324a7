import os
import signal
import socket
import warnings
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.distributed import folders
from tests.commands import invoke_nearkin, run_nearkin, run_python
from tests.platforms import needs_posix

FISH = pd.read_csv(Path(__file__).parents[2] / "examples/fish.csv").set_axis(range(1000, 1159))


@pytest.fixture(scope="module")
def model():
    return TableClassifier(3, plain=True).fit(FISH, "Species")


def partitioned(table):
    return dd.from_map(
        lambda rows: table[rows], [slice(0, 1), slice(1, 1), *(slice(n, n + 20) for n in range(1, 159, 20))]
    )


@pytest.mark.usefixtures("client")
@pytest.mark.filterwarnings('ignore:Every set holds "Whitefish"')  # of which there are only six
def test_every_kind_of_prediction_equals_that_on_one_machine(model):
    frame, regressor = partitioned(FISH), TableRegressor(3, plain=True).fit(FISH, "Height")
    for method in (
        model.predict,
        model.predict_proba,
        model.predict_set,
        model.unusual,
        regressor.predict_interval,
    ):
        lazy = method(frame)
        found = lazy.compute()
        assert_array_equal(found.to_numpy(), method(FISH))
        assert found.index.equals(FISH.index)
        assert lazy.npartitions == frame.npartitions
    found = model.predict_table(frame, coverage=0.8).compute()
    with pytest.warns(UserWarning, match="flatter the model"):
        assert pl.from_pandas(found).equals(model.predict_table(FISH, coverage=0.8))
    quantiles = regressor.predict_quantiles(frame, quantiles=[0.1, 0.9]).compute()
    assert list(quantiles) == ["prediction_q0.1", "prediction_q0.9"]
    assert_array_equal(quantiles, regressor.predict_quantiles(FISH, [0.1, 0.9]))


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")  # older Dask's, at this very use
def test_any_scheduler_computes_while_a_client_is_open(model, scheduler):
    found = model.predict(partitioned(FISH)).compute(scheduler=scheduler)
    assert_array_equal(found, model.predict(FISH))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_partitions_of_sorted_rows_are_not_taken_for_drift(model):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*drift")
        model.predict(partitioned(FISH)).compute(scheduler="synchronous")
    with pytest.warns(UserWarning, match="drift"):  # the model itself still judges a table
        model.predict(FISH[1:21])


class Witness:
    """Rides in a model, and notes each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with self.log.open("a") as lines:
            print(os.getpid(), file=lines)


def test_the_model_goes_once_to_each_worker(client, tmp_path):
    model = TableClassifier(3, plain=True).fit(FISH, "Species")
    model.witness = Witness(tmp_path / "log")
    assert len(model.predict(dd.from_pandas(FISH, npartitions=30)).compute()) == len(FISH)
    arrivals = (tmp_path / "log").read_text().split()
    assert len(arrivals) == len(set(arrivals))
    assert set(map(int, arrivals)) <= set(client.run(os.getpid).values())


def kill_worker_once(part, marker):
    if 1100 in part.index and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return part


@needs_posix
def test_nothing_runs_until_asked_and_a_killed_worker_changes_nothing(client, model, tmp_path):
    marker = tmp_path / "killed"
    lazy = model.predict(partitioned(FISH).map_partitions(kill_worker_once, marker, meta=FISH[:0]))
    assert not marker.exists()
    assert_array_equal(lazy.compute(), model.predict(FISH))
    assert marker.exists()
    client.wait_for_workers(2, timeout=120)


@pytest.mark.usefixtures("client")
def test_an_absent_column_is_refused_at_once_and_a_bad_partition_is_named(model):
    with pytest.raises(InputError, match="Height"):
        model.predict(partitioned(FISH.drop(columns="Height")))
    spoiled = FISH.assign(Height=FISH.Height.where(FISH.index != 1025, np.inf))
    with pytest.raises(InputError, match="Partition 3: Row 5: column 'Height'"):
        model.predict(partitioned(spoiled)).compute()


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    """Runs the command beside a saved model and a folder of parts."""
    monkeypatch.chdir(tmp_path)
    model.save("fish.nearkin")
    Path("parts/more").mkdir(parents=True)
    for name, rows in [("a", FISH[:100]), ("empty", FISH[:0]), ("more/a", FISH[100:])]:
        rows.to_parquet(f"parts/{name}.parquet", index=False)
    return partial(invoke_nearkin, "predict", "fish.nearkin")


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("pattern", ["parts/**/*.parquet", "parts"])
def test_the_command_writes_what_one_machine_would_for_each_file(client, predict, pattern):
    parts = files_in("parts")
    for scraps in ["_temporary/0", "more/_delta_log", ".staging"]:
        Path("parts", scraps).mkdir(parents=True)
        FISH.to_parquet(f"parts/{scraps}/left-behind.parquet")
    # In a process of its own, where the fixture's client is not the default one.
    cluster = ["--scheduler", client.scheduler.address]
    result = run_nearkin("predict", "fish.nearkin", pattern, "-o", "out", *cluster, "--coverage", "0.8")
    assert "159 rows" in result.stderr
    assert files_in("out") == parts
    for name in parts:
        predict(f"parts/{name}", "-o", "alone.parquet", "--coverage", "0.8")
        assert pl.read_parquet(f"out/{name}").equals(pl.read_parquet("alone.parquet"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["parts/*.parquet", "-o", "out"], "spoiled.parquet"),
        (["parts/*.parquet", "-o", "parts"], "would replace"),
        (["parts/*.csv", "-o", "out"], "No file matches"),
        (["parts/*.parquet", "-o", "fish.nearkin"], "is a file"),
        (["parts/*.parquet"], "Name a folder"),
    ],
)
def test_a_run_that_fails_says_why_and_writes_nothing(client, predict, words, message):
    Path("parts/spoiled.parquet").write_bytes(b"PAR1 cut short")
    before = sorted(Path().iterdir())
    result = predict(*words, "--scheduler", client.scheduler.address, status=2)
    assert message in " ".join(result.stderr.split())
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("pattern", ["parts/_kept", "parts/_kept/*.parquet", "parts/_k*/*.parquet"])
def test_a_folder_that_is_asked_for_is_scored_whatever_its_name(client, predict, pattern):
    Path("parts/more").rename("parts/_kept")
    assert "59 rows" in predict(pattern, "-o", "out", "--scheduler", client.scheduler.address).stderr
    assert files_in("out") == ["a.parquet"]


def test_an_unreachable_scheduler(predict, monkeypatch):
    monkeypatch.setattr(folders, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = predict(
            "parts", "-o", "out", "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}", status=2
        )
    assert "Cannot reach a Dask scheduler" in result.stderr
    assert not Path("out").exists()


@pytest.mark.usefixtures("predict")
def test_a_missing_extra():
    program = "import sys; sys.modules['distributed'] = None; from nearkin.cli import main; main()"
    words = ["predict", "fish.nearkin", "parts", "-o", "out", "--scheduler", "unused"]
    result = run_python("-c", program, *words)
    assert result.returncode == 2
    assert "dask[array,dataframe,distributed]" in result.stderr
