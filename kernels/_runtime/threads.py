"""The one pool of plain Python threads.

`Parallel` runs its workers here wherever ``prange`` is not safe. Python code that spends its time
in NumPy, which releases the GIL, uses the same threads through `in_chunks`.

The standard library's pools would not do. They refuse work once the main thread has ended, and
they hang in a forked child.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from .arrays import ceil_div
from .forks import register_at_fork

_Work = Callable[[int], object]
_Outcomes = SimpleQueue[BaseException | None]


class _PoolThread:
    """A daemon thread that does one piece of work at a time, and is idle in between."""

    def __init__(self) -> None:
        self._inbox = SimpleQueue[tuple[_Work, int, _Outcomes]]()
        threading.Thread(target=self._serve, name="fastml", daemon=True).start()

    def submit(self, work: _Work, worker: int, outcomes: _Outcomes) -> None:
        """Have the thread call ``work(worker)``, and put its error, or None, in `outcomes`."""
        self._inbox.put((work, worker, outcomes))

    def _serve(self) -> None:
        while True:
            # In a call of its own, so that an idle thread keeps no array alive.
            self._do(*self._inbox.get())

    def _do(self, work: _Work, worker: int, outcomes: _Outcomes) -> None:
        outcome = None
        try:
            work(worker)
        except BaseException as error:
            outcome = error
        # Become idle before reporting, so that the caller's next call finds this thread.
        _idle_threads.append(self)
        outcomes.put(outcome)


_idle_threads: list[_PoolThread] = []
register_at_fork(after_in_child=_idle_threads.clear)


def _take_thread() -> _PoolThread:
    try:
        return _idle_threads.pop()
    except IndexError:
        return _PoolThread()


def on_threads(work: Callable[[int], object], n_workers: int) -> None:
    """Call ``work(worker)`` for each worker at the same time. The calling thread is worker 0.

    If any of them raises an error, it is raised here once all of them have ended.
    """
    outcomes = _Outcomes()
    n_started = 0
    try:
        for worker in range(1, n_workers):
            _take_thread().submit(work, worker, outcomes)
            n_started += 1
        work(0)
    finally:
        errors = [outcomes.get() for _ in range(n_started)]
    for error in errors:
        if error is not None:
            raise error


def in_chunks(work: Callable[[slice], object], n_items: int, size: int, n_threads: int) -> None:
    """Cut ``range(n_items)`` into slices of `size`, and call `work` on each, on many threads."""
    if 0 < n_items <= size:
        work(slice(0, n_items))
        return
    starts = iter(range(0, n_items, size))  # shared, so each chunk goes to one thread
    has_failed = False

    def take_chunks(worker: int) -> None:
        nonlocal has_failed
        try:
            for start in starts:
                if has_failed:
                    return
                work(slice(start, min(start + size, n_items)))
        except BaseException:  # including Ctrl-C, which only the main thread sees
            has_failed = True
            raise

    on_threads(take_chunks, min(n_threads, ceil_div(n_items, size)))
