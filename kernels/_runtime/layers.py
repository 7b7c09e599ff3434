"""Decides whether a parallel kernel runs under ``prange`` or on plain threads.

Numba runs ``prange`` on a *threading layer*, of which a process starts only one. "workqueue"
aborts the process when two threads use it at once. "omp" on Linux is GNU OpenMP, which kills a
forked child that uses it.
"""

import multiprocessing
import os

import numba

from .forks import Lock, is_forked, register_at_fork
from .internals import running_layer
from .limits import keeping_openmp_limits

PLAIN_THREADS = "threads"

# Outside Linux the system does not tell whether this process was forked. It may have been if a
# layer was running before this import, or if the process is a multiprocessing worker.
_may_be_forked = is_forked() or bool(running_layer() or multiprocessing.parent_process())
_starting_lock = Lock()


def _note_fork() -> None:
    global _may_be_forked
    _may_be_forked = True


register_at_fork(after_in_child=_note_fork)


def _start_layer() -> str:
    """Start Numba's threading layer and return its name, but leave the host's settings alone."""
    with _starting_lock:
        start_method = multiprocessing.get_start_method(allow_none=True)
        with keeping_openmp_limits():
            numba.get_num_threads()  # starts the layer
        # Numba made a multiprocessing lock, which fixed the start method.
        multiprocessing.set_start_method(start_method, force=True)
    return str(numba.threading_layer())


def threading_layer() -> str:
    """Name what would run the workers of a call from this thread: "tbb", "omp" or "threads"."""
    if _may_be_forked or os.environ.get("FASTML_THREADING") == PLAIN_THREADS:
        return PLAIN_THREADS
    if numba.config.BOUNDSCHECK:  # an IndexError could not get out of the prange loop
        return PLAIN_THREADS
    layer = running_layer() or _start_layer()
    if layer == "workqueue":
        return PLAIN_THREADS
    return layer
