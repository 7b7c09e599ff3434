"""Makes a study's settings: one copy of the estimator for each value of the varied parameter."""

from numbers import Integral
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._boosting.adaboost_rounds import resolve_algorithm
from .._boosting.classifier import AdaBoostClassifier
from .._learners import nested_estimators


def final_step(estimator: Any) -> tuple[Any, str]:
    """Give the last step of nested Pipelines, and the prefix of that step's parameters.

    Any other estimator is its own last step, with an empty prefix.
    """
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def make_settings(
    estimator: Any, param_name: str | None, values: list[Any], n_classes: int
) -> list[Any]:
    """Give a clone for each value. Without a `param_name` there is one value, which is ignored."""
    settings = []
    for value in values:
        setting = clone(estimator, safe=False)
        if param_name is not None:
            setting.set_params(**{param_name: clone(value, safe=False)})
        for part in nested_estimators(setting):
            if isinstance(part, AdaBoostClassifier):
                # "auto" depends on the number of classes, and a resample may lack some.
                part.algorithm = resolve_algorithm(part, n_classes)
        last, _ = final_step(setting)
        if isinstance(last, AdaBoostClassifier):
            last.calibrate = False  # a study uses no probabilities
        settings.append(setting)
    return settings


def cap_n_neighbors(settings: list[Any], train_size: int, n_rows: int) -> bool:
    """Lower any `n_neighbors` that exceeds `train_size`, and say whether there was one.

    A value above `n_rows` would fail on the whole data set too, so it is left to raise its error.
    """
    has_capped = False
    for setting in settings:
        for part in nested_estimators(setting):
            k = getattr(part, "n_neighbors", None)
            if isinstance(k, Integral) and train_size < int(k) <= n_rows:
                part.n_neighbors = train_size
                has_capped = True
    return has_capped
