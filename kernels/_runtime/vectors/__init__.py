"""SIMD vectors for kernels.

- `simd`: the vector type, with loading, storing, arithmetic and comparisons.
- `folds`: sums, minima and maxima across a vector's lanes.
- `compress`: appending some of a vector's lanes to a list.
- `float_bits`: operations on the bits of floats.
- `byte_ops`: sums of absolute differences and of products of bytes.

Most functions here are Numba intrinsics. An intrinsic runs while a kernel is compiled: it gets the
types of the arguments, and returns a signature and a function that emits the LLVM code. Kernels
call it without the first parameter, `typing`.
"""
