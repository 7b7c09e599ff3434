"""Metrics that are a sum over cells, divided by a count of cells. `cellwise` defines them."""

from .plain import Metric


class Counted(Metric):
    """A metric that no transform can screen."""


class Hamming(Counted):
    """The share of the cells that differ."""


class Jaccard(Counted):
    """Among the cells where either row is not zero, the share where only one is."""


class NanEuclidean(Counted):
    """The Euclidean distance over the cells that both rows have, scaled up to all the cells."""

    takes_nan = True
