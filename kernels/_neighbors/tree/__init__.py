"""A KD-tree, which discards whole boxes of rows: `build` makes it and `search` walks it."""
