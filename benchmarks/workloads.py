"""The data on which libraries race."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification, make_regression

from tests.datasets import real


def gauss(n_rows, n_features, n_queries, dtype=np.float32, offset=0):
    def make(size):
        rng = np.random.default_rng(0)
        return [
            offset + rng.standard_normal((size(n), n_features), dtype) for n in (n_rows, n_queries)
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


@lru_cache(1)
def regression(n_rows):
    """Do as `classification`, with a continuous target."""
    X, y = make_regression(2 * n_rows, 50, n_informative=25, random_state=0)
    return X[:n_rows].astype(np.float32), y[:n_rows], X[n_rows:].astype(np.float32), y[n_rows:]


BRUTE_FORCE = ("intelex", "Faiss", "scikit-learn")
TREES = ("pykdtree", "intelex", "cKDTree", "scikit-learn")


class Search(NamedTuple):
    make: Callable
    target: float | None = None
    k: int = 10
    p: float = 2
    metric: str = "minkowski"
    peers: tuple = BRUTE_FORCE
    ours: str = "fastml prepared"
    one_by_one: bool = False


_GLOSSES, _FASHION = rows_of("glosses"), rows_of("fashion_mnist", 2000)
WARM = {
    "glosses": Search(_GLOSSES, 4, peers=(*BRUTE_FORCE, "Faiss HNSW")),
    "glosses, cosine": Search(_GLOSSES, 3.5, metric="cosine"),
    "glosses, inner product": Search(_GLOSSES, 3.5, metric="inner_product"),
    "Fashion-MNIST, k=5": Search(_FASHION, 10, k=5),
    "Fashion-MNIST, p=1, k=5": Search(rows_of("fashion_mnist", 200), 8, k=5, p=1),
    "letter, k=5": Search(rows_of("letter"), 1.3, k=5),
    "geonames, float64": Search(rows_of("geonames", dtype=float), 1.5, peers=TREES),
    "gauss 100k x 16": Search(gauss(100_000, 16, 4000), 1.5),
    "gauss 100k x 128": Search(gauss(100_000, 128, 2000), 2.3),
    "gauss 100k x 128, k=100": Search(gauss(100_000, 128, 2000), 1.1, k=100),
    "gauss 100k x 128, offset 10,000": Search(gauss(100_000, 128, 2000, offset=1e4)),
    "gauss 100k x 128, 20 calls of one query": Search(
        gauss(100_000, 128, 20), 1.5, one_by_one=True
    ),
    "gauss 50k x 768": Search(gauss(50_000, 768, 2000), 2),
    "gauss 100k x 64, k=1,000": Search(gauss(100_000, 64, 500), 2, k=1000),
    "gauss 50k x 64, p=1": Search(gauss(50_000, 64, 1000), 4, p=1),
    "gauss 50k x 64, p=inf": Search(gauss(50_000, 64, 300), 15, p=np.inf),
    "gauss 50k x 64, p=3": Search(gauss(50_000, 64, 100), 30, p=3),
    "gauss 50k x 64, p=1.5": Search(gauss(50_000, 64, 100), 5, p=1.5),
    "uniform 1M x 3, float64": Search(uniform(10**6, 3, 200_000), 2, peers=TREES),
    "gauss 100k x 8, float64": Search(gauss(100_000, 8, 10_000, float), 1.5, peers=TREES),
}

_IN_PLACE = ("intelex", "faiss.knn")
_BY_DEFAULT = {"peers": _IN_PLACE, "ours": "fastml"}
_COPYING = {"peers": ("Faiss",), "ours": "fastml"}
_BY_FUNCTION = {"peers": _IN_PLACE, "ours": "fastml function"}
_BORROWING = {"peers": _IN_PLACE, "ours": "fastml borrowing"}
_ONE, _HUNDRED = gauss(10**6, 128, 1), gauss(10**6, 128, 100)
FIRST_CALL = {
    "glosses": Search(_GLOSSES, **_BY_DEFAULT),
    "Fashion-MNIST, k=5": Search(_FASHION, 3, k=5, **_BY_DEFAULT),
    "gauss 100k x 128": Search(gauss(100_000, 128, 2000), 1.8, **_BY_DEFAULT),
    "gauss 50k x 384, 200 queries, function": Search(gauss(50_000, 384, 200), 1.3, **_BY_FUNCTION),
    "gauss 1M x 128, 1 query, function": Search(_ONE, 1, **_BY_FUNCTION),
    "gauss 1M x 128, 1 query, copy=False": Search(_ONE, 0.7, **_BORROWING),
    "gauss 1M x 128, 1 query, copying": Search(_ONE, 1.5, **_COPYING),
    "gauss 1M x 128, 100 queries, function": Search(_HUNDRED, 1.3, **_BY_FUNCTION),
    "gauss 1M x 128, 100 queries, copy=False": Search(_HUNDRED, 1.1, **_BORROWING),
    "gauss 1M x 128, 100 queries, copying": Search(_HUNDRED, 1.5, **_COPYING),
}
