"""Keeps compiled code between processes. A fault here only ever costs time.

Numba's own cache reads only from a folder that it can write, trusts what it finds, and has an index
that two processes can cross. Here each entry is one file, named by its key, checked by its hash and
put in place whole.
"""

import hashlib
import os
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba import config

from .internals import AppDirs

_HASH_BYTES = 32


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    return False


@cache
def _folders() -> tuple[list[Path], Path | None]:
    """Give the folders to read, and the last of them if it can be written."""
    options = [
        *([Path(config.CACHE_DIR, "fastml")] if config.CACHE_DIR else []),
        Path(__file__).resolve().parents[1] / "__pycache__",
        Path(AppDirs("numba", False).user_cache_dir, "fastml"),
    ]
    for count, folder in enumerate(options, 1):
        if _is_writable(folder):
            return options[:count], folder
    return options, None


def cache_folder() -> str | None:
    """Give the folder to which compiled kernels are written, if any is writable."""
    folder = _folders()[1]
    return None if folder is None else str(folder)


def _file_name(name: str, key: str) -> str:
    digest = hashlib.sha256(f"{name} {key}".encode()).hexdigest()
    return f"{name.rpartition('.')[2]}-{digest[:20]}.code"


def read(name: str, key: str) -> bytes:
    """Give the first whole entry under a name and a key, or raise KeyError."""
    for folder in _folders()[0]:
        with suppress(OSError):
            content = (folder / _file_name(name, key)).read_bytes()
            if content[:_HASH_BYTES] == hashlib.sha256(content[_HASH_BYTES:]).digest():
                return content[_HASH_BYTES:]
    raise KeyError(name)


def write(name: str, key: str, content: bytes) -> None:
    """Keep an entry, if there is a place and room for it."""
    if (folder := _folders()[1]) is None:
        return
    draft = folder / f"{uuid.uuid4().hex}.partial"
    with suppress(OSError):
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, folder / _file_name(name, key))
        finally:
            draft.unlink(missing_ok=True)
