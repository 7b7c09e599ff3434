"""Converts scikit-learn's category encoders into lookup tables.

An encoder treats each column on its own. So each table is filled by asking the encoder what it
makes of every category, and of an unknown one. That covers infrequent, dropped and missing
categories without a rule for each.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from ...kernels._runtime import Array
from .graph import MISSING_TEXT, TEXT, Block, Graph, dtype_of


def convert_lookup_encoder(
    graph: Graph, encoder: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Convert an OrdinalEncoder or a TargetEncoder, which give each category a row of numbers."""
    dtype = dtype_of(output)
    encoded = np.asarray(encoder.transform(_rows_of_every_category(encoder)))
    # A TargetEncoder for several classes makes as many columns of each.
    tables = np.hsplit(encoded, encoder.n_features_in_)
    results = []
    for position, table in enumerate(tables):
        rows = _look_up(graph, encoder, blocks, position, table)
        results.append(Block(graph.add("Flatten", rows), dtype, table.shape[1]))
    return results


def convert_one_hot_encoder(
    graph: Graph, encoder: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Look up which output column is hot, since a table of whole rows would grow quadratically."""
    dtype = dtype_of(output)
    sparse_encoder = deepcopy(encoder).set_params(sparse_output=True)
    sparse_encoder.set_output(transform="default")
    encoded = csc_array(sparse_encoder.transform(_rows_of_every_category(encoder)))
    results = []
    start = 0
    for position in range(encoder.n_features_in_):
        width = _one_hot_width(encoder, position)
        ones = encoded[:, start : start + width].tocoo()
        start += width
        if width == 0:
            continue
        hot_columns = np.full(encoded.shape[0], -1, np.int64)
        hot_columns[ones.row] = ones.col
        hot_column = _look_up(graph, encoder, blocks, position, hot_columns)
        results.append(graph.one_hot(hot_column, width, dtype))
    return results


def _one_hot_width(encoder: Any, position: int) -> int:
    width = len(encoder.categories_[position])
    if hasattr(encoder, "infrequent_categories_"):
        infrequent = encoder.infrequent_categories_[position]
        if infrequent is not None:
            width -= len(infrequent) - 1  # they share one column
    if encoder.drop_idx_ is not None and encoder.drop_idx_[position] is not None:
        width -= 1
    return width


def _accepts_unknown(encoder: Any) -> bool:
    return getattr(encoder, "handle_unknown", "ignore") != "error"


def _rows_of_every_category(encoder: Any) -> Array:
    """Make rows in which each column lists its categories, and then an unknown one if it may."""
    n_rows = max(len(categories) for categories in encoder.categories_) + 1
    rows = np.empty((n_rows, encoder.n_features_in_), object)
    for position, categories in enumerate(encoder.categories_):
        rows[:, position] = (
            _unknown_among(categories) if _accepts_unknown(encoder) else categories[0]
        )
        rows[: len(categories), position] = categories
    return rows


def _unknown_among(categories: Array) -> Any:
    """Make up a value of the categories' type that is none of them."""
    known = set(categories.tolist())
    candidates: list[Any] = [-1.0 - number for number in range(len(known) + 1)]
    if any(isinstance(category, str) for category in known):
        candidates = [str(candidate) for candidate in candidates]
    return next(candidate for candidate in candidates if candidate not in known)


def _look_up(graph: Graph, encoder: Any, blocks: list[Block], position: int, table: Array) -> str:
    """Look one column up in a table that has a row for each of `_rows_of_every_category`."""
    (column,) = graph.select(blocks, [position])
    categories = encoder.categories_[position]
    keys, table_rows = _served_keys(column, categories)
    if keys.tolist().count(MISSING_TEXT) > 1:
        raise ValueError(
            f"its column {position} has both missing values and the category {MISSING_TEXT!r}, "
            "which is how the graph spells a missing value. Rename that category, and fit again."
        )
    if _accepts_unknown(encoder):
        table_rows.append(len(categories))
    # Otherwise an unknown category points past the table, so the graph fails as `transform` does.
    key_positions = graph.position_among(column, keys)
    constant = graph.constant(table[table_rows])
    return graph.add("Gather", constant, key_positions, hint="fails_on_an_unknown_category")


def _served_keys(column: Block, categories: Array) -> tuple[Array, list[int]]:
    """Return the categories as the graph's input spells them, and their positions."""
    keys = []
    positions = []
    for position, category in enumerate(categories.tolist()):
        if not pd.isna(category):
            keys.append(str(category) if column.dtype == TEXT else category)
        elif str(category) == str(column.missing_value):
            keys.append(MISSING_TEXT if column.dtype == TEXT else np.nan)
        else:
            continue  # None in a column whose missing cells are NaN, or the other way round
        positions.append(position)
    return np.array(keys, TEXT if column.dtype == TEXT else None), positions
