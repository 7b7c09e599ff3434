"""Restores scikit-learn's scalers, PCA, imputer and encoders from what they have learned.

Their private attributes differ between versions of scikit-learn, so none is ever stored. A
transformer that has some is first fitted to a few made-up rows, which sets them. Then it is given
the public attributes that the real rows gave it.

Each ``restore_*`` function takes an unfitted transformer and the stored attributes, and checks
those. A ``*_state`` function returns what must be stored beyond the public attributes.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import OrdinalEncoder

from .._base import require
from .._sklearn import fitted_dtype
from ..kernels._runtime import Array, as_indices, check_fits

Learned = dict[str, Any]

MIN_MAX_VECTORS = ("min_", "scale_", "data_min_", "data_max_", "data_range_")
MAX_ABS_VECTORS = ("scale_", "max_abs_")
PCA_COMPONENT_VECTORS = ("explained_variance_", "explained_variance_ratio_", "singular_values_")
_BYTES_PER_OBJECT_CELL = 64  # a generous estimate, with the copies that an encoder makes


def fit_made_up(estimator: Any, rows: Any, y: Any = None, **temporary_params: Any) -> None:
    """Fit to made-up rows under temporary parameters, only so that private attributes get set."""
    real_params = {name: getattr(estimator, name) for name in temporary_params}
    vars(estimator).update(temporary_params)
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(rows, y)
    vars(estimator).update(real_params)


def restore_attributes(transformer: Any, learned: Learned) -> None:
    """Restore a transformer that has learned nothing but its columns."""
    vars(transformer).update(learned)


def restore_function_transformer(transformer: Any, learned: Learned) -> None:
    """Restore a FunctionTransformer, whose functions return as many columns as they are given."""
    for function in (transformer.func, transformer.inverse_func):
        is_elementwise = function is None or isinstance(function, np.ufunc)
        require(is_elementwise, f"its FunctionTransformer applies {function!r}")
    has_arguments = transformer.kw_args or transformer.inv_kw_args
    require(not has_arguments, "its FunctionTransformer has kw_args, which cannot be stored")
    vars(transformer).update(learned)


def restore_standard_scaler(scaler: Any, learned: Learned) -> None:
    """Restore a StandardScaler."""
    is_used = {
        "mean_": scaler.with_mean or scaler.with_std,
        "var_": scaler.with_std,
        "scale_": scaler.with_std,
    }
    _restore_scaler(scaler, learned, is_used)


def restore_robust_scaler(scaler: Any, learned: Learned) -> None:
    """Restore a RobustScaler."""
    is_used = {"center_": scaler.with_centering, "scale_": scaler.with_scaling}
    _restore_scaler(scaler, learned, is_used)


def restore_min_max_scaler(scaler: Any, learned: Learned) -> None:
    """Restore a MinMaxScaler."""
    _restore_scaler(scaler, learned, dict.fromkeys(MIN_MAX_VECTORS, True))


def restore_max_abs_scaler(scaler: Any, learned: Learned) -> None:
    """Restore a MaxAbsScaler."""
    _restore_scaler(scaler, learned, dict.fromkeys(MAX_ABS_VECTORS, True))


def _restore_scaler(scaler: Any, learned: Learned, is_used: dict[str, bool]) -> None:
    """Check a scaler's vectors, of which only one that its parameters leave unused may be None."""
    names = [name for name in is_used if is_used[name] or learned[name] is not None]
    for name in names:
        _check_shape(scaler, learned, name, (learned["n_features_in_"],))
    # A column that was missing in every row has NaN in all the vectors.
    was_empty = np.isnan([learned[name] for name in names]).all(axis=0)
    for name in names:
        _check_finite(scaler, name, learned[name][~was_empty])
    vars(scaler).update(learned)


def restore_pca(pca: Any, learned: Learned) -> None:
    """Restore a PCA."""
    width = learned["n_features_in_"]
    n_components = learned["n_components_"]
    shapes = {
        "components_": (n_components, width),
        "mean_": (width,),
        **dict.fromkeys(PCA_COMPONENT_VECTORS, (n_components,)),
    }
    for name, shape in shapes.items():
        _check_shape(pca, learned, name, shape)
        _check_finite(pca, name, learned[name])
    vars(pca).update(learned)


def _check_shape(transformer: Any, learned: Learned, name: str, shape: tuple[int, ...]) -> None:
    values = learned[name]
    require(
        isinstance(values, np.ndarray) and values.shape == shape,
        f"its {type(transformer).__name__}'s {name} is not an array of shape {shape}",
    )


def _check_finite(transformer: Any, name: str, values: Array) -> None:
    require(np.isfinite(values).all(), f"its {type(transformer).__name__}'s {name} is not finite")


def imputer_state(imputer: Any) -> Learned:
    """Return the dtype that a SimpleImputer fills in, and the columns that get an indicator."""
    indicated = imputer.indicator_.features_ if imputer.add_indicator else None
    return {"dtype": fitted_dtype(imputer), "indicated": indicated}


