"""Measurements that are not a race: paired times, memory and start-up."""

import time
import tracemalloc

from tests.processes import run_code

FIRST_PREDICTION = """
    import numpy as np, fastml
    X = np.random.default_rng(0).random((2000, 20))
    assert fastml.KNeighborsClassifier(1).fit(X, np.arange(2000) % 3).predict(X)[2] == 2
"""


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ratio_to(reference, work, benchmark, rounds):
    """Time `work` in turns with a `reference`, so that both see the same drift.

    Noise only ever adds time, so the ratio is that of the fastest rounds.
    """
    times = []
    if benchmark.enabled:
        reference(), work()
    benchmark.pedantic(work, setup=lambda: times.append(seconds(reference)), rounds=rounds)
    return benchmark.stats["min"] / min(times) if benchmark.enabled else None


def memory(work):
    """Give the bytes that the result of `work` keeps, and the most that was ever allocated."""
    work()  # compiling allocates too
    tracemalloc.start()
    try:
        result = work()  # noqa: F841, held while it is measured
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def import_scikit_learn():
    run_code("import sklearn.neighbors")


def first_prediction(**variables):
    run_code(FIRST_PREDICTION, **variables)
