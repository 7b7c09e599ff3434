"""``fastml score``, and the scores that ``fit --holdout`` prints."""

import tempfile
from argparse import Namespace
from collections import Counter
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from .._tables.features import Feature, FeatureReader, Inputs
from .._tables.labels import trimmed
from .._tables.numbers import NumberReader, any_numbers
from .._tables.source import Batch, Source, listed, quoted
from ..kernels._runtime import Array
from .files import open_data, warn
from .saved import BadRows, SavedModel

_MAX_CLASSES_SHOWN = 30
_MAX_UNKNOWN_LABELS = 1000
_CHUNK_BYTES = 8 << 20


def _table(rows: list[list[Any]]) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


def _beside_a_guess(guess: str, scores: dict[str, tuple[float, float]], style: str) -> list[str]:
    rows = [[name, *(format(value, style) for value in pair)] for name, pair in scores.items()]
    return _table([["", "model", f"always {guess}"], *rows])


class ClassScores:
    """Counts each pair of a true and a predicted label."""

    def __init__(self, classes: Array) -> None:
        self._known, self._pairs = list(map(str, classes)), Counter[tuple[str, str]]()

    def add(self, truth: Array, predicted: Array) -> None:
        """Take some rows."""
        self._pairs.update(zip(map(str, truth), map(str, predicted), strict=True))
        if len({true for true, _ in self._pairs}) > len(self._known) + _MAX_UNKNOWN_LABELS:
            raise ValueError(
                f"The target has over {_MAX_UNKNOWN_LABELS:,} labels that the model lacks."
            )

    def lines(self) -> list[str]:
        """Give the accuracies, and the confusion table or else its largest errors."""
        pairs, sizes = self._pairs, Counter[str]()
        for (true, _), count in pairs.items():
            sizes[true] += count
        if unknown := sorted(set(sizes) - set(self._known)):
            warn(f"the model has no class {listed(unknown)}, so those rows count as wrong.")
        ((commonest, most),), n_rows = sizes.most_common(1), sizes.total()
        recalls = [pairs[label, label] / size for label, size in sizes.items()]
        scores = {
            "accuracy": (sum(pairs[label, label] for label in sizes) / n_rows, most / n_rows),
            "balanced accuracy": (float(np.mean(recalls)), 1 / len(sizes)),
        }
        if len(self._known + unknown) <= _MAX_CLASSES_SHOWN:
            table = [["true \\ predicted", *self._known]]
            table += [[a, *(pairs[a, b] for b in self._known)] for a in self._known + unknown]  # type: ignore[list-item]
        else:
            errors = [[a, b, str(count)] for (a, b), count in pairs.most_common() if a != b]
            table = [["true", "predicted", "commonest errors"], *errors[:10]]
        return [*_beside_a_guess(quoted(commonest), scores, ".4f"), "", *_table(table)]


class NumberScores:
    """Sums the errors. The targets wait in a file until their mean is known."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._n_rows, self._total, self._errors = spool, 0, 0.0, np.zeros(2)

    def _sums(self, errors: Array) -> Array:
        return np.array([np.abs(errors).sum(), (errors**2).sum()])

    def add(self, truth: Array, predicted: Array) -> None:
        """Take some rows."""
        truth = truth.astype(np.float64)
        self._spool.write(truth.tobytes())
        self._n_rows, self._total = self._n_rows + len(truth), self._total + truth.sum()
        self._errors += self._sums(truth - predicted)

    def lines(self) -> list[str]:
        """Give R squared and the mean errors."""
        self._spool.seek(0)
        mean, chunks = self._total / self._n_rows, iter(lambda: self._spool.read(_CHUNK_BYTES), b"")
        constant = sum(self._sums(np.frombuffer(chunk) - mean) for chunk in chunks)
        absolute, squared = np.transpose([self._errors, constant]) / self._n_rows
        explained = 1 - squared / squared[1] if squared[1] else (np.nan, np.nan)
        scores: dict[str, Any] = {"R^2": explained, "MAE": absolute, "RMSE": np.sqrt(squared)}
        return _beside_a_guess(f"{mean:.6g}", scores, ".6g")


def scores_for(model: Any, spool: Any) -> ClassScores | NumberScores:
    """Start the scores that suit a model."""
    return ClassScores(model.classes_) if is_classifier(model) else NumberScores(spool)


class _LabelReader:
    """Reads labels as the model spells them: 1.0 and true are the class 1."""

    def __init__(self, source: Source, column: int, classes: Array) -> None:
        self._path, self._name, self._known = (
            source.path,
            source.names[column],
            list(map(str, classes)),
        )
        values = any_numbers(pa.array(self._known))
        self._by_value = (
            dict(zip(values, self._known, strict=True)) if np.isfinite(values).all() else {}
        )

    def read(self, batch: Batch) -> Inputs:
        coded = trimmed(batch.columns[0]).cast(pa.string()).fill_null("").dictionary_encode()
        spelled = {label.strip(): label for label in self._known}
        labels = [
            spelled.get(text)
            or ("" if self._by_value and np.isnan(value) else self._by_value.get(value, text))
            for text, value in zip(
                coded.dictionary.to_pylist(), any_numbers(coded.dictionary), strict=True
            )
        ]
        truth = np.array(labels, object)[coded.indices.to_numpy()]
        is_bad = truth == ""
        where = f"{self._path}, row {batch.rows[is_bad.argmax()]}, column {quoted(self._name)}"
        return Inputs(truth, is_bad, f"{where}: the label is missing." if is_bad.any() else "")


def score(arguments: Namespace) -> None:
    """Stream a labelled table through a saved model, and print how well it did."""
    saved = SavedModel(arguments, "predict")
    if isinstance(getattr(saved.model, "classes_", None), list):
        raise ValueError("score needs a model with one output.")
    bad_rows = BadRows(
        arguments.on_bad_row == "error", "To leave such rows out, pass --on-bad-row skip."
    )
    with (
        open_data(arguments, [arguments.target], saved.names) as source,
        tempfile.TemporaryFile() as spool,
    ):
        target, scores, n_scored = (
            source.find([arguments.target]),
            scores_for(saved.model, spool),
            0,
        )
        numbers = NumberReader(source, arguments.decimal)
        reader = (
            _LabelReader(source, target[0], saved.model.classes_)
            if is_classifier(saved.model)
            else FeatureReader(source, target, [Feature()], numbers)
        )
        for inputs, batch in saved.stream(source, target, numbers):
            truth = reader.read(batch)
            is_bad = inputs.is_bad | truth.is_bad
            X = bad_rows.without(Inputs(inputs.X, is_bad, inputs.first_fault or truth.first_fault))
            if len(X):
                predicted = np.ravel(saved.ask("predict", X))
                if len(predicted) != len(X):
                    raise ValueError("score needs a model with one output.")
                scores.add(truth.X.ravel()[~is_bad], predicted)
                n_scored += len(X)
        if not n_scored:
            raise ValueError(f"Every row of {source.path} is bad.")
        print(f"Scored {n_scored:,} rows.", *scores.lines(), sep="\n")
    bad_rows.report("were left out")
