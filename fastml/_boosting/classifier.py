"""AdaBoost for classification."""

from collections import deque
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from .._base import fitting, require
from .._learners import adopt_input_tags
from .._validation import (
    dense_rows,
    encode_labels,
    label_codes,
    learner_rows,
    take,
    targets_for,
    weighted_rows,
)
from ..kernels._boosting import presort
from ..kernels._runtime import Array, check_finite, check_fits, thread_count
from .base import BoostingBase
from .stump import (
    check_columns,
    class_scores,
    ensemble_of,
    readable,
    stump_votes,
    to_columns,
    winners,
)
from .training import fit_learners, fit_stumps, settled_algorithm


class AdaBoostClassifier(ClassifierMixin, BoostingBase):
    """AdaBoost on exactly searched stumps, or on any classifier.

    Parameters
    ----------
    estimator : classifier, optional
        By default, built-in stumps, which take NaN as a missing value. A learner that takes no
        `sample_weight` is boosted by weighted resampling.
    n_estimators : int, default=50
        The most rounds. A learner that is perfect, or no better than chance, ends the fit.
    learning_rate : float, default=1.0
    algorithm : {"auto", "discrete", "real"}, default="auto"
        "discrete" is the textbook algorithm, and SAMME for more than two classes. "real" uses
        confidence-rated stumps, as AdaBoost.MH for more than two classes. "auto" is "real" for
        built-in stumps with more than two classes, and otherwise "discrete".
    criterion : {"error", "gini"}, default="error"
        What the discrete algorithm's stumps minimise. scikit-learn's use "gini".
    random_state : int or RandomState, optional
        Seeds `estimator` and its resampling. Built-in stumps use no randomness.
    n_jobs : int, optional
        Threads for built-in stumps. By default, all that Numba may use.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of Stump, or of fitted clones of `estimator`
    estimator_ : classifier or None
    algorithm_ : {"discrete", "real"}
    estimator_weights_ : ndarray of shape (n_estimators,)
        On scikit-learn's scale: 2 alpha for two classes. For "real", the learning rate.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted error; for "real", that of the votes' signs.
    normalizers_ : ndarray of shape (n_estimators,)
        Each round's Z. For two classes, their running product bounds the training error.
    feature_importances_ : ndarray of shape (n_features_in_,)
    classes_ : ndarray of shape (n_classes_,)
    n_classes_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` has column names.

    Examples
    --------
    >>> model = AdaBoostClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.estimators_
    [Stump(feature=0, threshold=2.5, left='no', right='yes', missing_left=True)]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BoostingBase._parameter_constraints,
        "algorithm": [StrOptions({"auto", "discrete", "real"})],
        "criterion": [StrOptions({"error", "gini"})],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _learned = (
        "classes_",
        "algorithm_",
        "estimator_",
        "estimator_weights_",
        "estimator_errors_",
        "normalizers_",
        "_learners",
    )
    _derived = ("estimators_", "n_classes_", "_ensemble", "_swings")

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "auto",
        criterion: str = "error",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.algorithm, self.criterion = estimator, algorithm, criterion
        self.n_estimators, self.learning_rate = n_estimators, learning_rate
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _rows(self, X: Any, *, reset: bool) -> Any:
        if not reset:
            self._check_fitted()
        return (dense_rows if self.estimator_ is None else learner_rows)(self, X, reset=reset)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Zero leaves a row out. For built-in stumps, an integer is the same as repeating it.

        Returns
        -------
        self
        """
        if self.estimator is not None and self.algorithm == "real":
            raise ValueError('algorithm="real" needs the built-in stumps: leave estimator=None.')
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise ValueError("estimator is a regressor: boost it with AdaBoostRegressor.")
        self.estimator_ = self.estimator
        X = self._rows(X, reset=True)
        y = targets_for(X, y)
        rows, weights = weighted_rows(sample_weight, len(y))
        self.classes_, codes = encode_labels(y if rows is None else y[rows])
        self.algorithm_ = settled_algorithm(self, len(self.classes_))
        self._learners: Any
        if self.estimator is None:
            check_finite(X, "X", allow_nan=True)
            n_threads, real = thread_count(self.n_jobs), self.algorithm_ == "real"
            n_weights = len(codes) * (len(self.classes_) if real else 1)
            check_fits(8 * n_weights, "A weight for each row and class")
            table = presort(X, rows, n_threads)
            stumps = fit_stumps(self, X, rows, table, codes, weights, real, n_threads)
            self._learners = to_columns(stumps)
            votes, errors, normalizers = stumps.weights, stumps.errors, stumps.normalizers
        else:
            X, rng = take(X, rows), check_random_state(self.random_state)
            self._learners, outcomes = fit_learners(self, X, self.classes_, codes, weights, rng)
            votes, errors, normalizers = outcomes
        self._record(votes, errors)
        self.normalizers_ = self._padded(normalizers, 1)
        self._rebuild()
        return self

    def _rebuild(self) -> None:
        self.n_classes_, weights = len(self.classes_), self.estimator_weights_
        if self.estimator_ is not None:
            self.estimators_ = self._learners
            self._swings = weights[: len(self._learners)]
            return
        real = self.algorithm_ == "real"
        require(real or self.algorithm_ == "discrete", "its algorithm is unknown")
        require(self.classes_.ndim == 1 and self.n_classes_, "its classes are not a list")
        check_columns(self._learners, self.n_features_in_, self.n_classes_, real)
        self.estimators_ = readable(self._learners, self.classes_, real)
        for values in (weights, self.estimator_errors_, self.normalizers_):
            is_whole = values.ndim == 1 and len(values) >= len(self.estimators_)
            require(is_whole and np.isfinite(values).all(), "it lacks some rounds' figures")
        votes = stump_votes(self._learners, weights, self.n_classes_, real)
        self._ensemble = ensemble_of(self._learners, votes)
        sides = np.ptp(votes, axis=2) if self.n_classes_ > 2 else np.abs(votes[..., 0])
        self._swings = sides.max(axis=1)  # the most that each round can move a margin

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        rows = self._rows(X, reset=False)
        if self.estimator_ is None:
            yield from self._ensemble.staged(rows)
            return
        scores: Any = 0.0
        for learner, weight in zip(self.estimators_, self.estimator_weights_, strict=False):
            codes = label_codes(self.classes_, learner.predict(rows))
            scores = scores + weight * class_scores(codes, self.n_classes_)
            yield scores

    def _from_scores(self, X: Any, convert: Callable[[Array], Array]) -> Array:
        """Convert scores a chunk at a time, so that all of them are never held at once."""
        self._check_fitted()
        if self.estimator_ is not None:
            return convert(deque(self._staged_scores(X), maxlen=1)[0])
        rows = self._rows(X, reset=False)
        example = convert(np.zeros((1, self._ensemble.n_outputs)))
        check_fits(len(rows) * example.nbytes, "The result")
        out = np.empty((len(rows), *example.shape[1:]), example.dtype)
        for chunk, scores in self._ensemble.stream(rows, thread_count(self.n_jobs)):
            out[chunk] = convert(scores)
        return out

    def _to_decision(self, scores: Array) -> Array:
        return scores[:, 0].copy() if self.n_classes_ == 2 else scores.copy()

    def _to_labels(self, scores: Array) -> Array:
        return self.classes_.take(winners(scores), mode="clip")  # one class is always the answer

    def _to_log_proba(self, scores: Array) -> Array:
        if self.n_classes_ == 2:
            return log_expit(np.hstack([-scores, scores]))
        with np.errstate(under="ignore"):
            return log_softmax(log_expit(scores) if self.algorithm_ == "real" else scores, axis=1)

    def _to_proba(self, scores: Array) -> Array:
        if self.n_classes_ == 2:
            return expit(np.hstack([-scores, scores]))
        with np.errstate(under="ignore"):
            return np.exp(self._to_log_proba(scores))

    def decision_function(self, X: Any) -> Array:
        """Give the unnormalised score, on the log-odds scale.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, or (n_samples, n_classes)
            For two classes, ``2 * sum(alpha * h(x))``, in favour of the second.
        """
        return self._from_scores(X, self._to_decision)

    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score; among ties, the lowest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._from_scores(X, self._to_labels)

    def predict_proba(self, X: Any) -> Array:
        """Give the score's sigmoid, its softmax for SAMME, or normalised sigmoids for MH.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._from_scores(X, self._to_proba)

    def predict_log_proba(self, X: Any) -> Array:
        """Give the logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return self._from_scores(X, self._to_log_proba)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        yield from map(self._to_decision, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        yield from map(self._to_labels, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        yield from map(self._to_proba, self._staged_scores(X))

    def margins(self, X: Any, y: Any) -> Array:
        """Give the true class's score less the best other's, over the most that it could be.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        ndarray of shape (n_samples,)
            From -1 to 1, and negative where the model is wrong.
        """
        scores = self.decision_function(X)
        codes = label_codes(self.classes_, targets_for(scores, y))
        if self.n_classes_ == 1:
            return np.ones(len(codes))
        if self.n_classes_ == 2:
            leads = scores * (2 * codes - 1)
        else:
            rows = np.arange(len(codes))
            own = scores[rows, codes]
            scores[rows, codes] = -np.inf
            leads = own - scores.max(axis=1)
        return np.clip(leads / (self._swings.sum() or 1), -1, 1)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the ensemble's votes."""
        self._check_fitted()
        if self.estimator_ is not None:
            return self._learner_importances()
        stumps = self._learners
        splits = np.isfinite(stumps["threshold"]) | ~stumps["missing_left"]
        totals = np.bincount(stumps["feature"], self._swings * splits, self.n_features_in_)
        return totals / (totals.sum() or 1)

    def __sklearn_tags__(self) -> Any:
        return adopt_input_tags(super().__sklearn_tags__(), self.estimator)
