"""Builds the model that the flags of ``fit`` and ``bias-variance`` ask for."""

import sys
import warnings
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._boosting.classifier import AdaBoostClassifier
from .._boosting.frames.estimator import TakesFrames
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._groups import fit_grouped
from .._neighbors.cv import CopiesWarning, KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._tables.columns import CATEGORIES, DEGREES, NUMBERS
from .._tables.messages import listed, quoted
from .._validation import take
from ..kernels._boosting import loss_names
from ..kernels._runtime import Array
from .coordinates import is_longitude_first
from .training_set import TrainingSet

_MAX_SCALING_SAMPLE = 5000  # rows
_NEVER_SCALED_METRICS = ("haversine", "hamming", "jaccard")

# The estimator's parameter that each flag sets.
_KNN_FLAGS = {
    "k": "n_neighbors",
    "p": "p",
    "metric": "metric",
    "weights": "weights",
    "recall": "recall",
}
_BOOSTING_FLAGS = {
    "rounds": "n_estimators",
    "depth": "max_depth",
    "learning_rate": "learning_rate",
    "patience": "n_iter_no_change",
    "min_leaf": "min_samples_leaf",
}
_CLASSIFIER_FLAGS = {"class_weight": "class_weight"}
_ADABOOST_FLAGS = {"algorithm": "algorithm"}
_LOSS_FLAGS = {"loss": "loss", "quantile": "alpha"}
_ALL_FLAGS = _KNN_FLAGS | _BOOSTING_FLAGS | _CLASSIFIER_FLAGS | _ADABOOST_FLAGS | _LOSS_FLAGS


class _Choice(NamedTuple):
    estimator_class: Any
    flags: dict[str, str]


_MODELS = {
    "knn": _Choice(KNeighborsClassifier, _KNN_FLAGS | _CLASSIFIER_FLAGS),
    "knn-regressor": _Choice(KNeighborsRegressor, _KNN_FLAGS),
    "gradient": _Choice(GradientBoostingClassifier, _BOOSTING_FLAGS | _CLASSIFIER_FLAGS),
    "gradient-regressor": _Choice(GradientBoostingRegressor, _BOOSTING_FLAGS | _LOSS_FLAGS),
    "adaboost": _Choice(AdaBoostClassifier, _BOOSTING_FLAGS | _CLASSIFIER_FLAGS | _ADABOOST_FLAGS),
    "adaboost-regressor": _Choice(AdaBoostRegressor, _BOOSTING_FLAGS),
}


def is_knn(arguments: Namespace) -> bool:
    """Say whether --model names a kNN, and not a boosted model."""
    return arguments.model.startswith("knn")


def make_estimator(arguments: Namespace) -> Any:
    """Make the last step of the model. Refuse any flag that it has no use for."""
    choice = _MODELS[arguments.model]
    params = _params_of_flags(arguments, choice)
    _check_flags_agree(arguments)
    if arguments.quantile:
        params["loss"] = "quantile"
    if arguments.depth == "none":
        params["max_depth"] = None
    if arguments.k == "auto":
        del params["n_neighbors"]
    if not is_knn(arguments):
        params["random_state"] = arguments.seed
        params["verbose"] = sys.stderr.isatty()
    return choice.estimator_class(**params)


def _params_of_flags(arguments: Namespace, choice: _Choice) -> dict[str, Any]:
    params = {}
    for flag in sorted(_ALL_FLAGS):
        value = getattr(arguments, flag)
        if not value:
            continue
        if flag not in choice.flags:
            spelled = f"-{flag}" if len(flag) == 1 else f"--{flag.replace('_', '-')}"
            raise ValueError(f"{spelled} does not apply to --model {arguments.model}. Remove it.")
        params[choice.flags[flag]] = value
    return params


def _check_flags_agree(arguments: Namespace) -> None:
    if arguments.p and arguments.metric not in (None, "minkowski"):
        raise ValueError(f"-p does not apply to --metric {arguments.metric}. Remove one of them.")
    if arguments.recall and arguments.k == "auto":
        raise ValueError(
            "--recall does not apply to -k auto, which chooses k by an exact search. Run that "
            "without --recall, then pass the k that it chose."
        )
    if arguments.standardize and arguments.metric == "haversine":
        raise ValueError("--standardize would move the points of --metric haversine. Remove it.")
    losses = sorted(loss_names(classification=False))
    if arguments.loss not in (None, *losses):
        raise ValueError(f"There is no --loss {arguments.loss}. Choose from {', '.join(losses)}.")
    if arguments.quantile and arguments.loss not in (None, "quantile"):
        raise ValueError(
            f"--quantile does not apply to --loss {arguments.loss}. Remove one of them."
        )


