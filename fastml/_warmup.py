"""Fills Numba's cache ahead of time."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from . import kernels
from ._analysis.bias_variance import BiasVariance
from ._boosting.classifier import AdaBoostClassifier
from ._boosting.regressor import AdaBoostRegressor
from ._host.progress import Progress
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .kernels._boosting import weighted_median
from .kernels._neighbors import Segment, empty_found, make_metric, merge
from .kernels._runtime import compile_starter


def _steps() -> Iterator[None]:
    """Run every kernel on a little data, pausing between them."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    found = empty_found(len(y), 1)
    for dtype in (np.float32, np.float64):
        X = rng.random((len(y), 64)).astype(dtype)
        for p in (1, 2):
            segment = Segment(X, make_metric("minkowski", X.shape[1], p)).surveyed()
            for offer in segment.offers():
                offer.build(segment, 1).search(X, found, 1)
                yield
        for learner in (None, KNeighborsClassifier()):
            AdaBoostClassifier(learner, n_estimators=2, random_state=0).fit(X, y).predict(X)
        AdaBoostRegressor(n_estimators=2, random_state=0).fit(X, y).predict(X)
        yield
    AdaBoostClassifier(n_estimators=1).fit(csr_array(X), y)
    merge(empty_found(len(y), 1), [found], [0])
    Segment(X.round(), segment.metric).surveyed()
    kernels.Index(X).radius_neighbors(None, 1)
    KNeighborsClassifier(weights="distance").fit(X, y).predict_proba(X)
    for model in (
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        AdaBoostClassifier(n_estimators=2),
    ):
        BiasVariance(model, n_rounds=2, random_state=0).fit(X, y)
        yield
    compile_starter()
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
    for _ in Progress(_steps(), desc="Compiling", unit="step", disable=not verbose):
        pass
