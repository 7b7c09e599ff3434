"""Computes the scores that ``score`` and ``fit --holdout`` print, one batch at a time.

scikit-learn's metrics need all the rows at once. Here memory does not grow with their number.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from scipy.special import logit
from scipy.stats import entropy
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from .._tables.messages import listed, quoted, warn
from ..kernels._runtime import Array

_MAX_CLASSES_SHOWN = 30
_MAX_ERRORS_SHOWN = 10
_MAX_UNKNOWN_LABELS = 1000
_MAX_EXACT_LOG_ODDS = 1 << 17  # different values
_CHUNK_BYTES = 8 << 20


class _RocCounts:
    """Counts one class's positive and negative rows at each predicted log-odds, for the AUC."""

    def __init__(self) -> None:
        self._log_odds: Array = np.empty(0)
        self._negatives: Array = np.empty(0)
        self._positives: Array = np.empty(0)

    def add(self, is_positive: Array, probabilities: Array) -> None:
        log_odds = np.append(self._log_odds, logit(probabilities.clip(0, 1)))
        self._log_odds, codes = np.unique(log_odds, return_inverse=True)
        if len(self._log_odds) > _MAX_EXACT_LOG_ODDS:  # rounding bounds the memory
            self._log_odds, codes = np.unique(log_odds.astype(np.float16), return_inverse=True)
        self._negatives = np.bincount(codes, np.append(self._negatives, ~is_positive))
        self._positives = np.bincount(codes, np.append(self._positives, is_positive))

    def has_both_kinds(self) -> bool:
        return bool(self._negatives.any() and self._positives.any())

    def area(self) -> float:
        n_values = len(self._log_odds)
        is_positive = np.repeat([0, 1], n_values)
        ranks = np.tile(np.arange(n_values), 2)
        counts = np.append(self._negatives, self._positives)
        return roc_auc_score(is_positive, ranks, sample_weight=counts)


class ClassificationScores:
    """Accumulates a classifier's scores. Labels are compared as text."""

    def __init__(self, classes: Array) -> None:
        self._classes = [str(label) for label in classes]
        self._confusion = Counter[tuple[str, str]]()  # by true and predicted label
        self._n_true = Counter[str]()
        self._n_predicted = Counter[str]()
        self._total_log_loss = 0.0
        self._roc_counts: dict[str, _RocCounts] = {}  # empty if there are no probabilities

    def add(self, truth: Array, predicted: Array, *probabilities: Array) -> None:
        """Add some rows, with an array of probabilities for each class if the model has them."""
        truth = np.array([str(label) for label in truth])
        pairs = Counter(zip(truth.tolist(), map(str, predicted), strict=True))
        self._confusion.update(pairs)
        for (true_label, predicted_label), count in pairs.items():
            self._n_true[true_label] += count
            self._n_predicted[predicted_label] += count
        if len(self._n_true) > len(self._classes) + _MAX_UNKNOWN_LABELS:
            raise ValueError(
                f"The target has over {_MAX_UNKNOWN_LABELS:,} labels that the model lacks. "
                "Check that --target names the right column."
            )

        probability_of_truth = np.zeros(len(truth))
        for label, class_probabilities in zip(self._classes, probabilities, strict=False):
            is_label = truth == label
            probability_of_truth[is_label] = class_probabilities[is_label]
            self._roc_counts.setdefault(label, _RocCounts()).add(is_label, class_probabilities)
        self._total_log_loss -= np.log(probability_of_truth.clip(np.finfo(float).eps)).sum()

    def report(self) -> str:
        """Give three tables: the scores, the confusion, and each class's precision and recall."""
        unknown = sorted(set(self._n_true) - set(self._classes))
        if unknown:
            warn(
                f"the model has no class {listed(unknown)}, so the rows with such a label count "
                "as wrong. Check the spelling, or fit again on rows that have it."
            )
        labels = self._classes + unknown
        if len(labels) <= _MAX_CLASSES_SHOWN:
            confusion = self._confusion_table(labels)
        else:
            confusion = self._commonest_errors()
            labels = sorted(self._n_true, key=self._recall)[:_MAX_CLASSES_SHOWN]
        return "\n\n".join([self._overall_scores(), confusion, self._scores_by_class(labels)])

    def _recall(self, label: str) -> float:
        return self._confusion[label, label] / self._n_true[label]

    def _overall_scores(self) -> str:
        n_rows = self._n_true.total()
        n_right = sum(self._confusion[label, label] for label in self._n_true)
        commonest, n_commonest = self._n_true.most_common(1)[0]
        recalls = [self._recall(label) for label in self._n_true]
        scores: dict[str, tuple[Any, Any]] = {
            "accuracy": (n_right / n_rows, n_commonest / n_rows),
            "balanced accuracy": (np.mean(recalls), 1 / len(recalls)),
        }
        areas = [counts.area() for counts in self._roc_counts.values() if counts.has_both_kinds()]
        if areas:
            scores["AUC"] = (np.mean(areas), 0.5)
        if self._roc_counts:
            scores["log-loss"] = (self._total_log_loss / n_rows, entropy([*self._n_true.values()]))
        return _beside_baseline(scores, quoted(commonest), ".4f")

    def _confusion_table(self, labels: list[str]) -> str:
        rows: list[list[Any]] = [["true \\ predicted", *self._classes]]
        for label in labels:
            rows.append([label, *(self._confusion[label, other] for other in self._classes)])
        return _aligned(rows)

    def _commonest_errors(self) -> str:
        errors = [
            [true_label, predicted_label, count]
            for (true_label, predicted_label), count in self._confusion.most_common()
            if true_label != predicted_label
        ]
        return _aligned([["true", "predicted", "commonest errors"], *errors[:_MAX_ERRORS_SHOWN]])

    def _scores_by_class(self, labels: list[str]) -> str:
        rows: list[list[Any]] = [["class", "precision", "recall", "rows"]]
        for label in labels:
            n_right = self._confusion[label, label]
            precision = _ratio(n_right, self._n_predicted[label])
            recall = _ratio(n_right, self._n_true[label])
            rows.append([label, precision, recall, self._n_true[label]])
        return _aligned(rows)


