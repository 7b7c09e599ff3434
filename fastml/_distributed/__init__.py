"""Prediction through Dask.

- `broadcast`: for many queries. One fitted model is sent to every worker.
- `sharded`: for a large training set. Each worker holds a part of it, and `shards` has its tasks.
- `tied_votes`: lets the rows of a tie vote without leaving their workers.
"""
