"""Plays rounds through joblib, a bounded number at a time, and feeds them to the totals."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._host.progress import Progress
from ..kernels._runtime import Array, thread_count
from .decomposition import Totals
from .predictors import Draw, Predictor, Problem
from .recipes import Recipe, are_compiled, make_predictor

_MAX_BATCH = 8
_CELLS_PER_BATCH = 1 << 20
_BATCHES_PER_WORKER = 8


def _play_batch(
    play: Callable[[Any], tuple[Array | None, Array]],
    rounds: list[Any],
    shape: tuple[int, int],
    dtype: type,
) -> tuple[Array, Array]:
    predictions: Array = np.zeros((len(rounds), *shape), dtype)
    scored = np.zeros((len(rounds), shape[0]), np.bool_)
    for r, spec in enumerate(rounds):
        points, values = play(spec)
        where = slice(None) if points is None else points
        predictions[r, where], scored[r, where] = values, True
    return predictions, scored


def run_rounds(
    play: Callable[[Any], tuple[Array | None, Array]],
    rounds: Iterator[Any],
    n_rounds: int,
    totals: Totals,
    *,
    on_threads: bool,
    n_jobs: int | None,
    verbose: bool,
) -> None:
    """Add ``play(round)``, which gives some points and their predictions, for each round.

    Kernels release the GIL, so they run `on_threads`, and on all of them by default. Other
    estimators follow joblib's defaults. Either way, the caller's joblib backend takes over.
    """
    n_points, n_settings = totals.shape
    dtype = np.float64 if totals.is_squared else np.uint32
    size = max(1, min(_MAX_BATCH, _CELLS_PER_BATCH // (n_points * n_settings), n_rounds // 16))
    size += -size % totals.rounds_at_once
    batches = iter(lambda: list(islice(rounds, size)), [])
    if on_threads:
        n_jobs = thread_count(n_jobs)
    # joblib would let finished batches pile up, so it is given only a few at a time.
    wave = _BATCHES_PER_WORKER * effective_n_jobs(n_jobs)
    parallel = Parallel(n_jobs, prefer="threads" if on_threads else None, batch_size=1)
    bar = Progress(total=n_rounds, desc="Rounds", unit="round", disable=not verbose)
    with parallel, bar:
        while tasks := [
            delayed(_play_batch)(play, b, totals.shape, dtype) for b in islice(batches, wave)
        ]:
            for predictions, scored in parallel(tasks):
                totals.add(predictions, scored)
                bar.update(len(scored))


class _Resampled:
    def __init__(self, predictor: Predictor, n_settings: int) -> None:
        self._predictor, self._n_settings = predictor, n_settings

    def __call__(self, draw: Draw) -> tuple[Array | None, Array]:
        if draw.points is not None and draw.points.size == 0:  # every row was drawn
            return draw.points, np.empty((0, self._n_settings), np.uint32)
        return draw.points, self._predictor.predict(draw)


def run_resamples(
    recipes: list[Recipe],
    problem: Problem,
    draws: Iterator[Draw],
    n_rounds: int,
    totals: Totals,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> None:
    """Add the predictions from each resample of one data set."""
    play = _Resampled(make_predictor(recipes, problem, thread_count(n_jobs)), totals.shape[1])
    on_threads = are_compiled(recipes)
    run_rounds(play, draws, n_rounds, totals, on_threads=on_threads, n_jobs=n_jobs, verbose=verbose)


def play_fresh(recipes: list[Recipe], fresh: tuple[Problem, int]) -> tuple[None, Array]:
    """Predict from a training set of its own, with the seed that comes with it."""
    problem, seed = fresh
    return None, make_predictor(recipes, problem, 1).predict(problem.whole(seed))
