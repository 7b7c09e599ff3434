import time

import numba
import numpy as np
import pytest

from fastml.kernels import minkowski_distances
from fastml.kernels._runtime import crowding, one_thread, paced, thread_count, threads


def test_thread_count():
    most = numba.config.NUMBA_NUM_THREADS
    counts = [thread_count(n_jobs) for n_jobs in (None, -1, -2, 1, 1000, -1000)]
    assert counts == [most, most, max(most - 1, 1), 1, most, 1]
    with one_thread():
        assert thread_count(None) == 1


def test_the_hosts_thread_mask_is_obeyed_and_left_as_it_was():
    before = numba.get_num_threads()
    minkowski_distances(np.ones((300, 50)), n_jobs=2)
    assert numba.get_num_threads() == before
    numba.set_num_threads(1)
    try:
        assert thread_count(None) == 1
    finally:
        numba.set_num_threads(before)


@pytest.mark.parametrize(("seconds", "sizes"), [(0, [10, 50, 40]), (0.4, [10, 3, 1])])
def test_chunks_follow_the_time_they_take(seconds, sizes, monkeypatch):
    clock = iter(np.arange(1000) * seconds)
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    chunks = list(paced(100, 10, 50))
    assert [chunk.stop - chunk.start for chunk in chunks[:3]] == sizes
    assert [i for chunk in chunks for i in range(100)[chunk]] == list(range(100))


def test_short_calls_keep_to_one_thread_while_the_machine_is_crowded(monkeypatch):
    now, shared, crowd = [0.0], [], crowding.Crowding()
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(threads, "_crowding", crowd)
    monkeypatch.setattr(threads, "SHORT_CALL", 1e9)
    monkeypatch.setattr(threads.Parallel, "_share_out", lambda *_: shared.append(True))
    crowd.note(0.04, 0.1), crowd.note(0.04, 0.1)
    assert (minkowski_distances(np.eye(200), p=1).sum(), shared) == (79600, [])
    now[0] += 1
    minkowski_distances(np.eye(200))
    assert shared
    crowd.note(0.1, 0.1)
    assert not crowd.is_crowded
