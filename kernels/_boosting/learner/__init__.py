"""Grows one tree from statistics of each row. Every split is exact.

A split is the best of all thresholds of the features that its node may use: all of them, or as many
as `max_features` draws.

The learner knows no loss. A booster writes each row's statistics, calls `grow_tree`, and sets the
values of the leaves. Read the modules in this order:

- `statistics`: what each row adds to a node's sums.
- `records`: the nodes, their splits, and everything else that the threads share.
- `grower`: the loop that grows a tree.
- `histogram`: adds up a node's statistics in each bin.
- `criteria`: what a split costs, and the proof that a bin's corners bound the splits inside it.
  `class_criteria` and `monotonic_criterion` have the costs of AdaBoost and of constrained trees.
- `splitter`: chooses a node's split from the best of each feature.
- `sorted_thresholds`: finds the best threshold of one feature in one node.
- `split_costs`: evaluates many thresholds at once, for that search. `row_by_row` does so for
  the sorted rows of many classes.
- `partition`: sends a node's rows to its children.
- `tree_buffer`: writes finished trees down, and turns them into a `Forest`.

These have no effect on the tree, only on the time and memory that it takes:

- `scheduling`: shares each step of the grower among the threads.
- `node_queue`: decides which nodes are searched next, and lends them histograms.
- `membership`: marks which rows a node has, for the search inside bins.
- `workspace`: each thread's private buffers.
- `setup`: allocates a learner, and runs a booster's rounds on it.
"""
