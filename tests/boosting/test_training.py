"""Warm starts, early stopping and weights."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from fastml import AdaBoostClassifier, AdaBoostRegressor, KNeighborsClassifier, KNeighborsRegressor

X, Y = make_classification(600, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)
CASES = {
    "stumps": (AdaBoostClassifier(), Y % 2),
    "real": (AdaBoostClassifier(algorithm="real", learning_rate=0.5, max_depth=2), Y % 2),
    "MH": (AdaBoostClassifier(), Y),
    "SAMME": (AdaBoostClassifier(max_depth=3, algorithm="discrete"), Y),
    "weighted learner": (
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2, max_features=2)),
        Y,
    ),
    "resampled learner": (AdaBoostClassifier(KNeighborsClassifier(15)), Y),
    "regressor": (AdaBoostRegressor(), X[:, 0] * X[:, 1]),
    "other regressor": (AdaBoostRegressor(KNeighborsRegressor()), X[:, 0] * X[:, 1]),
}


@pytest.fixture(params=CASES)
def case(request):
    model, y = CASES[request.param]
    return clone(model).set_params(random_state=0), y


def test_a_warm_start_goes_on_as_one_fit_would(case):
    model, y = case
    whole = clone(model).set_params(n_estimators=9).fit(X, y)
    model.set_params(n_estimators=4, warm_start=True).fit(X, y)
    assert len(model.estimators_) == 4
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=9).fit(X, y).fit(X, y)
    assert len(model.estimators_) == model.n_estimators_ == 9
    assert_allclose(model.estimator_errors_, whole.estimator_errors_)
    assert_array_equal(model.predict(X), whole.predict(X))


@pytest.mark.parametrize(
    ("change", "y", "message"),
    [
        ({"n_estimators": 2}, Y, "less than the 3 rounds"),
        ({"algorithm": "discrete"}, Y, 'go on with algorithm="real"'),
        ({"estimator": KNeighborsClassifier()}, Y, "cannot mix"),
        ({}, Y + 1, "same classes"),
    ],
)
def test_a_warm_start_that_is_refused_keeps_the_model(change, y, message):
    model = AdaBoostClassifier(n_estimators=3, warm_start=True).fit(X, Y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).fit(X, y)
    assert_array_equal(model.decision_function(X), before)


def test_a_warm_start_after_a_perfect_tree_adds_more_only_for_new_rows():
    model = AdaBoostClassifier(max_depth=None, warm_start=True).fit(X[:300], Y[:300])
    assert len(model.fit(X[:300], Y[:300])) == 1
    assert model.fit(X, Y).score(X, Y) == 1


def test_early_stopping_ends_where_the_held_out_score_stalls(case):
    model, y = case
    strata = y if is_classifier(model) else None
    kept, held = map(
        np.sort, train_test_split(np.arange(600), test_size=0.2, random_state=0, stratify=strata)
    )
    scores = list(
        clone(model)
        .set_params(n_estimators=40)
        .fit(X[kept], y[kept])
        .staged_score(X[held], y[held])
    )
    model.set_params(n_estimators=500, n_iter_no_change=3, validation_fraction=0.2, tol=0.01).fit(
        X, y
    )
    best = 0
    for stop, score in enumerate(scores):
        best = stop if score > scores[best] + 0.01 else best
        if stop == best + 3:
            break
    assert len(model) == stop + 1 < 40
    assert_allclose(model.validation_score_, scores[: stop + 1])


@pytest.mark.parametrize("scale", [1 / 1797, 1e-5, 1e-300])
def test_small_weights_give_the_model_of_weights_of_one(scale):
    X, y = load_digits(return_X_y=True)
    plain, scaled = (
        AdaBoostClassifier(n_estimators=9).fit(X, y, w) for w in (None, np.full(1797, scale))
    )
    assert_array_equal(scaled.decision_function(X), plain.decision_function(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}, {2: 0}])
def test_class_weights_multiply_the_rows(class_weight, rng):
    y, given = np.where(np.arange(600) < 300, 0, Y), rng.integers(1, 4, 600)
    factors = given.sum() / (3 * np.bincount(y, given))
    if class_weight != "balanced":
        factors = np.array([class_weight.get(c, 1) for c in range(3)])
    ours = AdaBoostClassifier(class_weight=class_weight, max_depth=2).fit(X, y, given)
    expected = AdaBoostClassifier(max_depth=2).fit(X, y, given * factors[y])
    assert_allclose(ours.decision_function(X), expected.decision_function(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"algorithm": "SAMME"}, 'use algorithm="discrete"'),
        ({"algorithm": "SAMME.R"}, 'use algorithm="real"'),
        ({"estimator": DecisionTreeClassifier(), "max_depth": 3}, "set it on the estimator"),
        ({"class_weight": {0: -1}}, "class_weight must be"),
        ({"n_iter_no_change": 2, "validation_fraction": 1e-4}, "needs rows to hold out"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**params).fit(X, Y)
