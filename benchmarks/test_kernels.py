"""Each scan's share of what the CPU can do, with selection and confirmation included."""

from functools import partial

import pytest

from benchmarks.measuring import ratio_to
from benchmarks.peak import run_peak
from benchmarks.workloads import gauss, rows_of
from fastml.kernels._runtime import thread_count
from tests import screens

# The data, the screen, the features that it scans, p, and the kind of operation.
KERNELS = {
    "float32, gauss 100k x 128": (
        gauss(100_000, 128, 1000),
        "full scan",
        128,
        2,
        "float32 products",
    ),
    "8-bit codes, gauss 100k x 128": (gauss(100_000, 128, 2000), "codes", 128, 2, "byte products"),
    "8-bit codes, glosses": (rows_of("glosses"), "codes", 384, 2, "byte products"),
    "192 components, glosses": (
        rows_of("glosses"),
        "192 principal components",
        192,
        2,
        "byte products",
    ),
    "128 components, Fashion-MNIST": (
        rows_of("fashion_mnist", 2000),
        "128 principal components",
        128,
        2,
        "byte products",
    ),
    "8-bit codes for p=1, Fashion-MNIST": (
        rows_of("fashion_mnist", 200),
        "codes",
        784,
        1,
        "byte gaps",
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_share_of_peak(name, benchmark, size):
    make, word, n_scanned, p, operation = KERNELS[name]
    rows, queries = make(size)
    search = partial(screens.search, screens.named(word, rows, p), queries, 10, thread_count(None))
    peak = partial(run_peak, operation, 64, size(500_000))
    ratio, n_features = ratio_to(peak, search, benchmark, 7), len(rows) * len(queries) * n_scanned
    if benchmark.enabled:
        rate, share = n_features / benchmark.stats["min"], n_features / ratio / peak()
        benchmark.extra_info.update(
            table="kernels", name=name, operation=operation, rate=rate, share_of_peak=share
        )
    assert (search().counts == 10).all()
