"""``fastml score``, and the scores that ``fit --holdout`` prints."""

import tempfile
from argparse import Namespace
from collections import Counter
from typing import Any, BinaryIO

import numpy as np
from scipy.special import logit
from scipy.stats import entropy
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from .._tables.labels import as_known
from .._tables.source import listed, quoted, warn
from ..kernels._runtime import Array
from .saved import SavedModel

_MAX_CLASSES_SHOWN = 30
_MAX_UNKNOWN_LABELS = 1000
_MAX_ODDS = 1 << 17
_CHUNK_BYTES = 8 << 20


def _table(rows: list[list[Any]]) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


def _beside_a_guess(guess: str, scores: dict[str, tuple[float, float]], style: str) -> list[str]:
    rows = [[name, *(format(value, style) for value in pair)] for name, pair in scores.items()]
    return _table([["", "model", f"always {guess}"], *rows])


def _tallied(odds: Array, counts: Array) -> tuple[Array, Array]:
    """Add up counts by their log-odds, which are rounded once there are too many to keep."""
    distinct, codes = np.unique(odds, return_inverse=True)
    if len(distinct) > _MAX_ODDS:
        distinct, codes = np.unique(odds.astype(np.float16), return_inverse=True)
    return distinct, np.array([np.bincount(codes, side) for side in counts])


class ClassScores:
    """Counts each pair of a true and a predicted label, and each class's rows by their odds."""

    def __init__(self, classes: Array) -> None:
        self._known, self._pairs = list(map(str, classes)), Counter[tuple[str, str]]()
        self._loss, self._ranks = 0.0, dict[str, tuple[Array, Array]]()

    def add(self, truth: Array, predicted: Array, *shares: Array) -> None:
        """Take some rows, with any probabilities of each class."""
        truth, given = np.array(list(map(str, truth))), np.zeros(len(truth))
        for label, share in zip(self._known, shares, strict=False):
            is_true, (odds, counts) = truth == label, self._ranks.get(label, ([], [[], []]))
            counts, given[is_true] = np.hstack([counts, [~is_true, is_true]]), share[is_true]
            self._ranks[label] = _tallied(np.append(odds, logit(share.clip(0, 1))), counts)
        self._loss -= np.log(given.clip(np.finfo(float).eps)).sum()
        self._pairs.update(zip(truth.tolist(), map(str, predicted), strict=True))
        if len({true for true, _ in self._pairs}) > len(self._known) + _MAX_UNKNOWN_LABELS:
            raise ValueError(
                f"The target has over {_MAX_UNKNOWN_LABELS:,} labels that the model lacks."
            )

    def lines(self) -> list[str]:
        """Give the scores, the confusion table or else its largest errors, and each class's."""
        pairs, sizes, calls = self._pairs, Counter[str](), Counter[str]()
        for (true, predicted), count in pairs.items():
            sizes[true], calls[predicted] = sizes[true] + count, calls[predicted] + count
        if unknown := sorted(set(sizes) - set(self._known)):
            warn(f"the model has no class {listed(unknown)}, so those rows count as wrong.")
        ((commonest, most),), n_rows = sizes.most_common(1), sizes.total()
        recalls = {label: pairs[label, label] / size for label, size in sizes.items()}
        scores: dict[str, Any] = {
            "accuracy": (sum(pairs[label, label] for label in sizes) / n_rows, most / n_rows),
            "balanced accuracy": (np.mean([*recalls.values()]), 1 / len(sizes)),
        }
        areas = [
            roc_auc_score(*np.indices(counts.shape).reshape(2, -1), sample_weight=counts.ravel())
            for _, counts in self._ranks.values()
            if counts.any(axis=1).all()
        ]
        scores |= {"AUC": (np.mean(areas), 0.5)} if areas else {}
        if self._ranks:
            scores["log-loss"] = self._loss / n_rows, entropy([*sizes.values()])
        labels = self._known + unknown
        if len(labels) <= _MAX_CLASSES_SHOWN:
            table: list[Any] = [["true \\ predicted", *self._known]]
            table += [[a, *(pairs[a, b] for b in self._known)] for a in labels]
        else:
            errors = [[a, b, count] for (a, b), count in pairs.most_common() if a != b]
            table = [["true", "predicted", "commonest errors"], *errors[:10]]
            labels = sorted(recalls, key=recalls.__getitem__)[:_MAX_CLASSES_SHOWN]
        by_class = [
            [a, *(f"{pairs[a, a] / n:.4f}" if n else "-" for n in (calls[a], sizes[a])), sizes[a]]
            for a in labels
        ]
        by_class.insert(0, ["class", "precision", "recall", "rows"])
        return [
            *_beside_a_guess(quoted(commonest), scores, ".4f"),
            "",
            *_table(table),
            "",
            *_table(by_class),
        ]


class NumberScores:
    """Sums the errors. The targets wait in a file until their mean is known."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._n_rows, self._total, self._errors = spool, 0, 0.0, np.zeros(2)

    def _sums(self, errors: Array) -> Array:
        return np.array([np.abs(errors).sum(), (errors**2).sum()])

    def add(self, truth: Array, predicted: Array, *others: Array) -> None:
        """Take some rows."""
        if others:
            raise ValueError("score needs a model with one output.")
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


def score(arguments: Namespace) -> None:
    """Stream a labelled table through a saved model, and print how well it did."""
    saved, n_scored = SavedModel(arguments, "predict"), 0
    if not (name := arguments.target or saved.target.name):
        raise ValueError("This model does not know its target. Pass --target.")
    answers, model = saved.answers(name), saved.model
    with saved.open([name]) as source, tempfile.TemporaryFile() as spool:
        scores = scores_for(model, spool)
        for X, y, _, _ in saved.stream(source, source.find([name]), answers):
            if len(X):
                truth = as_known(y, model.classes_) if answers.categories else y
                scores.add(truth, *saved.results(X, hasattr(model, "predict_proba")))
                n_scored += len(X)
        if not n_scored:
            raise ValueError(f"Every row of {source.path} is bad.")
        print(f"Scored {n_scored:,} rows.", *scores.lines(), sep="\n")
