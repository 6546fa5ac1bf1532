"""Which stored parts hold training rows."""

from collections.abc import Sequence
from typing import Any

_HELD = {
    "smoother": "the training rows' inputs and residuals, which give their targets away",
    "vote": "the training rows' inputs and clusters, among which the allocation 'neighbours' votes",
    "kernel_ridge": "training rows, from which its correction predicts",
    "repeats": "a hash of each training row, with its target",
    "foreign_clusterer": "another library's clusterer, which may keep the training rows",
    "foreign_regressor": "another library's regressor, which may keep the training rows",
}


def training_data_in(parts: Sequence[tuple[str, Any]]) -> list[str]:
    """`parts` has every stored object, with its tag."""
    tags = {tag for tag, part in parts if tag != "foreign_regressor" or not _is_just_an_equation(part)}
    if "latent" in tags:  # whose vote is among means of rows
        tags.discard("vote")
    return [words for tag, words in _HELD.items() if tag in tags]


def _is_just_an_equation(fit: Any) -> bool:
    """Having one is not enough: a linear SVR also keeps its support vectors, and PLS each row's scores."""
    return fit.equation is not None and type(fit.estimator).__module__.startswith("sklearn.linear_model.")
