"""100 rounds of boosted trees beside their peers."""

from functools import partial

import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.metrics import log_loss, root_mean_squared_error

import fastml
from benchmarks.measuring import ratio_to
from benchmarks.workloads import classification, labelled, regression

SLOW_ROUNDS = 10  # of scikit-learn's, whose time is scaled up


def classifier(library, depth, n_rounds=100):
    if library.startswith("fastml"):
        algorithm = "real" if library == "fastml real" else "discrete"
        return fastml.AdaBoostClassifier(
            n_estimators=n_rounds, max_depth=depth, algorithm=algorithm, calibrate=False
        )
    if library == "XGBoost":
        return pytest.importorskip("xgboost").XGBClassifier(n_estimators=n_rounds, max_depth=depth)
    if library == "LightGBM":
        return pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=n_rounds,
            max_depth=depth,
            num_leaves=2**depth,
            learning_rate=0.3,
            verbose=-1,
        )
    learner = tree.DecisionTreeClassifier(max_depth=depth)
    return ensemble.AdaBoostClassifier(learner, n_estimators=n_rounds, random_state=0)


def regressor(library, depth):
    if library == "fastml":
        return fastml.AdaBoostRegressor(max_depth=depth, random_state=0)
    return ensemble.AdaBoostRegressor(tree.DecisionTreeRegressor(max_depth=depth), random_state=0)


def shortened(library, depth):
    """Give a model, and its share of the 100 rounds."""
    n_rounds = max(SLOW_ROUNDS // depth, 2) if library == "scikit-learn" else 100
    return classifier(library, depth, n_rounds), n_rounds / 100


def fit(race, benchmark, name, library, model, data, share=1, target=None):
    race("boosting", name, library, partial(model.fit, *data[:2]), share, target=target)
    error = 1 - model.score(*data[2:])
    benchmark.extra_info["error"] = error if share == 1 else None
    return error


LIBRARIES = ["fastml", "fastml real", "XGBoost", "LightGBM", "scikit-learn"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("n_rows", "depth", "target"), [(10**5, 1, 3), (10**5, 6, 1.5), (10**6, 1, 2), (10**6, 6, 1.2)]
)
def test_fit(n_rows, depth, target, library, race, benchmark, size):
    if library == "scikit-learn" and n_rows > 10**5:
        pytest.skip("takes too long")
    (model, share), data = shortened(library, depth), classification(size(n_rows))
    name, target = f"fit {n_rows:,} x 50, depth {depth}", None if share < 1 else target
    assert fit(race, benchmark, name, library, model, data, share, target) < 0.4


def gradient_booster(library, kind, n_rounds, depth=6):
    shared = {"n_estimators": n_rounds, "max_depth": depth, "learning_rate": 0.1}
    if library == "fastml":
        plain = {"min_samples_leaf": 1, "l2_regularization": 1.0, "max_features": None}
        return getattr(fastml, f"GradientBoosting{kind}")(**shared, **plain)
    if library == "LightGBM":
        return getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")(
            **shared, num_leaves=2**depth, verbose=-1
        )
    if library == "scikit-learn":
        return getattr(ensemble, f"GradientBoosting{kind}")(**shared)
    method = "exact" if "exact" in library else "hist"
    return getattr(pytest.importorskip("xgboost"), f"XGB{kind}")(**shared, tree_method=method)


TABLES = {
    "100,000 x 50": ("Classifier", lambda size: classification(size(10**5))),
    "100,000 x 50, regression": ("Regressor", lambda size: regression(size(10**5))),
    "1,000,000 x 50": ("Classifier", lambda size: classification(size(10**6))),
    "adult": ("Classifier", partial(labelled, "adult")),
    "diamonds": ("Regressor", partial(labelled, "diamonds")),
    "letter": ("Classifier", partial(labelled, "letter")),
}


