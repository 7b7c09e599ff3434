"""The default resampling, against the definition."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.datasets import load_diabetes, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastml
from fastml import BiasVariance, KNeighborsClassifier, KNeighborsRegressor
from fastml._analysis.resampling import disjoint_draws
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
    n_drawn, n_rounds = (n_rows - -(-n_rows // 10)) // 2, 2 * min(10, n_rows)
    draws = list(islice(disjoint_draws(n_rows, n_drawn, False, rng), n_rounds))
    for a, b in zip(draws[::2], draws[1::2], strict=True):
        assert a.points is b.points
        assert np.bincount(np.r_[a.rows, b.rows, a.points]).max() == 1
    assert np.bincount(np.concatenate([draw.points for draw in draws])).tolist() == [2] * n_rows


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("over", CURVES)
def test_the_variance_is_that_of_fresh_draws(world, over, rng):
    (sample, target), (family, params, name, values) = WORLDS[world], CURVES[over]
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
    guesses = np.array([peer.fit(*sample(50, rng)).predict(points) for _ in range(400)])
    guessed, true = np.eye(3)[guesses].mean(axis=0), target(points)
    doubled = ((true - guessed) ** 2).sum(1), 1 - (guessed**2).sum(1), 1 - (true**2).sum(1)
    terms = [study.bias_, study.variance_, study.noise_]
    assert_allclose(terms, np.mean(doubled, axis=1) / 2, atol=0.005)
    assert study.loss_ == pytest.approx(sum(terms))
    assert study.disagreement_ == pytest.approx(2 * study.variance_)
    assert "400 fresh" in study.summary()


@pytest.mark.parametrize("world", ["friedman", "ring"])
def test_standard_errors_cover_other_points_and_rounds(world, rng):
    sample = WORLDS[world][0]
    model, train = (
        KNeighborsClassifier() if world == "ring" else KNeighborsRegressor(),
        sample(400, rng),
    )
    studies = [
        BiasVariance(model, n_rounds=40, random_state=seed).fit(*train, *sample(300, rng))
        for seed in range(100)
    ]
    terms = np.array([[each.loss_, each.bias_, each.variance_] for each in studies])
    errors = np.array([each.standard_errors_[:3] for each in studies])
    assert ((np.abs(terms - terms.mean(axis=0)) < 2 * errors).mean(axis=0) >= 0.9).all()
    assert (errors.mean(axis=0) < 1.6 * terms.std(axis=0)).all()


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
    assert sorted(sizes) == [10] * 4 + [45] * 4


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
def test_a_k_that_only_all_the_rows_could_supply(kind):
    with pytest.warns(UserWarning, match="has 198 rows"):
        study = curve(kind(), [198, 200], n_rounds=4).fit(*load_diabetes(return_X_y=True))
    assert study.loss_[0] == study.loss_[1]


@pytest.mark.parametrize(
    ("k", "params", "phrases"),
    [
        (1, {"noise": 0.25}, ["outweighs bias", "a larger n_neighbors", "at 450 training rows"]),
        (1, {}, ["about level"]),
        (300, {"noise": 0.25}, ["bias outweighs", "a smaller n_neighbors"]),
        (30, {}, ["cannot tell them apart", "helps only against bias"]),
        (1, {"resample": "bootstrap"}, ["share rows"]),
        ([1, 2, 4], {}, ["Smaller values add variance", "try a larger n_neighbors"]),
        ([150, 300], {}, ["Larger values add bias", "try a smaller n_neighbors"]),
        ([400, 1, 30], {}, ["add variance and larger values add bias", "near 30"]),
        ([30, 31], {}, ["differs too little"]),
    ],
)
def test_the_reading(k, params, phrases, rng):
    model = KNeighborsRegressor(1 if isinstance(k, list) else k)
    study = (
        curve(model, k) if isinstance(k, list) else BiasVariance(model, random_state=0, **params)
    )
    text = " ".join(study.fit(*WORLDS["wave"][0](1000, rng)).summary().split())
    assert [phrase for phrase in phrases if phrase not in text] == []
