"""Boosting of other estimators, AdaBoost.R2, and the majority of three."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_friedman1, make_hastie_10_2, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastml import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    KNeighborsClassifier,
    MajorityBoostClassifier,
)
from fastml.kernels import best_stump

X, y = make_moons(300, noise=0.3, random_state=0)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_trees_match_scikit_learn(convert):
    X, y = load_iris(return_X_y=True)
    X = convert(X + np.random.default_rng(0).normal(size=X.shape))
    ours, theirs = (
        kind(DecisionTreeClassifier(max_depth=2), n_estimators=10, random_state=0).fit(X, y)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_an_svc_keeps_the_meaning_of_its_c():
    model = AdaBoostClassifier(SVC(), n_estimators=5).fit(X, y)
    assert_allclose(model[0].decision_function(X), SVC().fit(X, y).decision_function(X))
    assert len(model) > 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "booster", [AdaBoostClassifier(n_estimators=5), MajorityBoostClassifier(depth=2)], ids=str
)
@pytest.mark.parametrize(
    "learner",
    [
        KNeighborsClassifier(15),
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        MLPClassifier((8,), solver="lbfgs", max_iter=30),
    ],
    ids=["knn", "lda", "pipeline", "network"],
)
def test_any_learner_is_boosted_repeatably(booster, learner):
    labels = np.array(["no", "yes"])[y]
    booster.set_params(estimator=learner, random_state=0)
    first = booster.fit(X, labels).predict(X)
    assert np.mean(first == labels) > 0.78
    assert_array_equal(booster.fit(X, labels).predict(X), first)
    assert not hasattr(learner, "classes_")


def test_a_pipeline_gets_the_frame_with_its_text():
    frame = pd.DataFrame({"kind": np.where(X[:, 1] > 0.25, "high", "low"), "x": X[:, 0]})
    learner = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"])), LogisticRegression()
    )
    assert (
        AdaBoostClassifier(learner, n_estimators=3, random_state=0).fit(frame, y).score(frame, y)
        > 0.7
    )


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(LinearDiscriminantAnalysis(), random_state=0),
        AdaBoostRegressor(random_state=0),
    ],
)
def test_rows_of_zero_weight_are_left_out(model):
    kept = np.arange(len(y)) % 3 > 0
    assert_array_equal(model.fit(X, y, kept).predict(X), model.fit(X[kept], y[kept]).predict(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": SVC(), "algorithm": "real"}, "built-in trees"),
        ({"estimator": DummyClassifier()}, "no better than chance"),
        ({"estimator": DecisionTreeRegressor()}, "regressor"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**params).fit(X, y)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_the_regressor_follows_druckers_definition(loss):
    X, y = make_friedman1(1000, noise=1, random_state=0)
    model = AdaBoostRegressor(loss=loss, n_estimators=15, learning_rate=0.7).fit(X, y)
    weights = np.full(1000, 1e-3)
    predictions = np.array([tree.predict(X) for tree in model])
    assert len(model) > 5
    for t, stage in enumerate(model.staged_predict(X)):
        errors = np.abs(predictions[t] - y) / np.abs(predictions[t] - y).max()
        losses = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[loss]
        beta = weights @ losses / (1 - weights @ losses)
        assert model.estimator_weights_[t] == pytest.approx(-0.7 * np.log(beta))
        weights *= beta ** (0.7 * (1 - losses))
        weights /= weights.sum()
        votes = {"weights": model.estimator_weights_[: t + 1], "method": "inverted_cdf"}
        assert_array_equal(stage, np.quantile(predictions[: t + 1], 0.5, axis=0, **votes))
    peer = ensemble.AdaBoostRegressor(loss=loss, n_estimators=15, learning_rate=0.7, random_state=0)
    assert model.score(X, y) > peer.fit(X, y).score(X, y) - 0.02


def test_the_three_learners_of_the_majority():
    model = MajorityBoostClassifier().fit(X, y)
    votes = np.array([stump.predict(X) for stump in model.estimators_])
    wrong = votes[0] != y
    weightings = None, np.where(wrong, 1 / wrong.sum(), 1 / (~wrong).sum()), votes[0] != votes[1]
    for stump, weights in zip(model.estimators_, weightings, strict=True):
        assert (stump.feature, stump.threshold) == best_stump(X, y, weights)[:2]
    assert_array_equal(model.predict(X), votes.sum(axis=0) >= 2)


def test_deeper_majorities_fit_better():
    X, y = make_hastie_10_2(2000, random_state=0)
    shallow, deep = (MajorityBoostClassifier(depth=depth).fit(X, y).score(X, y) for depth in (1, 4))
    assert deep > shallow + 0.1
