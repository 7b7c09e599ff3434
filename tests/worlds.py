"""Distributions whose truth is known: `sample(n, rng)`, and `target(X)` as `simulate` takes it."""

import numpy as np
from scipy.special import expit, softmax


def _regression(target, n_columns, noise):
    def sample(n, rng):
        X = rng.random((n, n_columns))
        return X, target(X) + rng.normal(0, noise, n)

    return sample, target


def _classes(target, n_columns):
    def sample(n, rng):
        X = rng.normal(size=(n, n_columns))
        return X, (rng.random((n, 1)) > target(X).cumsum(axis=1)[:, :-1]).sum(axis=1)

    return sample, target


def _friedman(X):
    a, b, c, d, e = X.T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _ring(X):
    outside = expit(2 * ((X**2).sum(axis=1) - 2.4))
    return np.column_stack([1 - outside, outside])


WORLDS = {
    "wave": _regression(lambda X: np.sin(6 * X[:, 0]), 1, 0.5),
    "friedman": _regression(_friedman, 5, 2),
    "ring": _classes(_ring, 3),
    "three classes": _classes(lambda X: softmax(2 * X[:, :3], axis=1), 4),
}
