"""Tries screens on a sample of the rows, to learn what they would cost on all of them."""

import math

import numpy as np

from .._runtime import Array
from . import costs
from .candidates import Batch
from .exact.direct import Direct
from .screen import Offer
from .segment import Segment, scattered
from .selection import empty_found

_N_PROBES = 24
_ROWS_PER_SAMPLED = 32
_MIN_SAMPLE = 1024
_RANK_RATIO = 8


def _sampled_share(segment: Segment) -> float:
    return min(max(1 / _ROWS_PER_SAMPLED, _MIN_SAMPLE / segment.n_distinct), 1)


def fee_of(offer: Offer, segment: Segment, n_threads: int) -> float:
    """Price a trial. Much of it is Python, during which the other threads idle."""
    building = _sampled_share(segment) * offer.price
    return (offer.trial or 0) + building + 4 * n_threads * costs.STARTING_SCAN


class Trial:
    """A sample of the rows, and a few queries with the distance at which their answers end."""

    def __init__(self, segment: Segment, batch: Batch) -> None:
        queries, _, _, self._k, radii, self._n_threads = batch
        self._n_rows = segment.n_distinct
        picked = segment.distinct(round(_sampled_share(segment) * self._n_rows) + _N_PROBES)
        self._sample = segment.sample(picked[-max(len(picked) - _N_PROBES, 1) :])
        some = scattered(len(queries), _N_PROBES) if len(queries) else slice(0)
        if radii.size:
            self._probes, self._radii = queries[some], radii[some]
        else:  # among few queries, training rows stand in
            few = len(queries) < _N_PROBES
            self._probes = segment.matrix[picked[:_N_PROBES]] if few else queries[some]
            self._radii = self._kth_distances()

    def _kth_distances(self) -> Array:
        """Extrapolate from two ranks in the sample: a distance grows as a power of its rank."""
        n_sampled = self._sample.n_distinct
        rank = self._k * n_sampled / self._n_rows
        near = min(max(round(rank), 2), n_sampled)
        found = empty_found(len(self._probes), min(_RANK_RATIO * near, n_sampled))
        Direct(self._sample).search(self._probes, found, self._n_threads)
        nearer, farther = found.distances[:, near - 1], found.distances[:, -1]
        steps = max(math.log(near / rank, _RANK_RATIO), 0)
        with np.errstate(all="ignore"):
            by_ratio = nearer * (nearer / farther) ** steps
            radii = np.where(nearer > 0, by_ratio, nearer - steps * (farther - nearer))
        return np.where(np.isnan(radii), nearer, radii).clip(self._sample.metric.least)

    def forecast(self, offer: Offer) -> float:
        """Estimate the part of a query's cost that depends on the data."""
        screen = offer.build(self._sample, self._n_threads)
        return screen.forecast(self._probes, self._radii, self._n_rows, self._k)
