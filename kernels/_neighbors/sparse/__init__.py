"""Searches sparse rows.

- `exact`: their distance, which has the bits of the dense form's.
- `inverted`: the searcher, which adds up each query's columns.
"""
