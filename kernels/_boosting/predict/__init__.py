"""Predicts from a forest.

- `ensemble`: prepares a forest once, and streams rows through one of the two kernels below.
- `trees`: the kernel for any trees. It compares bytes, which `ranks` makes from the rows.
- `stumps`: the kernel for trees of one split, which it merges into a table for each feature.
- `median`: the weighted median that combines the trees of AdaBoost.R2.
- `cells`: what both kernels need to know about floats.
"""
