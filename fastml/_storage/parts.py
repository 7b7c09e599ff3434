"""Lists the scikit-learn estimators that may be part of a saved model, and how each is stored.

Those that hold other estimators are restored here, and the plain ones in `transformers`. To support
one more, add it to `PARTS` and to docs/saving.md.
"""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.base import clone, is_regressor
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import require
from .._neighbors.imputer import KNNImputer
from .._sklearn import input_positions
from ..kernels._runtime import as_indices
from . import transformers
from .transformers import Learned, fit_made_up

# What a TransformedTargetRegressor may apply to its target.
_TARGET_TRANSFORMERS = (
    preprocessing.FunctionTransformer,
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)


def steps_of(model: Any) -> list[Any]:
    """List the estimators that rows pass through in turn, however they are nested."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        return steps_of(model.regressor_)
    if model is None or model == "passthrough":
        return []
    return [model]


def output_width(transformer: Any, width: int) -> int:
    """Count the columns that come out, after checking that each step takes what it is given."""
    for step in steps_of(transformer):
        name = type(step).__name__
        require(type(step) in TRANSFORMERS, f"it has a {name} in place of a transformer")
        require(step.n_features_in_ == width, f"its {name} does not take {width} columns")
        if isinstance(step, ColumnTransformer):  # whose output names may clash, and then raise
            width = max(columns.stop for columns in step.output_indices_.values())
        elif not isinstance(step, preprocessing.FunctionTransformer):  # which keeps the width
            width = len(step.get_feature_names_out())
    return width


def _changed_params(estimator: Any) -> dict[str, Any]:
    """Leave out the parameters at their defaults, which another scikit-learn may not know."""
    return {
        name: getattr(estimator, name)
        for name, parameter in inspect.signature(type(estimator)).parameters.items()
        if repr(getattr(estimator, name)) != repr(parameter.default)
    }


class _Branch(NamedTuple):
    """One entry of a fitted ColumnTransformer. A file holds it as a list, in this order."""

    name: str
    step: Any  # a fitted transformer, "drop" or "passthrough"
    positions: list[int]
    is_by_name: bool  # whether the user chose its columns by their names


def _column_transformer_params(transformer: Any) -> dict[str, Any]:
    """Leave out the unfitted steps, which are restored as clones of the fitted ones."""
    params = _changed_params(transformer)
    params["transformers"] = []
    params.pop("remainder", None)
    return params


def _column_transformer_state(transformer: Any) -> Learned:
    given_steps = {name: step for name, step, _ in transformer.transformers}
    given_steps["remainder"] = transformer.remainder
    positions = input_positions(transformer)
    branches = []
    for name, step, columns in transformer.transformers_:
        if not positions[name]:  # a step without columns was never fitted
            step = "drop"
        elif isinstance(given_steps[name], str):  # a fit turns "passthrough" into a transformer
            step = given_steps[name]
        branches.append(list(_Branch(name, step, positions[name], _is_by_name(columns))))
    return {"branches": branches}


def _is_by_name(columns: Any) -> bool:
    keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    return any(isinstance(key, str) for key in keys)


def _restore_column_transformer(transformer: Any, learned: Learned) -> None:
    """Fit it with stand-ins of the right widths, and then put the real steps in their place."""
    width = learned["n_features_in_"]
    branches = [_Branch(*branch) for branch in learned["branches"]]
    _check_branches(branches, width)
    has_remainder = branches[-1].name == "remainder"

    stand_ins = [(branch.name, _stand_in_for(branch), branch.positions) for branch in branches]
    fit_made_up(
        transformer,
        np.zeros((1, width)),
        **_as_arguments(stand_ins, has_remainder),
        n_jobs=None,
        verbose=False,
    )

    fitted = []
    unfitted = []
    for branch, (_, stand_in, _) in zip(branches, transformer.transformers_, strict=True):
        columns = branch.positions
        if branch.is_by_name:
            columns = learned["feature_names_in_"][branch.positions].tolist()
        step = stand_in if isinstance(branch.step, str) else branch.step
        fitted.append((branch.name, step, columns))
        unfitted.append((branch.name, clone(branch.step, safe=False), columns))
    vars(transformer).update(_as_arguments(unfitted, has_remainder))
    transformer.transformers_ = fitted
    transformer.sparse_output_ = bool(learned["sparse_output_"])


def _check_branches(branches: list[_Branch], width: int) -> None:
    # This also keeps a small file from asking for a huge made-up row.
    require(width <= sum(len(branch.positions) for branch in branches), "a column has no branch")
    for branch in branches:
        as_indices(np.array(branch.positions, int), "The columns", 1, width)
        are_integers = all(type(position) is int for position in branch.positions)
        require(are_integers, f"the columns of the branch {branch.name!r} are not positions")
        require(branch.step is not None, f"the branch {branch.name!r} has no step")


def _stand_in_for(branch: _Branch) -> Any:
    """Make a transformer that returns as many columns as the branch does, whatever it is given."""
    if isinstance(branch.step, str):
        return branch.step
    width = output_width(branch.step, len(branch.positions))
    return preprocessing.FunctionTransformer(lambda rows: np.zeros((len(rows), width)))


def _as_arguments(entries: list[tuple[str, Any, Any]], has_remainder: bool) -> dict[str, Any]:
    """Divide (name, step, columns) entries between a ColumnTransformer's two parameters."""
    if not has_remainder:
        return {"transformers": entries, "remainder": "drop"}
    _, remainder, _ = entries[-1]
    return {"transformers": entries[:-1], "remainder": remainder}


