"""What weights and fractions mean, and what a model records about its training rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import fastml
from fastml import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from fastml._boosting.base import additive_model

X, VALUES = make_friedman1(300, noise=1, random_state=0)
LABELS = np.digitize(VALUES, [12, 17])
COUNTS = np.random.default_rng(0).choice([0, 1, 2, 9], 300)
# The smallest leaf is fixed, since it counts rows whatever they weigh.
SMALL = {"n_estimators": 4, "max_depth": 2, "min_samples_leaf": 1}
MODELS = {
    "squared error": GradientBoostingRegressor(**SMALL),
    "log loss": GradientBoostingClassifier(**SMALL),
    "light class": GradientBoostingClassifier(**SMALL, class_weight={0: 0.01, 1: 0.1}),
    "heavy class": GradientBoostingClassifier(**SMALL, class_weight={0: 5, 2: 0}),
    "balanced": GradientBoostingClassifier(**SMALL, class_weight="balanced"),
    "real AdaBoost": AdaBoostClassifier(**SMALL, class_weight={0: 0.01, 1: 0.1}),
    "stumps": AdaBoostClassifier(algorithm="discrete", n_estimators=40),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def targets(model):
    return LABELS if is_classifier(model) else VALUES


def scores(model):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("weight", [1 / 300, 1e-4, 1e-300])
def test_small_equal_weights_give_the_model_of_no_weights(model, weight):
    expected = scores(model.fit(X, targets(model)))
    assert_array_equal(scores(model.fit(X, targets(model), np.full(300, weight))), expected)


def test_weights_that_sum_to_one_act_as_weights_with_a_mean_of_one(rng):
    weights = rng.dirichlet(np.ones(300))
    model = GradientBoostingRegressor(**SMALL)
    expected = scores(model.fit(X, VALUES, 300 * weights))
    assert_allclose(scores(model.fit(X, VALUES, weights)), expected)


def test_whole_weights_equal_repeated_rows(model):
    y = targets(model)
    repeated = clone(model).fit(X.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    model.fit(X, y, COUNTS)
    assert_allclose(scores(model), scores(repeated), atol=1e-9)
    assert_array_equal(additive_model(model).leaf_weights, additive_model(repeated).leaf_weights)


def test_leaf_weights_of_many_sparse_rows(rng):
    rows = rng.random((20_000, 3)).round(1)
    weights = 1 + rng.random(20_000)
    model = GradientBoostingRegressor(**SMALL).fit(sparse.csr_array(rows), rows[:, 0], weights)
    # The two forms of a tree number its leaves differently, so the sums are sorted.
    expected = [np.bincount(tree.apply(rows), weights) for tree in model]
    expected = np.concatenate(expected)
    assert_allclose(np.sort(additive_model(model).leaf_weights), np.sort(expected[expected > 0]))


def test_a_warm_start_keeps_the_earlier_leaf_weights_and_the_wider_dtype():
    model = GradientBoostingRegressor(**SMALL, warm_start=True).fit(X, VALUES, COUNTS)
    earlier = additive_model(model).leaf_weights
    sums = additive_model(model.set_params(n_estimators=6).fit(X.astype(np.float32), VALUES))
    assert_array_equal(sums.leaf_weights[: len(earlier)], earlier)
    assert sums.leaf_weights[len(earlier) :].sum() == 2 * 300
    assert sums.input_dtype == np.float64


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "expected"), [("f4", "f4"), ("f8", "f8"), ("i8", "f8")])
def test_the_dtype_and_the_leaf_weights_are_stored(dtype, expected, convert, tmp_path):
    model = GradientBoostingRegressor(**SMALL).fit(convert((9 * X).astype(dtype)), VALUES, COUNTS)
    fastml.save(model, tmp_path / "model")
    for stored in fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert additive_model(stored).input_dtype == expected
        assert_array_equal(additive_model(stored).leaf_weights, additive_model(model).leaf_weights)


def test_a_model_of_format_3_gets_float64_and_its_row_counts():
    model = GradientBoostingRegressor(**SMALL).fit(X.astype(np.float32), VALUES, COUNTS)
    state = model.__getstate__() | {"_fastml_format": 3}
    del state["_input_dtype"], state["_leaf_weights"]
    old = GradientBoostingRegressor()
    old.__setstate__(state)
    assert additive_model(old).input_dtype == np.float64
    assert additive_model(old).leaf_weights.sum() == 4 * np.count_nonzero(COUNTS)


def test_a_classifier_of_format_3_keeps_its_untrained_class():
    model = GradientBoostingClassifier(**SMALL).fit(X, LABELS, LABELS != 1)
    state = model.__getstate__() | {"_fastml_format": 3}
    state["_taught"] = state.pop("_trained_classes")
    old = GradientBoostingClassifier()
    old.__setstate__(state)
    assert_array_equal(old.predict_proba(X), model.predict_proba(X))
    assert_array_equal(old.predict_proba(X)[:, 1], 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"_input_dtype": np.dtype(int)}, "input dtype"),
        ({"_leaf_weights": np.ones(3)}, "weight for each leaf"),
        ({"_leaf_weights": np.full(16, np.nan)}, "not finite"),
    ],
)
def test_a_damaged_record_is_refused(damage, message):
    state = GradientBoostingRegressor(**SMALL).fit(X, VALUES).__getstate__()
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor().__setstate__(state | damage)


@pytest.mark.parametrize(
    ("fraction", "n_features"), [(0.25, 10), (0.07, 100), (0.01, 10), (1.0, 5)]
)
def test_a_fraction_of_the_features_is_scikit_learns(fraction, n_features):
    rows, y = make_friedman1(100, n_features, random_state=0)
    count = DecisionTreeRegressor(max_features=fraction).fit(rows, y).max_features_
    model = GradientBoostingRegressor(n_estimators=20)
    expected = model.set_params(max_features=count).fit(rows, y).predict(rows)
    assert_array_equal(model.set_params(max_features=fraction).fit(rows, y).predict(rows), expected)


@pytest.mark.parametrize(
    "kind",
    [AdaBoostClassifier, AdaBoostRegressor, GradientBoostingClassifier, GradientBoostingRegressor],
)
def test_a_fractional_min_samples_leaf_is_rounded_up(kind):
    by_fraction = kind(n_estimators=3, max_depth=None, min_samples_leaf=0.051)
    by_count = clone(by_fraction).set_params(min_samples_leaf=16)
    y = targets(by_count)
    assert_array_equal(scores(by_fraction.fit(X, y)), scores(by_count.fit(X, y)))
    assert min(tree.tree_.n_node_samples.min() for tree in by_fraction) == 16


def test_a_study_takes_the_fraction_of_each_resample():
    model = AdaBoostClassifier(n_estimators=3, max_depth=5, min_samples_leaf=0.051)
    shortcut = fastml.BiasVariance(model, n_rounds=3, random_state=0)
    refits = clone(shortcut).set_params(estimator=make_pipeline(model))
    assert shortcut.fit(X, LABELS).loss_ == refits.fit(X, LABELS).loss_
