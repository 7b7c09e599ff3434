import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from fastml import KNeighborsClassifier
from fastml.augment import (
    AugmentedClassifier,
    AugmentedRegressor,
    ColorJitter,
    Compose,
    Flip,
    GaussianNoise,
    ShiftedCrop,
    empirical_risk,
    label_retention,
    vicinal_risk,
)

SHAPE = (4, 5, 3)


@pytest.fixture
def images(rng):
    return rng.integers(1, 256, size=(200, *SHAPE), dtype=np.uint8)


@pytest.mark.parametrize(
    "transform",
    [
        GaussianNoise(1),
        Flip(SHAPE),
        ShiftedCrop(SHAPE),
        ColorJitter(SHAPE),
        Compose(Flip(SHAPE), GaussianNoise(1)),
    ],
    ids=repr,
)
def test_transforms_are_seeded_and_leave_their_input(transform, images):
    X = images.reshape(200, -1).astype(float)
    first, again, other = (transform(X, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert first.shape == X.shape
    assert (first != other).any()
    assert_array_equal(X, images.reshape(200, -1))


def test_flip(images, rng):
    X = images.reshape(200, -1)
    assert_array_equal(Flip(SHAPE, probability=1)(X, rng), images[:, :, ::-1].reshape(200, -1))
    assert_array_equal(
        Flip(SHAPE, probability=1, vertical=True)(X, rng), images[:, ::-1].reshape(200, -1)
    )


def test_every_shift_occurs_and_nothing_else(images, rng):
    shifted = ShiftedCrop(SHAPE)(images.reshape(200, -1), rng).reshape(images.shape)
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    matches = np.array(
        [
            (padded[:, i : i + 4, j : j + 5] == shifted).all(axis=(1, 2, 3))
            for i in range(3)
            for j in range(3)
        ]
    )
    assert matches.any(axis=0).all()
    assert matches.any(axis=1).all()


def test_jitter_and_noise_have_their_strength(images, rng):
    X = images.reshape(200, -1)
    factors = ColorJitter(SHAPE, brightness=0.3, contrast=0, saturation=0)(X, rng) / X
    assert_allclose(factors.std(axis=1), 0, atol=1e-6)
    assert_allclose([factors.min(), factors.max()], [0.7, 1.3], atol=0.02)
    assert_allclose(
        ColorJitter(SHAPE, brightness=0)(X, rng).mean(axis=1), X.mean(axis=1), rtol=1e-5
    )
    assert ColorJitter(SHAPE, value_range=(0, 255))(X, rng).max() == 255
    assert_allclose(GaussianNoise([0, 2])(np.zeros((5000, 2)), rng).std(axis=0), [0, 2], rtol=0.05)


@pytest.mark.parametrize("kind", [Flip, ShiftedCrop, ColorJitter])
def test_a_wrong_image_shape(kind, rng):
    with pytest.raises(ValueError, match="9 values, but X has 8"):
        kind((3, 3))(np.zeros((2, 8)), rng)
    with pytest.raises(ValueError, match="height, width"):
        kind(8)(np.zeros((2, 8)), rng)


def test_copies_do_not_leak_across_folds(rng):
    X, y = rng.normal(size=(400, 5)), rng.integers(2, size=400)
    model = AugmentedClassifier(
        KNeighborsClassifier(1), GaussianNoise(0.01), n_copies=3, random_state=0
    )
    assert model.fit(X, y).estimator_.n_samples_fit_ == 1600
    assert cross_val_score(model, X, y).mean() < 0.6


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_noise_shrinks_a_slope_as_theory_says(frame, rng):
    x = rng.normal(size=5000)
    X = frame({"x": x})
    model = AugmentedRegressor(
        LinearRegression(), GaussianNoise(1), n_copies=1, random_state=0
    ).fit(X, 3 * x)
    assert model.estimator_.coef_ == pytest.approx(3 / 1.5, abs=0.05)
    assert model.estimator_.feature_names_in_ == ["x"]
    exact = LinearRegression().fit(X, 3 * x)
    assert empirical_risk(exact, X, 3 * x) == pytest.approx(0)
    assert vicinal_risk(exact, X, 3 * x, GaussianNoise(0.5), random_state=0) == pytest.approx(
        9 * 0.25, rel=0.03
    )


def test_mirrored_digits_lose_their_labels():
    X, y = load_digits(return_X_y=True)
    assert label_retention(X, y, GaussianNoise(1), n_copies=1, random_state=0) == 1
    assert label_retention(X, y, Flip((8, 8), probability=1), n_copies=1) < 0.5
