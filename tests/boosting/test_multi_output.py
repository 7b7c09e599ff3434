"""Trees that are grown on a sketch of the gradients: for all classes at once, or with noise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.metrics import log_loss

import fastml
from fastml import GradientBoostingClassifier, GradientBoostingRegressor

X, Y = make_classification(
    9000, 8, n_informative=5, n_redundant=0, n_classes=5, shuffle=False, random_state=0
)


def multi_output(**params):
    defaults = {"n_estimators": 6, "max_depth": 3, "multi_strategy": "multi_output_tree"}
    return GradientBoostingClassifier(**defaults | params)


@pytest.mark.parametrize("random_strength", [0, 10])
def test_each_leaf_takes_the_newton_step_of_every_class(random_strength, rng):
    weights = 1 + rng.random(len(Y))
    model = multi_output(learning_rate=0.3, l2_regularization=2, random_strength=random_strength)
    model.fit(X, Y, weights)
    assert len(model.trees_) == 6
    scores = np.tile(model.baseline_, (len(Y), 1))
    for tree, staged in zip(model.trees_, model.staged_decision_function(X), strict=True):
        proba = softmax(scores, axis=1)
        is_in_leaf = tree.apply(X)[:, np.newaxis] == np.unique(tree.apply(X))
        gradients = is_in_leaf.T * weights @ (proba - np.eye(5)[Y])
        hessians = is_in_leaf.T * weights @ (proba * (1 - proba))
        steps = is_in_leaf @ (-0.3 * gradients / (hessians + 2))
        assert_allclose(tree.predict(X), steps, atol=1e-10)
        scores += steps
        assert_allclose(staged, scores, atol=1e-10)
    assert_allclose(model.decision_function(X), scores, atol=1e-10)
    assert_allclose(model.decision_function(X[:3]), scores[:3], atol=1e-10)
    loss = log_loss(Y, softmax(scores, axis=1), sample_weight=weights)
    assert model.train_score_[-1] == pytest.approx(-loss)


def test_noise_changes_the_splits_but_does_not_reach_the_leaves():
    rows, y = make_friedman1(500, random_state=0)
    plain = GradientBoostingRegressor(n_estimators=1, learning_rate=1, l2_regularization=0)
    noisy = clone(plain).set_params(random_strength=10).fit(rows, y)
    leaves = noisy.trees_[0].apply(rows)
    means = [y[leaves == leaf].mean() for leaf in leaves]
    assert_allclose(noisy.predict(rows), means)
    assert noisy.score(rows, y) < plain.fit(rows, y).score(rows, y) - 0.1


def test_rows_outside_the_subsample_do_not_reach_the_leaves():
    # A leaf of one drawn row moves to that row's target, whichever other rows fall into it.
    y = np.random.default_rng(0).normal(size=100)
    params = {"max_depth": None, "min_samples_leaf": 1, "l2_regularization": 0, "learning_rate": 1}
    model = GradientBoostingRegressor(n_estimators=1, subsample=0.5, random_strength=1, **params)
    predictions = model.fit(X[:100], y).predict(X[:100])
    assert np.abs(predictions[:, np.newaxis] - y).min(axis=1).max() < 1e-12
    assert 30 < len(np.unique(predictions)) < 70


def test_noise_keeps_a_monotonic_constraint():
    rows, y = make_friedman1(500, random_state=0)
    model = GradientBoostingRegressor(n_estimators=30, random_strength=5, monotonic_cst=[1] * 10)
    predictions = model.fit(rows, y).predict(rows)
    assert (model.predict(rows + 0.05) >= predictions).all()


def test_threads_sparse_rows_warm_starts_and_storage_change_nothing(tmp_path):
    model = multi_output(random_strength=1, subsample=0.7, n_jobs=1).fit(X, Y)
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, Y)
    fastml.save(model, tmp_path / "model")
    others = [
        clone(model).set_params(n_jobs=4).fit(X, Y),
        clone(model).fit(sparse.csr_array(X), Y),
        warm.set_params(n_estimators=6).fit(X, Y),
        fastml.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
    ]
    for other in others:
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))


def test_with_noise_whole_weights_equal_repeated_rows_in_any_order(rng):
    weights = rng.integers(1, 4, len(Y))
    repeated = rng.permutation(np.repeat(np.arange(len(Y)), weights))
    model = multi_output(random_strength=10, min_samples_leaf=1)
    expected = model.fit(X[repeated], Y[repeated]).predict_proba(X)
    assert_allclose(model.fit(X, Y, weights).predict_proba(X), expected)


def test_a_warm_start_keeps_the_kind_of_tree():
    model = multi_output(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="cannot change to multi_strategy='one_output_per_tree'"):
        model.set_params(n_estimators=8, multi_strategy="one_output_per_tree").fit(X, Y)


def test_two_classes_have_one_score_either_way():
    model = multi_output().fit(X, Y > 1)
    plain = clone(model).set_params(multi_strategy="one_output_per_tree").fit(X, Y > 1)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_importances_find_the_informative_columns():
    importances = multi_output(n_estimators=30).fit(X, Y).feature_importances_
    assert importances[:5].min() > 3 * importances[5:].max()


def test_chosen_rounds_use_them_and_beat_a_tree_for_each_class():
    rows, y = load_digits(return_X_y=True)
    model = GradientBoostingClassifier().fit(rows[:190], y[:190])
    assert len(model.trees_) == model.n_estimators_
    apart = clone(model).set_params(multi_strategy="one_output_per_tree").fit(rows[:190], y[:190])
    assert len(apart.trees_) == 10 * apart.n_estimators_
    losses = [log_loss(y[190:], fitted.predict_proba(rows[190:])) for fitted in (model, apart)]
    assert losses[0] < losses[1]
