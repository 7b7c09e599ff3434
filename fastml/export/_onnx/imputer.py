"""Converts scikit-learn's SimpleImputer, for numbers and for text."""

from typing import Any

import numpy as np
import pandas as pd

from ..._sklearn import fitted_dtype, missing_mask
from ...kernels._runtime import Array
from .graph import MISSING_TEXT, TEXT, Block, Graph, dtype_of


def convert_imputer(graph: Graph, imputer: Any, blocks: list[Block], output: Any) -> list[Block]:
    """Fill the missing cells, drop the columns that were empty, and add the indicators."""
    dtype = dtype_of(output)
    holds_objects = dtype == np.dtype(object)  # then each column keeps its own type
    if not holds_objects:
        blocks = [graph.matrix(blocks, dtype)]

    fill_values = imputer.statistics_.astype(fitted_dtype(imputer))
    ends = np.cumsum([block.width for block in blocks])
    masks = []
    filled = []
    for block, values in zip(blocks, np.split(fill_values, ends[:-1]), strict=True):
        mask = _find_missing(graph, block, imputer.missing_values)
        masks.append(Block(mask, np.dtype(bool), block.width))
        filled.append(_fill(graph, block, mask, values))

    if not imputer.keep_empty_features:
        was_empty = missing_mask(imputer.statistics_, np.nan)
        filled = graph.select(filled, np.flatnonzero(~was_empty))
    if imputer.add_indicator and len(imputer.indicator_.features_):
        indicators = graph.select(masks, imputer.indicator_.features_)
        filled.append(graph.matrix(indicators, np.int64 if holds_objects else dtype))
    return filled


def _find_missing(graph: Graph, block: Block, missing_values: Any) -> str:
    """Return a tensor that is true in the cells that the imputer fills."""
    # An imputer that looks for NaN leaves None alone, and the other way round.
    fills_absent_cells = missing_mask(np.array([block.missing_value], object), missing_values)[0]
    is_literal = not pd.isna(missing_values)
    if block.dtype == TEXT:
        if fills_absent_cells or isinstance(missing_values, str):
            word = MISSING_TEXT if fills_absent_cells else missing_values
            position = graph.position_among(block, np.array([word], object))
            return graph.add("Equal", position, graph.constant(0, np.int64))
    elif fills_absent_cells:
        return graph.add("IsNaN", graph.matrix([block], np.float64).name)
    elif is_literal and not isinstance(missing_values, str):
        numbers = graph.matrix([block], block.dtype if block.dtype.kind == "f" else np.float64)
        return graph.add("Equal", numbers.name, graph.constant(missing_values, numbers.dtype))
    zeros = graph.add("ConstantOfShape", graph.add("Shape", block.name))
    return graph.cast(zeros, bool)


def _fill(graph: Graph, block: Block, mask: str, values: Array) -> Block:
    if block.dtype == TEXT:
        constant = graph.constant([str(value) for value in values], TEXT)
    elif any(isinstance(value, str) for value in values):
        return block  # A word among numbers is an unknown category to an encoder, and so is NaN.
    else:
        constant = graph.constant(values.astype(block.dtype))
    return block._replace(name=graph.add("Where", mask, constant, block.name))
