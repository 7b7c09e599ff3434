"""Every loss in `losses/`, against its plain definition. A new loss is found and tested here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import fastml
from fastml import GradientBoostingClassifier, GradientBoostingRegressor
from fastml.kernels._boosting import loss_names, make_loss
from fastml.kernels._boosting.losses.interface import LossData

REGRESSION = sorted(loss_names(classification=False))
CLASSIFICATION = sorted(loss_names(classification=True))
# Each is a loss's name and its number of classes, or 0.
CASES = [(name, 0) for name in REGRESSION]
CASES += [(name, n_classes) for name in CLASSIFICATION for n_classes in (2, 4)]


def targets(rng, n_classes, n_rows=200):
    """Targets for regression are positive, so that every loss takes them."""
    return rng.integers(n_classes, size=n_rows) if n_classes else rng.gamma(2, 3, n_rows)


def run_kernels(loss, y, weights, rng):
    """Give a loss's data after its kernels have run on random scores."""
    start = loss.starting_scores(y, weights)
    standardized = loss.link.standardize(y, start)
    scores = rng.normal(size=(len(start), len(y))) / 3
    data = LossData(
        y=standardized.y.astype(float),
        weights=weights,
        scores=scores,
        offsets=standardized.offsets,
        parameters=np.array(loss.parameters(y, weights), float),
        gradients=np.empty_like(scores),
        hessians=np.empty_like(scores),
        losses=np.empty(len(y)),
        residuals=np.empty(len(y)),
        residual_weights=np.empty(len(y)),
    )
    kernels = loss.kernels(len(start))
    if kernels.start_round is not None:
        kernels.start_round(data, 0, len(y))
    kernels.gradients(data, 0, 70)
    kernels.gradients(data, 70, len(y))
    return data, standardized.y, kernels


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_the_kernel_and_the_held_out_loss_agree(name, n_classes, rng):
    loss = make_loss(name, 0.8)
    weights = rng.random(200) + 0.1
    data, y, _ = run_kernels(loss, targets(rng, n_classes), weights, rng)
    held_out = loss.held_out_loss(y, data.scores.T + data.offsets, weights)
    assert np.average(data.losses, weights=weights) == pytest.approx(held_out, rel=1e-9)
    assert data.losses.min() >= 0
    assert data.hessians.min() >= 0


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_the_gradients_are_the_derivatives_of_the_loss(name, n_classes, rng):
    loss = make_loss(name, 0.8)
    data, _, kernels = run_kernels(loss, targets(rng, n_classes), rng.random(200) + 0.1, rng)
    gradients = data.gradients[-1].copy()
    hessians = data.hessians[-1].copy()
    step = 1e-5
    data.scores[-1] += step
    kernels.gradients(data, 0, 200)
    losses_above = data.losses.copy()
    gradients_above = data.gradients[-1].copy()
    data.scores[-1] -= 2 * step
    kernels.gradients(data, 0, 200)
    assert_allclose(gradients, (losses_above - data.losses) / (2 * step), atol=1e-4)
    if kernels.leaf_value is None:  # otherwise the hessians may be stand-ins
        assert_allclose(hessians, (gradients_above - data.gradients[-1]) / (2 * step), atol=1e-4)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_an_estimator_learns_with_it(name, n_classes, rng):
    X = rng.random((1200, 3))
    y = np.exp(3 * X[:, 0]) * rng.uniform(0.9, 1.1, len(X))
    kind = GradientBoostingRegressor
    if n_classes:
        kind = GradientBoostingClassifier
        y = (n_classes * X[:, 0]).astype(int)
    model = kind(loss=name, n_estimators=60, learning_rate=0.2, max_features=None)
    model.fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
    assert model.score(X[900:], y[900:]) > 0.8
    assert model.validation_score_[-1] > model.validation_score_[0]


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_the_starting_scores_are_near_the_best_constant(name, n_classes, rng):
    loss = make_loss(name, 0.8)
    y = targets(rng, n_classes, 5000)
    weights = rng.random(len(y)) + 0.1
    standardized = loss.link.standardize(y, loss.starting_scores(y, weights))

    def loss_at(shift):
        scores = np.tile(standardized.offsets, (len(y), 1))
        scores[:, -1] += shift
        return loss.held_out_loss(standardized.y, scores, weights)

    assert loss_at(0) < min(loss_at(-0.03), loss_at(0.03))


