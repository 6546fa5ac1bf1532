"""Other libraries' estimators, stored through skops, and the size limit that their zip shares with ours."""

import io
import zipfile
from typing import Any

from clusterwise.exceptions import ModelFileError

# Beyond what skops trusts by itself: the array holders inside scikit-learn's trees and neighbour indexes.
_TRUSTED = frozenset(
    {
        "sklearn.tree._tree.Tree",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "numpy.dtype",
    }
)
_ALWAYS_ALLOWED = 32 * 2**20  # bytes
_MOST_EXPANSION = 20


def dump_foreign(estimator: Any) -> bytes:
    content: bytes = _skops().dumps(estimator)
    _vetted_types(content)  # refuse now what could not be loaded later
    return content


def load_foreign(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked_size(archive, len(content))
    return _skops().loads(content, trusted=_vetted_types(content))


def _vetted_types(content: bytes) -> list[str]:
    needed: list[str] = _skops().get_untrusted_types(data=content)
    refused = sorted(set(needed) - _TRUSTED)
    if refused:
        raise ModelFileError(
            f"A model file cannot hold a {refused[0]}, as loading it could run code; use scikit-learn's own estimators."
        )
    return needed


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise ModelFileError(
            "The model holds another library's estimator, which needs skops; run 'pip install skops'."
        ) from None
    return skops.io


def check_unpacked_size(archive: zipfile.ZipFile, packed_size: int) -> None:
    """We store members uncompressed, so only a foreign or hostile zip can expand much."""
    unpacked = sum(info.file_size for info in archive.infolist())
    methods = {info.compress_type for info in archive.infolist()}
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_EXPANSION * packed_size):
        raise ModelFileError(f"It would unpack from {packed_size:,} to {unpacked:,} bytes, which no model does.")
    if not methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ModelFileError("It is compressed in a way that no model is.")
