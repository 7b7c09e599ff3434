"""The plain scan: every feature of every row, in float32.

Why its `Bound` holds. Let z be a row in the frame, D its exact distance there from the query q,
and D' the distance between the two as stored.

1. Each stored coordinate is off by at most ``e |z_j|``, and ``|z| <= |q| + D``. So D' is within
   ``e D + s`` of D, with the slack ``s = 2 e |q|``: the error depends on the query and the
   distance alone, and an outlying row loosens nothing for the others.
2. For p > 1 and any t > 0, convexity gives
   ``(a + s)^p <= (1 + t)^(p-1) a^p + (1 + 1/t)^(p-1) s^p``, which splits that error into a growth
   and a floor. For p <= 1, ``(a + s)^p <= a^p + s^p`` holds feature by feature.
3. Summing the terms adds the relative error of `growth_of`.
4. PRODUCT gives ``D'^2 / 2`` as ``|z|^2 / 2 - q.z`` plus the offset ``|q|^2 / 2``. With g the
   relative error of a sum, that is off by ``g (|z|^2 / 2 + |q| |z|) <= g (4 |q|^2 + 5 D'^2) / 2``.
5. HIGHER gives ``D' / 2`` as ``sum(max(z, q)) - sum(z) / 2`` plus the offset ``-sum(q) / 2``. That
   is off by ``3 g (|q| + D') / 2``, where the Manhattan length is at most sqrt(d) times the
   Euclidean one.

Cosine distance is half the squared Euclidean distance between unit vectors. A zero row is packed
as the origin, which understates its distance: the bound is then one-sided.
"""

import copy
import math

import numpy as np

from .._runtime import Array
from . import costs
from .metrics import Metric
from .packing import Frame, in_order, pack, scattered
from .scan import Scan
from .selection import Found
from .shortlist import Bound
from .terms import EXPANSIONS, HIGHER, LARGEST, ROUNDING, UNDERFLOW, growth_of, term_for
from .tile import TILE, Panels, panel_width

_NEAR = 2.0**60  # a squared length at which no floor can overflow
_TOO_FAR = 2.0**100  # a squared length at which products could overflow
_TINY = 2.0**-120  # covers subnormal coordinates and distances


def _own_parts(term: int, panels: Array, squares: Array) -> Array:
    """Give the part of an expansion that depends on one packed row, or query, alone."""
    return (-panels.sum(axis=1, dtype=np.float64).ravel() if term == HIGHER else squares) / 2


class Rounding:
    """Works out the `Bound` of float32 totals; `error` is e in this module's description."""

    def __init__(
        self, term: int, metric: Metric, frame: Frame, n_features: int, error: float = ROUNDING
    ) -> None:
        power = term_for(metric.p)[1]
        arithmetic = growth_of(term, power, n_features)
        t = 2.0**-11 / power
        excess = max(power - 1, 0)
        self._growth = arithmetic * (1 + t) ** excess / (1 - 2 * error) ** power
        # The slack is known in the Euclidean norm, which bounds the others up to this.
        self._spread = 1.0 if term == LARGEST else n_features ** max(1 - power / 2, 0)
        self._spread *= (1 + 1 / t) ** excess * arithmetic
        self._slope = 2.01 * error
        self._intercept = math.sqrt(n_features) * _TINY
        self._underflow = n_features * UNDERFLOW
        self._cancellation = 0.0
        self._term, self._power = term, power
        if metric.cosine:
            self._intercept += 4 * (len(frame.centre) + 8) * 2.0**-53  # from normalising
        if term in EXPANSIONS.values():
            self._cancellation = 4 * (arithmetic - 1) * n_features ** (1 - power / 2)
            self._growth *= 1 + 5 * (arithmetic - 1) if arithmetic < 1.1 else math.inf
        if frame.scale == 0:
            self._underflow = math.inf
        half = 0.5 if self._cancellation else 1.0
        scale = frame.scale * half ** (1 / power)
        self._reach: tuple[float, float] = (2 * half, 1.0) if metric.cosine else (scale, power)

    def bound(self, tiles: Array, squares: Array, two_sided: bool) -> Bound:
        """Bound the totals of packed queries with the given squared lengths in the frame."""
        lengths = np.sqrt(squares)
        slack = self._slope * lengths + self._intercept
        floors = self._spread * slack**self._power + self._underflow
        if not self._cancellation:
            return Bound(*self._reach, self._growth, two_sided, np.zeros(len(squares)), floors)
        floors += self._cancellation * lengths**self._power
        offsets = _own_parts(self._term, tiles, squares)
        return Bound(*self._reach, self._growth, two_sided, offsets, floors / 2)


def pack_queries(
    queries: Array, frame: Frame, rounding: Rounding, two_sided: bool, n_threads: int
) -> tuple[Array, Bound]:
    """Pack queries into float32 tiles. One too far out for float32 is left unscreened."""
    tiles, squares = pack(queries, in_order(len(queries)), frame, TILE, np.float32, n_threads)
    if squares.max() < _NEAR:
        return tiles, rounding.bound(tiles, squares, two_sided)
    too_far = ~(squares < _TOO_FAR)
    tiles.transpose(0, 2, 1)[too_far.reshape(-1, TILE)] = 0
    squares[too_far] = 0
    with np.errstate(over="ignore"):
        bound = rounding.bound(tiles, squares, two_sided)
    bound.floors[too_far] = math.inf
    return tiles, bound


class FloatScan(Scan):
    """The full scan."""

    description = "full scan"

    def __init__(self, rows: Array, metric: Metric, frame: Frame, n_threads: int) -> None:
        super().__init__(rows, metric)
        term, power = term_for(metric.p)
        term = EXPANSIONS.get(term, term)
        self.frame = frame
        self.order = scattered(len(rows))
        width = panel_width(np.float32)
        data, squares = pack(rows, self.order, self.frame, width, np.float32, n_threads)
        if self.frame.scale == 0:
            data[:] = squares[:] = 0
        self.panels = Panels(data, _own_parts(term, data, squares).astype(np.float32), term, power)
        self._rounding = Rounding(term, metric, self.frame, rows.shape[1])
        understates = (term == LARGEST and metric.p < math.inf) or (
            metric.cosine and not rows.any(axis=1).all()
        )
        self.is_two_sided = not understates

    def by_differences(self) -> "FloatScan":
        """Give the same panels, subtracted: slower than an expansion, but nothing cancels."""
        twin, term = copy.copy(self), term_for(self.metric.p)[0]
        twin.description = "full scan by differences"
        twin.panels = self.panels._replace(term=term)
        twin._rounding = Rounding(term, self.metric, self.frame, self.rows.shape[1])
        return twin

    def search(self, queries: Array, found: Found, n_threads: int) -> None:
        """Fill a list for each query."""
        two_sided = self.is_two_sided and not (self.metric.cosine and not queries.any(axis=1).all())
        tiles, bound = pack_queries(queries, self.frame, self._rounding, two_sided, n_threads)
        self._run(queries, tiles, bound, found, n_threads)

    def _scanning_cost(self, n_rows: int) -> float:
        return costs.scanning(self.panels.term, n_rows, self.rows.shape[1])
