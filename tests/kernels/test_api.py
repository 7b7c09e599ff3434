import math
import pickle
import re

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array
from scipy.spatial.distance import cdist

import fastml
from fastml import kernels
from tests import naive
from tests.processes import run_code


@pytest.mark.parametrize("p", [1, 2, 3, 0.5, 7, np.inf])
@pytest.mark.parametrize("shape", [(1, 1, 1), (17, 33, 7), (50, 1100, 65)])
def test_distances_match_scipy_and_the_search(p, shape, rng):
    X = rng.normal(size=shape[::2])
    Y = rng.normal(size=shape[1:])
    distances = kernels.minkowski_distances(X, Y, p=p)
    assert_allclose(distances, cdist(X, Y, "minkowski", p=p), rtol=1e-13)
    assert_array_equal(distances, kernels.minkowski_distances(X, Y, p=p, n_jobs=1))
    assert_array_equal(kernels.kneighbors(Y, X, 1, p=p), naive.nearest(distances, 1))
    assert kernels.minkowski(X[0], Y[0], p) == distances[0, 0]


def test_distances_within_one_matrix_are_symmetric(rng):
    distances = kernels.minkowski_distances(rng.normal(size=(30, 20)) + 1e9)
    assert_array_equal(distances, distances.T)
    assert not distances.diagonal().any()


def test_the_order_of_summation_is_fixed(rng):
    a, b = rng.normal(size=(2, 200, 21))
    terms = (a - b) ** 2
    lanes = terms[:, :8] + terms[:, 8:16]
    for half in (4, 2, 1):
        lanes = lanes[:, :half] + lanes[:, half:]
    expected = np.sqrt(np.cumsum(np.hstack([lanes, terms[:, 16:]]), axis=1)[:, -1])
    assert_array_equal(kernels.minkowski_distances(a, b).diagonal(), expected)


def test_extreme_powers_and_unsigned_input():
    assert_allclose(
        kernels.minkowski_distances([[0, 0]], [[30, 40], [0.003, 0.004]], p=300), [[40, 0.004]]
    )
    assert kernels.minkowski_distances(np.uint8([[10]]), np.uint8([[30]])) == 20
    for dtype, value in ((np.uint8, 200), (np.int8, -100), (np.int64, 2**40), (np.uint32, 2**31)):
        assert kernels.minkowski(np.zeros(9, dtype), np.full(9, value, dtype), 2) == 3 * abs(value)


def test_booleans_count_as_numbers():
    bits = np.arange(27) % 3 == 0
    assert kernels.minkowski(bits, np.zeros(27, bool)) == 3
    assert kernels.minkowski(bits[::2], np.ones(14), 1) == 9
    assert kernels.top_k(bits, 2)[1].tolist() == [1, 2]


def test_huge_weights_still_elect_the_heavier_label():
    assert kernels.vote([0, 1], [[0, 0, 1, 1, 1]], np.full((1, 5), 1e308)) == 1


def test_a_split_is_a_named_tuple():
    split = kernels.best_stump([[1], [2], [3]], [0, 0, 1])
    assert split == (0, 2.5, 0, 1, True, 0.0) == pickle.loads(pickle.dumps(split))
    assert fastml.Stump(*split._replace(threshold=1.5)[:-1]).predict([[2]]) == 1
    assert len({split, kernels.StumpSplit(**split._asdict())}) == 1


def test_helpers_inside_a_users_own_kernel(rng):
    @numba.njit
    def closest(rows, query, k):
        distances = np.array([kernels.minkowski(row, query, 3) for row in rows])
        return kernels.top_k(distances, k)[1]

    rows = np.asfortranarray(rng.integers(4, size=(300, 10)))
    for k in (1, 200, 300):
        assert_array_equal(
            closest(rows, rows[0], k), naive.nearest(naive.minkowski(rows[:1], rows, 3), k)[1][0]
        )
    with pytest.raises(ValueError, match="equal length"):
        closest(rows, rows[0, :5], 1)


