"""``fastml predict`` and ``fastml score``, which stream a table through a saved model."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from .._tables.arrays import Cells
from .._tables.labels import as_model_spells
from .._tables.messages import counted, listed
from .._tables.reader import Rows
from .._tables.sinks import NpyLayout, open_sink, output_format
from .._tables.source import Source
from ..kernels._runtime import Array
from .files import check_not_an_input
from .saved import SavedModel
from .scores import open_scores


def predict(arguments: Namespace) -> None:
    """Write a prediction for each row of a table."""
    output = arguments.output
    with_proba = arguments.proba
    check_not_an_input(output, arguments.data, arguments.model)
    if output_format(output) == ".npy" and arguments.keep:
        raise ValueError("An npy file has no named columns for --keep. Write CSV or Parquet.")
    saved = SavedModel(arguments, "predict_proba" if with_proba else "predict")
    templates = saved.result_templates(with_proba)
    result_names = _result_names(saved.model, len(templates), with_proba)
    npy_layout = _npy_layout(saved.model, templates, arguments)

    n_rows = 0
    with saved.open_data(arguments.keep) as source:
        kept = list(dict.fromkeys(source.find(arguments.keep)))
        kept_names = _kept_names(source, kept, result_names)
        with open_sink(output, kept_names + result_names, npy_layout) as write:
            for rows in saved.read_rows(source, kept, target=None):
                if len(rows.is_bad):  # a batch may have held only a row of totals
                    write(rows.extra_columns + _result_columns(saved, rows, templates, with_proba))
                    n_rows += len(rows.is_bad)
    if output:
        print(f"Wrote {counted(n_rows, 'row')} to {output}", file=sys.stderr)


def score(arguments: Namespace) -> None:
    """Print how well a model predicts the target of a table."""
    saved = SavedModel(arguments, "predict")
    model = saved.model
    target = saved.target_column(arguments.target)
    with_proba = hasattr(model, "predict_proba")

    n_rows = 0
    with saved.open_data([target.name]) as source, open_scores(model) as scores:
        for rows in saved.read_rows(source, source.find([target.name]), target):
            if not len(rows.X):
                continue
            truth = as_model_spells(rows.y, model.classes_) if target.categories else rows.y
            scores.add(truth, *saved.results(rows.X, with_proba))
            n_rows += len(rows.X)
        if not n_rows:
            raise ValueError(
                f"Every row of {source.path} is bad. To see why, leave out --on-bad-row."
            )
        print(f"Scored {n_rows:,} rows.\n{scores.report()}")


def _kept_names(source: Source, kept: list[int], result_names: list[str]) -> list[str]:
    """Name the columns that are copied to the output. A row index is called 0."""
    names = [source.names[column].strip() or "0" for column in kept]
    clashes = [name for name in names if name in result_names]
    if clashes:
        raise ValueError(
            f"Cannot keep {listed(clashes)}, since the output has a column of that name. "
            f"Rename it in {source.path}."
        )
    return names


def _result_columns(
    saved: SavedModel, rows: Rows, templates: list[Array], with_proba: bool
) -> list[Cells]:
    results = saved.results(rows.X, with_proba) if len(rows.X) else templates
    return [
        _with_nulls(values, rows.is_bad, template)
        for values, template in zip(results, templates, strict=True)
    ]


def _result_names(model: Any, n_results: int, with_proba: bool) -> list[str]:
    if with_proba:
        return ["prediction", *(f"proba_{label}" for label in model.classes_)]
    if n_results > 1:
        return [f"prediction_{output}" for output in range(n_results)]
    return ["prediction"]


def _npy_layout(model: Any, templates: list[Array], arguments: Namespace) -> NpyLayout:
    dtype = templates[-1].dtype
    if dtype.kind in "OU":  # wide enough for every label
        outlier_labels = getattr(model, "outlier_label_", None) or []
        dtype = np.hstack([*model.classes_, *outlier_labels]).astype(str).dtype
    elif dtype.kind in "biu" and arguments.on_bad_row == "null":  # a bad row needs NaN
        dtype = np.dtype(np.float64)

    if arguments.proba:  # the probabilities, without the labels
        return NpyLayout(dtype, len(templates) - 1)
    return NpyLayout(dtype, len(templates) if len(templates) > 1 else None)


def _with_nulls(values: Array, is_bad: Array, template: Array) -> Cells:
    """Spread the good rows' results over all the rows, with null for each bad one."""
    # Left to itself, Arrow would give each batch of decimals a precision of its own.
    arrow_type = pa.infer_type(template) if template.dtype == object else None
    cells = pa.array(values, arrow_type)
    if is_bad.any():
        cells = cells.take(pa.array(np.cumsum(~is_bad) - 1, mask=is_bad))
    return cells
