"""The zip that holds a model. docs/model-file.md describes the format."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from clusterwise import __version__
from clusterwise._core.atomic import atomic_write
from clusterwise._storage.contents import training_data_in
from clusterwise._storage.encoding import Encoder, decode
from clusterwise._storage.limits import refuse_bomb
from clusterwise._storage.versions import FORMAT_VERSION, NAMES, restored
from clusterwise.exceptions import ModelFileError

FORMAT = "clusterwise-model"
MANIFEST = "model.json"


def write_model(model: Any, path: str | os.PathLike[str]) -> list[str]:
    """Returns, in words, any training data that the file holds."""
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encoder.encode(model),
    }
    members = {MANIFEST: json.dumps(manifest, allow_nan=False).encode(), **encoder.members}
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content)
    return training_data_in(encoder.parts)


def read_model(path: str | os.PathLike[str]) -> Any:
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                refuse_bomb(archive, os.fstat(stream.fileno()).st_size)
                return _unpack(archive)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {path}. {error}") from None
        except Exception as error:  # a damaged file can fail anywhere in zipfile, json or numpy
            raise ModelFileError(
                f"{path} is not a clusterwise model, or is damaged or cut short; fit and save it again."
            ) from error


def _unpack(archive: zipfile.ZipFile) -> Any:
    # Each member can be taken once, so that a small manifest cannot multiply a large array.
    unread = {info.filename: info for info in archive.infolist()}

    def take(name: str) -> bytes:
        info = unread.pop(name)
        with archive.open(info) as member:
            return member.read(info.file_size)

    manifest = json.loads(take(MANIFEST))
    if manifest["format"] != FORMAT:
        raise KeyError(manifest["format"])
    version = manifest["format_version"]
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"It has the newer format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade clusterwise."
        )
    return restored(decode(manifest["model"], take, NAMES[version]), version)
