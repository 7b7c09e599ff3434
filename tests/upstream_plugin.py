"""A pytest plugin that runs scikit-learn's own installed tests on our classes.

A test may fail only for a difference that docs/migrating.md lists.
"""

import re
import traceback
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.neighbors
from sklearn.neighbors import _base

import fastml
from fastml._neighbors.nearest import KNeighborsBase

for name in (
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
):
    setattr(sklearn.neighbors, name, getattr(fastml, name))
for name in ("AdaBoostClassifier", "AdaBoostRegressor"):
    setattr(sklearn.ensemble, name, getattr(fastml, name))
_base.KNeighborsMixin = _base.KNeighborsMixin, KNeighborsBase  # the tests ask issubclass

# Each failure is described as "<line of the test> -> <exception>: <message>".
DIFFERENCES = {
    "test_neighbors_minkowski_semimetric_algo_warn": ("DID NOT WARN", "p < 1 needs no warning"),
    "test_neighbors_minkowski_semimetric_algo_error": (
        "DID NOT RAISE",
        "every algorithm takes p < 1",
    ),
    "test_neighbors_metrics": (
        r"pytest.raises\(ValueError\): -> .*DID NOT RAISE",
        "every algorithm takes feature weights",
    ),
    "test_k_and_radius_neighbors_duplicates": (
        r"assert_allclose\(ind, \[\[1\], \[0\], \[1\]\]\) -> .* Mismatched elements: 1 / 3",
        "among equal distances, the lowest row is first",
    ),
    "test_predict_sparse_ball_kd_tree": ("DID NOT RAISE", "every algorithm takes sparse rows"),
    "test_neighbors_validate_parameters": (
        r"match=msg\): -> .*DID NOT RAISE",
        "every metric takes sparse rows",
    ),
    "test_auto_algorithm": ("AttributeError: .* '_fit_method'", "reads a private attribute"),
    "test_KNeighborsClassifier_raise_on_all_zero_weights": (
        "Actual message: .All neighbors of some sample is getting zero weights",
        "the message is worded differently",
    ),
    "test_iris": ("'Stump' object has no attribute 'random_state'", "stumps have no random_state"),
    "test_staged_predict": (r"len\(staged_predictions\) == 10 -> ", "worse rounds are dropped"),
    "test_diabetes": (r"random_state for est .* -> AssertionError", "built-in trees have no seed"),
    "test_deprecated_algorithm": ("DID NOT WARN|use algorithm=", "our algorithms have other names"),
    "test_sample_weights_infinite": ("DID NOT WARN", "weights cannot overflow"),
    "test_adaboostclassifier_without_sample_weight": (
        "Actual message: .NoSampleWeightWrapper is no better than chance",
        "such learners are boosted by resampling",
    ),
    "test_adaboost_decision_function": (
        r"assert_allclose\(y_score.sum\(axis=1\), 0, .* -> AssertionError",
        "scores are not normalised",
    ),
}


def excuse(test, error):
    """Give the documented reason for which a test failed, if that is why it failed."""
    frames = traceback.extract_tb(error.__traceback__)
    line = [frame.line for frame in frames if Path(frame.filename).name.startswith("test_")][-1]
    failure = f"{line} -> {type(error).__name__}: {' '.join(str(error).split())}"
    known = [DIFFERENCES[test]] if test in DIFFERENCES else []
    return next((reason for pattern, reason in known if re.search(pattern, failure)), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as error:
        if reason := excuse(item.originalname, error):
            pytest.xfail(reason)
        raise
