"""AdaBoost's probabilities, and what it costs to calibrate them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax
from sklearn.datasets import load_iris, make_hastie_10_2
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from fastml import AdaBoostClassifier, BiasVariance
from tests.datasets import real


@pytest.mark.parametrize("depth", [1, 3, 14])
@pytest.mark.parametrize("name", ["sonar", "spambase", "pendigits", "letter", "adult"])
@pytest.mark.slow
@pytest.mark.extended
def test_the_loss_is_near_that_of_the_best_temperature(name, depth):
    X, y, X_test, y_test = real(name)
    model = AdaBoostClassifier(max_depth=depth).fit(X, y)
    scores = model.decision_function(X_test)
    codes = np.searchsorted(model.classes_, y_test)
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    best = min(
        -log_softmax(scores / t, axis=1)[np.arange(len(codes)), codes].mean()
        for t in np.geomspace(0.3, 1000, 50)
    )
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.25 * best + 0.05


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(max_depth=2)])
@pytest.mark.parametrize("n_copies", [1, 5])
def test_pure_noise_gives_the_base_rate(learner, n_copies, rng):
    X = rng.random((2100, 50))
    y = rng.integers(2, size=2100)
    rows = np.arange(100).repeat(n_copies)
    model = AdaBoostClassifier(learner, random_state=0)
    model.fit(X[rows], y[rows], groups=None if learner is None else rows)
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.75


def test_only_the_probabilities_change_and_the_largest_is_the_prediction(rng):
    X, y = load_iris(return_X_y=True)
    queries = rng.uniform(0, 8, (2000, 4))
    params = {"max_depth": 2, "n_estimators": 200}
    uncalibrated = AdaBoostClassifier(**params, calibrate=False).fit(X, y)
    model = AdaBoostClassifier(**params).fit(X, y)
    on_sparse_rows = AdaBoostClassifier(**params).fit(sparse.csr_array(X), y)
    assert uncalibrated.temperature_ == 1 < model.temperature_ == on_sparse_rows.temperature_
    assert_array_equal(model.decision_function(queries), uncalibrated.decision_function(queries))
    for each in uncalibrated, model:
        assert_array_equal(each.predict_proba(queries).argmax(axis=1), each.predict(queries))
        assert_allclose(each.predict_proba(queries).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("depth", "params", "n_fits"), [(1, {}, 1), (8, {}, 2), (8, {"n_iter_no_change": 3}, 1)]
)
def test_how_many_fits_it_takes(depth, params, n_fits, monkeypatch):
    fits = []
    fit = AdaBoostClassifier._fit

    def counting_fit(model, *args):
        fits.append(model)
        fit(model, *args)

    monkeypatch.setattr(AdaBoostClassifier, "_fit", counting_fit)
    X, y = make_hastie_10_2(10_000, random_state=0)
    model = AdaBoostClassifier(max_depth=depth, n_estimators=20, algorithm="real", **params)
    model.fit(X, np.where(np.arange(10_000) % 7, y, -y))
    assert len(fits) == n_fits


def test_bias_variance_does_not_spend_time_on_a_temperature(monkeypatch):
    calls = []
    monkeypatch.setattr(AdaBoostClassifier, "_learn_temperature", lambda *args: calls.append(args))
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=3, n_iter_no_change=2, random_state=0)
    BiasVariance(model, n_rounds=2, random_state=0).fit(X, y)
    assert not calls
    model.fit(X, y)
    assert len(calls) == 1
