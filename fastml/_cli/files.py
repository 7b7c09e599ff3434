"""What the commands that read a table share."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._host.progress import Progress
from .._tables.opening import open_table
from .._tables.source import Batch, Options, Source, listed


def warn(message: str) -> None:
    """Have something said on standard error, once the command has succeeded."""
    warnings.warn(message, stacklevel=1)


@contextmanager
def open_data(
    arguments: Namespace, named: Sequence[str], known: Sequence[str] = ()
) -> Iterator[Source]:
    """Open the command's table, and report the rows that it skips.

    Its header should hold the columns that the user has `named`, and those `known` to the model.
    """
    options = Options(arguments.encoding, arguments.delimiter, arguments.header)
    with open_table(arguments.data, [*named, *arguments.drop, *known], known, options) as source:
        yield source
    for reason, (count, first) in source.skipped.items():
        warn(f"skipped {count:,} row(s) of {source.path} {reason}: {listed(first, count)}.")


def report_unused(source: Source, used: Sequence[int]) -> None:
    """Name the columns that were left out unasked."""
    if unused := [source.names[column].strip() for column in source.columns_but(set(used))]:
        warn(f"left out {len(unused):,} column(s) that the model does not take: {listed(unused)}.")
    if blank := [column for column, name in enumerate(source.names) if not name.strip()]:
        warn(
            f"left out the unnamed column(s) at position {listed(blank)}, as a row index or blank."
        )


def check_not_an_input(output: str | None, *inputs: str) -> None:
    """Refuse to overwrite a file that the command reads, under any of its names."""
    for path in inputs:
        if output is not None and os.path.exists(output) and os.path.samefile(output, path):
            raise ValueError(f"The output {output} is the input {path}. Choose another name.")
        if output is not None and Path(path).resolve() in Path(output).resolve().parents:
            raise ValueError(
                f"The output {output} is inside the input {path}. Choose another place."
            )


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
