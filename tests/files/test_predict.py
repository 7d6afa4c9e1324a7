"""`nearkin predict`, and the frame that every command runs in."""

import csv
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin import InputError, read_table
from nearkin.cli import COMMANDS, main, options
from nearkin.files import delimited
from nearkin.model import batch as scoring
from nearkin.model.persistence import load_model
from tests.commands import invoke_nearkin, run_python
from tests.platforms import needs_posix

NEARKIN = [sys.executable, "-m", "nearkin"]


def run(*words, **more):
    return invoke_nearkin(*words, status=None, **more)


def said(result):
    return " ".join(result.stderr.split())


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Big fish are from Namibia. The training file has day-first dates, and `absent` for one gap."""
    folder = tmp_path_factory.mktemp("model")
    lines = [
        f"{row:03},{'absent' if row == 5 else 1000 + 100 * row},{'NA' if row > 14 else 'DE'},"
        f"{row % 28 + 1}/02/2024,{'big' if row > 14 else 'small'}"
        for row in range(30)
    ]
    (folder / "train.csv").write_text("\n".join(["id,weight,country,seen,size", *lines]))
    options = ["--target", "size", "--id", "id", "--missing", "absent", "--plain", "-k", 3]
    assert run("train", folder / "train.csv", *options, "--model", folder / "m.nearkin").exit_code == 0
    return folder / "m.nearkin"


NEW = (
    ",ID,Country ,seen,weight,note\n"
    '0,007, NA,1/2/2024,"3,500",=1+1\n'
    '1,1234567890123456789,DE,02/02/2024,1100.0,"a,\n""b"""\n'
    "2,-5,de,03/02/2024,absent,NA\n"
)


def test_cells_pass_through_while_the_model_sees_values(model):
    result = run("predict", model, "-", input=NEW)
    output, expected = rows(result.stdout), rows(NEW.replace("=1+1", "'=1+1"))
    assert [row[:6] for row in output] == expected
    assert output[0][6:] == ["prediction", "probability_big", "probability_small"]
    assert [row[6] for row in output[1:]] == ["big", "small", "small"]
    assert "Escaped 1 cell" in said(result)

    clean = {
        "weight": [3500, 1100, None],
        "country": ["NA", "DE", "DE"],
        "seen": [f"2024-02-0{day}" for day in "123"],
    }
    assert np.array_equal(
        np.array(output[1:])[:, 7:].astype(float), load_model(model).predict(clean).estimates
    )


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_each_format_holds_the_same_rows(model, tmp_path, suffix):
    data, output = model.with_name("train.csv"), tmp_path / f"out.{suffix}"
    assert run("predict", model, data, "-o", output, "--coverage", 0.8, "--unusual").exit_code == 0
    table = read_table(data, missing="absent")
    scored = read_table(output, missing="absent", like=table)
    assert scored[:, :5].cast(table.schema).equals(table)
    assert scored.columns[-2:] == ["prediction_set", "unusual"]
    assert (scored["prediction"] == table["size"]).mean() > 0.9


@pytest.mark.parametrize("where", [[], ["--where", "weight > AVG(weight) AND size = 'BIG'"]])
def test_no_batch_size_changes_the_output(model, tmp_path, monkeypatch, where):
    header, *lines = model.with_name("train.csv").read_text().splitlines()
    (data := tmp_path / "new.csv").write_text("\n".join([header, *lines * 12]))
    whole = run("predict", model, data, *where)
    monkeypatch.setattr(delimited, "BLOCK", 1500)
    monkeypatch.setattr(scoring, "_CELLS", 500)
    batched = run("predict", model, data, *where)
    assert len(rows(whole.stdout)) == 1 + 12 * (15 if where else 30)
    assert (batched.stdout, batched.stderr) == (whole.stdout, whole.stderr)


@pytest.mark.parametrize("line", ["001,3500,NA,5/2/2024", "001,3500,NA,5/2/2024,small"])
def test_a_file_with_no_header_is_matched_by_position(model, line):
    header, row = rows(run("predict", model, "-", input=line).stdout)
    assert (header[:4], row[-3]) == (["id", "weight", "country", "seen"], "big")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_no_rows_give_a_header(model, tmp_path, suffix):
    run("predict", model, "-", "-o", tmp_path / f"out.{suffix}", input="weight,country,seen\n")
    assert read_table(tmp_path / f"out.{suffix}").shape == (0, 6)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_unnamed_index_survives_each_format(model, tmp_path, suffix):
    run("predict", model, "-", "-o", tmp_path / f"out.{suffix}", input=NEW)
    again = rows(run("predict", model, tmp_path / f"out.{suffix}").stdout)
    assert [row[:2] for row in again] == [row[:2] for row in rows(NEW)]
    assert read_table(tmp_path / f"out.{suffix}", text="weight", dates="dmy").columns[0] == "ID"


