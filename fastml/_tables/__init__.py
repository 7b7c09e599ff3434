"""Streams tables in and out of files, for the command line. Needs the ``tables`` extra.

- `source`: what a file offers, and matching its columns by name. `opening` chooses the kind.
- `delimited`: text, which `cells` splits and whose `header` is found. `binary`: Parquet and npy.
- `columns`: decides once how each column is read. `reader` applies that, by `numbers` and `labels`.
- `sinks`: writing results.
"""

from .._host.extras import needs_extra

with needs_extra("tables"):
    import pyarrow  # noqa: F401
