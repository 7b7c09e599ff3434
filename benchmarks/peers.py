"""Each library's exact search, as ``build(rows, k, p) -> search(queries) -> indices``."""

import numpy as np
import pytest

import fastml


def _estimator(kind, rows, k, p, **params):
    model = kind(n_neighbors=k, p=p, **params).fit(rows)
    return lambda queries: model.kneighbors(queries)[1]


def _scikit_learn(rows, k, p):
    return _estimator(
        pytest.importorskip("sklearn.neighbors").NearestNeighbors, rows, k, p, n_jobs=-1
    )


def _intelex(rows, k, p):
    return _estimator(
        pytest.importorskip("sklearnex.neighbors").NearestNeighbors, rows, k, p, n_jobs=-1
    )


def _faiss(rows, k, p):
    faiss = pytest.importorskip("faiss")
    metrics = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    index = faiss.IndexFlat(rows.shape[1], metrics.get(p, faiss.METRIC_Lp))
    index.metric_arg = p
    index.add(rows)
    return lambda queries: index.search(queries, k)[1]


def _ckdtree(rows, k, p):
    tree = pytest.importorskip("scipy.spatial").cKDTree(rows)
    return lambda queries: tree.query(queries, k, p=p, workers=-1)[1]


def _pykdtree(rows, k, p):
    tree = pytest.importorskip("pykdtree.kdtree").KDTree(rows)
    return lambda queries: tree.query(queries, k)[1]


SEARCHES = {
    "fastml": lambda *args: _estimator(fastml.NearestNeighbors, *args),
    "fastml scan": lambda *args: _estimator(fastml.NearestNeighbors, *args, algorithm="brute"),
    "fastml tree": lambda *args: _estimator(fastml.NearestNeighbors, *args, algorithm="kd_tree"),
    "intelex": _intelex,
    "Faiss": _faiss,
    "scikit-learn": _scikit_learn,
    "cKDTree": _ckdtree,
    "pykdtree": _pykdtree,
}
