"""What a scan can run on. Each module begins with the argument for its error bound.

- `gaps`: float32 differences, for any Minkowski power.
- `floats`: float32 products, which take fewer operations.
- `byte_gaps`: 8-bit codes for p = 1.
- `byte_products`: 8-bit codes for products.
- `projection`, `axes`, `cells`: the same, of the leading principal components.
"""
