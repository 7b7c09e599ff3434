"""Turns lists of neighbours into predictions."""
