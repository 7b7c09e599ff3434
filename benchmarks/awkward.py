"""Ordinary data that is hard on a screen: ties, outliers, width and long lists."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import OneHotEncoder

from benchmarks.workloads import labelled

FILL_VALUE = 9.96921e36  # netCDF's
SENTINEL = -9999999


def normal(rng, n, d):
    return rng.standard_normal((n, d), np.float32)


def uniform(rng, n, d):
    return rng.random((n, d))


def blank_rows(share):
    return lambda rng, n, d: normal(rng, n, d) * (rng.random((n, 1)) > share)


def flags(share):
    return lambda rng, n, d: (rng.random((n, d), np.float32) < share).astype(np.float32)


def one_hot(rng, n, d):
    return np.eye(d, dtype=np.float32)[rng.integers(d, size=n)]


def mostly_zero(rng, n, d):
    return uniform(rng, n, d) * (rng.random((n, d)) > 0.95)


def one_cell(value):
    def make(rng, n, d):
        X = uniform(rng, n, d)
        X[n // 3, 0] = value
        return X

    return make


def rank_three(rng, n, d):
    return normal(rng, n, 3) @ normal(np.random.default_rng(1), 3, d)


def each_with(value):
    def make(rng, n, d):
        X = normal(rng, n, d)
        X[np.arange(n), rng.integers(d, size=n)] = value
        return X

    return make


def drawn(make_rows, n_rows, n_features, n_queries=2000, make_queries=None):
    def make(size):
        rng = np.random.default_rng(0)
        rows = make_rows(rng, size(n_rows), n_features)
        return rows, (make_queries or make_rows)(rng, size(n_queries), n_features)

    return make


def adult_categories(size):
    X, _, X_test, _ = labelled("adult", size)
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    return encoder.fit_transform(X[:, [1, 5, 8, 9]]), encoder.transform(X_test[:4000, [1, 5, 8, 9]])


def strangers_after_friends(size):
    rows, friends = drawn(rank_three, 50_000, 32, 10_000)(size)
    return rows, friends, 2 * normal(np.random.default_rng(2), size(4000), 32)


class Awkward(NamedTuple):
    make: Callable  # gives the rows, and one or more batches of queries
    metric: str = "minkowski"
    radius: float | None = None
    target: float = 1.5

    def run(self, kind, rows, *batches):
        """Fit, search each batch, and give the distances of the last."""
        model = kind(n_neighbors=10, radius=self.radius or 1, metric=self.metric, n_jobs=-1).fit(
            rows
        )
        search = model.radius_neighbors if self.radius else model.kneighbors
        return [search(queries)[0] for queries in batches][-1]


AWKWARD = {
    "adult, four columns one-hot": Awkward(adult_categories),
    "gauss 15k x 32, a third blank": Awkward(drawn(blank_rows(1 / 3), 15_000, 32)),
    "gauss 15k x 32, a third blank, cosine": Awkward(
        drawn(blank_rows(1 / 3), 15_000, 32), "cosine"
    ),
    "gauss 15k x 32, 90% blank": Awkward(drawn(blank_rows(0.9), 15_000, 32)),
    "0/1 20k x 1,000, 0.2% ones, cosine": Awkward(
        drawn(flags(0.002), 20_000, 1000, 1000), "cosine"
    ),
    "one-hot 20k x 2,000": Awkward(drawn(one_hot, 20_000, 2000, 1000)),
    "0/1 50k x 100, 1% ones": Awkward(drawn(flags(0.01), 50_000, 100)),
    "uniform 100k x 4, 95% zeros": Awkward(drawn(mostly_zero, 100_000, 4)),
    "uniform 100k x 3, a cell of 1e22": Awkward(
        drawn(one_cell(1e22), 100_000, 3, make_queries=uniform)
    ),
    "uniform 100k x 3, a fill value": Awkward(
        drawn(one_cell(FILL_VALUE), 100_000, 3, make_queries=uniform)
    ),
    "gauss 50k x 32, a sentinel in each query": Awkward(
        drawn(normal, 50_000, 32, make_queries=each_with(SENTINEL))
    ),
    "gauss 50k x 32, a fill value in each query": Awkward(
        drawn(normal, 50_000, 32, make_queries=each_with(FILL_VALUE))
    ),
    "rank 3, 50k x 32, then queries off it": Awkward(strangers_after_friends),
    "gauss 2k x 20,000": Awkward(drawn(normal, 2000, 20_000, 500), target=1),
    "gauss 50k x 32, 840 within the radius": Awkward(drawn(normal, 50_000, 32, 1000), radius=5.88),
    "gauss 50k x 32, 7,500 within the radius": Awkward(
        drawn(normal, 50_000, 32, 1000), radius=6.92
    ),
    "uniform 100k x 3, radius 0.5": Awkward(drawn(uniform, 100_000, 3, 500), radius=0.5),
}
