"""Checks the data of a study, and holds it for the predictors."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._validation import encode_labels, indexable_rows, label_codes, numeric_targets, targets_for
from ..kernels._runtime import Array


class LabelledRows(NamedTuple):
    """Checked rows and their targets."""

    X: Any
    y: Array


class Resample(NamedTuple):
    """What one round trains on and predicts."""

    rows: Array  # indices into `StudyData.X`, which may repeat
    points: Array | None  # indices into `StudyData.X_test`, or None for all
    # Seeds an estimator that has no random_state. With None the estimator and the order of the
    # rows are left as they are, as in mlxtend.
    seed: int | None


@dataclass(frozen=True)
class StudyData:
    """The rows from which training sets are drawn, and the points that are predicted."""

    X: Any
    y: Array
    X_test: Any
    classes: Array | None  # None under squared loss
    train_size: int | None = None  # None if the only training set is all of `X`
    min_train_size: int | None = None  # if some rounds draw fewer rows than `train_size`
    groups: Array | None = None
    fit_params: dict[str, Any] = field(default_factory=dict)

    @property
    def smallest_share(self) -> float:
        """The share of the rows that the smallest training set holds."""
        return (self.min_train_size or self.train_size or len(self.y)) / len(self.y)


def checked_rows(X: Any, y: Any, y_name: str = "y") -> LabelledRows:
    """Check rows and their targets. A single column of targets is the same as a flat array."""
    rows = indexable_rows(X)
    if y is not None and np.shape(y)[1:] == (1,):
        y = np.asarray(y)[:, 0]
    return LabelledRows(rows, targets_for(rows, y, name=y_name))


def _all_classes(y: Array, y_test: Array) -> Array:
    train_classes, _ = encode_labels(y)
    test_classes, _ = encode_labels(y_test)
    if isinstance(train_classes[0], str) != isinstance(test_classes[0], str):
        raise ValueError(
            f"y has labels such as {train_classes.tolist()[0]!r}, but y_test has labels such as "
            f"{test_classes.tolist()[0]!r}. They must both hold text, or both hold numbers."
        )
    return np.union1d(train_classes, test_classes)


def classes_and_truth(
    train: LabelledRows, test: LabelledRows, is_squared_loss: bool
) -> tuple[Array | None, Array]:
    """Check that the two sets match. Give the classes, and the `truth` that `Totals` takes."""
    if train.X.shape[1:] != test.X.shape[1:]:
        raise ValueError(
            f"X has shape {train.X.shape} and X_test has shape {test.X.shape}, so their columns "
            "differ. Pass the same columns in both."
        )
    if is_squared_loss:
        numeric_targets(train.y)  # refuses bad targets now, and not in the first round
        return None, numeric_targets(test.y, "y_test")
    classes = _all_classes(train.y, test.y)
    one_hot = label_codes(classes, test.y)[:, np.newaxis] == np.arange(len(classes))
    return classes, one_hot
