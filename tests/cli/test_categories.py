"""Tables with text and gaps, beside the Pipelines and the scores that scikit-learn gives."""

import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import fastml
from fastml._cli.scores import ClassificationScores
from tests.datasets import adult_as_text

KNN = fastml.KNeighborsClassifier
MEDIAN = SimpleImputer(strategy="median")


def equivalent_pipeline(X, *steps):
    *numeric, last = steps
    texts = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    columns = make_column_transformer(
        (make_pipeline(*numeric) if numeric else "passthrough", X.columns.drop(texts)),
        (OneHotEncoder(handle_unknown="ignore"), texts),
    )
    return make_pipeline(columns, last)


def predictions(cli, line):
    cli(f"predict {line} -o o.parquet")
    return pd.read_parquet("o.parquet").prediction


@pytest.fixture
def frame(cli, rng):
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(90) < 0.1, np.nan, rng.normal(size=90).round(2)),
            "colour": rng.choice(np.array(["red", "blue", " green", np.nan], object), 90),
            "rooms": rng.integers(1, 4, 90),
        }
    )
    frame["y"] = ((frame.colour == "red") + frame.rooms) % 3
    frame.to_csv("t.csv", index=False)
    return frame.replace(" green", "green")


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ("knn --missing median --standardize", (MEDIAN, StandardScaler(), KNN())),
        ("adaboost --depth 3", (fastml.AdaBoostClassifier(max_depth=3),)),
    ],
)
@pytest.mark.slow
def test_adult_from_file_to_predictions(flags, steps, cli):
    train, test = adult_as_text()
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    cli(f"fit train.csv --target income --model {flags} -o m")
    X = train.drop(columns="income")
    expected = equivalent_pipeline(X, *steps).fit(X, train.income).predict(test[X.columns])
    assert_array_equal(predictions(cli, "m test.csv"), expected)
    accuracy = np.mean(expected == test.income)
    assert accuracy > 0.82
    assert f"{accuracy:.4f}" in cli("score m test.csv --target income").out


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (
            "knn --missing median --metric cosine --weights distance --class-weight 0=3,1=0.5"
            " --no-standardize",
            (MEDIAN, KNN(metric="cosine", weights="distance", class_weight={0: 3, 1: 0.5})),
        ),
        (
            "knn -k auto --metric nan_euclidean --class-weight balanced --no-standardize",
            (fastml.KNeighborsClassifierCV(metric="nan_euclidean", class_weight="balanced"),),
        ),
        (
            "adaboost --algorithm discrete --learning-rate 0.5 --depth 2",
            (fastml.AdaBoostClassifier(algorithm="discrete", learning_rate=0.5, max_depth=2),),
        ),
        (
            "gradient --rounds 40 --patience 3 --min-leaf 2",
            (
                fastml.GradientBoostingClassifier(
                    n_estimators=40, n_iter_no_change=3, min_samples_leaf=2, random_state=0
                ),
            ),
        ),
        (
            "gradient-regressor --rounds 9",
            (fastml.GradientBoostingRegressor(n_estimators=9, random_state=0),),
        ),
        (
            "adaboost-regressor --depth none --seed 3",
            (fastml.AdaBoostRegressor(max_depth=None, random_state=3),),
        ),
    ],
)
def test_flags(flags, steps, cli, frame):
    out = cli(f"fit t.csv --target y --model {flags} -o m").out
    X = frame.drop(columns="y")
    if flags.startswith("gradient"):
        assert "Categories (1): 'colour'" in out
        (model,) = steps
    else:
        assert "Categories (1, one-hot): 'colour'" in out
        model = equivalent_pipeline(X, *steps)
    assert_array_equal(predictions(cli, "m t.csv"), model.fit(X, frame.y).predict(X))


def test_unseen_categories_are_counted(cli, frame):
    cli("fit t.csv --target y --model adaboost -o m")
    Path("in.csv").write_text("size,colour,rooms\n1,pink,1\n1,NA,1\n1, red ,1\n1,7,1\n")
    outcome = cli("predict m in.csv")
    assert len(outcome.out.split()) == 5
    assert re.search("'colour': the model never saw .* 2 cells, such as 'pink'", outcome.err)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "x3", "4"], "row 4, column 'x': 'x3' is not a finite number"),
        ([f"name {i}" for i in range(30)], "Pass --drop=x"),
        ([f"{i}.5 {'kg' if i % 3 else 'lb'}" for i in range(30)], "mixes numbers in 'lb', 'kg'"),
        (["1", "?"], "--missing median"),
    ],
)
def test_columns_that_are_not_taken_as_categories(cells, message, cli):
    pd.DataFrame({"x": cells, "y": "a"}).to_csv("t.csv", index=False)
    cli("fit t.csv --target y --model knn -k 1 -o m", fails=message)


