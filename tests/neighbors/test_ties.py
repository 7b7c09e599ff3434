"""Rows that tie at the k-th distance share the places that are left."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import fastml
from fastml import KNeighborsClassifier, KNeighborsRegressor
from tests import datasets


def by_rank(distances):
    """Weigh by place alone, so that tied rows get different weights unless they share them."""
    return np.tile(1 / (1 + np.arange(distances.shape[1])), (len(distances), 1))


def expected_votes(distances, k, weights):
    """Give each row the mean weight of the places over which its tie lies."""
    ranked = np.sort(distances, axis=1)
    places = by_rank(ranked) if callable(weights) else np.ones(ranked.shape)
    if weights == "distance":
        places = np.where(ranked[:, :1] == 0, ranked == 0, 1 / ranked.clip(1e-9))
    places[:, k:] = 0
    is_tied = distances[:, :, None] == ranked[:, None, :]
    return (is_tied * places[:, None]).sum(axis=2) / is_tied.sum(axis=2)


def tied_rows(rng, n_rows=200):
    """Draw rows from a few points, so that most distances tie, and labels for them."""
    X = rng.integers(3, size=(n_rows, 3)) * [1.0, 1.0, 0.0] + (rng.random((n_rows, 3)) < 0.1) * 7
    return X, rng.integers(3, size=n_rows)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", ["uniform", "distance", by_rank])
@pytest.mark.parametrize("k", [1, 5, 70])
def test_votes_match_the_definition(k, weights, form, rng):
    X, y = tied_rows(rng)
    queries = tied_rows(rng, 40)[0] + [0.5, 0, 0]
    sample_weight = rng.random(200) + 0.1
    for points, distances in (
        (form(queries), cdist(queries, X)),
        (None, cdist(X, X) + np.diag([np.inf] * 200)),
    ):
        votes = expected_votes(distances, k, weights) * sample_weight
        votes /= votes.sum(axis=1, keepdims=True)
        model = KNeighborsClassifier(k, weights=weights).fit(form(X), y, sample_weight)
        assert_allclose(model.predict_proba(points), votes @ np.eye(3)[y], atol=1e-12)
        assert_array_equal(model.predict(points), (votes @ np.eye(3)[y]).argmax(axis=1))
        regressor = KNeighborsRegressor(k, weights=weights).fit(form(X), y, sample_weight)
        assert_allclose(regressor.predict(points), votes @ y, atol=1e-12)


@pytest.mark.parametrize("tie_break", ["lowest", "nearest"])
def test_the_order_of_the_rows_does_not_matter(tie_break, rng):
    X, y = tied_rows(rng, 60)
    order = rng.permutation(60)
    model = KNeighborsClassifier(4, tie_break=tie_break)
    assert_array_equal(model.fit(X, y).predict(X), model.fit(X[order], y[order]).predict(X))


def test_without_sharing_only_the_listed_rows_vote(rng):
    X, y = tied_rows(rng)
    model = KNeighborsRegressor(distance_ties="first").fit(X, y)
    assert_allclose(model.predict(X), y[model.kneighbors(X)[1]].mean(axis=1))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy"])
def test_choosing_k_gives_what_refitting_would(scoring, rng):
    X, y = tied_rows(rng)
    ks = [1, 2, 7, 30]
    groups = np.minimum(np.arange(200) // 10, 12)
    ours = fastml.KNeighborsClassifierCV(ks, cv=KFold(3), scoring=scoring).fit(X, y)
    theirs = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, cv=KFold(3), scoring=scoring)
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.fit(X, y).cv_results_["mean_test_score"]
    )
    ours.set_params(cv=None, n_neighbors=[7]).fit(X, y, groups)
    predictions = cross_val_predict(
        KNeighborsClassifier(7), X, y, groups=groups, cv=LeaveOneGroupOut()
    )
    recalls = [np.mean(predictions[y == c] == c) for c in range(3)]
    assert ours.best_score_ == pytest.approx(np.mean(recalls if scoring else predictions == y))


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_bias_variance_gives_what_refitting_would(kind, rng):
    X, y = tied_rows(rng)
    # BiasVariance takes its shortcut only for the class itself, so it refits a subclass.
    refitted = type("Refitted", (kind,), {})
    ours, theirs = (
        fastml.BiasVariance(m(), n_rounds=4, random_state=0).fit(X, y) for m in (kind, refitted)
    )
    assert (ours.loss_, ours.variance_) == pytest.approx((theirs.loss_, theirs.variance_))


@pytest.mark.parametrize("weights", ["uniform", "distance", by_rank])
def test_shards_give_what_one_machine_would(weights, rng):
    da = pytest.importorskip("dask.array")
    distributed = pytest.importorskip("fastml.distributed")
    X, y = tied_rows(rng)
    queries = tied_rows(rng, 40)[0] + [0.5, 0, 0]
    for name, method in (
        ("Classifier", "predict_proba"),
        ("Classifier", "predict"),
        ("Regressor", "predict"),
    ):
        local = getattr(fastml, f"KNeighbors{name}")(weights=weights).fit(X, y)
        sharded = getattr(distributed, f"ShardedKNeighbors{name}")(weights=weights)
        sharded.fit(da.from_array(X, (70, 3)), y)
        assert_allclose(
            getattr(sharded, method)(queries), getattr(local, method)(queries), atol=1e-12
        )


def test_a_graph_of_just_k_neighbours_has_no_tie_to_share(rng):
    X, y = tied_rows(rng)
    model = make_pipeline(
        fastml.KNeighborsTransformer(n_neighbors=4), KNeighborsRegressor(metric="precomputed")
    )
    assert_allclose(
        model.fit(X, y).predict(X), KNeighborsRegressor(distance_ties="first").fit(X, y).predict(X)
    )


def test_memory_is_bounded_when_all_rows_tie(rng):
    y = rng.random(10_000)
    model = KNeighborsRegressor().fit(np.zeros((10_000, 1)), y)
    queries = rng.random((1500, 1))
    clone(model).fit(queries, queries).predict(queries)  # so that compiling is not measured
    tracemalloc.start()
    assert_allclose(model.predict(queries), y.mean())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 1500 * 10_000 / 2


def test_sorting_real_rows_by_their_label_changes_no_vote():
    X, y, X_test, y_test = datasets.real("adult")
    X = X[:, [4, 5, 9]]
    X_test = X_test[:, [4, 5, 9]]
    order = np.argsort(-y, kind="stable")
    model = KNeighborsClassifier().fit(X[order], y[order])
    assert model.score(X_test, y_test) > 0.81
    assert_array_equal(model.predict_proba(X_test), model.fit(X, y).predict_proba(X_test))
