"""Gradient boosting with no tuning: its rounds are chosen on held-out rows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from fastml import AdaBoostClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from fastml._boosting import gradient_base
from tests.datasets import real, real_file, real_frame

X, Y = make_friedman1(600, noise=1, random_state=0)


def loss_over_constant(model, X, y, X_test, y_test):
    constant = np.full(len(y_test), np.mean(y))
    return log_loss(y_test, model.fit(X, y).predict_proba(X_test)) / log_loss(y_test, constant)


def test_the_chosen_model_is_fitted_on_all_rows():
    model = GradientBoostingRegressor().fit(X, Y)
    fixed = GradientBoostingRegressor(n_estimators=model.n_estimators_, **model.chosen_params_)
    assert_array_equal(model.predict(X), fixed.fit(X, Y).predict(X))
    assert model.n_estimators == "auto"
    assert model.validation_score_.shape == (model.n_estimators_,)
    test_score = model.score(*make_friedman1(3000, noise=1, random_state=1))
    assert model.validation_score_[-1] == pytest.approx(test_score, abs=0.05)


def test_given_parameters_are_kept():
    model = GradientBoostingRegressor(max_depth=1, learning_rate=0.5).fit(X, Y)
    left_open = {"min_samples_leaf", "max_features", "l2_regularization", "random_strength"}
    assert set(model.chosen_params_) == left_open
    assert {tree.get_depth() for tree in model.trees_} == {1}


def test_a_fixed_number_of_rounds_chooses_nothing():
    model = GradientBoostingRegressor(n_estimators=20).fit(X, Y)
    spelled_out = GradientBoostingRegressor(
        n_estimators=20, learning_rate=0.1, max_depth=6, l2_regularization=3, max_features=0.5
    )
    assert (model.n_estimators_, model.chosen_params_) == (20, {})
    assert_array_equal(model.predict(X), spelled_out.fit(X, Y).predict(X))


def test_diabetes_beats_a_constant():
    X, y = load_diabetes(return_X_y=True)
    y = y > 140
    assert loss_over_constant(GradientBoostingClassifier(), X[::2], y[::2], X[1::2], y[1::2]) < 0.85


def test_german_credit_beats_a_constant():
    X = pd.read_csv(real_file("files/credit.csv"))
    y = pd.factorize(X.pop("default"))[0]
    assert loss_over_constant(GradientBoostingClassifier(), X[::2], y[::2], X[1::2], y[1::2]) < 0.92


@pytest.mark.parametrize(("n_rows", "share"), [(300, 0.5), (6000, 0.0035)])
def test_noise_is_no_worse_than_a_constant(n_rows, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 30_000, 8))
    y = rng.random(len(X)) < share
    model = GradientBoostingClassifier()
    assert loss_over_constant(model, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]) < 1.02
    mean_probability = model.predict_proba(X[n_rows:])[:, 1].mean()
    assert mean_probability == pytest.approx(y[:n_rows].mean(), rel=0.15)


def test_the_one_informative_column_gets_most_of_the_importance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    y = X[:, 3] + rng.normal(size=2000)
    assert GradientBoostingRegressor().fit(X, y).feature_importances_[3] > 0.7
    assert GradientBoostingClassifier().fit(X, y > 0).feature_importances_[3] > 0.7


def cover(alpha, X, y, X_test, y_test, **fit_params):
    model = GradientBoostingRegressor(loss="quantile", alpha=alpha).fit(X, y, **fit_params)
    return np.mean(y_test <= model.predict(X_test))


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.95])
def test_a_quantile_covers_what_it_says(alpha):
    X_test, y_test = make_friedman1(6000, noise=1, random_state=1)
    assert cover(alpha, X, Y, X_test, y_test) == pytest.approx(alpha, abs=0.025)
    validation = {"X_val": X_test[:1000], "y_val": y_test[:1000]}
    assert cover(alpha, X, Y, X_test, y_test, **validation) == pytest.approx(alpha, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(("load", "name"), [(real_frame, "ames"), (real, "diamonds")])
@pytest.mark.extended
def test_an_interval_covers_real_tables(load, name):
    data = load(name)
    assert cover(0.95, *data) - cover(0.05, *data) == pytest.approx(0.9, abs=0.03)


def test_counts_of_visits_are_positive():
    X, y, X_test, y_test = real_frame("doctors")
    counts = GradientBoostingRegressor(loss="poisson").fit(X, y).predict(X_test)
    assert counts.min() > 0
    assert mean_poisson_deviance(y_test, counts) < 5.695  # LightGBM's, with that objective


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(),
        GradientBoostingClassifier(n_estimators=500, n_iter_no_change=10),
        AdaBoostClassifier(n_estimators=500, n_iter_no_change=10, max_depth=6, calibrate=False),
    ],
    ids=["auto", "early stopping", "AdaBoost"],
)
def test_copies_of_random_rows_do_not_fool_validation(model):
    rng = np.random.default_rng(0)
    rows = rng.permutation(1000) // 2
    model.fit(rng.normal(size=(500, 5))[rows], rng.integers(2, size=500)[rows])
    assert model.n_estimators_ < 30
    assert model.validation_score_.max() < -0.64


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 6
    X = rng.normal(size=(100, 5))[groups] + 1e-3 * rng.normal(size=(600, 5))
    y = rng.normal(size=100)[groups]
    assert GradientBoostingRegressor().fit(X, y).validation_score_.max() > 0.8
    assert GradientBoostingRegressor().fit(X, y, groups=groups).validation_score_.max() < 0.15


def test_rows_that_are_equal_by_chance_are_learned():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    y = X[:, 0] ^ X[:, 1]
    assert GradientBoostingClassifier().fit(X, y).predict_proba(X)[np.arange(400), y].min() > 0.9


def test_a_trial_never_sees_its_held_out_labels(monkeypatch):
    frame = pd.DataFrame({"level": (np.arange(150) % 30).astype(str), "row": np.arange(150.0)})
    seen = []
    presort = gradient_base.presort
    monkeypatch.setattr(gradient_base, "presort", lambda X, *a: seen.append(X) or presort(X, *a))
    GradientBoostingRegressor().fit(frame, Y[:150])
    first_fold = seen[0]
    is_held_out = ~frame["row"].isin(first_fold[:, -1])
    assert is_held_out.sum() == 30
    seen.clear()
    GradientBoostingRegressor().fit(frame, Y[:150] + 100 * is_held_out)
    assert_array_equal(seen[0], first_fold)


def test_whole_weights_equal_repeated_rows_in_any_order():
    rng = np.random.default_rng(0)
    weights = rng.integers(4, size=150)
    rows = rng.permutation(np.repeat(np.arange(150), weights))
    model = GradientBoostingRegressor(min_samples_leaf=1, max_depth=2)
    weighted = model.fit(X[:150], Y[:150], weights).predict(X)
    assert_allclose(model.fit(X[rows], Y[rows]).predict(X), weighted, atol=1e-8)


def test_thirty_rows_and_a_class_of_one_row():
    y = (X[:30, 3] > 0.5).astype(int)
    y[7] = 2
    model = GradientBoostingClassifier().fit(X[:30], y)
    assert model.predict_proba(X)[:, 2].min() > 0
    assert model.score(X, X[:, 3] > 0.5) > 0.8


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_too_few_rows_to_hold_out(n_rows):
    labels = np.arange(n_rows)
    assert GradientBoostingClassifier().fit(X[:n_rows], labels).score(X[:n_rows], labels) == 1
    counts = GradientBoostingRegressor(loss="poisson").fit(X[:n_rows], labels == 0).predict(X)
    assert (counts > 0).all()


@pytest.mark.parametrize("kind", [GradientBoostingClassifier, AdaBoostClassifier])
def test_validation_rows_alone_do_not_cut_a_fixed_number_of_rounds(kind):
    noise = np.random.default_rng(0).integers(2, size=600)
    model = kind(n_estimators=40).fit(X[:300], noise[:300], X_val=X[300:], y_val=noise[300:])
    assert model.n_estimators_ == len(model.validation_score_) == 40


def test_validation_rows_choose_an_automatic_number_of_rounds():
    model = GradientBoostingRegressor().fit(X[:300], Y[:300], X_val=X[300:], y_val=Y[300:])
    assert model.validation_score_.argmax() == model.n_estimators_ - 1
    assert model.trees_[0].tree_.n_node_samples[0] == 300


def test_unscaled_validation_rows_get_a_warning_whose_recipe_works():
    model = GradientBoostingRegressor(n_estimators=30)
    validation = {"X_val": X[300:], "y_val": Y[300:]}
    prefixed = {f"gradientboostingregressor__{name}": part for name, part in validation.items()}
    with pytest.warns(UserWarning, match="X_val lies far from the training rows"):
        make_pipeline(StandardScaler(), model).fit(X[:300], Y[:300], **prefixed)
    with config_context(enable_metadata_routing=True), warnings.catch_warnings(action="error"):
        model.set_fit_request(X_val=True, y_val=True)
        steps = [("scale", StandardScaler()), ("boost", model)]
        Pipeline(steps, transform_input=["X_val"]).fit(X[:300], Y[:300], **validation)
    assert model.validation_score_[-1] > 0.5


def test_warm_starts_and_stored_models_keep_the_chosen_parameters(tmp_path):
    model = GradientBoostingRegressor(warm_start=True).fit(X[:150], Y[:150])
    n_rounds = model.n_estimators_
    assert model.fit(X[:150], Y[:150]).n_estimators_ == n_rounds
    fastml.save(model, tmp_path / "model")
    in_one_go = GradientBoostingRegressor(n_estimators=n_rounds + 5, **model.chosen_params_)
    expected = in_one_go.fit(X[:150], Y[:150]).predict(X)
    for stored in fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        stored.set_params(n_estimators=n_rounds + 5).fit(X[:150], Y[:150])
        assert_allclose(stored.predict(X), expected, atol=1e-9)
