"""Turns a fitted model into JSON values plus arrays, and back, without running stored code.

A JSON object has one key, which names its kind. docs/saving.md lists them.
"""

import datetime
import inspect
import math
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn import model_selection
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import (
    FORMAT_VERSION,
    READING_KEY,
    VERSION_KEY,
    Estimator,
    learned_names,
    require,
    upgrade,
)
from .._boosting.classifier import AdaBoostClassifier
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._neighbors.base import NeighborsBase, stored_state
from .._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.imputer import KNNImputer
from .._neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from .._sklearn import check_params, output_container
from ..kernels._runtime import Array, stacked, thread_count
from .parts import PARTS, STEPS, output_width, steps_of

_OURS = (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNeighborsTransformer,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
)
_MODELS = {kind.__name__: kind for kind in (*_OURS, *PARTS)}
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_FROM_TEXT: dict[str, Any] = {
    "float": float,
    "Decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "bytes": bytes.fromhex,
    "dtype": np.dtype,
    "type": lambda name: np.dtype(name).type,
    "missing": lambda _: import_module("pandas").NA,
}
_OPTIONAL = "feature_names_in_", READING_KEY
# Parameters that only some versions of scikit-learn have, and that no transform depends on.
_PASSING = {"force_int_remainder_cols", "shuffle", "random_state"}


def _learned_names(kind: Any) -> tuple[str, ...]:
    return (*(PARTS[kind].names if kind in PARTS else learned_names(kind)), "n_features_in_")


def _refusal(what: object) -> TypeError:
    name = getattr(what, "__name__", type(what).__name__)
    return TypeError(
        f"fastml.save cannot store {name}: it holds only fastml's neighbour models and boosted "
        f"built-in trees, alone or after {', '.join(kind.__name__ for kind in STEPS)}, and no "
        "functions. Use joblib.dump."
    )


def check_storable(model: Any) -> None:
    """Refuse anything but one of our models, alone or after the transformers that we can store."""
    *before, last = steps_of(model) or [model]
    if type(last) not in _OURS:
        raise _refusal(last)
    for foreign in (
        *(step for step in before if type(step) not in STEPS),
        getattr(last, "estimator", None),
    ):
        if foreign is not None:
            raise _refusal(foreign)
    check_is_fitted(last)
    width = (*before, last)[0].n_features_in_
    for step in before:
        width = output_width(step, width)
    require(width == last.n_features_in_, "its steps differ in their columns")


class Stacked(list[Array]):
    """Dense matrices that are stored as one."""


def _state_of(model: Any) -> dict[str, Any]:
    if not isinstance(model, NeighborsBase):
        return model.__getstate__()
    state = stored_state(model)
    rows = state.get("_fit_X", [])
    return (
        state | {"_fit_X": stacked(rows) if issparse(rows[0]) else Stacked(rows)} if rows else state
    )


