"""fastml as a guest in someone else's process, each case in a process of its own."""

import importlib
import shutil
import signal
import subprocess
import sys
import time

import pytest

from fastml._cli import main
from fastml.kernels._runtime import VECTOR_BITS, cache_folder
from tests.processes import ROOT, environment, run, run_code

pytestmark = pytest.mark.slow

_OTHER_WIDTH = "256" if VECTOR_BITS == 512 else "512"
_ARITHMETIC = (
    "small_integers or summation or byte_distance or extremes "
    "or (hard_data and float32 and not offset)"
)
_EVERY_KERNEL = (
    "test_stumps or stump_scores or vote or scipy or boundary or heaps or split_the_rows "
    "or extremes or segments or (hard_data and float32 and not offset)"
)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


@pytest.fixture(params=["omp", "workqueue"])
def layer(request):
    if request.param == "omp":
        try:
            importlib.import_module("numba.np.ufunc.omppool")
        except ImportError:
            pytest.skip("this machine has no OpenMP")
    return request.param


@pytest.mark.parametrize(
    "scenario", ["threads", pytest.param("fork", marks=posix_only), "grid_search"]
)
def test_concurrency(scenario, layer):
    used = run("-m", "tests.guest", scenario, NUMBA_THREADING_LAYER=layer)
    assert used.strip() == {"omp": "omp", "workqueue": "threads"}[layer]


@posix_only
def test_the_threads_switch_leaves_the_hosts_forked_kernels_alone(layer):
    used = run(
        "-m", "tests.guest", "threads_only", NUMBA_THREADING_LAYER=layer, FASTML_THREADING="threads"
    )
    assert used.strip() == "threads"


@posix_only
@pytest.mark.parametrize("scenario", ["long_search", "far_queries_in_a_tree", "long_fit"])
def test_ctrl_c_is_answered_within_a_second(scenario, layer):
    command = [sys.executable, "-m", "tests.guest", scenario]
    env = environment(NUMBA_THREADING_LAYER=layer)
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


def test_no_writable_cache_folder(layer, tmp_path):
    """Files stand where the folders would go, which stops even root."""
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
    assert (
        run_code(code, cwd=tmp_path, NUMBA_THREADING_LAYER=layer, **variables) == "None 79600.0\n"
    )


def test_a_generic_cpu(layer):
    run("-m", "tests.guest", "right_answers", NUMBA_CPU_NAME="generic", NUMBA_THREADING_LAYER=layer)


@pytest.mark.parametrize(
    ("variables", "selection"),
    [
        # An exception inside prange would be lost, so the bounds are checked on plain threads.
        (
            {"NUMBA_BOUNDSCHECK": "1", "FASTML_THREADING": "threads", "_FASTML_TWIN": "vnni"},
            _EVERY_KERNEL,
        ),
        ({"NUMBA_CPU_NAME": "generic"}, f"{_ARITHMETIC} or half_float"),  # with sdot's twin
        (
            {"FASTML_VECTOR_BITS": _OTHER_WIDTH, "_FASTML_TWIN": "pairs"},
            f"{_ARITHMETIC} or split_the_rows",
        ),
    ],
    ids=["bounds checked", "generic CPU", "another width"],
)
def test_the_kernels_compiled_another_way(variables, selection):
    folders = ["tests/kernels"] + ["tests/boosting/test_stumps.py"] * (
        "NUMBA_BOUNDSCHECK" in variables
    )
    options = "-qx", "-p", "no:cacheprovider", "-m", "", "-k", selection
    assert " passed" in run("-m", "pytest", *options, *folders, **variables)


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