def test_an_unknown_loss_is_an_error():
    with pytest.raises(ValueError, match="no loss named 'hinge'"):
        make_loss("hinge")
    with pytest.raises(ValueError, match="'loss' parameter"):
        GradientBoostingRegressor(loss="log_loss").fit([[0], [1]], [0, 1])


FEW_ROUNDS = {"n_estimators": 8, "max_depth": 3, "min_samples_leaf": 100}


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_log_link_losses_reproduce_scikit_learn(loss, rng):
    X = rng.integers(50, size=(4000, 4)).astype(float)  # so that its bins lose no threshold
    means = 40 * np.exp((X[:, 0] - X[:, 1]) / 50)
    y = rng.poisson(means) if loss == "poisson" else rng.gamma(4, means / 4)
    ours = GradientBoostingRegressor(
        loss=loss, **FEW_ROUNDS, l2_regularization=0, max_features=None
    )
    theirs = ensemble.HistGradientBoostingRegressor(
        loss=loss, max_iter=8, max_depth=3, min_samples_leaf=100, early_stopping=False
    )
    assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), rtol=1e-5)
    assert_allclose(list(ours.staged_predict(X))[-1], ours.predict(X))


def test_huber_reproduces_scikit_learn():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    X = X.astype(np.float32)
    y[::20] += 200
    settings = {"loss": "huber", "alpha": 0.8, **FEW_ROUNDS}
    ours = GradientBoostingRegressor(**settings, l2_regularization=0, max_features=None).fit(X, y)
    theirs = ensemble.GradientBoostingRegressor(**settings, random_state=0).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_huber_learns_targets_that_are_mostly_zero(rng):
    X = rng.random((2000, 2))
    y = np.where(X[:, 0] > 0.95, 5.0, 0.0)
    assert GradientBoostingRegressor(loss="huber", n_estimators=100).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("loss", REGRESSION)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_unit_of_the_targets_does_not_matter(loss, scale, rng):
    X = rng.random((300, 3))
    y = rng.gamma(2, np.exp(X[:, 0]))
    model = GradientBoostingRegressor(loss=loss, n_estimators=5)
    assert_allclose(model.fit(X, y * scale).predict(X) / scale, model.fit(X, y).predict(X))


def test_rare_large_counts_do_not_overshoot(rng):
    X = rng.random((5000, 3))
    y = rng.poisson(np.where(X[:, 0] > 0.99, 5000, 0.01))
    predictions = GradientBoostingRegressor(loss="poisson", n_estimators=100).fit(X, y).predict(X)
    assert predictions.min() > 0
    assert predictions[X[:, 0] > 0.99].mean() == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("poisson", [1, -2], "not negative, but y holds -2"),
        ("poisson", [0, 0], "every training target is 0"),
        ("gamma", [1, 0], "positive targets, but y holds 0"),
    ],
)
def test_targets_outside_the_domain_are_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(loss=loss).fit([[0], [1]], y)


def test_the_link_belongs_to_the_fitted_model(rng, tmp_path):
    X = rng.random((100, 2))
    y = rng.poisson(3, 100)
    model = GradientBoostingRegressor(loss="poisson", n_estimators=3, warm_start=True).fit(X, y)
    expected = model.predict(X)
    fastml.save(model.set_params(loss="squared_error"), tmp_path / "model")
    assert_allclose(fastml.load(tmp_path / "model").predict(X), expected)
    with pytest.raises(ValueError, match="cannot change to loss='squared_error'"):
        model.fit(X, y)
