"""One stump, as users read it."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from .._runtime import Array, as_csr, as_matrix, dense, is_sparse
from .forest import LEAF, Forest, leaf_bounds, tree_bounds


@dataclass(frozen=True, eq=False)
class Stump:
    """A rule that answers `left` where ``X[:, feature] <= threshold``, and `right` elsewhere.

    Attributes
    ----------
    feature : int
        The number of the column that it reads.
    threshold : float
        Infinite if the stump separates only the missing values from the rest.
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
        convert = as_csr if is_sparse(X) else as_matrix
        rows = convert(X, "X", allow_nan=True)
        if not 0 <= self.feature < rows.shape[1]:
            raise ValueError(
                f"The stump reads column {self.feature}, but X has {rows.shape[1]} columns."
            )
        values = dense(rows[:, [self.feature]])[:, 0].astype(np.float64)
        goes_right = np.where(np.isnan(values), not self.missing_left, values > self.threshold)
        return np.array([self.left, self.right])[goes_right.view(np.uint8)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stump) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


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


def _leaf_answers(forest: Forest, classes: Array | None) -> Any:
    """Give what each leaf answers, and one more answer for a side that no row reaches."""
    outputs = np.vstack([forest.output, np.zeros(forest.output.shape[1])])
    if outputs.shape[1] > 1:
        return outputs
    answers = outputs[:, 0]
    if classes is not None:
        answers = classes[answers.astype(np.int64)]
    if answers.dtype.kind in "mM":  # `tolist` would turn some dates into integers
        return answers
    return answers.tolist()


def as_stumps(forest: Forest, classes: Array | None) -> list[Stump]:
    """Give trees of depth 1 as stumps. Their sides are labels, or without `classes` votes."""
    answers = _leaf_answers(forest, classes)
    bounds = tree_bounds(forest.feature)
    stumps = []
    for root, leaf in zip(bounds[:-1], leaf_bounds(bounds)[:-1], strict=True):
        if forest.feature[root] == LEAF:  # a tree with no split sends every row left
            stump = Stump(0, np.inf, answers[leaf], answers[-1], missing_left=True)
        else:
            stump = Stump(
                feature=int(forest.feature[root]),
                threshold=float(forest.threshold[root]),
                left=answers[leaf],
                right=answers[leaf + 1],
                missing_left=bool(forest.missing_left[root]),
            )
        stumps.append(stump)
    return stumps
