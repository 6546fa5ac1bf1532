"""The zip that holds a model. docs/model-file.md describes the format."""

import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clusterwise import __version__
from clusterwise._core.atomic import atomic_write
from clusterwise._storage.encoding import Encoder, decode
from clusterwise._storage.foreign import check_unpacked_size
from clusterwise._storage.migrations import FORMAT_VERSION, restored
from clusterwise.exceptions import ModelFileError

FORMAT = "clusterwise-model"
MANIFEST = "model.json"
_HELD = {
    "smoother": "the training rows' inputs and residuals, from which their targets can be recovered",
    "vote": "the training rows' inputs and clusters, among which the allocation 'neighbours' votes",
    "kernel_ridge": "training rows, from which its correction predicts",
    "repeats": "a hash of each training row, with its target",
    "foreign_clusterer": "another library's clusterer, which may keep the training rows",
    "foreign_regressor": "another library's regressor, which may keep the training rows",
}


def write_model(model: Any, path: str | os.PathLike[str]) -> list[str]:
    """Returns a description of any training rows that the file contains."""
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
    return _training_data_in(encoder.parts)


def read_model(path: str | os.PathLike[str]) -> Any:
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                check_unpacked_size(archive, os.fstat(stream.fileno()).st_size)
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
    return restored(decode(manifest["model"], take), version)


def _training_data_in(parts: Sequence[tuple[str, Any]]) -> list[str]:
    """Describe the training rows that the stored `parts`, each a tag and its object, contain."""
    tags = {tag for tag, part in parts if tag != "foreign_regressor" or not _is_just_an_equation(part)}
    if "latent" in tags:  # their nearest neighbours are means of rows
        tags.discard("vote")
    return [words for tag, words in _HELD.items() if tag in tags]


def _is_just_an_equation(fit: Any) -> bool:
    """Having one is not enough: a linear SVR also keeps its support vectors, and PLS each row's scores."""
    return fit.equation is not None and type(fit.estimator).__module__.startswith("sklearn.linear_model.")
