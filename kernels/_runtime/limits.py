"""Says how many threads and how much memory the host process allows fastml to use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numba
from threadpoolctl import ThreadpoolController

from .internals import get_thread_mask, load_openmp, running_layer

CHUNK_BYTES = 16 << 20  # the most that a streaming step holds at once
_MIN_CHUNK_BYTES = 4 << 10
_WORK_PER_THREAD = 50_000  # waking a thread costs about as much as this many simple operations

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# The file with a control group's memory limit, by controller. Version 2 names no controller.
_MEMORY_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}

_is_single_threaded = ContextVar("is_single_threaded", default=False)

# threadpoolctl can only limit a library that is loaded.
load_openmp()


class _Cores(NamedTuple):
    allowed: int  # that a container's CPU quota lets this process keep busy
    visible: int  # that it may be scheduled on


@cache
def _cores() -> _Cores:
    from joblib import cpu_count  # slow to import, and not needed until the first call

    if hasattr(os, "sched_getaffinity"):
        return _Cores(allowed=cpu_count(), visible=len(os.sched_getaffinity(0)))
    return _Cores(allowed=cpu_count(), visible=os.cpu_count() or 1)


@cache
def _openmp_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def _omp_num_threads() -> int:
    """Read the first level of OMP_NUM_THREADS. Return 0 if it states no number."""
    first_level = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first_level) if first_level.isdecimal() else 0


def _host_thread_limits(numba_limit: int) -> list[int]:
    """List the limits of OpenMP and of the container, which scikit-learn obeys too."""
    cores = _cores()
    openmp_limits = [library.get_num_threads() for library in _openmp_libraries()]
    if openmp_limits and numba_limit <= cores.allowed <= cores.visible:
        # The usual case. The environment, which is slow to read, cannot change the result.
        return openmp_limits

    n_stated = _omp_num_threads()
    if n_stated:
        return openmp_limits or [n_stated]
    # A library that reports all the visible cores has not been limited.
    limits = [limit for limit in openmp_limits if limit != cores.visible]
    if "NUMBA_NUM_THREADS" not in os.environ:
        limits.append(cores.allowed)
    return limits


def _max_threads() -> int:
    if _is_single_threaded.get():
        return 1
    numba_limit = get_thread_mask() if running_layer() else int(numba.config.NUMBA_NUM_THREADS)
    lowest = min([numba_limit, *_host_thread_limits(numba_limit)])
    return max(lowest, 1)


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads, without starting Numba's threading layer."""
    limit = _max_threads()
    if n_jobs is None:
        return limit
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    if n_jobs > 0:
        return min(int(n_jobs), limit)
    # As in joblib, -1 means all the threads, -2 all but one, and so on.
    return max(limit + 1 + int(n_jobs), 1)


def worth_waking(n_threads: int, work: float) -> int:
    """Lower `n_threads` to the number that `work` simple operations can keep busy."""
    return int(max(1, min(n_threads, work // _WORK_PER_THREAD)))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep kernels on the calling thread, for a caller that shares out the cores itself."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


@contextmanager
def keeping_openmp_limits() -> Iterator[None]:
    """Restore the host's OpenMP thread limits, which Numba overwrites when it starts OpenMP."""
    before = [(library, library.get_num_threads()) for library in _openmp_libraries()]
    try:
        yield
    finally:
        for library, n_threads in before:
            library.set_num_threads(n_threads)


def _memory_limit_files() -> Iterator[Path]:
    """Yield the limit file of each control group that holds this process, and of its parents."""
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, group_path = line.split(":", 2)
            if controller not in _MEMORY_LIMIT_FILES:
                continue
            group = Path(group_path.lstrip("/"))
            for level in (group, *group.parents):
                yield _CGROUPS / controller / level / _MEMORY_LIMIT_FILES[controller]


@cache
def memory_size() -> float:
    """Return the machine's memory in bytes, or the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for file in _memory_limit_files():
        with suppress(OSError, ValueError):  # a group with no limit has no file, or says "max"
            size = min(size, int(file.read_text()))
    return size


def chunk_bytes() -> int:
    """Return the bytes that a streaming step may hold, within scikit-learn's `working_memory`."""
    # The kernels never import scikit-learn. If nobody else has, nobody has changed its setting.
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    if get_config is None:
        return CHUNK_BYTES
    working_bytes = get_config()["working_memory"] * 2**20
    # A quarter leaves room for the step's temporary arrays.
    return int(max(min(CHUNK_BYTES, working_bytes / 4), _MIN_CHUNK_BYTES))
