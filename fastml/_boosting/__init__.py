"""The boosting estimators, which drive the tree learner in `kernels._boosting`.

What all boosters share:

- `base`: `fit`, warm starts, staged prediction and the stored state.
- `dataset`: the rows with their targets, and what a weight means.
- `rounds`: fitted rounds, and the loop that fits more of them.
- `stopping`: early stopping. `drift` warns of validation rows that would mislead it.
- `related_rows`: the rows that must be held out together.
- `scores`: how a classifier's scores become labels and probabilities.

The estimators:

- `gradient`: gradient boosting. Its rounds are in `gradient_base`, its step for text, categories
  and dates in `frames`, and its choice of parameters in `automatic` and `tuning`.
- `adaboost`: what the two AdaBoost estimators share.
- `classifier`: AdaBoost for classification. Its rounds are in `adaboost_rounds`, and its
  probabilities in `calibration` and `temperature`.
- `regressor`: AdaBoost for regression. Its rounds are in `adaboost_r2`.
- `majority`: Schapire's majority of three learners.

Fitted trees are checked and prepared for scoring in `trees`. They are described in
`node_statistics`, `leaf_weights`, `importances` and `views`.
"""
