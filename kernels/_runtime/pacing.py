"""Cuts long work into short calls, because Python answers Ctrl-C only between kernels."""

import time
from collections.abc import Iterator

_SECONDS_PER_CHUNK = 0.15
_MAX_GROWTH = 16  # from one chunk to the next, since a very short time is a poor measurement


def paced(n_items: int, first: int, most: int) -> Iterator[slice]:
    """Cut ``range(n_items)`` into chunks that each take the caller a fraction of a second.

    The first chunk has `first` items, and none has more than `most`. The cost of an item depends
    on the data, so each later chunk is sized by how long the caller took over the one before.
    """
    start = 0
    size = first
    while start < n_items:
        size = max(1, min(size, most))
        began = time.perf_counter()
        yield slice(start, min(start + size, n_items))
        seconds = time.perf_counter() - began + 1e-9  # never zero
        start += size
        size = int(size * min(_MAX_GROWTH, _SECONDS_PER_CHUNK / seconds))
