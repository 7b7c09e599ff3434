import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons

from fastml import AdaBoostClassifier, BiasVariance, KNeighborsClassifier, plots
from fastml.dimensionality import distance_contrast

X, y = make_moons(200, noise=0.3, random_state=0)


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "values"), [("n_neighbors", [1, 9, 99]), ("weights", ["uniform", "distance"])]
)
def test_the_curve_marks_the_best_value(name, values, ax):
    study = BiasVariance(
        KNeighborsClassifier(), param_name=name, param_range=values, random_state=0
    ).fit(X, y)
    assert plots.bias_variance_curve(study, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), study.loss_)
    assert ax.lines[-1].get_label() == f"best: {name} = {values[study.loss_.argmin()]}"


def test_the_error_stays_under_its_bound(ax):
    model = AdaBoostClassifier().fit(X, y)
    assert plots.boosting_error(model, X, y, X[:50], y[:50], ax=ax) is ax
    training, _, bound = (line.get_ydata() for line in ax.lines)
    assert (training <= bound).all()
    assert training[-1] == 1 - model.score(X, y)


def test_margins_and_contrast(ax):
    model = AdaBoostClassifier().fit(X, y)
    assert plots.margin_distribution(model, X, y, ax=ax) is ax
    assert np.max(ax.lines[0].get_xdata()) == model.margins(X, y).max()
    assert plots.contrast_curve(X).lines[0].get_ydata()[-1] == distance_contrast(X)
