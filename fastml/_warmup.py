"""Fills the cache of compiled kernels ahead of time, on all cores.

Each *task* is a small piece of real work that makes Numba compile some kernels. Numba compiles one
function at a time in a process, so further cores are used by helper processes. These start only if
something has to be compiled. A process claims a task by making a folder of the task's name.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import is_regressor

from . import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BiasVariance,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    bias_variance_decomp,
    kernels,
)
from ._host.progress import Progress
from .kernels._boosting import loss_names
from .kernels._neighbors import Table, k_best, make_metric, merge, plans_for
from .kernels._runtime import (
    cache_folder,
    compile_for_level,
    compile_starter,
    event,
    levels_named,
    thread_count,
)

_N_ROWS = 600
_X = np.random.default_rng(0).random((_N_ROWS, 64))
_X_IN_BOTH_FLOAT_TYPES = (_X, _X.astype(np.float32))
_THREE_CLASSES = np.arange(_N_ROWS) % 3
_TWO_CLASSES = _THREE_CLASSES > 0


def _run_searchers(p: float, is_wanted: Callable[[str], bool]) -> None:
    """Run each searcher for a Minkowski power whose name is wanted, whatever it would cost."""
    for rows in _X_IN_BOTH_FLOAT_TYPES:
        table = Table(rows, make_metric("minkowski", rows.shape[1], p)).surveyed()
        for plan in plans_for(table):
            if is_wanted(plan.name):
                searcher = plan.build(table, 1)
                searcher.search(rows, k_best(_N_ROWS, 1), 1)


def _compile_scan() -> None:
    _run_searchers(2, lambda name: name in ("full scan", "direct comparison"))
    rows_with_ties = _X.round()
    KNeighborsClassifier().fit(rows_with_ties, _THREE_CLASSES).predict(_X)
    compile_starter()


def _compile_kd_tree() -> None:
    _run_searchers(2, lambda name: "tree" in name)


def _compile_byte_codes() -> None:
    _run_searchers(2, lambda name: "tree" not in name)


def _compile_search_with_recall() -> None:
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=10, size=(_N_ROWS, 128))
    rows = np.repeat(centres, 8, axis=0) + rng.normal(size=(8 * _N_ROWS, 128))
    kernels.Index(rows, "inner_product", recall=0.5).kneighbors(rows[:1], 1)


def _compile_other_powers() -> None:
    for p in (1, 1.5, 3, np.inf):
        _run_searchers(p, lambda name: "tree" not in name)


def _compile_sparse_search() -> None:
    diagonal = np.arange(_N_ROWS)
    too_wide_to_make_dense = (_N_ROWS, 10**5)
    for X in _X_IN_BOTH_FLOAT_TYPES:
        rows = csr_array((X[:, 0], (diagonal, diagonal)), shape=too_wide_to_make_dense)
        NearestNeighbors(metric="cosine").fit(rows).kneighbors(rows[:2])


def _compile_votes_and_other_metrics() -> None:
    merge(k_best(_N_ROWS, 1), [k_best(_N_ROWS, 1)], [0])
    kernels.Index(_X).radius_neighbors(None, 1)
    KNeighborsClassifier(weights="distance").fit(_X, _THREE_CLASSES).predict_proba(_X)
    KNeighborsRegressor(metric="canberra").fit(_X, _THREE_CLASSES).predict(_X[:2])
    kernels.minkowski_distances(_X)
    kernels.kneighbors(_X, _X[:1], 1, metric="hamming")
    points = _X[:, :2]
    for metric in ("sqeuclidean", "cosine", "inner_product", "haversine"):
        kernels.kneighbors(points, points[:1], 1, metric=metric)
    whitened = NearestNeighbors(metric="mahalanobis", metric_params={"VI": np.eye(2)})
    whitened.fit(points[:9]).kneighbors()
    weighted = NearestNeighbors(metric="minkowski", metric_params={"w": [1, 1e99]})
    weighted.fit(points[:9]).kneighbors()


def _compile_adaboost() -> None:
    """Compile the tree learner, with each of AdaBoost's ways to evaluate a split."""
    variants: list[dict[str, Any]] = [
        {"algorithm": "real"},
        {"criterion": "error"},
        {"criterion": "gini"},
    ]
    for y in (_THREE_CLASSES, _TWO_CLASSES):
        for variant in variants:
            AdaBoostClassifier(n_estimators=2, calibrate=False, **variant).fit(_X, y).predict(_X)


def _compile_other_adaboost() -> None:
    for X in _X_IN_BOTH_FLOAT_TYPES:
        AdaBoostClassifier(n_estimators=2).fit(X, _THREE_CLASSES).predict(X)
        AdaBoostRegressor(n_estimators=2, random_state=0).fit(X, _THREE_CLASSES).predict(X)
        AdaBoostClassifier(n_estimators=1).fit(csr_array(X), _THREE_CLASSES)
    boosted_knn = AdaBoostClassifier(KNeighborsClassifier(), n_estimators=2, random_state=0)
    boosted_knn.fit(_X, _THREE_CLASSES)
    compile_starter()


def _compile_gradient_boosting() -> None:
    for y in (_THREE_CLASSES, _TWO_CLASSES):
        GradientBoostingClassifier(n_estimators=1).fit(_X, y).predict(_X)
    positive_targets = _X[:, 0] + 1
    for loss in sorted(loss_names(classification=False)):
        GradientBoostingRegressor(n_estimators=1, loss=loss).fit(_X, positive_targets)
    all_rising = [1] * _X.shape[1]
    GradientBoostingRegressor(n_estimators=1, monotonic_cst=all_rising).fit(_X, positive_targets)


