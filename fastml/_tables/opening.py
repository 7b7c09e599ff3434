"""Opens a table by its file's extension."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._host.extras import needs_extra
from .binary import NpySource, ParquetSource
from .delimited import DECOMPRESSORS, DelimitedSource
from .source import Options, Source, listed, warn

_TEXT = ".csv", ".tsv", ".txt", ".data", ".dat"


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
    path: str, expected: Sequence[str], known: Sequence[str], options: Options
) -> Iterator[Source]:
    """Open a file, in whose header, if it is text, the `expected` names are looked for."""
    name = Path(path.lower())
    compression = name.suffix if name.suffix in DECOMPRESSORS else ""
    kind = name.with_suffix("").suffix if compression else name.suffix
    if Path(path).is_dir():
        yield ParquetSource(path)
        return
    with open(path, "rb") as file:
        if name.suffix in (".parquet", ".pq"):
            yield ParquetSource(path)
        elif name.suffix == ".npy":
            yield NpySource(path)
        elif name.suffix in (".xlsx", ".xlsm"):
            text = _first_sheet(path, mark := options.decimal or ".")
            options = options._replace(encoding="utf-8", delimiter="\t")
            source = DelimitedSource(path, text, "", expected, known, options)
            source.marks, source.hint = mark, ""
            yield source
        elif kind in _TEXT or options.delimiter or options.usual.get("delimiter"):
            yield DelimitedSource(path, file, compression, expected, known, options)
        else:
            raise ValueError(
                f"Cannot tell the format of {path}. Its name must end in .parquet, .npy, .xlsx or, "
                f"perhaps compressed, {', '.join(_TEXT)}.\nSave any other workbook as .xlsx. For "
                "other text, pass --delimiter."
            )
