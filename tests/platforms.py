"""Markers for tests that only some systems can run."""

import os
import sys

import pytest

needs_posix = pytest.mark.skipif(
    os.name != "posix", reason="needs fork, signals, a shell, terminals or files as POSIX has them"
)
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices, or its fork")
