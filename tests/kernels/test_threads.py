import threading
import time

import numba
import numpy as np
import pytest

from fastml.kernels import minkowski_distances
from fastml.kernels._runtime import in_chunks, one_thread, paced, thread_count, threading_layer


def test_thread_count():
    most = numba.config.NUMBA_NUM_THREADS
    counts = [thread_count(n_jobs) for n_jobs in (None, -1, -2, 1, 1000, -1000)]
    assert counts == [most, most, max(most - 1, 1), 1, most, 1]
    with one_thread():
        assert thread_count(None) == 1


def test_the_hosts_thread_mask_is_obeyed_and_left_as_it_was():
    threading_layer()  # otherwise Numba would start its own choice of layer for all later tests
    before = numba.get_num_threads()
    minkowski_distances(np.ones((300, 50)), n_jobs=2)
    assert numba.get_num_threads() == before
    numba.set_num_threads(1)
    try:
        assert thread_count(None) == 1
    finally:
        numba.set_num_threads(before)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_items", [0, 1, 7, 8, 100])
def test_the_chunks_cover_each_item_once(n_items, n_threads):
    chunks = []
    in_chunks(chunks.append, n_items, 7, n_threads)
    assert sorted(i for chunk in chunks for i in range(chunk.start, chunk.stop)) == [
        *range(n_items)
    ]
    assert all(0 < chunk.stop - chunk.start <= 7 for chunk in chunks)


def test_an_error_in_a_chunk_on_another_thread_reaches_the_caller():
    both_have_begun = threading.Barrier(2, timeout=60)
    caller = threading.current_thread()

    def work(chunk):
        both_have_begun.wait()
        if threading.current_thread() is not caller:
            raise KeyError(chunk.start)

    with pytest.raises(KeyError):
        in_chunks(work, 2, 1, 2)


@pytest.mark.parametrize(("seconds", "sizes"), [(0, [10, 50, 40]), (0.4, [10, 3, 1])])
def test_chunks_follow_the_time_they_take(seconds, sizes, monkeypatch):
    clock = iter(np.arange(1000) * seconds)
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    chunks = list(paced(100, 10, 50))
    assert [chunk.stop - chunk.start for chunk in chunks[:3]] == sizes
    assert [i for chunk in chunks for i in range(100)[chunk]] == list(range(100))
