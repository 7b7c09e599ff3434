"""Describes boosted trees to shap, and checks the rows that its explainer is given."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shap
from sklearn.base import is_classifier

from .._base import shallow_copy
from .._boosting.base import AdditiveModel, additive_model
from .._boosting.frames.reading import column_names
from .._boosting.node_statistics import each_tree, left_child_numbers, subtree_sums
from ..kernels._boosting import LEAF, Forest
from ..kernels._runtime import Array, check_finite, dense
from ._frames import as_pandas

# The base value of a class whose rows all had weight 0. No tree votes for such a class.
_UNWEIGHTED_CLASS_SCORE = -1000.0
# shap divides by the weight of a node, so an empty leaf gets this share of its tree's weight.
_MIN_LEAF_SHARE = 1e-15
# With background rows, shap numbers the nodes of a tree in 16 bits.
_MAX_NODES_WITH_BACKGROUND = np.iinfo(np.int16).max


class BoostingExplainer(shap.TreeExplainer):
    """shap's explainer for trees, behind the input checks of the model's `predict`."""

    def __init__(self, model: Any, background: Any = None) -> None:
        additive_model(model)  # refuses any other model before it is copied
        additive = additive_model(shallow_copy(model))  # a later fit must not change the explainer
        self._features_of = additive.features_of
        self._encoder = additive.encoder
        self._ranks: _ThresholdRanks | None = None
        forest = additive.ensemble.forest
        masker = None
        if background is not None:
            _check_tree_sizes(forest)
            self._ranks = _ThresholdRanks(forest)
            forest = self._ranks.of_forest(forest)
            rows = self._rows_for_shap(background)
            masker = shap.maskers.Independent(rows, max_samples=len(rows))

        projection, baseline = _explained_outputs(model, additive)
        trees = list(_shap_trees(forest, additive, projection))
        names = getattr(model, "feature_names_in_", None)
        super().__init__(
            {"trees": trees, "base_offset": baseline},
            masker,
            feature_names=None if names is None else list(names),
        )
        if len(baseline) == 1:
            self.expected_value: Any = np.asarray(self.expected_value).item()

    def __call__(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Explain rows, and return a ``shap.Explanation``."""
        # The explanation keeps the rows for its plots, which need pandas or NumPy.
        if not isinstance(X, pd.DataFrame | pd.Series):
            if self._encoder is None:
                X = self._checked_rows(X)
            elif column_names(X) is not None:
                X = as_pandas(X)
            else:
                X = np.asarray(X, object)
            if isinstance(X, np.ndarray) and X.ndim == 2 and self.feature_names is not None:
                X = pd.DataFrame(X, columns=self.feature_names)
        return super().__call__(X, *args, **kwargs)

    def shap_values(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return each column's contribution to each row's score."""
        rows = self._rows_for_shap(X)
        values = super().shap_values(rows, *args, **kwargs)
        return self._summed_by_column(values, axis=rows.ndim - 1)

    def shap_interaction_values(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the contribution of each pair of columns to each row's score."""
        if self._ranks is not None:  # shap would return zeros
            raise ValueError(
                "shap cannot compute interactions against background rows. Call to_shap without "
                "a background."
            )
        rows = self._rows_for_shap(X)
        values = super().shap_interaction_values(rows, *args, **kwargs)
        values = self._summed_by_column(values, axis=rows.ndim - 1)
        return self._summed_by_column(values, axis=rows.ndim)

    def _summed_by_column(self, values: Array, axis: int) -> Array:
        """Add up the contributions of the features that come from one category or date."""
        if self._encoder is None:
            return values
        _, first_features = np.unique(self._encoder.column_of_feature, return_index=True)
        return np.add.reduceat(values, first_features, axis=axis)

    def _checked_rows(self, X: Any) -> Array:
        """Return the dense numbers that the trees read. As in shap, a vector is one row."""
        if isinstance(X, pd.Series):
            return self._checked_rows(X.to_frame().T)[0]
        if isinstance(X, np.ndarray) and X.ndim == 1:
            return self._checked_rows(X[np.newaxis])[0]
        rows = self._features_of(X)
        check_finite(rows, "X", allow_nan=True)
        return np.asarray(dense(rows), np.float64)

    def _rows_for_shap(self, X: Any) -> Array:
        rows = self._checked_rows(X)
        if self._ranks is None:
            return rows
        return self._ranks.of_rows(rows)


class _ThresholdRanks:
    """Replaces each number by the count of its column's thresholds that lie below it.

    With background rows, shap rounds thresholds to float32, which would send some rows down the
    wrong branch. Ranks are small whole numbers, and they compare as the numbers did.
    """

    def __init__(self, forest: Forest) -> None:
        used_columns = np.unique(forest.feature[forest.feature != LEAF])
        self._thresholds = {
            column: np.unique(forest.threshold[forest.feature == column]) for column in used_columns
        }

    def of_forest(self, forest: Forest) -> Forest:
        ranks = np.zeros(len(forest.threshold))
        for column, thresholds in self._thresholds.items():
            is_on_column = forest.feature == column
            ranks[is_on_column] = thresholds.searchsorted(forest.threshold[is_on_column])
        return forest._replace(threshold=ranks)

    def of_rows(self, rows: Array) -> Array:
        ranks = np.zeros(rows.shape)
        for column, thresholds in self._thresholds.items():
            ranks[..., column] = thresholds.searchsorted(rows[..., column])
        ranks[np.isnan(rows)] = np.nan
        return ranks


def _check_tree_sizes(forest: Forest) -> None:
    n_nodes = max(len(tree.feature) for tree in each_tree(forest))
    if n_nodes > _MAX_NODES_WITH_BACKGROUND:
        raise ValueError(
            f"With background rows, shap takes trees of up to {_MAX_NODES_WITH_BACKGROUND} nodes, "
            f"but this model has one of {n_nodes}. Call to_shap without a background."
        )


def _explained_outputs(model: Any, additive: AdditiveModel) -> tuple[Array, Array]:
    """Return the matrix that maps the trees' votes to the explained outputs, and their baseline.

    The outputs are a regressor's score, or the columns of a classifier's `decision_function`.
    """
    if not is_classifier(model):
        return additive.to_class_scores, additive.baseline
    baseline = np.where(
        additive.is_trained, additive.baseline @ additive.to_class_scores, _UNWEIGHTED_CLASS_SCORE
    )
    if len(model.classes_) == 2:  # one column, in favour of the second class
        return np.diff(additive.to_class_scores, axis=1), np.diff(baseline)
    return additive.to_class_scores, baseline


def _shap_trees(
    forest: Forest, additive: AdditiveModel, projection: Array
) -> Iterator[dict[str, Array]]:
    """Yield each tree as the dictionary that shap reads."""
    leaf_values = additive.ensemble.leaf_scores() @ projection
    first_leaf = 0
    for tree in each_tree(forest):
        leaves = slice(first_leaf, first_leaf + len(tree.output))
        first_leaf = leaves.stop

        is_leaf = tree.feature == LEAF
        values = np.zeros((len(is_leaf), projection.shape[1]))  # shap fills in those of the splits
        values[is_leaf] = leaf_values[leaves]

        left = np.where(is_leaf, -1, left_child_numbers(tree))
        right = np.where(is_leaf, -1, left + 1)
        yield {
            "children_left": left,
            "children_right": right,
            "children_default": np.where(tree.missing_left, left, right),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": values,
            "node_sample_weight": subtree_sums(tree, _leaf_shares(additive.leaf_weights[leaves])),
        }


def _leaf_shares(weights: Array) -> Array:
    """Return each leaf's share of its tree's training weight."""
    if not weights.any():  # format 1 did not store any
        return np.full(len(weights), 1 / len(weights))
    return np.maximum(weights / weights.sum(), _MIN_LEAF_SHARE)
