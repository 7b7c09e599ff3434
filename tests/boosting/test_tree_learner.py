"""The tree learner's tuned loops against plain NumPy, on tables large enough to use them all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastml.kernels._boosting import LEAF, Limits, left_children, presort, tree_bounds
from fastml.kernels._boosting.binning import dense
from fastml.kernels._boosting.binning.table import ROW_BITS
from fastml.kernels._boosting.boosters.adaboost import AdaBooster
from fastml.kernels._boosting.boosters.adaboost_r2 import LeastSquares
from fastml.kernels._runtime import as_csr

N_ROWS = 20_000


@pytest.fixture(scope="module")
def table():
    """Continuous, rounded, skewed and few-valued features, in which the signal is weak."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 14))
    y = X[:, :6].sum(axis=1) / 5 + X[:, 8] * X[:, 9] + rng.normal(size=N_ROWS)
    X[:, 1] = X[:, 1].round(2)
    X[:, 2] = np.maximum(X[:, 2], 0)
    X[:, 3] = X[:, 0] + 1e-3 * X[:, 3]
    X[:, 8:] = X[:, 8:].round()
    X[:, :3][rng.random((N_ROWS, 3)) < 0.1] = np.nan
    return X, y


def bins_of_rows(binned, feature):
    """Give each row's bin, from the sorted rows alone."""
    first, stop = binned.first_bins[feature : feature + 2]
    starts = binned.bin_starts[first : stop + 1]
    bins = np.empty(binned.n_rows, int)
    rows = binned.sorted_rows[starts[0] : starts[-1]] & ROW_BITS
    bins[rows] = np.repeat(np.arange(first, stop), np.diff(starts))
    return bins


def check_root_histogram(learner, row_statistics):
    """After a stump has grown, one of the slots still holds the root's histogram."""
    binned = learner.table
    expected = np.zeros((len(binned.is_mixed), row_statistics.shape[1]), np.int64)
    for feature in range(binned.n_features):
        np.add.at(expected, bins_of_rows(binned, feature), row_statistics)
    slots = learner.histograms.slots[:, : expected.size]
    assert (slots == expected.ravel()).all(axis=1).any()


@pytest.mark.parametrize("group_size", [5, 64])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_histogram_of_gradients(n_threads, group_size, table, rng, monkeypatch):
    monkeypatch.setattr(dense, "MAX_GROUP_SIZE", group_size)
    X, y = table
    trees = LeastSquares(presort(X, 2, n_threads), y, Limits(1), n_threads)
    trees.grow(rng.integers(N_ROWS, size=N_ROWS))
    learner = trees._resample.learner
    check_root_histogram(learner, learner.statistics.common)


@pytest.mark.parametrize(("n_classes", "criterion"), [(2, "gini"), (5, "gini"), (5, None)])
def test_a_histogram_of_class_weights(n_classes, criterion, table, rng):
    X, y = table
    labels = np.digitize(y, np.linspace(-1, 1, n_classes - 1))
    weights = rng.random(N_ROWS)
    booster = AdaBooster(presort(X, n_classes, 2), labels, weights, criterion, 1, Limits(1), 2)
    list(booster.rounds(3))
    learner = booster._booster.weights.learner
    statistics = learner.statistics
    whole_weights = statistics.class_weights % (1 << statistics.weight_bits)
    by_class = whole_weights[:, np.newaxis] * np.eye(n_classes, dtype=np.int64)[labels]
    check_root_histogram(learner, np.hstack([statistics.common, by_class]))


def best_gain(X, y, counts, min_leaf):
    """Give the most that any split can lower the squared error, by running sums."""
    centred = (y - np.average(y, weights=counts)) * counts
    best = 0
    for column in X.T:
        order = np.argsort(column)
        is_missing = np.isnan(column)
        present = order[: len(order) - is_missing.sum()]
        ends_a_value = np.diff(column[present], append=np.inf) > 0
        sums = np.cumsum(centred[present])[ends_a_value]
        sizes = np.cumsum(counts[present])[ends_a_value]
        for sent_left in (is_missing, np.zeros_like(is_missing)):
            left = sizes + counts[sent_left].sum()
            right = counts.sum() - left
            is_allowed = np.minimum(left, right) >= min_leaf
            excess = sums[is_allowed] + centred[sent_left].sum()
            gains = excess**2 * counts.sum() / (left * right)[is_allowed]
            best = max(best, gains.max(initial=0))
    return best


@pytest.mark.parametrize(("min_leaf", "is_sparse"), [(1, False), (150, False), (150, True)])
def test_every_split_is_the_best_and_every_row_finds_its_leaf(min_leaf, is_sparse, table, rng):
    X, y = table
    rows = as_csr(sparse.csr_array(X), "X", allow_nan=True) if is_sparse else X
    drawn = rng.integers(N_ROWS, size=N_ROWS)
    counts = np.bincount(drawn, minlength=N_ROWS)
    tree, predictions = LeastSquares(presort(rows, 2, 2), y, Limits(5, min_leaf), 2).grow(drawn)
    left_child = left_children(tree.feature, tree_bounds(tree.feature))
    rows_of_node = {0: np.arange(N_ROWS)}
    for node, feature in enumerate(tree.feature):
        here = rows_of_node[node]
        mean = np.average(y[here], weights=counts[here])
        if feature == LEAF:
            assert_allclose(predictions[here], mean)
            continue
        values = X[here, feature]
        goes_left = np.where(
            np.isnan(values), tree.missing_left[node], values <= tree.threshold[node]
        )
        gain = 0
        for child, side in enumerate([here[goes_left], here[~goes_left]], left_child[node]):
            rows_of_node[child] = side
            gain += counts[side].sum() * (np.average(y[side], weights=counts[side]) - mean) ** 2
        assert gain == pytest.approx(best_gain(X[here], y[here], counts[here], min_leaf), rel=1e-9)
    assert len(rows_of_node) > 30


@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_lowest_tied_threshold_wins_however_the_bins_are_shared(n_threads):
    """The classes alternate along the feature, but for two runs whose thresholds are tied."""
    n_rows = 80_000
    rng = np.random.default_rng(0)
    X = np.zeros((n_rows, 8))  # enough features for several tasks
    X[:, 2] = np.sort(rng.normal(size=n_rows))
    training = presort(X, 2, n_threads)
    for _ in range(8):
        labels = np.arange(n_rows) % 2
        for start in 2 * rng.integers(n_rows // 2 - 4, size=2):
            labels[start : start + 8] = np.repeat([0, 1], 4)
        left_ones = labels.cumsum()[:-1]
        left_zeros = np.arange(1, n_rows) - left_ones
        errors = np.minimum(left_ones, left_zeros)
        errors += np.minimum(n_rows // 2 - left_ones, n_rows // 2 - left_zeros)
        best = errors.argmin()

        booster = AdaBooster(training, labels, np.ones(n_rows), "error", 1, Limits(1), n_threads)
        ((stump, _),) = booster.rounds(1)
        assert X[best, 2] < stump.threshold[0] < X[best + 1, 2]
