"""``fastml predict``."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from .._storage.files import load
from .._tables.numbers import NumberReader
from .._tables.sinks import column_with_gaps, open_sink, output_kind
from .._tables.source import Source, listed
from ..kernels._runtime import Array
from .files import check_not_an_input, open_data, with_progress


def _feature_columns(source: Source, model: Any, kept: list[int]) -> list[int]:
    """Match by name or, where the model or the file has no names, by position."""
    if source.is_named and hasattr(model, "feature_names_in_"):
        return source.find(list(model.feature_names_in_))
    width = model.n_features_in_
    columns = [column for column, name in enumerate(source.names) if name.strip()]
    if len(columns) != width:
        columns = [column for column in columns if column not in kept]
    if len(columns) != width:
        raise ValueError(
            f"{source.path} has {len(columns)} columns, but the model takes {width}. "
            f"The {'model' if source.is_named else 'file'} has no column names to match."
        )
    return columns


def _results(model: Any, X: Array, proba: bool) -> list[Array]:
    """Give the columns of the output for some rows."""
    with warnings.catch_warnings():  # the columns have been matched already
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if not proba:
            return list(model.predict(X).reshape(len(X), -1).T)
        shares = model.predict_proba(X)
        if isinstance(shares, list):
            raise ValueError("--proba needs a model with one output.")
        # Only a near tie needs the model's own rule, which saves searching twice.
        labels = model.classes_[shares.argmax(axis=1)]
        tied = (shares > shares.max(axis=1, keepdims=True) - 1e-9).sum(axis=1) > 1
        if tied.any():
            labels[tied] = model.predict(X[tied])
        return [labels, *shares.T]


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
        dtype = np.hstack(model.classes_).astype(str).dtype
    elif dtype.kind in "biu" and arguments.on_bad_row == "null":
        dtype = np.dtype(np.float64)
    return dtype, width if len(example) > 1 else None


def _load_predictor(path: str, proba: bool) -> tuple[Any, bool]:
    """Give the model, and whether it takes missing values."""
    model = load(path)
    final = model[-1] if hasattr(model, "steps") else model
    method, results = ("predict_proba", "probabilities") if proba else ("predict", "predictions")
    if not hasattr(model, method):
        raise ValueError(f"A {type(final).__name__} gives no {results}.")
    return model, get_tags(final).input_tags.allow_nan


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
    model, allows_missing = _load_predictor(arguments.model, proba)
    example = _results(model, np.zeros((1, model.n_features_in_)), proba)
    expected = [*getattr(model, "feature_names_in_", []), *arguments.keep]

    n_rows, n_bad, first_fault = 0, 0, ""
    with open_data(arguments, expected) as source:
        kept = list(dict.fromkeys(source.find(arguments.keep)))
        features = _feature_columns(source, model, kept)
        reader = NumberReader(source, features, arguments.decimal, allows_missing)
        header = _header(source, kept, _result_names(model, len(example), proba))
        with open_sink(output, header, *_npy_layout(model, example, arguments)) as write:
            for batch in with_progress(source, features + kept):
                X, bad = numbers = reader.read(batch)
                if bad.any():
                    first_fault = first_fault or reader.first_fault(batch, numbers)[0]
                    if arguments.on_bad_row == "error":
                        advice = "To leave such rows empty, pass --on-bad-row null."
                        raise ValueError(f"{first_fault}\n{advice}")
                    X = X[~bad]
                values = _results(model, X, proba) if len(X) else example
                copied = batch.columns[len(features) :]
                write(copied + [column_with_gaps(column, bad) for column in values])
                n_rows, n_bad = n_rows + len(bad), n_bad + int(bad.sum())
    if output:
        print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)
    if n_bad:
        count = f"{n_bad:,} of {n_rows:,} rows were bad, and have no prediction"
        print(f"fastml: warning: {count}.\nThe first: {first_fault}", file=sys.stderr)
