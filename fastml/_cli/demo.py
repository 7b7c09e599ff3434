"""``fastml demo``: scikit-learn's bundled digits, beside scikit-learn."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from timeit import repeat

import numpy as np
from sklearn import ensemble, neighbors
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import train_test_split

from .._analysis.bias_variance import BiasVariance
from .._boosting.classifier import AdaBoostClassifier
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._warmup import prepare

_BATCH_COPIES = 20


def _say_compiling() -> None:
    print(
        "Compiling for this CPU, which takes up to a minute. Later runs use the cache.\n",
        flush=True,
    )


def _seconds(work: Callable[[], object]) -> float:
    time.sleep(0.1)  # the other library's idle threads are still spinning
    return min(repeat(work, number=1, repeat=3))


def demo(_: Namespace) -> None:
    """Print accuracy and speed for kNN and AdaBoost, and a bias-variance table."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    batch = np.tile(X_test, (_BATCH_COPIES, 1))
    sizes = f"{len(X):,} training rows, {len(X_test)} test rows, {X.shape[1]} columns"
    print(f"Handwritten digits: {sizes}.\n", flush=True)
    models = {
        ("kNN, k=5", "fastml"): KNeighborsClassifier(),
        ("kNN, k=5", "scikit-learn"): neighbors.KNeighborsClassifier(n_jobs=-1),
        ("AdaBoost, 100 stumps", "fastml"): AdaBoostClassifier(n_estimators=100),
        ("AdaBoost, 100 stumps", "scikit-learn"): ensemble.AdaBoostClassifier(
            n_estimators=100, random_state=0
        ),
    }
    lines = [f"{'':<22}{'':<14}{'accuracy':>9}{'fit, ms':>10}{'rows/s':>13}"]
    prepare(["stumps", "scan", "tree"], None, False, _say_compiling)
    for (task, library), model in models.items():
        fit = _seconds(partial(model.fit, X, y))
        predict = _seconds(partial(model.predict, batch))
        accuracy = model.score(X_test, y_test)
        lines.append(
            f"{task:<22}{library:<14}{accuracy:>9.1%}"
            f"{1000 * fit:>10.1f}{len(batch) / predict:>13,.0f}"
        )
    study = BiasVariance(KNeighborsRegressor(), noise=4, random_state=0, param_name="n_neighbors")
    study.set_params(param_range=[1, 5, 25, 125])
    study.fit(*make_friedman1(1000, n_features=5, noise=2, random_state=0))
    print(*lines, "", "Why kNN errs on a smooth curve with noise, by k:", study.summary(), sep="\n")
