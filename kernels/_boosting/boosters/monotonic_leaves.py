"""Clips the leaves of a finished tree, so that it obeys the monotonic constraints.

The split search chose each split for values within the nodes' intervals, as
`learner.monotonic_criterion` describes. Here those intervals are found again from the leaves' real
values. That also covers the losses whose leaves do not take Newton steps.
"""

from ..._runtime import Array, jit
from ..learner.monotonic_criterion import narrow_interval
from ..learner.records import NONE, Learner
from ..learner.statistics import HESSIAN
from ..learner.tree_buffer import last_leaves


@jit(inline=True)
def clip_leaves(learner: Learner, l2_regularization: float, values: Array) -> None:
    """Clip the last tree's leaves. `values` is a buffer with an entry for each node.

    `l2_regularization` is what the leaves' values were shrunk by, in the learner's units.
    """
    tree = learner.tree
    leaf_values = learner.buffer.leaf_values[last_leaves(learner)]
    n_nodes = tree.counts[0].n_nodes
    # Children have higher numbers than their parents, so this goes from the leaves up.
    for node in range(n_nodes - 1, -1, -1):
        left = tree.nodes[node].left_child
        if left == NONE:
            values[node] = leaf_values[tree.leaf_of_node[node], 0]
            continue
        weighted_sum = 0.0
        for child in (left, left + 1):
            weighted_sum += values[child] * (tree.sums[child, HESSIAN] + l2_regularization)
        values[node] = weighted_sum / (tree.sums[node, HESSIAN] + l2_regularization)

    for node in range(1, n_nodes):  # the root's interval has no ends
        record = tree.nodes[node]
        left = tree.nodes[record.parent].left_child
        narrow_interval(learner, node, values[left], values[left + 1])
        if record.left_child == NONE:
            clipped = min(max(values[node], record.lowest_value), record.highest_value)
            leaf_values[tree.leaf_of_node[node], 0] = clipped
