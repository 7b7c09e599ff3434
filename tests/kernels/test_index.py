import pickle
import re
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import fastml
from fastml.kernels import Index, kneighbors
from fastml.kernels._neighbors import segment_list
from tests import naive
from tests.processes import ROOT, run_code


def check_lists(found, distances, radius):
    for row, near, indices in zip(distances, *found, strict=True):
        assert_array_equal(indices, np.argsort(row, kind="stable")[: (row <= radius).sum()])
        assert_array_equal(near, row[indices])


@pytest.mark.parametrize("segment_size", [2**31 - 1, 700, 3])
@pytest.mark.parametrize(("metric", "radius"), [("minkowski", 3), ("inner_product", -12)])
def test_an_index_of_any_number_of_segments(metric, radius, segment_size, rng, monkeypatch):
    monkeypatch.setattr(segment_list, "MAX_ROWS", segment_size)
    rows = rng.integers(-3, 4, size=(min(1500, 40 * segment_size), 4)).astype(np.int8)
    index = Index(rows, metric)
    for queries in (rows[:50] + 1, None):
        points = rows if queries is None else queries
        distances = -1.0 * points @ rows.T
        if metric == "minkowski":
            distances = naive.minkowski(points, rows)
        if queries is None:
            np.fill_diagonal(distances, np.inf)
        for k in (5, 100):
            assert_array_equal(index.kneighbors(queries, k), naive.nearest(distances, k))
        check_lists(index.radius_neighbors(queries, radius), distances, radius)
        index.prepare()


def test_a_pickled_index_holds_only_its_rows(rng):
    rows = rng.random((3000, 30), np.float32)
    index = Index(rows, p=1).prepare()
    pickled = pickle.dumps(index)
    assert len(pickled) < rows.nbytes + 1000
    assert_array_equal(pickle.loads(pickled).kneighbors(rows[:9], 3), index.kneighbors(rows[:9], 3))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_removed_rows_are_neither_counted_nor_pickled(form, rng):
    rows = rng.random((60, 3))
    removed = [0, 7, 59]
    kept = np.delete(np.arange(60), removed)
    index = Index(form(rows[:50])).add(form(rows[50:])).remove(removed)
    pickled = pickle.dumps(index)
    assert not any(value.tobytes() in pickled for value in rows[removed].ravel())
    assert all(value.tobytes() in pickled for value in rows[kept].ravel())

    distances = fastml.minkowski_distances(rows)
    distances[removed] = distances[:, removed] = np.inf
    np.fill_diagonal(distances, np.inf)
    expected_distances, expected_indices = naive.nearest(distances, 4)
    expected_indices[removed] = -1
    for each in index, pickle.loads(pickled):
        assert len(each) == 57
        assert_array_equal(each.kneighbors(None, 4), (expected_distances, expected_indices))
        check_lists(each.radius_neighbors(None, 0.4), distances, 0.4)
        assert each.add([[9, 9, 9]]).kneighbors([[9, 9, 9]], 1).indices == 60


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_an_index_with_no_rows_left_can_be_pickled(form):
    index = pickle.loads(pickle.dumps(Index(form([[1.0], [2.0]])).remove([0, 1])))
    assert len(index) == 0
    assert index.add([[5]]).kneighbors([[0]], 1).indices == 2


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize(
    "large",
    [
        np.array([[1, 2**63 + 1]], np.uint64),
        np.array([[1, -(2**53) - 1]]),
        np.array([[1, 2**63 + 1]], object),
        [[-1, 2**63 + 1]],
        csr_array(np.array([[1, 2**53 + 1]])),
        pd.DataFrame({"a": [0.5], "b": [2**53 + 1]}),
    ],
    ids=["uint64", "int64", "object", "list", "sparse", "frame"],
)
def test_integers_that_float64_would_merge_are_refused(large, metric):
    small = [[0, 1]]
    for call in (
        lambda: Index(large, metric),
        lambda: Index(small, metric).add(large),
        lambda: Index(small, metric).kneighbors(large, 1),
        lambda: Index(small, metric).radius_neighbors(large, 1),
        lambda: kneighbors(large, small, 1, metric=metric),
        lambda: kneighbors(small, large, 1, metric=metric),
    ):
        with pytest.raises(ValueError, match=r"Column (1|'b') holds integers.*np\.unpackbits"):
            call()


def test_hamming_takes_every_value_that_float64_holds():
    for rows in np.array([[2**53], [2**53 - 1]]), [[1e300], [2e300]]:
        assert kneighbors(rows, rows[:1], 2, metric="hamming").distances.tolist() == [[0, 1]]


def test_the_manual_lists_the_metrics_that_an_index_takes():
    with pytest.raises(ValueError, match="metric must be one of") as refusal:
        Index([[0]], "?")
    manual = (ROOT / "docs/backend.md").read_text("utf-8")
    first_cells = re.findall(r'^\| (`".*?) \|', manual, re.MULTILINE)
    documented = re.findall(r'"(\w+)"', " ".join(first_cells))
    assert documented == re.findall(r"'(\w+)'", str(refusal.value))


def test_an_index_loads_no_scikit_learn():
    code = """
        import sys
        from fastml.kernels import Index
        print(Index([[0], [3]]).kneighbors([[2]], 1).indices, "sklearn" in sys.modules)
    """
    assert run_code(code) == "[[1]] False\n"


