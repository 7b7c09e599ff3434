"""Built-in trees, against a tree that tries every split, and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier, export_text, plot_tree

from fastml import AdaBoostClassifier, AdaBoostRegressor
from fastml.kernels._boosting import Resampler
from fastml.kernels._boosting.learner import setup
from tests import naive
from tests.boosting.test_stumps import awkward_table

SHAPES = [(3, 1), (None, 1), (None, 3), (5, 7)]  # max_depth and min_samples_leaf


def check_tree(ours, nodes):
    tree = ours.tree_
    assert tree.feature.tolist() == [getattr(node, "feature", -2) for node in nodes]
    for i, node in enumerate(nodes):
        if isinstance(node, naive.Split):
            assert tree.threshold[i] == pytest.approx(node.threshold)
            assert tree.missing_go_to_left[i] == node.missing_left
    return [(i, node) for i, node in enumerate(nodes) if not isinstance(node, naive.Split)]


def scores_before(model, X):
    *earlier, last = model.staged_decision_function(X)
    return [0 * last, *earlier]


@pytest.mark.parametrize(("depth", "least"), SHAPES)
@pytest.mark.parametrize("criterion", ["error", "gini"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_discrete_trees_match_exhaustive_search(n_classes, criterion, depth, least, rng):
    X, y = awkward_table(rng, n_classes, 110)
    given = rng.random(len(y)) + 0.1
    model = AdaBoostClassifier(
        n_estimators=3, criterion=criterion, max_depth=depth, min_samples_leaf=least
    ).fit(X, y, given)
    for ours, scores, error in zip(
        model, scores_before(model, X), model.estimator_errors_, strict=True
    ):
        own = scores * (y - 0.5) if n_classes == 2 else scores[np.arange(len(y)), y]
        weights = softmax(np.log(given) - own)

        def cost(side, weights=weights):
            t = np.bincount(y[side], weights[side])
            return t.sum() - (t.max() if criterion == "error" else (t**2).sum() / t.sum())

        nodes = naive.tree(X, cost, weights, depth, least, idles=criterion == "gini")
        for leaf, here in check_tree(ours, nodes):
            tally = np.bincount(y[here], weights[here], n_classes)
            assert_array_equal(ours.apply(X) == leaf, here)
            assert_allclose(ours.tree_.value[leaf, 0], tally / tally.sum())
            assert ours.tree_.n_node_samples[leaf] == here.sum()
        assert weights[ours.predict(X) != y].sum() == pytest.approx(error)


@pytest.mark.parametrize(("depth", "least"), SHAPES)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_real_trees_match_exhaustive_search(n_classes, depth, least, rng):
    X, y = awkward_table(rng, n_classes, 110)
    model = AdaBoostClassifier(
        n_estimators=3, algorithm="real", max_depth=depth, min_samples_leaf=least
    ).fit(X, y)
    signs = np.where(y[:, None] == (np.arange(n_classes) if n_classes > 2 else [1]), 1, -1)
    for ours, scores in zip(model, scores_before(model, X), strict=True):
        weights = softmax(-signs * scores.reshape(signs.shape) / 2)

        def tally(side, weights=weights):
            return [(weights * (signs == sign))[side].sum(axis=0) for sign in (1, -1)]

        nodes = naive.tree(
            X, lambda side, t=tally: 2 * np.sqrt(np.multiply(*t(side))).sum(), weights, depth, least
        )
        for leaf, here in check_tree(ours, nodes):
            plus, minus = np.add(tally(here), 1 / (n_classes * len(y)))
            votes = ours.tree_.value[leaf, :, 0]
            assert_array_equal(ours.apply(X) == leaf, here)
            if (depth, least) == (None, 1):  # a perfect tree's votes are not smoothed
                assert (votes * signs[here] > 10).all()
            else:
                assert_allclose(votes, np.log(plus / minus) / 2, atol=1e-12)
    assert_allclose(
        model.decision_function(X), 2 * sum(tree.predict(X) for tree in model), atol=1e-11
    )


@pytest.mark.parametrize(("depth", "least"), [(1, 1), (3, 1), (None, 2), (5, 7)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_trees_match_exhaustive_search(offset, depth, least, rng):
    X, _ = awkward_table(rng, 2, 110)
    y = np.round(np.nan_to_num(X[:, :4]).sum(axis=1) * 2**20) / 2**20
    model = AdaBoostRegressor(
        n_estimators=1, max_depth=depth, min_samples_leaf=least, random_state=0
    ).fit(X, y + offset)
    counts = np.ones(110)

    def cost(side):
        return (counts[side] * (y[side] - np.average(y[side], weights=counts[side])) ** 2).sum()

    for leaf, here in check_tree(
        model[0], naive.tree(X, cost, counts, depth, least, counts, 1e-13)
    ):
        assert_allclose(
            model.predict(X[here]) - offset, np.average(y[here], weights=counts[here]), atol=1e-6
        )
        assert model[0].tree_.impurity[leaf] == pytest.approx(cost(here) / counts[here].sum())


@pytest.mark.parametrize(("n_classes", "least"), [(2, 40), (4, 40), (40, 60)])
def test_gini_trees_reproduce_scikit_learn(n_classes, least):
    X, y = make_classification(
        6000, 10, n_informative=8, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    X, shape, given = (
        X.astype(np.float32),
        {"max_depth": 4, "min_samples_leaf": least},
        np.random.default_rng(0).random(6000),
    )
    ours = AdaBoostClassifier(n_estimators=6, criterion="gini", **shape).fit(X, y, given)
    theirs = ensemble.AdaBoostClassifier(
        DecisionTreeClassifier(**shape), n_estimators=6, random_state=0
    ).fit(X, y, given)
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in ("children_right", "threshold", "value", "impurity", "n_node_samples"):
        assert_allclose(getattr(ours[-1].tree_, name), getattr(theirs[-1].tree_, name), atol=1e-7)
    assert export_text(ours[-1]) == export_text(theirs[-1])


def test_the_regressors_trees_read_as_scikit_learns():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    ours = AdaBoostRegressor(n_estimators=5).fit(X.astype("f4"), y)
    for mine, other in [(ours[0], ours.estimator_.fit(X, y))]:
        assert mine.get_params() == other.get_params()
        assert (mine.get_depth(), mine.get_n_leaves()) == (3, other.get_n_leaves())
        assert_allclose(mine.feature_importances_, other.feature_importances_)
        assert_allclose(mine.predict(X), other.predict(X))
        for name in (
            "children_left",
            "feature",
            "threshold",
            "value",
            "impurity",
            "n_node_samples",
        ):
            assert_allclose(getattr(mine.tree_, name), getattr(other.tree_, name))


MODELS = {
    "gini": (AdaBoostClassifier(max_depth=6), 2),
    "error": (AdaBoostClassifier(max_depth=3, criterion="error"), 3),
    "unlimited": (AdaBoostClassifier(max_depth=None, min_samples_leaf=3), 9),
    "real": (AdaBoostClassifier(max_depth=4, algorithm="real"), 2),
    "MH": (AdaBoostClassifier(max_depth=3, algorithm="real", min_samples_leaf=5), 5),
    "stumps": (AdaBoostClassifier(), 3),
    "regressor": (AdaBoostRegressor(max_depth=7, random_state=0), 50),
}


@pytest.fixture(params=MODELS)
def case(request, rng):
    model, n_classes = MODELS[request.param]
    return model.__sklearn_clone__().set_params(n_estimators=5), *awkward_table(
        rng, n_classes, 12000
    )


def answers(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_threads_and_pauses_change_no_bit(case, monkeypatch):
    model, X, y = case
    alone = answers(model.set_params(n_jobs=1).fit(X, y), X), model.feature_importances_
    monkeypatch.setattr(setup, "worth_waking", lambda *_: 5)  # more workers than may ever start
    monkeypatch.setattr(setup, "_BUFFERED_CELLS", 0)
    monkeypatch.setattr(setup, "CHUNK_BYTES", 3000)
    assert_array_equal(answers(model.set_params(n_jobs=2).fit(X, y), X), alone[0])
    assert_array_equal(model.feature_importances_, alone[1])


def test_sparse_rows_give_the_model_of_their_dense_form(case, rng):
    model, X, y = case
    X = np.c_[X, np.zeros(len(X))][:3000]
    X[:, :5] *= rng.random((3000, 5)) < [0.9, 0.5, 0.02, 0.3, 0.1]
    expected = answers(model.fit(X, y[:3000]), X)
    assert_array_equal(answers(model, sparse.coo_array(X)), expected)
    assert_array_equal(answers(model.fit(sparse.csc_matrix(X), y[:3000]), X), expected)
    assert_array_equal(model.trees_[0].predict(sparse.csr_array(X)), model.trees_[0].predict(X))


def test_a_very_wide_sparse_table(rng):
    columns = rng.integers(200_000, size=20_000)
    X = sparse.csr_array((np.ones(20_000), (np.arange(20_000), columns)), (20_000, 200_000))
    y = np.isin(columns, columns[:3])
    assert AdaBoostClassifier(max_depth=3).fit(X, y).score(X, y) == 1


def test_the_last_stage_is_the_prediction_and_every_tree_can_be_drawn(case):
    model, X, y = case
    model.fit(X[:500], y[:500])
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert "feature_" in export_text(model.trees_[-1])
    assert len(plot_tree(model.trees_[0], max_depth=1, filled=True)) >= 3
    with pytest.raises(ValueError, match="infinity at row 1, column 8"):
        model.predict([[0] * 9, [0] * 8 + [np.inf]])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.trees_[0].predict([[0, 0]])


def test_the_median_is_that_of_the_trees(rng):
    X, y = make_friedman1(500, noise=1, random_state=0)
    model = AdaBoostRegressor(n_estimators=37, max_depth=12, random_state=0).fit(X, y)
    queries = np.where(rng.random((333, 10)) < 0.02, np.nan, rng.random((333, 10)))
    each = [tree.predict(queries) for tree in model]
    expected = np.quantile(
        each, 0.5, axis=0, weights=model.estimator_weights_, method="inverted_cdf"
    )
    assert_array_equal(model.predict(queries), expected)


@pytest.mark.parametrize("scale", [1e-300, 1e307])
def test_targets_and_thresholds_at_the_ends_of_float64(scale):
    X, y = 1.7e9 + np.arange(40)[:, None], np.repeat([-9.0, 3, 5, 9], 10) * scale
    model = AdaBoostRegressor(random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model[-1].predict(X), y)
    assert model.estimator_weights_[-1] > model.estimator_weights_[:-1].sum()


@pytest.mark.parametrize("spread", [0, 3, 30])
def test_a_resample_is_numpys(spread, rng):
    weights = np.exp(spread * rng.normal(size=4096))
    expected = np.random.default_rng(0).choice(4096, 4096, p=weights / weights.sum())
    assert_array_equal(
        Resampler(weights, weights / weights.sum(), "linear").draw(np.random.default_rng(0)),
        expected,
    )


def test_a_tree_sees_what_no_stump_can():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    assert (len(model), model.algorithm_) == (1, "discrete")
    assert_allclose(model.margins(X, y), 1)
