"""What every fastml estimator shares: an all-or-nothing fit, and versioned stored state."""

from collections.abc import Callable
from functools import wraps
from inspect import cleandoc, signature
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from ._sklearn import WithCachedNames, check_params
from ._validation import natural_labels
from .kernels._runtime import Lock

FORMAT_VERSION = 4
VERSION_KEY = "_fastml_format"
READING_KEY = "_reading"  # how the command line read the training table

Method = TypeVar("Method", bound=Callable[..., Any])

_update_lock = Lock()


def shallow_copy(model: Any, **changes: Any) -> Any:
    """Copy a model's attributes, but not their contents. `copy.copy` would store and rebuild it."""
    copy = object.__new__(type(model))
    copy.__dict__ = {**model.__dict__, **changes}
    return copy


def _atomic(method: Method) -> Method:
    """Run a method on a shallow copy, whose attributes the model then takes in one assignment.

    So an error or Ctrl-C changes nothing, and other threads never see a half-changed model.
    """

    @wraps(method)
    def run_on_copy(self: Any, *args: Any, **kwargs: Any) -> Any:
        copy = shallow_copy(self)
        method(copy, *args, **kwargs)
        self.__dict__ = copy.__dict__
        return self

    return cast(Method, run_on_copy)


def updating(update: Method) -> Method:
    """Decorate a method that changes a fitted model. It runs whole or not at all, one at a time."""
    atomic_update = _atomic(update)

    @wraps(update)
    def locked_update(*args: Any, **kwargs: Any) -> Any:
        with _update_lock:
            return atomic_update(*args, **kwargs)

    return cast(Method, locked_update)


def fitting(fit: Method) -> Method:
    """Decorate `fit`. It checks the parameters, forgets any earlier fit, and is all or nothing."""

    @wraps(fit)
    def fit_anew(self: "Estimator", *args: Any, **kwargs: Any) -> None:
        check_params(self)
        forgotten = list(self._derived)
        if not getattr(self, "warm_start", False):
            forgotten += [*self._learned, "n_features_in_", "feature_names_in_", READING_KEY]
        for name in forgotten:
            self.__dict__.pop(name, None)
        fit(self, *args, **kwargs)

    return _atomic(cast(Method, fit_anew))


def documented(**sections: str) -> Callable[[Method], Method]:
    """Fill each ``{name}`` in a docstring with a section that several share."""

    def fill(owner: Method) -> Method:
        text = cleandoc(owner.__doc__ or "")
        for name, section in sections.items():
            text = text.replace(f"{{{name}}}", cleandoc(section))
        owner.__doc__ = text
        return owner

    return fill


def check_format(version: object) -> None:
    """Refuse a stored model that this release cannot read."""
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"The model was stored in format {version!r}, but this fastml reads formats up to "
            f"{FORMAT_VERSION}. Upgrade fastml."
        )


def require(condition: object, what: str) -> None:
    """Refuse an inconsistent stored model. `what` says what is wrong if the condition fails."""
    if not condition:
        raise ValueError(f"The stored model is inconsistent: {what}.")


class Estimator(WithCachedNames):
    """The base of all fastml estimators, which decides what is saved and pickled.

    A subclass lists its attributes. Those in `_learned` are stored, and every fit sets the first.
    Those in `_derived` may suit only this CPU or this release, so `_rebuild` makes them on loading.
    """

    _learned: ClassVar[tuple[str, ...]] = ()
    _derived: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _upgrade(cls, learned: dict[str, Any]) -> None:
        """Bring what an earlier release learned into today's form, in place."""

    def _rebuild(self) -> None:
        """Check the learned state, which may come from a file, and derive the rest from it."""

    def __sklearn_is_fitted__(self) -> bool:
        return self._learned[0] in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check would dominate a small call
            check_is_fitted(self)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in self._derived}
        return {**kept, VERSION_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.get(VERSION_KEY))
        self.__dict__.update({name: value for name, value in state.items() if name != VERSION_KEY})
        # A parameter that is newer than the stored model gets its default.
        for name, parameter in signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__.setdefault(name, parameter.default)
        self._upgrade(self.__dict__)
        if self.__sklearn_is_fitted__():
            self._rebuild()


class Classifier(ClassifierMixin):
    """A classifier whose `score` takes labels of every type that its `fit` does."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row. By default, all are equal.

        Returns
        -------
        float
        """
        predictions = self.predict(X)
        if np.ma.is_masked(predictions):
            raise ValueError(
                "With X=None, the rows that were removed have no prediction to score. Compare "
                "predict(None), in which they are masked, with y."
            )
        return accuracy_score(
            natural_labels(y), natural_labels(predictions), sample_weight=sample_weight
        )


def learned_names(kind: type[Estimator]) -> tuple[str, ...]:
    """Name the attributes that hold what a kind of model learns."""
    return kind._learned


def upgrade(kind: type[Estimator], learned: dict[str, Any]) -> None:
    """Bring what an earlier release learned into today's form, in place."""
    kind._upgrade(learned)
