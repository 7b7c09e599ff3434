"""Adds a booster to the graph: its trees, and the outputs that follow from their scores."""

from typing import Any

import numpy as np
from onnx import numpy_helper
from sklearn.base import is_classifier

from ..._boosting.base import AdditiveModel
from ...kernels._boosting import LEAF, left_children, tree_bounds
from ...kernels._runtime import Array
from .graph import ML_DOMAIN, TEXT, Block, Graph, Output

_SCORE_DTYPE = np.dtype(np.float32)  # ONNX's trees add in float64, but return only this


def add_booster(
    graph: Graph, booster: Any, additive: AdditiveModel, blocks: list[Block]
) -> list[Output]:
    """Add the booster that reads these columns, and return the graph's outputs."""
    rows = graph.matrix(blocks, np.float64)
    scores = _add_trees(graph, additive, rows.name)
    if is_classifier(booster):
        return _add_classifier_outputs(graph, booster, additive, scores)
    return _add_regressor_outputs(graph, additive, scores)


def _add_trees(graph: Graph, additive: AdditiveModel, rows: str) -> str:
    """Add the baseline and the trees' votes, with thresholds and votes in float64."""
    ensemble = additive.ensemble
    forest = ensemble.forest
    is_leaf = forest.feature == LEAF

    # ONNX names a node by its tree, and by its number within that tree.
    tree_starts = tree_bounds(forest.feature)
    tree_ids = np.repeat(np.arange(len(tree_starts) - 1), np.diff(tree_starts))
    node_ids = np.arange(len(tree_ids)) - tree_starts[tree_ids]
    left_ids = left_children(forest.feature, tree_starts) - tree_starts[tree_ids]

    # A leaf votes for consecutive scores, from its own column on. ONNX lists each vote apart.
    votes_per_leaf = ensemble.values.shape[1]
    voted_columns = ensemble.columns[:, np.newaxis] + np.arange(votes_per_leaf)

    return graph.add(
        "TreeEnsembleRegressor",
        rows,
        domain=ML_DOMAIN,
        n_targets=ensemble.n_outputs,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(is_leaf, 0, forest.feature).tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(forest.threshold.astype(np.float64)),
        nodes_truenodeids=np.where(is_leaf, 0, left_ids).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, left_ids + 1).tolist(),
        nodes_missing_value_tracks_true=forest.missing_left.astype(int).tolist(),
        target_treeids=tree_ids[is_leaf].repeat(votes_per_leaf).tolist(),
        target_nodeids=node_ids[is_leaf].repeat(votes_per_leaf).tolist(),
        target_ids=voted_columns.ravel().tolist(),
        target_weights_as_tensor=numpy_helper.from_array(ensemble.values.ravel()),
        base_values_as_tensor=numpy_helper.from_array(additive.baseline),
    )


def _add_regressor_outputs(graph: Graph, additive: AdditiveModel, scores: str) -> list[Output]:
    """Turn the score into the prediction, by the inverse of the loss's link function."""
    predictions = graph.add("Exp", scores) if additive.link == "log" else scores
    return [Output(graph.named_output(predictions, "prediction"), _SCORE_DTYPE, [None, 1])]


def _add_classifier_outputs(
    graph: Graph, booster: Any, additive: AdditiveModel, scores: str
) -> list[Output]:
    """Turn the scores into a logit for each class, and those into labels and probabilities."""
    to_logits = graph.constant(additive.to_class_scores / booster.temperature_, _SCORE_DTYPE)
    # A class whose rows all had weight 0 gets a probability of 0.
    offsets = graph.constant(np.where(additive.is_trained, 0, -np.inf), _SCORE_DTYPE)
    logits = graph.add("Gemm", scores, to_logits, offsets)

    classes = served_labels(booster.classes_)
    winners = graph.add("ArgMax", logits, axis=1, keepdims=0)
    labels = graph.add("Gather", graph.constant(classes), winners)
    probabilities = graph.add("Softmax", logits)
    return [
        Output(graph.named_output(labels, "label"), classes.dtype, [None]),
        Output(
            graph.named_output(probabilities, "probabilities"), _SCORE_DTYPE, [None, len(classes)]
        ),
    ]


def served_labels(labels: Array) -> Array:
    """Return labels as the graph does: as booleans, floats, int64, or else as text."""
    if labels.dtype.kind not in "bf":
        labels = np.array(labels.tolist())  # which also unboxes numbers that are held as objects
    if labels.dtype.kind in "bif":
        return labels
    return labels.astype(str).astype(TEXT)
