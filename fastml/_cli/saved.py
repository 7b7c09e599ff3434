"""A saved model, and the columns of a file that feed it."""

import warnings
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from .._base import READING_KEY, Estimator
from .._storage.files import load
from .._storage.parts import steps_of
from .._tables.columns import CATEGORIES, FEATURES, NUMBERS, Column
from .._tables.reader import Reader, Rows, frame
from .._tables.source import Source, folded
from ..kernels._runtime import Array
from .expectations import expected_features
from .files import open_data, refuse, report_bad_rows, report_unused, with_progress


def _open_model(path: str, allows_pickle: bool) -> Any:
    with open(path, "rb") as file:
        is_ours = zipfile.is_zipfile(file) or (file.seek(0) == 0 and file.read(2) == b"PK")
    if is_ours:
        return load(path)
    if not allows_pickle:
        raise ValueError(
            f"Cannot load {path}: it is not a fastml model.\n"
            "If it is a joblib file that you trust, pass --allow-pickle."
        )
    try:
        model = joblib.load(path)
    except Exception as error:  # a pickle may raise anything
        raise ValueError(f"Cannot load {path} with joblib: {error!r}") from error
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model fitted on a table.")
    return model


class SavedModel:
    """The model that a command names."""

    def __init__(self, arguments: Namespace, method: str) -> None:
        self.model = model = _open_model(arguments.model, arguments.allow_pickle)
        last, self._arguments = steps_of(model)[-1], arguments
        if not hasattr(model, method):
            results = "predictions" if method == "predict" else "probabilities"
            raise ValueError(f"A {type(last).__name__} gives no {results}.")
        self._names = list(getattr(model, "feature_names_in_", []))
        self._reading = getattr(last, READING_KEY, {})
        self._table = [Column(**each) for each in self._reading.get("columns", [])]
        self.target = next((each for each in self._table if each.role == "target"), Column())
        inputs = [each for each in self._table if each.role in FEATURES]
        self._features = expected_features(model, inputs)
        self._used = sorted(self._features)
        self._follows_its_probabilities = isinstance(last, Estimator) and not hasattr(
            last, "radius"
        )

    def _ask(self, method: str, X: Any) -> Any:
        if not isinstance(self.model, Estimator):
            table = frame(X, self._used).reindex(columns=range(self.model.n_features_in_))
            X = frame(table, self._names) if self._names else table.to_numpy()
        with warnings.catch_warnings():  # the columns have been matched, and unknown values counted
            warnings.filterwarnings("ignore", "X does not have valid feature names|Found unknown")
            return getattr(self.model, method)(X)

    def results(self, X: Any, proba: bool) -> list[Array]:
        """Give a column for each output or, with `proba`, the labels and one for each class."""
        if not proba:
            return list(np.reshape(self._ask("predict", X), (len(X), -1)).T)
        if isinstance(shares := self._ask("predict_proba", X), list):
            raise ValueError("--proba needs a model with one output.")
        # Our models need their own rule only for a near tie, which saves searching twice.
        labels = self.model.classes_[shares.argmax(axis=1)]
        is_open = (shares > shares.max(axis=1, keepdims=True) - 1e-9).sum(axis=1) != 1
        if (is_open := is_open | (not self._follows_its_probabilities)).any():
            labels[is_open] = self._ask("predict", X[is_open])
        return [labels, *shares.T]

    def example(self, proba: bool) -> list[Array]:
        """Give results of the right types, before any row has been read."""
        classes = getattr(self.model, "classes_", None)
        if isinstance(classes, np.ndarray):  # a radius classifier might refuse a made-up row
            return [classes, *np.zeros((len(classes) * proba, 1))]
        features = [self._features[place] for place in self._used]
        cells = [
            (each.categories or ["" if each.role == CATEGORIES else 1.0])[0] for each in features
        ]
        row = {
            p: np.array([c], object if isinstance(c, str) else float) for p, c in enumerate(cells)
        }
        with warnings.catch_warnings(action="ignore"):
            return self.results(frame(row), proba)

    def open(self, named: Sequence[str]) -> AbstractContextManager[Source]:
        """Open the command's table as the model's own was opened."""
        others = [each.name for each in self._table if each.role not in FEATURES and self._names]
        return open_data(self._arguments, [*named, *others], self._names, self._reading)

    def _columns(self, source: Source, others: list[int]) -> list[int]:
        """Match by name or, where the model or the file has no names, by position."""
        dropped, width = source.find(self._arguments.drop), self.model.n_features_in_
        if source.is_named and self._names:
            columns = source.find([self._names[place] for place in self._used])
            known = {folded(each.name) for each in self._table}
            dropped += [c for c, name in enumerate(source.names) if folded(name) in known]
        else:
            every = source.columns_but([])
            unlabelled = [c for c in self._table if c is not self.target]
            choices = [source.columns_but(dropped + others), source.columns_but(dropped)]
            choices = choices[:1] if hasattr(self._arguments, "target") else choices[::-1]
            choices += [  # or it has the columns of the training table
                [c for c, each in zip(every, table, strict=True) if each.role in FEATURES]
                for table in (self._table, unlabelled)
                if len(table) == len(every) and not dropped and not source.is_named
            ]
            if not (fitting := [each for each in choices if len(each) == width]):
                raise ValueError(
                    f"{source.path} has {len(choices[0])} columns, but the model takes {width}. "
                    f"The {'model' if source.is_named else 'file'} has no column names to match.\n"
                    "To leave a column out, pass --drop."
                )
            columns = [fitting[0][place] for place in self._used]
        report_unused(source, columns + dropped + others)
        return columns

    def stream(self, source: Source, others: list[int], target: Column | None) -> Iterator[Rows]:
        """Yield each batch as the model's input, with its `others`, or else its `target`."""
        columns, is_strict = self._columns(source, others), self._arguments.on_bad_row == "error"
        features = [
            replace(self._features[place], name=source.names[column].strip())
            for place, column in zip(self._used, columns, strict=True)
        ]
        reader = Reader(source, features, target)
        way_out = "out, pass --on-bad-row skip." if target else "empty, pass --on-bad-row null."
        for batch in with_progress(source, columns + others):
            rows = reader.read(batch)
            refuse([], reader, is_strict, f"To leave such rows {way_out}")
            if batch.done == 1:  # before a short file's rows are printed
                reader.check_columns(is_strict)
            yield rows
        reader.check_columns(is_strict)
        report_bad_rows(reader, "were left out" if target else "have no prediction")

    def answers(self, name: str) -> Column:
        """Say how to read the right answers."""
        classes = getattr(self.model, "classes_", None)
        if isinstance(classes, list):
            raise ValueError("score needs a model with one output.")
        if classes is None:
            return Column(name, NUMBERS, self.target.unit)
        return Column(name, CATEGORIES, categories=classes.tolist())
