"""Columns that would silently turn into misleading numbers are refused by name."""

import datetime
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning

import fastml
from fastml import KNeighborsRegressor, NearestNeighbors

NUMBERS = np.arange(12.0)
Y = np.arange(12) % 2
DAYS = np.arange(12).astype("datetime64[D]")
MOMENTS = DAYS.astype("datetime64[ms]")
SPANS = MOMENTS - MOMENTS[0]
TIMES = [datetime.time(hour) for hour in range(12)]
WORDS = ["a", "7"] * 6
DIGITS = ["007", "7"] * 6

COLUMNS = {
    "dates or times": [
        pd.Series(MOMENTS),
        pd.Series(MOMENTS).dt.tz_localize("UTC"),
        pd.Series(MOMENTS).dt.to_period("D"),
        pd.Series(DAYS.tolist()),
        pd.Series(DAYS.tolist(), dtype="date32[pyarrow]"),
        pl.Series(MOMENTS),
        pl.Series(DAYS),
        pl.Series(TIMES),
        pa.array(MOMENTS),
        pa.array(DAYS),
        pa.array(TIMES),
    ],
    "durations": [pd.Series(SPANS), pl.Series(SPANS), pa.array(SPANS)],
    "text": [
        pd.Series(WORDS),
        pd.Series(DIGITS, dtype=object),
        pl.Series(DIGITS),
        pa.array(WORDS),
        pa.array(WORDS, pa.large_string()),
    ],
    "categories": [
        pd.Series(WORDS, dtype="category"),
        pd.Series(Y, dtype="category"),
        pl.Series(WORDS, dtype=pl.Categorical),
        pl.Series(WORDS, dtype=pl.Enum(["a", "7"])),
        pa.array(Y).dictionary_encode(),
    ],
}
# Gradient boosting is left out, since it encodes such columns itself.
ESTIMATORS = [
    getattr(fastml, name)()
    for name in fastml.__all__
    if re.search("Neighbors|Imputer|AdaBoost|Majority", name)
]
HASHES = [2**63 + 1, 2**63 + 2]


def table_with(column):
    """Make a table of the library that `column` is from."""
    library = type(column).__module__.partition(".")[0]
    make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library]
    return make({"x": NUMBERS, "odd": column})


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_a_column_that_is_not_numbers_is_named_with_a_remedy(estimator, kind):
    message = f"Column 'odd' holds {kind}.*(Convert them|OneHotEncoder)"
    fitted = clone(estimator).fit(pd.DataFrame({"x": NUMBERS, "odd": Y}), Y)
    query = next(
        getattr(fitted, name)
        for name in ("predict", "transform", "kneighbors")
        if hasattr(fitted, name)
    )
    for column in COLUMNS[kind]:
        table = table_with(column)
        with pytest.raises(ValueError, match=message):
            clone(estimator).fit(table, Y)
        with pytest.raises(ValueError, match=message):
            query(table)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (MOMENTS.reshape(-1, 2), "Column 0 holds dates"),
        (SPANS.reshape(-1, 2), "Column 0 holds durations"),
        (np.array([WORDS]), "Column 0 holds text"),
        ([[1.5, "a"]], "Column 1 holds text"),
        ([[1.5, MOMENTS[0]]], "Column 1 holds dates"),
        (np.array([[1, 2, datetime.timedelta(1)]]), "Column 2 holds durations"),
        (pa.record_batch({"when": MOMENTS}), "Column 'when' holds dates"),
    ],
)
@pytest.mark.parametrize("estimator", [NearestNeighbors(), fastml.KNNImputer()], ids=str)
def test_an_array_names_the_column_by_its_position(estimator, X, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(X)


@pytest.mark.parametrize("y", [MOMENTS, pl.Series(SPANS)])
def test_dates_are_no_regression_target(y):
    with pytest.raises(ValueError, match="holds dates or durations"):
        KNeighborsRegressor().fit(NUMBERS[:, None], y)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(Y, dtype="Int64"),
        pd.Series(Y, dtype=object),
        pd.Series([Decimal(int(value)) for value in Y]),
        pd.Series(Y, dtype="double[pyarrow]"),
        pl.Series(Y > 0),
        pa.array(Y, pa.uint8()),
    ],
)
def test_numbers_of_any_type_are_taken(column):
    table = table_with(column)
    expected = NearestNeighbors().fit(np.c_[NUMBERS, Y]).kneighbors()
    assert_array_equal(NearestNeighbors().fit(table).kneighbors(), expected)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize(
    "X",
    [
        np.array([[0, 0], HASHES], np.uint64).T,
        np.array([[0, 0], [-(2**53) - 1, 1]]).T,
        sparse.csr_array(np.array([[0, 0], HASHES], np.uint64).T),
        [[0.5, HASHES[0]], [0.5, 2**70]],
        pd.DataFrame({"x": [0.5, 1], "1": np.array(HASHES, np.uint64)}),
        pl.DataFrame({"x": [0.5, 1], "1": np.array(HASHES, np.uint64)}),
        pa.table({"x": [0.5, 1], "1": np.array(HASHES, np.uint64)}),
    ],
    ids=lambda X: type(X).__name__,
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_hashes_that_float64_would_round_are_refused(X, metric):
    model = NearestNeighbors(n_neighbors=1, metric=metric).fit(np.eye(2))
    for call in (model.kneighbors, model.partial_fit, model.fit):
        with pytest.raises(ValueError, match=r"Column '?1'? holds integers above.*unpackbits"):
            call(X)


@pytest.mark.filterwarnings("error")
def test_other_metrics_warn_only_if_large_integers_become_equal():
    NearestNeighbors().fit(np.array([[2**60 + 1], [2**61 + 1]]))
    NearestNeighbors(metric="hamming").fit(pd.DataFrame({"x": [1e30, 2e30], "n": [2**53, 1]}))
    with pytest.warns(UserWarning, match="Some become equal"):
        NearestNeighbors().fit(np.array([[2**60 + 1], [2**60 + 2]]))


def test_packed_bits_get_a_warning_whose_advice_gives_the_right_distances(rng):
    hashes = rng.integers(2**63, size=(20, 1), dtype=np.uint64)
    with pytest.warns(DataConversionWarning, match="unpackbits"):
        NearestNeighbors(metric="jaccard").fit(hashes.view(np.uint8))

    bits = np.unpackbits(hashes.view(np.uint8), axis=1)
    n_differing = np.bitwise_count(hashes ^ hashes.T).astype(float)
    n_in_either = np.bitwise_count(hashes | hashes.T)
    for metric, expected in (("hamming", n_differing / 64), ("jaccard", n_differing / n_in_either)):
        distances, _ = NearestNeighbors(metric=metric).fit(bits).kneighbors(bits, 20)
        assert_array_equal(distances, np.sort(expected))
