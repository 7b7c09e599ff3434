"""Chooses a tree's splits from a *sketch* of the gradients, and its leaves from the true ones.

The learner takes one gradient for each row. A tree that adds to several scores at once is therefore
grown on a random combination of their gradients, which is drawn anew for each tree (Iosipoi and
Vakhrushev, "SketchBoost", 2022). Noise may be added to that. It makes the trees differ more from
one another, and so makes their sum smoother.

A sketch is fitted by least squares: every row's hessian is 1. The learner's sums then say nothing
about the loss, so the leaves' true gradients and hessians are added up afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime import Array, jit, signed
from ..learner.records import Learner
from ..losses.interface import LossData
from ..random_numbers import derived_seed, uniform

LEAF_TOTALS = np.dtype([("gradient", "f8"), ("hessian", "f8")])  # both weighted
_NOISE = np.dtype([("seed", "i8"), ("amplitude", "f8")])
_UNIT_AMPLITUDE = math.sqrt(3)  # a uniform number up to this size has a standard deviation of 1
# The grower derives its seeds at positions from 0 up.
_FACTOR_STREAM = -1
_NOISE_STREAM = -2


class Sketch(NamedTuple):
    """How the current tree's gradients are combined."""

    random_strength: float  # the noise's standard deviation, over that of the combined gradients
    row_keys: Array  # uint64: rows with equal keys get equal noise. Empty if there is no noise
    factors: Array  # one for each score that the tree adds to
    noise: Array  # one _NOISE


def allocate_sketch(n_outputs: int, random_strength: float, row_keys: Array) -> Sketch:
    """Allocate the sketch for trees that add to so many scores."""
    return Sketch(random_strength, row_keys, np.ones(n_outputs), np.zeros(1, _NOISE))


@jit(inline=True)
def is_sketched(sketch: Sketch) -> bool:
    """Say whether the sketch differs from the plain gradients."""
    return sketch.factors.size > 1 or sketch.random_strength > 0


@jit(inline=True)
def _centred(seed: int, position: int) -> float:
    """Give a random number from -1 to 1."""
    return 2 * uniform(seed, position) - 1


@jit(inline=True)
def draw_sketch(sketch: Sketch, seed: int, totals: Array, total_weight: float) -> float:
    """Draw a tree's factors and noise. Give a bound on the weighted sum of the sketch's sizes.

    `totals` has the weighted sums of the gradients' sizes and squares, for each of its scores.
    """
    size = 0.0
    squares = 0.0
    for output in range(sketch.factors.size):
        if sketch.factors.size > 1:
            sketch.factors[output] = _centred(derived_seed(seed, _FACTOR_STREAM), output)
        size += abs(sketch.factors[output]) * totals[output].gradient_size
        squares += sketch.factors[output] ** 2 * totals[output].gradient_square
    noise = sketch.noise[0]
    noise.seed = derived_seed(seed, _NOISE_STREAM)
    noise.amplitude = _UNIT_AMPLITUDE * sketch.random_strength * math.sqrt(squares / total_weight)
    return size + noise.amplitude * total_weight


@jit(inline=True)
def write_sketch(
    sketch: Sketch, gradients: Array, rows: slice, out: Array, hessians: Array
) -> None:
    """Write some rows' sketch to `out`, and its hessians. `gradients` has a row for each score."""
    seed = sketch.noise[0].seed
    amplitude = sketch.noise[0].amplitude
    for i in range(out.size):
        out[i] = 0.0
        hessians[i] = 1.0
    keys = sketch.row_keys[rows]
    for i in range(keys.size):
        out[i] = amplitude * _centred(seed, signed(keys[i]))
    for output in range(sketch.factors.size):
        factor = sketch.factors[output]
        of_score = gradients[output, rows]
        for i in range(out.size):
            out[i] += factor * of_score[i]


@jit(inline=True)
def add_up_leaves(
    learner: Learner, data: LossData, score_index: int, weights: Array, totals: Array
) -> None:
    """Write each leaf's LEAF_TOTALS for one score. The `weights` are 0 outside the subsample."""
    for leaf in range(learner.tree.counts[0].n_leaves):
        totals[leaf].gradient = 0.0
        totals[leaf].hessian = 0.0
    leaf_of_row = learner.partition.leaf_of_row
    gradients = data.gradients[score_index]
    hessians = data.hessians[score_index]
    for row in range(weights.size):
        total = totals[leaf_of_row[row]]
        total.gradient += weights[row] * gradients[row]
        total.hessian += weights[row] * hessians[row]
