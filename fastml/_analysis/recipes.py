"""Finds the quickest predictor that gives what refitting under each setting would."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._boosting.classifier import AdaBoostClassifier
from .._boosting.gradient import GradientBoostingClassifier, GradientBoostingRegressor
from .._boosting.regressor import AdaBoostRegressor
from .._boosting.training import settled_algorithm
from .._neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .._sklearn import check_params
from ..kernels._runtime import Array
from .predictors import Draw, Predictor, Problem, Refitting, Staging, Truncating, Walking

# Past this many rows for each one drawn, a deep search costs more than a new one in each round.
_MAX_THINNING = 5


class Recipe(NamedTuple):
    """One predictor, before it has data."""

    kind: type[Predictor]
    estimator: Any
    values: list[int]


def _final_step(estimator: Any, prefix: str = "") -> tuple[Any, str]:
    """Give what an estimator ends in, and the prefix of that step's parameters."""
    if not isinstance(estimator, Pipeline):
        return estimator, prefix
    name, step = estimator.steps[-1]
    return _final_step(step, f"{prefix}{name}__")


def _shortcut(estimator: Any, classifies: bool) -> tuple[type[Predictor], str] | None:
    """Give an estimator's shortcut, and the parameter that it covers in one go."""
    kind, balances = type(estimator), getattr(estimator, "class_weight", None) is not None
    if kind is (KNeighborsClassifier if classifies else KNeighborsRegressor):
        return None if balances or callable(estimator.weights) else (Walking, "n_neighbors")
    if getattr(estimator, "n_iter_no_change", None) is not None:
        return None
    if kind is (GradientBoostingClassifier if classifies else GradientBoostingRegressor):
        return Truncating, "n_estimators"
    if (
        kind is not (AdaBoostClassifier if classifies else AdaBoostRegressor)
        or estimator.estimator is not None
    ):
        return None
    return Staging if classifies and not balances else Truncating, "n_estimators"


class _Ending(BaseEstimator):
    """Takes the place of a last step, and predicts by that step's shortcut."""

    def __init__(self, recipe: Recipe, problem: Problem, seed: int | None) -> None:
        self.recipe, self.problem, self.seed = recipe, problem, seed

    def fit(self, X: Any, y: Any) -> Self:
        self.problem_ = replace(self.problem, X=X, y=np.asarray(y), n_drawn=None, groups=None)
        return self

    def predict(self, X: Any) -> Array:
        problem = replace(self.problem_, X_test=X)
        return predict_whole([self.recipe], problem, self.seed)


class _Afresh(Refitting):
    """A shortcut within each round, after any transformers have been fitted to its rows."""

    def _refit(self, draw: Draw) -> Array:
        model, X, y, points = self._inputs(draw)
        last, prefix = _final_step(model)
        shortcut = _shortcut(last, self._problem.classes is not None)
        assert shortcut is not None
        ending = _Ending(Recipe(shortcut[0], last, self._values), self._problem, draw.seed)
        model = model.set_params(**{prefix[:-2]: ending}) if prefix else ending
        return np.asarray(model.fit(X, y).predict(points))


class _SideBySide(Predictor):
    def __init__(self, predictors: list[Predictor]) -> None:
        self._predictors = predictors

    def predict(self, draws: list[Draw]) -> Iterable[Array]:
        return map(np.hstack, zip(*(each.predict(draws) for each in self._predictors), strict=True))


def _parts(estimator: Any) -> list[Any]:
    return [
        estimator,
        *(estimator.get_params().values() if hasattr(estimator, "get_params") else ()),
    ]


def settings_of(estimator: Any, name: str | None, values: Any, n_classes: int) -> list[Any]:
    """Give a clone for each value, with AdaBoost's "auto" settled once, on all the classes."""
    settings = [clone(estimator, safe=False) for _ in ([None] if name is None else values)]
    for place, setting in enumerate(settings):
        if name is not None:
            setting.set_params(**{name: clone(values[place], safe=False)})
        for part in _parts(setting):
            if isinstance(part, AdaBoostClassifier):
                part.algorithm = settled_algorithm(part, n_classes)
        if isinstance(last := _final_step(setting)[0], AdaBoostClassifier):
            last.calibrate = False  # nobody reads its probabilities
    return settings


def cap_neighbors(settings: list[Any], n_drawn: int, n_rows: int) -> bool:
    """Lower any number of neighbours that only all the rows could supply; say whether any was."""
    parts = [
        part
        for setting in settings
        for part in _parts(setting)
        if isinstance(k := getattr(part, "n_neighbors", None), Integral)
        and n_drawn < int(k) <= n_rows
    ]
    for part in parts:
        part.n_neighbors = n_drawn
    return bool(parts)


def recipes_of(
    settings: list[Any], name: str | None, classifies: bool, *, refits: bool = False
) -> list[Recipe]:
    """Give the fewest recipes for estimators that differ only in the parameter `name`."""
    last, prefix = _final_step(settings[0])
    shortcut = None if refits else _shortcut(last, classifies)
    if len(settings) > 1 and (shortcut is None or name != prefix + shortcut[1]):
        return [recipes_of([each], name, classifies, refits=refits)[0] for each in settings]
    if shortcut is None:
        return [Recipe(Refitting, settings[0], [])]
    (kind, covered), lasts = shortcut, [_final_step(setting)[0] for setting in settings]
    for each in lasts:
        check_params(each)
    values = [getattr(each, covered) for each in lasts]
    if None in values:
        raise ValueError(f"{covered} must be an integer, got None.")
    return [Recipe(_Afresh if prefix else kind, settings[0], values)]


def are_compiled(recipes: list[Recipe]) -> bool:
    """Say whether kernels do most of the work."""
    return all(recipe.kind is not Refitting for recipe in recipes)


def make_predictor(recipes: list[Recipe], problem: Problem, n_threads: int) -> Predictor:
    """Give the recipes their data."""
    n_fewest = problem.n_fewest or problem.n_drawn or len(problem.y)
    is_thin = len(problem.y) > _MAX_THINNING * n_fewest
    predictors = [
        (_Afresh if kind is Walking and is_thin else kind)(estimator, values, problem, n_threads)
        for kind, estimator, values in recipes
    ]
    return predictors[0] if len(predictors) == 1 else _SideBySide(predictors)


def predict_whole(recipes: list[Recipe], problem: Problem, seed: int | None) -> Array:
    """Train on each row once, and predict every point."""
    draw = Draw(np.arange(len(problem.y)), None, seed)
    (predictions,) = make_predictor(recipes, problem, 1).predict([draw])
    return predictions
