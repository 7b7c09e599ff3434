"""Compares algorithm="auto" with the forced choices: ``python -m benchmarks.sweep``.

The prices in kernels/_neighbors/costs.py are set from this.
"""

import itertools
from functools import partial

import numpy as np

import fastml
from benchmarks.measuring import seconds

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


KINDS = {
    "isotropic": lambda rng, n, d: rng.standard_normal((n, d), np.float32),
    "clustered": partial(clusters, 50),
    "few clusters": partial(clusters, 5),
    "low-rank": lambda rng, n, d: rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)),
    "heavy-tailed": lambda rng, n, d: rng.standard_t(1.5, (n, d)),
    "integer": lambda rng, n, d: rng.integers(4, size=(n, d)),
    "timestamp": lambda rng, n, d: np.c_[1.7e9 + 60.0 * np.arange(n), rng.normal(size=(n, d - 1))],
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


def main():
    fastml.warmup()
    print(f"{'data':<14}{'rows':>9}{'columns':>8}{'warm / best':>13}{'one-off / scan':>16}  choice")
    for (n_rows, n_features), (kind, make) in itertools.product(SHAPES, KINDS.items()):
        rng = np.random.default_rng(0)
        data = make(rng, n_rows + N_QUERIES, n_features)
        data = data.astype(float if kind == "timestamp" else np.float32)
        held_out = rng.choice(len(data), N_QUERIES, replace=False)
        warm, one_off, choice = compare(np.delete(data, held_out, axis=0), data[held_out])
        print(f"{kind:<14}{n_rows:>9}{n_features:>8}{warm:>13.2f}{one_off:>16.2f}  {choice}")


if __name__ == "__main__":
    main()
