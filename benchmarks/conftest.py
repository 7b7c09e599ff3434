"""Timing through pytest-benchmark. With ``--small``, every workload shrinks to a smoke test."""

import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import pytest
from threadpoolctl import threadpool_info

from benchmarks import published
from benchmarks.measuring import seconds
from fastml.kernels._runtime import VECTOR_BITS, thread_count, threading_layer

_SECONDS_EACH, _MAX_TURNS = 2.5, 3
_PAUSE = 0.25  # while the last library's idle threads spin
_SHORT = 0.3  # seconds, below which a first call wakes the threads and a second is timed
last_time = {}  # fastml's, on each workload
_PACKAGES = (
    "numba numpy scikit-learn scikit-learn-intelex faiss-cpu scipy pykdtree xgboost-cpu xgboost "
    "pynndescent sparse_dot_topn lightgbm mlxtend pyarrow dask onnxruntime catboost hnswlib"
)


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="shrink every workload")
    parser.addoption("--published", action="store_true", help="run only what the manual shows")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--published"):
        items[:] = [item for item in items if any(part in item.nodeid for part in published.TESTS)]
    if config.getoption("--small"):  # this peer compiles for minutes, however few the rows
        items[:] = [item for item in items if "PyNNDescent" not in item.nodeid]


def pytest_benchmark_update_machine_info(machine_info):
    versions = {}
    for package in _PACKAGES.split():
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    threads = f"{thread_count(None)} threads ({threading_layer()}), {VECTOR_BITS}-bit vectors"
    if blas := sorted(
        {pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}
    ):
        threads += f", OpenBLAS kernels for {' and '.join(blas)}"
    machine_info.update(versions=versions, threads=threads)


@pytest.fixture(scope="session")
def size(request):
    """Give a number of rows, or a fraction of it under ``--small``."""
    small = request.config.getoption("--small")
    return lambda n_rows: min(n_rows, max(n_rows // 100, 200)) if small else n_rows


@pytest.fixture(scope="session")
def ours():
    """Holds fastml's work on the workload in hand, by the workload's name."""
    return {}


@pytest.fixture
def race(benchmark, ours):
    """Time one library on one workload, warm, and give its result.

    fastml goes first. Each peer then takes turns with it, so that both see the same drift. A slow
    peer may do only a `share` of the work; the report scales its time up. A peer that `is_slow` is
    timed once, with no call before it.
    """

    def run(table, workload, library, work, share=1, is_slow=False, **facts):
        benchmark.group = group = f"{table}: {workload}"
        benchmark.extra_info.update(
            table=table, name=workload, library=library, share=share, **facts
        )
        if not benchmark.enabled:
            return benchmark.pedantic(work)
        time.sleep(_PAUSE)
        if library.startswith("fastml"):
            work()  # which may compile
            if group not in ours:
                ours.clear()
                ours[group] = work
            result = benchmark.pedantic(work)
            last_time[group] = benchmark.stats["min"]
            return result
        is_long = is_slow or share < 1 or last_time.get(group, 0) > _SECONDS_EACH
        once, beside = _SECONDS_EACH if is_long else seconds(work), []

        def take_a_turn():
            time.sleep(_PAUSE)
            if group in ours:
                beside.append(seconds(ours[group]))
                if beside[-1] < _SHORT:
                    beside.append(seconds(ours[group]))
            time.sleep(_PAUSE)
            if once < _SHORT:
                work()

        rounds = min(max(round(_SECONDS_EACH / once), 1), _MAX_TURNS)
        result = benchmark.pedantic(work, setup=take_a_turn, rounds=rounds)
        if beside:
            benchmark.extra_info["beside"] = min(beside)
        return result

    return run


@pytest.fixture
def limit(benchmark):
    """Record a value beside the most, or the least, that it should be."""

    def record(name, value, at_most=None, at_least=None):
        benchmark.extra_info.update(
            table="limits", name=name, value=value, at_most=at_most, at_least=at_least
        )

    return record


@pytest.fixture
def memory_limit(limit):
    """Do as `limit`, and fail beyond it, since memory does not depend on noise."""

    def check(name, value, at_most):
        limit(name, value, round(at_most, 2))
        assert value <= at_most

    return check
