"""What an index adds to memory, over its input: `python -m benchmarks.search_memory`. It needs Linux.

Each case is built and asked 10,000 queries (1,000 from 32 columns up) in a process of its own, once its
kernels are loaded. *Peak* is the growth of the resident high-water mark, less the answers. *Kept* is what
`tracemalloc` counts for a second such index, after a batch and a single query.
"""

import argparse
import ctypes
import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np

import nearkin
from benchmarks.timing import print_table
from benchmarks.workloads import generated


def peak() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def built_and_asked(X, Q, metric, interface):
    if interface == "Index":
        index = nearkin.Index(X, metric)
        return index, index.query(Q, 5), index.query(Q[:1], 5)
    model = nearkin.NearestNeighbors(metric=metric).fit(X)
    return model, model.kneighbors(Q), model.kneighbors(Q[:1])


def measure(kind, columns, megabytes, dtype, metric, interface):
    rows = int(megabytes * 1e6) // (columns * np.dtype(dtype).itemsize)
    X, Q = generated(kind, columns, rows, 10_000 if columns < 32 else 1_000)
    X, Q = ((part * 20 + 128).clip(0, 255) if dtype == "uint8" else part for part in (X, Q))
    X, Q = X.astype(dtype, copy=False), Q.astype(dtype, copy=False)
    for method in ("tree", "bytes", "rotated"):
        nearkin.Index(X[:999], metric, method=method).query(Q[:99])
    built_and_asked(X[:5000], Q[:999], metric, interface)
    ctypes.CDLL(None).malloc_trim(0)  # or the index would grow into memory that was freed above
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    answers = sum(part.nbytes for part in built_and_asked(X, Q, metric, interface)[1])
    highest = peak() - before - answers
    tracemalloc.start()
    _kept = built_and_asked(X, Q[:99], metric, interface)
    return tracemalloc.get_traced_memory()[0] / X.nbytes, highest / X.nbytes


def in_own_process(*case):
    script = f"from benchmarks.search_memory import measure; print(*measure{case!r})"
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    return map(float, printed.stdout.split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, nargs="+", default=[3, 4, 5, 8, 12, 16, 24, 32, 64, 128])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--kinds", nargs="+", default=["normal", "clustered"])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--metric", default="euclidean")
    parser.add_argument("--interface", choices=["Index", "NearestNeighbors"], default="Index")
    options = parser.parse_args()
    cases = product(options.kinds, options.columns, options.megabytes)
    print_table(
        ["Set", "Columns", "Input (MB)", "Kept", "Peak"],
        ((*case, *in_own_process(*case, options.dtype, options.metric, options.interface)) for case in cases),
    )


if __name__ == "__main__":
    main()
