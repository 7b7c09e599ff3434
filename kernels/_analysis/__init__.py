"""Running totals for the bias-variance decomposition."""

from .tallies import tally_pairs, tally_rounds