@pytest.mark.parametrize(
    ("library", "n_rounds", "target"),
    [
        ("fastml", 100, None),
        ("XGBoost", 100, 1.2),
        ("LightGBM", 100, 1.2),
        ("XGBoost exact", 10, 8),
        ("scikit-learn", 2, 50),
    ],
)
@pytest.mark.parametrize("table", list(TABLES))
def test_gradient_boosting(table, library, n_rounds, target, race, benchmark, size):
    if table.startswith("1,000,000") and n_rounds < 100:
        pytest.skip("takes too long")
    kind, make = TABLES[table]
    X, y, X_test, y_test = make(size)
    if library == "scikit-learn":
        X, X_test = np.nan_to_num(X), np.nan_to_num(X_test)
    model = gradient_booster(library, kind, n_rounds)
    name = f"gradient boosting, {table}"
    race("boosting", name, library, partial(model.fit, X, y), n_rounds / 100, target=target)
    if kind == "Regressor":
        loss, limit = root_mean_squared_error(y_test, model.predict(X_test)), y_test.std()
    else:
        loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
        limit = np.log(len(model.classes_))
    benchmark.extra_info["loss"] = loss if n_rounds == 100 else None
    assert loss < 2 * limit


@pytest.mark.parametrize("library", ["fastml", "XGBoost", "LightGBM", "scikit-learn"])
@pytest.mark.parametrize(("depth", "target"), [(1, 6), (6, 3)])
def test_predict(depth, target, library, race, size):
    (model, share), (X, y, X_test, y_test) = (
        shortened(library, depth),
        classification(size(100_000)),
    )
    predict = partial(model.fit(X[:20_000], y[:20_000]).predict, np.tile(X_test, (5, 1)))
    target = {"XGBoost": target, "scikit-learn": 150 if depth == 1 else None}.get(library)
    labels = race(
        "boosting", f"predict 500,000 x 50, depth {depth}", library, predict, share, target=target
    )
    assert np.mean(labels[: len(y_test)] == y_test) > 0.65


@pytest.mark.parametrize("library", ["fastml", "fastml real", "scikit-learn"])
def test_fit_letter_stumps(library, race, benchmark, size):
    (model, share), target = shortened(library, 1), 20 if library == "scikit-learn" else None
    data = labelled("letter", size)
    assert (
        fit(race, benchmark, "fit letter, depth 1", library, model, data, share, target) < 25 / 26
    )


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
def test_fit_letter_trees(library, race, benchmark, size):
    model = classifier(library, 14, 200)
    name = "fit letter, 200 rounds of depth 14"
    assert fit(race, benchmark, name, library, model, labelled("letter", size), target=10) < 0.8


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
def test_fit_many_classes(library, race, size):
    rng = np.random.default_rng(0)
    y = rng.integers(1000, size=size(20_000))
    X = (rng.normal(size=(1000, 20))[y] + rng.normal(size=(len(y), 20)) / 2).astype(np.float32)
    n_rounds = 50 if library == "fastml" else 2
    work = partial(classifier(library, 1, n_rounds).fit, X, y)
    assert (
        len(
            race(
                "boosting", "fit 50 stumps, 1,000 classes", library, work, n_rounds / 50, target=10
            )
        )
        == n_rounds
    )


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
@pytest.mark.parametrize("step", ["fit", "predict"])
@pytest.mark.parametrize("depth", [3, 10])
def test_regressor(depth, step, library, race, size):
    (X, y, _, _), model = labelled("diamonds", size), regressor(library, depth)
    work = partial(model.fit, X, y) if step == "fit" else partial(model.fit(X, y).predict, X)
    race(
        "boosting",
        f"{step} diamonds, 50 regression trees of depth {depth}",
        library,
        work,
        target=10,
    )
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
@pytest.mark.parametrize("n_classes", [2, 10])
def test_ten_times_the_rows_with_random_labels(n_classes, algorithm, benchmark, limit, size):
    rng, model = np.random.default_rng(0), classifier("fastml", 3, 20)
    X, y = rng.random((size(500_000), 10), np.float32), rng.integers(n_classes, size=size(500_000))
    model.set_params(algorithm=algorithm, n_jobs=1)
    few, many = (partial(model.fit, X[:n], y[:n]) for n in (len(y) // 10, len(y)))
    name = f"time for ten times the rows: {algorithm}, {n_classes} random classes"
    limit(name, ratio_to(few, many, benchmark, 2), 13)
