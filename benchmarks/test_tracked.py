"""Short benchmarks for catching regressions: see `benchmarks.track`.

Each records a `score`: its time over a fixed reference workload's, or its bytes.
"""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

import fastml
from benchmarks.measuring import first_prediction, import_scikit_learn, memory, ratio_to
from fastml import kernels
from fastml.augment import AugmentedClassifier, GaussianNoise
from fastml.kernels._runtime import one_thread
from tests import screens

rng = np.random.default_rng(0)
X = rng.standard_normal((20_000, 32), np.float32)
y = (X[:, :5].sum(axis=1) + rng.normal(size=len(X)) > 0).astype(int)
WIDE = (X[:8000, :10] @ rng.normal(size=(10, 200))).astype(np.float32)
INDICES = rng.integers(len(X), size=(100_000, 10))
WORDS = sparse.random_array((len(X), 5000), density=0.003, format="csr", random_state=0)
GAPS = np.where(X[:8000, 16:] > 1.3, np.nan, X[:8000, :16])
STUMPS = rng.integers(32, size=200), *rng.normal(size=(3, 200))


AdaBoost = partial(fastml.AdaBoostClassifier, calibrate=False)


def reference():
    """Arithmetic, memory traffic and sorting, in code that no change to fastml can touch."""
    np.einsum("ij,kj->ik", X[:2000], X[:100])
    np.argsort(X[:, :4], axis=0, kind="stable")


def search(rows, n_queries, **params):
    return partial(fastml.NearestNeighbors(**params).fit(rows).kneighbors, rows[:n_queries])


