"""A saved model, and the columns of a file that feed it."""

import warnings
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np

from .._base import Estimator
from .._storage.files import load
from .._storage.parts import steps_of
from .._tables.features import FeatureReader, Inputs, frame
from .._tables.numbers import NumberReader
from .._tables.source import Batch, Source, quoted
from .expectations import expected_features
from .files import report_unused, warn, with_progress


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
        if not hasattr(model, method):
            results = "predictions" if method == "predict" else "probabilities"
            raise ValueError(f"A {type(steps_of(model)[-1]).__name__} gives no {results}.")
        self.names, self._arguments = list(getattr(model, "feature_names_in_", [])), arguments
        self._features = expected_features(model)
        self._used, last = sorted(self._features), steps_of(model)[-1]
        self.follows_its_probabilities = isinstance(last, Estimator) and not hasattr(last, "radius")

    def ask(self, method: str, X: Any) -> Any:
        """Call the model on rows from `stream`."""
        if not isinstance(self.model, Estimator):
            table = frame(X, self._used).reindex(columns=range(self.model.n_features_in_))
            X = frame(table, self.names) if self.names else table.to_numpy()
        with warnings.catch_warnings():  # the columns have been matched, and unknown values counted
            warnings.filterwarnings("ignore", "X does not have valid feature names|Found unknown")
            return getattr(self.model, method)(X)

    def example(self) -> Any:
        """Make up a row that the model takes."""
        features = [self._features[place] for place in self._used]
        cells = [(each.categories or ["" if each.is_text else 1.0])[0] for each in features]
        if not any(each.is_text for each in features):
            return np.array([cells], float)
        return frame(
            {
                place: np.array([cell], object if isinstance(cell, str) else float)
                for place, cell in enumerate(cells)
            }
        )

    def _columns(self, source: Source, others: list[int]) -> list[int]:
        """Match by name or, where the model or the file has no names, by position."""
        dropped, width = source.find(self._arguments.drop), self.model.n_features_in_
        if source.is_named and self.names:
            columns = source.find([self.names[place] for place in self._used])
        else:
            columns = source.columns_but(dropped)
            if len(columns) != width or hasattr(self._arguments, "target"):
                columns = source.columns_but(dropped + others)
            if len(columns) != width:
                raise ValueError(
                    f"{source.path} has {len(columns)} columns, but the model takes {width}. The "
                    f"{'model' if source.is_named else 'file'} has no column names to match.\n"
                    "To leave a column out, pass --drop."
                )
            columns = [columns[place] for place in self._used]
        report_unused(source, columns + dropped + others)
        return columns

    def stream(
        self, source: Source, others: list[int], numbers: NumberReader
    ) -> Iterator[tuple[Inputs, Batch]]:
        """Yield each batch as the model's input, and with only the `others` of its columns."""
        columns, features = self._columns(source, others), [self._features[p] for p in self._used]
        reader = FeatureReader(source, columns, features, numbers)
        for batch in with_progress(source, columns + others):
            yield reader.read(batch), batch._replace(columns=batch.columns[len(columns) :])
        for name, count in reader.n_unseen.items():
            warn(
                f"column {quoted(name)} has {count:,} cell(s) of a category that the model never "
                f"saw, such as {quoted(reader.first_unseen[name])}."
            )


class BadRows:
    """Stops at the first row that cannot be read or, if told to go on, counts them."""

    def __init__(self, stops: bool, advice: str) -> None:
        self._stops, self._advice, self._first = stops, advice, ""
        self.n_rows = self._n_bad = 0

    def without(self, inputs: Inputs) -> Any:
        """Give the good rows."""
        X, is_bad, fault = inputs
        if fault and self._stops:
            raise ValueError(f"{fault}\n{self._advice}")
        self._first = self._first or fault
        self.n_rows, self._n_bad = self.n_rows + len(is_bad), self._n_bad + int(is_bad.sum())
        return X[~is_bad] if fault else X

    def report(self, fate: str) -> None:
        """Say how many there were."""
        if self._n_bad:
            warn(
                f"{self._n_bad:,} of {self.n_rows:,} rows were bad, and {fate}.\n"
                f"The first: {self._first}"
            )
