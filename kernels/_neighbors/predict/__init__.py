"""Turns lists of neighbours into predictions.

- `votes`: the lists with their weights, and how tied rows share a place.
- `voting`: the winning class, and the probability of each class.
- `averaging`: the weighted mean of the targets.
- `resampled`: the neighbours within a resample of the rows, for the bias-variance analysis.
"""

from .averaging import average
from .resampled import walk
from .votes import Votes, inverse_distances, scaled_votes, weighted_votes
from .voting import class_probabilities, elect

__all__ = [
    "Votes",
    "average",
    "class_probabilities",
    "elect",
    "inverse_distances",
    "scaled_votes",
    "walk",
    "weighted_votes",
]
