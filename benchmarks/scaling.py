"""Every command and interface at three sizes, as whole processes: `python -m benchmarks.scaling`.

Each job runs once, with its imports, and its peak memory is the process's. Needs Linux, and kernels in the
cache: a first run with `NEARKIN_COMPILE=wait` puts them there.
"""

import argparse
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import print_table

SIZES = (2_000, 100_000, 1_000_000)
NUMBERS = (
    "import polars as pl; t = pl.read_parquet('t.parquet'); X = t.select('^x.$').to_numpy(); y = t['label']"
)
GAPS = "X = pl.read_csv('gaps.csv').select('^x.$').to_numpy()"
NEW = "import nearkin, polars as pl; new = pl.read_parquet('new.parquet')"
PREDICT = "KNeighborsClassifier(n_jobs=-1).fit(X, y).predict(X[::5] + 0.01)"
OUTLIERS = "LocalOutlierFactor(n_jobs=-1).fit_predict(X)"
SIMILAR = "NearestNeighbors(n_jobs=-1).fit(X).kneighbors()"
BOOSTING = """
from sklearn.ensemble import HistGradientBoostingClassifier
HistGradientBoostingClassifier().fit(t.drop('label', 'amount').cast({'shop': pl.Categorical}), y)
"""
SHARDED = """
import dask.array as da; from dask.distributed import Client; from nearkin.distributed import ShardedIndex
with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ShardedIndex(da.from_array(X, chunks=(len(X) // 2, -1))).query(X[::5] + 0.01, 5)
"""
DESCRIBE = "import pandas; print(pandas.read_csv('t.csv').groupby('label').describe(percentiles=[]))"


class Job(NamedTuple):
    """A command, and the most rows that it can be given in a run of a few minutes."""

    command: list[str]
    most_rows: float = math.inf


def python(*lines: str, most_rows: float = math.inf) -> Job:
    return Job([sys.executable, "-c", "\n".join(lines)], most_rows)


def nearkin(line: str, most_rows: float = math.inf) -> Job:
    return Job([sys.executable, "-m", "nearkin", *shlex.split(line)], most_rows)


# The job that saves each model, which other jobs read.
TRAINING = {
    "label.nearkin": nearkin(
        "train t.csv --target label --ignore amount --model label.nearkin --report r.html"
    ),
    "amount.nearkin": nearkin("train t.csv --target amount --ignore label --model amount.nearkin"),
    "rich.nearkin": nearkin("train rich.parquet --target label --model rich.nearkin"),
}
LABEL, AMOUNT = "nearkin.load('label.nearkin')", "nearkin.load('amount.nearkin')"

JOBS = {
    "`Index`": python(NUMBERS, "import nearkin; nearkin.Index(X).query(X[::5] + 0.01)"),
    "`ShardedIndex` (the client's memory)": python(NUMBERS, SHARDED),
    "`KNeighborsClassifier`": python(NUMBERS, f"import nearkin; nearkin.{PREDICT}"),
    "scikit-learn's `KNeighborsClassifier`": python(NUMBERS, f"import sklearn.neighbors as s; s.{PREDICT}"),
    "`NearestNeighbors`": python(NUMBERS, f"import nearkin; nearkin.{SIMILAR}"),
    "scikit-learn's `NearestNeighbors`": python(
        NUMBERS, f"import sklearn.neighbors as s; s.{SIMILAR}", most_rows=100_000
    ),
    "`LocalOutlierFactor`": python(NUMBERS, f"import nearkin; nearkin.{OUTLIERS}"),
    "scikit-learn's `LocalOutlierFactor`": python(
        NUMBERS, f"import sklearn.neighbors as s; s.{OUTLIERS}", most_rows=100_000
    ),
    "`KNNImputer`": python(
        NUMBERS, GAPS, "import nearkin; nearkin.KNNImputer().fit_transform(X)", most_rows=100_000
    ),
    "scikit-learn's `KNNImputer`": python(
        NUMBERS, GAPS, "import sklearn.impute as s; s.KNNImputer().fit_transform(X)", most_rows=2_000
    ),
    "`TableClassifier.fit`": python(
        NUMBERS, "import nearkin; nearkin.TableClassifier().fit(t.drop('label', 'amount'), y)"
    ),
    "scikit-learn's `HistGradientBoostingClassifier.fit`": python(NUMBERS, BOOSTING),
    "`train --model --report`": TRAINING["label.nearkin"],
    "`train --model`, for a number": TRAINING["amount.nearkin"],
    "`train --model`, with text and vectors": TRAINING["rich.nearkin"],
    "`predict`": nearkin("predict label.nearkin new.csv -o scored.csv"),
    "`predict --coverage --quantiles`": nearkin(
        "predict amount.nearkin new.csv --coverage 0.9 --quantiles 0.1,0.9 -o scored.csv"
    ),
    "`predict`, with text and vectors": nearkin("predict rich.nearkin new-rich.parquet -o scored.parquet"),
    "`TableClassifier.predict_set`": python(NEW, f"{LABEL}.predict_set(new)"),
    "`TableRegressor.predict_interval`": python(NEW, f"{AMOUNT}.predict_interval(new)"),
    "`evaluate --report`": nearkin("evaluate label.nearkin new.csv --report r.html"),
    "`explain`, one row": nearkin("explain label.nearkin new.csv --row 1"),
    "`explain --among`, 100 rows": nearkin("explain label.nearkin new.csv --row 1-100 --among 'x0 > 5'"),
    "`update --add --remove`": nearkin("update label.nearkin --add new.csv --remove 7 -o updated.nearkin"),
    "`warm`": nearkin("warm label.nearkin"),
    "`similar`": nearkin("similar t.csv --ignore label,amount -o similar.parquet"),
    "`outliers`": nearkin("outliers t.csv --ignore label,amount -o outliers.parquet"),
    "`outliers --target`": nearkin(
        "outliers t.csv --target label --ignore amount -o outliers.parquet", most_rows=100_000
    ),
    "`impute`": nearkin("impute gaps.csv -o filled.csv"),
    "`TableNeighbors.similar`, for new rows": python(
        NUMBERS, NEW, "nearkin.TableNeighbors(ignore=['label', 'amount']).fit(t).similar(new)"
    ),
    "`describe --by`": nearkin("describe t.csv --by label"),
    "pandas `groupby().describe()`": python(DESCRIBE),
    "`discrim --crossvalidate`": nearkin("discrim t.csv --class label --var x0-x5 -k 5 --crossvalidate"),
}


