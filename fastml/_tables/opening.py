"""Opens a table by its file's extension."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .binary import NpySource, ParquetSource
from .delimited import DECOMPRESSORS, DelimitedSource
from .source import Source


@contextmanager
def open_table(
    path: str, expected: Sequence[str], encoding: str, delimiter: str | None
) -> Iterator[Source]:
    """Open a file, in whose header, if it is text, the `expected` names are looked for."""
    name = Path(path.lower())
    compression = name.suffix if name.suffix in DECOMPRESSORS else ""
    kind = name.with_suffix("").suffix if compression else name.suffix
    with open(path, "rb") as file:
        if kind in (".csv", ".tsv", ".txt"):
            yield DelimitedSource(file, compression, expected, encoding, delimiter)
        elif kind in (".parquet", ".pq") and not compression:
            yield ParquetSource(path)
        elif kind == ".npy" and not compression:
            yield NpySource(path)
        else:
            raise ValueError(
                f"Cannot tell the format of {path}. Its name must end in .parquet, .npy, .csv or "
                f".tsv; the last two may be followed by {', '.join(DECOMPRESSORS)}."
            )
