"""Fills the cache of compiled kernels ahead of time, on all cores.

Numba compiles one function at a time in a process, so helpers are processes. They start only when
something has to be compiled, and claim tasks by making a folder of the task's name.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import is_regressor

from . import kernels
from ._analysis.bias_variance import BiasVariance
from ._analysis.mlxtend_style import bias_variance_decomp
from ._boosting.classifier import AdaBoostClassifier
from ._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from ._boosting.regressor import AdaBoostRegressor
from ._host.progress import Progress
from ._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ._neighbors.unsupervised import NearestNeighbors
from .kernels._neighbors import Table, k_best, make_metric, merge, plans_for
from .kernels._runtime import cache_folder, compile_starter, event, thread_count

_X = np.random.default_rng(0).random((600, 64))
_Y = np.arange(len(_X)) % 2
_EACH_GAIN: list[dict[str, Any]] = [
    {"algorithm": "real"},
    {"criterion": "error"},
    {"criterion": "gini"},
]
_BOTH_TYPES = _X, _X.astype(np.float32)


def _searchers(*powers: float, only: Callable[[str], bool]) -> None:
    for rows in _BOTH_TYPES:
        for p in powers:
            table = Table(rows, make_metric("minkowski", rows.shape[1], p)).surveyed()
            for plan in (plan for plan in plans_for(table) if only(plan.name)):
                plan.build(table, 1).search(rows, k_best(len(rows), 1), 1)


def _stumps() -> None:
    for y, options in product((_Y, _Y > 0), _EACH_GAIN):
        AdaBoostClassifier(n_estimators=2, calibrate=False, **options).fit(_X, y).predict(_X)


def _scan() -> None:
    _searchers(2, only=lambda name: name in ("full scan", "direct comparison"))
    KNeighborsClassifier().fit(_X.round(), _Y).predict(_X)
    compile_starter()


def _tree() -> None:
    _searchers(2, only=lambda name: "tree" in name)


def _codes() -> None:
    _searchers(2, only=lambda name: "tree" not in name)


def _other_powers() -> None:
    _searchers(1, 1.5, 3, np.inf, only=lambda name: "tree" not in name)


def _sparse() -> None:
    for dtype in (np.float32, np.float64):
        rows = csr_array(
            (_X[:, 0].astype(dtype), (range(len(_X)), range(len(_X)))), (len(_X), 10**5)
        )
        NearestNeighbors(metric="cosine").fit(rows).kneighbors(rows[:2])


def _around_a_search() -> None:
    merge(k_best(len(_X), 1), [k_best(len(_X), 1)], [0])
    kernels.Index(_X).radius_neighbors(None, 1)
    KNeighborsClassifier(weights="distance").fit(_X, _Y).predict_proba(_X)
    KNeighborsRegressor(metric="canberra").fit(_X, _Y).predict(_X[:2])
    kernels.minkowski_distances(_X)
    kernels.kneighbors(_X, _X[:1], 1, metric="hamming")
    for metric in ("sqeuclidean", "cosine", "inner_product", "haversine"):
        kernels.kneighbors(_X[:, :2], _X[:1, :2], 1, metric=metric)
    for metric, params in ("mahalanobis", {"VI": np.eye(2)}), ("minkowski", {"w": [1, 1e99]}):
        NearestNeighbors(metric=metric, metric_params=params).fit(_X[:9, :2]).kneighbors()


def _trees() -> None:
    for rows in _BOTH_TYPES:
        AdaBoostClassifier(n_estimators=2).fit(rows, _Y).predict(rows)
        AdaBoostRegressor(n_estimators=2, random_state=0).fit(rows, _Y).predict(rows)
        AdaBoostClassifier(n_estimators=1).fit(csr_array(rows), _Y)
    for y, loss in (_Y, "squared_error"), (_Y > 0, "quantile"):
        GradientBoostingClassifier(n_estimators=1).fit(_X, y).predict(_X)
        GradientBoostingRegressor(n_estimators=1, loss=loss).fit(_X, y)
    AdaBoostClassifier(KNeighborsClassifier(), n_estimators=2, random_state=0).fit(_X, _Y)
    compile_starter()


def _analysis() -> None:
    for model in (KNeighborsClassifier(), KNeighborsRegressor(), AdaBoostClassifier()):
        BiasVariance(model, n_rounds=2, random_state=0).fit(_X, _Y)
        with warnings.catch_warnings(action="ignore"):
            loss = "mse" if is_regressor(model) else "0-1_loss"
            bias_variance_decomp(model, _X, _Y, _X, _Y, loss, 2)


# The longest first, and none long before one whose kernels it needs.
_TASKS: dict[str, tuple[str, Callable[[], None]]] = {
    "stumps": ("boosting", _stumps),
    "scan": ("neighbors", _scan),
    "tree": ("neighbors", _tree),
    "sparse": ("sparse", _sparse),
    "codes": ("neighbors", _codes),
    "other_powers": ("neighbors", _other_powers),
    "trees": ("boosting", _trees),
    "around_a_search": ("neighbors", _around_a_search),
    "analysis": ("analysis", _analysis),
}
KINDS = sorted({kind for kind, _ in _TASKS.values()})


def _work_through(names: Iterable[str], claims: str) -> None:
    for name in names:
        try:
            Path(claims, name).mkdir()
        except FileExistsError:
            continue
        _TASKS[name][1]()


class _OnFirstCompile(event.Listener):
    def __init__(self, *actions: Callable[[], object]) -> None:
        self._actions = list(actions)

    def on_start(self, _: Any) -> None:
        while self._actions:
            self._actions.pop(0)()

    def on_end(self, _: Any) -> None:
        pass


def prepare(
    names: Sequence[str], n_jobs: int | None, verbose: bool, notice: Callable[[], object] = bool
) -> None:
    """Run some tasks, with helpers and a `notice` if anything needs compiling."""
    n_helpers = min(thread_count(n_jobs), len(names)) - 1 if cache_folder() else 0
    helpers: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        if n_helpers:
            claims = stack.enter_context(tempfile.TemporaryDirectory(dir=cache_folder()))

        def start_helpers() -> None:
            variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            for _ in range(n_helpers):
                command = [sys.executable, "-P", "-m", __name__, claims, *names]
                # Whatever a helper fails at is done again below, where the error shows.
                helper = subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL)
                helpers.append(stack.enter_context(helper))
                stack.callback(helper.kill)

        stack.enter_context(
            event.install_listener("numba:compile", _OnFirstCompile(notice, start_helpers))
        )
        steps = Progress(names, desc="Compiling", unit="step", disable=not verbose)
        if n_helpers:
            _work_through(steps, claims)
        for helper in helpers:
            helper.wait()
        for name in names if n_helpers else steps:  # which loads what the helpers have compiled
            _TASKS[name][1]()


def warmup(
    kinds: str | Iterable[str] | None = None, *, n_jobs: int | None = None, verbose: bool = False
) -> None:
    """Compile kernels into the cache, so that this process and later ones start at once.

    Run it when building an image or starting a service, on the kind of CPU that will serve. It
    takes about a minute on two cores with an empty cache.

    Parameters
    ----------
    kinds : str or iterable of str, optional
        The work to prepare: "neighbors", "sparse", "boosting" or "analysis". By default, all.
    n_jobs : int, optional
        Processes to compile in. By default, one for each thread that fastml may use.
    verbose : bool, default=False
        Show progress.
    """
    wanted = set(KINDS if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
    if unknown := wanted.difference(KINDS):
        raise ValueError(f"The kinds of work are {', '.join(KINDS)}; got {sorted(unknown)}.")
    prepare([name for name, (kind, _) in _TASKS.items() if kind in wanted], n_jobs, verbose)


if __name__ == "__main__":
    _work_through(sys.argv[2:], sys.argv[1])
