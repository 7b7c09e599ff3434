"""What a host program might do around fastml.

``python -m tests.guest SCENARIO...`` runs the named functions, and prints the threading layer.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from sklearn.model_selection import GridSearchCV

import fastml
from fastml.kernels._runtime import threading_layer
from fastml.kernels._runtime.internals import global_compiler_lock
from tests import naive

rng = np.random.default_rng(0)
X, y = rng.integers(5, size=(3000, 50)).astype(np.float32), rng.integers(2, size=3000)
EXPECTED = naive.nearest(naive.minkowski(X[:60] + 1, X), 5)


def searches_right(_=None):
    return np.array_equal(fastml.NearestNeighbors().fit(X).kneighbors(X[:60] + 1), EXPECTED)


def boost(_=None):
    return fastml.AdaBoostClassifier(n_estimators=5).fit(X, y).decision_function(X).tolist()


def threads():
    search = fastml.NearestNeighbors().fit(X)
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(searches_right, range(30)))
        assert all(
            np.array_equal(found, EXPECTED)
            for found in pool.map(search.kneighbors, [X[:60] + 1] * 90)
        )
        assert list(pool.map(boost, range(12))) == [boost()] * 12


def fork():
    assert searches_right()
    scores = boost()
    assert multiprocessing.get_start_method(allow_none=True) is None
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(pool.map_async(searches_right, range(4)).get(300))
        assert pool.map_async(boost, range(2)).get(300) == [scores] * 2


def fork_while_compiling():
    has_begun = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            has_begun.set()
            time.sleep(1)

    threading.Thread(target=compile_slowly).start()
    has_begun.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(searches_right).get(300)


def after_the_main_thread():
    threading.Thread(
        target=lambda: (threading.main_thread().join(), print(searches_right()))
    ).start()


def grid_search():
    assert searches_right()
    grid = {"n_neighbors": [1, 5]}
    one, two = (
        GridSearchCV(fastml.KNeighborsClassifier(), grid, n_jobs=n).fit(X, y) for n in (1, 2)
    )
    assert np.array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


@numba.njit(parallel=True)
def _hosts_own_sum(values):
    return values.sum()


def _fork_and_run_the_hosts_own_loop():
    child = os.fork()
    if child == 0:
        signal.alarm(300)
        os._exit(0 if _hosts_own_sum(np.ones(1000)) == 1000 and searches_right() else 1)
    assert os.waitpid(child, 0)[1] == 0


def fork_then_own_loop():
    assert searches_right()
    boost()
    _fork_and_run_the_hosts_own_loop()
    assert searches_right()


def fork_beside_a_thread_that_has_searched():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(searches_right).result()
        assert searches_right()
        assert pool.submit(searches_right).result()
        _fork_and_run_the_hosts_own_loop()


def right_answers():
    assert searches_right()


def _until_interrupted(warm_up, work):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warm_up()
    try:
        print("ready", flush=True)
        work()
    except KeyboardInterrupt:
        print("interrupted", flush=True)


def long_search():
    rows = rng.standard_normal((400_000, 100), np.float32)
    search = fastml.NearestNeighbors(algorithm="brute").fit(rows)
    _until_interrupted(lambda: search.prepare().kneighbors(rows[:600]), search.kneighbors)


def far_queries_in_a_tree():
    rows = rng.random((200_000, 3))
    queries = np.vstack([rows[:50_000], rows - [9999999, 0, 0], rows - [1e30, 0, 0]])
    search = fastml.NearestNeighbors(algorithm="kd_tree").fit(rows)
    _until_interrupted(lambda: search.kneighbors(queries[-30:]), lambda: search.kneighbors(queries))


def long_fit():
    rows = rng.standard_normal(X.shape, np.float32)  # on distinct values, boosting never stalls
    _until_interrupted(boost, lambda: fastml.AdaBoostClassifier(n_estimators=10**7).fit(rows, y))


def start_the_layer():
    """Start Numba's threading layer, as a host with parallel code of its own would have."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)


if __name__ == "__main__":
    for scenario in sys.argv[1:]:
        globals()[scenario]()
    print(threading_layer())
