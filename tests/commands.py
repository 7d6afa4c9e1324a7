"""Running nearkin from tests: in a process of its own, as users do, or in this one, which is quicker."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from nearkin.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
_CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

# The start of a script, which gives it `in_child(work)`: call `work` in a forked child, which must not hang.
IN_CHILD = """
import os, signal, sys, traceback, warnings
# These scripts ask about odd rows on purpose, and are cautioned.
warnings.filterwarnings("ignore", category=UserWarning, module="__main__")

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run_python(*words, **options):
    """The finished process, with its output as text unless `options` send it elsewhere."""
    return subprocess.run([sys.executable, *map(str, words)], timeout=240, **_CAPTURED | options)


def run_nearkin(*words, status=0, **options):
    """Run a command, which must exit with `status`."""
    done = run_python("-m", "nearkin", *words, **options)
    assert done.returncode == status, done.stderr
    return done


def start_python(*words, **options):
    """A process that is still running, for a test that signals it or feeds it."""
    return subprocess.Popen([sys.executable, *map(str, words)], **_CAPTURED | options)


def invoke_nearkin(*words, status=0, **options):
    """As `run_nearkin`, but in this process. A `status` of None allows any."""
    words = list(map(str, words))
    runner = CliRunner()
    runner.mix_stderr = False  # click 8.1 keeps the two streams apart only if told to
    with patch.object(sys, "argv", ["nearkin", *words]):
        result = runner.invoke(main, words, catch_exceptions=False, **options)
    assert status in (None, result.exit_code), result.stdout + result.stderr
    return result
