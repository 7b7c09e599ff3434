"""Opens a table with the source that suits its file's extension."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._host.extras import needs_extra
from .delimited import DECOMPRESSORS, DelimitedSource
from .messages import listed, warn
from .npy import NpySource
from .parquet import ParquetSource
from .source import Options, Source

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat")


def _first_sheet(path: str, mark: str) -> io.BytesIO:
    """Give a workbook's table as text, in which its header is found like any other."""
    with needs_extra("tables"):
        import openpyxl  # noqa: F401
        import pandas as pd
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # its parsers raise many kinds
        raise ValueError(f"{path} is not a whole workbook: {error}") from error
    first, *others = [name for name in sheets if sheets[name].size] or sheets
    if others:
        warn(f"read only the sheet {first!r} of {path}, and not {listed(others)}.")
    cells = sheets[first].map(lambda c: str(c).replace(".", mark) if type(c) is float else str(c))
    return io.BytesIO(cells.to_csv(sep="\t", header=False, index=False).encode())


@contextmanager
def open_table(
    path: str, expected: Sequence[str], model_names: Sequence[str], options: Options
) -> Iterator[Source]:
    """Open a file or a Parquet folder.

    `expected` and `model_names` help to find the header of a text table: see `find_layout`.
    """
    if Path(path).is_dir():
        yield ParquetSource(path, options)
        return

    name = Path(path.lower())
    compression = name.suffix if name.suffix in DECOMPRESSORS else ""
    inner_suffix = Path(name.name.removesuffix(compression)).suffix
    with open(path, "rb") as file:  # so that every format reports an absent file alike
        if name.suffix in (".parquet", ".pq"):
            yield ParquetSource(path, options)
        elif name.suffix == ".npy":
            yield NpySource(path, options)
        elif name.suffix in (".xlsx", ".xlsm"):
            text = _first_sheet(path, mark := options.decimal or ".")
            options = options._replace(encoding="utf-8", delimiter="\t")
            source = DelimitedSource(path, text, "", expected, model_names, options)
            source.possible_marks, source.usual_mark, source.advice = mark, mark, ""
            yield source
        elif inner_suffix in _TEXT_SUFFIXES or options.delimiter:
            yield DelimitedSource(path, file, compression, expected, model_names, options)
        else:
            raise ValueError(
                f"Cannot tell the format of {path}. Its name must end in .parquet, .npy, .xlsx or, "
                f"perhaps compressed, {', '.join(_TEXT_SUFFIXES)}.\nSave any other workbook as "
                ".xlsx. For other text, pass --delimiter."
            )
