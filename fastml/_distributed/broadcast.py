"""Sends one fitted model to every worker, and maps it over the chunks of a collection."""

import threading
import uuid
import warnings
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..kernels._runtime import Array, one_thread


class _Parcel:
    """A pickled model, which each process that receives it opens once.

    It travels inside the task graph: scattered data would be lost with its worker.
    """

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._lock, self._model = pickled, threading.Lock(), None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled,)

    def open(self) -> Any:
        with self._lock:
            if self._model is None:
                self._model = cloudpickle.loads(self._pickled)
            return self._model


class _Shares(dd.DataFrame):
    """Has a column for each class, named by its label. Parquet takes only text for names."""

    def to_parquet(self, path: Any, **options: Any) -> Any:
        return self.rename(columns=str).to_parquet(path, **options)


def _on_array(block: Any, parcel: _Parcel, method: str, empty: Array) -> Array:
    if block.shape[0] == 0:
        return empty
    with one_thread():  # a worker already runs a task on each of its cores
        return np.asarray(getattr(parcel.open(), method)(block))


def _to_frame(values: Array, index: Any, columns: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, object if values.dtype.kind in "OU" else None, "prediction")
    return pd.DataFrame(values, index, columns)


def _on_frame(partition: Any, parcel: _Parcel, method: str, empty: Array, columns: Any) -> Any:
    return _to_frame(_on_array(partition, parcel, method, empty), partition.index, columns)


def _first_row(X: Any) -> Any:
    if isinstance(X, dd.DataFrame):
        return X.head(1, npartitions=-1)
    whole_rows = X.rechunk({1: -1})
    blocks = (whole_rows.blocks[i].compute() for i in range(whole_rows.numblocks[0]))
    return next((block[:1] for block in blocks if block.shape[0]), np.zeros((0, X.shape[1])))


def _describe_output(model: Any, X: Any, method: str) -> Array:
    """Check `X` against the model now, by predicting one row; give an empty result."""
    is_array = isinstance(X, da.Array)
    made_up = np.zeros((1, X.shape[1]), X.dtype) if is_array else pd.DataFrame(0.0, [0], X.columns)
    try:  # which computes nothing
        with warnings.catch_warnings(action="ignore"):
            result = getattr(model, method)(made_up)
    except (TypeError, ValueError):  # zero may be no category, or have no neighbours
        result = getattr(model, method)(_first_row(X))
    if isinstance(result, list):
        raise ValueError("predict_proba of a model with several outputs does not fit in one array.")
    return np.asarray(result)[:0]


def _map(model: Any, X: Any, method: str) -> Any:
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise TypeError("X must be a 2D Dask array or a Dask dataframe.")
    check_is_fitted(model)
    empty = _describe_output(model, X, method)
    name = f"fastml-model-{uuid.uuid4().hex}"
    parcel = dask.delayed(_Parcel)(cloudpickle.dumps(model), dask_key_name=name)
    if isinstance(X, dd.DataFrame):
        columns = list(model.classes_) if method == "predict_proba" else None
        meta = _to_frame(empty, X._meta.index, columns)
        lazy = X.map_partitions(_on_frame, parcel, method, empty, columns, meta=meta)
        return lazy if columns is None else _Shares(lazy.expr)
    return da.blockwise(
        _on_array,
        "io"[: empty.ndim],
        X,
        "ij",
        parcel,
        None,
        method=method,
        empty=empty,
        new_axes=dict(zip("o", empty.shape[1:], strict=False)),
        concatenate=True,
        meta=empty,
    )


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
    return _map(model, X, "predict")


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
    return _map(model, X, "predict_proba")
