"""The rows and the boosters that both exports are tested on."""

import numpy as np

from fastml import AdaBoostClassifier, GradientBoostingClassifier, GradientBoostingRegressor

_rng = np.random.default_rng(0)
X = _rng.normal(size=(300, 4))
TARGETS = X[:, 0] * X[:, 1] + X[:, 2] + 100
THREE_CLASSES = np.array(["low", "mid", "top"])[np.digitize(TARGETS, [99.5, 100.5])]
TWO_CLASSES = np.where(TARGETS > 100, 7, 0)
X[_rng.random(X.shape) < 0.1] = np.nan

_CLASSIFIERS = [
    AdaBoostClassifier(),
    AdaBoostClassifier(algorithm="discrete", max_depth=3),
    AdaBoostClassifier(algorithm="real", max_depth=2),
    GradientBoostingClassifier(n_estimators=20),
]
MODELS_AND_TARGETS = [
    *((model, y) for model in _CLASSIFIERS for y in (THREE_CLASSES, TWO_CLASSES)),
    (GradientBoostingClassifier(n_estimators=9, multi_strategy="multi_output_tree"), THREE_CLASSES),
    (GradientBoostingClassifier(n_estimators=2), np.ones(300, bool)),
    (GradientBoostingRegressor(n_estimators=20), TARGETS),
    (GradientBoostingRegressor(n_estimators=20, loss="quantile"), TARGETS),
]


def regressor(**params):
    return GradientBoostingRegressor(n_estimators=20, **params)
