"""Decides whether a parallel kernel runs under ``prange`` or on plain threads.

Numba runs ``prange`` on a *threading layer*. A process starts one layer, once, and the host
program's own Numba code then has to use it too. Each has a hazard:

- "workqueue" aborts the process when two threads use it at once. fastml never uses it.
- "omp" is GNU OpenMP on Linux. Once it has started, a forked child that runs any ``prange`` loop
  is killed. So on Linux fastml never starts it, and uses it only if the host has started it.
- "tbb" shuts down before a fork and starts again after it. It cannot shut down while another
  living thread has used it, so fastml uses it only from the main thread.

In a forked child, kernels always run on plain threads.
"""

import ctypes
import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from functools import cache

import numba

from .forks import Lock, is_forked, register_at_fork
from .internals import can_use_tbb, finish_tbb_tasks, running_layer
from .limits import keeping_openmp_limits

PLAIN_THREADS = "threads"

_TBB_LIBRARY = "libtbb.so.12"
# The values of NUMBA_THREADING_LAYER, other than "default", for which Numba tries TBB first.
_SETTINGS_THAT_PREFER_TBB = ("tbb", "safe", "threadsafe", "forksafe")

# Outside Linux the system does not tell whether this process was forked. It may have been if a
# layer was running before this import, or if the process is a multiprocessing worker.
_may_be_forked = is_forked() or bool(running_layer() or multiprocessing.parent_process())
_starting_lock = Lock()


def _note_fork() -> None:
    global _may_be_forked
    _may_be_forked = True


register_at_fork(after_in_child=_note_fork)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@cache
def _load_tbb() -> bool:
    """Load the library from the tbb wheel, and say whether Numba can use TBB.

    Numba asks the system's loader for it by name, and that does not look inside a virtual
    environment. It does find a library of that name that is loaded already.
    """
    from importlib import metadata  # slow to import

    if can_use_tbb():
        return True
    with suppress(metadata.PackageNotFoundError, OSError):
        for file in metadata.files("tbb") or []:
            if file.name == _TBB_LIBRARY:
                ctypes.CDLL(str(file.locate()))
    return can_use_tbb()


def _numba_prefers_tbb() -> bool:
    setting = str(numba.config.THREADING_LAYER).lower()
    if setting == "default":
        return numba.config.THREADING_LAYER_PRIORITY[0] == "tbb"
    return setting in _SETTINGS_THAT_PREFER_TBB


def _may_start_layer() -> bool:
    """Say whether starting the layer that Numba would choose leaves the host free to fork."""
    if not _is_main_thread():  # TBB shuts down only for a fork by the thread that started it
        return False
    if sys.platform == "linux":
        return _numba_prefers_tbb() and _load_tbb()
    return True


def _start_layer() -> str:
    """Start Numba's threading layer and return its name, but leave the host's settings alone."""
    with _starting_lock:
        start_method = multiprocessing.get_start_method(allow_none=True)
        with keeping_openmp_limits():
            numba.get_num_threads()  # starts the layer
        # Numba made a multiprocessing lock, which fixed the start method.
        multiprocessing.set_start_method(start_method, force=True)
        if running_layer() == "tbb":
            # A fork would drop a task that is still queued, and the process would wait for it at
            # exit. With one CPU there is no worker to take it.
            finish_tbb_tasks()
    return str(numba.threading_layer())


def threading_layer() -> str:
    """Name what would run the workers of a call from this thread: "tbb", "omp" or "threads"."""
    if _may_be_forked or os.environ.get("FASTML_THREADING") == PLAIN_THREADS:
        return PLAIN_THREADS
    if numba.config.BOUNDSCHECK:  # an IndexError could not get out of the prange loop
        return PLAIN_THREADS
    layer = running_layer()
    if layer is None and _may_start_layer():
        layer = _start_layer()
    if layer == "omp":
        return layer
    if layer == "tbb" and _is_main_thread():
        return layer
    return PLAIN_THREADS
