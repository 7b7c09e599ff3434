"""The machine's limits: operations that never leave the registers.

NumPy's matrix product is no measure of them where its BLAS uses narrower vectors than the CPU has.
"""

import numba
import numpy as np

from fastml.kernels._neighbors.scan.packing import WIDTH
from fastml.kernels._runtime.vectors.byte_ops import add_byte_products, byte_distance
from fastml.kernels._runtime.vectors.folds import fold_sum
from fastml.kernels._runtime.vectors.simd import load, multiply_add, splat

N_CHAINS = 6  # twelve registers, enough to hide the instruction's latency


def _loop(step, lanes):
    """Chain a step through six vectors. Each feeds the next, so that none can be hoisted."""
    step = numba.njit(inline="always")(step)

    @numba.njit
    def chains(values, n_steps):
        other = load(values, 0, lanes)
        a, b, c, d, e, f = other + 1, other + 2, other + 3, other + 4, other + 5, other + 6
        for i in range(n_steps):
            x = splat(values[i & 15], other)
            a, b, c = step(a, b, x), step(b, c, x), step(c, d, x)
            d, e, f = step(d, e, x), step(e, f, x), step(f, other, x)
        return fold_sum(a + b + c + d + e + f)

    @numba.njit(parallel=True)
    def run(values, n_tasks, n_steps):
        total = 0.0
        for _ in numba.prange(n_tasks):
            total += chains(values, n_steps)
        return total

    return run


# Each loop, the dtype of its lanes, and the features that one of its steps takes.
PEAKS = {
    "float32 products": (_loop(lambda t, a, b: multiply_add(a, b, t), WIDTH), "f4", WIDTH),
    "byte products": (_loop(lambda t, a, b: add_byte_products(t, a, b), WIDTH), "i4", 4 * WIDTH),
    "byte gaps": (_loop(lambda t, a, b: t + byte_distance(a, b), WIDTH // 2), "i8", 4 * WIDTH),
}


def run_peak(name, n_tasks, n_steps):
    """Run a loop on zeros, and count the features that it took."""
    loop, dtype, per_step = PEAKS[name]
    assert loop(np.zeros(64, dtype), n_tasks, n_steps) != 0
    return n_tasks * n_steps * N_CHAINS * per_step
