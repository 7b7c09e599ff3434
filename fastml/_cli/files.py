"""Opens a command's table, and reports what was skipped or bad in it."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._host.progress import Progress
from .._tables.columns import TableRecord
from .._tables.messages import counted, listed, warn
from .._tables.opening import STANDARD_INPUT, open_table
from .._tables.reader import Reader
from .._tables.source import Batch, Options, Source

_MAX_FAULTS = 30
_PROGRESS_FORMAT = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"


@contextmanager
def open_data(
    arguments: Namespace,
    other_names: Sequence[str],
    model_names: Sequence[str],
    record: TableRecord,
) -> Iterator[Source]:
    """Open the command's table. Afterwards, warn of the rows that were skipped.

    Its header may hold the names of a fitted model's features, and some `other_names`.
    """
    options = Options(
        encoding=arguments.encoding,
        delimiter=arguments.delimiter,
        header=arguments.header,
        decimal=arguments.decimal,
        date_order=arguments.date_order,
        na=arguments.na or record.na,
        training_mark=record.decimal_mark,
    )
    expected = [*other_names, *arguments.drop, *model_names]
    with open_table(arguments.data, expected, model_names, options) as source:
        yield source
    for reason, rows in source.skipped.items():
        numbers = listed(rows.first_numbers, total=rows.count)
        label = "row" if rows.count == 1 else "rows"
        warn(f"skipped {counted(rows.count, 'row')} of {source.path} {reason}: {label} {numbers}.")


def read_batches(source: Source, columns: list[int]) -> Iterator[Batch]:
    """Yield a table's batches, with a progress bar on a terminal. Refuse a table with no rows."""
    n_rows = 0
    with Progress(total=1.0, bar_format=_PROGRESS_FORMAT, disable=None, leave=False) as bar:
        for batch in source.batches(columns):
            yield batch
            n_rows += len(batch.row_numbers)
            bar.set_description_str(f"{n_rows:,} rows", refresh=False)
            bar.update(batch.progress - bar.n)
    if n_rows == 0:
        raise ValueError(
            f"{source.path} names its columns, but has no rows of data. Check that it is the "
            "right file, and is fully written."
        )


def warn_of_unused_columns(source: Source, accounted_for: Sequence[int]) -> None:
    """Name the columns that are left out although the user did not ask for that."""
    accounted = set(accounted_for)
    unused = [source.names[column].strip() for column in source.columns_except(accounted)]
    if unused:
        warn(
            f"left out {counted(len(unused), 'column')} of {source.path} that the model does not "
            f"take: {listed(unused)}. To leave them out without this warning, pass --drop."
        )
    unnamed = [
        column
        for column, name in enumerate(source.names)
        if not name.strip() and column not in accounted
    ]
    if unnamed:
        warn(
            f"left out {counted(len(unnamed), 'column')} of {source.path} with no name, at "
            f"position {listed(unnamed)}. To use such a column, give it a name."
        )


def refuse_faults(column_faults: list[str], row_faults: dict[int, str], row_advice: str) -> None:
    """Raise one error that names all the faults, if there are any, so that one run finds them."""
    faults = column_faults + [row_faults[place] for place in sorted(row_faults)]
    if not faults:
        return
    lines = faults[:_MAX_FAULTS]
    if len(faults) > _MAX_FAULTS:
        lines.append(f"There are faults in {counted(len(faults) - _MAX_FAULTS, 'more column')}.")
    if row_faults:
        lines.append(row_advice)
    raise ValueError("\n".join(lines))


def warn_of_bad_rows(reader: Reader, consequence: str) -> None:
    """Say how many rows could not be read, and what became of them."""
    if reader.n_bad_rows:
        example = next(iter(reader.first_faults.values()))
        warn(
            f"{reader.n_bad_rows:,} of {reader.n_rows:,} rows were bad, and {consequence}.\n"
            f"For example, {example}"
        )


def _is_stdin(path: str) -> bool:
    return os.path.samestat(os.stat(path), os.fstat(sys.stdin.fileno()))


def check_not_an_input(output: str | None, *inputs: str) -> None:
    """Refuse to overwrite a file that the command reads, under any of its names."""
    if not output:
        return
    for path in inputs:
        if path == STANDARD_INPUT:
            if os.path.isfile(output) and _is_stdin(output):
                raise ValueError(f"The output {output} is standard input. Choose another name.")
            continue
        if os.path.exists(output) and os.path.samefile(output, path):
            raise ValueError(f"The output {output} is the input {path}. Choose another name.")
        if Path(path).resolve() in Path(output).resolve().parents:
            raise ValueError(
                f"The output {output} is inside the input {path}. Choose another folder."
            )
