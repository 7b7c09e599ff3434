"""Chooses the fastest predictor for a study's settings.

A *shortcut* is a predictor that gives what refitting would, with less work. Each serves all the
values of one parameter at once.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._boosting.classifier import AdaBoostClassifier
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._sklearn import check_params
from ..kernels._runtime import Array
from .boosting import PresortedAdaBoostPredictor, StagedPredictor
from .data import Resample, StudyData
from .neighbors import DeepSearchPredictor
from .predictors import Predictor, RefitPredictor
from .settings import final_step

_CLASSIFIERS = (KNeighborsClassifier, AdaBoostClassifier, GradientBoostingClassifier)
_REGRESSORS = (KNeighborsRegressor, AdaBoostRegressor, GradientBoostingRegressor)
# If the training sets hold a smaller share of the rows, a new search in each round costs less than
# one deep search.
_MIN_SHARE_FOR_DEEP_SEARCH = 1 / 5


class Shortcut(NamedTuple):
    """A kind of predictor, and the parameter whose values it serves at once."""

    kind: type[Predictor]
    param_name: str


class PredictorSpec(NamedTuple):
    """All that a predictor is built from, except the data."""

    kind: type[Predictor]
    estimator: Any
    values: list[int]


def _shortcut_for(estimator: Any, is_classification: bool) -> Shortcut | None:
    """Give the shortcut for an estimator that is no Pipeline, if it has one."""
    # A subclass may predict differently, so only the exact types count.
    kind = type(estimator)
    if kind not in (_CLASSIFIERS if is_classification else _REGRESSORS):
        return None
    # "balanced" weights depend on the rows that a round draws.
    has_class_weight = getattr(estimator, "class_weight", None) is not None

    if kind in (KNeighborsClassifier, KNeighborsRegressor):
        # What an approximate search misses depends on the rows that it was built from.
        if has_class_weight or callable(estimator.weights) or estimator.recall is not None:
            return None
        return Shortcut(DeepSearchPredictor, "n_neighbors")
    stops_early = estimator.n_iter_no_change is not None or estimator.n_estimators == "auto"
    has_own_learner = getattr(estimator, "estimator", None) is not None
    if stops_early or has_own_learner:
        return None
    if kind is AdaBoostClassifier and not has_class_weight:
        return Shortcut(PresortedAdaBoostPredictor, "n_estimators")
    return Shortcut(StagedPredictor, "n_estimators")


class _FinalStepShortcut(BaseEstimator):
    """Replaces a Pipeline's last step, and predicts by that step's shortcut.

    It is a step itself so that it gets just what the real one would, even after a resampler.
    """

    def __init__(self, spec: PredictorSpec, classes: Array | None, seed: int | None) -> None:
        self.spec = spec
        self.classes = classes
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        self.data_ = StudyData(X, np.asarray(y), X_test=None, classes=self.classes)
        return self

    def predict(self, X: Any) -> Array:
        return predict_from_all_rows([self.spec], replace(self.data_, X_test=X), self.seed)


class _PerRoundPredictor(RefitPredictor):
    """Sets a shortcut up anew in each round, after fitting any transformers to the round's rows.

    It still serves all the values at once.
    """

    def _predict_one(self, resample: Resample) -> Array:
        model, train, points = self._prepare(resample)
        last, prefix = final_step(model)
        shortcut = _shortcut_for(last, self._data.classes is not None)
        assert shortcut is not None
        spec = PredictorSpec(shortcut.kind, last, self._values)
        replacement = _FinalStepShortcut(spec, self._data.classes, resample.seed)
        if prefix:
            model.set_params(**{prefix.removesuffix("__"): replacement})
        else:
            model = replacement
        return np.asarray(model.fit(train.X, train.y).predict(points))


class _StackedPredictor(Predictor):
    """Puts the columns of several predictors side by side."""

    def __init__(self, predictors: list[Predictor]) -> None:
        self._predictors = predictors

    def predict(self, resamples: list[Resample]) -> Iterable[Array]:
        results = [predictor.predict(resamples) for predictor in self._predictors]
        return map(np.hstack, zip(*results, strict=True))


def _shortcut_spec(settings: list[Any], shortcut: Shortcut) -> PredictorSpec:
    """Serve settings that differ only in the shortcut's parameter with one predictor."""
    values = []
    for setting in settings:
        last, prefix = final_step(setting)
        check_params(last)  # a shortcut may never call the `fit` that would check them
        value = getattr(last, shortcut.param_name)
        if value is None:
            raise ValueError(f"The estimator's {shortcut.param_name} must be an integer, got None.")
        values.append(value)
    kind = _PerRoundPredictor if prefix else shortcut.kind
    return PredictorSpec(kind, settings[0], values)


def choose_predictors(
    settings: list[Any], param_name: str | None, is_classification: bool
) -> list[PredictorSpec]:
    """Give the fewest predictors that serve settings which differ only in `param_name`."""
    _, prefix = final_step(settings[0])
    shortcuts = [_shortcut_for(final_step(setting)[0], is_classification) for setting in settings]
    shortcut = shortcuts[0] if None not in shortcuts else None
    if shortcut is not None and param_name == prefix + shortcut.param_name:
        return [_shortcut_spec(settings, shortcut)]
    specs = []
    for setting, shortcut in zip(settings, shortcuts, strict=True):
        if shortcut is None:
            specs.append(PredictorSpec(RefitPredictor, setting, []))
        else:
            specs.append(_shortcut_spec([setting], shortcut))
    return specs


def all_are_shortcuts(specs: list[PredictorSpec]) -> bool:
    """Say whether no estimator is refitted, so that fastml's kernels do most of the work."""
    return all(spec.kind is not RefitPredictor for spec in specs)


def build_predictor(specs: list[PredictorSpec], data: StudyData, n_threads: int) -> Predictor:
    """Build one predictor that gives a column for each setting."""
    predictors = []
    for kind, estimator, values in specs:
        if kind is DeepSearchPredictor and data.smallest_share < _MIN_SHARE_FOR_DEEP_SEARCH:
            kind = _PerRoundPredictor
        predictors.append(kind(estimator, values, data, n_threads))
    return predictors[0] if len(predictors) == 1 else _StackedPredictor(predictors)


def predict_from_all_rows(specs: list[PredictorSpec], data: StudyData, seed: int | None) -> Array:
    """Train on all the rows of `data`, and predict all its test points."""
    everything = Resample(rows=np.arange(len(data.y)), points=None, seed=seed)
    (predictions,) = build_predictor(specs, data, n_threads=1).predict([everything])
    return predictions
