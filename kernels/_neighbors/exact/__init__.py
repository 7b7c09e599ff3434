"""Exact arithmetic: the rows as they are stored, and the definition of each distance.

- `rows` reads rows of any stored dtype as float64.
- `minkowski` computes Minkowski distances, one at a time or as a matrix.
- `distance` defines the other distances, and lets a kernel call any of them.
- `ties` finds equal rows, and says how much nearer than a given distance the next one must be.
- `direct` is the searcher that computes the distance to every row.
"""
