"""Monotonic constraints, against a tree that tries every split under them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml import GradientBoostingClassifier, GradientBoostingRegressor
from fastml.kernels._boosting import loss_names
from tests import naive

DIRECTIONS = [1, -1, 0, 1]


def wavy_table(rng, n_rows):
    """The true function breaks every constraint in places."""
    X = rng.random((n_rows, 4))
    y = X[:, 0] - X[:, 1] + np.sin(12 * X).sum(axis=1) / 3 + rng.normal(size=n_rows) / 4
    X[:, 3] = X[:, 3].round(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def constrained_tree(X, residuals, l2, max_depth):
    """Give each row's value in the tree whose every split is the best that obeys the rules."""
    values = np.empty(len(X))

    def best_value(rows, low, high):
        return np.clip(residuals[rows].sum() / (len(rows) + l2), low, high)

    def loss(rows, value):
        return ((residuals[rows] - value) ** 2).sum() + l2 * value**2

    def grow(rows, depth, low, high):
        values[rows] = best_value(rows, low, high)
        lowest_loss = loss(rows, values[rows[0]]) - 1e-9
        children = None
        for split in naive.splits(X[rows]) if depth < max_depth else ():
            left, right = rows[split.goes_left], rows[~split.goes_left]
            left_value, right_value = best_value(left, low, high), best_value(right, low, high)
            direction = DIRECTIONS[split.feature]
            split_loss = loss(left, left_value) + loss(right, right_value)
            is_allowed = direction * (right_value - left_value) >= 0
            if is_allowed and min(len(left), len(right)) >= 8 and split_loss < lowest_loss:
                lowest_loss = split_loss - 1e-9
                middle = (left_value + right_value) / 2
                intervals = {
                    1: [(low, middle), (middle, high)],
                    -1: [(middle, high), (low, middle)],
                    0: [(low, high), (low, high)],
                }
                children = zip((left, right), intervals[direction], strict=True)
        for child, interval in children or ():
            grow(child, depth + 1, *interval)

    grow(np.arange(len(X)), 0, -np.inf, np.inf)
    return values


@pytest.mark.parametrize("l2", [0, 2])
@pytest.mark.parametrize("seed", range(2))
def test_it_matches_exhaustive_search(seed, l2):
    X, y = wavy_table(np.random.default_rng(seed), 500)
    model = GradientBoostingRegressor(
        n_estimators=2,
        learning_rate=0.5,
        max_depth=4,
        min_samples_leaf=8,
        l2_regularization=l2,
        max_features=None,
        monotonic_cst=DIRECTIONS,
    ).fit(X, y)
    expected = np.full(len(y), y.mean())
    for predictions in model.staged_predict(X):
        expected += 0.5 * constrained_tree(X, y - expected, l2, 4)
        assert_allclose(predictions, expected, atol=1e-10)


def check_monotonic(predict, X, rng):
    grid = np.sort(rng.uniform(-0.1, 1.1, 60))
    for feature in np.flatnonzero(DIRECTIONS):
        rows = X[:40].repeat(len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 40)
        steps = DIRECTIONS[feature] * np.diff(predict(rows).reshape(40, -1))
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize("loss", sorted(loss_names(classification=False)))
def test_every_loss_obeys_the_constraints(loss, rng):
    X, y = wavy_table(rng, 3000)
    model = GradientBoostingRegressor(
        loss=loss, n_estimators=30, subsample=0.8, monotonic_cst=DIRECTIONS
    )
    check_monotonic(model.fit(X, np.exp(y), rng.random(3000) + 0.5).predict, X, rng)


def test_a_classifier_obeys_them_on_dense_and_sparse_rows(rng):
    X, y = wavy_table(rng, 3000)
    model = GradientBoostingClassifier(n_estimators=30, monotonic_cst=DIRECTIONS)
    scores = model.fit(X, y > 0).decision_function(X)
    check_monotonic(model.decision_function, X, rng)
    assert_array_equal(model.fit(sparse.csr_array(X), y > 0).decision_function(X), scores)


def test_constraints_by_name_and_refusals(rng):
    X, y = wavy_table(rng, 300)
    frame = pd.DataFrame(X, columns=list("abcd"))
    by_name = GradientBoostingRegressor(n_estimators=5, monotonic_cst={"a": 1, "b": -1, "d": 1})
    by_position = GradientBoostingRegressor(n_estimators=5, monotonic_cst=DIRECTIONS)
    assert_array_equal(by_name.fit(frame, y).predict(frame), by_position.fit(X, y).predict(X))
    with pytest.raises(ValueError, match="has 3 features"):
        by_position.fit(X[:, :3], y)
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        GradientBoostingClassifier(monotonic_cst=DIRECTIONS).fit(X, np.arange(300) % 3)
