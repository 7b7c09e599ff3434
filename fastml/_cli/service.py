"""``fastml warmup`` and ``fastml info``."""

import platform
import sys
import time
from argparse import Namespace
from importlib.metadata import version

from llvmlite.binding import get_host_cpu_name
from numba import config

from .. import __version__
from ..kernels._runtime import (
    LEVEL,
    LEVELS,
    VECTOR_BITS,
    cache_folder,
    thread_count,
    threading_layer,
)


def warmup(arguments: Namespace) -> None:
    """Fill the cache of compiled kernels."""
    from .._warmup import warmup as compile_all  # imports scikit-learn, which info does without

    if cache_folder() is None:
        raise ValueError("No cache folder is writable. Set NUMBA_CACHE_DIR to one that is.")
    start = time.perf_counter()
    compile_all(
        arguments.kinds or None,
        levels=arguments.levels,
        n_jobs=arguments.jobs,
        verbose=sys.stderr.isatty(),
    )
    seconds = time.perf_counter() - start
    subject = "Every kernel"
    if arguments.kinds:
        subject += f" for {' and '.join(arguments.kinds)}"
    print(f"{subject} is in {cache_folder()} ({seconds:.0f} s).")


def info(_: Namespace) -> None:
    """Print what a bug report or a deployment needs to know."""
    facts = {
        "fastml": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("numba", "llvmlite", "numpy", "scikit-learn")},
        "cpu": f"{config.CPU_NAME or get_host_cpu_name()} ({platform.machine()})",
        "level": LEVEL.name,
        "all levels": " ".join(level.name for level in LEVELS),
        "vector width": f"{VECTOR_BITS} bits",
        "threads": thread_count(None),
        "threading layer": threading_layer(),
        "cache folder": cache_folder() or "none is writable, so every process compiles",
    }
    for name, value in facts.items():
        print(f"{name:<17}{value}")
