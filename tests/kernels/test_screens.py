"""Checks every searcher against plain definitions, and against comparing with every row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastml.kernels._neighbors.scan.packing import WIDTH
from fastml.kernels._neighbors.scan.tile import TILE_QUERIES
from tests import naive
from tests.datasets import HARD
from tests.screens import DIRECT, every_screen, named, search, share_of_direct

POWERS = [2, 1, np.inf, 3, 1.5, 0.5, 0.01, 4, 20, 300]
OF_PRODUCTS = ["minkowski", "cosine", "inner_product"]


def all_distances(screens, queries, n_rows):
    """The direct comparison discards nothing, so this is the distance function alone."""
    found = search(screens[DIRECT], queries, n_rows)
    distances = np.full(found.distances.shape, np.nan)
    np.put_along_axis(distances, found.indices, found.distances, axis=1)
    return distances


def hard_case(kind, rng, n_features, n_rows=400):
    """Give rows, and queries that are like them, equal to them, and far outside their range."""
    data = HARD[kind](rng, n_rows + 20, n_features)
    rows = data[:n_rows]
    inside = data[n_rows:].astype(float)
    with np.errstate(over="ignore"):
        outside = [
            inside[i] * factor for i, factor in enumerate((0, -3, 1e3, 1e9, 1e20, 1e80, 1e-9))
        ]
    return rows, np.clip(np.vstack([inside, rows[:4], outside]), -1.7e308, 1.7e308)


def check_every_screen(rows, queries, ks=(1, 7, 150), **metric):
    """Check that all screens agree with the distance function, and give its matrix."""
    screens = every_screen(rows, **metric)
    distances = all_distances(screens, queries, len(rows))
    ordered, order = naive.nearest(distances, len(rows))
    radii = ordered[:, 9].copy()  # a row lies exactly on each boundary
    inside = [np.flatnonzero(row).tolist() for row in distances <= radii[:, None]]
    for name, screen in screens.items():
        for k in ks:
            found = search(screen, queries, k)
            assert_array_equal(found.indices, order[:, :k], name)
            assert_array_equal(found.distances, ordered[:, :k], name)
            screen.keep(1)
        lists = zip(*search(screen, queries, len(rows), radii=radii)[1:3], strict=True)
        assert [np.sort(indices[:count]).tolist() for indices, count in lists] == inside, name
    return distances


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("kind", HARD)
@pytest.mark.slow
def test_minkowski_on_hard_data(kind, p, rng):
    for n_features, is_weighted in ((1, False), (3, True), (11, False), (50, p in (1, 2))):
        rows, queries = hard_case(kind, rng, n_features)
        w = rng.choice([0, 0.25, 1, 7], n_features) if is_weighted else None
        oracle = naive.scaled_minkowski(queries, rows, p, w)
        assert_allclose(
            check_every_screen(rows, queries, p=p, w=w), oracle, rtol=1e-11, atol=1e-322
        )


@pytest.mark.parametrize("kind", HARD)
def test_cosine_on_hard_data(kind, rng):
    for n_features in (1, 3, 70):
        rows, queries = hard_case(kind, rng, n_features)
        distances = check_every_screen(rows, queries, metric="cosine")
        assert_allclose(distances, naive.cosine(queries, rows), rtol=1e-5, atol=1e-28)


@pytest.mark.parametrize("kind", HARD)
def test_inner_product_on_hard_data(kind, rng):
    for n_features in (1, 3, 70):
        rows, queries = hard_case(kind, rng, n_features)
        distances = check_every_screen(rows, queries, metric="inner_product")
        oracle, sizes = naive.inner_product(queries, rows)
        sure = np.isfinite(sizes)
        assert (np.abs(distances[sure] - oracle[sure]) <= 1e-13 * sizes[sure] + 1e-321).all()
        assert not np.isnan(distances).any()


@pytest.mark.parametrize("metric", OF_PRODUCTS)
@pytest.mark.parametrize("kind", [kind for kind in HARD if kind not in ("subnormal", "tiny")])
@pytest.mark.slow
def test_hard_data_with_enough_rows_to_guess_radii(kind, metric, rng):
    check_every_screen(*hard_case(kind, rng, 130, 3200), ks=(5, 100), metric=metric)


@pytest.mark.parametrize("metric", OF_PRODUCTS)
@pytest.mark.parametrize("n_features", [24, 127, 128, 129, 255, 260, 700])
def test_codes_at_their_extremes(n_features, metric, rng):
    """Equal and opposite rows of equal values make the largest sums that codes can."""
    signs = rng.choice([-1.0, 1.0], (40, n_features))
    signs[:2] = [[1], [-1]]
    halves = signs * (np.arange(n_features) % 4 < 2)  # all in one of the 16-bit totals
    spikes = signs * (np.arange(n_features) < 2)  # two largest codes in one pair
    rows = np.vstack([signs, halves, spikes]) * rng.uniform(0.99, 1, (120, 1))
    check_every_screen(np.vstack([rows, -rows]), rows, ks=(1, 3, 239), metric=metric)


def test_a_guessed_radius_that_is_too_small_is_noticed(rng):
    """The panels on which the guess is made hold all of a small cluster."""
    rows = rng.normal(size=(16 * WIDTH * 40, 3)) + 50
    rows[:WIDTH] -= 50
    queries = np.vstack([rng.normal(size=(4, 3)), rows[-4:]])
    expected = naive.nearest(naive.minkowski(queries, rows), 100)[1]
    assert_array_equal(search(named("full scan", rows), queries, 100).indices, expected)


@pytest.mark.parametrize("p", [1, 2])
def test_long_sums_that_cancel_lose_no_row(p, rng):
    """Far from the centre, rounding in an expansion outweighs the distances."""
    data = 1e-6 * rng.normal(size=(330, 2000))
    data[::3] += 1 + rng.random(2000)
    rows = data[:300]
    queries = data[300::3]
    expected = naive.nearest(naive.minkowski(queries, rows, p), 5)[1]
    for name, screen in every_screen(rows, p).items():
        assert_array_equal(search(screen, queries, 5).indices, expected, name)


def test_a_projection_loses_no_row_where_it_leaves_nothing_out(rng):
    plane = np.linalg.qr(rng.normal(size=(200, 2))).Q.T
    rows, queries = (rng.integers(60, size=(n, 2)) @ plane for n in (3000, 100))
    oracle = naive.minkowski(queries, rows)
    assert_allclose(check_every_screen(rows, queries), oracle, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_small_integers_match_the_textbook_formula(p, rng):
    rows, queries = (rng.integers(4, size=(n, 50)).astype(np.float32) for n in (500, 40))
    distances, indices = naive.nearest(naive.minkowski(queries, rows, p), 20)
    for screen in every_screen(rows, p).values():
        found = search(screen, queries, 20)
        assert_array_equal(found.indices, indices)
        assert_allclose(found.distances, distances, rtol=1e-15 if p == 3 else 0)


@pytest.mark.parametrize("p", [1, 2])
def test_sizes_around_every_block_boundary(p, rng):
    edges = {
        edge + step for edge in (2, WIDTH // 2, WIDTH, 16, 256, 32 * WIDTH) for step in (-1, 0, 1)
    }
    shapes = [(n, 9, TILE_QUERIES + 1) for n in edges]
    shapes += [(40, d, 3) for d in (1, 7, 8, 9, 15, 16, 17, 47, 63, 64, 65, 97)]
    shapes += [
        (40, 9, m)
        for m in (1, TILE_QUERIES - 1, TILE_QUERIES, 127, 128, 129, 48 * TILE_QUERIES + 1, 513)
    ]
    for n_rows, n_features, n_queries in [*shapes, (4097, 9, 2), (17000, 2, 2)]:
        rows, queries = (
            rng.integers(9, size=(n, n_features)).astype(float) for n in (n_rows, n_queries)
        )
        k = min(3, n_rows)
        expected = naive.nearest(naive.minkowski(queries, rows, p), k)
        for name, screen in every_screen(rows, p, n_threads=3).items():
            assert_array_equal(search(screen, queries, k, 3)[:2], expected, name)


@pytest.mark.parametrize("k", [7, 8, 9, 16, 17, 32, 33, 47, 48, 64, 65, 96, 97, 250, 2000])
def test_lengths_around_the_switch_to_heaps(k, rng):
    rows, queries = (rng.integers(40, size=(n, 3)).astype(float) for n in (2000, 5))
    for screen in every_screen(rows).values():
        assert_array_equal(
            search(screen, queries, k)[:2], naive.nearest(naive.minkowski(queries, rows), k)
        )


@pytest.mark.parametrize("p", [1, 2])
def test_threads_that_split_the_rows_agree(p, rng):
    rows, queries = (rng.integers(2, size=(n, 50)).astype(np.float32) for n in (20000, 2))
    distances = naive.minkowski(queries, rows, p)
    expected = naive.nearest(distances, 5)
    radii = expected[0][:, -1].copy()
    for screen in every_screen(rows, p, n_threads=4).values():
        assert_array_equal(search(screen, queries, 5, 4)[:2], expected)
        counts = search(screen, queries, 5, 4, radii).counts
        assert_array_equal(counts, (distances <= radii[:, None]).sum(axis=1))


@pytest.mark.parametrize(
    ("word", "p", "kind", "n_features"),
    [
        ("full scan", 2, "offset", 20),
        ("full scan", 2, "outlier", 20),
        ("full scan", 2, "duplicates", 20),
        ("full scan", 2, "flags", 100),
        ("differences", 1, "offset", 20),
        ("differences", 1, "flags", 100),
        ("differences", 1.5, "huge", 20),
        ("differences", 2, "mixed scales", 20),
        ("differences", np.inf, "integers", 40),
        ("components", 2, "low rank", 70),
        ("codes", 2, "normal", 100),
        ("codes", 2, "outlier", 100),
        ("codes", 1, "normal", 20),
        ("codes", 1, "outlier", 20),
        ("tree", 2, "sorted", 3),
        ("tree", 2, "duplicates", 3),
        ("tree", 2, "all equal", 3),
        ("tree", 1, "tight clusters", 3),
    ],
)
def test_screens_do_discard_rows(word, p, kind, n_features, rng):
    rows = HARD[kind](rng, 20000, n_features)
    assert share_of_direct(word, rows, rows[::400], p) < 0.15


@pytest.mark.parametrize(("p", "k"), [(1, 3), (2, 3), (2, 60), (3, 3)])
@pytest.mark.parametrize("n_queries", [5, 400])
def test_every_searcher_keeps_to_a_mask(p, k, n_queries, rng):
    rows = rng.normal(size=(3000, 70)).round()
    queries = rng.normal(size=(n_queries, 70)).round()
    allowed = rng.random(3000) < 0.4
    distances = np.where(allowed, cdist(queries, rows, "minkowski", p=p), np.inf)
    for name, searcher in every_screen(rows, p).items():
        found = search(searcher, queries, k, 3, allowed=allowed).indices
        assert np.array_equal(found, np.argsort(distances, kind="stable")[:, :k]), name
