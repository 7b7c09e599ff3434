"""Takes statistics for each row, and grows the tree whose every split is the exact best.

- `job`: all that the workers share.
- `gains`: what a split costs, and a bound for the splits inside a bin.
- `histogram`: adds up a node's statistics, bin by bin.
- `scan`: prices every threshold among some rows.
- `search`: screens the features by their histograms, and scans the bins that can still win.
- `partition`: sends a node's rows to its children.
- `grower`: the algorithm, which shares those steps out.
- `driver`: allocates for it, and collects its trees.
"""
