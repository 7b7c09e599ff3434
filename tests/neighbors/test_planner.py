import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml import KNeighborsRegressorCV, NearestNeighbors, kernels
from fastml.kernels._runtime.vectors.byte_ops import HAS_BYTE_DISTANCE, HAS_BYTE_PRODUCTS
from tests.datasets import HARD


def of_rank_24(rng, n_rows, n_features):
    return rng.normal(size=(n_rows, 24)) @ rng.normal(size=(24, n_features))


def one_by_one(rows, queries, **metric):
    """A single query is compared with every row, with no screen."""
    lists = [kernels.kneighbors(rows, query[None], 5, **metric) for query in queries]
    return np.concatenate(lists, axis=1)


CHOICES = [
    (HARD["normal"], 3, 2, "KD-tree"),
    (HARD["low rank"], 12, 2, "KD-tree"),
    (HARD["normal"], 16, 2, "full scan"),
    (HARD["normal"], 100, 2, "8-bit codes" if HAS_BYTE_PRODUCTS else "scan"),
    (of_rank_24, 500, 2, "principal components"),
    (HARD["normal"], 64, 1, "8-bit codes" if HAS_BYTE_DISTANCE else "scan"),
]


@pytest.mark.parametrize(("make", "n_features", "p", "chosen"), CHOICES)
def test_a_screen_is_built_for_the_first_batch_that_repays_it(make, n_features, p, chosen, rng):
    rows, queries = np.split(make(rng, 42000, n_features).astype(np.float32), [30000])
    search = NearestNeighbors(p=p).fit(rows)
    first = search.kneighbors(queries[:1])
    assert search.describe_search() == "direct comparison"
    assert_array_equal(np.array(search.kneighbors(queries))[:, :1], first)
    assert chosen in search.describe_search()

    far_queries = 50 * rng.normal(size=(300, n_features))
    assert_array_equal(
        np.array(search.kneighbors(far_queries))[:, :9], one_by_one(rows, far_queries[:9], p=p)
    )


@pytest.mark.parametrize(("make", "n_features", "p", "chosen"), CHOICES)
def test_prepare_builds_it_at_once_and_keeps_it(make, n_features, p, chosen, rng):
    rows, queries = np.split(make(rng, 30009, n_features).astype(np.float32), [30000])
    search = NearestNeighbors(p=p).fit(rows).prepare()
    assert chosen in search.describe_search()
    assert_array_equal(search.kneighbors(queries), one_by_one(rows, queries, p=p))
    assert search.prepare() is search


def test_prepare_reaches_the_best_estimator(rng):
    rows = rng.random((20000, 2))
    model = KNeighborsRegressorCV([1, 2]).fit(rows, rows[:, 0]).prepare()
    assert model.best_estimator_.describe_search() == "KD-tree"


def test_many_small_calls_together_pay_for_a_tree(rng):
    search = NearestNeighbors().fit(rng.random((50000, 2)))
    for queries in rng.random((400, 20, 2)):
        search.kneighbors(queries)
    assert search.describe_search() == "KD-tree"


def test_a_scan_that_discards_little_is_given_up(rng):
    rows, queries = np.split(HARD["tight clusters"](rng, 21500, 40), [20000])
    search = NearestNeighbors().fit(rows)
    assert_array_equal(np.array(search.kneighbors(queries))[:, :9], one_by_one(rows, queries[:9]))
    assert search.describe_search() not in ("full scan", "scan of 8-bit codes")


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_a_tree_is_suspended_for_far_queries_and_resumed_later(algorithm, rng):
    rows, near_queries = np.split(rng.normal(size=(45000, 3)) @ rng.normal(size=(3, 32)), [30000])
    search = NearestNeighbors(algorithm=algorithm).fit(rows)
    far_queries = 2 * rng.normal(size=(1000, 32))
    search.kneighbors(near_queries)
    assert search.describe_search() == "KD-tree"
    assert_array_equal(
        np.array(search.kneighbors(far_queries))[:, :9], one_by_one(rows, far_queries[:9])
    )
    assert "scan" in search.describe_search()
    for _ in range(4):
        search.kneighbors(near_queries)
    assert search.describe_search() == "KD-tree"


def test_brute_never_builds_a_tree(rng):
    search = NearestNeighbors(algorithm="brute").fit(rng.random((30000, 2))).prepare()
    assert search.describe_search() == "full scan"


def test_a_forced_tree_is_built_by_fit_and_used(rng):
    search = NearestNeighbors(algorithm="kd_tree").fit(rng.random((9, 2)))
    assert search.describe_search() == "KD-tree"
    search.kneighbors()
    assert search.describe_search() == "KD-tree"