@pytest.mark.parametrize("p", [1, 2])
def test_one_distance_has_the_bits_of_the_matrix_at_every_length(p, rng):
    for n_features in range(1, 19):
        rows = rng.normal(size=(20, n_features))
        distances = [kernels.minkowski(row, rows[0], p) for row in rows]
        assert_array_equal(distances, kernels.minkowski_distances(rows[:1], rows, p=p)[0])
    assert kernels.minkowski(np.empty(0), np.empty(0), p) == 0


def test_a_loop_over_rows_counts_no_references():
    """The atomic operations of a reference count would take far longer than a short distance."""

    @numba.njit
    def path_length(rows):
        total = 0.0
        for i in range(1, len(rows)):
            total += kernels.minkowski(rows[i], rows[i - 1])
        return total

    assert path_length(np.array([[0.0, 0], [3, 4], [3, 5]])) == 6
    (module,) = path_length.inspect_llvm().values()
    (function,) = re.findall(r"^define [^\n]*@_ZN5tests.*?^}", module, re.MULTILINE | re.DOTALL)
    assert "sqrt" in function
    assert "NRT_incref" not in function


def test_every_way_to_call_minkowski_from_compiled_code():
    @numba.njit
    def distances(a, b, function):
        try:
            refused = kernels.minkowski(a, b, -1.0)
        except Exception:
            refused = -7.0
        starred = kernels.minkowski(*(a, b))
        return kernels.minkowski(b=b, a=a, p=1), starred, function(a, b, 2.0), refused

    assert distances(np.zeros(2), np.array([3, 4]), kernels.minkowski) == (7, 5, 5, -7)


def test_a_users_fastmath_does_not_reach_the_kernels():
    @numba.njit(fastmath=True)
    def distance(a, b):
        return kernels.minkowski(a, b)

    @numba.njit(fastmath=True)
    def smallest(values):
        return kernels.top_k(values, 1)

    # No other test passes read-only arrays, so the kernels are first compiled for them here.
    zero, huge, nan = np.broadcast_to([[0.0], [1e200], [np.nan]], (3, 4))
    assert distance(zero, huge) == 2e200
    with pytest.raises(ValueError, match="NaN"):
        distance(zero, nan)
    with pytest.raises(ValueError, match="NaN"):
        smallest(nan)


@pytest.mark.slow
def test_minkowski_inside_a_users_cached_parallel_loop(tmp_path):
    (tmp_path / "lengths.py").write_text(
        "import numba\n"
        "from fastml.kernels import minkowski\n"
        "@numba.njit(parallel=True, cache=True)\n"
        "def total(rows):\n"
        "    result = 0.0\n"
        "    for i in numba.prange(len(rows)):\n"
        "        result += minkowski(rows[i], rows[0], 3)\n"
        "    return result\n"
    )
    code = """
        import warnings, numpy as np
        warnings.simplefilter("error")  # Numba warns if it cannot cache or parallelise a function
        from lengths import total
        print(total(np.array([[0.0], [1], [8]])), len(total.stats.cache_hits))
    """
    assert [run_code(code, cwd=tmp_path) for _ in range(2)] == ["9.0 0\n", "9.0 1\n"]


@pytest.mark.parametrize("tie_break", ["lowest", "nearest"])
def test_vote(tie_break, rng):
    labels = rng.choice(list("abcd"), 50)
    indices = rng.integers(50, size=(3000, 6))
    weights = rng.integers(3, size=indices.shape)
    expected = [
        naive.vote(list(y), w, tie_break) for y, w in zip(labels[indices], weights, strict=True)
    ]
    assert_array_equal(kernels.vote(labels, indices, weights, tie_break=tie_break), expected)


@pytest.mark.parametrize("criterion", ["error", "gini"])
@pytest.mark.parametrize("n_rows", [5, 6, 7, 8, 9, 300])
def test_best_stump(criterion, n_rows, rng):
    X = rng.normal(size=(n_rows, 5)).round(1)
    y = np.arange(n_rows) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    split, sides, error, _ = next(naive.discrete_adaboost(X, y, 1, criterion))
    stump = kernels.best_stump(X, y, criterion=criterion)
    assert (stump.feature, stump.left, stump.right) == (split.feature, *sides)
    assert (stump.threshold, stump.error) == pytest.approx((split.threshold, error))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize(("n_rows", "n_outputs"), [(1, 1), (63, 3), (64, 1), (65, 1), (2049, 3)])
