import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.kernels._runtime.sorting import select, sort

KEYS = {
    "random": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(3, size=n).astype(float),
    "equal in float32": lambda rng, n: 1 + rng.random(n) * 1e-12,
    "beyond float32": lambda rng, n: rng.choice([-1e300, -1e200, 0, 1e-300, 1e200, np.inf], n),
    "falling": lambda rng, n: -np.arange(n, dtype=float),
}


@numba.njit
def sort_pairs(keys, payloads):
    sort(keys, payloads)


@numba.njit
def select_pair(keys, payloads, rank):
    select(keys, payloads, rank)


@pytest.mark.parametrize("kind", KEYS)
def test_selecting_puts_the_earlier_pairs_before_the_chosen_one(kind, rng):
    for n in (*range(1, 40), 1000):
        keys = KEYS[kind](rng, n)
        payloads = rng.permutation(n)
        rank = rng.integers(n)
        expected = sorted(zip(keys, payloads, strict=True))
        select_pair(keys, payloads, rank)
        found = list(zip(keys, payloads, strict=True))
        assert found[rank] == expected[rank]
        assert sorted(found[:rank]) == expected[:rank]


@pytest.mark.parametrize("kind", KEYS)
def test_pairs_are_sorted_by_key_and_then_by_payload(kind, rng):
    for n in (*range(140), 5000):
        keys = KEYS[kind](rng, n)
        payloads = rng.permutation(n)
        order = np.lexsort([payloads, keys])
        expected = keys[order], payloads[order]
        sort_pairs(keys, payloads)
        assert_array_equal((keys, payloads), expected)
