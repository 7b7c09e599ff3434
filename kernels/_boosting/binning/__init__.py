"""Sorts each feature once, and cuts its sorted values into bins.

- `table`: the result, a `BinnedTable`, which is all that the learner sees of the features.
- `bins`: chooses where the bins of one sorted feature start.
- `dense` and `sparse`: build the table from an array or from a sparse matrix.
- `training_rows`: keeps the table together with the values that it was built from.
"""
