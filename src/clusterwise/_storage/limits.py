"""How far a model file may unpack."""

import zipfile

from clusterwise.exceptions import ModelFileError

_ALWAYS_ALLOWED = 32 * 2**20
_MOST_EXPANSION = 20


def refuse_bomb(archive: zipfile.ZipFile, packed_size: int) -> None:
    """We store members uncompressed, so only a foreign or hostile zip can expand much."""
    unpacked = sum(info.file_size for info in archive.infolist())
    methods = {info.compress_type for info in archive.infolist()}
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_EXPANSION * packed_size):
        raise ModelFileError(f"It would unpack from {packed_size:,} to {unpacked:,} bytes, which no model does.")
    if not methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ModelFileError("It is compressed in a way that no model is.")
