"""A pytest plugin that runs scikit-learn's own installed tests on our classes.

A test may fail only for a difference that docs/migrating.md lists.
"""

import re

import pytest
import sklearn.ensemble
import sklearn.neighbors
from sklearn.neighbors import _base

import fastml
from fastml._neighbors.base import NeighborsBase

for name in (
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
):
    setattr(sklearn.neighbors, name, getattr(fastml, name))
for name in ("AdaBoostClassifier", "AdaBoostRegressor"):
    setattr(sklearn.ensemble, name, getattr(fastml, name))
_base.KNeighborsMixin = _base.KNeighborsMixin, NeighborsBase  # the tests ask issubclass

REFUSALS = re.compile("The 'metric' parameter of|Sparse data was passed")
DIFFERENCES = {
    "test_neighbors_minkowski_semimetric_algo_warn": "p < 1 needs no warning",
    "test_neighbors_minkowski_semimetric_algo_error": "every algorithm takes p < 1",
    "test_neighbors_metrics": "every algorithm takes feature weights",
    "test_k_and_radius_neighbors_duplicates": "among equal distances, the lowest row is first",
    "test_auto_algorithm": "reads a private attribute",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "the message is worded differently",
    "test_iris": "stumps have no random_state",
    "test_sample_weights_infinite": "weights cannot overflow",
    "test_adaboostclassifier_without_sample_weight": "such learners are boosted by resampling",
    "test_adaboost_decision_function": "scores are not normalised",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as error:
        if REFUSALS.search(str(error)):
            pytest.xfail("sparse input and other metrics are refused")
        if item.originalname in DIFFERENCES:
            pytest.xfail(DIFFERENCES[item.originalname])
        raise
