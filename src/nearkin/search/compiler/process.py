"""The compiler in a process of its own, where it holds up neither the caller's threads, nor a fork, nor exit.

The process is started when it is first needed. It ends on `stop`, or as soon as its standard input closes,
which is to say however its parent ends.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from nearkin.search.compiler.cache import entry_name
from nearkin.search.compiler.signature import Signature
from nearkin.threads import FORK_GUARD

_SERVE = "from nearkin.search.compiler.process import serve; serve()"

_process: subprocess.Popen[bytes] | None = None


def compile_elsewhere(function: Callable[..., Any], signature: Signature, name: str) -> bytes | None:
    """A kernel's machine code, or None if another process cannot make it. Calls must not overlap.

    It cannot if there is no Python to start, or if importing the kernel there gives other code than here.
    """
    try:
        # Pickled twice, so that the thread that reads requests has nothing to import.
        request = pickle.dumps((function.__module__, function.__qualname__, signature, name))
        return _ask(_process or _start(), pickle.dumps(request))
    except BaseException as error:
        stop()  # an answer that came later would be taken for that of the next request
        if isinstance(error, Exception):
            return None
        raise


def stop() -> None:
    """End the process, if there is one. A call that is waiting for it returns None."""
    global _process
    with FORK_GUARD:
        process, _process = _process, None
        if process is not None:
            with process:  # closes the pipes, and waits
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    global _process
    # In a frozen program or an embedding server, `sys.executable` would start that program again.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        raise FileNotFoundError("There is no Python to start.")
    with FORK_GUARD:
        _process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE],
            bufsize=0,  # a buffered pipe has a lock, which a forked child could inherit held
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=Path(__file__).parent,  # Numba fails in a folder that has been deleted, as by a deployment
            env=os.environ | {"PYTHONPATH": os.pathsep.join(_import_folders())},
            start_new_session=True,  # Ctrl-C is for the parent to act on
        )
        return _process


def _import_folders() -> Iterator[str]:
    """`sys.path`, made absolute. A relative entry leads nowhere once the working folder is deleted."""
    for entry in sys.path:
        with suppress(FileNotFoundError):
            yield str(Path(entry).absolute())


def _ask(process: subprocess.Popen[bytes], request: bytes) -> bytes | None:
    assert process.stdin is not None
    assert process.stdout is not None
    while request:
        request = request[process.stdin.write(request) :]
    with open(process.stdout.fileno(), "rb", closefd=False) as answers:
        code: bytes | None = pickle.load(answers)
    return code


def _disown() -> None:
    """In a forked child, let go of the parent's pipes: they would keep its compiler alive after it."""
    global _process
    if _process is not None:
        for pipe in filter(None, (_process.stdin, _process.stdout)):
            pipe.close()
        _process.returncode = 0  # it is not this process's to wait for
    _process = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def serve() -> None:
    """The compiler's process: answer each request on standard input with machine code, or with None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever else is printed must not be taken for an answer
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    while True:
        pickle.dump(_answer(requests.get()), answers)
        answers.flush()


def _answer(request: bytes) -> bytes | None:
    with suppress(Exception):  # the caller then compiles for itself, and so meets the error
        module, qualified_name, signature, name = pickle.loads(request)
        function = getattr(import_module(module), qualified_name).__wrapped__
        if entry_name(function, signature) == name:
            from nearkin.search.compiler.codegen.compile import compile_kernel

            return compile_kernel(function, signature, name)
    return None
