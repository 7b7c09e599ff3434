"""Makes the model that a command's flags ask for."""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._boosting.classifier import AdaBoostClassifier
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._groups import fit_grouped
from .._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._tables.columns import CATEGORIES
from .._tables.source import listed, quoted
from .._validation import take
from ..kernels._runtime import Array
from .examples import Examples

_MAX_SAMPLE = 5000  # rows, on which scaling is tried
_UNSCALED = "haversine", "hamming", "jaccard"
_OF_KNN = {"k": "n_neighbors", "p": "p", "metric": "metric", "weights": "weights"}
_OF_TREES = {"rounds": "n_estimators", "depth": "max_depth", "learning_rate": "learning_rate"}
_OF_TREES |= {"patience": "n_iter_no_change", "min_leaf": "min_samples_leaf"}
_OF_CLASSES = {"class_weight": "class_weight"}
# Each model's class, and the parameter that each of its flags sets.
_MODELS: dict[str, tuple[Any, dict[str, str]]] = {
    "knn": (KNeighborsClassifier, _OF_KNN | _OF_CLASSES),
    "knn-regressor": (KNeighborsRegressor, _OF_KNN),
    "gradient": (GradientBoostingClassifier, _OF_TREES | _OF_CLASSES),
    "gradient-regressor": (GradientBoostingRegressor, _OF_TREES),
    "adaboost": (AdaBoostClassifier, _OF_TREES | _OF_CLASSES | {"algorithm": "algorithm"}),
    "adaboost-regressor": (AdaBoostRegressor, _OF_TREES),
}


def chooser_for(knn: Any, ks: list[int] | None) -> Any:
    """Give the estimator that scores a kNN by leave-one-out."""
    kind = KNeighborsClassifierCV if is_classifier(knn) else KNeighborsRegressorCV
    chooser = kind(ks, p=np.ravel(knn.p).tolist(), weights=np.ravel(knn.weights).tolist())
    shared = {"metric", "class_weight"} & set(knn.get_params())
    return chooser.set_params(**{name: getattr(knn, name) for name in shared})


def make_estimator(arguments: Namespace) -> Any:
    """Give the estimator, and refuse the flags that it has no use for."""
    kind, own = _MODELS[arguments.model]
    flags = {flag for _, each in _MODELS.values() for flag in each if getattr(arguments, flag)}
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


def pipeline(estimator: Any, examples: Examples, fills: bool, scales: bool) -> Any:
    """Put the steps that a table needs before an estimator: numbers first, then categories."""
    steps = [SimpleImputer(strategy="median", keep_empty_features=True)] * fills
    steps += [StandardScaler()] * scales
    if (is_text := np.array([each.role == CATEGORIES for each in examples.features])).any():
        columns = np.asarray(examples.X.columns)
        numeric = make_pipeline(*steps) if steps else "passthrough"
        branches = [
            ("numbers", numeric, columns[~is_text].tolist()),
            ("categories", OneHotEncoder(handle_unknown="ignore"), columns[is_text].tolist()),
        ]
        steps = [ColumnTransformer(branches)]
    return make_pipeline(*steps, estimator) if steps else estimator


def fitted(model: Any, examples: Examples, rows: Array | None = None) -> Any:
    """Fit on some rows or all, with related ones on one side of any validation."""
    data: Any = examples[:3]
    X, y, groups = (each if rows is None or each is None else take(each, rows) for each in data)
    return model.fit(X, y) if groups is None else fit_grouped(model, X, y, groups)


def _should_scale(knn: Any, examples: Examples, arguments: Namespace, rows: Array) -> bool:
    """Let leave-one-out on a sample of the rows choose, and say which won."""
    sample = np.sort(np.random.default_rng(arguments.seed).permutation(rows)[:_MAX_SAMPLE])
    scores, ks = [], None if arguments.k == "auto" else [min(knn.n_neighbors, len(sample) // 2)]
    with suppress(ValueError):  # too few rows or groups, or numbers too large to scale
        for scales in (False, True):
            chooser = chooser_for(knn, ks)
            fitted(pipeline(chooser, examples, bool(arguments.missing), scales), examples, sample)
            scores.append(chooser.best_score_)
        print(
            f"{'Standardized' if scores[1] > scores[0] else 'Raw'} columns won: leave-one-out on "
            f"{len(sample):,} rows scores {scores[0]:.4f} raw and {scores[1]:.4f} standardized."
        )
        return bool(scores[1] > scores[0])
    print("The columns stay raw, since leave-one-out could not be run on them.")
    return False


def for_examples(
    estimator: Any, examples: Examples, arguments: Namespace, rows: Array, *, chooses_k: bool
) -> Any:
    """Give the whole model for a table. Only some of its `rows` may have a say."""
    if arguments.class_weight not in (None, "balanced"):
        estimator.set_params(class_weight=_class_weights(arguments.class_weight, examples.y))
    scales = arguments.standardize
    has_numbers = any(c.role != CATEGORIES for c in examples.features)
    heeds_scale = hasattr(estimator, "metric") and estimator.metric not in _UNSCALED
    if scales is None and has_numbers and heeds_scale:
        scales = _should_scale(estimator, examples, arguments, rows)
    if chooses_k:
        estimator = chooser_for(estimator, None)
    return pipeline(estimator, examples, bool(arguments.missing), bool(scales))
