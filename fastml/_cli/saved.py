"""Loads a saved model, matches a table's columns to its inputs, and runs it on the rows."""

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
from .._storage.files import is_model_file, load
from .._storage.parts import steps_of
from .._tables.columns import (
    CATEGORIES,
    DATES,
    DURATIONS,
    FEATURE_ROLES,
    NUMBERS,
    TARGET,
    Column,
    TableRecord,
)
from .._tables.messages import counted
from .._tables.reader import Reader, Rows, as_frame
from .._tables.source import Source, folded
from ..kernels._runtime import Array
from .expectations import expected_features
from .files import open_data, read_batches, refuse_faults, warn_of_bad_rows, warn_of_unused_columns

_NEAR_TIE = 1e-9  # between two classes' probabilities


class SavedModel:
    """The model that ``predict`` or ``score`` names. It must have the given `method`."""

    def __init__(self, arguments: Namespace, method: str) -> None:
        self._arguments = arguments
        self.model = _load_model(arguments.model, arguments.allow_pickle)
        estimator = steps_of(self.model)[-1]
        if not hasattr(self.model, method):
            holds = f"{arguments.model} holds a {type(estimator).__name__}"
            if hasattr(self.model, "predict"):
                raise ValueError(f"{holds}, which gives no probabilities. Leave out --proba.")
            raise ValueError(
                f"{holds}, which gives no predictions. Pass a classifier or a regressor."
            )
        # A radius classifier may give an outlier label, which has no probability.
        is_ours = isinstance(estimator, Estimator)
        self._predicts_likeliest_class = is_ours and not hasattr(estimator, "radius")

        self._record = TableRecord.from_stored(getattr(estimator, READING_KEY, {}))
        self._training_columns = self._record.columns
        self._names = list(getattr(self.model, "feature_names_in_", []))
        stored = [column for column in self._training_columns if column.role in FEATURE_ROLES]
        self._features = expected_features(self.model, stored)
        self._used_inputs = sorted(self._features)

    def target_column(self, stated_name: str | None) -> Column:
        """Describe the column of right answers."""
        targets = (column for column in self._training_columns if column.role == TARGET)
        stored = next(targets, Column())
        name = stated_name or stored.name
        if not name:
            raise ValueError(
                f"{self._arguments.model} does not record the name of its target. Pass --target."
            )
        classes = getattr(self.model, "classes_", None)
        if isinstance(classes, list):
            raise ValueError(
                f"score needs a model with one output, but this one has {len(classes)}. "
                "Score it in Python."
            )
        if classes is None:
            return Column(name, NUMBERS, stored.unit)
        return Column(name, CATEGORIES, categories=classes.tolist())

    def open_data(self, stated_names: Sequence[str]) -> AbstractContextManager[Source]:
        """Open the command's table, whose header should also have the `stated_names`."""
        other_names = list(stated_names)
        if self._names:
            other_names += [c.name for c in self._training_columns if c.role not in FEATURE_ROLES]
        return open_data(self._arguments, other_names, self._names, self._record)

    def read_rows(self, source: Source, others: list[int], target: Column | None) -> Iterator[Rows]:
        """Yield the table's batches as the model's input.

        `others` holds the position of the `target` or, if there is none, those of the columns
        to pass through.
        """
        columns = self._match_columns(source, others, has_target=target is not None)
        features = [
            replace(self._features[position], name=source.names[column].strip())
            for position, column in zip(self._used_inputs, columns, strict=True)
        ]
        if target:
            advice = "To leave such rows out, pass --on-bad-row skip."
            consequence = "were left out"
        else:
            advice = "To leave the prediction of such rows empty, pass --on-bad-row null."
            consequence = "have no prediction"

        is_strict = self._arguments.on_bad_row == "error"
        reader = Reader(source, features, target)
        for batch in read_batches(source, columns + others):
            rows = reader.read(batch)
            if is_strict:
                refuse_faults([], reader.first_faults, advice)
            if batch.is_last:  # before the rows of a short file are printed
                reader.check_columns(is_strict)
            yield rows
        warn_of_bad_rows(reader, consequence)

    def _match_columns(self, source: Source, others: list[int], has_target: bool) -> list[int]:
        """Find each used input's column: by name, or by position if either side has no names."""
        dropped = source.find(self._arguments.drop)
        if source.has_header and self._names:
            columns = source.find([self._names[position] for position in self._used_inputs])
            # The target, and what training left out, need no warning.
            familiar = {folded(column.name) for column in self._training_columns}
            dropped += [c for c, name in enumerate(source.names) if folded(name) in familiar]
        else:
            inputs = self._match_by_position(source, dropped, others, has_target)
            columns = [inputs[position] for position in self._used_inputs]
        warn_of_unused_columns(source, columns + dropped + others)
        return columns

    def _match_by_position(
        self, source: Source, dropped: list[int], others: list[int], has_target: bool
    ) -> list[int]:
        """Take the first choice of columns that has as many as the model has inputs."""
        choices = [source.columns_except(dropped + others)]
        if not has_target:  # a column for --keep may be a feature too
            choices.insert(0, source.columns_except(dropped))
        if not dropped and not source.has_header:
            choices += self._choices_like_training_table(source.columns_except([]))
        for columns in choices:
            if len(columns) == self.model.n_features_in_:
                return columns
        unnamed = "model" if source.has_header else "file"
        raise ValueError(
            f"{source.path} has {counted(len(choices[0]), 'column')}, but the model takes "
            f"{self.model.n_features_in_}. They are matched by position, since the {unnamed} has "
            f"no column names.\nTo leave a column out, pass --drop. {source.advice}"
        )

    def _choices_like_training_table(self, columns: list[int]) -> list[list[int]]:
        """Pick the features if the file has the training table's columns, with or without y."""
        roles = [column.role for column in self._training_columns]
        roles_without_target = [role for role in roles if role != TARGET]
        return [
            [column for column, role in zip(columns, layout, strict=True) if role in FEATURE_ROLES]
            for layout in (roles, roles_without_target)
            if len(layout) == len(columns)
        ]

    def results(self, X: Any, with_proba: bool) -> list[Array]:
        """Give an array for each output or, `with_proba`, the labels and each class's array."""
        if not with_proba:
            predictions = np.reshape(self._call("predict", X), (len(X), -1))
            return list(predictions.T)
        probabilities = self._call("predict_proba", X)
        if isinstance(probabilities, list):
            raise ValueError(
                f"--proba needs a model with one output, but this one has {len(probabilities)}. "
                "Leave it out."
            )

        # Calling predict would repeat the search. Our models need it only to break a tie.
        labels = self.model.classes_[probabilities.argmax(axis=1)]
        if self._predicts_likeliest_class:
            highest = probabilities.max(axis=1, keepdims=True)
            needs_predict = (probabilities > highest - _NEAR_TIE).sum(axis=1) != 1
        else:
            needs_predict = np.ones(len(labels), bool)
        if needs_predict.any():
            labels[needs_predict] = self._call("predict", X[needs_predict])
        return [labels, *probabilities.T]

    def result_templates(self, with_proba: bool) -> list[Array]:
        """Give arrays of the number and the types that `results` will, before any row is read."""
        classes = getattr(self.model, "classes_", None)
        if isinstance(classes, np.ndarray):  # a radius classifier might refuse a made-up row
            if with_proba:
                return [classes, *np.zeros((len(classes), 1))]
            return [classes]
        cells = [_made_up_cell(self._features[position]) for position in self._used_inputs]
        with warnings.catch_warnings(action="ignore"):
            return self.results(as_frame(dict(enumerate(cells))), with_proba)

    def _call(self, method: str, X: Any) -> Any:
        if not isinstance(self.model, Estimator):
            # A pipeline wants all its columns, even those that it drops, and may pick them by name.
            frame = as_frame(X, self._used_inputs).reindex(columns=range(self.model.n_features_in_))
            X = as_frame(frame, self._names) if self._names else frame.to_numpy()
        with warnings.catch_warnings():
            # The reader has matched the columns, and has counted the unseen categories.
            warnings.filterwarnings("ignore", "X does not have valid feature names|Found unknown")
            return getattr(self.model, method)(X)


def _made_up_cell(feature: Column) -> Array:
    """Make a column of one cell that the model accepts."""
    if feature.categories:
        value = feature.categories[0]
    elif feature.role == CATEGORIES:
        value = ""
    elif feature.role in (DATES, DURATIONS):
        value = np.nan
    else:
        value = 1.0
    return np.array([value], object if isinstance(value, str) else float)


def _load_model(path: str, allows_pickle: bool) -> Any:
    if is_model_file(path) or zipfile.is_zipfile(path):  # `load` explains any damage
        return load(path)
    if not allows_pickle:
        raise ValueError(
            f"Cannot load {path}: it is not a fastml model.\n"
            "If it is a joblib file that you trust, pass --allow-pickle."
        )
    try:
        model = joblib.load(path)
    except Exception as error:  # a pickle may raise anything
        raise ValueError(
            f"Cannot load {path} with joblib: {error!r}. Check that it is a model, and that the "
            "packages that made it are installed."
        ) from error
    if not hasattr(model, "n_features_in_"):
        raise ValueError(
            f"{path} holds a {type(model).__name__}. Pass a model that was fitted on a table."
        )
    return model
