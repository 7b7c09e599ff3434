"""Adding rows, and searching among some of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import fastml
from fastml import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastml.kernels import Index
from fastml.kernels._neighbors import segment_list
from tests import naive
from tests.datasets import HARD
from tests.neighbors.test_sparse import assert_same
from tests.screens import every_screen, search

CUTS = [1, 2, 400, 403, 420, 421, 500]


@pytest.mark.parametrize("metric", ["minkowski", "cosine", "mahalanobis"])
@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array])
def test_a_grown_model_answers_as_a_refit(metric, first, rng):
    X = rng.integers(3, size=(505, 6)) + 0.1 * (np.arange(505) > 410)[:, None]
    params = {
        "metric": metric,
        "metric_params": {"V": np.cov(X.T)} if metric == "mahalanobis" else None,
    }
    grown = NearestNeighbors(**params)
    pieces = np.split(X, CUTS)
    for piece, form in zip(
        pieces, [first, np.uint8, np.int8, sparse.coo_array, *[np.array] * 4], strict=True
    ):
        grown.partial_fit(form(piece))
    whole = NearestNeighbors(**params).fit(X)
    allowed = np.arange(505) > 410
    assert grown.n_samples_fit_ == 505
    for model in pickle.loads(pickle.dumps(grown)), grown:
        for queries, mask in (X[::5], None), (X[::5], allowed), (None, allowed):
            assert_same(
                model.kneighbors(queries, 9, allowed=mask),
                whole.kneighbors(queries, 9, allowed=mask),
            )
            assert_same(
                model.radius_neighbors(queries, 0.3, allowed=mask),
                whole.radius_neighbors(queries, 0.3, allowed=mask),
            )


@pytest.mark.parametrize("n_outputs", [(), (2,)])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsRegressor(weights="distance"),
        fastml.RadiusNeighborsClassifier(2),
    ],
    ids=str,
)
def test_targets_classes_and_weights_grow_too(model, n_outputs, rng):
    X = rng.normal(size=(505, 2))
    y = rng.integers(1, 4, size=(505, *n_outputs))
    y[450] = 0
    weights = np.where(np.arange(505) // 20 == 20, 3.0, 1)
    grown = clone(model)
    for rows in np.split(np.arange(505), CUTS):
        grown.partial_fit(
            X[rows], y[rows], sample_weight=None if weights[rows].max() == 1 else weights[rows]
        )
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    assert_array_equal(
        getattr(grown, method)(X), getattr(clone(model).fit(X, y, weights), method)(X)
    )


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        ([[np.nan]], ["c"], None, "NaN"),
        ([[1, 2]], ["c"], None, "2 features"),
        ([[1]], [7], None, "all be text"),
        ([[1]], [["c", "c"]], None, "y has shape"),
        ([[1]], ["c"], [-1], "not negative"),
    ],
)
def test_a_refused_batch_changes_nothing(X, y, weights, message):
    model = KNeighborsClassifier(1).partial_fit([[0], [5]], ["b", "d"], classes=["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y, ["e"], weights)
    assert model.classes_.tolist() == ["a", "b", "d"]
    assert model.partial_fit([[9]], ["a"]).predict([[1], [6], [9]]).tolist() == ["b", "d", "a"]


def test_adding_rows_copies_each_a_few_times_and_never_the_large_segment(rng, monkeypatch):
    grown = Index(rng.random((50_000, 2)))
    sizes = []
    part = segment_list.Segment
    monkeypatch.setattr(
        segment_list, "Segment", lambda rows, *rest: sizes.append(len(rows)) or part(rows, *rest)
    )
    for _ in range(500):
        grown.add(rng.random((2, 2)))
    assert len(grown) == 51_000
    assert max(sizes) <= 1000 < sum(sizes) < 15 * 1000


@pytest.mark.parametrize("kind", ["normal", "duplicates", "integers", "fill values"])
@pytest.mark.parametrize("p", [1, 2])
def test_every_screen_keeps_to_the_allowed_rows(kind, p, rng):
    rows = HARD[kind](rng, 1500, 64)
    allowed = np.flatnonzero(rng.random(1500) < 0.6).astype(np.int32)
    queries = np.vstack([rows[:20], rows[:20] + 1e30 * np.eye(20, 64)])
    distances, places = naive.nearest(fastml.minkowski_distances(queries, rows[allowed], p=p), 6)
    mask = np.isin(np.arange(1500), allowed)
    for searcher in every_screen(rows, p).values():
        assert_array_equal(
            search(searcher, queries, 6, allowed=mask)[:2], (distances, allowed[places])
        )


def test_a_mask_is_read_on_each_call_and_a_bad_one_is_refused():
    rows = Index(np.arange(5)[:, None])
    mask = np.array([False, True, False, True, True])
    assert rows.kneighbors([[0]], 2, allowed=mask).indices.tolist() == [[1, 3]]
    mask[1] = False
    assert rows.kneighbors([[0]], 2, allowed=mask).indices.tolist() == [[3, 4]]
    assert rows.radius_neighbors([[0]], 9, allowed=mask & False).indices[0].size == 0
    assert rows.kneighbors([[0]], 3, allowed=mask).indices.tolist() == [[3, 4]]
    model = fastml.NearestNeighbors().fit(np.arange(5)[:, None])
    for queries, k, why in ([[0]], 3, "but k is 3"), (None, 2, "and a row is not its own"):
        with pytest.raises(ValueError, match=f"Only 2 rows are allowed, {why}"):
            model.kneighbors(queries, k, allowed=mask)
    for wrong in (mask[1:], [0, 1, 0, 1, 1]):
        with pytest.raises(ValueError, match="boolean mask of shape"):
            rows.kneighbors([[0]], 1, allowed=wrong)
