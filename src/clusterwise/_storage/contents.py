"""Which stored parts hold training rows."""

from collections.abc import Sequence
from typing import Any

_HELD = {
    "smoother": "the training rows' inputs and residuals, from which the smoothers predict",
    "vote": "the training rows' inputs and clusters, among which the allocation 'neighbours' votes",
    "kernel_ridge": "training rows, from which its correction predicts",
    "repeats": "a hash of each training row, with its target",
    "foreign_clusterer": "another library's clusterer, which may keep the training rows",
    "foreign_regressor": "another library's regressor, which may keep the training rows",
}


def training_data_in(parts: Sequence[tuple[str, Any]]) -> list[str]:
    """`parts` has every stored object, with its tag."""
    tags = {tag for tag, part in parts if tag != "foreign_regressor" or part.equation is None}
    if "latent" in tags:  # whose vote is among means of rows
        tags.discard("vote")
    return [words for tag, words in _HELD.items() if tag in tags]
