"""Users' own estimators inside a model file, through skops."""

import io
import zipfile
from typing import Any

from clusterwise._storage.limits import refuse_bomb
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


def dump_foreign(estimator: Any) -> bytes:
    content: bytes = _skops().dumps(estimator)
    _vetted_types(content)  # refuse now what could not be loaded later
    return content


def load_foreign(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        refuse_bomb(archive, len(content))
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
