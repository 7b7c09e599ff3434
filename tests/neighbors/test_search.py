"""Searches by k and by radius, and the kinds of input that they take."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors

from fastml import KNeighborsTransformer, NearestNeighbors
from tests import naive

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("rows", "query", "p", "indices", "distances"),
    [
        ([[1e9 + 3], [1e9 + 1]], [1e9], 2, [1], [1]),
        ([[90], [50], [40]], [0], 300, [2, 1], [40, 50]),
        ([[1, 1], [3, 0]], [0, 0], 0.5, [1], [3]),
        (np.uint8([[10]]), np.uint8([30]), 2, [0], [20]),
        ([[1], [-1]] * 30, [0], 2, [0, 1, 2], [1, 1, 1]),
        ([[0.1, 1e5], [0.3, 1e5]], [0.3, 1e5], 2, [1], [0]),
    ],
)
def test_inputs_that_other_libraries_get_wrong(algorithm, rows, query, p, indices, distances):
    found = NearestNeighbors(p=p, algorithm=algorithm).fit(rows).kneighbors([query], len(indices))
    assert_array_equal(found[1], [indices])
    assert_allclose(found[0], [distances], rtol=1e-15)


@pytest.mark.parametrize("n_queries", [1, 999, 1000])
def test_a_large_offset_in_float32(n_queries):
    search = NearestNeighbors(n_neighbors=1).fit(np.float32([[1e5 + 3] * 128, [1e5 + 1] * 128]))
    distances, indices = search.kneighbors(np.full((n_queries, 128), 1e5, np.float32))
    assert (indices == 1).all()
    assert (distances == np.sqrt(128)).all()


def test_leaving_out_a_row_among_its_copies():
    assert NearestNeighbors(n_neighbors=2).fit([[5]] * 3).kneighbors()[1].tolist() == [
        [1, 2],
        [0, 2],
        [0, 1],
    ]
    assert NearestNeighbors(n_neighbors=1).fit([[5]] * 4).kneighbors()[1].tolist() == [
        [1],
        [0],
        [0],
        [0],
    ]


def test_cosine_of_zero_and_parallel_rows():
    search = NearestNeighbors(metric="cosine").fit([[0, 0], [0.1, 0.7], [1, 2], [3, 6], [-2, 1]])
    distances, indices = search.kneighbors([[0, 0], [0.1, 0.7], [7, 14]])
    assert_array_equal(distances[0], 1)
    assert distances[1, 0] == 0
    assert_array_equal(indices[2], [2, 3, 1, 0, 4])
    assert_array_equal(distances[2, [0, 1, 3, 4]], [0, 0, 1, 1])


@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_threads_batches_algorithms_and_k_change_no_bit(p, rng):
    rows = rng.normal(size=(5000, 6)).round(1)
    queries = rng.normal(size=(700, 6)).round(1)
    expected = NearestNeighbors(p=p, algorithm="brute", n_jobs=1).fit(rows).kneighbors(queries, 20)
    for algorithm in ALGORITHMS:
        for n_jobs in (2, 3, None):
            search = NearestNeighbors(p=p, algorithm=algorithm, n_jobs=n_jobs).fit(rows)
            assert_array_equal(search.kneighbors(queries, 5), np.array(expected)[:, :, :5])
            assert_array_equal(search.kneighbors(queries[3:4], 20), np.array(expected)[:, 3:4])


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(
    "params",
    [
        *({"metric": name} for name in ("l1", "l2", "cityblock", "euclidean", "manhattan")),
        *({"metric": name} for name in ("chebyshev", "infinity", "cosine")),
        *({"p": p} for p in (1, 2, 3, np.inf)),
        {"metric_params": {"p": 3}},
        {"p": 3, "metric_params": {"w": [1, 0, 2.5, 4]}},
    ],
    ids=str,
)
def test_metrics_and_attributes_match_scikit_learn(params, rng):
    rows, queries = rng.normal(size=(2, 100, 4))
    ours, theirs = (
        kind(**params).fit(rows) for kind in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    assert ours.effective_metric_ == theirs.effective_metric_
    np.testing.assert_equal(ours.effective_metric_params_, theirs.effective_metric_params_)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("radius", [0, 1, 3, 6, np.inf])
def test_radius_queries(algorithm, radius, rng):
    rows = rng.integers(10, size=(700, 3))
    search = NearestNeighbors(radius=radius, algorithm=algorithm).fit(rows)
    for queries in (rng.integers(-5, 15, size=(40, 3)), None):
        matrix = naive.minkowski(rows if queries is None else queries, rows)
        if queries is None:
            np.fill_diagonal(matrix, np.nan)
        for row, distances, indices in zip(
            matrix, *search.radius_neighbors(queries, sort_results=True), strict=True
        ):
            assert_array_equal(indices, np.argsort(row, kind="stable")[: (row <= radius).sum()])
            assert_array_equal(distances, row[indices])


@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_match_scikit_learn(interface, mode, rng):
    rows = rng.normal(size=(60, 3))

    def graphs(search, transformer):
        search = search().fit(rows)
        yield search.kneighbors_graph(mode=mode)
        yield search.radius_neighbors_graph(rows[:9] + 0.1, mode=mode)
        yield transformer(mode=mode).fit_transform(rows)

    has_choice = "sparse_interface" in sklearn.get_config()
    with sklearn.config_context(**{"sparse_interface": interface} if has_choice else {}):
        theirs = graphs(neighbors.NearestNeighbors, neighbors.KNeighborsTransformer)
        for a, b in zip(graphs(NearestNeighbors, KNeighborsTransformer), theirs, strict=True):
            assert (type(a), a.nnz) == (type(b), b.nnz)
            assert_allclose(a.toarray(), b.toarray())


def read_only(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, t=t: X.astype(t) for t in (bool, "u1", "i8", "f2", "f4", ">f8", "g", object)),
        *(lambda X, f=f: f(dict(zip("abc", X.T, strict=True))) for f in FRAMES),
        np.asfortranarray,
        lambda X: np.repeat(X.astype(float), 2, axis=1)[:, ::2],
        np.ndarray.tolist,
        read_only,
    ],
)
def test_any_kind_of_input(convert, rng):
    rows = rng.integers(2, size=(30, 3))
    found = NearestNeighbors().fit(convert(rows)).kneighbors(convert(rows))
    assert_array_equal(found, naive.nearest(naive.minkowski(rows, rows), 5))


def test_memory_maps(tmp_path, rng):
    np.save(tmp_path / "rows.npy", rng.integers(9, size=(30, 3)).astype(float))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_array_equal(
        NearestNeighbors().fit(rows).kneighbors(rows), naive.nearest(naive.minkowski(rows, rows), 5)
    )


@pytest.mark.parametrize("frame", FRAMES)
def test_column_names_are_checked(frame):
    search = NearestNeighbors(n_neighbors=1).fit(frame({"a": [1.0], "b": [2.0]}))
    assert search.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        search.kneighbors(frame({"b": [1.0], "a": [2.0]}))


def test_the_model_keeps_its_own_copies(rng):
    rows = rng.normal(size=(30, 3))
    w = np.ones(3)
    search = NearestNeighbors(metric_params={"w": w}).fit(rows)
    queries = rows.copy()
    before = search.kneighbors(queries)
    rows[:] = 0
    w[:] = 5
    assert_array_equal(search.kneighbors(queries), before)
    assert_array_equal(pickle.loads(pickle.dumps(search)).kneighbors(queries), before)


def test_a_failed_fit_leaves_the_model_as_it_was():
    search = NearestNeighbors(n_neighbors=1).fit([[0], [4]])
    with pytest.raises(ValueError, match="NaN at row 0, column 2"):
        search.fit([[0, 1, np.nan]])
    assert search.kneighbors([[3]])[1] == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "hammer"}, "cosine"),
        ({"p": 0}, "'p' parameter"),
        ({"p": np.nan}, "'p' parameter"),
        ({"p": None}, "p must be"),
        ({"metric_params": {"w": [1, -1]}}, "not negative"),
        ({"metric_params": {"w": [1]}}, "shape"),
        ({"metric_params": {"V": 1}}, "takes only"),
        ({"metric": "cosine", "metric_params": {"w": [1, 1]}}, "no feature weights"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**params).fit(np.eye(2))


def test_bad_queries():
    search = NearestNeighbors(n_neighbors=1).fit(np.eye(2))
    for call, message in [
        (lambda: search.kneighbors([[0, 0], [0, np.nan]]), "NaN at row 1, column 1"),
        (lambda: search.kneighbors(np.array([[-np.inf, 0]])), "infinity at row 0, column 0"),
        (lambda: search.kneighbors(np.eye(3)), "3 features"),
        (lambda: search.kneighbors(np.eye(2), 3), "n_neighbors <= n_samples_fit"),
        (lambda: search.kneighbors(None, 2), "n_neighbors < n_samples_fit"),
        (lambda: search.kneighbors(sparse.eye_array(3)), "3 features"),
        (lambda: search.radius_neighbors(radius=np.nan), "radius"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    with pytest.raises(MemoryError, match="GB of memory"):
        search.fit(np.zeros((2_000_000, 1))).kneighbors(None, 1_999_999)
