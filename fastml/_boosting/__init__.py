"""The boosting estimators."""
