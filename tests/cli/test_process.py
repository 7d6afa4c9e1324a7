"""How a command ends, and what reaches a terminal: signals, failing streams and control characters."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click
import pytest

import nearkin
from nearkin import output
from tests.commands import invoke_nearkin, run_nearkin, run_python, start_python
from tests.platforms import needs_linux, needs_posix

# The output is synced once it is written in its hidden folder, and just before it is moved into place.
SIGNALLED_WHILE_WRITING = """
import ctypes, os, shutil, signal, sys, time
from nearkin.cli import main
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
def send():
    signal.raise_signal(signal.{name})
def plainly(_):
    send()
def twice(_):
    remove = shutil.rmtree
    shutil.rmtree = lambda *args, **options: (send(), remove(*args, **options))
    send()
def in_a_c_callback(_):
    ctypes.CFUNCTYPE(None)(send)()
    for _ in range(6000):
        time.sleep(0.01)
def turned_into_an_error(_):
    try:
        send()
    except KeyboardInterrupt:
        raise RuntimeError("a library's own word for it") from None
os.fsync = {how}
{before}
main()
"""
WRITING = {
    "predict": "predict {model} {data} -o out.csv",
    "discrim": "discrim {data} --class Species -k 3 --out out.csv",
    "train": "train {data} --target Species --plain --model out.nearkin",
}
PRINTING = {
    "help": "--help",
    "describe": "describe {data}",
    "json": "describe {data} --json",
    "predict": "predict {model} {data}",
    "discrim": "discrim {data} --class Species -k 3 --out -",
}


@pytest.fixture
def words(model_file, fish_file):
    return lambda line: [word.format(model=model_file, data=fish_file) for word in line.split()]


@needs_posix
@pytest.mark.parametrize(
    ("command", "name", "how"),
    [
        ("predict", "SIGHUP", "twice"),
        ("train", "SIGTERM", "plainly"),
        ("discrim", "SIGINT", "twice"),
        ("discrim", "SIGINT", "in_a_c_callback"),
        ("discrim", "SIGTERM", "turned_into_an_error"),
    ],
)
def test_a_signal_leaves_the_earlier_file_and_nothing_else(words, command, name, how):
    line = words(WRITING[command])
    earlier = Path(line[-1])
    earlier.write_text("earlier")
    done = run_python("-c", SIGNALLED_WHILE_WRITING.format(name=name, how=how, before=""), *line)
    assert done.returncode == 128 + getattr(signal, name)
    assert done.stderr.strip() == ("Interrupted." if name == "SIGINT" else "")
    assert (list(Path().iterdir()), earlier.read_text()) == ([earlier], "earlier")


@needs_posix
def test_a_hang_up_is_ignored_under_nohup(words):
    before = "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    script = SIGNALLED_WHILE_WRITING.format(name="SIGHUP", how="plainly", before=before)
    assert run_python("-c", script, *words(WRITING["discrim"])).returncode == 0
    assert len(Path("out.csv").read_text().splitlines()) == 160


@needs_posix
def test_ctrl_c_ends_a_wait_for_input(tmp_path):
    reader, writer = os.pipe()
    with start_python(
        *["-m", "nearkin", "describe", "-"],
        stdin=reader,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not list(tmp_path.glob("*/*")) and process.poll() is None:
                time.sleep(0.02)
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            os.close(writer)
            os.close(reader)
    assert not list(tmp_path.iterdir())


@needs_posix
@pytest.mark.parametrize("command", ["help", "describe", "discrim"])
def test_a_pipe_that_is_no_longer_read_is_quiet(words, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_nearkin(*words(PRINTING[command]), status=141, stdout=writer)
    os.close(writer)
    assert done.stderr == ""


@needs_linux
@pytest.mark.parametrize("command", ["help", "json", "predict"])
def test_a_full_standard_output_is_one_message(words, command):
    with Path("/dev/full").open("w") as full:
        done = run_nearkin(*words(PRINTING[command]), status=2, stdout=full)
    named = "" if command == "help" else "standard output: "
    assert done.stderr == f"Error: {named}No space left on device.\n"


@needs_posix
@pytest.mark.parametrize("command", ["describe", "predict"])
def test_a_closed_standard_output_is_one_message(words, command):
    done = run_nearkin(*words(PRINTING[command]), status=2, preexec_fn=lambda: os.close(1))
    assert done.stderr == "Error: standard output: Bad file descriptor.\n"


@needs_posix
def test_a_file_is_written_with_all_three_streams_closed(words):
    run_nearkin(*words(WRITING["predict"]), preexec_fn=lambda: os.closerange(0, 3))
    assert len(Path("out.csv").read_text().splitlines()) == 160


@needs_linux
def test_notices_that_cannot_be_shown_change_no_exit_code(words):
    with Path("/dev/full").open("w") as full:
        run_nearkin(*words(WRITING["predict"]), stderr=full)
        run_nearkin("describe", "--nonsense", status=2, stderr=full)


def on_a_terminal(*words):
    """All that Python, given these words, sends to a terminal."""
    screen, device = os.openpty()
    shown = b""
    with start_python(*words, stdout=device, stderr=device, env=os.environ | {"NO_COLOR": "1"}) as process:
        os.close(device)
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


@needs_posix
@pytest.mark.parametrize("where", [[], ["-o", "/dev/stdout"]], ids=["standard output", "device"])
def test_a_terminal_gets_a_cells_escape_sequence_as_text_and_a_pipe_gets_it_unchanged(model_file, where):
    Path("new.csv").write_text("Weight,Height,no\x1b[1mte\n500,14,\x1b]0;x\x07\x9b2J\n", "utf-8")
    shown = on_a_terminal("-m", "nearkin", "predict", model_file, "new.csv", *where)
    assert r"500,14,\x1b]0;x\x07\x9b2J,Bream" in shown
    assert "\x1b" not in shown
    assert "\x1b]0;x\x07\x9b2J" in invoke_nearkin("predict", model_file, "new.csv").stdout


def test_no_command_prints_a_control_character():
    raw = "\x1b[2J\x07\x9b"
    rows = "".join(f"{raw}{n},{n % 7},{raw}{'ab'[n % 2]},{raw}{'pq'[n % 7 > 3]}\n" for n in range(30))
    Path("t.csv").write_text(f"id{raw},x{raw},c{raw},y{raw}\n{rows}", "utf-8")
    for status, *line in [
        (0, "describe", "t.csv", "--by", f"y{raw}"),
        (0, "train", "t.csv", "--target", f"y{raw}", "--id", f"id{raw}", "--plain", "--model", "m"),
        (0, "evaluate", "m", "t.csv"),
        (0, "explain", "m", "t.csv"),
        (0, "explain", "m", "t.csv", "--json"),
        (0, "discrim", "t.csv", "--class", f"y{raw}", "--id", f"id{raw}", "-k", 3, "--list"),
        (2, "describe", f"{raw}.csv"),
        (2, "describe", "t.csv", f"{raw}.csv"),
    ]:
        done = invoke_nearkin(*line, status=status)
        shown = done.stdout + done.stderr
        assert not set(shown) & set("\x1b\x07\x9b")
        assert r"\x07\x9b" in shown or r"\u0007\u009b" in shown


@needs_posix
def test_evaluate_shows_progress_on_a_terminal(model_file, fish_file):
    script = """
