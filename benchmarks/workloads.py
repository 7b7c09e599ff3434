"""The data on which libraries race."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification

from tests.datasets import real


def gauss(n_rows, n_features, n_queries, dtype=np.float32, offset=0):
    def make(size):
        rng = np.random.default_rng(0)
        return [
            (offset + rng.normal(size=(size(n), n_features))).astype(dtype)
            for n in (n_rows, n_queries)
        ]

    return make


def uniform(n_rows, n_features, n_queries):
    return lambda size: [
        np.random.default_rng(n).random((size(n), n_features)) for n in (n_rows, n_queries)
    ]


def labelled(name, size, dtype=np.float32):
    X, y, X_test, y_test = real(name)
    train, test = slice(size(len(y))), slice(size(len(y_test)))
    return X[train].astype(dtype), y[train], X_test[test].astype(dtype), y_test[test]


def rows_of(name, n_queries=None, dtype=np.float32):
    def make(size):
        X, _, X_test, _ = labelled(name, size, dtype)
        return X, X_test[:n_queries]

    return make


@lru_cache(1)
def classification(n_rows):
    """Give twice `n_rows` rows of one distribution: a training set and a test set."""
    X, y = make_classification(2 * n_rows, 50, n_informative=25, random_state=0)
    return X[:n_rows].astype(np.float32), y[:n_rows], X[n_rows:].astype(np.float32), y[n_rows:]


class Search(NamedTuple):
    make: Callable
    scan_target: float | None = None
    screen_target: float | None = None
    k: int = 10
    p: float = 2
    few_features: bool = False
    one_by_one: bool = False

    @property
    def libraries(self):
        if self.few_features:
            return ["fastml", "pykdtree", "intelex", "cKDTree", "scikit-learn"]
        return ["fastml scan", "fastml", "intelex", "Faiss", "scikit-learn"]


SEARCH_WORKLOADS = {
    "gauss 100k x 16": Search(gauss(100_000, 16, 4000), 1.5),
    "gauss 100k x 128": Search(gauss(100_000, 128, 2000), 1.25),
    "gauss 100k x 128, k=100": Search(gauss(100_000, 128, 2000), 1.1, k=100),
    "gauss 100k x 128, offset 10,000": Search(gauss(100_000, 128, 2000, offset=1e4)),
    "letter, k=5": Search(rows_of("letter"), 1.3, k=5),
    "Fashion-MNIST, k=5": Search(rows_of("fashion_mnist", 2000), 1.1, 4, k=5),
    "Fashion-MNIST, p=1, k=5": Search(rows_of("fashion_mnist", 200), 1.6, 6, k=5, p=1),
    "gauss 50k x 64, p=1": Search(gauss(50_000, 64, 1000), 1.8, 4, p=1),
    "gauss 50k x 64, p=inf": Search(gauss(50_000, 64, 300), 15, p=np.inf),
    "gauss 50k x 64, p=3": Search(gauss(50_000, 64, 100), 30, p=3),
    "gauss 50k x 64, p=1.5": Search(gauss(50_000, 64, 100), 5, p=1.5),
    "gauss 100k x 128, 20 calls of one query": Search(
        gauss(100_000, 128, 20), None, 1.5, one_by_one=True
    ),
    "geonames, float64": Search(rows_of("geonames", dtype=float), None, 1.5, few_features=True),
    "uniform 1M x 3, float64": Search(uniform(10**6, 3, 200_000), None, 2, few_features=True),
    "gauss 100k x 8, float64": Search(
        gauss(100_000, 8, 10_000, float), None, 1.5, few_features=True
    ),
}
