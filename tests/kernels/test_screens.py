"""Every screen, forced, against the oracle and against confirming every row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels._neighbors.metrics import make_metric
from fastml.kernels._neighbors.planner import every_screen
from fastml.kernels._neighbors.tile import TILE, panel_width
from tests import naive
from tests.datasets import HARD
from tests.screens import named, search

POWERS = [2, 1, np.inf, 3, 1.5, 0.5, 0.01, 4, 20, 300]


def all_distances(screen, queries):
    """With k = n nothing can be discarded, so this is the distance function alone."""
    found = search(screen, queries, len(screen.rows))
    distances = np.full(found.distances.shape, np.nan)
    np.put_along_axis(distances, found.indices, found.distances, axis=1)
    return distances


def hard_case(kind, rng, n_features):
    data = HARD[kind](rng, 420, n_features)
    rows, inside = data[:400], data[400:].astype(float)
    with np.errstate(over="ignore"):
        outside = [inside[i] * factor for i, factor in enumerate((0, -3, 1e3, 1e9, 1e20, 1e80))]
    return rows, np.clip(np.vstack([inside, rows[:4], outside]), -1.7e308, 1.7e308)


def check_every_screen(rows, queries, metric, oracle, **tolerance):
    screens = list(every_screen(rows, metric))
    distances = all_distances(screens[0], queries)
    assert_allclose(distances, oracle, **tolerance)
    for screen in screens:
        for k in (1, 7, 150):
            expected = naive.nearest(distances, k)
            found = search(screen, queries, k)
            assert_array_equal(found.indices, expected[1], screen.description)
            assert_array_equal(found.distances, expected[0], screen.description)
        radii = expected[0][:, 9].copy()  # a row lies exactly on each boundary
        within = search(screen, queries, 10, radii=radii)
        assert_array_equal(within.n_within, (distances <= radii[:, None]).sum(axis=1))
        assert_array_equal(within.indices, expected[1][:, :10], screen.description)


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("kind", HARD)
def test_minkowski_on_hard_data(kind, p, rng):
    for n_features, is_weighted in ((1, False), (3, True), (11, False), (50, p in (1, 2))):
        rows, queries = hard_case(kind, rng, n_features)
        w = rng.choice([0, 0.25, 1, 7], n_features) if is_weighted else None
        oracle = naive.scaled_minkowski(queries, rows, p, w)
        check_every_screen(
            rows, queries, make_metric(n_features, p, w), oracle, rtol=1e-11, atol=1e-322
        )


@pytest.mark.parametrize("kind", HARD)
def test_cosine_on_hard_data(kind, rng):
    for n_features in (1, 3, 50):
        rows, queries = hard_case(kind, rng, n_features)
        for some in (queries, queries[queries.any(axis=1)]):
            metric, oracle = make_metric(n_features, cosine=True), naive.cosine(some, rows)
            check_every_screen(rows, some, metric, oracle, rtol=1e-5, atol=1e-28)


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("kind", HARD)
def test_hard_data_wide_enough_for_a_preview(kind, cosine, rng):
    rows, queries = hard_case(kind, rng, 200)
    oracle = naive.cosine(queries, rows) if cosine else naive.scaled_minkowski(queries, rows, 2)
    tolerance = {"rtol": 1e-5, "atol": 1e-28} if cosine else {"rtol": 1e-11, "atol": 1e-322}
    check_every_screen(rows, queries, make_metric(200, cosine=cosine), oracle, **tolerance)


@pytest.mark.parametrize("p", [1, 2])
def test_long_sums_that_cancel_lose_no_row(p, rng):
    """Far from the centre, rounding in an expansion outweighs the distances."""
    data = 1e-6 * rng.normal(size=(330, 2000))
    data[::3] += 1 + rng.random(2000)
    rows, queries = data[:300], data[300::3]
    expected = naive.nearest(naive.minkowski(queries, rows, p), 5)[1]
    for screen in every_screen(rows, make_metric(2000, p)):
        assert_array_equal(search(screen, queries, 5).indices, expected, screen.description)


def test_a_preview_loses_no_row_where_it_is_tight(rng):
    """In a plane, the preview's total equals the whole one but for rounding."""
    plane = np.linalg.qr(rng.normal(size=(200, 2))).Q.T
    rows, queries = (rng.integers(60, size=(n, 2)) @ plane for n in (3000, 100))
    assert named("63 principal", rows).panels.n_preview
    oracle = naive.minkowski(queries, rows)
    check_every_screen(rows, queries, make_metric(200), oracle, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_small_integers_match_the_textbook_formula(p, rng):
    rows, queries = (rng.integers(4, size=(n, 50)).astype(np.float32) for n in (500, 40))
    distances, indices = naive.nearest(naive.minkowski(queries, rows, p), 20)
    for screen in every_screen(rows, make_metric(50, p)):
        found = search(screen, queries, 20)
        assert_array_equal(found.indices, indices)
        assert_allclose(found.distances, distances, rtol=1e-15 if p == 3 else 0)


@pytest.mark.parametrize("p", [1, 2])
def test_sizes_around_every_block_boundary(p, rng):
    width = panel_width(np.float32)
    edges = {
        edge + step for edge in (2, width // 2, width, 16, 256, 32 * width) for step in (-1, 0, 1)
    }
    shapes = [(n, 9, TILE + 1) for n in edges]
    shapes += [(40, d, 3) for d in (1, 7, 8, 9, 15, 16, 17, 47, 48, 49, 97)]
    shapes += [(40, 9, m) for m in (1, TILE - 1, TILE, 127, 128, 129, 48 * TILE + 1, 513)]
    for n_rows, n_features, n_queries in [*shapes, (4097, 9, 2), (17000, 2, 2)]:
        rows, queries = (
            rng.integers(9, size=(n, n_features)).astype(float) for n in (n_rows, n_queries)
        )
        k = min(3, n_rows)
        expected = naive.nearest(naive.minkowski(queries, rows, p), k)
        for screen in every_screen(rows, make_metric(n_features, p), 3):
            assert_array_equal(search(screen, queries, k, 3)[:2], expected, screen.description)


@pytest.mark.parametrize("k", [7, 8, 9, 128, 129, 512, 513, 514, 2000])
def test_lengths_around_the_switch_to_heaps(k, rng):
    rows, queries = (rng.integers(40, size=(n, 3)).astype(float) for n in (2000, 5))
    for screen in every_screen(rows, make_metric(3)):
        assert_array_equal(
            search(screen, queries, k)[:2], naive.nearest(naive.minkowski(queries, rows), k)
        )


@pytest.mark.parametrize("p", [1, 2])
def test_threads_that_split_the_rows_agree(p, rng):
    rows, queries = (rng.integers(2, size=(n, 50)).astype(np.float32) for n in (20000, 2))
    distances = naive.minkowski(queries, rows, p)
    expected = naive.nearest(distances, 5)
    radii = expected[0][:, -1].copy()
    for screen in every_screen(rows, make_metric(50, p), 4):
        assert_array_equal(search(screen, queries, 5, 4)[:2], expected)
        counts = search(screen, queries, 5, 4, radii).n_within
        assert_array_equal(counts, (distances <= radii[:, None]).sum(axis=1))


@pytest.mark.parametrize(
    ("word", "p", "kind", "n_features"),
    [
        ("full", 2, "offset", 20),
        ("full", 2, "outlier", 20),
        ("full", 1, "offset", 20),
        ("full", 1, "outlier", 20),
        ("full", 1.5, "huge", 20),
        ("differences", 2, "mixed scales", 20),
        ("components", 2, "low rank", 60),
        ("codes", 1, "normal", 20),
        ("codes", 1, "outlier", 20),
        ("tree", 2, "sorted", 3),
        ("tree", 1, "tight clusters", 3),
    ],
)
def test_screens_do_discard_rows(word, p, kind, n_features, rng):
    rows = HARD[kind](rng, 20000, n_features)
    assert search(named(word, rows, p), rows[::400], 5).effort.mean() < 150


@pytest.mark.parametrize("kind", ["duplicates", "all equal"])
def test_the_tree_does_not_visit_every_copy_of_a_row(kind, rng):
    rows = HARD[kind](rng, 100000, 3)
    assert search(named("tree", rows), rows[:20] + 0.01, 5).effort.max() < 100
