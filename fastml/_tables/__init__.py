"""Streams tables in and out of files, for the command line. Needs the ``tables`` extra.

- `source`: what a file offers, and matching its columns by name.
- `delimited`, `binary`: CSV and TSV; Parquet and npy.
- `numbers`, `labels`: cells into features and classes.
- `sinks`: writing results.
"""

from .._host.extras import needs_extra

with needs_extra("tables"):
    import pyarrow  # noqa: F401
