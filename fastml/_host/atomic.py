"""Writes a file atomically: a reader finds either the old file or the complete new one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file, which takes the place of `path` only if the block finishes."""
    target = Path(os.path.realpath(path))  # a symbolic link stays, and its target is replaced
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file. Choose another path.")

    # A rename is atomic only within one file system, so the temporary file lies beside the target.
    # The tempfile module is no help here, since it would make the file private to its owner.
    temporary = target.with_name(f".fastml-{uuid.uuid4().hex}.partial")
    try:
        file = temporary.open("xb")
    except OSError as error:  # name the user's path, not the temporary one
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None

    try:
        with file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise

    try:
        temporary.replace(target)
    except OSError as error:  # on Windows, a spreadsheet that has the file open locks it
        raise OSError(
            f"Cannot replace {path}: {error.strerror}. Is it open in another program?\n"
            f"The finished file is kept as {temporary}"
        ) from error
