"""The estimators that choose k, p and the weights by cross-validation."""

from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_score,
)

from fastml import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:.* are copies of another row")

GRID = {"n_neighbors": [7, 1, 4], "p": [1, 2], "weights": ["uniform", "distance"]}


def score_on_other_rows(model, X, y):
    return model.score(X + 1, y) + model.n_neighbors


@pytest.mark.parametrize(
    ("classifies", "cv", "scoring"),
    [
        (True, 3, None),
        (True, None, None),
        (True, KFold(3), "accuracy"),
        (True, 3, "f1_macro"),
        (True, 3, "neg_log_loss"),
        (True, 3, score_on_other_rows),
        (False, 3, None),
        (False, None, "neg_mean_squared_error"),
    ],
)
def test_agreement_with_grid_search(classifies, cv, scoring, rng):
    X = rng.integers(4, size=(45, 3))
    if classifies:
        y = np.array(list("abc"))[np.sort(X.sum(axis=1) % 3)]
        ours = KNeighborsClassifierCV(**GRID, cv=cv, scoring=scoring)
        model = KNeighborsClassifier()
    else:
        y = X[:, 0] + rng.normal(size=45)
        ours = KNeighborsRegressorCV(**GRID, cv=cv, scoring=scoring)
        model = KNeighborsRegressor()
    ours.fit(X, y)
    theirs = GridSearchCV(model, GRID, cv=cv or LeaveOneOut(), scoring=scoring).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    if cv:
        assert_array_equal(
            ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"]
        )


def test_groups_reach_the_splitter(rng):
    X = rng.normal(size=(30, 2))
    y = rng.normal(size=(30, 2))
    groups = np.arange(30) % 5
    ours = KNeighborsRegressorCV([1, 3], cv=GroupKFold(3)).fit(X, y, groups)
    theirs = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 3]}, cv=GroupKFold(3)).fit(
        X, y, groups=groups
    )
    assert_allclose(ours.cv_results_["split2_test_score"], theirs.cv_results_["split2_test_score"])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": [4]}, "only 3 rows"),
        ({"n_neighbors": []}, "at least one"),
        ({"p": [0]}, "'p'"),
    ],
)
def test_a_bad_grid_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**params).fit(np.eye(4), [0, 1, 0, 1])


def score_on_a_copy(model, X, y):
    return model.score(X.copy(), y)


def score_on_a_list(model, X, y):
    return model.score(X.tolist(), y)


def score_by_deeper_lists(model, X, y):
    return np.mean(y[model.kneighbors(X, 3)[1][:, 0]] == y)


@pytest.mark.parametrize("scoring", [score_on_a_copy, score_on_a_list, score_by_deeper_lists])
def test_no_row_finds_itself_whatever_object_holds_it(scoring, rng):
    X = rng.normal(size=(400, 3))
    y = rng.integers(2, size=400)
    distances = naive.minkowski(X, X) + np.diag(np.full(400, np.inf))
    expected = np.mean(y[distances.argmin(axis=1)] == y)
    assert KNeighborsClassifierCV([1], scoring=scoring).fit(X, y).best_score_ == expected < 0.6


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: model.score(X[::2], y[::2]),
        lambda model, X, y: model.score(X[::-1], y[::-1]),
        lambda model, X, y: model.score(X.astype(np.float32), y),
    ],
    ids=["subset", "reordered", "rounded"],
)
def test_leave_one_out_refuses_a_scorer_that_changes_the_rows(scoring, rng):
    X = rng.normal(size=(40, 3))
    y = rng.integers(2, size=40)
    with pytest.raises(ValueError, match="which training row to leave out"):
        KNeighborsClassifierCV([1], scoring=scoring).fit(X, y)


def test_groups_are_routed_to_a_splitter_that_asks(rng):
    X = rng.normal(size=(60, 2))
    y = rng.normal(size=60)
    groups = np.arange(60) % 6
    ours = KNeighborsRegressorCV([1, 3], cv=GroupKFold(2))
    theirs = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 3]}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        score = partial(cross_val_score, X=X, y=y, params={"groups": groups})
        assert_allclose(score(ours, cv=GroupKFold(3)), score(theirs, cv=GroupKFold(3)))


def test_a_scorer_may_ask_for_indices_alone(rng):
    def scoring(model, X, y):
        return np.mean(model.kneighbors(X, return_distance=False)[:, 0] == np.arange(len(X)))

    X = rng.normal(size=(30, 2))
    assert KNeighborsRegressorCV([1], scoring=scoring).fit(X, X[:, 0]).best_score_ == 0


@pytest.mark.parametrize("k", [1, 3, 8])
@pytest.mark.parametrize("group_size", [1, 4, 70])
def test_leave_one_out_with_a_class_weight_of_zero(group_size, k, rng):
    """Only six rows have a vote, so most rows must look past their k nearest."""
    X = rng.integers(6, size=(140, 2))
    y = np.zeros(140, int)
    y[::24] = [1, 2, 1, 2, 2, 1]
    groups = np.arange(140) // group_size
    params = {"class_weight": {0: 0, 1: 1, 2: 1}}

    expected = np.empty((140, 3))
    for train, test in LeaveOneGroupOut().split(X, groups=groups):
        model = KNeighborsClassifier(k, **params).fit(X[train], y[train])
        expected[test] = model.predict_proba(X[test])

    def largest_error(model, X, y):
        return np.abs(model.predict_proba(X) - expected).max()

    given = None if group_size == 1 else groups
    assert (
        KNeighborsClassifierCV([k], scoring=largest_error, **params).fit(X, y, given).best_score_
        < 1e-12
    )
    hits = expected.argmax(axis=1) == y
    assert KNeighborsClassifierCV([k], **params).fit(X, y, given).best_score_ == hits[y > 0].mean()
