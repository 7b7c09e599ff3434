"""Describes a fitted study: a table of its terms, and advice that follows from them."""

import textwrap
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ..kernels._runtime import Array
from .decomposition import Decomposition, map_terms

_TITLES = {
    "squared": "squared-loss terms",
    "kohavi_wolpert": "Kohavi-Wolpert terms",
    "domingos": "Domingos's terms",
}
_SIGNIFICANT = 2  # standard errors, below which a difference gives no advice
_LINE_WIDTH = 96
_LARGER_IS_MORE_FLEXIBLE = {"n_neighbors": False, "max_depth": True}


class Term(NamedTuple):
    """The loss or one of its terms, with a mean and a standard error for each setting."""

    name: str
    means: Array
    errors: Array


def terms_title(study: Any) -> str:
    """Say which decomposition a study uses."""
    return _TITLES[study.terms_]


def caption(study: Any) -> str:
    """Say which decomposition a study uses, and at what training size."""
    if study.train_size_ is None:  # a study stored in format 1 or 2
        return terms_title(study)
    return f"{terms_title(study)} at {study.train_size_:,} training rows"


def parameter_name(study: Any) -> str:
    """Give the name of the parameter that varies, without the Pipeline steps before it."""
    return study.param_name.rpartition("__")[2]


def are_numbers(values: list[Any]) -> bool:
    """Say whether a parameter's values are all finite numbers, which have an order."""
    return all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)


def _means_and_errors(study: Any) -> tuple[Decomposition, Decomposition]:
    """Give arrays with an entry for each setting, even if there is only one."""
    means = Decomposition(study.loss_, study.bias_, study.variance_, study.noise_)
    return map_terms(np.atleast_1d, means), map_terms(np.atleast_1d, study.standard_errors_)


def _term_names(study: Any) -> Decomposition:
    bias = "bias" if study.terms_ == "domingos" else "bias^2"
    if study.noise_is_bound_:
        return Decomposition("loss", f"{bias}, at least", "variance", "noise, at most")
    if not study.has_noise_:
        bias += " + noise"
    return Decomposition("loss", bias, "variance", "noise")


def terms_of(study: Any) -> list[Term]:
    """List the loss and its terms. The noise is left out where it is inside the bias."""
    terms = map_terms(Term, _term_names(study), *_means_and_errors(study))
    if study.has_noise_:
        return list(terms)
    return [terms.loss, terms.bias, terms.variance]


def _format_estimate(mean: float, error: float) -> str:
    if abs(mean) <= 1e-12 * error:  # only rounding keeps it from zero
        mean = 0.0
    if error <= 1e-12 * abs(mean):  # a known value, such as a given noise
        return f"{mean:.4g}"
    rounded_error = float(f"{error:.2g}")  # formatted again, so that 690 does not print as 6.9e+02
    return f"{mean:.4g} +/- {rounded_error:g}"


def table(study: Any) -> list[str]:
    """Lay out the terms with their standard errors: a header, and a line for each setting."""
    columns = []
    if study.param_name is not None:
        columns.append([parameter_name(study), *map(str, study.param_range)])
    for term in terms_of(study):
        columns.append([term.name, *map(_format_estimate, term.means, term.errors)])
    widths = [max(map(len, column)) for column in columns]
    header, *lines = (
        "  ".join(map(str.ljust, cells, widths)).rstrip() for cells in zip(*columns, strict=True)
    )
    if study.param_name is not None:
        lines[int(np.argmin(study.loss_))] += "  <- best"
    return [header, *lines]


