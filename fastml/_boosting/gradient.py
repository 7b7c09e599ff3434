"""The gradient-boosting classifier and regressor.

What they share is in `gradient_base`, and the choice of their "auto" parameters in `automatic`.
"""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from .._base import documented, require
from .._sklearn import Interval, StrOptions
from .._validation import label_codes
from ..kernels._boosting import LINKS, Loss, loss_names, make_loss
from ..kernels._runtime import Array
from .automatic import AutomaticBoosting
from .dataset import Dataset
from .docstrings import SHARED_ATTRIBUTES, SHARED_PARAMETERS
from .frames.statistics import Summary, summary_of_classes, summary_of_mean, summary_of_ranks
from .rounds import Rounds
from .scores import ScoredClassifier

_PARAMETERS = f"""
    n_estimators : int or "auto", default="auto"
        The number of rounds. "auto" chooses it on held-out rows, together with the other
        parameters that are "auto", and then fits all the rows. Given `X_val` or
        `n_iter_no_change`, "auto" only stops early.
    learning_rate : float or "auto", default="auto"
        Multiplies each leaf's value. For a fixed number of rounds, "auto" is {{learning_rate}}.
    max_depth : int, None or "auto", default="auto"
        The depth of each tree. None sets no limit. For a fixed number of rounds, "auto" is
        {{max_depth}}.
    min_samples_leaf : int or float, optional
        The fewest rows in a leaf, whatever they weigh, as a count or as a fraction of the rows.
        By default it is chosen with the rounds. For a fixed number of rounds it is 20, or a
        twentieth of the rows if that is less.
    l2_regularization : float or "auto", default="auto"
        Added to the sum of each leaf's hessians. For a fixed number of rounds, "auto" is
        {{l2_regularization}}.
    subsample : float, default=1.0
        The chance that a round uses a row.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        How many features, or what share of them, each node draws to choose from. A share is
        rounded down, to no fewer than one. None is all. For a fixed number of rounds, "auto" is
        {{max_features}}.
    random_strength : float or "auto", default="auto"
        Noise that is added to the gradients while splits are chosen, as a multiple of their root
        mean square. The leaves' values get none. For a fixed number of rounds, "auto" is 0.
    categorical_features : array-like of str, int or bool, or "from_dtype", default="from_dtype"
        Columns to treat as categories, by name, by position or as a mask. A frame's text and
        category columns are always treated so.
    monotonic_cst : array-like of shape (n_features,) or dict, optional
        For each feature, 1 if the prediction must never fall as the feature rises, -1 if it must
        never rise, and 0 for no constraint. A dict names the constrained columns. For two classes,
        the prediction is the probability of the second. More classes take no constraints.
    {SHARED_PARAMETERS.strip()}
    random_state : int or RandomState, optional
        Seeds all that is drawn, including the held-out rows. None is the same as 0.
"""
_ATTRIBUTES = f"""
    baseline_ : ndarray of shape (1,), or (n_classes,) for more than two classes
        The best constant scores, to which the trees' values are added.
    chosen_params_ : dict
        The values that ``n_estimators="auto"`` chose for the other parameters. A warm start keeps
        them.
    train_score_ : ndarray of shape (n_estimators_,)
        As `validation_score_`, on the training rows.
    estimators_ : list of scikit-learn trees
        `trees_`, round after round. Their values include the learning rate.
    {SHARED_ATTRIBUTES.strip()}
"""

# What the parameters that are left open mean for a fixed number of rounds.
_FIXED_FOR_CLASSES = {
    "learning_rate": 0.1,
    "max_depth": 8,
    "min_samples_leaf": None,
    "l2_regularization": 0.1,
    "max_features": 0.3,
    "random_strength": 0.0,
    "multi_strategy": "one_output_per_tree",
}
_FIXED_FOR_REGRESSION = {
    **_FIXED_FOR_CLASSES,
    "max_depth": 6,
    "l2_regularization": 3.0,
    "max_features": 0.5,
}


