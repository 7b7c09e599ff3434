"""``fastml fit`` and ``fastml bias-variance``."""

import sys
import tempfile
from argparse import Namespace
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._analysis.bias_variance import BiasVariance
from .._analysis.resampling import Pool
from .._host.atomic import replacing
from .._storage.files import save
from .._tables.source import folded, listed
from .._validation import take
from ..kernels._runtime import Array
from .examples import Examples, read_examples
from .files import check_not_an_input, warn
from .models import for_examples, make_estimator
from .scoring import scores_for

_MAX_TABLE_ROWS = 30


def _prepare(arguments: Namespace, *, may_choose_k: bool) -> tuple[Any, Any, Examples]:
    """Give the estimator, the whole model that ends in it, and the table."""
    estimator = make_estimator(arguments, may_choose_k=may_choose_k)
    takes_missing = bool(arguments.missing) or get_tags(estimator).input_tags.allow_nan
    examples = read_examples(arguments, takes_missing)
    return estimator, for_examples(estimator, examples, arguments), examples


def _describe(model: Any, arguments: Namespace) -> str:
    if arguments.model.startswith("adaboost"):
        depth = "any depth" if model.max_depth is None else f"depth {model.max_depth}"
        trees = f"{len(model)} {'stumps' if model.max_depth == 1 else f'trees of {depth}'}"
        return f"{arguments.model} ({getattr(model, 'algorithm_', 'R2')}, {trees})"
    best = getattr(model, "best_estimator_", model)
    metric = f"p={best.p:g}" if best.metric == "minkowski" else best.metric
    if best is model:
        return f"{arguments.model} (k={best.n_neighbors}, {metric})"
    score = f"{'accuracy' if arguments.model == 'knn' else 'R^2'} {model.best_score_:.4f}"
    return f"{arguments.model} (k={best.n_neighbors} by leave-one-out, with {score}; {metric})"


def _report_classes(classes: Array) -> None:
    names = list(map(str, classes))
    print(f"Classes ({len(names)}): {listed(names)}")
    spellings = Counter(map(folded, names))
    if alike := [name for name in names if spellings[folded(name)] > 1]:
        warn(f"these count as different classes: {listed(alike)}.")


def _score_on_holdout(model: Any, examples: Examples, n_held: int, seed: int) -> None:
    order = np.random.default_rng(seed).permutation(len(examples.y))
    held, rest = np.sort(order[:n_held]), np.sort(order[n_held:])
    model = clone(model).fit(take(examples.X, rest), examples.y[rest])
    with tempfile.TemporaryFile() as spool:
        scores = scores_for(model, spool)
        scores.add(examples.y[held], model.predict(take(examples.X, held)))
        print(f"Scored {n_held:,} held-out rows.", *scores.lines(), "", sep="\n", flush=True)


def fit(arguments: Namespace) -> None:
    """Fit a model, save it, and say what it is."""
    check_not_an_input(arguments.output, arguments.data)
    estimator, model, examples = _prepare(arguments, may_choose_k=True)
    n_rows, k = len(examples.y), getattr(estimator, "n_neighbors", None) or 1
    n_held = max(1, round(arguments.holdout * n_rows)) if arguments.holdout else 0
    if k > n_rows - n_held:
        remedy = "-k or --holdout" if n_held else "-k"
        raise ValueError(
            f"k is {k}, but {arguments.data} has only {n_rows - n_held} rows to fit on. "
            f"Pass a smaller {remedy}."
        )
    if n_held:
        _score_on_holdout(model, examples, n_held, arguments.seed)
    save(model.fit(examples.X, examples.y), arguments.output)
    scaled = " standardized" * arguments.standardize
    print(f"Fitted {_describe(estimator, arguments)} on {n_rows:,} rows.")
    print(f"Features ({len(examples.names)}{scaled}): {listed(examples.names)}")
    if texts := list(compress(examples.names, examples.is_text)):
        print(f"Categories ({len(texts)}, one-hot): {listed(texts)}")
    if hasattr(estimator, "classes_"):
        _report_classes(estimator.classes_)
    print(f"Saved {arguments.output}")


def _values_up_to(most: int) -> list[int]:
    if most <= _MAX_TABLE_ROWS:
        return list(range(1, most + 1))
    return sorted({round(value) for value in np.geomspace(1, most, _MAX_TABLE_ROWS)})


def bias_variance(arguments: Namespace) -> None:
    """Print the decomposition over k or rounds, and draw it if asked."""
    check_not_an_input(arguments.plot, arguments.data)
    if arguments.plot:  # fail before the work, not after it
        from .. import plots

        kind = Path(arguments.plot).suffix.lower()[1:]
        if kind not in ("png", "svg", "pdf"):
            raise ValueError(f"Cannot tell the format of {arguments.plot}. Use .png, .svg or .pdf.")
    estimator, model, examples = _prepare(arguments, may_choose_k=False)
    if arguments.model.startswith("adaboost"):
        name, most = "n_estimators", estimator.n_estimators
    elif isinstance(arguments.k, int):
        name, most = "n_neighbors", arguments.k
    else:
        n_drawn = Pool(len(examples.y), None, has_test_set=False).training_size(None)
        name, most = "n_neighbors", min(_MAX_TABLE_ROWS, n_drawn)
    study = BiasVariance(
        model,
        n_rounds=arguments.resamples,
        param_name=name if model is estimator else f"{model.steps[-1][0]}__{name}",
        param_range=_values_up_to(most),
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )
    print(study.fit(examples.X, examples.y).summary())
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        plots.bias_variance_curve(study, ax=figure.subplots())
        with replacing(arguments.plot) as file:
            figure.savefig(file, format=kind)
