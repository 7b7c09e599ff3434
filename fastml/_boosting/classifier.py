"""AdaBoost for classification."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin, is_regressor

from .._base import documented, fitting, require
from .._sklearn import StrOptions
from .._validation import (
    class_factors,
    encode_labels,
    label_codes,
    take,
    targets_for,
    weighted_rows,
)
from ..kernels._boosting import Forest, Rows, Rule, as_stumps, bounds_of, make_rule, presort, resume
from ..kernels._runtime import Array, check_fits, thread_count
from .anatomy import of_classes, of_votes
from .base import SHARED_ATTRIBUTES, SHARED_PARAMETERS, BoostingBase
from .importances import by_loss_removed, by_votes
from .stopping import hold_out
from .training import Batch, learner_rounds, one_by_one, settled_algorithm, tree_rounds
from .trees import (
    checked_forest,
    class_scores,
    ensemble_of,
    from_version_1,
    swings_of,
    tally_width,
    winners,
)
from .views import view_of


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostClassifier(ClassifierMixin, BoostingBase):
    """AdaBoost on exactly searched stumps or trees, or on any classifier.

    Parameters
    ----------
    estimator : classifier, optional
        By default, built-in trees, which take sparse input, and NaN as a missing value. A learner
        that takes no `sample_weight` is boosted by weighted resampling.
    n_estimators : int, default=50
        The most rounds. A learner that is perfect, or no better than chance, ends the fit.
    learning_rate : float, default=1.0
    algorithm : {"auto", "discrete", "real"}, default="auto"
        "discrete" is the textbook algorithm, and SAMME for more than two classes. "real" uses
        confidence-rated trees, as AdaBoost.MH for more than two classes. "auto" is "real" for
        more than two classes and built-in trees that are shallow for so many, with under 16
        leaves for each. It is "discrete" otherwise, and above depth 1 if `criterion` is set.
    criterion : {"auto", "error", "gini"}, default="auto"
        What the discrete algorithm's splits minimise. "auto" is "error" for stumps, and "gini",
        which scikit-learn always uses, for deeper trees.
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`. "balanced" gives every class the same total.
    max_depth : int or None, default=1
        Of the built-in trees. None sets no limit.
    {parameters}
    random_state : int or RandomState, optional
        Seeds `estimator`, its resampling and the held-out rows. Built-in trees use no randomness.

    Attributes
    ----------
    estimators_ : list
        At depth 1, a `Stump` for each round; deeper, `trees_`; or fitted clones of `estimator`.
    estimator_ : classifier or None
    algorithm_ : {"discrete", "real"}
    estimator_weights_ : ndarray of shape (n_estimators,)
        On scikit-learn's scale: 2 alpha for two classes. For "real", the learning rate.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each round's weighted error; for "real", that of the votes' signs.
    normalizers_ : ndarray of shape (n_estimators,)
        Each round's Z. For two classes, their running product bounds the training error.
    classes_ : ndarray of shape (n_classes_,)
    n_classes_ : int
    {attributes}

    Examples
    --------
    >>> model = AdaBoostClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.estimators_
    [Stump(feature=0, threshold=2.5, left='no', right='yes', missing_left=True)]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BoostingBase._parameter_constraints,
        "algorithm": [StrOptions({"auto", "discrete", "real"})],
        "criterion": [StrOptions({"auto", "error", "gini"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _learned = (*BoostingBase._learned, "classes_", "algorithm_", "estimator_", "normalizers_")
    _derived = (*BoostingBase._derived, "n_classes_")
    _third_outcome = "normalizers_"

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "auto",
        criterion: str = "auto",
        class_weight: Any = None,
        max_depth: int | None = 1,
        min_samples_leaf: int = 1,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.algorithm, self.criterion = estimator, algorithm, criterion
        self.n_estimators, self.learning_rate = n_estimators, learning_rate
        self.max_depth, self.min_samples_leaf = max_depth, min_samples_leaf
        self.class_weight, self.warm_start = class_weight, warm_start
        self.n_iter_no_change, self.tol = n_iter_no_change, tol
        self.validation_fraction = validation_fraction
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _validate_params(self) -> None:
        if isinstance(self.algorithm, str) and self.algorithm in ("SAMME", "SAMME.R"):
            ours = "discrete" if self.algorithm == "SAMME" else "real"
            raise ValueError(f'For algorithm="{self.algorithm}", use algorithm="{ours}".')
        super()._validate_params()
        if self.estimator is not None and self.algorithm == "real":
            raise ValueError('algorithm="real" needs the built-in trees: leave estimator=None.')
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise ValueError("estimator is a regressor: boost it with AdaBoostRegressor.")

    def _weighted_rows(self, y: Array, sample_weight: Any) -> tuple[Array | None, Array]:
        rows, weights = weighted_rows(sample_weight, len(y))
        if self.class_weight is None:
            return rows, weights
        classes, codes = encode_labels(y)
        every_weight = np.zeros(len(y))
        every_weight[slice(None) if rows is None else rows] = weights
        factors = class_factors(self.class_weight, classes, codes, every_weight)
        return weighted_rows(every_weight * factors[codes], len(y))

    def _rule(self, X: Any, y: Array, rows: Array | None, weights: Array) -> Rule:
        """Settle the classes and the algorithm, and give the weights that the next round meets."""
        (classes, codes), played = encode_labels(take(y, rows)), self._played()
        algorithm = settled_algorithm(self, len(classes))
        if played and not np.array_equal(classes, self.classes_):
            raise ValueError("A warm start needs the same classes as the last fit.")
        if played and self.algorithm not in ("auto", self.algorithm_):
            raise ValueError(f'A warm start must go on with algorithm="{self.algorithm_}".')
        self.classes_: Array = classes
        self.algorithm_: str = self.algorithm_ if played else algorithm
        multilabel = self.algorithm_ == "real" and len(classes) > 2
        check_fits(16 * len(codes) * len(classes) * multilabel, "A weight for each row and class")
        rule = make_rule(codes, weights, self.learning_rate, multilabel)
        if played:
            self._rebuild()
            resume(rule, self._scores(take(X, rows), np.asarray), self.estimator_weights_.sum())
        return rule

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Zero leaves a row out. For built-in trees, an integer is the same as repeating it,
            except to `min_samples_leaf`.

        Returns
        -------
        self
        """
        X = self._training_rows(X)
        y = targets_for(X, y)
        rows, weights, held_out = hold_out(self, X, y, *self._weighted_rows(y, sample_weight))
        rule, self.estimator_ = self._rule(X, y, rows, weights), self.estimator
        n_played = self._count() if self.__sklearn_is_fitted__() else 0
        is_perfect = n_played and self.estimator_errors_[n_played - 1] == 0
        if is_perfect and (self._scores(take(X, rows), self._to_labels) == take(y, rows)).all():
            play = one_by_one(iter(()))
        elif self.estimator is None:
            n_threads = thread_count(self.n_jobs)
            training = Rows(X, rows, presort(X, rows, n_threads))
            play = tree_rounds(self, training, rule, self.algorithm_ == "real", n_threads)
        else:
            play = one_by_one(learner_rounds(self, take(X, rows), self.classes_, rule, n_played))
        self._boost(play, held_out)
        return self

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:
            learned.setdefault("validation_score_", np.empty(0))
            if isinstance(stumps := learned["_learners"], dict) and "sides" in stumps:
                real = learned["algorithm_"] == "real"
                learned["_learners"] = from_version_1(stumps, len(learned["classes_"]), real)

    def _rebuild(self) -> None:
        self.n_classes_, real = len(self.classes_), self.algorithm_ == "real"
        require(real or self.algorithm_ == "discrete", "its algorithm is unknown")
        require(self.classes_.ndim == 1 and self.n_classes_, "its classes are not a list")
        if isinstance(self._learners, list):
            self._check_outcomes()
            return
        n_outputs = self.n_classes_ if real and self.n_classes_ > 2 else 1
        forest = checked_forest(
            self._learners, self.n_features_in_, n_outputs, tally_width(self.n_classes_, real)
        )
        are_classes = np.isin(forest.output, np.arange(self.n_classes_)).all
        require(real or are_classes(), "a leaf's class is unknown")
        self._check_outcomes()
        self._ensemble = ensemble_of(forest, self.estimator_weights_, self.n_classes_, real)

    @cached_property
    def estimators_(self) -> list[Any]:
        """The learners, in order."""
        if (forest := self._forest) is None:
            return self._learners
        if self.max_depth != 1 or np.diff(bounds_of(forest.feature)).max() > 3:
            return self.trees_
        return as_stumps(forest, None if self.algorithm_ == "real" else self.classes_)

    def _view(self, tree: Forest, number: int) -> Any:
        if self.algorithm_ == "real":
            return view_of(tree, of_votes(tree), self, None, criterion="Z")
        return view_of(tree, of_classes(tree), self, self.classes_)

    def _staged_scores(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        scores: Any = 0.0
        n_classes, n_threads = len(self.classes_), thread_count(self.n_jobs)
        for learners, outcomes in batches:
            if isinstance(learners, Forest):
                ensemble = ensemble_of(
                    learners, outcomes[:, 0], n_classes, self.algorithm_ == "real"
                )
                each = (
                    ensemble.votes_of(rows, slice(t, t + 1), n_threads)
                    for t in range(len(ensemble))
                )
            else:
                guesses = (
                    label_codes(self.classes_, learner.predict(rows)) for learner in learners
                )
                each = (
                    weight * class_scores(codes, n_classes)
                    for weight, codes in zip(outcomes[:, 0], guesses, strict=True)
                )
            for votes in each:
                scores = scores + votes
                yield scores

    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        return map(self._to_labels, self._staged_scores(batches, rows))

    def _scores(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        """Convert scores a chunk at a time, so that all of them are never held at once."""
        if isinstance(self._learners, list):
            return convert(deque(self._staged_scores(self._played(), rows), maxlen=1)[0])
        example = convert(np.zeros((1, self._ensemble.n_outputs)))
        check_fits(rows.shape[0] * example.nbytes, "The result")
        out = np.empty((rows.shape[0], *example.shape[1:]), example.dtype)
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
        """Give the score's sigmoid, its softmax for SAMME, or normalised sigmoids for MH.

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

    def _swings(self) -> Array:
        if (forest := self._forest) is None:
            return self.estimator_weights_[: len(self)]
        return swings_of(
            forest, self.estimator_weights_, self.n_classes_, self.algorithm_ == "real"
        )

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
        return np.clip(leads / (self._swings().sum() or 1), -1, 1)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the votes, or for "real" of the loss that its splits removed."""
        if (forest := self._forest) is None:
            return self._learner_importances()
        if self.algorithm_ == "real" and forest.tally.any():
            return by_loss_removed(forest, self.normalizers_, self.n_features_in_)
        describe = of_votes if self.algorithm_ == "real" else of_classes
        return by_votes(forest, describe, self._swings(), self.n_features_in_)
