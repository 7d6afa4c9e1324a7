"""scikit-learn's own checks, and its tools."""

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import TableClassifier, TableRegressor
from tests.model.tables import customers, split

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "A weighted row is one of the k; copies are several.",
    "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6.0 runs it on dense-only classes.",
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([TableClassifier(), TableRegressor()], expected_failed_checks=lambda _: EXCEPTIONS)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_on_a_raw_table():
    X, y = split(customers(), "bought")
    search = GridSearchCV(
        TableClassifier(plain=True, ignore=["noise"]), {"n_neighbors": [1, 9]}, cv=2, scoring="roc_auc"
    )
    assert search.fit(X.to_pandas(), y.to_pandas()).best_params_ == {"n_neighbors": 9}
    assert clone(search.best_estimator_).ignore == ["noise"]