@documented(parameters=_PARAMETERS.format(**_FIXED_FOR_CLASSES), attributes=_ATTRIBUTES)
class GradientBoostingClassifier(AutomaticBoosting, ScoredClassifier):
    """Gradient boosting of the log-loss, by Newton steps on exactly searched trees.

    It takes frames with text, categories and dates, sparse input, and missing values.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
        The loss to minimise.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    multi_strategy : {"auto", "one_output_per_tree", "multi_output_tree"}, default="auto"
        With more than two classes, whether a round grows a tree for each class, or one tree whose
        leaves have a value for each class. "auto" is the latter if `n_estimators` is "auto" too.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
        The class labels, in sorted order.
    n_classes_ : int
        The number of classes.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AutomaticBoosting._parameter_constraints,
        **ScoredClassifier._class_constraints,
        "loss": [StrOptions(loss_names(classification=True))],
        "multi_strategy": [StrOptions({"auto", "one_output_per_tree", "multi_output_tree"})],
    }
    _learned = (*AutomaticBoosting._learned, "classes_", "_trained_classes")
    _derived = (*AutomaticBoosting._derived, "n_classes_")
    _fixed_params = _FIXED_FOR_CLASSES

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        min_samples_leaf: float | None = None,
        l2_regularization: float | str = "auto",
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        random_strength: float | str = "auto",
        class_weight: Any = None,
        multi_strategy: str = "auto",
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.random_strength = random_strength
        self.class_weight = class_weight
        self.multi_strategy = multi_strategy
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.warm_start = warm_start
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_loss(self) -> Loss:
        return make_loss(self.loss)

    def _strata(self, training: Dataset) -> Array:
        return self._with_numeric_targets(training).y

    def _target_summary(self, training: Dataset) -> Summary:
        return summary_of_classes(self._with_numeric_targets(training).y, self._trained_labels)

    def _with_numeric_targets(self, dataset: Dataset) -> Dataset:
        """Number the trained classes. Validation rows of any other class are left out."""
        codes = label_codes(self.classes_, dataset.y)
        numbered = dataset._replace(y=np.searchsorted(self._trained_classes, codes))
        is_trained = np.isin(codes, self._trained_classes)
        if is_trained.all():
            return numbered
        return numbered.subset(np.flatnonzero(is_trained))

    def _score_of_loss(self, loss: Any, baseline_loss: float) -> Any:
        return -loss

    def _n_scores(self) -> int:
        self._check_classes()
        return self._n_score_columns()

    def _n_outputs(self) -> int:
        if self._param("multi_strategy") == "multi_output_tree":
            return self._n_score_columns()
        return 1

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        is_warm_start = self.__sklearn_is_fitted__()
        if is_warm_start and self._learners["output"].shape[1] != self._n_outputs():
            raise ValueError(
                f"A warm start cannot change to multi_strategy={self._param('multi_strategy')!r}, "
                "since the earlier rounds have the other kind of tree. Set warm_start=False."
            )
        super()._fit(training, validation)


@documented(parameters=_PARAMETERS.format(**_FIXED_FOR_REGRESSION), attributes=_ATTRIBUTES)
class GradientBoostingRegressor(RegressorMixin, AutomaticBoosting):
    """Gradient boosting of a mean, a median or a quantile, on exactly searched trees.

    It takes frames with text, categories and dates, sparse input, and missing values.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error" predicts the mean, "absolute_error" the median, and "quantile" the quantile
        `alpha`. "huber" is a squared error that outliers do not sway. "poisson" predicts the mean
        of counts, and "gamma" that of positive amounts; neither ever predicts below zero.
    alpha : float, default=0.9
        The quantile to predict. For "huber", the quantile of the residuals' sizes beyond which a
        residual counts as an outlier.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AutomaticBoosting._parameter_constraints,
        "loss": [StrOptions(loss_names(classification=False))],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }
    _learned = (*AutomaticBoosting._learned, "_link")
    _fixed_params = _FIXED_FOR_REGRESSION
    _link: str  # the name of the loss's link, which a later change of `loss` must not alter

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        min_samples_leaf: float | None = None,
        l2_regularization: float | str = "auto",
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        random_strength: float | str = "auto",
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        warm_start: bool = False,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.random_strength = random_strength
        self.alpha = alpha
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.warm_start = warm_start
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _make_loss(self) -> Loss:
        return make_loss(self.loss, float(self.alpha))

    def _strata(self, training: Dataset) -> Array:
        if self._make_loss().link.name == "log":  # which cannot be fitted to zeros alone
            return (training.y > 0).astype(int)
        return super()._strata(training)

    def _quantile(self) -> float | None:
        return self._make_loss().quantile_to_cover()

    def _target_summary(self, training: Dataset) -> Summary:
        if self._make_loss().predicts_mean:
            return summary_of_mean(training.y)
        return summary_of_ranks(training.y, self._quantile())

    def _fit(self, training: Dataset, validation: Dataset | None) -> None:
        link = self._make_loss().link.name
        if self.__sklearn_is_fitted__() and link != self._link:
            raise ValueError(
                f"A warm start cannot change to loss={self.loss!r}: it has the {link} link, but "
                f"the earlier rounds have the {self._link} link. Set warm_start=False."
            )
        self._link = link
        super()._fit(training, validation)

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        if "_learners" in learned:  # format 4 added it
            learned.setdefault("_link", "identity")
        super()._upgrade(learned)

    def _rebuild(self) -> None:
        is_known = self._link in LINKS and not LINKS[self._link].is_for_classes
        require(is_known, "its link is unknown")
        super()._rebuild()

    def _with_numeric_targets(self, dataset: Dataset) -> Dataset:
        return dataset

    def _score_of_loss(self, loss: Any, baseline_loss: float) -> Any:
        """Give the share of the baseline's loss that has been removed."""
        return 1 - loss / (baseline_loss or 1)

    def _n_scores(self) -> int:
        return 1

    def _staged_predictions(self, batches: Iterable[Rounds], rows: Any) -> Iterator[Array]:
        return map(LINKS[self._link].inverse, self._staged_scores(batches, rows))

    def predict(self, X: Any) -> Array:
        """Predict the mean, the median or the quantile, as the loss says.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = self._rows_for_predict(X)
        inverse_link = LINKS[self._link].inverse
        return np.concatenate([inverse_link(scores) for _, scores in self._scores_by_chunk(rows)])
