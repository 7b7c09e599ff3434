"""Forces a screen, which users cannot do and auto does only where it pays."""

from fastml.kernels._neighbors import NO_RADII, Segment, costs, empty_found, make_metric

DIRECT = "direct comparison"


def every_screen(rows, p=2, w=None, metric="minkowski", n_threads=1):
    """Give each screen that applies to some rows by name, whether or not it would pay."""
    segment = Segment(rows, make_metric(metric, rows.shape[1], p, w)).surveyed()
    return {offer.name: offer.build(segment, n_threads) for offer in segment.offers()}


def named(word, rows, p=2, metric="minkowski"):
    segment = Segment(rows, make_metric(metric, rows.shape[1], p)).surveyed()
    screen = next(offer for offer in segment.offers() if offer.name.endswith(word)).build(
        segment, 1
    )
    screen.keep(1)
    return screen


def search(screen, queries, k, n_threads=1, radii=NO_RADII):
    found = empty_found(len(queries), k, radii)
    screen.search(queries, found, n_threads)
    return found


def share_of_direct(word, rows, queries, p=2, metric="minkowski", k=5):
    """Count the work on rows that get past a screen, as a share of a distance to every row."""
    work = named(word, rows, p, metric).search(queries, empty_found(len(queries), k), 1)
    return work / (len(queries) * len(rows) * costs.comparing(p, rows.shape[1]))
