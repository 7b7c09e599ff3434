"""AdaBoost for regression, which predicts the weighted median of its learners."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import gen_batches

from .._base import documented
from .._sklearn import StrOptions
from .._validation import take
from ..kernels._boosting import Forest, MedianEnsemble, running_medians
from ..kernels._runtime import Array, chunk_bytes, thread_count
from .adaboost import AdaBoost
from .adaboost_r2 import AdaBoostR2, estimator_predictions
from .dataset import Dataset
from .docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .importances import importances_by_vote
from .node_statistics import regression_nodes
from .rounds import Rounds, first_rounds, one_at_a_time
from .stopping import best_length
from .trees import checked_forest
from .views import as_value_tree

_BYTES_PER_MEDIAN = 32  # for one row after one round, with the arrays that lead to it
_MIN_STAGES_AT_ONCE = 16


class _Errors(NamedTuple):
    """The errors on some rows after each round."""

    squared: Array
    absolute: Array


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """AdaBoost.R2: learners fitted to weighted resamples, and combined by their weighted median.

    The first learner sees every row. Only the rounds up to the best `train_score_` are kept.

    Parameters
    ----------
    estimator : regressor, optional
        The learner to boost. By default it is a built-in least-squares tree, which takes sparse
        input, and NaN as a missing value.
    n_estimators : int, default=50
        The largest number of rounds. A learner that is perfect, or whose mean loss is 0.5 or more,
        ends the fit early.
    learning_rate : float, default=1.0
        Multiplies each learner's vote.
    loss : {"linear", "square", "exponential"}, default="linear"
        The function that turns a row's absolute error, divided by the round's largest, into a loss.
    max_depth : int or None, default=3
        The greatest depth of a built-in tree. None sets no limit.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf of a built-in tree, as a count or as a fraction of the rows.
    {parameters}
    random_state : int or RandomState, optional
        Seeds the resamples, `estimator` and the held-out rows. None is the same as 0.

    Attributes
    ----------
    estimators_ : list of regressors
        `trees_`, or the fitted clones of `estimator`.
    estimator_ : regressor
        `estimator`, or an unfitted scikit-learn tree with the settings of the built-in ones.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators_,)
        Each learner's vote, and its weighted mean loss.
    train_score_ : ndarray of shape (n_estimators_,)
        The fraction of the first learner's training error that is gone after each round. It is
        measured for squared and for absolute error, and the lower counts. It is empty if there are
        validation rows.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AdaBoost._parameter_constraints,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _round_attributes = "estimator_weights_", "estimator_errors_"
    _learned = (*AdaBoost._learned, *_round_attributes, "train_score_")
    _derived = (*AdaBoost._derived, "estimator_")
    _is_additive = False

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        max_depth: int | None = 3,
        min_samples_leaf: float = 1,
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
        self.loss = loss
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.warm_start = warm_start
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    # Fitting

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        booster = AdaBoostR2(self, training, self._seed(), thread_count(self.n_jobs))
        self._boost(one_at_a_time(booster.rounds(self._fitted_rounds())), validation)
        self.train_score_ = np.empty(0)
        if validation is None:
            self._keep_best_training_rounds(training)

    def _keep_best_training_rounds(self, training: Dataset) -> None:
        """Drop the rounds after the best training score, since late rounds chase outliers."""
        (rounds,) = self._fitted_rounds()
        errors = self._relative_errors(rounds, training)
        squared_scores = 1 - _ratio(errors.squared, errors.squared[0])
        absolute_scores = 1 - _ratio(errors.absolute, errors.absolute[0])
        scores = np.minimum(squared_scores, absolute_scores)
        n_kept = best_length(scores)
        self.train_score_ = scores[:n_kept]
        self._store_rounds(first_rounds([rounds], n_kept))

    def _staged_validation(self, batches: Iterable[Rounds], validation: Dataset) -> Iterator[float]:
        # A median cannot be updated as a sum can, so each batch is scored with all those before it.
        batches_so_far = []
        for batch in batches:
            batches_so_far.append(batch)
            errors = self._relative_errors(first_rounds(batches_so_far), validation)
            r2_scores = 1 - errors.squared[-batch.n_rounds :]
            yield from r2_scores.tolist()

    def _relative_errors(self, rounds: Rounds, dataset: Dataset) -> _Errors:
        """Give the errors after each round, divided by those of predicting the mean."""
        unit = np.abs(dataset.y).max() or 1  # in which no square overflows or vanishes
        weights = dataset.weights / dataset.weights.max()
        squared = np.zeros(rounds.n_rounds)
        absolute = np.zeros(rounds.n_rounds)
        with np.errstate(all="ignore"):
            y = dataset.y / unit
            for chunk, medians in self._staged_medians(rounds, dataset.X):
                errors = _summed_errors(medians / unit - y[chunk], weights[chunk])
                squared += errors.squared
                absolute += errors.absolute
            of_mean = _summed_errors(y[np.newaxis] - np.average(y, weights=weights), weights)
            return _Errors(_ratio(squared, of_mean.squared), _ratio(absolute, of_mean.absolute))

    # The fitted state

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "estimators_" in learned:  # format 1 stored scikit-learn's trees under this name
            learned["_learners"] = learned.pop("estimators_")
        if "_learners" in learned:
            learned.pop("_seeds", None)
            learned.setdefault("train_score_", np.empty(0))
        super()._upgrade(learned)

    def _rebuild(self) -> None:
        self.estimator_ = self.estimator
        if self.estimator is None:
            self.estimator_ = DecisionTreeRegressor(
                max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf
            )
        if not isinstance(self._learners, list):
            forest = checked_forest(self._learners, self.n_features_in_, n_outputs=1, n_leaf_sums=2)
            self._ensemble = MedianEnsemble(forest)
        self._check_votes()

    # Predicting

    def predict(self, X: Any) -> Array:
        """Predict the weighted median of the learners' predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = self._rows_for_predict(X)
        if self._forest is not None:
            return self._ensemble.median(rows, self.estimator_weights_, thread_count(self.n_jobs))
        (rounds,) = self._fitted_rounds()
        return np.concatenate([medians[-1] for _, medians in self._staged_medians(rounds, rows)])

    def _staged_predictions(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        rounds = first_rounds(list(batches))
        # All stages of all rows may not fit in memory, so a few stages are computed at a time.
        bytes_per_stage = 8 * rows.shape[0]
        n_at_once = max(4 * chunk_bytes() // bytes_per_stage, _MIN_STAGES_AT_ONCE)
        for start in range(0, rounds.n_rounds, n_at_once):
            chunks = self._staged_medians(first_rounds([rounds], start + n_at_once), rows)
            # A copy lets go of the earlier stages.
            yield from np.hstack([medians[start:].copy() for _, medians in chunks])

    def _staged_medians(self, rounds: Rounds, rows: Any) -> Iterator[tuple[slice, Array]]:
        """Yield slices of the rows, each with its predictions, shaped (n_rounds, n_rows)."""
        n_threads = thread_count(self.n_jobs)
        learners = rounds.learners
        trees = MedianEnsemble(learners) if isinstance(learners, Forest) else None
        n_rows = rows.shape[0]
        chunk_size = max(1, chunk_bytes() // (_BYTES_PER_MEDIAN * rounds.n_rounds))
        for chunk in gen_batches(n_rows, chunk_size):
            X = rows if n_rows <= chunk_size else take(rows, np.arange(chunk.start, chunk.stop))
            if trees is None:
                predictions = np.column_stack([estimator_predictions(each, X) for each in learners])
            else:
                predictions = trees.predictions(X, n_threads)
            yield chunk, running_medians(predictions, rounds.votes, n_threads)

    # Inspecting the model

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted learners, in order."""
        return self._learners if self._forest is None else self.trees_

    def _sklearn_tree(self, tree: Forest) -> Any:
        return as_value_tree(tree, regression_nodes(tree), self)

    @property
    def feature_importances_(self) -> Array:
        """The mean of the learners' feature importances, weighted by their votes."""
        forest = self._forest
        if forest is None:
            return self._estimator_importances()
        votes = self.estimator_weights_
        if not votes.any():  # a poor first learner is kept without a vote
            votes = np.ones(len(votes))
        # Squares of huge targets would overflow. So the outputs are scaled down, and the leaves'
        # own squared errors, which cancel in every gain, are set to zero.
        outputs = forest.output / (np.abs(forest.output).max() or 1)
        leaf_sums = np.column_stack([forest.leaf_sums[:, 0], np.zeros(len(outputs))])
        forest = forest._replace(output=outputs, leaf_sums=leaf_sums)
        return importances_by_vote(forest, regression_nodes, votes, self.n_features_in_)


def _summed_errors(residuals: Array, weights: Array) -> _Errors:
    """Sum residuals of shape (n_rounds, n_rows) over the weighted rows."""
    return _Errors(
        squared=np.einsum("tr,r->t", residuals**2, weights),
        absolute=np.einsum("tr,r->t", np.abs(residuals), weights),
    )


def _ratio(errors: Array, reference: Array) -> Array:
    """Divide errors by a reference error, or by 1 if that is zero."""
    return errors / np.where(reference > 0, reference, 1)
