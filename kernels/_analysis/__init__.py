"""Running totals for the bias-variance decomposition."""

from .totals import add_class_counts, add_pairs
