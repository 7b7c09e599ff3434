"""What boosted classifiers share: from summed scores to classes and probabilities."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_expit, log_softmax

from .._base import Classifier, require
from .._sklearn import StrOptions
from .._validation import checked_weights, class_factors, encode_labels, label_codes
from ..kernels._runtime import Array, as_indices, check_fits, thread_count
from .base import Boosting
from .stopping import Sample
from .temperature import Scored
from .training import Batch
from .trees import winners

_UNTAUGHT = 1000.0  # by which the score of a class that had no weight trails all others


class ScoredClassifier(Classifier, Boosting):
    """Adds up a score for each *taught* class, or for two classes one in favour of the second.

    A class whose rows all weigh 0 is in `classes_`, but is not taught.
    """

    _class_constraints: ClassVar[dict[str, Any]] = {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }
    temperature_ = 1.0

    @abstractmethod
    def _staged_scores(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        """Yield the scores after each round."""

    def _checked_targets(self, y: Array, weights: Any, is_training: bool) -> tuple[Array, Any]:
        classes, codes = encode_labels(y)
        if not is_training:
            classes, codes = self.classes_, label_codes(self.classes_, y)
        factors = None
        has_weight = np.bincount(codes, weights, len(classes)) > 0
        if self.class_weight is not None:
            weights = checked_weights(weights, len(y))
            of_classes = class_factors(self.class_weight, classes, codes, weights)
            has_weight &= of_classes > 0
            factors = of_classes[codes]
        if is_training:
            self._teach(classes, np.flatnonzero(has_weight))
        return y, factors

    def _teach(self, classes: Array, taught: Array) -> None:
        if self.__sklearn_is_fitted__() and not np.array_equal(classes[taught], self._labels):
            raise ValueError("A warm start needs the same classes as the last fit.")
        self.classes_, self._taught = classes, taught

    @property
    def _labels(self) -> Array:
        return self.classes_[self._taught]

    def _check_classes(self) -> int:
        """Count the taught classes."""
        self.n_classes_ = len(self.classes_)
        require(self.classes_.ndim == 1 and self.n_classes_, "its classes are not a list")
        taught = as_indices(self._taught, "The taught classes", 1, self.n_classes_)
        require(taught.size and (np.diff(taught) > 0).all(), "its taught classes are unsorted")
        return len(taught)

    def _by_class(self, scores: Array, others: Any) -> Array:
        """Give a column to each class, and to those that were not taught the `others`."""
        columns = np.hstack([-scores, scores]) / 2 if len(self._taught) == 2 else scores
        return self._widened(columns, others)

    def _widened(self, columns: Array, others: Any) -> Array:
        out = np.full((len(columns), len(self.classes_)), others, float)
        out[:, self._taught] = columns
        return out

    def _scored(self, sample: Sample, scores: Array) -> Scored:
        """Set scores beside the truth, for the rows whose class was taught."""
        codes = label_codes(self.classes_, sample.y)
        rows = np.isin(codes, self._taught)
        columns = self._by_class(scores[rows], 0.0)[:, self._taught]
        return Scored(columns, np.searchsorted(self._taught, codes[rows]), sample.weights[rows])

    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        return map(self._to_labels, self._staged_scores(batches, rows))

    def _stream(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        return self._ensemble.stream(rows, thread_count(self.n_jobs))

    def _scores(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        """Convert scores a chunk at a time, so that all of them are never held at once."""
        example = convert(np.zeros((1, 1 if len(self._taught) == 2 else len(self._taught))))
        check_fits(rows.shape[0] * example.nbytes, "The result")
        out = np.empty((rows.shape[0], *example.shape[1:]), example.dtype)
        for chunk, scores in self._stream(rows):
            out[chunk] = convert(scores)
        return out

    def _to_decision(self, scores: Array) -> Array:
        columns = self._by_class(scores, -np.abs(scores).max(axis=1, keepdims=True) - _UNTAUGHT)
        return columns[:, 1] - columns[:, 0] if len(self.classes_) == 2 else columns

    def _to_labels(self, scores: Array) -> Array:
        return self._labels.take(winners(scores), mode="clip")  # one class is always the answer

    def _to_log_proba(self, scores: Array) -> Array:
        with np.errstate(under="ignore"):
            scores = scores / self.temperature_
            if len(self._taught) == 2:
                return self._widened(log_expit(np.hstack([-scores, scores])), -np.inf)
            return self._widened(log_softmax(scores, axis=1), -np.inf)

    def _to_proba(self, scores: Array) -> Array:
        with np.errstate(under="ignore"):
            return np.exp(self._to_log_proba(scores))

    def decision_function(self, X: Any) -> Array:
        """Give the unnormalised score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, or (n_samples, n_classes)
            For two classes, it is in favour of the second.
        """
        return self._scores(self._rows(X), self._to_decision)

    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score; among ties, the lowest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._scores(self._rows(X), self._to_labels)

    def predict_proba(self, X: Any) -> Array:
        """Give ``softmax(score / temperature_)``, which for two classes is a sigmoid.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._scores(self._rows(X), self._to_proba)

    def predict_log_proba(self, X: Any) -> Array:
        """Give the logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return self._scores(self._rows(X), self._to_log_proba)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        yield from map(self._to_decision, self._staged_scores(self._played(), self._rows(X)))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        yield from map(self._to_proba, self._staged_scores(self._played(), self._rows(X)))
