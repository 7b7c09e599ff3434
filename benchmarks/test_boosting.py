"""200 boosted stumps beside their peers."""

import numpy as np
import pytest
from sklearn import ensemble

import fastml
from benchmarks.workloads import classification, labelled

MODELS = {
    "fastml": lambda: fastml.AdaBoostClassifier(n_estimators=200, algorithm="discrete"),
    "fastml real": lambda: fastml.AdaBoostClassifier(n_estimators=200, algorithm="real"),
    "XGBoost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=200, max_depth=1),
    "LightGBM": lambda: pytest.importorskip("lightgbm").LGBMClassifier(
        n_estimators=200, num_leaves=2, learning_rate=0.3, verbose=-1
    ),
    "scikit-learn": lambda: ensemble.AdaBoostClassifier(n_estimators=10, random_state=0),
}
SHARES = {"scikit-learn": 10 / 200}


def fit(race, benchmark, name, library, data, target):
    model, share = MODELS[library](), SHARES.get(library, 1)
    race("boosting", name, library, lambda: model.fit(*data[:2]), share, target=target)
    accuracy = model.score(*data[2:])
    benchmark.extra_info["accuracy"] = accuracy if share == 1 else None
    return accuracy


@pytest.mark.parametrize("library", MODELS)
def test_fit(library, race, benchmark, size):
    data, target = classification(size(100_000)), {"XGBoost": 2, "scikit-learn": 150}.get(library)
    assert fit(race, benchmark, "fit 100,000 x 50", library, data, target) > 0.65


@pytest.mark.parametrize("library", MODELS)
def test_predict(library, race, size):
    X, y, X_test, y_test = classification(size(100_000))
    model, batch = MODELS[library]().fit(X[:20_000], y[:20_000]), np.tile(X_test, (10, 1))
    target, share = {"XGBoost": 6, "scikit-learn": 150}.get(library), SHARES.get(library, 1)
    labels = race(
        "boosting",
        "predict 1,000,000 x 50",
        library,
        lambda: model.predict(batch),
        share,
        target=target,
    )
    assert np.mean(labels[: len(y_test)] == y_test) > 0.65


@pytest.mark.parametrize("library", ["fastml", "fastml real", "scikit-learn"])
def test_fit_letter(library, race, benchmark, size):
    data, target = labelled("letter", size), 20 if library == "scikit-learn" else None
    assert fit(race, benchmark, "fit letter, 26 classes", library, data, target) > 1 / 26
