"""Finds the exact best split of some rows by each feature.

- `presort`: sorts each feature once, and cuts it into bins.
- `tallies`, `histograms`: add up the rows' weights, by class and by bin.
- `criteria`: what a split costs, and a bound for the splits inside a bin.
- `features`: screens a feature by its histogram.
- `scans`: prices every threshold in what is left.
- `small`: a quicker way for a node of few rows.
"""