def test_a_parquet_file_keeps_its_types(model, tmp_path):
    table = pl.DataFrame(
        {"weight": pl.Series([3500], dtype=pl.Float32), "country": "NA", "seen": "2024-02-01"}
    )
    table = table.with_columns(zip=pl.lit("12345"), tags=pl.lit([1, 2]))
    table.write_parquet(tmp_path / "in.parquet")
    run("predict", model, tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    scored = pl.read_parquet(tmp_path / "out.parquet")[:, :5]
    assert (scored.schema, scored.rows()) == (table.schema, table.rows())


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("weight,seen\n1,2024-01-01\n", [], "standard input: The table lacks 1 column"),
        (NEW.replace("1100.0", "n k"), [], "line 3: column 'weight' held numbers in training"),
        (NEW.replace("1100.0", "n k"), [], "pass --missing 'n k'"),
        ("", [], "is empty"),
        (NEW, ["--where", "wieght > 1"], "Did you mean 'weight'?"),
        (NEW, ["--separator", "ab"], "--separator ab will not do"),
        (NEW, ["--lines", "x"], "give a range"),
        (NEW, ["--coverage", "90"], "--coverage"),
        (NEW, ["--coverage", "nan"], "overage"),
        (NEW, ["-o", "out.docx"], "End its name with .csv"),
        (NEW, ["-o", "absent/out.csv"], "no folder absent"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(model, tmp_path, monkeypatch, text, words, cause):
    monkeypatch.chdir(tmp_path)
    result = run("predict", model, "-", "-o", "out.csv", *words, input=text)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert cause in said(result)


@pytest.mark.parametrize("link", [None, os.link, pytest.param(os.symlink, marks=needs_posix)])
def test_an_output_that_is_an_input_is_refused(model, tmp_path, link):
    (data := tmp_path / "new.csv").write_text(NEW)
    output = tmp_path / ".." / tmp_path.name / "new.csv"
    if link:
        link(data, output := tmp_path / "other.csv")
    result = run("predict", model, data, "-o", output)
    assert (result.exit_code, data.read_text()) == (2, NEW)
    assert "is also an input" in said(result)


def test_two_outputs_cannot_share_a_name(tmp_path):
    with pytest.raises(InputError, match="another output"):
        options.check_outputs([tmp_path / "a.csv", f"{tmp_path}/./a.csv"], [])


def test_typed_names_are_matched_however_they_are_spelled():
    names = ["Weight", "Größe", "Size, in cm"]
    assert options.columns([" weight ,size, in cm", "GRO\u0308SSE,Weight,"], names, "--features") == [
        "Weight", "Size, in cm", "Größe"
    ]  # fmt: skip
    with pytest.raises(InputError, match=r"--target: .* Did you mean 'Weight'"):
        options.column("Wieght", names, "--target")


def test_a_column_that_is_not_used_is_no_reason_to_refuse():
    text = "a,b,when\n" + "".join(f"{row},{row % 2},01/02/2024\n" for row in range(5))
    assert "--dates dmy" in said(run("describe", "-", input=text))
    assert run("describe", "-", "--ignore", "When", input=text).exit_code == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_place_in_the_manual(command):
    result = run(command, "--help")
    assert (result.exit_code, command in run("--help").stdout) == (0, True)
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    named = [
        name for option in main.get_command(None, command).params for name in option.opts if name[0] == "-"
    ]
    assert [name for name in named if f"`{name}" not in manual] == []


def imported(*words):
    done = run_python("-X", "importtime", "-m", "nearkin", *words)
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_and_small_jobs_import_nothing_heavy(model):
    assert not imported("--help") & {"numpy", "polars"}
    modules = imported("predict", model, model.with_name("train.csv"))
    assert modules & {"polars", "sklearn", "numba", "pandas", "matplotlib"} == {"polars"}


def test_reading_a_large_file_loads_no_numpy(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1.5,x\n" * 30_000)
    script = "import sys, nearkin; nearkin.read_table(sys.argv[1]); print('numpy' in sys.modules)"
    assert run_python("-c", script, tmp_path / "t.csv").stdout.strip() == "False"


@needs_posix
def test_a_closed_pipe_is_quiet(model):
    reader, writer = os.pipe()
    os.close(reader)
    words = [*NEARKIN, "predict", model, model.with_name("train.csv")]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@needs_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind(model, tmp_path, number):
    (output := tmp_path / "out.csv").write_text("earlier")
    with subprocess.Popen(
        [*NEARKIN, "predict", model, "-", "-o", output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob("nearkin-*/table")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        process.stdin.close()  # in a shell, the signal also ends the command that feeds the pipe
        assert (process.wait(), b"Traceback" in process.stderr.read()) == (128 + number, False)
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "earlier")
