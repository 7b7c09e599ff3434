"""``fastml fit`` and ``fastml bias-variance``."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from .._analysis.bias_variance import BiasVariance
from .._analysis.resampling import DisjointSampler
from .._base import READING_KEY
from .._boosting.frames.estimator import TakesFrames
from .._equal_rows import distinct_rows
from .._host.atomic import replacing
from .._storage.files import is_model_file, save
from .._storage.parts import steps_of
from .._tables.columns import NUMBERS
from .._tables.messages import counted, quoted
from .._validation import take
from ..kernels._runtime import Array
from .files import check_not_an_input
from .models import fit_model, is_knn, make_estimator, make_model
from .scores import open_scores
from .training_set import TrainingSet, read_training_set

_MAX_CURVE_POINTS = 30
_MAX_CURVE_ROUNDS = 200  # for an estimator that would choose the number itself
_MAX_IMPORTANT_COLUMNS = 8
_NEGLIGIBLE_COPIES = 0.01  # as a share of the rows
_GROUP_ADVICE = "To keep related rows on one side, pass --group COLUMN."


def fit(arguments: Namespace) -> None:
    """Fit a model, save it, and print what it is."""
    output = arguments.output
    check_not_an_input(output, arguments.data)
    if os.path.isfile(output) and os.path.getsize(output) and not is_model_file(output):
        raise ValueError(f"{output} exists, and is not a model. Choose another name, or remove it.")
    estimator = make_estimator(arguments)
    data = _read(arguments, estimator)

    is_held_out = np.zeros(len(data.y), bool)
    if arguments.holdout:
        is_held_out = _choose_holdout(data, arguments.holdout, arguments.seed)
    training_rows = np.flatnonzero(~is_held_out)
    _check_enough_rows(len(training_rows), estimator, arguments)
    model = make_model(estimator, data, arguments, training_rows, chooses_k=arguments.k == "auto")
    if arguments.holdout:
        _print_holdout_scores(clone(model), data, is_held_out)

    score_without_copies = fit_model(model, data)
    estimator = steps_of(model)[-1]
    setattr(estimator, READING_KEY, data.record.to_stored())
    save(model, output)

    if not is_knn(arguments):
        _print_importances(model, data)
        depth = getattr(estimator, "chosen_params_", {}).get("max_depth", estimator.max_depth)
        settings = f"{estimator.n_estimators_} rounds, depth {depth or 'none'}"
    elif arguments.k == "auto":
        _print_search(estimator, score_without_copies)
        settings = _knn_settings(estimator.best_estimator_)
    else:
        settings = _knn_settings(estimator)
    print(f"Fitted {arguments.model} ({settings}) on {len(data.y):,} rows.\nSaved {output}")


def _read(arguments: Namespace, estimator: Any) -> TrainingSet:
    takes_missing = bool(arguments.missing) or get_tags(estimator).input_tags.allow_nan
    return read_training_set(arguments, takes_missing, isinstance(estimator, TakesFrames))


def _check_enough_rows(n_rows: int, estimator: Any, arguments: Namespace) -> None:
    if n_rows == 0:
        raise ValueError(
            f"--holdout leaves no row of {arguments.data} to fit on. Pass a smaller fraction."
        )
    if is_knn(arguments) and arguments.k != "auto" and n_rows < estimator.n_neighbors:
        flags = "-k or --holdout" if arguments.holdout else "-k"
        raise ValueError(
            f"k is {estimator.n_neighbors}, but {arguments.data} has only "
            f"{counted(n_rows, 'row')} to fit on. Pass a smaller {flags}."
        )


def _choose_holdout(data: TrainingSet, fraction: float, seed: int) -> Array:
    """Mark whole groups at random, so that their share of the rows is nearest to `fraction`."""
    groups = np.arange(len(data.y)) if data.groups is None else data.groups
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)
    n_rows_so_far = np.bincount(groups)[shuffled].cumsum()
    n_groups = np.abs(n_rows_so_far - fraction * len(groups)).argmin() + 1
    return np.isin(groups, shuffled[:n_groups])


def _score_name(model: Any) -> str:
    return "accuracy" if is_classifier(model) else "R^2"


def _print_holdout_scores(model: Any, data: TrainingSet, is_held_out: Array) -> None:
    """Fit on the other rows, and print the scores on those that are held out."""
    fit_model(model, data, np.flatnonzero(~is_held_out))
    X = take(data.X, np.flatnonzero(is_held_out))
    y = data.y[is_held_out]
    probabilities = model.predict_proba(X).T if is_classifier(model) else ()
    with open_scores(model) as scores:
        scores.add(y, model.predict(X), *probabilities)
        print(f"\nScored {len(y):,} held-out rows.\n{scores.report()}")

    # A row with a copy in the training set inflates the score.
    codes = distinct_rows(data.X).codes
    new_rows = np.flatnonzero(~np.isin(codes[is_held_out], codes[~is_held_out]))
    if len(new_rows) < (1 - _NEGLIGIBLE_COPIES) * len(y):
        print(f"\n{len(y) - len(new_rows):,} of these rows have a copy among the training rows.")
        if len(new_rows) > 1:
            score = model.score(take(X, new_rows), y[new_rows])
            print(f"The {len(new_rows):,} with no copy have {_score_name(model)} {score:.4f}.")
        print(_GROUP_ADVICE)
    print(flush=True)


def _knn_settings(knn: Any) -> str:
    metric = f"p={knn.p:g}" if knn.metric == "minkowski" else knn.metric
    return f"k={knn.n_neighbors}, {metric}"


def _print_search(search: Any, score_without_copies: float | None) -> None:
    k = search.best_estimator_.n_neighbors
    name = _score_name(search)
    print(f"Leave-one-out chose k={k}, with {name} {search.best_score_:.4f}.")
    if score_without_copies is not None:
        print(
            f"With no copy of a row among its neighbours, {name} is {score_without_copies:.4f}. "
            f"{_GROUP_ADVICE}"
        )


def _print_importances(model: Any, data: TrainingSet) -> None:
    """Name the columns that mattered most. One-hot columns count for the column they encode."""
    *preprocessing, booster = steps_of(model)
    origins = np.arange(len(data.features))  # the table's column for each of the booster's inputs
    is_number = np.array([column.role == NUMBERS for column in data.features])
    if preprocessing and not is_number.all():  # the numbers have been moved to the front
        others = origins[~is_number]
        if not isinstance(booster, TakesFrames):
            encoder = preprocessing[0]["categories"]
            others = np.repeat(others, [len(categories) for categories in encoder.categories_])
        origins = np.append(origins[is_number], others)
    importances = np.bincount(origins, booster.feature_importances_)

    best = np.argsort(-importances, kind="stable")[:_MAX_IMPORTANT_COLUMNS]
    entries = [
        f"{quoted(data.features[column].name)} {importances[column]:.0%}"
        for column in best
        if importances[column] > 0
    ]
    print(f"Most important: {', '.join(entries) or 'no column'}")


def bias_variance(arguments: Namespace) -> None:
    """Print bias and variance for each k or number of rounds, and plot them if asked."""
    check_not_an_input(arguments.plot, arguments.data)
    if arguments.plot:
        _check_can_plot(arguments.plot)
    estimator = make_estimator(arguments)
    with redirect_stdout(sys.stderr):  # standard output holds only the table
        data = _read(arguments, estimator)
        model = make_model(estimator, data, arguments, np.arange(len(data.y)), chooses_k=False)

    param_name, largest = _varied_parameter(estimator, data, arguments)
    if model is not estimator:
        last_step_name, _ = model.steps[-1]
        param_name = f"{last_step_name}__{param_name}"
    study = BiasVariance(
        model,
        n_rounds=arguments.resamples,
        param_name=param_name,
        param_range=_curve_points(largest),
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )
    study.fit(data.X, data.y, groups=data.groups)
    print(study.summary())
    if arguments.plot:
        _plot(study, arguments.plot)


def _varied_parameter(estimator: Any, data: TrainingSet, arguments: Namespace) -> tuple[str, int]:
    """Give the name of the parameter that the curve varies, and its largest value."""
    if not is_knn(arguments):
        n_rounds = estimator.n_estimators
        return "n_estimators", n_rounds if isinstance(n_rounds, int) else _MAX_CURVE_ROUNDS
    if isinstance(arguments.k, int):
        return "n_neighbors", arguments.k
    sampler = DisjointSampler(len(data.y), data.groups, has_test_set=False)
    return "n_neighbors", min(_MAX_CURVE_POINTS, sampler.training_size(None))


def _curve_points(largest: int) -> list[int]:
    if largest <= _MAX_CURVE_POINTS:
        return list(range(1, largest + 1))
    return sorted({round(value) for value in np.geomspace(1, largest, _MAX_CURVE_POINTS)})


def _image_format(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _check_can_plot(path: str) -> None:
    """Fail before the work is done, if Matplotlib is absent or the format is unknown."""
    import_module("..plots", __package__)
    if _image_format(path) not in ("png", "svg", "pdf"):
        raise ValueError(f"Cannot tell the format of {path}. Use .png, .svg or .pdf.")


def _plot(study: BiasVariance, path: str) -> None:
    from matplotlib.figure import Figure

    from .. import plots

    figure = Figure(layout="constrained")
    plots.bias_variance_curve(study, ax=figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=_image_format(path))
