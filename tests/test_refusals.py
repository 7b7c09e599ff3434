"""Bad arguments get an error that names the cause, and rare inputs the right answer."""

import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KDTree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import (
    AdaBoostClassifier,
    BiasVariance,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    augment,
    dimensionality,
    plots,
)
from fastml._host.extras import needs_extra

X = np.arange(40.0).reshape(10, 4)
y = np.arange(10) % 2
KNN = KNeighborsRegressor(1)


class TwoColumns(DummyRegressor):
    def predict(self, X):
        return np.zeros((len(X), 2))


def simulate(target, estimator=KNN, sample=lambda n, rng: (X[:n], y[:n]), n_train=4):
    return BiasVariance(estimator, n_rounds=2).simulate(sample, target, n_train=n_train, n_test=4)


def simulate_classes(target):
    return simulate(target, KNeighborsClassifier(1))


def search():
    return NearestNeighbors().fit(X)


def boosted():
    return AdaBoostClassifier().fit(X, y)


def unchecked_weights():
    with sklearn.config_context(assume_finite=True):
        AdaBoostClassifier().fit(X, y, np.full(10, np.inf))


REFUSALS = {
    "neither a classifier": lambda: BiasVariance(KMeans()).fit(X, y),
    "param_range is empty": lambda: BiasVariance(KNN, param_name="p", param_range=[]).fit(X, y),
    "at least 3 rows": lambda: BiasVariance(KNN).fit(X[:1], y[:1]),
    "needs finite": lambda: BiasVariance(DummyRegressor(), noise="estimate").fit(X * np.nan, y),
    "one value for each row": lambda: BiasVariance(TwoColumns()).fit(X, y),
    "must be an integer, got None": lambda: BiasVariance(KNeighborsRegressor(None)).fit(X, y),
    "loss must be": lambda: fastml.bias_variance_decomp(KNN, X, y, X, y, loss="mae"),
    "num_rounds": lambda: fastml.bias_variance_decomp(KNN, X, y, X, y, "mse", num_rounds=1),
    "n_train must be": lambda: simulate(len, n_train=0),
    "returned 10 rows": lambda: simulate(len, sample=lambda n, rng: (X, y)),
    "one number for each row": lambda: simulate(lambda X: X),
    "a column for each class": lambda: simulate_classes(lambda X: X[:, 0]),
    "summing to 1": lambda: simulate_classes(lambda X: X),
    "sample gave 2 classes": lambda: simulate_classes(lambda X: np.full((4, 4), 0.25)),
    "feature_importances_": lambda: (
        AdaBoostClassifier(LogisticRegression()).fit(X, X[:, 0] > 9).feature_importances_
    ),
    "Unsupported mode": lambda: search().kneighbors_graph(mode="weights"),
    "enter integer value": lambda: search().kneighbors(X, 1.5),
    "n_neighbors > 0": lambda: search().kneighbors(X, 0),
    "return_distance must be True": lambda: search().radius_neighbors(X, 1, False, True),
    "no splits": lambda: fastml.KNeighborsRegressorCV(cv=[]).fit(X, y),
    "weights must be": lambda: KNeighborsRegressor().fit(X, y).set_params(weights="x").predict(X),
    "y is sparse": lambda: KNeighborsClassifier().fit(X, csr_array(X)),
    "Complex data": lambda: KNeighborsClassifier().fit(X, y + 1j),
    "numbers for regression": lambda: KNeighborsRegressor().fit(X, ["a"] * 10),
    "None is not among the classes": lambda: boosted().margins(X, [None] * 10),
    "must be finite": unchecked_weights,
    "n_copies": lambda: augment.label_retention(X, y, augment.Compose(), n_copies=0),
    "turned shape": lambda: augment.label_retention(X, y, lambda X, rng: X[:, :1]),
    "finite and from 0": lambda: augment.GaussianNoise(-1)(X, np.random.default_rng(0)),
    "scale has shape": lambda: augment.GaussianNoise([1, 2])(X, np.random.default_rng(0)),
    "max_shift": lambda: augment.ShiftedCrop((2, 2), 2)(X, np.random.default_rng(0)),
    "argument of its own": lambda: augment.Compose([augment.Compose()]),
    "max_queries": lambda: dimensionality.distance_contrast(X, max_queries=0),
    "equally far": lambda: dimensionality.intrinsic_dimension(np.eye(5), n_neighbors=2),
    "A curve needs": lambda: plots.bias_variance_curve(BiasVariance(KNN, n_rounds=5).fit(X, y)),
    "given together": lambda: plots.boosting_error(boosted(), X, y, X),
    "dimensions must be": lambda: plots.contrast_curve(X, dimensions=[9]),
    "not a regular file": lambda: fastml.save(search(), "."),
    "no attribute 'nothing'": lambda: fastml.nothing,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises((ValueError, TypeError, AttributeError, NotImplementedError), match=message):
        REFUSALS[message]()


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match=r"install .*\[tables\]"), needs_extra("tables"):
        import pyarrow  # noqa: F401


def test_the_public_names_can_be_listed():
    assert set(fastml.__all__) <= set(dir(fastml))
    assert "kernels" not in fastml.__all__


def test_a_fitted_model_or_tree_stands_for_its_rows():
    for source in (search(), KDTree(X)):
        indices = NearestNeighbors(n_neighbors=1).fit(source).kneighbors(X, return_distance=False)
        assert_array_equal(indices[:, 0], range(10))


def test_an_unfitted_booster_is_true_although_it_has_no_length():
    assert bool(AdaBoostClassifier()) is True


def test_the_margins_of_a_single_class_are_one():
    assert_array_equal(AdaBoostClassifier().fit(X, [7] * 10).margins(X, [7] * 10), 1)


def test_boosting_a_foreign_tree_gives_its_importances():
    one_column = np.eye(4)[0] * X
    trees = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1)).fit(one_column, X[:, 0] > 9)
    assert_array_equal(trees.feature_importances_, [1, 0, 0, 0])


def test_a_boosted_regressor_predicts_the_same_in_chunks():
    model = fastml.AdaBoostRegressor(KNeighborsRegressor(2), random_state=0).fit(X, X[:, 0])
    whole = model.predict(X)
    with sklearn.config_context(working_memory=0.01):
        assert_array_equal(model.predict(np.tile(X, (20, 1))), np.tile(whole, 20))


def test_a_resample_never_holds_one_class_alone():
    model = AdaBoostClassifier(KNeighborsClassifier(1), n_estimators=1, random_state=0)
    model.fit(X, np.arange(10) == 0, sample_weight=[1e-9, *[1] * 9])
    assert model[0].classes_.tolist() == [False, True]


def test_a_fill_that_the_dtype_cannot_hold():
    images = np.ones((50, 4), np.uint8)
    shifted = augment.ShiftedCrop((2, 2), fill=-0.5)(images, np.random.default_rng(0))
    assert set(shifted.ravel()) == {-0.5, 1}


def test_a_scaler_without_statistics_is_saved(tmp_path):
    model = make_pipeline(StandardScaler(with_mean=False, with_std=False), KNeighborsRegressor(1))
    fastml.save(model.fit(X, y), tmp_path / "model")
    assert_array_equal(fastml.load(tmp_path / "model").predict(X), y)


def test_a_transformer_names_a_column_for_each_training_row():
    names = fastml.KNeighborsTransformer().fit(X).get_feature_names_out()
    assert names[[0, -1]].tolist() == ["kneighborstransformer0", "kneighborstransformer9"]
