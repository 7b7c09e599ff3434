"""Plays rounds through joblib, a bounded number at a time, and feeds them to the totals."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._host.progress import Progress
from ..kernels._runtime import Array, ceil_div, thread_count
from .decomposition import Totals
from .predictors import Draw, Problem
from .recipes import Recipe, are_compiled, make_predictor, predict_whole

Play = Callable[[list[Any]], Iterable[tuple[Array | None, Array]]]  # some points and predictions
_MAX_BATCH, _MAX_COMPILED_BATCH = 8, 32  # rounds
_CELLS_PER_BATCH = 1 << 20
_ROUNDS_PER_WORKER = 64


def _play_batch(
    play: Play, rounds: list[Any], shape: tuple[int, int], dtype: type
) -> tuple[Array, Array]:
    predictions: Array = np.zeros((len(rounds), *shape), dtype)
    scored = np.zeros((len(rounds), shape[0]), np.bool_)
    for r, (points, values) in enumerate(play(rounds)):
        where = slice(None) if points is None else points
        predictions[r, where], scored[r, where] = values, True
    return predictions, scored


def run_rounds(
    play: Play,
    rounds: Iterator[Any],
    n_rounds: int,
    totals: Totals,
    on_threads: bool,
    n_jobs: int | None,
    verbose: bool,
) -> None:
    """Add what `play` gives for each round.

    Kernels release the GIL, so they run `on_threads`, and on all of them by default. Other
    estimators follow joblib's defaults. Either way, the caller's joblib backend takes over.
    """
    n_points, n_settings = totals.shape
    dtype = np.float64 if totals.is_squared else np.uint32
    if on_threads:
        n_jobs = thread_count(n_jobs)
    n_workers = effective_n_jobs(n_jobs)
    n_batches = 4 * n_workers if n_workers > 1 else 1  # enough for the workers to end together
    most = _MAX_COMPILED_BATCH if on_threads else _MAX_BATCH
    size = min(most, _CELLS_PER_BATCH // (n_points * n_settings) + 1, ceil_div(n_rounds, n_batches))
    size += -size % totals.rounds_at_once
    batches = iter(lambda: list(islice(rounds, size)), [])
    # joblib would let finished batches pile up, so it is given only a few at a time.
    wave = min(_ROUNDS_PER_WORKER // size, 8) * n_workers
    parallel = Parallel(n_jobs, prefer="threads" if on_threads else None, batch_size=1)
    bar = Progress(total=n_rounds, desc="Rounds", unit="round", disable=not verbose)
    with parallel, bar:
        while tasks := [
            delayed(_play_batch)(play, b, totals.shape, dtype) for b in islice(batches, wave)
        ]:
            for predictions, scored in parallel(tasks):
                totals.add(predictions, scored)
                bar.update(len(scored))


class Resampled:
    """Plays resamples of one data set."""

    def __init__(self, recipes: list[Recipe], problem: Problem, n_jobs: int | None = None) -> None:
        self._predictor = make_predictor(recipes, problem, thread_count(n_jobs))
        self._n_jobs, self._on_threads = n_jobs, are_compiled(recipes)

    def _play(self, draws: list[Draw]) -> Iterator[tuple[Array | None, Array]]:
        return zip((draw.points for draw in draws), self._predictor.predict(draws), strict=True)

    def run(self, draws: Iterator[Draw], n_rounds: int, totals: Totals, verbose: bool) -> None:
        """Add the predictions from the first so many draws."""
        draws = islice(draws, n_rounds)
        run_rounds(self._play, draws, n_rounds, totals, self._on_threads, self._n_jobs, verbose)


def play_fresh(
    recipes: list[Recipe], rounds: list[tuple[Problem, int]]
) -> Iterator[tuple[None, Array]]:
    """Predict from training sets of their own, each with the seed that comes with it."""
    return ((None, predict_whole(recipes, problem, seed)) for problem, seed in rounds)
