"""Fitted models as netCDF files. The format is described in docs/saved-models.md."""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.saved_types import ESTIMATORS, SAVED_TYPES
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.files.packing import Packer, Unpacker

FORMAT = "pbdn-pymc model"
FORMAT_VERSION = 1
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted PBDNClassifier, ANRClassifier or ANRRegressor to one netCDF file.

    The file holds no pickle and no training rows. If the write fails or is interrupted, a file
    that was already at `path` is left as it was.
    """
    if type(model) not in ESTIMATORS.values():
        raise TypeError(
            f"save(model, path) takes one of {', '.join(ESTIMATORS)}; got {type(model).__name__}."
        )
    check_is_fitted(model)
    packer = Packer(SAVED_TYPES)
    manifest = json.dumps(packer.pack(model), allow_nan=False, separators=(",", ":"))
    variables = packer.pools() | {"manifest": np.frombuffer(manifest.encode(), np.uint8)}
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs["format"] = FORMAT
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["written_by"] = f"pbdn-pymc {version('pbdn-pymc')}"
        file.attrs["estimator"] = type(model).__name__
        file.attrs["sha256"] = _digest(variables)
        for name, values in variables.items():
            file.dimensions[f"{name}_index"] = len(values)
            file.create_variable(name, (f"{name}_index",), data=values)
    with replacing(Path(path)) as destination:
        destination.write(image.getbuffer())


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote, without importing PyMC or running saved code.

    Raises ValueError if the file is truncated, damaged, not a model, or from a newer release.
    """
    variables = _read_variables(Path(path))
    try:
        manifest = json.loads(variables.pop("manifest").tobytes())
        return Unpacker(SAVED_TYPES, variables).unpack(manifest)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} holds something that this release of pbdn-pymc cannot read ({error!r})."
        ) from error


def _read_variables(path: Path) -> dict[str, np.ndarray]:
    foreign = f"{path} is not a model saved by pbdn-pymc."
    damaged = f"{path} is truncated or damaged. Copy it again, or save the model again."
    with path.open("rb") as source:
        if not HDF5_SIGNATURE.startswith(source.read(len(HDF5_SIGNATURE))):
            raise ValueError(foreign)
        try:
            with h5netcdf.File(source, "r") as file:
                header = dict(file.attrs)
                ours = str(header.get("format")) == FORMAT
                newer = ours and int(header["format_version"]) > FORMAT_VERSION
                readable = file.variables if ours and not newer else {}
                variables = {name: variable[...] for name, variable in readable.items()}
        except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(damaged) from error
    if not ours:
        raise ValueError(foreign)
    if newer:
        raise ValueError(
            f"{path} has format version {header['format_version']}, newer than the version "
            f"{FORMAT_VERSION} that this release reads. Upgrade pbdn-pymc."
        )
    if _digest(variables) != header.get("sha256"):
        raise ValueError(damaged)
    return variables


def _digest(variables: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(variables):
        values = variables[name]
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
