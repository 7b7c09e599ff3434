"""Neighbour search beside its peers. Every timed answer is checked."""

from functools import lru_cache, partial

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn import neighbors

import fastml
from benchmarks.awkward import AWKWARD
from benchmarks.peers import APPROXIMATE, SEARCHES
from benchmarks.workloads import FIRST_CALL, WARM, gauss, labelled, uniform


def true_distances(rows, queries, p=2, metric="minkowski"):
    """Give the distances from as many of the first queries as can be checked quickly."""
    budget = 5e8 if p in (1, 2, np.inf) else 5e7
    some = queries[: max(int(min(budget / rows.size, 3e7 / len(rows))), 1)].astype(float)
    if metric == "inner_product":
        return -some @ rows.T
    return cdist(some, rows, "cosine") if metric == "cosine" else cdist(some, rows, metric, p=p)


@lru_cache(1)
def prepared(make, p, metric, size):
    rows, queries = make(size)
    return rows, queries, true_distances(rows, queries, p, metric)


def check(benchmark, library, indices, distances):
    """Count the rows that are truly farther than the k-th nearest; a tie is not wrong."""
    k = indices.shape[1]
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    found = np.take_along_axis(distances, indices[: len(distances)].astype(np.int64), axis=1)
    benchmark.extra_info["wrong"] = wrong = float(np.mean(found > kth + 1e-12 * np.abs(kth)))
    assert wrong == 0 or not library.startswith("fastml")


def races(workloads):
    pairs = [(name, lib) for name, w in workloads.items() for lib in (w.ours, *w.peers)]
    return pytest.mark.parametrize(("name", "library"), pairs)


@races(WARM)
def test_warm_search(name, library, race, benchmark, size):
    w = WARM[name]
    rows, queries, distances = prepared(w.make, w.p, w.metric, size)
    search = SEARCHES[library](rows, min(w.k, len(rows)), w.p, w.metric)
    batches = np.split(queries, len(queries)) if w.one_by_one else [queries]
    lists = race("warm", name, library, lambda: list(map(search, batches)), target=w.target)
    check(benchmark, library, np.vstack(lists), distances)
    if library in APPROXIMATE:  # its recall comes from all the queries
        exact = fastml.kernels.kneighbors(rows, queries, w.k).distances[:, -1:]
        found = np.linalg.norm(rows[lists[0]].astype(float) - queries[:, np.newaxis], axis=2)
        benchmark.extra_info["wrong"] = float(np.mean(found > exact * (1 + 1e-12)))


@races(FIRST_CALL)
def test_first_call(name, library, race, benchmark, size):
    w = FIRST_CALL[name]
    rows, queries, distances = prepared(w.make, w.p, w.metric, size)
    build = partial(SEARCHES[library], rows, w.k, w.p, w.metric)
    indices = race("first", name, library, lambda: build()(queries), target=w.target)
    check(benchmark, library, indices, distances)


@pytest.mark.parametrize("library", ["fastml", "PyNNDescent"])
@pytest.mark.parametrize(
    ("name", "source"), [("glosses", "glosses"), ("Fashion-MNIST", "fashion_mnist")]
)
def test_graph(name, source, library, race, benchmark, size):
    rows = labelled(source, size)[0]

    def graph(rows):
        if library == "fastml":
            transformer = fastml.KNeighborsTransformer(n_neighbors=15, mode="connectivity")
            return transformer.fit_transform(rows).indices.reshape(-1, 15)
        return (
            pytest.importorskip("pynndescent")
            .NNDescent(rows, n_neighbors=15, n_jobs=-1)
            .neighbor_graph[0]
        )

    graph(rows[:5000])  # which compiles
    indices = race(
        "first", f"15-neighbour graph of {name}", library, partial(graph, rows), target=1
    )
    some = np.arange(0, len(rows), len(rows) // 100)
    check(benchmark, library, indices[some], cdist(rows[some], rows))


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, library, race, size):
    w = AWKWARD[name]
    data, kind = w.make(size), (fastml if library == "fastml" else neighbors).NearestNeighbors
    lists = race("awkward", name, library, partial(w.run, kind, *data), target=w.target)
    if library == "fastml":
        distances = true_distances(data[0], data[-1][:20], metric=w.metric)
        for found, row in zip(lists, np.sort(np.nan_to_num(distances, nan=1)), strict=False):
            expected = row[row <= w.radius] if w.radius else row[:10]
            np.testing.assert_allclose(np.sort(found), expected, atol=1e-12)


