"""What boosted classifiers share: turning summed scores into labels and probabilities.

A class whose rows all have weight zero is in `classes_`, but the model is not trained on it. The
raw scores have a column for each *trained* class. Two trained classes share one column, which is
the log-odds in favour of the second.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from .._base import Classifier, require
from .._sklearn import StrOptions
from .._validation import checked_weights, class_factors, encode_labels, label_codes
from ..kernels._boosting import LOGIT, log_probabilities
from ..kernels._runtime import Array, as_indices, check_fits
from .base import Boosting
from .dataset import Dataset
from .rounds import Rounds
from .temperature import LabeledScores
from .trees import best_classes

# An untrained class's score is this far below all the others, so that its softmax is exactly 0.
_UNTRAINED_DEFICIT = 1000.0


class ScoredClassifier(Classifier, Boosting):
    """A booster that predicts the class with the highest sum of scores."""

    _class_constraints: ClassVar[dict[str, Any]] = {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }
    _trained_classes: Array  # their positions in `classes_`
    temperature_ = 1.0

    @abstractmethod
    def _staged_scores(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        """Yield the raw scores after each round."""

    # The classes

    def _checked_targets(
        self, y: Array, sample_weight: Array | None, is_training: bool
    ) -> tuple[Array, Array | None]:
        classes, codes = encode_labels(y)  # which also refuses missing and continuous labels
        if not is_training:
            classes = self.classes_
            codes = label_codes(classes, y)
        has_weight = np.bincount(codes, sample_weight, len(classes)) > 0
        weight_of_row = None
        if self.class_weight is not None:
            weights = checked_weights(sample_weight, len(y))
            weight_of_class = class_factors(self.class_weight, classes, codes, weights)
            has_weight &= weight_of_class > 0
            weight_of_row = weight_of_class[codes]
        if is_training:
            self._learn_classes(classes, np.flatnonzero(has_weight))
        return y, weight_of_row

    def _learn_classes(self, classes: Array, trained: Array) -> None:
        is_warm_start = self.__sklearn_is_fitted__()
        if is_warm_start and not np.array_equal(classes[trained], self._trained_labels):
            raise ValueError(
                "A warm start needs the same classes as the last fit, which had "
                f"{self._trained_labels}, but y has {classes[trained]}. Set warm_start=False."
            )
        self.classes_ = classes
        self._trained_classes = trained

    @property
    def _trained_labels(self) -> Array:
        return self.classes_[self._trained_classes]

    @property
    def _n_trained_classes(self) -> int:
        return len(self._trained_classes)

    def _n_score_columns(self) -> int:
        return 1 if self._n_trained_classes == 2 else self._n_trained_classes

    def _check_classes(self) -> None:
        """Check the stored classes, and set `n_classes_`."""
        self.n_classes_ = len(self.classes_)
        require(self.classes_.ndim == 1 and self.n_classes_, "its classes are not a list")
        trained = as_indices(self._trained_classes, "The trained classes", 1, self.n_classes_)
        is_sorted = trained.size and (np.diff(trained) > 0).all()
        require(is_sorted, "its trained classes are missing or unsorted")

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_taught" in learned:  # its name before format 4
            learned["_trained_classes"] = learned.pop("_taught")
        super()._upgrade(learned)

    # Computing scores

    def _scores_by_chunk(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the rows, each with its raw scores."""
        return self._tree_scores_by_chunk(rows)

    def _converted_scores(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        """Convert raw scores a chunk at a time, so that they are never all in memory at once."""
        n_rows = rows.shape[0]
        for chunk, scores in self._scores_by_chunk(rows):
            converted = convert(scores)
            if len(converted) == n_rows:
                results = converted
                continue  # which ends the generators sooner than a return would
            if chunk.start == 0:
                check_fits(n_rows * converted[:1].nbytes, "The result")
                results = np.empty((n_rows, *converted.shape[1:]), converted.dtype)
            results[chunk] = converted
        return results

    def _raw_scores(self, rows: Any) -> Array:
        return self._converted_scores(rows, np.asarray)

    def _staged_predictions(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        return map(self._to_labels, self._staged_scores(batches, rows))

    # Converting raw scores

    def _scores_of_trained_classes(self, scores: Array) -> Array:
        if self._n_trained_classes == 2:
            return np.hstack([-scores, scores]) / 2
        return scores

    def _scores_of_all_classes(self, scores: Array, untrained: Any) -> Array:
        return self._with_untrained_classes(self._scores_of_trained_classes(scores), untrained)

    def _with_untrained_classes(self, of_trained_classes: Array, untrained: Any) -> Array:
        """Add a column for each untrained class, filled with the value `untrained`."""
        if self._n_trained_classes == len(self.classes_):
            return of_trained_classes
        columns = np.full((len(of_trained_classes), len(self.classes_)), untrained, float)
        columns[:, self._trained_classes] = of_trained_classes
        return columns

    def _labeled_scores(self, dataset: Dataset, scores: Array) -> LabeledScores:
        """Pair a dataset's raw scores with its labels. Rows of untrained classes are left out."""
        codes = label_codes(self.classes_, dataset.y)
        is_trained = np.isin(codes, self._trained_classes)
        return LabeledScores(
            scores=self._scores_of_trained_classes(scores[is_trained]),
            codes=np.searchsorted(self._trained_classes, codes[is_trained]),
            weights=dataset.weights[is_trained],
        )

    def _to_decision(self, scores: Array) -> Array:
        below_all = -np.abs(scores).max(axis=1, keepdims=True) - _UNTRAINED_DEFICIT
        columns = self._scores_of_all_classes(scores, untrained=below_all)
        if len(self.classes_) == 2:
            return columns[:, 1] - columns[:, 0]
        return columns

    def _to_labels(self, scores: Array) -> Array:
        # A single trained class has one column too, for which `best_classes` may answer 1.
        return self._trained_labels.take(best_classes(scores), mode="clip")

    def _logits(self, scores: Array) -> Array:
        if self._n_trained_classes == 1:
            return np.full_like(scores, -np.inf)  # as the log-odds of a second class
        if self.temperature_ == 1:
            return scores
        with np.errstate(under="ignore"):
            return scores / self.temperature_

    def _to_log_proba(self, scores: Array) -> Array:
        log_proba = log_probabilities(self._logits(scores))[:, : self._n_trained_classes]
        return self._with_untrained_classes(log_proba, untrained=-np.inf)

    def _to_proba(self, scores: Array) -> Array:
        proba = LOGIT.inverse(self._logits(scores))[:, : self._n_trained_classes]
        return self._with_untrained_classes(proba, untrained=0.0)

    def decision_function(self, X: Any) -> Array:
        """Give the summed scores, which are not normalised.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, or (n_samples, n_classes)
            For two classes, a positive score is in favour of the second.
        """
        return self._converted_scores(self._rows_for_predict(X), self._to_decision)

    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score. A tie goes to the first in `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._converted_scores(self._rows_for_predict(X), self._to_labels)

    def predict_proba(self, X: Any) -> Array:
        """Give each class's probability, which is the softmax of the scores.

        AdaBoost first divides the scores by its `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._converted_scores(self._rows_for_predict(X), self._to_proba)

    def predict_log_proba(self, X: Any) -> Array:
        """Give the logarithm of `predict_proba`. It stays finite where that rounds to 0."""
        return self._converted_scores(self._rows_for_predict(X), self._to_log_proba)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield the result of `decision_function` after each round."""
        rows = self._rows_for_predict(X)
        for scores in self._staged_scores(self._fitted_rounds(), rows):
            yield self._to_decision(scores)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict_proba` after each round."""
        rows = self._rows_for_predict(X)
        for scores in self._staged_scores(self._fitted_rounds(), rows):
            yield self._to_proba(scores)
