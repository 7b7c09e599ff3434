"""Looks for slow cases: ``python -m benchmarks.sweep`` compares with scikit-learn on many data.

With ``--choices`` it compares algorithm="auto" with the forced choices instead. The prices in
kernels/_neighbors/costs.py are set from that.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
from sklearn import neighbors
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastml
from benchmarks import awkward
from benchmarks.measuring import seconds
from tests.datasets import real

SHAPES = [
    (1000, 2),
    (1000, 30),
    (1000, 1000),
    (30_000, 4),
    (30_000, 8),
    (30_000, 16),
    (30_000, 64),
    (30_000, 1000),
    (10**6, 2),
    (10**6, 12),
    (10**6, 32),
]


def clusters(count, rng, n, d):
    return 5 * rng.normal(size=(count, d))[rng.integers(count, size=n)] + rng.normal(size=(n, d))


def with_cells(value, rng, n, d):
    """Put a value into one cell of every twentieth row or so, queries included."""
    return np.where(rng.random((n, d)) < 0.05 / d, value, rng.normal(size=(n, d)))


KINDS = {
    "isotropic": lambda rng, n, d: rng.standard_normal((n, d), np.float32),
    "clustered": partial(clusters, 50),
    "few clusters": partial(clusters, 5),
    "low-rank": lambda rng, n, d: rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)),
    "heavy-tailed": lambda rng, n, d: rng.standard_t(1.5, (n, d)),
    "integer": lambda rng, n, d: rng.integers(4, size=(n, d)),
    "timestamp": lambda rng, n, d: np.c_[1.7e9 + 60.0 * np.arange(n), rng.normal(size=(n, d - 1))],
}
AWKWARD_KINDS = {
    "copies": lambda rng, n, d: rng.normal(size=(n // 100, d))[rng.integers(n // 100, size=n)],
    "half blank": awkward.blank_rows(0.5),
    "flags": awkward.flags(0.03),
    "scaled flags": lambda rng, n, d: awkward.flags(0.03)(rng, n, d) / 0.17,
    "one-hot": awkward.one_hot,
    "mostly zero": awkward.mostly_zero,
    "fill values": partial(with_cells, awkward.FILL_VALUE),
    "sentinels": partial(with_cells, awkward.SENTINEL),
}
RACED_SHAPES = [(2000, 20), (20_000, 4), (20_000, 32), (5000, 300)]
RACED_ROWS, RACED_QUERIES = 20_000, 1000
TABLES = [
    "adult",
    "diamonds",
    "geonames",
    "letter",
    "pendigits",
    "sonar",
    "spambase",
    "glosses",
    "fashion_mnist",
]
METRICS = {
    "p=2": {},
    "cosine": {"metric": "cosine"},
    "p=1": {"p": 1},
    "p=inf": {"p": np.inf},
    "p=3": {"p": 3},
}
N_QUERIES = 2000
SETTLING_BATCHES = 4


def first_use(rows, queries, algorithm):
    """Give a model, and its time to fit and answer."""
    model = fastml.NearestNeighbors(n_neighbors=10, algorithm=algorithm)
    return model, seconds(lambda: model.fit(rows).kneighbors(queries))


def compare(rows, queries):
    """Give auto's warm time over the best forced one, and its one-off time over the scan's.

    The rivals take turns, and the median of their ratios counts.
    """
    one_off, warm = [], []
    for _ in range(3 if rows.size > 10**7 else 7):
        (auto, ours), (scan, theirs) = (first_use(rows, queries, a) for a in ("auto", "brute"))
        one_off.append(ours / theirs)
    tree = fastml.NearestNeighbors(n_neighbors=10, algorithm="kd_tree").fit(rows)
    trial = [seconds(partial(model.kneighbors, queries[:200])) for model in (scan, tree)]
    rivals = [model for model, t in zip((scan, tree), trial, strict=True) if t < 3 * min(trial)]
    for _ in range(SETTLING_BATCHES):
        auto.kneighbors(queries)
    for _ in one_off:
        ours, *theirs = (seconds(partial(model.kneighbors, queries)) for model in (auto, *rivals))
        warm.append([ours / each for each in theirs])
    return np.median(warm, axis=0).max(), np.median(one_off), auto.describe_search()


def drawn(kind, n_rows, n_features, n_queries):
    rng = np.random.default_rng(0)
    data = (KINDS | AWKWARD_KINDS)[kind](rng, n_rows + n_queries, n_features)
    data = data.astype(float if kind == "timestamp" else np.float32)
    held_out = rng.choice(len(data), n_queries, replace=False)
    return np.delete(data, held_out, axis=0), data[held_out]


def sweep_choices():
    print(f"{'data':<14}{'rows':>9}{'columns':>8}{'warm / best':>13}{'one-off / scan':>16}  choice")
    for (n_rows, n_features), kind in itertools.product(SHAPES, KINDS):
        warm, one_off, choice = compare(*drawn(kind, n_rows, n_features, N_QUERIES))
        print(f"{kind:<14}{n_rows:>9}{n_features:>8}{warm:>13.2f}{one_off:>16.2f}  {choice}")


def tables():
    """Yield each real table raw and scaled, and one-hot where it has columns of few values."""
    for name in TABLES:
        X, _, X_test, _ = real(name)
        X, X_test = (
            np.nan_to_num(each.astype(float), nan=-1)
            for each in (X[:RACED_ROWS], X_test[:RACED_QUERIES])
        )
        yield f"{name}, raw", X, X_test
        forms = {"scaled": StandardScaler()}
        if few := [
            j for j, column in enumerate(X.T) if len(np.unique(column)) <= 50 and X.shape[1] < 100
        ]:
            encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
            forms["one-hot"] = make_column_transformer((encoder, few), remainder=StandardScaler())
        for form, transformer in forms.items():
            yield f"{name}, {form}", transformer.fit_transform(X), transformer.transform(X_test)


def race(rows, queries, metric):
    """Give scikit-learn's time over ours to fit and search, and our choice."""
    if metric.get("p", 2) != 2:  # which scikit-learn computes pair by pair
        queries = queries[: max(int(2e8 / (1 + 9 * (metric["p"] == 3)) / rows.size), 20)]

    def fastest(model):
        times = [seconds(lambda: model.fit(rows).kneighbors(queries))]
        while sum(times) < 0.15:
            times.append(seconds(lambda: model.fit(rows).kneighbors(queries)))
        time.sleep(0.1)  # its idle threads are still spinning
        return min(times)

    ours = fastml.NearestNeighbors(n_neighbors=10, **metric)
    theirs = neighbors.NearestNeighbors(n_neighbors=10, n_jobs=-1, **metric)
    return fastest(theirs) / fastest(ours), ours.describe_search()


def sweep_against_scikit_learn():
    synthetic = (
        (f"{kind}, {n_rows} x {n_features}", *drawn(kind, n_rows, n_features, RACED_QUERIES))
        for (n_rows, n_features), kind in itertools.product(RACED_SHAPES, KINDS | AWKWARD_KINDS)
    )
    results = []
    for name, rows, queries in itertools.chain(synthetic, tables()):
        for label, metric in METRICS.items():
            ratio, choice = race(rows, queries, metric)
            results.append((ratio, f"{name}, {label}"))
            print(f"{ratio:8.2f}x  {results[-1][1]:<50}{choice}", flush=True)
    print(
        f"\nThe worst of {len(results)}, whose median is {np.median([r for r, _ in results]):.1f}x:"
    )
    for ratio, name in sorted(results)[:10]:
        print(f"{ratio:8.2f}x  {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choices", action="store_true")
    sweep = sweep_choices if parser.parse_args().choices else sweep_against_scikit_learn
    fastml.warmup()
    sweep()
