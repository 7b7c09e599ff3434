"""Takes each row down its own path in a tree, with no branch on the data.

The time of a walk grows only with the depth, so it suits large trees, and batches of few rows.
"""

import math
from typing import NamedTuple

from ..._runtime import Array, boolean, jit, unsigned

_ABREAST = 8  # rows that walk together
_SHALLOW = 12  # levels that rows walk before anyone looks whether they have all arrived


class Nodes(NamedTuple):
    """The nodes of all the trees. A leaf is its own left child, and no value leaves it."""

    feature: Array  # uint32
    threshold: Array  # in the dtype of the rows
    left_child: Array  # uint32. The right child follows
    missing_right: Array
    first_leaf: Array  # uint32: the number of its leftmost leaf, counted within its tree


@jit(inline=True)
def _step(nodes: Nodes, node: int, cells: Array, has_missing: bool) -> int:
    """Give the child that a row goes to."""
    value = cells[nodes.feature[node]]
    goes_right = value > nodes.threshold[node]
    if has_missing:
        goes_right |= math.isnan(value) & nodes.missing_right[node]
    return unsigned(nodes.left_child[node]) + unsigned(goes_right)


@jit(inline=True)
def _walk_abreast(
    nodes: Nodes, root: int, depth: int, rows: Array, has_missing: bool, leaves: Array
) -> None:
    """Walk eight rows together, so that no step waits for the one before.

    They are eight variables, and not an array, to keep them in registers.
    """
    a = b = c = d = e = f = g = h = unsigned(root)
    last_total = unsigned(0)
    for level in range(depth):
        a = _step(nodes, a, rows[0], has_missing)
        b = _step(nodes, b, rows[1], has_missing)
        c = _step(nodes, c, rows[2], has_missing)
        d = _step(nodes, d, rows[3], has_missing)
        e = _step(nodes, e, rows[4], has_missing)
        f = _step(nodes, f, rows[5], has_missing)
        g = _step(nodes, g, rows[6], has_missing)
        h = _step(nodes, h, rows[7], has_missing)
        if level >= _SHALLOW:
            total = a + b + c + d + e + f + g + h  # which rises with any step to a child
            if total == last_total:
                break
            last_total = total
    for i, leaf in enumerate((a, b, c, d, e, f, g, h)):
        leaves[i] = nodes.first_leaf[leaf]


@jit(inline=True)
def walk(
    nodes: Nodes, root: int, depth: int, rows: Array, has_missing: bool, leaves: Array
) -> None:
    """Write the number of each row's leaf."""
    n_abreast = len(rows) // _ABREAST * _ABREAST
    for first in range(0, n_abreast, _ABREAST):
        # With a constant, the compiler makes one loop with the test for NaN and one without.
        if has_missing:
            _walk_abreast(nodes, root, depth, rows[first:], boolean(True), leaves[first:])
        else:
            _walk_abreast(nodes, root, depth, rows[first:], boolean(False), leaves[first:])
    for i in range(n_abreast, len(rows)):
        node = unsigned(root)
        for _ in range(depth):
            node = _step(nodes, node, rows[i], has_missing)
        leaves[i] = nodes.first_leaf[node]
