"""The bytes of a model file: a classic netCDF file, followed by a seal that vouches for it.

Readers of netCDF ignore what follows their data, so xarray opens the file. We check the seal
first, so no parser of ours ever sees a damaged byte. docs/saved-models.md has the format.
"""

import hashlib
import io
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.files.upgrade1 import from_format_1
from pbdn_pymc.files.upgrade2 import from_format_2
from pbdn_pymc.files.upgrade3 import from_format_3
from pbdn_pymc.files.values import from_json, to_json

FORMAT = "pbdn-pymc model"
FORMAT_VERSION = 4

_NETCDF = b"CDF\x02"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_FIRST_DIMENSION = "pbdn_pymc"  # its name is near the start, and so identifies a truncated file
_SEAL = b"pbdn-pymc sha256"
_SEAL_SIZE = len(_SEAL) + hashlib.sha256().digest_size
_HEAD_SIZE = 32

type Document = dict[str, Any]
"""Nested dicts and lists, whose leaves are arrays or plain values."""


def write(document: Document, path: Path) -> None:
    """Write the document to `path`, leaving an older file there whole if that fails."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(to_json(document, arrays), allow_nan=False, separators=(",", ":"))
    image = io.BytesIO()
    file = netcdf_file(image, "w", version=2)
    file.format, file.format_version = FORMAT, FORMAT_VERSION
    file.written_by, file.document = f"pbdn-pymc {version('pbdn-pymc')}", text
    file.createDimension(_FIRST_DIMENSION, 1)
    for name, array in arrays.items():
        dimensions = {f"axis{axis}_{size}": size for axis, size in enumerate(array.shape)}
        for dimension in sorted(dimensions.keys() - file.dimensions.keys()):
            file.createDimension(dimension, dimensions[dimension])
        file.createVariable(name, array.dtype, tuple(dimensions))[...] = array
    file.flush()
    content = image.getvalue()
    image.close()  # or the netCDF file would be written again when it is closed
    with replacing(path) as destination:
        destination.write(content)
        destination.write(_seal(content))


def read(path: Path) -> Document:
    """Return the document in a file of any format, as the current format has it.

    Raises ValueError if the file is truncated, damaged, not a model, or from a newer release.
    """
    with path.open("rb") as source:
        head = source.read(_HEAD_SIZE)
        known = head.startswith(_HDF5) or _FIRST_DIMENSION.encode() in head
        if not known and not _was_ours(head, source):
            raise ValueError(f"{path} is not a model saved by pbdn-pymc, or its start is damaged.")
        content = head + source.read() if known else b""
    if head.startswith(_HDF5) and _SEAL not in content[-_SEAL_SIZE:]:
        from pbdn_pymc.files import format1  # imports HDF5

        return _upgraded(format1.read(content, path), 1)
    if content[-_SEAL_SIZE:] != _seal(memoryview(content)[:-_SEAL_SIZE]):
        raise ValueError(f"{path} is truncated or damaged. Copy it again, or save the model again.")
    with netcdf_file(io.BytesIO(content)) as file:
        if file.format_version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {file.format_version}, newer than the version "
                f"{FORMAT_VERSION} that this release reads. Upgrade pbdn-pymc."
            )
        arrays = {name: variable.data for name, variable in file.variables.items()}
        document = from_json(json.loads(file.document), arrays)
        return _upgraded(document, file.format_version)


def _upgraded(document: Document, format_version: int) -> Document:
    for upgrade in (from_format_1, from_format_2, from_format_3)[format_version - 1 :]:
        document = upgrade(document)
    return document


def _seal(content: bytes | memoryview) -> bytes:
    return _SEAL + hashlib.sha256(content).digest()


def _was_ours(head: bytes, source: io.BufferedReader) -> bool:
    """Tell whether a file that does not start as a model does is the remains of one."""
    if len(head) < _HEAD_SIZE:
        return any(magic.startswith(head[: len(magic)]) for magic in (_NETCDF, _HDF5))
    source.seek(max(0, source.seek(0, io.SEEK_END) - _SEAL_SIZE))
    return source.read(len(_SEAL)) == _SEAL
