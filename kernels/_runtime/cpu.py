"""Finds the vector width and the instructions of the CPU that Numba compiles for."""

import os

from llvmlite import binding
from numba import config

from .internals import get_host_cpu_features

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
_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))  # even if emulated


def has_sdot(triple: str, name: str, features: str) -> bool:
    """Say whether an Arm CPU has sdot. Its name can imply that where its features omit it."""
    machine = binding.Target.from_triple(triple).create_target_machine(name, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_SUM_OF_SQUARES))


def _features() -> set[str]:
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    if _IS_ARM:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        name = config.CPU_NAME or binding.get_host_cpu_name()
        if has_sdot(binding.get_process_triple(), name, listed):
            features.add("dotprod")
    return features


def _native_vector_bits() -> int:
    if "avx512f" in FEATURES:
        return 512
    if "avx" in FEATURES:
        return 256
    return 128


def _vector_bits() -> int:
    bits = os.environ.get("FASTML_VECTOR_BITS", str(_native_vector_bits()))
    if bits not in ("128", "256", "512"):
        raise ValueError(f"FASTML_VECTOR_BITS must be 128, 256 or 512, got {bits!r}.")
    return int(bits)


FEATURES = _features()
VECTOR_BITS = _vector_bits()
HAS_HALF_FLOATS = _IS_ARM or "f16c" in FEATURES
# For tests: one of `byte_ops.ARITHMETICS`, to be run by portable code in place of its instruction.
FORCED_TWIN = os.environ.get("_FASTML_TWIN")
