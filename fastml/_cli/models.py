"""Makes the model that a command's flags ask for."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._boosting.classifier import AdaBoostClassifier
from .._boosting.regressor import AdaBoostRegressor
from .._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._tables.source import listed, quoted
from .examples import Examples

_OF_KNN = {"k": "n_neighbors", "p": "p", "metric": "metric", "weights": "weights"}
_OF_BOOSTING = {"rounds": "n_estimators", "depth": "max_depth", "learning_rate": "learning_rate"}
# Each model's class, and the parameter that each of its flags sets.
_MODELS: dict[str, tuple[Any, dict[str, str]]] = {
    "knn": (KNeighborsClassifier, _OF_KNN | {"class_weight": "class_weight"}),
    "knn-regressor": (KNeighborsRegressor, _OF_KNN),
    "adaboost": (
        AdaBoostClassifier,
        _OF_BOOSTING | {"class_weight": "class_weight", "algorithm": "algorithm"},
    ),
    "adaboost-regressor": (AdaBoostRegressor, _OF_BOOSTING),
}
_CHOOSERS: dict[str, Any] = {"knn": KNeighborsClassifierCV, "knn-regressor": KNeighborsRegressorCV}


def make_estimator(arguments: Namespace, *, may_choose_k: bool) -> Any:
    """Give the estimator, and refuse the flags that it has no use for."""
    kind, own = _MODELS[arguments.model]
    flags = {
        flag
        for _, each in _MODELS.values()
        for flag in each
        if getattr(arguments, flag) is not None
    }
    for flag in sorted(flags - set(own)):
        spelled = f"-{flag}" if len(flag) == 1 else f"--{flag.replace('_', '-')}"
        raise ValueError(f"{spelled} does not apply to --model {arguments.model}.")
    if arguments.p and arguments.metric not in (None, "minkowski"):
        raise ValueError(f"-p does not apply to --metric {arguments.metric}.")
    params = {own[flag]: getattr(arguments, flag) for flag in flags}
    if arguments.depth == "none":
        params["max_depth"] = None
    if "rounds" in own:
        return kind(**params, random_state=arguments.seed, verbose=sys.stderr.isatty())
    if arguments.k == "auto":
        del params["n_neighbors"]
        if may_choose_k:
            grid = {name: (params.pop(name),) for name in ("p", "weights") if name in params}
            return _CHOOSERS[arguments.model](**params, **grid)
    return kind(**params)


def _class_weights(text: str, y: Any) -> dict[Any, float]:
    classes, weights = {str(label): label for label in np.unique(y).tolist()}, {}
    for pair in text.split(","):
        label, _, weight = pair.rpartition("=")
        try:
            weights[classes[label.strip()]] = float(weight)
        except (KeyError, ValueError):
            raise ValueError(
                f"--class-weight takes balanced or LABEL=WEIGHT pairs, got {quoted(pair)}.\n"
                f"The classes are {listed(list(classes))}."
            ) from None
    return weights


def for_examples(estimator: Any, examples: Examples, arguments: Namespace) -> Any:
    """Put the steps that a table needs before an estimator: numbers first, then categories."""
    if arguments.class_weight not in (None, "balanced"):
        estimator.set_params(class_weight=_class_weights(arguments.class_weight, examples.y))
    steps = [SimpleImputer(strategy="median", keep_empty_features=True)] * bool(arguments.missing)
    steps += [StandardScaler()] * arguments.standardize
    if any(examples.is_text):
        columns = np.array(examples.names if examples.is_named else range(len(examples.names)))
        is_text = np.array(examples.is_text)
        branches = [
            (
                "numbers",
                make_pipeline(*steps) if steps else "passthrough",
                columns[~is_text].tolist(),
            ),
            ("categories", OneHotEncoder(handle_unknown="ignore"), columns[is_text].tolist()),
        ]
        steps = [ColumnTransformer(branches)]
    return make_pipeline(*steps, estimator) if steps else estimator
