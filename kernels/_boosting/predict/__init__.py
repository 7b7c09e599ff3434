"""Predicts from a forest.

- `ensemble`: prepares a forest once, and streams rows through one of the two kernels below.
- `trees`: the kernel for any trees. It goes down each by a `walk`, or `bitwise` for a whole block
  of rows. For that, `ranks` and then `masks` turn the block into bits.
- `stumps`: the kernel for trees of one split, which it merges into a table for each feature.
- `median`: the weighted median that combines the trees of AdaBoost.R2.
- `cells`: what both kernels need to know about floats.
"""
