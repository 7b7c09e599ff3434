"""``fastml fit`` and ``fastml bias-variance``."""

import os
import sys
import tempfile
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from .._analysis.bias_variance import BiasVariance
from .._analysis.resampling import Pool
from .._base import READING_KEY
from .._host.atomic import replacing
from .._storage.files import is_model_file, save
from .._storage.parts import steps_of
from .._tables.columns import CATEGORIES
from .._tables.reader import frame
from .._tables.source import quoted
from .._validation import take
from ..kernels._runtime import Array
from .examples import Examples, read_examples
from .files import check_not_an_input
from .models import chooser_for, fitted, for_examples, make_estimator
from .scoring import scores_for

_MAX_TABLE_ROWS = 30
_MAX_IMPORTANT = 8
_FEW_COPIES = 0.01  # of the rows
_POINTER = "To keep related rows on one side, pass --group COLUMN."


def _read(arguments: Namespace) -> tuple[Any, Examples]:
    estimator = make_estimator(arguments)
    takes_missing = bool(arguments.missing) or get_tags(estimator).input_tags.allow_nan
    return estimator, read_examples(arguments, takes_missing)


def _copies(X: Any) -> Array:
    """Number the rows so that equal ones share a number."""
    table = frame(X)
    return table.groupby(list(table), dropna=False, sort=False).ngroup().to_numpy()


def _held_out(examples: Examples, fraction: float, seed: int) -> Array:
    """Mark about a share of the rows, in whole groups."""
    groups = np.arange(len(examples.y)) if examples.groups is None else examples.groups
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    misses = np.abs(np.bincount(groups)[order].cumsum() - fraction * len(groups))
    return np.isin(groups, order[: misses.argmin() + 1] if fraction else [])


def _score_on_holdout(model: Any, examples: Examples, is_held: Array) -> None:
    model, held = fitted(clone(model), examples, np.flatnonzero(~is_held)), np.flatnonzero(is_held)
    X, y, copies = take(examples.X, held), examples.y[held], _copies(examples.X)
    with tempfile.TemporaryFile() as spool:
        scores, classifies = scores_for(model, spool), is_classifier(model)
        scores.add(y, model.predict(X), *model.predict_proba(X).T if classifies else ())
        print(f"\nScored {len(held):,} held-out rows.", *scores.lines(), sep="\n")
    new = np.flatnonzero(~np.isin(copies[held], copies[~is_held]))
    if len(new) < (1 - _FEW_COPIES) * len(held):
        print(f"\n{len(held) - len(new):,} of these rows have a copy among the training rows.")
        if len(new) > 1:
            score = f"{'accuracy' if classifies else 'R^2'} {model.score(take(X, new), y[new]):.4f}"
            print(f"The {len(new):,} with no copy have {score}.")
        print(_POINTER)
    print(flush=True)


def _describe_search(model: Any, examples: Examples) -> None:
    *steps, chooser = steps_of(model)
    k, name = chooser.best_estimator_.n_neighbors, "accuracy" if is_classifier(model) else "R^2"
    print(f"Leave-one-out chose k={k}, with {name} {chooser.best_score_:.4f}.")
    sizes = np.bincount(copies := _copies(examples.X))
    has_copies = examples.groups is None and len(sizes) < (1 - _FEW_COPIES) * len(copies)
    if has_copies and len(copies) - sizes.max() >= k:
        X = model[:-1].transform(examples.X) if steps else examples.X
        score = chooser_for(chooser, [k]).fit(X, examples.y, copies).best_score_
        print(f"With no copy of a row among its neighbours, {name} is {score:.4f}. {_POINTER}")


def _describe_trees(model: Any, examples: Examples) -> None:
    """Name the columns that mattered most. A category's share goes to its column."""
    *steps, booster = steps_of(model)
    is_text = np.array([each.role == CATEGORIES for each in examples.features])
    encoded = steps[0]["categories"].categories_ if is_text.any() else []
    owners = [
        *np.flatnonzero(~is_text),
        *np.repeat(np.flatnonzero(is_text), list(map(len, encoded))),
    ]
    shares = np.bincount(owners, booster.feature_importances_)
    best = [c for c in np.argsort(-shares, kind="stable")[:_MAX_IMPORTANT] if shares[c] > 0]
    named = [f"{quoted(examples.features[c].name)} {shares[c]:.0%}" for c in best]
    print(f"Most important: {', '.join(named) or 'no column'}")


def fit(arguments: Namespace) -> None:
    """Fit a model, save it, and say what it is."""
    check_not_an_input(output := arguments.output, arguments.data)
    if os.path.isfile(output) and os.path.getsize(output) and not is_model_file(output):
        raise ValueError(f"{output} exists, and is not a model. Choose another name, or remove it.")
    estimator, examples = _read(arguments)
    is_held = _held_out(examples, arguments.holdout or 0, arguments.seed)
    rows, k = np.flatnonzero(~is_held), getattr(estimator, "n_neighbors", 1)
    if len(rows) < (1 if arguments.k == "auto" else k):
        raise ValueError(
            f"k is {k}, but {arguments.data} has only {len(rows)} rows to fit on. "
            f"Pass a smaller -k{' or --holdout' * bool(arguments.holdout)}."
        )
    model = for_examples(estimator, examples, arguments, rows, chooses_k=arguments.k == "auto")
    if arguments.holdout:
        _score_on_holdout(model, examples, is_held)
    last = steps_of(fitted(model, examples))[-1]
    setattr(last, READING_KEY, examples.reading)
    save(model, output)
    if hasattr(last, "max_depth"):
        what = f"{last.n_estimators_} rounds, depth {last.max_depth or 'none'}"
        _describe_trees(model, examples)
    else:
        best = getattr(last, "best_estimator_", last)
        what = f"k={best.n_neighbors}, {best.metric}".replace("minkowski", f"p={best.p:g}")
        if best is not last:
            _describe_search(model, examples)
    print(f"Fitted {arguments.model} ({what}) on {len(examples.y):,} rows.\nSaved {output}")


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
    with redirect_stdout(sys.stderr):  # the table stands alone
        estimator, examples = _read(arguments)
        rows = np.arange(len(examples.y))
        model = for_examples(estimator, examples, arguments, rows, chooses_k=False)
    if hasattr(estimator, "n_estimators"):
        name, most = "n_estimators", estimator.n_estimators
    elif isinstance(arguments.k, int):
        name, most = "n_neighbors", arguments.k
    else:
        n_drawn = Pool(len(examples.y), examples.groups, has_test_set=False).training_size(None)
        name, most = "n_neighbors", min(_MAX_TABLE_ROWS, n_drawn)
    study = BiasVariance(
        model,
        n_rounds=arguments.resamples,
        param_name=name if model is estimator else f"{model.steps[-1][0]}__{name}",
        param_range=_values_up_to(most),
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )
    print(study.fit(examples.X, examples.y, groups=examples.groups).summary())
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        plots.bias_variance_curve(study, ax=figure.subplots())
        with replacing(arguments.plot) as file:
            figure.savefig(file, format=kind)
