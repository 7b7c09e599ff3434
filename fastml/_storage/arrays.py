"""Writes arrays as npy members of a ZIP file, and reads them or maps them into memory."""

import math
import struct
import zipfile
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from sklearn.utils import gen_batches

from .._base import require
from ..kernels._runtime import CHUNK_BYTES, Array

# The fixed part of a ZIP member's header. It ends with the sizes of the name and the extra fields.
MEMBER_HEADER = struct.Struct("<26xHH")
_EXTRA_FIELD_HEADER = struct.Struct("<HH")  # an id, and the size of the data that follows
_PADDING_FIELD_ID = 0xD935
_ZIP64_FIELD_SIZE = 20
_CACHE_LINE = 64
_NPY_VERSION = (2, 0)
_READ_SIZE = 1 << 20


class RowBlocks(list[Any]):
    """Dense matrices that are written one below another, without being joined in memory.

    A block needs only a length, a shape, a dtype and slicing by rows.
    """


def write_array(
    archive: zipfile.ZipFile, name: str, array: Array | RowBlocks, position: int
) -> None:
    """Add an array to an archive, whose file has been written up to `position`."""
    with archive.open(_aligned_member(name, position), "w", force_zip64=True) as member:
        if isinstance(array, RowBlocks):
            _write_row_blocks(member, array)
        else:
            npy.write_array(member, array, _NPY_VERSION, allow_pickle=False)


def _aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """Pad a member's header, so that its array can be mapped onto whole cache lines."""
    header_size = MEMBER_HEADER.size + len(name) + _ZIP64_FIELD_SIZE + _EXTRA_FIELD_HEADER.size
    padding = -(position + header_size) % _CACHE_LINE
    info = zipfile.ZipInfo(name)
    info.extra = _EXTRA_FIELD_HEADER.pack(_PADDING_FIELD_ID, padding) + bytes(padding)
    return info


def _write_row_blocks(member: IO[bytes], blocks: RowBlocks) -> None:
    dtype = np.result_type(*(block.dtype for block in blocks))
    n_rows = sum(len(block) for block in blocks)
    n_columns = blocks[0].shape[1]
    header = {"descr": dtype.str, "fortran_order": False, "shape": (n_rows, n_columns)}
    npy.write_array_header_2_0(member, header)

    batch_size = CHUNK_BYTES // (8 * n_columns) + 1
    for block in blocks:
        for batch in gen_batches(len(block), batch_size):
            rows = np.ascontiguousarray(block[batch], dtype)
            member.write(rows.data.cast("B"))


def read_array(archive: zipfile.ZipFile, name: str, file_to_map: BinaryIO | None) -> Array:
    """Read an array. If the archive's open file is given, map a matrix of numbers from it."""
    info = archive.getinfo(name)
    with archive.open(info) as member:
        require(npy.read_magic(member) == _NPY_VERSION, f"{name} is not in npy format 2.0")
        shape, is_fortran, dtype = npy.read_array_header_2_0(member)
        header_size = member.tell()
        data_size = math.prod(shape) * dtype.itemsize
        require(header_size + data_size == info.file_size, f"{name} does not have its stated shape")

        is_mappable = len(shape) == 2 and data_size > 0 and dtype.kind in "biuf" and dtype.isnative
        if file_to_map is None or not is_mappable:
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
            return array.astype(dtype.newbyteorder("="), copy=False)

        require(info.compress_type == zipfile.ZIP_STORED, "it has been repacked with compression")
        while member.read(_READ_SIZE):  # zipfile verifies the checksum on reaching the end
            pass
    offset = _start_of_member(file_to_map, info) + header_size
    order: Any = "F" if is_fortran else "C"
    return np.asarray(np.memmap(file_to_map, dtype, "r", offset, shape, order))


def _start_of_member(file: BinaryIO, info: zipfile.ZipInfo) -> int:
    """Return the position in the file at which a member's content starts."""
    file.seek(info.header_offset)
    name_size, extra_size = MEMBER_HEADER.unpack(file.read(MEMBER_HEADER.size))
    return info.header_offset + MEMBER_HEADER.size + name_size + extra_size
