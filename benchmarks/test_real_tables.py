"""Tables with ties, bits and missing values."""

from functools import partial

import numpy as np
import pytest
from sklearn import impute, neighbors

import fastml
from benchmarks.measuring import ratio_to
from benchmarks.workloads import labelled


def with_missing_values(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
@pytest.mark.parametrize("columns", [[4, 5, 9], [0, 4, 12]])
def test_shared_votes(columns, library, race, size):
    X, y, queries, truth = labelled("adult", size)
    model = (fastml if library == "fastml" else neighbors).KNeighborsClassifier(n_jobs=-1)
    work = partial(model.fit(X[:, columns], y).predict, queries[:, columns])
    name = f"votes on adult's columns {columns}, with many ties"
    assert np.mean(race("tables", name, library, work, target=1) == truth) > 0.6


def test_what_sharing_costs_with_no_ties(benchmark, limit, size):
    X, y, queries, _ = labelled("glosses", size)
    first, share = (
        partial(fastml.KNeighborsRegressor(distance_ties=ties).fit(X, y).prepare().predict, queries)
        for ties in ("first", "share")
    )
    limit(
        "shared votes over the first rows', with no ties",
        ratio_to(first, share, benchmark, 5),
        1.05,
    )


@pytest.mark.parametrize("library", ["fastml", "Faiss"])
@pytest.mark.parametrize(("metric", "target"), [("hamming", 1.5), ("jaccard", 1)])
def test_bits(metric, target, library, race, size):
    X, _, queries, _ = labelled("fashion_mnist", size, np.uint8)
    X, queries = X > 60, queries[:2000] > 60
    if library == "fastml":
        work = partial(fastml.kernels.Index(X, metric).kneighbors, queries, 10)
    else:
        index = pytest.importorskip("faiss").IndexBinaryFlat(X.shape[1])
        index.add(np.packbits(X, axis=1))
        work = partial(index.search, np.packbits(queries, axis=1), 10)
    distances, _ = race("tables", f"{metric} on Fashion-MNIST's bits", library, work, target=target)
    assert (np.diff(distances) >= 0).all()


def test_what_missing_values_cost(benchmark, limit, size):
    X, _, queries, _ = labelled("letter", size)
    whole = partial(fastml.kernels.Index(X).kneighbors, queries, 5)
    with_missing = partial(
        fastml.kernels.Index(with_missing_values(X), "nan_euclidean").kneighbors,
        with_missing_values(queries),
        5,
    )
    limit(
        "search of letter with gaps, over that without",
        ratio_to(whole, with_missing, benchmark, 3),
        3,
    )


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
def test_imputer(library, race, size):
    X, share = with_missing_values(labelled("letter", size)[0]), 1 if library == "fastml" else 0.25
    imputer = (fastml if library == "fastml" else impute).KNNImputer().fit(X)
    work = partial(imputer.transform, X[: int(share * len(X))])
    assert np.isfinite(
        race("tables", "impute letter, 10% missing", library, work, share, target=30)
    ).all()
