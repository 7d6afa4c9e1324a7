"""Compiled code runs only if it is the right code, whatever happens to the cache or to the process."""

import os
import signal
import textwrap
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from nearkin.search.compiler import kernel, loading, with_steps
from nearkin.search.compiler.simd import pointers
from tests.commands import run_python
from tests.platforms import needs_posix

# The factor comes from another module, and reaches the kernel through a method and a step.
KERNELS = """
from typing import NamedTuple
from factors import FACTOR
from nearkin.search.compiler import kernel, step, with_steps

@step
def scaled(value):
    return value * FACTOR

@with_steps
class Shift(NamedTuple):
    by: int

    def apply(self, value):
        return scaled(value) + self.by

@kernel
def last(values, shift) -> int:
    return shift.apply(values[len(values) - 1])
"""
PRELUDE = """
import os, signal, sys, threading
import numpy as np
import sample
def call(dtype="i8"):
    print(sample.last(np.arange(6, dtype=dtype), sample.Shift(1)), flush=True)
started = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and started.append(given))
def report():
    print("compiled" if started or "numba" in sys.modules else "loaded")
"""


class Project:
    """A small kernel's source and a cache of its own, for one process after another."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache" / "nearkin"
        (folder / "sample.py").write_text(KERNELS)
        (folder / "factors.py").write_text("FACTOR = 2")

    def start(self, script, **variables):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(self.cache.parent)} | variables
        words = "-B", "-c", PRELUDE + textwrap.dedent(script)
        return run_python(*words, cwd=self.folder, env=variables)

    def run(self, script="call(); report()", **variables):
        done = self.start(script, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_an_entry_runs_only_if_it_is_whole_and_under_its_own_name(project):
    both = "call('i8'); call('f4'); report()"
    assert project.run(both) == ["11", "11", "compiled"]
    assert project.run(both) == ["11", "11", "loaded"]
    first, second = project.cache.iterdir()
    sound = first.read_bytes()
    second.write_bytes(sound)
    first.write_bytes(sound[:200] + bytes(200) + sound[400:])
    assert project.run(both) == ["11", "11", "compiled"]
    assert project.run(both) == ["11", "11", "loaded"]
    assert sorted(project.cache.iterdir()) == sorted([first, second])


def test_a_changed_constant_or_cpu_has_an_entry_of_its_own(project):
    assert project.run() == ["11", "compiled"]
    assert project.run("sample.FACTOR = 3; call(); sample.FACTOR = 2; call('f4')") == ["16", "16"]
    assert project.run("call(); report(); call('f4')") == ["11", "loaded", "11"]
    assert project.run(NUMBA_CPU_NAME="generic") == ["11", "compiled"]
    (project.folder / "factors.py").write_text("FACTOR = 3")
    assert project.run() == ["16", "loaded"]


@needs_posix
def test_a_kill_while_writing_a_race_and_an_edited_step(project):
    killed = project.start("""
        sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), signal.SIGKILL))
        call()
    """)
    assert killed.returncode == -signal.SIGKILL
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(project.run, ["call()"] * 2)) == [["11"], ["11"]]
    assert project.run() == ["11", "loaded"]
    (project.folder / "sample.py").write_text(KERNELS.replace("value * FACTOR", "value + FACTOR"))
    assert project.run() == ["8", "compiled"]


@needs_posix
def test_a_full_disk_and_a_folder_that_cannot_be_made(project):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); call()"
    assert project.run(full, PYTHONDONTWRITEBYTECODE="1") == ["11"]  # Python would save cut-off bytecode
    assert list(project.cache.iterdir()) == []
    assert project.run("call()", NUMBA_CACHE_DIR=str(project.folder / "factors.py")) == ["11"]


@needs_posix
def test_the_default_folder_is_the_users(project):
    home = project.folder / "home"
    assert project.run("call()", NUMBA_CACHE_DIR="", XDG_CACHE_HOME="", HOME=str(home)) == ["11"]
    assert len(list(home.rglob("nearkin/last_*"))) == 1


@needs_posix
@pytest.mark.parametrize(("name", "last_words"), [("SIGINT", "KeyboardInterrupt"), ("SIGTERM", "stopped")])
def test_a_signal_is_not_lost_inside_one_of_llvms_callbacks(project, name, last_words):
    done = project.start(f"""
        import llvmlite.binding as llvm
        sys.frozen = True  # so that it compiles in this process
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
        set_hooks, unsent = llvm.ExecutionEngine.set_object_cache, [signal.{name}]
        def signalling(engine, emitted, lookup):
            def hook(*given):
                if unsent:
                    signal.pthread_kill(threading.main_thread().ident, unsent.pop())
                return emitted(*given)
            set_hooks(engine, hook, lookup)
        llvm.ExecutionEngine.set_object_cache = signalling
        call()
    """)
    assert done.returncode in (1, -signal.SIGINT)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("", last_words)


@needs_posix
@pytest.mark.parametrize("in_this_process", [False, True])
def test_a_child_forked_while_another_thread_compiles(project, in_this_process):
    printed = project.run(f"""
        sys.frozen, compiling = {in_this_process}, threading.Event()
        def begun(event, given):
            if event == "subprocess.Popen" or (event == "import" and given[0] == "numba"):
                compiling.set()
        sys.addaudithook(begun)
        threading.Thread(target=sample.last, args=(np.arange(6), sample.Shift(1))).start()
        compiling.wait()
        if (child := os.fork()) == 0:
            signal.alarm(100)
            call("i8"), call("f4")
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """)
    assert printed == ["11", "11", "0"]


@with_steps
class Scale(NamedTuple):
    factor: float
    negate: bool

    def root(self, value):
        return -value * self.factor if self.negate else value * self.factor


@kernel
def scale_all(values, scale, count) -> tuple[int, int]:
    cells = pointers(values)
    for at in range(count):
        cells[at] = scale.root(cells[at])
    return values.ndim, values.size


def test_each_call_runs_the_code_for_its_own_types():
    for _ in range(2):
        for values in (np.ones(3), np.ones(3, "f4"), np.ones((3, 1))):
            for count in (2, np.int8(2)):
                assert scale_all(copy := values.copy(), Scale(1.5, True), count) == (values.ndim, 3)
                assert copy.ravel().tolist() == [-1.5, -1.5, 1]
    with pytest.raises(TypeError, match="C-contiguous"):
        scale_all(np.ones(6)[::2], Scale(1.5, True), 2)
    with pytest.raises(OverflowError):
        scale_all(np.ones(3), Scale(1.5, True), 2**70)


def test_a_kernel_that_could_raise_is_refused(monkeypatch):
    @kernel
    def strides(step) -> int:
        return len(range(0, 9, step))

    monkeypatch.setattr(loading, "_failed", False)
    with pytest.warns(RuntimeWarning, match="nor raise"), pytest.raises(loading.KernelsUnavailable):
        strides(2)


def test_other_code_keeps_its_named_tuple_fields(monkeypatch, tmp_path):
    from numba import njit

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # so that this process compiles a method `root`
    scale_all(np.ones(1, "i2"), Scale(1.0, False), 1)
    assert njit(lambda tree: tree.root + 1)(namedtuple("Tree", "root")(2)) == 3
