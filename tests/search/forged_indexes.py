"""Loads and searches spoilt index files. It runs as a process of its own, since a failure may be a crash."""

import copy
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from nearkin import Index, InputError, container, load
from nearkin.search.saving.file import INDEX_FILE

ROUNDS = 250
ODD_VALUES = [
    None,
    -1,
    0,
    1,
    33,
    2**40,
    0.0,
    -1.0,
    1e300,
    1e-300,
    True,
    "",
    "cosine",
    "bits",
    "floats",
    [],
    {},
]


def slots(node):
    for key, value in node.items():
        yield node, key
        if isinstance(value, dict):
            yield from slots(value)


def spoil(description, arrays, rng):
    """Change one value or array, most often a position, and say which."""
    if rng.random() < 0.25:
        places = list(slots(description))
        node, key = places[rng.integers(len(places))]
        node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        return f"{key} = {node[key]}"
    name = rng.choice([name for name, array in arrays.items() if array.size])
    array, way = arrays[name].copy(), rng.integers(8)
    cells = array.reshape(-1)
    some = rng.integers(len(cells), size=rng.choice([1, 1, len(cells)]))
    if way < 2:
        cells[some] = cells[rng.integers(len(cells))]
    elif way == 2:
        cells[some] += rng.choice([-1, 1]).astype(cells.dtype)
    elif way == 3:
        cells[some] = np.frombuffer(rng.bytes(len(some) * cells.itemsize), cells.dtype)
    elif way < 6:
        odd = [np.nan, np.inf, -np.inf, -1, 3e38] if cells.dtype.kind == "f" else [-1, 0, 2**31 - 1]
        cells[some] = rng.choice(odd).astype(cells.dtype)
    arrays[name] = array if way < 6 else [array[:-1], array.astype(np.int16)][way - 6]
    return f"{name}, way {way}"


def search_every_way(index, Q):
    where = np.arange(min(index.next_number, 10_000)) % 5 > 0
    for search in (
        lambda: index.query(Q, 3),
        lambda: index.query(Q[:1], 20),
        lambda: index.query(Q, 20, where=where),
        lambda: index.count(Q, 1),
        lambda: index.pairs(0.3),
    ):
        # Forged distances may leave a query too few rows for its slots, which NumPy refuses.
        # Sparse rows may have any width, forged or not, and it refuses the memory for 2**40 columns too.
        with suppress(ValueError, IndexError, MemoryError):
            search()


def count_refused(index, Q, path, rng):
    index.remove([0, 5])
    index.query(k=1)
    index.save(path)
    original, refused = container.read(path, INDEX_FILE)[1:], 0
    for _ in range(ROUNDS):
        description, arrays = copy.deepcopy(original)
        print(spoil(description, arrays, rng), file=sys.stderr, flush=True)
        container.write(path, INDEX_FILE, description, arrays)
        try:
            forged = load(path)
        except InputError:
            refused += 1
        else:
            search_every_way(forged, Q)
    return refused


def main(path):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(size=(1200, 3)), rng.normal(size=(300, 12)) @ rng.normal(size=(12, 12))
    for X, metric, method in (
        (narrow, "euclidean", "tree"),
        (narrow[:200].repeat(2, axis=0), "inner_product", "tree"),
        (narrow[:300], "cosine", "tree"),
        (wide, "euclidean", "bytes"),
        (wide, "euclidean", "rotated"),
        (csr_array(narrow[:50].round()), "manhattan", "auto"),
    ):
        print(count_refused(Index(X, metric, method=method, n_jobs=1), X[:20], path, rng) / ROUNDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