def test_a_pipeline_from_python(cli, frame):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder()), ["colour"]),
        (OneHotEncoder(), ["rooms"]),
    )
    model = make_pipeline(columns, KNN()).fit(frame.drop(columns="y"), frame.y)
    fastml.save(model, "m")
    frame.drop(columns="size").to_parquet("t.parquet")
    for name in ("t.csv", "t.parquet"):
        assert_array_equal(predictions(cli, f"m {name}"), model.predict(frame))
    Path("in.csv").write_text("colour,rooms\nred,1\npink,1\nred,9\n")
    cli("predict m in.csv", fails="row 3, column 'colour': 'pink' is not among the", n_faults=2)
    assert "2 of 3 rows" in cli("predict m in.csv --on-bad-row null").err


def test_a_pickle_needs_its_flag(cli, frame):
    X = frame.drop(columns="y").fillna({"colour": "grey"})
    X.to_csv("in.csv", index=False)
    columns = make_column_transformer((CountVectorizer(), "colour"), remainder=SimpleImputer())
    model = GridSearchCV(make_pipeline(columns, LogisticRegression()), {}).fit(X, frame.y)
    joblib.dump(model, "m")
    cli("predict m in.csv", fails="--allow-pickle")
    assert_array_equal(predictions(cli, "m in.csv --allow-pickle --proba"), model.predict(X))
    cli("predict t.csv in.csv --allow-pickle", fails="with joblib")
    joblib.dump({}, "m")
    cli("predict m in.csv --allow-pickle", fails="holds a dict")


def printed_rows(out, *names):
    return [
        list(map(float, re.search(rf"^{n} +(.*)", out, re.MULTILINE)[1].split())) for n in names
    ]


def test_scores_of_classes(cli, frame):
    cli("fit t.csv --target y --model adaboost --rounds 2 -o m")
    guesses = fastml.load("m").predict(frame), [frame.y.mode()[0]] * len(frame)
    frame.astype({"y": float}).to_csv("floats.csv", index=False)
    out = cli("score m floats.csv --target y").out
    scorers = metrics.accuracy_score, metrics.balanced_accuracy_score
    expected = [[scorer(frame.y, each) for each in guesses] for scorer in scorers]
    assert_allclose(printed_rows(out, "accuracy", "balanced accuracy"), expected, atol=1e-4)
    assert_array_equal(printed_rows(out, *"012"), metrics.confusion_matrix(frame.y, guesses[0]))
    shares = fastml.load("m").predict_proba(frame)
    expected = (
        metrics.roc_auc_score(frame.y, shares, multi_class="ovr"),
        metrics.log_loss(frame.y, shares),
    )
    assert_allclose(np.array(printed_rows(out, "AUC", "log-loss"))[:, 0], expected, atol=1e-4)
    expected = np.delete(metrics.precision_recall_fscore_support(frame.y, guesses[0]), 2, 0)
    assert_allclose(printed_rows(out.split("precision")[1], *"012"), expected.T, atol=1e-4)
    Path("in.csv").write_text("size,colour,rooms,y\n1,red,1,9\n1,red,1,NA\n")
    cli("score m in.csv --target y", fails="row 3, column 'y': the label is missing")
    outcome = cli("score m in.csv --target y --on-bad-row skip")
    assert printed_rows(outcome.out, "accuracy") == [[0, 1]]
    assert "no class '9'" in outcome.err
    assert "1 of 2 rows" in outcome.err
    Path("in.csv").write_text("size,colour,rooms,y\n1,red,1,\n")
    cli("score m in.csv --target y --on-bad-row skip", fails="Every row")


def test_the_auc_of_a_long_file_is_nearly_exact(rng):
    y = rng.integers(2, size=400_000)
    shares = 1 / (1 + np.exp(rng.normal(size=y.size) - y))
    scores = ClassificationScores(np.arange(2))
    for rows in np.split(np.arange(y.size), 4):
        scores.add(y[rows], y[rows], 1 - shares[rows], shares[rows])
    area = printed_rows(scores.report(), "AUC")[0][0]
    assert area == pytest.approx(metrics.roc_auc_score(y, shares), abs=1e-4)


def test_scores_of_numbers(cli, frame):
    cli("fit t.csv --target y --model knn-regressor --missing median -o m")
    guesses = fastml.load("m").predict(frame), [frame.y.mean()] * len(frame)
    scorers = metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error
    expected = [[scorer(frame.y, each) for each in guesses] for scorer in scorers]
    out = cli("score m t.csv --target y").out
    assert_allclose(printed_rows(out, r"R\^2", "MAE", "RMSE"), expected, atol=1e-5)


def test_a_holdout_is_not_trained_on(cli, rng):
    pd.DataFrame({"x": range(2000), "y": rng.integers(40, size=2000)}).to_csv("t.csv", index=False)
    out = cli("fit t.csv --target y --model knn -k 1 --numbers x --holdout 0.25 -o m").out
    assert "Scored 500 held-out rows" in out
    assert "commonest errors" in out
    assert printed_rows(out, "accuracy")[0][0] < 0.1
    assert printed_rows(cli("score m t.csv --target y").out, "accuracy")[0][0] == 1
    cli("score m t.csv --target x", fails="labels that the model lacks")


def test_bias_variance_on_categories(cli, frame):
    out = cli("bias-variance t.csv --target y --model knn --missing median --resamples 4").out
    assert "Kohavi-Wolpert terms at 40 training rows" in out
