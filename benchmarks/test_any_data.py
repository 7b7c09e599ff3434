"""Sparse rows, the other metrics, growth and masks, beside their peers."""

from functools import lru_cache, partial

import numba
import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastml
from benchmarks.measuring import memory, ratio_to
from benchmarks.workloads import gauss, labelled, rows_of
from fastml import kernels
from tests.datasets import real

ANALYZERS = {"words": {}, "trigrams": {"analyzer": "char_wb", "ngram_range": (3, 3)}}
ADULT_CATEGORIES = [1, 3, 5, 6, 7, 8, 9, 13]


@lru_cache(1)
def tf_idf(analyzer, size):
    texts, queries = (
        each[: size(len(each))].tolist() for each in real("glosses", "text_train", "text_test")
    )
    vectorizer = TfidfVectorizer(**ANALYZERS[analyzer], dtype=np.float32)
    return vectorizer.fit_transform(texts), vectorizer.transform(queries)


def fit_and_search(module, rows, queries, **params):
    return (
        module.NearestNeighbors(n_neighbors=10, n_jobs=-1, **params)
        .fit(rows)
        .kneighbors(queries)[0]
    )


@pytest.mark.parametrize("library", ["fastml", "sparse_dot_topn", "scikit-learn"])
@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_tf_idf(analyzer, library, race, size):
    rows, queries = tf_idf(analyzer, size)
    if library == "sparse_dot_topn":
        multiply, columns = pytest.importorskip(library).sp_matmul_topn, rows.T.tocsr()

        def search():
            best = multiply(queries, columns, 10, sort=True, n_threads=numba.get_num_threads())
            return 1 - best.max(axis=1).toarray()
    else:
        kind = (fastml if library == "fastml" else neighbors).NearestNeighbors
        model = kind(n_neighbors=10, metric="cosine", n_jobs=-1).fit(rows)

        def search():
            return model.kneighbors(queries)[0]

    found = race("any", f"TF-IDF of glosses, {analyzer}", library, search, target=1.5)
    assert found[:50, 0] == pytest.approx(
        1 - (queries[:50] @ rows.T).toarray().max(axis=1), abs=1e-5
    )


@pytest.mark.parametrize("library", ["fastml", "scikit-learn"])
def test_haversine(library, race, size):
    rows, _, queries, _ = labelled("geonames", size)
    module, points = (
        fastml if library == "fastml" else neighbors,
        (np.radians(each, dtype=float) for each in (rows, queries)),
    )
    search = partial(fit_and_search, module, *points, metric="haversine")
    assert (
        0
        < np.median(race("any", "geonames, haversine, with fit", library, search, target=10))
        < 0.5
    )


@pytest.mark.parametrize("library", ["fastml", "Faiss"])
def test_growth(library, race, size):
    rows, queries = rows_of("glosses")(size)

    def grow():
        if library == "fastml":
            index = kernels.Index(rows)
        else:
            index = pytest.importorskip("faiss").IndexFlatL2(rows.shape[1])
            index.add(rows)
        for step in range(100):
            index.add(np.roll(queries, step, axis=1)[:100])
            found = (index.kneighbors if library == "fastml" else index.search)(rows[:10], 10)
        return found[1]

    assert (
        race("any", "100 times: add 100 rows to glosses, search 10", library, grow, target=1)[:, 0]
        <= np.arange(10)
    ).all()


@pytest.mark.parametrize("library", ["fastml", "Faiss"])
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_allowed_rows(share, library, race, size):
    rows, queries = rows_of("glosses")(size)
    mask, queries = np.random.default_rng(0).random(len(rows)) < share, queries[:500]
    if library == "fastml":
        search = partial(kernels.Index(rows).kneighbors, queries, 10, allowed=mask)
    else:
        faiss, bits = pytest.importorskip("faiss"), np.packbits(mask, bitorder="little")
        index, selector = faiss.IndexFlatL2(rows.shape[1]), faiss.IDSelectorBitmap(bits)
        index.add(rows)
        search = partial(index.search, queries, 10, params=faiss.SearchParameters(sel=selector))
    assert mask[
        race("any", f"glosses, {share:.0%} of the rows allowed", library, search, target=2)[1]
    ].all()


def test_narrow_sparse_rows(limit, benchmark, size):
    X, _, X_test, _ = (np.nan_to_num(each, nan=-1) for each in labelled("adult", size))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ADULT_CATEGORIES),
        remainder=StandardScaler(),
        sparse_threshold=0,
    )
    data = encoder.fit_transform(X), encoder.transform(X_test)
    plain, ours = (
        partial(fit_and_search, fastml, *map(form, data)) for form in (np.asarray, sparse.csr_array)
    )
    limit(
        "adult, one-hot and scaled: time as CSR over dense",
        ratio_to(plain, ours, benchmark, 3),
        1.3,
    )


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "correlation"])
def test_prepared_metrics(metric, limit, benchmark, size):
    rows, queries = gauss(50_000, 32, 2000)(size)
    params = {"seuclidean": {"V": rows.var(axis=0)}, "mahalanobis": {"V": np.cov(rows.T)}}.get(
        metric
    )
    plain = partial(fit_and_search, fastml, rows, queries)
    ours = partial(plain, metric=metric, metric_params=params)
    limit(
        f"{metric} over Euclidean time, gauss 50k x 32, with fit",
        ratio_to(plain, ours, benchmark, 7),
        2,
    )


@numba.njit
def by_loop(rows):
    total = 0.0
    for i in range(1, len(rows)):
        squares = 0.0
        for j in range(rows.shape[1]):
            squares += (rows[i, j] - rows[i - 1, j]) ** 2
        total += np.sqrt(squares)
    return total


@numba.njit
def by_kernel(rows):
    total = 0.0
    for i in range(1, len(rows)):
        total += kernels.minkowski(rows[i], rows[i - 1], 2.0)
    return total


@pytest.mark.parametrize("n_features", [3, 16])
def test_one_distance_inside_compiled_code(n_features, limit, benchmark, size):
    rows = np.random.default_rng(0).random((size(10**6) // n_features, n_features))
    assert by_kernel(rows) == pytest.approx(by_loop(rows))
    speed = ratio_to(partial(by_kernel, rows), partial(by_loop, rows), benchmark, 15)
    limit(
        f"speed of kernels.minkowski over a plain loop, {n_features} columns", speed, at_least=0.8
    )


def test_memory_of_a_sparse_model(memory_limit, benchmark, size):
    rows, queries = tf_idf("trigrams", size)

    def used_model():
        model = fastml.NearestNeighbors(metric="cosine").fit(rows).prepare()
        model.kneighbors(queries[:5])
        return model

    n_bytes = rows.data.nbytes + rows.indices.nbytes + rows.indptr.nbytes
    kept, _ = benchmark.pedantic(memory, [used_model])
    memory_limit(
        "model over its CSR: TF-IDF of glosses", kept / n_bytes, 3 + 32 * rows.shape[0] / n_bytes
    )
