"""Published and reference error rates."""

import numpy as np
import pytest
from sklearn.datasets import make_hastie_10_2
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from fastml import AdaBoostClassifier
from tests.datasets import real

pytestmark = [pytest.mark.slow, pytest.mark.extended]

REAL = {"algorithm": "real"}
SAMME = {"algorithm": "discrete"}
GINI = {"algorithm": "discrete", "criterion": "gini"}


def percent_wrong(data, n_rounds, **params):
    X, y, X_test, y_test = data
    model = AdaBoostClassifier(n_estimators=n_rounds, **params).fit(X, y)
    return 100 * (1 - model.score(X_test, y_test))


@pytest.mark.parametrize(
    ("name", "expected"), [("letter", [17.1, 62.4, 49.3]), ("pendigits", [5.4, 35.3, 33.3])]
)
def test_many_classes(name, expected):
    errors = [percent_wrong(real(name), 200, **params) for params in (REAL, SAMME, GINI)]
    assert errors == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("params", "low", "high"), [(REAL, 5.3, 6.1), (SAMME, 12.2, 13.8), (GINI, 11.0, 12.0)]
)
def test_hastie_10_2(params, low, high):
    samples = (make_hastie_10_2(12000, random_state=seed) for seed in range(5))
    errors = [
        percent_wrong((X[:2000], y[:2000], X[2000:], y[2000:]), 400, **params) for X, y in samples
    ]
    assert low < np.mean(errors) < high


@pytest.mark.parametrize(("n_rounds", "expected"), [(1, 27.6), (100, 15.7)])
def test_sonar(n_rounds, expected):
    X, y, X_test, y_test = real("sonar")
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    scores = cross_val_score(
        AdaBoostClassifier(n_estimators=n_rounds), np.r_[X, X_test], np.r_[y, y_test], cv=folds
    )
    assert 100 * (1 - scores.mean()) == pytest.approx(expected, abs=1.5)


def test_adult_with_its_missing_values():
    data = real("adult")
    assert np.isnan(data[0]).any()
    assert percent_wrong(data, 200) < 15
    assert percent_wrong(data, 200, **REAL) < 13.5


@pytest.mark.parametrize(
    ("name", "depth", "expected"),
    [("letter", 14, 2.75), ("pendigits", 8, 2.46), ("spambase", 4, 3.15), ("adult", 3, 13.52)],
)
def test_trees(name, depth, expected):
    data = [np.nan_to_num(part, nan=-1) for part in real(name)]
    assert percent_wrong(data, 200, max_depth=depth) == pytest.approx(expected, abs=0.5)


def test_a_noise_column_is_less_important_than_marital_status(rng):
    X, y, _, _ = real("adult")
    model = AdaBoostClassifier(n_estimators=500, **REAL).fit(np.c_[X, rng.random(len(X))], y)
    assert model.feature_importances_[-1] < model.feature_importances_[5]


def test_shallow_trees_on_many_classes_use_the_real_algorithm():
    assert percent_wrong(real("pendigits"), 200, max_depth=3) < 3  # SAMME errs on 5.3%
