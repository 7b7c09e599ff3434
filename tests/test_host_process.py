"""fastml as a guest in someone else's process, each case in a process of its own."""

import importlib
import platform
import shutil
import signal
import subprocess
import sys
import time
from typing import NamedTuple

import pytest

from fastml._cli import main
from fastml.kernels._runtime import VECTOR_BITS, cache_folder
from tests.processes import ROOT, environment, run, run_code

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="concerns GNU OpenMP")
HAS_TBB = sys.platform == "linux" and platform.machine() == "x86_64"  # as in pyproject.toml
DEFAULT_LAYER = "tbb" if HAS_TBB else "threads"  # on Linux


class Host(NamedTuple):
    """A host program's set-up, and what fastml should run its kernels on there."""

    setting: str  # of NUMBA_THREADING_LAYER
    first_steps: list[str]  # scenarios in tests/guest.py
    expected_layer: str


HOSTS = {
    "tbb": Host("tbb", [], "tbb"),
    "omp": Host("omp", ["start_the_layer"], "omp"),
    "workqueue": Host("workqueue", ["start_the_layer"], "threads"),
}


@pytest.fixture(params=HOSTS)
def host(request):
    if request.param == "tbb" and not HAS_TBB:
        pytest.skip("fastml installs TBB only on x86-64 Linux")
    if request.param == "omp":
        try:
            importlib.import_module("numba.np.ufunc.omppool")
        except ImportError:
            pytest.skip("this machine has no OpenMP")
    return HOSTS[request.param]


@pytest.mark.parametrize(
    "scenario", ["threads", pytest.param("fork", marks=posix_only), "grid_search"]
)
def test_concurrency(scenario, host):
    used = run("-m", "tests.guest", *host.first_steps, scenario, NUMBA_THREADING_LAYER=host.setting)
    assert used == f"{host.expected_layer}\n"


@linux_only
@pytest.mark.parametrize(
    ("scenario", "variables", "expected_layer"),
    [
        ("fork_then_own_loop", {}, DEFAULT_LAYER),
        ("fork_beside_a_thread_that_has_searched", {}, DEFAULT_LAYER),
        ("fork_then_own_loop", {"NUMBA_THREADING_LAYER": "omp"}, "threads"),
        ("fork_then_own_loop", {"FASTML_THREADING": "threads"}, "threads"),
    ],
    ids=["by default", "beside a thread", "with OpenMP chosen", "on plain threads"],
)
def test_a_forked_child_can_run_its_own_parallel_loop(scenario, variables, expected_layer):
    # If TBB cannot shut down for the fork, it says so on standard output.
    assert run("-m", "tests.guest", scenario, **variables) == f"{expected_layer}\n"


@linux_only
def test_a_process_on_one_cpu_exits_after_a_fork():
    code = """
        import os, signal
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from fastml.kernels._runtime import threading_layer
        print(threading_layer(), flush=True)
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        signal.alarm(60)  # which ends a process that hangs
    """
    assert run_code(code) == f"{DEFAULT_LAYER}\n"


@linux_only
@pytest.mark.parametrize(
    "set_up",
    [
        "sys.modules['numba.np.ufunc.tbbpool'] = None",  # as on a machine with no TBB
        "numba.config.THREADING_LAYER_PRIORITY = ['omp', 'tbb', 'workqueue']",
    ],
)
def test_no_layer_is_started_where_numba_would_choose_openmp(set_up):
    code = f"""
        import sys, numba, numpy as np
        {set_up}
        from fastml.kernels import minkowski_distances
        print(minkowski_distances(np.eye(300), p=1, n_jobs=2).sum())
        try:
            numba.threading_layer()
        except ValueError:
            print("not started")
    """
    assert run_code(code) == "179400.0\nnot started\n"


@posix_only
@pytest.mark.parametrize("scenario", ["long_search", "far_queries_in_a_tree", "long_fit"])
def test_ctrl_c_is_answered_within_a_second(scenario, host):
    command = [sys.executable, "-m", "tests.guest", *host.first_steps, scenario]
    env = environment(NUMBA_THREADING_LAYER=host.setting)
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            sent = time.perf_counter()
            assert child.stdout.readline() == "interrupted\n"
            assert time.perf_counter() - sent < 1
        finally:
            child.kill()


