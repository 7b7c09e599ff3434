"""AdaBoost for classification: the discrete algorithm (SAMME) and the real one (AdaBoost.MH)."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from .._base import documented, require
from .._sklearn import StrOptions
from .._validation import label_codes, targets_for
from ..kernels._boosting import Forest, as_stumps, initial_weights, presort, resume
from ..kernels._runtime import Array, thread_count
from .adaboost import AdaBoost
from .adaboost_rounds import estimator_rounds, resolve_algorithm, tree_booster, tree_rounds
from .calibration import CalibrationMixin
from .dataset import Dataset
from .docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .importances import importances_by_gain, importances_by_vote
from .node_statistics import discrete_nodes, real_nodes
from .rounds import RoundFitter, Rounds, one_at_a_time
from .scores import ScoredClassifier
from .temperature import best_temperature, log_loss
from .trees import (
    checked_forest,
    class_scores,
    count_leaf_sums,
    ensemble_of,
    from_version_1,
    has_vote_per_class,
    leaves_per_tree,
    max_margin_changes,
)
from .views import as_class_tree, as_value_tree

_SKLEARN_ALGORITHMS = {"SAMME": "discrete", "SAMME.R": "real"}


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostClassifier(CalibrationMixin, AdaBoost):
    """AdaBoost on stumps or trees with exactly searched splits, or on any classifier.

    Parameters
    ----------
    estimator : classifier, optional
        The learner to boost. By default it is a built-in tree, which takes sparse input, and NaN
        as a missing value. A learner that takes no `sample_weight` gets a weighted resample.
    n_estimators : int, default=50
        The largest number of rounds. A learner that is perfect, or no better than chance, ends the
        fit early.
    learning_rate : float, default=1.0
        Multiplies each learner's vote.
    algorithm : {"auto", "discrete", "real"}, default="auto"
        "discrete" is the textbook algorithm, and SAMME for more than two classes. "real" uses
        confidence-rated trees, and AdaBoost.MH for more than two classes. "auto" chooses "real"
        for more than two classes if the built-in trees can have fewer than 16 leaves for each
        class and `criterion` is not set. Otherwise it chooses "discrete".
    criterion : {"auto", "error", "gini"}, default="auto"
        What the splits of the discrete algorithm minimise. "auto" is "error" for stumps, and "gini"
        for deeper trees. scikit-learn always uses "gini".
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`. "balanced" gives every class the same total weight.
    max_depth : int or None, default=1
        The greatest depth of a built-in tree. None sets no limit.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf of a built-in tree, as a count or as a fraction of the rows.
    calibrate : "auto" or False, default="auto"
        Learn `temperature_` on held-out rows, unless the scores need none. From 10,000 rows up that
        takes up to one more fit, and on fewer rows up to four.
    {parameters}
    random_state : int or RandomState, optional
        Seeds `estimator`, its resamples and the held-out rows. Built-in trees use no randomness.

    Attributes
    ----------
    estimators_ : list
        A `Stump` for each round at depth 1, `trees_` at a greater depth, or the fitted clones of
        `estimator`.
    estimator_ : classifier or None
        The learner that is boosted, or None for the built-in trees.
    algorithm_ : {"discrete", "real"}
        The algorithm that ran.
    estimator_weights_ : ndarray of shape (n_estimators_,)
        Each learner's vote, on scikit-learn's scale, which is 2 alpha for two classes. For "real"
        it is the learning rate.
    estimator_errors_ : ndarray of shape (n_estimators_,)
        Each learner's weighted error. For "real" it is the error of the signs of its votes.
    normalizers_ : ndarray of shape (n_estimators_,)
        Each round's Z, by which the updated weights are divided. For two classes, their running
        product is an upper bound on the training error.
    temperature_ : float
        Divides the scores in `predict_proba`.
    classes_ : ndarray of shape (n_classes_,)
        The class labels, in sorted order.
    n_classes_ : int
        The number of classes.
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
    _round_attributes = "estimator_weights_", "estimator_errors_", "normalizers_"
    _learned = (
        *AdaBoost._learned,
        *_round_attributes,
        "classes_",
        "_trained_classes",
        "algorithm_",
        "estimator_",
        "temperature_",
    )
    _derived = (*AdaBoost._derived, "n_classes_")
    algorithm_: str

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
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.criterion = criterion
        self.class_weight = class_weight
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.calibrate = calibrate
        self.warm_start = warm_start
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _validate_params(self) -> None:
        if isinstance(self.algorithm, str) and self.algorithm in _SKLEARN_ALGORITHMS:
            our_name = _SKLEARN_ALGORITHMS[self.algorithm]
            raise ValueError(f'For algorithm="{self.algorithm}", use algorithm="{our_name}".')
        super()._validate_params()
        if self.estimator is not None and self.algorithm == "real":
            raise ValueError('algorithm="real" needs the built-in trees: leave estimator=None.')
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise ValueError("estimator is a regressor: boost it with AdaBoostRegressor.")

    @property
    def _is_real(self) -> bool:
        return self.algorithm_ == "real"

    # Fitting

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        self.estimator_ = self.estimator
        self.temperature_ = 1.0
        if self.__sklearn_is_fitted__():
            fit_rounds = self._warm_round_fitter(training)
        else:
            self.algorithm_ = resolve_algorithm(self, self._n_trained_classes)
            fit_rounds = self._round_fitter(training, None, np.empty(0))
        self._boost(fit_rounds, validation)
        if self.calibrate and self._n_trained_classes > 1:
            self.temperature_ = self._learn_temperature(training, validation)

    def _warm_round_fitter(self, training: Dataset) -> RoundFitter:
        if self.algorithm not in ("auto", self.algorithm_):
            raise ValueError(
                f'A warm start must go on with algorithm="{self.algorithm_}", but got '
                f'"{self.algorithm}". Set warm_start=False to change the algorithm.'
            )
        self._rebuild()
        scores = self._raw_scores(training.X)
        ended_perfect = self.estimator_errors_[-1] == 0
        if ended_perfect and (self._to_labels(scores) == training.y).all():
            return one_at_a_time(iter([]))  # nothing is left to learn
        return self._round_fitter(training, scores, self.estimator_weights_)

    def _round_fitter(
        self, training: Dataset, earlier_scores: Array | None, earlier_votes: Array
    ) -> RoundFitter:
        """Set up the next rounds. The rows' weights follow from the earlier rounds' scores."""
        labels = self._trained_labels
        codes = label_codes(labels, training.y)
        if self.estimator is not None:
            weights = initial_weights(training.weights)
            if earlier_scores is not None:
                resume(weights, codes, earlier_scores)
            rounds = estimator_rounds(self, training, labels, weights[:, 0], earlier_votes)
            return one_at_a_time(rounds)

        n_threads = thread_count(self.n_jobs)
        sorted_rows = presort(training.X, len(labels), n_threads)
        booster = tree_booster(self, sorted_rows, codes, training.weights, self._is_real, n_threads)
        if earlier_scores is not None:
            booster.resume(earlier_scores, earlier_votes.sum())
        return tree_rounds(self, booster, len(earlier_votes))

    def _staged_validation(self, batches: Iterable[Rounds], validation: Dataset) -> Iterator[float]:
        # Scores grow without bound, so each loss is taken at its best temperature from 1 up.
        temperature = 1.0
        for scores in self._staged_scores(batches, validation.X):
            labeled = self._labeled_scores(validation, scores)
            if self._n_trained_classes == 1 or len(labeled.codes) == 0:
                yield 0.0
            else:
                temperature = best_temperature(labeled, start=temperature)
                yield -log_loss(labeled, max(temperature, 1.0))

    # The fitted state

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        knows_trained_classes = "_taught" in learned or "_trained_classes" in learned
        if "_learners" in learned and not knows_trained_classes:
            # Old formats had no temperature, and no untrained classes.
            n_classes = len(learned["classes_"])
            learned["_trained_classes"] = np.arange(n_classes)
            learned["temperature_"] = 1.0
            learners = learned["_learners"]
            if isinstance(learners, dict) and "sides" in learners:
                is_real = learned["algorithm_"] == "real"
                learned["_learners"] = from_version_1(learners, n_classes, is_real)
        super()._upgrade(learned)

    def _rebuild(self) -> None:
        self._check_classes()
        require(self.algorithm_ in ("discrete", "real"), "its algorithm is unknown")
        require(0 < self.temperature_ < np.inf, "its temperature is not positive")
        if isinstance(self._learners, list):
            self._check_votes()
            return
        n_classes = self._n_trained_classes
        n_outputs = n_classes if has_vote_per_class(n_classes, self._is_real) else 1
        n_leaf_sums = count_leaf_sums(n_classes, self._is_real)
        forest = checked_forest(self._learners, self.n_features_in_, n_outputs, n_leaf_sums)
        if not self._is_real:
            require(np.isin(forest.output, range(n_classes)).all(), "a leaf's class is unknown")
        self._check_votes()
        self._ensemble = ensemble_of(forest, self.estimator_weights_, n_classes, self._is_real)

    # Scoring

    def _staged_scores(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        scores: Any = 0.0
        for batch in batches:
            for round_scores in self._scores_of_each_round(batch, rows):
                scores = scores + round_scores  # a new array, since the caller may keep the last
                yield scores

    def _scores_of_each_round(self, batch: Rounds, rows: Any) -> Iterator[Array]:
        n_classes = self._n_trained_classes
        if isinstance(batch.learners, Forest):
            n_threads = thread_count(self.n_jobs)
            ensemble = ensemble_of(batch.learners, batch.votes, n_classes, self._is_real)
            yield from ensemble.stages(rows, n_threads)
        else:
            for estimator, vote in zip(batch.learners, batch.votes, strict=True):
                codes = label_codes(self._trained_labels, estimator.predict(rows))
                yield vote * class_scores(codes, n_classes)

    def _scores_by_chunk(self, rows: Any) -> Iterator[tuple[slice, Array]]:
        if self._forest is not None:
            return super()._scores_by_chunk(rows)
        stages = self._staged_scores(self._fitted_rounds(), rows)
        last_stage = deque(stages, maxlen=1).pop()
        return iter([(slice(None), last_stage)])

    # Inspecting the model

    def _max_margin_changes(self) -> Array:
        """Give the most that each learner can change the difference of two classes' scores."""
        votes = self.estimator_weights_
        forest = self._forest
        if forest is None:
            return votes
        return max_margin_changes(forest, votes, self._n_trained_classes, self._is_real)

    def _max_margin(self) -> float:
        return self._max_margin_changes().sum()

    def margins(self, X: Any, y: Any) -> Array:
        """Give each row's margin: its true class's score less the best other class's score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        ndarray of shape (n_samples,)
            The margins, divided by the largest that the votes allow. They range from -1 to 1, and
            are negative where the model is wrong.
        """
        scores = self.decision_function(X)
        codes = label_codes(self.classes_, targets_for(scores, y))
        if self.n_classes_ == 1:
            return np.ones(len(codes))
        if self.n_classes_ == 2:
            margins = np.where(codes == 1, scores, -scores)
        else:
            rows = np.arange(len(codes))
            true_scores = scores[rows, codes]
            scores[rows, codes] = -np.inf
            margins = true_scores - scores.max(axis=1)
        return np.clip(margins / (self._max_margin() or 1), -1, 1)

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted learners, in order."""
        forest = self._forest
        if forest is None:
            return self._learners
        # A warm start, or `set_params`, may have changed max_depth since some trees were grown.
        if self.max_depth != 1 or leaves_per_tree(forest).max() > 2:
            return self.trees_
        return as_stumps(forest, None if self._is_real else self._trained_labels)

    def _sklearn_tree(self, tree: Forest) -> Any:
        if self._is_real:
            return as_value_tree(tree, real_nodes(tree), self, criterion="Z")
        return as_class_tree(tree, discrete_nodes(tree), self, self._trained_labels)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the votes, or for "real" of the loss that its splits removed."""
        forest = self._forest
        if forest is None:
            return self._estimator_importances()
        has_leaf_sums = forest.leaf_sums.any()  # format 1 stored none
        if self._is_real and has_leaf_sums:
            with np.errstate(under="ignore"):
                losses_before = np.cumprod([1, *self.normalizers_[:-1].clip(max=1)])
            return importances_by_gain(forest, real_nodes, losses_before, self.n_features_in_)
        describe = real_nodes if self._is_real else discrete_nodes
        votes = self._max_margin_changes()
        return importances_by_vote(forest, describe, votes, self.n_features_in_)