def _target_regressor_params(wrapper: Any) -> dict[str, Any]:
    """Leave out the unfitted estimators, which are restored as clones of the fitted ones."""
    params = _changed_params(wrapper)
    params.pop("regressor", None)
    params.pop("transformer", None)
    return params


def _check_wrapped(regressor: Any, transformer: Any) -> None:
    if type(transformer) not in _TARGET_TRANSFORMERS:
        raise TypeError(
            f"fastml.save cannot store {type(transformer).__name__} as a target's transformer. "
            "Use a scaler or a function such as np.log1p, or use joblib.dump."
        )
    if not is_regressor(regressor):
        raise TypeError(
            f"A TransformedTargetRegressor must hold a regressor, not a "
            f"{type(regressor).__name__}. Fit a classifier without that wrapper."
        )


def _target_regressor_state(wrapper: Any) -> Learned:
    _check_wrapped(wrapper.regressor_, wrapper.transformer_)
    # Whether y was a vector or a matrix is private, but it shows in the shape of a prediction.
    probe = copy(wrapper)
    probe.regressor_ = DummyRegressor().fit(
        [[0]], np.ones((1, wrapper.transformer_.n_features_in_))
    )
    with np.errstate(all="ignore"):
        target_ndim = probe.predict([[0]]).ndim
    return {"target_ndim": target_ndim, "n_features_in_": wrapper.n_features_in_}


def _restore_target_regressor(wrapper: Any, learned: Learned) -> None:
    regressor = learned["regressor_"]
    transformer = learned["transformer_"]
    _check_wrapped(regressor, transformer)
    require(learned["target_ndim"] in (1, 2), "its target is neither a vector nor a matrix")

    y = np.ones((1,) * learned["target_ndim"])
    fit_made_up(wrapper, [[0]], y, regressor=DummyRegressor(), func=None, inverse_func=None)
    wrapper.regressor_ = regressor
    wrapper.transformer_ = transformer
    wrapper.regressor = clone(regressor)
    if wrapper.func is None:
        wrapper.transformer = clone(transformer)


class Part(NamedTuple):
    """How one class of scikit-learn's estimators is stored."""

    attributes: tuple[str, ...]  # the names under which its learned state is stored
    restore: Callable[[Any, Learned], None]  # checks that state, and gives it to a new instance
    extra_state: Callable[[Any], Learned] = lambda _: {}  # whatever is not a plain attribute
    params: Callable[[Any], dict[str, Any]] = _changed_params  # the parameters to store


_CATEGORY_ENCODER = Part(
    ("categories_", "infrequent"), transformers.restore_encoder, transformers.encoder_state
)
PARTS = {
    preprocessing.StandardScaler: Part(
        ("mean_", "var_", "scale_", "n_samples_seen_"), transformers.restore_standard_scaler
    ),
    preprocessing.MinMaxScaler: Part(
        (*transformers.MIN_MAX_VECTORS, "n_samples_seen_"), transformers.restore_min_max_scaler
    ),
    preprocessing.MaxAbsScaler: Part(
        (*transformers.MAX_ABS_VECTORS, "n_samples_seen_"), transformers.restore_max_abs_scaler
    ),
    preprocessing.RobustScaler: Part(("center_", "scale_"), transformers.restore_robust_scaler),
    preprocessing.Normalizer: Part((), transformers.restore_attributes),
    preprocessing.FunctionTransformer: Part((), transformers.restore_function_transformer),
    preprocessing.OneHotEncoder: _CATEGORY_ENCODER,
    preprocessing.OrdinalEncoder: _CATEGORY_ENCODER,
    preprocessing.TargetEncoder: Part(
        ("categories_", "encodings_", "target_mean_", "target_type_", "classes_"),
        transformers.restore_target_encoder,
    ),
    SimpleImputer: Part(
        ("statistics_", "dtype", "indicated"),
        transformers.restore_imputer,
        transformers.imputer_state,
    ),
    PCA: Part(
        (
            "components_",
            "mean_",
            "n_components_",
            "n_samples_",
            "noise_variance_",
            *transformers.PCA_COMPONENT_VECTORS,
        ),
        transformers.restore_pca,
    ),
    ColumnTransformer: Part(
        ("branches", "sparse_output_"),
        _restore_column_transformer,
        _column_transformer_state,
        _column_transformer_params,
    ),
    TransformedTargetRegressor: Part(
        ("regressor_", "transformer_", "target_ndim"),
        _restore_target_regressor,
        _target_regressor_state,
        _target_regressor_params,
    ),
}
# The steps that may come before a model.
TRANSFORMERS = (*(cls for cls in PARTS if cls is not TransformedTargetRegressor), KNNImputer)
