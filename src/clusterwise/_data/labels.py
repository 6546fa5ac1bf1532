"""A target of labels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise.exceptions import InputError

MOST_LABELS = 20  # each costs a whole fit


def read_labels(y: Any, target: str) -> np.ndarray:
    if y is None:
        raise InputError("A classifier requires y to be passed, but the target y is None.")
    labels: np.ndarray = column_or_1d(np.asarray(y), warn=True)
    is_missing = pd.isna(labels) | (np.isinf(labels) if labels.dtype.kind == "f" else False)
    if is_missing.any():
        row = row_number(np.argmax(is_missing))
        raise InputError(f"{target!r} is missing (NaN) or infinity in row {row}; correct that row or leave it out.")
    return labels


def classes_of(labels: np.ndarray, target: str) -> np.ndarray:
    """The messages hold the phrases that scikit-learn's checks look for."""
    distinct = pd.unique(labels)
    if len(distinct) > 2 and labels.dtype.kind == "f" and (labels % 1).any():
        raise InputError(f"Unknown label type: {target!r} is continuous; use AutoClusterwiseRegressor.")
    if len(distinct) > MOST_LABELS:
        raise InputError(
            f"{target!r} has {len(distinct):,} labels, and the most is {MOST_LABELS}; merge the rare ones or, if they "
            "are measurements, fit a regression."
        )
    if len(distinct) < 2:
        raise InputError(f"{target!r} has only one class, {distinct.tolist()[0]!r}; give rows of another too.")
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise InputError(f"{target!r} mixes text and numbers, in {listing(distinct.tolist())}; use one or the other.")
    return np.sort(distinct)


def indicators(labels: np.ndarray, classes: np.ndarray) -> Floats:
    """(n, labels) or, for two labels, (n,) for the second."""
    flags = np.column_stack([labels == each for each in classes]).astype(float)
    return flags if len(classes) > 2 else flags[:, 1].copy()


def plain_labels(classes: np.ndarray) -> list[str | int | float]:
    """As JSON can hold them."""
    return [label if isinstance(label, str | int | float) else str(label) for label in classes.tolist()]
