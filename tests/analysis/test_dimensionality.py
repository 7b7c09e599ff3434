import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll

from fastml.dimensionality import distance_contrast, intrinsic_dimension
from tests import naive


@pytest.mark.parametrize("p", [1, 2])
def test_contrast_matches_its_definition(p, rng):
    X = rng.integers(9, size=(100, 3))
    distances = naive.minkowski(X, X, p)
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    assert distance_contrast(X, p) == pytest.approx(
        np.median((distances.max(axis=1) - nearest) / nearest)
    )


def test_contrast_fades_in_growing_cubes(rng):
    contrasts = [distance_contrast(rng.random((500, d))) for d in (2, 10, 100, 1000)]
    assert contrasts == sorted(contrasts, reverse=True)
    assert contrasts[0] > 10
    assert contrasts[-1] < 0.2


@pytest.mark.parametrize("dimension", [1, 2, 3, 5, 8])
def test_the_dimension_of_a_cube(dimension, rng):
    assert intrinsic_dimension(rng.random((5000, dimension))) == pytest.approx(dimension, rel=0.15)


def test_a_swiss_roll_in_100_dimensions(rng):
    X = make_swiss_roll(3000, random_state=0)[0] @ np.linalg.qr(rng.normal(size=(100, 3))).Q.T
    assert intrinsic_dimension(X) == pytest.approx(2, abs=0.1)
    assert intrinsic_dimension(np.r_[X, X]) == intrinsic_dimension(X)


@pytest.mark.parametrize("measure", [distance_contrast, intrinsic_dimension])
def test_equal_rows_are_refused(measure):
    with pytest.raises(ValueError, match="different rows"):
        measure(np.ones((30, 2)))
