"""A KD-tree, which rules out whole boxes of rows. `build` makes it, and `search` walks it."""
