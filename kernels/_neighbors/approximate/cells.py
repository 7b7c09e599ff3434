"""What a search with a recall learns about a segment's rows. Nothing in it depends on the CPU."""

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..._runtime import Array, is_sparse, plain
from ..codings.byte_products import MAX_FEATURES
from ..exact import distance
from ..metrics import Metric, standard

MAX_COORDINATE = 2.0**50  # of a point, so that any product of two points fits float32

_METRICS = standard.Euclidean, standard.SquaredEuclidean, standard.Cosine, standard.InnerProduct
# Below any of these sizes, an exact search is about as fast.
_MIN_FEATURES = 32
_MIN_ROWS = 4096
_MIN_VALUES = 1 << 19


class Cells(NamedTuple):
    """The cells of some rows, and how far a search through them must go.

    The centres lie among *points*. The point of a row x is ``(x - origin) * scale``. For cosine
    distance, x is first scaled to length 1.
    """

    origin: Array  # (n_features,) float64
    scale: float
    max_length: float  # of any row; only the inner product needs it
    centres: Array  # (n_cells, n_features) float32
    sizes: Array  # (n_cells,) int64: the rows in each, including any that were removed later
    # These two have an entry for each k from 0 on. For a larger k, the search is exact.
    limits: Array  # of the rule in `choosing`
    recalls: Array  # as measured with those limits

    def stored(self) -> dict[str, Any]:
        """Give the fields as plain data."""
        return self._asdict()

    @classmethod
    def from_stored(cls, fields: dict[str, Any], n_features: int) -> Self:
        """Check what `stored` gave, which may have come from a file."""
        if not isinstance(fields, dict) or fields.keys() != set(cls._fields):
            raise ValueError("The stored model is inconsistent: its cells have other fields.")
        cells = cls(
            origin=plain(fields["origin"], np.float64),
            scale=float(fields["scale"]),
            max_length=float(fields["max_length"]),
            centres=plain(fields["centres"], np.float32),
            sizes=plain(fields["sizes"], np.int64),
            limits=plain(fields["limits"], np.float64),
            recalls=plain(fields["recalls"], np.float64),
        )
        is_valid = (
            cells.origin.shape == (n_features,)
            and cells.centres.shape == (cells.sizes.size, n_features)
            and cells.sizes.ndim == cells.limits.ndim == 1
            and cells.limits.shape == cells.recalls.shape
            and all(np.isfinite(field).all() for field in cells)
            and cells.sizes.any()
            and min(cells.sizes.min(), cells.limits.min(initial=0)) >= 0
            and np.abs(cells.centres).max() <= MAX_COORDINATE
        )
        if not is_valid:
            raise ValueError(
                "The stored model is inconsistent: its cells have wrong shapes or values."
            )
        return cells


def checked_recall(recall: object) -> float | None:
    """Check a user's `recall`. Give None if it asks for an exact search."""
    if recall is None:
        return None
    if isinstance(recall, bool) or not isinstance(recall, Real) or not 0 < float(recall) <= 1:
        raise ValueError(
            f"recall must be a number above 0 and at most 1, such as 0.95, or None for an exact "
            f"search. Got {recall!r}."
        )
    return float(recall) if float(recall) < 1 else None


def can_have_cells(rows: Any, metric: Metric) -> bool:
    """Say whether `CellSearcher` can search these rows by this metric."""
    if is_sparse(rows) or type(metric) not in _METRICS or metric.parameters.size:
        return False
    return _MIN_FEATURES <= rows.shape[1] <= MAX_FEATURES


def are_enough_rows(n_rows: int, n_features: int) -> bool:
    """Say whether there are enough rows for cells to pay."""
    return n_rows >= _MIN_ROWS and n_rows * n_features >= _MIN_VALUES


def is_inner_product(metric: Metric) -> bool:
    """Say whether the nearest row is the one with the largest product."""
    return metric.distance_kind() == distance.INNER_PRODUCT
