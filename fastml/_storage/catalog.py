"""Lists what a saved file may hold. Loading uses no other class or function."""

from typing import Any

import numpy as np
from scipy import special
from sklearn import model_selection
from sklearn.utils.validation import check_is_fitted

from .._base import READING_KEY, learned_names, require
from .._boosting.classifier import AdaBoostClassifier
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.imputer import KNNImputer
from .._neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from ..kernels import Index
from .parts import PARTS, TRANSFORMERS, output_width, steps_of

FASTML_MODELS = (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNeighborsTransformer,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
)
MODELS_BY_NAME = {cls.__name__: cls for cls in (*FASTML_MODELS, *PARTS)}

_SPLITTERS = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.LeaveOneOut,
    model_selection.LeavePGroupsOut,
    model_selection.LeavePOut,
    model_selection.PredefinedSplit,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.TimeSeriesSplit,
)
SPLITTERS_BY_NAME = {cls.__name__: cls for cls in _SPLITTERS}

# The functions that may transform a column or a target. Each works on one number at a time.
_FUNCTIONS = (
    np.arcsinh,
    np.arctanh,
    np.cbrt,
    np.exp,
    np.exp2,
    np.expm1,
    np.log,
    np.log10,
    np.log1p,
    np.log2,
    np.negative,
    np.reciprocal,
    np.sinh,
    np.sqrt,
    np.square,
    np.tanh,
    special.exp10,
    special.expit,
    special.logit,
)
FUNCTIONS_BY_NAME = {function.__name__: function for function in _FUNCTIONS}

# Learned attributes that only some models of a class have.
OPTIONAL_ATTRIBUTES = ("feature_names_in_", READING_KEY)


def required_attributes(cls: Any) -> tuple[str, ...]:
    """Name the learned attributes that a file holds for every model of a class."""
    names = PARTS[cls].attributes if cls in PARTS else learned_names(cls)
    return (*names, "n_features_in_")


def cannot_store(value: object) -> TypeError:
    """Make the error for an estimator, a function or another object that no file may hold."""
    name = getattr(value, "__name__", type(value).__name__)
    transformers = ", ".join(cls.__name__ for cls in TRANSFORMERS)
    return TypeError(
        f"fastml.save cannot store {name}. Use joblib.dump for this model.\n"
        "A saved file holds no code. It takes fastml's neighbour models and its boosters on "
        f"built-in trees, alone or after these transformers: {transformers}. "
        f"The only functions that it takes are NumPy's and SciPy's {', '.join(FUNCTIONS_BY_NAME)}."
    )


def check_storable(model: Any) -> None:
    """Accept only an `Index`, or a fitted fastml model after transformers that can be stored."""
    if type(model) is Index:
        return
    steps = steps_of(model) or [model]
    *transformers, last = steps
    if type(last) not in FASTML_MODELS:
        raise cannot_store(last)
    for transformer in transformers:
        if type(transformer) not in TRANSFORMERS:
            raise cannot_store(transformer)
    if getattr(last, "estimator", None) is not None:  # a booster of another library's learners
        raise cannot_store(last.estimator)
    check_is_fitted(last)

    width = steps[0].n_features_in_
    for transformer in transformers:
        width = output_width(transformer, width)
    require(
        width == last.n_features_in_,
        f"its last step takes {last.n_features_in_} columns, but is given {width}",
    )
