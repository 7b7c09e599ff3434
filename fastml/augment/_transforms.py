"""Transforms that keep a row's label."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..kernels._runtime import Array, as_real, lossless_float

Transform = Callable[[Array, np.random.Generator], Array]


def _check_range(name: str, value: Any, most: float = math.inf) -> None:
    values = np.asarray(value, np.float64)
    if not (np.isfinite(values) & (values >= 0) & (values <= most)).all():
        raise ValueError(f"{name} must be finite and from 0 to {most:g}, got {value!r}.")


@dataclass(frozen=True)
class GaussianNoise:
    """Adds independent normal noise to every cell.

    Parameters
    ----------
    scale : float or array-like of shape (n_features,)
        The standard deviation, in the data's units.
    """

    scale: Any

    def __post_init__(self) -> None:
        _check_range("scale", self.scale)

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give a noisy copy of `X`."""
        rows = as_real(X, "X", 2)
        if np.shape(self.scale) not in ((), rows.shape[1:]):
            raise ValueError(
                f"scale has shape {np.shape(self.scale)}, but X has {rows.shape[1]} columns."
            )
        return (rows + rng.normal(0, self.scale, rows.shape)).astype(lossless_float(rows.dtype))


@dataclass(frozen=True)
class _ImageTransform:
    shape: tuple[int, ...]

    def _images(self, X: Any) -> Array:
        """View the rows as (n_images, height, width, channels)."""
        rows, shape = as_real(X, "X", 2), self.shape
        has_axes = np.shape(shape) in ((2,), (3,))
        if not has_axes or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(
                f"shape must be (height, width) or (height, width, channels), got {shape!r}."
            )
        if math.prod(shape) != rows.shape[1]:
            raise ValueError(
                f"An image of shape {shape} has {math.prod(shape)} values, but X has "
                f"{rows.shape[1]} columns."
            )
        return rows.reshape(len(rows), *shape[:2], math.prod(shape[2:]))


@dataclass(frozen=True)
class Flip(_ImageTransform):
    """Mirrors flattened images.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    probability : float, default=0.5
        That an image is mirrored.
    vertical : bool, default=False
        Swap top and bottom, and not left and right.
    """

    _: KW_ONLY
    probability: float = 0.5
    vertical: bool = False

    def __post_init__(self) -> None:
        _check_range("probability", self.probability, 1)

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give a copy of `X` with some images mirrored."""
        images = self._images(X).copy()
        chosen = rng.random(len(images)) < self.probability
        images[chosen] = np.flip(images[chosen], 1 if self.vertical else 2)
        return images.reshape(np.shape(X))


@dataclass(frozen=True)
class ShiftedCrop(_ImageTransform):
    """Pads flattened images, and crops each back to its size at a random place.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    max_shift : int, default=1
        The most pixels by which an image moves along each axis.
    fill : float, default=0
        The value of the pixels that come into view.
    """

    max_shift: int = 1
    _: KW_ONLY
    fill: float = 0

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give a copy of `X` with each image shifted."""
        images, most = self._images(X), self.max_shift
        n_images, height, width, _ = images.shape
        if not isinstance(most, Integral) or not 0 <= most < max(height, width):
            raise ValueError(
                f"max_shift must be an integer from 0 to {max(height, width) - 1}, got {most!r}."
            )
        if not np.can_cast(np.min_scalar_type(self.fill), images.dtype):
            images = images.astype(lossless_float(images.dtype))
        margins = (0, 0), (most, most), (most, most), (0, 0)
        padded = np.pad(images, margins, constant_values=self.fill)
        crops = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(1, 2))
        tops, lefts = rng.integers(2 * most + 1, size=(2, n_images))
        return np.moveaxis(crops[np.arange(n_images), tops, lefts], 1, 3).reshape(np.shape(X))


@dataclass(frozen=True)
class ColorJitter(_ImageTransform):
    """Scales the brightness, contrast and saturation of flattened images.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    brightness, contrast, saturation : float, default=0.1
        Each factor is drawn uniformly within this of 1. Grey images have no saturation.
    value_range : tuple of float, optional
        The values to clip to, such as (0, 255).
    """

    _: KW_ONLY
    brightness: float = 0.1
    contrast: float = 0.1
    saturation: float = 0.1
    value_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            _check_range(name, getattr(self, name), 1)

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give a copy of `X`, in floating point, with each image's colours changed."""
        images = self._images(X)
        images = images.astype(lossless_float(images.dtype))
        for strength, axes in (
            (self.saturation, 3),
            (self.contrast, (1, 2, 3)),
            (self.brightness, None),
        ):
            neutral = 0 if axes is None else images.mean(axis=axes, keepdims=True)
            images += (images - neutral) * rng.uniform(-strength, strength, (len(images), 1, 1, 1))
        if self.value_range is not None:
            images.clip(*self.value_range, out=images)
        return images.reshape(np.shape(X))


class Compose:
    """Applies transforms one after another.

    Parameters
    ----------
    *transforms : callable
        Each ``(X, rng) -> X``.

    Examples
    --------
    >>> twice = Compose(Flip((1, 3), probability=1), lambda X, rng: 2 * X)
    >>> twice([[1, 2, 3]], np.random.default_rng(0))
    array([[6, 4, 2]])
    """

    def __init__(self, *transforms: Transform) -> None:
        if not all(map(callable, transforms)):
            raise TypeError(
                "Pass each transform as an argument of its own: Compose(first, second)."
            )
        self.transforms = transforms

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give `X` after every transform."""
        for transform in self.transforms:
            X = transform(X, rng)
        return X

    def __repr__(self) -> str:
        return f"Compose({', '.join(map(repr, self.transforms))})"
