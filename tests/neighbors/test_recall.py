"""Search with a recall, judged by the true neighbours."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import fastml
from fastml.kernels import Index
from tests.datasets import HARD
from tests.processes import run_code

N_ROWS, N_FEATURES, N_TOPICS = 12_000, 50, 8
METRICS = ["euclidean", "sqeuclidean", "cosine", "inner_product"]


def embeddings(n_rows, seed):
    """Give rows that lie near a subspace, in overlapping topics, and the topic of each."""
    world = np.random.default_rng(0)
    centres = world.normal(size=(N_TOPICS, 12))
    axes = world.normal(size=(12, N_FEATURES))
    rng = np.random.default_rng([1, seed])
    topics = rng.integers(N_TOPICS, size=n_rows)
    latent = centres[topics] + rng.normal(size=(n_rows, 12))
    return (latent @ axes + rng.normal(size=(n_rows, N_FEATURES))).astype(np.float32), topics


X, TOPICS = embeddings(N_ROWS, 0)
QUERIES, QUERY_TOPICS = embeddings(600, 1)


def all_distances(queries, rows, metric="euclidean"):
    queries, rows = queries.astype(float), rows.astype(float)
    products = queries @ rows.T
    if metric == "inner_product":
        return -products
    query_squares, row_squares = (queries**2).sum(axis=1)[:, None], (rows**2).sum(axis=1)
    if metric == "cosine":
        return 1 - products / np.sqrt(query_squares * row_squares)
    squares = np.maximum(query_squares + row_squares - 2 * products, 0)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def recall_of(indices, distances, allowed=True):
    """Give the share of the listed rows that are allowed and among the true k nearest."""
    distances = np.where(allowed, distances, np.inf)
    k = indices.shape[1]
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    found = np.take_along_axis(distances, indices, axis=1)
    assert np.isfinite(found).all()
    return np.mean(found <= kth)


@cache
def shared_index(metric="euclidean", recall=0.9):
    return Index(X, metric, recall=recall)


def assert_same(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[0], expected[0])


@pytest.mark.parametrize("metric", METRICS)
def test_the_recall_is_reached_for_any_k_with_exact_distances(metric):
    index = shared_index(metric)
    distances = all_distances(QUERIES, X, metric)
    for k in (1, 3, 10, 50, 700):
        found = index.kneighbors(QUERIES, k)
        recall = recall_of(found.indices, distances)
        assert recall >= 0.9
        expected = np.take_along_axis(distances, found.indices, axis=1)
        assert_allclose(found.distances, expected, rtol=1e-9, atol=1e-12)
        assert (np.diff(found.distances, axis=1) >= 0).all()
        if k == 10:
            assert recall < 0.97, "the search is hardly approximate"
            assert recall == pytest.approx(index.recall_, abs=0.025)


@pytest.mark.parametrize("recall", [0.7, 0.98])
def test_other_recalls_are_reached(recall):
    index = shared_index(recall=recall)
    assert recall <= index.recall_ < 1
    assert recall_of(index.kneighbors(QUERIES, 10).indices, all_distances(QUERIES, X)) >= recall


def test_queries_of_a_topic_that_the_rows_lack_lose_at_most_five_points():
    rows = embeddings(14_000, 2)
    rows = rows[0][rows[1] > 1]
    queries = QUERIES[QUERY_TOPICS <= 1]
    index = Index(rows, recall=0.95)
    assert index.recall_ < 1
    assert recall_of(index.kneighbors(queries, 10).indices, all_distances(queries, rows)) >= 0.9


def test_repeated_rows_do_not_mislead_the_calibration():
    noise = np.random.default_rng(0).normal(scale=1e-3, size=X.shape)
    rows = np.repeat(X[: N_ROWS // 4], 4, axis=0) + noise
    index = Index(rows, recall=0.95)
    distances = all_distances(QUERIES, rows)
    for k in (1, 2, 10):
        assert recall_of(index.kneighbors(QUERIES, k).indices, distances) >= 0.9


def test_an_answer_depends_on_neither_the_batch_nor_the_threads_nor_earlier_calls():
    expected = shared_index().kneighbors(QUERIES, 10)
    index = Index(X, recall=0.9, n_jobs=1)
    index.kneighbors(QUERIES[:1], 7)
    index.kneighbors(QUERIES[:1], 10, allowed=TOPICS > 0)
    index.kneighbors(QUERIES, 2000)
    for size in (1, 5, 130):
        batches = np.split(QUERIES, range(size, len(QUERIES), size))
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda batch: index.kneighbors(batch, 10), batches))
        assert_same([np.vstack(arrays) for arrays in zip(*parts, strict=True)], expected)
    assert_same(index.prepare().kneighbors(csr_array(QUERIES), 10), expected)
    assert_same(index.kneighbors(QUERIES.astype(float), 10), expected)


@pytest.mark.parametrize("share", [0.9, 0.5, 0.3, 0.05, 0.001])
@pytest.mark.parametrize("kind", ["random", "by position"])
def test_the_recall_holds_under_a_mask(kind, share):
    keys = np.random.default_rng(0).random(N_ROWS) if kind == "random" else X[:, 0]
    allowed = keys <= np.quantile(keys, share)
    found = shared_index().kneighbors(QUERIES, 10, allowed=allowed)
    assert recall_of(found.indices, all_distances(QUERIES, X), allowed) >= 0.9
    alone = shared_index().kneighbors(QUERIES[:1], 10, allowed=allowed)
    assert_array_equal(alone.indices, found.indices[:1])


def reloaded_copies(model, folder):
    fastml.save(model, folder / "model")
    yield pickle.loads(pickle.dumps(model))
    yield fastml.load(folder / "model")
    yield fastml.load(folder / "model", mmap=True)


def test_an_index_keeps_its_recall_and_its_answers_through_updates_and_saving(tmp_path):
    rows = embeddings(60_000, 3)[0]
    queries = embeddings(2000, 4)[0]  # enough to tell the recall to within about 0.003
    exact = Index(rows)
    is_left = np.arange(len(rows)) < 48_000

    def check():
        found = index.kneighbors(queries, 10)
        truth = exact.kneighbors(queries, 10, allowed=is_left)
        assert is_left[found.indices].all()
        assert 0.9 <= np.mean(found.distances <= truth.distances[:, -1:]) < 1
        for copy in reloaded_copies(index, tmp_path):
            for i in range(2):  # the first builds the searchers, and the second finds them built
                alone = copy.kneighbors(queries[i : i + 1], 10)
                assert_same(alone, [array[i : i + 1] for array in found])
            assert_same(copy.kneighbors(queries, 10), found)
            assert copy.recall_ == index.recall_

    index = pickle.loads(pickle.dumps(Index(recall=0.9)))
    index.add(rows[:100]).add(rows[100:48_000])
    check()
    index.add(rows[48_000:59_900]).add(rows[59_900:])  # a segment with cells, and one without
    is_left[:] = True
    check()
    for removed in (np.arange(0, 60_000, 7), np.flatnonzero(rows[:, 0] > 0)):
        index.remove(removed[is_left[removed]])
        is_left[removed] = False
        check()


def test_an_estimator_keeps_its_answers_through_updates_and_saving(tmp_path):
    model = fastml.KNeighborsClassifier(10, recall=0.9, metric="cosine").fit(X, TOPICS)
    model.partial_fit(QUERIES[300:], QUERY_TOPICS[300:]).remove(np.arange(0, N_ROWS, 3))
    found = model.kneighbors(QUERIES[:300])
    assert "cells" in model.describe_search()
    is_left = np.ones(N_ROWS + 300, bool)
    is_left[:N_ROWS:3] = False
    distances = all_distances(QUERIES[:300], np.vstack([X, QUERIES[300:]]), "cosine")
    assert 0.9 <= recall_of(found[1], distances, is_left) < 1
    for copy in reloaded_copies(model, tmp_path):
        assert_same(copy.kneighbors(QUERIES[:300]), found)
        assert_array_equal(copy.predict(QUERIES), model.predict(QUERIES))
        assert copy.recall_ == model.recall_


def test_every_estimator_searches_as_the_index_does():
    expected = shared_index().kneighbors(QUERIES, 10)
    assert_same(fastml.NearestNeighbors(recall=0.9).fit(X).kneighbors(QUERIES, 10), expected)
    regressor = fastml.KNeighborsRegressor(10, recall=0.9, distance_ties="first").fit(X, X[:, 0])
    assert_allclose(regressor.predict(QUERIES), X[expected.indices, 0].mean(axis=1), atol=1e-5)
    assert regressor.recall_ == shared_index().recall_


def test_the_graph_of_the_training_rows_reaches_the_recall():
    transformer = fastml.KNeighborsTransformer(n_neighbors=14, recall=0.9)
    indices = transformer.fit_transform(X).indices.reshape(N_ROWS, 15)
    assert_array_equal(indices[:, 0], np.arange(N_ROWS))
    distances = all_distances(X[:600], X)
    np.fill_diagonal(distances, np.inf)
    assert 0.9 <= recall_of(indices[:600, 1:], distances) < 1
    assert_array_equal(transformer.kneighbors(return_distance=False), indices[:, 1:])


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        pytest.param(X[:2000], "euclidean", id="few rows"),
        pytest.param(X[:, :8], "euclidean", id="few columns"),
        pytest.param(X, "correlation", id="another metric"),
        pytest.param(csr_array(X), "cosine", id="sparse"),
        pytest.param(np.random.default_rng(0).normal(size=(6000, 100)), "euclidean", id="noise"),
    ],
)
def test_the_search_is_exact_where_approximating_would_not_pay(rows, metric):
    index = Index(rows, metric, recall=0.95)
    assert index.recall_ == 1
    queries = rows[:3] * 0.9
    assert_same(index.kneighbors(queries, 10), Index(rows, metric).kneighbors(queries, 10))


def test_a_radius_search_stays_exact():
    distances = all_distances(QUERIES[:20], X)
    radius = np.quantile(distances, 0.01)
    found = shared_index().radius_neighbors(QUERIES[:20], radius)
    for indices, row in zip(found.indices, distances, strict=True):
        assert_array_equal(np.sort(indices), np.flatnonzero(row <= radius))


@pytest.mark.parametrize("name", HARD)
def test_hard_data_keeps_the_recall(name):
    metric = METRICS[list(HARD).index(name) % len(METRICS)]
    values = HARD[name](np.random.default_rng(0), 4200, 130)
    rows, queries = values[:-40], values[-40:]
    found = Index(rows, metric, recall=0.9).kneighbors(queries, 8)
    exact = Index(rows, metric).kneighbors(queries, 8)
    assert np.mean(found.distances <= exact.distances[:, -1:]) >= 0.85


@pytest.mark.parametrize("metric", METRICS)
def test_extreme_queries_get_full_lists(metric):
    queries = QUERIES[:4].astype(float) * np.array([[0], [1e-320], [1e60], [1e300]])
    found = shared_index(metric).kneighbors(queries, 5)
    for query, indices, distances in zip(queries, *found[::-1], strict=True):
        assert len(set(indices)) == 5
        exact = fastml.kernels.kneighbors(X[indices], [query], 5, metric=metric)
        assert_array_equal(distances, exact.distances[0])


@pytest.mark.parametrize("n_queries", [1, 2])
def test_a_list_that_distances_of_nan_leave_short_is_refused(n_queries):
    rows = X.copy()
    index = Index(rows, "inner_product", recall=0.9, copy=False)
    rows[:] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        index.kneighbors(QUERIES[:n_queries], 10)


@pytest.mark.parametrize("recall", [0, -0.5, 95, np.nan, "high", True])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(ValueError, match="recall"):
        Index(X[:9], recall=recall)
    with pytest.raises(ValueError, match="recall"):
        fastml.NearestNeighbors(recall=recall).fit(X[:9])


def test_a_recall_of_one_is_exact():
    assert Index(X, recall=1).recall_ == 1


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("centres", lambda centres: centres[:, 1:]),
        ("centres", lambda centres: centres * np.nan),
        ("sizes", lambda sizes: sizes[1:]),
        ("sizes", lambda sizes: -sizes),
        ("origin", lambda origin: origin[1:]),
        ("limits", lambda limits: limits[1:]),
    ],
)
def test_damaged_cells_are_refused(field, damage):
    state = shared_index().__getstate__()
    (cells,) = state["cells"]["cells"]
    cells[field] = damage(cells[field])
    with pytest.raises(ValueError, match="inconsistent"):
        Index().__setstate__(state)


@pytest.mark.slow
def test_a_saved_index_answers_alike_with_other_vectors_and_byte_arithmetic(tmp_path):
    rows = np.hstack([X, X[:, ::-1], -X])  # more than one block of 16-bit totals
    queries = np.hstack([QUERIES, QUERIES[:, ::-1], -QUERIES])
    index = Index(rows, "cosine", recall=0.9)
    assert index.recall_ < 1
    fastml.save(index, tmp_path / "index")
    np.savez(tmp_path / "lists.npz", queries=queries, indices=index.kneighbors(queries, 10).indices)
    code = f"""
        import fastml, numpy as np
        lists = np.load({str(tmp_path / "lists.npz")!r})
        found = fastml.load({str(tmp_path / "index")!r}).kneighbors(lists["queries"], 10)
        assert np.array_equal(found.indices, lists["indices"])
    """
    run_code(code, FASTML_VECTOR_BITS="128", _FASTML_TWIN="pairs")