class _Errors:
    """Sums of the absolute and the squared errors."""

    def __init__(self) -> None:
        self.absolute = 0.0
        self.squared = 0.0

    def add(self, errors: Array) -> None:
        self.absolute += np.abs(errors).sum()
        self.squared += (errors**2).sum()


class RegressionScores:
    """Accumulates a regressor's scores.

    The baseline predicts the targets' mean, which is known only at the end. Until then the targets
    wait in `target_file`.
    """

    def __init__(self, target_file: BinaryIO) -> None:
        self._target_file = target_file
        self._n_rows = 0
        self._target_sum = 0.0
        self._errors = _Errors()

    def add(self, truth: Array, predicted: Array, *more_outputs: Array) -> None:
        """Add some rows."""
        if more_outputs:
            raise ValueError(
                f"score needs a model with one output, but this one has {1 + len(more_outputs)}. "
                "Score it in Python."
            )
        truth = truth.astype(np.float64)
        self._target_file.write(truth.tobytes())
        self._n_rows += len(truth)
        self._target_sum += truth.sum()
        self._errors.add(truth - predicted)

    def report(self) -> str:
        """Give a table of R squared and the mean errors."""
        mean = self._target_sum / self._n_rows
        baseline = _Errors()
        self._target_file.seek(0)
        while chunk := self._target_file.read(_CHUNK_BYTES):
            baseline.add(np.frombuffer(chunk) - mean)

        # Each score is a pair: the model's, and the baseline's.
        mean_absolute = np.array([self._errors.absolute, baseline.absolute]) / self._n_rows
        mean_squared = np.array([self._errors.squared, baseline.squared]) / self._n_rows
        variance = baseline.squared / self._n_rows
        r_squared = 1 - mean_squared / variance if variance else np.full(2, np.nan)
        scores = {"R^2": r_squared, "MAE": mean_absolute, "RMSE": np.sqrt(mean_squared)}
        return _beside_baseline(scores, f"{mean:.6g}", ".6g")


@contextmanager
def open_scores(model: Any) -> Iterator[ClassificationScores | RegressionScores]:
    """Start the scores that suit a fitted model."""
    if is_classifier(model):
        yield ClassificationScores(model.classes_)
    else:
        with tempfile.TemporaryFile() as target_file:
            yield RegressionScores(target_file)


def _ratio(part: int, whole: int) -> str:
    return f"{part / whole:.4f}" if whole else "-"


def _beside_baseline(scores: Mapping[str, Any], constant: str, number_format: str) -> str:
    """Tabulate pairs of scores: the model's, and that of always predicting a constant."""
    rows = [["", "model", f"always {constant}"]]
    for name, pair in scores.items():
        rows.append([name, *(format(value, number_format) for value in pair)])
    return _aligned(rows)


def _aligned(rows: list[list[Any]]) -> str:
    """Lay out a table, with the first column flush left and the others flush right."""
    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = []
    for first, *others in texts:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        lines.append("  ".join(cells))
    return "\n".join(lines)
