"""Plain definitions, which share no code with the library, used as oracles."""

import itertools
from typing import NamedTuple

import numpy as np


def minkowski(queries, rows, p=2, w=None):
    """The textbook formula, exact on small integers."""
    differences = np.abs(np.asarray(queries, float)[:, None] - np.asarray(rows, float))
    w = np.ones(differences.shape[2]) if w is None else np.asarray(w, float)
    if p == np.inf:
        return (differences * (w > 0)).max(axis=2)
    sums = (w * differences**p).sum(axis=2)
    return np.sqrt(sums) if p == 2 else sums ** (1 / p)


def scaled_minkowski(queries, rows, p=2, w=None):
    """The same, after dividing by the largest difference, so that no power overflows."""
    with np.errstate(all="ignore"):
        differences = np.abs(np.asarray(queries, float)[:, None] - np.asarray(rows, float))
        w = np.ones(differences.shape[2]) if w is None else np.asarray(w, float)
        differences = np.where(w > 0, differences, 0)
        largest = differences.max(axis=2)
        scaled = largest * (w * (differences / largest[..., None]) ** p).sum(axis=2) ** (1 / p)
    return np.where((largest == 0) | (largest == np.inf), largest, scaled)


def cosine(queries, rows):
    def unit(matrix):
        matrix = np.asarray(matrix, float)
        with np.errstate(all="ignore"):
            matrix = matrix / np.abs(matrix).max(axis=1, keepdims=True)
            return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)

    return np.nan_to_num(((unit(queries)[:, None] - unit(rows)) ** 2).sum(axis=2) / 2, nan=1.0)


def inner_product(queries, rows):
    """Minus the product, and the sum of its terms' sizes, in a wider type where there is one."""
    with np.errstate(all="ignore"):
        terms = np.asarray(queries, np.longdouble)[:, None] * np.asarray(rows, np.longdouble)
        return (-terms.sum(axis=2)).astype(float), np.abs(terms).sum(axis=2).astype(float)


def nearest(distances, k):
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices


def vote(labels, weights, tie_break="lowest"):
    """The winner among one query's neighbours, which come nearest first."""
    order = sorted(set(labels)) if tie_break == "lowest" else list(dict.fromkeys(labels))
    return max(order, key=lambda c: sum(w for w, y in zip(weights, labels, strict=True) if y == c))


class Split(NamedTuple):
    feature: int
    threshold: float
    missing_left: bool
    goes_left: np.ndarray


def splits(X):
    """Every stump, by feature and then by threshold."""
    for feature, column in enumerate(np.asarray(X, float).T):
        missing = np.isnan(column)
        values = np.unique(column[~missing])
        for low, high in itertools.pairwise(values):
            for missing_left in (False, True) if missing.any() else (False,):
                goes_left = (column <= low) | (missing & missing_left)
                yield Split(feature, (low + high) / 2, missing_left, goes_left)
        if missing.any() and values.size:
            yield Split(feature, np.inf, False, ~missing)


def cheapest(X, side_cost):
    candidates = list(splits(X))
    costs = np.array([side_cost(s.goes_left) + side_cost(~s.goes_left) for s in candidates])
    return candidates[np.argmax(costs <= costs.min() + 1e-9)]


def tree(X, side_cost, weights, max_depth, min_leaf=1, sizes=None, tolerance=1e-9, idles=True):
    """Try every split of every node; give the nodes depth first, as a Split or a leaf's mask."""
    sizes = np.ones(len(X)) if sizes is None else sizes

    def grow(here, depth):
        rows, tied, candidates, costs = (
            np.flatnonzero(here),
            tolerance * weights[here].sum(),
            [],
            [],
        )
        for split in splits(X[rows]) if depth != max_depth and side_cost(here) > tied else ():
            left = np.isin(np.arange(len(X)), rows[split.goes_left])
            if min(sizes[left].sum(), sizes[here & ~left].sum()) >= min_leaf:
                candidates.append(split._replace(goes_left=left))
                costs.append(side_cost(left) + side_cost(here & ~left))
        if not costs or (depth and not idles and min(costs) >= side_cost(here) - tied):
            return [here]
        best = candidates[np.argmax(np.array(costs) <= min(costs) + tied)]
        if not np.isnan(X[rows, best.feature]).any():
            is_heavier = weights[best.goes_left].sum() > (0.5 - 1e-9) * weights[here].sum()
            best = best._replace(missing_left=is_heavier)
        return [best, *grow(best.goes_left, depth + 1), *grow(here & ~best.goes_left, depth + 1)]

    return grow(sizes > 0, 0)


def discrete_adaboost(X, y, n_rounds, criterion="error", learning_rate=1.0):
    """Yield each round's split, classes, error and vote, and the weights after it."""
    n_classes, weights = y.max() + 1, np.full(len(y), 1 / len(y))

    def tally(side):
        return np.bincount(y[side], weights[side], n_classes)

    def side_cost(side):
        t = tally(side)
        return t.sum() - (t.max() if criterion == "error" else (t**2).sum() / t.sum())

    for _ in range(n_rounds):
        split = cheapest(X, side_cost)
        tallies = tally(split.goes_left), tally(~split.goes_left)
        left, right = (np.argmax(t >= t.max() - 1e-9) for t in tallies)
        wrong = np.where(split.goes_left, left, right) != y
        error = weights[wrong].sum()
        vote = learning_rate * (np.log((1 - error) / error) + np.log(n_classes - 1))
        weights = weights * np.exp(vote * wrong)
        weights /= weights.sum()
        yield split, (left, right), error, vote


def real_adaboost(X, y, n_rounds, learning_rate=1.0):
    """Yield each round's split, votes, error and Z: AdaBoost.MH for more than two classes."""
    n_classes = y.max() + 1
    signs = np.where(y[:, None] == (np.arange(n_classes) if n_classes > 2 else [1]), 1, -1)
    weights, smoothing = np.full(signs.shape, 1 / signs.size), 1 / (n_classes * len(y))

    def tally(side):
        return [(weights * (signs == sign))[side].sum(axis=0) for sign in (1, -1)]

    for _ in range(n_rounds):
        split = cheapest(X, lambda side: 2 * np.sqrt(np.multiply(*tally(side))).sum())
        tallies = tally(split.goes_left), tally(~split.goes_left)
        votes = [np.log((plus + smoothing) / (minus + smoothing)) / 2 for plus, minus in tallies]
        error = sum(np.minimum(*pair).sum() for pair in tallies)
        scores = np.where(split.goes_left[:, None], *votes)
        weights = weights * np.exp(-learning_rate * signs * scores)
        normalizer = weights.sum()
        weights /= normalizer
        yield split, votes, error, normalizer


def stump_scores(X, features, thresholds, left, right, missing_left):
    total = 0
    for f, t, a, b, nan_left in zip(features, thresholds, left, right, missing_left, strict=True):
        column = X[:, f].astype(float)
        total = total + np.where(np.where(np.isnan(column), nan_left, column <= t)[:, None], a, b)
    return total
