"""Classification and regression by the k nearest rows."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.preprocessing import StandardScaler

from fastml import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)
from fastml.kernels import vote
from tests.datasets import real


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda d: np.exp(-d / d.mean())])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_predictions_match_scikit_learn(weights, shape, rng):
    X = rng.normal(size=(300, 4))
    y = rng.integers(4, size=(300, *shape))
    for queries in (rng.normal(size=(2500, 4)), None):
        ours, theirs = (
            k(6, weights=weights).fit(X, y)
            for k in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
        )
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
        assert_array_equal(ours.classes_, theirs.classes_)
        ours, theirs = (
            k(6, weights=weights).fit(X, y)
            for k in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
        )
        assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(("tie_break", "winner"), [("lowest", 0), ("nearest", 1)])
def test_tied_votes(tie_break, winner):
    assert (
        KNeighborsClassifier(2, tie_break=tie_break).fit([[1], [9]], [1, 0]).predict([[0]])
        == winner
    )


def test_only_exact_matches_vote_by_distance():
    X = np.array([[0.3], [0.3], [0.300001], [0.300002]]) + 1e5
    model = KNeighborsClassifier(4, weights="distance").fit(X, [0, 1, 2, 2])
    assert_array_equal(model.predict_proba(X[:1]), [[0.5, 0.5, 0]])


@pytest.mark.parametrize("unit", [1e-320, 1, 1e305])
def test_distance_weights_at_any_scale(unit):
    model = KNeighborsRegressor(2, weights="distance").fit([[unit], [3 * unit]], [0, 1e10])
    assert_allclose(model.predict([[0]]), 2.5e9)


@pytest.mark.parametrize(
    "classes",
    [
        ["007", "7"],
        np.array(["a", "b"], object),
        np.array([3, 10], object),
        [b"a", b"b"],
        [False, True],
        [-1.0, 1.0],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        np.array(["2020", "2021"], "datetime64[Y]"),
    ],
    ids=str,
)
def test_labels_of_any_type(classes):
    predictions = KNeighborsClassifier(1).fit([[0], [1]], classes).predict([[1], [0]])
    assert_array_equal(predictions, np.asarray(classes)[::-1], strict=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None], "missing"),
        (np.array(["a", 1], object), "no order"),
        ([0, np.nan], "NaN"),
        ([0.5, 1], "continuous"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(1).fit([[0], [1]], y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(lambda d: np.ones(9), "shape"), (np.negative, "negative"), (np.zeros_like, "zero")],
)
def test_bad_weight_functions(weights, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2, weights=weights).fit([[0], [1]], [0, 1]).predict([[3]])


def test_targets_are_copied():
    y = np.array([1.0, 2.0])
    model = KNeighborsRegressor(1).fit([[0], [1]], y)
    y[:] = 0
    assert model.predict([[1]]) == 2


def test_published_pendigits_accuracies():
    X, y, X_test, y_test = real("pendigits")
    models = [KNeighborsClassifier(k, distance_ties="first").fit(X, y) for k in range(1, 12)]
    scores = [round(100 * model.score(X_test, y_test), 2) for model in models]
    assert scores == [97.74, 97.37, 97.80, 97.66, 97.60, 97.57, 97.54, 97.54, 97.46, 97.48, 97.34]


@pytest.mark.parametrize(
    ("p", "expected"), [(1, [0.852, 0.861, 0.860]), (2, [0.841, 0.853, 0.849])]
)
@pytest.mark.slow
def test_fashion_mnist_reference_accuracies(p, expected):
    X, y, X_test, y_test = real("fashion_mnist")
    scaler = StandardScaler().fit(X)
    indices = (
        KNeighborsClassifier(9, p=p)
        .fit(scaler.transform(X), y)
        .kneighbors(scaler.transform(X_test))[1]
    )
    scores = [np.mean(vote(y, indices[:, :k]) == y_test) for k in (1, 5, 9)]
    assert scores == pytest.approx(expected, abs=0.00051)


@pytest.mark.parametrize("result", [[[3.0, 1.0]], [3.0, 1.0], [[1.5e308, 0.5e308]]], ids=str)
def test_a_weights_function_is_broadcast(result):
    params = {"n_neighbors": 2, "weights": lambda distances: np.array(result)}
    X = [[0], [1]]
    y = [0, 4]
    queries = [[0.1], [0.9], [2]]
    assert_allclose(KNeighborsRegressor(**params).fit(X, y).predict(queries), [1, 3, 3])
    shares = KNeighborsClassifier(**params).fit(X, y).predict_proba(queries)
    assert_allclose(shares[:, 1], [0.25, 0.75, 0.75])


@pytest.mark.parametrize("weights", ["uniform", "distance", np.reciprocal])
@pytest.mark.parametrize(
    ("gap", "targets", "mean"),
    [
        (1, [1.7e308, 1.7e308], 1.7e308),
        (1e-90, [1.5e308, -0.5e308], 0.5e308),
        (1e90, [1e-300, 3e-300], 2e-300),
        (1, [1, -1], 0),
    ],
)
def test_a_mean_neither_overflows_nor_underflows(weights, gap, targets, mean):
    model = KNeighborsRegressor(2, weights=weights).fit([[-gap], [gap]], targets)
    assert_allclose(model.predict([[0]]), [mean], rtol=1e-15)


def test_inner_product_takes_the_largest_products():
    X = [[1, 0], [5, 0], [0, 2], [5, 0]]
    y = [10, 20, 30, 40]
    model = KNeighborsRegressor(2, metric="inner_product").fit(X, y)
    assert_array_equal(model.kneighbors([[2, 1]], 4), [[[-10, -10, -2, -2]], [[1, 3, 0, 2]]])
    assert model.predict([[2, 1]]) == 30
    within = NearestNeighbors(metric="inner_product", radius=-3).fit(X).radius_neighbors([[2, 1]])
    assert within[1][0].tolist() == [1, 3]


def test_inner_product_refuses_distance_weights():
    X = np.eye(6)
    y = np.arange(6) % 2
    params = {"metric": "inner_product"}
    for call in (
        lambda: KNeighborsClassifier(weights="distance", **params).fit(X, y),
        lambda: KNeighborsRegressor(**params).fit(X, y).set_params(weights="distance").predict(X),
        lambda: KNeighborsClassifierCV(weights=["uniform", "distance"], **params).fit(X, y),
    ):
        with pytest.raises(ValueError, match="may be negative"):
            call()