def _parameter_hint(estimator: Any, more_flexible: bool) -> str:
    """Name a change that makes a model more flexible, or less so, such as " (a larger k)"."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in params.items():
        larger_is_more_flexible = _LARGER_IS_MORE_FLEXIBLE.get(name.rpartition("__")[2])
        if larger_is_more_flexible is None:
            continue
        should_grow = larger_is_more_flexible == more_flexible
        if should_grow and value is not None:  # None is already without limit
            return f" (a larger {name})"
        if not should_grow and value != 1:
            return f" (a smaller {name})"
    return ""


def _which_term_dominates(study: Any, means: Decomposition, errors: Decomposition) -> str:
    """Compare the variance with the bias at one setting, and say what would help."""
    if means.loss <= 0:
        return "there is no loss to explain."
    # Where a parameter varies, `_which_way_to_move` gives the advice on parameters.
    suggests_parameter = study.param_name is None
    knows_noise = study.has_noise_ and not study.noise_is_bound_
    if knows_noise:
        rest_name = "bias"
        rest = means.bias
    else:
        rest_name = "bias and noise"
        rest = means.bias + means.noise
    variance = f"variance ({means.variance / means.loss:.0%} of the loss)"

    if abs(means.variance - rest) <= _SIGNIFICANT * np.hypot(errors.variance, errors.bias):
        return f"the data cannot tell whether {variance} outweighs {rest_name}."
    if means.variance > rest:
        remedy = "more rows"
        if suggests_parameter:
            hint = _parameter_hint(study.estimator, more_flexible=False)
            remedy += f", or a smoother model{hint},"
        return f"{variance} outweighs {rest_name}: {remedy} should help."
    remedy = "a more flexible model"
    if suggests_parameter:
        remedy += _parameter_hint(study.estimator, more_flexible=True)
    if knows_noise:
        return f"bias outweighs {variance}: {remedy} should help."
    return (
        f"bias and noise together outweigh {variance}. One data set cannot tell them apart, and "
        f"{remedy} helps only against bias."
    )


def _which_way_to_move(
    name: str, values: list[Any], means: Decomposition, errors: Decomposition
) -> str:
    """Say what the smallest and the largest value cost, compared with the best one."""
    best = int(np.argmin(means.loss))
    if np.ptp(means.loss) <= _SIGNIFICANT * errors.loss[best]:
        return f"The loss differs too little to say which way to move {name}."

    def effect_of(setting: int) -> str:
        # The noise is the same at every setting, so it cancels even where it is inside the bias.
        added_bias = means.bias[setting] - means.bias[best]
        added_variance = means.variance[setting] - means.variance[best]
        if added_variance + added_bias <= errors.loss[best]:
            return "change little"
        return "add variance" if added_variance > added_bias else "add bias"

    order = np.argsort(values)
    smallest = order[0]
    largest = order[-1]
    if best == largest:
        return (
            f"Smaller values {effect_of(smallest)}, and the range ends here: try a larger {name}."
        )
    if best == smallest:
        advice = f"try a smaller {name}"
        if isinstance(values[best], Integral) and values[best] <= 1:
            advice = f"keep {name} at {values[best]}"
        return f"Larger values {effect_of(largest)}: {advice}."
    return (
        f"Smaller values {effect_of(smallest)} and larger values {effect_of(largest)}: "
        f"keep {name} near {values[best]}."
    )


def _advice_text(study: Any) -> str:
    means, errors = _means_and_errors(study)
    best = int(np.argmin(means.loss))
    dominance = _which_term_dominates(
        study, map_terms(lambda term: term[best], means), map_terms(lambda term: term[best], errors)
    )
    if study.param_name is None:
        return f"Here {dominance}"
    name = parameter_name(study)
    values = list(study.param_range)
    text = f"At {name} = {values[best]}, {dominance}"
    if len(values) > 1 and are_numbers(values):
        text += f" {_which_way_to_move(name, values, means, errors)}"
    return text


def advice(study: Any, training_sets_overlap: bool) -> list[str]:
    """Say in a few lines which term dominates and what to change, as far as the data shows it."""
    if training_sets_overlap:  # a study stored in format 1 or 2
        text = (
            "These training sets share rows, so variance runs low and part of it is booked as "
            "bias. Fit again to see which dominates."
        )
    else:
        text = _advice_text(study)
    return textwrap.wrap(text, _LINE_WIDTH)
