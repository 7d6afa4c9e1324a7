"""Running work on ordinary threads, in ways that survive fork, nesting, Ctrl-C and the main thread's end.

Other threads only ever help. Work that none of them has started is done by the caller, so it also gets done
where no thread can be started.
"""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Integral
from threading import Event, Lock, RLock, Thread
from typing import Any, Generic, TypeVar, cast

from nearkin.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

FORK_GUARD = RLock()
"""A fork waits for whoever holds this. Hold it around work that takes locks which a child would inherit
locked for ever: importing a module late, or compiling."""


class _Run:
    """What the threads of one `run_all` share."""

    failed = False


_current_run: ContextVar[_Run] = ContextVar("current_run")


@cache
def _cores() -> int:
    with FORK_GUARD:
        try:
            from joblib import cpu_count  # knows about CPU affinity and container quotas
        except RuntimeError:  # it cannot be imported once the main thread has ended
            return os.cpu_count() or 1
        return int(cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    # One pool for all callers, so that searches from many threads do not multiply the helpers.
    return ThreadPoolExecutor(max(_cores() - 1, 1), thread_name_prefix="nearkin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    # The last hook registered is the first to run. `concurrent.futures` has imported `logging`, so a fork
    # waits here before it takes the lock of `logging`, which the guard's holder may need.
    os.register_at_fork(
        before=FORK_GUARD.acquire, after_in_parent=FORK_GUARD.release, after_in_child=FORK_GUARD.release
    )


class Background(Generic[Result]):
    """One call, made by another thread or else by whoever first asks for its result.

    Leaving it as a context manager waits for a call that has begun, and cancels one that has not.
    """

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work: Callable[[], Result] | None = partial(copy_context().run, work)
        self._running = Lock()
        self._thread: tuple[Thread, Event] | None = None  # and what is set when its work has ended
        self._result: Result | None = None
        self._error: BaseException | None = None

    def start(self) -> "Background[Result]":
        """Begin on a thread of its own, if one can be started."""
        ended = Event()

        def run() -> None:
            self._run()
            ended.set()

        thread = Thread(target=run, name="nearkin")
        with suppress(RuntimeError):
            thread.start()
            self._thread = thread, ended
        return self

    def start_in_pool(self) -> "Background[Result]":
        """Begin on the next free thread of the shared pool."""
        try:
            _pool().submit(self._run)
        except RuntimeError:  # Python closes every pool when the main thread ends
            self.start()
        return self

    def result(self) -> Result:
        """Wait for the call, and return what it returned or raise what it raised."""
        if self._thread is not None:
            thread, ended = self._thread
            ended.wait()  # Ctrl-C in `join` would make Python exit without waiting for the thread
            thread.join()
        self._run()
        if self._error is not None:
            raise self._error
        return cast(Result, self._result)

    def __enter__(self) -> "Background[Result]":
        return self

    def __exit__(self, *_: object) -> None:
        with self._running:
            self._work = None

    def _run(self) -> None:
        with self._running:
            work, self._work = self._work, None
            if work is not None:
                try:
                    self._result = work()
                except BaseException as error:
                    self._error = error


def in_background(work: Callable[..., Result], *arguments: Any) -> Background[Result]:
    """Start `work(*arguments)` on a thread of its own."""
    return Background(partial(work, *arguments)).start()


def one_ahead(items: Iterable[Result]) -> Generator[Result, None, None]:
    """The same items, each made in the background while the caller uses the one before.

    Closing the generator waits for the item in the making, so that its source may then be closed.
    """
    source, end = iter(items), object()
    coming = in_background(next, source, end)
    try:
        while (item := coming.result()) is not end:
            coming = in_background(next, source, end)
            yield cast(Result, item)
    finally:
        coming.__exit__()


def check_jobs(n_jobs: int | None) -> int | None:
    """Return `n_jobs` if it is a valid number of threads."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or None or -1 for all cores.")
    return n_jobs


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for. Negative values count back from all cores, as in joblib."""
    if n_jobs is None:
        # joblib and Dask give each worker process its share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(min(int(share), _cores()), 1) if share.isdigit() else _cores()
    if n_jobs == 1:
        return 1
    asked = int(n_jobs)  # a small NumPy integer would overflow in the callers' arithmetic
    return min(asked, _cores()) if asked > 0 else max(_cores() + 1 + asked, 1)


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` items that cover `count` items."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def shrinking_spans(count: int, threads: int, multiple: int, most: int) -> list[slice]:
    """Slices that cover `count` items: large at first, to be few, and then small, to end together."""
    slices, start = [], 0
    while start < count:
        share = (count - start) // (2 * threads) if threads > 1 else count
        size = max(min(share, most) // multiple, 1) * multiple
        slices.append(slice(start, min(start + size, count)))
        start += size
    return slices


def run_all(work: Callable[[Task], object], tasks: Sequence[Task], n_jobs: int | None) -> None:
    """Call `work` on every task, on up to `n_jobs` threads. An error or Ctrl-C starts no more of them.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    """
    if len(tasks) == 1:
        work(tasks[0])
        return
    waiting, run = iter(tasks), _Run()

    def drain() -> None:
        _current_run.set(run)
        try:
            for task in waiting:
                if not run.failed:
                    work(task)
        except BaseException as error:
            if isinstance(error, CancelledError) and run.failed:
                return  # the task that failed raises its own error
            run.failed = True
            raise

    try:
        helpers = [
            Background(drain).start_in_pool() for _ in range(min(thread_count(n_jobs), len(tasks)) - 1)
        ]
        copy_context().run(drain)
        for helper in helpers:
            helper.result()
    finally:
        run.failed = True


def map_all(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """`[work(task) for task in tasks]`, on the caller's thread and up to `threads` - 1 others.

    If several tasks fail, the error raised is the first one's, as it would be on one thread. The shared pool
    is not used, since sizing it loads joblib and NumPy, which reading a file does not need.
    """
    calls = [Background(partial(work, task)) for task in tasks]
    waiting = iter(calls)

    def drain() -> None:
        with suppress(Exception):  # raised again below, in order
            for call in waiting:
                call.result()

    with ExitStack() as helpers:
        try:
            for _ in range(min(threads, len(calls)) - 1):
                helpers.enter_context(in_background(drain))
            drain()
        finally:
            list(waiting)  # after an error or Ctrl-C, the helpers find no more to start
    return [call.result() for call in calls]


def stop_if_failed() -> None:
    """End this task if another in its run has failed. A long task should call it now and then."""
    run = _current_run.get(None)
    if run is not None and run.failed:
        raise CancelledError
