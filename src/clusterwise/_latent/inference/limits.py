"""Confidence limits that stay within an estimate's range."""

import numpy as np
from scipy import stats

from clusterwise._core.types import Floats

ANY, POSITIVE, FROM_ZERO, SHARE, CORRELATION = "any", "positive", "from zero", "share", "correlation"


def limits(estimates: Floats, errors: Floats, ranges: np.ndarray, level: float) -> Floats:
    """(2, n). Wald's, on the scale of the log for what is positive and of Fisher's z for a correlation.

    A spread that may be 0 is cut there. A share gets Wilson's, for as many trials as would give its error.
    """
    z = stats.norm.isf((1 - level) / 2) * np.array([[-1], [1]])
    wald = estimates + z * errors
    with np.errstate(all="ignore"):  # each formula is kept only for the estimates in its own range
        inside = np.clip(estimates, -1 + 1e-15, 1 - 1e-15)
        per_trial = errors**2 / (inside * (1 - inside) + 1e-300)
        spread = np.sqrt(errors**2 + (z * per_trial / 2) ** 2)
        by_range = {
            POSITIVE: estimates * np.exp(z * errors / estimates),
            FROM_ZERO: np.maximum(wald, 0),
            SHARE: np.clip((estimates + z**2 * per_trial / 2 + z * spread) / (1 + z**2 * per_trial), 0, 1),
            CORRELATION: np.tanh(np.arctanh(inside) + z * errors / (1 - inside**2)),
        }
    return np.select([ranges == name for name in by_range], list(by_range.values()), wald)
