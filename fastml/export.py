"""Boosted trees for other tools: explanations by shap, and serving by ONNX.

Both need the ``export`` extra.
"""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from ._boosting.anatomy import children_of, each_tree, summed
from ._boosting.base import Sums, sums_of
from ._host.extras import needs_extra
from ._storage.parts import steps_of
from .kernels._boosting import LEAF, bounds_of, left_children, rounded_down

__all__ = ["to_onnx", "to_shap"]

_OPSETS = {"": 17, "ai.onnx.ml": 3}


def to_shap(model: Any) -> Any:
    """Explain boosted trees, row by row.

    Parameters
    ----------
    model : AdaBoostClassifier, GradientBoostingClassifier or GradientBoostingRegressor
        Fitted, on built-in trees.

    Returns
    -------
    shap.TreeExplainer
        A row's contributions and the `expected_value` add up to `decision_function`, or to a
        regressor's `predict`. Leaves count by their training rows; in a model of format 1, which
        did not store those, they count alike.

    Raises
    ------
    TypeError
        If the model is no sum of built-in trees.
    """
    with needs_extra("export"):
        import shap
    sums, trees, first = sums_of(model), [], 0
    ensemble = sums.ensemble
    if not sums.is_taught.all():
        raise TypeError("A class whose rows all weighed 0 has a score that is no sum of trees.")
    for tree in each_tree(ensemble.forest):
        leaves, is_leaf = slice(first, first + len(tree.output)), tree.feature == LEAF
        left = children_of(tree)
        votes, sizes = np.zeros((len(tree.output), ensemble.n_outputs)), tree.n_rows.clip(1e-9)
        places = ensemble.columns[leaves, np.newaxis] + np.arange(ensemble.values.shape[1])
        np.put_along_axis(votes, places, ensemble.values[leaves], axis=1)
        weights, first = summed(tree, sizes), leaves.stop
        trees.append({
            "children_left": np.where(is_leaf, -1, left),
            "children_right": np.where(is_leaf, -1, left + 1),
            "children_default": np.where(is_leaf, -1, left + ~tree.missing_left),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": summed(tree, votes * sizes[:, np.newaxis]) / weights[:, np.newaxis],
            "node_sample_weight": weights,
        })  # fmt: skip
    names = getattr(model, "feature_names_in_", None)
    parts = {"trees": trees, "base_offset": sums.baseline}
    explainer = shap.TreeExplainer(parts, feature_names=None if names is None else list(names))
    if ensemble.n_outputs == 1:
        explainer.expected_value = np.asarray(explainer.expected_value).item()
    return explainer


def _tree_node(onnx: Any, sums: Sums, source: str, result: str) -> Any:
    """Sum in float64, so that votes which cancel in `predict` cancel here too."""
    forest, votes, columns = sums.ensemble.forest, sums.ensemble.values, sums.ensemble.columns
    bounds, is_leaf, width = bounds_of(forest.feature), forest.feature == LEAF, votes.shape[1]
    trees = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    nodes = np.arange(len(trees)) - bounds[trees]
    left = left_children(forest.feature, bounds) - bounds[trees]
    lists = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": forest.feature.clip(0),
        "nodes_values": rounded_down(forest.threshold, np.float32),
        "nodes_truenodeids": left * ~is_leaf,
        "nodes_falsenodeids": (left + 1) * ~is_leaf,
        "nodes_missing_value_tracks_true": forest.missing_left.astype(int),
        "target_treeids": trees[is_leaf].repeat(width),
        "target_nodeids": nodes[is_leaf].repeat(width),
        "target_ids": (columns[:, np.newaxis] + np.arange(width)).ravel(),
    }
    return onnx.helper.make_node(
        "TreeEnsembleRegressor",
        [source],
        [result],
        domain="ai.onnx.ml",
        n_targets=sums.ensemble.n_outputs,
        target_weights_as_tensor=onnx.numpy_helper.from_array(votes.ravel()),
        base_values_as_tensor=onnx.numpy_helper.from_array(sums.baseline),
        **{name: values.tolist() for name, values in lists.items()},
    )


