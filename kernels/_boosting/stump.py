"""One stump, as users read it."""

from collections import namedtuple
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._runtime import Array, as_matrix
from .scoring import goes_right


@dataclass(frozen=True, eq=False)
class Stump:
    """A rule that answers `left` where ``X[:, feature] <= threshold``, and `right` elsewhere.

    Attributes
    ----------
    feature : int
    threshold : float
        Infinite if the stump parts only the missing values from the rest.
    left, right : label, float or ndarray of shape (n_classes,)
        A class label for the discrete algorithm. For the real one, a vote: for the second of two
        classes, or for each of more.
    missing_left : bool
        Whether NaN goes left.
    """

    feature: int
    threshold: float
    left: Any
    right: Any
    missing_left: bool

    def predict(self, X: Any) -> Array:
        """Give `left` or `right` for each row.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        rows = as_matrix(X, "X", allow_nan=True)
        if not 0 <= self.feature < rows.shape[1]:
            raise ValueError(f"The stump reads column {self.feature}, but X has {rows.shape[1]}.")
        sides = goes_right(rows[:, self.feature], self.threshold, self.missing_left)
        return np.array([self.left, self.right])[sides.view(np.uint8)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stump) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in _FIELDS
        )


_FIELDS = [field.name for field in fields(Stump)]
_Tuple: Any = namedtuple("_Tuple", [*_FIELDS, "error"])  # type: ignore[misc]


class StumpSplit(_Tuple, Stump):
    """A `fastml.Stump` and its error, as a named tuple.

    Attributes
    ----------
    feature, threshold, left, right, missing_left
        As in `fastml.Stump`.
    error : float
        The share of the weight on rows that the stump gets wrong.
    """

    def __init__(self, *values: Any, **named: Any) -> None:
        """Leave the values where the tuple has put them."""
