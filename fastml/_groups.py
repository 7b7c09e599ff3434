"""Keeps related rows on one side of whatever validation an estimator does inside its `fit`.

The groups travel by scikit-learn's metadata routing, which reaches any depth of nesting.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from ._base import Estimator
from ._learners import nested_estimators
from .kernels._runtime import Array


class ByGroup(GroupKFold):
    """Makes any `cv` keep groups whole: it splits their first rows, and the others follow.

    It derives from `GroupKFold` only so that metadata routing passes it the groups.
    """

    def __init__(self, cv: Any, classifies: bool) -> None:
        self.cv = cv
        self.classifies = classifies

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, ...]]:
        """Yield the training and the test rows of each split."""
        _, codes = np.unique(groups, return_inverse=True)
        splitter, arguments = self._splitter_of_groups(y, groups)
        for train, test in splitter.split(*arguments):
            yield np.flatnonzero(np.isin(codes, train)), np.flatnonzero(np.isin(codes, test))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits."""
        if groups is None:
            return check_cv(self.cv).get_n_splits()
        splitter, arguments = self._splitter_of_groups(y, groups)
        return splitter.get_n_splits(*arguments)

    def _splitter_of_groups(self, y: Any, groups: Any) -> tuple[Any, tuple[Any, Any, Any]]:
        """Give the splitter, and its arguments X, y and groups, with one row for each group."""
        _, first_rows = np.unique(groups, return_index=True)
        labels = None if y is None else np.asarray(y)[first_rows]
        splitter = check_cv(self.cv, labels, classifier=self.classifies)
        if get_routing_for_object(splitter).consumes("split", ["groups"]):
            return splitter, (first_rows, labels, first_rows)
        return splitter, (first_rows, labels, None)


def fit_grouped(model: Any, X: Any, y: Array, groups: Array) -> Any:
    """Fit a model so that no group is on both sides of a split. Its parameters may be changed."""
    for estimator in nested_estimators(model):
        _keep_groups_whole(estimator)
    with config_context(enable_metadata_routing=True):
        if get_routing_for_object(model).consumes("fit", ["groups"]):
            return model.fit(X, y, groups=groups)
    return model.fit(X, y)


def _keep_groups_whole(estimator: Any) -> None:
    """Make one estimator's own validation split by group, or refuse it if that cannot be done."""
    if getattr(estimator, "early_stopping", None) == "auto":
        estimator.early_stopping = False
    if _holds_out_random_rows(estimator):
        raise ValueError(
            f"{type(estimator).__name__} holds out rows at random, which would put related rows "
            "on both sides. Turn its early stopping off."
        )
    if not hasattr(estimator, "cv") or isinstance(estimator.cv, str):  # such as "prefit"
        return
    # Given groups, fastml's estimators split by them unless they have a splitter.
    has_splitter = not (estimator.cv is None or isinstance(estimator.cv, Integral))
    if has_splitter or not isinstance(estimator, Estimator):
        estimator.cv = ByGroup(estimator.cv, is_classifier(estimator))


def _holds_out_random_rows(estimator: Any) -> bool:
    """Say whether one of scikit-learn's estimators stops early on rows of its own choosing."""
    if isinstance(estimator, Estimator) or not getattr(estimator, "validation_fraction", None):
        return False
    return bool(getattr(estimator, "early_stopping", getattr(estimator, "n_iter_no_change", None)))
