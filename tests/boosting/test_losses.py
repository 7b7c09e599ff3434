"""Every loss that `losses/` holds, against its own plain definition. A new loss is tested here too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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


def test_an_unknown_loss_is_an_error():
    with pytest.raises(ValueError, match="no loss named 'hinge'"):
        make_loss("hinge")
    with pytest.raises(ValueError, match="'loss' parameter"):
        GradientBoostingRegressor(loss="log_loss").fit([[0], [1]], [0, 1])
