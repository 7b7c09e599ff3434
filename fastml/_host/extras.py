"""Explains a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """If an import in the block fails, say which of fastml's extras installs the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In a checkout of fastml, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
