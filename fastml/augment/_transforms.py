"""The built-in transforms: noise for any table, and flips, shifts and colours for images."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels._runtime import Array, as_real, lossless_float

Transform = Callable[[Array, np.random.Generator], Array]

# The axes of a batch of images, whose shape is (n_images, height, width, n_channels).
_HEIGHT = 1
_WIDTH = 2
_CHANNEL = 3


def _check_range(name: str, value: Any, maximum: float = math.inf) -> None:
    values = np.asarray(value, np.float64)
    is_in_range = np.isfinite(values) & (values >= 0) & (values <= maximum)
    if not is_in_range.all():
        upper = "upwards" if maximum == math.inf else f"to {maximum:g}"
        raise ValueError(f"{name} must be finite and from 0 {upper}, got {value!r}.")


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
        n_columns = rows.shape[1]
        if np.shape(self.scale) not in ((), (n_columns,)):
            raise ValueError(
                f"scale has shape {np.shape(self.scale)}, but X has {n_columns} columns. "
                "Pass one number, or one for each column."
            )
        noise = rng.normal(0, self.scale, rows.shape)
        return (rows + noise).astype(lossless_float(rows.dtype))


@dataclass(frozen=True)
class _ImageTransform:
    """A transform of images that are flattened to one row each."""

    shape: tuple[int, ...]

    def _as_images(self, X: Any) -> Array:
        """View the rows as an array of shape (n_images, height, width, n_channels)."""
        rows = as_real(X, "X", 2)
        shape = self.shape
        has_two_or_three_axes = np.shape(shape) in ((2,), (3,))
        if not has_two_or_three_axes or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(
                "shape must be (height, width) or (height, width, channels), in positive "
                f"integers, got {shape!r}."
            )
        if math.prod(shape) != rows.shape[1]:
            raise ValueError(
                f"An image of shape {shape} has {math.prod(shape)} values, but X has "
                f"{rows.shape[1]} columns. Pass the shape that the images had before flattening."
            )
        height, width = shape[:2]
        n_channels = shape[2] if len(shape) == 3 else 1
        return rows.reshape(len(rows), height, width, n_channels)


@dataclass(frozen=True)
class Flip(_ImageTransform):
    """Mirrors flattened images.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    probability : float, default=0.5
        The chance that an image is mirrored.
    vertical : bool, default=False
        Swap top and bottom instead of left and right.
    """

    _: KW_ONLY
    probability: float = 0.5
    vertical: bool = False

    def __post_init__(self) -> None:
        _check_range("probability", self.probability, 1)

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give a copy of `X` with some images mirrored."""
        images = self._as_images(X).copy()
        is_flipped = rng.random(len(images)) < self.probability
        axis = _HEIGHT if self.vertical else _WIDTH
        images[is_flipped] = np.flip(images[is_flipped], axis)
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
        images = self._as_images(X)
        n_images, height, width, _ = images.shape
        max_shift = self.max_shift
        longer_side = max(height, width)
        if not isinstance(max_shift, Integral) or not 0 <= max_shift < longer_side:
            raise ValueError(
                f"max_shift must be an integer from 0 to {longer_side - 1} for images of shape "
                f"{self.shape}, got {max_shift!r}."
            )
        dtype_holds_fill = np.can_cast(np.min_scalar_type(self.fill), images.dtype)
        if not dtype_holds_fill:
            images = images.astype(lossless_float(images.dtype))

        margin = (max_shift, max_shift)
        padded = np.pad(images, [(0, 0), margin, margin, (0, 0)], constant_values=self.fill)
        # A view of every possible crop, with the axes (image, top, left, channel, height, width).
        all_crops = sliding_window_view(padded, (height, width), axis=(_HEIGHT, _WIDTH))
        tops, lefts = rng.integers(2 * max_shift + 1, size=(2, n_images))
        channels_first = all_crops[np.arange(n_images), tops, lefts]
        return np.moveaxis(channels_first, 1, _CHANNEL).reshape(np.shape(X))


def _jitter(images: Array, center: Array | int, strength: float, rng: np.random.Generator) -> None:
    """Scale each image's distance from `center`, in place, by a factor within `strength` of 1."""
    change = rng.uniform(-strength, strength, (len(images), 1, 1, 1))
    images += (images - center) * change


@dataclass(frozen=True)
class ColorJitter(_ImageTransform):
    """Scales the brightness, contrast and saturation of flattened images.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    brightness, contrast, saturation : float, default=0.1
        Each image is scaled by a factor drawn uniformly from 1 minus this to 1 plus this.
        Saturation has no effect on grey images.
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
        images = self._as_images(X)
        images = images.astype(lossless_float(images.dtype))
        grey_of_pixel = images.mean(axis=_CHANNEL, keepdims=True)
        _jitter(images, grey_of_pixel, self.saturation, rng)
        grey_of_image = images.mean(axis=(_HEIGHT, _WIDTH, _CHANNEL), keepdims=True)
        _jitter(images, grey_of_image, self.contrast, rng)
        _jitter(images, 0, self.brightness, rng)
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
        for position, transform in enumerate(transforms, 1):
            if not callable(transform):
                raise TypeError(
                    f"Argument {position} of Compose is a {type(transform).__name__}, which is "
                    "not callable. Pass each transform as an argument of its own: "
                    "Compose(first, second)."
                )
        self.transforms = transforms

    def __call__(self, X: Any, rng: np.random.Generator) -> Array:
        """Give `X` after every transform."""
        for transform in self.transforms:
            X = transform(X, rng)
        return X

    def __repr__(self) -> str:
        return f"Compose({', '.join(map(repr, self.transforms))})"
