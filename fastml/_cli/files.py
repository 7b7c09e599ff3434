"""What the commands that read a table share."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._host.progress import Progress
from .._tables.opening import open_table
from .._tables.reader import Reader
from .._tables.source import Batch, Options, Source, listed, warn

FLAGS = Options._fields[:-1]
_MAX_FAULTS = 30


@contextmanager
def open_data(
    arguments: Namespace, named: Sequence[str], known: Sequence[str], reading: dict[str, Any]
) -> Iterator[Source]:
    """Open the command's table, by its flags or else the model's `reading`. Report skipped rows.

    Its header should hold the columns that the user has `named`, and those `known` to the model.
    """
    stated = {key: getattr(arguments, key) for key in FLAGS}
    for key in ("encoding", "decimal"):
        if reading.get(key) and not stated[key]:
            stated[key] = reading[key]
            warn(f"took --{key} {reading[key]} for {arguments.data}, as in training.")
    stated |= {
        "encoding": stated["encoding"] or "utf-8",
        "na": stated["na"] + reading.get("na", []),
    }
    options = Options(**stated, usual=reading)
    with open_table(arguments.data, [*named, *arguments.drop, *known], known, options) as source:
        source.options = options
        yield source
    for reason, (count, first) in source.skipped.items():
        warn(f"skipped {count:,} row(s) of {source.path} {reason}: {listed(first, count)}.")


def report_unused(source: Source, used: Sequence[int]) -> None:
    """Name the columns that were left out unasked."""
    if unused := [source.names[column].strip() for column in source.columns_but(set(used))]:
        warn(f"left out {len(unused):,} column(s) that the model does not take: {listed(unused)}.")
    if blank := [c for c, name in enumerate(source.names) if not name.strip() and c not in used]:
        warn(f"left out the unnamed column(s) at position {listed(blank)}, such as a row index.")


def refuse(faults: list[str], reader: Reader, is_strict: bool, advice: str) -> None:
    """Name all the faults at once. Those of single rows count only if it `is_strict`."""
    cells = [reader.faults[place] for place in sorted(reader.faults)] * is_strict
    if lines := faults + cells:
        more = [f"And {len(lines) - _MAX_FAULTS:,} more columns."] * (len(lines) > _MAX_FAULTS)
        raise ValueError("\n".join([*lines[:_MAX_FAULTS], *more, *[advice] * bool(cells)]))


def report_bad_rows(reader: Reader, fate: str) -> None:
    """Say how many rows could not be read."""
    if reader.n_bad:
        first = next(iter(reader.faults.values()))
        warn(f"{reader.n_bad:,} of {reader.n_rows:,} rows were bad, and {fate}.\nSuch as {first}")


def check_not_an_input(output: str | None, *inputs: str) -> None:
    """Refuse to overwrite a file that the command reads, under any of its names."""
    if not output:
        return
    for path in inputs:
        if os.path.exists(output) and os.path.samefile(output, path):
            raise ValueError(f"The output {output} is the input {path}. Choose another name.")
        if Path(path).resolve() in Path(output).resolve().parents:
            raise ValueError(f"The output {output} is inside the input {path}. Choose another.")


def with_progress(source: Source, columns: list[int]) -> Iterator[Batch]:
    """Yield a table's batches, with a progress bar on a terminal. Refuse one with no rows."""
    n_rows, layout = 0, "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
    with Progress(total=1.0, bar_format=layout, disable=None, leave=False) as bar:
        for batch in source.batches(columns):
            yield batch
            n_rows += len(batch.rows)
            bar.set_description_str(f"{n_rows:,} rows", refresh=False)
            bar.update(batch.done - bar.n)
    if n_rows == 0:
        raise ValueError(f"{source.path} has no rows of data.")
