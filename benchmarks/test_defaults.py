"""Gradient boosting with no arguments, beside CatBoost and LightGBM with none: loss and time."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

import fastml
from tests.datasets import real, real_frame

FRAMES = ["ames", "churn", "doctors", "flights", "hotels", "lectures", "loans"]
ARRAYS = ["adult", "diamonds", "letter", "pendigits", "spambase"]
REGRESSIONS = {"ames", "diamonds", "doctors", "hotels", "lectures"}
SMOKE_TEST_TABLES = {"churn", "diamonds"}


@pytest.fixture(scope="module")
def results():
    """Holds each library's test loss and seconds, by table."""
    return {}


def table(name, size):
    X, y, X_test, y_test = real_frame(name) if name in FRAMES else real(name)
    return X[: size(len(y))], y[: size(len(y))], X_test, y_test


def with_missing_as_a_level(X):
    """CatBoost refuses a missing category."""
    if not hasattr(X, "columns"):
        return X
    categories = X.select_dtypes("category")
    return X.assign(**{name: X[name].cat.add_categories("?").fillna("?") for name in categories})


def default_model(library, name, X, is_small):
    kind = "Regressor" if name in REGRESSIONS else "Classifier"
    if library == "fastml":
        return getattr(fastml, f"GradientBoosting{kind}")()
    if library == "LightGBM":
        return getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")(verbose=-1)
    return getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")(
        cat_features=list(X.select_dtypes("category")) if name in FRAMES else None,
        iterations=10 if is_small else None,
        verbose=False,
        allow_writing_files=False,
    )


@pytest.mark.parametrize("library", ["fastml", "CatBoost", "LightGBM"])
@pytest.mark.parametrize("name", FRAMES + ARRAYS)
def test_fit(name, library, race, benchmark, size, results, request):
    is_small = request.config.getoption("--small")
    if is_small and name not in SMOKE_TEST_TABLES:
        pytest.skip("a smoke test needs few tables")
    X, y, X_test, y_test = table(name, size)
    if library == "CatBoost":
        X = with_missing_as_a_level(X)
        X_test = with_missing_as_a_level(X_test)
    model = default_model(library, name, X, is_small)
    race("defaults", name, library, partial(model.fit, X, y), is_slow=library == "CatBoost")
    if name in REGRESSIONS:
        loss = root_mean_squared_error(y_test, model.predict(X_test))
    else:
        loss = log_loss(y_test, model.predict_proba(X_test))
    benchmark.extra_info["loss"] = loss
    seconds = benchmark.stats["min"] if benchmark.enabled else 1.0
    results.setdefault(name, {})[library] = {"loss": loss, "seconds": seconds}
    assert np.isfinite(loss)


def loss_ratio(of_table):
    best = min(of_table["CatBoost"]["loss"], of_table["LightGBM"]["loss"])
    return of_table["fastml"]["loss"] / best


def speed_up(of_table):
    return of_table["CatBoost"]["seconds"] / of_table["fastml"]["seconds"]


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


SUMMARIES = {
    "loss over the better peer's, geometric mean": (loss_ratio, geometric_mean, {"at_most": 1.02}),
    "loss over the better peer's, worst table": (loss_ratio, max, {"at_most": 1.08}),
    "CatBoost's fit time over ours, geometric mean": (speed_up, geometric_mean, {"at_least": 5}),
}


@pytest.mark.parametrize("summary", SUMMARIES)
def test_over_all_tables(summary, results, limit, benchmark):
    complete = [of_table for of_table in results.values() if len(of_table) == 3]
    if not complete:
        pytest.skip("needs the results of test_fit for all three libraries")
    measure, combine, target = SUMMARIES[summary]
    value = benchmark.pedantic(combine, [[measure(of_table) for of_table in complete]])
    limit(f"default boosting: {summary}", value, **target)


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("name", ["diamonds", "doctors", "hotels", "lectures"])
def test_quantile_cover(name, alpha, limit, benchmark, size, request):
    if request.config.getoption("--small") and name not in SMOKE_TEST_TABLES:
        pytest.skip("a smoke test needs few tables")
    X, y, X_test, y_test = table(name, size)
    model = fastml.GradientBoostingRegressor(loss="quantile", alpha=alpha)
    predictions = benchmark.pedantic(model.fit, [X, y]).predict(X_test)
    # Where many targets equal the prediction, any share between these two is covered.
    below = np.mean(y_test < predictions)
    at_most = np.mean(y_test <= predictions)
    error = max(below - alpha, alpha - at_most, 0)
    limit(f"quantile {alpha} of {name}: error of its cover, in points", 100 * error, at_most=2.5)
