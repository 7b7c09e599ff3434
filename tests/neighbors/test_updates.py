"""An update happens whole or not at all, and a search sees the rows of one moment."""

import pickle
import sys
import threading
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import fastml
from fastml import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastml.kernels import Index
from fastml.kernels._neighbors import planner, segment
from tests import naive
from tests.datasets import HARD


@pytest.mark.parametrize("share", [0.002, 0.1, 0.5, 0.999])
@pytest.mark.parametrize(("kind", "width"), [("normal", 2), ("duplicates", 9), ("low rank", 130)])
def test_a_prepared_index_under_any_mask(kind, width, share, rng):
    rows = HARD[kind](rng, 9000, width)
    index = Index(rows).prepare()
    allowed = rng.random(9000) < share
    for queries in rows[:1] * 1.01, rows[:200] * 1.01:
        distances = np.where(allowed, fastml.minkowski_distances(queries, rows), np.inf)
        assert_array_equal(
            index.kneighbors(queries, 4, allowed=allowed), naive.nearest(distances, 4)
        )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsRegressor(weights="distance"),
        fastml.RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"),
        fastml.KNeighborsClassifierCV([3]),
    ],
    ids=str,
)
def test_removed_or_disallowed_rows_are_as_if_never_fitted(model, form, rng, tmp_path):
    X = rng.normal(size=(300, 3))
    y = rng.integers(3, size=300)
    queries = rng.normal(size=(50, 3))
    kept = rng.random(300) < 0.3 * (1 + y)
    method = "predict_proba" if "Class" in str(model) else "predict"
    expected = getattr(clone(model).fit(X[kept], y[kept]), method)(queries)
    model = clone(model).fit(form(X), y)
    assert_allclose(getattr(model, method)(queries, allowed=kept), expected)
    fastml.save(model.remove(np.flatnonzero(~kept)), tmp_path / "model")
    for each in model, fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(getattr(each, method)(queries), expected)


def test_removed_rows_stay_removed_when_rows_are_added():
    index = Index(np.arange(4)[:, None]).remove([0, 2]).add([[0.1], [2.1]]).remove(4).remove([])
    for each in index, pickle.loads(pickle.dumps(index)):
        assert each.kneighbors([[0]], 3).indices.tolist() == [[1, 5, 3]]
        assert each.kneighbors([[0]], 1, allowed=np.arange(6) != 1).indices.tolist() == [[5]]
    for rows, message in ([6], "0 to 5"), ([-1], "0 to 5"), ([1, 2], "Row 2 has"), ([True], "mask"):
        with pytest.raises(ValueError, match=message):
            index.remove(rows)
    assert index.kneighbors([[0]], 4).indices.tolist() == [[1, 5, 3]]


def test_searches_while_other_threads_add(rng):
    X = rng.random((3000, 2))
    model = KNeighborsRegressor(1).fit(X[:500], X[:500, 0])

    def add(batches):
        for batch in batches:
            model.partial_fit(batch, batch[:, 0])

    adders = [threading.Thread(target=add, args=[half]) for half in X[500:].reshape(2, -1, 5, 2)]
    for adder in adders:
        adder.start()
    is_adding = True
    while is_adding:
        is_adding = any(adder.is_alive() for adder in adders)
        indices = model.kneighbors(None, 1)[1]
        assert indices.max() < len(indices)
        assert_array_equal(model.predict(X[:500]), X[:500, 0])
    assert_array_equal(model.predict(X), X[:, 0])
    assert model.n_samples_fit_ == 3000


def interrupted_at(line, action):
    """Raise KeyboardInterrupt at the n-th line that fastml runs. Say whether it ran that many."""

    def tracer(frame, event, _):
        nonlocal line
        if "fastml" not in frame.f_globals.get("__name__", ""):
            return None
        if event == "line" and (line := line - 1) == 0:
            raise KeyboardInterrupt
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.no_cover
def test_ctrl_c_at_any_line_leaves_the_model_of_before_or_after():
    model = KNeighborsClassifier(1).fit([[0], [1]], [0, 1], [1, 1])
    line = 1

    def update():
        n = model.n_samples_fit_
        model.partial_fit([[n]], [n % 7]).predict([[0]])

    update()
    while interrupted_at(line := line + 1, update):
        numbers = np.arange(model.n_samples_fit_)
        assert_array_equal(model.predict(numbers[:, None]), numbers % 7)
    assert line > 100


def test_a_batch_with_a_class_that_class_weight_lacks_changes_nothing():
    model = KNeighborsClassifier(1, class_weight={"a": 1, "b": 2, "z": 3}).fit(
        [[0], [1]], ["a", "b"]
    )
    with pytest.raises(ValueError, match="not in class_weight"):
        model.partial_fit([[2]], ["c"])
    assert model.predict([[2]]).tolist() == ["b"]


def test_a_prepared_index_stays_prepared_and_plans_nothing(rng, monkeypatch):
    index = Index(rng.random((10, 3))).prepare().add(rng.random((20_000, 3)))
    assert index._rows.snapshot.description == "KD-tree"
    index.kneighbors([[0, 0, 0]], 3)
    monkeypatch.setattr(planner, "cost", None)
    for query in rng.random((50, 1, 3)):
        index.kneighbors(query, 3)


@pytest.mark.slow
def test_an_answer_beyond_memory_is_refused_at_once(rng):
    rows = rng.random((1_000_000, 2))
    with pytest.raises(MemoryError, match="within the radius"):
        NearestNeighbors(radius=9).fit(rows).radius_neighbors()


@pytest.mark.parametrize("form", ["sparse", "mapped"])
def test_rows_that_may_be_large_are_copied_a_block_at_a_time(form, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(segment, "_BLOCK_BYTES", 1 << 20)
    rows = sparse.random_array((3000, 1500), density=0.01, format="csr", random_state=0)
    plain = NearestNeighbors(metric="correlation").fit(rows.toarray())
    fastml.save(plain, tmp_path / "model")
    expected = plain.kneighbors(rows[:3])
    tracemalloc.start()
    model = (
        fastml.load(tmp_path / "model", mmap=True) if form == "mapped" else clone(plain).fit(rows)
    )
    assert_array_equal(model.kneighbors(rows[:3]), expected)
    fastml.save(model.partial_fit(rows[:1] + rows[1:2]), tmp_path / "grown")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 9e6  # of 36 MB
    assert fastml.load(tmp_path / "grown").kneighbors(rows[:1] + rows[1:2], 1)[1] == 3000


@pytest.mark.parametrize("p", [1, 2, 3])
def test_feature_weights_at_the_ends_of_float64(p, rng):
    w = [1e-300, 1e300]
    rows = rng.random((40, 2)) * 10.0 ** (np.array([300, -300]) / p)
    found = NearestNeighbors(p=p, metric_params={"w": w}).fit(rows).kneighbors([[0, 0]], 40)
    exact = [
        float(sum(Decimal(a) * Decimal(b) ** p for a, b in zip(w, row, strict=True)))
        for row in rows
    ]
    assert_allclose(found[0][0], np.sort(exact) ** (1 / p), rtol=1e-12)
    assert_array_equal(found[1][0], np.argsort(exact))
