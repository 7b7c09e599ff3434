"""The codings that a scan can run on.

Each module starts by proving that its coding keeps the promise at the top of ``scan/packing.py``.

- `float_differences` sums powers of float32 differences, for any Minkowski distance.
- `float_products` sums float32 products, which takes fewer operations.
- `byte_differences` sums differences of 8-bit codes, for Manhattan distance.
- `byte_products` sums products of 8-bit codes.
- `projection` does the same for the leading principal components, with `axes` and `clusters`.
"""
