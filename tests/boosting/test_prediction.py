"""The prediction kernels, against trees that are read one node at a time."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml.kernels._boosting import LEAF, Ensemble, Forest, join_forests, tree_of_each_leaf
from fastml.kernels._boosting.predict.masks import (
    BLOCK,
    LANES,
    make_masker,
    rows_going_right,
    write_masks,
)
from fastml.kernels._runtime import as_csr
from fastml.kernels._runtime.vectors.simd import store

N_FEATURES = 4
EXTREMES = [0.0, -0.0, 5e-324, 1e-45, -1e-45, 3.4e38, -3.4e38, 1e300, -1e300, np.inf]


def random_tree(rng, n_splits, thresholds):
    """Give a tree of a random shape. In level order, any node that exists may be a split."""
    is_split = []
    while len(is_split) < 2 * n_splits + 1:
        n_made = sum(is_split)
        is_last_node = len(is_split) == 2 * n_made
        is_split.append(n_made < n_splits and (is_last_node or rng.random() < 0.6))
    n_nodes = len(is_split)
    return Forest(
        feature=np.where(is_split, rng.integers(N_FEATURES, size=n_nodes), LEAF),
        threshold=rng.choice(thresholds, n_nodes),
        missing_left=rng.random(n_nodes) < 0.5,
        output=rng.integers(1000, size=(n_splits + 1, 1)).astype(float),
        n_rows=np.ones(n_splits + 1, int),
        leaf_sums=np.ones((n_splits + 1, 2)),
    )


def plain_outputs(tree, X):
    is_split = tree.feature != LEAF
    left_child = 2 * np.cumsum(is_split) - 1
    nodes = np.zeros(len(X), int)
    while is_split[nodes].any():
        values = X[np.arange(len(X)), tree.feature[nodes]].astype(np.float64)
        goes_left = np.where(
            np.isnan(values), tree.missing_left[nodes], values <= tree.threshold[nodes]
        )
        nodes = np.where(is_split[nodes], left_child[nodes] + ~goes_left, nodes)
    return tree.output[np.cumsum(~is_split)[nodes] - 1, 0]


def rows_around(rng, thresholds, n_rows, dtype):
    """Give cells at and next to the thresholds. Only the second half of the rows has NaN."""
    with np.errstate(over="ignore", under="ignore"):
        X = rng.choice(thresholds, (n_rows, N_FEATURES)).astype(dtype)
        X = np.nextafter(X, X + rng.integers(-1, 2, X.shape).astype(dtype))
    X[np.isinf(X)] = 0
    X[n_rows // 2 :][rng.random(X[n_rows // 2 :].shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 11, 45, BLOCK + 1, 3 * BLOCK])
@pytest.mark.parametrize(
    "sizes", [[0], [0, 1, 2, 63], [255] * 12, [256, 900], [2500], [2500, 8, 1]]
)
def test_every_tree_gives_its_own_leaf(sizes, n_rows, dtype, rng):
    thresholds = np.concatenate([rng.normal(size=3000), 1 + np.arange(50) * 1e-12, EXTREMES * 20])
    trees = [random_tree(rng, n_splits, thresholds) for n_splits in sizes]
    X = rows_around(rng, thresholds, n_rows, dtype)
    expected = np.column_stack([plain_outputs(tree, X) for tree in trees])
    forest = join_forests(trees)

    apart = Ensemble(forest, forest.output, tree_of_each_leaf(forest), len(trees))
    assert_array_equal(apart.scores(X, 2), expected)
    summed = Ensemble(forest, forest.output)
    assert_array_equal(summed.scores(X, 2)[:, 0], expected.sum(axis=1))
    assert_array_equal(np.hstack(list(summed.stages(X, 1))), expected)
    matrix = as_csr(sparse.csr_array(X), "X", allow_nan=True)
    assert_array_equal(summed.scores(matrix, 1)[:, 0], expected.sum(axis=1))


@numba.njit
def masks_of_splits(masker, tests, rows, out):
    masks = np.empty(masker.n_masks * LANES, np.int16)
    write_masks(masker, rows, True, np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.int16), masks)
    for i in range(len(tests)):
        store(out, i * LANES, rows_going_right(masks, tests[i], True))


@pytest.mark.parametrize("n_thresholds", [1, 2, 3, 15, 16, 17, 255, 256, 257, 511, 4096, 4097])
def test_masks_say_which_rows_go_right(n_thresholds, rng):
    thresholds = rng.normal(size=n_thresholds)
    missing_right = rng.random(n_thresholds) < 0.5
    masker, tests = make_masker(np.zeros(n_thresholds, int), thresholds, missing_right)
    cells = np.concatenate([[np.nan, -9, 9], rng.choice(thresholds, 200), rng.normal(size=BLOCK)])
    cells = cells[:BLOCK]
    words = np.zeros((n_thresholds, LANES), np.int16)
    masks_of_splits(masker, tests, cells.reshape(-1, 1), words)

    bit, lane = np.divmod(np.arange(BLOCK), LANES)
    exceeds = cells > thresholds[:, np.newaxis]
    expected = np.where(np.isnan(cells), missing_right[:, np.newaxis], exceeds)
    assert_array_equal(words[:, lane] >> bit & 1, expected)


def test_infinity_is_refused_in_any_batch(rng):
    forest = random_tree(rng, 5, [0.5])
    for n_rows in 1, 1000:
        X = np.zeros((n_rows, N_FEATURES))
        X[-1, 2] = np.inf
        with pytest.raises(ValueError, match=f"infinity at row {n_rows - 1}, column 2"):
            Ensemble(forest, forest.output).scores(X, 2)
