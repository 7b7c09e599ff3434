"""Builds a given searcher, whether or not the planner would choose it, and counts its work."""

from contextlib import contextmanager
from unittest.mock import patch

from fastml.kernels._neighbors import ALL_ROWS, Table, k_best, make_metric, plans_for
from fastml.kernels._neighbors.collectors import within_radius
from fastml.kernels._neighbors.exact.direct import Direct
from fastml.kernels._neighbors.scan import searcher as scan
from fastml.kernels._neighbors.scan.sweep import N_CONFIRMED
from fastml.kernels._neighbors.tree.search import TreeSearcher, UnitCosts

DIRECT = "direct comparison"


def every_screen(rows, p=2, w=None, metric="minkowski", n_threads=1):
    """Give each searcher that applies to some rows by name, whether or not it would pay."""
    table = Table(rows, make_metric(metric, rows.shape[1], p, w)).surveyed()
    return {plan.name: plan.build(table, n_threads) for plan in plans_for(table)}


def named(word, rows, p=2, metric="minkowski"):
    """Give the first searcher whose name ends in `word`, fully set up."""
    table = Table(rows, make_metric(metric, rows.shape[1], p)).surveyed()
    searcher = next(plan for plan in plans_for(table) if plan.name.endswith(word)).build(table, 1)
    searcher.keep(1)
    return searcher


def search(searcher, queries, k, n_threads=1, radii=None, allowed=ALL_ROWS):
    lists = k_best(len(queries), k, allowed) if radii is None else within_radius(radii, k, allowed)
    searcher.search(queries, lists, n_threads)
    return lists


@contextmanager
def exact_distances():
    """Count the exact distances that scans and direct comparisons compute, as a list to sum."""
    counts = []
    scratches = []
    allocate = scan.allocate_scratch
    compare = Direct.search

    def counting(self, queries, *rest):
        counts.append(len(queries) * len(self._rows.data))
        return compare(self, queries, *rest)

    def noting(*arguments):
        scratches.append(allocate(*arguments))
        return scratches[-1]

    with patch.object(scan, "allocate_scratch", noting), patch.object(Direct, "search", counting):
        yield counts
    counts += [each.counters[:, N_CONFIRMED].sum() for each in scratches]


def share_of_direct(word, rows, queries, p=2, metric="minkowski", k=5):
    """Count a searcher's exact distances, as a share of one to every row."""
    searcher = named(word, rows, p, metric)
    if isinstance(searcher, TreeSearcher):
        searcher.unit_costs = UnitCosts(per_node=16.0, per_row=1.0)  # count the boxes and the rows
        return searcher.search(queries, k_best(len(queries), k), 1) / (len(queries) * len(rows))
    with exact_distances() as counts:
        search(searcher, queries, k)
    assert sum(counts) >= len(queries)
    return sum(counts) / (len(queries) * len(rows))
