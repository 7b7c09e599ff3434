import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.kernels._neighbors.terms import UNDERFLOW, approximate_power
from fastml.kernels._runtime.simd import (
    PANEL_BYTES,
    byte_distance,
    fold_min,
    fold_sum,
    load,
    load_panel,
    narrow_min,
    sort_keys,
    store,
)


@numba.njit
def powers(values, p):
    out = np.empty_like(values)
    for i in range(0, values.size, 8):
        store(out, i, approximate_power(load(values, i, 8), p))
    return out


@pytest.mark.parametrize("p", [0.01, 0.5, 1.5, 4.0, 7.3, 24.0])
def test_the_approximate_power_keeps_its_bound(p, rng):
    values = (2 ** rng.uniform(max(-125, -140 / p), min(127, 127 / p), 400_000)).astype(np.float32)
    exact = values.astype(float) ** p
    assert (np.abs(powers(values, p) - exact) <= exact * (3e-5 * p + 2e-4) + UNDERFLOW).all()


def test_a_power_beyond_float32_is_infinite():
    assert np.isposinf(powers(np.full(8, 1e30, np.float32), 4.0)).all()


def test_byte_distance(rng):
    @numba.njit
    def distances(a, b):
        out = np.full(a.size, -1)
        store(out, 0, byte_distance(load_panel(a, 0), load_panel(b, 0)))
        return out[out >= 0]

    a, b = rng.integers(256, size=(2, 16, 8), dtype=np.uint8)
    a[0], b[0] = 0, 255
    found = distances(a.view(np.int64).ravel(), b.view(np.int64).ravel())
    assert len(found) >= 4
    assert_array_equal(found, np.abs(a.astype(int) - b).sum(axis=1)[: len(found)])


def test_sort_keys_follow_the_values_and_name_their_lanes(rng):
    values = np.float32(rng.permutation([0, 0, 1e-40, 1, 1, 3e38, np.inf, *rng.random(9)]))
    keys = np.empty(16, np.uint32)
    numba.njit(lambda values, keys: store(keys, 0, sort_keys(load(values, 0, 16))))(values, keys)
    assert_array_equal(np.sort(keys) % 16, np.argsort(values, kind="stable"))


def test_narrowing_keeps_the_minimum_of_a_panel():
    lowest = numba.njit(lambda values: fold_min(narrow_min(load_panel(values, 0))))
    for values in 1 - np.eye(PANEL_BYTES // 4, dtype=np.float32):
        assert lowest(values) == 0


def test_a_load_past_the_end_is_caught_when_bounds_are_checked():
    total = numba.njit(boundscheck=True)(lambda values, start: fold_sum(load(values, start, 8)))
    assert total(np.arange(9.0), 1) == 36
    with pytest.raises(IndexError):
        total(np.arange(9.0), 2)
