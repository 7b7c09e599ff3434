"""Reads and writes tables in batches, for the command line. Needs the ``tables`` extra.

A table is read in three steps:

1. `opening` picks a `source.Source` for the file's format: `delimited` (with `splitting` and
   `header`), `workbook`, `parquet` or `npy`. A source yields batches of Arrow arrays, and guesses
   no types. The encoding, the delimiter and the header belong to this step.
2. When fitting, `columns` decides what each column holds. The model stores those decisions.
3. `reader` turns each batch into the rows that a model takes, with the help of `numbers`,
   `decimal_mark`, `dates`, `labels` and `totals`, and says which cells are bad.

`sinks` writes the results. `arrays` and `messages` hold small helpers.
"""

from .._host.extras import needs_extra

with needs_extra("tables"):
    import pandas  # noqa: F401
    import pyarrow  # noqa: F401
