"""Sends one fitted model to every worker, and maps it over the chunks of a collection."""

import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..kernels._runtime import Array, one_thread


class _PickledModel:
    """A model that each worker process unpickles once, however many tasks use it.

    It is a node of the task graph, so Dask can send it again if a worker is lost. Scattered data
    would be lost with the worker.
    """

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._lock = threading.Lock()
        self._model = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _PickledModel, (self._pickled,)

    def load(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = cloudpickle.loads(self._pickled)
            return self._model


class _ProbabilityFrame(dd.DataFrame):
    """A frame whose columns are named by class labels, which Parquet takes only as text."""

    def to_parquet(self, path: Any, **options: Any) -> Any:
        return self.rename(columns=str).to_parquet(path, **options)


def describe_input(X: Any) -> str:
    """Name the type of an argument, for an error message."""
    kind = f"{type(X).__module__.partition('.')[0]}.{type(X).__name__}"
    return f"a {X.ndim}D {kind}" if hasattr(X, "ndim") else f"a {kind}"


def _predict_block(block: Any, model: _PickledModel, method: str, empty_result: Array) -> Array:
    if block.shape[0] == 0:  # estimators refuse an input with no rows
        return empty_result
    with one_thread():  # a worker already runs a task on each of its cores
        return np.asarray(getattr(model.load(), method)(block))


def _with_object_text(partition: Any) -> Any:
    """Turn Dask's string columns back into objects, since scikit-learn's encoders refuse pd.NA."""
    converted = partition.copy(deep=False)
    for name, dtype in partition.dtypes.items():
        if isinstance(dtype, pd.StringDtype):
            values = partition[name].to_numpy(object, na_value=np.nan)
            converted[name] = pd.Series(values, index=partition.index, dtype=object)
    return converted


def _to_pandas(values: Array, index: Any, columns: list[Any] | None, dtype: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index=index, dtype=dtype, name="prediction")
    return pd.DataFrame(values, index=index, columns=columns, dtype=dtype)


def _predict_partition(
    partition: Any,
    model: _PickledModel,
    method: str,
    empty_result: Array,
    columns: list[Any] | None,
    dtype: Any,
) -> Any:
    values = _predict_block(_with_object_text(partition), model, method, empty_result)
    return _to_pandas(values, partition.index, columns, dtype)


def _first_row(X: Any) -> Any:
    """Compute chunks until one has a row. If none has, give an empty table."""
    if isinstance(X, dd.DataFrame):
        chunks = (_with_object_text(partition.compute()) for partition in X.partitions)
        empty = X._meta
    else:
        whole_rows = X.rechunk({1: -1})
        chunks = (whole_rows.blocks[i].compute() for i in range(whole_rows.numblocks[0]))
        empty = np.zeros((0, X.shape[1]))
    for chunk in chunks:
        if chunk.shape[0] > 0:
            return chunk[:1]
    return empty


def _made_up_rows(model: Any, X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield an estimator and a made-up row whose prediction is shaped like the model's on `X`."""
    if isinstance(X, da.Array):
        yield model, np.zeros((1, X.shape[1]), X.dtype)
        return
    yield model, pd.DataFrame(0.0, index=[0], columns=X.columns)
    # Zero is no text and no date, but a missing value can stand for either.
    yield model, pd.DataFrame(np.nan, index=[0], columns=X.columns)
    # An encoder may refuse both. If the columns are the right ones, the last step alone will do.
    fitted_names = getattr(model, "feature_names_in_", [])
    if isinstance(model, Pipeline) and np.array_equal(fitted_names, X.columns):
        last_step = model[-1]
        yield last_step, np.zeros((1, getattr(last_step, "n_features_in_", 0)))


def _predict_one_row(model: Any, X: Any, method: str) -> Any:
    """Predict a made-up row, which keeps `X` lazy, or failing that the first row of `X`."""
    for estimator, row in _made_up_rows(model, X):
        # Zero may be an unknown category, or have no neighbours within a radius.
        with suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
            return getattr(estimator, method)(row)
    return getattr(model, method)(_first_row(X))


def _empty_result(model: Any, X: Any, method: str) -> Array:
    """Give a result with no rows, from which Dask learns the dtype and the columns.

    This also raises the model's own error at once, if `X` has the wrong columns.
    """
    result = _predict_one_row(model, X, method)
    if isinstance(result, list):
        raise ValueError(
            f"The model has several outputs, so {method} gives {len(result)} arrays, and a Dask "
            "collection holds only one. Use predict, or fit a model for each output."
        )
    return np.asarray(result)[:0]


def _map_over_array(X: Any, pickled: Any, method: str, empty_result: Array) -> Any:
    # The axes are named r for rows, f for features and o for outputs.
    if empty_result.ndim == 1:
        result_axes = "r"
        new_axes = {}
    else:
        result_axes = "ro"
        new_axes = {"o": empty_result.shape[1]}
    return da.blockwise(
        _predict_block,
        result_axes,
        *(X, "rf"),
        *(pickled, None),
        method=method,
        empty_result=empty_result,
        new_axes=new_axes,
        concatenate=True,  # a task gets whole rows, even if the features are chunked
        meta=empty_result,
    )


def _map_over_frame(X: Any, model: Any, pickled: Any, method: str, empty_result: Array) -> Any:
    columns = list(model.classes_) if method == "predict_proba" else None
    dtype = None
    if empty_result.dtype.kind in "OU" and hasattr(model, "classes_"):
        first_label = np.hstack(model.classes_)[0]  # several outputs have a list of arrays
        if isinstance(first_label, str):
            dtype = pd.StringDtype()  # Parquet cannot tell the type of an empty object column
    meta = _to_pandas(empty_result, X._meta.index, columns, dtype)
    result = X.map_partitions(
        _predict_partition, pickled, method, empty_result, columns, dtype, meta=meta
    )
    return result if columns is None else _ProbabilityFrame(result.expr)


def _map_method(model: Any, X: Any, method: str) -> Any:
    """Call a method of the model lazily on each chunk of `X`."""
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise TypeError(
            f"X must be a 2D Dask array or a Dask dataframe, got {describe_input(X)}. For data "
            f"in memory, call model.{method}(X)."
        )
    check_is_fitted(model)
    empty_result = _empty_result(model, X, method)
    key = f"fastml-model-{uuid.uuid4().hex}"
    pickled = dask.delayed(_PickledModel)(cloudpickle.dumps(model), dask_key_name=key)
    if isinstance(X, dd.DataFrame):
        return _map_over_frame(X, model, pickled, method, empty_result)
    return _map_over_array(X, pickled, method, empty_result)


def predict(model: Any, X: Any) -> Any:
    """Predict lazily, chunk by chunk. Each worker receives the model once.

    Parameters
    ----------
    model : fitted estimator
    X : Dask array or dataframe of shape (n_rows, n_features)

    Returns
    -------
    Dask array, or a Dask series or dataframe with the index of `X`
    """
    return _map_method(model, X, "predict")


def predict_proba(model: Any, X: Any) -> Any:
    """Give class probabilities lazily, chunk by chunk. Each worker receives the model once.

    Parameters
    ----------
    model : fitted classifier
    X : Dask array or dataframe of shape (n_rows, n_features)

    Returns
    -------
    Dask array, or a Dask dataframe with the index of `X` and a column for each class
    """
    return _map_method(model, X, "predict_proba")
