"""Measures a model's loss on augmented rows, and whether a transform keeps their labels."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import mean_squared_error, zero_one_loss

from .._neighbors.unsupervised import NearestNeighbors
from .._validation import encode_labels, numeric_matrix, targets_for
from ._copies import as_frame_like, augmented_copies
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
    predictions = model.predict(X)
    if is_classifier(model):
        return float(zero_one_loss(y, predictions))
    return float(mean_squared_error(y, predictions))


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
        How many augmented copies of each row to average over.
    random_state : int or RandomState, optional
        Seeds the transform.

    Returns
    -------
    float
    """
    copies = augmented_copies(X, augment, n_copies, random_state)
    risks = [empirical_risk(model, as_frame_like(X, copy), y) for copy in copies]
    return float(np.mean(risks))


def label_retention(
    X: Any, y: Any, augment: Transform, *, n_copies: int = 10, random_state: Any = None
) -> float:
    """Give the share of augmented rows whose nearest original row has their label.

    The row that a copy was made from counts as a neighbour, so a transform that changes nothing
    scores 1, unless equal rows differ in label. A score well below the leave-one-out accuracy of
    1-NN means that the transform moves rows into other classes.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Class labels.
    augment : callable
        A transform ``(X, rng) -> X``.
    n_copies : int, default=10
        How many augmented copies of each row to average over.
    random_state : int or RandomState, optional
        Seeds the transform.

    Returns
    -------
    float
    """
    rows = numeric_matrix(X)
    _, labels = encode_labels(targets_for(rows, y))
    search = NearestNeighbors(n_neighbors=1).fit(rows)
    keeps_label = []
    for copy in augmented_copies(rows, augment, n_copies, random_state):
        nearest = search.kneighbors(copy, return_distance=False)[:, 0]
        keeps_label.append(labels[nearest] == labels)
    return float(np.mean(keeps_label))
