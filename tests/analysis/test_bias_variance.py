"""The decomposition against its definition and published figures, and its shortcuts."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fastml import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BiasVariance,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    bias_variance_decomp,
)
from fastml._analysis import shortcuts
from fastml._analysis.data import Resample, StudyData
from fastml._analysis.neighbors import DeepSearchPredictor


def terms(study):
    """Give the loss, bias, variance and noise, after checking that they add up."""
    assert_allclose(study.loss_, study.bias_ + study.variance_ + study.noise_, atol=1e-14)
    return np.array([study.loss_, study.bias_, study.variance_, study.noise_])


def wave(X):
    return np.sin(6 * X[:, 0])


def noisy_wave(n, rng):
    X = rng.random((n, 1))
    return X, wave(X) + rng.normal(0, 0.5, n)


@pytest.fixture
def table(rng):
    X = rng.integers(5, size=(120, 3)).astype(float)
    y = (X.sum(axis=1) + rng.integers(3, size=120) > 7).astype(int)
    y[0] = 2  # many resamples lack this class
    return X[:80], y[:80], X[80:], y[80:]


@pytest.mark.parametrize(("has_test_set", "scaled"), [(False, False), (True, True), (True, False)])
@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (KNeighborsClassifier(4), None, None),
        (KNeighborsClassifier(tie_break="nearest"), "n_neighbors", [6, 1, 2, 36]),
        (KNeighborsClassifier(weights="distance"), "p", [1, 2]),
        (KNeighborsRegressor(weights="distance"), "n_neighbors", [1, 3, 9]),
        (AdaBoostClassifier(), "n_estimators", [9, 1, 4]),
        (AdaBoostClassifier(algorithm="discrete", n_estimators=8), "learning_rate", [0.5, 1]),
        (AdaBoostClassifier(class_weight="balanced", max_depth=2), "n_estimators", [3, 1]),
        (AdaBoostRegressor(), "n_estimators", [5, 1, 2]),
        (AdaBoostRegressor(n_estimators=3), None, None),
        (GradientBoostingClassifier(), "n_estimators", [4, 1]),
        (GradientBoostingRegressor(), "n_estimators", [2, 5]),
    ],
)
@pytest.mark.slow
def test_shortcuts_equal_refitting(model, name, values, has_test_set, scaled, table, monkeypatch):
    if scaled:
        name = name and f"{type(model).__name__.lower()}__{name}"
        model = make_pipeline(StandardScaler(), model)
    study = BiasVariance(model, n_rounds=12, param_name=name, param_range=values, random_state=0)
    data = table if has_test_set else table[:2]
    fast = clone(study).fit(*data)
    monkeypatch.setattr(shortcuts, "_shortcut_for", lambda *_: None)
    refitted = study.set_params(n_jobs=1).fit(*data)
    assert_allclose(terms(fast), terms(refitted), atol=1e-14)
    assert_allclose(fast.standard_errors_, refitted.standard_errors_, atol=1e-14)
    assert_allclose(fast.per_point_, refitted.per_point_, atol=1e-14)


def test_a_deep_list_with_too_few_drawn_rows_is_searched_deeper(rng):
    X = np.arange(2000.0)[:, None]
    y = rng.normal(size=2000)
    data = StudyData(X, y, X[[0, 1999]], classes=None, train_size=2000)
    far_from_the_first_point = Resample(np.repeat([1990, 1995], 1000), points=None, seed=0)
    predictor = DeepSearchPredictor(KNeighborsRegressor(), [3], data, n_threads=1)
    (predictions,) = predictor.predict([far_from_the_first_point])
    assert_allclose(predictions[:, 0], y[[1990, 1995]])


@pytest.mark.parametrize("ties", ["share", "first"])
def test_the_deep_search_equals_refitting_among_long_ties(ties, rng):
    X = rng.integers(4, size=(900, 2)).astype(float)
    y = rng.normal(size=900)
    points = rng.integers(8, size=(40, 2)) / 2
    model = KNeighborsRegressor(distance_ties=ties)
    resamples = [Resample(rng.integers(900, size=400), np.arange(i, 40, 3), 0) for i in range(5)]
    data = StudyData(X, y, points, classes=None, train_size=400)
    predictor = DeepSearchPredictor(model, [70, 3], data, n_threads=1)
    for resample, predictions in zip(resamples, predictor.predict(resamples), strict=True):
        rows = np.sort(resample.rows)
        for k, column in zip([70, 3], predictions.T, strict=True):
            refitted = model.set_params(n_neighbors=k).fit(X[rows], y[rows])
            assert_allclose(column, refitted.predict(points[resample.points]), atol=1e-13)


def test_a_knn_with_a_recall_is_refitted_so_that_its_misses_count(rng):
    class AlwaysRefitted(KNeighborsRegressor):
        """A subclass takes no shortcut."""

    # Each training set is just large enough for an approximate search.
    X = (rng.normal(size=(8500, 8)) @ rng.normal(size=(8, 128))).astype(np.float32)
    y = rng.normal(size=8500)

    def losses(model):
        study = BiasVariance(model, n_rounds=2, random_state=0)
        return study.fit(X[40:], y[40:], X[:40], y[:40]).per_point_.loss

    approximate = losses(KNeighborsRegressor(recall=0.5))
    assert_array_equal(approximate, losses(AlwaysRefitted(recall=0.5)))
    assert not np.allclose(approximate, losses(KNeighborsRegressor()))


def test_knn_variance_is_the_noise_over_k():
    def fixed_design(n, rng):
        X = np.linspace(0, 1, n)[:, None]
        return X, wave(X) + rng.normal(0, 0.5, n)

    ks = np.array([1, 5, 20, 200])
    study = BiasVariance(
        KNeighborsRegressor(),
        n_rounds=1000,
        param_name="n_neighbors",
        param_range=ks,
        random_state=0,
    )
    study.simulate(fixed_design, wave, n_train=200, n_test=100)
    _, bias, variance, noise = terms(study)
    assert (np.abs(variance - 0.25 / ks) < 4 * study.standard_errors_.variance + 1e-6).all()
    assert_allclose(variance, 0.25 / ks, rtol=0.12)
    assert_allclose(noise, 0.25, rtol=0.02)
    assert bias[0] < variance[0] / 100
    assert bias[-1] > variance[-1] * 100


def test_standard_errors_match_the_spread_over_seeds():
    studies = [
        BiasVariance(DummyRegressor(), n_rounds=30, random_state=seed).simulate(
            noisy_wave, wave, n_train=20, n_test=200
        )
        for seed in range(40)
    ]
    ratios = np.std([terms(study) for study in studies], axis=0) / np.mean(
        [s.standard_errors_ for s in studies], axis=0
    )
    assert ((ratios > 0.6) & (ratios < 1.5)).all()


def test_scikit_learns_published_tree():
    def target(X):
        return np.exp(-(X[:, 0] ** 2)) + 1.5 * np.exp(-((X[:, 0] - 2) ** 2))

    def sample(n, rng):
        X = rng.uniform(-5, 5, (n, 1))
        return X, target(X) + rng.normal(0, 0.1, n)

    study = BiasVariance(DecisionTreeRegressor(), n_rounds=50, random_state=0).simulate(
        sample, target, n_train=50, n_test=1000
    )
    assert (np.abs(terms(study)[1:] - [0.0003, 0.0152, 0.0098]) < [0.0004, 0.003, 0.0008]).all()


def test_domingos_terms_under_label_noise():
    def target(X):
        return np.where(X > 0.5, [0.2, 0.8], [0.8, 0.2])

    def sample(n, rng):
        X = rng.random((n, 1))
        return X, np.where(rng.random(n) < target(X)[:, 1], "yes", "no")

    study = BiasVariance(KNeighborsClassifier(1), random_state=0).simulate(
        sample, target, n_train=500, n_test=500, terms="domingos"
    )
    assert_allclose(terms(study), [0.32, 0, 0.12, 0.2], atol=0.01)
    assert study.disagreement_ == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("noise", [0.25, "estimate", None])
def test_noise_on_one_sample(noise, rng):
    data = *noisy_wave(4000, rng), *noisy_wave(4000, rng)
    study = BiasVariance(KNeighborsRegressor(1), noise=noise, n_rounds=40, random_state=0).fit(
        *data
    )
    assert terms(study)[[0, 3]] == pytest.approx([0.5, 0.25 if noise else 0], abs=0.03)
    assert study.variance_ == pytest.approx(0.25, abs=0.02)
    assert "bias^2" in study.summary()
    assert ("inside the bias" in study.summary()) == (noise is None)


@pytest.mark.parametrize("model", [KNeighborsClassifier(3), DecisionTreeClassifier()])
def test_the_form_of_the_data_does_not_matter(model, table):
    def result(X, y, X_test, y_test, estimator=model):
        return terms(BiasVariance(estimator, n_rounds=8, random_state=0).fit(X, y, X_test, y_test))

    X, y, X_test, y_test = table
    expected, words = result(*table), np.array(["a", "b", "c"])
    assert_allclose(result(X, 2 * y - 1, X_test, 2 * y_test - 1), expected)
    assert_allclose(result(X.tolist(), words[y], X_test, words[y_test, None]), expected)
    by_name = make_pipeline(make_column_transformer(("passthrough", ["a", "b", "c"])), model)
    for frame in (pd.DataFrame, pl.DataFrame):
        train, test = (frame(dict(zip("abc", rows.T, strict=True))) for rows in (X, X_test))
        assert_allclose(result(train, y, test, y_test), expected)
        assert_allclose(result(train, y, test, y_test, by_name), expected)
    assert not hasattr(model, "classes_")


@pytest.mark.slow
def test_the_number_of_workers_does_not_change_the_result(table, capsys):
    for model in (KNeighborsRegressor(), DecisionTreeRegressor()):
        one, two = (
            BiasVariance(model, n_rounds=40, random_state=0, n_jobs=n, verbose=True).fit(*table)
            for n in (1, 2)
        )
        assert (terms(one) == terms(two)).all()
    assert "40/40" in capsys.readouterr().err


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rounds(rng):
    data, peaks = (*noisy_wave(200, rng), *noisy_wave(5000, rng)), []
    for n_rounds in (2, 150, 900):
        tracemalloc.start()
        BiasVariance(DummyRegressor(), n_rounds=n_rounds).fit(*data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_rounds": 1}, "n_rounds"),
        ({"loss": "squared"}, "does not fit a classifier"),
        ({"estimator": KNeighborsRegressor(), "loss": "zero_one"}, "does not fit a regressor"),
        ({"train_size": 0.6}, "hold at most 40"),
        ({"noise": 0.1}, "squared loss only"),
        ({"param_name": "p"}, "together"),
        ({"param_name": "n_neighbors", "param_range": [0]}, "n_neighbors"),
        ({"param_name": "n_neighbors", "param_range": [81]}, "only 40 rows"),
    ],
)
def test_bad_parameters(params, message, table):
    with pytest.raises(ValueError, match=message):
        BiasVariance(KNeighborsClassifier()).set_params(**params).fit(*table)


def test_bad_data(table):
    X, y, X_test, y_test = table
    study = BiasVariance(KNeighborsClassifier())
    for data, message in [
        ((X, y[1:]), "inconsistent"),
        ((X, y, X_test, y_test[1:]), "inconsistent"),
        ((X, y, X_test), "together"),
        ((X, y, X_test[:, :2], y_test), "columns differ"),
        ((X, y, X_test, y_test.astype(str)), "both hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.fit(*data)


@pytest.mark.filterwarnings("ignore:These are mlxtend's numbers")
class TestMlxtendStyle:
    def test_it_warns_that_the_variance_is_too_low(self, table):
        with pytest.warns(UserWarning, match="understate the variance"):
            bias_variance_decomp(KNeighborsClassifier(), *table)

    def test_the_published_iris_figures(self):
        X, y = load_iris(return_X_y=True)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=123, stratify=y)
        result = bias_variance_decomp(
            DecisionTreeClassifier(random_state=123), X, y, X_test, y_test, random_seed=123
        )
        assert np.round(result, 3).tolist() == [0.062, 0.022, 0.040]

    @pytest.mark.parametrize("loss", ["mse", "0-1_loss"])
    def test_against_the_definition(self, loss, rng):
        (X, X_test), (y, y_test) = rng.normal(size=(2, 50, 3)), rng.integers(3, size=(2, 50))
        model = KNeighborsRegressor(3) if loss == "mse" else KNeighborsClassifier(3)
        state = np.random.RandomState(5)
        draws = [state.choice(np.arange(50), 50) for _ in range(20)]
        predictions = np.array([model.fit(X[rows], y[rows]).predict(X_test) for rows in draws])
        main = (
            predictions.mean(axis=0)
            if loss == "mse"
            else np.array([np.bincount(g).argmax() for g in predictions.T])
        )
        pairs = (predictions, y_test), (main, y_test), (predictions, main)
        expected = [np.mean((a - b) ** 2 if loss == "mse" else a != b) for a, b in pairs]
        assert_allclose(bias_variance_decomp(model, X, y, X_test, y_test, loss, 20, 5), expected)

    def test_fit_params_reach_the_estimator(self, table):
        _, y, _, y_test = table
        only_the_first = np.arange(len(y)) == 0
        draws = np.random.RandomState(0).randint(len(y), size=(9, len(y)))
        loss, _, _ = bias_variance_decomp(
            DummyRegressor(), *table, "mse", 9, 0, sample_weight=only_the_first
        )
        assert loss == pytest.approx(np.mean((y[draws[:, :1]] - y_test) ** 2))

    def test_a_regressor_under_the_default_loss_is_refused(self, table):
        with pytest.raises(ValueError, match="mse"):
            bias_variance_decomp(KNeighborsRegressor(), *table)
