"""Predicts from a forest.

- `ensemble`: prepares a forest once, and streams rows through one of the two kernels below.
- `trees`: the kernel for any trees. It goes down each by a `walk`, or by a `sweep` over the bytes
  that `ranks` makes from the rows.
- `stumps`: the kernel for trees of one split, which it merges into a table for each feature.
- `median`: the weighted median that combines the trees of AdaBoost.R2.
- `cells`: what both kernels need to know about floats.
"""