def test_stump_scores(dtype, n_rows, n_outputs, rng):
    X = (rng.normal(size=(n_rows, 4)) * 3).astype(dtype)
    features = rng.integers(3, size=40)
    thresholds = X[rng.integers(n_rows, size=40), features] + rng.choice(
        [-1e-12, 0, 1e-12, np.inf], 40
    )
    if dtype != np.int16:
        X[rng.random(X.shape) < 0.1] = np.nan
    stumps = features, thresholds, *rng.normal(size=(2, 40, n_outputs)), rng.random(40) < 0.5
    assert_allclose(kernels.stump_scores(X, *stumps), naive.stump_scores(X, *stumps), atol=1e-12)


X = np.zeros((3, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.minkowski_distances(X, np.zeros((3, 3))), "2 columns, but Y has 3"),
        (lambda: kernels.minkowski_distances(X[0]), "2D"),
        (lambda: kernels.minkowski_distances(X[:0]), "at least one row"),
        (lambda: kernels.minkowski_distances(X, p=0), "p must be"),
        (lambda: kernels.minkowski_distances(X, p=np.nan), "p must be"),
        (lambda: kernels.minkowski_distances(X, n_jobs=0), "n_jobs"),
        (lambda: kernels.minkowski_distances(X + 1j), "real numbers"),
        (lambda: kernels.minkowski_distances(eye_array(2)), "dense"),
        (
            lambda: kernels.minkowski_distances(X, [[0, 1], [2, np.inf]]),
            "infinity at row 1, column 1",
        ),
        (lambda: kernels.minkowski_distances(np.zeros((4_000_000, 1), np.uint8)), "GB of memory"),
        (lambda: kernels.minkowski(X[0], X[0], -1.0), "p must be"),
        (lambda: kernels.minkowski(X[0], X[0] + np.nan, 1.0), "NaN"),
        (lambda: kernels.minkowski(X[0], X[0] + 1j, 1.0), "real numbers"),
        (lambda: kernels.minkowski(X, X, 1.0), "1D"),
        (lambda: kernels.top_k(X[0] + 1j, 1), "real numbers"),
        (lambda: kernels.top_k(X[0], 3), "k from 1"),
        (lambda: kernels.top_k(X[0] + np.nan, 1), "NaN"),
        (lambda: kernels.kneighbors(X, X, 4), "from 1 to 3"),
        (lambda: kernels.kneighbors(X, None, 3), "from 1 to 2"),
        (lambda: kernels.kneighbors(X, X, 1, metric="canberra"), "cosine"),
        (lambda: kernels.vote([0, 1], [[2]]), "from 0 to 1"),
        (lambda: kernels.vote([0, 1], [[-1]]), "from 0 to 1"),
        (lambda: kernels.vote([0, 1], [[0, 1]], [[1]]), "shape"),
        (lambda: kernels.best_stump(X, [0, 1]), "shape"),
        (lambda: kernels.best_stump(X, [0, 1, 1], [0, 0, 0]), "all zero"),
        (lambda: kernels.stump_scores(X, [2], [0], [0], [0]), "from 0 to 1"),
        (lambda: kernels.stump_scores(X, [0], [0, 1], [0], [0]), "one entry"),
        (lambda: kernels.stump_scores(X + np.inf, [0], [0], [0], [0]), "row 0, column 0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_rescaled_distance_takes_its_squares_from_pow(scale, rng):
    rows = rng.normal(size=(30000, 2)) * scale
    units = 2.0 ** (np.frexp(np.abs(rows).max(axis=1))[1] - 1)
    sums = [math.pow(a, 2) + math.pow(b, 2) for a, b in np.abs(rows) / units[:, None]]
    assert_array_equal(kernels.minkowski_distances([[0, 0]], rows)[0], units * np.sqrt(sums))
