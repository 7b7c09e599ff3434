import os
import sys

# More threads than most machines that run the tests have, so that work is really divided.
os.environ.setdefault("NUMBA_NUM_THREADS", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("MPLBACKEND", "agg")

import numpy as np
import pytest

from fastml.kernels._runtime import internals


@pytest.fixture(scope="session", autouse=True)
def untraced_compiling():
    """Pause coverage's tracer while Numba compiles, which it would slow by half."""
    compile_extra = internals.Compiler.compile_extra

    def untraced(*arguments):
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return compile_extra(*arguments)
        finally:
            sys.settrace(tracer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(internals.Compiler, "compile_extra", untraced)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded_global_state():
    """Make `random_state=None` draw the same numbers in every run, whichever tests came before."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def no_stated_thread_limit(monkeypatch):
    """Starting a Dask cluster sets OMP_NUM_THREADS for the whole process, so undo that."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def pytest_collection_modifyitems(items):
    """Start the longest tests first."""
    items.sort(key=lambda item: "compiled_another_way" not in item.name)
