"""Converts built-in trees to scikit-learn trees, which its functions can print and draw."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from .._sklearn import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, tree_from
from .._validation import any_rows
from ..kernels._boosting import LEAF, Forest
from ..kernels._runtime import Array, check_finite
from .node_statistics import NodeStatistics, left_child_numbers, subtree_sums


class _FullPrecisionMixin:
    """Compares values in float64, as the ensemble does. scikit-learn would round to float32."""

    tree_: Any

    def _features(self, X: Any) -> Any:
        return any_rows(self, X, reset=False, allow_nan=True)

    def _levels(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """Yield, for each depth from the root down, the rows that reach it and their nodes."""
        check_is_fitted(self)
        X = self._features(X)
        check_finite(X, "X", allow_nan=True)
        tree = self.tree_
        rows = np.arange(X.shape[0])
        nodes = np.zeros(X.shape[0], np.intp)
        while True:
            yield rows, nodes
            is_split = tree.children_left[nodes] != TREE_LEAF
            if not is_split.any():
                return
            rows = rows[is_split]
            nodes = nodes[is_split]
            values = np.ravel(X[rows, tree.feature[nodes]]).astype(np.float64)
            is_below = values <= tree.threshold[nodes]
            goes_left = np.where(np.isnan(values), tree.missing_go_to_left[nodes], is_below)
            nodes = np.where(goes_left, tree.children_left[nodes], tree.children_right[nodes])

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Give the leaf that each row ends in."""
        levels = self._levels(X)
        _, deepest_nodes = next(levels)
        for rows, nodes in levels:
            deepest_nodes[rows] = nodes
        return deepest_nodes

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Give a sparse matrix that marks the nodes that each row passes."""
        levels = list(self._levels(X))
        rows = np.concatenate([rows for rows, _ in levels])
        nodes = np.concatenate([nodes for _, nodes in levels])
        shape = rows.max() + 1, self.tree_.node_count
        return csr_matrix((np.ones(len(rows), np.intp), (rows, nodes)), shape)


class ClassTree(_FullPrecisionMixin, DecisionTreeClassifier):
    """A tree of discrete AdaBoost."""

    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """Give each class's fraction of the weight in each row's leaf."""
        leaves = self.apply(X)
        return self.tree_.value[leaves, 0]

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Give the class of each row's leaf."""
        fractions = self.predict_proba(X)
        return self.classes_[fractions.argmax(axis=1)]


class ValueTree(_FullPrecisionMixin, DecisionTreeRegressor):
    """A regression tree, or a tree of real AdaBoost, whose values are votes."""

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Give the value of each row's leaf."""
        leaves = self.apply(X)
        if self.n_outputs_ == 1:
            return self.tree_.value[leaves, 0, 0]
        return self.tree_.value[leaves, :, 0]


class EncodedTree(ValueTree):
    """A tree on the features of categories or dates. Its methods take the model's own columns."""

    features_of: Callable[[Any], Any]

    def _features(self, X: Any) -> Any:
        return self.features_of(X)


def as_class_tree(tree: Forest, nodes: NodeStatistics, model: Any, classes: Array) -> ClassTree:
    """Convert a tree of a model whose leaves each name one of the `classes`."""
    view = ClassTree(max_depth=model.max_depth, min_samples_leaf=model.min_samples_leaf)
    view.classes_ = classes
    view.n_classes_ = len(classes)
    values = nodes.value[:, np.newaxis, : len(classes)]  # a model of one class stores two sums
    _copy_columns(view, model)
    _set_fitted_attributes(view, tree, nodes, values)
    return view


def as_value_tree(tree: Forest, nodes: NodeStatistics, model: Any, **params: Any) -> ValueTree:
    """Convert a tree of a model whose leaves hold numbers."""
    view = ValueTree(max_depth=model.max_depth, min_samples_leaf=model.min_samples_leaf, **params)
    _copy_columns(view, model)
    _set_fitted_attributes(view, tree, nodes, nodes.value[:, :, np.newaxis])
    return view


def as_encoded_tree(
    tree: Forest,
    nodes: NodeStatistics,
    feature_names: list[str],
    features_of: Callable[[Any], Any],
) -> EncodedTree:
    """Convert a tree of a model that makes features of its columns."""
    view = EncodedTree()
    view.features_of = features_of
    view.n_features_in_ = len(feature_names)
    view.feature_names_in_ = np.array(feature_names, object)
    _set_fitted_attributes(view, tree, nodes, nodes.value[:, :, np.newaxis])
    return view


def _copy_columns(view: Any, model: Any) -> None:
    view.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        view.feature_names_in_ = model.feature_names_in_


def _set_fitted_attributes(view: Any, tree: Forest, nodes: NodeStatistics, values: Array) -> None:
    """Set what scikit-learn's `fit` would. `values` is shaped (n_nodes, n_outputs, n_classes)."""
    view.max_features_ = view.n_features_in_
    view.is_categorical_ = None
    view.n_outputs_ = values.shape[1]

    order, max_depth = _depth_first_order(tree)
    state = {
        "max_depth": max_depth,
        "node_count": len(order),
        "nodes": _node_records(tree, nodes, order),
        "values": values[order],
    }
    view.tree_ = tree_from(state, view.n_features_in_)


def _depth_first_order(tree: Forest) -> tuple[list[int], int]:
    """List the nodes depth first, as scikit-learn numbers them, and give the tree's depth."""
    left = left_child_numbers(tree).tolist()
    is_split = (tree.feature != LEAF).tolist()
    order = []
    max_depth = 0
    stack = [(0, 0)]
    while stack:
        node, depth = stack.pop()
        order.append(node)
        max_depth = max(max_depth, depth)
        if is_split[node]:
            stack.append((left[node] + 1, depth + 1))
            stack.append((left[node], depth + 1))
    return order, max_depth


def _node_records(tree: Forest, nodes: NodeStatistics, order: list[int]) -> Array:
    """Give scikit-learn's record of each node, in the given order."""
    is_split = tree.feature != LEAF
    new_numbers = np.argsort(order)
    left = left_child_numbers(tree)[is_split]

    records = np.zeros(len(order), NODE_DTYPE)
    records["left_child"] = TREE_LEAF
    records["right_child"] = TREE_LEAF
    records["left_child"][is_split] = new_numbers[left]
    records["right_child"][is_split] = new_numbers[left + 1]
    records["feature"] = np.where(is_split, tree.feature, TREE_UNDEFINED)
    records["threshold"] = np.where(is_split, tree.threshold, TREE_UNDEFINED)
    records["missing_go_to_left"] = tree.missing_left
    records["impurity"] = nodes.cost / nodes.weight
    records["n_node_samples"] = subtree_sums(tree, tree.n_rows)
    records["weighted_n_node_samples"] = nodes.weight
    return records[order]
