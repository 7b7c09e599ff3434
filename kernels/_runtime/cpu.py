"""Chooses the instruction-set level that kernels are compiled for.

A *level* is a set of instructions that many models of CPU share. Code that is compiled for a level
runs on all of them, so one cache serves them all. The level in use is the highest one whose
features the CPU and its operating system support. As for Numba's own code, NUMBA_CPU_NAME and
NUMBA_CPU_FEATURES describe a CPU to assume in place of the real one.
"""

import os
from typing import NamedTuple

from llvmlite import binding
from numba import config


class Level(NamedTuple):
    """An instruction set, in LLVM's names."""

    name: str
    llvm_cpu: str  # chooses the tuning, and must imply no feature that the level lacks
    features: tuple[str, ...]  # that a CPU must report
    extra_flags: tuple[str, ...] = ()

    @property
    def flags(self) -> str:
        """The level as a feature string for LLVM."""
        enabled = [f"+{feature}" for feature in self.features]
        return ",".join([*enabled, *self.extra_flags])


_BASELINE = Level("baseline", "generic", ())

# The features of x86-64-v2, v3 and v4, as the System V ABI defines them.
_SSE4 = ("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "sahf")
_AVX2 = (*_SSE4, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "xsave")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_AVX512_VNNI = (*_AVX512, "avx512vnni")
_FULL_WIDTH = ("-prefer-256-bit",)  # or LLVM would vectorise loops with half of each register
X86_LEVELS = (
    _BASELINE,
    Level("sse4", "x86-64-v2", _SSE4),
    Level("avx2", "x86-64-v3", _AVX2),
    Level("avx-vnni", "x86-64-v3", (*_AVX2, "avxvnni")),
    Level("avx512", "x86-64-v4", _AVX512, _FULL_WIDTH),
    Level("avx512-vnni", "x86-64-v4", _AVX512_VNNI, _FULL_WIDTH),
    # Counting a vector's bits in one instruction makes Hamming and Jaccard much faster.
    Level("avx512-popcnt", "x86-64-v4", (*_AVX512_VNNI, "avx512vpopcntdq"), _FULL_WIDTH),
)

# No kernel asks for SVE. But kernels link Numba's NumPy functions, which Numba vectorises for the
# host, and LLVM cannot compile SVE's vectors for a level without them.
_ATOMICS = ("+lse",)  # part of Armv8.1, which every CPU with sdot implements
ARM_LEVELS = (
    _BASELINE,
    Level("sdot", "generic", ("dotprod",), _ATOMICS),
    Level("sve", "generic", ("sve",), _ATOMICS),
    Level("sdot-sve", "generic", ("dotprod", "sve"), _ATOMICS),
    Level("sdot-sve2", "generic", ("dotprod", "sve", "sve2"), _ATOMICS),
)

# A function that LLVM compiles to Arm's sdot instruction, if the CPU has that.
_SUM_OF_SQUARES = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @sum_of_squares(<16 x i8> %bytes) {
  %wide = sext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}
"""
TRIPLE = binding.get_process_triple()  # the architecture and the system, even if emulated
_IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))


def has_sdot(triple: str, name: str, flags: str) -> bool:
    """Say whether an Arm CPU has sdot. Its name can imply that where its features omit it."""
    machine = binding.Target.from_triple(triple).create_target_machine(name, flags)
    # SVE has an sdot of its own, on registers that are named z.
    assembly = machine.emit_assembly(binding.parse_assembly(_SUM_OF_SQUARES))
    return "sdot" in assembly.replace("sdot\tz", "")


def _cpu_name() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


def _host_features() -> set[str]:
    """Ask LLVM, which leaves out a feature if the operating system does not save its registers."""
    try:
        is_supported = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on this system
        return set()
    features = {feature for feature in is_supported if is_supported[feature]}
    if not config.ENABLE_AVX:
        return {feature for feature in features if not feature.startswith("avx")}
    return features


def _cpu_features() -> set[str]:
    if config.CPU_FEATURES is None:
        features = _host_features()
    else:
        features = {flag[1:] for flag in config.CPU_FEATURES.split(",") if flag.startswith("+")}
    if _IS_ARM:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        if has_sdot(TRIPLE, _cpu_name(), config.CPU_FEATURES or ""):
            features.add("dotprod")
    return features


def _levels() -> tuple[Level, ...]:
    if _IS_ARM:
        return ARM_LEVELS
    if TRIPLE.startswith("x86_64"):
        return X86_LEVELS
    return (Level("native", _cpu_name(), tuple(sorted(_cpu_features()))),)


def highest_level(levels: tuple[Level, ...], features: set[str]) -> Level:
    """Choose the last of some levels that a CPU with these features can run."""
    runnable = [level for level in levels if features.issuperset(level.features)]
    return runnable[-1]


def _native_vector_bits() -> int:
    if "avx512f" in FEATURES:
        return 512
    if "avx2" in FEATURES:
        return 256
    return 128


def _vector_bits() -> int:
    bits = os.environ.get("FASTML_VECTOR_BITS", str(_native_vector_bits()))
    if bits not in ("128", "256", "512"):
        raise ValueError(f"FASTML_VECTOR_BITS must be 128, 256 or 512, got {bits!r}.")
    return int(bits)


LEVELS = _levels()  # of this architecture, from the lowest up
LEVEL = highest_level(LEVELS, _cpu_features())
FEATURES = frozenset(LEVEL.features)
VECTOR_BITS = _vector_bits()
HAS_HALF_FLOATS = _IS_ARM or "f16c" in FEATURES
# For tests: one of `byte_ops.ARITHMETICS`, to be run by portable code in place of its instruction.
FORCED_TWIN = os.environ.get("_FASTML_TWIN")
