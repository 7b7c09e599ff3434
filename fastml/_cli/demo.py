"""``fastml demo``: compares fastml with scikit-learn on the digits that scikit-learn bundles."""

import time
import timeit
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import ensemble, neighbors
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import train_test_split

from .._analysis.bias_variance import BiasVariance
from .._boosting.classifier import AdaBoostClassifier
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._warmup import prepare

_TEST_SET_COPIES = 20  # the test set alone is too small to time


def demo(_: Namespace) -> None:
    """Print accuracy and speed for kNN and AdaBoost, and a bias-variance table."""
    comparison = _compare_on_digits()
    decomposition = _decompose_error()
    print(comparison)
    print("\nWhy kNN errs on a smooth curve with noise, by k:")
    print(decomposition)


def _compare_on_digits() -> str:
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    queries = np.tile(X_test, (_TEST_SET_COPIES, 1))
    sizes = f"{len(X):,} training rows, {len(X_test)} test rows, {X.shape[1]} columns"
    print(f"Handwritten digits: {sizes}.\n", flush=True)
    prepare(["stumps", "scan", "tree"], None, False, _announce_compiling)

    knn = "kNN, k=5"
    adaboost = "AdaBoost, 100 stumps"
    contestants = [
        (knn, "fastml", KNeighborsClassifier()),
        (knn, "scikit-learn", neighbors.KNeighborsClassifier(n_jobs=-1)),
        (adaboost, "fastml", AdaBoostClassifier(n_estimators=100)),
        (adaboost, "scikit-learn", ensemble.AdaBoostClassifier(n_estimators=100, random_state=0)),
    ]
    lines = [f"{'':<22}{'':<14}{'accuracy':>9}{'fit, ms':>10}{'rows/s':>13}"]
    for task, library, model in contestants:
        fit_seconds = _best_seconds(partial(model.fit, X, y))
        predict_seconds = _best_seconds(partial(model.predict, queries))
        accuracy = model.score(X_test, y_test)
        lines.append(
            f"{task:<22}{library:<14}{accuracy:>9.1%}"
            f"{1000 * fit_seconds:>10.1f}{len(queries) / predict_seconds:>13,.0f}"
        )
    return "\n".join(lines)


def _decompose_error() -> str:
    X, y = make_friedman1(1000, n_features=5, noise=2, random_state=0)
    study = BiasVariance(
        KNeighborsRegressor(),
        noise=4,
        param_name="n_neighbors",
        param_range=[1, 5, 25, 125],
        random_state=0,
    )
    return study.fit(X, y).summary()


def _announce_compiling() -> None:
    message = "Compiling for this CPU, which takes up to a minute. Later runs use the cache.\n"
    print(message, flush=True)


def _best_seconds(work: Callable[[], object]) -> float:
    time.sleep(0.1)  # the other library's idle threads are still spinning
    return min(timeit.repeat(work, number=1, repeat=3))
