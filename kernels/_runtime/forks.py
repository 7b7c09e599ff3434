"""Keeps fastml working in a forked child.

A child has only the thread that forked. A lock that another thread held at that moment would stay
closed for ever, so fastml uses the `Lock` and the cached property of this module.
"""

import os
import weakref
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

# In /proc/self/stat: the position of the flags among the fields after the program's name, and
# the flag for a process that was forked and has not called exec.
_FLAGS_FIELD = 6
_PF_FORKNOEXEC = 0x40


def register_at_fork(**handlers: Callable[[], object]) -> None:
    """Call `os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def is_forked() -> bool:
    """Say whether this process came from a fork with no exec. Only Linux tells."""
    with suppress(OSError):
        status = Path("/proc/self/stat").read_bytes()
        fields = status.rpartition(b")")[2].split()
        return bool(int(fields[_FLAGS_FIELD]) & _PF_FORKNOEXEC)
    return False


class Lock(RLock):  # type: ignore[misc]
    """A reentrant lock that is always unlocked in a newly forked child.

    It is acquired and released in C, so Ctrl-C cannot leave it locked.
    """

    def __init__(self) -> None:
        _all_locks.add(self)

    def renew(self) -> None:
        """Unlock it, whichever thread holds it."""
        self._at_fork_reinit()  # type: ignore[attr-defined]


_all_locks = weakref.WeakSet[Lock]()


def _renew_all_locks() -> None:
    for lock in _all_locks:
        lock.renew()


register_at_fork(after_in_child=_renew_all_locks)


class Once(Generic[Value]):
    """A cached property with no lock. Python 3.11's `functools.cached_property` holds one.

    Two threads may both compute the value, and then both get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: Any) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        return vars(instance).setdefault(self._compute.__name__, value)
