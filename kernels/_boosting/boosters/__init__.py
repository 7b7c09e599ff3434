"""The boosting loops. Each writes the rows' statistics, grows a tree, and sets its leaves.

- `gradient`: gradient boosting of any loss in `losses`. Its steps are in `gradient_statistics` and
  `gradient_leaves`, and share `gradient_records`. `sketch` lets one tree serve all the classes, and
  `monotonic_leaves` enforces constraints.
- `adaboost`: discrete and real AdaBoost, SAMME and AdaBoost.MH. `adaboost_weights` has its weights.
- `adaboost_r2`: the resamples and the least-squares trees of AdaBoost.R2.
"""