class Encoder:
    """Collects a model's arrays while it describes the model."""

    def __init__(self) -> None:
        self.arrays: list[Any] = []

    def encode(self, value: Any) -> Any:
        """Give a value that the json module can write."""
        kind = type(value)
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return self.encode(float(value) if value.dtype.kind == "f" else value.item())
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (float, Decimal, datetime.date, datetime.datetime, bytes):
            return {kind.__name__: value.hex() if kind is bytes else str(value)}
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if kind is type and issubclass(value, np.generic | float | int):
            return {"type": np.dtype(value).name}
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is dict:
            if all(isinstance(key, str) for key in value):
                return {"dict": self._fields(value)}
            return {"pairs": self.encode([list(pair) for pair in value.items()])}
        if issparse(value):
            return {"csr": self.encode([value.data, value.indices, value.indptr, *value.shape])}
        if kind.__name__ == "NAType":
            return {"missing": "pandas.NA"}
        if hasattr(value, "__array__") and np.ndim(value):  # a frame or a series too
            return self._array(np.asarray(value))
        if kind is np.random.RandomState:
            return {"RandomState": self.encode(value.get_state())}
        if kind is Pipeline:
            return {"pipeline": self.encode([list(step) for step in value.steps])}
        if kind in PARTS:
            return {"model": self._part(value)}
        if kind in _OURS:
            return {"model": self._model(value, value.get_params(deep=False), _state_of(value))}
        if kind is Stacked:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if kind.__name__ in _SPLITTERS and kind is getattr(model_selection, kind.__name__):
            settings = {**vars(value), **getattr(value, "cvargs", {})}
            arguments = {name: settings[name] for name in inspect.signature(kind).parameters}
            return {"splitter": {"class": kind.__name__, "params": self._fields(arguments)}}
        raise _refusal(value)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in fields.items()}

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            return {"objects": self.encode(array.tolist())}
        # Products round by the memory order, which a file keeps only for a contiguous array.
        self.arrays.append(array if array.flags.forc else array.copy("K"))
        return {"array": len(self.arrays) - 1}

    def _model(self, model: Any, params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        names = *_learned_names(type(model)), *_OPTIONAL
        body = {
            "class": type(model).__name__,
            "params": self._fields(params),
            "learned": self._fields({name: state[name] for name in names if name in state}),
        }
        return body | ({"output": container} if (container := output_container(model)) else {})

    def _part(self, part: Any) -> dict[str, Any]:
        """Leave out defaults, which another scikit-learn may not know, and unfitted branches."""
        kind = type(part)
        params = {
            name: getattr(part, name)
            for name, parameter in inspect.signature(kind).parameters.items()
            if name != "remainder" and repr(getattr(part, name)) != repr(parameter.default)
        }
        if "transformers" in params:
            params["transformers"] = []
        body = self._model(part, params, vars(part) | PARTS[kind].extras(part))
        try:
            Decoder(self.arrays, FORMAT_VERSION).decode({"model": body})
        except ValueError as error:
            raise ValueError(f"Cannot save this {kind.__name__}. {error}") from error
        return body


class Decoder:
    """Rebuilds what an `Encoder` described, from a fixed list of classes."""

    def __init__(self, arrays: list[Array], version: int) -> None:
        self._arrays, self._version = arrays, version

    def decode(self, value: Any, takes_ranges: bool = False) -> Any:
        """Give the object that a JSON value stands for.

        A few bytes describe a huge range, so one is only taken where loading never expands it.
        """
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, body),) = value.items()
        match kind:
            case "tuple":
                return tuple(self.decode(body))
            case "range":
                require(takes_ranges, "it holds a range in place of values")
                return range(*body)
            case "dict":
                return self._fields(body, takes_ranges)
            case "pairs":
                return dict(self.decode(body))
            case "csr":
                values, columns, starts, *shape = self.decode(body)
                require(
                    columns.dtype.kind == starts.dtype.kind == "i", "a sparse matrix is mistyped"
                )
                return csr_array((values, columns, starts), tuple(shape))
            case "array":
                return self._arrays[body]
            case "objects":
                return np.array(self.decode(body), object)
            case "RandomState":
                rng, state = np.random.RandomState(), self.decode(body)
                require(0 <= state[2] <= len(state[1]), "its random state is out of range")
                rng.set_state(state)
                return rng
            case "pipeline":
                steps = [(str(name), step) for name, step in self.decode(body)]
                require(steps, "a pipeline is empty")
                return Pipeline(steps)
            case "model":
                return self._model(_MODELS[body["class"]], body)
            case "splitter" if body["class"] in _SPLITTERS:
                return getattr(model_selection, body["class"])(**self._fields(body["params"]))
        return _FROM_TEXT[kind](body)

    def _fields(self, fields: dict[str, Any], takes_ranges: bool = False) -> dict[str, Any]:
        return {name: self.decode(value, takes_ranges) for name, value in fields.items()}

    def _model(self, kind: Any, body: dict[str, Any]) -> Any:
        params, unknown = body["params"], _PASSING - set(inspect.signature(kind).parameters)
        params = {name: value for name, value in params.items() if name not in unknown}
        model = kind(**self._fields(params, takes_ranges=kind in _OURS))
        learned = self._fields(body["learned"])
        check_params(model)
        if isinstance(model, Estimator):
            thread_count(model.n_jobs)
            upgrade(kind, learned)
        expected = set(_learned_names(kind))
        require(set(learned) - set(_OPTIONAL) == expected, f"it should hold {sorted(expected)}")
        width = learned["n_features_in_"]
        require(type(width) is int and width > 0, "its number of columns is not a positive integer")
        if "feature_names_in_" in learned:
            names = learned["feature_names_in_"]
            are_text = all(isinstance(name, str) for name in names)
            require(are_text and names.shape == (width,), "it lacks a name for each column")
        if isinstance(model, Estimator):
            is_foreign = (
                learned.get("estimator_") is not None or type(learned.get("_learners")) is list
            )
            require(not is_foreign, "it holds a foreign learner")
            model.__setstate__({**learned, VERSION_KEY: self._version})
        else:
            PARTS[kind].revive(model, learned)
            if "feature_names_in_" in learned:
                model.feature_names_in_ = names
        if "output" in body:
            require(body["output"] in ("default", "pandas", "polars"), "its output is unknown")
            model.set_output(transform=body["output"])
        return model