def _compile_analysis() -> None:
    y = _THREE_CLASSES
    for model in (KNeighborsClassifier(), KNeighborsRegressor(), AdaBoostClassifier()):
        BiasVariance(model, n_rounds=2, random_state=0).fit(_X, y)
        loss = "mse" if is_regressor(model) else "0-1_loss"
        with warnings.catch_warnings(action="ignore"):
            bias_variance_decomp(model, _X, y, _X, y, loss, 2)


class _Task(NamedTuple):
    kind: str  # what a user passes to `warmup`
    run: Callable[[], None]


# Processes claim tasks in this order. The longest come first, and a task comes well after any
# other whose kernels it needs, so that no kernel is compiled twice.
_TASKS = {
    "stumps": _Task("boosting", _compile_adaboost),
    "scan": _Task("neighbors", _compile_scan),
    "tree": _Task("neighbors", _compile_kd_tree),
    "sparse": _Task("sparse", _compile_sparse_search),
    "byte_codes": _Task("neighbors", _compile_byte_codes),
    "recall": _Task("neighbors", _compile_search_with_recall),
    "other_powers": _Task("neighbors", _compile_other_powers),
    "gradient_boosting": _Task("boosting", _compile_gradient_boosting),
    "other_adaboost": _Task("boosting", _compile_other_adaboost),
    "votes_and_other_metrics": _Task("neighbors", _compile_votes_and_other_metrics),
    "analysis": _Task("analysis", _compile_analysis),
}
KINDS = sorted({task.kind for task in _TASKS.values()})


def _run_unclaimed_tasks(names: Iterable[str], claims_folder: str) -> None:
    for name in names:
        try:
            Path(claims_folder, name).mkdir()
        except FileExistsError:
            continue
        _TASKS[name].run()


class _FirstCompileListener(event.Listener):
    """Calls a function when Numba first starts to compile."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._has_acted = False

    def on_start(self, _: Any) -> None:
        if not self._has_acted:
            self._has_acted = True
            self._action()

    def on_end(self, _: Any) -> None:
        pass


def _on_first_compile(action: Callable[[], object]) -> Any:
    return event.install_listener("numba:compile", _FirstCompileListener(action))


def _start_helper(names: Sequence[str], claims_folder: str) -> subprocess.Popen[bytes]:
    # The helper imports from exactly the folders that this process does.
    command = [sys.executable, "-P", "-m", __name__, claims_folder, *names]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    # If a helper fails, `prepare` runs its task again, and the error shows there.
    return subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL)


def _run_with_helpers(names: Sequence[str], progress: Iterable[str], n_helpers: int) -> None:
    """Share the tasks with helper processes. Here they are taken from `progress`, to show it."""
    helpers = []
    with tempfile.TemporaryDirectory(dir=cache_folder()) as claims_folder, ExitStack() as cleanup:

        def start_helpers() -> None:
            for _ in range(n_helpers):
                helper = cleanup.enter_context(_start_helper(names, claims_folder))
                cleanup.callback(helper.kill)  # matters only after an error or Ctrl-C
                helpers.append(helper)

        with _on_first_compile(start_helpers):
            _run_unclaimed_tasks(progress, claims_folder)
        for helper in helpers:
            helper.wait()


def prepare(
    names: Sequence[str],
    n_jobs: int | None,
    verbose: bool,
    notice: Callable[[], object] = lambda: None,
) -> None:
    """Run the named tasks. If anything has to be compiled, call `notice` first."""
    n_processes = min(thread_count(n_jobs), len(names))
    progress = Progress(names, desc="Compiling", unit="step", disable=not verbose)
    with _on_first_compile(notice):
        if n_processes > 1 and cache_folder():  # helpers hand their code over through the cache
            _run_with_helpers(names, progress, n_processes - 1)
            for name in names:  # loads what the helpers have compiled
                _TASKS[name].run()
        else:
            for name in progress:
                _TASKS[name].run()


def warmup(
    kinds: str | Iterable[str] | None = None,
    *,
    levels: str | Iterable[str] = (),
    n_jobs: int | None = None,
    verbose: bool = False,
) -> None:
    """Compile kernels into the cache, so that this process and later ones start at once.

    Run it when building an image or starting a service. The code serves every CPU of this one's
    instruction-set level, such as AVX2. With an empty cache, each level takes about a minute on
    two cores.

    Parameters
    ----------
    kinds : str or iterable of str, optional
        The work to prepare: "neighbors", "sparse", "boosting" or "analysis". By default, all.
    levels : str or iterable of str, default=()
        Further instruction-set levels to compile for, such as "avx2" or "avx512-vnni", or "all".
        This CPU need not be able to run them. ``fastml info`` lists the names.
    n_jobs : int, optional
        Processes to compile in. By default, one for each thread that fastml may use.
    verbose : bool, default=False
        Show progress.
    """
    if kinds is None:
        kinds = KINDS
    elif isinstance(kinds, str):
        kinds = [kinds]
    wanted = set(kinds)
    unknown = wanted.difference(KINDS)
    if unknown:
        raise ValueError(f"The kinds of work are {', '.join(KINDS)}; got {sorted(unknown)}.")
    further_levels = levels_named([levels] if isinstance(levels, str) else levels)
    if further_levels and cache_folder() is None:
        raise ValueError(
            "Code for other levels can only be kept in the cache, and no cache folder is writable. "
            "Set NUMBA_CACHE_DIR to one that is."
        )
    names = [name for name, task in _TASKS.items() if task.kind in wanted]
    prepare(names, n_jobs, verbose)
    for level in Progress(
        further_levels, desc="Compiling", unit="level", disable=not verbose or not further_levels
    ):
        compile_for_level(level, thread_count(n_jobs))


if __name__ == "__main__":  # a helper process
    _run_unclaimed_tasks(names=sys.argv[2:], claims_folder=sys.argv[1])
