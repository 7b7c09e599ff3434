"""Warm starts, early stopping and weights."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastml import AdaBoostClassifier, AdaBoostRegressor, KNeighborsClassifier, KNeighborsRegressor
from fastml._boosting import regressor
from tests.datasets import real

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


def test_a_warm_start_equals_one_longer_fit(case):
    model, y = case
    whole = clone(model).set_params(n_estimators=9).fit(X, y)
    model.set_params(n_estimators=4, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=9).fit(X, y).fit(X, y)
    assert len(model.estimators_) == model.n_estimators_ == len(whole) > 2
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


def least_log_loss(scores, y):
    """Try 400 temperatures from 1 up."""
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    log_proba = log_softmax(scores / np.geomspace(1, 1000, 400)[:, None, None], axis=2)
    return -log_proba[:, np.arange(len(y)), y].mean(axis=1).max()


def scores_kept_by_early_stopping(scores, patience, tol):
    """Apply the stopping rule to the scores of a fit that was not stopped."""
    last_improvement = 0
    seen = []
    for number, score in enumerate(scores):
        seen.append(score)
        if score > scores[last_improvement] + tol:
            last_improvement = number
        if number - last_improvement == patience:
            break
    last_best = np.flatnonzero(seen == np.max(seen))[-1]
    return seen[: last_best + 1]


@pytest.mark.parametrize("patience", [3, 12])
@pytest.mark.slow
def test_early_stopping_keeps_the_round_of_least_loss(case, patience):
    model, y = case
    validation = {"X_val": X[400:], "y_val": y[400:]}
    model.set_params(n_estimators=60, n_iter_no_change=patience, tol=0.005)
    scores = model.fit(X[:400], y[:400], **validation).validation_score_
    assert len(scores) == len(model) == len(model.estimator_weights_)
    if is_classifier(model):
        losses = [least_log_loss(each, y[400:]) for each in model.staged_decision_function(X[400:])]
        assert_allclose(-scores, losses, atol=0.005)
    else:
        assert_allclose(scores, list(model.staged_score(X[400:], y[400:])))
    unstopped = clone(model).set_params(n_iter_no_change=None).fit(X[:400], y[:400], **validation)
    expected = scores_kept_by_early_stopping(unstopped.validation_score_, patience, tol=0.005)
    assert_allclose(scores, expected)


def test_a_flat_accuracy_does_not_stop_slow_learning():
    X, y, X_test, y_test = real("adult")
    model = AdaBoostClassifier(n_estimators=1000, learning_rate=0.1, n_iter_no_change=10)
    assert model.fit(X, y).score(X_test, y_test) > 0.855


def test_early_stopping_does_work_in_proportion_to_the_rounds(monkeypatch):
    cells = []
    running_medians = regressor.running_medians

    def counting_medians(predictions, *args):
        cells.append(predictions.size)
        return running_medians(predictions, *args)

    monkeypatch.setattr(regressor, "running_medians", counting_medians)
    model = AdaBoostRegressor(n_estimators=300, n_iter_no_change=300, learning_rate=0.05)
    model.fit(X, X[:, 0] * X[:, 1])
    assert 300 * 55 < sum(cells) < 7 * 300 * 60


def test_a_warm_start_keeps_its_split_even_as_rows_are_added(rng):
    rows = rng.random((3000, 5))
    random_labels = rng.integers(2, size=3000)
    model = AdaBoostClassifier(max_depth=12, n_estimators=5, n_iter_no_change=50, warm_start=True)
    model.set_params(random_state=np.random.RandomState(0)).fit(rows[:2500], random_labels[:2500])
    model.set_params(n_estimators=20, validation_fraction=0.3).fit(rows, random_labels)
    assert model.validation_score_.max() < -0.67  # only rows it trained on could beat chance
    without_validation = AdaBoostClassifier(n_estimators=2, warm_start=True).fit(
        rows, random_labels
    )
    with pytest.raises(ValueError, match="Pass X_val"):
        without_validation.set_params(n_estimators=5, n_iter_no_change=2).fit(rows, random_labels)


@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize("groups", [None, np.arange(600) // 30])
def test_a_rare_class_is_never_held_out_whole(n_rare, groups):
    y = np.r_[Y[:-n_rare], [3] * n_rare]
    for seed in range(5):
        model = AdaBoostClassifier(n_iter_no_change=2, validation_fraction=0.6, random_state=seed)
        assert model.fit(X, y, groups=groups).predict_proba(X[-1:])[0, 3] > 0


@pytest.mark.parametrize("absent", [[0], [1], [0, 2]])
@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(max_depth=2)])
def test_a_class_that_weighs_nothing_stays_with_probability_0(absent, learner):
    kept = ~np.isin(Y, absent)
    trained = np.setdiff1d(range(3), absent)
    model = AdaBoostClassifier(learner, n_estimators=5, random_state=0)
    without = clone(model)
    probabilities = model.fit(X, Y, kept).predict_proba(X)
    assert model.classes_.tolist() == [0, 1, 2]
    assert_array_equal(probabilities[:, absent], 0)
    assert_allclose(probabilities[:, trained], without.fit(X[kept], Y[kept]).predict_proba(X))
    assert_array_equal(model.decision_function(X).argmax(axis=1), without.predict(X))


def test_bagging_on_a_rare_class():
    y = np.where(X[:, 0] > np.sort(X[:, 0])[-3], 1, Y % 2 * 2)
    bag = BaggingClassifier(AdaBoostClassifier(calibrate=False), 20, random_state=0).fit(X, y)
    assert roc_auc_score(y == 1, bag.predict_proba(X)[:, 1]) > 0.99


@pytest.mark.parametrize("name", ["age", "capital loss", "prices with outliers"])
def test_the_regressor_is_no_worse_than_one_tree(name):
    X, y, X_test, y_test = real("diamonds" if name == "prices with outliers" else "adult")
    if name == "prices with outliers":
        y = y * np.where(np.arange(len(y)) < 40, 10.0, 1)
    else:
        column = 0 if name == "age" else 11
        y = X[:, column]
        y_test = X_test[:, column]
        X = np.delete(X, column, axis=1)
        X_test = np.delete(X_test, column, axis=1)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y)
    assert AdaBoostRegressor().fit(X, y).score(X_test, y_test) > tree.score(X_test, y_test) - 0.005


def test_a_tree_that_memorises_the_rows_is_still_boosted():
    y = X[:, 0] * X[:, 1] + X[:, 2]
    one, many = (
        AdaBoostRegressor(max_depth=None, n_estimators=n).fit(X[:400], y[:400]) for n in (1, 50)
    )
    assert many.score(X[400:], y[400:]) > one.score(X[400:], y[400:]) + 0.05


@pytest.mark.parametrize("scale", [1e-200, 1e155])
def test_the_unit_of_the_targets_changes_nothing(scale):
    y = X[:, 0] * X[:, 1]
    model = AdaBoostRegressor(n_iter_no_change=5)
    plain, scaled = (clone(model).fit(X, y * factor) for factor in (1, scale))
    assert_allclose(scaled.validation_score_, plain.validation_score_)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


def test_rounds_that_are_not_fitted_take_no_memory():
    model = AdaBoostClassifier(n_estimators=10**12).fit([[0], [1]], [0, 1])
    assert model.estimator_weights_.shape == (1,)


@pytest.mark.parametrize("scale", [1 / 1797, 1e-5, 1e-300])
def test_small_weights_give_the_model_of_weights_of_one(scale):
    X, y = load_digits(return_X_y=True)
    plain, scaled = (
        AdaBoostClassifier(n_estimators=9).fit(X, y, w) for w in (None, np.full(1797, scale))
    )
    assert_array_equal(scaled.decision_function(X), plain.decision_function(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}, {2: 0}])
def test_class_weights_multiply_the_rows(class_weight, rng):
    y = np.where(np.arange(600) < 300, 0, Y)
    sample_weight = rng.integers(1, 4, 600)
    factors = sample_weight.sum() / (3 * np.bincount(y, sample_weight))
    if class_weight != "balanced":
        factors = np.array([class_weight.get(c, 1) for c in range(3)])
    ours = AdaBoostClassifier(class_weight=class_weight, max_depth=2).fit(X, y, sample_weight)
    expected = AdaBoostClassifier(max_depth=2).fit(X, y, sample_weight * factors[y])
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
