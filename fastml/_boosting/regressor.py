"""AdaBoost.R2 (Drucker, 1997)."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar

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
from .anatomy import each_tree, of_means
from .base import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .importances import by_votes
from .stopping import Sample, best_length
from .training import Batch, first_rounds, one_by_one, predictions_of, regression_rounds
from .trees import checked_forest
from .views import view_of


@documented(parameters=SHARED_PARAMETERS, attributes=SHARED_ATTRIBUTES)
class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """AdaBoost.R2: learners on weighted resamples, combined by their weighted median.

    The first learner sees every row, and only the rounds up to the best `train_score_` are kept.

    Parameters
    ----------
    estimator : regressor, optional
        By default, built-in least-squares trees, which take sparse input, and NaN as a missing
        value.
    n_estimators : int, default=50
        The most rounds. A learner that is perfect, or has a mean loss of 0.5, ends the fit.
    learning_rate : float, default=1.0
    loss : {"linear", "square", "exponential"}, default="linear"
        Applied to each error as a share of the round's largest.
    max_depth : int or None, default=3
        Of the built-in trees. None sets no limit.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf of a built-in tree, as a count or as a fraction of the rows.
    {parameters}
    random_state : int or RandomState, optional
        Seeds the resamples, `estimator` and the held-out rows. None is the same as 0.

    Attributes
    ----------
    estimators_ : list of regressors
        `trees_`, or fitted clones of `estimator`.
    estimator_ : regressor
        `estimator`, or scikit-learn's tree with the settings of the built-in ones.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators_,)
    train_score_ : ndarray of shape (n_estimators_,)
        After each round, the share of the first learner's training error that was removed: the
        lower of that for squared and for absolute error. Empty with early stopping.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AdaBoost._parameter_constraints,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _outcomes = "estimator_weights_", "estimator_errors_"
    _learned = (*AdaBoost._learned, *_outcomes, "train_score_")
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
        self.estimator, self.loss, self.warm_start = estimator, loss, warm_start
        self.n_estimators, self.learning_rate = n_estimators, learning_rate
        self.max_depth, self.min_samples_leaf = max_depth, min_samples_leaf
        self.n_iter_no_change, self.tol = n_iter_no_change, tol
        self.validation_fraction = validation_fraction
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _fit(self, training: Sample, held_out: Sample | None) -> None:
        earlier = [
            pair
            for learners, outcomes in self._played()
            for pair in zip(_singly(learners), outcomes[:, 0], strict=True)
        ]
        rounds = regression_rounds(self, training, earlier, self._seed(), thread_count(self.n_jobs))
        self._boost(one_by_one(rounds), held_out)
        self.train_score_ = np.empty(0)
        if held_out is None:
            errors = self._errors(self._played()[0], training)
            scores = (1 - errors / np.where(errors[:, :1] > 0, errors[:, :1], 1)).min(axis=0)
            self.train_score_ = scores[: best_length(scores)]
            self._keep(first_rounds(self._played(), len(self.train_score_)))

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "estimators_" in learned:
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
            self._ensemble = MedianEnsemble(
                checked_forest(self._learners, self.n_features_in_, 1, 2)
            )
        self._check_votes()

    @cached_property
    def estimators_(self) -> list[Any]:
        """The learners, in order."""
        return self._learners if self._forest is None else self.trees_

    def _view(self, tree: Forest) -> Any:
        return view_of(tree, of_means(tree), self, None)

    def predict(self, X: Any) -> Array:
        """Predict the weighted median of the learners' predictions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = self._rows(X)
        if self._forest is not None:
            return self._ensemble.median(rows, self.estimator_weights_, thread_count(self.n_jobs))
        return np.concatenate([each[-1] for _, each in self._medians(self._played()[0], rows)])

    def _medians(self, rounds: Batch, rows: Any) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of the rows with its predictions after each round."""
        (learners, outcomes), n_threads = rounds, thread_count(self.n_jobs)
        trees = MedianEnsemble(learners) if isinstance(learners, Forest) else None
        size = max(1, chunk_bytes() // (32 * len(outcomes)))
        for chunk in gen_batches(rows.shape[0], size):
            some = rows if rows.shape[0] <= size else take(rows, np.arange(chunk.start, chunk.stop))
            if trees is None:
                values = np.column_stack([predictions_of([each], some, 1) for each in learners])
            else:
                values = trees.values(some, n_threads)
            yield chunk, running_medians(values, outcomes[:, 0], n_threads)

    def _errors(self, rounds: Batch, sample: Sample) -> Array:
        """Give the squared and the absolute error after each round, over those of the mean."""
        unit, shares = np.abs(sample.y).max() or 1, sample.weights / sample.weights.max()

        def sums(misses: Array, rows: slice) -> Array:
            return np.array(
                [np.einsum("tr,r->t", m, shares[rows]) for m in (misses**2, abs(misses))]
            )

        with np.errstate(all="ignore"):
            y = sample.y / unit  # so that no square overflows or vanishes
            plain = sums(y[np.newaxis] - np.average(y, weights=shares), slice(None))
            chunks = self._medians(rounds, sample.X)
            errors = sum(sums(medians / unit - y[chunk], chunk) for chunk, medians in chunks)
            return errors / np.where(plain > 0, plain, 1)

    def _staged_validation(self, batches: Iterable[Batch], sample: Sample) -> Iterator[float]:
        so_far: list[Batch] = []
        for batch in batches:
            so_far = [first_rounds([*so_far, batch])]
            yield from (1 - self._errors(so_far[0], sample)[0, -len(batch.outcomes) :]).tolist()

    def _staged_predictions(self, batches: Iterable[Batch], rows: Any) -> Iterator[Array]:
        rounds = first_rounds(list(batches))
        step = max(4 * chunk_bytes() // (8 * rows.shape[0]), 16)  # stages that are held at once
        for start in range(0, len(rounds.outcomes), step):
            chunks = self._medians(first_rounds([rounds], start + step), rows)
            yield from np.hstack([medians[start:].copy() for _, medians in chunks])

    @property
    def feature_importances_(self) -> Array:
        """The weighted mean of the learners' feature importances."""
        if (forest := self._forest) is None:
            return self._learner_importances()
        weights = self.estimator_weights_ if self.estimator_weights_.any() else np.ones(1)
        plain = forest.output / (np.abs(forest.output).max() or 1)  # so that squares keep in range
        forest = forest._replace(output=plain, tally=np.nan_to_num(forest.tally) * [1, 0])
        return by_votes(forest, of_means, weights, self.n_features_in_)


def _singly(learners: Any) -> Iterable[Any]:
    return each_tree(learners) if isinstance(learners, Forest) else ([each] for each in learners)
