"""Inputs on which careless defaults would give a wrong answer, or a score that leaks."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context, neighbors
from sklearn.datasets import load_diabetes, make_classification
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import fastml
from fastml import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressorCV,
    NearestNeighbors,
    plots,
)
from fastml.augment import AugmentedRegressor, GaussianNoise
from tests.processes import run_code

X, Y = make_classification(120, 5, random_state=0)
CLASSIFIERS = [KNeighborsClassifier, KNeighborsClassifierCV, AdaBoostClassifier]


def test_k_is_chosen_under_the_class_weights():
    X, y = make_classification(4000, weights=[0.95], flip_y=0, random_state=0)
    search = KNeighborsClassifierCV(class_weight="balanced").fit(X[:2000], y[:2000])
    left_out = search.best_estimator_.predict(None)
    assert search.best_score_ == pytest.approx(recall_score(y[:2000], left_out, average="macro"))
    assert recall_score(y[2000:], search.predict(X[2000:])) > 0.7


@pytest.mark.parametrize("sizes", [[5] * 40, [100, 70, *[3] * 10]])
def test_leave_one_out_leaves_out_the_whole_group(sizes, rng):
    groups = rng.permutation(np.repeat([f"g{i}" for i in range(len(sizes))], sizes))
    rows = rng.normal(size=(200, 3))
    y = rng.normal(size=200)
    order = np.argsort(np.where(groups == groups[:, None], np.inf, cdist(rows, rows)))
    search = KNeighborsRegressorCV([1, 7], scoring="neg_mean_squared_error").fit(rows, y, groups)
    expected = [-np.mean((y[order[:, :k]].mean(axis=1) - y) ** 2) for k in (1, 7)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize(
    ("inner", "inner_score"),
    [
        (KNeighborsRegressorCV(), lambda m: m.best_score_),
        (KNeighborsRegressorCV(cv=3), lambda m: m.best_score_),
        (KNeighborsRegressorCV(cv=KFold(shuffle=True, random_state=0)), lambda m: m.best_score_),
        (make_pipeline(StandardScaler(), KNeighborsRegressorCV()), lambda m: m[-1].best_score_),
        (
            GridSearchCV(neighbors.KNeighborsRegressor(), {"n_neighbors": [1, 20]}),
            lambda m: m.best_score_,
        ),
        (
            GridSearchCV(KNeighborsRegressorCV(), {"p": [2]}, cv=2),
            lambda m: m.best_estimator_.best_score_,
        ),
        (AdaBoostRegressor(max_depth=12, n_iter_no_change=5), lambda m: m.validation_score_[-1]),
    ],
)
def test_a_row_and_its_copies_stay_on_one_side(inner, inner_score):
    X, y = load_diabetes(return_X_y=True)
    model = AugmentedRegressor(inner, GaussianNoise(0.05), random_state=0)
    assert inner_score(model.fit(scale(X)[:300], y[:300]).estimator_) < 0.6
    assert model.score(scale(X)[300:], y[300:]) > 0


def test_a_validation_that_cannot_be_told_the_groups_is_refused():
    model = AugmentedRegressor(GradientBoostingRegressor(n_iter_no_change=2), GaussianNoise(0.1))
    with pytest.raises(ValueError, match="Turn its early stopping off"):
        model.fit(X, Y)


@pytest.mark.parametrize("groups", [[1, 2], [np.nan] * 120, [None, "a"] * 60])
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match=r"^groups "):
        KNeighborsClassifierCV().fit(X, Y, groups)


@pytest.mark.parametrize(
    "model", [KNeighborsClassifierCV(), KNeighborsClassifierCV(cv=KFold()), AdaBoostClassifier()]
)
def test_routed_groups_for_an_outer_splitter(model):
    with config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(120) // 4}
        assert cross_val_score(model, X, Y, cv=GroupKFold(3), params=params).min() > 0.7


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="needs array_api_compat there")
def test_weights_under_array_api_dispatch():
    code = """
        import sklearn, fastml
        sklearn.set_config(array_api_dispatch=True)
        print(fastml.KNeighborsClassifier(2).fit([[0], [1]], [0, 1], [1, 2]).predict([[0]]))
    """
    assert run_code(code, SCIPY_ARRAY_API="1").strip() == "[1]"


@pytest.mark.parametrize("units", [[1, 1, 1], [1e3, 1, 1e-1]])
def test_mahalanobis_with_a_column_of_totals(units, rng):
    rows = rng.normal(size=(300, 3)) * units
    rows = np.c_[rows, rows.sum(axis=1)]
    queries = rng.normal(size=(20, 4))
    V = np.cov(rows.T)
    search = NearestNeighbors(metric="mahalanobis", metric_params={"V": V}).fit(rows)
    truth = cdist(queries, rows, "mahalanobis", VI=np.linalg.pinv(V, 1e-13))
    assert_allclose(search.kneighbors(queries)[0], np.sort(truth)[:, :5], rtol=1e-5)


@pytest.mark.parametrize("point", [[48.9, 2.4], [2.1, 0.6], [0.5, 100]])
def test_haversine_refuses_degrees_and_swapped_columns(point):
    search = NearestNeighbors(n_neighbors=1, metric="haversine")
    search.fit(np.radians([[90, -180]]).astype(np.float32))
    index = fastml.kernels.Index([[0, 0]], "haversine")
    for call in (search.fit, search.partial_fit, search.kneighbors, index.add):
        with pytest.raises(ValueError, match=r"degrees.*order of the columns"):
            call([point])


@pytest.mark.filterwarnings("ignore:.* are copies of another row")
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_sparse_dummies_and_integers_held_as_objects(kind):
    table = pd.DataFrame(X.round()).astype(str).add_prefix("c")
    sparse, dense = (pd.get_dummies(table, sparse=flag) for flag in (True, False))
    model = kind().fit(sparse, Y.astype(object))
    assert_array_equal(model.feature_names_in_, dense.columns)
    assert model.score(sparse, pd.Series(Y, dtype=object)) == kind().fit(dense, Y).score(dense, Y)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_each_row_has_an_edge_to_itself(mode):
    rows = [[1, 0], [1, 0], [1, 0], [0, 0], [0, 1]]
    options = {"metric": "cosine", "include_self": True, "mode": mode}
    graphs = [fastml.kneighbors_graph(rows, k, **options) for k in (1, 2)]
    for graph in (*graphs, fastml.radius_neighbors_graph(rows, 0.5, **options)):
        assert graph.indices[graph.indptr[:-1]].tolist() == [0, 1, 2, 3, 4]
        assert_array_equal(graph.diagonal(), mode == "connectivity")
    assert graphs[1].nnz == 10


def test_a_tree_checks_names_and_its_path_ends_in_its_leaf(rng):
    frame = pd.DataFrame({"time": 1.7e9 + rng.integers(2000, size=200), "x": rng.random(200)})
    tree = AdaBoostClassifier(max_depth=4).fit(frame, frame.time // 300 % 2).trees_[0]
    paths = tree.decision_path(frame)
    assert_array_equal(paths.indices[paths.indptr[1:] - 1], tree.apply(frame))
    assert_array_equal(np.ravel(paths.sum(axis=0)), tree.tree_.n_node_samples)
    with pytest.raises(ValueError, match="same order"):
        tree.predict(frame[["x", "time"]])


def test_the_error_plot_of_a_regressor():
    model = AdaBoostRegressor().fit(X, X[:, 0])
    (line,) = plots.boosting_error(model, X, X[:, 0]).lines
    assert line.get_ydata()[-1] == pytest.approx(np.mean((model.predict(X) - X[:, 0]) ** 2) ** 0.5)
