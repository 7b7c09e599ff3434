"""Built-in trees as scikit-learn's own, which its functions can print and draw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from .._sklearn import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, tree_from
from .._validation import any_rows
from ..kernels._boosting import LEAF, Forest
from ..kernels._runtime import Array, check_finite
from .anatomy import Nodes, children_of, summed


class _Precise:
    """Compares in the input's precision, as the ensemble does. scikit-learn's trees use float32."""

    tree_: Any

    def _descend(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """Yield, level by level, the rows that reach it and their nodes."""
        check_is_fitted(self)
        X, tree = any_rows(self, X, reset=False, allow_nan=True), self.tree_
        check_finite(X, "X", allow_nan=True)
        rows, at = np.arange(X.shape[0]), np.zeros(X.shape[0], np.intp)
        yield rows, at
        while (is_split := tree.children_left[at] != TREE_LEAF).any():
            rows, at = rows[is_split], at[is_split]
            values = np.ravel(X[rows, tree.feature[at]]).astype(np.float64)
            goes_left = np.where(
                np.isnan(values), tree.missing_go_to_left[at], values <= tree.threshold[at]
            )
            at = np.where(goes_left, tree.children_left[at], tree.children_right[at])
            yield rows, at

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Give the leaf that each row ends in."""
        levels = self._descend(X)
        _, leaves = next(levels)
        for rows, nodes in levels:
            leaves[rows] = nodes
        return leaves

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Mark the nodes that each row passes, in a sparse matrix."""
        rows, nodes = map(np.concatenate, zip(*self._descend(X), strict=True))
        shape = rows.max() + 1, self.tree_.node_count
        return csr_matrix((np.ones(len(rows), np.intp), (rows, nodes)), shape)


class ClassTree(_Precise, DecisionTreeClassifier):
    """A tree of the discrete algorithm."""

    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """Give the classes' shares of the weight in each row's leaf."""
        leaves = self.apply(X)
        return self.tree_.value[leaves, 0]

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Give the class of each row's leaf."""
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]


class ValueTree(_Precise, DecisionTreeRegressor):
    """A regression tree, or a tree of the real algorithm, whose values are votes."""

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Give the value of each row's leaf."""
        leaves = self.apply(X)
        return self.tree_.value[leaves, 0 if self.n_outputs_ == 1 else slice(None), 0]


def _depth_first(tree: Forest, left: Array) -> tuple[list[int], int]:
    """List the nodes in scikit-learn's order, and give the tree's depth."""
    order, pending, deepest = [], [(0, 0)], 0
    children = np.where(tree.feature == LEAF, 0, left).tolist()
    while pending:
        node, depth = pending.pop()
        order.append(node)
        deepest = max(deepest, depth)
        if children[node]:
            pending += (children[node] + 1, depth + 1), (children[node], depth + 1)
    return order, deepest


def _structure(tree: Forest, nodes: Nodes, n_features: int, values: Array) -> Any:
    left, is_leaf = children_of(tree), tree.feature == LEAF
    order, depth = _depth_first(tree, left)
    places, records = np.argsort(order), np.zeros(len(order), NODE_DTYPE)
    for step, side in enumerate(("left_child", "right_child")):
        records[side] = np.where(is_leaf, TREE_LEAF, places.take(left + step, mode="clip"))
    records["feature"] = np.where(is_leaf, TREE_UNDEFINED, tree.feature)
    records["threshold"] = np.where(is_leaf, TREE_UNDEFINED, tree.threshold)
    records["missing_go_to_left"] = tree.missing_left
    records["impurity"] = nodes.cost / nodes.weight
    records["n_node_samples"] = summed(tree, tree.n_rows)
    records["weighted_n_node_samples"] = nodes.weight
    state = {"nodes": records[order], "values": values[order]}
    return tree_from({"max_depth": depth, "node_count": len(order), **state}, n_features)


def view_of(tree: Forest, nodes: Nodes, model: Any, classes: Array | None, **params: Any) -> Any:
    """Give a tree of a model as a fitted scikit-learn tree: with `classes`, a classifier."""
    kind = ValueTree if classes is None else ClassTree
    view = kind(max_depth=model.max_depth, min_samples_leaf=model.min_samples_leaf, **params)
    values = nodes.value[:, :, np.newaxis]
    if classes is not None:
        view.classes_, view.n_classes_ = classes, len(classes)
        values = nodes.value[:, np.newaxis, : len(classes)]
    view.n_features_in_ = view.max_features_ = model.n_features_in_
    view.is_categorical_ = None
    if hasattr(model, "feature_names_in_"):
        view.feature_names_in_ = model.feature_names_in_
    view.n_outputs_ = values.shape[1]
    view.tree_ = _structure(tree, nodes, view.n_features_in_, values)
    return view
