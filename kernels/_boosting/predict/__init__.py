"""Predicts from a forest.

- `ensemble`: prepares the trees, and streams rows through one of the kernels.
- `tables`: folds stumps into one table for each feature.
- `walk`: takes rows down any trees.
- `median`: the weighted median that combines boosted regressors.
"""
