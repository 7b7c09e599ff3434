"""Equal rows: finding them, and what they do to a cross-validated score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold

from fastml import KNeighborsClassifierCV, KNeighborsRegressorCV
from fastml._equal_rows import distinct_rows
from fastml._neighbors.cv import CopiesWarning


def with_text(X):
    return pd.DataFrame({"number": X[:, 0], "text": [f"{value + 0}" for value in X[:, 1]]})


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.longdouble, sparse.csc_array, with_text]
)
def test_equal_rows_share_a_code(form, rng):
    X = rng.choice([0.0, -0.0, 1.0, np.nan, -np.nan], size=(60, 2))
    is_equal = (np.nan_to_num(X, nan=9)[:, None] == np.nan_to_num(X, nan=9)).all(axis=2)
    first_rows, codes = distinct_rows(form(X))
    assert_array_equal(codes[:, None] == codes, is_equal)
    assert_array_equal(first_rows[codes], is_equal.argmax(axis=1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cv", [None, KFold(5, shuffle=True, random_state=0)])
def test_copies_get_a_warning_with_the_score_without_them(cv, form, rng):
    X = np.tile(rng.normal(size=(500, 4)), (2, 1))
    y = np.tile(rng.integers(2, size=500), 2)
    with pytest.warns(CopiesWarning, match="500 of the 1,000 rows") as caught:
        model = KNeighborsClassifierCV(cv=cv).fit(form(X), y)
    assert model.best_params_["n_neighbors"] == 1

    distances = cdist(X, X)
    distances[distances == 0] = np.inf
    folds = cv.split(X) if cv else [(np.arange(1000), np.arange(1000))]
    scores = [
        np.mean(y[train][distances[np.ix_(test, train)].argmin(axis=1)] == y[test])
        for train, test in folds
    ]
    assert caught[0].message.score == pytest.approx(np.mean(scores))
    assert f"{np.mean(scores):.4g} with no copy" in str(caught[0].message)
    assert caught[0].filename == __file__


def test_a_loss_that_copies_bring_to_zero_gets_the_warning_too(rng):
    X = np.tile(rng.normal(size=(50, 2)), (2, 1))
    with pytest.warns(CopiesWarning):
        KNeighborsRegressorCV(scoring="neg_mean_squared_error").fit(X, np.tile(rng.random(50), 2))


@pytest.mark.filterwarnings("error")
def test_copies_that_do_no_harm_get_no_warning(rng):
    X = np.tile(rng.normal(size=(100, 2)), (2, 1))
    y = np.tile(rng.integers(2, size=100), 2)
    groups = np.unique(X, axis=0, return_inverse=True)[1]
    assert KNeighborsClassifierCV().fit(X, y, groups).best_score_ < 0.7
    assert KNeighborsClassifierCV().fit(X + 50 * y[:, None], y).best_score_ == 1
    assert KNeighborsClassifierCV().fit(np.zeros((9, 2)), [0] * 9).best_score_ == 1
