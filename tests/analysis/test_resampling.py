"""Disjoint pairs of training sets, their standard errors, and the summary's advice."""

import math
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.datasets import load_diabetes, make_friedman1, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastml
from fastml import BiasVariance, KNeighborsClassifier, KNeighborsRegressor
from fastml._analysis.resampling import DisjointSampler
from tests.datasets import real
from tests.worlds import WORLDS

CURVES = {
    "k": ("KNeighbors", {}, "n_neighbors", [1, 3, 15]),
    "rounds": ("AdaBoost", {}, "n_estimators", [3, 10, 30]),
    "depth": ("AdaBoost", {"n_estimators": 1}, "max_depth", [2, 4, 8]),
}


def curve(model, values, name="n_neighbors", **params):
    return BiasVariance(model, param_name=name, param_range=values, random_state=0, **params)


@pytest.mark.parametrize("n_rows", [3, 19, 100])
def test_pairs_share_no_row_and_each_row_is_held_out_in_turn(n_rows, rng):
    train_size = (n_rows - math.ceil(n_rows / 10)) // 2
    n_rounds = 2 * min(10, n_rows)
    resamples = list(islice(DisjointSampler(n_rows, None, False).pairs(train_size, rng), n_rounds))
    for a, b in zip(resamples[::2], resamples[1::2], strict=True):
        assert a.points is b.points
        assert np.bincount(np.r_[a.rows, b.rows, a.points]).max() == 1
    assert np.bincount(np.concatenate([each.points for each in resamples])).tolist() == [2] * n_rows


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("over", CURVES)
@pytest.mark.slow
@pytest.mark.extended
def test_the_variance_is_that_of_fresh_draws(world, over, rng):
    sample, target = WORLDS[world]
    family, params, name, values = CURVES[over]
    kind = "Regressor" if world in ("wave", "friedman") else "Classifier"
    study = curve(getattr(fastml, family + kind)(**params), values, name, n_rounds=20, n_jobs=1)
    estimates = [clone(study).fit(*sample(600, rng)).variance_ for _ in range(10)]
    study.set_params(n_rounds=160)
    truth = study.simulate(sample, target, n_train=270, n_test=1000, terms="kohavi_wolpert")
    assert_allclose(np.mean(estimates, axis=0), truth.variance_, rtol=0.2)


def test_kohavi_and_wolperts_terms_against_their_definition(rng):
    sample, target = WORLDS["three classes"]
    points = sample(300, rng)[0]
    study = BiasVariance(KNeighborsClassifier(3), n_rounds=399, random_state=0).simulate(
        lambda n, rng: (points, np.arange(n) % 3) if n == 300 else sample(n, rng),
        target,
        n_train=50,
        n_test=300,
        terms="kohavi_wolpert",
    )
    peer = neighbors.KNeighborsClassifier(3)
    predictions = np.array([peer.fit(*sample(50, rng)).predict(points) for _ in range(400)])
    predicted, true = np.eye(3)[predictions].mean(axis=0), target(points)
    doubled = ((true - predicted) ** 2).sum(1), 1 - (predicted**2).sum(1), 1 - (true**2).sum(1)
    terms = [study.bias_, study.variance_, study.noise_]
    assert_allclose(terms, np.mean(doubled, axis=1) / 2, atol=0.005)
    assert study.loss_ == pytest.approx(sum(terms))
    assert study.disagreement_ == pytest.approx(2 * study.variance_)
    assert "400 fresh" in study.summary()


@pytest.mark.parametrize("world", ["friedman", "ring"])
@pytest.mark.slow
@pytest.mark.extended
def test_standard_errors_cover_other_data_sets(world, rng):
    sample, target = WORLDS[world]
    model = KNeighborsClassifier() if world == "ring" else KNeighborsRegressor()
    study = curve(model, [1, 5], n_jobs=1)
    truth = clone(study).simulate(sample, target, n_train=200, n_test=10_000).variance_
    studies = [clone(study).fit(*sample(400, rng), *sample(1000, rng)) for _ in range(40)]
    variances = np.array([each.variance_ for each in studies])
    errors = np.array([each.standard_errors_.variance for each in studies])
    assert (np.abs(variances - truth) < 2 * errors).mean() >= 0.87
    assert (errors.mean(axis=0) < 1.6 * variances.std(axis=0)).all()


@pytest.mark.parametrize("has_test_set", [False, True])
def test_no_group_is_on_two_sides(has_test_set, rng):
    groups = rng.geometric(0.02, 500)
    pool = DisjointSampler(500, groups, has_test_set)
    halves = list(islice(pool.pairs_in_halves(pool.max_size(4), 1, rng), 80))
    pairs = list(islice(pool.pairs(pool.max_size(2), rng), 80))
    for draws, n_sets in (pairs, 2), (halves, 4):
        for first in range(0, 80, n_sets):
            sides = [draw.rows for draw in draws[first : first + n_sets]]
            sides += [] if has_test_set else [draws[first].points]
            assert np.bincount(np.concatenate([np.unique(groups[s]) for s in sides])).max() == 1


