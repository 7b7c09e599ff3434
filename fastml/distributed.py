"""Prediction on Dask collections, through the caller's client. Needs the ``dask`` extra."""

from ._host.extras import needs_extra

with needs_extra("dask"):
    from ._distributed.broadcast import predict, predict_proba
    from ._distributed.sharded import ShardedKNeighborsClassifier, ShardedKNeighborsRegressor

__all__ = ["ShardedKNeighborsClassifier", "ShardedKNeighborsRegressor", "predict", "predict_proba"]
