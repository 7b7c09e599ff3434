"""Boosted stumps: sort once, then search, reweight and score.

- `presort`: sorts each feature, and cuts it into bins.
- `criteria`, `stump_search`: the exact best stump, with a histogram as the screen.
- `stumps`: turns a split into a stump on the original values.
- `reweighting`: the weight update, shared by every kind of learner.
- `scoring`: folds an ensemble into one table for each feature.
- `median`: the weighted median that combines boosted regressors.
"""
