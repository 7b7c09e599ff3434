"""Gradient boosting on frames with text, categories, dates and nullable columns."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.tree import export_text

import fastml
from fastml import BiasVariance, GradientBoostingClassifier, GradientBoostingRegressor
from fastml._boosting import gradient_base
from fastml._boosting.frames.dates import calendar_parts, seconds_of
from fastml.augment import AugmentedRegressor


def regressor(**params):
    return GradientBoostingRegressor(**{"n_estimators": 30, "learning_rate": 0.2, **params})


def shops(n_rows=600, seed=0):
    """Make a frame with every kind of column. The target needs the city, weekday and price."""
    rng = np.random.default_rng(seed)
    city = rng.integers(30, size=n_rows)
    start = pd.Timestamp("2021-01-01", tz="Europe/Rome")
    sold = start + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    X = pd.DataFrame(
        {
            "city": [f"city {number}" for number in city],
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows)),
            "sold": sold,
            "wait": pd.to_timedelta(rng.integers(10**6, size=n_rows), "ms"),
            "member": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "visits": pd.array(rng.integers(9, size=n_rows), "Int64"),
            "price": rng.normal(size=n_rows),
        }
    )
    y = 3 * np.sin(city) + 4 * (sold.day_of_week >= 5) + X["price"].to_numpy()
    for position, name in enumerate(X):
        X.loc[position::97, name] = None
    return X, y


@pytest.fixture(scope="module")
def fitted():
    X, y = shops()
    return regressor().fit(X, y), X, y


@pytest.fixture
def features_in_fit(monkeypatch):
    """Give a function that fits a model, and returns the rows that its trees were grown on."""
    seen = []
    presort = gradient_base.presort
    monkeypatch.setattr(gradient_base, "presort", lambda X, *a: seen.append(X) or presort(X, *a))

    def fit(model, *args, **kwargs):
        clone(model).fit(*args, **kwargs)
        return seen[-1]

    return fit


def test_learns_from_categories_and_weekdays(fitted):
    model, X, _ = fitted
    assert model.score(*shops(seed=1)) > 0.85
    assert model.n_features_in_ == 7
    assert model.feature_names_in_.tolist() == list(X)
    importances = pd.Series(model.feature_importances_, X.columns)
    assert set(importances.nlargest(3).index) == {"city", "sold", "price"}
    assert importances.sum() == pytest.approx(1)


SAME_TABLE = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow dtypes": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda X: X.astype(object),
    "category order": lambda X: X.assign(
        city=X["city"].astype("category"),
        size=X["size"].cat.set_categories(["unused", "S", "M", "L"], ordered=True),
    ),
    "units": lambda X: X.assign(sold=X["sold"].dt.as_unit("s"), wait=X["wait"].dt.as_unit("ns")),
}


@pytest.mark.parametrize("convert", SAME_TABLE.values(), ids=SAME_TABLE)
def test_the_form_of_a_table_does_not_matter(fitted, convert):
    model, X, y = fitted
    expected = model.predict(X)
    assert_array_equal(regressor().fit(convert(X), y).predict(X), expected)
    assert_array_equal(model.predict(convert(X)), expected)
    for row in range(8):  # each of the first rows misses another value
        assert model.predict(convert(X[row : row + 1])) == expected[row]


def test_the_codes_of_levels_do_not_matter():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(40, size=400), np.arange(400) % 4, rng.normal(size=400)])
    y = np.sin(X[:, 0]) + np.cos(3 * X[:, 1]) + X[:, 2]
    recoded = X.copy()
    recoded[:, :2] = rng.permutation(40)[X[:, :2].astype(int)] - 7.5
    expected = regressor(categorical_features=[0, 1]).fit(X, y).predict(X)
    by_mask = regressor(categorical_features=[True, True, False]).fit(recoded, y)
    assert_array_equal(by_mask.predict(recoded), expected)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    by_name = regressor(categorical_features=["a", "b"]).fit(frame, y)
    assert_array_equal(by_name.predict(frame), expected)
    rows = [[f"level {a}", b, c] for a, b, c in X.tolist()]
    assert_array_equal(regressor(categorical_features=[0, 1]).fit(rows, y).predict(rows), expected)


@pytest.mark.parametrize("named", [[3], [-1], [True], ["nothing"]])
def test_unknown_categorical_features_are_refused(named):
    X = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="categorical_features"):
        regressor(categorical_features=named).fit(X, [1, 2, 3])


@pytest.mark.parametrize(
    "model",
    [
        regressor(n_estimators=1),
        regressor(n_estimators=1, loss="quantile"),
        regressor(n_estimators=1, loss="huber"),
        GradientBoostingClassifier(n_estimators=1, class_weight="balanced"),
    ],
    ids=["mean", "quantile", "huber", "classes"],
)
def test_a_label_never_reaches_its_own_row_its_copy_or_its_group(model, features_in_fit):
    X, y = shops(200)
    y = np.digitize(y, [0, 2, 4])
    X.iloc[150] = X.iloc[20]
    groups = np.arange(200) // 4
    changed = y.copy()
    changed[20] = (y[20] + 2) % 4
    before = features_in_fit(model, X, y, groups=groups)
    after = features_in_fit(model, X, changed, groups=groups)
    related = [20, 21, 22, 23, 150]
    assert_array_equal(before[related], after[related])
    assert not np.array_equal(before, after, equal_nan=True)


def test_held_out_labels_reach_no_features(features_in_fit):
    X, y = shops(200)
    model = regressor(n_estimators=1, n_iter_no_change=1, validation_fraction=0.3)
    before = features_in_fit(model, X, y)
    is_held_out = X["price"].notna() & ~X["price"].isin(before[:, -1])
    assert is_held_out.sum() > 40
    assert_array_equal(features_in_fit(model, X, y + 100 * is_held_out), before)


def test_statistics_are_shrunk_means():
    X, y = shops()
    table = regressor(n_estimators=1).fit(X, y)._columns[0]
    deviations = pd.Series(y - y.mean()).groupby(X["city"])
    expected = (deviations.sum() / (deviations.size() + 10))[table["levels"]]
    assert_allclose(table["table"][:-2, 1], expected, rtol=1e-6)


def test_whole_weights_equal_repeated_rows():
    X, y = shops(300)
    weights = np.random.default_rng(0).integers(4, size=300)
    rows = np.repeat(np.arange(300), weights)
    model = regressor(min_samples_leaf=1, max_depth=2, n_estimators=5)
    weighted = clone(model).fit(X, y, weights)
    assert_allclose(weighted.predict(X), model.fit(X.iloc[rows], y[rows]).predict(X), atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_lone_category_is_learned_although_its_rows_are_equal(noise):
    rng = np.random.default_rng(0)
    level = rng.integers(50, size=2000)
    X = pd.DataFrame({"level": level.astype(str)})
    model = regressor().fit(X, np.sin(level) + noise * rng.normal(size=2000))
    assert r2_score(np.sin(level), model.predict(X)) > 0.95


def test_unseen_levels_are_average_and_missing_ones_are_learned():
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=3000)
    X = pd.DataFrame({"level": np.where(level < 10, None, level.astype(str))})
    y = np.where(level < 10, 9, np.sin(level))
    unseen, missing = regressor().fit(X, y).predict(pd.DataFrame({"level": ["new", None]}))
    assert unseen == pytest.approx(y.mean(), abs=0.5)
    assert missing == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize("n_classes", [3, 40])
def test_many_classes(n_classes):
    level = np.random.default_rng(0).integers(80, size=2400)
    X = pd.DataFrame({"level": level.astype(str)})
    model = GradientBoostingClassifier(n_estimators=5, max_features=None, l2_regularization=1)
    assert model.fit(X, level % n_classes).score(X, level % n_classes) > 0.95


def test_a_quantile_sees_levels_that_differ_only_in_spread():
    rng = np.random.default_rng(0)
    level = rng.integers(40, size=4000)
    X = pd.DataFrame({"level": level.astype(str)})
    y = rng.normal(size=4000) * np.where(level % 2, 5, 1)
    predictions = regressor(loss="quantile").fit(X, y).predict(X)
    assert predictions[level % 2 == 1].mean() > 3 * predictions[level % 2 == 0].mean()


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns", "+05:30"])
def test_calendar_parts_match_pandas(zone):
    seconds = np.random.default_rng(0).integers(-(10**8), 2 * 10**9, size=500)
    dates = pd.to_datetime(seconds, unit="s")
    local = dates if zone is None else dates.tz_localize("UTC").tz_convert(zone)
    parts = calendar_parts(seconds_of(dates.to_numpy()), zone)
    assert_array_equal(parts["weekday"], local.day_of_week)
    assert_array_equal(parts["hour"], local.hour)
    assert_array_equal(parts["day of year"], local.day_of_year)


def test_the_same_moment_in_another_time_zone_predicts_the_same(fitted):
    model, X, _ = fitted
    in_tokyo = X.assign(sold=X["sold"].dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(model.predict(in_tokyo), model.predict(X))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_days_times_and_decimals(library):
    X = library(
        {
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(7 * n) for n in range(40)],
            "time": [datetime.time(n % 24, 30) for n in range(40)],
            "amount": [Decimal(n % 7) / 4 for n in range(40)],
            "nothing": [None] * 40,
        }
    )
    model = regressor().fit(X, np.arange(40))
    names = ["day", "day (day of year)", "time", "amount", "nothing (frequency rank)"]
    assert model.trees_[0].feature_names_in_.tolist() == names
    assert model.score(X, np.arange(40)) > 0.95


@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("city", 7, "holds numbers, but held text"),
        ("price", "7", "holds text or categories, but held numbers"),
        ("sold", 7, "holds numbers, but held dates"),
        ("sold", "2021-01-01", "holds text or categories, but held dates.*pd.to_datetime"),
        ("sold", pd.Timestamp("2021-01-01"), "has no time zone"),
        ("wait", pd.Timestamp("2021-01-01"), "holds dates, but held durations"),
    ],
)
def test_a_column_of_another_kind_is_refused_by_name(fitted, n_rows, name, value, message):
    model, X, _ = fitted
    with pytest.raises(ValueError, match=f"Column '{name}'.*{message}"):
        model.predict(X[:n_rows].assign(**{name: value}))
    assert np.isfinite(model.predict(X[:n_rows].assign(**{name: np.nan}))).all()


def test_free_text_is_warned_of_by_name(recwarn):
    X, y = shops()
    regressor().fit(X, y)
    assert not recwarn
    with pytest.warns(UserWarning, match="Column 'note' holds .* words are not read") as caught:
        regressor().fit(X.assign(note=[f"order {i}" for i in range(len(X))]), y)
    assert len(caught) == 1


def test_reordered_columns_are_refused(fitted):
    model, X, _ = fitted
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


def test_monotonic_constraints_name_the_users_columns():
    X, y = shops()
    model = regressor(monotonic_cst={"price": -1, "sold": 1}).fit(X, y)
    rows = X.iloc[[10] * 50]
    assert (np.diff(model.predict(rows.assign(price=np.linspace(-2, 2, 50)))) <= 0).all()
    days = pd.date_range("2022-01-01", periods=50, tz="UTC")
    assert (np.diff(model.predict(rows.assign(sold=days))) >= 0).all()
    with pytest.raises(ValueError, match="column 'city'"):
        regressor(monotonic_cst={"city": 1}).fit(X, y)


def test_trees_take_the_frame_and_name_their_features(fitted):
    model, X, _ = fitted
    total = model.baseline_ + sum(tree.predict(X) for tree in model.trees_)
    assert_allclose(total, model.predict(X), atol=1e-9)
    texts = [export_text(tree, feature_names=tree.feature_names_in_) for tree in model.trees_]
    assert "city (mean)" in "".join(texts)
    assert "sold (weekday)" in "".join(texts)


def test_saving_pickling_stages_and_warm_starts(fitted, tmp_path):
    model, X, y = fitted
    expected = model.predict(X)
    fastml.save(model, tmp_path / "model")
    assert_array_equal(fastml.load(tmp_path / "model").predict(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    assert b"TableEncoder" not in pickle.dumps(model)

    warm = regressor(n_estimators=10, warm_start=True).fit(X, y)
    after_ten = warm.predict(X)
    assert_allclose(list(model.staged_predict(X))[9], after_ten, atol=1e-9)
    assert_allclose(warm.set_params(n_estimators=30).fit(X, y).predict(X), expected, atol=1e-9)
    warm.set_params(n_estimators=35).fit(*shops(seed=1))
    assert_allclose(list(warm.staged_predict(X))[9], after_ten, atol=1e-9)


def test_validation_rows_are_scored_as_predict_sees_them(fitted):
    _, X, y = fitted
    X_val, y_val = shops(seed=1)
    X_val.loc[:20, "city"] = "new"
    model = regressor().fit(X, y, X_val=X_val, y_val=y_val)
    error = np.mean((model.predict(X_val) - y_val) ** 2)
    assert model.validation_score_[-1] == pytest.approx(
        1 - error / np.mean((y.mean() - y_val) ** 2)
    )


def test_a_damaged_table_is_refused(fitted):
    state = pickle.loads(pickle.dumps(fitted[0].__getstate__()))
    state["_columns"][0]["table"] = state["_columns"][0]["table"][:-1]
    with pytest.raises(ValueError, match="inconsistent"):
        GradientBoostingRegressor().__setstate__(state)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_augmentation_changes_only_the_numbers(fitted, convert):
    _, X, y = fitted
    X = X[["city", "price", "sold"]]
    model = AugmentedRegressor(regressor(), lambda rows, rng: rows + 0.25).fit(convert(X), y)
    by_hand = pd.concat([X, X.assign(price=X["price"] + 0.25)])
    expected = regressor().fit(by_hand, np.tile(y, 2), groups=np.tile(np.arange(len(y)), 2))
    assert_array_equal(model.predict(convert(X)), expected.predict(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_bias_and_variance_of_a_frame(fitted, convert):
    _, X, y = fitted
    study = BiasVariance(
        regressor(), param_name="n_estimators", param_range=[1, 30], n_rounds=3, random_state=0
    )
    short, long = study.fit(convert(X), y).bias_
    assert long < short / 3
