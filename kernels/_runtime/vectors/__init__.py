"""Vectors, which kernels import from these modules: `simd`, `folds`, `float_bits`, `byte_ops`."""
