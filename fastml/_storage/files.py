"""Saves a model as one ZIP file of JSON and arrays."""

import json
import math
import os
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils import gen_batches

from .._base import FORMAT_VERSION, check_format, require
from .._host.atomic import replacing
from ..kernels._runtime import CHUNK_BYTES, Array
from .encoding import Decoder, Encoder, Stacked, check_storable

_HEADER = "model.json"
_FORMAT = "fastml-model"
_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a ZIP member, with the sizes of its name and extras
_ZIP64_FIELD = 20
_PADDING_FIELD = 0xD935


def _aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """Pad a member's header, so that its array can be mapped onto whole cache lines."""
    info = zipfile.ZipInfo(name)
    size = -(position + _LOCAL_HEADER.size + len(name) + _ZIP64_FIELD + 4) % _ALIGNMENT
    info.extra = struct.pack("<HH", _PADDING_FIELD, size) + bytes(size)
    return info


def _write_array(member: Any, array: Any) -> None:
    if not isinstance(array, Stacked):
        np.lib.format.write_array(member, array, (2, 0), allow_pickle=False)
        return
    dtype, shape = np.result_type(*array), (sum(map(len, array)), array[0].shape[1])
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_2_0(member, header)
    for matrix in array:
        for block in gen_batches(len(matrix), CHUNK_BYTES // (8 * shape[1]) + 1):
            member.write(matrix[block].astype(dtype, "C", copy=False).data.cast("B"))


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no pickle.

    If writing fails or is killed, an existing file stays whole.

    Parameters
    ----------
    model : estimator
        One of fastml's neighbour estimators or boosted built-in trees, alone or at the end of a
        Pipeline of ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder, SimpleImputer,
        `KNNImputer`, the scalers, Normalizer and PCA.
    path : str or path-like

    Raises
    ------
    TypeError
        If the model holds another estimator or a function. Use ``joblib.dump`` for those.
    """
    check_storable(model)
    encoder = Encoder()
    header = {"format": _FORMAT, "version": FORMAT_VERSION, "model": encoder.encode(model)}
    header["n_arrays"] = len(encoder.arrays)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(
                _aligned_member(f"{number}.npy", file.tell()), "w", force_zip64=True
            ) as member:
                _write_array(member, array)


def is_model_file(path: str) -> bool:
    """Say whether a file begins as `save` begins one, be it whole or not."""
    with open(path, "rb") as file:
        return file.read(_LOCAL_HEADER.size + len(_HEADER)).endswith(_HEADER.encode())


def _read_array(archive: zipfile.ZipFile, name: str, mapped: BinaryIO | None) -> Array:
    """Read an array, or map it from the archive's open file if it is a matrix."""
    info = archive.getinfo(name)
    with archive.open(info) as member:
        require(np.lib.format.read_magic(member) == (2, 0), f"{name} is not a version 2 array")
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(member)
        start, size = member.tell(), math.prod(shape) * dtype.itemsize
        require(start + size == info.file_size, f"{name} does not have its stated shape")
        if mapped and len(shape) == 2 and size and dtype.kind in "biuf" and dtype.isnative:
            require(info.compress_type == zipfile.ZIP_STORED, "it has been repacked")
            while member.read(1 << 20):  # which verifies the checksum
                pass
            mapped.seek(info.header_offset)
            start += sum(_LOCAL_HEADER.unpack(mapped.read(_LOCAL_HEADER.size))) + mapped.tell()
            return np.asarray(
                np.memmap(mapped, dtype, "r", start, shape, "F" if is_fortran else "C")
            )
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _read(archive: zipfile.ZipFile, file_size: int, mapped: BinaryIO | None) -> Any:
    if _HEADER not in archive.namelist():
        raise ValueError("it is not a fastml model.")
    # Members are stored uncompressed, so a small file cannot ask for much memory.
    require(sum(info.file_size for info in archive.infolist()) <= file_size, "it has been repacked")
    header = json.loads(archive.read(_HEADER))
    if not isinstance(header, dict) or header.get("format") != _FORMAT:
        raise ValueError("it is not a fastml model.")
    check_format(header["version"])
    arrays = [_read_array(archive, f"{number}.npy", mapped) for number in range(header["n_arrays"])]
    model = Decoder(arrays, header["version"]).decode(header["model"])
    check_storable(model)
    return model


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a model written by `save`. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
    mmap : bool, default=False
        Map the training rows, so that they take no private memory and processes share them. The
        file must not be written to while the model is in use; `save` replaces it safely.

    Returns
    -------
    estimator
        It predicts bit for bit as the saved one did.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, not a fastml model, or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, os.fstat(file.fileno()).st_size, file if mmap else None)
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"Cannot load {path}: it is truncated, damaged or not a fastml model ({error})."
            ) from error
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # any field may hold anything
            raise ValueError(f"Cannot load {path}: it is inconsistent ({error!r}).") from error
