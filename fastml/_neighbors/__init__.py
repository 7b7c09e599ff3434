"""The neighbour estimators."""
