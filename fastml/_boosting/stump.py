"""Where pickles of format version 1 look for `Stump`."""

from ..kernels._boosting import Stump

__all__ = ["Stump"]
