"""``fastml predict``."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np

from .._tables.sinks import column_with_gaps, open_sink, output_kind
from .._tables.source import listed
from ..kernels._runtime import Array
from .files import check_not_an_input
from .saved import SavedModel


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


def predict(arguments: Namespace) -> None:
    """Stream a table through a saved model."""
    output, proba = arguments.output, arguments.proba
    check_not_an_input(output, arguments.data, arguments.model)
    if output_kind(output) == ".npy" and arguments.keep:
        raise ValueError("An npy file has no named columns for --keep. Write CSV or Parquet.")
    saved = SavedModel(arguments, "predict_proba" if proba else "predict")
    example, n_rows = saved.example(proba), 0
    results = _result_names(saved.model, len(example), proba)
    with saved.open(arguments.keep) as source:
        kept = list(dict.fromkeys(source.find(arguments.keep)))
        names = [source.names[column].strip() or "0" for column in kept]
        if clashes := [name for name in names if name in results]:
            raise ValueError(f"Cannot keep {listed(clashes)}: the output has such a column.")
        layout = _npy_layout(saved.model, example, arguments)
        with open_sink(output, names + results, *layout) as write:
            for X, _, is_bad, others in saved.stream(source, kept, None):
                values = zip(saved.results(X, proba) if len(X) else example, example, strict=True)
                write(others + [column_with_gaps(each, is_bad, every) for each, every in values])
                n_rows += len(is_bad)
    if output:
        print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)
