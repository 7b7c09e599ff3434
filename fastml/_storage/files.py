"""Saves a model as one ZIP file of JSON and arrays, and loads it again."""

import json
import os
import zipfile
from typing import Any, BinaryIO

from .._base import FORMAT_VERSION, check_format, require
from .._host.atomic import replacing
from .arrays import MEMBER_HEADER, read_array, write_array
from .catalog import check_storable
from .decoder import Decoder
from .encoder import Encoder

_DESCRIPTION_MEMBER = "model.json"
_FORMAT_NAME = "fastml-model"
_REPLACE_IT = "Copy it again from its source, or save the model again."
_OTHER_ZIP_FILE = "it is a ZIP file, but not a fastml model. Pass a file from fastml.save."


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or an `Index` to a file that holds no pickle.

    If writing fails or is killed, an existing file stays whole.

    Parameters
    ----------
    model : estimator or fastml.kernels.Index
        One of fastml's neighbour estimators or boosted built-in trees, alone or at the end of a
        Pipeline of ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder, SimpleImputer,
        `KNNImputer`, the scalers, Normalizer, PCA and FunctionTransformer. A regressor may be
        wrapped in a TransformedTargetRegressor. Functions must be among those that
        docs/saving.md lists, such as ``np.log1p``.
    path : str or path-like
        The model file.

    Raises
    ------
    TypeError
        If the model holds another estimator or function. Use ``joblib.dump`` for those.
    """
    check_storable(model)
    encoder = Encoder()
    encoded_model = encoder.encode(model)
    description = {
        "format": _FORMAT_NAME,
        "version": FORMAT_VERSION,
        "model": encoded_model,
        "n_arrays": len(encoder.arrays),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo carries no time, so the same model always gives the same bytes.
        info = zipfile.ZipInfo(_DESCRIPTION_MEMBER)
        archive.writestr(info, json.dumps(description, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            write_array(archive, f"{number}.npy", array, file.tell())


def is_model_file(path: str) -> bool:
    """Return whether a file begins as a saved model does. The rest of it may be damaged."""
    first_name = _DESCRIPTION_MEMBER.encode()
    with open(path, "rb") as file:
        return file.read(MEMBER_HEADER.size + len(first_name)).endswith(first_name)


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a model written by `save`. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.
    mmap : bool, default=False
        Map the training rows, so that they take no private memory and processes share them. The
        file must not be written to while the model is in use; `save` replaces it safely.

    Returns
    -------
    estimator or fastml.kernels.Index
        It answers bit for bit as the saved one did.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, not a fastml model, or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            return _read_model(file, mmap)
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"Cannot load {path}: it is truncated, damaged or not a fastml model ({error}). "
                f"{_REPLACE_IT}"
            ) from error
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # in a damaged file, any field may hold a value of any type
            raise ValueError(
                f"Cannot load {path}: it is inconsistent ({error!r}). {_REPLACE_IT}"
            ) from error


def _read_model(file: BinaryIO, mmap: bool) -> Any:
    with zipfile.ZipFile(file) as archive:
        description = _read_description(archive, os.fstat(file.fileno()).st_size)
        file_to_map = file if mmap else None
        arrays = [
            read_array(archive, f"{number}.npy", file_to_map)
            for number in range(description["n_arrays"])
        ]
    model = Decoder(arrays, description["version"]).decode(description["model"])
    check_storable(model)
    return model


def _read_description(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    if _DESCRIPTION_MEMBER not in archive.namelist():
        raise ValueError(_OTHER_ZIP_FILE)
    # Members are stored uncompressed, so a small file cannot ask for much memory.
    content_size = sum(info.file_size for info in archive.infolist())
    require(content_size <= file_size, "it has been repacked with compression")

    description = json.loads(archive.read(_DESCRIPTION_MEMBER))
    if not isinstance(description, dict) or description.get("format") != _FORMAT_NAME:
        raise ValueError(_OTHER_ZIP_FILE)
    check_format(description["version"])
    return description
