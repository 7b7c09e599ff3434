"""Neighbour search beside its peers. Every timed answer is checked."""

from functools import lru_cache, partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import neighbors

import fastml
from benchmarks.peak import FLOPS_PER_STEP, count_steps
from benchmarks.peers import SEARCHES
from benchmarks.workloads import SEARCH_WORKLOADS, gauss, labelled, uniform


@lru_cache(1)
def prepared(name, size):
    """Give the rows, the queries, and the true distances from the first few queries."""
    workload = SEARCH_WORKLOADS[name]
    rows, queries = workload.make(size)
    budget = 1e9 if workload.p in (1, 2, np.inf) else 5e7
    n_checked = int(min(budget / rows.size, 3e7 / len(rows)))
    return rows, queries, cdist(queries[:n_checked], rows, "minkowski", p=workload.p)


def wrong_share(indices, distances):
    """Count the rows that are truly farther than the k-th nearest; a tie is not wrong."""
    k = indices.shape[1]
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    found = np.take_along_axis(distances, indices[: len(distances)].astype(np.int64), axis=1)
    return float(np.mean(found > kth * (1 + 1e-12)))


@pytest.mark.parametrize(
    ("name", "library"),
    [(name, lib) for name, w in SEARCH_WORKLOADS.items() for lib in w.libraries],
)
def test_search(name, library, race, benchmark, size):
    workload, (rows, queries, distances) = SEARCH_WORKLOADS[name], prepared(name, size)
    search = SEARCHES[library](rows, workload.k, workload.p)
    batches = np.split(queries, len(queries)) if workload.one_by_one else [queries]
    target = workload.scan_target if library == "fastml scan" else workload.screen_target
    flops = 2 * rows.size * len(queries) if workload.p == 2 else None
    lists = race(
        "search", name, library, lambda: list(map(search, batches)), target=target, flops=flops
    )
    benchmark.extra_info["wrong"] = wrong = wrong_share(np.vstack(lists), distances)
    assert wrong == 0 or not library.startswith("fastml")


def test_the_machines_peak(race, size):
    n_tasks, n_steps = 64, size(10**6)
    work, flops = partial(count_steps, n_tasks, n_steps), n_tasks * n_steps * FLOPS_PER_STEP
    assert race("peak", "multiply-adds", "registers", work, flops=flops) == n_tasks * n_steps


@pytest.mark.parametrize("library", ["fastml tree", "pykdtree", "cKDTree"])
def test_building_a_tree(library, race, size):
    rows = uniform(10**6, 3, 1)(size)[0]
    search = race(
        "other", "build a tree, 1M x 3", library, lambda: SEARCHES[library](rows, 2, 2), target=1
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
