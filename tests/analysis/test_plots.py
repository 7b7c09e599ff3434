import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons

from fastml import (
    AdaBoostClassifier,
    BiasVariance,
    KNeighborsClassifier,
    KNeighborsRegressor,
    plots,
)
from fastml.dimensionality import distance_contrast

X, y = make_moons(200, noise=0.3, random_state=0)


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "values"), [("n_neighbors", [1, 9, 81]), ("weights", ["uniform", "distance"])]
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


def test_the_margins_reach_the_largest_one(ax):
    model = AdaBoostClassifier().fit(X, y)
    assert plots.margin_distribution(model, X, y, ax=ax) is ax
    assert np.max(ax.lines[0].get_xdata()) == model.margins(X, y).max()


def test_the_contrast_curve_ends_at_all_the_columns(ax):
    assert plots.contrast_curve(X, ax=ax).lines[0].get_ydata()[-1] == distance_contrast(X)


def study_over(name, values):
    model = AdaBoostClassifier(n_estimators=3)
    return BiasVariance(model, n_rounds=4, param_name=name, param_range=values).fit(X, y)


@pytest.mark.parametrize(
    ("values", "scale"), [(np.logspace(-3, 0), "log"), (np.linspace(0.001, 1), "linear")]
)
def test_the_axis_suits_the_range(values, scale, ax):
    plots.bias_variance_curve(study_over("learning_rate", values[::7]), ax=ax)
    assert ax.get_xscale() == scale
    assert ax.get_legend().get_title().get_text() == "Kohavi-Wolpert terms at 90 training rows"


def test_legends_fit_in_small_subplots():
    figure, panels = plt.subplots(2, 3, figsize=(9, 5), layout="constrained")
    model, axes = AdaBoostClassifier().fit(X, y), iter(panels.flat)
    plots.bias_variance_curve(study_over("n_estimators", [1, 2]), ax=next(axes))
    plots.learning_curve(KNeighborsClassifier(), X, y, ax=next(axes))
    plots.boosting_error(model, X, y, X, y, ax=next(axes))
    plots.margin_distribution(model, X, y, ax=next(axes))
    plots.decision_regions(model, X, y, ax=next(axes))
    plots.contrast_curve(X, ax=next(axes))
    figure.draw_without_rendering()
    for ax in panels.flat:
        corners = ax.get_legend().get_window_extent().corners()
        assert all(ax.get_window_extent().contains(*corner) for corner in corners)
    plt.close(figure)


def test_the_learning_curve_shows_each_size(ax):
    study = BiasVariance(KNeighborsClassifier(), n_rounds=6, random_state=0)
    plots.learning_curve(study, X, y, train_sizes=[0.25, 10], ax=ax)
    expected = [study.set_params(train_size=size).fit(X, y).variance_ for size in (10, 50)]
    assert_allclose(ax.lines[2].get_data(), [[10, 50], expected])
    with pytest.raises(ValueError, match="train_sizes is empty"):
        plots.learning_curve(study, X, y, train_sizes=[])
    with pytest.raises(ValueError, match="leave param_name unset"):
        plots.learning_curve(study.set_params(param_name="p"), X, y)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_regions_lie_where_the_model_predicts_them(make_frame, ax):
    frame = make_frame({"east": [0, 0, 9, 9], "north": [0, 1, 0, 1]})
    model = KNeighborsClassifier(1).fit(frame, list("abcd"))
    picture = plots.decision_regions(model, frame, list("abcd"), ax=ax).images[0].get_array()
    assert picture[[0, -1, 0, -1], [0, 0, -1, -1]].tolist() == [0, 1, 2, 3]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")
    numbers = KNeighborsRegressor(1).fit(frame, [5, 6, 7, 8])
    assert plots.decision_regions(numbers, frame, [5, 6, 7, 8]).images[0].get_array()[0, -1] == 7
    with pytest.raises(ValueError, match="two columns"):
        plots.decision_regions(model, np.eye(4), list("abcd"))


def test_contrast_falls_though_the_first_columns_are_nearly_blank(rng, ax):
    blank = rng.integers(255, size=(500, 10)) * (rng.random((500, 10)) < 0.004)
    plots.contrast_curve(np.c_[blank, rng.random((500, 200)) * 255], [2, 8, 32, 210], ax=ax)
    assert (np.diff(ax.lines[0].get_ydata()) < 0).all()