import tqdm
from nearkin.cli import main
bar = tqdm.tqdm
tqdm.tqdm = lambda **options: bar(**options | {"delay": 0, "mininterval": 0})
main()
"""
    assert "Scoring: 100%" in on_a_terminal("-c", script, "evaluate", model_file, fish_file)


def test_explain_clips_a_long_cell_unless_it_is_asked_for_in_full():
    long = "start" + "x" * 5000 + "end"
    table = {"kind": [long, long, "short", "short"], "size": [1.0, 2.0, 3.0, 4.0]}
    nearkin.TableClassifier(1, plain=True).fit(table, [long, long, "b", "b"]).save("m")
    Path("new.csv").write_text(f"kind,size\n{long},1.2\n")
    clipped = invoke_nearkin("explain", "m", "new.csv").stdout
    assert "predicted startxxx" in clipped
    assert "xxxend" in clipped
    assert clipped.count("x") < 500
    assert invoke_nearkin("explain", "m", "new.csv", "--full").stdout.count("x") >= 3 * 5000


def test_click_is_told_not_to_expand_patterns_on_windows(monkeypatch):
    told = {}
    monkeypatch.setattr(click.Group, "main", lambda _group, **options: told.update(options))
    invoke_nearkin("--help")
    assert told["windows_expand_args"] is False


@needs_posix
@pytest.mark.parametrize(("system", "folder_mode"), [("posix", 0o700), ("nt", 0o755)])
def test_a_new_file_has_ordinary_permissions(monkeypatch, system, folder_mode):
    """On Windows they come from the scratch folder, which Python makes private for the mode 0o700."""
    monkeypatch.setitem(output._SCRATCH_MODES, os.name, output._SCRATCH_MODES[system])
    earlier = os.umask(0o022)
    try:
        with output.whole_file("new.txt") as scratch:
            scratch.write_text("new")
            assert scratch.parent.stat().st_mode & 0o777 == folder_mode
    finally:
        os.umask(earlier)
    assert Path("new.txt").stat().st_mode & 0o777 == 0o644
