"""The neighbour estimators.

A call to `KNeighborsClassifier.predict` passes through these modules:

1. `classification`: `predict` checks the queries, and asks for their votes chunk by chunk.
2. `supervised`: `_vote_chunks` asks a `Search` for each query's neighbours.
3. `search`: the `Search` calls the index, a `Snapshot` in ``kernels/_neighbors``. If several rows
   tie for the k-th place, `ties` searches deeper until it has them all.
4. `weighting`: `weigh_votes` gives each neighbour its weight.
5. ``kernels/_neighbors/predict/voting.py``: `elect` counts the votes.

`KNeighborsRegressor.predict` starts in `regression`, and ends in `average`, in ``averaging.py``.

The other modules:

- `base`, `docstrings`: what all the estimators share.
- `nearest`, `within`: their queries by k and by radius. `adjacency` makes a graph of the answer.
- `targets`, `regression`: the training rows' targets and weights, and their averages.
- `unsupervised`, `radius`, `cv`, `imputer`, `graphs`: the other public names.
- `scoring`, `replay`: cross-validation, which reuses one search for every k.
- `removal`: keeps removed rows out of stored models.
- `metrics`: turns scikit-learn's names of metrics into the kernels' `Metric` objects.

Pickles name the module of each public class, so those classes must not move.
"""
