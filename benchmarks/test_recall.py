"""Search with a recall. Each peer is tuned to the recall that fastml reaches."""

from functools import lru_cache, partial

import numpy as np
import pytest

import fastml
from benchmarks.measuring import memory, ratio_to
from benchmarks.recall import DATA_SETS, PEERS, K, our_search, recall_of, tuned
from fastml.kernels import Index, kneighbors

# The data, the recall to ask for, whether the queries come one at a time, and the target.
SEARCHES = {
    "glosses, 2,000 queries, recall 0.95": ("glosses", 0.95, False, 1.3),
    "glosses, 2,000 queries, recall 0.99": ("glosses", 0.99, False, 1.3),
    "glosses, 2,000 single queries, recall 0.95": ("glosses", 0.95, True, 1),
    "Fashion-MNIST, 2,000 queries, recall 0.95": ("Fashion-MNIST", 0.95, False, 1.3),
    "Fashion-MNIST, 2,000 queries, recall 0.99": ("Fashion-MNIST", 0.99, False, 1.3),
}
GRAPH_K = 15


@lru_cache(1)
def data(name, size):
    rows, queries = DATA_SETS[name](size)
    return rows, queries, kneighbors(rows, queries, K).indices


@lru_cache(len(PEERS))
def peer_index(library, name, size):
    return PEERS[library].build(data(name, size)[0])


@lru_cache(1)
def ours_with_its_recall(name, recall, size):
    rows, queries, truth = data(name, size)
    search = our_search(rows, recall)
    return search, recall_of(search(queries), truth)


@pytest.mark.parametrize("library", ["fastml", *PEERS])
@pytest.mark.parametrize("workload", SEARCHES)
def test_search_with_a_recall(workload, library, race, benchmark, size):
    name, recall, one_by_one, target = SEARCHES[workload]
    _, queries, truth = data(name, size)
    search, our_recall = ours_with_its_recall(name, recall, size)
    assert our_recall >= recall
    if library != "fastml":
        search = tuned(PEERS[library], peer_index(library, name, size), queries, truth, our_recall)
        if search is None:
            pytest.skip(f"{library} does not reach a recall of {our_recall:.4f}")
    batches = np.split(queries, len(queries)) if one_by_one else [queries]
    lists = race("recall", workload, library, lambda: list(map(search, batches)), target=target)
    benchmark.extra_info["wrong"] = 1 - recall_of(np.vstack(lists), truth)


@pytest.mark.parametrize("library", ["fastml", "hnswlib", "Faiss HNSW"])
def test_build_and_calibration(library, race, size):
    rows = data("glosses", size)[0]
    build = partial(Index, recall=0.95) if library == "fastml" else PEERS[library].build
    race("recall", "glosses, build", library, partial(build, rows), is_slow=True, target=3)


def our_graph(rows):
    model = fastml.KNeighborsTransformer(n_neighbors=GRAPH_K, mode="connectivity", recall=0.95)
    return model.fit_transform(rows).indices.reshape(-1, GRAPH_K)


def nn_descent(rows, n_neighbors):
    kind = pytest.importorskip("pynndescent").NNDescent
    return kind(rows, n_neighbors=n_neighbors, n_jobs=-1).neighbor_graph[0][:, :GRAPH_K]


@pytest.mark.parametrize("library", ["fastml", "PyNNDescent"])
def test_graph_with_a_recall(library, race, benchmark, size):
    rows = data("glosses", size)[0]
    checked = slice(None, None, 25)
    truth = kneighbors(rows, rows[checked], GRAPH_K).indices
    graph = our_graph
    our_recall = recall_of(graph(rows)[checked], truth)
    assert our_recall >= 0.95
    if library == "PyNNDescent":
        # It reaches a higher recall by keeping longer lists.
        for n_neighbors in range(GRAPH_K, 2 * GRAPH_K):
            graph = partial(nn_descent, n_neighbors=n_neighbors)
            if recall_of(graph(rows)[checked], truth) >= our_recall:
                break
    name = "glosses, 15-neighbour graph, recall 0.95"
    indices = race("recall", name, library, partial(graph, rows), is_slow=True, target=1.2)
    benchmark.extra_info["wrong"] = 1 - recall_of(indices[checked], truth)


def topics(size):
    """Give rows of 128 columns that lie near a subspace of 16, in 100 overlapping groups."""
    rng = np.random.default_rng(0)
    n_rows = size(500_000) + 2000
    latent = rng.normal(size=(100, 16))[rng.integers(100, size=n_rows)]
    latent += rng.normal(size=latent.shape)
    rows = (latent @ rng.normal(size=(16, 128))).astype(np.float32)
    rows += rng.standard_normal(rows.shape, np.float32)
    return rows[2000:], rows[:2000]


@pytest.mark.parametrize("name", [*DATA_SETS, "500,000 synthetic rows"])
def test_ten_times_the_rows(name, benchmark, limit, size):
    rows, queries = DATA_SETS.get(name, topics)(size)
    in_a_tenth = partial(our_search(rows[::10], 0.95), queries)
    in_all = partial(our_search(rows, 0.95), queries)
    ratio = ratio_to(in_a_tenth, in_all, benchmark, rounds=5)
    limit(f"time of a search with a recall, over that in a tenth of the rows: {name}", ratio, 4)


@pytest.mark.parametrize("name", DATA_SETS)
def test_memory_of_an_index_with_a_recall(name, benchmark, memory_limit, size):
    rows, queries = DATA_SETS[name](size)

    def used_index():
        index = Index(rows, recall=0.95)
        index.kneighbors(queries[:1], K)
        return index

    kept, _ = benchmark.pedantic(memory, [used_index])
    memory_limit(f"index with a recall over its rows: {name}", kept / rows.nbytes, 1.6)
