"""Rebuilds a model from JSON values and arrays, without running any code from the file.

A file may be damaged or edited, and the kernels check no bounds. So everything is checked here,
or by the estimator as it takes its state.
"""

import datetime
import inspect
from collections.abc import Callable, Sequence
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.pipeline import Pipeline

from .._base import VERSION_KEY, Estimator, require, upgrade
from .._sklearn import check_params
from ..kernels import Index
from ..kernels._runtime import thread_count
from .catalog import (
    FASTML_MODELS,
    FUNCTIONS_BY_NAME,
    MODELS_BY_NAME,
    OPTIONAL_ATTRIBUTES,
    SPLITTERS_BY_NAME,
    required_attributes,
)
from .index import INDEX_FIELDS
from .parts import PARTS

# The kinds of value that are stored as text, and the function that reads each.
_TEXT_READERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "Decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "bytes": bytes.fromhex,
    "dtype": np.dtype,
    "type": lambda name: np.dtype(name).type,
    "function": lambda name: FUNCTIONS_BY_NAME[name],
    "missing": lambda _: import_module("pandas").NA,
}
# Parameters that only some versions of scikit-learn have, and that no transform depends on.
_DISPENSABLE_PARAMS = {"force_int_remainder_cols", "shuffle", "random_state"}


class Decoder:
    """Rebuilds what an `Encoder` described, in a file of the given format version."""

    def __init__(self, arrays: Sequence[Any], version: int) -> None:
        self._arrays = arrays
        self._version = version

    def decode(self, value: Any, allow_range: bool = False) -> Any:
        """Return the object that a JSON value stands for.

        A few bytes can describe a huge range, so one is allowed only where loading never expands
        it: among the parameters of fastml's own models.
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
                require(allow_range, "it holds a range in place of values")
                return range(*body)
            case "dict":
                return self._fields(body, allow_range)
            case "pairs":
                return dict(self.decode(body))
            case "array":
                return self._arrays[body]
            case "objects":
                return np.array(self.decode(body), object)
            case "csr":
                return _sparse_matrix(*self.decode(body))
            case "RandomState":
                return _random_state(self.decode(body))
            case "splitter":
                return SPLITTERS_BY_NAME[body["class"]](**self._fields(body["params"]))
            case "pipeline":
                return _pipeline(self.decode(body))
            case "index":
                return _index(self._fields(body))
            case "model":
                return self._model(body)
        return _TEXT_READERS[kind](body)

    def _fields(self, fields: dict[str, Any], allow_range: bool = False) -> dict[str, Any]:
        return {name: self.decode(value, allow_range) for name, value in fields.items()}

    def _model(self, body: dict[str, Any]) -> Any:
        model = self._unfitted_model(MODELS_BY_NAME[body["class"]], body["params"])
        learned = self._fields(body["learned"])
        if isinstance(model, Estimator):
            self._restore_fastml_model(model, learned)
        else:
            _restore_part(model, learned)
        if "output" in body:
            container = body["output"]
            require(
                container in ("default", "pandas", "polars"),
                f"its output container, {container!r}, is unknown",
            )
            model.set_output(transform=container)
        return model

    def _unfitted_model(self, cls: Any, params: dict[str, Any]) -> Any:
        obsolete = _DISPENSABLE_PARAMS - set(inspect.signature(cls).parameters)
        params = {name: value for name, value in params.items() if name not in obsolete}
        model = cls(**self._fields(params, allow_range=cls in FASTML_MODELS))
        check_params(model)
        return model

    def _restore_fastml_model(self, model: Any, learned: dict[str, Any]) -> None:
        thread_count(model.n_jobs)  # which refuses a number that a prediction would refuse
        upgrade(type(model), learned)
        _check_attributes(type(model), learned)
        has_learners = (
            learned.get("estimator_") is not None or type(learned.get("_learners")) is list
        )
        require(not has_learners, "it boosts other learners than the built-in trees")
        model.__setstate__({**learned, VERSION_KEY: self._version})


def _restore_part(estimator: Any, learned: dict[str, Any]) -> None:
    _check_attributes(type(estimator), learned)
    PARTS[type(estimator)].restore(estimator, learned)
    if "feature_names_in_" in learned:
        estimator.feature_names_in_ = learned["feature_names_in_"]


def _check_attributes(cls: Any, learned: dict[str, Any]) -> None:
    """Check that the right attributes are there, and those that describe the columns."""
    required = set(required_attributes(cls))
    require(
        set(learned) - set(OPTIONAL_ATTRIBUTES) == required,
        f"its {cls.__name__} should hold {sorted(required)}, but holds {sorted(learned)}",
    )
    width = learned["n_features_in_"]
    require(type(width) is int and width > 0, "its number of columns is not a positive integer")
    if "feature_names_in_" in learned:
        names = learned["feature_names_in_"]
        are_text = all(isinstance(name, str) for name in names)
        require(are_text and names.shape == (width,), "it lacks a name for each column")


def _index(state: dict[str, Any]) -> Index:
    require(
        set(state) == INDEX_FIELDS,
        f"its Index should hold {sorted(INDEX_FIELDS)}, but holds {sorted(state)}",
    )
    index = Index()
    index.__setstate__(state)
    return index


def _sparse_matrix(values: Any, columns: Any, row_starts: Any, n_rows: int, n_columns: int) -> Any:
    are_integers = columns.dtype.kind == "i" and row_starts.dtype.kind == "i"
    require(are_integers, "the indices of a sparse matrix are not integers")
    return csr_array((values, columns, row_starts), (n_rows, n_columns))


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, keys, position, *_ = state
    # NumPy does not check this, and would read outside the keys.
    require(0 <= position <= len(keys), "its random state is out of range")
    random_state = np.random.RandomState()
    random_state.set_state(state)
    return random_state


def _pipeline(steps: list[Any]) -> Pipeline:
    require(steps, "a pipeline is empty")
    return Pipeline([(str(name), step) for name, step in steps])
