import numba
import numpy as np
import pytest
from llvmlite import binding, ir
from numpy.testing import assert_array_equal

from fastml.kernels._neighbors.scan.accumulation import UNDERFLOW, approximate_power
from fastml.kernels._neighbors.scan.packing import WIDTH
from fastml.kernels._runtime.cpu import has_sdot
from fastml.kernels._runtime.vectors.byte_ops import (
    ARITHMETICS,
    NATIVE,
    byte_distance,
    emitter,
    product_adder,
)
from fastml.kernels._runtime.vectors.compress import ALL_LANES, COMPRESSED_LANES, append_lanes
from fastml.kernels._runtime.vectors.float_bits import sort_keys
from fastml.kernels._runtime.vectors.folds import fold_min, fold_sum, narrow_min
from fastml.kernels._runtime.vectors.simd import load, prefetch, store

TARGETS = {
    "dotprod": ("aarch64-unknown-linux-gnu", "neoverse-n1"),
    "avx512vnni": ("x86_64-unknown-linux-gnu", "cascadelake"),
    "avxvnni": ("x86_64-unknown-linux-gnu", "alderlake"),
    "avx512bw": ("x86_64-unknown-linux-gnu", "skylake-avx512"),
    "avx2": ("x86_64-unknown-linux-gnu", "haswell"),
    "ssse3": ("x86_64-unknown-linux-gnu", "core2"),
}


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
        store(out, 0, byte_distance(load(a, 0, 16), load(b, 0, 16)))
        return out[out >= 0]

    a, b = rng.integers(256, size=(2, 16, 8), dtype=np.uint8)
    a[0], b[0] = 0, 255
    found = distances(a.view(np.int64).ravel(), b.view(np.int64).ravel())
    assert len(found) >= 4
    assert_array_equal(found, np.abs(a.astype(int) - b).sum(axis=1)[: len(found)])


def compiled(add):
    return numba.njit(
        lambda t, a, b: store(t, 0, add(load(t, 0, 32), load(a, 0, 32), load(b, 0, 32)))
    )


@pytest.mark.parametrize("name", ARITHMETICS)
def test_byte_products_and_their_twins(name, rng):
    arithmetic = ARITHMETICS[name]
    rows, query = rng.integers(-arithmetic.top, arithmetic.top + 1, size=(2, 32, 4))
    rows[:2], query[:2] = arithmetic.top, [[arithmetic.top], [-arithmetic.top]]
    rows += arithmetic.bias
    kind = np.dtype(f"i{arithmetic.total_bits // 8}")
    start = rng.integers(-(2**15), 2**15, size=128 // kind.itemsize).astype(kind)
    expected = (start + (rows * query).reshape(len(start), -1).sum(axis=1)).astype(kind)
    for instruction in {None, NATIVE[name]}:
        add = product_adder(arithmetic, instruction)
        words = [
            a.ravel().view(np.int32) for a in (start.copy(), rows.astype("i1"), query.astype("i1"))
        ]
        compiled(add)(*words)
        assert_array_equal(words[0].view(kind), expected)


def machine_for(triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        return binding.Target.from_triple(triple).create_target_machine(cpu)
    except RuntimeError:
        pytest.skip(f"this LLVM has no {triple}")


@pytest.mark.parametrize(
    ("name", "instruction"),
    [(name, each) for name, arithmetic in ARITHMETICS.items() for each in arithmetic.instructions],
)
def test_each_instruction_compiles_for_a_cpu_that_has_it(name, instruction):
    machine, module = machine_for(*TARGETS[instruction.feature]), ir.Module()
    vector = ir.VectorType(ir.IntType(32), instruction.n_bytes // 2)
    function = ir.Function(module, ir.FunctionType(vector, [vector] * 3), "add")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emitter(ARITHMETICS[name], instruction)(builder, *function.args))
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    mnemonic = {"vnni": "vpdpbusd", "sdot": "sdot", "pairs": "pmaddubsw"}[name]
    assert machine.emit_assembly(parsed).count(mnemonic) == 2


def test_arms_dot_product_is_detected_from_the_name_of_the_cpu():
    triple = TARGETS["dotprod"][0]
    machine_for(triple, "generic")
    assert has_sdot(triple, "neoverse-n1", "")
    assert has_sdot(triple, "neoverse-v1", "")
    assert not has_sdot(triple, "cortex-a72", "")
    assert not has_sdot(triple, "a64fx", "")  # which has only the sdot of SVE


def test_sort_keys_follow_the_values_and_name_their_lanes(rng):
    values = np.float32(rng.permutation([0, 0, 1e-40, 1, 1, 3e38, np.inf, *rng.random(9)]))
    keys = np.empty(16, np.uint32)
    numba.njit(lambda values, keys: store(keys, 0, sort_keys(load(values, 0, 16))))(values, keys)
    assert_array_equal(np.sort(keys) % 16, np.argsort(values, kind="stable"))


def test_narrowing_keeps_the_minimum_of_a_panel():
    lowest = numba.njit(lambda values: fold_min(narrow_min(load(values, 0, WIDTH))))
    for values in 1 - np.eye(WIDTH, dtype=np.float32):
        assert lowest(values) == 0


def test_a_load_past_the_end_is_caught_when_bounds_are_checked():
    total = numba.njit(boundscheck=True)(lambda values, start: fold_sum(load(values, start, 8)))
    assert total(np.arange(9.0), 1) == 36
    with pytest.raises(IndexError):
        total(np.arange(9.0), 2)


def test_a_prefetch_may_reach_beyond_an_array_even_if_bounds_are_checked():
    @numba.njit(boundscheck=True)
    def first(values):
        prefetch(values, 1000)
        return values[0]

    assert first(np.arange(7, 9)) == 7


@numba.njit
def appended(listed, count, values, chosen):
    return append_lanes(listed, count, load(values, 0, COMPRESSED_LANES), chosen)


def test_appending_every_choice_of_lanes(rng):
    values = rng.integers(2**32, size=COMPRESSED_LANES, dtype=np.uint32)
    for chosen in range(ALL_LANES + 1):
        listed = np.full(3 + COMPRESSED_LANES, 7, np.uint32)
        count = appended(listed, 3, values, chosen)
        wanted = [value for lane, value in enumerate(values) if chosen >> lane & 1]
        assert listed[:count].tolist() == [7, 7, 7, *wanted]
