"""Caches, limits and forks as batch jobs meet them."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import sklearn
from threadpoolctl import threadpool_limits

import fastml
from fastml.kernels._runtime import (
    Parallel,
    cache,
    check_fits,
    jit,
    limits,
    on_threads,
    thread_count,
)
from tests.processes import run, run_code

pytestmark = pytest.mark.slow


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Two cache folders, of which only the second is written."""
    pair = [tmp_path / "image", tmp_path / "own"]
    for folder in pair:
        folder.mkdir()
    monkeypatch.setattr(cache, "_folders", lambda: cache._Folders(pair, pair[1]))
    return pair


def n_compiled(*arguments):
    """Call a kernel as a new process would, and count the types that were not in the cache."""

    @jit()
    def doubled(value):
        return 2 * value

    assert [doubled(each) for each in arguments] == [2 * each for each in arguments]
    return sum(doubled.stats.cache_misses.values())


def test_a_read_only_cache_is_used(folders):
    assert n_compiled(1) == 1
    (entry,) = folders[1].iterdir()
    entry.rename(folders[0] / entry.name)
    assert n_compiled(1) == 0


def test_a_folder_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_is_writable", lambda folder: tmp_path not in folder.parents)
    read, written = cache._folders.__wrapped__()
    assert read == [tmp_path / "fastml", written]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:999] + b"?" + b[1000:]]
)
def test_a_damaged_entry_is_replaced(damage, folders):
    n_compiled(1)
    (entry,) = folders[1].iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [n_compiled(1), n_compiled(1)] == [1, 0]


def test_entries_cannot_cross(folders):
    assert [n_compiled(1), n_compiled(0.5), n_compiled(1, 0.5)] == [1, 1, 0]
    first, second = folders[1].iterdir()
    second.write_bytes(first.read_bytes())
    assert n_compiled(1, 0.5) == 1


def test_kernels_of_one_name_in_two_modules_keep_their_own_code(folders):
    def kernels_in(module, factor):
        names = {"__name__": f"fastml.kernels._runtime.{module}"}
        exec(f"def scaled(value): return {factor} * value", names)
        exec(f"def fill(worker, queue, out): out[0] = {factor}", names)
        return jit()(names["scaled"]), Parallel(jit(internal=True)(names["fill"]))

    for module, factor in [("arrays", 2), ("sparse", 3)]:
        scaled, fill = kernels_in(module, factor)
        out = np.zeros(1)
        fill(1, 1, out)
        assert (scaled(1), out[0]) == (factor, factor)


def test_a_full_disk(folders, monkeypatch):
    def run_out(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out)
    assert (n_compiled(1), list(folders[1].iterdir())) == (1, [])


def test_threadpool_limits():
    with threadpool_limits(1, "blas"):
        assert thread_count(None) > 1
    if limits._openmp_libraries() and limits._cores().visible > 1:
        with threadpool_limits(1):
            assert thread_count(None) == thread_count(2) == 1


@pytest.mark.parametrize("stated", [1, 3])
def test_openmps_variable_is_obeyed_and_left_as_it_was(stated):
    code = """
        import numpy as np, threadpoolctl
        from fastml.kernels import _runtime, minkowski_distances

        minkowski_distances(np.eye(300)), _runtime.threading_layer()
        pools = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "openmp"]
        print(*{_runtime.thread_count(None), *(each["num_threads"] for each in pools)})
    """
    assert run_code(code, OMP_NUM_THREADS=str(stated), NUMBA_NUM_THREADS="4") == f"{stated}\n"


def test_a_containers_cores(monkeypatch):
    monkeypatch.setattr(limits, "_cores", lambda: limits._Cores(allowed=2, visible=64))
    monkeypatch.setattr(limits, "_openmp_libraries", list)
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert thread_count(None) == 2


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="memory is not measured here")
@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/pod/job", "pod/memory.max"), ("4:memory:/x", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory(own, file, tmp_path, monkeypatch, request):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("400000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{own}\n")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    limits.memory_size.cache_clear()
    request.addfinalizer(limits.memory_size.cache_clear)
    with pytest.raises(MemoryError, match=r"has 0\.4 GB"):
        check_fits(5 * 10**8, "This")


def test_working_memory_bounds_the_chunks_and_changes_no_answer(rng):
    X = rng.random((3000, 8))
    model = fastml.KNeighborsRegressor().fit(X, X[:, 0])
    expected = model.predict(X)
    with sklearn.config_context(working_memory=0.25):
        assert limits.chunk_bytes() < 2**18
        assert (model.predict(X) == expected).all()


def test_an_error_on_another_thread_reaches_the_caller():
    done, barrier = [], threading.Barrier(3, timeout=60)
    with pytest.raises(ZeroDivisionError):
        on_threads(lambda worker: (barrier.wait(), done.append(worker / (worker - 1))), 3)
    assert sorted(done) == [0, 2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_while_another_thread_compiles():
    run("-m", "tests.guest", "fork_while_compiling")


def test_a_call_after_the_main_thread_has_ended():
    assert "True" in run("-m", "tests.guest", "after_the_main_thread", FASTML_THREADING="threads")


def test_with_the_compiler_disabled():
    code = """
        import fastml
        for model in (fastml.KNeighborsClassifier(1), fastml.AdaBoostClassifier()):
            try:
                model.fit([[0], [1]], [0, 1]).predict([[1]])
            except RuntimeError as error:
                print(error)
    """
    assert run_code(code, NUMBA_DISABLE_JIT="1").count("Unset NUMBA_DISABLE_JIT") == 2
