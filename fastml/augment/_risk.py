"""Measures a model, or a transform, in the vicinity of the data."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import mean_squared_error, zero_one_loss

from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, targets_for
from ..kernels._runtime import as_matrix
from ._copies import augmented_copies, like
from ._transforms import Transform


def empirical_risk(model: Any, X: Any, y: Any) -> float:
    """Give a fitted model's mean loss: 0-1 for a classifier, and squared otherwise.

    Parameters
    ----------
    model : fitted estimator
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)

    Returns
    -------
    float
    """
    loss = zero_one_loss if is_classifier(model) else mean_squared_error
    return float(loss(y, model.predict(X)))


def vicinal_risk(
    model: Any, X: Any, y: Any, augment: Transform, *, n_copies: int = 10, random_state: Any = None
) -> float:
    """Give a fitted model's mean loss on augmented copies of the rows.

    Parameters
    ----------
    model : fitted estimator
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    augment : callable
        A transform ``(X, rng) -> X``.
    n_copies : int, default=10
    random_state : int or RandomState, optional

    Returns
    -------
    float
    """
    copies = augmented_copies(X, augment, n_copies, random_state)
    return float(np.mean([empirical_risk(model, like(X, copy), y) for copy in copies]))


def label_retention(
    X: Any, y: Any, augment: Transform, *, n_copies: int = 10, random_state: Any = None
) -> float:
    """Give the share of augmented rows whose nearest original row has their label.

    A row's own original counts, so the identity scores 1 unless equal rows differ in label. A
    score well below the leave-one-out accuracy of 1-NN says that the transform carries rows into
    other classes.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Class labels.
    augment : callable
        A transform ``(X, rng) -> X``.
    n_copies : int, default=10
    random_state : int or RandomState, optional

    Returns
    -------
    float
    """
    rows = as_matrix(X, "X")
    codes = encode_labels(targets_for(rows, y))[1]
    search = NearestNeighbors(n_neighbors=1).fit(rows)
    copies = augmented_copies(rows, augment, n_copies, random_state)
    return float(np.mean([codes[search.kneighbors(copy)[1][:, 0]] == codes for copy in copies]))
