"""Opens a table by its file's extension."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .binary import NpySource, ParquetSource
from .delimited import DECOMPRESSORS, DelimitedSource
from .source import Options, Source

_TEXT = ".csv", ".tsv", ".txt", ".data", ".dat"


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
        elif kind in _TEXT or options.delimiter:
            yield DelimitedSource(file, compression, expected, known, options)
        else:
            raise ValueError(
                f"Cannot tell the format of {path}. Its name must end in .parquet, .npy or, "
                f"perhaps compressed, {', '.join(_TEXT)}. For other text, pass --delimiter."
            )
