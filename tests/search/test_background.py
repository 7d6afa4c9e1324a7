"""No request waits for the compiler, and the compiler outlives nobody."""

import os
import signal
import textwrap
import time

import psutil
import pytest

from tests.commands import run_python, start_python
from tests.platforms import needs_posix

pytestmark = needs_posix

KERNEL = """
from nearkin.search.compiler import kernel

@kernel
def last(values) -> int:
    return values[len(values) - 1]
"""
PRELUDE = """
import os, sys, time, numpy as np, psutil
from nearkin.search.compiler import KernelsUnavailable, background
import sample
def ask():
    try:
        return sample.last(np.arange(6))
    except KernelsUnavailable:
        return "not-yet"
def settle():
    while background.any_pending():
        time.sleep(0.01)
def compiler():
    while not (children := psutil.Process().children()):
        time.sleep(0.01)
    return children[0].pid
"""


@pytest.fixture
def options(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    return {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NEARKIN_COMPILE": ""}}


def words(script):
    return "-c", PRELUDE + textwrap.dedent(script)


def run(script, options):
    done = run_python(*words(script), **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_scan_answers_until_the_tree_is_ready(options):
    printed = run(
        """
        import nearkin
        X = np.random.default_rng(0).normal(size=(50_000, 3))
        index, right = nearkin.Index(X), nearkin.Index(X, method="scan").query(X[:10] + 0.1)
        same = lambda: np.array_equal(index.query(X[:10] + 0.1), right)
        while not background.any_pending():
            assert same()
        print(same(), background.any_pending())
        settle()
        from nearkin.search.engines.scan import Scan
        Scan.search = None
        print(same(), np.array_equal(index.query(X[:1] + 0.1)[1], right[1][:1]), "numba" in sys.modules)
        """,
        options,
    )
    assert printed == ["True", "True", "True", "True", "False"]


def test_short_scripts_exit_at_once_and_still_warm_the_cache(options, tmp_path):
    for _ in range(2):
        answer, pid = run("print(ask(), compiler())", options)
        assert answer == "not-yet"
        assert has_ended(int(pid))
        assert not list(tmp_path.glob("nearkin/last_*"))
    assert run("print(ask())", options) == ["not-yet"]
    assert run("print(ask(), psutil.Process().children())", options) == ["5", "[]"]


def test_an_idle_compiler_ends_and_a_forked_child_gets_its_own(options):
    printed = run(
        """
        print(ask(), flush=True)
        first = compiler()
        if (child := os.fork()) == 0:
            ask(), settle()
            print(ask(), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
        settle()
        print(ask())
        while psutil.pid_exists(first):
            time.sleep(0.05)
        """,
        options,
    )
    assert printed == ["not-yet", "5", "0", "5"]


def test_the_compiler_ends_with_a_killed_parent_whose_child_lives_on(options):
    script = """
        ask()
        pid = compiler()
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(pid, flush=True)
        time.sleep(100)
    """
    with start_python(*words(script), stdin=-1, **options) as parent:
        pid = int(parent.stdout.readline())
        parent.send_signal(signal.SIGKILL)
        for _ in range(600):
            if has_ended(pid):
                break
            time.sleep(0.1)
        assert has_ended(pid)


def test_waiting_on_request(options):
    options["env"]["NEARKIN_COMPILE"] = "sometimes"
    assert "Set it to wait or background" in run_python(*words("ask()"), **options).stderr
    options["env"]["NEARKIN_COMPILE"] = "wait"
    assert run("print(ask())", options) == ["5"]


@pytest.mark.parametrize(
    ("method", "n_queries", "waits"), [("auto", 100, False), ("auto", 30_000, True), ("tree", 1, True)]
)
def test_a_large_batch_or_a_forced_method_waits(options, method, n_queries, waits):
    script = f"""
        import nearkin
        from nearkin.search.compiler import loading
        def note(variant):
            print(loading.waits_for_kernels(), flush=True)
            os._exit(0)
        loading._load = note
        X = np.random.default_rng(0).normal(size=(200_000, 3))
        nearkin.Index(X, method={method!r}).query(X[:{n_queries}])
    """
    assert run(script, options) == [str(waits)]


def test_compiling_after_the_working_folder_is_deleted(options, tmp_path):
    options["env"] |= {
        "NEARKIN_COMPILE": "wait",
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep),
    }
    script = "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); print(ask(), 'numba' in sys.modules)"
    assert run(script, options) == ["5", "False"]
