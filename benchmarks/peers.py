"""Each library's search, as ``build(rows, k, p, metric) -> search(queries) -> indices``."""

from functools import partial

import numpy as np
import pytest

import fastml

APPROXIMATE = {"Faiss HNSW", "Faiss IVF-PQ", "hnswlib", "PyNNDescent"}


def _estimator(kind, rows, k, p=2, metric="minkowski", **params):
    model = kind(n_neighbors=k, p=p, metric=metric, **params).fit(rows)
    return lambda queries: model.kneighbors(queries)[1]


def _like_scikit_learn(module, rows, k, p, metric):
    """Take Euclidean distance for angles: it is their fastest, and the same on unit rows."""
    kind = pytest.importorskip(module).NearestNeighbors
    return _estimator(kind, rows, k, p, n_jobs=-1)


def _faiss(rows, k, p, metric):
    faiss = pytest.importorskip("faiss")
    metrics = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    kind = metrics.get(p, faiss.METRIC_Lp) if metric == "minkowski" else faiss.METRIC_INNER_PRODUCT
    index = faiss.IndexFlat(rows.shape[1], kind)
    index.metric_arg = p
    index.add(rows)
    return lambda queries: index.search(queries, k)[1]


def _faiss_knn(rows, k, p, metric):
    return lambda queries: pytest.importorskip("faiss").knn(queries, rows, k)[1]


def _hnsw(rows, k, p, metric):
    index = pytest.importorskip("faiss").IndexHNSWFlat(rows.shape[1], 32)
    index.add(rows)
    index.hnsw.efSearch = 64
    return lambda queries: index.search(queries, k)[1]


def _ckdtree(rows, k, p, metric):
    tree = pytest.importorskip("scipy.spatial").cKDTree(rows)
    return lambda queries: tree.query(queries, k, p=p, workers=-1)[1]


def _pykdtree(rows, k, p, metric):
    tree = pytest.importorskip("pykdtree.kdtree").KDTree(rows)
    return lambda queries: tree.query(queries, k)[1]


def _prepared(rows, k, p, metric):
    model = fastml.NearestNeighbors(n_neighbors=k, p=p, metric=metric).fit(rows).prepare()
    return lambda queries: model.kneighbors(queries)[1]


def _function(rows, k, p, metric):
    return lambda queries: fastml.kernels.kneighbors(rows, queries, k, p=p, metric=metric).indices


SEARCHES = {
    "fastml": partial(_estimator, fastml.NearestNeighbors),
    "fastml borrowing": partial(_estimator, fastml.NearestNeighbors, copy=False),
    "fastml function": _function,
    "fastml prepared": _prepared,
    "fastml tree": partial(_estimator, fastml.NearestNeighbors, algorithm="kd_tree"),
    "intelex": partial(_like_scikit_learn, "sklearnex.neighbors"),
    "Faiss": _faiss,
    "faiss.knn": _faiss_knn,
    "Faiss HNSW": _hnsw,
    "scikit-learn": partial(_like_scikit_learn, "sklearn.neighbors"),
    "cKDTree": _ckdtree,
    "pykdtree": _pykdtree,
}
