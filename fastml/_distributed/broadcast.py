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


def _to_frame(values: Array, index: Any, columns: Any, text: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, text, "prediction")
    return pd.DataFrame(values, index, columns, text)


def _as_in_pandas(partition: Any) -> Any:
    """Undo Dask's own type for text, whose pd.NA scikit-learn's encoders refuse."""
    texts = [name for name, kind in partition.dtypes.items() if isinstance(kind, pd.StringDtype)]
    out = partition.copy(deep=False)
    for name in texts:
        out[name] = pd.Series(partition[name].to_numpy(object, na_value=np.nan), out.index, object)
    return out


def _on_frame(partition: Any, parcel: _Parcel, method: str, empty: Array, *layout: Any) -> Any:
    values = _on_array(_as_in_pandas(partition), parcel, method, empty)
    return _to_frame(values, partition.index, *layout)


def _first_row(X: Any) -> Any:
    if isinstance(X, dd.DataFrame):
        heads = (_as_in_pandas(partition.compute())[:1] for partition in X.partitions)
        return next((head for head in heads if len(head)), X._meta)
    whole_rows = X.rechunk({1: -1})
    blocks = (whole_rows.blocks[i].compute() for i in range(whole_rows.numblocks[0]))
    return next((block[:1] for block in blocks if block.shape[0]), np.zeros((0, X.shape[1])))


def _made_up(model: Any, X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield models with a row of zeros: the whole, and the end of a Pipeline that fits `X`."""
    is_array = isinstance(X, da.Array)
    yield (
        model,
        np.zeros((1, X.shape[1]), X.dtype) if is_array else pd.DataFrame(0.0, [0], X.columns),
    )
    names = getattr(model, "feature_names_in_", None)
    if isinstance(model, Pipeline) and not is_array and np.array_equal(names, X.columns):  # type: ignore[arg-type]
        yield model[-1], np.zeros((1, getattr(model[-1], "n_features_in_", 0)))


def _describe_output(model: Any, X: Any, method: str) -> Array:
    """Check `X` against the model now, by predicting one row; give an empty result."""
    for part, row in _made_up(model, X):  # which computes nothing
        # Zero may be no category, or have no neighbours.
        with suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
            result = getattr(part, method)(row)
            break
    else:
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
        are_text = empty.dtype.kind in "OU" and isinstance(
            np.hstack(getattr(model, "classes_", [0]))[0], str
        )
        text = pd.StringDtype() if are_text else None
        meta = _to_frame(empty, X._meta.index, columns, text)
        lazy = X.map_partitions(_on_frame, parcel, method, empty, columns, text, meta=meta)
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
