"""Converts the step by which gradient boosting makes features of categories and dates."""

from typing import Any

import numpy as np

from ..._boosting.base import additive_model
from ..._boosting.frames.columns import CategoryColumn, DateColumn
from ...kernels._runtime import Array
from .calendar import add_calendar_parts
from .graph import MISSING_TEXT, TEXT, Block, Graph

_FEATURE_DTYPE = np.dtype(np.float64)


class FrameStep:
    """A booster's own step, in the form of a transformer, so that it is checked like any other."""

    def __init__(self, booster: Any) -> None:
        additive = additive_model(booster)
        assert additive.encoder is not None
        self.columns = additive.encoder.columns
        self.transform = additive.features_of
        names = getattr(booster, "feature_names_in_", range(len(self.columns)))
        for name, column in zip(names, self.columns, strict=True):
            if isinstance(column, CategoryColumn):
                _check_levels(name, column.levels)


def _check_levels(name: Any, levels: list[Any]) -> None:
    """Refuse levels that no input of a graph could tell apart."""
    found = f"Cannot export to ONNX: column {name!r} has"
    types = {type(level) for level in levels}
    if not (types <= {str} or types <= {bool, int, float}):
        type_names = " and ".join(sorted(each.__name__ for each in types))
        raise ValueError(f"{found} categories of {type_names}. Convert it to text, and fit again.")
    if MISSING_TEXT in levels:
        raise ValueError(
            f"{found} the category {MISSING_TEXT!r}, which is how the graph spells a missing "
            "value. Rename it or make it missing, and fit again."
        )


def convert_frame_step(
    graph: Graph, step: FrameStep, blocks: list[Block], output: Any
) -> list[Block]:
    """Add the features of each column."""
    features = []
    for position, column in enumerate(step.columns):
        (block,) = graph.select(blocks, [position])
        if isinstance(column, CategoryColumn):
            features.append(_add_category_features(graph, column, block))
            continue
        numbers = graph.matrix([block], _FEATURE_DTYPE)
        features.append(numbers)
        if isinstance(column, DateColumn) and column.parts:
            parts = add_calendar_parts(graph, numbers.name, column.time_zone)
            features += [Block(parts[name], _FEATURE_DTYPE, 1) for name in column.parts]
    return features


def _add_category_features(graph: Graph, column: CategoryColumn, block: Block) -> Block:
    """Look a column up in its table, whose last two rows are for missing and unseen values."""
    keys: Array
    table = column.table
    if block.dtype == TEXT:
        keys = np.array([*map(str, column.levels), MISSING_TEXT], TEXT)
    elif block.dtype.kind == "f":
        keys = np.array([*column.levels, np.nan])
    else:  # an integer is never missing
        keys = np.array(column.levels)
        table = np.delete(table, len(keys), axis=0)
    codes = graph.position_among(block, keys)
    rows = graph.add("Gather", graph.constant(table, _FEATURE_DTYPE), codes)
    return Block(graph.add("Flatten", rows), _FEATURE_DTYPE, table.shape[1])
