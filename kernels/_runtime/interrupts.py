"""Lets the main thread see Ctrl-C during a call into compiled code."""

from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from .threads import on_threads


def on_another_thread(work: Callable[[], Any], stop: Callable[[], None] = lambda: None) -> Any:
    """Give the result of `work`, which runs elsewhere while this thread waits and sees Ctrl-C.

    Ctrl-C, or an error, calls `stop`, and is raised once the work has ended.
    """
    has_ended = SimpleQueue[bool]()  # an Event is written in Python, and Ctrl-C can break its lock
    results = []

    def wait_or_work(thread: int) -> None:
        try:
            if thread == 0:
                has_ended.get()
            else:
                results.append(work())
        except BaseException:
            stop()
            raise
        finally:
            has_ended.put(True)

    on_threads(wait_or_work, 2)
    return results.pop()