def _preparation(onnx: Any, steps: list[Any], X: Any, width: int) -> Any:
    """Give a model whose one output is the rows that the trees take."""
    if not steps:
        if np.shape(X)[1:] != (width,):
            raise ValueError(f"X must have {width} columns, but its shape is {np.shape(X)}.")
        rows = onnx.helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, [None, width])
        return onnx.helper.make_model(
            onnx.helper.make_graph([], "fastml", [rows], [rows]), ir_version=8
        )
    with needs_extra("export"):
        import skl2onnx
        from skl2onnx.common import data_types as types
    inputs = [("X", types.FloatTensorType([None, np.shape(X)[1]]))]
    if isinstance(steps[0], ColumnTransformer) and hasattr(X, "columns"):
        kinds = dict.fromkeys("iub", types.Int64TensorType) | {"f": types.FloatTensorType}
        inputs = [
            (c, kinds.get(np.asarray(X[c]).dtype.kind, types.StringTensorType)([None, 1]))
            for c in X.columns
        ]
    pipeline = Pipeline([(str(number), step) for number, step in enumerate(steps)])
    return skl2onnx.convert_sklearn(pipeline, "fastml", inputs, target_opset=_OPSETS)


def to_onnx(model: Any, X: Any) -> Any:
    """Give boosted trees as an ONNX graph, in which no float32 row changes sides.

    Parameters
    ----------
    model : AdaBoostClassifier, GradientBoostingClassifier or GradientBoostingRegressor
        Fitted, on built-in trees; alone, or at the end of a Pipeline that skl2onnx converts.
    X : array-like of shape (n_samples, n_features)
        Some rows, which show the input. That is a float32 matrix, ``X``. Where a ColumnTransformer
        takes a frame, it is one input for each column, shaped (n, 1): float32, int64 or text.

    Returns
    -------
    onnx.ModelProto
        Its outputs are ``label`` and the matrix ``probabilities``, or a regressor's
        ``prediction``, shaped (n, 1).

    Raises
    ------
    TypeError
        If the model is no sum of built-in trees.
    """
    with needs_extra("export"):
        import onnx
    *steps, last = steps_of(model)
    sums, helper = sums_of(last), onnx.helper
    result = _preparation(onnx, steps, X, last.n_features_in_)
    graph, node = result.graph, helper.make_node
    source, outputs = graph.output.pop().name, dict[str, Any](prediction=(np.float32, [None, 1]))
    graph.node.append(node("Cast", [source], ["fastml_rows"], to=onnx.TensorProto.DOUBLE))
    scores = "fastml_scores" if is_classifier(last) else "prediction"
    graph.node.append(_tree_node(onnx, sums, "fastml_rows", scores))
    if is_classifier(last):
        classes = (
            last.classes_ if last.classes_.dtype.kind in "bf" else np.array(last.classes_.tolist())
        )
        constants = {
            "fastml_spread": (sums.spread / last.temperature_).astype(np.float32),
            "fastml_untaught": np.where(sums.is_taught, 0, -np.inf).astype(np.float32),
            "fastml_classes": classes
            if classes.dtype.kind in "bif"
            else classes.astype(str).astype(object),
        }
        graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
        graph.node.extend([
            node("Gemm", [scores, "fastml_spread", "fastml_untaught"], ["fastml_logits"]),
            node("Softmax", ["fastml_logits"], ["probabilities"]),
            node("ArgMax", ["fastml_logits"], ["fastml_winner"], axis=1, keepdims=0),
            node("Gather", ["fastml_classes", "fastml_winner"], ["label"]),
        ])  # fmt: skip
        outputs = {
            "label": (constants["fastml_classes"].dtype, [None]),
            "probabilities": (np.float32, [None, len(classes)]),
        }
    for name, (dtype, shape) in outputs.items():
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph.output.append(helper.make_tensor_value_info(name, kind, shape))
    opsets = {each.domain: each.version for each in result.opset_import} | _OPSETS
    result.ClearField("opset_import")
    result.opset_import.extend(map(helper.make_opsetid, opsets, opsets.values()))
    return result
