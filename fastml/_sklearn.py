"""Every private name of scikit-learn's that fastml uses, so that an upgrade has one place to look.

None of them has a public equivalent.
"""

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._mask import _get_mask as missing_mask
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    MissingValues,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.validation import _check_monotonic_cst as check_monotonic_cst
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = [
    "NODE_DTYPE",
    "TREE_LEAF",
    "TREE_UNDEFINED",
    "HasMethods",
    "Interval",
    "MissingValues",
    "RealNotInt",
    "StrOptions",
    "check_monotonic_cst",
    "check_sample_weight",
    "missing_mask",
    "safe_indexing",
    "validate_parameter_constraints",
]


class WithCachedNames(BaseEstimator):
    """Reads its signature once, and not in each `get_params`, which would slow a small fit."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()


def tree_from(state: dict[str, Any], n_features: int) -> Any:
    """Make a ``tree_`` of numeric splits from its pickled state."""
    nodes = state["nodes"]
    _, n_outputs, n_classes = state["values"].shape
    arguments = [n_features, np.full(n_outputs, n_classes, np.intp), n_outputs]
    if "split_kind" in NODE_DTYPE.names:  # from 1.10, with each feature's number of categories
        nodes["split_kind"] = np.where(nodes["left_child"] == TREE_LEAF, -1, 0)
        arguments.append(np.full(n_features, -1, np.intp))
    tree = Tree(*arguments)
    tree.__setstate__(state)
    return tree


def check_params(model: Any) -> None:
    """Refuse parameters that a fit would refuse."""
    model._validate_params()


def searched_rows(model: Any) -> Any:
    """Give the training rows of a fitted neighbour estimator, or None for anything else."""
    return model._fit_X if hasattr(model, "_fit_method") else None


def input_positions(column_transformer: Any) -> dict[str, list[int]]:
    """Give the positions of the columns that each transformer of a ColumnTransformer takes."""
    chosen = column_transformer._transformer_to_input_indices
    return {name: list(map(int, columns)) for name, columns in chosen.items()}


def fitted_dtype(imputer: Any) -> np.dtype[Any]:
    """Give the type to which an imputer rounds what it fills in."""
    return getattr(imputer, "_fill_dtype", imputer._fit_dtype)


def fit_on_mask(indicator: Any, is_missing: Any) -> Any:
    """Fit a MissingIndicator on the mask of the missing values, as scikit-learn's imputers do."""
    indicator._fit(is_missing, precomputed=True)
    return indicator


def output_container(transformer: Any) -> str | None:
    """Give the kind of table that was chosen with `set_output`, if any."""
    return getattr(transformer, "_sklearn_output_config", {}).get("transform")
