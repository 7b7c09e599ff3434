"""Kernels are compiled for an instruction-set level, so one cache serves many models of CPU."""

import platform

import numba
import pytest
from llvmlite import binding

import fastml
from fastml.kernels._runtime import LEVEL, LEVELS, cache, jit, levels_named
from fastml.kernels._runtime.cpu import ARM_LEVELS, X86_LEVELS, highest_level
from tests.processes import run, run_code

x86_only = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="concerns the levels of x86-64"
)

NEHALEM = "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf"
HASWELL = f"{NEHALEM} avx avx2 fma f16c bmi bmi2 lzcnt movbe xsave aes pclmul"
SKYLAKE_SERVER = f"{HASWELL} adx avx512f avx512bw avx512cd avx512dq avx512vl"


@pytest.mark.parametrize(
    ("levels", "features", "expected"),
    [
        (X86_LEVELS, "", "baseline"),
        (X86_LEVELS, NEHALEM, "sse4"),
        (X86_LEVELS, HASWELL, "avx2"),
        (X86_LEVELS, HASWELL.replace("fma", ""), "sse4"),  # as a hypervisor may hide it
        (X86_LEVELS, f"{HASWELL} avxvnni", "avx-vnni"),
        (X86_LEVELS, f"{HASWELL} avx512f avx512cd", "avx2"),  # Knights Landing
        (X86_LEVELS, SKYLAKE_SERVER, "avx512"),
        (X86_LEVELS, f"{SKYLAKE_SERVER} avx512vnni avxvnni", "avx512-vnni"),
        (X86_LEVELS, f"{SKYLAKE_SERVER} avx512vnni avx512vpopcntdq", "avx512-popcnt"),
        (ARM_LEVELS, "neon crc", "baseline"),
        (ARM_LEVELS, "neon dotprod", "sdot"),
        (ARM_LEVELS, "neon sve", "sve"),
        (ARM_LEVELS, "neon dotprod sve", "sdot-sve"),
        (ARM_LEVELS, "neon dotprod sve sve2", "sdot-sve2"),
    ],
)
def test_a_cpu_gets_the_highest_level_whose_every_feature_it_has(levels, features, expected):
    assert highest_level(levels, set(features.split())).name == expected


def test_the_host_has_every_feature_of_its_level():
    if numba.config.CPU_NAME or platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("LLVM does not list all the features of this CPU")
    is_supported = binding.get_host_cpu_features()
    assert [feature for feature in LEVEL.features if not is_supported[feature]] == []


def test_levels_are_found_by_name():
    assert levels_named(["all"]) == list(LEVELS)
    assert levels_named([LEVEL.name]) == [LEVEL]
    with pytest.raises(ValueError, match=r"levels of this architecture are .*got \['avx3'\]"):
        fastml.warmup(levels="avx3")


def test_closures_of_one_name_keep_their_own_code(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folders", lambda: cache._Folders([tmp_path], tmp_path))

    def multiplier(factor):
        return jit()(lambda value: factor * value)

    assert [multiplier(2)(1), multiplier(3)(1)] == [2, 3]


@pytest.mark.slow
@x86_only
def test_a_kernel_keeps_to_its_level_and_the_hosts_own_code_does_not(tmp_path):
    """This CPU has AVX, but it lacks a part of the level avx2. Nothing here is run."""
    code = """
        import numba
        from fastml.kernels._runtime import jit

        for decorator in (jit(), numba.njit):
            add = decorator(lambda a, b: a + b)
            add.compile("(float64, float64)")
            print(add.inspect_asm(add.signatures[0]).count("vaddsd") > 0)
            if decorator is not numba.njit:
                machine_code = add.overloads[add.signatures[0]].library._compiled_object
                print(b"\\xf2\\x0f\\x58" in machine_code)  # addsd, in its encoding without AVX
    """
    cpu = {"NUMBA_CPU_NAME": "sandybridge", "NUMBA_CPU_FEATURES": as_flags(f"{NEHALEM} avx")}
    assert run_code(code, NUMBA_CACHE_DIR=str(tmp_path), **cpu).split() == ["False", "True", "True"]


def as_flags(features):
    return ",".join(f"+{feature}" for feature in features.split())


@pytest.mark.slow
@x86_only
def test_a_cache_that_was_filled_on_a_lower_level_serves_another_model_of_cpu(tmp_path):
    if LEVEL.name in ("baseline", "sse4"):
        pytest.skip("this CPU cannot run the level avx2")

    def on(model, features, *arguments):
        cpu = {"NUMBA_CPU_NAME": model, "NUMBA_CPU_FEATURES": as_flags(features)}
        code = "from tests.tiny_kernels import main; main()"
        output = run("-c", code, *arguments, NUMBA_CACHE_DIR=str(tmp_path), **cpu)
        return output.split()

    # Each prints its level, its vector width as the kernels saw it, and whether it compiled.
    assert on("nehalem", NEHALEM, "avx2") == ["sse4", "128", "128", "compiled"]
    assert on("haswell", HASWELL) == ["avx2", "256", "256", "loaded"]
