"""One stump, as users read it."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, as_csr, as_matrix, dense, is_sparse
from .forest import LEAF, Forest, bounds_of, leaves_before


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
        rows = (as_csr if is_sparse(X) else as_matrix)(X, "X", allow_nan=True)
        if not 0 <= self.feature < rows.shape[1]:
            raise ValueError(f"The stump reads column {self.feature}, but X has {rows.shape[1]}.")
        values = dense(rows[:, [self.feature]])[:, 0].astype(np.float64)
        sides = values > self.threshold if self.missing_left else ~(values <= self.threshold)
        return np.array([self.left, self.right])[sides.view(np.uint8)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stump) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in _FIELDS
        )


_FIELDS = [field.name for field in fields(Stump)]


class StumpSplit(NamedTuple):
    """The fields of a `fastml.Stump`, and its error.

    Attributes
    ----------
    feature, threshold, left, right, missing_left
        As in `fastml.Stump`.
    error : float
        The share of the weight on rows that the stump gets wrong.
    """

    feature: int
    threshold: float
    left: Any
    right: Any
    missing_left: bool
    error: float


def as_stumps(forest: Forest, classes: Array | None) -> list[Stump]:
    """Give trees of depth 1 one by one, with labels on their sides, or with no `classes` votes."""
    outputs = forest.output[:, 0] if forest.output.shape[1] == 1 else forest.output
    outputs = np.concatenate(
        [outputs, np.zeros_like(outputs[:1])]
    )  # for a side that no row reaches
    sides: Any = outputs if classes is None else classes[outputs.astype(np.int64)]
    sides = sides.tolist() if sides.ndim == 1 and sides.dtype.kind not in "mM" else sides
    bounds = bounds_of(forest.feature)
    splits = (column[bounds[:-1]].tolist() for column in forest[:3])
    return [
        Stump(0, np.inf, sides[leaf], sides[-1], True)
        if feature == LEAF
        else Stump(feature, threshold, sides[leaf], sides[leaf + 1], missing_left)
        for feature, threshold, missing_left, leaf in zip(
            *splits, leaves_before(bounds), strict=False
        )
    ]
