"""What the commands that read a table share."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from .._host.progress import Progress
from .._tables.opening import open_table
from .._tables.source import Batch, Source


def open_data(arguments: Namespace, expected: Sequence[str]) -> AbstractContextManager[Source]:
    """Open the command's table, whose header should hold the `expected` names."""
    return open_table(arguments.data, expected, arguments.encoding, arguments.delimiter)


def check_not_an_input(output: str | None, *inputs: str) -> None:
    """Refuse to overwrite a file that the command reads, under any of its names."""
    for path in inputs:
        if output is not None and os.path.exists(output) and os.path.samefile(output, path):
            raise ValueError(f"The output {output} is the input {path}. Choose another name.")


def with_progress(source: Source, columns: list[int]) -> Iterator[Batch]:
    """Yield a table's batches, with a progress bar on a terminal. Refuse one with no rows."""
    n_rows, layout = 0, "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
    with Progress(total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        for batch in source.batches(columns):
            yield batch
            n_rows += len(batch.rows)
            bar.set_description_str(f"{n_rows:,} rows", refresh=False)
            bar.update(min(batch.done, 1) - bar.n)
    if n_rows == 0:
        raise ValueError(f"{source.path} has no rows of data.")
