"""Our estimators among scikit-learn's checks, tests and meta-estimators."""

import re
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import ensemble, neighbors
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_classification, make_swiss_roll
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import fastml
from fastml.augment import AugmentedClassifier, AugmentedRegressor, GaussianNoise
from tests.processes import ROOT, run

ESTIMATORS = [
    *(
        getattr(fastml, name)(
            **{"outlier_label": "most_frequent"} if name == "RadiusNeighborsClassifier" else {}
        )
        for name in fastml.__all__
        if re.search("Classifier|Regressor|Neighbors|Imputer", name)
    ),
    AugmentedClassifier(LogisticRegression(), GaussianNoise(0.01)),
    AugmentedRegressor(LinearRegression(), GaussianNoise(0.01)),
]


def expected_failures(estimator):
    if isinstance(estimator, fastml.AdaBoostClassifier):
        return {"check_class_weight_classifiers": "later rounds win back the light classes"}
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    if isinstance(estimator, fastml.KNeighborsClassifier | fastml.KNeighborsRegressor):
        return dict.fromkeys(checks, "a weight scales a vote")
    if isinstance(estimator, fastml.AdaBoostRegressor):
        return dict.fromkeys(checks, "repeated rows give other, and larger, resamples")
    return {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.slow
def test_scikit_learns_own_test_modules(tmp_path):
    options = "-q", "--tb=short", "-ptests.upstream_plugin", "-pno:cacheprovider", "--pyargs"
    modules = [
        "sklearn.neighbors.tests.test_neighbors",
        "sklearn.neighbors.tests.test_graph",
        "sklearn.neighbors.tests.test_neighbors_pipeline",
        "sklearn.ensemble.tests.test_weight_boosting",
    ]
    report = run("-m", "pytest", *options, *modules, cwd=tmp_path)
    assert int(re.search(r"(\d+) passed", report)[1]) > 570


@pytest.mark.slow
def test_an_upstream_test_is_excused_only_for_its_own_reason(tmp_path):
    (tmp_path / "test_impostor.py").write_text(
        "def test_iris():\n    raise ValueError('another fault')"
    )
    with pytest.raises(AssertionError, match="1 failed"):
        run("-m", "pytest", "-q", "-ptests.upstream_plugin", "-pno:cacheprovider", cwd=tmp_path)


def test_isomap_on_our_graph():
    X = make_swiss_roll(300, random_state=0)[0]
    ours = make_pipeline(
        fastml.KNeighborsTransformer(n_neighbors=10), Isomap(n_neighbors=10, metric="precomputed")
    )
    assert_allclose(
        np.abs(ours.fit_transform(X)), np.abs(Isomap(n_neighbors=10).fit_transform(X)), atol=1e-6
    )


def test_tsne_on_our_graph():
    X, y = make_blobs(150, 10, random_state=0)
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    embedded = make_pipeline(fastml.KNeighborsTransformer(n_neighbors=31), tsne).fit_transform(X)
    assert fastml.KNeighborsClassifier().fit(embedded, y).score(None, y) > 0.95


def test_dbscan_on_our_graph():
    X = make_blobs(300, random_state=0)[0]
    graph = fastml.NearestNeighbors(radius=0.5).fit(X).radius_neighbors_graph(X, mode="distance")
    assert_array_equal(
        DBSCAN(0.5, metric="precomputed").fit_predict(graph), DBSCAN(0.5).fit_predict(X)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.BaggingClassifier(
            make_pipeline(model), max_features=0.8, random_state=0
        ),
        CalibratedClassifierCV,
        lambda model: ensemble.StackingClassifier([("model", model)]),
    ],
    ids=["bagging", "calibration", "stacking"],
)
def test_meta_estimators(wrap):
    X, y = make_classification(400, n_informative=5, n_classes=3, class_sep=2, random_state=0)
    ours, theirs = (
        wrap(module.KNeighborsClassifier()).fit(X[:300], y[:300]) for module in (fastml, neighbors)
    )
    assert_allclose(ours.predict_proba(X[300:]), theirs.predict_proba(X[300:]))
    assert wrap(fastml.AdaBoostClassifier()).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


def test_bagging_through_weights_of_which_many_are_zero():
    X, y = make_classification(900, n_informative=5, class_sep=2, random_state=0)
    bagged = ensemble.BaggingClassifier(fastml.KNeighborsClassifier(1), random_state=0)
    assert bagged.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def test_the_umap_recipe_puts_each_row_first_among_its_copies(monkeypatch, rng):
    """Run the manual's lines, and check what they hand to UMAP."""
    umap = Mock()
    monkeypatch.setitem(sys.modules, "umap", umap)
    X = rng.normal(size=(500, 4))
    X = np.vstack([X, X[:100]])
    page = (ROOT / "docs/recipes.md").read_text("utf-8")
    exec(re.search("```python(.*?)```", page, re.DOTALL)[1], {"fastml": fastml, "X": X})

    indices, distances = umap.UMAP.call_args.kwargs["precomputed_knn"]
    assert_array_equal(indices[:, 0], np.arange(600))
    assert_allclose(distances, np.sort(cdist(X, X))[:, :15])
    assert_allclose(distances, np.take_along_axis(cdist(X, X), indices, axis=1))
