"""Hamming, Jaccard, and the Euclidean distance between rows with missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import fastml
from fastml.kernels import Index


def assert_finds(index, queries, distances, rng):
    """Compare searches by k and by radius with a full matrix of distances."""
    allowed = rng.random(distances.shape[1]) < 0.8
    for k in 3, 70:
        found = index.kneighbors(queries, k)
        order = np.argsort(distances, kind="stable")[:, :k]
        assert_allclose(found.distances, np.take_along_axis(distances, order, 1), rtol=1e-14)
        assert_array_equal(found.indices, order)
    radius = np.quantile(distances, 0.3, method="lower") * (1 + 1e-12)
    lists = index.radius_neighbors(queries[:1], radius, allowed=allowed).indices
    assert sorted(lists[0]) == np.flatnonzero((distances[0] <= radius) & allowed).tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 63, 130, 4500])
@pytest.mark.parametrize(
    ("metric", "largest_in_rows", "largest_in_queries"),
    [("hamming", 1, 1), ("hamming", 1, 3), ("hamming", 3, 1), ("jaccard", 3, 3)],
)
def test_hamming_and_jaccard_match_scipy(
    metric, largest_in_rows, largest_in_queries, width, form, rng
):
    X, queries = (
        rng.integers(1, n + 1, (101, width)) * (rng.random((101, width)) < 0.2)
        for n in (largest_in_rows, largest_in_queries)
    )
    X[5] = queries[7] = 0
    distances = (
        cdist(queries, X, metric) if metric == "hamming" else cdist(queries > 0, X > 0, metric)
    )
    assert_finds(Index(form(X), metric), form(queries), distances, rng)
    model = fastml.NearestNeighbors(metric=metric).fit(form(X))
    assert_allclose(model.kneighbors(queries)[0], np.sort(distances)[:, :5])


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 2.0**600), (0, 2.0**-600)])
@pytest.mark.parametrize("width", [3, 70])
def test_nan_euclidean_matches_its_definition(width, offset, scale, rng):
    X, queries = np.where(
        rng.random((2, 101, width)) < 0.4, np.nan, rng.normal(offset, 1, (2, 101, width))
    )
    X[5] = queries[7] = X[:, 1] = np.nan
    squares = np.ma.masked_invalid((queries[:, None] - X) ** 2)
    distances = scale * np.sqrt(squares.mean(axis=2) * width).filled(np.inf)
    assert_finds(Index(X * scale, "nan_euclidean"), queries * scale, distances, rng)


def test_hamming_across_many_blocks_of_rows(rng):
    X = rng.random((3000, 5000), np.float32) < 0.5
    found = fastml.kernels.kneighbors(X, X[[0, 2999]], 4, metric="hamming")
    assert_allclose(found.distances, np.sort(cdist(X[[0, 2999]], X, "hamming"))[:, :4])
    with pytest.raises(ValueError, match="NaN"):
        fastml.kernels.kneighbors(np.array([[0], [np.nan]]), [[0]], 1, metric="hamming")
