"""Searches sparse rows.

- `exact`: their distance, which has the bits of the dense form's.
- `inverted`: the screen, which adds up each query's columns.
- `search`: chooses between that screen and the dense ones.
"""