def test_no_writable_cache_folder(tmp_path):
    """Each folder's name is taken by a file, so that not even root can write there."""
    shutil.copytree(
        ROOT / "fastml", tmp_path / "fastml", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    blocked = str(tmp_path / "fastml" / "__pycache__")
    code = """
        import numpy as np
        from fastml.kernels import _runtime, minkowski_distances
        print(_runtime.cache_folder(), minkowski_distances(np.eye(200), p=1).sum())
    """
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    assert run_code(code, cwd=tmp_path, **variables) == "None 79600.0\n"


@pytest.mark.extended
def test_a_generic_cpu():
    run("-m", "tests.guest", "right_answers", NUMBA_CPU_NAME="generic")


# Words in the names of tests. "hard_data" is narrowed below, since it has very many cases.
ARITHMETIC_TESTS = ["small_integers", "summation", "byte_distance", "extremes", "hard_data"]
TESTS_OF_EVERY_KERNEL = [
    *("vote", "scipy", "boundary", "heaps", "split_the_rows", "extremes", "segments", "hard_data"),
    *("test_stumps", "stump_scores", "test_every_booster"),
]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"NUMBA_BOUNDSCHECK": "1", "_FASTML_TWIN": "vnni"}, TESTS_OF_EVERY_KERNEL),
        # A generic CPU has no instruction for byte products, so it runs the portable form of sdot.
        pytest.param(
            {"NUMBA_CPU_NAME": "generic"},
            [*ARITHMETIC_TESTS, "half_float"],
            marks=pytest.mark.extended,
        ),
        (
            {"FASTML_VECTOR_BITS": "256" if VECTOR_BITS == 512 else "512", "_FASTML_TWIN": "pairs"},
            [*ARITHMETIC_TESTS, "split_the_rows"],
        ),
    ],
    ids=["bounds checked", "generic CPU", "another width"],
)
def test_the_kernels_compiled_another_way(variables, words):
    paths = ["tests/kernels"]
    if "NUMBA_BOUNDSCHECK" in variables:
        paths += ["tests/boosting/test_stumps.py", "tests/test_every_booster.py"]
    selection = f"({' or '.join(words)}) and (not hard_data or float32 and not offset)"
    options = ["-qx", "-rp", "-p", "no:cacheprovider", "-m", "", "-k", selection]
    report = run("-m", "pytest", *options, *paths, **variables)
    matching_no_test = [word for word in words if word not in report]
    assert matching_no_test == []


def test_an_index_error_in_code_called_by_address_reaches_the_caller(tmp_path):
    # The cache's keys do not cover the source of tests, so these kernels get an empty cache.
    raised = run("-m", "tests.out_of_bounds", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
    in_a_team = ["first_task", "last_task", "team_of_one", "leader", "long_call"]
    assert raised.split() == ["routine", "worker", *in_a_team]


def test_importing_the_kernels_starts_nothing():
    code = """
        import multiprocessing, sys, threading
        import numba
        import fastml.kernels
        assert "sklearn" not in sys.modules and "kernels" not in sys.modules
        assert threading.active_count() == 1
        assert multiprocessing.get_start_method(allow_none=True) is None
        try:
            numba.threading_layer()
        except ValueError:
            print("not started")
    """
    assert run_code(code) == "not started\n"


def test_after_warmup_a_second_process_compiles_nothing():
    assert "Every kernel is in" in run("-m", "fastml", "warmup", NUMBA_NUM_THREADS="1")
    code = """
        import numpy as np
        from numba.core import event
        from scipy import sparse
        import fastml
        from tests.datasets import HARD

        rng = np.random.default_rng(0)
        with event.install_recorder("numba:compile") as recorder:
            for dtype in ("f4", "f8", "u1"):
                for kind, d, p in (("normal", 2, 3), ("low rank", 200, 2), ("normal", 40, 1)):
                    X = np.abs(10 * HARD[kind](rng, 12000, d)).astype(dtype, order="F")
                    y = rng.integers(3, size=len(X))
                    model = fastml.KNeighborsClassifier(p=p, weights="distance").fit(X, y)
                    model.predict(X), model.predict_proba(X[:1])
                    fastml.AdaBoostClassifier(n_estimators=2).fit(X, y).predict(X)
                    fastml.minkowski_distances(X[:300], p=p)
            fastml.NearestNeighbors(metric="cosine", radius=0.1).fit(X[:99]).radius_neighbors()
            fastml.AdaBoostRegressor(n_estimators=2).fit(X, y).predict(X)
            fastml.KNeighborsRegressorCV().fit(X[:99], y[:99])
            for metric in ("haversine", "correlation", "hamming", "chebyshev"):
                fastml.NearestNeighbors(metric=metric).fit(rng.random((3000, 2))).kneighbors()
            whitened = fastml.NearestNeighbors(metric="mahalanobis", metric_params={"V": np.eye(9)})
            whitened.fit(rng.random((3000, 9))).kneighbors()
            for dtype in ("f4", "f8"):
                words = sparse.random_array((500, 9000), density=0.002, dtype=dtype)
                fastml.NearestNeighbors().fit(words).kneighbors()
                trees = fastml.AdaBoostClassifier(max_depth=3, n_estimators=2)
                trees.fit(words, y[:500]).predict(words)
            for model in (fastml.KNeighborsClassifier(), fastml.AdaBoostClassifier()):
                fastml.BiasVariance(model, n_rounds=3).fit(X[:99], y[:99])
        print(sorted({e.data["dispatcher"].py_func.__name__ for _, e in recorder.buffer}))
    """
    assert run_code(code) == "[]\n"


def test_warming_up_again_is_harmless(capsys):
    assert main(["warmup"]) == 0
    assert cache_folder() in capsys.readouterr().out


@posix_only
def test_a_fork_after_another_librarys_openmp_and_before_our_first_use():
    code = """
        import os, signal, numpy as np, fastml
        from sklearn.cluster import KMeans
        KMeans(2).fit(np.eye(2000, 9))
        if not os.fork():
            signal.alarm(200)
            print(fastml.minkowski_distances(np.eye(300), p=1).sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_code(code) == "179400.0\n"


@posix_only
def test_a_worker_that_dies_with_numbas_lock_stops_nobody():
    code = """
        import os, signal, numpy as np, fastml
        from numba.np.ufunc import parallel
        work = lambda: fastml.minkowski_distances(np.eye(300), p=1, n_jobs=2).sum()
        work()
        if not os.fork():
            parallel._backend_init_process_lock.acquire()
            os._exit(0)
        os.wait()
        signal.alarm(20)
        print(work())
    """
    assert run_code(code) == "179400.0\n"
