"""Runs one tiny kernel of each kind, and then compiles them for the levels that are named."""

import sys

import numpy as np
from numba.core import event

from fastml.kernels._runtime import (
    LEVEL,
    VECTOR_BITS,
    Parallel,
    compile_for_level,
    jit,
    levels_named,
)


@Parallel
@jit(internal=True)
def write_width(worker, queue, out):
    out[0] = VECTOR_BITS


def make_on_demand(factor):
    @jit(inline=True)
    def scaled(value):
        return factor * value

    @jit()
    def scaled_width():
        return scaled(VECTOR_BITS)

    return scaled_width


def main():
    out = np.zeros(1, np.int64)
    with event.install_recorder("numba:compile") as compiled:
        write_width(1, 1, out)
        width = make_on_demand(3)() // 3
    print(LEVEL.name, out[0], width, "compiled" if compiled.buffer else "loaded")
    for level in levels_named(sys.argv[1:]):
        compile_for_level(level, n_processes=1)
