"""What the trees are grown for. Each writes the statistics, calls `grow`, and sets the leaves.

- `adaboost`: discrete and real AdaBoost, SAMME and AdaBoost.MH.
- `least_squares`: the trees and the resamples of AdaBoost.R2.
"""
