"""Saved models: `encoding` describes a model, and `files` writes and reads it."""
