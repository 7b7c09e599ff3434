"""KNNImputer, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

import fastml


def nan_manhattan(a, b, missing_values):
    return np.nansum(abs(a - b)) + 1e-9 * np.nansum(b)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"n_neighbors": 500, "keep_empty_features": True},
        {"missing_values": -1},
        {"weights": None},
        {"weights": lambda distances: 1 / (1 + distances)},
        {"metric": nan_manhattan},
    ],
)
def test_the_imputer_reproduces_scikit_learn(options, rng):
    X = np.where(rng.random((160, 6)) < 0.3, np.nan, rng.normal(size=(160, 6)))
    X[:100, 2] = X[5] = X[120] = np.nan
    X = pd.DataFrame(
        np.nan_to_num(X, nan=options.get("missing_values", np.nan)), columns=list("abcdef")
    )
    ours, theirs = (module.KNNImputer(**options).fit(X[:100]) for module in (fastml, impute))
    assert_allclose(ours.transform(X[100:]), theirs.transform(X[100:]), atol=1e-9)
    names = ours.get_feature_names_out()
    assert len(names) == ours.transform(X).shape[1]
    assert set(names) >= set(theirs.get_feature_names_out())


def test_a_row_that_shares_no_column_gets_the_means_under_a_weights_function():
    imputer = fastml.KNNImputer(weights=lambda distances: 1 / (1 + distances))
    assert imputer.fit_transform([[1, 2], [3, 4], [np.nan, np.nan]])[2].tolist() == [2, 3]


def test_a_donor_that_shares_no_column_gets_no_weight_from_a_function():
    imputer = fastml.KNNImputer(weights=lambda distances: 10 - distances)
    assert imputer.fit([[1, 2], [np.nan, 100]]).transform([[1, np.nan]]).tolist() == [[1, 2]]


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_the_imputers_indicator_is_scikit_learns(missing):
    X = pd.DataFrame({"a": [1, missing], "b": [2, 3], "c": [missing, 4]})
    options = {"missing_values": missing, "add_indicator": True}
    ours = fastml.KNNImputer(**options).fit(X).indicator_
    theirs = impute.KNNImputer(**options).fit(X).indicator_
    assert ours.features_.tolist() == theirs.features_.tolist() == [0, 2]
    is_missing = np.eye(3, dtype=bool)
    assert_array_equal(ours.transform(is_missing), theirs.transform(is_missing))
    assert fastml.KNNImputer().fit(X).indicator_ is None
    assert not hasattr(fastml.KNNImputer(**options), "indicator_")
