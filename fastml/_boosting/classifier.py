"""AdaBoost for classification."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_regressor

from .._base import documented, require
from .._sklearn import StrOptions
from .._validation import label_codes, targets_for
from ..kernels._boosting import Forest, as_stumps, bounds_of, initial_weights, presort, resume
from ..kernels._runtime import Array, thread_count
from .adaboost import AdaBoost
from .anatomy import of_classes, of_votes
from .base import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .importances import by_gains, by_votes
from .scores import ScoredClassifier
from .stopping import Sample
from .temperature import Scored, best_temperature, effective_rows, folds, log_loss, row_hashes
from .training import (
    Batch,
    Play,
    learner_rounds,
    one_by_one,
    settled_algorithm,
    tree_booster,
    tree_rounds,
)
from .trees import (
    checked_forest,
    class_scores,
    ensemble_of,
    from_version_1,
    min_leaf_rows,
    swings_of,
    tally_width,
)
from .views import view_of

_ROWS_PER_SPLIT = 20  # with fewer, the training rows say nothing about new ones
_ROWS_CHECKED = 1000
_MIN_HELD_OUT = 500  # rows from early stopping, that also serve for the temperature


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostClassifier(ScoredClassifier, AdaBoost):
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
        leaves for each. It is "discrete" otherwise, and whenever `criterion` is set.
    criterion : {"auto", "error", "gini"}, default="auto"
        What the discrete algorithm's splits minimise. "auto" is "error" for stumps, and "gini",
        which scikit-learn always uses, for deeper trees.
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`. "balanced" gives every class the same total.
    max_depth : int or None, default=1
        Of the built-in trees. None sets no limit.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf of a built-in tree, as a count or as a fraction of the rows.
    calibrate : "auto" or False, default="auto"
        Learn `temperature_` on rows that a model has not seen, unless the scores need none. That
        takes up to one more fit's time from 10,000 rows up, and a few below.
    {parameters}
    random_state : int or RandomState, optional
        Seeds `estimator`, its resampling and the held-out rows. Built-in trees use no randomness.

    Attributes
    ----------
    estimators_ : list
        At depth 1, a `Stump` for each round; deeper, `trees_`; or fitted clones of `estimator`.
    estimator_ : classifier or None
    algorithm_ : {"discrete", "real"}
    estimator_weights_ : ndarray of shape (n_estimators_,)
        On scikit-learn's scale: 2 alpha for two classes. For "real", the learning rate.
    estimator_errors_ : ndarray of shape (n_estimators_,)
        Each round's weighted error; for "real", that of the votes' signs.
    normalizers_ : ndarray of shape (n_estimators_,)
        Each round's Z. For two classes, their running product bounds the training error.
    temperature_ : float
        Divides the scores in `predict_proba`.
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
        **AdaBoost._parameter_constraints,
        **ScoredClassifier._class_constraints,
        "algorithm": [StrOptions({"auto", "discrete", "real"})],
        "criterion": [StrOptions({"auto", "error", "gini"})],
        "calibrate": [StrOptions({"auto"}), "boolean"],
    }
    _outcomes = "estimator_weights_", "estimator_errors_", "normalizers_"
    _learned = (
        *AdaBoost._learned,
        *_outcomes,
        *("classes_", "_taught", "algorithm_", "estimator_", "temperature_"),
    )
    _derived = (*AdaBoost._derived, "n_classes_")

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
        min_samples_leaf: float = 1,
        calibrate: str | bool = "auto",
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
        self.validation_fraction, self.calibrate = validation_fraction, calibrate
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

    def _rounds(self, training: Sample) -> Play:
        """Settle the algorithm, and give the weights that the next round meets."""
        (X, y, weights), codes = training[:3], label_codes(self._labels, training.y)
        scores, votes = None, np.empty(0)
        if not self.__sklearn_is_fitted__():
            self.algorithm_: str = settled_algorithm(self, len(self._taught))
        elif self.algorithm not in ("auto", self.algorithm_):
            raise ValueError(f'A warm start must go on with algorithm="{self.algorithm_}".')
        else:
            self._rebuild()
            scores, votes = self._scores(X, np.asarray), self.estimator_weights_
            if self.estimator_errors_[-1] == 0 and (self._to_labels(scores) == y).all():
                return one_by_one(iter(()))
        if self.estimator is not None:
            weights = initial_weights(weights)
            if scores is not None:
                resume(weights, codes, scores)
            return one_by_one(learner_rounds(self, training, self._labels, weights[:, 0], votes))
        n_threads, real = thread_count(self.n_jobs), self.algorithm_ == "real"
        booster = tree_booster(
            self, presort(X, len(self._taught), n_threads), codes, weights, real, n_threads
        )
        if scores is not None:
            booster.resume(scores, votes.sum())
        return tree_rounds(self, booster, len(votes))

    def _fit(self, training: Sample, held_out: Sample | None) -> None:
        self.estimator_, self.temperature_ = self.estimator, 1.0
        self._boost(self._rounds(training), held_out)
        if self.calibrate and len(self._taught) > 1:
            self.temperature_ = self._temperature(training, held_out)

    def _on(self, sample: Sample) -> Scored:
        return self._scored(sample, self._scores(sample.X, np.asarray))

    def _is_calibrated(self, training: Sample) -> bool:
        """Say whether the model is too small to overfit, and its training rows ask for T = 1."""
        if (forest := self._forest) is not None:
            n_splits = len(forest.feature) // 2
        else:
            n_splits = np.sum([getattr(each, "get_n_leaves", lambda: np.inf)() for each in self])
        n_rows, size = effective_rows(training.weights), len(training.y)
        if _ROWS_PER_SPLIT * n_splits > n_rows:
            return False
        some = np.random.default_rng(0).choice(size, min(size, _ROWS_CHECKED), replace=False)
        scored = self._on(training.some(some))
        second, first = np.sort(scored.scores)[:, -2:].T
        is_modest = (
            np.median(first - second) <= np.log(n_rows) * 2 / 3
        )  # odds that so many rows can show
        return is_modest and log_loss(scored, 1) <= 1.05 * best_temperature(scored)[1] + 0.01

    def _fit_rounds_only(self, training: Sample, weights: Array) -> None:
        """Fit a new model that will only predict, and so needs no weights of its leaves."""
        X = self._checked_rows(training.X, reset=True)
        self._fit(self._sample(X, training.y, weights, None, True), None)

    def _unseen(self, training: Sample, is_held: Array) -> Scored:
        """Score some rows by a like model of the others, on the scale of this one's votes."""
        is_perfect = self.estimator_errors_[-1] == 0
        is_alone = is_perfect and self.algorithm_ == "discrete"  # it outvotes all before it
        twin = clone(self).set_params(n_estimators=1 if is_alone else len(self), verbose=False)
        twin.set_params(algorithm=self.algorithm_, calibrate=False, class_weight=None)
        twin.set_params(n_iter_no_change=None, warm_start=False, random_state=self._seed())
        twin._fit_rounds_only(training, weights := training.weights * ~is_held)
        if twin.estimator_errors_[-1] == 0 and not is_perfect and self.estimator is None:
            min_leaf = min_leaf_rows(self.min_samples_leaf, int(np.count_nonzero(weights)))
            twin = clone(twin).set_params(min_samples_leaf=min_leaf + 1)
            twin._fit_rounds_only(training, weights)
        scores, codes, weights = twin._on(training.some(np.flatnonzero(is_held)))
        scale = self._swings().sum() / (twin._swings().sum() or 1)
        lacking = (0, 0), (0, len(self._taught) - scores.shape[1])
        return Scored(np.pad(scale * scores, lacking, "minimum"), codes, weights)

    def _temperature(self, training: Sample, held_out: Sample | None) -> float:
        if held_out is not None and len((scored := self._on(held_out)).codes) >= _MIN_HELD_OUT:
            return best_temperature(scored)[0]
        if self._is_calibrated(training):
            return 1.0
        keys, scores = training.groups, []
        if keys is None:  # a row and its copies stay together, as they would under a weight
            keys = row_hashes(training.X) if self.estimator is None else np.arange(len(training.y))
        for is_held in folds(keys, training.weights):
            with suppress(ValueError):  # too few rows for a learner
                scores.append(self._unseen(training, is_held))
        if not any(len(each.codes) for each in scores):
            return 1.0
        return best_temperature(Scored(*map(np.concatenate, zip(*scores, strict=True))))[0]

    def _staged_validation(self, batches: Iterable[Batch], sample: Sample) -> Iterator[float]:
        """Scores grow without bound, so the loss is taken at the best temperature from 1 up."""
        temperature = 1.0
        for scores in self._staged_scores(batches, sample.X):
            scored = self._scored(sample, scores)
            if len(self._taught) == 1 or not len(scored.codes):
                yield 0.0
                continue
            temperature, loss = best_temperature(scored, temperature)
            yield -(loss if temperature > 1 else log_loss(scored, 1))

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned and "_taught" not in learned:
            n_classes = len(learned["classes_"])
            learned.update(_taught=np.arange(n_classes), temperature_=1.0)
            if isinstance(stumps := learned["_learners"], dict) and "sides" in stumps:
                real = learned["algorithm_"] == "real"
                learned["_learners"] = from_version_1(stumps, n_classes, real)
        super()._upgrade(learned)

    def _rebuild(self) -> None:
        n_classes, real = self._check_classes(), self.algorithm_ == "real"
        require(real or self.algorithm_ == "discrete", "its algorithm is unknown")
        require(0 < self.temperature_ < np.inf, "its temperature is not positive")
        if isinstance(self._learners, list):
            self._check_votes()
            return
        n_outputs = n_classes if real and n_classes > 2 else 1
        forest = checked_forest(
            self._learners, self.n_features_in_, n_outputs, tally_width(n_classes, real)
        )
        require(real or np.isin(forest.output, range(n_classes)).all(), "a leaf's class is unknown")
        self._check_votes()
        self._ensemble = ensemble_of(forest, self.estimator_weights_, n_classes, real)

    @cached_property
    def estimators_(self) -> list[Any]:
        """The learners, in order."""
        if (forest := self._forest) is None:
            return self._learners
        if self.max_depth != 1 or np.diff(bounds_of(forest.feature)).max() > 3:
            return self.trees_
        return as_stumps(forest, None if self.algorithm_ == "real" else self._labels)

    def _view(self, tree: Forest) -> Any:
        if self.algorithm_ == "real":
            return view_of(tree, of_votes(tree), self, None, criterion="Z")
        return view_of(tree, of_classes(tree), self, self._labels)

    def _staged_scores(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        scores: Any = 0.0
        n_classes, n_threads = len(self._taught), thread_count(self.n_jobs)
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
                guesses = (label_codes(self._labels, learner.predict(rows)) for learner in learners)
                each = (
                    weight * class_scores(codes, n_classes)
                    for weight, codes in zip(outcomes[:, 0], guesses, strict=True)
                )
            for votes in each:
                scores = scores + votes
                yield scores

    def _stream(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        if self._forest is not None:
            return super()._stream(rows)
        return iter([(slice(None), deque(self._staged_scores(self._played(), rows), maxlen=1)[0])])

    def _swings(self) -> Array:
        weights, real = self.estimator_weights_, self.algorithm_ == "real"
        forest = self._forest
        return weights if forest is None else swings_of(forest, weights, len(self._taught), real)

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
            with np.errstate(under="ignore"):  # the loss that was left before each round
                losses = np.cumprod([1, *self.normalizers_.clip(max=1)])
            return by_gains(forest, of_votes, losses, self.n_features_in_)
        describe = of_votes if self.algorithm_ == "real" else of_classes
        return by_votes(forest, describe, self._swings(), self.n_features_in_)
