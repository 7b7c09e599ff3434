"""The metrics that divide a sum over the columns by a count of columns.

No transform can screen them. They have a searcher of their own, `CountingSearcher`, which also
computes their distances.
"""

from .base import Metric


class CountingMetric(Metric):
    """A metric that `CountingSearcher` computes."""


class Hamming(CountingMetric):
    """The share of the columns that differ."""


class Jaccard(CountingMetric):
    """Among the columns where either row is not zero, the share where only one is."""


class NanEuclidean(CountingMetric):
    """The Euclidean distance over the columns that both rows have, scaled up to all columns."""

    takes_nan = True
