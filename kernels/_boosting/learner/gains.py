"""What splits cost, eight at a time. Lower is better, and a cost is concave in the left sums.

A gain's ``cost(sums, low, high)`` bounds the splits whose left sums lie between two columns of the
prefix sums. At one column, it gives that split's cost. Its `assess` says whether a node is worth
searching, the least that a split can cost, and how close two costs must be to tie.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ..._runtime import Array, jit
from ..._runtime.vectors.simd import load, maximum, minimum, splat, square_root, store
from .job import LANES, Job

TOLERANCE = 1e-9  # as a share of a node's weight
TINY = 1e-30  # units, in place of an empty side


class Sums(NamedTuple):
    """One feature of one node."""

    left: Array  # (channels, columns)
    total: Array
    active: Array  # channels. A class with a dense channel of its own is followed by that
    penalty: float


class Gain(NamedTuple):
    """A criterion for splits."""

    name: str
    cost: Callable[[Sums, int, int], Any]
    assess: Callable[[Job, int, int], None]


@jit(inline=True)
def _left(sums: Sums, channel: int, column: int) -> Any:
    return load(sums.left, channel * sums.left.shape[1] + column, LANES)


def _of_pairs(name: str, pair_cost: Any, is_shared: bool = False) -> Any:
    """Sum a cost over pairs of channels. If the second `is_shared`, it includes the first."""

    def cost(sums: Sums, low: int, high: int) -> Any:
        result = splat(0.0, LANES)
        for i in range(0, sums.active.size, 2):
            first, second = sums.active[i], sums.active[i + 1]
            totals = sums.total[first], sums.total[second] - is_shared * sums.total[first]
            a, c = _left(sums, first, low), _left(sums, first, high)
            b, d = _left(sums, second, low), _left(sums, second, high)
            if is_shared:
                b, d = b - a, d - c
            least = pair_cost(a, b, totals)
            if high != low:  # a concave function is least at a corner
                least = minimum(minimum(least, pair_cost(c, d, totals)), pair_cost(a, d, totals))
                least = minimum(least, pair_cost(c, b, totals))
            result = result + least
        return result

    cost.__qualname__ = name
    return jit(inline=True)(cost)


@jit(inline=True)
def _pair_error(a: Any, b: Any, totals: tuple[float, float]) -> Any:
    return minimum(a, b) + minimum(-(a - totals[0]), -(b - totals[1]))


@jit(inline=True)
def _pair_gini(a: Any, b: Any, totals: tuple[float, float]) -> Any:
    c, d = -(a - totals[0]), -(b - totals[1])
    left, right = a + b + TINY, c + d + TINY
    return (a * b * right + c * d * left) * 2.0 / (left * right)


@jit(inline=True)
def _pair_normalizer(a: Any, b: Any, totals: tuple[float, float]) -> Any:
    return (square_root(a * b) + square_root((a - totals[0]) * (b - totals[1]))) * 2.0


def _of_classes(name: str, by_error: bool) -> Any:
    """With many classes, leaving out the rows between two columns can only lower the cost."""

    def cost(sums: Sums, low: int, high: int) -> Any:
        left = right = left_peak = right_peak = splat(0.0, LANES)
        for c in sums.active:
            a, b = _left(sums, c, low), -(_left(sums, c, high) - sums.total[c])
            left, right = left + a, right + b
            if by_error:
                left_peak, right_peak = maximum(a, left_peak), maximum(b, right_peak)
            else:
                left_peak, right_peak = left_peak + a * a, right_peak + b * b
        if not by_error:
            left_peak, right_peak = left_peak / (left + TINY), right_peak / (right + TINY)
        return (left - left_peak) + (right - right_peak)

    cost.__qualname__ = name
    return jit(inline=True)(cost)


@jit(inline=True)
def _judge(job: Job, number: int, weight: float, cost: float) -> None:
    """Search a node that is not pure. A stump always splits."""
    node = job.nodes[number]
    node.weight, node.tolerance, node.least = weight, TOLERANCE * weight, 0.0
    node.worth = math.inf if cost > node.tolerance or job.max_depth == 1 else -math.inf


@jit(inline=True)
def _class_sums(job: Job, number: int) -> tuple[float, float, float]:
    weight = peak = squares = 0.0
    for c in range(job.statistics.dense.shape[1], job.statistics.n_channels):
        part = float(job.totals[number, c])
        weight, peak, squares = weight + part, max(peak, part), squares + part * part
    return weight, peak, squares


@jit()
def _assess_error(job: Job, worker: int, number: int) -> None:
    weight, peak, _ = _class_sums(job, number)
    _judge(job, number, weight, weight - peak)
    node = job.nodes[number]
    if node.depth:  # least error often ties everywhere, and would peel off one value after another
        node.worth = min(node.worth, weight - peak - node.tolerance)


@jit()
def _assess_gini(job: Job, worker: int, number: int) -> None:
    weight, _, squares = _class_sums(job, number)
    _judge(job, number, weight, weight - squares / (weight + TINY))


@jit()
def _assess_normalizer(job: Job, worker: int, number: int) -> None:
    total, n_paired = job.totals[number], job.statistics.n_dense
    own, weight, roots = total[job.statistics.dense.shape[1] :], 0.0, 0.0
    for c in range(max(n_paired, 1)):
        whole = total[c] if n_paired else own[0] + own[1]
        weight, roots = weight + whole, roots + math.sqrt(float(own[c]) * (whole - own[c]))
    _judge(job, number, weight, 2 * roots)


@jit(inline=True)
def _newton(sums: Sums, low: int, high: int) -> Any:
    """Channels hold the positive gradients, the negative ones' sizes, and the hessians.

    With a and b the sides' hessians plus the penalty, ``G_left ** 2 / a + G_right ** 2 / b`` is a
    constant plus the square below, in which nothing cancels. It is convex in `G_left` and a.
    """
    whole = sums.total[2] + 2 * sums.penalty
    mean = (sums.total[0] - sums.total[1]) / whole
    most = _left(sums, 0, high) - _left(sums, 1, low)
    least = _left(sums, 0, low) - _left(sums, 1, high)

    def at(hessians: Any) -> Any:
        a, b = hessians + sums.penalty, -(hessians - sums.total[2]) + sums.penalty
        gap = maximum(abs(most - a * mean), abs(least - a * mean))
        return gap * gap * -whole / (a * b + TINY)

    cost = at(_left(sums, 2, low))
    return cost if high == low else minimum(cost, at(_left(sums, 2, high)))


@jit()
def _assess_newton(job: Job, worker: int, number: int) -> None:
    node, total, penalty = job.nodes[number], job.totals[number], job.counts[0].penalty
    squared, node.weight, node.least = float(total[0] - total[1]) ** 2, total[2], -math.inf
    node.tolerance = 1e-20 * float(total[0] + total[1]) ** 2 / (total[2] + penalty + TINY)
    # Two leaves pay the penalty twice. Without one, a split of opposite gradients may pay later.
    lost = squared * penalty / (total[2] + penalty + TINY) / (total[2] + 2 * penalty + TINY)
    node.worth = math.inf if total[0] and total[1] and not penalty else -lost - node.tolerance
    if total[0] + total[1] == 0:
        node.worth = -math.inf


ERROR = Gain("error", _of_pairs("error", _pair_error), _assess_error)
GINI = Gain("gini", _of_pairs("gini", _pair_gini), _assess_gini)
CLASS_ERROR = Gain("class_error", _of_classes("class_error", True), _assess_error)
CLASS_GINI = Gain("class_gini", _of_classes("class_gini", False), _assess_gini)
NORMALIZER = Gain("normalizer", _of_pairs("normalizer", _pair_normalizer), _assess_normalizer)
NORMALIZERS = Gain(
    "normalizers", _of_pairs("normalizers", _pair_normalizer, True), _assess_normalizer
)
NEWTON = Gain("newton", _newton, _assess_newton)


@cache
def pricing(gain: Gain, bounds: bool) -> Callable[[Job, int, int], None]:
    """Make the kernel that prices the split after each of some bins, or `bounds` those within."""
    cost = gain.cost

    def price(job: Job, worker: int, n_bins: int) -> None:
        scratch, out = job.scratch, job.scratch.priced[worker]
        active = scratch.active[worker, : scratch.focus[worker].n_active]
        sums = Sums(scratch.prefix[worker], scratch.total[worker], active, job.counts[0].penalty)
        for b in range(0, n_bins, LANES):
            store(out, b, cost(sums, b + (not bounds), b + 1))

    price.__qualname__ = f"{'bound' if bounds else 'price'}_{gain.name}"
    return jit()(price)
