"""Exported graphs, in the real ONNX Runtime."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import preprocessing as prep
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

import fastml
from fastml import AdaBoostClassifier, GradientBoostingClassifier
from fastml.export import to_onnx, to_shap
from tests.export.cases import MODELS_AND_TARGETS, TARGETS, THREE_CLASSES, X, regressor

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")

INPUT_DTYPES = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(int64)": "i8"}


def session_for(model, example):
    graph = to_onnx(model, example)
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString())


def serve(session, rows):
    """Feed rows to a graph as the manual says."""
    feed = {}
    for each in session.get_inputs():
        cells = rows if each.name == "X" else rows[[each.name]]
        if each.type == "tensor(string)":
            feed[each.name] = cells.astype(object).fillna("nan").to_numpy()
        elif hasattr(cells, "columns"):
            feed[each.name] = cells.astype(INPUT_DTYPES[each.type]).to_numpy()
        else:
            feed[each.name] = cells.astype(INPUT_DTYPES[each.type])
    return session.run(None, feed)


def assert_served_as_predicted(model, example, rows):
    outputs = serve(session_for(model, example), rows)
    if hasattr(model, "classes_"):
        assert_array_equal(outputs[0], model.predict(rows))
        assert_allclose(outputs[1], model.predict_proba(rows), atol=1e-5)
    else:
        assert_allclose(outputs[0][:, 0], model.predict(rows), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("model", "y"), MODELS_AND_TARGETS)
def test_rows_next_to_each_threshold_keep_their_side(model, y, dtype):
    training = X.astype(dtype)
    rows = [*training]
    for row, tree in zip(training, model.fit(training, y).trees_, strict=False):
        threshold = dtype(min(tree.tree_.threshold[0], 9))
        for direction in (-np.inf, threshold, np.inf):
            rows.append(row.copy())
            rows[-1][tree.tree_.feature[0]] = np.nextafter(threshold, dtype(direction))
    assert_served_as_predicted(model, training[:1], np.array(rows))


@pytest.mark.parametrize("steps", [[], [prep.StandardScaler()]], ids=["alone", "scaled"])
@pytest.mark.parametrize(
    ("dtype", "expected"), [("f4", "float"), ("f8", "double"), ("i8", "double")]
)
def test_the_input_has_the_precision_of_the_fit(steps, dtype, expected):
    rows = (np.nan_to_num(X) * 9).astype(dtype)
    model = make_pipeline(*steps, regressor()).fit(rows, TARGETS)
    assert session_for(model, rows).get_inputs()[0].type == f"tensor({expected})"


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_frame_of_numbers_is_one_matrix(container):
    frame = container(dict(zip("abcd", X.T.copy(), strict=True)))
    model = regressor().fit(frame, TARGETS)
    assert_allclose(serve(session_for(model, frame), X)[0][:, 0], model.predict(frame), rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_a_log_link(loss, unit):
    model = regressor(loss=loss).fit(X, unit * np.exp(TARGETS - 100))
    assert_allclose(serve(session_for(model, X), X)[0][:, 0], model.predict(X), rtol=1e-5)


def test_a_decimal_on_a_threshold():
    model = regressor().fit([[0.1], [0.3]] * 50, [0, 100] * 50)
    assert model.predict([[0.2]]) == model.predict([[0.1]])
    assert_served_as_predicted(model, [[0.1]], np.array([[0.2]]))


@pytest.mark.parametrize("start", [1.7e9, 10**9], ids=["timestamps", "codes"])
def test_numbers_that_float32_would_merge(start):
    rows = start + np.arange(300)[:, np.newaxis]
    assert_served_as_predicted(regressor().fit(rows, np.sin(rows[:, 0] / 9)), rows[:1], rows)


def test_rows_more_precise_than_the_fit_are_refused_if_that_matters():
    model = regressor().fit(np.float32([[0], [1]] * 50), [0, 100] * 50)
    with pytest.raises(ValueError, match="takes float32, so pass X in the dtype"):
        to_onnx(model, [[0.5 + 1e-12]])


SCALERS = [
    prep.StandardScaler(),
    prep.StandardScaler(with_mean=False, copy=False),
    prep.MinMaxScaler((-1, 1), clip=True),
    prep.MaxAbsScaler(),
    prep.RobustScaler(),
]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1"])
@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_whole_numbers_behind_a_scaler(scaler, dtype, rng):
    # After training on even numbers, each odd one lies on a threshold.
    training = (2 * rng.integers(50, size=(300, 3))).astype(dtype)
    model = make_pipeline(scaler, regressor()).fit(training.copy(), rng.normal(size=300))
    example = training[:2].copy()
    rows = rng.integers(110, size=(500, 3)).astype(dtype)
    served = serve(session_for(model, example), rows)[0][:, 0]
    assert_allclose(served, model.predict(rows), rtol=1e-6, atol=1e-9)
    assert_array_equal(example, training[:2])


@pytest.mark.parametrize("scaler", [None, prep.MaxAbsScaler(), SCALERS[1]], ids=str)
def test_sparse_rows(scaler, rng):
    training = csr_array(2.0 * rng.integers(9, size=(300, 3)))
    model = make_pipeline(scaler, regressor()).fit(training.copy(), rng.normal(size=300))
    rows = rng.integers(18, size=(500, 3)).astype(float)
    served = serve(session_for(model, training), rows)[0][:, 0]
    assert_allclose(served, model.predict(csr_array(rows)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer()],
        [SimpleImputer(add_indicator=True)],
        [SimpleImputer(strategy="median", keep_empty_features=True)],
        [SimpleImputer(), VarianceThreshold(0.9), "passthrough"],
        [SimpleImputer(), prep.PolynomialFeatures(), PCA(5), prep.StandardScaler()],
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_matrix_with_an_empty_column(steps, dtype):
    rows = np.column_stack([np.full(300, np.nan), X]).astype(dtype)
    model = make_pipeline(*steps, regressor()).fit(rows, TARGETS)
    assert_served_as_predicted(model, rows[:5], rows)


@pytest.mark.parametrize(
    "step",
    [
        prep.PolynomialFeatures(3),
        prep.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
        prep.Binarizer(threshold=0.3),
        prep.KBinsDiscretizer(strategy="uniform", encode="ordinal"),
        prep.KBinsDiscretizer(strategy="uniform"),
        make_union(prep.StandardScaler(), "passthrough", "drop", KMeans(2, random_state=0)),
    ],
    ids=lambda step: type(step).__name__,
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_derived_columns_of_short_decimals(step, dtype, rng):
    training, rows = rng.normal(size=(2, 300, 3)).round(1).astype(dtype)
    model = make_pipeline(step, regressor()).fit(training, training.prod(axis=1))
    assert_served_as_predicted(model, training[:5], rows)


def make_frame(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    words = np.array([*"aaaaaaaabbbbbbccccd", "é", np.nan, np.nan], object)
    return pd.DataFrame(
        {
            "word": rng.choice(words, n_rows),
            "none": pd.Series(rng.choice(np.array(["p", "q", None]), n_rows), dtype=object),
            "kind": pd.Categorical(rng.choice(["x", "y"], n_rows)),
            "flag": rng.random(n_rows) < 0.5,
            "count": rng.integers(4, size=n_rows),
            "code": 2**40 + rng.integers(3, size=n_rows),
            "grade": rng.choice([0.1, 0.2, 0.3, np.nan], n_rows),
            "size": rng.choice([*range(9), np.nan], n_rows).astype(np.float32),
            "age (y)": pd.array(rng.choice([20, 30, 40, None], n_rows), "Int64"),
            "blank": np.nan,
        }
    )


FRAME = make_frame(0)
FRAME_TARGETS = sum(np.sin(1 + 2 * pd.factorize(FRAME[name])[0]) for name in FRAME)
NEW_ROWS = make_frame(1).replace({"word": {"d": "unseen"}, "count": {3: 9}})
TEXTS = ["word", "none", "kind"]
CATEGORIES = [*TEXTS, "flag", "count", "code", "grade"]
IGNORE = {"handle_unknown": "ignore"}
UNKNOWN = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
BRANCHES = [
    (prep.OneHotEncoder(**IGNORE), CATEGORIES),
    (prep.OneHotEncoder(**IGNORE, drop="if_binary", dtype=np.float32), CATEGORIES),
    (prep.OneHotEncoder(min_frequency=25, handle_unknown="infrequent_if_exist"), CATEGORIES),
    (prep.OneHotEncoder(**IGNORE, max_categories=3, drop="first", sparse_output=False), [0, 4]),
    (prep.OneHotEncoder(**IGNORE, drop="first"), ["blank", "word"]),
    (prep.OrdinalEncoder(**UNKNOWN), CATEGORIES),
    (prep.OrdinalEncoder(**UNKNOWN, encoded_missing_value=-2, max_categories=3), CATEGORIES),
    (prep.OrdinalEncoder(), slice("none", "flag")),
    (prep.TargetEncoder(), ["word", "flag"]),
    (prep.TargetEncoder(), CATEGORIES),
    (make_pipeline(SimpleImputer(strategy="constant"), prep.OneHotEncoder(**IGNORE)), TEXTS),
    (
        make_pipeline(
            SimpleImputer(strategy="most_frequent", add_indicator=True),
            prep.OrdinalEncoder(**UNKNOWN),
        ),
        CATEGORIES,
    ),
    (
        make_pipeline(
            SimpleImputer(missing_values="a", strategy="constant", fill_value="b"),
            prep.OrdinalEncoder(),
        ),
        ["kind"],
    ),
    (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
    (SimpleImputer(missing_values=0, add_indicator=True), ["count"]),
    (make_pipeline(SimpleImputer(), prep.StandardScaler()), ["size"]),
    (prep.StandardScaler(), ["size", "count", "flag", "age (y)"]),
    (make_pipeline(prep.OneHotEncoder(**IGNORE), prep.MaxAbsScaler()), TEXTS),
    ("passthrough", ["code", "size", "flag"]),
    (prep.StandardScaler(), []),
]


@pytest.mark.parametrize("branch", BRANCHES, ids=lambda branch: " ".join(str(branch[0]).split()))
def test_each_branch_on_new_rows(branch):
    columns = make_column_transformer(branch, ("passthrough", ["grade"]))
    model = make_pipeline(columns, regressor()).fit(FRAME, FRAME_TARGETS)
    assert_served_as_predicted(model, FRAME, NEW_ROWS)


@pytest.mark.parametrize("container", ["default", "pandas"])
def test_a_whole_pipeline_from_reordered_columns(container):
    columns = make_column_transformer(
        (prep.TargetEncoder(), TEXTS),
        (prep.OneHotEncoder(**IGNORE, sparse_output=False), ["count"]),
        ("drop", ["blank"]),
        remainder=prep.MinMaxScaler(),
    )
    columns.set_params(transformer_weights={"targetencoder": 0.3})
    preparation = make_pipeline(columns, SimpleImputer()).set_output(transform=container)
    model = make_pipeline(preparation, GradientBoostingClassifier(n_estimators=10))
    model.fit(FRAME, np.digitize(FRAME_TARGETS, [0, 2]))
    assert_served_as_predicted(model, FRAME[FRAME.columns[::-1]], NEW_ROWS)


@pytest.mark.parametrize("name", ["word", "none"])
def test_missing_text_is_learned_from_the_encoder_if_the_example_has_none(name):
    model = make_pipeline(prep.OneHotEncoder(**IGNORE), regressor())
    model.fit(FRAME[[name]], FRAME[name].isna())
    assert_served_as_predicted(model, FRAME[[name]].dropna(), NEW_ROWS[[name]])


def test_a_polars_frame_and_an_array_of_objects():
    cells = FRAME[["none", "grade"]].to_numpy()
    columns = make_column_transformer((prep.OneHotEncoder(), [0]), (prep.StandardScaler(), [1]))
    polars = pl.DataFrame({"x0": cells[:, 0].tolist(), "x1": FRAME.grade.to_numpy()})
    served_rows = FRAME[["none", "grade"]].set_axis(["x0", "x1"], axis=1)
    for rows in (cells, polars):
        model = make_pipeline(clone(columns), regressor()).fit(rows, FRAME_TARGETS)
        served = serve(session_for(model, rows), served_rows)[0][:, 0]
        assert_allclose(served, model.predict(rows), rtol=1e-6)


def test_an_unknown_category_fails_as_it_does_in_predict():
    model = make_pipeline(prep.OneHotEncoder(), regressor()).fit(FRAME[["word"]], FRAME_TARGETS)
    session = session_for(model, FRAME[["word"]])
    with pytest.raises(Exception, match="unknown_category"):
        serve(session, NEW_ROWS)


def test_the_word_nan_beside_missing_text_is_refused():
    rows = FRAME[["word"]].replace("a", "nan")
    model = make_pipeline(prep.OneHotEncoder(), regressor()).fit(rows, FRAME_TARGETS)
    with pytest.raises(ValueError, match=r"'onehotencoder'.*both missing values and"):
        to_onnx(model, rows)


@pytest.mark.parametrize(
    ("model", "y", "outputs"),
    [
        (regressor(), TARGETS, ["prediction_"]),
        (AdaBoostClassifier(), THREE_CLASSES, ["label_", "probabilities"]),
    ],
)
def test_inputs_have_the_names_of_the_columns(model, y, outputs):
    rows = pd.DataFrame(X, columns=["label", "prediction", "age (y)", "fastml_0_Concat"])
    columns = make_column_transformer(("passthrough", rows.columns))
    pipeline = make_pipeline(columns, model).fit(rows, y)
    session = session_for(pipeline, rows)
    assert [each.name for each in session.get_inputs()] == list(rows.columns)
    assert [each.name for each in session.get_outputs()] == outputs
    assert_served_as_predicted(pipeline, rows, rows)


def test_a_text_vectorizer_goes_through_skl2onnx():
    rows = pd.DataFrame({"note": np.char.add(THREE_CLASSES, " price").astype(object)})
    columns = make_column_transformer((CountVectorizer(lowercase=False), "note"))
    assert_served_as_predicted(make_pipeline(columns, regressor()).fit(rows, TARGETS), rows, rows)


def test_a_class_of_no_weight():
    model = AdaBoostClassifier().fit(X, THREE_CLASSES, THREE_CLASSES != "low")
    assert_served_as_predicted(model, X, X)


def scale_wrongly(fault):
    """Make a converter for a scaler that does nothing, with a fault."""
    return lambda graph, step, blocks, output: [
        blocks[0]._replace(name=fault(graph, blocks[0].name))
    ]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda graph, x: graph.add("Neg", x), "gives other values in ONNX for some rows of X"),
        (lambda graph, x: graph.add("Concat", x, x, axis=1), "gives 2 columns in ONNX"),
        (lambda graph, x: graph.add("Gather", x, graph.constant([5]), axis=1), "fails in ONNX"),
        (lambda graph, x: graph.cast(graph.cast(x, "f4"), "f8"), "rounds differently"),
        (
            lambda graph, x: graph.add("Where", graph.add("IsNaN", x), graph.constant(0.0), x),
            "gives other values in ONNX for some rows with missing values",
        ),
    ],
    ids=["values", "width", "failure", "rounding", "missing"],
)
def test_a_wrong_step_is_refused_by_name(fault, message, monkeypatch):
    from fastml.export._onnx.steps import CONVERTERS

    monkeypatch.setitem(CONVERTERS, prep.StandardScaler, scale_wrongly(fault))
    scaler = prep.StandardScaler(with_mean=False, with_std=False)
    model = make_pipeline(make_column_transformer((scaler, [0])), regressor())
    model.fit([[0.1], [0.3]] * 50, [0, 100] * 50)
    name = r"'columntransformer__standardscaler' \(StandardScaler\) "
    with pytest.raises(ValueError, match=name + message):
        to_onnx(model, [[0.1], [0.2]])


def test_a_step_without_a_converter_is_named():
    model = make_pipeline(prep.FunctionTransformer(np.cbrt), regressor()).fit(X, TARGETS)
    with pytest.raises(ValueError, match="Cannot convert the step 'functiontransformer'"):
        to_onnx(model, X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (fastml.AdaBoostRegressor(), "weighted median"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=1)), "its own estimator"),
        (fastml.KNeighborsClassifier(), "KNeighborsClassifier"),
    ],
)
def test_a_model_that_is_not_a_sum_of_trees_is_refused(model, reason):
    model.fit(np.nan_to_num(X), TARGETS.astype(int))
    with pytest.raises(TypeError, match=reason):
        to_onnx(model, X)
    with pytest.raises(TypeError, match=reason):
        to_shap(model)


@pytest.mark.parametrize(
    ("rows", "reason"), [(X[:, :2], "4 features"), (X[:0], "at least one row"), (X[0], "a table")]
)
def test_rows_of_another_shape_are_refused(rows, reason):
    with pytest.raises(ValueError, match=reason):
        to_onnx(AdaBoostClassifier().fit(X, THREE_CLASSES), rows)
