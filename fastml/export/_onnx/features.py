"""Converts transformers that derive new columns, for which skl2onnx has no exact float64 form."""

from typing import Any

import numpy as np

from .graph import Block, Graph, dtype_of


def convert_polynomial_features(
    graph: Graph, step: Any, blocks: list[Block], output: Any
) -> list[Block]:
    """Multiply each term's factors from its last column to its first, as scikit-learn does."""
    rows = graph.matrix(blocks, dtype_of(output))
    # Terms of a lower degree are padded with a column of ones, which is appended to the rows.
    pads = graph.constant([0, 0, 0, 1], np.int64)
    padded = graph.add("Pad", rows.name, pads, graph.constant(1, rows.dtype))
    degree = max(step.powers_.sum(axis=1).max(), 1)
    factors = np.full((degree, len(step.powers_)), rows.width, np.int64)
    for term, powers in enumerate(step.powers_):
        factors[: powers.sum(), term] = np.repeat(np.arange(rows.width), powers)[::-1]

    product = graph.add("Gather", padded, graph.constant(factors[0]), axis=1)
    for columns in factors[1:]:
        factor = graph.add("Gather", padded, graph.constant(columns), axis=1)
        product = graph.add("Mul", product, factor)
    return [Block(product, rows.dtype, len(step.powers_))]


def convert_binarizer(graph: Graph, step: Any, blocks: list[Block], output: Any) -> list[Block]:
    """Give 1 to the values above the threshold, and 0 to the rest."""
    dtype = dtype_of(output)
    rows = graph.matrix(blocks, dtype if dtype.kind == "f" else np.float64)
    is_above = graph.add("Greater", rows.name, graph.constant(step.threshold, rows.dtype))
    return [rows._replace(name=graph.cast(is_above, rows.dtype))]


def convert_discretizer(graph: Graph, step: Any, blocks: list[Block], output: Any) -> list[Block]:
    """Convert a KBinsDiscretizer. A value's bin is the number of inner edges at or below it."""
    dtype = dtype_of(output)
    rows = graph.matrix(blocks, dtype)
    results = []
    for position, edges in enumerate(step.bin_edges_):
        column = graph.matrix(graph.select([rows], [position]), np.float64)
        lower_edges = graph.constant([-np.inf, *edges[1:-1]], np.float64)
        is_reached = graph.cast(graph.add("GreaterOrEqual", column.name, lower_edges), np.int64)
        n_reached = graph.add("ReduceSum", is_reached, graph.constant([1], np.int64))
        bins = graph.add("Sub", n_reached, graph.constant(1, np.int64))
        if step.encode == "ordinal":
            results.append(Block(graph.cast(bins, dtype), dtype, 1))
        else:
            results.append(graph.one_hot(bins, len(edges) - 1, dtype))
    return results
