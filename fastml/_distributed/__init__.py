"""Prediction through Dask."""
