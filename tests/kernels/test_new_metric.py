"""Follows "Adding a metric" in docs/design.md, so that those steps keep working."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from fastml.kernels import Index
from fastml.kernels._neighbors import Metric, metrics, planner
from fastml.kernels._neighbors.exact import distance
from fastml.kernels._neighbors.metrics.standard import Euclidean
from fastml.kernels._neighbors.transform import fit_transform
from fastml.kernels._runtime import jit
from tests import naive

WITH_PENALTY = 100


@jit()
def _manhattan_with_penalty(a, b, p, parameters):
    """Add 1 to the Manhattan distance for each feature that differs."""
    total = 0.0
    for j in range(a.size):
        if a[j] != b[j]:
            total += abs(a[j] - b[j]) + 1
    return total


class Unscreened(Metric):
    def distance_kind(self):
        return WITH_PENALTY


class Screened(Unscreened):
    transform_underestimates = True

    def __init__(self):
        super().__init__(p=1.0)  # the power of its transform

    def make_transform(self, sample):
        return fit_transform(sample, np.ones(sample.shape[1]), p=1.0, power=1.0)


@pytest.mark.parametrize(
    ("metric", "form", "searcher"),
    [
        (Unscreened, np.asarray, "direct comparison"),
        (Screened, np.asarray, "full scan by differences"),
        (Unscreened, csr_array, "search of dense blocks"),
        (Screened, csr_array, "search of dense blocks"),
    ],
)
def test_a_new_metric_needs_only_its_function_and_its_class(
    metric, form, searcher, rng, monkeypatch
):
    monkeypatch.setitem(distance._CALLED_BY_ADDRESS, WITH_PENALTY, _manhattan_with_penalty)
    monkeypatch.setitem(metrics._WITHOUT_ARGUMENTS, "with_penalty", metric)
    rows = rng.integers(-2, 9, size=(5000, 6)).clip(0)
    queries = rng.integers(9, size=(200, 6))
    differences = np.abs(queries[:, np.newaxis] - rows)
    expected = (differences + (differences > 0)).sum(axis=2).astype(float)

    index = Index(form(rows), "with_penalty").prepare()
    assert_array_equal(index.kneighbors(form(queries), 7), naive.nearest(expected, 7))
    assert index._rows.snapshot.description == searcher


class BoundedByEuclidean(Unscreened):
    transform_underestimates = True

    def make_transform(self, sample):
        return fit_transform(sample, np.ones(sample.shape[1]), p=2.0, power=2.0)


@pytest.mark.parametrize("n_features", [3, 40])
def test_an_underestimate_is_safe_whichever_searchers_are_listed(n_features, rng, monkeypatch):
    monkeypatch.setitem(distance._CALLED_BY_ADDRESS, WITH_PENALTY, _manhattan_with_penalty)
    monkeypatch.setitem(metrics._WITHOUT_ARGUMENTS, "with_penalty", BoundedByEuclidean)
    monkeypatch.setitem(planner.SEARCHERS, BoundedByEuclidean, planner.SEARCHERS[Euclidean])
    rows = rng.integers(30, size=(5000, n_features))
    queries = rng.integers(30, size=(100, n_features))
    differences = np.abs(queries[:, np.newaxis] - rows)
    expected = (differences + (differences > 0)).sum(axis=2).astype(float)
    found = Index(rows, "with_penalty").prepare().kneighbors(queries, 7)
    assert_array_equal(found, naive.nearest(expected, 7))


def test_a_transform_for_another_power_is_refused(rng, monkeypatch):
    monkeypatch.setitem(distance._CALLED_BY_ADDRESS, WITH_PENALTY, _manhattan_with_penalty)
    monkeypatch.setitem(metrics._WITHOUT_ARGUMENTS, "with_penalty", Screened)
    monkeypatch.delattr(Screened, "__init__")
    with pytest.raises(
        ValueError, match=r"Screened has p=2\.0, but its transform is for the power 1"
    ):
        Index(rng.random((5000, 6)), "with_penalty").prepare()
