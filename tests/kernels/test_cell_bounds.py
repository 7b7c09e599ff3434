"""A search with a recall is exact within the cells that it visits, so its bounds must hold."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.kernels import kneighbors
from fastml.kernels._neighbors.approximate.cells import Cells
from fastml.kernels._neighbors.approximate.searcher import CellSearcher
from fastml.kernels._neighbors.codings.byte_products import byte_coding, share_of_slack
from fastml.kernels._neighbors.collectors import k_best
from fastml.kernels._neighbors.exact.rows import as_raw_rows
from fastml.kernels._neighbors.metrics import make_metric
from fastml.kernels._neighbors.scan.packing import SCALE, SLACK, in_lanes, pack
from fastml.kernels._neighbors.table import Table
from fastml.kernels._neighbors.transform import identity_transform
from tests.datasets import HARD


@numba.njit
def shares_of_slack(coding, products, squared_lengths):
    shares = np.empty_like(products)
    for q, x in np.ndindex(products.shape):
        lengths = squared_lengths[q] * squared_lengths[x]
        shares[q, x] = share_of_slack(coding, products[q, x], lengths)
    return shares


@pytest.mark.parametrize("n_features", [32, 300])
def test_the_tighter_bound_holds_and_is_nearly_reached(n_features, rng):
    """Rows that lie along a row's own rounding error, at any angle, are the worst case."""
    coding = byte_coding(n_features, for_queries=False)

    def encode(rows):
        ids = in_lanes(np.arange(len(rows)), 1)
        packed = pack(as_raw_rows(rows), ids, identity_transform(n_features), coding, 1)
        codes = (packed.words[:, :n_features] - np.uint8(coding.bias)).view(np.int8)
        terms = packed.error_terms.astype(float)
        return codes * terms[:, SCALE], terms[:, SLACK, 0]

    bases = rng.normal(size=(12, n_features))
    errors = bases - encode(bases)[0]
    steps = np.array([0, 0.1, 1, 5, -20, 100, -1000])[:, np.newaxis, np.newaxis]
    rows = (bases + steps * errors).reshape(-1, n_features)
    rows *= rng.choice([-1e-3, 1, 1e4], (len(rows), 1))
    rounded, slacks = encode(rows)

    products = rounded @ rounded.T
    shares = shares_of_slack(coding, products, (rows**2).sum(axis=1))
    used = np.abs(rows @ rows.T - products) / (shares * np.outer(slacks, slacks))
    assert 0.4 < used.max() <= 1
    assert shares.diagonal().max() < 0.1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_visiting_every_cell_is_exact(metric, rng):
    def clusters(rng, n_rows, n_features):
        centres = rng.normal(size=(5, n_features))[rng.integers(5, size=n_rows)]
        return centres + rng.normal(size=centres.shape) * rng.choice([0.01, 0.1], (n_rows, 1))

    n_searched = 0
    for make in (clusters, *HARD.values()):
        values = make(rng, 640, 70).astype(float)
        rows, queries = values[:600], values[600:]
        table = Table(rows, make_metric(metric, 70)).surveyed()
        if table.transform is None:
            continue
        centres = np.zeros((3, 70), np.float32)
        no_limits = np.empty(0)
        cells = Cells(np.zeros(70), 1.0, 1.0, centres, np.full(3, 200), no_limits, no_limits)
        lists = k_best(len(queries), 7)
        CellSearcher(table, cells, np.arange(600) % 3, 1).search(queries, lists, 1)
        assert_array_equal(lists.indices, kneighbors(rows, queries, 7, metric=metric).indices)
        n_searched += 1
    assert n_searched > 20
