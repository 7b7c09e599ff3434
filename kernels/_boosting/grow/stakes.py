"""Turns the weights into stakes at the start of a round.

A discrete round multiplies the weights of all the rows that it got right by one factor. If the
scale takes that factor back, their stakes stay as they are. The root's histogram then only needs
what the other rows have gained, which is less than half of the work.
"""

import math
from typing import NamedTuple

from ..._runtime import Array, jit, signed, unsigned
from ..search.tallies import LABELLED, Weighted, stake_of

_HEADROOM = 8  # by which the scale may grow before all stakes are set anew
SCALE, N_RAISED, IS_FRESH = range(3)


class Raises(NamedTuple):
    """What has changed since the last round. The arrays are empty where that is not tracked."""

    state: Array  # float64
    rows: Array  # those whose stakes have risen
    amounts: Array  # by how much each of them has, with the label as in a stake
    histogram: Array  # the root's, until the last round


@jit(inline=True)
def rescale(raises: Raises, vote: float, normalizer: float) -> None:
    """Take back what a discrete round has done to the weights of the rows that it got right."""
    raises.state[SCALE] *= normalizer * math.exp(vote / 2)


@jit(internal=True)
def renew(rows: Weighted, weights: Array, raises: Raises) -> None:
    """Bring the stakes up to date."""
    stakes, labels, shift, top = rows.stakes, rows.labels, rows.shift, 2.0 ** (rows.shift - 1)
    if raises.rows.size == 0:
        for i in range(stakes.size):
            label = signed(labels[i]) if rows.kind == LABELLED else 0
            stakes.flat[i] = stake_of(weights.flat[i], top) | label << shift
        return
    is_fresh = not top / _HEADROOM <= raises.state[SCALE] <= top
    scale = top / _HEADROOM if is_fresh else raises.state[SCALE]
    mask, amounts, n_raised = (1 << shift) - 1, raises.amounts, 0
    for i in range(stakes.size):
        held = 0 if is_fresh else stakes.flat[i] & mask
        amount, label = stake_of(weights.flat[i], scale) - held, signed(labels[i]) << shift
        amount = amount if amount > 1 or is_fresh else 0  # a change of 1 is rounding
        stakes.flat[i], amounts[i] = held + amount | label, amount | label
    for i in range(stakes.size):
        amount = amounts[i]
        raises.rows[unsigned(n_raised)], amounts[unsigned(n_raised)] = i, amount
        n_raised += amount & mask != 0
    raises.state[SCALE], raises.state[N_RAISED], raises.state[IS_FRESH] = scale, n_raised, is_fresh
