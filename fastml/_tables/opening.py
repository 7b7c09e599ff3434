"""Opens a table with the source that suits its file's extension."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .delimited import DECOMPRESSORS, DelimitedSource
from .npy import NpySource
from .parquet import SUFFIXES as PARQUET_SUFFIXES
from .parquet import ParquetSource
from .source import Options, Source

STANDARD_INPUT = "-"  # in place of a path

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat")


@contextmanager
def open_table(
    path: str, expected: Sequence[str], model_names: Sequence[str], options: Options
) -> Iterator[Source]:
    """Open a file, a Parquet folder or standard input.

    `expected` and `model_names` help to find the header of a text table: see `find_layout`.
    """
    if path == STANDARD_INPUT:
        yield DelimitedSource(
            "standard input", sys.stdin.buffer, "", expected, model_names, options
        )
        return
    if Path(path).is_dir():
        yield ParquetSource(path, options)
        return

    name = Path(path.lower())
    compression = name.suffix if name.suffix in DECOMPRESSORS else ""
    inner_suffix = Path(name.name.removesuffix(compression)).suffix
    with open(path, "rb") as file:  # so that every format reports an absent file alike
        if name.suffix in PARQUET_SUFFIXES:
            yield ParquetSource(path, options)
        elif name.suffix == ".npy":
            yield NpySource(path, options)
        elif name.suffix in (".xlsx", ".xlsm"):
            from .workbook import WorkbookSource  # openpyxl is slow to import

            yield WorkbookSource(path, expected, model_names, options)
        elif inner_suffix in _TEXT_SUFFIXES or options.delimiter or not file.seekable():  # a pipe
            yield DelimitedSource(path, file, compression, expected, model_names, options)
        else:
            raise ValueError(
                f"Cannot tell the format of {path}. Its name must end in .parquet, .npy, .xlsx or, "
                f"perhaps compressed, {', '.join(_TEXT_SUFFIXES)}.\nSave any other workbook as "
                ".xlsx. For other text, pass --delimiter."
            )