def test_copies_in_groups_give_the_loss_of_one_copy(rng):
    X, y = WORLDS["wave"][0](400, rng)
    study = BiasVariance(KNeighborsRegressor(1), noise="estimate", random_state=0)
    one = clone(study).fit(X, y)
    study.fit(X.repeat(5, axis=0), y.repeat(5), groups=np.arange(2000) // 5)
    assert_allclose([study.loss_, study.noise_], [one.loss_, one.noise_], rtol=0.1)
    assert study.standard_errors_.loss == pytest.approx(one.standard_errors_.loss, rel=0.4)


def test_an_estimated_noise_is_a_bound_that_gives_no_advice():
    X, y = make_friedman1(1000, noise=1, random_state=0)
    study = BiasVariance(KNeighborsRegressor(), noise="estimate", random_state=0).fit(X, y)
    assert study.bias_ > -1e-12
    assert "noise, at most" in study.summary()
    without_noise = clone(study).set_params(noise=None).fit(X, y)
    assert study.summary().partition("Here")[2] == without_noise.summary().partition("Here")[2]


def test_a_known_noise_is_shown_without_an_error(rng):
    study = BiasVariance(KNeighborsRegressor(), noise=0.09).fit(*WORLDS["wave"][0](300, rng))
    assert study.summary().splitlines()[2].endswith("  0.09")


def test_fit_and_simulate_give_the_same_variance(rng):
    sample, target = WORLDS["ring"]
    study = BiasVariance(KNeighborsClassifier(), random_state=0)
    simulated = clone(study).simulate(sample, target, n_train=900, n_test=2000)
    assert study.fit(*sample(2000, rng)).variance_ == pytest.approx(simulated.variance_, rel=0.2)


@pytest.mark.parametrize("name", ["moons", "adult", "diamonds", "spambase"])
def test_one_neighbour_has_the_most_variance(name):
    X, y = make_moons(1000, noise=0.4, random_state=0) if name == "moons" else real(name)[:2]
    model = KNeighborsRegressor() if name == "diamonds" else KNeighborsClassifier()
    study = curve(model, [1, 3, 15], n_rounds=20).fit(np.nan_to_num(X[:8000]), y[:8000])
    assert (np.diff(study.variance_) < 0).all()


def test_transformers_are_fitted_once_in_each_round(rng):
    sizes = []
    spy = FunctionTransformer(lambda X: sizes.append(len(X)) or X)
    model = make_pipeline(spy, make_pipeline(StandardScaler(), KNeighborsRegressor()))
    name = "pipeline__kneighborsregressor__n_neighbors"
    curve(model, range(1, 30), name, n_rounds=4).fit(*WORLDS["wave"][0](100, rng))
    # Each round transforms its test points and its training rows. 64 rounds are for the errors.
    assert sorted(sizes) == [10] * 68 + [22] * 64 + [45] * 4


@pytest.mark.parametrize("size", [None, 10])
def test_small_training_sets_and_precomputed_distances(size, rng):
    X, y = WORLDS["friedman"][0](200, rng)
    studies = [
        curve(kind(metric=metric), [1, 4], n_rounds=6, train_size=size).fit(rows, y)
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
        for metric, rows in (("euclidean", X), ("precomputed", cdist(X, X)))
    ]
    assert_allclose([each.variance_ for each in studies[1:]], [studies[0].variance_] * 3)
    assert studies[0].train_size_ == (size or 90)


@pytest.mark.parametrize("kind", [KNeighborsRegressor, neighbors.KNeighborsRegressor])
def test_a_k_above_the_training_size_is_lowered_with_a_warning(kind):
    with pytest.warns(UserWarning, match="has 198 rows") as caught:
        study = curve(kind(), [198, 200], n_rounds=4).fit(*load_diabetes(return_X_y=True))
    assert study.loss_[0] == study.loss_[1]
    assert caught[0].filename == __file__


def test_one_large_group_leaves_the_halves_a_single_row(rng):
    X, y = WORLDS["wave"][0](100, rng)
    groups = np.maximum(np.arange(100), 32)
    fast, refitted = (
        BiasVariance(kind(), n_rounds=4, random_state=0).fit(X, y, X, y, groups=groups)
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    assert_allclose(fast.per_point_, refitted.per_point_, atol=1e-14)


@pytest.mark.parametrize(
    ("k", "params", "phrases"),
    [
        (1, {"noise": 0.25}, ["outweighs bias", "a larger n_neighbors", "at 450 training rows"]),
        (1, {}, ["the data cannot tell"]),
        (300, {"noise": 0.25}, ["bias outweighs", "a smaller n_neighbors"]),
        (30, {}, ["cannot tell them apart", "helps only against bias"]),
        ([1, 2, 4], {}, ["Smaller values add variance", "try a larger n_neighbors"]),
        ([150, 300], {}, ["Larger values add bias", "try a smaller n_neighbors"]),
        ([400, 1, 30], {}, ["add variance and larger values add bias", "near 30"]),
        ([30, 31], {}, ["differs too little"]),
    ],
)
def test_the_advice_in_the_summary(k, params, phrases, rng):
    model = KNeighborsRegressor(1 if isinstance(k, list) else k)
    study = (
        curve(model, k) if isinstance(k, list) else BiasVariance(model, random_state=0, **params)
    )
    text = " ".join(study.fit(*WORLDS["wave"][0](1000, rng)).summary().split())
    assert [phrase for phrase in phrases if phrase not in text] == []
