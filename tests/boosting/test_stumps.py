"""AdaBoost on stumps, against an exhaustive search and the algorithm's known properties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.datasets import load_digits, make_classification

from fastml import AdaBoostClassifier
from tests import naive

ALGORITHMS = ["discrete", "real"]


def awkward_table(rng, n_classes, n_rows=150):
    """Make balanced classes, and a column of each kind that a split search can get wrong."""
    X = rng.normal(size=(n_rows, 9))
    ranks = np.argsort(np.argsort(X[:, :5].sum(axis=1) + rng.normal(size=n_rows)))
    y = ranks * n_classes // n_rows
    X[:, 1] = X[:, 1].round()  # many ties
    X[:, 2] = np.maximum(X[:, 2], 1)  # mostly one value
    X[rng.random(n_rows) < 0.1 + 0.4 * (y == 1), 3] = np.nan  # missing more often in one class
    X[:, 5] = 4  # constant
    X[:, 6] = X[:, 0]  # a copy
    X[:, 7] = np.nan  # always missing
    return X, y


def check_split(stump, split, X):
    assert (stump.feature, stump.threshold) == (split.feature, pytest.approx(split.threshold))
    assert stump.missing_left == split.missing_left or not np.isnan(X[:, split.feature]).any()


@pytest.mark.parametrize("criterion", ["error", "gini"])
@pytest.mark.parametrize(
    ("n_classes", "rate", "dtype"), [(2, 1, "f8"), (2, 0.5, "f4"), (3, 1, "f4"), (5, 1.3, "f8")]
)
def test_each_discrete_round_matches_exhaustive_search(criterion, n_classes, rate, dtype, rng):
    X, y = awkward_table(rng, n_classes)
    X = X.astype(dtype)
    model = AdaBoostClassifier(
        n_estimators=20, algorithm="discrete", criterion=criterion, learning_rate=rate
    ).fit(X, y)
    for t, (split, sides, error, vote) in enumerate(
        naive.discrete_adaboost(X, y, 20, criterion, rate)
    ):
        check_split(model[t], split, X)
        assert (model[t].left, model[t].right) == sides
        assert (model.estimator_errors_[t], model.estimator_weights_[t]) == pytest.approx(
            (error, vote)
        )


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_reused_root_histogram_stays_right_through_a_long_fit(n_jobs, rng):
    X = rng.integers(60, size=(9000, 16)).astype(float)
    y = (X[:, :3].sum(axis=1) + rng.normal(0, 5, len(X)) > 90).astype(int)
    model = AdaBoostClassifier(n_estimators=250, calibrate=False, n_jobs=n_jobs).fit(X, y)
    weights = np.full(len(y), 1 / len(y))
    growth = 0.0
    for stump, vote in zip(model, model.estimator_weights_, strict=True):
        signed = weights * (2 * y - 1)
        left = np.array([np.bincount(column.astype(int), signed).cumsum() for column in X.T])
        least_error = (1 - (abs(left) + abs(signed.sum() - left)).max()) / 2
        is_wrong = stump.predict(X) != y
        assert weights[is_wrong].sum() == pytest.approx(least_error, abs=1e-8)
        weights = weights * np.exp(vote * is_wrong)
        growth += np.log(weights.sum())
        weights /= weights.sum()
    assert growth > 10  # so the scale of the integer weights has moved several times


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1), (3, 0.5), (4, 1), (9, 1)])
def test_each_real_round_matches_exhaustive_search(n_classes, rate, rng):
    X, y = awkward_table(rng, n_classes)
    model = AdaBoostClassifier(n_estimators=12, algorithm="real", learning_rate=rate).fit(X, y)
    for t, (split, votes, error, normalizer) in enumerate(naive.real_adaboost(X, y, 12, rate)):
        check_split(model[t], split, X)
        assert_allclose([model[t].left, model[t].right], np.squeeze(votes), atol=1e-12)
        assert (model.estimator_errors_[t], model.normalizers_[t]) == pytest.approx(
            (error, normalizer)
        )
    assert_array_equal(model.estimator_weights_, rate)
    assert_allclose(
        model.decision_function(X), 2 * rate * sum(stump.predict(X) for stump in model), atol=1e-12
    )


def test_after_reweighting_the_last_stump_has_an_error_of_one_half(rng):
    X, y = awkward_table(rng, 2)
    model = AdaBoostClassifier().fit(X, y)
    for stump, scores in zip(model, model.staged_decision_function(X), strict=True):
        weights = softmax(-(2 * y - 1) * scores / 2)
        assert weights[stump.predict(X) != y].sum() == pytest.approx(0.5)
    errors = model.estimator_errors_
    assert_allclose(model.normalizers_, 2 * np.sqrt(errors * (1 - errors)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_normalizers_bound_the_training_error(algorithm, rng):
    X, y = awkward_table(rng, 2)
    model = AdaBoostClassifier(n_estimators=200, algorithm=algorithm).fit(X, y)
    bound = np.cumprod(model.normalizers_)
    assert (1 - np.array(list(model.staged_score(X, y))) <= bound).all()
    assert bound[-1] == pytest.approx(np.exp(-(2 * y - 1) * model.decision_function(X) / 2).mean())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_gini_reproduces_scikit_learn(n_classes):
    X, y = make_classification(
        1500, n_informative=8, n_redundant=0, n_classes=n_classes, random_state=0
    )
    X = X.astype(np.float32)
    ours = AdaBoostClassifier(algorithm="discrete", criterion="gini").fit(X[:1000], y[:1000])
    theirs = ensemble.AdaBoostClassifier(random_state=0).fit(X[:1000], y[:1000])
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [2, 3])
class TestEveryAlgorithm:
    def test_threads_do_not_change_the_model(self, algorithm, n_classes, rng):
        X, y = awkward_table(rng, n_classes, 40000)
        one, *others = (
            AdaBoostClassifier(n_estimators=15, algorithm=algorithm, n_jobs=n).fit(X, y)
            for n in (1, 2, 4)
        )
        for other in others:
            assert other.estimators_ == one.estimators_
            assert_array_equal(other.decision_function(X), one.decision_function(X))

    def test_weights_equal_repeating_or_leaving_out_rows(self, algorithm, n_classes, rng):
        X, y = awkward_table(rng, n_classes + 1)
        counts = rng.integers(4, size=len(y)) * (y > 0)
        weighted = AdaBoostClassifier(algorithm=algorithm).fit(X, y, counts)
        repeated = AdaBoostClassifier(algorithm=algorithm).fit(
            X.repeat(counts, axis=0), y.repeat(counts)
        )
        assert [s.threshold for s in weighted] == [s.threshold for s in repeated]
        assert_allclose(weighted.predict_proba(X)[:, 1:], repeated.predict_proba(X), atol=1e-9)

    def test_scores_probabilities_and_margins(self, algorithm, n_classes, rng):
        X, y = awkward_table(rng, n_classes)
        model = AdaBoostClassifier(algorithm=algorithm).fit(X, y)
        scores = model.decision_function(X)
        assert_array_equal(list(model.staged_decision_function(X))[-1], scores)
        assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
        per_class = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
        assert_allclose(model.predict_proba(X), softmax(per_class / model.temperature_, axis=1))
        assert_allclose(np.exp(model.predict_log_proba(X)), list(model.staged_predict_proba(X))[-1])
        raw_margins = per_class[np.arange(len(y)), y] - np.where(
            np.eye(n_classes)[y], -np.inf, per_class
        ).max(axis=1)
        margins = model.margins(X, y)
        scale = (
            model.estimator_weights_.sum()
            if algorithm == "discrete"
            else raw_margins[0] / margins[0]
        )
        assert_allclose(margins, raw_margins / scale, atol=1e-12)

    @pytest.mark.parametrize(("rate", "n_rounds"), [(30, 200), (1e6, 50), (1, 10000)])
    def test_extreme_settings_stay_finite(self, algorithm, n_classes, rate, n_rounds):
        X = np.arange(8)[:, None]
        y = [0, 0, 1, 0, 1, 1, 0, n_classes - 1]
        with np.errstate(all="raise"):
            model = AdaBoostClassifier(
                n_estimators=n_rounds, learning_rate=rate, algorithm=algorithm
            ).fit(X, y)
            results = (
                model.estimator_weights_,
                model.normalizers_,
                model.decision_function(X),
                model.predict_proba(X),
            )
        assert all(np.isfinite(values).all() for values in results)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "column",
    [
        np.arange(1, 5) * 1e-9,
        1.7e9 + np.arange(4),
        1 + np.arange(4) * 2.0**-52,
        np.float32(1 + np.arange(4) * 2.0**-23),
        np.array([1, 1.2, 1.5, 1.7]) * 1e308,
        np.arange(4) * 5e-324,
        np.array([-0.0, 0.0, np.nan, np.nan], np.float32),
    ],
)
def test_one_perfect_stump_at_any_precision(algorithm, column):
    model = AdaBoostClassifier(algorithm=algorithm, calibrate=False).fit(
        column[:, None], [0, 0, 1, 1]
    )
    assert len(model) == 1
    assert_allclose(model.predict_proba(column[:, None])[:, 1], [0, 0, 1, 1], atol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_degenerate_data(algorithm):
    model = AdaBoostClassifier(algorithm=algorithm)
    with pytest.raises(ValueError, match="No stump beats chance"):
        model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.fit([[7]] * 3, list("abb")).predict([[-1], [9], [np.nan]]).tolist() == ["b"] * 3
    assert_array_equal(model.feature_importances_, 0)
    assert model.fit([[1], [2]], ["a", "a"]).predict([[0], [3]]).tolist() == ["a"] * 2
    assert_array_equal(model.predict_proba([[0]]), [[1]])


def test_nan_unseen_in_training_joins_the_heavier_side():
    assert AdaBoostClassifier().fit([[1], [2], [3]], [0, 1, 1]).predict([[np.nan]]) == 1
    assert AdaBoostClassifier().fit([[1], [2], [3]], [0, 0, 1]).predict([[np.nan]]) == 0


def test_an_accurate_model_is_confident():
    X, y = load_digits(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=100).fit(X, y)
    assert model.algorithm_ == "real"
    assert model.score(X, y) > 0.98
    assert np.median(model.predict_proba(X).max(axis=1)) > 0.9


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        ([[0], [np.inf]], None, "infinity at row 1, column 0"),
        (np.inf * sparse.eye_array(2), None, "infinity at row 0, column 0"),
        ([[0], [1]], [1, -1], "Negative values"),
        ([[0], [1]], [0, 0], "non-zero"),
        ([[0], [1]], [1], "shape"),
    ],
)
def test_bad_input(X, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AdaBoostClassifier().fit(X, [0, 1], weights)


def test_the_progress_bar(capsys, rng):
    AdaBoostClassifier(n_estimators=7, verbose=True).fit(*awkward_table(rng, 2))
    assert "7/7" in capsys.readouterr().err
