import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml import NearestNeighbors
from fastml.kernels._runtime.simd import HAS_BYTE_DISTANCE
from tests.datasets import HARD


def latent(rng, n, d):
    return rng.normal(size=(n, 24)) @ rng.normal(size=(24, d))


@pytest.mark.parametrize(
    ("make", "n_features", "p", "chosen"),
    [
        (HARD["normal"], 3, 2, "KD-tree"),
        (HARD["low rank"], 12, 2, "KD-tree"),
        (HARD["normal"], 100, 2, "full scan"),
        (latent, 300, 2, "principal components"),
        (HARD["normal"], 64, 1, "8-bit codes" if HAS_BYTE_DISTANCE else "scan"),
    ],
)
def test_auto_waits_until_a_screen_pays(make, n_features, p, chosen, rng):
    rows, queries = np.split(make(rng, 36000, n_features).astype(np.float32), [30000])
    search = NearestNeighbors(p=p).fit(rows)
    few = search.kneighbors(queries[:20])
    assert search.describe_search() == "full scan"
    for _ in range(4):  # with wider vectors, the scan is cheaper and the wait longer
        assert_array_equal(np.array(search.kneighbors(queries))[:, :20], few)
    assert chosen in search.describe_search()

    strangers = 50 * rng.normal(size=(300, n_features))
    scan = NearestNeighbors(p=p, algorithm="brute").fit(rows)
    assert_array_equal(search.kneighbors(strangers), scan.kneighbors(strangers))
    assert scan.describe_search() == "full scan"


def test_small_calls_add_up(rng):
    search = NearestNeighbors().fit(rng.random((50000, 2)))
    for queries in rng.random((400, 20, 2)):
        search.kneighbors(queries)
    assert search.describe_search() == "KD-tree"


def test_a_scan_that_discards_little_is_replaced_sooner(rng):
    rows, queries = np.split(HARD["tight clusters"](rng, 6500, 20), [5000])
    search = NearestNeighbors().fit(rows)
    expected = NearestNeighbors(algorithm="brute").fit(rows).kneighbors(queries)
    for _ in range(2):
        assert_array_equal(search.kneighbors(queries), expected)
    assert search.describe_search() != "full scan"


def test_a_forced_tree_is_built_by_fit(rng):
    assert (
        NearestNeighbors(algorithm="kd_tree").fit(rng.random((9, 2))).describe_search() == "KD-tree"
    )
