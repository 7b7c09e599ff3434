"""Fills Numba's cache ahead of time."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from . import kernels
from ._analysis.bias_variance import BiasVariance
from ._boosting.classifier import AdaBoostClassifier
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ._progress import Progress
from .kernels._boosting.criteria import ERROR
from .kernels._boosting.median import weighted_median
from .kernels._boosting.presort import presort
from .kernels._boosting.stump_search import prepare_search, search
from .kernels._neighbors.metrics import make_metric
from .kernels._neighbors.planner import every_screen
from .kernels._neighbors.selection import empty_found
from .kernels._threads import compiling_launchers


def _steps() -> Iterator[None]:
    """Run every kernel on a little data, pausing between them."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    for dtype in (np.float32, np.float64):
        X = rng.random((len(y), 64)).astype(dtype)
        for screen in chain(*(every_screen(X, make_metric(64, p)) for p in (1, 2))):
            screen.search(X.astype(np.float64), empty_found(len(X), 1), 1)
            yield
        for learner in (None, KNeighborsClassifier()):
            AdaBoostClassifier(learner, n_estimators=2, random_state=0).fit(X, y).predict(X)
        yield
    KNeighborsClassifier(weights="distance").fit(X, y).predict_proba(X)
    for model in (
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        AdaBoostClassifier(n_estimators=2),
    ):
        BiasVariance(model, n_rounds=2, random_state=0).fit(X, y)
        yield
    weights = np.full((len(y), 1), 1 / len(y))
    search(1, 1, prepare_search(presort(X, None, 1), y.astype(np.uint32), 2, weights, ERROR, 1))
    kernels.minkowski_distances(X)
    weighted_median(X, X[0], 1)
    yield


def warmup(*, verbose: bool = False) -> None:
    """Compile every kernel into Numba's cache, so that later processes start at once.

    Run it when building an image or starting a service, on the kind of CPU that will serve. It
    takes a minute or two on an empty cache.

    Parameters
    ----------
    verbose : bool, default=False
        Show progress.
    """
    with compiling_launchers():
        for _ in Progress(_steps(), desc="Compiling", unit="step", disable=not verbose):
            pass
