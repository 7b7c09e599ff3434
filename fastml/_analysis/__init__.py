"""The bias-variance decomposition."""
