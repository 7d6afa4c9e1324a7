"""Whitening gives the same bits in its kernel and in NumPy, and on any number of threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin import Index
from nearkin.search.kernels import products


@pytest.mark.parametrize(("count", "width"), [(1, 1), (5000, 1), (701, 3), (1, 70), (43, 37)])
def test_an_ordered_product_is_the_plain_sum(count, width, monkeypatch):
    Index([[2.0]], method="tree").query([[1.0]], 1)  # with kernels loaded, even a small job uses them
    rng = np.random.default_rng(0)
    rows, matrix = rng.normal(size=(count, width)), rng.normal(size=(width, width))
    expected = sum(rows[:, term, None] * matrix[term] for term in range(width))
    assert_array_equal(products.ordered_product(rows, matrix), expected)
    monkeypatch.setattr(products, "_KERNEL_FROM_TERMS", np.inf)
    assert_array_equal(products.ordered_product(rows, matrix), expected)


def test_mahalanobis_gives_the_same_bits_on_any_number_of_threads():
    X = np.random.default_rng(1).normal(size=(9000, 130))
    answers = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            answers.append(Index(X, "mahalanobis", n_jobs=threads, method="scan").query(X[:3] + 1, 4))
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {
                threads
            }
    assert_array_equal(*answers)
    expected = cdist(X[:1] + 1, X[answers[0][1][0]], "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    assert_allclose(answers[0][0][:1], expected, rtol=1e-11)
