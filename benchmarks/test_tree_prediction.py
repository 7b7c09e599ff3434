"""Prediction from boosted trees. Each library has its own trees, of the same number and depth."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import fastml.export
from benchmarks.test_boosting import gradient_booster
from benchmarks.workloads import labelled, regression
from fastml.kernels._runtime import VECTOR_BITS

N_QUERIES = 300_000
N_TRAINING_ROWS = 30_000
N_SINGLE_ROWS = 1000
DEPTH_6_TARGET = 2 if VECTOR_BITS == 512 else 1.2


def table_of(name, size):
    """Give training rows and targets, and N_QUERIES test rows with theirs."""
    if name == "synthetic":
        X, y, X_test, y_test = regression(size(N_QUERIES))
    else:
        X, y, X_test, y_test = labelled(name, size)
    repeated = np.arange(size(N_QUERIES)) % len(y_test)
    training = slice(size(N_TRAINING_ROWS))
    return X[training], y[training].astype(float), X_test[repeated], y_test[repeated]


@cache
def fitted(library, name, n_rounds, depth, size):
    X, y, _, _ = table_of(name, size)
    return gradient_booster(library, "Regressor", n_rounds, depth).fit(X, y)


def predictor(library, fit, X):
    """Give a function of rows. oneDAL is given XGBoost's trees, and ONNX Runtime is given ours."""
    if library == "oneDAL":
        return pytest.importorskip("daal4py.mb").convert_model(fit("XGBoost")).predict
    if library == "ONNX Runtime":
        runtime = pytest.importorskip("onnxruntime")
        graph = fastml.export.to_onnx(fit("fastml"), X[:10])
        session = runtime.InferenceSession(graph.SerializeToString())
        return lambda rows: session.run(None, {"X": rows})[0][:, 0]
    return fit(library).predict


@pytest.mark.parametrize("library", ["fastml", "oneDAL", "XGBoost", "ONNX Runtime"])
@pytest.mark.parametrize(
    ("name", "n_rounds", "depth", "target"),
    [
        ("synthetic", 100, 6, DEPTH_6_TARGET),
        ("diamonds", 500, 6, DEPTH_6_TARGET),
        ("synthetic", 150, 8, 1.2),
        ("adult", 150, 8, 1.2),
    ],
)
def test_a_batch(name, n_rounds, depth, target, library, race, size):
    X, _, queries, truth = table_of(name, size)
    fit = partial(fitted, name=name, n_rounds=n_rounds, depth=depth, size=size)
    work = partial(predictor(library, fit, X), queries)
    workload = f"300,000 rows of {name}, {n_rounds} trees of depth {depth}"
    predictions = race("prediction", workload, library, work, target=target)
    assert r2_score(truth, np.ravel(predictions)) > 0


def one_by_one(predict, rows):
    return lambda: [predict(row) for row in rows]


@pytest.mark.parametrize("library", ["fastml", "LightGBM"])
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_one_row_of_an_array(kind, library, race, size):
    X, y, queries, _ = table_of("synthetic", size)
    model = gradient_booster(library, kind, 100).fit(X, y if kind == "Regressor" else y > 0)
    if library == "LightGBM":
        predict = model.booster_.predict
    else:
        predict = getattr(model, "predict_proba", model.predict)
    rows = list(queries[: size(N_SINGLE_ROWS), np.newaxis])
    workload = f"1,000 single rows of an array, {kind.lower()}"
    answers = race("prediction", workload, library, one_by_one(predict, rows), target=1)
    assert np.ptp(answers) > 0


@pytest.mark.parametrize("library", ["fastml", "LightGBM"])
def test_one_row_of_a_frame(library, race, size):
    X, y, _, _ = table_of("synthetic", size)
    frame = pd.DataFrame(X[:, :20]).add_prefix("column ")
    for name in frame.columns[:6]:
        frame[name] = (3 * frame[name]).round().astype(str).astype("category")
    model = gradient_booster(library, "Regressor", 100).fit(frame, y)
    rows = [frame[row : row + 1] for row in range(100)]
    workload = "100 single rows of a frame with categories"
    answers = race("prediction", workload, library, one_by_one(model.predict, rows), target=3)
    assert np.ptp(answers) > 0