def restore_imputer(imputer: Any, learned: Learned) -> None:
    """Restore a SimpleImputer."""
    width = learned["n_features_in_"]
    statistics = learned["statistics_"]
    require(statistics.shape == (width,), "its imputer lacks a value for each column")
    holds_numbers = learned["dtype"].kind != "O"
    if holds_numbers:
        require(not np.isinf(statistics.astype(float)).any(), "its imputer fills in infinity")
        row = np.ones((1, width), learned["dtype"])
        fit_made_up(imputer, row)
        imputer.statistics_ = statistics.astype(imputer.statistics_.dtype)
    else:
        fit_made_up(imputer, statistics[np.newaxis])
        imputer.statistics_ = statistics

    if imputer.add_indicator:
        imputer.indicator_.features_ = as_indices(learned["indicated"], "The indicators", 1, width)
    if holds_numbers and imputer.strategy == "constant":
        _drop_empty_columns_as_when_saved(imputer, row)


def _drop_empty_columns_as_when_saved(imputer: Any, row: Array) -> None:
    """Before scikit-learn 1.8, the "constant" strategy keeps the columns that a later one drops."""
    with warnings.catch_warnings(action="ignore"):
        n_returned = imputer.transform(row).shape[1]
    if n_returned != len(imputer.get_feature_names_out()):
        imputer.strategy = "most_frequent"  # which fills in the same statistics, and drops them


def encoder_state(encoder: Any) -> Learned:
    """Return the positions of each column's infrequent categories, if the encoder groups any."""
    if not hasattr(encoder, "infrequent_categories_"):
        return {"infrequent": None}
    positions = []
    for categories, infrequent in zip(
        encoder.categories_, encoder.infrequent_categories_, strict=True
    ):
        # Categories are compared by repr, since NaN does not equal itself.
        infrequent_reprs = set() if infrequent is None else set(map(repr, infrequent))
        positions.append(np.flatnonzero([repr(each) in infrequent_reprs for each in categories]))
    return {"infrequent": positions}


def restore_encoder(encoder: Any, learned: Learned) -> None:
    """Restore a OneHotEncoder or an OrdinalEncoder."""
    categories = learned["categories_"]
    require(len(categories) == learned["n_features_in_"], "a column lacks its categories")
    require(
        all(column.ndim == 1 and column.size for column in categories),
        "a column's categories are not a list",
    )
    if learned["infrequent"] is None:
        _fit_with_categories(encoder, categories, _first_categories(categories))
    else:
        _fit_with_infrequent_categories(encoder, categories, learned["infrequent"])
    encoder.categories_ = categories


def _fit_with_infrequent_categories(
    encoder: Any, categories: list[Array], infrequent: list[Array]
) -> None:
    """Fit to rows of only the frequent categories, so that ``min_frequency=1`` groups the rest."""
    columns = []
    for column, positions in zip(categories, infrequent, strict=True):
        # A column without any frequent category is filled with an unknown one.
        frequent = np.delete(column, positions) if len(positions) < len(column) else [None]
        columns.append(np.array(frequent, object))
    n_rows = max(len(column) for column in columns)
    check_fits(_BYTES_PER_OBJECT_CELL * n_rows * len(columns), "Grouping the infrequent categories")
    rows = np.column_stack([np.resize(column, n_rows) for column in columns])

    params: dict[str, Any] = {"min_frequency": 1, "max_categories": None}
    if isinstance(encoder, OrdinalEncoder):
        params.update(handle_unknown="use_encoded_value", unknown_value=-1)
    else:
        params.update(handle_unknown="ignore")
    _fit_with_categories(encoder, categories, rows, **params)


def restore_target_encoder(encoder: Any, learned: Learned) -> None:
    """Restore a TargetEncoder."""
    categories = learned["categories_"]
    require(len(categories) == learned["n_features_in_"], "a column lacks its categories")
    # For several classes, each column has one encoding for each class.
    n_targets = len(learned["classes_"]) if learned["target_type_"] == "multiclass" else 1
    expected_shapes = [column.shape for column in categories for _ in range(n_targets)]
    shapes = [encoding.shape for encoding in learned["encodings_"]]
    require(shapes == expected_shapes, "a category lacks its encoding")
    require(np.size(learned["target_mean_"]) == n_targets, "a class lacks its mean")

    rows = _first_categories(categories).repeat(2, axis=0)
    _fit_with_categories(encoder, categories, rows, y=[0.5, 1.5], target_type="continuous")
    vars(encoder).update(learned)


def _first_categories(categories: list[Array]) -> Array:
    """Make one row of each column's first category."""
    return np.column_stack([column[:1].astype(object) for column in categories])


def _fit_with_categories(encoder: Any, categories: list[Array], rows: Array, **params: Any) -> None:
    listed = [column.astype(object) for column in categories]
    fit_made_up(encoder, rows, categories=listed, **params)
