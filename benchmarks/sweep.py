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
KINDS = {
    "isotropic": lambda rng, n, d: rng.standard_normal((n, d), np.float32),
    "clustered": lambda rng, n, d: (
        5 * rng.normal(size=(50, d))[rng.integers(50, size=n)] + rng.normal(size=(n, d))
    ),
    "low-rank": lambda rng, n, d: rng.normal(size=(n, 5)) @ rng.normal(size=(5, d)),
    "heavy-tailed": lambda rng, n, d: rng.standard_t(1.5, (n, d)),
    "integer": lambda rng, n, d: rng.integers(4, size=(n, d)),
    "timestamp": lambda rng, n, d: np.c_[1.7e9 + 60.0 * np.arange(n), rng.normal(size=(n, d - 1))],
}
ALGORITHMS = "auto", "brute", "kd_tree"


def measure(rows, queries, algorithm):
    """Give the time to fit and answer, the time to answer again, and the search that was used."""
    model = fastml.NearestNeighbors(n_neighbors=10, algorithm=algorithm)
    fitting = seconds(partial(model.fit, rows))
    if algorithm != "auto":  # a hopeless choice is timed on a tenth of the queries
        estimate = 10 * seconds(partial(model.kneighbors, queries[::10]))
        if estimate > 1.5:
            return fitting + estimate, estimate, ""
    times = [seconds(partial(model.kneighbors, queries)) for _ in range(3)]
    return fitting + times[0], min(times), model.describe_search()


def main():
    fastml.warmup()
    print(f"{'data':<14}{'rows':>9}{'columns':>8}{'warm / best':>13}{'one-off / scan':>16}  choice")
    for (n_rows, n_features), (kind, make) in itertools.product(SHAPES, KINDS.items()):
        rng = np.random.default_rng(0)
        rows = make(rng, n_rows + 3000, n_features).astype(
            float if kind == "timestamp" else np.float32
        )
        is_query = np.isin(np.arange(len(rows)), rng.choice(len(rows), 3000, replace=False))
        auto, scan, tree = (measure(rows[~is_query], rows[is_query], each) for each in ALGORITHMS)
        warm, one_off = auto[1] / min(scan[1], tree[1]), auto[0] / scan[0]
        print(
            f"{kind:<14}{n_rows:>9}{n_features:>8}{warm:>13.2f}{one_off:>16.2f}  {auto[2]}",
            flush=True,
        )


if __name__ == "__main__":
    main()