def make_model(
    estimator: Any, data: TrainingSet, arguments: Namespace, rows: Array, *, chooses_k: bool
) -> Any:
    """Make the whole unfitted model. Only the given `rows` may sway the choice of scaling."""
    if arguments.class_weight not in (None, "balanced"):
        estimator.set_params(class_weight=_parse_class_weights(arguments.class_weight, data.y))
    scales = arguments.standardize
    if scales is None:
        has_numbers = any(column.role != CATEGORIES for column in data.features)
        may_help = is_knn(arguments) and estimator.metric not in _NEVER_SCALED_METRICS
        scales = has_numbers and may_help and _scaling_helps(estimator, data, arguments, rows)
    if chooses_k:
        estimator = _leave_one_out_search(estimator, None)
    return _with_preprocessing(estimator, data, imputes=bool(arguments.missing), scales=scales)


def fit_model(model: Any, data: TrainingSet, rows: Array | None = None) -> float | None:
    """Fit on some rows, or on all. Any validation inside the model keeps each group whole.

    If copies of rows have inflated a leave-one-out score, return the score without them.
    """
    X = take(data.X, rows)
    y = take(data.y, rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CopiesWarning)
        if data.groups is None:
            model.fit(X, y)
        else:
            fit_grouped(model, X, y, take(data.groups, rows))

    score_without_copies = None
    for warning in caught:
        if isinstance(warning.message, CopiesWarning):  # its own advice is for Python's users
            score_without_copies = warning.message.score
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
    return score_without_copies


def _leave_one_out_search(knn: Any, k_values: list[int] | None) -> Any:
    """Make the estimator that scores a kNN's settings for each k. None tries the default range."""
    search_class = KNeighborsClassifierCV if is_classifier(knn) else KNeighborsRegressorCV
    search = search_class(k_values, p=[knn.p], weights=[knn.weights], metric=knn.metric)
    if is_classifier(knn):
        search.set_params(class_weight=knn.class_weight)
    return search


def _parse_class_weights(text: str, y: Array) -> dict[Any, float]:
    classes = {str(label): label for label in np.unique(y).tolist()}
    weights = {}
    for pair in text.split(","):
        label, _, weight = pair.rpartition("=")
        try:
            weights[classes[label.strip()]] = float(weight)
        except (KeyError, ValueError):
            raise ValueError(
                f"--class-weight takes balanced or LABEL=WEIGHT pairs, but got {quoted(pair)}.\n"
                f"The classes are {listed(list(classes))}."
            ) from None
    return weights


def _with_preprocessing(estimator: Any, data: TrainingSet, imputes: bool, scales: bool) -> Any:
    """Put the steps that the table needs in front of an estimator, if it needs any."""
    steps = []
    if imputes:
        steps.append(SimpleImputer(strategy="median", keep_empty_features=True))
    if scales:
        steps.append(StandardScaler())

    is_number = np.array([column.role in (NUMBERS, DEGREES) for column in data.features])
    if not is_number.all():
        steps = _steps_by_kind(estimator, steps, np.asarray(data.X.columns), is_number)
    elif getattr(estimator, "metric", None) == "haversine" and is_longitude_first(data.features):
        longitude, latitude = data.X.columns
        steps.insert(0, ColumnTransformer([("coordinates", "passthrough", [latitude, longitude])]))
    return make_pipeline(*steps, estimator) if steps else estimator


def _steps_by_kind(
    estimator: Any, numeric_steps: list[Any], names: Array, is_number: Array
) -> list[Any]:
    """Apply some steps to the numbers alone. Encode the categories, if the estimator needs that."""
    takes_frames = isinstance(estimator, TakesFrames)
    if takes_frames and not numeric_steps:
        return []
    for_numbers = make_pipeline(*numeric_steps) if numeric_steps else "passthrough"
    numbers = ("numbers", for_numbers, names[is_number].tolist())
    other_names = names[~is_number].tolist()
    if takes_frames:
        branches = [numbers, ("others", "passthrough", other_names)]
        return [ColumnTransformer(branches).set_output(transform="pandas")]
    categories = ("categories", OneHotEncoder(handle_unknown="ignore"), other_names)
    return [ColumnTransformer([numbers, categories])]


def _scaling_helps(knn: Any, data: TrainingSet, arguments: Namespace, rows: Array) -> bool:
    """Compare raw and standardized columns by leave-one-out on a sample, and print the result."""
    shuffled = np.random.default_rng(arguments.seed).permutation(rows)
    sample = np.sort(shuffled[:_MAX_SCALING_SAMPLE])
    k_values = None if arguments.k == "auto" else [min(knn.n_neighbors, len(sample) // 2)]

    def score(scales: bool) -> float:
        search = _leave_one_out_search(knn, k_values)
        model = _with_preprocessing(search, data, bool(arguments.missing), scales)
        fit_model(model, data, sample)
        return search.best_score_

    try:
        raw_score = score(scales=False)
        scaled_score = score(scales=True)
    except ValueError:  # there are too few rows or groups, or the numbers are too large to scale
        print("The columns stay raw, since leave-one-out could not be run on them.")
        return False
    helps = bool(scaled_score > raw_score)
    print(
        f"{'Standardized' if helps else 'Raw'} columns won: leave-one-out on {len(sample):,} rows "
        f"scores {raw_score:.4f} raw and {scaled_score:.4f} standardized."
    )
    return helps
