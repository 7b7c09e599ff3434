"""Screens still rule out most rows on data that is hard for them. Work is counted, never timed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml import NearestNeighbors, minkowski_distances
from fastml.kernels._neighbors import Table, k_best, make_metric
from fastml.kernels._neighbors.segment import Segment
from tests import naive
from tests.datasets import HARD
from tests.screens import exact_distances, named, search, share_of_direct


def test_equal_rows_are_searched_once_whatever_the_sign_of_their_zeros(rng):
    rows = rng.normal(size=(3000, 5)) * (np.arange(3000) % 3 == 1)[:, None]
    table = Table(rows, make_metric("minkowski", 5)).surveyed()
    assert table.distinct().tolist() == [0, *range(1, 3000, 3)]


@pytest.mark.parametrize("word", ["full scan", "codes"])
@pytest.mark.parametrize("metric", ["minkowski", "cosine", "inner_product"])
@pytest.mark.parametrize("step", [1, 0.5, 255])
def test_ties_among_flags_are_not_confirmed(word, metric, step, rng):
    rows = np.zeros((12000, 400), np.float32)
    rows[np.arange(12000)[:, None], rng.integers(390, size=(12000, 3))] = step
    queries = step * np.eye(400)[-12:]  # most share no column with any row
    queries[0] = 0
    assert share_of_direct(word, rows, queries, metric=metric) < 0.15


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("value", [1e22, 9.96921e36, -1e300])
def test_extreme_values_do_not_loosen_the_bounds_of_other_rows(value, p, rng):
    rows = rng.random((20000, 3))
    rows[::50, 1] = value
    words = ["differences", "tree"]
    if p == 2:
        words.append("full scan")
    for word in words:
        assert share_of_direct(word, rows, rng.random((30, 3)), p) < 0.1


@pytest.mark.parametrize("word", ["full scan", "codes"])
def test_a_far_query_is_still_screened(word, rng):
    rows = rng.normal(size=(20000, 32))
    queries = rng.normal(size=(32, 32))
    np.fill_diagonal(queries, -9999999)
    assert share_of_direct(word, rows, queries) < 0.15


def test_only_the_queries_that_would_be_clipped_are_compared_directly(rng):
    rows = rng.normal(size=(20000, 32))
    queries = rng.normal(size=(40, 32))
    queries[::4, 3] = 9.96921e36  # from which every row is equally far in float64
    assert share_of_direct("full scan", rows, queries) < 0.25 + 0.05


def test_the_bound_is_useful_on_very_wide_rows(rng):
    rows = rng.standard_normal((1010, 20000), np.float32)
    assert share_of_direct("full scan", rows[:1000], rows[1000:]) < 0.2


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_values_off_the_lattice_of_the_sample_lose_no_row(p, rng):
    rows = HARD["integers"](rng, 20000, 12).astype(float)
    queries = np.vstack([rows[:20], rows[:20] + 0.01 * np.eye(20, 12)])
    for change in (0, 0.001):  # at first only the queries are off the lattice
        rows[-300:, 0] += change
        found = NearestNeighbors(p=p, algorithm="brute").fit(rows).prepare().kneighbors(queries, 40)
        distances = np.take_along_axis(naive.minkowski(queries, rows, p), found[1], axis=1)
        np.testing.assert_allclose(
            distances, naive.nearest(naive.minkowski(queries, rows, p), 40)[0]
        )


@pytest.fixture
def searched(monkeypatch):
    """Count the queries that reach a segment."""
    sizes = []
    search_segment = Segment.search

    def counting(segment, queries, *rest):
        sizes.append(len(queries))
        search_segment(segment, queries, *rest)

    monkeypatch.setattr(Segment, "search", counting)
    return sizes


def test_long_radius_lists_take_one_pass(searched, rng):
    rows = rng.normal(size=(20000, 8))
    queries = rng.normal(size=(600, 8))
    indices = NearestNeighbors(radius=3).fit(rows).radius_neighbors(queries)[1]
    assert np.mean([len(each) for each in indices]) > 3000
    assert sum(searched) == len(queries)


def test_a_list_that_outgrows_the_earlier_ones_is_whole(searched, rng):
    rows, queries = rng.integers(50, size=(2, 3000, 2))
    radii = np.where(np.arange(3000) % 700 == 699, 30, 0.5)
    indices = NearestNeighbors().fit(rows).radius_neighbors(queries, radii)[1]
    for query in range(99, 3000, 100):
        within = naive.minkowski(queries[[query]], rows)[0] <= radii[query]
        assert_array_equal(indices[query], np.flatnonzero(within))
    assert 3000 < sum(searched) < 3005


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("value", [1e14, 1e17, 9.96921e36, -1e300])
def test_queries_with_a_fill_value_miss_no_row(value, p, rng):
    rows = rng.normal(size=(3000, 9))
    queries = rng.normal(size=(40, 9))
    rows[2::500, 3] = queries[::2, 3] = queries[1::2, 8] = value
    distances = minkowski_distances(queries, rows, p=p)
    screen = named("differences", rows, p)
    assert_array_equal(search(screen, queries, 10)[:2], naive.nearest(distances, 10))
    found = search(screen, queries, 6, radii=np.full(40, 1e3))
    assert_array_equal(found.counts, [6, 0] * 20)
    assert_array_equal(found.indices[0], range(2, 3000, 500))


def test_tied_hits_do_not_make_a_scan_give_up(rng):
    rows = (rng.random((6600, 400)) < 0.005).astype(np.float32)
    model = NearestNeighbors(metric="cosine", algorithm="brute").fit(rows[:6000])
    model.kneighbors(rows[6000:], 10)
    assert model.describe_search() not in ("full scan by differences", "direct comparison")


def test_a_scan_with_too_many_hits_gives_up_early(rng):
    rows = np.c_[60.0 * np.arange(5000), rng.normal(size=(5000, 99))]
    with exact_distances() as counts:
        assert named("codes", rows).search(rows[::5] + 1, k_best(1000, 10), 1, 2e6) == np.inf
    assert sum(counts) < 1000 * 100
