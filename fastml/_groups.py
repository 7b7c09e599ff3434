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
from .kernels._runtime import Array


class ByGroup(GroupKFold):
    """Lets any `cv` split the first row of each group, and the other rows follow theirs."""

    def __init__(self, cv: Any, classifies: bool) -> None:
        self.cv, self.classifies = cv, classifies

    def _firsts(self, y: Any, groups: Any) -> tuple[Any, Any, Array]:
        _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
        labels = None if y is None else np.asarray(y)[firsts]
        splitter = check_cv(self.cv, labels, classifier=self.classifies)
        wants_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
        return splitter, (firsts, labels, firsts if wants_groups else None), codes

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, ...]]:
        """Yield the training and the test rows of each split."""
        splitter, data, codes = self._firsts(y, groups)
        for sides in splitter.split(*data):
            yield tuple(np.flatnonzero(np.isin(codes, side)) for side in sides)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits."""
        if groups is None:
            return check_cv(self.cv).get_n_splits()
        splitter, data, _ = self._firsts(y, groups)
        return splitter.get_n_splits(*data)


def _validates_unasked(part: Any) -> bool:
    """Say whether one of scikit-learn's estimators would hold out rows of its own choosing."""
    if not hasattr(part, "validation_fraction") or isinstance(part, Estimator):
        return False
    stops = getattr(part, "early_stopping", getattr(part, "n_iter_no_change", None))
    return bool(part.validation_fraction) and bool(stops)


def fit_grouped(model: Any, X: Any, y: Array, groups: Array) -> Any:
    """Fit an unfitted model, which may be changed, so that no group straddles a split."""
    nested = model.get_params().values() if hasattr(model, "get_params") else ()
    for part in (model, *(each for each in nested if hasattr(each, "fit"))):
        if getattr(part, "early_stopping", None) == "auto":
            part.early_stopping = False
        if _validates_unasked(part):
            raise ValueError(
                f"{type(part).__name__} holds out rows at random, which would part related rows. "
                "Turn its early stopping off."
            )
        cv = getattr(part, "cv", "prefit")
        is_grouped = isinstance(part, Estimator) and (cv is None or isinstance(cv, Integral))
        if not (is_grouped or isinstance(cv, str)):
            part.cv = ByGroup(cv, is_classifier(part))
    with config_context(enable_metadata_routing=True):
        if get_routing_for_object(model).consumes("fit", ["groups"]):
            return model.fit(X, y, groups=groups)
    return model.fit(X, y)
