"""``fastml predict``."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from .._tables.numbers import NumberReader
from .._tables.sinks import column_with_gaps, open_sink, output_kind
from .._tables.source import Source, listed
from ..kernels._runtime import Array
from .files import check_not_an_input, open_data
from .saved import BadRows, SavedModel


def _results(saved: SavedModel, X: Any, proba: bool) -> list[Array]:
    """Give the columns of the output for some rows."""
    if not proba:
        return list(np.reshape(saved.ask("predict", X), (len(X), -1)).T)
    shares = saved.ask("predict_proba", X)
    if isinstance(shares, list):
        raise ValueError("--proba needs a model with one output.")
    # Our models need their own rule only for a near tie, which saves searching twice.
    labels = saved.model.classes_[shares.argmax(axis=1)]
    is_open = (shares > shares.max(axis=1, keepdims=True) - 1e-9).sum(axis=1) != 1
    is_open |= not saved.follows_its_probabilities
    if is_open.any():
        labels[is_open] = saved.ask("predict", X[is_open])
    return [labels, *shares.T]


def _example_results(saved: SavedModel, proba: bool) -> list[Array]:
    """Give columns of the right types, before any row has been read."""
    classes = getattr(saved.model, "classes_", None)
    if isinstance(classes, np.ndarray):  # a radius classifier might refuse a made-up row
        return [classes[:1], *np.zeros((len(classes) * proba, 1))]
    with warnings.catch_warnings(action="ignore"):
        return _results(saved, saved.example(), proba)


def _result_names(model: Any, n_results: int, proba: bool) -> list[str]:
    if proba:
        return ["prediction", *(f"proba_{label}" for label in model.classes_)]
    return [f"prediction_{i}" for i in range(n_results)] if n_results > 1 else ["prediction"]


def _npy_layout(
    model: Any, example: list[Array], arguments: Namespace
) -> tuple[np.dtype[Any], int | None]:
    """Give the type and the width of an npy output. Only floats and text can be empty."""
    dtype, width = example[-1].dtype, len(example) - arguments.proba
    if dtype.kind in "OU":
        outliers = getattr(model, "outlier_label_", None) or []
        dtype = np.hstack([*model.classes_, *outliers]).astype(str).dtype
    elif dtype.kind in "biu" and arguments.on_bad_row == "null":
        dtype = np.dtype(np.float64)
    return dtype, width if len(example) > 1 else None


def _header(source: Source, kept: list[int], results: list[str]) -> list[str]:
    names = [source.names[column].strip() for column in kept]
    if clashes := [name for name in names if name in results]:
        raise ValueError(f"Cannot keep {listed(clashes)}: the output has a column of that name.")
    return names + results


def predict(arguments: Namespace) -> None:
    """Stream a table through a saved model."""
    output, proba = arguments.output, arguments.proba
    check_not_an_input(output, arguments.data, arguments.model)
    if output_kind(output) == ".npy" and arguments.keep:
        raise ValueError("An npy file has no named columns for --keep. Write CSV or Parquet.")
    saved = SavedModel(arguments, "predict_proba" if proba else "predict")
    example = _example_results(saved, proba)
    advice = "To leave such rows empty, pass --on-bad-row null."
    bad_rows = BadRows(arguments.on_bad_row == "error", advice)
    with open_data(arguments, arguments.keep, saved.names) as source:
        kept = list(dict.fromkeys(source.find(arguments.keep)))
        header = _header(source, kept, _result_names(saved.model, len(example), proba))
        with open_sink(output, header, *_npy_layout(saved.model, example, arguments)) as write:
            for inputs, batch in saved.stream(
                source, kept, NumberReader(source, arguments.decimal)
            ):
                X = bad_rows.without(inputs)
                values = _results(saved, X, proba) if len(X) else example
                write(batch.columns + [column_with_gaps(each, inputs.is_bad) for each in values])
    if output:
        print(f"Wrote {bad_rows.n_rows:,} rows to {output}", file=sys.stderr)
    bad_rows.report("have no prediction")
