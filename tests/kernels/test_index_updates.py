"""An Index that lives long: it starts empty, changes, is filtered, and is stored."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import fastml
from fastml.kernels import Index
from fastml.kernels._neighbors.exact.rows import is_mapped


def check_searches(index, rows, is_left, rng):
    """Compare with a plain search of every row that was ever added."""
    allowed = rng.random(len(rows)) < rng.choice([0.1, 0.7]) if rng.random() < 0.6 else None
    is_candidate = is_left if allowed is None else is_left & allowed
    k = rng.choice([1, 3, 1000])
    for queries in rng.integers(1, 5, (3, 3)).astype(float), None:
        distances = cdist(rows if queries is None else queries, rows)
        distances[:, ~is_candidate] = np.inf
        if queries is None:
            np.fill_diagonal(distances, np.inf)
            distances[~is_left] = np.inf
        order = np.argsort(distances, axis=1, kind="stable")
        ranked = np.take_along_axis(distances, order, 1)
        order[np.isinf(ranked)] = -1
        width = min(k, np.isfinite(ranked).sum(axis=1).max(initial=0))
        found = index.kneighbors(queries, k, allowed=allowed)
        assert_array_equal(found.indices, order[:, :width], strict=True)
        assert_allclose(found.distances, ranked[:, :width])

        radii = rng.choice([0, 1.5, 2.5], len(distances))
        found = index.radius_neighbors(queries, radii, allowed=allowed)
        for near, indices, row, numbers, radius in zip(*found, ranked, order, radii, strict=True):
            assert_array_equal(indices, numbers[row <= radius])
            assert_allclose(near, row[row <= radius])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_updates_matches_a_plain_search(seed, form, tmp_path):
    rng = np.random.default_rng(seed)
    index = Index(metric="euclidean")
    rows = np.empty((0, 3))
    is_left = np.empty(0, bool)
    check_searches(index, rows, is_left, rng)
    for step in range(60):
        action = rng.choice(["add", "remove", "pickle", "save"], p=[0.4, 0.4, 0.1, 0.1])
        if action == "add":
            new = rng.integers(4, size=(rng.choice([0, 1, 3, 20]), 3)).astype(float)
            index.add(form(new))
            rows = np.vstack([rows, new])
            is_left = np.append(is_left, np.ones(len(new), bool))
        elif action == "remove":
            is_chosen = rng.random(len(rows)) < rng.choice([0.1, 0.1, 0.4, 1])
            index.remove(rng.permutation(np.flatnonzero(is_left & is_chosen)))
            is_left &= ~is_chosen
        elif action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            fastml.save(index, tmp_path / str(step))
            index = fastml.load(tmp_path / str(step), mmap=rng.random() < 0.5)
        for row in rng.permutation(np.flatnonzero(~is_left))[:3]:
            with pytest.raises(ValueError, match=f"Row {row} has already been removed"):
                index.remove(row)
        assert (len(index), index.n_added) == (is_left.sum(), len(rows))
        check_searches(index, rows, is_left, rng)


@pytest.mark.parametrize("oldest_first", [True, False])
def test_steady_updates_keep_the_memory_and_the_file_bounded(oldest_first, rng, tmp_path):
    index = Index(rng.random((200, 8)))
    left = np.arange(200)
    fastml.save(index, tmp_path / "first")
    for _ in range(400):
        left = np.append(left, index.n_added + np.arange(10))
        index.add(rng.random((10, 8)))
        if not oldest_first:
            rng.shuffle(left)
        index.remove(left[:10])
        left = left[10:]
        assert len(index._rows.snapshot) <= 200 * 4 / 3
        assert len(index._rows.snapshot.entries) <= 4
    fastml.save(index, tmp_path / "last")
    assert (tmp_path / "last").stat().st_size < 1.2 * (tmp_path / "first").stat().st_size
    assert_array_equal(np.sort(index.kneighbors(np.zeros((1, 8)), 500).indices[0]), np.sort(left))


def test_mapped_rows_stay_mapped_and_removed_rows_are_not_saved(rng, tmp_path):
    rows = rng.random((40, 3))
    fastml.save(Index(rows), tmp_path / "all")
    index = fastml.load(tmp_path / "all", mmap=True).remove(range(30)).add(rows[30:])
    assert is_mapped(index._rows.snapshot.matrices[0])
    fastml.save(index, tmp_path / "left")
    content = (tmp_path / "left").read_bytes()
    assert [row.tobytes() in content for row in rows] == [False] * 30 + [True] * 10


@pytest.mark.parametrize("X", [None, np.empty((0, 2))])
def test_an_empty_index_can_be_prepared_and_stored(X, tmp_path):
    fastml.save(pickle.loads(pickle.dumps(Index(X).prepare())), tmp_path / "empty")
    index = fastml.load(tmp_path / "empty", mmap=True).prepare()
    assert index.kneighbors([[0, 0]], 3).indices.shape == (1, 0)
    assert index.add([[3.0, 4.0]]).kneighbors([[0.0, 0.0]], 3).distances.tolist() == [[5]]


@pytest.mark.parametrize(
    ("extra", "expected"),
    [({}, [0, 1, 2]), ({"mask": None}, [0, 1, 2]), ({"mask": np.array([0, 1, 0], bool)}, [1])],
)
def test_the_state_of_an_older_pickle_opens(extra, expected):
    index = Index.__new__(Index)
    rows = np.array([[0.0], [1.0], [2.0]])
    index.__setstate__({"X": rows, "metric": "minkowski", "p": 2, "n_jobs": None, **extra})
    assert index.add([[9.0]]).kneighbors([[0.0]], 4).indices.tolist() == [[*expected, 3]]


@pytest.mark.parametrize(
    "damage",
    [
        {"numbers": np.array([2, 1])},
        {"numbers": np.array([1])},
        {"numbers": np.array([1, 3])},
        {"numbers": None},
        {"n_added": 1},
        {"n_added": 3.0},
    ],
)
def test_inconsistent_stored_numbers_are_refused(damage):
    state = Index([[0], [1], [2]]).remove(0).__getstate__()
    with pytest.raises(ValueError, match="The stored"):
        Index().__setstate__(state | damage)


@pytest.mark.parametrize(
    ("names", "distance"),
    [("euclidean l2", 5), ("manhattan cityblock l1", 7), ("chebyshev infinity", 4), ("p", 7)],
)
def test_an_index_takes_the_estimators_names_of_metrics(names, distance):
    for name in names.split():
        model = fastml.NearestNeighbors(metric=name, p=1).fit([[3.0, 4.0]])
        for searcher in model, Index([[3.0, 4.0]], name, p=1):
            assert searcher.kneighbors([[0.0, 0.0]], 1)[0] == distance
