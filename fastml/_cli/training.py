"""``fastml fit`` and ``fastml bias-variance``."""

import shlex
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._analysis.bias_variance import BiasVariance
from .._boosting.classifier import AdaBoostClassifier
from .._host.atomic import replacing
from .._neighbors.cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._storage.files import save
from .._tables.labels import read_labels, to_classes
from .._tables.numbers import NumberReader, named_table
from .._tables.source import Batch, Source, folded, listed
from ..kernels._runtime import Array, check_fits
from .files import check_not_an_input, open_data, with_progress

_MAX_TABLE_ROWS = 30


class _Training(NamedTuple):
    X: Array
    y: Array
    names: list[str]
    is_named: bool


def _all_numbers(reader: NumberReader, batch: Batch) -> Array:
    numbers = reader.read(batch)
    if numbers.bad_rows.any():
        message, column = reader.first_fault(batch, numbers)
        advice = f"\nIf it is not a feature, pass --drop={shlex.quote(column)}" if column else ""
        raise ValueError(message + advice)
    return numbers.values


def _feature_columns(source: Source, others: list[int]) -> list[int]:
    """Give the columns that remain. One with no name is a row index, or empty."""
    columns = [
        column for column, name in enumerate(source.names) if column not in others and name.strip()
    ]
    if not columns:
        raise ValueError(f"{source.path} has no column left to be a feature.{source.hint}")
    source.find([source.names[column].strip() for column in columns])  # refuses repeated names
    return columns


def _read(arguments: Namespace) -> _Training:
    with open_data(arguments, [arguments.target, *arguments.drop]) as source:
        target, *dropped = source.find([arguments.target, *arguments.drop])
        features, name = _feature_columns(source, [target, *dropped]), source.names[target]
        regresses = arguments.model == "knn-regressor"
        numeric = features + [target] * regresses
        reader = NumberReader(source, numeric, arguments.decimal, arguments.model == "adaboost")
        blocks, labels, n_bytes = [], [], 0
        for batch in with_progress(source, [*features, target]):
            blocks.append(_all_numbers(reader, batch))
            n_bytes += blocks[-1].nbytes
            check_fits(3 * n_bytes, f"Training on {source.path}")
            if not regresses:
                labels.append(read_labels(batch, source.path, name))
    X = np.concatenate(blocks)
    X, y = (X[:, :-1], X[:, -1]) if regresses else (X, to_classes(labels, name))
    return _Training(X, y, [source.names[column].strip() for column in features], source.is_named)


def _estimator(arguments: Namespace, *, chooses_k: bool = False) -> Any:
    boosts = arguments.model == "adaboost"
    foreign = {"-k": arguments.k, "-p": arguments.p} if boosts else {"--rounds": arguments.rounds}
    for flag, value in foreign.items():
        if value is not None:
            raise ValueError(f"{flag} does not apply to --model {arguments.model}.")
    if boosts:
        return AdaBoostClassifier(n_estimators=arguments.rounds or 50, verbose=sys.stderr.isatty())
    p, classifies = arguments.p or 2, arguments.model == "knn"
    if chooses_k:
        return (KNeighborsClassifierCV if classifies else KNeighborsRegressorCV)(p=(p,))
    k = arguments.k if isinstance(arguments.k, int) else 5
    return (KNeighborsClassifier if classifies else KNeighborsRegressor)(k, p=p)


def _describe(model: Any, arguments: Namespace) -> str:
    if arguments.model == "adaboost":
        return f"adaboost ({model.algorithm_}, {len(model)} stumps)"
    if arguments.k != "auto":
        return f"{arguments.model} (k={model.n_neighbors}, p={model.p:g})"
    score = f"{'accuracy' if arguments.model == 'knn' else 'R^2'} {model.best_score_:.4f}"
    return (
        f"{arguments.model} (k={model.best_params_['n_neighbors']} by leave-one-out, with "
        f"{score}; p={model.p[0]:g})"
    )


def _report_classes(classes: Array) -> None:
    names = list(map(str, classes))
    print(f"Classes ({len(names)}): {listed(names)}")
    spellings = Counter(map(folded, names))
    if alike := [name for name in names if spellings[folded(name)] > 1]:
        print(
            f"fastml: warning: these count as different classes: {listed(alike)}.", file=sys.stderr
        )


def fit(arguments: Namespace) -> None:
    """Fit a model, save it, and say what it is."""
    check_not_an_input(arguments.output, arguments.data)
    estimator, data = _estimator(arguments, chooses_k=arguments.k == "auto"), _read(arguments)
    k = getattr(estimator, "n_neighbors", None) or 1
    if k > len(data.y):
        raise ValueError(
            f"k is {k}, but {arguments.data} has only {len(data.y)} rows. Pass a smaller -k."
        )
    model = make_pipeline(StandardScaler(), estimator) if arguments.standardize else estimator
    model.fit(named_table(data.X, data.names) if data.is_named else data.X, data.y)
    save(model, arguments.output)
    scaled = " standardized" * arguments.standardize
    print(f"Fitted {_describe(estimator, arguments)} on {len(data.y):,} rows.")
    print(f"Features ({len(data.names)}{scaled}): {listed(data.names)}")
    if hasattr(estimator, "classes_"):
        _report_classes(estimator.classes_)
    print(f"Saved {arguments.output}")


def _values_up_to(most: int) -> list[int]:
    if most <= _MAX_TABLE_ROWS:
        return list(range(1, most + 1))
    return sorted({round(value) for value in np.geomspace(1, most, _MAX_TABLE_ROWS)})


def bias_variance(arguments: Namespace) -> None:
    """Print the out-of-bag decomposition over k or rounds, and draw it if asked."""
    check_not_an_input(arguments.plot, arguments.data)
    if arguments.plot:  # fail before the work, not after it
        from .. import plots

        kind = Path(arguments.plot).suffix.lower()[1:]
        if kind not in ("png", "svg", "pdf"):
            raise ValueError(f"Cannot tell the format of {arguments.plot}. Use .png, .svg or .pdf.")
    estimator, data = _estimator(arguments), _read(arguments)
    if arguments.model == "adaboost":
        name, most = "n_estimators", estimator.n_estimators
    elif isinstance(arguments.k, int):
        name, most = "n_neighbors", arguments.k
    else:
        name, most = "n_neighbors", min(_MAX_TABLE_ROWS, len(data.y))
    study = BiasVariance(
        estimator,
        n_rounds=arguments.resamples,
        param_name=name,
        param_range=_values_up_to(most),
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )
    # Scaling once, not in each resample, keeps the shortcuts open.
    study.fit(StandardScaler().fit_transform(data.X) if arguments.standardize else data.X, data.y)
    print(study.summary())
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        plots.bias_variance_curve(study, ax=figure.subplots())
        with replacing(arguments.plot) as file:
            figure.savefig(file, format=kind)