def peak_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i1"])
def test_rows_are_searched_without_a_copy(dtype, rng):
    rows = rng.integers(
        100, size=(24_000_000 // 64 // np.dtype(dtype).itemsize, 64), dtype="u1"
    ).astype(dtype)
    rows.flags.writeable = False
    expected = naive.nearest(naive.minkowski(rows[:2], rows[:500]), 3)
    assert_array_equal(kneighbors(rows[:500], rows[:2], 3), expected)
    assert peak_bytes(lambda: kneighbors(rows, rows[:1], 3)) < rows.nbytes / 20
    assert peak_bytes(lambda: kneighbors(rows, rows[:60], 3, n_jobs=1)) < rows.nbytes / 2
    assert peak_bytes(lambda: Index(rows, copy=False)) < rows.nbytes / 10
    assert peak_bytes(lambda: fastml.NearestNeighbors(copy=False).fit(rows)) < rows.nbytes / 10
    assert 1 <= peak_bytes(lambda: fastml.NearestNeighbors().fit(rows)) / rows.nbytes < 1.1


def test_every_half_float_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    for width in (1, 9):
        rows = np.repeat(values[:, None], width, axis=1)
        distances, indices = kneighbors(rows, np.eye(1, width), len(rows), metric="inner_product")
        assert_array_equal(-distances[0], values[indices[0]])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("metric", "p"), [("minkowski", p) for p in (1, 2, np.inf)] + [("cosine", 2)]
)
@pytest.mark.parametrize(("n_features", "n_queries"), [(2, 1), (2, 9000), (40, 300), (40, None)])
def test_a_search_notices_rows_that_are_not_finite(n_features, n_queries, metric, p, value, rng):
    rows = rng.random((12000, n_features)).astype(np.float16)
    queries = None if n_queries is None else rows[:n_queries].copy()
    rows[11001, 1] = value
    with pytest.raises(ValueError, match="at row 11001, column 1"):
        kneighbors(rows, queries, 3, metric=metric, p=p)


def test_a_borrowed_array_that_is_overwritten_with_nan_is_refused(rng):
    rows = rng.random((5000, 30))
    model = (
        fastml.KNeighborsRegressor(metric="inner_product", copy=False)
        .fit(rows, rows[:, 0])
        .prepare()
    )
    queries = rows[:200].copy()
    rows[:] = np.nan
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.predict(queries)


@pytest.mark.skipif(sys.platform != "linux", reason="caps private memory with RLIMIT_DATA")
@pytest.mark.slow
def test_a_mapped_model_larger_than_the_memory_left(tmp_path, rng):
    rows = rng.random((300_000, 200), np.float32)
    fastml.save(fastml.NearestNeighbors(n_neighbors=1, copy=False).fit(rows), tmp_path / "model")
    np.save(tmp_path / "queries.npy", rows[::2000])
    code = """
        import resource
        import numpy as np, pytest, fastml

        queries = np.load("queries.npy")
        for _ in range(2):  # compile, and start the threads
            fastml.load("model", mmap=True).kneighbors(queries)
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + 55_000_000,) * 2)
        with pytest.raises(MemoryError):
            fastml.load("model")
        model = fastml.load("model", mmap=True)
        for some in (queries[:1], *[queries] * 3):  # there is no room for codes either
            assert (model.kneighbors(some)[1][:, 0] == 2000 * np.arange(len(some))).all()
    """
    run_code(code, cwd=tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index([[0]], "canberra"), "inner_product"),
        (lambda: Index([[0]], p=0), "p must be"),
        (lambda: Index([[0], [np.nan]], copy=False), "NaN at row 1"),
        (lambda: Index(np.full((1, 1), 1e200, "g") ** 2), "infinity at row 0"),
        (lambda: Index(np.empty((2, 0))), "one column"),
        (lambda: Index(np.empty((0, 2))).add([[0]]), "2 columns, but the new X has 1"),
        (lambda: Index(np.empty((0, 2))).kneighbors([[0]], 1), "2 columns, but queries has 1"),
        (lambda: Index(metric="haversine").add([[0]]), "2 dimensions"),
        (lambda: Index(metric="?"), "metric must be"),
        (lambda: Index().remove(0), "No rows have been added"),
        (lambda: Index().radius_neighbors([[0]], -1), "not negative"),
        (lambda: Index([[0], [1]]).remove(0).kneighbors([[0]], 1, allowed=[True]), r"\(2,\)"),
        (lambda: Index([[0]]).kneighbors([[0, 0]], 1), "1 columns, but queries has 2"),
        (lambda: Index([[0]]).kneighbors([[0]], 0), "k must be"),
        (lambda: kneighbors([[0]], [[0]], 2), "from 1 to 1"),
        (lambda: Index([[0]]).radius_neighbors([[0]], -1), "not negative, got -1"),
        (lambda: Index([[0]]).radius_neighbors([[0]], [1, 2]), r"1 queries.*shape \(2,\)"),
        (lambda: Index([[0]], "inner_product").radius_neighbors([[0]], np.nan), "radius"),
        (lambda: Index([[0]]).prepare(0), "k must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
