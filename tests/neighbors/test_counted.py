"""Hamming, Jaccard, rows with gaps, and the imputer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import impute

import fastml
from fastml.kernels import Index


def check(index, queries, distances, rng):
    allowed = rng.random(distances.shape[1]) < 0.8
    for k in 3, 70:
        found, order = index.kneighbors(queries, k), np.argsort(distances, kind="stable")[:, :k]
        assert_allclose(found.distances, np.take_along_axis(distances, order, 1), rtol=1e-14)
        assert_array_equal(found.indices, order)
    radius = np.quantile(distances, 0.3, method="lower") * (1 + 1e-12)
    lists = index.radius_neighbors(queries[:1], radius, allowed=allowed).indices
    assert sorted(lists[0]) == np.flatnonzero((distances[0] <= radius) & allowed).tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 63, 130, 4500])
@pytest.mark.parametrize(
    ("metric", "in_rows", "in_queries"),
    [("hamming", 1, 1), ("hamming", 1, 3), ("hamming", 3, 1), ("jaccard", 3, 3)],
)
def test_scipys_values(metric, in_rows, in_queries, width, form, rng):
    X, queries = (
        rng.integers(1, n + 1, (101, width)) * (rng.random((101, width)) < 0.2)
        for n in (in_rows, in_queries)
    )
    X[5] = queries[7] = 0
    distances = (
        cdist(queries, X, metric) if metric == "hamming" else cdist(queries > 0, X > 0, metric)
    )
    check(Index(form(X), metric), form(queries), distances, rng)
    model = fastml.NearestNeighbors(metric=metric).fit(form(X))
    assert_allclose(model.kneighbors(queries)[0], np.sort(distances)[:, :5])


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 2.0**600), (0, 2.0**-600)])
@pytest.mark.parametrize("width", [3, 70])
def test_rows_with_gaps(width, offset, scale, rng):
    X, queries = np.where(
        rng.random((2, 101, width)) < 0.4, np.nan, rng.normal(offset, 1, (2, 101, width))
    )
    X[5] = queries[7] = X[:, 1] = np.nan
    squares = np.ma.masked_invalid((queries[:, None] - X) ** 2)
    distances = scale * np.sqrt(squares.mean(axis=2) * width).filled(np.inf)
    check(Index(X * scale, "nan_euclidean"), queries * scale, distances, rng)


def test_many_blocks_of_rows(rng):
    X = rng.random((3000, 5000), np.float32) < 0.5
    found = fastml.kernels.kneighbors(X, X[[0, 2999]], 4, metric="hamming")
    assert_allclose(found.distances, np.sort(cdist(X[[0, 2999]], X, "hamming"))[:, :4])
    with pytest.raises(ValueError, match="NaN"):
        fastml.kernels.kneighbors(np.array([[0], [np.nan]]), [[0]], 1, metric="hamming")


def nan_manhattan(a, b, missing_values):
    return np.nansum(abs(a - b)) + 1e-9 * np.nansum(b)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"n_neighbors": 500, "keep_empty_features": True},
        {"missing_values": -1},
        {"weights": None},
        {"weights": lambda distances: 1 / (1 + distances)},
        {"metric": nan_manhattan},
    ],
)
def test_the_imputer_reproduces_scikit_learn(options, rng):
    X = np.where(rng.random((160, 6)) < 0.3, np.nan, rng.normal(size=(160, 6)))
    X[:100, 2] = X[5] = X[120] = np.nan
    X = pd.DataFrame(
        np.nan_to_num(X, nan=options.get("missing_values", np.nan)), columns=list("abcdef")
    )
    ours, theirs = (module.KNNImputer(**options).fit(X[:100]) for module in (fastml, impute))
    assert_allclose(ours.transform(X[100:]), theirs.transform(X[100:]), atol=1e-9)
    names = ours.get_feature_names_out()
    assert len(names) == ours.transform(X).shape[1]
    assert set(names) >= set(theirs.get_feature_names_out())


def test_a_row_that_shares_no_column_gets_the_means_under_a_weights_function():
    imputer = fastml.KNNImputer(weights=lambda distances: 1 / (1 + distances))
    assert imputer.fit_transform([[1, 2], [3, 4], [np.nan, np.nan]])[2].tolist() == [2, 3]


def test_a_donor_that_shares_no_column_gets_no_weight_from_a_function():
    imputer = fastml.KNNImputer(weights=lambda distances: 10 - distances)
    assert imputer.fit([[1, 2], [np.nan, 100]]).transform([[1, np.nan]]).tolist() == [[1, 2]]


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_the_imputers_indicator_is_scikit_learns(missing):
    X = pd.DataFrame({"a": [1, missing], "b": [2, 3], "c": [missing, 4]})
    options = {"missing_values": missing, "add_indicator": True}
    ours = fastml.KNNImputer(**options).fit(X).indicator_
    theirs = impute.KNNImputer(**options).fit(X).indicator_
    assert ours.features_.tolist() == theirs.features_.tolist() == [0, 2]
    is_missing = np.eye(3, dtype=bool)
    assert_array_equal(ours.transform(is_missing), theirs.transform(is_missing))
    assert fastml.KNNImputer().fit(X).indicator_ is None
    assert not hasattr(fastml.KNNImputer(**options), "indicator_")
