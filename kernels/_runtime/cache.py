"""Keeps machine code on disk between processes. A fault here only costs the time to compile.

This replaces Numba's own cache, which reads only from a folder that it can write, trusts what it
finds there, and has an index that two processes can corrupt. Here each entry is one file. It is
named after its key, starts with a checksum of the rest, and is put in place by one rename.
"""

import hashlib
import os
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from numba import config

from .internals import AppDirs

_CHECKSUM_BYTES = 32


class _Folders(NamedTuple):
    readable: list[Path]  # in the order in which they are searched
    writable: Path | None


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    return False


@cache
def _folders() -> _Folders:
    """Choose the first writable folder. Those before it are read too, as in a read-only image."""
    package_folder = Path(__file__).resolve().parents[1] / "__pycache__"
    user_folder = Path(AppDirs("numba", appauthor=False).user_cache_dir, "fastml")
    candidates = [package_folder, user_folder]
    if config.CACHE_DIR:
        candidates.insert(0, Path(config.CACHE_DIR, "fastml"))
    for position, folder in enumerate(candidates):
        if _is_writable(folder):
            return _Folders(readable=candidates[: position + 1], writable=folder)
    return _Folders(readable=candidates, writable=None)


def cache_folder() -> str | None:
    """Return the folder to which compiled kernels are written, or None if none is writable."""
    folder = _folders().writable
    return None if folder is None else str(folder)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _file_name(name: str, key: str) -> str:
    short_name = name.rpartition(".")[2]
    digest = hashlib.sha256(f"{name} {key}".encode()).hexdigest()
    return f"{short_name}-{digest[:20]}.code"


def read(name: str, key: str) -> bytes:
    """Return the first undamaged entry for a function's name and a key, or raise KeyError."""
    for folder in _folders().readable:
        with suppress(OSError):
            stored = (folder / _file_name(name, key)).read_bytes()
            content = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(content):
                return content
    raise KeyError(name)


def write(name: str, key: str, content: bytes) -> None:
    """Store an entry, if a folder is writable and has room for it."""
    folder = _folders().writable
    if folder is None:
        return
    draft = folder / f"{uuid.uuid4().hex}.partial"
    with suppress(OSError):
        try:
            draft.write_bytes(_checksum(content) + content)
            os.replace(draft, folder / _file_name(name, key))
        finally:
            draft.unlink(missing_ok=True)
