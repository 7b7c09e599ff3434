"""The loss and its three terms, as one record."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Decomposition(NamedTuple):
    """A value for the loss and for each of its terms.

    Attributes
    ----------
    loss, bias, variance, noise : float or ndarray
        Under squared loss, `bias` is the squared bias.
    """

    loss: Any
    bias: Any
    variance: Any
    noise: Any


def map_terms(function: Callable[..., Any], *decompositions: Decomposition) -> Decomposition:
    """Apply a function to the losses of some decompositions, then to their biases, and so on."""
    return Decomposition(*map(function, *decompositions))
