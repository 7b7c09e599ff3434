import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut

from fastml import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)

GRID = {"n_neighbors": [7, 1, 4], "p": [1, 2], "weights": ["uniform", "distance"]}


def on_other_rows(model, X, y):
    return model.score(X + 1, y) + model.n_neighbors


@pytest.mark.parametrize(
    ("classifies", "cv", "scoring"),
    [
        (True, 3, None),
        (True, None, None),
        (True, KFold(3), "accuracy"),
        (True, 3, "f1_macro"),
        (True, 3, "neg_log_loss"),
        (True, 3, on_other_rows),
        (False, 3, None),
        (False, None, "neg_mean_squared_error"),
    ],
)
def test_agreement_with_grid_search(classifies, cv, scoring, rng):
    X = rng.integers(4, size=(45, 3))
    y = (
        np.array(list("abc"))[np.sort(X.sum(axis=1) % 3)]
        if classifies
        else X[:, 0] + rng.normal(size=45)
    )
    kinds = (
        (KNeighborsClassifierCV, KNeighborsClassifier)
        if classifies
        else (KNeighborsRegressorCV, KNeighborsRegressor)
    )
    ours = kinds[0](**GRID, cv=cv, scoring=scoring).fit(X, y)
    theirs = GridSearchCV(kinds[1](), GRID, cv=cv or LeaveOneOut(), scoring=scoring).fit(X, y)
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
    X, y, groups = rng.normal(size=(30, 2)), rng.normal(size=(30, 2)), np.arange(30) % 5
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
def test_bad_grids(params, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**params).fit(np.eye(4), [0, 1, 0, 1])
