"""Boosted stumps: sort once, then search, reweight and score.

- `presort`: sorts each feature, and cuts it into bins.
- `tallies`, `criteria`, `stump_search`: the exact best stump, with a histogram as the screen.
- `rules`: votes and weight updates, shared by every kind of learner.
- `rounds`: plays rounds of boosting on stumps.
- `scoring`: folds an ensemble into one table for each feature.
- `median`: the weighted median that combines boosted regressors.
"""