def write_tables(folder: Path, rows: int) -> None:
    """Six skewed, correlated numbers, a category and two targets. New tables have a fifth as many rows.

    `gaps.csv` lacks 2% of the cells in three columns. The rich tables have a tenth as many rows as the
    others, with a text of six words and a vector of 64 numbers as well.
    """
    import polars as pl

    rng, count = np.random.default_rng(rows), rows * 6 // 5
    X = (rng.gamma(3, size=(count, 6)) @ (np.eye(6) + 0.3)).round(3)
    shop = rng.zipf(1.5, count) % 12
    score = np.sin(X[:, 0]) + X[:, 1] / X[:, 2] + shop % 3 + rng.normal(0, 0.4, count)
    table = pl.DataFrame(X, schema=[f"x{column}" for column in range(6)]).with_columns(
        shop=np.char.add("shop ", shop.astype(str)),
        label=np.array(["a", "b", "c"])[np.digitize(score, [1.5, 2.7])],
        amount=score.round(3),
    )
    for name, part in (("t", table[:rows]), ("new", table[rows:])):
        part.write_csv(folder / f"{name}.csv")
        part.write_parquet(folder / f"{name}.parquet")

    gaps = [pl.when(pl.Series(rng.random(rows) > 0.02)).then(name) for name in ("x0", "x3", "shop")]
    table[:rows].drop("label", "amount").with_columns(gaps).write_csv(folder / "gaps.csv")

    score = score[: count // 10]
    vocabulary = ["".join(letters) for letters in rng.choice(list("abdeiklmnorstu"), (5000, 6))]
    words = (rng.zipf(1.3, (len(score), 6)) + score.round().astype(int)[:, None] * 7) % len(vocabulary)
    vectors = rng.normal(size=(len(score), 64)) + score[:, None] * rng.normal(0, 0.1, 64)
    rich = table[: len(score)].drop("amount")
    rich = rich.with_columns(
        note=pl.Series([" ".join(vocabulary[word] for word in row) for row in words.tolist()]),
        embedding=vectors.astype(np.float32),
    )
    rich[: rows // 10].write_parquet(folder / "rich.parquet")
    rich[rows // 10 :].write_parquet(folder / "new-rich.parquet")


def cost(job: Job, folder: Path) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(job.command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    with process.stderr:
        errors = process.stderr.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(errors.decode())
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1000:,.0f} MB"


def measure(job: Job, folder: Path, rows: int) -> str:
    """The job's cost, once the tables and any model that it reads have been made."""
    if rows > job.most_rows:
        return "not run"
    if not folder.exists():
        folder.mkdir(parents=True)
        # In a process of its own, as a child's peak memory starts from its parent's.
        script = f"from benchmarks.scaling import *; write_tables(Path({str(folder)!r}), {rows})"
        subprocess.run([sys.executable, "-c", script], check=True)
    for model, training in TRAINING.items():
        if job is not training and model in " ".join(job.command) and not (folder / model).exists():
            cost(training, folder)
    return cost(job, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", metavar="TEXT", help="run the jobs whose names hold any of these"
    )
    parser.add_argument("--rows", nargs="+", type=int, default=SIZES, help="the sizes of table")
    parser.add_argument("--folder", type=Path, help="keep the tables and models here, for the next run")
    chosen = parser.parse_args()
    names = [name for name in JOBS if any(text in name for text in chosen.only or [""])]
    if not names:
        parser.error(f"no job has such a name. They are: {'; '.join(JOBS)}")
    with tempfile.TemporaryDirectory() as scratch:
        root = chosen.folder or Path(scratch)
        lines = (
            [name, *(measure(JOBS[name], root / str(rows), rows) for rows in chosen.rows)] for name in names
        )
        print_table(["Job", *(f"{rows:,} rows" for rows in chosen.rows)], lines)


if __name__ == "__main__":
    main()
