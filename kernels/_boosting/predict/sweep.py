"""Finds a block's leaves in a small tree, by testing every split on all the rows at once.

The time of a sweep grows with the number of splits, but one instruction serves 32 or 64 rows, and
there is no branch on the data. Rows come as the bytes of `ranks`, and leaves go by the labels that
`trees` describes.
"""

import numpy as np

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import convert, load, splat, store, where_above, where_equal
from .ranks import BLOCK, Ranker, make_ranker
from .walk import Nodes

MAX_SPLITS = 255  # so that a label fits a byte

_SPLIT = np.dtype(
    [
        ("column_start", "u4"),  # of the bytes that it tests, in a block
        ("label", "u1"),
        ("right_label", "u1"),
        ("threshold", "i1"),  # a row whose byte is higher goes right
    ],
    align=True,
)


def prepare_splits(nodes: Nodes, swept: Array) -> tuple[Ranker, Array]:
    """Give the ranker for the splits with some node numbers, and those as `sweep` takes them.

    They come in two rows: for a block without missing values, and for one with them.
    """
    ranker, columns, byte_thresholds = make_ranker(nodes.feature[swept], nodes.threshold[swept])
    splits = np.empty((2, len(swept)), _SPLIT)
    splits["column_start"] = columns * BLOCK
    splits["column_start"][1, nodes.missing_right[swept]] += ranker.n_columns * BLOCK
    splits["label"] = nodes.label[swept]
    splits["right_label"] = nodes.label[nodes.left_child[swept] + 1]
    splits["threshold"] = byte_thresholds
    return ranker, splits


@jit(inline=True)
def sweep(splits: Array, block: Array, labels: Array) -> None:
    """Move the rows that have a split's label, and exceed its threshold, to its right child."""
    current = splat(np.uint8(0), BLOCK)
    for split in splits:
        cells = load(block, split.column_start, BLOCK)
        after_split = where_above(cells, split.threshold, splat(split.right_label, BLOCK), current)
        current = where_equal(current, split.label, after_split, current)
    store(labels, 0, convert(current, np.uint32))
