"""Pipelines as people build them come back from a file bit for bit."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import exp10, expit, logit
from sklearn import preprocessing as prep
from sklearn.base import clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import fastml

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "word": rng.choice(np.array([*"aaaabbbcd", np.nan], object), 60),
        "kind": rng.choice(["x", "y"], 60),
        "count": rng.integers(4, size=60),
        "size": np.where(rng.random(60) < 0.2, np.nan, rng.random(60)).astype(np.float32),
        "mass": rng.normal(size=60),
        "blank": np.nan,
    }
)
QUERIES = FRAME.assign(word=FRAME.word.replace("d", "new"), mass=FRAME.mass + 0.1)
WORDS = ["word", "kind"]
NUMBERS = ["count", "mass"]
IGNORE = {"handle_unknown": "ignore"}
UNKNOWN = {"handle_unknown": "use_encoded_value", "unknown_value": -1, "encoded_missing_value": -2}
BRANCHES = [
    (prep.OneHotEncoder(**IGNORE), [*WORDS, "count"]),
    (prep.OneHotEncoder(**IGNORE, drop="if_binary", dtype=np.float32, sparse_output=False), WORDS),
    (prep.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=9), WORDS),
    (prep.OneHotEncoder(**IGNORE, max_categories=3, drop="first"), [0, 2]),
    (prep.OneHotEncoder(**IGNORE, max_categories=1), WORDS),
    (prep.OneHotEncoder(**IGNORE, categories=[["y", "z", "x"]], drop=["z"]), ["kind"]),
    (prep.OrdinalEncoder(**UNKNOWN), slice("word", "count")),
    (prep.OrdinalEncoder(**UNKNOWN, max_categories=3), [True, True, False, False, False, False]),
    (make_pipeline(SimpleImputer(strategy="constant"), prep.OneHotEncoder(**IGNORE)), WORDS),
    (make_pipeline(SimpleImputer(strategy="most_frequent"), prep.OrdinalEncoder(**UNKNOWN)), WORDS),
    (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
    (SimpleImputer(strategy="median", keep_empty_features=True), ["size", "blank"]),
    (SimpleImputer(), ["size"]),
    (fastml.KNNImputer(n_neighbors=2, add_indicator=True), ["size", "mass", "blank"]),
    (make_pipeline(fastml.KNNImputer().set_output(transform="pandas"), PCA()), ["size", "mass"]),
    (SimpleImputer(missing_values=0, add_indicator=True), ["count"]),
    (prep.StandardScaler(with_mean=False), NUMBERS),
    (prep.MinMaxScaler((-1, 1), clip=True), NUMBERS),
    (prep.MaxAbsScaler(), NUMBERS),
    (prep.RobustScaler(with_centering=False), NUMBERS),
    (make_pipeline("passthrough", prep.Normalizer("l1"), PCA(0.9, whiten=True)), NUMBERS),
    (prep.StandardScaler(), []),
    (prep.FunctionTransformer(np.log1p, feature_names_out="one-to-one"), ["count"]),
    (prep.OrdinalEncoder(**UNKNOWN, min_frequency=99), WORDS),
    (prep.OneHotEncoder(**IGNORE, min_frequency=99), WORDS),
    (SimpleImputer(strategy="constant", fill_value=3), ["size", "blank"]),
    (SimpleImputer(missing_values=pd.NA), ["size"]),
    *(
        (make_pipeline(scaler, SimpleImputer()), ["size", "blank"])
        for scaler in (prep.MinMaxScaler(), prep.MaxAbsScaler(), prep.RobustScaler())
    ),
]


def assert_round_trip(columns, path, X=FRAME, queries=QUERIES):
    model = make_pipeline(columns, fastml.KNeighborsRegressor(weights="distance"))
    fastml.save(model.fit(X, FRAME.mass), path)
    loaded = fastml.load(path)
    assert_array_equal(loaded.predict(queries), model.predict(queries))
    assert_array_equal(loaded[:-1].get_feature_names_out(), model[:-1].get_feature_names_out())
    assert type(loaded[:-1].transform(queries)) is type(model[:-1].transform(queries))
    assert_array_equal(clone(loaded).fit(X, FRAME.mass).predict(queries), model.predict(queries))
    fastml.save(loaded, path)
    assert_array_equal(fastml.load(path).predict(queries), model.predict(queries))
    assert '"_n_features' not in zipfile.ZipFile(path).read("model.json").decode()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("branch", BRANCHES, ids=lambda branch: " ".join(str(branch[0]).split()))
def test_each_branch(branch, tmp_path):
    assert_round_trip(
        make_column_transformer(branch, ("passthrough", ["mass"])), tmp_path / "model"
    )


@pytest.mark.parametrize("remainder", ["drop", "passthrough", prep.MinMaxScaler()], ids=str)
@pytest.mark.parametrize("form", ["frame", "array", "pandas output"])
def test_remainders_and_containers(remainder, form, tmp_path):
    encoder = prep.OneHotEncoder(sparse_output=form != "pandas output")
    columns = make_column_transformer(
        (encoder, [1]), ("drop", [0, 3, 5]), remainder=remainder, sparse_threshold=1
    )
    if form == "pandas output":
        columns.set_output(transform="pandas")
    data = [each.to_numpy() if form == "array" else each for each in (FRAME, QUERIES)]
    if (form, remainder) == ("array", "passthrough"):
        columns.set_params(sparse_threshold=0)
    assert_round_trip(columns, tmp_path / "model", *data)


@pytest.mark.parametrize(
    "y", [FRAME.mass, FRAME.kind == "x", FRAME["count"]], ids=["real", "2", "4"]
)
def test_a_target_encoder(y, tmp_path):
    encoder = prep.TargetEncoder()
    model = make_pipeline(make_column_transformer((encoder, WORDS)), fastml.KNeighborsRegressor())
    fastml.save(model.fit(FRAME, y), tmp_path / "model")
    assert_array_equal(
        fastml.load(tmp_path / "model")[0].transform(QUERIES), model[0].transform(QUERIES)
    )


def test_randomized_pca_and_a_frame_as_the_covariance(tmp_path, rng):
    X = pd.DataFrame(rng.normal(size=(300, 40)))
    pca = PCA(9, svd_solver="randomized", random_state=0)
    for model in (
        make_pipeline(pca, fastml.KNeighborsRegressor(weights="distance")),
        fastml.KNeighborsRegressor(metric="mahalanobis", metric_params={"V": X.cov()}),
    ):
        fastml.save(model.fit(X, X[0]), tmp_path / "model")
        for queries in (X + 1, X[:1] + 1):
            assert_array_equal(
                fastml.load(tmp_path / "model").predict(queries), model.predict(queries)
            )


def test_a_parameter_of_another_scikit_learn_that_changes_no_result(tmp_path):
    model = make_pipeline(
        make_column_transformer(("passthrough", NUMBERS)), fastml.KNeighborsRegressor()
    )
    fastml.save(model.fit(FRAME, FRAME.mass), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
        for name in old.namelist():
            flagged = b'"force_int_remainder_cols": false, "transformers"'
            new.writestr(name, old.read(name).replace(b'"transformers"', flagged))
    assert_array_equal(fastml.load(tmp_path / "new").predict(QUERIES), model.predict(QUERIES))


def test_a_foreign_branch_is_named(tmp_path):
    columns = make_column_transformer((prep.PowerTransformer(), ["mass"]))
    with pytest.raises(TypeError, match="cannot store PowerTransformer"):
        assert_round_trip(columns, tmp_path / "model")


SHARES = expit(FRAME.mass)  # between 0 and 1, which every function below takes
LOG_TARGET = {"func": np.log1p, "inverse_func": np.expm1}


def assert_same_after_saving(model, y, path):
    rows = FRAME[NUMBERS]
    expected = model.fit(rows, y).predict(QUERIES[NUMBERS])
    fastml.save(model, path)
    loaded = fastml.load(path)
    assert repr(loaded) == repr(model)
    assert loaded.feature_names_in_.tolist() == NUMBERS
    fastml.save(loaded, path)
    for each in (loaded, fastml.load(path), clone(loaded).fit(rows, y)):
        assert_array_equal(each.predict(QUERIES[NUMBERS]), expected, strict=True)


@pytest.mark.parametrize(
    "params",
    [
        LOG_TARGET,
        {"func": np.sqrt, "inverse_func": np.square, "check_inverse": False},
        {"func": np.log10, "inverse_func": exp10},
        {"func": logit, "inverse_func": expit},
        {"transformer": prep.FunctionTransformer(np.log, np.exp)},
        {"transformer": prep.StandardScaler()},
    ],
    ids=str,
)
def test_a_transformed_target(params, tmp_path):
    booster = fastml.GradientBoostingRegressor(n_estimators=5)
    assert_same_after_saving(TransformedTargetRegressor(booster, **params), SHARES, tmp_path / "m")


@pytest.mark.parametrize(
    "y", [SHARES, SHARES.to_frame(), np.c_[SHARES, 2 * SHARES]], ids=["vector", "column", "matrix"]
)
def test_a_transformed_target_inside_and_around_a_pipeline(y, tmp_path):
    function = prep.FunctionTransformer(np.arcsinh)
    knn = fastml.KNeighborsRegressor()
    for model in (
        make_pipeline(function, TransformedTargetRegressor(knn, **LOG_TARGET)),
        TransformedTargetRegressor(make_pipeline(function, knn), **LOG_TARGET),
    ):
        assert_same_after_saving(model, y, tmp_path / "model")


def log1p(y):
    return np.log1p(y)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"func": log1p, "inverse_func": np.expm1}, "log1p"),  # a namesake of NumPy's
        ({"transformer": prep.PowerTransformer()}, "PowerTransformer"),
        ({"regressor": None}, "LinearRegression"),
    ],
)
def test_other_code_around_a_target_is_refused(params, name, tmp_path):
    model = TransformedTargetRegressor(fastml.KNeighborsRegressor()).set_params(**params)
    with pytest.raises(NotFittedError):
        fastml.save(model, tmp_path / "model")
    with pytest.raises(TypeError, match=f"cannot store {name}"):
        fastml.save(model.fit(FRAME[NUMBERS], SHARES), tmp_path / "model")
