"""What a scan can run on. Each module begins with the argument for its error bound.

- `gaps`: float32 differences, for any Minkowski power.
- `floats`: float32 expansions, which take fewer operations: products, and maxima for p = 1.
- `byte_gaps`: 8-bit codes for p = 1.
- `byte_products`: 8-bit codes for products.
- `projection`, `axes`: the same, of the leading principal components.
"""
