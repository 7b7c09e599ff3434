"""The approximate peers, and the manual's plot of recall against speed.

Usage: ``python -m benchmarks.recall``, on an idle machine, with FASTML_DATA set.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from matplotlib.figure import Figure

from benchmarks.measuring import seconds
from benchmarks.workloads import rows_of
from fastml.kernels import Index, kneighbors
from fastml.kernels._runtime import thread_count

K = 10
DATA_SETS = {"glosses": rows_of("glosses"), "Fashion-MNIST": rows_of("fashion_mnist", 2000)}
_TITLES = {"glosses": "50,000 sentence embeddings", "Fashion-MNIST": "60,000 images"}
_EFFORTS = sorted({round(1.08**step) for step in range(82)})  # values of ef or nprobe, up to 510
_PLOTTED_RECALLS = 0.8, 0.9, 0.95, 0.98, 0.99


def recall_of(indices, truth):
    """Give the share of the true neighbours that were found."""
    return float((truth[:, :, np.newaxis] == indices[:, np.newaxis]).any(axis=2).mean())


def _build_hnswlib(rows):
    index = pytest.importorskip("hnswlib").Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=100)
    index.add_items(rows)
    return index


def _hnswlib_search(index, effort):
    index.set_ef(effort)
    return lambda queries: index.knn_query(queries, K)[0]


def _build_faiss_hnsw(rows):
    index = pytest.importorskip("faiss").IndexHNSWFlat(rows.shape[1], 32)
    index.add(rows)
    return index


def _faiss_hnsw_search(index, effort):
    index.hnsw.efSearch = effort
    return lambda queries: index.search(queries, K)[1]


def _build_ivf_pq(rows):
    description = f"IVF{min(512, len(rows) // 40)},PQ{rows.shape[1] // 4}x4fs,RFlat"
    index = pytest.importorskip("faiss").index_factory(rows.shape[1], description)
    index.train(rows)
    index.add(rows)
    return index


def _ivf_pq_search(index, effort, k_factor):
    pytest.importorskip("faiss").extract_index_ivf(index).nprobe = effort
    index.k_factor = k_factor
    return lambda queries: index.search(queries, K)[1]


class Peer(NamedTuple):
    build: Callable  # rows -> index
    variants: list  # each is (index, effort) -> search(queries), and sets the index's parameters


PEERS = {
    "hnswlib": Peer(_build_hnswlib, [_hnswlib_search]),
    "Faiss HNSW": Peer(_build_faiss_hnsw, [_faiss_hnsw_search]),
    "Faiss IVF-PQ": Peer(
        _build_ivf_pq, [partial(_ivf_pq_search, k_factor=factor) for factor in (3, 5, 8, 16)]
    ),
}


def fastest_of_three(search, queries):
    return min(seconds(partial(search, queries)) for _ in range(3))


def tuned(peer, index, queries, truth, recall):
    """Give the peer's fastest search that reaches a recall on these queries, or None."""
    candidates = []
    for variant in peer.variants:

        def is_enough(effort, variant=variant):
            return recall_of(variant(index, effort)(queries), truth) >= recall

        position = bisect_left(_EFFORTS, True, key=is_enough)
        if position < len(_EFFORTS):
            candidates.append(partial(variant, index, _EFFORTS[position]))
    if not candidates:
        return None
    return min(candidates, key=lambda make: fastest_of_three(make(), queries))()


def our_search(rows, recall):
    index = Index(rows, recall=recall)
    return lambda queries: index.kneighbors(queries, K).indices


def _curves(rows, queries):
    """Give each library's points: a measured recall, and the queries in a second."""
    truth = kneighbors(rows, queries, K).indices

    def point(search):
        return recall_of(search(queries), truth), len(queries) / fastest_of_three(search, queries)

    curves = {"fastml": [point(our_search(rows, recall)) for recall in _PLOTTED_RECALLS]}
    for name, peer in PEERS.items():
        index = peer.build(rows)
        searches = (tuned(peer, index, queries, truth, recall) for recall, _ in curves["fastml"])
        curves[name] = [point(search) for search in searches if search]
    exact = Index(rows).prepare()
    curves["fastml, exact"] = [point(lambda queries: exact.kneighbors(queries, K).indices)]
    return curves


def main():
    chart = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (name, make) in zip(chart.subplots(1, 2), DATA_SETS.items(), strict=True):
        for library, points in _curves(*make(lambda n_rows: n_rows)).items():
            print(name, library, *(f"{recall:.3f}: {speed:,.0f}" for recall, speed in points))
            axes.plot(*zip(*points, strict=True), marker="o", label=library)
        axes.set(title=_TITLES[name], xlabel=f"measured recall of {K} neighbours", yscale="log")
        axes.set(ylabel=f"queries in a second (threads: {thread_count(None)})")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    chart.savefig(Path(__file__).parent.parent / "docs/recall.png", dpi=100)


if __name__ == "__main__":
    main()
