"""Gradient boosting, against a booster that tries every split, and against its peers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error

import fastml
from fastml import GradientBoostingClassifier, GradientBoostingRegressor
from tests import datasets, naive

PLAIN = {"max_features": None, "min_samples_leaf": 1, "max_depth": 3, "n_estimators": 8}
KINDS = [GradientBoostingClassifier, GradientBoostingRegressor]


def newton_tree(X, gradients, hessians, penalty, min_leaf):
    """Grow a tree of depth 3 by trying every split, and give the Newton step of each row's leaf."""
    steps = np.empty(len(X))

    def cost(*nodes):
        return sum(
            -(gradients[rows].sum() ** 2) / (hessians[rows].sum() + penalty) for rows in nodes
        )

    def grow(rows, depth):
        splits = [(rows[s.goes_left], rows[~s.goes_left]) for s in naive.splits(X[rows])]
        splits = [children for children in splits if min(map(len, children)) >= min_leaf]
        best = min(splits, key=lambda children: cost(*children), default=None)
        if depth == 3 or best is None or cost(*best) >= cost(rows):
            steps[rows] = -gradients[rows].sum() / (hessians[rows].sum() + penalty)
        else:
            for child in best:
                grow(child, depth + 1)

    grow(np.arange(len(X)), 0)
    return steps


def table(rng, n_rows=150):
    """Make a regression problem with ties and missing values."""
    X = rng.normal(size=(n_rows, 5))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows) / 2
    X[:, 2] = X[:, 2].round()
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def targets_for(kind, y):
    return y if kind is GradientBoostingRegressor else np.digitize(y, [-0.5, 0.5])


