"""Built-in trees, against a tree that tries every split, and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier, export_text, plot_tree

from fastml import AdaBoostClassifier, AdaBoostRegressor
from fastml.kernels._boosting import Resampler
from fastml.kernels._boosting.learner import setup
from tests import naive
from tests.boosting.test_stumps import awkward_table

LIMITS = [(3, 1), (None, 1), (None, 3), (5, 7)]  # max_depth and min_samples_leaf


def check_splits(tree, expected_nodes):
    """Compare a tree's splits with those of `naive.tree`, and give each leaf with its rows."""
    structure = tree.tree_
    assert structure.feature.tolist() == [getattr(node, "feature", -2) for node in expected_nodes]
    leaves = []
    for number, node in enumerate(expected_nodes):
        if isinstance(node, naive.Split):
            assert structure.threshold[number] == pytest.approx(node.threshold)
            assert structure.missing_go_to_left[number] == node.missing_left
        else:
            leaves.append((number, node))
    assert len(leaves) > 1
    return leaves


def scores_before_each_round(model, X):
    *earlier, last = model.staged_decision_function(X)
    return [np.zeros_like(last), *earlier]


@pytest.mark.parametrize(("depth", "min_leaf"), LIMITS)
@pytest.mark.parametrize("criterion", ["error", "gini"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_discrete_trees_match_exhaustive_search(n_classes, criterion, depth, min_leaf, rng):
    X, y = awkward_table(rng, n_classes, 110)
    sample_weight = rng.random(len(y)) + 0.1
    model = AdaBoostClassifier(
        n_estimators=3, criterion=criterion, max_depth=depth, min_samples_leaf=min_leaf
    ).fit(X, y, sample_weight)
    for ours, scores, error in zip(
        model, scores_before_each_round(model, X), model.estimator_errors_, strict=True
    ):
        true_scores = scores * (y - 0.5) if n_classes == 2 else scores[np.arange(len(y)), y]
        weights = softmax(np.log(sample_weight) - true_scores)

        def cost(side, weights=weights):
            sums = np.bincount(y[side], weights[side])
            if criterion == "error":
                return sums.sum() - sums.max()
            return sums.sum() - (sums**2).sum() / sums.sum()

        nodes = naive.tree(X, cost, weights, depth, min_leaf, idles=criterion == "gini")
        for leaf, in_leaf in check_splits(ours, nodes):
            class_sums = np.bincount(y[in_leaf], weights[in_leaf], n_classes)
            assert_array_equal(ours.apply(X) == leaf, in_leaf)
            assert_allclose(ours.tree_.value[leaf, 0], class_sums / class_sums.sum())
            assert ours.tree_.n_node_samples[leaf] == in_leaf.sum()
        assert weights[ours.predict(X) != y].sum() == pytest.approx(error)


@pytest.mark.parametrize(("depth", "min_leaf"), LIMITS)
@pytest.mark.parametrize("n_classes", [2, 5])
def test_real_trees_match_exhaustive_search(n_classes, depth, min_leaf, rng):
    X, y = awkward_table(rng, n_classes, 110)
    model = AdaBoostClassifier(
        n_estimators=3, algorithm="real", max_depth=depth, min_samples_leaf=min_leaf
    ).fit(X, y)
    signs = np.where(y[:, None] == (np.arange(n_classes) if n_classes > 2 else [1]), 1, -1)
    for ours, scores in zip(model, scores_before_each_round(model, X), strict=True):
        weights = softmax(-signs * scores.reshape(signs.shape) / 2)

        def class_sums(side, weights=weights):
            return [(weights * (signs == sign))[side].sum(axis=0) for sign in (1, -1)]

        def cost(side, class_sums=class_sums):
            plus, minus = class_sums(side)
            return 2 * np.sqrt(plus * minus).sum()

        nodes = naive.tree(X, cost, weights, depth, min_leaf)
        for leaf, in_leaf in check_splits(ours, nodes):
            plus, minus = np.add(class_sums(in_leaf), 1 / (n_classes * len(y)))
            votes = ours.tree_.value[leaf, :, 0]
            assert_array_equal(ours.apply(X) == leaf, in_leaf)
            if (depth, min_leaf) == (None, 1):  # a perfect tree's votes are not smoothed
                assert (votes * signs[in_leaf] > 10).all()
            else:
                assert_allclose(votes, np.log(plus / minus) / 2, atol=1e-12)
    assert_allclose(
        model.decision_function(X), 2 * sum(tree.predict(X) for tree in model), atol=1e-11
    )


@pytest.mark.parametrize(("depth", "min_leaf"), [(1, 1), (3, 1), (None, 2), (5, 7)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_trees_match_exhaustive_search(offset, depth, min_leaf, rng):
    X, _ = awkward_table(rng, 2, 110)
    y = np.round(np.nan_to_num(X[:, :4]).sum(axis=1) * 2**20) / 2**20
    model = AdaBoostRegressor(
        n_estimators=1, max_depth=depth, min_samples_leaf=min_leaf, random_state=0
    ).fit(X, y + offset)
    counts = np.ones(110)

    def cost(side):
        return (counts[side] * (y[side] - np.average(y[side], weights=counts[side])) ** 2).sum()

    for leaf, in_leaf in check_splits(
        model[0], naive.tree(X, cost, counts, depth, min_leaf, counts, 1e-13)
    ):
        assert_allclose(
            model.predict(X[in_leaf]) - offset,
            np.average(y[in_leaf], weights=counts[in_leaf]),
            atol=1e-6,
        )
        assert model[0].tree_.impurity[leaf] == pytest.approx(cost(in_leaf) / counts[in_leaf].sum())


@pytest.mark.parametrize(("n_classes", "min_leaf"), [(2, 40), (4, 40), (40, 60)])
def test_gini_trees_reproduce_scikit_learn(n_classes, min_leaf):
    X, y = make_classification(
        6000, 10, n_informative=8, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    X = X.astype(np.float32)
    limits = {"max_depth": 4, "min_samples_leaf": min_leaf}
    sample_weight = np.random.default_rng(0).random(6000)
    ours = AdaBoostClassifier(n_estimators=6, criterion="gini", **limits).fit(X, y, sample_weight)
    theirs = ensemble.AdaBoostClassifier(
        DecisionTreeClassifier(**limits), n_estimators=6, random_state=0
    ).fit(X, y, sample_weight)
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in ("children_right", "threshold", "value", "impurity", "n_node_samples"):
        assert_allclose(getattr(ours[-1].tree_, name), getattr(theirs[-1].tree_, name), atol=1e-7)
    assert export_text(ours[-1]) == export_text(theirs[-1])


def test_the_first_regression_tree_is_scikit_learns():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    ours = AdaBoostRegressor(n_estimators=5).fit(X.astype("f4"), y)
    first = ours[0]
    expected = ours.estimator_.fit(X, y)
    assert first.get_params() == expected.get_params()
    assert first.get_depth() == 3
    assert first.get_n_leaves() == expected.get_n_leaves()
    assert_allclose(first.feature_importances_, expected.feature_importances_)
    assert_allclose(first.predict(X), expected.predict(X))
    for name in ("children_left", "feature", "threshold", "value", "impurity", "n_node_samples"):
        assert_allclose(getattr(first.tree_, name), getattr(expected.tree_, name))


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
    X, y = awkward_table(rng, n_classes, 12000)
    return clone(model).set_params(n_estimators=5), X, y


def scores_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_threads_and_batch_sizes_do_not_change_the_model(case, monkeypatch):
    model, X, y = case
    expected = scores_of(model.set_params(n_jobs=1).fit(X, y), X)
    expected_importances = model.feature_importances_
    monkeypatch.setattr(setup, "worth_waking", lambda *_: 5)  # more workers than may ever start
    monkeypatch.setattr(setup, "_BUFFERED_CELLS", 0)
    monkeypatch.setattr(setup, "CHUNK_BYTES", 3000)
    assert_array_equal(scores_of(model.set_params(n_jobs=2).fit(X, y), X), expected)
    assert_array_equal(model.feature_importances_, expected_importances)


def test_sparse_rows_give_the_model_of_their_dense_form(case, rng):
    model, X, y = case
    X = np.c_[X, np.zeros(len(X))][:3000]
    X[:, :5] *= rng.random((3000, 5)) < [0.9, 0.5, 0.02, 0.3, 0.1]
    expected = scores_of(model.fit(X, y[:3000]), X)
    assert_array_equal(scores_of(model, sparse.coo_array(X)), expected)
    assert_array_equal(scores_of(model.fit(sparse.csc_matrix(X), y[:3000]), X), expected)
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


def test_the_prediction_is_the_weighted_median_of_the_trees(rng):
    X, y = make_friedman1(500, noise=1, random_state=0)
    model = AdaBoostRegressor(n_estimators=37, max_depth=12, random_state=0).fit(X, y)
    queries = np.where(rng.random((333, 10)) < 0.02, np.nan, rng.random((333, 10)))
    predictions = [tree.predict(queries) for tree in model]
    expected = np.quantile(
        predictions, 0.5, axis=0, weights=model.estimator_weights_, method="inverted_cdf"
    )
    assert_array_equal(model.predict(queries), expected)


@pytest.mark.parametrize("scale", [1e-300, 1e307])
def test_targets_and_thresholds_at_the_ends_of_float64(scale):
    X = 1.7e9 + np.arange(40)[:, None]
    y = np.repeat([-9.0, 3, 5, 9], 10) * scale
    model = AdaBoostRegressor(random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model[-1].predict(X), y)
    assert model.estimator_weights_[-1] > model.estimator_weights_[:-1].sum()


@pytest.mark.parametrize("spread", [0, 3, 30])
def test_a_resample_equals_numpys_choice(spread, rng):
    weights = np.exp(spread * rng.normal(size=4096))
    expected = np.random.default_rng(0).choice(4096, 4096, p=weights / weights.sum())
    assert_array_equal(
        Resampler(weights, weights / weights.sum(), "linear").draw(np.random.default_rng(0)),
        expected,
    )


def test_one_tree_of_depth_two_learns_xor():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    y = [0, 1, 1, 0]
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    assert (len(model), model.algorithm_) == (1, "discrete")
    assert_allclose(model.margins(X, y), 1)
