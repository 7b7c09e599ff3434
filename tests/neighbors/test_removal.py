"""A removed row is in no answer, and in no file or pickle."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier

import fastml
from fastml import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

REMOVED = [0, 17, 39]
IS_KEPT = ~np.isin(np.arange(40), REMOVED)
MODELS = [
    NearestNeighbors(),
    fastml.KNeighborsTransformer(),
    fastml.RadiusNeighborsTransformer(),
    KNeighborsClassifier(class_weight={"secret": 2}),
    KNeighborsRegressor(),
    fastml.RadiusNeighborsClassifier(9),
    fastml.RadiusNeighborsRegressor(9),
    fastml.KNeighborsClassifierCV([3]),
    fastml.KNeighborsRegressorCV([3]),
]


def stored_forms(model, tmp_path):
    """Give the bytes of a model's file and of its pickle, each with the model loaded from it."""
    path = tmp_path / "model"
    fastml.save(model, path)
    pickled = pickle.dumps(model)
    return [(path.read_bytes(), fastml.load(path)), (pickled, pickle.loads(pickled))]


def count_found(values, stored):
    return sum(value.tobytes() in stored for value in np.ravel(values))


def answer(model, queries):
    if hasattr(model, "predict"):
        return getattr(model, "predict_proba", model.predict)(queries)
    graph = getattr(model, "kneighbors_graph", None) or model.radius_neighbors_graph
    return graph(queries, mode="distance").toarray()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_no_value_label_or_weight_of_a_removed_row_is_stored(model, form, rng, tmp_path):
    X = rng.normal(size=(40, 3))
    targets = rng.normal(size=40)
    weights = rng.random(40) + 0.1
    labels = np.where(IS_KEPT, np.array(["public", "zebra"])[np.arange(40) % 2], "secret")
    y = labels if is_classifier(model) else targets
    model = clone(model)
    if "CV" in type(model).__name__:
        model.fit(form(X), y)
    elif hasattr(model, "predict"):
        model.fit(form(X[:35]), y[:35], weights[:35])
        model.partial_fit(form(X[35:]), y[35:], sample_weight=weights[35:])
    else:
        model.fit(form(X[:35])).partial_fit(form(X[35:]))

    def has_label(stored):
        return "secret".encode("utf-32-le") in stored

    for stored, _ in stored_forms(model, tmp_path):  # this search can find what is there
        assert count_found(X[REMOVED], stored) == 9
        assert has_label(stored) == is_classifier(model)
    model.remove(REMOVED)
    for stored, loaded in stored_forms(model, tmp_path):
        assert count_found([*X[REMOVED].ravel(), *targets[REMOVED], *weights[REMOVED]], stored) == 0
        assert not has_label(stored)
        assert count_found(X[IS_KEPT], stored) == 37 * 3
        for queries in (X + 0.1, None):
            assert_array_equal(answer(loaded, queries), answer(model, queries))


@pytest.mark.parametrize("as_graph", [False, True])
def test_no_distance_to_a_removed_row_is_stored(as_graph, rng, tmp_path):
    X = rng.normal(size=(40, 3))
    distances = cdist(X, X)
    given = sparse.csr_array(distances + np.eye(40) * 1e-9) if as_graph else distances
    model = KNeighborsRegressor(metric="precomputed").fit(given, X[:, 0]).remove(REMOVED)
    expected = KNeighborsRegressor().fit(X[IS_KEPT], X[IS_KEPT, 0]).predict(None)
    for stored, loaded in stored_forms(model, tmp_path):
        assert count_found(distances[REMOVED][:, IS_KEPT], stored) == 0
        assert count_found(distances[1, 2], stored) == 1
        assert_allclose(loaded.predict(None)[IS_KEPT], expected)


def test_saving_changes_neither_the_model_nor_borrowed_rows(rng, tmp_path):
    X = rng.normal(size=(40, 3))
    original = X.copy()
    stored_forms(NearestNeighbors(copy=False).fit(X).remove(REMOVED), tmp_path)
    assert_array_equal(X, original)


def test_a_removed_row_has_no_neighbours_and_the_others_keep_their_numbers(rng):
    X = rng.normal(size=(40, 2))
    model = NearestNeighbors(n_neighbors=3).fit(X).remove(REMOVED)
    refit = clone(model).fit(X[IS_KEPT])
    numbers = np.flatnonzero(IS_KEPT)

    distances, indices = model.kneighbors()
    assert_array_equal(distances[IS_KEPT], refit.kneighbors()[0])
    assert_array_equal(indices[IS_KEPT], numbers[refit.kneighbors()[1]])
    assert (distances[REMOVED] == np.inf).all()
    assert (indices[REMOVED] == -1).all()
    assert [len(rows) for rows in model.radius_neighbors(radius=99)[1]] == list(36 * IS_KEPT)
    with pytest.raises(ValueError, match="rows were removed"):
        NearestNeighbors().fit(model)


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("metric", ["minkowski", "inner_product"])
@pytest.mark.parametrize("make_graph", [fastml.kneighbors_graph, fastml.radius_neighbors_graph])
def test_a_graph_has_no_edge_at_a_removed_row(make_graph, metric, include_self, rng):
    X = rng.normal(size=(40, 2))
    model = NearestNeighbors(metric=metric).fit(X).remove(REMOVED)
    options = {"metric": metric, "include_self": include_self}
    expected = np.zeros((40, 40))
    expected[np.ix_(IS_KEPT, IS_KEPT)] = make_graph(X[IS_KEPT], 2, **options).toarray()
    assert_array_equal(make_graph(model, 2, **options).toarray(), expected)


@pytest.mark.parametrize("model", [KNeighborsClassifier(), fastml.RadiusNeighborsClassifier(9)])
def test_leave_one_out_predicts_nothing_for_a_removed_row(model, rng):
    X = rng.integers(4, size=(40, 2))
    y = rng.integers(3, size=(40, 2))
    refit = clone(model).fit(X[IS_KEPT], y[IS_KEPT])
    model = clone(model).fit(X, y).remove(REMOVED)

    predictions = model.predict(None)
    assert_array_equal(predictions.mask.all(axis=1), ~IS_KEPT)
    assert_array_equal(predictions.data[IS_KEPT], refit.predict(None))
    probabilities = np.array(model.predict_proba(None))
    assert np.isnan(probabilities[:, REMOVED]).all()
    assert_allclose(probabilities[:, IS_KEPT], refit.predict_proba(None))
    with pytest.raises(ValueError, match="no prediction to score"):
        model.score(None, y)


def test_a_class_goes_with_its_last_row_but_a_declared_one_stays():
    model = KNeighborsClassifier(1).partial_fit([[0], [1], [2], [3]], list("bccd"), classes=["a"])
    assert model.remove([0, 1]).classes_.tolist() == ["a", "c", "d"]
    assert model.predict([[0], [3]]).tolist() == ["c", "d"]


def test_a_model_with_every_row_removed_can_be_stored_and_refilled(tmp_path):
    model = KNeighborsClassifier(1, class_weight="balanced").fit([[0], [1]], ["a", "b"], [1, 2])
    for _, loaded in stored_forms(model.remove([0, 1]), tmp_path):
        assert loaded.classes_.size == 0
        loaded.partial_fit([[5], [9]], ["d", "c"])
        assert loaded.predict([[0], [9]]).tolist() == ["d", "c"]
        assert loaded.kneighbors([[0]], return_distance=False) == 2
