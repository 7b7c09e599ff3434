"""Measurements that are not a race: paired times, memory and start-up."""

import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack, contextmanager

from joblib import cpu_count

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


@contextmanager
def busy_cores():
    """Keep every core busy with a process of its own."""
    with ExitStack() as stack:
        for _ in range(cpu_count()):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        yield


def import_scikit_learn():
    run_code("import sklearn.neighbors")


def first_prediction(**variables):
    run_code(FIRST_PREDICTION, **variables)
