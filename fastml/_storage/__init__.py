"""Saved models: `encoding` describes one, `parts` its transformers, and `files` stores it."""
