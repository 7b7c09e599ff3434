"""What scikit-learn's transformers have learned, and how to make them again from it.

Their private state differs between versions, so it is never stored. A part that has any is fitted
to a few made-up rows, and then given the public attributes that the real rows gave it.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from .._base import require
from .._neighbors.imputer import KNNImputer
from .._sklearn import fitted_dtype, input_positions
from ..kernels._runtime import as_indices, check_fits

Learned = dict[str, Any]


class Part(NamedTuple):
    """One kind of transformer."""

    names: tuple[str, ...]  # of what it learns
    revive: Callable[[Any, Learned], None]  # checks that, and hands it to a new instance
    extras: Callable[[Any], Learned] = lambda _: {}  # those that are no attribute as they stand


def _check_vectors(part: Any, learned: Learned, shapes: dict[str, Any]) -> None:
    for name, shape in shapes.items():
        values, what = learned[name], f"its {type(part).__name__}'s {name}"
        require(isinstance(values, np.ndarray) and values.shape == shape, f"{what} is misshapen")
    # A scaler has no statistics at all for a column that was missing in every row.
    is_unseen = not isinstance(part, PCA) and np.isnan([learned[n] for n in shapes]).all(axis=0)
    for name in shapes:
        what = f"its {type(part).__name__}'s {name}"
        require((np.isfinite(learned[name]) | is_unseen).all(), f"{what} is not finite")


def _scaler(needs: dict[str, Callable[[Any], bool] | None], *others: str) -> Part:
    """Describe a part by its vectors, each with the settings under which it must be there."""

    def revive(part: Any, learned: Learned) -> None:
        vectors = [
            n for n, when in needs.items() if learned[n] is not None or not when or when(part)
        ]
        _check_vectors(part, learned, dict.fromkeys(vectors, (learned["n_features_in_"],)))
        vars(part).update(learned)

    return Part((*needs, *others), revive)


_PCA_VECTORS = "explained_variance_", "explained_variance_ratio_", "singular_values_"


def _revive_pca(part: Any, learned: Learned) -> None:
    width, count = learned["n_features_in_"], learned["n_components_"]
    shapes = {"components_": (count, width), "mean_": (width,)}
    _check_vectors(part, learned, shapes | dict.fromkeys(_PCA_VECTORS, (count,)))
    vars(part).update(learned)


def _fit_with(part: Any, rows: Any, y: Any = None, **params: Any) -> None:
    own = {name: getattr(part, name) for name in params}
    vars(part).update(params)
    with warnings.catch_warnings(action="ignore"):
        part.fit(rows, y)
    vars(part).update(own)


def _revive_imputer(part: Any, learned: Learned) -> None:
    values, width = learned["statistics_"], learned["n_features_in_"]
    require(values.shape == (width,), "its imputer lacks a value for each column")
    are_numbers = learned["dtype"].kind != "O"
    require(not (are_numbers and np.isinf(values.astype(float)).any()), "it imputes infinity")
    _fit_with(part, np.ones((1, width), learned["dtype"]) if are_numbers else values[np.newaxis])
    part.statistics_ = values.astype(part.statistics_.dtype) if are_numbers else values
    if part.add_indicator:
        part.indicator_.features_ = as_indices(learned["indicated"], "The indicators", 1, width)
    if are_numbers and part.strategy == "constant":
        with warnings.catch_warnings(action="ignore"):
            n_filled = part.transform(np.ones((1, width), learned["dtype"])).shape[1]
        if n_filled != len(part.get_feature_names_out()):  # before 1.8, it drops no blank column
            part.strategy = "most_frequent"


def _of_imputer(part: Any) -> Learned:
    indicated = part.indicator_.features_ if part.add_indicator else None
    return {"dtype": fitted_dtype(part), "indicated": indicated}


def _revive_encoder(part: Any, learned: Learned) -> None:
    categories, infrequent = learned["categories_"], learned["infrequent"]
    require(len(categories) == learned["n_features_in_"], "a column lacks its categories")
    require(all(each.ndim == 1 and each.size for each in categories), "a category is misshapen")
    seen, grouping = [each[:1] for each in categories], {}
    if infrequent is not None:  # these come about by not being seen
        pairs = zip(categories, infrequent, strict=True)
        seen = [np.delete(each, rare) if len(rare) < len(each) else [None] for each, rare in pairs]
        grouping = {"min_frequency": 1, "max_categories": None, "handle_unknown": "ignore"}
        if isinstance(part, preprocessing.OrdinalEncoder):
            grouping |= {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    n_rows = max(map(len, seen))
    check_fits(64 * n_rows * len(seen), "Grouping the infrequent categories")
    rows = np.column_stack([np.resize(np.array(each, object), n_rows) for each in seen])
    _fit_with(part, rows, categories=[each.astype(object) for each in categories], **grouping)
    part.categories_ = categories


def _of_encoder(part: Any) -> Learned:
    if not hasattr(part, "infrequent_categories_"):
        return {"infrequent": None}
    positions = []
    for every, rare in zip(part.categories_, part.infrequent_categories_, strict=True):
        names = set() if rare is None else set(map(repr, rare))  # NaN equals nothing
        positions.append(np.flatnonzero([repr(each) in names for each in every]))
    return {"infrequent": positions}


def _revive_targets(part: Any, learned: Learned) -> None:
    categories, classes, encodings = (learned[n] for n in ("categories_", "classes_", "encodings_"))
    n_targets = len(classes) if learned["target_type_"] == "multiclass" else 1
    shapes = [each.shape for each in categories for _ in range(n_targets)]
    require(len(categories) == learned["n_features_in_"], "a column lacks its categories")
    require([each.shape for each in encodings] == shapes, "a category lacks its encoding")
    require(np.size(learned["target_mean_"]) == n_targets, "a class lacks its mean")
    rows = np.array([[each[0] for each in categories]] * 2, object)
    listed = [each.astype(object) for each in categories]
    _fit_with(part, rows, [0.5, 1.5], categories=listed, target_type="continuous")
    vars(part).update(learned)


def _blank(width: int, rows: Any) -> Any:
    return np.zeros((len(rows), width))


def _revive_columns(part: Any, learned: Learned) -> None:
    width, branches = learned["n_features_in_"], learned["branches"]
    require(width <= sum(len(places) for _, _, places, _ in branches), "a column has no branch")
    stand_ins, real = [], []
    for name, step, places, by_name in branches:
        as_indices(np.array(places, int), "The columns", 1, width)
        require(
            step is not None and all(type(place) is int for place in places),
            "a branch is malformed",
        )
        if not isinstance(step, str):
            blank = partial(_blank, output_width(step, len(places)))
        stand_in = step if isinstance(step, str) else preprocessing.FunctionTransformer(blank)
        stand_ins.append((name, stand_in, places))
        real.append(
            (name, step, learned["feature_names_in_"][places].tolist() if by_name else places)
        )
    remainder = stand_ins.pop()[1] if real[-1][0] == "remainder" else "drop"
    _fit_with(
        part,
        np.zeros((1, width)),
        transformers=stand_ins,
        remainder=remainder,
        n_jobs=None,
        verbose=False,
    )
    part.transformers_ = [
        (name, fitted if isinstance(step, str) else step, columns)
        for (name, step, columns), (_, fitted, _) in zip(real, part.transformers_, strict=True)
    ]
    unfitted = [(name, clone(step, safe=False), columns) for name, step, columns in real]
    part.transformers = unfitted[: len(stand_ins)]
    part.sparse_output_ = bool(learned["sparse_output_"])
    part.remainder = unfitted[-1][1] if len(unfitted) > len(stand_ins) else "drop"


def _of_columns(part: Any) -> Learned:
    stated = {name: step for name, step, _ in part.transformers} | {"remainder": part.remainder}
    positions, branches = input_positions(part), []
    for name, fitted, columns in part.transformers_:
        step = stated[name] if isinstance(stated[name], str) else fitted
        ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        by_name = any(isinstance(end, str) for end in ends)
        branches.append([name, step if positions[name] else "drop", positions[name], by_name])
    return {"branches": branches}


_ENCODER = Part(("categories_", "infrequent"), _revive_encoder, _of_encoder)
PARTS = {
    preprocessing.StandardScaler: _scaler(
        {
            "mean_": lambda part: part.with_mean or part.with_std,
            "var_": lambda part: part.with_std,
            "scale_": lambda part: part.with_std,
        },
        "n_samples_seen_",
    ),
    preprocessing.MinMaxScaler: _scaler(
        dict.fromkeys(("min_", "scale_", "data_min_", "data_max_", "data_range_")),
        "n_samples_seen_",
    ),
    preprocessing.MaxAbsScaler: _scaler(dict.fromkeys(("scale_", "max_abs_")), "n_samples_seen_"),
    preprocessing.RobustScaler: _scaler(
        {"center_": lambda part: part.with_centering, "scale_": lambda part: part.with_scaling}
    ),
    preprocessing.Normalizer: _scaler({}),
    preprocessing.OneHotEncoder: _ENCODER,
    preprocessing.OrdinalEncoder: _ENCODER,
    preprocessing.TargetEncoder: Part(
        ("categories_", "encodings_", "target_mean_", "target_type_", "classes_"), _revive_targets
    ),
    SimpleImputer: Part(("statistics_", "dtype", "indicated"), _revive_imputer, _of_imputer),
    PCA: Part(
        ("components_", "mean_", "n_components_", "n_samples_", "noise_variance_", *_PCA_VECTORS),
        _revive_pca,
    ),
    ColumnTransformer: Part(("branches", "sparse_output_"), _revive_columns, _of_columns),
}
STEPS = (*PARTS, KNNImputer)  # what may come before a model


def steps_of(model: Any) -> list[Any]:
    """List the estimators that rows pass through in turn."""
    if not isinstance(model, Pipeline):
        return [] if model is None or model == "passthrough" else [model]
    return [step for _, each in model.steps for step in steps_of(each)]


def output_width(transformer: Any, width: int) -> int:
    """Count the columns that come out, after checking that each step takes what it is given."""
    for step in steps_of(transformer):
        require(type(step) in STEPS and step.n_features_in_ == width, "its steps do not fit")
        if isinstance(step, ColumnTransformer):
            width = max(span.stop for span in step.output_indices_.values())
        else:
            width = len(step.get_feature_names_out())
    return width
