"""The rule that says which cells a query visits.

A query visits cells in two *passes*, in the order of their scores.

1. The first pass takes the nearest cells until they hold a few times k allowed rows. The k-th
   distance among those rows gives the query's *span*: half its square, in the units of the scores.
2. The second pass takes each further cell for which

       (score - base score) / span * rank ** 0.25 <= limit,

   where `rank` is the cell's place among the scores. `calibration` finds the limit for each k.

The *base score* is the second lowest. The lowest would treat a training row unlike other queries,
since such a row has drawn its own centre towards it.

So a query whose nearest rows are far off, or that lies about equally far from many centres, goes on
for longer. That keeps the recall for queries that are unlike the rows.

Where only some rows are allowed, the k nearest of those lie as far out as a larger number of all
the rows. The query then takes the limit of that larger k, from the share that its first pass met.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Array, jit, unsigned
from ..._runtime.vectors.simd import at_most, count_below, load, lowest_bit
from ..exact import distance
from ..scan.packing import WIDTH
from .routing import lowest_above

SLOTS_PER_WORD = 64  # of the bits that say which queries want a cell

_ALLOWED_ROWS_PER_NEIGHBOR = 4  # in the first pass
_N_BISECTIONS = 8
_HIGHEST_SCORE = np.finfo(np.float32).max  # which only an empty lane's exceeds

# How far one query goes.
ROUTE = np.dtype(
    [
        ("length", np.float64),  # of the query
        ("limit", np.float64),  # infinite if it visits every cell
        ("span", np.float64),
        ("base_score", np.float32),
        ("first_cutoff", np.float32),  # the highest score in its first pass
    ]
)


class Rule(NamedTuple):
    """What the rule needs to know of the cells. See `Cells` for the first four fields."""

    limits: Array
    sizes: Array
    scale: float
    max_length: float
    min_first_rows: int  # a first pass covers so many rows besides those that depend on k
    counts: Array  # the rows that each cell has now
    first_panels: Array  # cell c has the panels from first_panels[c] up to first_panels[c + 1]
    ids: Array  # the rows in each panel


def effective_k(k: int, n_rows: int, n_allowed: int) -> int:
    """Give the k whose limit serves when only some of the rows are allowed.

    For a random mask, k times the ratio would do. The higher power is a margin for masks that
    depend on where a row lies, and so allow the farther rows more often than the nearer.
    """
    ratio = max(n_rows / n_allowed, 1.0)
    return int(min(k * ratio * math.sqrt(ratio) + 0.5, 2.0**40))


_effective_k = jit(inline=True)(effective_k)


@jit(inline=True)
def _lanes_between(scores: Array, first_cell: int, low: np.float32, high: np.float32) -> int:
    """Give a bit for each of a panel's cells whose score is above `low` and at most `high`."""
    values = load(scores, first_cell, WIDTH)
    return at_most(values, high) & ~at_most(values, low)


@jit(internal=True)
def _want_cells(
    scores: Array, low: np.float32, high: np.float32, wanted: Array, position: int
) -> None:
    """Set the bit of a block's query in each cell with a score above `low` and at most `high`."""
    word = unsigned(position // SLOTS_PER_WORD)
    bit = 1 << position % SLOTS_PER_WORD
    for first_cell in range(0, scores.size, WIDTH):
        lanes = _lanes_between(scores, first_cell, low, high)
        while lanes:
            wanted[word, unsigned(first_cell + lowest_bit(lanes))] |= bit
            lanes &= lanes - 1


@jit(inline=True)
def _count_allowed(rule: Rule, cell: int, allowed: Array) -> int:
    if allowed.size == 0:
        return rule.counts[cell]
    n_allowed = 0
    first_position = rule.first_panels[cell] * WIDTH
    for position in range(first_position, first_position + rule.counts[cell]):
        n_allowed += allowed[unsigned(rule.ids.flat[position])]  # avoids a branch
    return n_allowed


@jit(internal=True)
def choose_first_cells(
    rule: Rule, scores: Array, k: int, allowed: Array, route: Any, wanted: Array, position: int
) -> None:
    """Mark the cells of a query's first pass in `wanted`, and set its limit."""
    min_allowed = _ALLOWED_ROWS_PER_NEIGHBOR * k
    min_rows = rule.min_first_rows + min_allowed
    max_rows = rule.min_first_rows + _ALLOWED_ROWS_PER_NEIGHBOR * max(rule.limits.size, k)
    n_rows = n_allowed = 0
    no_score = cutoff = np.float32(-math.inf)
    lowest_score = lowest_above(scores, no_score)
    second_score = lowest_above(scores, lowest_score)
    route.base_score = second_score if second_score < math.inf else lowest_score
    while n_rows < min_rows or (n_allowed < min_allowed and n_rows < max_rows):
        score = lowest_above(scores, cutoff)
        if score == math.inf:
            break
        for first_cell in range(0, scores.size, WIDTH):
            lanes = _lanes_between(scores, first_cell, cutoff, score)
            while lanes:
                cell = first_cell + lowest_bit(lanes)
                lanes &= lanes - 1
                n_rows += rule.sizes[cell]
                n_allowed += _count_allowed(rule, cell, allowed)
        cutoff = score
    route.first_cutoff = cutoff
    _want_cells(scores, no_score, cutoff, wanted, position)

    route.limit = math.inf
    if n_allowed >= min_allowed:
        larger_k = _effective_k(k, n_rows, n_allowed)
        if larger_k < rule.limits.size:
            route.limit = rule.limits[larger_k]


@jit(inline=True)
def _span(rule: Rule, kind: int, kth_distance: float, query_length: float) -> float:
    if kind == distance.INNER_PRODUCT:
        # This is how far the k-th product falls short of the largest that any row could have.
        return max(rule.max_length + kth_distance / query_length, 0.0) * rule.scale
    if kind == distance.EUCLIDEAN:
        scaled = kth_distance * rule.scale
        return scaled * scaled / 2
    scaled_square = kth_distance * rule.scale * rule.scale
    if kind == distance.COSINE:
        return scaled_square  # a cosine distance is already half of a square
    return scaled_square / 2


@jit(inline=True)
def _last_cutoff(scores: Array, base_score: float, reach: float) -> np.float32:
    """Find the score at which ``(score - base_score) * rank ** 0.25`` passes `reach`.

    That product rises with the score, so bisection finds the place, and nothing has to be sorted.
    """
    within = 0.0
    beyond = reach
    for _ in range(_N_BISECTIONS):
        excess = (within + beyond) / 2
        cutoff = np.float32(base_score + excess)
        rank = 0
        for first_cell in range(0, scores.size, WIDTH):
            rank += count_below(load(scores, first_cell, WIDTH), cutoff)
        if excess * math.sqrt(math.sqrt(rank)) <= reach:
            within = excess
        else:
            beyond = excess
    return np.float32(base_score + beyond)


@jit(internal=True)
def choose_further_cells(
    rule: Rule, scores: Array, kind: int, kth: float, route: Any, wanted: Array, position: int
) -> None:
    """Mark the cells of a query's second pass, given the `kth` distance from its first."""
    route.span = _span(rule, kind, kth, route.length)
    reach = route.limit * route.span
    cutoff = _HIGHEST_SCORE
    if reach < _HIGHEST_SCORE / 2:  # which is false for NaN too
        cutoff = _last_cutoff(scores, route.base_score, reach)
    _want_cells(scores, route.first_cutoff, cutoff, wanted, position)
