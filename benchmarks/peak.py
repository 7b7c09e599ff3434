"""The machine's limit: multiply-adds that never leave the registers.

NumPy's matrix product is no measure of it where its BLAS uses narrower vectors than the CPU has.
"""

import numba
import numpy as np

from fastml.kernels._neighbors.scan.packing import WIDTH
from fastml.kernels._runtime.folds import fold_sum
from fastml.kernels._runtime.simd import load, multiply_add

N_CHAINS = 6  # twelve registers, enough to hide the instruction's latency
FLOPS_PER_STEP = 2 * N_CHAINS * WIDTH


@numba.njit
def _count(ones, n_steps):
    one = load(ones, 0, WIDTH)
    a, b, c, d, e, f = one, one * 2, one * 3, one * 4, one * 5, one * 6
    for _ in range(n_steps):
        a, b, c = multiply_add(a, one, one), multiply_add(b, one, one), multiply_add(c, one, one)
        d, e, f = multiply_add(d, one, one), multiply_add(e, one, one), multiply_add(f, one, one)
    return fold_sum(a + b + c + d + e + f - one * 21) / (N_CHAINS * WIDTH)


@numba.njit(parallel=True)
def _count_in_parallel(ones, n_tasks, n_steps):
    total = 0.0
    for _ in numba.prange(n_tasks):
        total += _count(ones, n_steps)
    return total


def count_steps(n_tasks, n_steps):
    """Count to `n_steps` in every lane, `n_tasks` times over, and give the steps taken."""
    return _count_in_parallel(np.ones(WIDTH, np.float32), n_tasks, n_steps)
