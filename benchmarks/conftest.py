"""Timing through pytest-benchmark. With ``--small``, every workload shrinks to a smoke test."""

import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import pytest
from threadpoolctl import threadpool_info

from fastml.kernels._runtime import VECTOR_BITS, thread_count, threading_layer

_SECONDS_EACH = 2
_PACKAGES = (
    "numba numpy scikit-learn scikit-learn-intelex faiss-cpu scipy pykdtree xgboost-cpu xgboost "
    "pynndescent sparse_dot_topn lightgbm mlxtend pyarrow dask"
)


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="shrink every workload")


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


@pytest.fixture
def race(benchmark):
    """Time one library on one workload, warm, and give its result.

    A slow peer may do only a `share` of the work; the report scales its time up.
    """

    def run(table, workload, library, work, share=1, **facts):
        benchmark.group = f"{table}: {workload}"
        benchmark.extra_info.update(
            table=table, name=workload, library=library, share=share, **facts
        )
        rounds = 1
        if benchmark.enabled and share == 1:
            time.sleep(0.25)  # the last library's idle threads are still spinning
            for _ in range(2 if library.startswith("fastml") else 1):  # the first may compile
                began = time.perf_counter()
                work()
            rounds = min(max(round(_SECONDS_EACH / (time.perf_counter() - began)), 1), 15)
        return benchmark.pedantic(work, rounds=rounds)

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
