"""An index file gives the same answers, is shared rather than copied, and is harmless when damaged."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin import Index, InputError, container, load
from nearkin.arrays import is_shared
from nearkin.search.engines.tree import engine
from nearkin.search.metrics.registry import METRIC_NAMES
from nearkin.search.saving import derived, file
from tests.commands import run_python
from tests.platforms import needs_posix
from tests.search import oracle
from tests.search.checks import assert_same
from tests.search.samples import tree_of

FROZEN = Path(__file__).parent / "index-format-1"
X = np.random.default_rng(0).random((700, 12))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.nearkin"


@pytest.fixture
def no_building(monkeypatch):
    """Call it, and from then on building a tree fails the test."""
    return lambda: monkeypatch.setattr(engine, "build", lambda *_: pytest.fail("a tree was built"))


def saved(index, path):
    index.save(path)
    return load(path, verify=True)


@pytest.mark.parametrize(
    ("metric", "options"),
    [(name, {}) for name in METRIC_NAMES if name not in ("precomputed", "kulczynski1")]
    + [
        ("L1", {"w": [1, 3]}),
        ("minkowski", {"p": np.inf}),
        ("minkowski", {"p": 3, "w": [2.0, 0.0]}),
        ("cosine", {"w": [1, 2]}),
        ("cosine", {"keep_rows": True}),
        ("seuclidean", {"V": [1, 4]}),
        ("mahalanobis", {"V": [[2, 1], [1, 3]]}),
        ("mahalanobis", {"VI": [[2, 1], [1, 3]]}),
    ],
)
def test_every_metric_answers_as_before(metric, options, path):
    rows = X[:90, :2] * (X[:90, 2:4] < [1, 0.7])
    index = Index(rows[:50], metric, **options)
    index.add(rows[50:80])
    index.remove([0, 7, 79])
    expected, loaded = index.query(rows[80:], 9), saved(index, path)
    assert_same(loaded.query(rows[80:], 9), expected)
    assert loaded.add(rows[:2]).tolist() == index.add(rows[:2]).tolist() == [80, 81]
    assert_same(saved(loaded, path).query(k=9), index.query(k=9))


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_precomputed_distances_are_saved(form, path):
    index = Index(form(oracle.distance_matrix(X[:30], X[:30])), "precomputed")
    assert_same(saved(index, path).query(k=3), index.query(k=3))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float16, np.float32])
@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_rows_of_any_type_come_back(dtype, metric, path):
    rows = (X[:40] * 3).round().astype(dtype)
    assert_array_equal(saved(Index(rows, metric), path).rows(), rows)


def test_settings_are_kept(path):
    index = Index(X, "cosine", method="tree", n_jobs=1, recall=0.9)
    index.remove(699)
    loaded = saved(index, path)
    assert (loaded.method, loaded.n_jobs, loaded.recall, loaded.next_number) == ("tree", 1, 0.9, 700)
    assert_same(loaded.query(X, 3), index.query(X, 3))


def test_a_parameter_that_the_caller_changes_later_is_saved_as_it_was(path):
    weights = np.ones(12)
    index = Index(X, w=weights)
    weights[0] = 9
    assert_same(saved(index, path).query(X[:9]), index.query(X[:9]))


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    ("metric", "method"),
    [
        ("euclidean", "tree"),
        ("euclidean", "bytes"),
        ("euclidean", "rotated"),
        ("manhattan", "bytes"),
        ("cosine", "tree"),
        ("inner_product", "tree"),
    ],
)
def test_the_rows_and_the_tree_are_mapped(metric, method, copies, path, no_building):
    index = Index(X.repeat(copies, axis=0), metric, method=method)
    expected = index.query(X[:50] + 0.1)
    index.save(path)
    no_building()
    loaded = load(path)
    assert_same(loaded.query(X[:50] + 0.1), expected)
    assert is_shared(loaded.unique_rows.vectors)


def test_a_large_index_is_saved_with_a_tree_even_before_any_search(path, no_building):
    rows = np.random.default_rng(0).random((700_000, 3))
    Index(rows).save(path)
    no_building()
    loaded = load(path)
    assert is_shared(tree_of(loaded).built.packed.leaves.codes)
    assert_same(loaded.query(rows[:2], 3), oracle.nearest(oracle.distance_matrix(rows, rows[:2]), 3))


def test_a_tree_from_other_code_is_passed_over(path, monkeypatch):
    index = Index(X, method="tree")
    expected = index.query(X[:50] + 0.1)
    index.save(path)
    _, description, arrays = container.read(path, file.INDEX_FILE)
    description["derived"]["code"] = "other"
    container.write(path, file.INDEX_FILE, description, arrays | {"derived/tree/rows": np.zeros(3)})
    assert tree_of(load(path)) is None
    assert_same(load(path).query(X[:50] + 0.1), expected)
    monkeypatch.setattr(derived, "code_hash", lambda: "other")
    with pytest.raises(InputError, match="derived/tree/rows"):
        load(path)


def test_a_removed_row_is_not_in_the_file(path):
    index = Index(X, method="tree")
    index.query(X[:1])
    index.remove(5)
    index.save(path)
    data = path.read_bytes()
    assert [cell.tobytes() in data for cell in (X[4, 0], *X[5])] == [True] + [False] * 12


@needs_posix  # Windows does not let a mapped file be replaced
def test_saving_over_a_mapped_file_leaves_its_readers_as_they_were(path):
    reader = saved(Index(X), path)
    reader.save(path)
    Index(X[:2] + 1).save(path)
    assert_same(reader.query(X[-9:]), oracle.nearest(oracle.distance_matrix(X, X[-9:]), 5))
    assert len(load(path)) == 2


def test_a_function_is_not_saved_and_the_old_file_stays(path):
    Index(X).save(path)
    with pytest.raises(InputError, match="holds no code"):
        Index(X[:5], lambda a, b: 0.0).save(path)
    assert len(load(path)) == len(X)


def test_a_file_that_is_cut_short_or_altered_is_refused(path):
    index = Index(X[:40], method="tree")
    index.query(k=1)
    index.save(path)
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(0, 130, 3), *rng.integers(len(data), size=100), len(data) - 1]:
        altered = data[:place] + bytes([data[place] ^ 1 << rng.integers(8)]) + data[place + 1 :]
        for version in data[:place], altered, data + bytes(1):
            path.write_bytes(version)
            with pytest.raises(InputError, match=r"rows\.nearkin"):
                load(path)


def test_large_rows_are_measured_always_and_summed_on_request(path):
    rows = np.random.default_rng(0).random((12_000, 12))
    Index(rows).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:-8] + np.float64(0.5).tobytes())
    assert load(path).rows()[-1, -1] == 0.5
    with pytest.raises(InputError, match="altered"):
        load(path, verify=True)
    for version, problem in (
        (data[:-8], "cut short"),
        (data[:-8] + np.float64("nan").tobytes(), "NaN at row 11999"),
    ):
        path.write_bytes(version)
        with pytest.raises(InputError, match=problem):
            load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    container.write(path, file.INDEX_FILE._replace(version=99), {}, {})
    with pytest.raises(InputError, match=r"index format 99.*Upgrade"):
        load(path)


def test_a_forged_file_is_refused_or_crashes_nothing(path):
    done = run_python(str(Path(__file__).with_name("forged_indexes.py")), str(path))
    assert done.returncode == 0, done.stderr[-2000:]
    shares_refused = [float(line) for line in done.stdout.split()]
    assert len(shares_refused) == 6
    assert all(0.3 < share < 0.95 for share in shares_refused)


def test_leaves_that_would_read_bounds_which_they_lack_are_refused(path):
    index = Index(X, method="bytes")
    index.query(k=1)
    index.save(path)
    description, arrays = container.read(path, file.INDEX_FILE)[1:]
    description["derived"]["tree"]["leaves"]["balance"] = 0.03
    container.write(path, file.INDEX_FILE, description, arrays)
    with pytest.raises(InputError, match="leaves/balance"):
        load(path)


def test_loading_imports_neither_scikit_learn_nor_polars(path):
    Index(X).save(path)
    script = f"""
