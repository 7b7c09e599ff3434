"""Converts scikit-learn's scalers, so that each result has the same bits as scikit-learn's.

Whole numbers and short decimals often lie exactly on a tree's threshold, so an error in the last
bit would send them down the other branch. Each converter therefore does the same operations as
`transform`, in the same order and precision.
"""

from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse

from ...kernels._runtime import Array
from .graph import Block, Graph, dtype_of

_SKLEARN_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


def convert_standard_scaler(
    graph: Graph, scaler: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Subtract the mean, and divide by the standard deviation."""
    rows = graph.matrix(blocks, dtype_of(output))
    # Since version 1.8, the statistics are first rounded to the dtype of dense rows.
    is_rounded = _SKLEARN_VERSION >= (1, 8) and not issparse(output)
    statistics_dtype = rows.dtype if is_rounded else None
    if scaler.with_mean:
        rows = _apply(graph, "Sub", rows, np.asarray(scaler.mean_, statistics_dtype))
    if scaler.with_std:
        rows = _divide(graph, rows, np.asarray(scaler.scale_, statistics_dtype), issparse(output))
    return [rows]


def convert_robust_scaler(
    graph: Graph, scaler: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Subtract the median, and divide by the range between two quantiles."""
    rows = graph.matrix(blocks, dtype_of(output))
    if scaler.with_centering and not issparse(output):
        rows = _apply(graph, "Sub", rows, scaler.center_)
    if scaler.with_scaling:
        rows = _divide(graph, rows, scaler.scale_, issparse(output))
    return [rows]


def convert_min_max_scaler(
    graph: Graph, scaler: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Map each column's range onto `feature_range`."""
    rows = graph.matrix(blocks, dtype_of(output))
    rows = _apply(graph, "Mul", rows, scaler.scale_)
    rows = _apply(graph, "Add", rows, scaler.min_)
    if scaler.clip:
        rows = _clip(graph, rows, *scaler.feature_range)
    return [rows]


def convert_max_abs_scaler(
    graph: Graph, scaler: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Divide by each column's largest magnitude."""
    rows = graph.matrix(blocks, dtype_of(output))
    rows = _divide(graph, rows, scaler.scale_, issparse(output))
    if getattr(scaler, "clip", False):  # older versions have no such parameter
        rows = _clip(graph, rows, -1, 1)
    return [rows]


def multiply(graph: Graph, blocks: list[Block], example: Any, weight: float) -> list[Block]:
    """Apply one of a ColumnTransformer's `transformer_weights` to the output of a branch."""
    rows = graph.matrix(blocks, dtype_of(example * weight))
    return [_apply(graph, "Mul", rows, np.asarray(weight, rows.dtype))]


def _apply(graph: Graph, operator: str, rows: Block, operand: Array) -> Block:
    """Do as NumPy's operators do in place: compute in the wider dtype, then round to the rows'."""
    wide = graph.matrix([rows], np.result_type(rows.dtype, operand.dtype))
    result = graph.add(operator, wide.name, graph.constant(operand, wide.dtype))
    return graph.matrix([wide._replace(name=result)], rows.dtype)


def _divide(graph: Graph, rows: Block, scale: Array, is_sparse: bool) -> Block:
    if is_sparse:  # scikit-learn multiplies these by the reciprocal, which rounds differently
        return _apply(graph, "Mul", rows, 1 / scale)
    return _apply(graph, "Div", rows, scale)


def _clip(graph: Graph, rows: Block, lowest: float, highest: float) -> Block:
    """Clip by comparisons, which leave NaN as it is."""
    name = rows.name
    for comparison, limit in (("Less", lowest), ("Greater", highest)):
        constant = graph.constant(limit, rows.dtype)
        name = graph.add("Where", graph.add(comparison, name, constant), constant, name)
    return rows._replace(name=name)
