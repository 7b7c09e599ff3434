"""What the trees are grown for. Each writes the statistics, calls `grow`, and sets the leaves.

- `adaboost`: discrete and real AdaBoost, SAMME and AdaBoost.MH.
- `gradient`: Newton steps on the log-loss, the squared error or a quantile's loss.
- `least_squares`: the trees and the resamples of AdaBoost.R2.
"""
