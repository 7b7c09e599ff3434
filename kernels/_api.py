"""The public functions for distances, votes and stumps. Each checks its arguments for a kernel."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._boosting import (
    AdaBooster,
    Ensemble,
    Limits,
    StumpSplit,
    as_stumps,
    from_stumps,
    on_common_grid,
    presort,
)
from ._neighbors import Votes, elect, make_metric, minkowski_matrix, weighted_votes
from ._runtime import (
    Array,
    as_indices,
    as_matrix,
    as_real,
    as_weights,
    check_fits,
    plain,
    thread_count,
)
from ._search_api import check_width


def _check_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


def minkowski_distances(
    X: ArrayLike, Y: ArrayLike | None = None, *, p: float = 2, n_jobs: int | None = None
) -> Array:
    """Compute the Minkowski distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like of shape (n_x, n_features)
    Y : array-like of shape (n_y, n_features), optional
        Defaults to `X`.
    p : float, default=2
        Greater than 0; infinity is allowed.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        In float64, bit for bit the distances that a neighbour search returns.

    Examples
    --------
    >>> minkowski_distances([[0, 0]], [[3, 4], [1, 1]], p=1)
    array([[7., 2.]])
    """
    rows = others = as_matrix(X, "X")
    if Y is not None:
        others = as_matrix(Y, "Y")
        check_width(others, "Y", rows.shape[1])
    metric = make_metric("minkowski", rows.shape[1], p)
    return minkowski_matrix(rows, others, metric.p, thread_count(n_jobs))


def vote(
    labels: ArrayLike,
    indices: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    tie_break: str = "lowest",
    n_jobs: int | None = None,
) -> Array:
    """Let each query's neighbours vote on its label.

    Parameters
    ----------
    labels : array-like of shape (n_rows,)
        The label of each training row, of any type that can be sorted.
    indices : array-like of shape (n_queries, k)
        Each query's neighbours, nearest first.
    weights : array-like of shape (n_queries, k), optional
        Finite and not negative. By default, every neighbour counts once.
    tie_break : {"lowest", "nearest"}, default="lowest"
        A tied vote goes to the lowest label, or to the one with the nearest member.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    ndarray of shape (n_queries,)

    Examples
    --------
    >>> vote(["a", "b", "b"], [[0, 1, 2]]).tolist()
    ['b']
    """
    _check_choice("tie_break", tie_break, "lowest", "nearest")
    if np.ndim(labels) != 1:
        raise ValueError(f"labels must be a 1D array, got shape {np.shape(labels)}.")
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    neighbors = as_indices(indices, "indices", 2, len(codes))
    k = neighbors.shape[1]
    if k == 0:
        raise ValueError(
            f"indices must list at least one neighbour for each query, got shape {neighbors.shape}."
        )
    if weights is None:
        votes = Votes(neighbors)
    else:
        votes = weighted_votes(neighbors, as_weights(weights, "weights", neighbors.shape))
    n_threads = thread_count(n_jobs)
    winners = elect(
        votes, plain(codes, np.int32), len(classes), np.array([k]), tie_break, n_threads
    )
    return classes[winners[:, 0]]


def best_stump(
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    criterion: str = "error",
    n_jobs: int | None = None,
) -> StumpSplit:
    """Find the best stump for given weights, over every feature and threshold.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        NaN is a missing value.
    y : array-like of shape (n_rows,)
        Labels of any type that can be sorted.
    sample_weight : array-like of shape (n_rows,), optional
        Rows of weight zero are left out.
    criterion : {"error", "gini"}, default="error"
        What the split minimises: the weighted error, or the Gini impurity.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    StumpSplit
        Among ties, the one with the lowest feature, then the lowest threshold.

    Examples
    --------
    >>> best_stump([[1], [2], [3]], [0, 0, 1])
    StumpSplit(feature=0, threshold=2.5, left=0, right=1, missing_left=True, error=0.0)
    """
    _check_choice("criterion", criterion, "error", "gini")
    matrix = as_matrix(X, "X", allow_nan=True)
    labels = np.asarray(y)
    if labels.shape != (len(matrix),):
        raise ValueError(
            f"y must have shape {(len(matrix),)}, one label for each row of X, got {labels.shape}."
        )
    weights = np.ones(len(matrix))
    if sample_weight is not None:
        weights = as_weights(sample_weight, "sample_weight", labels.shape)
    rows = np.flatnonzero(weights)
    if rows.size == 0:
        raise ValueError("sample_weight is all zero. Give at least one row a positive weight.")
    if rows.size < len(matrix):
        matrix = matrix[rows]
    classes, codes = np.unique(labels[rows], return_inverse=True)

    # The best stump is the first round of AdaBoost.
    n_threads = thread_count(n_jobs)
    training = presort(matrix, len(classes), n_threads)
    booster = AdaBooster(training, codes, weights[rows], criterion, 1, Limits(1), n_threads)
    ((forest, outcomes),) = booster.rounds(1)
    (stump,) = as_stumps(forest, None)
    left, right = classes[[int(stump.left), int(stump.right)]].tolist()
    error = outcomes[0, 1].item()
    return StumpSplit(stump.feature, stump.threshold, left, right, stump.missing_left, error)


def stump_scores(
    X: ArrayLike,
    feature: ArrayLike,
    threshold: ArrayLike,
    left: ArrayLike,
    right: ArrayLike,
    missing_left: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> Array:
    """Add up the votes of an ensemble of stumps.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        NaN is a missing value.
    feature, threshold : array-like of shape (n_stumps,)
        The column and the threshold at which each stump splits.
    left, right : array-like of shape (n_stumps,) or (n_stumps, n_outputs)
        Each stump's vote where ``X[:, feature] <= threshold``, and elsewhere.
    missing_left : array-like of bool, of shape (n_stumps,), optional
        Whether NaN goes left. By default it goes right.
    n_jobs : int, optional
        Threads to use. By default, all that Numba may use.

    Returns
    -------
    ndarray of shape (n_rows,) or (n_rows, n_outputs)

    Examples
    --------
    >>> stump_scores([[1], [3]], [0, 0], [2, 0], left=[-1, 5], right=[1, 0.5])
    array([-0.5,  1.5])
    """
    matrix = as_real(X, "X", 2)
    features = as_indices(feature, "feature", 1, matrix.shape[1])
    thresholds = plain(as_real(threshold, "threshold", 1), np.float64)
    nan_goes_left = np.zeros(len(features), bool)
    if missing_left is not None:
        nan_goes_left = np.asarray(missing_left, bool)
    ndim = 2 if np.ndim(left) == 2 else 1
    left_votes = as_real(left, "left", ndim)
    right_votes = as_real(right, "right", ndim)
    shapes = {features.shape, thresholds.shape, nan_goes_left.shape, left_votes.shape[:1]}
    if len(shapes) > 1 or left_votes.shape != right_votes.shape or left_votes.size == 0:
        raise ValueError(
            "feature, threshold, left, right and missing_left need one entry for each stump, and "
            f"there must be at least one. Their shapes are {features.shape}, {thresholds.shape}, "
            f"{left_votes.shape}, {right_votes.shape} and {nan_goes_left.shape}."
        )
    if np.isnan(thresholds).any():
        stump = np.isnan(thresholds).argmax()
        raise ValueError(f"threshold must not be NaN, but it is for stump {stump}.")
    votes = np.stack([left_votes, right_votes], axis=1, dtype=np.float64)
    votes = votes.reshape(len(features), 2, -1)
    if not math.isfinite(np.abs(votes).sum()):
        raise ValueError(
            "left and right must be finite, and so must their sum, but they hold NaN, infinity or "
            "values near the limit of float64."
        )

    check_fits(8 * len(matrix) * votes.shape[2], "The matrix of scores")
    scores = np.empty((len(matrix), votes.shape[2]))
    forest = from_stumps(features, thresholds, nan_goes_left, votes)
    ensemble = Ensemble(forest, on_common_grid(forest, forest.output))
    for chunk, totals in ensemble.stream(matrix, thread_count(n_jobs)):
        scores[chunk] = totals
    return scores if ndim == 2 else scores[:, 0]
