"""Puts a fitted study into a table and into words."""

import textwrap
from numbers import Real
from typing import Any

import numpy as np

from .decomposition import Decomposition

_TERMS = {
    "squared": "squared-loss terms",
    "kohavi_wolpert": "Kohavi-Wolpert terms",
    "domingos": "Domingos's terms",
}
_CLEAR = 2  # standard errors
_WIDTH = 96
# Whether a larger value makes a model more flexible.
_FLEXES = {"n_neighbors": False, "max_depth": True}


def caption(study: Any) -> str:
    """Say which terms a study shows, and at what training size."""
    size = "" if study.train_size_ is None else f" at {study.train_size_:,} training rows"
    return _TERMS[study.terms_] + size


def short_name(study: Any) -> Any:
    """Give the name of the parameter that varies, if any does, without the steps that hold it."""
    return study.param_name and study.param_name.rpartition("__")[2]


def means_of(study: Any) -> Decomposition:
    """Give the loss and its terms, as arrays along the range."""
    return Decomposition(*np.atleast_1d(study.loss_, study.bias_, study.variance_, study.noise_))


def term_names(study: Any, square: str = "^2") -> Decomposition:
    """Name the terms. Where the noise was not told apart, the bias says that it holds it."""
    bias = "bias" if study.terms_ == "domingos" else f"bias{square}"
    if study.noise_is_bound_:
        return Decomposition("loss", f"{bias}, at least", "variance", "noise, at most")
    return Decomposition(
        "loss", bias if study.has_noise_ else f"{bias} + noise", "variance", "noise"
    )


def are_numbers(values: list[Any]) -> bool:
    """Say whether the values of a parameter lie on an axis."""
    return all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)


def _with_error(mean: float, error: float) -> str:
    is_known = error <= 1e-12 * abs(mean)
    return f"{mean:.4g}" if is_known else f"{mean:.4g} +/- {float(f'{error:.2g}'):g}"


def table(study: Any) -> list[str]:
    """Lay out the terms with their standard errors, a line for each value."""
    name = short_name(study)
    columns = [] if name is None else [[name, *map(str, study.param_range)]]
    terms = zip(term_names(study), means_of(study), study.standard_errors_, strict=True)
    for heading, means, errors in list(terms)[: 3 + study.has_noise_]:
        pairs = zip(means, np.atleast_1d(errors), strict=True)
        columns.append([heading, *(_with_error(mean, error) for mean, error in pairs)])
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
    if name is not None:
        lines[1 + int(np.argmin(study.loss_))] += "  <- best"
    return lines


def _flex(estimator: Any, more: bool) -> str:
    """Name a change that makes a model more flexible, or less."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in params.items():
        flexes = _FLEXES.get(name.rpartition("__")[2])
        if flexes is not None and value != (None if flexes == more else 1):
            return f" (a {'larger' if flexes == more else 'smaller'} {name})"
    return ""


def _dominance(study: Any, at: Decomposition, errors: Decomposition) -> str:
    is_alone, knows_noise = study.param_name is None, study.has_noise_ and not study.noise_is_bound_
    other, rest = ("bias", at.bias) if knows_noise else ("bias and noise", at.bias + at.noise)
    if at.loss <= 0:
        return "there is no loss to explain."
    share = f"{at.variance / at.loss:.0%} of the loss"
    if abs(at.variance - rest) <= _CLEAR * np.hypot(errors.variance, errors.bias):
        return f"the data cannot tell whether variance ({share}) outweighs {other}."
    if at.variance > rest:
        remedy = f", or a smoother model{_flex(study.estimator, False)}," * is_alone
        return f"variance ({share}) outweighs {other}: more rows{remedy} should help."
    flexible = f"a more flexible model{_flex(study.estimator, True) * is_alone}"
    if knows_noise:
        return f"bias outweighs variance ({share}): {flexible} should help."
    return (
        f"bias and noise together outweigh variance ({share}). One data set cannot tell them "
        f"apart, and {flexible} helps only against bias."
    )


def _direction(name: str, values: list[Any], means: Decomposition, errors: Decomposition) -> str:
    best, order = int(np.argmin(means.loss)), np.argsort(values)
    if np.ptp(means.loss) <= _CLEAR * errors.loss[best]:
        return f"The loss differs too little to say which way to move {name}."

    def growing(end: int) -> str:
        """Noise is the same for every value, so a change in the bias term is one of bias."""
        more_variance, more_bias = (term[end] - term[best] for term in (means.variance, means.bias))
        if more_variance + more_bias <= errors.loss[best]:
            return "change little"
        return "add variance" if more_variance > more_bias else "add bias"

    smaller, larger = f"Smaller values {growing(order[0])}", f"larger values {growing(order[-1])}"
    if best == order[-1]:
        return f"{smaller}, and the range ends here: try a larger {name}."
    if best == order[0]:
        is_least = isinstance(values[best], int | np.integer) and values[best] <= 1
        advice = f"keep {name} at {values[best]}" if is_least else f"try a smaller {name}"
        return f"{larger.capitalize()}: {advice}."
    return f"{smaller} and {larger}: keep {name} near {values[best]}."


def reading(study: Any, overlaps: bool) -> list[str]:
    """Say which term dominates and which way to move, as far as the data shows."""
    if overlaps:
        text = (
            "These training sets share rows, so variance runs low and part of it is booked as "
            "bias. Fit again to see which dominates."
        )
        return textwrap.wrap(text, _WIDTH)
    means, errors = means_of(study), Decomposition(*np.atleast_1d(*study.standard_errors_))
    best, name = int(np.argmin(means.loss)), short_name(study)
    at_best = (Decomposition(*(term[best] for term in each)) for each in (means, errors))
    values = [] if name is None else list(study.param_range)
    text = f"At {name} = {values[best]}, " if values else "Here "
    text += _dominance(study, *at_best)
    if len(values) > 1 and are_numbers(values):
        text += f" {_direction(name, values, means, errors)}"
    return textwrap.wrap(text, _WIDTH)
