"""Votes within a radius, and the effect of sample_weight and class_weight on a vote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import fastml
from fastml import KNeighborsClassifier, KNeighborsRegressor
from tests import naive


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("n_outputs", [(), (2,)])
def test_the_radius_estimators_match_scikit_learn(weights, n_outputs, rng):
    X = rng.normal(size=(300, 2))
    y = rng.integers(3, size=(300, *n_outputs))
    queries = np.vstack([X[:9], 2 * rng.normal(size=(99, 2))])
    params = {"radius": 0.4, "weights": weights}
    ours, theirs = (
        m.RadiusNeighborsClassifier(**params, outlier_label="most_frequent").fit(X, y)
        for m in (fastml, neighbors)
    )
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert_array_equal(ours.predict(None), theirs.predict(None))
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert_allclose(
            *(
                m.RadiusNeighborsRegressor(**params).fit(X, y / 2).predict(queries)
                for m in (fastml, neighbors)
            )
        )
    with pytest.raises(ValueError, match="No neighbors found"):
        ours.set_params(outlier_label=None).predict(queries)


@pytest.mark.parametrize(
    ("label", "message"), [([1, 2], "length of outlier_label"), ([[1]], "scalar"), ("a", "dtype")]
)
def test_an_outlier_label_must_fit_the_classes(label, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastml.RadiusNeighborsClassifier(outlier_label=label).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 2: 0.5}])
@pytest.mark.parametrize("scale", [1, 1e307, 1e-310])
def test_sample_and_class_weights_scale_the_votes(weights, class_weight, scale, rng):
    X = rng.normal(size=(200, 3))
    queries = rng.normal(size=(50, 3))
    y = rng.integers(3, size=200)
    sample_weight = rng.integers(1, 9, size=200).astype(float)
    if class_weight == "balanced":
        factors = 1 / np.bincount(y, sample_weight)
    else:
        factors = [(class_weight or {}).get(label, 1) for label in range(3)]
    distances = naive.minkowski(queries, X)
    votes = sample_weight / (distances if weights == "distance" else 1)
    for name, size, is_near in (
        ("KNeighbors", 7, distances <= np.sort(distances)[:, 6:7]),
        ("RadiusNeighbors", 2.5, distances <= 2.5),
    ):
        model = getattr(fastml, f"{name}Classifier")(
            size, weights=weights, class_weight=class_weight
        )
        tallies = (votes * is_near) @ np.eye(3)[y] * factors
        assert_allclose(
            model.fit(X, y, scale * sample_weight).predict_proba(queries),
            tallies / tallies.sum(axis=1, keepdims=True),
        )
        model = getattr(fastml, f"{name}Regressor")(size, weights=weights).fit(
            X, y, scale * sample_weight
        )
        assert_allclose(
            model.predict(queries), (votes * is_near) @ y / (votes * is_near).sum(axis=1)
        )


def test_where_no_neighbour_has_weight_the_nearest_that_have_some_decide():
    X = np.arange(6)[:, None]
    y = np.arange(6)
    sample_weight = [0, 0, 0, 1, 3, 1]
    model = KNeighborsRegressor(2).fit(X, y, sample_weight)
    assert_array_equal(model.predict([[0], [2.6], [9]]), [3.75, 3, 4.25])
    assert_array_equal(model.predict(None), [3.75, 3.75, 3, 4, 4, 3.75])
    assert (
        KNeighborsClassifier(1, weights="distance")
        .fit(X, y, sample_weight)
        .predict_proba([[0]])[0, 3]
        == 1
    )


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [([{0: 1}] * 2, "an entry for each output"), ({1: 0}, "no row a usable")],
)
def test_unusable_class_weights_are_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(class_weight=class_weight).fit([[0], [1]], [0, 1], [0, 1])


def test_class_weights_for_labels_that_look_like_numbers():
    model = fastml.KNeighborsClassifier(2, class_weight={"7": 3}).fit([[0], [1]], ["007", "7"])
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="not in class_weight"):
        model.set_params(class_weight={7: 3}).fit([[0], [1]], ["007", "7"])
