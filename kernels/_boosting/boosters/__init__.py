"""The boosting loops. Each writes the rows' statistics, grows a tree, and sets its leaves.

- `gradient`: gradient boosting of any loss in `losses`. `monotonic_leaves` clips its leaves, and
  `sketch` lets one tree serve all the classes.
- `adaboost`: discrete and real AdaBoost, SAMME and AdaBoost.MH. `adaboost_weights` has its weights.
- `adaboost_r2`: the resamples and the least-squares trees of AdaBoost.R2.
"""
