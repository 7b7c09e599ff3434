"""Grows the trees of a boosted ensemble. A stump is a tree of one split.

- `presort`: sorts each feature once, and cuts it into bins.
- `tallies`, `histograms`: add up the rows' weights, by class and by bin.
- `criteria`: what a split costs, and a bound for the splits inside a bin.
- `search`, `scans`: the exact best split of one node by one feature.
- `nodes`: the tree that is growing, and how a node is split.
- `agenda`: hands out the nodes to the workers.
- `rounds`: the kernel, which grows a tree, applies the boosting rule and begins the next.
- `grower`: allocates for it, and collects its trees.
"""
