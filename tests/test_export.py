"""Exported models, in the real shap and ONNX Runtime."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import AdaBoostClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from fastml.export import to_onnx, to_shap
from tests.processes import ROOT
from tests.stored import QUERIES

onnx, onnxruntime, shap = map(pytest.importorskip, ("onnx", "onnxruntime", "shap"))

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4))
AMOUNTS = X[:, 0] * X[:, 1] + X[:, 2] + 100
THREE = np.array(["low", "mid", "top"])[np.digitize(AMOUNTS, [99.5, 100.5])]
X[rng.random(X.shape) < 0.1] = np.nan
CLASSIFIERS = [
    AdaBoostClassifier(),
    AdaBoostClassifier(algorithm="discrete", max_depth=3),
    AdaBoostClassifier(algorithm="real", max_depth=2),
    GradientBoostingClassifier(n_estimators=20),
]
CASES = [
    *((model, y) for model in CLASSIFIERS for y in (THREE, (AMOUNTS > 100) * 7)),
    (GradientBoostingClassifier(n_estimators=2), np.ones(300, bool)),
    (GradientBoostingRegressor(n_estimators=20), AMOUNTS),
    (GradientBoostingRegressor(n_estimators=20, loss="quantile"), AMOUNTS),
]


def served(model, example, **inputs):
    graph = to_onnx(model, example)
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize(("model", "y"), CASES)
def test_contributions_add_up(model, y):
    explainer = to_shap(model.fit(X, y))
    assert type(explainer) is shap.TreeExplainer
    scores = getattr(model, "decision_function", model.predict)(X)
    explanation = explainer(X)
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals, scores.reshape(totals.shape), atol=1e-9)
    assert_allclose(explainer.expected_value, scores.mean(axis=0), atol=1e-6)


def test_a_stumps_contribution_is_its_departure_from_the_mean():
    model, expected = GradientBoostingRegressor(max_depth=1).fit(X, AMOUNTS), []
    for column in range(4):
        changed = X.copy()
        changed[:, column] = X[50, column]
        expected.append(np.mean(model.predict(changed) - model.predict(X)))
    assert_allclose(to_shap(model).shap_values(X[50]), expected, atol=1e-9)


@pytest.mark.parametrize(("model", "y"), CASES)
def test_rows_next_to_each_threshold_keep_their_side(model, y):
    trees = [tree.tree_ for tree in model.fit(X, y).trees_]
    rows = [X.astype(np.float32)]
    for direction in (-np.inf, None, np.inf):
        rows.append(moved := np.resize(rows[0], (len(trees), 4)))
        for row, tree in zip(moved, trees, strict=True):
            near = np.float32(min(tree.threshold[0], 9))
            row[tree.feature[0]] = np.nextafter(near, np.float32(direction or near))
    outputs = served(model, X, X=(rows := np.concatenate(rows)))
    if hasattr(model, "classes_"):
        assert_array_equal(outputs[0], model.predict(rows))
        assert_allclose(outputs[1], model.predict_proba(rows), atol=1e-5)
    else:
        assert_allclose(outputs[0][:, 0], model.predict(rows), rtol=1e-6)


def test_a_pipeline_on_a_frame():
    frame = pd.DataFrame({"a": X[:, 0], "n": np.arange(300) % 7, "word": THREE[::-1]})
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a"]),
        (OneHotEncoder(), ["word"]),
        remainder="passthrough",
    )
    model = make_pipeline(columns, GradientBoostingClassifier(n_estimators=20)).fit(frame, THREE)
    inputs = {name: frame[[name]].to_numpy() for name in frame}
    labels, shares = served(model, frame, **inputs | {"a": inputs["a"].astype(np.float32)})
    assert_array_equal(labels, model.predict(frame))
    assert_allclose(shares, model.predict_proba(frame), atol=1e-5)
    model = make_pipeline(SimpleImputer(), GradientBoostingRegressor()).fit(X, AMOUNTS)
    assert_allclose(served(model, X, X=X.astype("f4"))[0][:, 0], model.predict(X), rtol=1e-6)
    with pytest.raises(TypeError, match="its last step"):
        to_shap(model)


def test_a_class_with_no_weight():
    model = AdaBoostClassifier().fit(X, THREE, THREE != "low")
    assert_allclose(served(model, X, X=X.astype("f4"))[1], model.predict_proba(X), atol=1e-5)
    with pytest.raises(TypeError, match="all weighed 0"):
        to_shap(model)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (fastml.AdaBoostRegressor(), "weighted median"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=1)), "its own estimator"),
        (fastml.KNeighborsClassifier(), "no sum of trees"),
    ],
)
def test_what_cannot_be_expressed_is_refused(model, reason):
    model.fit(np.nan_to_num(X), AMOUNTS.astype(int))
    for export in (to_shap, lambda model: to_onnx(model, X)):
        with pytest.raises(TypeError, match=reason):
            export(model)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="4 columns"):
        to_onnx(AdaBoostClassifier().fit(X, THREE), X[:, :2])


def test_a_model_of_the_first_format_is_explained():
    model = fastml.load(ROOT / "tests/stored/v1/discrete.fastml")
    explanation = to_shap(model)(QUERIES)
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals, model.decision_function(QUERIES), atol=1e-9)
