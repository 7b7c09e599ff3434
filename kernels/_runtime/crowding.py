"""Notices when other work keeps the cores busy.

A call on several threads ends when the last of them does. On a crowded machine that one may first
wait out another process's time slice, which dwarfs a short call. Short calls then stay on the
calling thread for a while, and for longer each time that the crowd is still there.
"""

import time

_WINDOW = 0.05  # seconds of calls that are judged together
_MIN_SHARE = 0.75  # of them, for which the caller must have had a core
_LONGEST_PAUSE = 3.0
SHORT_CALL = 0.01


class Crowding:
    """Compares the caller's time on a core with the clock's. Races between threads only blur it."""

    def __init__(self) -> None:
        self._on_core = self._elapsed = self._pause = self._until = 0.0

    @property
    def is_crowded(self) -> bool:
        """Say whether short calls should stay on one thread."""
        return time.perf_counter() < self._until

    def note(self, on_core: float, elapsed: float) -> None:
        """Take the times of a call on several threads."""
        self._on_core, self._elapsed = self._on_core + on_core, self._elapsed + elapsed
        if self._elapsed >= _WINDOW:
            was_kept_waiting = self._on_core < _MIN_SHARE * self._elapsed
            self._pause = min(4 * self._pause + _WINDOW, _LONGEST_PAUSE) * was_kept_waiting
            self._until, self._on_core, self._elapsed = time.perf_counter() + self._pause, 0.0, 0.0
