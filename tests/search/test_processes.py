"""Threads, fork, Ctrl-C, and what a process loads."""

import os
import signal
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearkin import Index, threads
from tests.commands import run_python, start_python
from tests.platforms import needs_posix

PRELUDE = """
import os, sys, threading
import numpy as np
from nearkin import Index
X = np.random.default_rng(0).random((6000, 5))
"""


def words(script):
    return "-c", PRELUDE + textwrap.dedent(script)


def run(script, **variables):
    done = run_python(*words(script), env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_small_jobs_load_nothing_heavy_until_they_add_up():
    loaded = run("""
        index = Index(X[:500])
        index.query(X[:100]), index.query(k=3), Index(X[:200].round(), "manhattan").query(k=2)
        print(any(name in sys.modules for name in ("llvmlite", "scipy", "sklearn", "polars")))
        for _ in range(10_000):
            index.query(X[:1])
        print("llvmlite" in sys.modules)
    """)
    assert loaded == ["False", "True"]


def test_one_job_starts_no_thread():
    assert run("Index(X, method='tree', n_jobs=1).query(X); print(threading.active_count())") == ["1"]


def test_a_worker_process_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, -1, -2, 3, 99, -99)] == [8, 8, 7, 3, 8, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [threads.thread_count(n) for n in (None, 4)] == [2, 4]


@needs_posix
def test_a_forked_child_searches_on_its_own_threads():
    outcome = run("""
        index = Index(X, method="tree", n_jobs=2)
        expected, before = index.query(X)[1], threading.active_count()
        if os.fork() == 0:
            same = (index.query(X)[1] == expected).all()
            os._exit(0 if same and threading.active_count() == before else 1)
        print(os.wait()[1])
    """)
    assert outcome == ["0"]


def test_many_threads_share_one_index():
    X = np.random.default_rng(0).integers(0, 30, (5000, 3))
    index = Index(X, method="tree")
    batches = [X[start : start + size] for start in range(40) for size in (1, 7, 900)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(index.query, batches))
    expected = Index(X, method="scan").query(X[:940])[1]
    for number, (_, rows) in enumerate(found):
        assert_array_equal(rows, expected[number // 3 :][: len(rows)])


@needs_posix
def test_ctrl_c_ends_a_search_that_would_take_hours():
    script = """
        X = np.random.default_rng(0).random((1_000_000, 24))
        def started(found):
            print(flush=True)
            return found.lengths
        Index(X, method="tree").reduce(started, k=1)
    """
    with start_python(*words(script)) as search:
        search.stdout.readline()
        search.send_signal(signal.SIGINT)
        printed, errors = search.communicate()
    assert "KeyboardInterrupt" in errors
    assert printed.count("\n") < 50  # blocks answered after the signal, out of 15,000


@pytest.mark.parametrize(
    ("method", "metric"), [("scan", "euclidean"), ("scan", "canberra"), ("tree", "cosine")]
)
def test_memory_does_not_grow_as_rows_times_queries(method, metric):
    X = np.random.default_rng(0).random((4000, 4))
    Index(X[:50], metric, method=method).query(X[:50])
    tracemalloc.start()
    Index(X, metric, method=method, n_jobs=2).query(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 8 / 6


def test_a_warm_cache_needs_no_numba():
    script = """
        found = [Index(X, method=method).query(X[:99])[1] for method in ("tree", "scan")]
        print((found[0] == found[1]).all(), "llvmlite" in sys.modules, "numba" in sys.modules)
    """
    run(script)
    assert run(script) == ["True", "True", "False"]


def test_a_thread_that_outlives_the_main_thread_searches():
    outcome = run("""
        index = Index(X, method="tree", n_jobs=2)
        expected = index.query(X)[1]
        def late():
            threading.main_thread().join()
            print((index.query(X)[1] == expected).all())
        threading.Thread(target=late).start()
    """)
    assert outcome == ["True"]


@pytest.mark.parametrize("when", ["threading.Thread(target=late).start()", "atexit.register(late)"])
def test_the_first_search_may_come_after_the_main_thread_has_ended(when):
    outcome = run(f"""
        import atexit
        def late():
            if threading.current_thread() is not threading.main_thread():
                threading.main_thread().join()
            for metric in ("euclidean", "hamming"):
                found = Index(X, metric, method="tree").query(X[:200], 1)[1]
                print(found.ravel().tolist() == list(range(200)))
        {when}
    """)
    assert outcome == ["True", "True"]


@needs_posix
@pytest.mark.parametrize(("metric", "module"), [("hamming", "scipy.spatial._"), ("euclidean", "joblib.")])
def test_a_child_forked_while_another_thread_imports_for_its_search(metric, module):
    outcome = run(f"""
        import signal
        importing = threading.Event()
        def notice(event, given):
            if event == "import" and given[0].startswith("{module}"):
                importing.set()
        def search():
            return Index(X, "{metric}", method="scan").query(X[:200], 1)[1][-1, 0]
        sys.addaudithook(notice)
        threading.Thread(target=search).start()
        importing.wait()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(int(search() != 199))
        print(os.wait()[1])
    """)
    assert outcome == ["0"]


@pytest.mark.parametrize("job", ["tree", "duplicates", "sparse"])
@pytest.mark.parametrize("obstacle", ["switched off", "broken"])
def test_numpy_answers_if_nothing_can_be_compiled(job, obstacle, tmp_path):
    script = f"""
        import warnings
        from nearkin.search.compiler import loading
        from tests.search import oracle
        loading._SECONDS_WITHOUT_KERNELS = 0
        sys.path.insert(0, {str(tmp_path)!r})
        rows = X = X[:900].round(0 if "{job}" == "duplicates" else 3)
        if "{job}" == "sparse":
            from scipy.sparse import csr_array
            rows = csr_array(X)
        with warnings.catch_warnings(record=True, action="default") as warned:
            found = [Index(rows, method=method).query(rows[:50], 3)[1] for method in ("tree", "auto")]
        expected = oracle.nearest(oracle.distance_matrix(X, X[:50]), 3)[1]
        print(all((each == expected).all() for each in found), len(warned))
    """
    (tmp_path / "numba.py").write_text("raise ImportError('a broken install')")
    off = obstacle == "switched off"
    outcome = run(script, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DISABLE_JIT=str(int(off)))
    assert outcome == ["True", "0" if off else "1"]