import sys, nearkin
nearest = nearkin.load({str(path)!r}).query([[0.0] * 12], 1)[1].item()
print(nearest, {{"sklearn", "polars", "scipy"}} & set(sys.modules))
"""
    assert run_python("-c", script).stdout == f"{(X * X).sum(axis=1).argmin()} set()\n"


def test_the_safetensors_library_reads_the_file(path):
    index = Index(X, method="tree")
    index.query(k=1)
    index.save(path)
    assert_array_equal(safetensors.numpy.load_file(path)["rows"], X)


def frozen_answers():
    """By the name of the index. Later samples have theirs in later files, so that none is written again."""
    files = (json.loads(path.read_text(encoding="utf-8")) for path in FROZEN.glob("answers*.json"))
    return {name: answers for by_name in files for name, answers in by_name.items()}


@pytest.mark.parametrize("name", sorted(path.stem for path in FROZEN.glob("*.nearkin")))
def test_files_of_format_1_give_their_answers(name):
    """The files are never written again. Their answers are SciPy's, with the first query added as a row."""
    index = load(FROZEN / f"{name}.nearkin", verify=True)
    expected = frozen_answers()[name]
    assert (index.row_numbers.tolist(), index.recall) == (expected["row_numbers"], expected["recall"])
    assert index.add(expected["queries"][:1]).tolist() == [expected["next_number"]]
    distances, rows = index.query(expected["queries"], min(len(index), 3))
    assert rows.tolist() == expected["rows"]
    assert_allclose(distances, expected["distances"], rtol=1e-9, atol=1e-12)


def test_a_file_of_format_1_keeps_its_column_names():
    index = load(FROZEN / "named-columns.nearkin")
    queries = pl.DataFrame({"width": [0.5], "height": [-1.0], "größe": [0.25]})
    assert_array_equal(index.query(queries, 3), index.query(queries.to_numpy(), 3))
    with pytest.raises(InputError, match="'größe' where the index has 'height'"):
        index.query(queries.select("width", "größe", "height"), 3)
