"""Grows the trees of a boosted ensemble. A stump is a tree of one split.

- `stakes`: turns the rows' weights into whole numbers.
- `nodes`: the tree that is growing, and how a node is split.
- `agenda`: hands out the nodes to the workers.
- `shares`: one worker's search of one node.
- `rounds`: the kernel, which grows a tree, applies the boosting rule and begins the next.
- `grower`: allocates for it, and collects its trees.
"""
