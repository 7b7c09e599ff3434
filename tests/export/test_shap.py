"""Explanations, in the real shap."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import fastml
from fastml import AdaBoostClassifier, GradientBoostingClassifier
from fastml.export import to_shap
from tests.export.cases import MODELS_AND_TARGETS, TARGETS, THREE_CLASSES, TWO_CLASSES, X, regressor
from tests.processes import ROOT
from tests.stored import QUERIES

shap = pytest.importorskip("shap")

FRAME = pd.DataFrame(X, columns=list("abcd"))


def totals(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.parametrize(("model", "y"), MODELS_AND_TARGETS)
def test_contributions_add_up(model, y):
    explainer = to_shap(model.fit(X, y))
    assert isinstance(explainer, shap.TreeExplainer)
    scores = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(totals(explainer(X)).ravel(), scores.ravel(), atol=1e-9)
    assert_allclose(explainer.expected_value, scores.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_contributions_add_up_to_the_logarithm_under_a_log_link(loss):
    model = regressor(loss=loss).fit(X, np.exp(TARGETS - 100))
    assert_allclose(np.exp(totals(to_shap(model)(X))), model.predict(X))


def test_a_stumps_contribution_is_its_departure_from_the_mean():
    model = regressor(max_depth=1).fit(X, TARGETS)
    expected = []
    for column in range(4):
        changed = X.copy()
        changed[:, column] = X[50, column]
        expected.append(np.mean(model.predict(changed) - model.predict(X)))
    assert_allclose(to_shap(model).shap_values(X[50]), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["__call__", "shap_values", "shap_interaction_values"])
@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (FRAME[list("dcba")], "same order"),
        (FRAME.iloc[0, ::-1], "same order"),
        (pl.DataFrame(X, schema=list("dcba")), "same order"),
        (FRAME.assign(e=1), "unseen at fit time"),
        (FRAME[list("abc")], "now missing"),
        (FRAME.assign(a=np.inf), "inf"),
    ],
    ids=["reversed", "reversed row", "reversed polars", "one more", "one fewer", "infinity"],
)
def test_rows_that_predict_refuses_are_refused(method, rows, reason):
    explainer = to_shap(regressor().fit(FRAME, TARGETS))
    with pytest.raises(ValueError, match=reason):
        getattr(explainer, method)(rows)


def test_a_matrix_or_a_background_with_other_columns_is_refused():
    with pytest.raises(ValueError, match="4 features"):
        to_shap(regressor().fit(X, TARGETS))(X[:, :3])
    with pytest.raises(ValueError, match="same order"):
        to_shap(regressor().fit(FRAME, TARGETS), FRAME[list("dcba")])


def test_each_kind_of_frame_is_explained_by_name_also_after_pickling():
    explainer = to_shap(regressor().fit(FRAME, TARGETS))
    expected = explainer.shap_values(FRAME)
    assert_array_equal(explainer.shap_values(FRAME.iloc[3]), expected[3])
    for rows in (FRAME, pl.DataFrame(X, schema=list("abcd"))):
        explanation = pickle.loads(pickle.dumps(explainer))(rows)
        assert explanation.feature_names == list("abcd")
        assert_array_equal(explanation.values, expected)
        assert_array_equal(explanation.data, X)


def test_weights_count_as_repeated_rows():
    weights = np.where(TARGETS > 100, 9, 1)
    model = regressor(min_samples_leaf=1).fit(X, TARGETS, weights)
    weighted = to_shap(model)
    repeated = to_shap(clone(model).fit(X.repeat(weights, axis=0), TARGETS.repeat(weights)))
    assert weighted.expected_value == pytest.approx(np.average(model.predict(X), weights=weights))
    assert_allclose(weighted.shap_values(X), repeated.shap_values(X), atol=1e-6)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, GradientBoostingClassifier])
def test_a_class_of_no_weight_gets_no_contributions(kind):
    model = kind(n_estimators=10).fit(X, THREE_CLASSES, THREE_CLASSES != "low")
    explanation = to_shap(model)(X)
    assert_allclose(totals(explanation)[:, 1:], model.decision_function(X)[:, 1:], atol=1e-9)
    assert not explanation.values[:, :, 0].any()
    assert_array_equal(model.classes_[totals(explanation).argmax(axis=1)], model.predict(X))


@pytest.mark.parametrize("weighted_class", [0, 7])
def test_one_weighted_class_of_two_is_always_favoured(weighted_class):
    model = GradientBoostingClassifier(n_estimators=3)
    model.fit(X, TWO_CLASSES, weighted_class == TWO_CLASSES)
    assert_array_equal(np.sign(totals(to_shap(model)(X))), np.sign(model.decision_function(X)))


def test_sparse_rows_are_explained_as_dense_ones():
    rows = np.where(X > 0, X, 0)
    model = regressor().fit(csr_array(rows), TARGETS)
    explanation = to_shap(model)(csr_array(rows))
    assert_array_equal(explanation.values, to_shap(model).shap_values(rows))
    assert_allclose(totals(explanation), model.predict(rows))
    sparse_background = to_shap(model, csr_array(rows[:9])).shap_values(csr_array(rows))
    assert_array_equal(sparse_background, to_shap(model, rows[:9]).shap_values(rows))


@pytest.mark.parametrize("offset", [0, 1.7e9], ids=["small", "beyond float32"])
def test_a_background_gives_the_shapley_values_of_the_definition(offset):
    rows = X + offset
    model = regressor().fit(rows, TARGETS)
    background = rows[:150]  # more than shap would keep by itself
    row = rows[np.isnan(rows).any(axis=1)][-1]
    orders = list(permutations(range(4)))
    expected = np.zeros(4)
    for order in orders:
        mixed = background.copy()
        for column in order:
            before = model.predict(mixed).mean()
            mixed[:, column] = row[column]
            expected[column] += (model.predict(mixed).mean() - before) / len(orders)

    explainer = to_shap(model, background)
    assert explainer.expected_value == pytest.approx(model.predict(background).mean())
    assert_allclose(explainer.shap_values(row), expected, atol=1e-6)
    assert_array_equal(explainer(rows[:5]).data, rows[:5])
    with pytest.raises(ValueError, match="without a background"):
        explainer.shap_interaction_values(rows)


def test_a_background_for_several_classes():
    model = GradientBoostingClassifier(n_estimators=5).fit(X, THREE_CLASSES)
    assert_allclose(totals(to_shap(model, X[:20])(X)), model.decision_function(X), atol=1e-5)


def test_trees_too_large_for_a_background_are_refused(monkeypatch):
    monkeypatch.setattr("fastml.export._shap._MAX_NODES_WITH_BACKGROUND", 2)
    with pytest.raises(ValueError, match="up to 2 nodes"):
        to_shap(regressor().fit(X, TARGETS), X)


def test_a_pipeline_is_refused_with_advice():
    with pytest.raises(TypeError, match="its last step"):
        to_shap(make_pipeline(regressor()).fit(X, TARGETS))


def test_a_model_of_the_first_format_is_explained():
    model = fastml.load(ROOT / "tests/stored/v1/discrete.fastml")
    assert_allclose(totals(to_shap(model)(QUERIES)), model.decision_function(QUERIES), atol=1e-9)
