"""What the host process allows: its threads and its memory. Also locks that survive its forks."""

import os
import sys
import weakref
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from .internals import load_openmp

Value = TypeVar("Value")

CHUNK_BYTES = 16 << 20  # the most that a streaming step holds at once
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_PF_FORKNOEXEC = 0x40

load_openmp()


@cache
def _cores() -> tuple[int, int]:
    """Count the cores that a container may keep busy, and those that it may run on."""
    from joblib import cpu_count

    affinity = getattr(os, "sched_getaffinity", None)
    return cpu_count(), len(affinity(0)) if affinity else os.cpu_count() or 1


@cache
def _openmp() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def thread_limit(wanted: int) -> int:
    """Lower Numba's number of threads as scikit-learn would lower its own."""
    (allowed, visible), counts = _cores(), [each.get_num_threads() for each in _openmp()]
    if counts and wanted <= allowed <= visible:  # then the environment cannot matter
        return max(min(wanted, *counts), 1)
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    n_stated = int(stated) if stated.isdecimal() else 0
    # A library that reports all the visible cores has not been limited.
    limits = [count for count in counts if count != visible or n_stated]
    if n_stated and not limits:
        limits = [n_stated]
    elif not n_stated and "NUMBA_NUM_THREADS" not in os.environ:
        limits.append(allowed)
    return max(min([wanted, *limits]), 1)


@contextmanager
def keeping_openmp_limits() -> Iterator[None]:
    """Undo what starting Numba's threads does to the host's own OpenMP code."""
    before = [(library, library.get_num_threads()) for library in _openmp()]
    try:
        yield
    finally:
        for library, n_threads in before:
            library.set_num_threads(n_threads)


def _container_limits() -> Iterator[int]:
    """Yield the memory limit of each control group that holds this process."""
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
            group = Path(own.lstrip("/"))
            for level in (group, *group.parents) if name else ():
                with suppress(OSError, ValueError):  # the latter for "max"
                    yield int(Path(_CGROUPS, controllers, level, str(name)).read_text())


@cache
def memory_size() -> float:
    """Give the bytes of the machine, or of the container."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_container_limits()])


def chunk_bytes() -> int:
    """Give what a streaming step may hold at once, within scikit-learn's `working_memory`."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    megabytes = get_config()["working_memory"] if get_config else CHUNK_BYTES
    return int(max(min(CHUNK_BYTES, megabytes * 2**20 / 4), 1 << 12))


_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock(RLock):  # type: ignore[misc]
    """A lock that is open in a forked child, which lacks the thread that may have held it.

    It is entered and left in C, where Ctrl-C cannot come between.
    """

    def __init__(self) -> None:
        _locks.add(self)

    def renew(self) -> None:
        """Start unlocked."""
        self._at_fork_reinit()  # type: ignore[attr-defined]


def _renew_locks() -> None:
    for lock in _locks:
        lock.renew()


def is_forked() -> bool:
    """Say whether this process came from a fork with no exec, as far as Linux tells."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _PF_FORKNOEXEC)
    return False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Once(Generic[Value]):
    """A cached property. Python 3.11's own holds a lock, which a fork would leave closed."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: Any) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