@pytest.mark.parametrize("library", ["fastml tree", "pykdtree", "cKDTree"])
def test_building_a_tree(library, race, size):
    rows = uniform(10**6, 3, 1)(size)[0]
    search = race(
        "other",
        "build a tree, 1M x 3",
        library,
        lambda: SEARCHES[library](rows, 2, 2, "minkowski"),
        target=1,
    )
    assert search(rows[:5])[:, 0].tolist() == list(range(5))


def classifier(library):
    module = {
        "fastml": "fastml",
        "intelex": "sklearnex.neighbors",
        "scikit-learn": neighbors.__name__,
    }[library]
    return pytest.importorskip(module).KNeighborsClassifier


@pytest.mark.parametrize("library", ["fastml", "intelex"])
def test_fit_and_predict(library, race, size):
    (X, y, X_test, y_test), kind = labelled("fashion_mnist", size), classifier(library)
    labels = race(
        "other",
        "fit + predict all of Fashion-MNIST",
        library,
        lambda: kind().fit(X, y).predict(X_test),
        target=2.5,
    )
    assert np.mean(labels == y_test) > 0.65


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
def test_one_row_on_a_small_model(library, race, size):
    rows = gauss(1000, 10, 1)(size)[0]
    model = classifier(library)(5).fit(rows, rows[:, 0] > -9)
    name = "200 one-row predictions, 1,000 x 10"
    assert all(
        race(
            "other", name, library, lambda: [model.predict(rows[:1]) for _ in range(200)], target=5
        )
    )


@pytest.mark.parametrize(
    ("p", "library"), [(p, lib) for p in (1, 2, 3, np.inf) for lib in ("fastml", "SciPy")]
)
def test_distance_matrix(p, library, race, size):
    X, Y = gauss(2000, 64, 2000, float)(size)
    share = 0.1 if (p, library) == (3, "SciPy") else 1
    X = X[: int(len(X) * share)]
    compute = (
        fastml.minkowski_distances if library == "fastml" else partial(cdist, metric="minkowski")
    )
    matrix = race(
        "other",
        f"distances 2,000 x 2,000 x 64, p={p}",
        library,
        lambda: compute(X, Y, p=p),
        share,
        target=3,
    )
    np.testing.assert_allclose(matrix[0], np.linalg.norm(Y - X[0], p, axis=1))


@pytest.mark.parametrize("library", ["fastml", "cKDTree"])
def test_one_point_at_a_time(library, race, size):
    rows, queries = uniform(100_000, 3, 2000)(size)
    query = (
        cKDTree(rows).query
        if library == "cKDTree"
        else fastml.kernels.Index(rows).prepare().kneighbors
    )
    name = "2,000 single points among 100k x 3"
    found = race(
        "other", name, library, lambda: [query(q, 1) for q in queries[:, None]], target=0.6
    )
    assert np.ravel(found[0][1])[0] == cdist(queries[:1], rows).argmin()


@pytest.mark.parametrize("library", ["fastml prepared", "Faiss", "Faiss HNSW"])
def test_one_embedding_at_a_time(library, race, benchmark, size):
    rows, _, queries, _ = labelled("glosses", size)
    search, queries = SEARCHES[library](rows, 10, 2, "minkowski"), queries[:200]
    name = "glosses, 200 calls of one query"
    lists = race("warm", name, library, lambda: list(map(search, queries[:, None])))
    check(benchmark, library, np.vstack(lists), cdist(queries, rows))


@pytest.mark.parametrize("library", ["fastml", "Faiss"])
@pytest.mark.parametrize("share", [0.5, 0.999])
def test_a_new_mask_for_each_query(share, library, race, size):
    rows, _, queries, _ = labelled("glosses", size)
    masks = np.random.default_rng(0).random((20, len(rows))) < share
    if library == "fastml":
        index = fastml.kernels.Index(rows).prepare()
    else:
        faiss = pytest.importorskip("faiss")
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)

    def search(query, mask):
        if library == "fastml":
            return index.kneighbors(query, 10, allowed=mask)[1]
        selector = faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
        return index.search(query, 10, params=faiss.SearchParameters(sel=selector))[1]

    name = f"glosses, 20 single queries, each with a new mask of {share:.1%}"
    found = race("any", name, library, lambda: list(map(search, queries[:, None], masks)), target=3)
    assert masks[-1][found[-1]].all()
