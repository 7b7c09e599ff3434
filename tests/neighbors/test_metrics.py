"""The metrics beyond Minkowski's, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import config_context, neighbors
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV

import fastml
from fastml import KNeighborsClassifier, NearestNeighbors
from fastml._neighbors.metrics import build_metric
from fastml.kernels._neighbors import Table, plans_for
from tests import naive
from tests.datasets import HARD
from tests.screens import DIRECT, search

KINDS_THAT_SCIPY_HANDLES = [
    "normal",
    "integers",
    "offset",
    "mixed scales",
    "duplicates",
    "near ties",
    "tight clusters",
    "heavy tails",
    "outlier",
    "fill values",
]


def params_for(name, rng, n_features):
    mixing = rng.normal(size=(3 * n_features, n_features)) * 10.0 ** rng.integers(-3, 3, n_features)
    spreads = {
        "seuclidean": {"V": mixing.var(axis=0)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(mixing.T))},
    }
    return spreads.get(name, {})


def check_screens(metric, data, truth, fewest=2, **tolerance):
    rows = metric.preprocess(data)
    table = Table(rows, metric).surveyed()
    found = {plan.name: search(plan.build(table, 1), rows[:40], 7) for plan in plans_for(table)}
    assert len(found) >= fewest
    for each in found.values():
        assert_array_equal(each[:2], found[DIRECT][:2])
    assert_allclose(found[DIRECT].distances, naive.nearest(truth[:40], 7)[0], **tolerance)


@pytest.mark.parametrize("name", ["sqeuclidean", "seuclidean", "mahalanobis", "correlation"])
@pytest.mark.parametrize("kind", KINDS_THAT_SCIPY_HANDLES)
def test_every_screen_agrees_with_scipy(name, kind, rng):
    data = HARD[kind](rng, 700, 35)
    params = params_for(name, rng, 35)
    atol = (1e-6 if kind == "offset" else 1e-12) * (name == "correlation")  # SciPy's own error
    check_screens(
        build_metric(name, params, 35),
        data,
        cdist(data[:40], data, name, **params),
        rtol=1e-9,
        atol=atol,
    )


@pytest.mark.parametrize("spread", [1e-9, 1e-3, 1])
@pytest.mark.parametrize("centre", [(0.8, 0.1), (np.pi / 2, 0), (0, np.pi)])
def test_haversine_near_poles_and_the_date_line(centre, spread, rng):
    points = centre + spread * rng.uniform(-1, 1, (2000, 2))
    points[::2, 1] -= 2 * np.pi * (points[::2, 1] > np.pi)
    truth = np.nan_to_num(haversine_distances(points[:40], points))
    check_screens(build_metric("haversine", {}, 2), points, truth, 1 + (spread > 1e-8), atol=1e-14)


def test_a_constant_row_under_correlation_and_a_singular_inverse_covariance():
    model = NearestNeighbors(n_neighbors=2, metric="correlation").fit(
        [[0.1] * 3, [1e308, -1e308, 0]]
    )
    assert_array_equal(model.kneighbors([[3, 1, 2]]), [[[0, 1]], [[1, 0]]])
    flat = NearestNeighbors(
        n_neighbors=1, metric="mahalanobis", metric_params={"VI": np.ones((2, 2))}
    )
    assert_allclose(flat.fit([[0, 0], [5, -4]]).kneighbors([[1, 0]] * 3000)[0], 0, atol=1e-7)


@pytest.mark.parametrize(
    "metric",
    [
        "hamming",
        "canberra",
        "nan_euclidean",
        lambda a, b: np.nanmax(a - b) ** 2,
        DistanceMetric.get_metric("braycurtis"),
    ],
    ids=lambda metric: metric if isinstance(metric, str) else type(metric).__name__,
)
def test_other_metrics_are_scikit_learns(metric, rng):
    X = rng.integers(1, 4, size=(90, 6)).astype(float)
    X[::7, 2] = np.nan if metric == "nan_euclidean" else 0
    truth = (
        metric.pairwise(X[:60], X[30:])
        if hasattr(metric, "pairwise")
        else pairwise_distances(X[:60], X[30:], metric=metric)
    )
    model = NearestNeighbors(metric=metric).fit(X[30:80]).partial_fit(X[80:])
    allowed = np.arange(60) % 2 > 0
    assert_array_equal(model.prepare().kneighbors(X[:60]), naive.nearest(truth, 5))
    assert_array_equal(
        model.kneighbors(X[:60], allowed=allowed),
        naive.nearest(np.where(allowed, truth, np.inf), 5),
    )
    assert_array_equal(
        model.radius_neighbors_graph(X[:60], np.median(truth)).toarray(), truth <= np.median(truth)
    )


@pytest.mark.parametrize("as_graph", [False, True])
def test_precomputed_distances_give_the_rows_own_answers(as_graph, rng):
    X = rng.integers(4, size=(200, 3))
    y = rng.integers(3, size=200)
    given = (
        fastml.kneighbors_graph(X, 30, mode="distance", include_self=True)
        if as_graph
        else cdist(X, X)
    )
    ours = KNeighborsClassifier(metric="precomputed").fit(given, y)
    plain = KNeighborsClassifier().fit(X, y)
    assert_array_equal(ours.kneighbors(given), plain.kneighbors(X))
    assert_array_equal(ours.predict_proba(None), plain.predict_proba(None))
    with pytest.raises(ValueError, match="cannot be added"):
        ours.partial_fit(given, y)


@pytest.mark.parametrize("metric", ["canberra", "hamming", "nan_euclidean"])
@pytest.mark.parametrize("query_form", [np.asarray, csr_array])
def test_metrics_that_need_dense_rows_take_sparse_ones(metric, query_form, rng):
    X = rng.integers(3, size=(150, 20)).astype(float)
    X[::7, 2] = np.nan if metric == "nan_euclidean" else 0
    with config_context(working_memory=0.01):  # so that both sides come in blocks
        found = NearestNeighbors(metric=metric).fit(csr_array(X)).kneighbors(query_form(X[:30]))
    assert_array_equal(found, naive.nearest(pairwise_distances(X[:30], X, metric), 5))


@pytest.mark.parametrize("metric", ["precomputed", "correlation", "canberra"])
def test_cross_validation_under_other_metrics(metric, rng):
    X = rng.normal(size=(90, 5))
    y = rng.integers(2, size=90)
    X = cdist(X, X) if metric == "precomputed" else X
    ours = fastml.KNeighborsClassifierCV([1, 5], cv=3, metric=metric).fit(X, y)
    theirs = GridSearchCV(
        neighbors.KNeighborsClassifier(metric=metric), {"n_neighbors": [1, 5]}, cv=3
    ).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("seuclidean", None, "needs metric_params"),
        ("seuclidean", {"V": [1, 0, 1]}, "V of column 1 is 0"),
        ("mahalanobis", {"VI": np.eye(2)}, "VI must have shape"),
        ("haversine", None, "only valid in 2 dimensions"),
        ("precomputed", None, "must be square"),
        ("pyfunc", None, "needs metric_params"),
        ("cosine", {"V": 1}, "takes only"),
    ],
)
def test_bad_metric_arguments_are_refused(metric, params, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(metric=metric, metric_params=params).fit(np.ones((4, 3)))


@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_the_graph_functions_match_scikit_learn(include_self, rng):
    X = rng.normal(size=(60, 3))
    for name, size in ("kneighbors_graph", 4), ("radius_neighbors_graph", 0.9):
        expected = getattr(neighbors, name)(X, size, include_self=include_self, p=1).toarray()
        for source in X, NearestNeighbors(p=1).fit(X):
            assert_array_equal(
                getattr(fastml, name)(source, size, include_self=include_self, p=1).toarray(),
                expected,
            )
    with pytest.raises(ValueError, match="while the estimator has 1"):
        fastml.kneighbors_graph(source, 2)
    with pytest.raises(ValueError, match="include_self must be"):
        fastml.kneighbors_graph(X, 2, include_self="yes")
