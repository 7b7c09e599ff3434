"""Turns a fitted model into JSON values and a list of arrays.

None, booleans, finite numbers, strings and lists stand for themselves. Any other value becomes an
object with one key, which names its kind. docs/saving.md lists the kinds.
"""

import datetime
import inspect
import math
from decimal import Decimal
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline

from .._base import FORMAT_VERSION
from .._neighbors.base import NeighborsBase, stored_state
from .._sklearn import output_container
from ..kernels import Index
from ..kernels._runtime import Array, stacked
from .arrays import RowBlocks
from .catalog import (
    FASTML_MODELS,
    FUNCTIONS_BY_NAME,
    OPTIONAL_ATTRIBUTES,
    SPLITTERS_BY_NAME,
    cannot_store,
    required_attributes,
)
from .decoder import Decoder
from .index import state_of_index
from .parts import PARTS, TRANSFORMERS


class Encoder:
    """Describes values in JSON. It sets their arrays aside in `arrays`, and refers to them."""

    def __init__(self) -> None:
        self.arrays: list[Array | RowBlocks] = []

    def encode(self, value: Any) -> Any:
        """Return a value that the json module can write."""
        value = _as_python_scalar(value)
        if _is_json_scalar(value):
            return value
        # Types are matched exactly, since a subclass would come back as its base class.
        if type(value) is Index:
            return {"index": self._fields(state_of_index(value))}
        if type(value) is list:
            return [self.encode(item) for item in value]
        for encode_family in (_encode_as_text, self._container, self._array, self._sklearn_object):
            encoded = encode_family(value)
            if encoded is not None:
                return encoded
        raise cannot_store(value)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in fields.items()}

    def _container(self, value: Any) -> dict[str, Any] | None:
        """Encode a tuple, a range or a dict. Return None for anything else."""
        if type(value) is tuple:
            return {"tuple": self.encode(list(value))}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if type(value) is not dict:
            return None
        if all(isinstance(key, str) for key in value):
            return {"dict": self._fields(value)}
        return {"pairs": self.encode([list(pair) for pair in value.items()])}

    def _array(self, value: Any) -> dict[str, Any] | None:
        """Encode an array, a sparse matrix or a data frame. Return None for anything else."""
        if type(value) is RowBlocks:
            return self._set_aside(value)
        if issparse(value):
            return {"csr": self.encode([value.data, value.indices, value.indptr, *value.shape])}
        if not hasattr(value, "__array__") or np.ndim(value) == 0:
            return None
        array = np.asarray(value)
        if array.dtype.kind in "OT":  # npy would pickle objects and strings of varying length
            return {"objects": self.encode(array.tolist())}
        if not array.flags.forc:
            # Products round by the memory order, which npy keeps only for a contiguous array.
            array = array.copy(order="K")
        return self._set_aside(array)

    def _set_aside(self, array: Array | RowBlocks) -> dict[str, int]:
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}

    def _sklearn_object(self, value: Any) -> dict[str, Any] | None:
        """Encode an estimator, a splitter or a random state. Return None for anything else."""
        cls = type(value)
        if cls is Pipeline:
            return {"pipeline": self.encode([list(step) for step in value.steps])}
        if cls in FASTML_MODELS:
            return {"model": self._model(value, value.get_params(deep=False), _state_of(value))}
        if cls in PARTS:
            return {"model": self._part(value)}
        if cls in SPLITTERS_BY_NAME.values():
            params = self._fields(_splitter_params(value))
            return {"splitter": {"class": cls.__name__, "params": params}}
        if cls is np.random.RandomState:
            return {"RandomState": self.encode(value.get_state())}
        return None

    def _model(self, model: Any, params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        names = (*required_attributes(type(model)), *OPTIONAL_ATTRIBUTES)
        body = {
            "class": type(model).__name__,
            "params": self._fields(params),
            "learned": self._fields({name: state[name] for name in names if name in state}),
        }
        container = output_container(model)
        if container:
            body["output"] = container
        return body

    def _part(self, estimator: Any) -> dict[str, Any]:
        """Encode one of scikit-learn's estimators."""
        cls = type(estimator)
        part = PARTS[cls]
        state = vars(estimator) | part.extra_state(estimator)
        body = self._model(estimator, part.params(estimator), state)
        if cls in TRANSFORMERS:  # the rest hold a whole model, which would be costly to rebuild
            self._check_restorable(body)
        return body

    def _check_restorable(self, body: dict[str, Any]) -> None:
        """Refuse now what `load` would refuse later, when the fitted model may be gone."""
        try:
            Decoder(self.arrays, FORMAT_VERSION).decode({"model": body})
        except ValueError as error:
            raise ValueError(
                f"Cannot save this {body['class']}, because it would not load. {error}\n"
                "Fit it again with other settings, or use joblib.dump."
            ) from error


def _as_python_scalar(value: Any) -> Any:
    """Unwrap one of NumPy's numbers or strings, and leave any other value as it is."""
    if isinstance(value, np.floating):
        return float(value)  # item() would keep a long double
    if isinstance(value, np.generic) and value.dtype.kind in "biuU":
        return value.item()
    return value


def _is_json_scalar(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def _encode_as_text(value: Any) -> dict[str, str] | None:
    """Encode a single value that JSON has no type for. Return None for anything else."""
    cls = type(value)
    if cls in (float, Decimal, datetime.date, datetime.datetime):
        return {cls.__name__: str(value)}
    if cls is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, np.dtype):
        return {"dtype": value.str}
    if cls is type and issubclass(value, np.generic | float | int):
        return {"type": np.dtype(value).name}
    if cls is np.ufunc and value in FUNCTIONS_BY_NAME.values():
        return {"function": value.__name__}
    if cls.__name__ == "NAType":  # by name, since pandas is optional
        return {"missing": "pandas.NA"}
    return None


def _splitter_params(splitter: Any) -> dict[str, Any]:
    """Return a splitter's arguments. The repeated splitters keep some of theirs in `cvargs`."""
    attributes = vars(splitter) | getattr(splitter, "cvargs", {})
    return {name: attributes[name] for name in inspect.signature(type(splitter)).parameters}


def _state_of(model: Any) -> dict[str, Any]:
    """Return what a fastml model would pickle, but without joining blocks of dense rows."""
    if not isinstance(model, NeighborsBase):
        return model.__getstate__()
    state = stored_state(model)
    matrices = state.get("_fit_X")
    if matrices:
        state["_fit_X"] = stacked(matrices) if issparse(matrices[0]) else RowBlocks(matrices)
    return state
