"""Draws training sets from one data set."""

import math
from collections.abc import Iterator
from itertools import cycle
from numbers import Integral

import numpy as np

from .._learners import MAX_SEED
from .predictors import Draw

_FOLDS = 10


def training_size(resample: str, wanted: float | None, n_rows: int, has_test_set: bool) -> int:
    """Give the rows in each training set: a count, a share of all, or by default the most."""
    n_held_out = 0 if has_test_set else math.ceil(n_rows / _FOLDS)
    sizes = {"disjoint": (n_rows - n_held_out) // 2, "bootstrap": n_rows, "subsample": n_rows // 2}
    most = sizes[resample] * (n_rows > 1)
    if most == 0:
        fewest = 2 + (resample == "disjoint" and n_rows == 2)
        raise ValueError(f"Resampling needs at least {fewest} rows, got {n_rows} sample(s).")
    if wanted is None:
        return most
    size = int(wanted if isinstance(wanted, Integral) else max(1, wanted * n_rows))
    if size > most:
        raise ValueError(
            f"train_size asks for {size} rows, but {resample} training sets from {n_rows} rows "
            f"hold at most {most}."
        )
    return size


def overlapping_draws(
    n_rows: int, n_drawn: int, has_test_set: bool, rng: np.random.Generator, *, replace: bool
) -> Iterator[Draw]:
    """Draw each set from all rows. Without a test set, the rows left over are its points."""
    while True:
        rows = rng.choice(n_rows, n_drawn, replace=replace, shuffle=False)
        points = None if has_test_set else np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0)
        yield Draw(rows, points, int(rng.integers(MAX_SEED)))


def disjoint_draws(
    n_rows: int, n_drawn: int, has_test_set: bool, rng: np.random.Generator
) -> Iterator[Draw]:
    """Draw pairs that share no row. Without a test set, each tenth in turn is held out."""
    n_folds = min(_FOLDS, n_rows)
    for fold in cycle(range(n_folds)):
        if fold == 0:
            folds = rng.permutation(n_rows) % n_folds
        points = None if has_test_set else np.flatnonzero(folds == fold)
        pool = n_rows if has_test_set else np.flatnonzero(folds != fold)
        for rows in rng.choice(pool, (2, n_drawn), replace=False):
            yield Draw(rows, points, int(rng.integers(MAX_SEED)))