WORKLOADS = {
    "distances": lambda: partial(kernels.minkowski_distances, X[:800]),
    "scan": lambda: search(X, 600, algorithm="brute"),
    "scan, p=1": lambda: search(X, 400, algorithm="brute", p=1),
    "scan, p=1.5": lambda: search(X[:5000], 200, algorithm="brute", p=1.5),
    "tree": lambda: search(X[:, :3], 10_000, algorithm="kd_tree"),
    "tree building": lambda: partial(
        fastml.NearestNeighbors(algorithm="kd_tree").fit, X.reshape(-1, 16)
    ),
    "projection": lambda: partial(
        screens.search, screens.named("components", WIDE), WIDE[:2000], 5
    ),
    "codes": lambda: partial(screens.search, screens.named("codes", X, p=1), X[:800], 5),
    "product codes": lambda: partial(screens.search, screens.named("codes", WIDE), WIDE[:800], 5),
    "first call": lambda: partial(
        kernels.kneighbors, np.tile(X, (1, 8)), WIDE.reshape(-1, 256)[:1], 5
    ),
    "inverted index": lambda: partial(
        kernels.Index(WORDS, metric="cosine").kneighbors, WORDS[:500], 5
    ),
    "mahalanobis": lambda: search(X, 600, metric="mahalanobis", metric_params={"V": np.cov(X.T)}),
    "haversine": lambda: search(X[:, :2] / 4, 10_000, metric="haversine"),
    "another library's metric": lambda: search(X[:2000], 200, metric="canberra"),
    "bits": lambda: search(WIDE > 0, 1000, metric="hamming"),
    "sets": lambda: search(WIDE > 0, 1000, metric="jaccard"),
    "gaps": lambda: search(GAPS, 500, metric="nan_euclidean"),
    "KNNImputer": lambda: partial(fastml.KNNImputer().fit_transform, GAPS[:2000]),
    "shared ties": lambda: partial(
        fastml.KNeighborsClassifier().fit(X[:, :3].round(), y).predict, X[:4000, :3].round()
    ),
    "allowed rows": lambda: partial(search(X, 600), allowed=y > 0),
    "top_k": lambda: partial(kernels.top_k, np.tile(X.ravel(), 5), 500),
    "vote": lambda: partial(kernels.vote, y, INDICES),
    "best_stump": lambda: partial(kernels.best_stump, X, y),
    "stump_scores": lambda: partial(kernels.stump_scores, np.tile(X, (6, 1)), *STUMPS),
    "KNeighborsClassifier": lambda: partial(
        fastml.KNeighborsClassifier().fit(X[:2000], y[:2000]).predict_proba, X[:4000]
    ),
    "KNeighborsRegressor": lambda: partial(
        fastml.KNeighborsRegressor().fit(X[:2000], y[:2000]).predict, X[:4000]
    ),
    "KNeighborsTransformer": lambda: partial(
        fastml.KNeighborsTransformer().fit_transform, X[:3000]
    ),
    "radius_neighbors": lambda: (
        fastml.NearestNeighbors(radius=5).fit(X[:2500]).radius_neighbors_graph
    ),
    "KNeighborsClassifierCV": lambda: partial(
        fastml.KNeighborsClassifierCV().fit, X[:1000], y[:1000]
    ),
    "KNeighborsRegressorCV": lambda: partial(
        fastml.KNeighborsRegressorCV(range(1, 9)).fit, X[:1000], y[:1000]
    ),
    "AdaBoostClassifier": lambda: partial(AdaBoost().fit, X[:5000], y[:5000]),
    "AdaBoostClassifier, MH": lambda: partial(AdaBoost().fit, X[:500], np.arange(500) % 5),
    "trees": lambda: partial(AdaBoost(n_estimators=10, max_depth=6).fit, X[:5000], y[:5000]),
    "trees, predicting": lambda: partial(AdaBoost(max_depth=4).fit(X[:5000], y[:5000]).predict, X),
    "gradient boosting": lambda: partial(
        fastml.GradientBoostingClassifier(n_estimators=10).fit, X[:5000], y[:5000]
    ),
    "gradient boosting, a quantile": lambda: partial(
        fastml.GradientBoostingRegressor(n_estimators=10, loss="quantile").fit,
        X[:5000],
        X[:5000, 0],
    ),
    "sparse trees": lambda: partial(AdaBoost(n_estimators=2, max_depth=2).fit, WORDS, y),
    "regression trees": lambda: partial(
        fastml.AdaBoostRegressor(n_estimators=20, random_state=0).fit, X[:5000], X[:5000, 0]
    ),
    "RadiusNeighborsRegressor": lambda: partial(
        fastml.RadiusNeighborsRegressor(5).fit(X[:2000], y[:2000]).predict, X[:2000]
    ),
    "AdaBoostRegressor": lambda: partial(
        fastml.AdaBoostRegressor(random_state=0).fit(X[:300], X[:300, 0]).predict, X[:4000]
    ),
    "MajorityBoostClassifier": lambda: partial(
        fastml.MajorityBoostClassifier().fit, X[:8000], y[:8000]
    ),
    "BiasVariance": lambda: partial(
        fastml.BiasVariance(fastml.KNeighborsClassifier(), n_rounds=50, random_state=0).fit,
        X[:1000],
        y[:1000],
    ),
    "AugmentedClassifier": lambda: partial(
        AugmentedClassifier(fastml.KNeighborsClassifier(), GaussianNoise(0.1)).fit, X, y
    ),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_time(name, benchmark):
    with one_thread():  # on a shared machine, a second thread mostly measures the neighbours
        benchmark.extra_info["score"] = ratio_to(reference, WORKLOADS[name](), benchmark, 25)


@pytest.mark.parametrize("model", [fastml.KNeighborsClassifier(), AdaBoost()], ids=str)
def test_peak_memory(model, benchmark):
    with one_thread():
        benchmark.extra_info["score"] = benchmark.pedantic(
            memory, [lambda: model.fit(X, y).predict(X[:200])]
        )[1]


def test_start_up(benchmark):
    benchmark.extra_info["score"] = ratio_to(import_scikit_learn, first_prediction, benchmark, 3)
