"""Both exports, on frames with text, categories and dates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from fastml import GradientBoostingClassifier
from fastml.export import to_onnx, to_shap
from tests.export.cases import regressor

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def make_frame(seed, first_year, shops):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp(first_year, 1, 1)
    when = pd.Series(start + pd.to_timedelta(rng.integers(10**8, size=300), "s"))
    frame = pd.DataFrame(
        {
            "shop": rng.choice(list(shops), 300),
            "when": when,
            "price": rng.normal(size=300),
            "code": pd.Categorical(rng.integers(len(shops), size=300)),
            "sent": when.dt.tz_localize("UTC").dt.tz_convert("America/New_York")[::-1].array,
            "wait": pd.to_timedelta(rng.integers(10**6, size=300), "ms"),
            "paid": pd.array(rng.random(300) < 0.5, "boolean"),
            "rooms": pd.array(rng.integers(5, size=300), "Int64"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05).assign(is_new=rng.random(300) < 0.5)


FRAME = make_frame(0, 2019, "abcde")
LATER = make_frame(1, 2021, "abcdefg")
Y = (
    pd.concat(
        [
            FRAME.shop == "b",
            FRAME.when.dt.day_of_week > 3,
            FRAME.when.dt.day_of_year > 100,
            FRAME.code == 2,
            FRAME.sent.dt.hour > 11,
            FRAME.wait.dt.seconds > 500,
            FRAME.paid.fillna(False),
            FRAME.is_new,
        ],
        axis=1,
    )
    .astype(float)
    .sum(axis=1)
)
MODELS_AND_TARGETS = [
    (regressor(), Y),
    (GradientBoostingClassifier(n_estimators=10), Y > 3),
    (GradientBoostingClassifier(n_estimators=10), Y.clip(2, 4)),
]


def as_fed(column, input_type):
    """Convert a column as the manual says."""
    if input_type == "tensor(string)":
        return column.astype(object).fillna("nan").to_numpy()
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.astype("i8" if input_type == "tensor(int64)" else "f8").to_numpy()


def serve(graph, frame):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    feed = {
        each.name: as_fed(frame[each.name], each.type)[:, None] for each in session.get_inputs()
    }
    return session.run(None, feed)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(("model", "y"), MODELS_AND_TARGETS)
def test_a_graph_serves_new_rows_as_predicted(model, y, library):
    model = clone(model).set_params(categorical_features=["code"]).fit(library(FRAME), y)
    outputs = serve(to_onnx(model, library(FRAME.dropna()[:20])), LATER)
    if hasattr(model, "classes_"):
        assert_allclose(outputs[1], model.predict_proba(LATER), atol=1e-5)
    else:
        assert_allclose(outputs[0][:, 0], model.predict(LATER), rtol=1e-6)


@pytest.mark.parametrize("zone", [None, "-03:30", "Europe/Rome", "Australia/Lord_Howe"])
def test_the_calendar_is_that_of_pandas(zone):
    from fastml.export._onnx.calendar import add_calendar_parts
    from fastml.export._onnx.graph import Block, Graph, Output, start_session

    # Every half hour of some years and the second before it, so every change of the clocks.
    years = np.array(["1968", "2000", "2024", "2100", "2499", "2500", "7777"], "M8[s]")
    moments = (years[:, None, None] + 1800 * np.arange(17600)[:, None] - np.arange(2)).ravel()
    seconds = np.append(moments.astype(np.int64) + 0.5, np.nan)[:, None]

    graph = Graph([Block("seconds", seconds.dtype, 1)])
    parts = add_calendar_parts(graph, "seconds", zone)
    outputs = [Output(name, seconds.dtype, [None, 1]) for name in parts.values()]
    served = np.hstack(start_session(graph.to_model(outputs)).run(None, {"seconds": seconds}))
    clock = pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone)
    assert_array_equal(served[:-1].T, [clock.day_of_week, clock.hour, clock.day_of_year])
    assert np.isnan(served[-1]).all()


def test_text_and_dates_may_pass_through_a_pipeline():
    columns = make_column_transformer(
        (SimpleImputer(), ["price"]), ("passthrough", ["shop", "when", "sent", "wait", "is_new"])
    )
    model = make_pipeline(columns.set_output(transform="pandas"), regressor(loss="poisson"))
    (served,) = serve(to_onnx(model.fit(FRAME, Y), FRAME), LATER)
    assert_allclose(served[:, 0], model.predict(LATER), rtol=1e-5)


def test_a_matrix_of_codes_stays_one_input():
    X, later = (frame[["code", "price"]].astype(float).to_numpy() for frame in (FRAME, LATER))
    model = regressor(categorical_features=[0]).fit(X, Y)
    session = onnxruntime.InferenceSession(to_onnx(model, X).SerializeToString())
    assert_allclose(session.run(None, {"X": later})[0][:, 0], model.predict(later), rtol=1e-6)


@pytest.mark.parametrize("levels", [[2**60, 2**60 + 1, 2**60 + 2], [True, False], [0.1, 0.2, 7]])
def test_categories_of_numbers_stay_apart(levels):
    frame = pd.DataFrame({"key": pd.Categorical(levels * 50)})
    model = regressor().fit(frame, frame.key.cat.codes + 1)
    assert_allclose(serve(to_onnx(model, frame), frame)[0][:, 0], model.predict(frame), rtol=1e-6)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["nan", "a"], "the category 'nan'"),
        (["1", 1], "categories of int and str"),
        ([b"a", b"b"], "categories of bytes"),
        (list(pd.date_range("2020", periods=2)), "dates or durations as its categories"),
    ],
)
def test_categories_that_cannot_be_fed_are_refused(levels, message):
    frame = pd.DataFrame({"key": pd.Categorical(levels * 150)})
    with pytest.raises(ValueError, match=f"column 'key' has {message}"):
        to_onnx(regressor().fit(frame, Y), frame)


def test_the_check_finds_a_fault_on_dates_that_the_rows_lack(monkeypatch):
    from fastml.export._onnx import calendar

    winter = FRAME[FRAME.sent.dt.month == 1]
    always_winter = np.array([0]), np.array([-5 * 3600])
    monkeypatch.setattr(calendar, "_periods_of", lambda zone: always_winter)
    with pytest.raises(ValueError, match="rows with new categories and dates"):
        to_onnx(regressor().fit(FRAME, Y), winter)


@pytest.mark.parametrize("background", [None, FRAME[:20]])
@pytest.mark.parametrize(("model", "y"), MODELS_AND_TARGETS)
def test_contributions_of_the_columns_add_up_to_the_score(model, y, background):
    model = clone(model).fit(FRAME, y)
    explainer = to_shap(model, background)
    scores = getattr(model, "decision_function", model.predict)(LATER[:40])
    why = explainer(LATER[:40])
    assert why.feature_names == list(FRAME.columns)
    assert why.values.shape[:2] == why.data.shape == (40, FRAME.shape[1])
    assert_allclose(why.base_values + why.values.sum(axis=1), scores, atol=1e-5)
    assert_array_equal(explainer(pl.from_pandas(LATER[:40])).values, why.values)
    assert_array_equal(explainer.shap_values(LATER.iloc[3]), why.values[3])


def test_a_column_gets_the_contributions_of_its_own_features():
    y = 10.0 * (FRAME.when.dt.day_of_week > 3) + 3.0 * (FRAME.code == 2)
    explainer = to_shap(regressor(max_features=None).fit(FRAME, y))
    values = explainer.shap_values(FRAME)
    sizes = pd.Series(np.abs(values).mean(axis=0), FRAME.columns).sort_values(ascending=False)
    assert list(sizes.index[:2]) == ["when", "code"]
    assert sizes.iloc[2:].sum() < 0.1 * sizes.iloc[0]
    assert_allclose(explainer.shap_interaction_values(FRAME[:9]).sum(axis=2), values[:9], atol=1e-9)
    with pytest.raises(ValueError, match="feature names"):
        explainer(FRAME.iloc[:, ::-1])
