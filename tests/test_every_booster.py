"""Fits each booster with deep trees, on each layout of rows, on one thread and on several.

test_host_process.py runs this file again with bounds checked, which is its main purpose.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from fastml import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from fastml.kernels._boosting import loss_names

# Each booster with its options, and its number of classes, or None for a regressor.
BOOSTERS = {
    "AdaBoost, two classes": (AdaBoostClassifier, {"calibrate": False}, 2),
    "AdaBoost, three classes": (AdaBoostClassifier, {"calibrate": False}, 3),
    "real AdaBoost": (AdaBoostClassifier, {"calibrate": False, "algorithm": "real"}, 3),
    "AdaBoost.R2": (AdaBoostRegressor, {}, None),
    "log loss, two classes": (GradientBoostingClassifier, {"learning_rate": 0.5}, 2),
    "log loss, three classes": (GradientBoostingClassifier, {"learning_rate": 0.5}, 3),
    "squared error": (GradientBoostingRegressor, {"learning_rate": 0.5, "max_features": 6}, None),
    "quantile": (GradientBoostingRegressor, {"learning_rate": 1.0, "loss": "quantile"}, None),
    **{
        loss: (GradientBoostingRegressor, {"learning_rate": 0.5, "loss": loss}, None)
        for loss in sorted(loss_names(classification=False) - {"squared_error", "quantile"})
    },
    "monotonic": (
        GradientBoostingRegressor,
        {"learning_rate": 0.5, "monotonic_cst": [1, 1, 0, -1, 0, 0, 0, 0]},
        None,
    ),
}


@pytest.mark.parametrize("max_depth", [4, None])
@pytest.mark.parametrize("layout", ["dense with missing values", "sparse"])
@pytest.mark.parametrize("name", BOOSTERS)
def test_deep_trees_learn_the_same_on_any_number_of_threads(name, layout, max_depth, rng):
    booster, options, n_classes = BOOSTERS[name]
    X = rng.random((10_000, 8))  # enough work for several threads
    X[:, 1] = X[:, 1].round(1)
    X[X < 0.3] = 0
    y = 1 + X[:, 0] + X[:, 1] + rng.normal(scale=0.02, size=len(X))
    if n_classes:
        y = np.digitize(y, [1.9, 2.3][: n_classes - 1])
    if layout == "sparse":
        X = csr_array(X)
    else:
        X[::7, 2] = np.nan

    model = booster(n_estimators=3, max_depth=max_depth, random_state=0, **options)
    on_one_thread = model.set_params(n_jobs=1).fit(X, y).predict(X)
    assert_array_equal(model.set_params(n_jobs=4).fit(X, y).predict(X), on_one_thread)
    assert model.score(X, y) > 0.4