def predictions_of(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize(("penalty", "min_leaf"), [(1.0, 1), (0.01, 9)])
class TestAgainstExhaustiveSearch:
    @pytest.fixture
    def params(self, penalty, min_leaf):
        return PLAIN | {
            "n_estimators": 4,
            "learning_rate": 0.3,
            "l2_regularization": penalty,
            "min_samples_leaf": min_leaf,
        }

    def test_squared_error(self, params, penalty, min_leaf, rng):
        X, y = table(rng)
        weights = 2 * rng.random(150) + 0.2
        model = GradientBoostingRegressor(**params).fit(X, y, weights)
        expected = np.full(150, np.average(y, weights=weights))
        assert len(model) == 4
        for stage in model.staged_predict(X):
            expected += 0.3 * newton_tree(X, weights * (expected - y), weights, penalty, min_leaf)
            assert_allclose(stage, expected, atol=1e-10)
        assert model.train_score_[-1] == pytest.approx(model.score(X, y, weights))

    @pytest.mark.parametrize("n_classes", [2, 3])
    def test_log_loss(self, n_classes, params, penalty, min_leaf, rng):
        X, y = table(rng)
        y = np.digitize(y, [-0.5, 0.5][: n_classes - 1])
        weights = 2 * rng.random(150) + 0.2
        model = GradientBoostingClassifier(**params).fit(X, y, weights)
        one_hot = np.eye(n_classes)[y]
        scores = np.tile(np.log(np.average(one_hot, 0, weights)), (150, 1))
        boosted_classes = [1] if n_classes == 2 else range(n_classes)
        assert len(model) == 4
        for stage in model.staged_predict_proba(X):
            p = softmax(scores, axis=1)
            gradients = weights * (p - one_hot).T
            hessians = weights * (p * (1 - p)).T
            for c in boosted_classes:
                scores[:, c] += 0.3 * newton_tree(X, gradients[c], hessians[c], penalty, min_leaf)
            assert_allclose(stage, softmax(scores, axis=1), atol=1e-10)
        assert model.train_score_[-1] == pytest.approx(-log_loss(y, stage, sample_weight=weights))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_it_reproduces_scikit_learn(loss):
    X, y = make_friedman1(5001, noise=1, random_state=0)
    X = X.astype(np.float32)
    shared = {**PLAIN, "loss": loss, "alpha": 0.7, "min_samples_leaf": 200}
    ours = GradientBoostingRegressor(**shared, l2_regularization=0).fit(X, y)
    theirs = ensemble.GradientBoostingRegressor(**shared, random_state=0).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    if loss == "squared_error":
        assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_it_reproduces_exact_xgboost(kind):
    X, y = make_friedman1(5000, noise=1, random_state=0)
    X = X.astype(np.float32)
    if kind == "Classifier":
        y = (y > 15).astype(int)
    ours = getattr(fastml, f"GradientBoosting{kind}")(**PLAIN, l2_regularization=2).fit(X, y)
    theirs = getattr(pytest.importorskip("xgboost"), f"XGB{kind}")(
        n_estimators=8,
        max_depth=3,
        learning_rate=0.1,
        reg_lambda=2,
        min_child_weight=0,
        tree_method="exact",
        base_score=y.mean(),
        n_jobs=1,
    ).fit(X, y)
    assert_allclose(predictions_of(ours, X), predictions_of(theirs, X), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_sparse_rows_and_warm_starts_change_nothing(kind, rng):
    X, y = table(rng, 30_000)
    X[rng.random(X.shape) < 0.4] = 0
    y = targets_for(kind, y)
    model = kind(n_estimators=6, subsample=0.7)
    expected = predictions_of(clone(model).set_params(n_jobs=1).fit(X, y), X)

    assert_array_equal(predictions_of(model.fit(X, y), X), expected)
    rows = sparse.csr_array(X)
    assert_array_equal(predictions_of(model.fit(rows, y), rows), expected)
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, y)
    assert_array_equal(predictions_of(warm.set_params(n_estimators=6).fit(X, y), X), expected)
    assert not np.allclose(predictions_of(model.set_params(random_state=1).fit(X, y), X), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_early_stopping_saving_and_the_trees(kind, rng, tmp_path):
    X, y = table(rng, 600)
    model = kind(n_estimators=2000, n_iter_no_change=5).fit(X, targets_for(kind, y))
    assert model.validation_score_.argmax() + 1 == len(model) < 300
    fastml.save(model, tmp_path / "model")
    assert_array_equal(fastml.load(tmp_path / "model").predict(X), model.predict(X))
    added = np.reshape([tree.predict(X) for tree in model], (len(model), -1, 600)).sum(axis=0)
    scores = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(added.T + model.baseline_, scores.reshape(600, -1), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_the_bias_variance_curve_is_that_of_refits(kind, rng):
    X, y = table(rng)
    y = targets_for(kind, y)
    study = fastml.BiasVariance(kind(n_estimators=3), n_rounds=4, random_state=0)
    alone = clone(study).fit(X, y).loss_
    curve = study.set_params(param_name="n_estimators", param_range=[3, 9]).fit(X, y)
    assert curve.loss_[0] == pytest.approx(alone)


@pytest.mark.parametrize("loss", ["squared_error", "quantile"])
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_the_targets_unit_does_not_matter(scale, loss, rng):
    X, y = table(rng)
    model = GradientBoostingRegressor(loss=loss, n_estimators=5)
    assert_allclose(model.fit(X, y * scale).predict(X) / scale, model.fit(X, y).predict(X))


def test_a_median_of_targets_that_are_mostly_zero(rng):
    X = rng.random((2000, 2))
    y = np.where(X[:, 0] > 0.8, 5.0, 0.0)
    model = GradientBoostingRegressor(loss="absolute_error").fit(X, y)
    assert mean_pinball_loss(y, model.predict(X)) < 0.01


def test_a_rare_class_does_not_overshoot():
    X, y = make_classification(30_000, weights=[0.998], flip_y=0.001, random_state=0)
    model = GradientBoostingClassifier().fit(X[:20_000], y[:20_000])
    assert log_loss(y[20_000:], model.predict_proba(X[20_000:])) < 0.02


def test_refusals_and_degenerate_targets(rng):
    X, y = table(rng)
    for rate in 2.5, 1e50:
        with pytest.raises(ValueError, match="diverged"):
            GradientBoostingRegressor(
                n_estimators=200, learning_rate=rate, l2_regularization=0
            ).fit(X, y)
    with pytest.raises(ValueError, match=r"finite|infinity"):
        GradientBoostingRegressor().fit(X, np.where(y > 1, np.inf, y))
    assert_array_equal(GradientBoostingRegressor().fit(X, 0 * y + 0.1).predict(X), 0.1)
    assert_array_equal(GradientBoostingClassifier().fit(X, ["a"] * 150).predict(X), "a")


@pytest.mark.parametrize(
    ("name", "n_estimators", "best"),
    [
        ("adult", "auto", 0.277),  # LightGBM's default
        ("spambase", "auto", 0.0892),  # LightGBM's
        ("spambase", 150, 0.080),  # HistGradientBoosting's
        ("pendigits", "auto", 0.0879),  # CatBoost's
        ("pendigits", 150, 0.147),
        ("diamonds", "auto", 548),  # LightGBM's
    ],
)
@pytest.mark.slow
@pytest.mark.extended
def test_the_defaults_match_the_peers(name, n_estimators, best):
    X, y, X_test, y_test = datasets.real(name)
    if name == "diamonds":
        model = GradientBoostingRegressor(n_estimators=n_estimators).fit(X, y)
        loss = root_mean_squared_error(y_test, model.predict(X_test))
    else:
        model = GradientBoostingClassifier(n_estimators=n_estimators).fit(X, y)
        loss = log_loss(y_test, model.predict_proba(X_test))
    assert loss < 1.03 * best
