"""What every fastml estimator shares: an all-or-nothing fit, and versioned stored state."""

from collections.abc import Callable
from functools import wraps
from inspect import cleandoc, signature
from typing import Any, ClassVar, TypeVar, cast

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


_changing = Lock()


def twin_of(model: Any, **changes: Any) -> Any:
    """Give a shallow copy, on which nothing that happens to the model later has any effect."""
    twin = object.__new__(type(model))
    twin.__dict__ = {**model.__dict__, **changes}
    return twin


def _whole_or_not_at_all(change: Method) -> Method:
    """Work on a twin, whose state the model then takes in one step."""

    @wraps(change)
    def swapping(self: Any, *args: Any, **kwargs: Any) -> Any:
        change(twin := twin_of(self), *args, **kwargs)
        self.__dict__ = twin.__dict__
        return self

    return cast(Method, swapping)


def updating(update: Method) -> Method:
    """Make an update whole or not at all, and keep threads from losing each other's."""
    swapping = _whole_or_not_at_all(update)

    @wraps(update)
    def in_turn(*args: Any, **kwargs: Any) -> Any:
        with _changing:
            return swapping(*args, **kwargs)

    return cast(Method, in_turn)


def fitting(fit: Method) -> Method:
    """Validate the parameters and start afresh, unless warm; if the fit fails, change nothing."""

    @wraps(fit)
    def afresh(self: "Estimator", *args: Any, **kwargs: Any) -> None:
        check_params(self)
        learned = *self._learned, "n_features_in_", "feature_names_in_", READING_KEY
        for name in (*(() if getattr(self, "warm_start", False) else learned), *self._derived):
            self.__dict__.pop(name, None)
        fit(self, *args, **kwargs)

    return _whole_or_not_at_all(cast(Method, afresh))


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
    """Refuse stored state that does not hang together."""
    if not condition:
        raise ValueError(f"The stored model is inconsistent: {what}.")


class Estimator(WithCachedNames):
    """Stores what was learned; whatever suits only this CPU or this release is rebuilt."""

    _learned: ClassVar[tuple[str, ...]] = ()  # the first is set by every fit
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
        for name, parameter in signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:  # a newer one's is the old behaviour
                self.__dict__.setdefault(name, parameter.default)
        self._upgrade(self.__dict__)
        if self.__sklearn_is_fitted__():
            self._rebuild()


class Classifier(ClassifierMixin):
    """Scores labels of every type that our classifiers take."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        guesses = natural_labels(self.predict(X))
        return accuracy_score(natural_labels(y), guesses, sample_weight=sample_weight)


def learned_names(kind: type[Estimator]) -> tuple[str, ...]:
    """Name the attributes that hold what a kind of model learns."""
    return kind._learned


def upgrade(kind: type[Estimator], learned: dict[str, Any]) -> None:
    """Bring what an earlier release learned into today's form, in place."""
    kind._upgrade(learned)
